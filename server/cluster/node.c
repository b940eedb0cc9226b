/* A node serves its directory, and a thread of its own follows the catalogue. Serving depends on
 * nothing but the directory. */
#include "meta/cluster/members.h"
#include "meta/cluster/tables.h"
#include "server/cluster/disk.h"
#include "server/cluster/fetcher.h"
#include "server/cluster/roles.h"
#include "server/cluster/route_file.h"
#include "server/cluster/scrubber.h"
#include "server/monitor/monitor.h"

#define REFUSAL                                                                                  \
    "; nothing in \"%s\" will be changed or deleted. To join this catalogue as a new node, use " \
    "an empty directory"

struct node {
    const struct cobble_role_options *options;
    struct cobble_node_disk disk;
    struct cobble_server *server;
    struct cobble_bulletin bulletin;
    struct cobble_board board;
    struct cobble_route_file route_file;
    struct cobble_address_text listening;
    const char *address;

    struct cobble_task follower; /* The rest is its own. */
    struct cobble_pg *pg;
    struct cobble_fetcher *fetcher;
    struct cobble_scrubber scrubber;
    struct cobble_table_copies copies;
    struct cobble_manifest target;
    struct cobble_tables_digest target_digest; /* All zeros if there is no target. */
    uint64_t fetched_bytes, reported_at;
    struct cobble_error problem;
};

static int refuse(const struct node *node, struct cobble_error *err) {
    struct cobble_error cause = *err;
    return cobble_fail(err, COBBLE_INVALID, "%s" REFUSAL, cause.message, node->disk.directory);
}

static int read_state(struct node *node, struct cobble_pg *pg, struct cobble_error *err) {
    struct cobble_cluster_state state = {0};
    int rc = cobble_state_read_within(pg, NULL, &node->board.state, &state, err);
    if (!rc && !cobble_id_equal(state.info.store, node->disk.identity.store))
        rc = cobble_fail(err, COBBLE_INVALID,
                         "this node belongs to store %s, but the catalogue is that of store %s",
                         cobble_id_text(node->disk.identity.store).text,
                         cobble_id_text(state.info.store).text);
    if (!rc) cobble_board_post_state(&node->board, &state, cobble_now(node->options->env));
    cobble_arena_free(&state.arena);
    return rc;
}

static int read_catalogue(struct cobble_pg *pg, void *context, struct cobble_error *err) {
    struct node *node = context;
    int rc = read_state(node, pg, err);
    if (!rc && !cobble_state_has_digest(&node->board.state, &node->target_digest)) {
        rc = cobble_tables_read(pg, &node->copies, NULL, COBBLE_ROWS_UNLOCKED, &node->target, err);
        if (!rc)
            rc = cobble_history_check(pg, cobble_node_disk_furthest(&node->disk), &node->target,
                                      err);
    }
    node->target_digest = rc ? (struct cobble_tables_digest){0} : node->board.state.digest;
    return rc == COBBLE_INVALID || rc == COBBLE_NOT_FOUND ? refuse(node, err) : rc;
}

static int post_routes(struct node *node, uint64_t read_at, struct cobble_error *err) {
    struct cobble_buffer routes = {0};
    cobble_state_routes(&node->board.state, &routes);
    if (routes.failed) {
        cobble_buffer_free(&routes);
        return cobble_fail_memory(err);
    }
    cobble_bulletin_post(&node->bulletin, cobble_buffer_slice(&routes), read_at);
    int rc = cobble_route_file_save(&node->route_file, &routes, err);
    cobble_buffer_free(&routes);
    return rc;
}

static bool holds(const struct cobble_table *table, enum cobble_role role,
                  struct cobble_range hashes) {
    return table && cobble_version_find(&table->versions[role], hashes.first);
}

/* How much of what we now serve the catalogue already knew, when it was read. */
enum agreement { ON_NOTHING, ON_REPLICAS, ON_COMMITS_TOO };

static enum agreement catalogue_agreement(const struct node *node) {
    enum agreement agreement = ON_COMMITS_TOO;
    size_t me = cobble_state_find_node(&node->board.state, node->disk.identity.node);
    for (size_t t = 0; me < node->board.state.node_count && t < node->board.state.table_count;
         t++) {
        const struct cobble_table_state *table = &node->board.state.tables[t];
        const struct cobble_table *held =
            cobble_manifest_entry(&node->disk.held, cobble_text(table->name));
        if (held && held->commit != table->progress[me].commit) agreement = ON_REPLICAS;

        for (size_t p = 0; held && p < cobble_partition_count(table); p++) {
            const struct cobble_replica *replica = cobble_replica_on(&table->partitions[p], me);
            struct cobble_range hashes = cobble_partition_hashes(p, table->partition_bits);
            uint64_t staged =
                holds(held, COBBLE_BUILDING, hashes) ? held->versions[COBBLE_BUILDING].number : 0;
            if (replica &&
                (replica->serves != holds(held, COBBLE_LIVE, hashes) || replica->staged != staged))
                return ON_NOTHING;
        }
    }
    return me < node->board.state.node_count ? agreement : ON_NOTHING;
}

static int report(struct node *node, bool stopping, struct cobble_error *err) {
    uint64_t now = cobble_now(node->options->env);
    enum agreement agreement = catalogue_agreement(node);
    bool agrees = agreement == ON_COMMITS_TOO;
    if (agrees && !stopping && now - node->reported_at < COBBLE_HEARTBEAT_MS * COBBLE_NS_PER_MS / 2)
        return COBBLE_OK;
    node->reported_at = now;
    struct cobble_node_report report = {
        .identity = node->disk.identity,
        .address = node->address,
        .zone = node->options->zone ? node->options->zone : "",
        .problem = node->problem.code ? node->problem.message : "",
        .fetched_bytes = node->fetched_bytes,
        .counts = cobble_counts_of(node->disk.store),
        .stopping = stopping,
        .serving = agrees ? NULL : &node->disk.held,
        .has_same_replicas = agreement == ON_REPLICAS,
    };
    int rc = cobble_node_report(node->pg, &report, err);
    if (!rc || rc == COBBLE_CONFLICT) node->board.is_admitted = !rc;
    return rc;
}

static int match_disk(struct node *node, struct cobble_error *err) {
    const struct cobble_role_options *options = node->options;
    int rc = node->fetcher
                 ? COBBLE_OK
                 : cobble_fetcher_open(options->env, options->directory, &node->board.state.info,
                                       options->fetch_rate, &node->follower, &node->fetcher, err);
    if (rc) return rc;

    struct cobble_fetch_news news;
    struct cobble_buffer wants;
    cobble_fetcher_news(node->fetcher, &news);
    cobble_scrubber_news(&node->scrubber, &node->disk.damaged);
    node->fetched_bytes = news.bytes;
    rc = cobble_node_disk_step(&node->disk, &node->target, &node->board.state,
                               cobble_buffer_slice(&news.arrived), &wants, err);
    struct cobble_error wants_trouble;
    int wants_rc = cobble_fetcher_want(node->fetcher, &wants, &wants_trouble);
    if (!rc && wants_rc) rc = cobble_fail_with(err, &wants_trouble);
    cobble_buffer_free(&news.arrived);
    if (!rc && news.problem.code) rc = cobble_fail_with(err, &news.problem);
    return rc;
}

/* The routes go first, so that a writer who sees our report can count on them. A problem with the
 * disk or a download does not fail the round: it is reported. */
static int follow_once(struct node *node, struct cobble_error *err) {
    uint64_t began = cobble_now(node->options->env);
    int rc = cobble_pg_transact(node->pg, COBBLE_PG_READ, read_catalogue, node, err);
    if (rc) return rc;

    struct cobble_error routes_trouble;
    int routes_rc = post_routes(node, began, &routes_trouble);
    rc = match_disk(node, err);
    if (!rc && routes_rc) rc = cobble_fail_with(err, &routes_trouble);
    cobble_log_outcome(node->options->log, "updating the disk", rc, err, &node->problem);
    return report(node, false, err);
}

static void *follow(void *argument) {
    struct node *node = argument;
    struct cobble_error err, last = {0};
    for (;;) {
        int fd = -1;
        bool notified = !last.code && cobble_pg_was_notified(node->pg, &fd);
        if (!cobble_task_sleep(&node->follower, fd, notified ? 0 : COBBLE_HEARTBEAT_MS))
            return NULL;
        cobble_pg_was_notified(node->pg, &fd);
        int rc = follow_once(node, &err);
        if (cobble_wait_readable(node->options->stop_fd, 0)) return NULL;
        cobble_log_outcome(node->options->log, "following the catalogue", rc, &err, &last);
    }
}

static int read_info(struct cobble_pg *pg, void *info, struct cobble_error *err) {
    return cobble_cluster_info_read(pg, info, err);
}

/* A new node has nothing to serve until it knows its cluster, so it waits for that. */
static int get_identity(struct node *node, struct cobble_error *err) {
    struct cobble_cluster_info info;
    struct cobble_error last = {0};
    int rc;
    while ((rc = cobble_pg_transact(node->pg, COBBLE_PG_READ, read_info, &info, err)) ==
           COBBLE_UNAVAILABLE) {
        cobble_log_outcome(node->options->log, "joining the cluster", rc, err, &last);
        if (cobble_wait_readable(node->options->stop_fd, COBBLE_HEARTBEAT_MS)) return rc;
    }
    if (!rc) cobble_log_outcome(node->options->log, "joining the cluster", rc, err, &last);
    return rc ? rc : cobble_node_disk_name(&node->disk, info.store, err);
}

static int start_serving(struct node *node, struct cobble_error *err) {
    const struct cobble_role_options *options = node->options;
    struct cobble_server_options server = options->server;
    node->bulletin.store = node->disk.identity.store;
    server.bulletin = &node->bulletin;
    node->board.node = node->disk.identity.node;
    server.board = &node->board;
    if (cobble_route_file_load(&node->route_file, err)) return cobble_failure(err);
    cobble_bulletin_post(&node->bulletin, cobble_buffer_slice(&node->route_file.saved), 0);

    int rc = cobble_node_disk_open(&node->disk, options->cache_bytes, err);
    if (!rc) rc = cobble_store_cache_rows(node->disk.store, options->row_cache_bytes, err);
    if (!rc) rc = cobble_server_open(options->env, node->disk.store, &server, &node->server, err);
    if (rc) return rc;
    node->listening = cobble_server_address(node->server);
    node->address = options->advertise ? options->advertise : node->listening.text;
    if (strncmp(node->address, "0.0.0.0:", 8) == 0 || strncmp(node->address, "[::]:", 5) == 0)
        return cobble_fail(err, COBBLE_INVALID,
                           "clients cannot connect to %s; say where they can with --advertise",
                           node->address);
    return COBBLE_OK;
}

static int start(struct node *node, struct cobble_error *err) {
    const struct cobble_role_options *options = node->options;
    struct cobble_pg_options pg_options = {.listen = true, .stop_fd = options->stop_fd};
    bool is_new;
    int rc = cobble_pg_open(options->env, options->url, pg_options, &node->pg, err);
    if (!rc) rc = cobble_node_disk_claim(&node->disk, &is_new, err);
    if (!rc && is_new) rc = get_identity(node, err);
    if (!rc) rc = start_serving(node, err);
    if (!rc) rc = cobble_scrubber_start(&node->scrubber, err);
    if (rc) return rc;

    /* An outage is no reason not to serve. The wrong catalogue is a mistake to stop at. */
    rc = cobble_pg_transact(node->pg, COBBLE_PG_READ, read_catalogue, node, err);
    if (rc == COBBLE_INVALID || rc == COBBLE_UNSUPPORTED) return rc;
    if (!rc) report(node, false, err);
    if ((rc = cobble_task_start(&node->follower, "follower", follow, node, err))) return rc;
    cobble_task_wake(&node->follower);
    return COBBLE_OK;
}

int cobble_node_run(const struct cobble_role_options *options, struct cobble_error *err) {
    struct node node = {
        .options = options,
        .disk = {options->env, options->directory, options->log},
        .bulletin.mutex = PTHREAD_MUTEX_INITIALIZER,
        .board.mutex = PTHREAD_MUTEX_INITIALIZER,
        .route_file = {options->env->fs, options->directory},
        .scrubber = {{options->env, options->scrub_rate},
                     cobble_path("%s/" COBBLE_SEGMENTS_NAME, options->directory),
                     options->log},
    };
    int rc = start(&node, err);
    if (!rc) {
        cobble_log(options->log, "node %.8s is serving \"%s\" on %s://%s with %zu MiB of cache",
                   cobble_id_text(node.disk.identity.node).text, options->directory,
                   cobble_server_scheme(node.server), node.listening.text,
                   options->cache_bytes / COBBLE_MIB);
        cobble_server_run(node.server, options->stop_fd);
        cobble_log(options->log, "stopping");
    }

    /* The fetcher wakes the follower, and the follower uses the fetcher. So the follower stops
     * first, but is freed only after the fetcher. */
    cobble_task_halt(&node.follower);
    cobble_fetcher_close(node.fetcher);
    cobble_task_join(&node.follower);
    struct cobble_error ignored;
    if (!rc && *node.target_digest.hex) report(&node, true, &ignored);
    if (rc == COBBLE_UNAVAILABLE && cobble_wait_readable(options->stop_fd, 0))
        rc = COBBLE_OK; /* It was stopped while it waited to join. */

    cobble_scrubber_stop(&node.scrubber);
    cobble_server_close(node.server);
    cobble_node_disk_close(&node.disk);
    cobble_pg_close(node.pg);
    cobble_board_free(&node.board);
    cobble_table_copies_free(&node.copies);
    cobble_arena_free(&node.target.arena);
    cobble_buffer_free(&node.bulletin.routes);
    cobble_buffer_free(&node.route_file.saved);
    return rc;
}
