#include "bench/features/ranker.h"

#include "bench/contenders/contenders.h"
#include "bench/harness/must.h"
#include "bench/harness/random.h"
#include "client/source.h"

struct ranker {
    struct contender contender;
    struct feed *feed;
    struct child server;
    struct cobble_source *source;
    struct cobble_reply *reply;
    struct candidates candidates;
};

static void add_candidate(struct candidates *candidates, uint32_t number) {
    size_t i = candidates->count++;
    dataset_key(number, candidates->key_bytes[i]);
    candidates->numbers[i] = number;
    candidates->keys[i] = (struct cobble_slice){candidates->key_bytes[i], KEY_SIZE};
}

void candidates_draw(struct candidates *candidates, const struct posts *posts, uint64_t seed) {
    uint8_t *drawn = must_allocate(posts->count / 8 + 1);
    uint64_t random = next_random(&seed);
    for (candidates->count = 0; candidates->count < CANDIDATES;) {
        uint32_t number = next_zipf(posts->count, &random) - 1;
        if (!(drawn[number / 8] >> number % 8 & 1)) add_candidate(candidates, number);
        drawn[number / 8] |= (uint8_t)(1U << number % 8);
    }
    free(drawn);
}

static struct ranker *ranker_of(struct contender *contender) {
    return COBBLE_CONTAINER_OF(contender, struct ranker, contender);
}

static void prepare(struct contender *contender, const struct batch *batch) {
    struct ranker *self = ranker_of(contender);
    feed_keep_up(self->feed);
    candidates_draw(&self->candidates, &self->feed->posts, batch->seed);
}

static void read_matrix(struct contender *contender, const struct batch *batch,
                        struct cobble_slice *values) {
    (void)batch, (void)values;
    struct ranker *self = ranker_of(contender);
    const struct posts *posts = &self->feed->posts;
    struct cobble_feature_query query = {posts->columns, COLUMNS, COBBLE_AT, posts->now};
    struct cobble_request request = {FEED_TABLE, self->candidates.keys, self->candidates.count,
                                     .features = &query};
    struct cobble_error error;
    cobble_reply_free(self->reply);
    must_succeed(cobble_get(self->source, &request, &self->reply, &error), &error);
}

static void check(struct contender *contender, const struct batch *batch) {
    (void)batch;
    struct ranker *self = ranker_of(contender);
    const struct cobble_matrix *matrix = self->reply->matrix;
    for (size_t i = 0; i < self->candidates.count; i++) {
        uint32_t number = self->candidates.numbers[i];
        if (self->reply->answers[i].code != COBBLE_OK)
            errx(EXIT_FAILURE, "CobbleDB gave post %u the status %d", number,
                 self->reply->answers[i].code);
        posts_check(&self->feed->posts, number, matrix->newest_event_us, matrix->f64 + i * COLUMNS);
    }
}

int64_t ranker_read_range(struct contender *ranker, uint32_t first, size_t count) {
    struct ranker *self = ranker_of(ranker);
    for (uint32_t number = first; number < first + count;) {
        self->candidates.count = 0;
        while (number < first + count && self->candidates.count < CANDIDATES)
            add_candidate(&self->candidates, number++);
        feed_keep_up(self->feed);
        read_matrix(ranker, NULL, NULL);
        check(ranker, NULL);
    }
    return self->reply->matrix->newest_event_us;
}

struct cobble_row_counts ranker_counts(struct contender *ranker) {
    struct cobble_store *store = ranker_of(ranker)->source->store;
    struct cobble_row_counts none = {0};
    return store ? cobble_row_cache_count(cobble_store_row_cache(store), none) : none;
}

static void close_contender(struct contender *contender) {
    struct ranker *self = ranker_of(contender);
    cobble_reply_free(self->reply);
    cobble_close(self->source);
    if (self->server.pid) child_stop(&self->server);
    free(self);
}

static struct contender *open_ranker(struct feed *feed, struct cobble_source *source,
                                     struct child server) {
    struct ranker *self = must_allocate(sizeof *self);
    self->contender = (struct contender){"CobbleDB",      &any_keys, server.pid, read_matrix,
                                         close_contender, prepare,   check};
    self->feed = feed;
    self->server = server;
    self->source = source;
    return &self->contender;
}

struct contender *open_ranker_of_server(struct feed *feed, struct caches caches) {
    char blocks[32], rows[32];
    snprintf(blocks, sizeof blocks, "--cache=%zu", caches.blocks);
    snprintf(rows, sizeof rows, "--row-cache=%zu", caches.rows);
    const char *argv[] = {cobble_program(), "serve", FEED_STORE, "--listen=127.0.0.1:0",
                          "--threads=1",    blocks,  rows,       NULL};
    struct child server = child_start(argv, &feed->settings->server_cpu);
    return open_ranker(feed, must_connect(cobble_await_port(&server), NULL), server);
}

struct contender *open_ranker_in_process(struct feed *feed, struct caches caches) {
    struct cobble_options options = {.cache_bytes = caches.blocks,
                                     .flags = caches.rows ? 0 : COBBLE_NO_ROW_CACHE,
                                     .row_cache_bytes = caches.rows};
    return open_ranker(feed, must_open(FEED_STORE, &options), (struct child){0});
}
