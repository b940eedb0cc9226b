/* Every way in which a table can change, apart from where it is kept. Each takes its memory from
 * `arena`, and on an error may leave the table half changed, to be thrown away. */
#ifndef COBBLE_META_EDIT_H
#define COBBLE_META_EDIT_H

#include "meta/deletions.h"
#include "meta/feed.h"

#define COBBLE_MAX_RECEIPTS 10000

struct cobble_commit {
    struct cobble_run run;
    struct cobble_run deletes; /* The run's tombstones alone, for the version kept for rollback. */
    struct cobble_id intent;
    const struct cobble_receipt *receipts; /* Only `batch` and `built_at_ms` are read. */
    size_t receipt_count;
    const struct cobble_models *models;     /* That its pages have; may be NULL. */
    const struct cobble_delivery *delivery; /* NULL unless the table is fed. */
    struct cobble_deleted deleted;          /* The keys of `deletes`, for tiles. */
};

/* Adds a batch to the live version, making one if there is none, and to any being built.
 * Errors: those of cobble_feed_admit() and cobble_models_join(). */
int cobble_table_commit(struct cobble_arena *arena, struct cobble_table *table,
                        const struct cobble_commit *commit, struct cobble_error *err);

/* A rebuild has three steps, of which only the last is a commit. From the first on, the new version
 * gets every batch that the live one does. The second puts the rebuild's own run below those.
 * Errors: CONFLICT from the first while another rebuild runs; INVALID from the others if this one
 * has been aborted. */
int cobble_rebuild_begin(struct cobble_arena *arena, struct cobble_table *table,
                         const struct cobble_commit *commit, struct cobble_error *err);
int cobble_rebuild_stage(struct cobble_arena *arena, struct cobble_table *table,
                         const struct cobble_commit *commit, struct cobble_error *err);
int cobble_rebuild_go_live(struct cobble_arena *arena, struct cobble_table *table,
                           const struct cobble_commit *commit, struct cobble_error *err);
void cobble_rebuild_abort(struct cobble_table *table);

/* A commit that divides each partition of every version. The parts share its segments. */
int cobble_table_split(struct cobble_arena *arena, struct cobble_table *table, unsigned bits,
                       struct cobble_error *err);

/* Drops the live version for the one before it. */
int cobble_table_rollback(struct cobble_arena *arena, struct cobble_table *table,
                          struct cobble_error *err);

/* Sets `*receipt` to the batch's latest, or to NULL if it was never published.
 * Errors: INVALID if it is too old to tell. */
int cobble_table_find_receipt(const struct cobble_table *table, const struct cobble_receipt *batch,
                              const struct cobble_receipt **receipt, struct cobble_error *err);

/* Adjacent runs of one partition, named by the commits that they cover. */
struct cobble_run_span {
    uint64_t version;
    struct cobble_range partition;
    uint64_t first_commit, last_commit;
};

/* Finds the span's runs. NULL if another writer has dropped or regrouped them. */
struct cobble_partition *cobble_table_find_span(const struct cobble_table *table,
                                                struct cobble_run_span span, size_t *first,
                                                size_t *count);

/* The CONFLICT that this means for a merge. */
#define cobble_fail_span_gone(err) \
    cobble_fail(err, COBBLE_CONFLICT, "another writer replaced the runs being merged")

/* Puts `merged` in the place of the span's runs. This is not a commit: no answer changes.
 * Errors: CONFLICT. */
int cobble_table_replace_runs(struct cobble_table *table, struct cobble_run_span span,
                              struct cobble_run merged, struct cobble_error *err);

#endif
