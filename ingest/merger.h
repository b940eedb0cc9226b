/* Replaces adjacent runs by one. No answer changes, and a merge that fails changes nothing. */
#ifndef COBBLE_INGEST_MERGER_H
#define COBBLE_INGEST_MERGER_H

#include "base/log.h"
#include "ingest/run_writer.h"
#include "meta/catalogue.h"
#include "meta/edit.h"

struct cobble_merger {
    struct cobble_catalogue *catalogue;
    const char *table;
    struct cobble_resources resources;
    struct cobble_log *log; /* Told when it has long been waiting for another. May be NULL. */
};

/* Merges these runs whatever the policy says, so that a test can try any span and any race.
 * Errors: CONFLICT if another writer has dropped or regrouped the runs, or is merging them. */
int cobble_merge_span(const struct cobble_merger *merger, struct cobble_run_span span,
                      struct cobble_error *err);

/* Merges until the policy is content with every kept version. With `fully`, until each partition
 * is one run with no tombstones. Sets `*commit` to the table's.
 * Without `fully` it leaves the work to another who is merging the table, unless in a directory
 * some partition has too many runs. Then it waits, which keeps its writer from adding more. */
int cobble_merge_table(const struct cobble_merger *merger, bool fully, uint64_t *commit,
                       struct cobble_error *err);

/* The same, but stops after `limit` updates of the table, and says how many it made. */
int cobble_merge_some(const struct cobble_merger *merger, bool fully, size_t limit, size_t *merged,
                      uint64_t *commit, struct cobble_error *err);

#endif
