/* The router is libcobble's routing behind a socket. It has its routes from the catalogue when that
 * is up, and from the nodes either way. */
#include "base/thread.h"
#include "client/source.h"
#include "meta/cluster/state.h"
#include "meta/cluster/tables.h"
#include "server/cluster/roles.h"
#include "server/cluster/route_file.h"
#include "server/monitor/board.h"

struct router {
    const struct cobble_role_options *options;
    struct cobble_source *source;
    struct cobble_pg *pg;
    struct cobble_route_file route_file;
    struct cobble_task watcher;
    bool knows_a_node; /* One that is up, and so can be asked for newer routes. */
    struct cobble_board board;
    struct cobble_tables_digest digest; /* Of the board's tables. */
    struct cobble_table_copies copies;
};

struct reading {
    struct router *router;
    struct cobble_cluster_state state;
    struct cobble_manifest tables;
};

static int read_state(struct cobble_pg *pg, void *context, struct cobble_error *err) {
    struct reading *reading = context;
    return cobble_state_read_within(pg, NULL, &reading->router->board.state, &reading->state, err);
}

static int read_tables(struct cobble_pg *pg, void *context, struct cobble_error *err) {
    struct reading *reading = context;
    return cobble_tables_read(pg, &reading->router->copies, NULL, COBBLE_ROWS_UNLOCKED,
                              &reading->tables, err);
}

/* Routing needs none of this, so tables that cannot be read wait for the next poll. */
static void post_for_monitors(struct router *router, struct reading *reading) {
    struct cobble_error ignored;
    if (!cobble_state_has_digest(&reading->state, &router->digest) &&
        !cobble_pg_transact(router->pg, COBBLE_PG_READ, read_tables, reading, &ignored)) {
        cobble_board_post_tables(&router->board, &reading->tables);
        router->digest = reading->state.digest;
    }
    cobble_arena_free(&reading->tables.arena);
}

static int read_routes(struct router *router, struct cobble_error *err) {
    const struct cobble_env *env = router->options->env;
    struct reading reading = {router};
    struct cobble_cluster_state *state = &reading.state;
    struct cobble_buffer routes = {0};
    uint64_t began = cobble_now(env);
    int rc = cobble_pg_transact(router->pg, COBBLE_PG_READ, read_state, &reading, err);
    router->knows_a_node = false;
    for (size_t n = 0; n < state->node_count; n++) router->knows_a_node |= state->nodes[n].up;
    if (!rc) cobble_state_routes(state, &routes);
    if (!rc && routes.failed) rc = cobble_fail_memory(err);
    if (!rc)
        rc = cobble_atlas_offer(router->source->atlas, cobble_buffer_slice(&routes),
                                (uint32_t)((cobble_now(env) - began) / COBBLE_NS_PER_MS), err);
    if (!rc && router->options->server.doors.http) post_for_monitors(router, &reading);
    if (!rc) cobble_board_post_state(&router->board, state, cobble_now(env));
    if (!rc && router->route_file.directory)
        rc = cobble_route_file_save(&router->route_file, &routes, err);
    cobble_buffer_free(&routes);
    cobble_arena_free(&state->arena);
    return rc;
}

/* Sleeps until the next poll. While no node is up, a notice from PostgreSQL also wakes it: with
 * nobody else to ask for routes, reads of a new commit would fail until then. */
static bool await_turn(struct router *router, bool has_failed) {
    int fd;
    bool notified = cobble_pg_was_notified(router->pg, &fd);
    bool eager = !router->knows_a_node && !has_failed;
    return cobble_task_sleep(&router->watcher, eager ? fd : -1,
                             eager && notified ? 0 : COBBLE_HEARTBEAT_MS);
}

/* A node that is down is the controller's to report, and tells nothing of the credentials. */
static void report_refusal(struct router *router, struct cobble_error *last) {
    struct cobble_error err;
    int rc = cobble_atlas_trouble(router->source->atlas, &err);
    if (rc == COBBLE_DENIED || (!rc && last->code))
        cobble_log_outcome(router->options->log, "authenticating with the nodes", rc, &err, last);
}

static void *watch(void *argument) {
    struct router *router = argument;
    struct cobble_error err, last = {0}, refusal = {0};
    while (await_turn(router, last.code)) {
        int rc = read_routes(router, &err);
        if (cobble_wait_readable(router->options->stop_fd, 0)) break;
        cobble_log_outcome(router->options->log, "reading the routes from the catalogue", rc, &err,
                           &last);
        report_refusal(router, &refusal);
    }
    return NULL;
}

static int recall_routes(struct router *router, struct cobble_error *err) {
    struct cobble_route_file *file = &router->route_file;
    if (!file->directory) return COBBLE_OK;
    int rc = cobble_directory_make(file->fs, file->directory, err);
    if (!rc) rc = cobble_route_file_load(file, err);
    if (rc || !file->saved.size) return rc;
    return cobble_atlas_offer(router->source->atlas, cobble_buffer_slice(&file->saved), UINT32_MAX,
                              err);
}

int cobble_router_run(const struct cobble_role_options *options, struct cobble_error *err) {
    struct router router = {options, .route_file = {options->env->fs, options->directory},
                            .board.mutex = PTHREAD_MUTEX_INITIALIZER};
    struct cobble_options routing = {.zone = options->zone, .flags = options->routing_flags};
    struct cobble_server_options serving = options->server;
    struct cobble_server *server = NULL;

    struct cobble_pg_options pg_options = {.listen = true, .stop_fd = options->stop_fd};
    int rc = cobble_pg_open(options->env, options->url, pg_options, &router.pg, err);
    if (!rc) rc = cobble_source_open_routed(options->env, &routing, &router.source, err);
    serving.source = router.source;
    serving.board = &router.board;
    /* First, since it gives the source its credentials. */
    if (!rc) rc = cobble_server_open(options->env, NULL, &serving, &server, err);
    if (!rc) rc = recall_routes(&router, err);
    if (!rc && (rc = read_routes(&router, err)) == COBBLE_UNAVAILABLE) rc = COBBLE_OK;
    if (!rc) rc = cobble_task_start(&router.watcher, "watch", watch, &router, err);
    if (!rc) {
        cobble_log(options->log, "routing on %s://%s with %zu threads",
                   cobble_server_scheme(server), cobble_server_address(server).text,
                   serving.threads);
        cobble_server_run(server, options->stop_fd);
        cobble_log(options->log, "stopping");
    }
    cobble_task_join(&router.watcher);
    cobble_server_close(server);
    cobble_close(router.source);
    cobble_pg_close(router.pg);
    cobble_board_free(&router.board);
    cobble_table_copies_free(&router.copies);
    cobble_buffer_free(&router.route_file.saved);
    return rc;
}
