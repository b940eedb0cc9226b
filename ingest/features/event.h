/* Makes an event of a row's fields: its entity, its time, and what each feature gets from it. */
#ifndef COBBLE_INGEST_FEATURES_EVENT_H
#define COBBLE_INGEST_FEATURES_EVENT_H

#include "format/features.h"
#include "ingest/input/row_form.h"

struct cobble_event {
    struct cobble_slice entity;
    int64_t time;
    const double *values; /* For each feature; NaN if it gets nothing. */
};

struct cobble_event_form {
    struct cobble_arena arena;
    const struct cobble_features *features; /* Borrowed. */
    struct cobble_wanted wanted;            /* The entity's columns, the time, and then the rest. */
    size_t *columns; /* For each feature in turn: its column, and then those of its conditions. */
    struct cobble_target *targets; /* Beside each of those, what it is compared with. */
    struct cobble_cell *cells;
    double *values;
    uint64_t event_count; /* Of the good ones read so far. */
    uint64_t *seen_at;    /* For each wanted column: that count at the last event to have it. */
    struct cobble_fields fields;
    struct cobble_row_scratch scratch;
};

/* With `keys_only`, rows need only an entity and a time. Free it afterwards, even on failure. */
int cobble_event_form_init(struct cobble_event_form *form, const struct cobble_features *features,
                           bool keys_only, struct cobble_error *err);
void cobble_event_form_free(struct cobble_event_form *form);

/* Refuses a table that lacks a column. */
int cobble_event_form_check(const struct cobble_event_form *form,
                            const struct cobble_file_format *file, struct cobble_error *err);

/* Both leave the row in `fields`, and the event with no entity if the row is blank. `read_key`
 * reads only the entity and the time. Errors are as cobble_fields_read(). */
int cobble_event_read_key(struct cobble_event_form *form, const struct cobble_file_format *file,
                          const struct cobble_text_row *row, struct cobble_event *event,
                          struct cobble_error *err);
int cobble_event_read(struct cobble_event_form *form, const struct cobble_file_format *file,
                      const struct cobble_text_row *row, int64_t now, struct cobble_event *event,
                      struct cobble_error *err);

/* An event of JSON may lack a field, but if every one does, its name is probably wrong. This is the
 * first that none has had since `event_count` was `since`; NULL if there is none, or no event. */
const char *cobble_event_form_absent(const struct cobble_event_form *form, uint64_t since);

/* Sets, for each feature, the `unseen_columns` of all the events read. */
void cobble_event_form_unseen(const struct cobble_event_form *form, uint64_t *unseen_columns);

#endif
