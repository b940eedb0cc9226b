#include "ingest/features/event_file.h"

#include <inttypes.h>

void cobble_event_sink_read_clock(struct cobble_event_sink *sink) {
    sink->now = (int64_t)sink->clock->unix_ms(sink->clock) * 1000;
}

int cobble_event_sink_refuse(struct cobble_event_sink *sink, const struct cobble_file_format *file,
                             const struct cobble_text_row *row, struct cobble_error *err) {
    return cobble_row_reject(sink->takes_bad_events ? &sink->bad_events : NULL, &sink->counts.bad,
                             file, row, err);
}

int cobble_event_sink_set_aside(struct cobble_event_sink *sink, struct cobble_error *err) {
    struct cobble_slice lines = cobble_buffer_slice(&sink->bad_events);
    sink->bad_events.size = 0;
    if (sink->rejects && lines.size) return sink->rejects->fs->append(sink->rejects, lines, err);
    for (struct cobble_cursor rest = cobble_cursor_over(lines); rest.left;) {
        const uint8_t *end = memchr(rest.next, '\n', rest.left);
        struct cobble_slice line = cobble_take(&rest, (size_t)(end - rest.next) + 1);
        cobble_log(sink->log, "set aside: %.*s", (int)line.size - 1, (const char *)line.data);
    }
    return COBBLE_OK;
}

static int take_row(struct cobble_event_sink *sink, struct cobble_recognition *recognition,
                    const struct cobble_chunk *chunk, size_t index, struct cobble_error *err) {
    const struct cobble_file_format *file = chunk->file;
    const struct cobble_text_row *row = &chunk->rows[index];
    bool is_unended = chunk->is_unended && index + 1 == chunk->row_count;
    struct cobble_event event;
    if (cobble_recognition_pass(recognition, row->text, is_unended, err))
        return cobble_wrap(err, "%s", file->name);
    if (cobble_event_read(sink->form, file, row, sink->now, &event, err)) {
        bool is_new = cobble_recognition_takes(recognition, NULL);
        return is_new || err->code == COBBLE_NO_MEMORY
                   ? cobble_event_sink_refuse(sink, file, row, err)
                   : COBBLE_OK;
    }
    if (!event.entity.size) return COBBLE_OK;

    if (cobble_recognition_takes(recognition, &event.time)) {
        if (cobble_recognition_check_new(recognition, event.time, err))
            return cobble_wrap_line(err, file->name, row->line);
        sink->counts.counted++;
        return sink->add(sink, &event, err);
    }
    if (recognition->counted_size)
        cobble_log(sink->log,
                   "%s line %" PRIu64 " was counted when only its first %" PRIu32
                   " bytes had been written, and is not counted again; if the rest matters, "
                   "`cobble features define --replace` rebuilds the table",
                   file->name, row->line, recognition->counted_size);
    if (cobble_period_has(sink->period, event.time))
        sink->counts.repeated++;
    else
        sink->counts.outside++;
    return COBBLE_OK;
}

int cobble_events_take_chunk(struct cobble_event_sink *sink, struct cobble_recognition *recognition,
                             const struct cobble_chunk *chunk, struct cobble_error *err) {
    cobble_event_sink_read_clock(sink);
    int rc = cobble_event_form_check(sink->form, chunk->file, err);
    if (!rc && cobble_recognition_begin(recognition, &sink->ledger, chunk, err))
        rc = cobble_wrap(err, "%s", chunk->file->name);
    for (size_t i = 0; !rc && i < chunk->row_count; i++)
        rc = take_row(sink, recognition, chunk, i, err);
    return rc;
}

static int check_present(const struct cobble_event_form *form, uint64_t since,
                         struct cobble_error *err) {
    const char *absent = cobble_event_form_absent(form, since);
    if (!absent) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID,
                       "no row has the field \"%s\"; if that is right, give it as null in one",
                       absent);
}

static int take_file(struct cobble_event_sink *sink, struct cobble_chunker *chunker,
                     struct cobble_chunk *chunk, struct cobble_progress *progress,
                     struct cobble_error *err) {
    struct cobble_recognition recognition = {.mine.period = sink->period, .force = sink->force};
    bool ended;
    uint64_t events_before = sink->form->event_count;
    do {
        int rc = cobble_chunker_next(chunker, chunk, &ended, err);
        if (!rc) rc = cobble_events_take_chunk(sink, &recognition, chunk, err);
        if (!rc && sink->rejects) rc = cobble_event_sink_set_aside(sink, err);
        if (rc) return rc;
        if (chunk->unfinished_line)
            cobble_log(
                sink->log,
                "%s line %" PRIu64
                " is left for next time: it has no line break yet, and the file is being written",
                chunk->file->name, chunk->unfinished_line);
        if (progress)
            progress->report(progress, "reading", cobble_chunker_position(chunker),
                             chunker->total_bytes);
    } while (!cobble_chunker_is_between_files(chunker));

    if (cobble_recognition_end(&recognition, err) ||
        (recognition.has_counted && check_present(sink->form, events_before, err)))
        return cobble_wrap(err, "%s", chunk->file->name);
    return cobble_recognition_record(&recognition, &sink->ledger, err);
}

int cobble_events_take_files(struct cobble_event_sink *sink,
                             const struct cobble_input_options *options,
                             struct cobble_progress *progress, struct cobble_error *err) {
    struct cobble_chunker chunker;
    struct cobble_chunk chunk = {0};
    int rc = cobble_chunker_open(&chunker, options, sink->form->wanted, err);
    chunker.leaves_unfinished_rows = true;
    for (size_t i = 0; !rc && i < options->path_count; i++)
        rc = take_file(sink, &chunker, &chunk, progress, err);
    cobble_chunk_free(&chunk);
    cobble_chunker_close(&chunker);
    return rc;
}
