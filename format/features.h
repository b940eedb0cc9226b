/* What a table of tiles computes, and how far its events reach. These structures live in an arena.
 *
 * Times are Unix microseconds. Windows and tiles are in whole minutes since 1970. */
#ifndef COBBLE_FORMAT_FEATURES_H
#define COBBLE_FORMAT_FEATURES_H

#include "format/aggregate.h"
#include "format/decoder.h"

#define COBBLE_US_PER_MINUTE INT64_C(60000000)
#define COBBLE_BEFORE_ALL INT64_MIN
#define COBBLE_AFTER_ALL INT64_MAX
#define COBBLE_FURTHEST_TIME (INT64_C(2000000000) * COBBLE_US_PER_MINUTE) /* Either way. */

enum {
    COBBLE_MAX_FEATURES = 256,
    COBBLE_MAX_ENTITY_COLUMNS = 32,
    COBBLE_MAX_CONDITIONS = 32,
    COBBLE_MAX_WINDOW_MINUTES = 3660 * 1440,
    COBBLE_MAX_COLUMN_NAME = 80,
};

struct cobble_window {
    const char
        *column; /* As readers name it: the feature's name, "_", and its length as written. */
    int32_t minutes, hop;
};

enum cobble_test { COBBLE_IS_TEXT, COBBLE_IS_NUMBER, COBBLE_IS_BOOLEAN, COBBLE_IS_EMPTY };

struct cobble_condition {
    const char *column;
    enum cobble_test test;
    const char *text;
};

struct cobble_feature {
    const char *name;
    enum cobble_aggregate aggregate;
    const char *column;                  /* "" counts events. */
    struct cobble_condition *conditions; /* Sorted by column. */
    size_t condition_count;
    struct cobble_window *windows;
    size_t window_count;
    int64_t since; /* As defined, or COBBLE_BEFORE_ALL. */

    int64_t earliest;      /* Of the events that it has seen. */
    int64_t latest_missed; /* Of those that were tiled without it. */
    /* Those that no event has had, and so may be misspelt. Bit 0 is `column`, and the conditions'
     * follow. */
    uint64_t unseen_columns;
};

struct cobble_column {
    const struct cobble_window *window;
    size_t feature;
};

/* All zeros is none. */
struct cobble_features {
    const char **entity;
    size_t entity_count;
    const char *time;
    struct cobble_feature *items; /* Tiles name a feature by its place, so new ones go last. */
    size_t count;
    struct cobble_column *columns; /* Sorted by name. */
    size_t column_count;

    int64_t newest;     /* Event. */
    uint64_t set_aside; /* Bad events in streams. */
};

static inline int64_t cobble_floor_to(int64_t number, int64_t step) {
    int64_t rest = number % step;
    return number - rest - (rest < 0 ? step : 0);
}

static inline int32_t cobble_minute_of(int64_t time) {
    return (int32_t)(cobble_floor_to(time, COBBLE_US_PER_MINUTE) / COBBLE_US_PER_MINUTE);
}

/* The same in 32 bits, where division is several times quicker. */
static inline int32_t cobble_hop_start(int32_t minute, int32_t hop) {
    int32_t rest = minute % hop;
    return minute - rest - (rest < 0 ? hop : 0);
}

/* The first minute that the window covers when it is read during minute `now`. */
static inline int32_t cobble_window_start(const struct cobble_window *window, int32_t now) {
    return cobble_hop_start(now - window->minutes, window->hop);
}

/* The first minute during which the window no longer covers minute `then`. */
static inline int32_t cobble_window_passes(const struct cobble_window *window, int32_t then) {
    return cobble_hop_start(then, window->hop) + window->hop + window->minutes;
}

/* True if a window that starts then may lack events. */
bool cobble_feature_is_partial(const struct cobble_feature *feature, int32_t start);

/* No window starts before this minute any more. */
int32_t cobble_features_horizon(const struct cobble_features *features);

/* Fills `columns`. Errors: INVALID if two have one name; LIMIT. */
int cobble_features_index(struct cobble_features *features, struct cobble_arena *arena,
                          struct cobble_error *err);

/* NULL if there is none. */
const struct cobble_column *cobble_features_find(const struct cobble_features *features,
                                                 struct cobble_slice name);

void cobble_features_encode(const struct cobble_features *features, struct cobble_buffer *out);
void cobble_features_decode(struct cobble_decoder *decoder, struct cobble_features *features);

#endif
