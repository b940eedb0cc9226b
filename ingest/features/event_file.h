/* Reads events from a file or a pipe, and passes on those that have not been counted before. */
#ifndef COBBLE_INGEST_FEATURES_EVENT_FILE_H
#define COBBLE_INGEST_FEATURES_EVENT_FILE_H

#include "base/log.h"
#include "ingest/features/event.h"
#include "ingest/features/sighting.h"
#include "ingest/run_writer.h"

/* What became of the events that were read. */
struct cobble_event_counts {
    uint64_t counted;
    uint64_t repeated; /* Counted before. */
    uint64_t outside;  /* Not in the period. */
    uint64_t bad;
    uint64_t erased; /* By a delete of their entity. */
};

/* Where events go. */
struct cobble_event_sink {
    int (*add)(struct cobble_event_sink *sink, const struct cobble_event *event,
               struct cobble_error *err);
    struct cobble_event_form *form;
    struct cobble_period period;
    bool force;
    struct cobble_clock *clock;
    int64_t now;           /* When that was last read. */
    bool takes_bad_events; /* Otherwise the first is an error. */

    struct cobble_ledger ledger;
    struct cobble_event_counts counts;
    struct cobble_buffer bad_events; /* As lines of JSON. */
    struct cobble_file *rejects; /* If it is set, files' bad events are moved there as they come. */
    struct cobble_log *log;      /* Told of half-written rows. May be NULL. */
};

/* Call it after waiting for events, or they may seem to be from the future. */
void cobble_event_sink_read_clock(struct cobble_event_sink *sink);

/* For a row that `err` finds fault with. */
int cobble_event_sink_refuse(struct cobble_event_sink *sink, const struct cobble_file_format *file,
                             const struct cobble_text_row *row, struct cobble_error *err);

/* Moves the bad events so far to `rejects`, or else to the log. */
int cobble_event_sink_set_aside(struct cobble_event_sink *sink, struct cobble_error *err);

int cobble_events_take_chunk(struct cobble_event_sink *sink, struct cobble_recognition *recognition,
                             const struct cobble_chunk *chunk, struct cobble_error *err);

/* Reads each of the options' files to its end. */
int cobble_events_take_files(struct cobble_event_sink *sink,
                             const struct cobble_input_options *options,
                             struct cobble_progress *progress, struct cobble_error *err);

#endif
