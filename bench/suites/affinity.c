/* Whether sending a key to the same replica each time makes three caches act as one large one. */
#include "bench/contenders/contenders.h"
#include "bench/harness/machine.h"
#include "bench/harness/measure.h"
#include "bench/suites/suites.h"

enum { VALUE_SIZE = 50 * 1024, DATA_PER_CACHE = 8 };

struct outcome {
    struct figures figures;
    double miss_rate;
};

static double nodes_disk_bytes(const struct cluster *cluster) {
    double bytes = 0;
    for (size_t i = 0; i < NODE_COUNT; i++)
        bytes += process_disk_bytes(cluster->nodes[i].process.pid);
    return bytes;
}

/* A miss reads a little more than its value, by an amount that depends on the disk. So count it,
 * while the caches are empty and every key is a miss. */
static double bytes_per_miss(const struct cluster *cluster, struct contender *client) {
    uint64_t random = 0;
    double before = nodes_disk_bytes(cluster);
    measure_batches(client, MAX_BATCH, 1, &random, NULL);
    return (nodes_disk_bytes(cluster) - before) / MAX_BATCH;
}

static void read_batches(const struct settings *settings, struct contender *client, size_t count,
                         uint64_t *random, struct tally *tally) {
    for (size_t i = 0; i < count; i++) {
        struct batch batch;
        batch_draw_skewed(&batch, client->data, settings->batch_sizes.items[0], random);
        measure_batch(client, &batch, tally);
    }
}

/* On nodes that have just started. No hedging, since a key asked twice could miss twice. */
static struct outcome run_trial(const struct settings *settings, const struct cluster *cluster,
                                const struct dataset *data, unsigned flags) {
    struct cobble_options options = {.flags = flags | COBBLE_NO_HEDGING};
    struct contender *client =
        open_cobbledb_client("the cluster", data, cluster->nodes[0].port, &options);
    double miss_bytes = bytes_per_miss(cluster, client);
    uint64_t random = 0;
    read_batches(settings, client, settings->trial_batches / 2, &random, NULL);

    struct tally tally = {0};
    double before = nodes_disk_bytes(cluster);
    read_batches(settings, client, settings->trial_batches, &random, &tally);
    tally.disk_bytes = nodes_disk_bytes(cluster) - before;
    client->close(client);

    struct figures figures = tally_finish(&tally);
    double misses_per_batch = figures.of[DISK_BYTES] / miss_bytes;
    return (struct outcome){figures, misses_per_batch / (double)settings->batch_sizes.items[0]};
}

static void add_row(const struct settings *settings, const char *name, const struct outcome *row,
                    const struct outcome *at_random, struct table *table) {
    const double *its = row->figures.of;
    table_row(table, "%s|%zu|%s|%.1f|%.1f|%.1f|%.1f|%.2f",
              size_label(settings->cold_cache_bytes).text, settings->batch_sizes.items[0], name,
              100 * (1 - row->miss_rate), its[DISK_BYTES] / COBBLE_KIB, its[P50], its[P99],
              row->miss_rate / at_random->miss_rate);
}

static void run_affinity(const struct settings *settings, struct cluster *cluster,
                         struct table *table) {
    size_t cache_bytes = settings->cold_cache_bytes;
    struct dataset data = dataset_create("affinity", VALUE_SIZE, DATA_PER_CACHE * cache_bytes);

    cluster_start_nodes(cluster, cache_bytes, NULL);
    cluster_load(cluster, &data);
    struct outcome by_key = run_trial(settings, cluster, &data, 0);
    cluster_stop_nodes(cluster);

    cluster_start_nodes(cluster, cache_bytes, NULL);
    cluster_settle(cluster);
    struct outcome at_random = run_trial(settings, cluster, &data, COBBLE_NO_AFFINITY);
    cluster_stop_nodes(cluster);

    add_row(settings, "by key", &by_key, &at_random, table);
    add_row(settings, "at random", &at_random, &at_random, table);
    dataset_destroy(&data);
}

const struct suite affinity_suite = {
    .name = "affinity",
    .title = "Cache affinity",
    .legend = "Values of 50 KiB, drawn by Zipf's law from eight times one node's cache. Times are "
              "microseconds a\nbatch; disk is what a batch read. The ratio is the row's misses "
              "over those of a random replica.",
    .headings = "cache|keys|replica|hit %|disk KiB|p50|p99|miss ratio",
    .peers = PEER_CLUSTER,
    .run_once = run_affinity,
};
