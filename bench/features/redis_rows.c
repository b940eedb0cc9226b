/* Rows that were computed beforehand, as binary values in Redis. hiredis hands each straight to
 * its place in the matrix, and allocates nothing for it. */
#include "base/checksum.h"
#include "bench/contenders/redis.h"
#include "bench/features/ranker.h"
#include "bench/harness/must.h"

#define KEY_HEAD "$16\r\n"
_Static_assert(KEY_SIZE == 16, "as KEY_HEAD says");

struct redis_rows {
    struct contender contender;
    struct feed *feed;
    struct child server;
    redisContext *connection;
    uint64_t *checksums; /* Of each post's row. */
    struct candidates candidates;
    char command[32 + CANDIDATES * (sizeof KEY_HEAD + KEY_SIZE + 2)];
    double matrix[CANDIDATES][COLUMNS];
};

static struct redis_rows *rows_of(struct contender *contender) {
    return COBBLE_CONTAINER_OF(contender, struct redis_rows, contender);
}

static void *take_row(const redisReadTask *task, char *bytes, size_t size) {
    struct redis_rows *self = task->privdata;
    if (size != sizeof *self->matrix || task->idx < 0 || task->idx >= CANDIDATES)
        errx(EXIT_FAILURE, "Redis gave no row, but: %.*s", (int)size, bytes);
    return memcpy(self->matrix[task->idx], bytes, size);
}

static void prepare(struct contender *contender, const struct batch *batch) {
    struct redis_rows *self = rows_of(contender);
    feed_keep_up(self->feed);
    candidates_draw(&self->candidates, &self->feed->posts, batch->seed);
}

static void read_matrix(struct contender *contender, const struct batch *batch,
                        struct cobble_slice *values) {
    (void)batch, (void)values;
    struct redis_rows *self = rows_of(contender);
    char *end = self->command + sprintf(self->command, "*%d\r\n$4\r\nMGET\r\n", 1 + CANDIDATES);
    for (size_t i = 0; i < CANDIDATES; i++)
        end =
            stpcpy(mempcpy(stpcpy(end, KEY_HEAD), self->candidates.key_bytes[i], KEY_SIZE), "\r\n");

    void *reply;
    if (redisAppendFormattedCommand(self->connection, self->command,
                                    (size_t)(end - self->command)) ||
        redisGetReply(self->connection, &reply))
        errx(EXIT_FAILURE, "Redis: %s", self->connection->errstr);
}

static uint64_t checksum_of(const double row[COLUMNS]) {
    return cobble_checksum((struct cobble_slice){row, COLUMNS * sizeof *row}, 0);
}

static void check(struct contender *contender, const struct batch *batch) {
    (void)batch;
    struct redis_rows *self = rows_of(contender);
    for (size_t i = 0; i < CANDIDATES; i++)
        if (checksum_of(self->matrix[i]) != self->checksums[self->candidates.numbers[i]])
            errx(EXIT_FAILURE, "Redis gave a wrong row for post %u", self->candidates.numbers[i]);
}

static void close_contender(struct contender *contender) {
    struct redis_rows *self = rows_of(contender);
    redisFree(self->connection);
    child_stop(&self->server);
    free(self->checksums);
    free(self);
}

static void load(struct redis_rows *self, struct posts *posts) {
    for (uint32_t number = 0; number < posts->count;) {
        size_t sent = 0;
        for (; number < posts->count && sent < MAX_BATCH; number++, sent++) {
            char key[KEY_SIZE];
            double row[COLUMNS];
            dataset_key(number, key);
            posts_row(posts, number, posts->now, row);
            self->checksums[number] = checksum_of(row);
            if (redisAppendCommand(self->connection, "SET %b %b", key, sizeof key, row, sizeof row))
                errx(EXIT_FAILURE, "Redis: %s", self->connection->errstr);
        }
        while (sent--) freeReplyObject(redis_reply(self->connection, REDIS_REPLY_STATUS));
    }
}

struct contender *open_redis_rows(struct feed *feed) {
    static redisReplyObjectFunctions into_matrix = {.createString = take_row};
    struct redis_rows *self = must_allocate(sizeof *self);
    self->feed = feed;
    self->checksums = must_allocate(feed->posts.count * sizeof *self->checksums);
    self->connection = redis_start(feed->settings, &self->server);
    load(self, &feed->posts);

#if HIREDIS_MAJOR >= 1
    redisSetPushCallback(self->connection, NULL); /* It would take the result for a redisReply. */
#endif
    self->connection->reader->fn = &into_matrix;
    self->connection->reader->privdata = self;
    self->contender = (struct contender){
        "Redis MGET", &any_keys, self->server.pid, read_matrix, close_contender, prepare, check};
    return &self->contender;
}
