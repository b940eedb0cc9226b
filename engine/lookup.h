/* One key's way through a table: which blocks may hold it, newest first, and what was found. */
#ifndef COBBLE_ENGINE_LOOKUP_H
#define COBBLE_ENGINE_LOOKUP_H

#include "engine/pieces.h"
#include "engine/store.h"
#include "engine/windows.h"
#include "format/wire.h"

/* A block that may hold the key. `segment` is NULL once there are no more. */
struct cobble_place {
    struct cobble_segment *segment;
    uint32_t block;
    uint32_t older_runs;
};

struct cobble_lookup {
    struct cobble_wire_answer result; /* Borrows from the block until the lookup is released. */
    size_t footprint;                 /* The most memory that it will pin. */

    struct cobble_slice key;
    uint64_t hash;
    const struct cobble_partition *partition;
    struct cobble_place place;
    struct cobble_block *block;
    void *made; /* The result's bytes, if they are not the block's. */

    const struct cobble_ask *ask; /* NULL unless the table holds pages. */
    struct cobble_pieces *pieces; /* While the block at `place` is being read in pieces. */
    bool needs_whole_block;       /* Its pieces did not pass. */

    struct cobble_windows *windows; /* While a row of features is still to be made, */
    uint8_t *row;                   /* here, */
    struct cobble_tally *tally;     /* from the records found so far. */

    struct cobble_lookup_group *group; /* Set while it waits for the disk. */
    struct cobble_lookup *next;
};

#define COBBLE_PREFETCH_KEYS 16

/* Planning a key waits for memory several times. This makes those waits overlap for the next
 * `count` keys. */
void cobble_lookups_prefetch(const struct cobble_table *table, struct cobble_cursor keys,
                             size_t count);

/* The same for one key, and only those runs. */
void cobble_runs_prefetch(const struct cobble_run *runs, size_t count, uint64_t hash);

/* Consults the indexes and filters, which are in memory, and holds nothing yet. So a caller can
 * look at `footprint` and decide to leave the key for later. The key, the ask and the view must
 * last until the lookup has its result. */
void cobble_lookup_plan(struct cobble_lookup *lookup, const struct cobble_table *table,
                        const struct cobble_ask *ask, struct cobble_slice key);

/* False only if the run has no record with this hash. */
bool cobble_run_may_hold(const struct cobble_run *run, uint64_t hash);

enum cobble_step { COBBLE_ANSWERED, COBBLE_MOVED_ON, COBBLE_NEEDS_READ };

/* The two halves of a visit to one place. The first pins its block, if that is cached, and starts
 * loading the record; the second searches it. Other work between them hides the wait for memory.
 * Each approach needs its step. A lookup with no place left needs only the step. */
void cobble_lookup_approach(struct cobble_lookup *lookup, struct cobble_cache *cache);
enum cobble_step cobble_lookup_step(struct cobble_lookup *lookup, struct cobble_cache *cache);

/* Goes as far as the cache allows. Returns true when the lookup has its result, and false when
 * its span must be read. */
bool cobble_lookup_advance(struct cobble_lookup *lookup, struct cobble_cache *cache);

struct cobble_span cobble_lookup_span(const struct cobble_lookup *lookup);

/* Checks `block`, into which the span has been read, caches it, and then advances. */
bool cobble_lookup_resume(struct cobble_lookup *lookup, struct cobble_cache *cache);

/* Makes the error the lookup's result. */
void cobble_lookup_fail(struct cobble_lookup *lookup, const struct cobble_error *err);

/* Any thread may call it, even after the view is gone. */
void cobble_lookup_release(struct cobble_lookup *lookup);

/* An error whose message is a string literal. */
#define COBBLE_FIXED_ANSWER(code, text) \
    ((struct cobble_wire_answer){{code, {text, sizeof(text) - 1}, 0}, COBBLE_PLAIN})

#endif
