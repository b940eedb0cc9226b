/* A CobbleDB server's table of pages, through the public header: selections, parts or whole. */
#include "bench/contenders/cobbledb_store.h"
#include "bench/contenders/contenders.h"
#include "bench/harness/must.h"
#include "bench/harness/pages.h"
#include "bench/harness/vectors.h"

struct cobbledb_pages {
    struct contender contender;
    struct child server;
    struct cobble_source *source;
    struct cobble_reply *reply;
    unsigned parts;
    float query[PAGE_DIMENSION];
};

static struct cobbledb_pages *self_of(struct contender *contender) {
    return COBBLE_CONTAINER_OF(contender, struct cobbledb_pages, contender);
}

static void draw_query(struct contender *contender, const struct batch *batch) {
    query_draw(batch->seed, self_of(contender)->query, PAGE_DIMENSION);
}

static void read_batch(struct contender *contender, const struct batch *batch,
                       struct cobble_slice *values) {
    struct cobbledb_pages *self = self_of(contender);
    struct cobble_selection selection = {self->query, PAGE_DIMENSION, SELECTED_PASSAGES};
    struct cobble_request request = {.table = STORE_TABLE,
                                     .keys = batch->keys,
                                     .key_count = batch->count,
                                     .parts = self->parts,
                                     .select = self->parts ? NULL : &selection};
    cobble_reply_free(self->reply);
    self->reply = must_get(self->source, &request, values);
}

static void check_batch(struct contender *contender, const struct batch *batch) {
    struct cobbledb_pages *self = self_of(contender);
    for (size_t i = 0; i < batch->count; i++) {
        const struct cobble_page *page = self->reply->answers[i].page;
        if (self->parts)
            check_parts(contender->name, batch->numbers[i], self->parts, page);
        else
            check_selection(contender->name, batch->numbers[i], self->query, page);
    }
}

static void close_contender(struct contender *contender) {
    struct cobbledb_pages *self = self_of(contender);
    cobble_reply_free(self->reply);
    cobble_close(self->source);
    child_stop(&self->server);
    free(self);
}

struct contender *open_cobbledb_pages(const struct settings *settings, const char *name,
                                      const struct dataset *data, size_t cache_bytes,
                                      unsigned parts) {
    struct cobbledb_pages *self = must_allocate(sizeof *self);
    struct store store = store_of(data);
    self->server = store_serve(settings, &store, cache_bytes);
    self->source = must_connect(cobble_await_port(&self->server), NULL);
    self->parts = parts;
    self->contender = (struct contender){
        name, data, self->server.pid, read_batch, close_contender, draw_query, check_batch};
    return &self->contender;
}
