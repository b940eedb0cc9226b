/* The posts' table in a store, filled as a user would: through the `cobble` program. */
#ifndef COBBLE_BENCH_FEED_H
#define COBBLE_BENCH_FEED_H

#include "bench/contenders/cobbledb_store.h"
#include "bench/features/posts.h"

#define FEED_STORE "feed"
#define FEED_TABLE "posts"
#define FEED_MIDNIGHT (INT64_C(1704067200) * 1000000) /* When all the hops move at once. */

enum { FEED_EVENTS_A_SECOND = 10000 };

struct feed {
    const struct settings *settings;
    struct posts posts;

    FILE *pipe; /* To the tiler, while it runs. */
    struct child tiler;
    double sent_until_us;
};

struct tiling_cost {
    double csv_bytes, cpu_us, elapsed_us;
};

/* Makes the posts and writes their past. Their clock is so many minutes before midnight. */
struct feed feed_create(const struct settings *settings, size_t entities, size_t minutes_left);
void feed_destroy(struct feed *feed);

/* Puts the past into a new store, in place of any other. */
struct tiling_cost feed_tile_past(const struct feed *feed);

/* A tiler with default settings, on a pipe. Stopping waits until it has committed everything. */
void feed_start_tiler(struct feed *feed);
void feed_stop_tiler(struct feed *feed);

/* Sends the tiler one event, and returns its post. */
uint32_t feed_send_one(struct feed *feed);

/* Sends the events that are due since the last call, if a tiler is running. */
void feed_keep_up(struct feed *feed);

#endif
