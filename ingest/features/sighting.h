/* Tells, in one pass, which rows of a file or a pipe have been counted before.
 *
 * A sighting records one file that was ingested: its number of rows, a hash of them, and the period
 * whose events were taken. Files with the same first row share a checkpoint, which lists their
 * sightings. A file whose first rows match a sighting is presumed to be that file, perhaps grown,
 * so its rows are skipped. Where the sighting ends the hashes must agree, or the ingest fails. Any
 * other file is new, but is refused if it has the first rows or a landmark of an earlier one. */
#ifndef COBBLE_INGEST_FEATURES_SIGHTING_H
#define COBBLE_INGEST_FEATURES_SIGHTING_H

#include "ingest/features/ledger.h"
#include "ingest/input/chunker.h"

enum { COBBLE_EARLY_ROWS = 8 };

struct cobble_sighting {
    uint64_t first, rows; /* The events of rows from `first` up to `rows` were counted. */
    uint64_t hash;        /* Of all rows up to `rows`. */
    struct cobble_period period;
    uint64_t head, tail; /* Its landmarks, or 0. */
    /* The size of its last row if no line break followed, so that there may have been more to come;
     * otherwise 0. And whether that row's event was counted. */
    uint32_t unended_size, unended_counted;
    uint32_t early[COBBLE_EARLY_ROWS]; /* The hash after each of the first rows. */
};

/* How far a file has been read. Set `period` and `force` and zero the rest. To do a batch again,
 * restore a copy. */
struct cobble_recognition {
    struct cobble_sighting mine; /* Of this file, so far. */
    bool force;                  /* Count every row, whatever was seen before. */
    char stream[24];
    size_t early_count;
    struct cobble_sighting recorded; /* What it last put in the ledger. */
    bool has_counted;                /* It has taken a row since then. */
    int64_t newest;
    uint64_t row_hash; /* Of the row just passed, alone. */
    struct cobble_trail trail;
    uint32_t counted_size; /* If that row was counted when only this much of it was written. */

    uint64_t confirmed_rows; /* The hash of this many rows has matched a sighting's. */
    bool is_on_trust;        /* Rows after those have been skipped. */
    bool is_unlike_all;      /* No sighting can be confirmed any more. */

    struct cobble_slice sightings;            /* Borrowed from the ledger. */
    const struct cobble_landmarks *landmarks; /* Likewise. */
};

/* The rows from here on go to another version, so the file answers for no earlier ones. */
void cobble_recognition_change_version(struct cobble_recognition *file);

/* Call before the rows of each chunk. */
int cobble_recognition_begin(struct cobble_recognition *file, struct cobble_ledger *ledger,
                             const struct cobble_chunk *chunk, struct cobble_error *err);

/* Passes a row. Errors: INVALID if the file now turns out not to be the one that it began as. */
int cobble_recognition_pass(struct cobble_recognition *file, struct cobble_slice row,
                            bool is_unended, struct cobble_error *err);

/* Says whether the event of the row just passed is still to be counted, and notes that it is. For a
 * bad row, `time` is NULL. */
bool cobble_recognition_takes(struct cobble_recognition *file, const int64_t *time);

/* For an event that it takes. Errors: INVALID if another file seems to have had it. */
int cobble_recognition_check_new(const struct cobble_recognition *file, int64_t time,
                                 struct cobble_error *err);

/* Puts what has been counted in the ledger. */
int cobble_recognition_record(struct cobble_recognition *file, struct cobble_ledger *ledger,
                              struct cobble_error *err);

/* At the file's end. Errors: INVALID if that comes before the skipped rows are confirmed. */
int cobble_recognition_end(const struct cobble_recognition *file, struct cobble_error *err);

#endif
