#include "bench/cluster/probe.h"

#include "bench/contenders/cobbledb_store.h"
#include "bench/contenders/loopback.h"
#include "bench/harness/measure.h"
#include "format/wire.h"

#include <unistd.h>

enum { REQUEST_ID = 1, ROUTES_AGE_SIZE = 4, PATIENCE_MS = 30000 };

/* Returns false if the node cannot answer yet, and leaves the reply in `probe->body` if it can. */
static bool ask(struct probe *probe, struct cobble_slice request) {
    uint8_t header[COBBLE_FRAME_HEADER];
    struct cobble_frame frame;
    struct cobble_error error;
    if (!send_all(probe->fd, request.data, request.size) ||
        !receive_all(probe->fd, header, sizeof header))
        errx(EXIT_FAILURE, "a node is gone");
    must_succeed(cobble_frame_decode(header, &frame, &error), &error);

    probe->body.size = 0;
    uint8_t *body = cobble_buffer_extend(&probe->body, frame.size);
    if (!body || !receive_all(probe->fd, body, frame.size))
        errx(EXIT_FAILURE, "could not receive a node's reply");
    if (frame.type != COBBLE_FRAME_ERROR) return true;

    cobble_error_decode(cobble_buffer_slice(&probe->body), &error);
    if (error.code != COBBLE_BEHIND && error.code != COBBLE_UNAVAILABLE)
        errx(EXIT_FAILURE, "a node: %s", error.message);
    return false;
}

const struct cobble_routes *probe_routes(struct probe *probe) {
    uint8_t request[COBBLE_FRAME_HEADER];
    cobble_frame_encode(request, COBBLE_FRAME_GET_ROUTES, 0, REQUEST_ID);
    for (int waited_ms = 0; !ask(probe, (struct cobble_slice){request, sizeof request});
         waited_ms++) {
        if (waited_ms > PATIENCE_MS) errx(EXIT_FAILURE, "a node has no routes");
        usleep(1000);
    }

    size_t age_size = cobble_min(probe->body.size, ROUTES_AGE_SIZE);
    struct cobble_slice sealed = {probe->body.data + age_size, probe->body.size - age_size};
    struct cobble_error error;
    cobble_arena_free(&probe->routes.arena);
    must_succeed(cobble_routes_decode(sealed, "a node's routes", &probe->routes, &error), &error);
    return &probe->routes;
}

struct probe probe_open(uint16_t port) {
    struct probe probe = {.fd = connect_on_loopback(port)};
    probe_routes(&probe); /* A request for keys must name the store. */
    return probe;
}

void probe_close(struct probe *probe) {
    close(probe->fd);
    cobble_arena_free(&probe->routes.arena);
    cobble_buffer_free(&probe->body);
}

static bool ask_for_keys(struct probe *probe, uint64_t commit, const struct batch *batch) {
    struct cobble_request request = {STORE_TABLE, batch->keys, batch->count, commit};
    struct cobble_buffer frame = {0};
    struct cobble_error error;
    must_succeed(
        cobble_get_held_encode(&request, NULL, probe->routes.store, REQUEST_ID, &frame, &error),
        &error);
    bool answered = ask(probe, cobble_buffer_slice(&frame));
    cobble_buffer_free(&frame);
    return answered;
}

bool probe_has_commit(struct probe *probe, uint64_t commit) {
    return ask_for_keys(probe, commit, &(struct batch){0});
}

bool probe_serves(struct probe *probe, uint64_t commit, const struct dataset *data,
                  const struct batch *batch) {
    if (!ask_for_keys(probe, commit, batch)) return false;

    struct cobble_answers answers;
    struct cobble_error error;
    must_succeed(cobble_answers_decode(cobble_buffer_slice(&probe->body), &answers, &error),
                 &error);
    if (answers.count != batch->count)
        errx(EXIT_FAILURE, "a node answered %u of %zu keys", answers.count, batch->count);

    struct cobble_slice values[MAX_BATCH];
    for (size_t i = 0; i < batch->count; i++) values[i] = cobble_take_answer(&answers).answer.value;
    check_values("a node", data, batch, values);
    return true;
}
