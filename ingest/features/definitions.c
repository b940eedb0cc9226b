#include "ingest/features/definitions.h"

#include "format/tiles.h"
#include "ingest/input/json.h"
#include "ingest/input/json_file.h"
#include "ingest/input/text.h"
#include "ingest/input/time.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST_RECORD (16 * COBBLE_MIB)

enum { LONGEST_NAME = 64, LONGEST_SPAN = 15, HOPS_IN_A_WINDOW = 30 };

static const char *const aggregate_names[] = {"count", "sum",      "min",   "max",
                                              "avg",   "variance", "first", "last"};
static const int32_t tile_minutes[] = {1, 5, 30, 180, 1440, 7200};

struct reading {
    struct cobble_arena *arena;
    struct cobble_features *features;
    struct cobble_error *err;
};

#define fail(reading, ...) cobble_fail((reading)->err, COBBLE_INVALID, __VA_ARGS__)

/* A misspelled "where" would otherwise count everything. `allowed` is like "a, b, c". */
static int check_fields(struct reading *reading, json_t *object, const char *allowed) {
    if (!json_is_object(object)) return fail(reading, "it must be an object, with: %s", allowed);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        if (!cobble_text_is_listed(cobble_text(name), allowed))
            return fail(reading, "there is no setting \"%.80s\"; there are: %s", name, allowed);
    }
    return COBBLE_OK;
}

static int keep(struct reading *reading, const char *text, const char *what, const char **to) {
    if (strlen(text) > UINT8_MAX) return fail(reading, "%s is over the limit of 255 bytes", what);
    *to = cobble_arena_copy(reading->arena, cobble_text(text), 1);
    return *to ? COBBLE_OK : cobble_fail_memory(reading->err);
}

static int read_text(struct reading *reading, const json_t *value, const char *what,
                     const char **to) {
    if (!value) return fail(reading, "%s is missing", what);
    if (!json_string_length(value))
        return fail(reading, "%s must be a string, and not empty", what);
    return keep(reading, json_string_value(value), what, to);
}

/* One item may stand for a list of one. */
static size_t list_size(const json_t *list) {
    return json_is_array(list) ? json_array_size(list) : list != NULL;
}

static json_t *list_item(json_t *list, size_t index) {
    return json_is_array(list) ? json_array_get(list, index) : list;
}

static int read_span(struct reading *reading, const json_t *value, const char *what,
                     int32_t *minutes) {
    static const char units[] = "smhdw";
    static const uint64_t unit_seconds[] = {1, 60, 3600, 86400, 604800};
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    char *end;
    uint64_t count = strtoull(text, &end, 10);
    const char *unit = *end && !end[1] ? strchr(units, *end) : NULL;
    if (!isdigit((unsigned char)*text) || !unit || strlen(text) > LONGEST_SPAN)
        return fail(reading,
                    "%s \"%.40s\" is not a length such as \"5m\", \"1h\", \"7d\" or \"2w\"", what,
                    text);
    uint64_t seconds = cobble_min(count, UINT32_MAX) * unit_seconds[unit - units];
    if (!seconds || seconds % 60 || seconds / 60 > COBBLE_MAX_WINDOW_MINUTES)
        return fail(reading, "%s \"%s\" is not a whole number of minutes, from 1m to 3660d", what,
                    text);
    *minutes = (int32_t)(seconds / 60);
    return COBBLE_OK;
}

static int32_t default_hop(int32_t window) {
    size_t size = COBBLE_COUNT_OF(tile_minutes) - 1;
    while (size > 0 && tile_minutes[size] * HOPS_IN_A_WINDOW > window) size--;
    return tile_minutes[size];
}

static int read_windows(struct reading *reading, json_t *item, struct cobble_feature *feature) {
    json_t *list = json_object_get(item, "windows"), *given_hop = json_object_get(item, "hop");
    int32_t hop = 0;
    if (!(feature->window_count = list_size(list)))
        return fail(reading, "it needs \"windows\", such as [\"1h\", \"7d\"]");
    int rc = given_hop ? read_span(reading, given_hop, "the hop", &hop) : COBBLE_OK;
    feature->windows =
        cobble_arena_alloc(reading->arena, feature->window_count, sizeof *feature->windows);
    if (!feature->windows) return cobble_fail_memory(reading->err);

    for (size_t w = 0; !rc && w < feature->window_count; w++) {
        struct cobble_window *window = &feature->windows[w];
        if ((rc = read_span(reading, list_item(list, w), "the window", &window->minutes))) break;
        const char *length = json_string_value(list_item(list, w));
        window->hop = hop ? hop : default_hop(window->minutes);
        if (hop > window->minutes)
            return fail(reading, "the hop is longer than the window \"%s\"", length);
        char column[COBBLE_MAX_COLUMN_NAME + 1];
        snprintf(column, sizeof column, "%s_%s", feature->name, length);
        rc = keep(reading, column, "the name", &window->column);
    }
    return rc;
}

static int read_condition(struct reading *reading, const char *column, const json_t *value,
                          struct cobble_condition *condition) {
    char number[COBBLE_JSON_FLOAT_SIZE + 1] = "";
    if (json_is_integer(value)) snprintf(number, sizeof number, "%lld", json_integer_value(value));
    if (json_is_real(value)) cobble_json_write_double(number, json_real_value(value));
    if (!*column || json_is_array(value) || json_is_object(value))
        return fail(reading, "\"where\" gives each column one string, number, true, false or null");

    const char *text = json_is_string(value)    ? json_string_value(value)
                       : json_is_boolean(value) ? json_is_true(value) ? "true" : "false"
                                                : number;
    condition->test = !*text                  ? COBBLE_IS_EMPTY
                      : json_is_string(value) ? COBBLE_IS_TEXT
                      : json_is_number(value) ? COBBLE_IS_NUMBER
                                              : COBBLE_IS_BOOLEAN;
    int rc = keep(reading, column, "a column's name", &condition->column);
    return rc ? rc : keep(reading, text, "a value in \"where\"", &condition->text);
}

static int compare_conditions(const void *a, const void *b) {
    return strcmp(((const struct cobble_condition *)a)->column,
                  ((const struct cobble_condition *)b)->column);
}

static int read_conditions(struct reading *reading, json_t *where, struct cobble_feature *feature) {
    if (!where) return COBBLE_OK;
    if (!json_is_object(where) || json_object_size(where) > COBBLE_MAX_CONDITIONS)
        return fail(reading, "\"where\" is an object of up to %d columns, such as {\"rating\": 10}",
                    COBBLE_MAX_CONDITIONS);
    struct cobble_condition *all = feature->conditions =
        cobble_arena_alloc(reading->arena, json_object_size(where), sizeof *all);
    if (!all) return cobble_fail_memory(reading->err);
    for (void *at = json_object_iter(where); at; at = json_object_iter_next(where, at))
        if (read_condition(reading, json_object_iter_key(at), json_object_iter_value(at),
                           &all[feature->condition_count++]))
            return cobble_failure(reading->err);
    qsort(all, feature->condition_count, sizeof *all, compare_conditions);
    return COBBLE_OK;
}

/* Leaves `*since` as it is if the object has none. */
static int read_since(struct reading *reading, const json_t *object, int64_t *since) {
    const json_t *value = json_object_get(object, "since");
    char number[24] = "";
    if (!value) return COBBLE_OK;
    if (json_is_integer(value)) snprintf(number, sizeof number, "%lld", json_integer_value(value));
    if (cobble_time_parse(cobble_text(json_is_string(value) ? json_string_value(value) : number),
                          since, reading->err))
        return cobble_wrap(reading->err, "\"since\"");
    return *since <= COBBLE_FURTHEST_TIME ? COBBLE_OK
                                          : fail(reading, "\"since\" is thousands of years ahead");
}

static int read_aggregate(struct reading *reading, json_t *item, struct cobble_feature *feature) {
    const char *name;
    int rc = read_text(reading, json_object_get(item, "aggregate"), "\"aggregate\"", &name);
    if (rc) return rc;
    size_t known = 0;
    while (known < COBBLE_COUNT_OF(aggregate_names) &&
           strcasecmp(name, aggregate_names[known]) != 0)
        known++;
    if (known == COBBLE_COUNT_OF(aggregate_names))
        return fail(reading,
                    "there is no aggregate \"%s\"; there are: count, sum, min, max, avg, variance, "
                    "first, last",
                    name);
    feature->aggregate = (enum cobble_aggregate)known;

    const json_t *column = json_object_get(item, "column");
    feature->column = "";
    return column || known != COBBLE_COUNT
               ? read_text(reading, column, "\"column\"", &feature->column)
               : COBBLE_OK;
}

static int read_feature(struct reading *reading, json_t *item, struct cobble_feature *feature) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    int rc = check_fields(reading, item, "name, aggregate, column, where, windows, hop, since");
    if (rc || (rc = read_text(reading, json_object_get(item, "name"), "\"name\"", &feature->name)))
        return rc;
    if (strlen(feature->name) > LONGEST_NAME || feature->name[strspn(feature->name, letters)])
        return fail(reading, "a name has up to %d of a-z A-Z 0-9 _ . -", LONGEST_NAME);
    rc = read_aggregate(reading, item, feature);
    if (!rc) rc = read_conditions(reading, json_object_get(item, "where"), feature);
    if (!rc) rc = read_windows(reading, item, feature);
    return rc ? rc : read_since(reading, item, &feature->since);
}

static int read_features(struct reading *reading, json_t *list, int64_t since) {
    struct cobble_features *features = reading->features;
    size_t count = json_array_size(list), record_size = 0;
    if (!count || count > COBBLE_MAX_FEATURES)
        return fail(reading, "\"features\" is a list of 1 to %d features", COBBLE_MAX_FEATURES);
    if (!(features->items = cobble_arena_alloc(reading->arena, count, sizeof *features->items)))
        return cobble_fail_memory(reading->err);

    for (; features->count < count; features->count++) {
        struct cobble_feature *feature = &features->items[features->count];
        json_t *item = json_array_get(list, features->count);
        *feature = (struct cobble_feature){
            .name = "", .since = since, COBBLE_AFTER_ALL, COBBLE_BEFORE_ALL};
        if (read_feature(reading, item, feature)) {
            const char *name = json_string_value(json_object_get(item, "name"));
            return name ? cobble_wrap(reading->err, "feature \"%.80s\"", name)
                        : cobble_wrap(reading->err, "feature number %zu", features->count + 1);
        }
        for (const struct cobble_feature *other = features->items; other < feature; other++)
            if (strcmp(other->name, feature->name) == 0)
                return fail(reading, "two features are named \"%s\"", feature->name);
        record_size += cobble_most_tiles(feature) * (4 + cobble_partial_size(feature->aggregate));
        if (record_size > LARGEST_RECORD)
            return cobble_fail(reading->err, COBBLE_LIMIT,
                               "with feature \"%s\", a busy entity's tiles would be over the limit "
                               "of 16 MiB; use longer hops",
                               feature->name);
    }
    return cobble_features_index(features, reading->arena, reading->err);
}

static int read_document(void *context, json_t *document, struct cobble_error *err) {
    struct reading *reading = context;
    struct cobble_features *features = reading->features;
    reading->err = err;
    *features = (struct cobble_features){.newest = COBBLE_BEFORE_ALL};
    int64_t since = COBBLE_BEFORE_ALL;
    int rc = check_fields(reading, document, "entity, time, since, features");
    if (rc) return rc;
    json_t *entity = json_object_get(document, "entity");
    size_t count = features->entity_count = list_size(entity);
    if (!count || count > COBBLE_MAX_ENTITY_COLUMNS)
        return fail(reading, "\"entity\" is a column, or a list of up to %d",
                    COBBLE_MAX_ENTITY_COLUMNS);
    if (!(features->entity = cobble_arena_alloc(reading->arena, count, sizeof *features->entity)))
        return cobble_fail_memory(reading->err);
    for (size_t i = 0; !rc && i < count; i++)
        rc = read_text(reading, list_item(entity, i), "\"entity\"", &features->entity[i]);
    if (!rc)
        rc = read_text(reading, json_object_get(document, "time"), "\"time\"", &features->time);
    if (!rc) rc = read_since(reading, document, &since);
    return rc ? rc : read_features(reading, json_object_get(document, "features"), since);
}

int cobble_definitions_parse(struct cobble_slice text, struct cobble_arena *arena,
                             struct cobble_features *features, struct cobble_error *err) {
    struct reading reading = {arena, features};
    return cobble_json_file_parse(text, (struct cobble_json_reader){read_document, &reading}, err);
}

int cobble_definitions_read(const char *path, struct cobble_arena *arena,
                            struct cobble_features *features, struct cobble_error *err) {
    struct reading reading = {arena, features};
    return cobble_json_file_read(path, (struct cobble_json_reader){read_document, &reading}, err);
}
