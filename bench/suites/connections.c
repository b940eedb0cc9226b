/* What connections cost a server to accept and to keep, and whether idle ones slow the rest. */
#include "bench/contenders/contenders.h"
#include "bench/contenders/loopback.h"
#include "bench/harness/machine.h"
#include "bench/load/generator.h"
#include "bench/suites/suites.h"
#include "format/wire.h"

#include <stdio.h>

#define DOOR_MARKER "redis://127.0.0.1:"

enum { MOST_FOR_A_DOOR = 4000 };

struct trial {
    const struct settings *settings;
    struct table *table;
    const struct script *script;
    const char *name;
    const struct dialect *dialect;
};

/* Before this, a connection may not even have been accepted. */
static void ask_once_on_each(struct target target) {
    for (size_t left = target.socket_count; left; left -= target.socket_count) {
        target.socket_count = cobble_min(left, 100);
        generate(&target, &(struct phase){.in_flight = target.socket_count}, 1);
        target.sockets += target.socket_count;
    }
}

static void measure(const struct trial *trial, pid_t pid, uint16_t port, size_t count) {
    int *busy = sockets_open(port, 1);
    struct target one = {trial->script, trial->dialect, busy, 1, pid};
    double length_ms = 2 * (double)trial->settings->round_ms;
    struct phase warming = {.in_flight = 1, .length_ms = length_ms / 2};
    struct phase alone = {.in_flight = 1, .length_ms = length_ms}, in_company = alone;
    generate(&one, &warming, 1);
    generate(&one, &alone, 1);

    double bytes = process_resident_bytes(pid), cpu_us = process_cpu_us(pid), start = now_us();
    int *idle = sockets_open(port, count);
    ask_once_on_each((struct target){trial->script, trial->dialect, idle, count, pid});
    double took_us = now_us() - start;
    cpu_us = process_cpu_us(pid) - cpu_us;
    bytes = process_resident_bytes(pid) - bytes;
    generate(&one, &in_company, 1);

    double cpu_alone = alone.server_busy * 1e6 / alone.offered;
    double cpu_in_company = in_company.server_busy * 1e6 / in_company.offered;
    table_row(trial->table, "%s|%zu|%.1f|%.1f|%.1f|%.1f|%.1f|%.2f", trial->name, count,
              bytes / COBBLE_KIB / (double)count, took_us / (double)count, cpu_us / (double)count,
              cpu_alone, cpu_in_company, cpu_in_company / cpu_alone);
    sockets_close(idle, count);
    sockets_close(busy, 1);
}

static void measure_server(const struct trial *trial, size_t count) {
    struct store store = store_prepare(trial->settings, trial->script->data);
    const char *argv[] = {cobble_program(),     "serve",       store.path, "--listen=127.0.0.1:0",
                          "--resp=127.0.0.1:0", "--threads=1", NULL};
    struct child server = child_start(argv, &trial->settings->server_cpu);
    uint16_t port = cobble_await_port(&server);
    warm_up_port(trial->script->data, port);
    if (trial->dialect == &redis_door_dialect) {
        char *line = child_await_line(&server, DOOR_MARKER);
        port = (uint16_t)strtoul(line + strlen(DOOR_MARKER), NULL, 10);
        free(line);
    }
    measure(trial, server.pid, port, count);
    child_stop(&server);
}

static void measure_router(const struct trial *trial, const struct cluster *cluster, size_t count) {
    struct child router = cluster_start_router(cluster, NULL);
    uint16_t port = cobble_await_port(&router);
    warm_up_port(trial->script->data, port);
    measure(trial, router.pid, port, count);
    child_stop(&router);
}

static void run_connections(const struct settings *settings, struct cluster *cluster,
                            struct table *table) {
    struct dataset data = dataset_create("connections", COBBLE_KIB, COBBLE_MIB);
    struct script script =
        script_create(&data, settings->batch_sizes.items[0], COBBLE_DEFAULT_TIMEOUT_MS);
    size_t most = settings->connections, most_for_a_door = cobble_min(most, MOST_FOR_A_DOOR);

    struct trial trial = {settings, table, &script, "server", &cobbledb_dialect};
    measure_server(&trial, most / 10);
    measure_server(&trial, most);

    cluster_start_nodes(cluster, ample_cache_bytes(settings), NULL);
    cluster_load(cluster, &data);
    trial.name = "router";
    measure_router(&trial, cluster, most / 10);
    measure_router(&trial, cluster, most);
    cluster_stop_nodes(cluster);

    trial = (struct trial){settings, table, &script, "Redis door", &redis_door_dialect};
    measure_server(&trial, most_for_a_door / 10);
    measure_server(&trial, most_for_a_door);
    script_destroy(&script);
    dataset_destroy(&data);
}

const struct suite connections_suite = {
    .name = "connections",
    .title = "Connections",
    .legend = "A new process for each row. KiB is its resident memory for each connection. Times "
              "are microseconds:\nto open a connection and have one batch answered on it; and the "
              "process's CPU for a batch on one\nconnection, alone and with the others idle.",
    .headings = "port|connections|KiB each|open|open CPU|CPU alone|CPU among idle|CPU ratio",
    .peers = PEER_CLUSTER,
    .run_once = run_connections,
};
