/* What is left of a server's throughput at three times its capacity, and how soon it recovers. */
#include "bench/contenders/contenders.h"
#include "bench/harness/scratch.h"
#include "bench/load/generator.h"
#include "bench/suites/suites.h"
#include "format/wire.h"

#include <stdlib.h>

enum { FEW = 4, TIMEOUT_MS = 100, SMALL_BATCH = 10, MOST_TRIES = 3 };

static const struct {
    const char *name;
    double share_of_capacity;
} stages[] = {{"before", 0.5}, {"during", 3}, {"just after", 0.5}, {"after", 0.5}};

enum { DURING = 1, STAGES = COBBLE_COUNT_OF(stages) };

struct trial {
    const struct settings *settings;
    struct table *table;
    const char *name;
    struct script script;
    uint16_t port;
    pid_t server;
};

struct outcome {
    double peak;
    struct phase phases[STAGES];
};

static struct outcome try_once(const struct target *target, double round_ms, double rounds) {
    struct outcome outcome = {find_capacity(target, round_ms)};
    for (size_t i = 0; i < STAGES; i++)
        outcome.phases[i] = (struct phase){.rate = stages[i].share_of_capacity * outcome.peak,
                                           .length_ms = (i == DURING ? rounds : 1) * round_ms};
    generate(target, outcome.phases, STAGES);
    return outcome;
}

static int by_useful_share(const void *left, const void *right) {
    const struct outcome *a = left, *b = right;
    double gap = a->phases[DURING].served / a->peak - b->phases[DURING].served / b->peak;
    return (gap > 0) - (gap < 0);
}

/* A shared host's speed can change between finding the peak and passing it, so this reports the
 * middle of several tries. Patient requests need long enough to find out that it is no burst. */
static void overload(const struct trial *trial, size_t connections) {
    int *sockets = sockets_open(trial->port, connections);
    struct target target = {&trial->script, &cobbledb_dialect, sockets, connections, trial->server};
    bool is_patient = trial->script.timeout_ms > TIMEOUT_MS;
    size_t tries = cobble_min(trial->settings->rounds, MOST_TRIES);
    struct outcome outcomes[MOST_TRIES];
    for (size_t i = 0; i < tries; i++)
        outcomes[i] = try_once(&target, (double)trial->settings->round_ms, is_patient ? 16 : 5);
    sockets_close(sockets, connections);

    qsort(outcomes, tries, sizeof *outcomes, by_useful_share);
    double peak = outcomes[tries / 2].peak;
    for (size_t i = 0; i < STAGES; i++) {
        const struct phase *phase = &outcomes[tries / 2].phases[i];
        table_row(trial->table,
                  "%s|%zu|%zu|%u|%s|%.0f|%.0f|%.2f|%.2f|%.2f|%.2f|%.0f|%.1f|%zu|%.0f|%.0f",
                  trial->name, trial->script.keys, connections, trial->script.timeout_ms,
                  stages[i].name, phase->offered, phase->served, phase->offered / peak,
                  phase->served / peak, phase->answers.of[P50] / 1e3, phase->answers.of[P99] / 1e3,
                  phase->refusals.of[BATCHES], phase->refusals.of[P99] / 1e3, phase->late,
                  100 * phase->server_busy, 100 * phase->generator_busy);
    }
}

/* With many connections every request is a system call, and one CPU could not offer enough small
 * ones. */
static void overload_both_ways(const struct trial *trial) {
    struct trial large = *trial;
    large.script.keys = MAX_BATCH;
    overload(trial, FEW);
    overload(&large, trial->settings->connections / 10);
}

static void overload_cached(const struct settings *settings, struct table *table) {
    struct dataset data = dataset_create("overload", 100, settings->cached_bytes);
    struct store store = store_prepare(settings, &data);
    struct child server = store_serve(settings, &store, ample_cache_bytes(settings));
    struct trial trial = {settings,
                          table,
                          "cached",
                          script_create(&data, MAX_BATCH, TIMEOUT_MS),
                          cobble_await_port(&server),
                          server.pid};
    warm_up_port(&data, trial.port);
    overload(&trial, FEW);
    overload(&trial, settings->connections / 100);
    overload(&trial, settings->connections / 10);
    overload(&trial, settings->connections);
    trial.script.timeout_ms = COBBLE_DEFAULT_TIMEOUT_MS;
    overload(&trial, settings->connections / 10);
    child_stop(&server);
    script_destroy(&trial.script);
    dataset_destroy(&data);
}

static void overload_cold(const struct settings *settings, const struct dataset *data,
                          struct script script, struct table *table) {
    struct store store = store_prepare(settings, data);
    scratch_settle(store.path);
    struct child server = store_serve(settings, &store, settings->cold_cache_bytes);
    struct trial trial = {settings, table, "cold", script, cobble_await_port(&server), server.pid};
    overload_both_ways(&trial);

    trial.script.timeout_ms = COBBLE_DEFAULT_TIMEOUT_MS;
    overload(&trial, FEW);
    child_stop(&server);
}

static void overload_router(const struct settings *settings, struct cluster *cluster,
                            const struct dataset *data, struct script script, struct table *table) {
    cluster_start_nodes(cluster, settings->cold_cache_bytes / NODE_COUNT, NULL);
    cluster_load(cluster, data);
    struct child router = cluster_start_router(cluster, NULL);
    overload_both_ways(&(struct trial){settings, table, "cold, router", script,
                                       cobble_await_port(&router), router.pid});
    child_stop(&router);
    cluster_stop_nodes(cluster);
}

static void run_overload(const struct settings *settings, struct cluster *cluster,
                         struct table *table) {
    overload_cached(settings, table);
    struct dataset data = dataset_create("overload", COBBLE_KIB, settings->cold_bytes / 2);
    struct script script = script_create(&data, SMALL_BATCH, TIMEOUT_MS);
    overload_cold(settings, &data, script, table);
    overload_router(settings, cluster, &data, script, table);
    script_destroy(&script);
    dataset_destroy(&data);
}

const struct suite overload_suite = {
    .name = "overload",
    .title = "Overload",
    .legend = "Half of the peak, three times it, then half again. Cached values are of "
              "100 B and cold ones of\n1 KiB. A batch is useful if every value comes within the "
              "timeout. Times are milliseconds from when\nit was due; `late` counts the answers "
              "and refusals that came after the timeout.",
    .headings =
        "reads|keys|connections|timeout|phase|offered/s|useful/s|offered/peak|useful/peak|p50|"
        "p99|refused|refusal p99|late|server %|generator %",
    .peers = PEER_CLUSTER,
    .run_once = run_overload,
};
