#include "meta/cluster/state.h"

#include "meta/cluster/replicas.h"

#include <stdio.h>
#include <stdlib.h>

/* Nobody could be heard while PostgreSQL was down, so that time counts only against those who were
 * down before it. extract() would do its sums in `numeric`, which is slow for a thousand nodes. */
#define SILENT_MS                                                                         \
    "greatest(date_part('epoch', now() - CASE WHEN stopped OR found_silent THEN seen_at " \
    "ELSE greatest(seen_at, pg_postmaster_start_time()) END) * 1000, 0)::bigint"

static const char *keep_text(struct cobble_cluster_state *state, const char *text, bool *failed) {
    struct cobble_slice bytes = {text, strlen(text)};
    const char *copy = cobble_arena_copy(&state->arena, bytes, 1);
    *failed |= !copy;
    return copy;
}

static int read_nodes(struct cobble_pg *pg, struct cobble_cluster_state *state,
                      struct cobble_error *err) {
    int rc = cobble_pg_run_often(
        pg, err,
        "SELECT id, left(address, 255), left(zone, 63), problem, " SILENT_MS ", "
        "(SELECT extract(epoch FROM lost_after) * 1000 FROM store)::bigint, "
        "fetched_bytes, stopped, draining, counts[1], counts[2], counts[3], "
        "counts[4], counts[5], counts[6], n.stamp # coalesce(a.stamp, 0) "
        "FROM nodes n LEFT JOIN assignments a ON node = id ORDER BY id LIMIT $1",
        cobble_pg_of(COBBLE_MAX_NODES));
    if (rc) return rc;
    size_t count = cobble_pg_rows(pg);
    bool failed = !(state->nodes = cobble_arena_alloc(&state->arena, count, sizeof *state->nodes));
    for (size_t row = 0; !failed && row < count; row++) {
        uint64_t silent_ms = cobble_pg_number(pg, row, 4);
        uint64_t down_at = cobble_pg_flag(pg, row, 7) ? 0 : COBBLE_SILENT_MS;
        bool up = silent_ms < down_at;
        state->nodes[state->node_count++] = (struct cobble_node_state){
            .id = cobble_pg_id(pg, row, 0),
            .address = keep_text(state, cobble_pg_text(pg, row, 1), &failed),
            .zone = keep_text(state, cobble_pg_text(pg, row, 2), &failed),
            .problem = keep_text(state, cobble_pg_text(pg, row, 3), &failed),
            .silent_ms = silent_ms,
            .fetched_bytes = cobble_pg_number(pg, row, 6),
            .counts = {cobble_pg_number(pg, row, 9), cobble_pg_number(pg, row, 10),
                       cobble_pg_number(pg, row, 11), cobble_pg_number(pg, row, 12),
                       cobble_pg_number(pg, row, 13), cobble_pg_number(pg, row, 14)},
            .up = up,
            .lost = !up && silent_ms >= cobble_pg_number(pg, row, 5),
            .draining = cobble_pg_flag(pg, row, 8),
            .just_went_down = !up && silent_ms - down_at < COBBLE_AVOIDED_MS - COBBLE_LAGGING_MS,
            .stamp = cobble_pg_number(pg, row, 15),
        };
    }
    return failed ? cobble_fail_memory(err) : COBBLE_OK;
}

static int read_tables(struct cobble_pg *pg, const char *name, struct cobble_cluster_state *state,
                       struct cobble_error *err) {
    int rc = cobble_pg_run_often(
        pg, err,
        "SELECT name, commit, staged, partition_bits, replicas, acknowledged, split_stamp "
        "FROM tables "
        "WHERE $1 IN ('', name) AND (commit > 0 OR rebuild IS NOT NULL) ORDER BY name",
        cobble_pg_of(name));
    if (rc) return rc;
    struct cobble_arena *arena = &state->arena;
    size_t count = cobble_pg_rows(pg);
    bool failed = !(state->tables = cobble_arena_alloc(arena, count, sizeof *state->tables));
    for (size_t row = 0; !failed && row < count; row++) {
        struct cobble_table_state *table = &state->tables[state->table_count++];
        *table = (struct cobble_table_state){
            .name = keep_text(state, cobble_pg_text(pg, row, 0), &failed),
            .commit = cobble_pg_number(pg, row, 1),
            .staged = cobble_pg_number(pg, row, 2),
            .partition_bits =
                (unsigned)cobble_min(cobble_pg_number(pg, row, 3), COBBLE_MAX_PARTITION_BITS),
            .replicas = (unsigned)cobble_min(cobble_pg_number(pg, row, 4), COBBLE_MAX_REPLICAS),
            .acknowledged = cobble_pg_number(pg, row, 5),
            .split_stamp = cobble_pg_number(pg, row, 6),
        };
        table->partitions =
            cobble_arena_alloc(arena, cobble_partition_count(table), sizeof *table->partitions);
        table->progress = cobble_arena_alloc(arena, state->node_count, sizeof *table->progress);
        failed |= !table->partitions || !table->progress;
    }
    return failed ? cobble_fail_memory(err) : COBBLE_OK;
}

static int compare_id_to_node(const void *id, const void *node) {
    return cobble_id_compare(*(const struct cobble_id *)id,
                             ((const struct cobble_node_state *)node)->id);
}

size_t cobble_state_find_node(const struct cobble_cluster_state *state, struct cobble_id id) {
    const struct cobble_node_state *found =
        state->node_count
            ? bsearch(&id, state->nodes, state->node_count, sizeof *found, compare_id_to_node)
            : NULL;
    return found ? (size_t)(found - state->nodes) : state->node_count;
}

static int compare_name_to_table(const void *name, const void *table) {
    return strcmp(name, ((const struct cobble_table_state *)table)->name);
}

struct cobble_table_state *cobble_state_find_table(const struct cobble_cluster_state *state,
                                                   const char *name) {
    if (!state->table_count) return NULL;
    return bsearch(name, state->tables, state->table_count, sizeof *state->tables,
                   compare_name_to_table);
}

static int read_progress(struct cobble_pg *pg, const char *name, struct cobble_cluster_state *state,
                         struct cobble_error *err) {
    /* A commit that is no longer listed is older than any that is. */
    int rc =
        cobble_pg_run_often(pg, err,
                            "SELECT t.name, n.id, coalesce(p.commit, 0), "
                            "CASE WHEN coalesce(p.commit, 0) < t.commit THEN greatest(0, 1000 * "
                            "  date_part('epoch', now() - coalesce((SELECT made_at FROM commits "
                            "    WHERE table_name = t.name AND number > coalesce(p.commit, 0) "
                            "    ORDER BY number LIMIT 1), 'epoch')))::bigint END "
                            "FROM tables t CROSS JOIN nodes n "
                            "LEFT JOIN progress p ON (p.node, p.table_name) = (n.id, t.name) "
                            "WHERE $1 IN ('', t.name)",
                            cobble_pg_of(name));
    for (size_t row = 0, count = rc ? 0 : cobble_pg_rows(pg); row < count; row++) {
        struct cobble_table_state *table =
            cobble_state_find_table(state, cobble_pg_text(pg, row, 0));
        size_t node = cobble_state_find_node(state, cobble_pg_id(pg, row, 1));
        if (table && node < state->node_count)
            table->progress[node] = (struct cobble_node_progress){cobble_pg_number(pg, row, 2),
                                                                  cobble_pg_number(pg, row, 3)};
    }
    return rc;
}

static int read_all(struct cobble_pg *pg, const char *name,
                    const struct cobble_cluster_state *known, struct cobble_cluster_state *state,
                    struct cobble_error *err) {
    int rc = cobble_cluster_info_read(pg, &state->info, err);
    if (!rc)
        rc = cobble_pg_run_often(
            pg, err,
            "SELECT controller_seen_at > now() - interval '5 s', "
            "merger_seen_at > now() - interval '5 s' OR "
            "EXISTS (SELECT FROM merges JOIN intents ON id = intent "
            "  WHERE renewed_at > now() - interval '5 s'), merger_problem, "
            "(SELECT encode(sha256(coalesce(string_agg(textsend(name) || int8send(revision) || "
            "  seal, '' ORDER BY name), '')), 'hex') FROM tables WHERE $1 IN ('', name)) "
            "FROM store",
            cobble_pg_of(name));
    if (rc) return rc;
    state->controller_up = cobble_pg_flag(pg, 0, 0);
    state->merger_up = cobble_pg_flag(pg, 0, 1);
    cobble_error_set(&state->merger_problem, COBBLE_OK, "%s", cobble_pg_text(pg, 0, 2));
    snprintf(state->digest.hex, sizeof state->digest.hex, "%s", cobble_pg_text(pg, 0, 3));

    rc = read_nodes(pg, state, err);
    if (!rc) rc = read_tables(pg, name, state, err);
    if (!rc) rc = cobble_replicas_read(pg, name, known, state, err);
    return rc ? rc : read_progress(pg, name, state, err);
}

int cobble_state_read_within(struct cobble_pg *pg, const char *table,
                             const struct cobble_cluster_state *known,
                             struct cobble_cluster_state *state, struct cobble_error *err) {
    struct cobble_cluster_state now = {0};
    int rc = read_all(pg, table ? table : "", known, &now, err);
    cobble_arena_free(rc ? &now.arena : &state->arena);
    if (!rc) *state = now;
    return rc;
}

struct reading {
    const char *table;
    struct cobble_cluster_state *state;
};

static int read_state(struct cobble_pg *pg, void *context, struct cobble_error *err) {
    const struct reading *reading = context;
    return cobble_state_read_within(pg, reading->table, reading->state, reading->state, err);
}

int cobble_state_read(struct cobble_pg *pg, const char *table, struct cobble_cluster_state *state,
                      struct cobble_error *err) {
    return cobble_pg_transact(pg, COBBLE_PG_READ, read_state, &(struct reading){table, state}, err);
}

bool cobble_state_has_digest(const struct cobble_cluster_state *state,
                             const struct cobble_tables_digest *digest) {
    return strcmp(state->digest.hex, digest->hex) == 0;
}

struct cobble_replica *cobble_replica_on(struct cobble_replica_set *set, size_t node) {
    for (size_t r = 0; r < set->count; r++)
        if (set->replicas[r].node == node) return &set->replicas[r];
    return NULL;
}

enum cobble_standing cobble_replica_standing(const struct cobble_cluster_state *state,
                                             const struct cobble_table_state *table,
                                             const struct cobble_replica_set *set,
                                             const struct cobble_replica *replica) {
    const struct cobble_node_progress *progress = &table->progress[replica->node];
    if (!state->nodes[replica->node].up || !replica->serves) return COBBLE_ABSENT;
    if (progress->lag_ms < COBBLE_LAGGING_MS && progress->commit >= table->acknowledged)
        return COBBLE_FRESH;

    for (const struct cobble_replica *peer = set->replicas; peer < set->replicas + set->count;
         peer++)
        if (peer->serves && state->nodes[peer->node].up &&
            table->progress[peer->node].commit > progress->commit)
            return COBBLE_LAGGING;
    return COBBLE_FRESH; /* As fresh as any. */
}

static bool route_table(const struct cobble_cluster_state *state,
                        const struct cobble_table_state *table, struct cobble_routes *routes) {
    size_t count = cobble_partition_count(table);
    struct cobble_route *partitions = cobble_arena_alloc(&routes->arena, count, sizeof *partitions);
    if (!partitions) return false;
    for (size_t p = 0; p < count; p++) {
        const struct cobble_replica_set *set = &table->partitions[p];
        partitions[p].count = set->count;
        for (size_t r = 0; r < set->count; r++)
            partitions[p].replicas[r] = (struct cobble_route_replica){
                (uint16_t)set->replicas[r].node,
                (uint8_t)cobble_replica_standing(state, table, set, &set->replicas[r])};
    }
    routes->tables[routes->table_count++] =
        (struct cobble_table_routes){table->name, table->partition_bits, partitions};
    return true;
}

void cobble_state_routes(const struct cobble_cluster_state *state, struct cobble_buffer *out) {
    struct cobble_routes routes = {.store = state->info.store, .node_count = state->node_count};
    routes.nodes = cobble_arena_alloc(&routes.arena, state->node_count, sizeof *routes.nodes);
    routes.tables = cobble_arena_alloc(&routes.arena, state->table_count, sizeof *routes.tables);
    bool made = routes.nodes && routes.tables;

    for (size_t n = 0; made && n < state->node_count; n++)
        routes.nodes[n] = (struct cobble_route_node){state->nodes[n].id, state->nodes[n].address,
                                                     state->nodes[n].zone};
    for (size_t t = 0; made && t < state->table_count; t++)
        if (state->tables[t].commit) made = route_table(state, &state->tables[t], &routes);

    if (made) cobble_routes_encode(&routes, out);
    out->failed |= !made;
    cobble_arena_free(&routes.arena);
}
