/* CobbleDB through its public header, in process or over TCP. */
#include "bench/contenders/cobbledb_store.h"
#include "bench/contenders/contenders.h"
#include "bench/harness/must.h"

#include <stdio.h>

struct cobbledb {
    struct contender contender;
    struct child server;
    struct cobble_source *source;
    struct cobble_reply *reply;
};

struct cobble_source *must_open(const char *address, const struct cobble_options *options) {
    struct cobble_source *source;
    struct cobble_error error;
    must_succeed(cobble_open(address, options, &source, &error), &error);
    return source;
}

struct cobble_source *must_connect(uint16_t port, const struct cobble_options *options) {
    char address[32];
    snprintf(address, sizeof address, "cobble://127.0.0.1:%u", port);
    return must_open(address, options);
}

struct cobble_reply *must_get(struct cobble_source *source, const struct cobble_request *request,
                              struct cobble_slice *values) {
    struct cobble_reply *reply;
    struct cobble_error error;
    must_succeed(cobble_get(source, request, &reply, &error), &error);
    if (reply->count != request->key_count)
        errx(EXIT_FAILURE, "CobbleDB answered %zu of %zu keys", reply->count, request->key_count);

    for (size_t i = 0; i < reply->count; i++) {
        const struct cobble_answer *answer = &reply->answers[i];
        if (answer->code == COBBLE_MISSING) continue;
        if (answer->code != COBBLE_OK)
            errx(EXIT_FAILURE, "CobbleDB: %.*s", (int)answer->value.size,
                 (const char *)answer->value.data);
        values[i] = answer->value;
    }
    return reply;
}

static void read_batch(struct contender *contender, const struct batch *batch,
                       struct cobble_slice *values) {
    struct cobbledb *self = COBBLE_CONTAINER_OF(contender, struct cobbledb, contender);
    struct cobble_request request = {
        .table = STORE_TABLE, .keys = batch->keys, .key_count = batch->count};
    cobble_reply_free(self->reply);
    self->reply = must_get(self->source, &request, values);
}

static void close_contender(struct contender *contender) {
    struct cobbledb *self = COBBLE_CONTAINER_OF(contender, struct cobbledb, contender);
    cobble_reply_free(self->reply);
    cobble_close(self->source);
    if (self->server.pid) child_stop(&self->server);
    free(self);
}

static struct contender *open_reader(const char *name, const struct dataset *data,
                                     struct cobble_source *source, struct child server) {
    struct cobbledb *self = must_allocate(sizeof *self);
    *self =
        (struct cobbledb){{name, data, server.pid, read_batch, close_contender}, server, source};
    return &self->contender;
}

struct contender *open_cobbledb(const struct settings *settings, const struct dataset *data,
                                size_t cache_bytes) {
    struct store store = store_prepare(settings, data);
    struct cobble_options options = {.cache_bytes = cache_bytes};
    return open_reader("CobbleDB", data, must_open(store.path, &options), (struct child){0});
}

struct contender *open_cobbledb_server(const struct settings *settings, const struct dataset *data,
                                       size_t cache_bytes) {
    struct store store = store_prepare(settings, data);
    struct child server = store_serve(settings, &store, cache_bytes);
    return open_reader("CobbleDB", data, must_connect(cobble_await_port(&server), NULL), server);
}

struct contender *open_cobbledb_client(const char *name, const struct dataset *data, uint16_t port,
                                       const struct cobble_options *options) {
    return open_reader(name, data, must_connect(port, options), (struct child){0});
}
