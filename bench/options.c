#include "bench/options.h"

#include "bench/harness/measure.h"
#include "bench/harness/must.h"
#include "format/table.h"

#include <argp.h>
#include <ctype.h>
#include <errno.h>
#include <strings.h>

#define MAX_DATA_BYTES (1024 * COBBLE_GIB)
#define FEWEST_ENTITIES 5000 /* A request has 2,000 different ones. */

/* Ingest adds a table to the store that the others measure, so it comes after them. The
 * cluster runs from overload on, so whatever does not need it comes before. */
static const struct suite *const all_suites[] = {
    &cold_suite,           &cached_suite,           &cached_tcp_suite,    &cold_tcp_suite,
    &memory_suite,         &ingest_suite,           &build_suite,         &real_pages_suite,
    &select_suite,         &kernel_suite,           &features_suite,      &tiler_rate_suite,
    &tiler_latency_suite,  &open_loop_suite,        &overload_suite,      &connections_suite,
    &hedging_suite,        &routing_suite,          &affinity_suite,      &freshness_suite,
    &pillar_latency_suite, &pillar_intake_suite,    &pillar_lorry_suite,  &merging_suite,
    &scale_keys_suite,     &scale_partitions_suite, &scale_commits_suite, &scale_placement_suite,
};
_Static_assert(COBBLE_COUNT_OF(all_suites) <= MAX_SUITES, "raise MAX_SUITES");

static const char help[] =
    "Measures CobbleDB beside RocksDB, LMDB, Redis, OpenBLAS, PostgreSQL and the floors of this "
    "machine, checks every value that it reads, and prints Markdown tables.\v"
    "Suites (all by default, in about a quarter of an hour):\n"
    "  cold         from the disk, in process: RocksDB and the disk floor\n"
    "  cached       from the cache, in process: RocksDB and LMDB\n"
    "  cached-tcp   from a server's cache: Redis and the TCP floor\n"
    "  cold-tcp     from a server's disk: the two floors added\n"
    "  memory       index bytes a key, and a server's peak resident size\n"
    "  ingest       cold reads during loads of 100 MB/s: idle reads, RocksDB\n"
    "  build        loading unsorted input: a RocksDB bulk load, the disk's writes\n"
    "  real-pages   values that compress, with zstd and without: RocksDB, Redis\n"
    "  select       the best passages of pages: Redis, and ranking in the client\n"
    "  kernel       scoring embeddings: sgemv of OpenBLAS\n"
    "  features     2,000 entities x 64 features: Redis and the TCP floor\n"
    "  tiler        events a second from CSV; from an event to its feature\n"
    "  hedging      a cluster with one slow replica, with hedging and without\n"
    "  routing      a cluster, direct and through the router: a lone server\n"
    "  affinity     the caches' hit rate under skewed reads: a random replica\n"
    "  freshness    from a commit until every replica serves it\n"
    "  pillar       Pillar's intake: COPY; Lorry: that intake; from put to readable\n"
    "  merging      write amplification and runs, by simulating the merge policy\n"
    "  open-loop    latency against load, with queueing: Redis and the TCP floor\n"
    "  overload     before, during and after three times a server's capacity\n"
    "  connections  memory and CPU with 1,000 and 10,000 connections\n"
    "  scale-keys, scale-partitions, scale-commits, scale-placement\n"
    "               what grows with ten or sixteen times as many\n"
    "\n"
    "A SIZE is a number of bytes, or of KiB, MiB or GiB (K, M and G for short).\n"
    "\n"
    "Examples:\n"
    "  cobble-bench > results.md\n"
    "  cobble-bench --quick\n"
    "  cobble-bench cold --directory /mnt/nvme --data 20G --values 50K\n"
    "  cobble-bench cached-tcp --values 100,1K --batches 12 --rounds 15";

enum {
    DIRECTORY = 256, /* Past all characters, so that argp gives them no short form. */
    PAGES,
    VALUES,
    BATCHES_OF,
    DATA,
    CACHE,
    WORKING_SET,
    INGEST_DATA,
    CORPUS,
    ENTITIES,
    ROUNDS,
    ROUND_MS,
    TRIAL,
    COMMITS,
    KEYS,
    CLIENT_CPU,
    SERVER_CPU,
    ROUTER_CPU,
    QUICK,
};

static const struct argp_option known_options[] = {
    {"directory", DIRECTORY, "DIR", 0, "Keep scratch files on this disk (/var/tmp)"},
    {"pages", PAGES, "FILE", 0,
     "Cut the values of real-pages from this file, which may be gzip or zstd (the manual)"},
    {"values", VALUES, "SIZE,...", 0, "Value sizes (100,1K,10K,50K,100K)"},
    {"batches", BATCHES_OF, "N,...", 0,
     "Keys in a batch (10); only the first four suites use more than one"},
    {"data", DATA, "SIZE", 0,
     "Data behind cold reads and builds (384M); needs eight times that in DIR"},
    {"cache", CACHE, "SIZE", 0, "Cache in front of cold reads (16M)"},
    {"working-set", WORKING_SET, "SIZE", 0, "Data behind cached reads (32M)"},
    {"ingest-data", INGEST_DATA, "SIZE", 0, "Data in each load of the ingest suite (32M)"},
    {"corpus", CORPUS, "SIZE", 0, "Data behind the select, kernel and pillar suites (256M)"},
    {"entities", ENTITIES, "N", 0, "Entities in the features and tiler suites (1000000)"},
    {"rounds", ROUNDS, "N", 0, "Rounds to take the median of (5)"},
    {"round-ms", ROUND_MS, "MS", 0, "Least length of a round (350)"},
    {"trial", TRIAL, "N", 0,
     "Batches in a trial of hedging or affinity; features takes a twentieth (5000)"},
    {"commits", COMMITS, "N", 0,
     "Loads in freshness, and the fewer of scale-commits; other suites time a fifth as many (100)"},
    {"keys", KEYS, "N", 0,
     "The larger table of scale-keys (10000000); needs 100 bytes each in DIR"},
    {"client-cpu", CLIENT_CPU, "N", 0, "Pin the client here (the first CPU)"},
    {"server-cpu", SERVER_CPU, "N", 0, "Pin every server here (the last CPU)"},
    {"router-cpu", ROUTER_CPU, "N", 0, "Pin the router here (with the servers)"},
    {"quick", QUICK, NULL, 0,
     "Check values in a few seconds; the times mean nothing. Later options override it"},
    {0},
};

struct choices {
    struct settings settings;
    bool named[COBBLE_COUNT_OF(all_suites)];
    bool any_named;
};

static struct settings default_settings(void) {
    struct settings settings = {
        .directory = "/var/tmp", /* /tmp is often in memory. */
        .value_sizes = {{100, COBBLE_KIB, 10 * COBBLE_KIB, 50 * COBBLE_KIB, 100 * COBBLE_KIB}, 5},
        .batch_sizes = {{10}, 1},
        .cold_bytes = 384 * COBBLE_MIB,
        .cold_cache_bytes = 16 * COBBLE_MIB,
        .cached_bytes = 32 * COBBLE_MIB,
        .ingest_bytes = 32 * COBBLE_MIB,
        .corpus_bytes = 256 * COBBLE_MIB,
        .entities = 1000000,
        .rounds = 5,
        .round_ms = 350,
        .turn_batches = 100,
        .trial_batches = 5000,
        .commits = 100,
        .connections = 10000,
        .most_keys = 10000000,
        .most_partitions = COBBLE_MAX_PARTITIONS,
        .most_nodes = 1000,
        .small_pages_too = true,
    };
    if (sched_getaffinity(0, sizeof settings.all_cpus, &settings.all_cpus))
        err(EXIT_FAILURE, "could not list the CPUs");
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &settings.all_cpus)) continue;
        if (CPU_COUNT(&settings.client_cpu) == 0) CPU_SET(cpu, &settings.client_cpu);
        CPU_ZERO(&settings.server_cpu);
        CPU_SET(cpu, &settings.server_cpu);
    }
    return settings;
}

static void make_quick(struct settings *settings) {
    settings->cold_bytes = 8 * COBBLE_MIB;
    settings->cold_cache_bytes = COBBLE_MIB;
    settings->cached_bytes = COBBLE_MIB;
    settings->ingest_bytes = COBBLE_MIB;
    settings->corpus_bytes = COBBLE_MIB;
    settings->entities = FEWEST_ENTITIES;
    settings->rounds = 1;
    settings->round_ms = 1;
    settings->turn_batches = 10;
    settings->trial_batches = 50;
    settings->commits = 3;
    settings->connections = 200;
    settings->most_keys = 100000;
    settings->most_partitions = 32;
    settings->most_nodes = 40;
    settings->small_pages_too = false;
}

/* Returns 0 for what is no unit. */
static size_t unit_bytes(const char *name) {
    static const char *const names[][2] = {{"", "B"}, {"K", "KiB"}, {"M", "MiB"}, {"G", "GiB"}};
    for (size_t i = 0; i < COBBLE_COUNT_OF(names); i++)
        if (!strcasecmp(name, names[i][0]) || !strcasecmp(name, names[i][1]))
            return (size_t)1 << (10 * i);
    return 0;
}

static size_t parse_number(struct argp_state *state, const char *text, size_t least, size_t most) {
    char *end = NULL;
    size_t number = strtoull(text, &end, 10);
    size_t unit = unit_bytes(end);
    if (!isdigit((unsigned char)*text) || !unit || number > most / unit || number * unit < least)
        argp_error(state, "\"%s\" is not a number from %zu to %zu", text, least, most);
    return number * unit;
}

static size_t parse_data_size(struct argp_state *state, const char *text) {
    return parse_number(state, text, COBBLE_MIB, MAX_DATA_BYTES);
}

static struct size_list parse_list(struct argp_state *state, char *text, size_t most) {
    struct size_list list = {0};
    while (text && list.count < COBBLE_COUNT_OF(list.items))
        list.items[list.count++] = parse_number(state, strsep(&text, ","), 1, most);
    if (text) argp_error(state, "a list holds at most %zu numbers", list.count);
    return list;
}

static cpu_set_t parse_cpu(struct argp_state *state, const char *text, const cpu_set_t *allowed) {
    size_t cpu = parse_number(state, text, 0, CPU_SETSIZE - 1);
    if (!CPU_ISSET(cpu, allowed)) argp_error(state, "CPU %zu is not available", cpu);
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    return only;
}

static void name_suite(struct argp_state *state, struct choices *choices, const char *name) {
    bool found = false;
    for (size_t i = 0; i < COBBLE_COUNT_OF(all_suites); i++)
        if (!strcmp(name, all_suites[i]->name))
            found = choices->named[i] = choices->any_named = true;
    if (!found) argp_error(state, "there is no suite \"%s\"", name);
}

static error_t parse_option(int key, char *text, struct argp_state *state) {
    struct choices *choices = state->input;
    struct settings *settings = &choices->settings;
    switch (key) {
    case DIRECTORY: settings->directory = text; break;
    case PAGES:
        settings->pages_path = realpath(text, NULL); /* The run moves to another directory. */
        if (!settings->pages_path) argp_failure(state, argp_err_exit_status, errno, "%s", text);
        break;
    case VALUES: settings->value_sizes = parse_list(state, text, COBBLE_MIB); break;
    case BATCHES_OF: settings->batch_sizes = parse_list(state, text, MAX_BATCH); break;
    case DATA: settings->cold_bytes = parse_data_size(state, text); break;
    case CACHE: settings->cold_cache_bytes = parse_data_size(state, text); break;
    case WORKING_SET: settings->cached_bytes = parse_data_size(state, text); break;
    case INGEST_DATA: settings->ingest_bytes = parse_data_size(state, text); break;
    case CORPUS: settings->corpus_bytes = parse_data_size(state, text); break;
    case ENTITIES:
        settings->entities = parse_number(state, text, FEWEST_ENTITIES, 100000000);
        break;
    case ROUNDS: settings->rounds = parse_number(state, text, 1, MAX_ROUNDS); break;
    case ROUND_MS: settings->round_ms = parse_number(state, text, 1, 600000); break;
    case TRIAL: settings->trial_batches = parse_number(state, text, 1, 10000000); break;
    case COMMITS: settings->commits = parse_number(state, text, 1, 100000); break;
    case KEYS: settings->most_keys = parse_number(state, text, 10000, 1000000000); break;
    case CLIENT_CPU: settings->client_cpu = parse_cpu(state, text, &settings->all_cpus); break;
    case SERVER_CPU: settings->server_cpu = parse_cpu(state, text, &settings->all_cpus); break;
    case ROUTER_CPU: settings->router_cpu = parse_cpu(state, text, &settings->all_cpus); break;
    case QUICK: make_quick(settings); break;
    case ARGP_KEY_ARG: name_suite(state, choices, text); break;
    case ARGP_KEY_END:
        if (CPU_COUNT(&settings->router_cpu) == 0) settings->router_cpu = settings->server_cpu;
        if (settings->cold_bytes < 4 * settings->cold_cache_bytes)
            argp_error(state, "reads are not cold unless --data is at least four times --cache");
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

struct options options_parse(int argc, char **argv) {
    static const struct argp parser = {known_options, parse_option, "[SUITE...]", help};
    struct choices choices = {.settings = default_settings()};
    argp_err_exit_status = 2;
    argp_parse(&parser, argc, argv, 0, NULL, &choices);

    struct options options = {.settings = choices.settings};
    for (size_t i = 0; i < COBBLE_COUNT_OF(all_suites); i++) {
        if (choices.any_named && !choices.named[i]) continue;
        options.suites[options.suite_count++] = all_suites[i];
        options.peers |= all_suites[i]->peers;
    }
    return options;
}
