/* What a commit does to a table of tiles, beyond adding a run. */
#ifndef COBBLE_META_TILING_H
#define COBBLE_META_TILING_H

#include "meta/deletions.h"
#include "meta/feed.h"

/* The feed of every table of tiles. Any number of tilers write to it, each on its own streams. */
#define COBBLE_TILER ((struct cobble_feed){{"cobble the tiler"}, "tiler"})

/* Such a checkpoint's mark is its newest event. It is dropped when no window can reach that. */
#define COBBLE_FILE_STREAM "file:"

/* Such a checkpoint's position is an offset, and its mark names the cluster. */
#define COBBLE_KAFKA_STREAM "kafka:"

/* With a topic's name, it says that the version may read that no more. */
#define COBBLE_DETACHED_STREAM "detached:"

/* Part of a delivery. */
struct cobble_tiling {
    const struct cobble_features *defined; /* What the version is to have from now on; or NULL. */
    size_t feature_count;                  /* Those that the events were tiled for. */
    int64_t earliest, newest;              /* Of the events. */
    uint64_t unseen_columns[COBBLE_MAX_FEATURES]; /* In the events, for each feature. */
    uint64_t set_aside;
    uint64_t latest_deletion; /* That the version had noted when the batch began. */
    bool may_lose_events;     /* For a rebuild: those that came to the live version meanwhile. */
    const struct cobble_shortfall *shortfalls;
    size_t shortfall_count;
};

/* Sets `*differ` if `wanted` has features that `old` lacks, or another `since`.
 * Errors: INVALID, naming it, if it changes or lacks anything that `old` has. */
int cobble_features_compare(const struct cobble_features *old, const struct cobble_features *wanted,
                            bool *differ, struct cobble_error *err);

/* The feed's revision counts the commits that a rebuild could not catch up with. */
int cobble_tiling_advance(struct cobble_arena *arena, struct cobble_version *version,
                          const struct cobble_delivery *delivery, struct cobble_error *err);

/* Call it before a rebuild goes live. Errors: INVALID if the rebuild would lose what the live
 * version got meanwhile. */
int cobble_tiling_check_caught_up(const struct cobble_table *table,
                                  const struct cobble_delivery *delivery, struct cobble_error *err);

#endif
