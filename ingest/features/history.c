/* Rows and events are sorted together, by entity and then by time, so one pass slides each entity's
 * windows past its rows. A second sort puts the answers back in the rows' order. */
#include "ingest/features/history.h"

#include "ingest/features/feature_print.h"
#include "ingest/features/sliding.h"
#include "ingest/features/spool.h"

#include <stdlib.h>

/* A key is the entity's hash, size and bytes; then the time, and what it is. A row sorts before the
 * events of its own instant, which it must not see. */
enum { ENTITY_AT = 10, KEY_TAIL = 9, ROW = 0, EVENT = 1, NUMBER_SIZE = 8 };
#define TIME_BIAS (UINT64_C(1) << 63)

struct replay {
    struct cobble_history *history;
    struct cobble_arena arena;
    struct cobble_spool timeline, answers;
    struct cobble_event_sink sink;
    struct cobble_item_visitor slider, printer;
    struct cobble_buffer key, value, entity;
    int64_t earliest;
    bool has_seen; /* An event of this entity. */

    struct cobble_sliding *windows;
    const char **names;
    double *numbers;
    uint8_t *partial;
};

static void append_big_endian(struct cobble_buffer *out, uint64_t number) {
    cobble_buffer_append_le(out, __builtin_bswap64(number), 8);
}

static int add_to_timeline(struct replay *replay, const struct cobble_event *event, uint8_t what,
                           struct cobble_slice value, struct cobble_error *err) {
    struct cobble_buffer *key = &replay->key;
    key->size = 0;
    cobble_buffer_append_le(key, cobble_key_hash(event->entity), 8);
    cobble_buffer_append_le(key, event->entity.size, 2);
    cobble_buffer_append(key, event->entity);
    append_big_endian(key, (uint64_t)event->time ^ TIME_BIAS);
    cobble_buffer_append_le(key, what, 1);
    if (key->failed || replay->value.failed) return cobble_fail_memory(err);
    return cobble_spool_add(&replay->timeline, cobble_buffer_slice(key), value, err);
}

static int add_event(struct cobble_event_sink *sink, const struct cobble_event *event,
                     struct cobble_error *err) {
    struct replay *replay = COBBLE_CONTAINER_OF(sink, struct replay, sink);
    if (event->time < replay->earliest) replay->earliest = event->time;
    struct cobble_slice values = {event->values, replay->history->features->count * sizeof(double)};
    return add_to_timeline(replay, event, EVENT, values, err);
}

static int add_row(struct replay *replay, struct cobble_event_form *form,
                   const struct cobble_file_format *file, const struct cobble_text_row *text,
                   struct cobble_error *err) {
    struct cobble_event row;
    struct cobble_slice object;
    int rc = cobble_event_read_key(form, file, text, &row, err);
    if (!rc && !row.entity.size) return COBBLE_OK;
    if (!rc && row.time > COBBLE_FURTHEST_TIME)
        rc = cobble_fail(err, COBBLE_INVALID, "the time is thousands of years ahead");
    if (!rc && file->header.duplicate.size)
        rc = cobble_fail(err, COBBLE_INVALID, "two columns have one name");
    if (rc || cobble_fields_as_object(&form->fields, &object, err))
        return cobble_wrap_line(err, file->name, text->line);

    replay->value.size = 0;
    append_big_endian(&replay->value, replay->history->row_count++);
    cobble_buffer_append(&replay->value, object);
    return add_to_timeline(replay, &row, ROW, cobble_buffer_slice(&replay->value), err);
}

static int read_rows(struct replay *replay, struct cobble_error *err) {
    struct cobble_event_form form;
    struct cobble_chunker chunker = {0};
    struct cobble_chunk chunk = {0};
    bool ended = false;
    int rc = cobble_event_form_init(&form, replay->history->features, true, err);
    if (!rc) rc = cobble_chunker_open(&chunker, replay->history->rows, form.wanted, err);
    while (!rc && !(rc = cobble_chunker_next(&chunker, &chunk, &ended, err)) && !ended) {
        rc = cobble_event_form_check(&form, chunk.file, err);
        for (size_t i = 0; !rc && i < chunk.row_count; i++)
            rc = add_row(replay, &form, chunk.file, &chunk.rows[i], err);
    }
    cobble_chunk_free(&chunk);
    cobble_chunker_close(&chunker);
    cobble_event_form_free(&form);
    return rc;
}

static int read_events(struct replay *replay, struct cobble_error *err) {
    struct cobble_history *history = replay->history;
    struct cobble_event_form form;
    replay->sink = (struct cobble_event_sink){add_event,
                                              &form,
                                              {COBBLE_BEFORE_ALL, COBBLE_AFTER_ALL},
                                              history->force,
                                              cobble_system_env.clock,
                                              .takes_bad_events = history->rejects != NULL,
                                              .rejects = history->rejects,
                                              .log = history->log};
    int rc = cobble_event_form_init(&form, history->features, false, err);
    if (!rc)
        rc = cobble_events_take_files(&replay->sink, history->events, history->resources.progress,
                                      err);
    history->counts = replay->sink.counts;
    cobble_ledger_free(&replay->sink.ledger);
    cobble_buffer_free(&replay->sink.bad_events);
    cobble_event_form_free(&form);
    return rc;
}

static void slide_in(struct replay *replay, int64_t time, const uint8_t *values) {
    const struct cobble_features *features = replay->history->features;
    struct cobble_sliding *sliding = replay->windows;
    int32_t minute = cobble_minute_of(time);
    replay->has_seen = true;
    for (size_t f = 0; f < features->count; sliding += features->items[f++].window_count) {
        double value;
        memcpy(&value, values + f * sizeof value, sizeof value);
        for (size_t w = 0; !isnan(value) && w < features->items[f].window_count; w++)
            cobble_sliding_add(&sliding[w], minute,
                               cobble_partial_of(sliding->aggregate, time, value));
    }
}

static int answer_row(struct replay *replay, struct cobble_slice entity, int64_t time,
                      struct cobble_slice value, struct cobble_error *err) {
    const struct cobble_features *features = replay->history->features;
    int32_t now = cobble_minute_of(time);
    for (size_t f = 0, c = 0; f < features->count; f++) {
        struct cobble_feature feature = features->items[f];
        feature.earliest = replay->earliest;
        for (size_t w = 0; w < feature.window_count; w++, c++) {
            replay->numbers[c] = cobble_sliding_read(&replay->windows[c], now);
            replay->partial[c] =
                cobble_feature_is_partial(&feature, cobble_window_start(&feature.windows[w], now));
            if (replay->windows[c].older.failed || replay->windows[c].newer.failed)
                return cobble_fail_memory(err);
        }
    }
    replay->history->unseen_count += !replay->has_seen;

    struct cobble_cursor cursor = cobble_cursor_over(value);
    struct cobble_slice number = cobble_take(&cursor, NUMBER_SIZE);
    struct cobble_feature_row row = {
        entity,          replay->names,          replay->numbers,
        replay->partial, features->column_count, cobble_take(&cursor, cursor.left)};
    replay->value.size = 0;
    cobble_feature_row_print(&replay->value, &row);
    if (replay->value.failed) return cobble_fail_memory(err);
    return cobble_spool_add(&replay->answers, number, cobble_buffer_slice(&replay->value), err);
}

static int slide(struct cobble_item_visitor *visitor, struct cobble_slice key,
                 struct cobble_slice value, struct cobble_error *err) {
    struct replay *replay = COBBLE_CONTAINER_OF(visitor, struct replay, slider);
    const uint8_t *tail = (const uint8_t *)key.data + key.size - KEY_TAIL;
    struct cobble_slice entity = {(const uint8_t *)key.data + ENTITY_AT,
                                  key.size - ENTITY_AT - KEY_TAIL};
    int64_t time = (int64_t)(__builtin_bswap64(cobble_load_le(tail, 8)) ^ TIME_BIAS);
    if (!cobble_slice_equal(entity, cobble_buffer_slice(&replay->entity))) {
        for (size_t c = 0; c < replay->history->features->column_count; c++)
            cobble_sliding_empty(&replay->windows[c]);
        replay->has_seen = false;
        replay->entity.size = 0;
        cobble_buffer_append(&replay->entity, entity);
        if (replay->entity.failed) return cobble_fail_memory(err);
    }
    if (tail[8] == ROW) return answer_row(replay, entity, time, value, err);
    slide_in(replay, time, value.data);
    return COBBLE_OK;
}

static int print_answer(struct cobble_item_visitor *visitor, struct cobble_slice key,
                        struct cobble_slice value, struct cobble_error *err) {
    (void)key;
    struct replay *replay = COBBLE_CONTAINER_OF(visitor, struct replay, printer);
    replay->value.size = 0;
    cobble_buffer_append(&replay->value, value);
    return replay->history->print(&replay->value, err);
}

static int lay_out_windows(struct replay *replay, struct cobble_error *err) {
    const struct cobble_features *features = replay->history->features;
    size_t count = features->column_count;
    replay->windows = cobble_arena_alloc(&replay->arena, count, sizeof *replay->windows);
    replay->names = cobble_arena_alloc(&replay->arena, count, sizeof *replay->names);
    replay->numbers = cobble_arena_alloc(&replay->arena, count, sizeof *replay->numbers);
    replay->partial = cobble_arena_alloc(&replay->arena, count, sizeof *replay->partial);
    if (!replay->windows || !replay->names || !replay->numbers || !replay->partial)
        return cobble_fail_memory(err);
    for (size_t f = 0, c = 0; f < features->count; f++)
        for (size_t w = 0; w < features->items[f].window_count; w++, c++) {
            replay->windows[c] = (struct cobble_sliding){&features->items[f].windows[w],
                                                         features->items[f].aggregate};
            replay->names[c] = features->items[f].windows[w].column;
        }
    return COBBLE_OK;
}

int cobble_history_run(struct cobble_history *history, struct cobble_error *err) {
    struct cobble_spool spool = {history->directory, history->resources.memory / 2};
    struct replay replay = {
        history,           .timeline = spool,         .answers = spool,
        .slider = {slide}, .printer = {print_answer}, .earliest = COBBLE_AFTER_ALL};
    int rc = lay_out_windows(&replay, err);
    if (!rc) rc = read_rows(&replay, err);
    if (!rc) rc = read_events(&replay, err);
    if (!rc) rc = cobble_spool_drain(&replay.timeline, &replay.slider, err);
    cobble_spool_free(&replay.timeline);
    if (!rc) rc = cobble_spool_drain(&replay.answers, &replay.printer, err);

    for (size_t c = 0; replay.windows && c < history->features->column_count; c++)
        cobble_sliding_free(&replay.windows[c]);
    cobble_spool_free(&replay.answers);
    cobble_buffer_free(&replay.key);
    cobble_buffer_free(&replay.value);
    cobble_buffer_free(&replay.entity);
    cobble_arena_free(&replay.arena);
    return rc;
}
