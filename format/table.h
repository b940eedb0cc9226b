/* What a catalogue knows of a table: versions, of partitions, of runs, of segments.
 * These structures live in an arena. */
#ifndef COBBLE_FORMAT_TABLE_H
#define COBBLE_FORMAT_TABLE_H

#include "base/arena.h"
#include "format/compress.h"
#include "format/features.h"
#include "format/models.h"
#include "format/segment.h"

#define COBBLE_MAX_PARTITION_BITS 12
#define COBBLE_MAX_PARTITIONS (1 << COBBLE_MAX_PARTITION_BITS)
#define COBBLE_MAX_REPLICAS 7

struct cobble_segment_ref {
    struct cobble_segment_summary summary;
    struct cobble_segment *opened; /* Not stored: a reader's own note of the open file. */
};

/* Segments in hash order, no two of which share a hash. Commit 0 is the bulk of a rebuild. A merge
 * that leaves nothing still leaves a run, which tells a replica to drop the runs that it covers. */
struct cobble_run {
    uint64_t first_commit, last_commit;
    struct cobble_segment_ref *segments;
    size_t segment_count;

    /* Not stored: its writer's note of which of the COBBLE_MAX_PARTITIONS smallest partitions have
     * records. NULL if any may. */
    const bool *occupied;
};

/* A segment may reach beyond its partition; the records outside do not belong to it. */
struct cobble_partition {
    struct cobble_range hashes;
    struct cobble_run *runs; /* Oldest first. */
    size_t run_count;
};

/* How far a version has got in one stream of its source. */
struct cobble_checkpoint {
    const char *stream;
    uint64_t position;
    uint64_t mark; /* The source's name for what is there, to notice if that has been rewritten. */
    struct cobble_slice detail; /* Anything else that its writer needs. */
};

static inline bool cobble_stream_is(const struct cobble_checkpoint *checkpoint, const char *kind) {
    return strncmp(checkpoint->stream, kind, strlen(kind)) == 0;
}

/* The one kind of writer that fills a version, if it has one. It is committed with each batch. */
struct cobble_feed {
    struct cobble_id source; /* Zeros for a version that users load. */
    const char *name;
    uint64_t revision;       /* Of the source's settings. */
    uint64_t waiting;        /* Updates that the writer had yet to deliver when it last reported. */
    uint64_t complete_at_ms; /* The version has every update that was queued before this time. */
    struct cobble_checkpoint *checkpoints; /* Sorted by stream. */
    size_t checkpoint_count;
};

static inline bool cobble_is_fed(const struct cobble_feed *feed) {
    return !cobble_id_equal(feed->source, (struct cobble_id){0});
}

/* NULL if there is none. */
const struct cobble_checkpoint *cobble_feed_find(const struct cobble_feed *feed,
                                                 const char *stream);

struct cobble_version {
    uint64_t number;                     /* From 1; 0 if there is no such version. */
    struct cobble_id made_by;            /* The intent of the writer that began it. */
    struct cobble_partition *partitions; /* In hash order. A node has only some of them. */
    size_t partition_count;
    struct cobble_models models;     /* For pages. */
    struct cobble_feed feed;         /* For pages and tiles. */
    struct cobble_features features; /* For tiles. */
};

/* Proof that a built batch was published, so that publishing it again changes nothing. */
struct cobble_receipt {
    struct cobble_id batch;
    uint64_t built_at_ms;
    uint64_t commit;
    bool replaced;
};

enum cobble_role { COBBLE_LIVE, COBBLE_PREVIOUS, COBBLE_BUILDING, COBBLE_MAX_VERSIONS };

/* Until its first commit a table has no live version, and readers do not see it. */
struct cobble_table {
    const char *name;
    enum cobble_kind kind;
    enum cobble_compression compression;
    unsigned partition_bits;
    unsigned replicas; /* Wanted for each partition, in a cluster. */
    uint64_t commit;
    uint64_t stamp; /* Random for each commit, to tell apart two histories of one number. */
    uint64_t versions_begun;
    struct cobble_version versions[COBBLE_MAX_VERSIONS];
    bool staged; /* The version being built has its bulk. */
    struct cobble_receipt *receipts;
    size_t receipt_count;
    uint64_t receipt_horizon_ms;     /* Batches built up to then may have lost their receipts. */
    enum cobble_precision precision; /* For the pages that are loaded next. */
};

/* Errors: INVALID, with the rule. */
int cobble_table_name_check(struct cobble_slice name, struct cobble_error *err);

/* The number of the first segment that ends at or above `hash`; `segment_count` if none does. */
size_t cobble_run_seek(const struct cobble_run *run, uint64_t hash);

/* The run with only those segments that reach into `hashes`. */
struct cobble_run cobble_run_clip(const struct cobble_run *run, struct cobble_range hashes);

/* False only if the run is known to have no record in `partition`. */
bool cobble_run_may_occupy(const struct cobble_run *run, struct cobble_range partition);

/* NULL if the version has no partition for `hash`. */
struct cobble_partition *cobble_version_find(const struct cobble_version *version, uint64_t hash);

/* Sums over segments. */
struct cobble_totals {
    uint64_t segments, bytes, index_bytes, records, tombstones;
};

/* A segment that reaches beyond `hashes` counts by its overlap. */
void cobble_totals_add(struct cobble_totals *totals, const struct cobble_run *run,
                       struct cobble_range hashes);

/* Adds each segment once and whole, whichever partitions share it. False if memory has run out. */
bool cobble_totals_add_version(struct cobble_totals *totals, const struct cobble_version *version);

/* Appends to `refs` a `struct cobble_segment_ref *` for every segment that the version names. */
void cobble_version_list(const struct cobble_version *version, struct cobble_buffer *refs);
void cobble_table_list(const struct cobble_table *table, struct cobble_buffer *refs);

/* A list made that way, sorted by id; a shared segment appears once for each run that names it. */
struct cobble_ref_list {
    struct cobble_segment_ref **refs;
    size_t count;
};

struct cobble_ref_list cobble_ref_list_sort(struct cobble_buffer *refs);
struct cobble_segment_ref *cobble_ref_list_find(struct cobble_ref_list list, struct cobble_id id);

#endif
