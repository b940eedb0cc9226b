/* The cluster as the catalogue sees it at one moment: its nodes, and who holds what. Routes,
 * placement, status and a writer's wait are all worked out from this. */
#ifndef COBBLE_META_CLUSTER_STATE_H
#define COBBLE_META_CLUSTER_STATE_H

#include "format/routes.h"
#include "meta/cluster/schema.h"

enum {
    COBBLE_HEARTBEAT_MS = 500,
    COBBLE_SILENT_MS = 3000,  /* Without a heartbeat for this long, a node is down. */
    COBBLE_LAGGING_MS = 1000, /* Without a commit for this long, it is avoided, */
    COBBLE_AVOIDED_MS = 3000, /* and by now every client has been told so. */
};

/* Since the node last started. */
struct cobble_node_counts {
    uint64_t keys, block_hits, block_misses, rows, row_hits, disk_reads;
};

struct cobble_node_state {
    struct cobble_id id;
    const char *address, *zone;
    const char *problem; /* In its own words; "" if it has none. */
    uint64_t silent_ms;
    uint64_t fetched_bytes;
    struct cobble_node_counts counts;
    bool up;
    bool lost; /* Down for so long that its replicas should be made elsewhere. */
    bool draining;
    bool just_went_down; /* Some clients may not have been told yet. */
    uint64_t stamp;      /* Changes with any of its replicas, unless a split is the cause. */
};

struct cobble_replica {
    size_t node;     /* Its place in the list of nodes. */
    bool leaving;    /* To be dropped when the others can do without it. */
    bool serves;     /* The live version, as of the node's commit. */
    uint64_t staged; /* The version being built that it holds, or 0. */
};

struct cobble_replica_set {
    struct cobble_replica replicas[COBBLE_MAX_ROUTE_REPLICAS];
    size_t count;
};

struct cobble_node_progress {
    uint64_t commit;
    uint64_t lag_ms; /* The age of the first commit that it lacks. */
};

struct cobble_table_state {
    const char *name;
    uint64_t commit;
    uint64_t staged;
    unsigned partition_bits, replicas;
    struct cobble_replica_set *partitions;
    struct cobble_node_progress *progress; /* For each node. */
    uint64_t acknowledged; /* A node that lacks this commit is lagging, however young it is. */
    uint64_t split_stamp;
};

/* A SHA-256 of every table's name, revision and seal, those that a state leaves out included.
 * Counts would not do: tables come and go, and a database that has lost commits numbers others
 * alike. All zeros equals none that was read. */
struct cobble_tables_digest {
    char hex[65];
};

/* All zeros is an empty one. */
struct cobble_cluster_state {
    struct cobble_arena arena;
    struct cobble_cluster_info info;
    bool controller_up, merger_up;
    struct cobble_error merger_problem; /* Only its message, which is "" if there is none. */
    struct cobble_node_state *nodes;    /* Sorted by id. */
    size_t node_count;
    struct cobble_table_state *tables; /* Sorted by name. */
    size_t table_count;
    struct cobble_tables_digest digest;
};

/* Replaces `state`, with one table or with all if `table` is NULL. The first is for use inside a
 * transaction that reads; the second makes its own. Replicas are not fetched again if they have not
 * changed since an earlier state was read: `known`, or else `state` itself. */
int cobble_state_read_within(struct cobble_pg *pg, const char *table,
                             const struct cobble_cluster_state *known,
                             struct cobble_cluster_state *state, struct cobble_error *err);
int cobble_state_read(struct cobble_pg *pg, const char *table, struct cobble_cluster_state *state,
                      struct cobble_error *err);

/* False if some table has been updated since a state had that digest. */
bool cobble_state_has_digest(const struct cobble_cluster_state *state,
                             const struct cobble_tables_digest *digest);

/* `node_count` if there is no such node. */
size_t cobble_state_find_node(const struct cobble_cluster_state *state, struct cobble_id id);

/* NULL if there is no such table. */
struct cobble_table_state *cobble_state_find_table(const struct cobble_cluster_state *state,
                                                   const char *name);

static inline size_t cobble_partition_count(const struct cobble_table_state *table) {
    return (size_t)1 << table->partition_bits;
}

/* NULL if the node has no replica there. */
struct cobble_replica *cobble_replica_on(struct cobble_replica_set *set, size_t node);

enum cobble_standing cobble_replica_standing(const struct cobble_cluster_state *state,
                                             const struct cobble_table_state *table,
                                             const struct cobble_replica_set *set,
                                             const struct cobble_replica *replica);

/* Appends sealed routes. */
void cobble_state_routes(const struct cobble_cluster_state *state, struct cobble_buffer *out);

#endif
