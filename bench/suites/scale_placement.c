/* The real controller and catalogue, with nodes that exist only as their rows. */
#include "bench/harness/machine.h"
#include "bench/harness/must.h"
#include "bench/scale/rig.h"
#include "bench/suites/suites.h"
#include "meta/cluster/control.h"
#include "meta/cluster/members.h"

#include <unistd.h>

enum { ZONES = 3, MOST_ROUNDS = 20 };

/* Seen tomorrow, so that none falls silent. */
#define ADD_NODES                                                           \
    "INSERT INTO nodes (id, address, zone, seen_at) "                       \
    "SELECT md5(n::text)::uuid, 'node-' || n || '.example:7400', n %% %d, " \
    "now() + interval '1 day' FROM generate_series(%zu, %zu) AS n"

#define FINISH_DOWNLOADS                                                                   \
    "WITH served AS (UPDATE replicas SET serves = true WHERE NOT serves RETURNING node), " \
    "stamped AS (UPDATE nodes SET stamp = new_stamp() WHERE id IN (TABLE served)), "       \
    "noted AS (INSERT INTO progress SELECT id, name, commit FROM nodes, tables "           \
    "  ON CONFLICT DO NOTHING) "                                                           \
    "SELECT count(*) FROM served"

struct simulation {
    struct rig rig;
    struct cobble_pg *pg;
    uint64_t term;
    struct cobble_cluster_state state;
};

static size_t control(struct simulation *self) {
    size_t changes;
    struct cobble_error error;
    must_succeed(cobble_control(self->pg, &self->term, &self->state, &changes, &error), &error);
    if (!self->term) errx(EXIT_FAILURE, "the controller is not in charge");
    return changes;
}

/* Returns how many replicas were fetched before the placement came to rest. */
static double come_to_rest(struct simulation *self) {
    uint64_t fetched = 0;
    for (size_t round = 0; round < MOST_ROUNDS; round++) {
        size_t changes = control(self);
        uint64_t more = database_number(self->rig.database, FINISH_DOWNLOADS);
        if (!changes && !more) return (double)fetched;
        fetched += more;
    }
    errx(EXIT_FAILURE, "the placement does not come to rest");
}

static void add_nodes(const struct simulation *self, size_t first, size_t last) {
    database_run(self->rig.database, cobble_path(ADD_NODES, ZONES, first, last).text);
}

static double replicas_of_a_node(const struct simulation *self, const char *aggregate) {
    struct cobble_path sql =
        cobble_path("SELECT %s(held) FROM (SELECT count(node) AS held FROM nodes "
                    "LEFT JOIN replicas ON node = id GROUP BY id) AS loads",
                    aggregate);
    return (double)database_number(self->rig.database, sql.text);
}

static void run_controller(struct simulation *self) {
    if (control(self)) errx(EXIT_FAILURE, "the controller moves replicas for no reason");
}

/* What an idle node asks of the catalogue twice a second. */
static void run_node(struct simulation *self) {
    struct cobble_error error;
    must_succeed(cobble_state_read(self->pg, NULL, &self->state, &error), &error);
    const struct cobble_node_state *node = self->state.nodes;
    struct cobble_node_report report = {
        {self->state.info.store, node->id}, node->address, node->zone, ""};
    must_succeed(cobble_node_report(self->pg, &report, &error), &error);
}

static void meter(struct simulation *self, void (*round)(struct simulation *self), size_t count,
                  const char *work, struct growth *growth) {
    double postgres = rig_meters(&self->rig).of[POSTGRES], own_us = process_cpu_us(getpid());
    for (size_t i = 0; i < count; i++) round(self);
    growth_note(growth, (process_cpu_us(getpid()) - own_us) / 1e3 / (double)count, "%s: itself, ms",
                work);
    growth_note(growth, (rig_meters(&self->rig).of[POSTGRES] - postgres) / (double)count,
                "%s: PostgreSQL, ms", work);
}

static void run_first_round(struct simulation *self) {
    control(self);
}

static void join_and_leave(struct simulation *self, size_t nodes, struct growth *growth) {
    double share = (double)(self->state.tables->replicas << self->state.tables->partition_bits);
    growth_note(growth, share / (double)(nodes + 1), "a node joins: its fair share");
    add_nodes(self, nodes + 1, nodes + 1);
    growth_note(growth, come_to_rest(self), "a node joins: replicas moved");

    uint64_t held = database_number(self->rig.database,
                                    "WITH drained AS (UPDATE nodes SET draining = true "
                                    "  WHERE id = md5('1')::uuid RETURNING id) "
                                    "SELECT count(*) FROM replicas WHERE node IN (TABLE drained)");
    growth_note(growth, (double)held, "a node leaves: replicas that it held");
    growth_note(growth, come_to_rest(self), "a node leaves: replicas moved");
}

static void simulate(struct cluster *cluster, const struct dataset *data, size_t nodes,
                     struct growth *growth) {
    const struct settings *settings = cluster->settings;
    struct simulation self = {rig_open(cluster, (unsigned)settings->most_partitions)};
    struct cobble_error error;
    must_succeed(cobble_pg_open(&cobble_system_env, self.rig.store.path,
                                (struct cobble_pg_options){.stop_fd = -1}, &self.pg, &error),
                 &error);
    writer_commit(&self.rig.writer, data, 0, 1);

    growth_note(growth, (double)nodes, "nodes");
    add_nodes(&self, 1, nodes);
    meter(&self, run_first_round, 1, "the controller places all", growth);
    come_to_rest(&self);
    growth_note(growth, replicas_of_a_node(&self, "max"), "most replicas on a node");
    growth_note(growth, replicas_of_a_node(&self, "min"), "fewest replicas on a node");
    join_and_leave(&self, nodes, growth);

    database_run(self.rig.database, "VACUUM ANALYZE nodes, assignments, replicas, progress");
    meter(&self, run_controller, settings->commits, "the controller's idle round", growth);
    meter(&self, run_node, settings->commits, "a node's poll and heartbeat", growth);

    struct cobble_buffer routes = {0};
    cobble_state_routes(&self.state, &routes);
    growth_note(growth, (double)routes.size / COBBLE_KIB, "the routes, KiB");
    cobble_buffer_free(&routes);
    cobble_arena_free(&self.state.arena);
    cobble_pg_close(self.pg);
    rig_close(&self.rig);
}

static void run_placement(const struct settings *settings, struct cluster *cluster,
                          struct table *table) {
    struct growth growth = {0};
    struct dataset data = dataset_create("placement", 1, 0);
    simulate(cluster, &data, settings->most_nodes / 10, &growth);
    simulate(cluster, &data, settings->most_nodes, &growth);
    dataset_destroy(&data);
    growth_tabulate(&growth, table);
}

const struct suite scale_placement_suite = {
    .name = "scale-placement",
    .title = "Ten times the nodes, simulated",
    .legend = "One table of the most partitions, with three replicas over three zones. Times are "
              "CPU time.",
    .headings = GROWTH_HEADINGS,
    .peers = PEER_CLUSTER,
    .run_once = run_placement,
};
