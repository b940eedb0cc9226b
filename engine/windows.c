#include "engine/windows.h"

#include "base/checksum.h"
#include "base/time_text.h"

#include <stdlib.h>

enum { NEXT_TRACK_PREFETCHED = 4 * COBBLE_CACHE_LINE };

void cobble_features_list(const struct cobble_features *features, struct cobble_buffer *out) {
    for (size_t f = 0; f < features->count; f++)
        for (size_t w = 0; w < features->items[f].window_count; w++) {
            if (f || w) cobble_buffer_append(out, cobble_text(","));
            cobble_buffer_append(out, cobble_text(features->items[f].windows[w].column));
        }
}

static int fail_unknown(const struct cobble_table *table, struct cobble_slice name,
                        struct cobble_error *err) {
    struct cobble_buffer names = {0};
    cobble_features_list(&table->versions[COBBLE_LIVE].features, &names);
    int rc = cobble_fail(err, COBBLE_INVALID, "table \"%s\" has no feature \"%.*s\"; it has %.*s%s",
                         table->name, (int)name.size, (const char *)name.data,
                         (int)cobble_min(names.size, 400),
                         names.size ? (const char *)names.data : "", names.size > 400 ? "..." : "");
    cobble_buffer_free(&names);
    return rc;
}

static int settle_time(const struct cobble_table *table, const struct cobble_feature_ask *ask,
                       int32_t *now, struct cobble_error *err) {
    int64_t newest = table->versions[COBBLE_LIVE].features.newest;
    if (ask->when == COBBLE_AT && ask->at <= newest)
        return cobble_fail(
            err, COBBLE_INVALID,
            "%s is not after the newest event of table \"%s\", at %s; `cobble features "
            "history` gives earlier times",
            cobble_time_text(ask->at).text, table->name, cobble_time_text(newest).text);
    *now = cobble_minute_of(cobble_read_time(ask, newest));
    return COBBLE_OK;
}

static void add_window(struct cobble_windows *windows, struct cobble_column column) {
    const struct cobble_features *features = &windows->table->versions[COBBLE_LIVE].features;
    const struct cobble_feature *feature = &features->items[column.feature];
    size_t place = windows->count++;
    int32_t start = cobble_window_start(column.window, windows->now);
    windows->items[place] =
        (struct cobble_planned_window){column.window, start, (uint16_t)place,
                                       (uint8_t)column.feature, (uint8_t)feature->aggregate};
    if (cobble_feature_is_partial(feature, start))
        cobble_trailer_set_partial(windows->trailer, place);
    if (features->newest >= start * COBBLE_US_PER_MINUTE)
        cobble_trailer_set_reached(windows->trailer);
}

static int compare_features(const void *a, const void *b) {
    const struct cobble_planned_window *first = a, *second = b;
    return first->feature != second->feature ? first->feature - second->feature
                                             : first->place - second->place;
}

/* Within a version a feature never changes, so its name says all that a row depends on. */
static void sign(struct cobble_windows *windows, const struct cobble_feature_ask *ask) {
    const struct cobble_version *live = &windows->table->versions[COBBLE_LIVE];
    struct cobble_slice facts[] = {cobble_text(windows->table->name),
                                   {&live->made_by, sizeof live->made_by},
                                   {&live->number, sizeof live->number},
                                   {&ask->f32, sizeof ask->f32},
                                   {ask->names.next, ask->names.left}};
    for (size_t word = 0; word < COBBLE_COUNT_OF(windows->signature); word++) {
        windows->signature[word] = word;
        for (size_t i = 0; i < COBBLE_COUNT_OF(facts); i++)
            windows->signature[word] = cobble_checksum(facts[i], windows->signature[word]);
    }
}

int cobble_windows_plan(const struct cobble_table *table, const struct cobble_feature_ask *ask,
                        struct cobble_windows **windows, struct cobble_error *err) {
    const struct cobble_features *features = &table->versions[COBBLE_LIVE].features;
    size_t count = ask->count;
    struct cobble_windows *made = *windows = malloc(sizeof *made + count * sizeof *made->items);
    if (!made) return cobble_fail_memory(err);
    *made =
        (struct cobble_windows){table, .f32 = ask->f32, .numbers_size = count * (ask->f32 ? 4 : 8)};
    made->row_size = made->numbers_size + cobble_trailer_size(count);
    cobble_trailer_set_newest(made->trailer, features->newest);
    int rc = settle_time(table, ask, &made->now, err);
    if (rc) return rc;

    for (struct cobble_cursor names = ask->names; made->count < ask->count;) {
        struct cobble_slice name = cobble_take(&names, cobble_take_le(&names, 1));
        const struct cobble_column *column = cobble_features_find(features, name);
        if (!column) return fail_unknown(table, name, err);
        add_window(made, *column);
    }
    qsort(made->items, count, sizeof *made->items, compare_features);
    sign(made, ask);
    return COBBLE_OK;
}

void cobble_tally_begin(struct cobble_tally *tally, const struct cobble_windows *windows) {
    memset(tally, 0, cobble_tally_size(windows));
    tally->until = INT32_MAX;
}

/* Inlined for each aggregate, so that its loads and its addition are a few instructions. */
static inline __attribute__((always_inline)) size_t
add_track(struct cobble_tally *restrict tally, struct cobble_windows *restrict windows, size_t next,
          struct cobble_track track, enum cobble_aggregate aggregate) {
    track.aggregate = aggregate;
    int32_t oldest = cobble_track_minute(&track, 0);
    int32_t newest = cobble_track_minute(&track, track.count - 1);
    for (; next < windows->count && windows->items[next].feature == track.feature; next++) {
        const struct cobble_planned_window *planned = &windows->items[next];
        if (newest < planned->start) continue;
        size_t tile = oldest >= planned->start ? 0 : cobble_track_seek(&track, planned->start);
        if (tile == track.count) continue;
        cobble_partial_add(aggregate, &tally->partials[next], cobble_track_partial(&track, tile));
        windows->counts.tiles++;

        /* A window cannot pass a minute until its length has gone by. That spares most
         * divisions. */
        int32_t minute = cobble_track_minute(&track, tile);
        if (minute >= tally->until - planned->window->minutes || minute > windows->now) continue;
        int32_t passes = cobble_window_passes(planned->window, minute);
        if (passes < tally->until) tally->until = passes;
    }
    return next;
}

bool cobble_tally_add(struct cobble_tally *tally, struct cobble_windows *windows,
                      struct cobble_slice value) {
    struct cobble_cursor cursor = cobble_cursor_over(value);
    struct cobble_track track;
    tally->seen = true;
    windows->counts.records++;
    for (size_t next = 0; next < windows->count && cobble_take_track(&cursor, &track);) {
        cobble_prefetch_lines(cursor.next, NEXT_TRACK_PREFETCHED);
        while (next < windows->count && windows->items[next].feature < track.feature) next++;
        if (next == windows->count || windows->items[next].feature != track.feature) continue;
        if (windows->items[next].aggregate != track.aggregate) return false;
        switch (track.aggregate) {
        case COBBLE_COUNT: next = add_track(tally, windows, next, track, COBBLE_COUNT); break;
        case COBBLE_SUM: next = add_track(tally, windows, next, track, COBBLE_SUM); break;
        case COBBLE_AVG: next = add_track(tally, windows, next, track, COBBLE_AVG); break;
        default: next = add_track(tally, windows, next, track, track.aggregate); break;
        }
    }
    return !cursor.overrun;
}

void cobble_tally_end(const struct cobble_tally *tally, const struct cobble_windows *windows,
                      uint8_t *row) {
    for (size_t i = 0; i < windows->count; i++) {
        const struct cobble_planned_window *planned = &windows->items[i];
        double result = cobble_partial_result(planned->aggregate, &tally->partials[i]);
        if (windows->f32)
            cobble_store_f32(row + 4 * (size_t)planned->place, (float)result);
        else
            cobble_store_f64(row + 8 * (size_t)planned->place, result);
    }
}
