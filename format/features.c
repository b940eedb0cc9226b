#include "format/features.h"

#include <stdlib.h>

/* The fewest bytes that each item takes. */
enum { TEXT_BYTES = 1, WINDOW_BYTES = 9, CONDITION_BYTES = 3, FEATURE_BYTES = 43 };

bool cobble_feature_is_partial(const struct cobble_feature *feature, int32_t start) {
    int64_t time = start * COBBLE_US_PER_MINUTE;
    if (feature->unseen_columns && feature->earliest != COBBLE_AFTER_ALL) return true;
    return time <= feature->latest_missed ||
           time < (feature->since == COBBLE_BEFORE_ALL ? feature->earliest : feature->since);
}

int32_t cobble_features_horizon(const struct cobble_features *features) {
    if (features->newest == COBBLE_BEFORE_ALL) return INT32_MIN;
    int32_t now = cobble_minute_of(features->newest), horizon = now;
    for (size_t c = 0; c < features->column_count; c++) {
        int32_t start = cobble_window_start(features->columns[c].window, now);
        if (start < horizon) horizon = start;
    }
    return horizon;
}

static int compare_name_to_column(const void *name, const void *column) {
    return cobble_slice_compare(
        *(const struct cobble_slice *)name,
        cobble_text(((const struct cobble_column *)column)->window->column));
}

static int compare_columns(const void *a, const void *b) {
    struct cobble_slice name = cobble_text(((const struct cobble_column *)a)->window->column);
    return compare_name_to_column(&name, b);
}

int cobble_features_index(struct cobble_features *features, struct cobble_arena *arena,
                          struct cobble_error *err) {
    size_t count = 0;
    for (size_t f = 0; f < features->count; f++) count += features->items[f].window_count;
    if (features->count > COBBLE_MAX_FEATURES || count > COBBLE_MAX_FEATURE_COLUMNS)
        return cobble_fail(err, COBBLE_LIMIT,
                           "%zu features with %zu windows are over the limit of %d with %d",
                           features->count, count, COBBLE_MAX_FEATURES, COBBLE_MAX_FEATURE_COLUMNS);
    struct cobble_column *columns = cobble_arena_alloc(arena, count, sizeof *columns);
    if (!columns) return cobble_fail_memory(err);

    features->columns = columns;
    features->column_count = count;
    for (size_t f = 0, c = 0; f < features->count; f++)
        for (size_t w = 0; w < features->items[f].window_count; w++)
            columns[c++] = (struct cobble_column){&features->items[f].windows[w], f};
    qsort(columns, count, sizeof *columns, compare_columns);
    for (size_t c = 1; c < count; c++)
        if (compare_columns(&columns[c - 1], &columns[c]) == 0)
            return cobble_fail(err, COBBLE_INVALID, "\"%s\" is defined twice",
                               columns[c].window->column);
    return COBBLE_OK;
}

const struct cobble_column *cobble_features_find(const struct cobble_features *features,
                                                 struct cobble_slice name) {
    if (!features->column_count) return NULL;
    return bsearch(&name, features->columns, features->column_count, sizeof *features->columns,
                   compare_name_to_column);
}

static void encode_feature(const struct cobble_feature *feature, struct cobble_buffer *out) {
    cobble_encode_text(out, feature->name);
    cobble_buffer_append_le(out, feature->aggregate, 1);
    cobble_encode_text(out, feature->column);
    cobble_buffer_append_le(out, feature->condition_count, 4);
    for (size_t i = 0; i < feature->condition_count; i++) {
        cobble_encode_text(out, feature->conditions[i].column);
        cobble_buffer_append_le(out, feature->conditions[i].test, 1);
        cobble_encode_text(out, feature->conditions[i].text);
    }
    cobble_buffer_append_le(out, feature->window_count, 4);
    for (size_t i = 0; i < feature->window_count; i++) {
        cobble_encode_text(out, feature->windows[i].column);
        cobble_buffer_append_le(out, (uint64_t)feature->windows[i].minutes, 4);
        cobble_buffer_append_le(out, (uint64_t)feature->windows[i].hop, 4);
    }
    cobble_buffer_append_le(out, (uint64_t)feature->since, 8);
    cobble_buffer_append_le(out, (uint64_t)feature->earliest, 8);
    cobble_buffer_append_le(out, (uint64_t)feature->latest_missed, 8);
    cobble_buffer_append_le(out, feature->unseen_columns, 8);
}

void cobble_features_encode(const struct cobble_features *features, struct cobble_buffer *out) {
    cobble_buffer_append_le(out, features->count, 4);
    if (!features->count) return;
    for (size_t i = 0; i < features->count; i++) encode_feature(&features->items[i], out);
    cobble_buffer_append_le(out, features->entity_count, 4);
    for (size_t i = 0; i < features->entity_count; i++)
        cobble_encode_text(out, features->entity[i]);
    cobble_encode_text(out, features->time);
    cobble_buffer_append_le(out, (uint64_t)features->newest, 8);
    cobble_buffer_append_le(out, features->set_aside, 8);
}

static int64_t decode_time(struct cobble_decoder *decoder, int64_t none) {
    int64_t time = (int64_t)cobble_take_le(&decoder->cursor, 8);
    cobble_expect(decoder,
                  time == none || (time >= -COBBLE_FURTHEST_TIME && time <= COBBLE_FURTHEST_TIME),
                  "a time is impossible");
    return time;
}

static void decode_window(struct cobble_decoder *decoder, struct cobble_window *window) {
    window->column = cobble_decode_text(decoder);
    window->minutes = (int32_t)cobble_decode_at_most(decoder, 4, COBBLE_MAX_WINDOW_MINUTES);
    window->hop = (int32_t)cobble_decode_at_most(decoder, 4, (uint64_t)window->minutes);
    cobble_expect(decoder, window->hop > 0 && strlen(window->column) <= COBBLE_MAX_COLUMN_NAME,
                  "a window is not valid");
}

static void decode_feature(struct cobble_decoder *decoder, struct cobble_feature *feature) {
    feature->name = cobble_decode_text(decoder);
    feature->aggregate = (enum cobble_aggregate)cobble_decode_at_most(decoder, 1, COBBLE_LAST);
    feature->column = cobble_decode_text(decoder);
    feature->conditions = cobble_decode_list(decoder, CONDITION_BYTES, sizeof *feature->conditions,
                                             &feature->condition_count);
    cobble_expect(decoder, feature->condition_count <= COBBLE_MAX_CONDITIONS,
                  "a feature has too many conditions");
    for (size_t i = 0; i < feature->condition_count; i++) {
        feature->conditions[i].column = cobble_decode_text(decoder);
        feature->conditions[i].test =
            (enum cobble_test)cobble_decode_at_most(decoder, 1, COBBLE_IS_EMPTY);
        feature->conditions[i].text = cobble_decode_text(decoder);
    }
    feature->windows =
        cobble_decode_list(decoder, WINDOW_BYTES, sizeof *feature->windows, &feature->window_count);
    cobble_expect(decoder, feature->window_count, "a feature has no windows");
    for (size_t i = 0; i < feature->window_count; i++) decode_window(decoder, &feature->windows[i]);
    feature->since = decode_time(decoder, COBBLE_BEFORE_ALL);
    feature->earliest = decode_time(decoder, COBBLE_AFTER_ALL);
    feature->latest_missed = decode_time(decoder, COBBLE_BEFORE_ALL);
    feature->unseen_columns = cobble_take_le(&decoder->cursor, 8);
}

void cobble_features_decode(struct cobble_decoder *decoder, struct cobble_features *features) {
    features->items =
        cobble_decode_list(decoder, FEATURE_BYTES, sizeof *features->items, &features->count);
    if (!features->count) return;
    for (size_t i = 0; i < features->count; i++) decode_feature(decoder, &features->items[i]);
    features->entity =
        cobble_decode_list(decoder, TEXT_BYTES, sizeof *features->entity, &features->entity_count);
    cobble_expect(decoder,
                  features->entity_count && features->entity_count <= COBBLE_MAX_ENTITY_COLUMNS,
                  "an entity has an impossible number of columns");
    for (size_t i = 0; i < features->entity_count; i++)
        features->entity[i] = cobble_decode_text(decoder);
    features->time = cobble_decode_text(decoder);
    features->newest = decode_time(decoder, COBBLE_BEFORE_ALL);
    features->set_aside = cobble_take_le(&decoder->cursor, 8);
    if (decoder->rc) return;

    int rc = cobble_features_index(features, decoder->arena, decoder->err);
    if (rc == COBBLE_NO_MEMORY) decoder->rc = rc;
    cobble_expect(decoder, !rc, "the features' names or number are not valid");
}
