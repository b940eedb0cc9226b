/* How soon a page that is put into a quiet Pillar can be read from the cluster. */
#include "bench/contenders/contenders.h"
#include "bench/harness/measure.h"
#include "bench/harness/must.h"
#include "bench/harness/random.h"
#include "bench/pillar/pipeline.h"
#include "bench/pillar/reader.h"
#include "bench/suites/suites.h"

#include <unistd.h>

#define TABLE "single_pages"
#define PATIENCE_US 60e6

enum { POLL_US = 2000, LONGEST_PAUSE_US = 100000 };

struct spans {
    struct tally durable, readable;
};

static void time_one_put(const struct pipeline *pipeline, struct cobble_source *source,
                         enum entrance entrance, uint32_t page, struct spans *spans) {
    struct crawl crawl = crawl_create((struct page_range){page, 1, PAGE_PASSAGES}, AS_NUMBERS);
    /* Of uneven length, or the puts would fall into step with some timer of the pipeline. */
    uint64_t random = page;
    usleep((useconds_t)(next_random(&random) % LONGEST_PAUSE_US));

    double started = now_us();
    pipeline_put(pipeline, entrance, &crawl);
    tally_add(&spans->durable, now_us() - started);
    while (!reader_finds(source, TABLE, crawl.pages)) {
        if (now_us() - started > PATIENCE_US) errx(EXIT_FAILURE, "a page never became readable");
        usleep(POLL_US);
    }
    tally_add(&spans->readable, now_us() - started);
    pipeline_await_delivered(pipeline);
    crawl_destroy(&crawl);
}

static void run_latency(const struct settings *settings, struct cluster *cluster,
                        struct table *table) {
    cluster_start_nodes(cluster, settings->cold_cache_bytes, NULL);
    struct pipeline pipeline = pipeline_open(cluster, TABLE);
    struct child lorry = pipeline_start_lorry(&pipeline, cluster->store.path, false);
    cluster_await_replicas(cluster, TABLE);
    struct cobble_source *source = must_connect(cluster->nodes[0].port, NULL);

    struct spans spans[ENTRANCE_COUNT] = {0};
    uint32_t page = 0;
    for (size_t i = 0; i < cobble_max(settings->commits / 5, 1); i++)
        for (enum entrance entrance = 0; entrance < ENTRANCE_COUNT; entrance++)
            time_one_put(&pipeline, source, entrance, page++, &spans[entrance]);

    cobble_close(source);
    child_stop(&lorry);
    pipeline_close(&pipeline);
    cluster_stop_nodes(cluster);

    for (size_t entrance = 0; entrance < ENTRANCE_COUNT; entrance++) {
        struct figures durable = tally_finish(&spans[entrance].durable);
        struct figures readable = tally_finish(&spans[entrance].readable);
        table_row(table, "%s|%.0f|%.1f|%.1f|%.1f", entrance_names[entrance], readable.of[BATCHES],
                  durable.of[P50] / 1e3, readable.of[P50] / 1e3, readable.of[WORST] / 1e3);
    }
}

const struct suite pillar_latency_suite = {
    .name = "pillar",
    .title = "From put to readable",
    .legend = "One page of 50 KB at a time, through a worker and Lorry with default options, until "
              "a client of the\ncluster gets it. Times are milliseconds from the start of the put. "
              "The target is under 2,000.",
    .headings = "by|puts|durable p50|readable p50|readable worst",
    .peers = PEER_CLUSTER,
    .run_once = run_latency,
};
