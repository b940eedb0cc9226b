/* A ranker's requests for features while events arrive: beside Redis and the TCP floor, without
 * the row cache, and when the clock outdates many rows at once. */
#include "bench/contenders/contenders.h"
#include "bench/features/ranker.h"
#include "bench/harness/measure.h"
#include "bench/harness/must.h"
#include "bench/harness/traffic.h"
#include "bench/suites/suites.h"

#include <unistd.h>

/* A record takes about 600 bytes, and so does a row. */
enum { CACHE_BYTES_AN_ENTITY = 1024, MOST_CROSSINGS = 10, PATIENCE_MS = 10000 };

struct outcome {
    struct tally tally;
    struct cobble_row_counts counts;
};

static size_t crossings(const struct settings *settings) {
    return cobble_min(settings->rounds, MOST_CROSSINGS);
}

static void add_row(struct table *table, const char *source, const char *reads,
                    const struct figures *figures, struct cobble_row_counts counts, double ratio) {
    const double *its = figures->of;
    double rows = (double)counts.rows, cpu = counts.rows ? its[CPU] : its[CPU_OF_SERVER];
    char counted[64] = "-|-|-";
    if (counts.rows)
        snprintf(counted, sizeof counted, "%.1f|%.3f|%.2f", 100 * (double)counts.hits / rows,
                 (double)counts.records / rows, (double)counts.tiles / rows);
    table_row(table, "%s|%s|%.0f|%.0f|%.0f|%.0f|%.0f|%.1f|%s|%.0f|%.2f", source, reads, its[P50],
              its[P99], its[WORST], its[CPU], cpu, CANDIDATES * COLUMNS / cpu, counted,
              its[BATCHES], ratio);
}

static struct contender *warmed(struct contender *ranker, const struct feed *feed) {
    ranker_read_range(ranker, 0, feed->posts.count);
    return ranker;
}

/* The floor comes first. */
static void compare(const struct settings *settings, struct contender *const *contenders,
                    size_t count, const char *reads, struct table *table) {
    struct figures results[MAX_CONTENDERS];
    race(settings, contenders, count, MAX_BATCH, results);
    for (size_t i = 0; i < count; i++)
        add_row(table, contenders[i]->name, reads, &results[i], (struct cobble_row_counts){0},
                results[i].of[P50] / results[0].of[P50]);
}

static void run_trial(const struct settings *settings, struct contender *ranker,
                      struct outcome *outcome) {
    static uint64_t random = UINT64_MAX / 2; /* Away from the seeds of races. */
    struct cobble_row_counts before = ranker_counts(ranker);
    measure_turn(ranker, 1, cobble_max(settings->trial_batches / 20, 1), &random, &outcome->tally);

    struct cobble_row_counts after = ranker_counts(ranker), *sum = &outcome->counts;
    sum->rows += after.rows - before.rows;
    sum->hits += after.hits - before.hits;
    sum->records += after.records - before.records;
    sum->tiles += after.tiles - before.tiles;
}

/* Requests with no pause for other contenders, so every commit counts in full. */
static void cross_minutes(struct feed *feed, struct contender *ranker, struct table *table) {
    static const char *const names[] = {"steady", "new minute", "midnight"};
    struct outcome outcomes[COBBLE_COUNT_OF(names)] = {0};
    for (size_t i = 0; i < crossings(feed->settings) + (ranker->server != 0); i++) {
        run_trial(feed->settings, ranker, &outcomes[0]);
        feed->posts.now += MINUTE_US - feed->posts.now % MINUTE_US;
        run_trial(feed->settings, ranker, &outcomes[feed->posts.now == FEED_MIDNIGHT ? 2 : 1]);
    }
    double usual = 0;
    for (size_t i = 0; i < COBBLE_COUNT_OF(names) && outcomes[i].tally.latencies_us.size; i++) {
        struct figures figures = tally_finish(&outcomes[i].tally);
        if (i == 0) usual = figures.of[P99];
        add_row(table, ranker->server ? "CobbleDB" : "in process", names[i], &figures,
                outcomes[i].counts, figures.of[P99] / usual);
    }
}

static void count_in_process(struct feed *feed, struct caches caches, struct table *table) {
    struct contender *ranker = warmed(open_ranker_in_process(feed, caches), feed);
    if (caches.rows) {
        cross_minutes(feed, ranker, table);
    } else {
        struct outcome outcome = {0};
        run_trial(feed->settings, ranker, &outcome);
        struct figures figures = tally_finish(&outcome.tally);
        add_row(table, "in process", "no row cache", &figures, outcome.counts, 1);
    }
    ranker->close(ranker);
}

/* A server that had stopped following would pass every other check. */
static void check_all_events_came(struct feed *feed, struct contender *ranker) {
    feed_send_one(feed);
    feed_stop_tiler(feed);
    for (int waited = 0; ranker_read_range(ranker, 0, 1) != feed->posts.now - 1; waited++) {
        if (waited > PATIENCE_MS) errx(EXIT_FAILURE, "the last event was never served");
        usleep(1000);
    }
    ranker_read_range(ranker, 0, CANDIDATES);
}

static void run_features(const struct settings *settings, struct cluster *cluster,
                         struct table *table) {
    (void)cluster;
    struct feed feed = feed_create(settings, settings->entities, 2 * crossings(settings) + 1);
    feed_tile_past(&feed);
    size_t bytes = settings->entities * CACHE_BYTES_AN_ENTITY;
    struct caches with_rows = {2 * bytes, bytes}, without_rows = {2 * bytes, 0};
    struct contender *cached = warmed(open_ranker_of_server(&feed, with_rows), &feed);
    struct contender *redis = open_redis_rows(&feed);

    /* The floor sends as many bytes, as one batch of values. */
    size_t part_size = (size_t)(measure_traffic(cached, 1, 1).received / MAX_BATCH);
    struct dataset reply = dataset_create("reply", part_size, 0);
    struct contender *floor = open_tcp_floor(settings, &reply);

    feed_start_tiler(&feed);
    compare(settings, (struct contender *[]){floor, cached, redis}, 3, "cached", table);
    redis->close(redis);
    struct contender *uncached = warmed(open_ranker_of_server(&feed, without_rows), &feed);
    compare(settings, (struct contender *[]){floor, uncached}, 2, "no row cache", table);
    uncached->close(uncached);
    floor->close(floor);

    count_in_process(&feed, without_rows, table);
    count_in_process(&feed, with_rows, table);
    cross_minutes(&feed, warmed(cached, &feed), table);
    check_all_events_came(&feed, cached);
    cached->close(cached);
    dataset_destroy(&reply);
    feed_destroy(&feed);
}

const struct suite features_suite = {
    .name = "features",
    .title = "2,000 entities x 64 features, while 10,000 events a second arrive",
    .legend =
        "Times are microseconds a request; CPU is client plus server. M/s is millions of features\n"
        "a second of the server's CPU. Records and tiles are those read for an entity. The ratio\n"
        "is p50 over the floor's; from `steady` on, it is p99 over that of `steady`.",
    .headings = "source|reads|p50|p99|worst|CPU|server CPU|M/s|hit %|records|tiles|n|ratio",
    .peers = PEER_REDIS,
    .run_once = run_features,
};
