/* What the same work costs a cluster when its table has sixteen times the partitions. */
#include "bench/cluster/probe.h"
#include "bench/contenders/contenders.h"
#include "bench/harness/machine.h"
#include "bench/harness/measure.h"
#include "bench/scale/rig.h"
#include "bench/suites/suites.h"

#include <stdlib.h>
#include <unistd.h>

enum { GROWTH = 16, VALUE_SIZE = 16, KEYS_IN_A_PARTITION = 16, BATCH = 10 };
enum { COLLECTION_ROUNDS = 50, IDLE_ROUNDS = 10 };

/* The keys come a second time, so the merger rewrites each partition as a segment of its own. */
static void commit_everywhere(struct rig *rig, const struct dataset *data, struct growth *growth) {
    writer_commit(&rig->writer, data, 0, data->count);
    rig_settle(rig);
    struct meters before = rig_meters(rig);
    writer_commit(&rig->writer, data, 0, data->count);
    struct table_shape shape = rig_settle(rig);
    rig_note(rig, &before, 1, "merging all", growth);
    growth_note(growth, (double)shape.manifest_bytes / COBBLE_KIB, "the table's manifest, KiB");
}

static void pause_for_a_round(const struct rig *rig) {
    usleep((useconds_t)rig->settings->round_ms * 1000);
}

/* Begins once the objects that the merges replaced have been collected. */
static void idle(const struct rig *rig, struct growth *growth) {
    for (size_t i = 0; i < COLLECTION_ROUNDS &&
                       database_number(rig->database, "SELECT count(retired) FROM objects");
         i++)
        pause_for_a_round(rig);

    struct meters before = rig_meters(rig);
    double began = now_us();
    for (size_t i = 0; i < IDLE_ROUNDS; i++) pause_for_a_round(rig);
    rig_note(rig, &before, (now_us() - began) / 1e6, "an idle second", growth);
}

static void commit_a_few_keys(struct rig *rig, struct dataset *data, struct growth *growth) {
    size_t commits = (rig->settings->commits + 4) / 5;
    struct meters before = rig_meters(rig);
    for (size_t i = 0; i < commits; i++, data->count += BATCH)
        writer_commit(&rig->writer, data, data->count, BATCH);
    rig_settle(rig);
    rig_note(rig, &before, (double)commits, "a commit of 10 keys", growth);
}

static void read_batches(const struct rig *rig, const struct dataset *data, struct growth *growth) {
    struct probe probe = probe_open(rig->port);
    double began = process_cpu_us(getpid());
    for (size_t i = 0; i < rig->settings->commits; i++) probe_routes(&probe);
    growth_note(growth, (process_cpu_us(getpid()) - began) / (double)rig->settings->commits,
                "fetching the routes: the client, us");
    growth_note(growth, (double)probe.body.size / COBBLE_KIB, "the routes, KiB");
    probe_close(&probe);

    struct contender *client = open_cobbledb_client("CobbleDB", data, rig->port, NULL);
    warm_up(client);
    struct tally tally = {0};
    struct meters before = rig_meters(rig);
    uint64_t random = 0;
    measure_batches(client, BATCH, rig->settings->trial_batches, &random, &tally);
    double nodes_ms = (rig_meters(rig).of[NODE] - before.of[NODE]) * NODE_COUNT;
    growth_note(growth, tally_finish(&tally).of[CPU], "reading 10 keys: the client, us");
    growth_note(growth, nodes_ms * 1e3 / (double)rig->settings->trial_batches,
                "reading 10 keys: the nodes, us");
    client->close(client);
}

/* Last, since its session ends, and would take its CPU time out of the meters. */
static void load_a_few_keys(const struct rig *rig, const struct dataset *data,
                            struct growth *growth) {
    const char *input = "partitions/input.jsonl";
    store_write_input(data, data->count, BATCH, input);
    double began = finished_children_cpu_us();
    struct child loader = store_start_load(rig->settings, &rig->store, STORE_TABLE, input);
    free(child_finish(&loader));
    growth_note(growth, (finished_children_cpu_us() - began) / 1e3, "`cobble load` of 10 keys, ms");
}

static void run_partitions(const struct settings *settings, struct cluster *cluster,
                           struct table *table) {
    struct growth growth = {0};
    const size_t sizes[] = {settings->most_partitions / GROWTH, settings->most_partitions};
    for (size_t i = 0; i < COBBLE_COUNT_OF(sizes); i++) {
        struct dataset data = dataset_create(
            "partitions", VALUE_SIZE, sizes[i] * KEYS_IN_A_PARTITION * (KEY_SIZE + VALUE_SIZE));
        struct rig rig = rig_open(cluster, (unsigned)sizes[i]);
        rig_start_roles(&rig);
        growth_note(&growth, (double)sizes[i], "partitions");
        commit_everywhere(&rig, &data, &growth);
        idle(&rig, &growth);
        commit_a_few_keys(&rig, &data, &growth);
        read_batches(&rig, &data, &growth);
        load_a_few_keys(&rig, &data, &growth);
        rig_close(&rig);
        dataset_destroy(&data);
    }
    growth_tabulate(&growth, table);
}

const struct suite scale_partitions_suite = {
    .name = "scale-partitions",
    .title = "Sixteen times the partitions",
    .legend = "Each of three nodes holds every partition. Times are CPU time. `merging all` is a "
              "commit to every\npartition, and the merge of each that follows.",
    .headings = GROWTH_HEADINGS,
    .peers = PEER_CLUSTER,
    .run_once = run_partitions,
};
