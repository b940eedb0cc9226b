/* cobble-bench: runs the chosen suites, and prints a report in Markdown. */
#include "bench/contenders/contenders.h"
#include "bench/contenders/openblas.h"
#include "bench/contenders/rocksdb.h"
#include "bench/harness/child.h"
#include "bench/harness/machine.h"
#include "bench/harness/must.h"
#include "bench/harness/real_text.h"
#include "bench/harness/scratch.h"
#include "bench/options.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>

/* By default glibc returns a large reply's memory to the kernel and faults it in again for the
 * next, or not, depending on what was freed before. That would measure the order of the suites. */
static void keep_freed_memory(void) {
    mallopt(M_MMAP_THRESHOLD, 32 * COBBLE_MIB);
    mallopt(M_TRIM_THRESHOLD, COBBLE_GIB);
}

static void describe_run(const struct options *options) {
    const struct settings *settings = &options->settings;
    unsigned peers = options->peers;

    printf("# CobbleDB %s\n\n", COBBLE_VERSION);
    machine_describe(settings);
    if (peers & PEER_ROCKSDB) describe_rocksdb();
    if (peers & PEER_LMDB) describe_lmdb();
    if (peers & PEER_REDIS) describe_redis(settings);
    if (peers & PEER_OPENBLAS) describe_openblas();
    if (peers & PEER_CLUSTER) describe_cluster(settings);
    if (peers & PEER_REAL_TEXT) real_text_describe(settings);
    printf("- Cold: %s of data under %s, behind a cache of %s. Cached: %s in a cache of %s.\n",
           size_label(settings->cold_bytes).text, settings->directory,
           size_label(settings->cold_cache_bytes).text, size_label(settings->cached_bytes).text,
           size_label(ample_cache_bytes(settings)).text);
    printf("- Pages and embeddings: a corpus of %s.\n", size_label(settings->corpus_bytes).text);
    printf("- Keys are %d bytes and values random. Figures are medians over rounds: %zu of "
           "at least %zu ms.\n",
           KEY_SIZE, settings->rounds, settings->round_ms);
    fflush(stdout);
}

static void run_at_size(const struct options *options, size_t value_size, struct table *tables) {
    const struct settings *settings = &options->settings;
    struct workload workload = {
        .settings = settings,
        .cold = dataset_create("cold", value_size, settings->cold_bytes),
        .cached = dataset_create("cached", value_size, settings->cached_bytes),
    };
    for (size_t i = 0; i < options->suite_count; i++) {
        if (!options->suites[i]->run) continue;
        warnx("%s, %s", options->suites[i]->name, size_label(value_size).text);
        options->suites[i]->run(&workload, &tables[i]);
    }
    dataset_destroy(&workload.cold);
    dataset_destroy(&workload.cached);
}

/* These go last, so that no cluster idles beside the others. */
static void run_once(const struct options *options, struct table *tables) {
    struct cluster cluster = {.settings = &options->settings};
    for (size_t i = 0; i < options->suite_count; i++) {
        if (!options->suites[i]->run_once) continue;
        warnx("%s", options->suites[i]->name);
        options->suites[i]->run_once(&options->settings, &cluster, &tables[i]);
    }
    cluster_close(&cluster);
}

int main(int argc, char **argv) {
    struct options options = options_parse(argc, argv);
    const struct settings *settings = &options.settings;

    scratch_enter(settings->directory);
    signal(SIGPIPE, SIG_IGN); /* So that we live to say why a child went away. */
    run_on(&settings->client_cpu);
    keep_freed_memory();
    if (options.peers & PEER_ROCKSDB) rocks_start_threads(settings);
    describe_run(&options);

    /* Sizes are the outer loop, so the disk holds the files of only one at a time. */
    struct table tables[MAX_SUITES] = {0};
    for (size_t i = 0; i < options.suite_count; i++)
        table_row(&tables[i], "%s", options.suites[i]->headings);
    for (size_t i = 0; i < settings->value_sizes.count; i++)
        run_at_size(&options, settings->value_sizes.items[i], tables);
    run_once(&options, tables);

    for (size_t i = 0; i < options.suite_count; i++) {
        const struct suite *suite = options.suites[i];
        printf("\n## `%s`: %s\n\n%s\n\n", suite->name, suite->title, suite->legend);
        table_print(&tables[i]);
    }
    if (fflush(stdout) || ferror(stdout)) errx(EXIT_FAILURE, "could not write the report");
    return EXIT_SUCCESS;
}
