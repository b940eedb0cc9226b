/* Whether one Lorry delivers pages as fast as Pillar takes them in. */
#include "bench/contenders/contenders.h"
#include "bench/harness/measure.h"
#include "bench/harness/must.h"
#include "bench/harness/scratch.h"
#include "bench/pillar/pipeline.h"
#include "bench/pillar/reader.h"
#include "bench/suites/suites.h"

#define DIRECTORY "delivered"

/* The cluster keeps four copies of every page until the run ends, so the rounds are few. */
enum { MOST_ROUNDS = 3, SERIES_PUTS = 4 };

struct route {
    struct pipeline pipeline;
    const struct cluster *cluster; /* NULL for a directory. */
    const char *store;
    struct page_range put; /* All so far. */
};

/* In base64, since the fastest intake is the hardest to keep up with. */
static struct crawl next_crawl(struct route *route, uint32_t pages) {
    struct page_range range = {route->put.count, pages, route->put.passages};
    route->put.count += pages;
    return crawl_create(range, AS_BASE64);
}

static void check_delivery(const struct route *route, struct page_range pages) {
    struct cobble_source *source = route->cluster
                                       ? must_connect(route->cluster->nodes[0].port, NULL)
                                       : must_open(route->store, NULL);
    if (!reader_finds(source, route->pipeline.table, pages))
        errx(EXIT_FAILURE, "a page that Lorry has delivered is missing");
    cobble_close(source);
}

static double time_intake(struct route *route, uint32_t pages) {
    struct crawl crawl = next_crawl(route, pages);
    double started = pipeline_start_trial(&route->pipeline);
    pipeline_put(&route->pipeline, BY_COMMAND, &crawl);
    pipeline_await_applied(&route->pipeline);
    double us = now_us() - started;
    crawl_destroy(&crawl);
    return us;
}

static double time_drain(const struct route *route) {
    double started = pipeline_start_trial(&route->pipeline);
    struct child lorry = pipeline_start_lorry(&route->pipeline, route->store, true);
    pipeline_await_delivered(&route->pipeline);
    double us = now_us() - started;
    free(child_finish(&lorry));
    return us;
}

struct series {
    double putting_us, lag_us;
};

static struct series time_series(struct route *route, uint32_t pages_in_put) {
    struct crawl crawls[SERIES_PUTS];
    for (size_t i = 0; i < SERIES_PUTS; i++) crawls[i] = next_crawl(route, pages_in_put);
    struct child lorry = pipeline_start_lorry(&route->pipeline, route->store, false);

    double started = pipeline_start_trial(&route->pipeline);
    for (size_t i = 0; i < SERIES_PUTS; i++) pipeline_put(&route->pipeline, BY_COMMAND, &crawls[i]);
    double returned = now_us();
    pipeline_await_delivered(&route->pipeline);
    struct series series = {returned - started, now_us() - returned};

    /* The last pages first, and before anything else can give them time to arrive. */
    check_delivery(route, crawls[SERIES_PUTS - 1].pages);
    child_stop(&lorry);
    for (size_t i = 0; i < SERIES_PUTS; i++) crawl_destroy(&crawls[i]);
    return series;
}

static void deliver(struct cluster *cluster, uint32_t passages, bool to_cluster,
                    struct table *table) {
    char name[32];
    snprintf(name, sizeof name, "pages_of_%u", passages);
    struct route route = {pipeline_open(cluster, name),
                          to_cluster ? cluster : NULL,
                          to_cluster ? cluster->store.path : DIRECTORY,
                          {.passages = passages}};
    struct child creator = pipeline_start_lorry(&route.pipeline, route.store, true);
    free(child_finish(&creator));
    if (to_cluster) cluster_await_replicas(cluster, name);

    uint32_t pages = pages_in_trial(cluster->settings, passages);
    size_t rounds = cobble_min(cluster->settings->rounds, MOST_ROUNDS);
    double intakes[MOST_ROUNDS], drains[MOST_ROUNDS];
    for (size_t round = 0; round < rounds; round++) {
        intakes[round] = time_intake(&route, pages);
        drains[round] = time_drain(&route);
    }
    struct series series = time_series(&route, pages / 2);
    check_delivery(&route, route.put);
    pipeline_close(&route.pipeline);
    scratch_remove(DIRECTORY);

    double intake = median(intakes, rounds), drain = median(drains, rounds);
    double page_bytes = (double)stored_page_bytes(passages);
    table_row(table, "%s|%.0f|%.0f|%.0f|%.0f|%.2f|%.0f|%.0f", to_cluster ? "cluster" : "directory",
              page_bytes / 1e3, pages * 1e6 / intake, pages * 1e6 / drain,
              pages * page_bytes / drain, intake / drain, series.putting_us / 1e3,
              series.lag_us / 1e3);
}

static void run_lorry(const struct settings *settings, struct cluster *cluster,
                      struct table *table) {
    cluster_start_nodes(cluster, settings->cold_cache_bytes, NULL);
    deliver(cluster, PAGE_PASSAGES, false, table);
    if (settings->small_pages_too) deliver(cluster, SMALL_PAGE_PASSAGES, false, table);
    deliver(cluster, PAGE_PASSAGES, true, table);
    if (settings->small_pages_too) deliver(cluster, SMALL_PAGE_PASSAGES, true, table);
    cluster_stop_nodes(cluster);
}

const struct suite pillar_lorry_suite = {
    .name = "pillar",
    .title = "Lorry keeping up",
    .legend = "Pillar takes in and applies pages with base64 embeddings; then one Lorry drains "
              "that backlog. MB are as\nstored. The target for the ratio is 1 or more. In the "
              "series, four puts in a row run beside the worker\nand Lorry, and `lag` is from the "
              "last one's return until every page is readable.",
    .headings = "into|stored KB|intake pages/s|Lorry pages/s|Lorry MB/s|Lorry / intake|series ms|"
                "lag ms",
    .peers = PEER_CLUSTER,
    .run_once = run_lorry,
};
