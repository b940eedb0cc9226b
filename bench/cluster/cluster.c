#include "bench/cluster/cluster.h"

#include "bench/cluster/probe.h"
#include "bench/harness/machine.h"
#include "bench/harness/measure.h"
#include "bench/harness/must.h"

#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define HOME "cluster"
#define PATIENCE_US 60e6

static const char *const directories[] = {HOME "/node-1", HOME "/node-2", HOME "/node-3"};
static const char *const zones[] = {"a", "b", "c"};

struct address {
    char text[32];
};

static struct address address_of(uint16_t port) {
    struct address address;
    snprintf(address.text, sizeof address.text, "127.0.0.1:%u", port);
    return address;
}

static void pause_until(double deadline_us, const char *failure) {
    if (now_us() > deadline_us) errx(EXIT_FAILURE, "%s", failure);
    usleep(2000);
}

/* `cluster up` leaves a node that has ended alone, so ours can take over its directory. */
void cluster_bring_up(struct cluster *cluster) {
    if (cluster->up.pid) return;
    const char *argv[] = {cobble_program(), "cluster", "up", HOME, "--port", "0", NULL};
    cluster->up = child_start_tidy(argv, &cluster->settings->all_cpus);
    free(child_await_line(&cluster->up, "SOURCE="));

    const char *url = NULL;
    pid_t pids[NODE_COUNT];
    json_t *json = json_load_file(HOME "/cluster.json", 0, NULL);
    if (json_unpack(json, "{s:s,s:[{s:i},{s:i},{s:i}!]}", "store", &url, "nodes", "pid", &pids[0],
                    "pid", &pids[1], "pid", &pids[2]))
        errx(EXIT_FAILURE, "cluster.json does not name a store and three nodes");
    snprintf(cluster->store.path, sizeof cluster->store.path, "%s", url);
    json_decref(json);

    double deadline = now_us() + PATIENCE_US;
    for (size_t i = 0; i < NODE_COUNT; i++) kill(pids[i], SIGTERM);
    for (size_t i = 0; i < NODE_COUNT; i++)
        while (kill(pids[i], 0) == 0) pause_until(deadline, "a node of cluster up did not stop");
}

/* Without scrubbing, all that it reads from the disk is for requests. */
static struct child start_node(const struct cluster *cluster, size_t number, size_t cache_bytes,
                               uint16_t advertised_port) {
    char cache[32];
    snprintf(cache, sizeof cache, "--cache=%zu", cache_bytes);
    struct address advertised = address_of(advertised_port);
    const char *argv[] = {cobble_program(),
                          "node",
                          cluster->store.path,
                          directories[number],
                          "--zone",
                          zones[number],
                          "--listen=127.0.0.1:0",
                          "--threads=1",
                          "--scrub-rate=0",
                          cache,
                          advertised_port ? "--advertise" : NULL,
                          advertised.text,
                          NULL};
    return child_start(argv, &cluster->settings->server_cpu);
}

void cluster_start_nodes(struct cluster *cluster, size_t cache_bytes,
                         const uint16_t *advertised_ports) {
    cluster_bring_up(cluster);
    for (size_t i = 0; i < NODE_COUNT; i++) {
        uint16_t advertised = advertised_ports ? advertised_ports[i] : 0;
        struct child process = start_node(cluster, i, cache_bytes, advertised);
        uint16_t port = cobble_await_port(&process);
        cluster->nodes[i] = (struct node){process, zones[i], port, advertised ? advertised : port};
    }
}

void cluster_stop_nodes(struct cluster *cluster) {
    for (size_t i = 0; i < NODE_COUNT; i++) child_stop(&cluster->nodes[i].process);
}

void cluster_load(struct cluster *cluster, const struct dataset *data) {
    cluster->commit = store_replace(cluster->settings, &cluster->store, data);
    cluster_settle(cluster);
}

static bool is_running_at(const struct cluster *cluster, const char *address) {
    for (size_t i = 0; i < NODE_COUNT; i++)
        if (!strcmp(address, address_of(cluster->nodes[i].advertised_port).text)) return true;
    return false;
}

/* Until they are, a client would avoid a replica, and be measured on fewer than three. */
static bool routes_are_complete(const struct cluster *cluster, const char *name,
                                const struct cobble_routes *routes) {
    const struct cobble_table_routes *table = cobble_routes_find(routes, cobble_text(name));
    if (!table) return false;
    for (size_t p = 0; p < (size_t)1 << table->partition_bits; p++) {
        const struct cobble_route *route = &table->partitions[p];
        size_t fresh = 0;
        for (size_t r = 0; r < route->count; r++)
            fresh += route->replicas[r].standing == COBBLE_FRESH &&
                     is_running_at(cluster, routes->nodes[route->replicas[r].node].address);
        if (fresh != NODE_COUNT) return false;
    }
    return true;
}

void cluster_await_replicas(const struct cluster *cluster, const char *table) {
    double deadline = now_us() + PATIENCE_US;
    for (size_t i = 0; i < NODE_COUNT; i++) {
        struct probe probe = probe_open(cluster->nodes[i].port);
        while (!routes_are_complete(cluster, table, probe_routes(&probe)))
            pause_until(deadline, "the cluster did not reach three fresh replicas");
        probe_close(&probe);
    }
}

void cluster_settle(const struct cluster *cluster) {
    double deadline = now_us() + PATIENCE_US;
    for (size_t i = 0; i < NODE_COUNT; i++) {
        struct probe probe = probe_open(cluster->nodes[i].port);
        while (!probe_has_commit(&probe, cluster->commit))
            pause_until(deadline, "a node did not reach the last commit");
        probe_close(&probe);
    }
    cluster_await_replicas(cluster, STORE_TABLE);
}

struct child cluster_start_router(const struct cluster *cluster, const char *zone) {
    const char *argv[] = {cobble_program(),
                          "router",
                          cluster->store.path,
                          "--listen=127.0.0.1:0",
                          "--threads=1",
                          zone ? "--zone" : NULL,
                          zone,
                          NULL};
    return child_start(argv, &cluster->settings->router_cpu);
}

void cluster_close(struct cluster *cluster) {
    if (cluster->up.pid) child_stop(&cluster->up);
}

void describe_cluster(const struct settings *settings) {
    printf(
        "- Cluster: %d nodes in as many zones, each with every key, all on CPU %zu. A router has "
        "one event loop, on CPU %zu. PostgreSQL, the controller and the merger run on any, and "
        "the object store is a directory.\n",
        NODE_COUNT, first_cpu(&settings->server_cpu), first_cpu(&settings->router_cpu));
}
