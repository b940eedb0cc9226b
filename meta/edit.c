#include "meta/edit.h"

#include "meta/tiling.h"

/* Gives each partition the segments that reach into it. Commit 0 goes below every other run.
 * The one segment of a few keys reaches over nearly all, so those that have none of its keys are
 * left out: each would otherwise have a run to store, to fetch and to merge. */
static int add_run(struct cobble_arena *arena, struct cobble_version *version,
                   struct cobble_run run, uint64_t commit, struct cobble_error *err) {
    run.first_commit = run.last_commit = commit;
    for (size_t p = 0; p < version->partition_count; p++) {
        struct cobble_partition *partition = &version->partitions[p];
        struct cobble_run part = cobble_run_clip(&run, partition->hashes);
        if (!part.segment_count || !cobble_run_may_occupy(&run, partition->hashes)) continue;

        struct cobble_slice old = {partition->runs, partition->run_count * sizeof run};
        struct cobble_run *runs = cobble_arena_alloc(arena, partition->run_count + 1, sizeof run);
        if (!runs) return cobble_fail_memory(err);
        cobble_slice_copy(commit ? runs : runs + 1, old);
        runs[commit ? partition->run_count : 0] = part;
        partition->runs = runs;
        partition->run_count++;
    }
    return COBBLE_OK;
}

static int add_version(struct cobble_arena *arena, struct cobble_table *table,
                       enum cobble_role role, struct cobble_id intent, struct cobble_error *err) {
    size_t count = (size_t)1 << table->partition_bits;
    struct cobble_partition *partitions = cobble_arena_alloc(arena, count, sizeof *partitions);
    if (!partitions) return cobble_fail_memory(err);
    for (size_t p = 0; p < count; p++)
        partitions[p].hashes = cobble_partition_hashes(p, table->partition_bits);
    table->versions[role] =
        (struct cobble_version){++table->versions_begun, intent, partitions, count};
    return COBBLE_OK;
}

/* Forgetting the earliest built first means that a builder with a fast clock cannot drag the
 * horizon into the future. */
static void forget_a_receipt(struct cobble_table *table) {
    struct cobble_receipt *earliest = table->receipts, *end = earliest + table->receipt_count--;
    for (struct cobble_receipt *receipt = earliest; receipt < end; receipt++)
        if (receipt->built_at_ms < earliest->built_at_ms) earliest = receipt;
    table->receipt_horizon_ms = cobble_max(table->receipt_horizon_ms, earliest->built_at_ms);
    memmove(earliest, earliest + 1, (size_t)(end - earliest - 1) * sizeof *earliest);
}

static int add_receipts(struct cobble_arena *arena, struct cobble_table *table,
                        const struct cobble_commit *commit, bool replaced,
                        struct cobble_error *err) {
    size_t size = sizeof *table->receipts;
    struct cobble_slice old = {table->receipts, table->receipt_count * size};
    if (!(table->receipts = cobble_arena_copy(arena, old, commit->receipt_count * size)))
        return cobble_fail_memory(err);

    for (size_t i = 0; i < commit->receipt_count; i++) {
        const struct cobble_receipt *batch = &commit->receipts[i];
        table->receipts[table->receipt_count++] =
            (struct cobble_receipt){batch->batch, batch->built_at_ms, table->commit, replaced};
    }
    while (table->receipt_count > COBBLE_MAX_RECEIPTS) forget_a_receipt(table);
    return COBBLE_OK;
}

static bool is_tiling(const struct cobble_commit *commit) {
    return commit->delivery && commit->delivery->tiling;
}

static int add_values(struct cobble_arena *arena, struct cobble_version *version,
                      const struct cobble_commit *commit, uint64_t number,
                      struct cobble_error *err) {
    if (!version->number) return COBBLE_OK;
    int rc = add_run(arena, version, commit->run, number, err);
    if (!rc && is_tiling(commit))
        return cobble_tiling_advance(arena, version, commit->delivery, err);
    if (!rc && commit->delivery)
        return cobble_feed_advance(arena, version, commit->delivery, number == 0, err);
    return rc || !commit->models ? rc : cobble_models_join(&version->models, commit->models, err);
}

static int lower_fences(struct cobble_arena *arena, struct cobble_table *table,
                        const struct cobble_commit *commit, struct cobble_error *err) {
    int rc = COBBLE_OK;
    for (size_t i = 0; !rc && is_tiling(commit) && i < commit->delivery->tiling->shortfall_count;
         i++)
        rc = cobble_deletions_lower(arena, table, &commit->delivery->tiling->shortfalls[i], err);
    return rc;
}

int cobble_table_commit(struct cobble_arena *arena, struct cobble_table *table,
                        const struct cobble_commit *commit, struct cobble_error *err) {
    struct cobble_version *versions = table->versions;
    int rc = cobble_feed_admit(table, commit->delivery, err);
    if (!rc && table->commit++ == 0)
        rc = add_version(arena, table, COBBLE_LIVE, commit->intent, err);
    if (!rc) rc = lower_fences(arena, table, commit, err);
    if (!rc) rc = add_values(arena, &versions[COBBLE_LIVE], commit, table->commit, err);
    /* Tiles suit only the definitions that they were made for. A rebuild reads its own events. */
    if (!rc && !is_tiling(commit))
        rc = add_values(arena, &versions[COBBLE_BUILDING], commit, table->commit, err);
    if (!rc) rc = add_run(arena, &versions[COBBLE_PREVIOUS], commit->deletes, table->commit, err);
    if (!rc && table->kind == COBBLE_KIND_TILES && commit->deletes.segment_count)
        rc = cobble_deletions_note(arena, table, commit->deleted, err);
    return rc ? rc : add_receipts(arena, table, commit, false, err);
}

int cobble_rebuild_begin(struct cobble_arena *arena, struct cobble_table *table,
                         const struct cobble_commit *commit, struct cobble_error *err) {
    if (table->versions[COBBLE_BUILDING].number)
        return cobble_fail(err, COBBLE_CONFLICT,
                           "another --replace of table \"%s\" is running; if it has died, `cobble "
                           "abort` ends the wait",
                           table->name);
    int rc = commit->delivery ? COBBLE_OK : cobble_feed_admit(table, NULL, err);
    if (!rc) rc = add_version(arena, table, COBBLE_BUILDING, commit->intent, err);
    if (!rc && commit->delivery)
        table->versions[COBBLE_BUILDING].feed =
            (struct cobble_feed){commit->delivery->feed.source, commit->delivery->feed.name};
    return rc;
}

static int check_not_aborted(const struct cobble_table *table, struct cobble_id intent,
                             struct cobble_error *err) {
    const struct cobble_version *building = &table->versions[COBBLE_BUILDING];
    if (building->number && cobble_id_equal(building->made_by, intent)) return COBBLE_OK;
    return cobble_fail(
        err, COBBLE_INVALID,
        "the new version of table \"%s\" was aborted, by `cobble abort` or because this "
        "command fell silent for too long; the table is as it was",
        table->name);
}

int cobble_rebuild_stage(struct cobble_arena *arena, struct cobble_table *table,
                         const struct cobble_commit *commit, struct cobble_error *err) {
    int rc = check_not_aborted(table, commit->intent, err);
    if (rc) return rc;
    table->staged = true;
    return add_values(arena, &table->versions[COBBLE_BUILDING], commit, 0, err);
}

int cobble_rebuild_go_live(struct cobble_arena *arena, struct cobble_table *table,
                           const struct cobble_commit *commit, struct cobble_error *err) {
    int rc = check_not_aborted(table, commit->intent, err);
    if (!rc && is_tiling(commit)) rc = cobble_tiling_check_caught_up(table, commit->delivery, err);
    if (!rc) rc = cobble_deletions_inherit(arena, table, COBBLE_BUILDING, err);
    if (!rc) rc = lower_fences(arena, table, commit, err);
    if (rc) return rc;
    COBBLE_ASSERT(table->staged);
    if (is_tiling(commit)) cobble_deletions_forget(&table->versions[COBBLE_BUILDING]);
    table->commit++;
    table->versions[COBBLE_PREVIOUS] = table->versions[COBBLE_LIVE];
    table->versions[COBBLE_LIVE] = table->versions[COBBLE_BUILDING];
    cobble_rebuild_abort(table);
    /* A page that the rebuild found taken down may have come back to the old version since. The
     * delete hides that too, so the version can no longer claim to have had it. */
    if (commit->delivery && commit->deletes.segment_count)
        cobble_checkpoints_rewind(&table->versions[COBBLE_PREVIOUS].feed,
                                  &commit->delivery->trimmed);
    rc = add_run(arena, &table->versions[COBBLE_PREVIOUS], commit->deletes, table->commit, err);
    return rc ? rc : add_receipts(arena, table, commit, true, err);
}

void cobble_rebuild_abort(struct cobble_table *table) {
    table->versions[COBBLE_BUILDING] = (struct cobble_version){0};
    table->staged = false;
}

static int split_version(struct cobble_arena *arena, struct cobble_version *version, unsigned bits,
                         struct cobble_error *err) {
    size_t count = (size_t)1 << bits;
    struct cobble_partition *parts = cobble_arena_alloc(arena, count, sizeof *parts);
    if (!parts) return cobble_fail_memory(err);
    for (size_t p = 0; p < count; p++) {
        struct cobble_partition *part = &parts[p];
        part->hashes = cobble_partition_hashes(p, bits);
        const struct cobble_partition *whole = cobble_version_find(version, part->hashes.first);
        part->run_count = whole ? whole->run_count : 0;
        if (!(part->runs = cobble_arena_alloc(arena, part->run_count, sizeof *part->runs)))
            return cobble_fail_memory(err);
        for (size_t r = 0; r < part->run_count; r++)
            part->runs[r] = cobble_run_clip(&whole->runs[r], part->hashes);
    }
    version->partitions = parts;
    version->partition_count = count;
    return COBBLE_OK;
}

int cobble_table_split(struct cobble_arena *arena, struct cobble_table *table, unsigned bits,
                       struct cobble_error *err) {
    if (bits <= table->partition_bits || bits > COBBLE_MAX_PARTITION_BITS)
        return cobble_fail(err, COBBLE_INVALID,
                           "table \"%s\" has %u partitions; a split makes more, up to %d",
                           table->name, 1U << table->partition_bits, COBBLE_MAX_PARTITIONS);
    int rc = COBBLE_OK;
    for (size_t v = 0; !rc && v < COBBLE_MAX_VERSIONS; v++)
        if (table->versions[v].number) rc = split_version(arena, &table->versions[v], bits, err);
    table->partition_bits = bits;
    table->commit++;
    return rc;
}

int cobble_table_rollback(struct cobble_arena *arena, struct cobble_table *table,
                          struct cobble_error *err) {
    if (!table->versions[COBBLE_PREVIOUS].number)
        return cobble_fail(err, COBBLE_INVALID,
                           "table \"%s\" has no earlier version to return to; one is kept by each "
                           "--replace and used up by a rollback",
                           table->name);
    int rc = cobble_deletions_inherit(arena, table, COBBLE_PREVIOUS, err);
    if (rc) return rc;
    table->versions[COBBLE_LIVE] = table->versions[COBBLE_PREVIOUS];
    table->versions[COBBLE_PREVIOUS] = (struct cobble_version){0};
    table->commit++;
    return COBBLE_OK;
}

int cobble_table_find_receipt(const struct cobble_table *table, const struct cobble_receipt *batch,
                              const struct cobble_receipt **receipt, struct cobble_error *err) {
    for (size_t i = table->receipt_count; i-- > 0;) {
        *receipt = &table->receipts[i];
        if (cobble_id_equal((*receipt)->batch, batch->batch)) return COBBLE_OK;
    }
    *receipt = NULL;
    if (batch->built_at_ms > table->receipt_horizon_ms) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID,
                       "it is older than the last %d batches of table \"%s\", so it may have been "
                       "published already; build it again",
                       COBBLE_MAX_RECEIPTS, table->name);
}

struct cobble_partition *cobble_table_find_span(const struct cobble_table *table,
                                                struct cobble_run_span span, size_t *first,
                                                size_t *count) {
    struct cobble_partition *partition = NULL;
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++)
        if (table->versions[v].number == span.version)
            partition = cobble_version_find(&table->versions[v], span.partition.first);
    if (!partition || partition->hashes.first != span.partition.first ||
        partition->hashes.last != span.partition.last)
        return NULL;

    const struct cobble_run *runs = partition->runs;
    size_t start = 0, last;
    while (start < partition->run_count && runs[start].first_commit != span.first_commit) start++;
    for (last = start; last < partition->run_count; last++)
        if (runs[last].last_commit == span.last_commit) break;
    *first = start;
    *count = last + 1 - start;
    return last < partition->run_count ? partition : NULL;
}

int cobble_table_replace_runs(struct cobble_table *table, struct cobble_run_span span,
                              struct cobble_run merged, struct cobble_error *err) {
    size_t first, count;
    struct cobble_partition *partition = cobble_table_find_span(table, span, &first, &count);
    if (!partition) return cobble_fail_span_gone(err);

    size_t newer = partition->run_count - first - count;
    merged.first_commit = span.first_commit;
    merged.last_commit = span.last_commit;
    partition->runs[first] = merged;
    memmove(partition->runs + first + 1, partition->runs + first + count, newer * sizeof merged);
    partition->run_count = first + 1 + newer;
    return COBBLE_OK;
}
