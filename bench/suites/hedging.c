/* What one slow replica of three costs a client, with hedging and without. */
#include "bench/cluster/proxy.h"
#include "bench/contenders/contenders.h"
#include "bench/harness/measure.h"
#include "bench/suites/suites.h"

#include <math.h>

enum { VALUE_SIZE = 1024, DELAY_US = 50000, STALL_US = DELAY_US / 2 };

/* The first is the one that ratios are over. */
static const struct scenario {
    const char *name;
    unsigned delay_us;
    unsigned flags;
} scenarios[] = {
    {"healthy", 0, 0},
    {"healthy", 0, COBBLE_NO_HEDGING},
    {"one slow", DELAY_US, 0},
    {"one slow", DELAY_US, COBBLE_NO_HEDGING},
};

enum { SCENARIO_COUNT = COBBLE_COUNT_OF(scenarios) };

struct rig {
    const struct settings *settings;
    struct dataset data;
    struct proxy *proxies[NODE_COUNT];
};

struct outcome {
    struct figures rounds[MAX_ROUNDS];
    double worst_us; /* These three are over all rounds. */
    size_t stalls;
    size_t requests;
};

static size_t requests_so_far(const struct rig *rig) {
    size_t requests = 0;
    for (size_t i = 0; i < NODE_COUNT; i++) requests += rig->proxies[i]->requests;
    return requests;
}

/* A new client gets to know a healthy cluster, and the delay begins with its first timed batch:
 * later on, even a client that does not hedge has learnt to avoid the node. */
static void run_trial(const struct rig *rig, const struct scenario *scenario, size_t round,
                      struct outcome *outcome) {
    struct proxy *slow = rig->proxies[round % NODE_COUNT];
    struct cobble_options options = {.flags = scenario->flags};
    struct contender *client =
        open_cobbledb_client(scenario->name, &rig->data, rig->proxies[0]->port, &options);
    size_t batch_size = rig->settings->batch_sizes.items[0];
    uint64_t random = round;
    measure_batches(client, batch_size, rig->settings->turn_batches, &random, NULL);

    struct tally tally = {0};
    size_t requests_before = requests_so_far(rig);
    slow->delay_us = scenario->delay_us;
    measure_batches(client, batch_size, rig->settings->trial_batches, &random, &tally);
    slow->delay_us = 0;
    client->close(client);

    outcome->requests += requests_so_far(rig) - requests_before;
    outcome->stalls += tally_count_over(&tally, STALL_US);
    outcome->rounds[round] = tally_finish(&tally);
    outcome->worst_us = fmax(outcome->worst_us, outcome->rounds[round].of[WORST]);
}

static void start_behind_proxies(struct rig *rig, struct cluster *cluster) {
    uint16_t ports[NODE_COUNT];
    for (size_t i = 0; i < NODE_COUNT; i++) {
        rig->proxies[i] = proxy_open();
        ports[i] = rig->proxies[i]->port;
    }
    cluster_start_nodes(cluster, ample_cache_bytes(rig->settings), ports);
    for (size_t i = 0; i < NODE_COUNT; i++)
        proxy_start(rig->proxies[i], cluster->nodes[i].port, &rig->settings->server_cpu);
}

/* Any node may be asked for any key, and a trial must not warm it for the next. */
static void warm_every_node(const struct rig *rig, const struct cluster *cluster) {
    for (const struct node *node = cluster->nodes; node < cluster->nodes + NODE_COUNT; node++) {
        struct cobble_options options = {.zone = node->zone, .flags = COBBLE_NO_HEDGING};
        struct contender *client = open_cobbledb_client("a node", &rig->data, node->port, &options);
        warm_up(client);
        client->close(client);
    }
}

static void add_rows(const struct settings *settings, const struct outcome *outcomes,
                     struct table *table) {
    struct figures healthy = figures_median(outcomes[0].rounds, settings->rounds);
    for (size_t i = 0; i < SCENARIO_COUNT; i++) {
        const struct outcome *its = &outcomes[i];
        struct figures figures = figures_median(its->rounds, settings->rounds);
        table_row(table, "%s|%s|%zu|%.1f|%.1f|%.0f|%zu|%zu|%zu|%.2f|%.3f", scenarios[i].name,
                  scenarios[i].flags & COBBLE_NO_HEDGING ? "off" : "on",
                  settings->batch_sizes.items[0], figures.of[P50], figures.of[P99], its->worst_us,
                  its->stalls, settings->rounds * settings->trial_batches, its->requests,
                  figures.of[P99] / healthy.of[P99],
                  (double)its->requests / (double)outcomes[0].requests);
    }
}

static void run_hedging(const struct settings *settings, struct cluster *cluster,
                        struct table *table) {
    struct rig rig = {settings, dataset_create("hedging", VALUE_SIZE, settings->cached_bytes)};
    start_behind_proxies(&rig, cluster);
    cluster_load(cluster, &rig.data);
    warm_every_node(&rig, cluster);

    struct outcome outcomes[SCENARIO_COUNT] = {0};
    for (size_t round = 0; round < settings->rounds; round++) {
        for (size_t turn = 0; turn < SCENARIO_COUNT; turn++) {
            size_t i = (round + turn) % SCENARIO_COUNT;
            run_trial(&rig, &scenarios[i], round, &outcomes[i]);
        }
    }
    add_rows(settings, outcomes, table);

    for (size_t i = 0; i < NODE_COUNT; i++) proxy_close(rig.proxies[i]);
    cluster_stop_nodes(cluster);
    dataset_destroy(&rig.data);
}

const struct suite hedging_suite = {
    .name = "hedging",
    .title = "One replica of three delayed by 50 ms",
    .legend = "Cached values of 1 KiB, with a proxy before every node. Times are microseconds a "
              "batch. The worst\nand the counts cover all rounds; requests are those that reached "
              "the nodes. Ratios are over the\nfirst row.",
    .headings = "cluster|hedging|keys|p50|p99|worst|over 25 ms|batches|requests|p99 ratio|"
                "request ratio",
    .peers = PEER_CLUSTER,
    .run_once = run_hedging,
};
