#include "ingest/load.h"

#include "ingest/batch.h"
#include "ingest/run_merge.h"
#include "ingest/transaction.h"

#include <stdlib.h>

int cobble_load(const struct cobble_load *load, struct cobble_rows *rows,
                struct cobble_load_result *result, struct cobble_error *err) {
    *result = (struct cobble_load_result){0};
    struct cobble_transaction transaction;
    int rc = cobble_transaction_begin(&transaction, load, NULL, err);
    if (!rc) rc = cobble_transaction_start(&transaction, err);
    if (!rc)
        rc = cobble_sort(&transaction.output, rows, &transaction.commit.run, &result->counts, err);
    if (!rc) rc = cobble_transaction_commit(&transaction, result, err);
    cobble_transaction_end(&transaction);
    return rc;
}

struct publication {
    const char *const *directories;
    struct cobble_batch *batches;
    size_t count;
};

static bool has_batch(const struct cobble_receipt *first, const struct cobble_receipt *end,
                      struct cobble_id batch) {
    while (first < end && !cobble_id_equal(first->batch, batch)) first++;
    return first < end;
}

/* The latest replace that committed all the batches, or 0. A commit's receipts lie together. */
static uint64_t find_replace(const struct cobble_table *table,
                             const struct publication *publication) {
    for (size_t end = table->receipt_count, first = end; end > 0; end = first) {
        const struct cobble_receipt *receipts = table->receipts, *last = &receipts[end - 1];
        while (first > 0 && receipts[first - 1].commit == last->commit) first--;

        bool all = last->replaced;
        for (size_t i = 0; all && i < publication->count; i++)
            all = has_batch(&receipts[first], last + 1, publication->batches[i].id);
        if (all) return last->commit;
    }
    return 0;
}

/* A replace needs all its batches, so it is a repeat only if one replace has committed them all.
 * Otherwise each batch stands alone. Leaves the others in `sources`, and in the commit's receipts
 * and models. */
static int skip_published(struct cobble_transaction *transaction,
                          const struct publication *publication, struct cobble_run_source *sources,
                          struct cobble_receipt *receipts, struct cobble_load_result *result,
                          struct cobble_error *err) {
    bool replace = transaction->load->replace;
    if (replace && (result->commit = find_replace(transaction->table, publication))) {
        result->batches_skipped = publication->count;
        return COBBLE_OK;
    }

    size_t kept = 0;
    for (size_t i = 0; i < publication->count; i++) {
        const struct cobble_batch *batch = &publication->batches[i];
        const struct cobble_receipt *found;
        receipts[kept] = (struct cobble_receipt){batch->id, batch->built_at_ms};
        if (cobble_table_find_receipt(transaction->table, &receipts[kept], &found, err))
            return cobble_wrap(err, "\"%s\"", publication->directories[i]);

        if (found) result->commit = cobble_max(result->commit, found->commit);
        if (found && !replace) continue;
        if (cobble_models_join(transaction->output.models, &batch->models, err))
            return cobble_wrap(err, "\"%s\"", publication->directories[i]);
        sources[kept++] = (struct cobble_run_source){&batch->run, publication->directories[i]};
    }
    transaction->commit.receipts = receipts;
    transaction->commit.receipt_count = kept;
    result->batches_skipped = publication->count - kept;
    return COBBLE_OK;
}

/* The replace that this one waited for may have had the same batches. No other can follow now. */
static int skip_if_overtaken(const struct cobble_load *load, const struct publication *publication,
                             struct cobble_load_result *result, struct cobble_error *err) {
    struct cobble_manifest manifest;
    struct cobble_table *table;
    int rc = cobble_catalogue_read(load->catalogue, load->table, true, &manifest, &table, err);
    if (!rc && (result->commit = find_replace(table, publication)))
        result->batches_skipped = publication->count;
    cobble_arena_free(&manifest.arena);
    return rc;
}

static int publish_once(struct cobble_transaction *transaction,
                        const struct publication *publication, struct cobble_load_result *result,
                        struct cobble_error *err) {
    struct cobble_output *output = &transaction->output;
    size_t count = publication->count;
    struct cobble_run_source *sources = cobble_arena_alloc(output->arena, count, sizeof *sources);
    struct cobble_receipt *receipts = cobble_arena_alloc(output->arena, count, sizeof *receipts);
    if (!sources || !receipts) return cobble_fail_memory(err);
    int rc = skip_published(transaction, publication, sources, receipts, result, err);
    if (rc || result->batches_skipped == count) return rc;

    if (!transaction->table->commit) {
        output->compression = publication->batches[0].compression;
        output->precision = publication->batches[0].precision;
    }
    rc = cobble_transaction_start(transaction, err);
    if (!rc && transaction->building)
        rc = skip_if_overtaken(transaction->load, publication, result, err);
    if (rc || result->batches_skipped == count) return rc;

    struct cobble_run_merge merge = {sources, transaction->commit.receipt_count, COBBLE_ALL_HASHES,
                                     COBBLE_KEEP_ALL, "copying"};
    rc = cobble_runs_merge(output, &merge, &transaction->commit.run, err);
    if (!rc) rc = cobble_transaction_commit(transaction, result, err);
    result->counts =
        (struct cobble_sort_counts){result->written.records + merge.superseded, merge.superseded};
    return rc;
}

int cobble_publish(const struct cobble_load *load, const char *const *directories, size_t count,
                   struct cobble_load_result *result, struct cobble_error *err) {
    if (count > COBBLE_MAX_RECEIPTS)
        return cobble_fail(err, COBBLE_LIMIT, "%zu batches are over the limit of %d a commit",
                           count, COBBLE_MAX_RECEIPTS);
    struct publication publication = {directories, calloc(count, sizeof(struct cobble_batch)),
                                      count};
    if (!publication.batches) return cobble_fail_memory(err);

    int rc = COBBLE_OK;
    struct cobble_fs *fs = cobble_catalogue_env(load->catalogue)->fs;
    const struct cobble_batch *batches = publication.batches;
    for (size_t i = 0; !rc && i < count; i++) {
        rc = cobble_batch_read(fs, directories[i], &publication.batches[i], err);
        if (!rc && batches[i].kind != batches[0].kind)
            rc = cobble_fail(err, COBBLE_INVALID, "\"%s\" holds %s, but \"%s\" holds %s",
                             directories[i], cobble_kind_name(batches[i].kind), directories[0],
                             cobble_kind_name(batches[0].kind));
    }
    struct cobble_load of_kind = *load;
    of_kind.kind = batches[0].kind;

    for (bool again = !rc; again; again = rc == COBBLE_CONFLICT) {
        *result = (struct cobble_load_result){0};
        struct cobble_transaction transaction;
        rc = cobble_transaction_begin(&transaction, &of_kind, NULL, err);
        if (!rc) rc = publish_once(&transaction, &publication, result, err);
        cobble_transaction_end(&transaction);
    }

    for (size_t i = 0; i < count; i++) cobble_arena_free(&publication.batches[i].arena);
    free(publication.batches);
    return rc;
}
