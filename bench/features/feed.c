#include "bench/features/feed.h"

#include "bench/harness/machine.h"
#include "bench/harness/measure.h"
#include "bench/harness/must.h"
#include "bench/harness/scratch.h"

#include <sys/stat.h>

#define DEFINITIONS "features.json"
#define PAST "past.csv"

enum { TICK_US = 10000 };

static FILE *create_file(const char *path) {
    FILE *file = fopen(path, "we");
    if (!file) err(EXIT_FAILURE, "could not make %s", path);
    return file;
}

static void finish_file(FILE *file) {
    if (ferror(file) || fclose(file)) err(EXIT_FAILURE, "could not write the tiler's input");
}

struct feed feed_create(const struct settings *settings, size_t entities, size_t minutes_left) {
    struct feed feed = {settings,
                        posts_create(entities, FEED_MIDNIGHT - (int64_t)minutes_left * MINUTE_US)};
    FILE *file = create_file(DEFINITIONS);
    posts_write_definitions(file);
    finish_file(file);

    file = create_file(PAST);
    fputs(EVENTS_HEADER, file);
    posts_write_past(&feed.posts, file);
    finish_file(file);
    return feed;
}

void feed_destroy(struct feed *feed) {
    posts_destroy(&feed->posts);
    scratch_remove(DEFINITIONS);
    scratch_remove(PAST);
    scratch_remove(FEED_STORE);
}

static void run(const struct feed *feed, const char *verb, const char *file) {
    const char *argv[] = {cobble_program(), "features", verb, FEED_STORE, FEED_TABLE, file, NULL};
    struct child child = child_start(argv, &feed->settings->all_cpus);
    free(child_finish(&child));
}

struct tiling_cost feed_tile_past(const struct feed *feed) {
    scratch_remove(FEED_STORE);
    run(feed, "define", DEFINITIONS);

    struct stat past;
    if (stat(PAST, &past)) err(EXIT_FAILURE, "lost %s", PAST);
    double cpu = family_cpu_us(), started = now_us();
    run(feed, "ingest", PAST);
    return (struct tiling_cost){(double)past.st_size, family_cpu_us() - cpu, now_us() - started};
}

void feed_start_tiler(struct feed *feed) {
    const char *argv[] = {cobble_program(), "features", "ingest",       FEED_STORE,
                          FEED_TABLE,       "-",        "--format=csv", NULL};
    feed->tiler = child_start_piped(argv, &feed->settings->all_cpus, &feed->pipe);
    fputs(EVENTS_HEADER, feed->pipe);
    feed->sent_until_us = now_us();
}

void feed_stop_tiler(struct feed *feed) {
    finish_file(feed->pipe);
    feed->pipe = NULL;
    free(child_finish(&feed->tiler));
}

static void flush(const struct feed *feed) {
    if (!fflush(feed->pipe)) return;
    errx(EXIT_FAILURE, "the tiler stopped early:\n%s", child_finish(&feed->tiler));
}

uint32_t feed_send_one(struct feed *feed) {
    uint32_t number = posts_write_event(&feed->posts, feed->pipe);
    flush(feed);
    return number;
}

void feed_keep_up(struct feed *feed) {
    for (double now = now_us(); feed->pipe && feed->sent_until_us + TICK_US <= now;) {
        for (size_t i = 0; i < FEED_EVENTS_A_SECOND / (1000000 / TICK_US); i++)
            posts_write_event(&feed->posts, feed->pipe);
        flush(feed);
        feed->sent_until_us += TICK_US;
    }
}
