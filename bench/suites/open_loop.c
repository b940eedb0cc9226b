/* Latency against load, from nearly idle to past capacity, with the time spent queueing. */
#include "bench/contenders/contenders.h"
#include "bench/contenders/redis.h"
#include "bench/contenders/tcp_floor.h"
#include "bench/harness/scratch.h"
#include "bench/load/generator.h"
#include "bench/suites/suites.h"
#include "format/wire.h"

static const size_t value_sizes[] = {COBBLE_KIB, 50 * COBBLE_KIB};
static const double shares_of_capacity[] = {0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1.0, 1.25};

enum { TRIALS = 3 }; /* One stall of the machine spoils a trial. */

static int compare_tails(const void *left, const void *right) {
    double a = ((const struct phase *)left)->answers.of[P99];
    double b = ((const struct phase *)right)->answers.of[P99];
    return (a > b) - (a < b);
}

static void climb(const struct settings *settings, const char *name, const struct target *target,
                  struct table *table) {
    double length_ms = (double)settings->round_ms;
    double capacity = find_capacity(target, length_ms / 2);
    for (size_t i = 0; i < COBBLE_COUNT_OF(shares_of_capacity); i++) {
        struct phase trials[TRIALS];
        size_t count = cobble_min(settings->rounds, TRIALS);
        for (size_t t = 0; t < count; t++) {
            trials[t] = (struct phase){
                .rate = shares_of_capacity[i] * capacity, .length_ms = length_ms, .fewest = 4};
            generate(target, &trials[t], 1);
        }
        qsort(trials, count, sizeof *trials, compare_tails);
        struct phase step = trials[count / 2];
        table_row(table, "%s|%s|%.0f|%.0f|%.1f|%.1f|%.0f|%.0f|%.0f",
                  size_label(target->script->data->value_size).text, name, step.offered,
                  step.served, step.answers.of[P50], step.answers.of[P99], step.answers.of[BATCHES],
                  100 * step.server_busy, 100 * step.generator_busy);
    }
}

static void climb_cobbledb(const struct settings *settings, const char *name,
                           const struct script *script, size_t cache_bytes, struct table *table) {
    struct store store = store_prepare(settings, script->data);
    scratch_settle(store.path);
    struct child server = store_serve(settings, &store, cache_bytes);
    uint16_t port = cobble_await_port(&server);
    if (cache_bytes == ample_cache_bytes(settings)) warm_up_port(script->data, port);
    int *socket = sockets_open(port, 1);
    climb(settings, name, &(struct target){script, &cobbledb_dialect, socket, 1, server.pid},
          table);
    sockets_close(socket, 1);
    child_stop(&server);
}

static void climb_peer(const struct settings *settings, struct contender *peer, int socket,
                       const struct dialect *dialect, const struct script *script,
                       struct table *table) {
    warm_up(peer);
    climb(settings, peer->name, &(struct target){script, dialect, &socket, 1, peer->server}, table);
    peer->close(peer);
}

static void run_at_size(const struct settings *settings, size_t value_size, struct table *table) {
    size_t keys = settings->batch_sizes.items[0];
    struct dataset data = dataset_create("open-loop", value_size, settings->cached_bytes);
    struct script script = script_create(&data, keys, COBBLE_DEFAULT_TIMEOUT_MS);
    climb_cobbledb(settings, "CobbleDB", &script, ample_cache_bytes(settings), table);
    struct contender *peer = open_redis(settings, &data);
    climb_peer(settings, peer, redis_socket(peer), &redis_dialect, &script, table);
    peer = open_tcp_floor(settings, &data);
    climb_peer(settings, peer, tcp_floor_socket(peer), &tcp_floor_dialect, &script, table);
    script_destroy(&script);
    dataset_destroy(&data);

    data = dataset_create("open-loop", value_size, settings->cold_bytes);
    script = script_create(&data, keys, COBBLE_DEFAULT_TIMEOUT_MS);
    climb_cobbledb(settings, "CobbleDB cold", &script, settings->cold_cache_bytes, table);
    script_destroy(&script);
    dataset_destroy(&data);
}

static void run_open_loop(const struct settings *settings, struct cluster *cluster,
                          struct table *table) {
    (void)cluster;
    for (size_t i = 0; i < COBBLE_COUNT_OF(value_sizes); i++)
        run_at_size(settings, value_sizes[i], table);
}

const struct suite open_loop_suite = {
    .name = "open-loop",
    .title = "Latency against load",
    .legend = "Batches arrive at random on one connection, at 0.1 to 1.25 times each contender's "
              "capacity. Times are\nmicroseconds from when a batch was due. The last columns say "
              "how busy each CPU was: where the\ngenerator's is full, the limit is not the "
              "server's alone.",
    .headings = "value|contender|offered/s|served/s|p50|p99|n|server %|generator %",
    .peers = PEER_REDIS,
    .run_once = run_open_loop,
};
