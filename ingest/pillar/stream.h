/* A destination's exports: a stream for each shard, which its reader follows and trims. */
#ifndef COBBLE_INGEST_PILLAR_STREAM_H
#define COBBLE_INGEST_PILLAR_STREAM_H

#include "base/log.h"
#include "format/models.h"
#include "ingest/pillar/pillar.h"

#define COBBLE_NO_POSITION UINT64_MAX

struct cobble_destination {
    struct cobble_pillar *pillar;
    const char *name;
    struct cobble_log *log; /* Told of a page that has to go without some embeddings. */

    struct cobble_id id;
    bool is_table;
    uint64_t revision; /* Of the definitions. */
    struct cobble_models models;
};

/* Fills in, or brings up to date, a destination whose first three fields are set.
 * Errors: NOT_FOUND, also if it has been removed and defined anew. */
int cobble_destination_read(struct cobble_destination *destination, struct cobble_error *err);

struct cobble_export_stream {
    uint64_t position; /* Its reader's. COBBLE_NO_POSITION starts from `delivered`. */
    uint64_t mark;     /* Of the export at that position. */

    bool is_known;    /* Its database has answered, with the rest: */
    bool reaches;     /* The stream still has all that follows the position. */
    bool is_attended; /* By a reader that stays. */
    uint64_t head, head_mark, delivered;
    uint64_t waiting_bytes, age_ms; /* Of the exports after the position; of the first thousand. */
};

/* Looks at the streams in one database. `streams` has one for every shard, here and below. */
int cobble_streams_survey(const struct cobble_destination *destination, size_t database,
                          struct cobble_export_stream *streams, struct cobble_error *err);

/* Trims those that are known up to their positions, which the reader must have made durable. If it
 * `stays`, background work is paced to it for a while. */
int cobble_streams_acknowledge(const struct cobble_destination *destination,
                               const struct cobble_export_stream *streams, bool stays,
                               struct cobble_error *err);

struct cobble_export_sink {
    /* `page` is NULL if the destination should not have it. Both last only for the call. A page
     * that `has_left` may have come back since. */
    int (*take)(struct cobble_export_sink *sink, struct cobble_slice url,
                const struct cobble_page *page, bool has_left, struct cobble_error *err);
    uint64_t pages, bytes; /* Passed to it so far. */
};

struct cobble_export_limit {
    uint64_t pages, bytes;
};

/* Passes on at least one export and at most a few megabytes, each as the page now is, and moves the
 * position. Errors: CONFLICT if they have been trimmed meanwhile. */
int cobble_stream_read(const struct cobble_destination *destination, size_t shard,
                       struct cobble_export_stream *stream, struct cobble_export_limit most,
                       struct cobble_export_sink *sink, struct cobble_error *err);

/* Passes on every page that the destination should have; and, as having left, those that are taken
 * down or whose leaving is still queued. So are those that have come back from a takedown later
 * than their shard's place in `marks`. */
int cobble_destination_scan(const struct cobble_destination *destination, const uint64_t *marks,
                            struct cobble_export_sink *sink, struct cobble_error *err);

#endif
