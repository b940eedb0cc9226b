#include "ingest/transaction.h"

#include "ingest/key_schema.h"
#include "ingest/run_merge.h"

#include <unistd.h>

enum { REBUILD_POLL_US = 100000 };

static int apply_settings(const struct cobble_transaction *transaction, struct cobble_table *table,
                          struct cobble_error *err) {
    const struct cobble_load *load = transaction->load;
    bool is_new = !table->commit && !table->versions[COBBLE_BUILDING].number;
    if (is_new) table->kind = transaction->output.kind;
    if (table->kind != transaction->output.kind)
        return cobble_fail(
            err, COBBLE_INVALID, "table \"%s\" holds %s, not %s; another kind needs another table",
            table->name, cobble_kind_name(table->kind), cobble_kind_name(transaction->output.kind));
    if (is_new || load->set_precision) table->precision = transaction->output.precision;
    if (is_new || load->set_compression) table->compression = transaction->output.compression;
    if (load->replicas) table->replicas = load->replicas;
    if (is_new && load->partitions)
        table->partition_bits = (unsigned)__builtin_ctz(load->partitions);
    if (!load->partitions || load->partitions == 1U << table->partition_bits) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID,
                       "table \"%s\" already has %u partitions; `cobble split` makes more",
                       table->name, 1U << table->partition_bits);
}

int cobble_transaction_begin(struct cobble_transaction *transaction, const struct cobble_load *load,
                             const struct cobble_delivery *delivery, struct cobble_error *err) {
    *transaction = (struct cobble_transaction){
        .load = load, .commit = {.models = &transaction->models, .delivery = delivery}};
    int rc = cobble_catalogue_read(load->catalogue, load->table, load->create,
                                   &transaction->manifest, &transaction->table, err);
    if (rc) return rc;

    /* A table with no commit may have the settings of a first --replace that was killed, so start
     * from the defaults. They are checked again at the commit. */
    if (!transaction->table->commit) {
        cobble_rebuild_abort(transaction->table);
        transaction->table->compression = COBBLE_COMPRESSION_NONE;
        transaction->table->precision = COBBLE_F32;
        if (load->create) transaction->table->kind = COBBLE_KIND_BYTES;
    }
    if (!delivery && (rc = cobble_feed_admit(transaction->table, NULL, err))) return rc;

    transaction->output = (struct cobble_output){
        .env = cobble_catalogue_env(load->catalogue),
        .resources = load->resources,
        .directory = transaction->intent.directory.text,
        .arena = &transaction->manifest.arena,
        .kind = load->kind ? load->kind : transaction->table->kind,
        .compression = load->set_compression ? load->compression : transaction->table->compression,
        .smallest_cut = COBBLE_SMALLEST_CUT,
        .scratch =
            cobble_catalogue_is_cluster(load->catalogue), /* The upload makes them durable. */
        .precision = load->set_precision ? load->precision : transaction->table->precision,
        .models = &transaction->models,
        .table_models = load->replace ? NULL : &transaction->table->versions[COBBLE_LIVE].models,
    };
    if ((rc = apply_settings(transaction, transaction->table, err))) return rc;
    transaction->output.partition_bits = transaction->table->partition_bits;
    transaction->output.entity_columns =
        transaction->table->versions[COBBLE_LIVE].features.entity_count;
    return cobble_intent_begin(load->catalogue, &transaction->intent, err);
}

static int update(struct cobble_transaction *transaction,
                  int (*edit)(void *, struct cobble_arena *, struct cobble_table *,
                              struct cobble_error *),
                  uint64_t *commit, struct cobble_error *err) {
    const struct cobble_load *load = transaction->load;
    struct cobble_update update = {load->table, load->create, &transaction->intent, edit,
                                   transaction};
    transaction->commit.intent = transaction->intent.id;
    return cobble_catalogue_update(load->catalogue, &update, commit, err);
}

/* Only a version that has been begun gets the table's commits, so those made during a wait would be
 * undone by rows that are older. The going live of the awaited version is meant to be, unless it
 * brings features. Lorry loses nothing, as it reads its pages from Pillar after the wait. */
static bool has_missed_writes(const struct cobble_transaction *transaction,
                              const struct cobble_table *table) {
    const struct cobble_delivery *delivery = transaction->commit.delivery;
    if (!transaction->has_waited || (delivery && !delivery->tiling)) return false;
    bool went_live = !delivery && transaction->awaited &&
                     table->versions[COBBLE_LIVE].number == transaction->awaited;
    return table->commit != transaction->table->commit + went_live;
}

static int begin_rebuild(void *context, struct cobble_arena *arena, struct cobble_table *table,
                         struct cobble_error *err) {
    struct cobble_transaction *transaction = context;
    if (has_missed_writes(transaction, table))
        return cobble_fail(
            err, COBBLE_INVALID,
            "table \"%s\" was written to, or replaced twice, while this --replace waited to begin, "
            "and going on could undo that; it has changed nothing. Run it again, with input that "
            "allows for those writes, once no other --replace is running",
            table->name);
    if (!transaction->awaited) transaction->awaited = table->versions[COBBLE_BUILDING].number;

    int rc = table->commit ? COBBLE_OK : apply_settings(transaction, table, err);
    if (!rc) rc = cobble_rebuild_begin(arena, table, &transaction->commit, err);
    if (!rc) transaction->building = table->versions[COBBLE_BUILDING].number;
    return rc;
}

static int abort_rebuild(void *context, struct cobble_arena *arena, struct cobble_table *table,
                         struct cobble_error *err) {
    (void)arena, (void)err;
    const struct cobble_transaction *transaction = context;
    if (cobble_id_equal(table->versions[COBBLE_BUILDING].made_by, transaction->intent.id))
        cobble_rebuild_abort(table);
    return COBBLE_OK;
}

/* After a CONFLICT, which may be the old intent's having been collected. */
static int renew_intent(struct cobble_transaction *transaction, struct cobble_intent *old,
                        struct cobble_error *err) {
    *old = transaction->intent;
    return cobble_intent_begin(transaction->load->catalogue, &transaction->intent, err);
}

int cobble_transaction_start(struct cobble_transaction *transaction, struct cobble_error *err) {
    if (!transaction->load->replace) return COBBLE_OK;
    for (;; transaction->has_waited = true) {
        uint64_t commit;
        int rc = update(transaction, begin_rebuild, &commit, err);
        if (rc != COBBLE_CONFLICT) return rc;
        if (!transaction->has_waited)
            cobble_log(transaction->load->log, "waiting: %s", err->message);
        usleep(REBUILD_POLL_US);

        struct cobble_intent old;
        rc = renew_intent(transaction, &old, err);
        cobble_intent_end(&old);
        if (rc) return rc;
    }
}

void cobble_transaction_end(struct cobble_transaction *transaction) {
    if (transaction->building) { /* If this fails, the table's next update sees to it. */
        const struct cobble_load *load = transaction->load;
        struct cobble_update abort = {load->table, false, NULL, abort_rebuild, transaction};
        struct cobble_error ignored;
        uint64_t commit;
        cobble_catalogue_update(load->catalogue, &abort, &commit, &ignored);
    }
    cobble_intent_end(&transaction->intent);
    cobble_arena_free(&transaction->manifest.arena);
}

static int copy_run(struct cobble_transaction *transaction, const char *directory,
                    enum cobble_merge_keeps keeps, struct cobble_run *copy,
                    struct cobble_error *err) {
    struct cobble_run original = transaction->commit.run;
    struct cobble_run_source source = {&original, directory};
    struct cobble_run_merge merge = {&source, 1, COBBLE_ALL_HASHES, keeps};
    return cobble_runs_merge(&transaction->output, &merge, copy, err);
}

/* Needed even if the table has one version now, because it may have two by the commit. */
static int extract_deletes(struct cobble_transaction *transaction, struct cobble_totals totals,
                           struct cobble_error *err) {
    struct cobble_commit *commit = &transaction->commit;
    if (transaction->gathered) return COBBLE_OK;
    if (transaction->deleted_before.segment_count) {
        const char *directory = transaction->output.directory;
        struct cobble_run_source sources[] = {{&commit->run, directory},
                                              {&transaction->deleted_before, directory}};
        struct cobble_run_merge merge = {sources, 2, COBBLE_ALL_HASHES, COBBLE_KEEP_TOMBSTONES};
        return cobble_runs_merge(&transaction->output, &merge, &commit->deletes, err);
    }
    if (totals.tombstones == 0) return COBBLE_OK;
    if (totals.tombstones == totals.records && !transaction->building) {
        commit->deletes = commit->run;
        return COBBLE_OK;
    }
    return copy_run(transaction, transaction->output.directory, COBBLE_KEEP_TOMBSTONES,
                    &commit->deletes, err);
}

static int list_entity(void *context, const struct cobble_record *record,
                       struct cobble_error *err) {
    (void)err;
    uint64_t **next = context;
    *(*next)++ = record->hash;
    return COBBLE_OK;
}

/* For a version of tiles that is behind in Kafka. A batch of tiles that deletes does nothing else.
 */
static int list_deleted(struct cobble_transaction *transaction, struct cobble_totals totals,
                        struct cobble_error *err) {
    const struct cobble_output *output = &transaction->output;
    if (output->kind != COBBLE_KIND_TILES || transaction->gathered || !totals.tombstones ||
        totals.records > COBBLE_MOST_DELETION_NOTES)
        return COBBLE_OK;
    uint64_t *next = cobble_arena_alloc(output->arena, totals.records, sizeof *next);
    if (!next) return cobble_fail_memory(err);
    transaction->commit.deleted = (struct cobble_deleted){next, totals.records};
    struct cobble_run_source source = {&transaction->commit.run, output->directory};
    struct cobble_scan scan = {output->env->fs, &source, 1, COBBLE_ALL_HASHES, list_entity, &next};
    return cobble_scan_runs(&scan, err);
}

static int commit_batch(void *context, struct cobble_arena *arena, struct cobble_table *table,
                        struct cobble_error *err) {
    struct cobble_transaction *transaction = context;
    const struct cobble_commit *commit = &transaction->commit;
    for (size_t i = 0; !transaction->building && i < commit->receipt_count; i++) {
        const struct cobble_receipt *receipt;
        int rc = cobble_table_find_receipt(table, &commit->receipts[i], &receipt, err);
        if (rc) return rc;
        if ((transaction->overtaken = receipt && receipt->commit > transaction->table->commit))
            return cobble_fail(err, COBBLE_CONFLICT, "another writer published the same batch");
    }
    int rc = apply_settings(transaction, table, err);
    if (rc) return rc;
    if (transaction->building) return cobble_rebuild_go_live(arena, table, commit, err);
    rc = cobble_table_commit(arena, table, commit, err);
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++)
        transaction->lacks_notes[v] = commit->deletes.segment_count &&
                                      cobble_deletions_are_incomplete(&table->versions[v].feed);
    return rc;
}

static int stage(void *context, struct cobble_arena *arena, struct cobble_table *table,
                 struct cobble_error *err) {
    return cobble_rebuild_stage(arena, table, &((struct cobble_transaction *)context)->commit, err);
}

static int commit_version(struct cobble_transaction *transaction, bool has_schema,
                          struct cobble_load_result *result, struct cobble_error *err) {
    const struct cobble_load *load = transaction->load;
    if (!load->force && result->written.records - has_schema == result->written.tombstones)
        return cobble_fail(err, COBBLE_INVALID,
                           "the input has no values, so --replace would leave table \"%s\" empty; "
                           "if that is intended, add --force",
                           load->table);

    int rc = extract_deletes(transaction, result->written, err);
    if (!rc) rc = update(transaction, stage, &result->commit, err);
    if (!rc)
        rc = cobble_catalogue_await(load->catalogue, load->table, 0, transaction->building, err);
    if (!rc) rc = update(transaction, commit_batch, &result->commit, err);
    if (!rc) transaction->building = 0;

    /* It cannot be done again as it was, since it has missed the deletes made meanwhile. */
    if (rc == COBBLE_CONFLICT) {
        err->code = COBBLE_INVALID;
        rc = cobble_wrap(err, "the new version of table \"%s\" was aborted", load->table);
    }
    return rc;
}

static void log_lack_of_notes(const struct cobble_transaction *transaction) {
    static const char *const names[COBBLE_MAX_VERSIONS] = {
        [COBBLE_LIVE] = "live version",
        [COBBLE_PREVIOUS] = "version kept for rollback",
        [COBBLE_BUILDING] = "version being built"};
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++)
        if (transaction->lacks_notes[v])
            cobble_log(transaction->load->log,
                       "the %s is behind in Kafka, and could not note every delete; a tiler on it "
                       "will stop rather than bring entities back, so keep their keys to delete "
                       "them again. If the table has left a topic for good, say so with `cobble "
                       "detach STORE TABLE TOPIC`",
                       names[v]);
}

int cobble_transaction_commit(struct cobble_transaction *transaction,
                              struct cobble_load_result *result, struct cobble_error *err) {
    cobble_totals_add(&result->written, &transaction->commit.run, COBBLE_ALL_HASHES);
    result->lacks_embeddings =
        transaction->output.kind == COBBLE_KIND_PAGES && !transaction->models.count &&
        (transaction->load->replace || !transaction->table->versions[COBBLE_LIVE].models.count);
    bool has_schema;
    if (cobble_key_schema_admit(transaction, &has_schema, err)) return cobble_failure(err);
    if (transaction->building) return commit_version(transaction, has_schema, result, err);
    if (list_deleted(transaction, result->written, err)) return cobble_failure(err);

    for (;;) {
        int rc = extract_deletes(transaction, result->written, err);
        if (!rc) rc = update(transaction, commit_batch, &result->commit, err);
        if (!rc) log_lack_of_notes(transaction);
        /* A feed's writer makes its batch again from its source, and a job runs its tasks again. */
        if (rc != COBBLE_CONFLICT || transaction->overtaken || transaction->commit.delivery ||
            transaction->gathered)
            return rc;

        /* Our objects may be deleted at any moment now, so their copies need new names. */
        cobble_log(transaction->load->log, "starting again: %s", err->message);
        struct cobble_intent old;
        rc = renew_intent(transaction, &old, err);
        if (!rc)
            rc = copy_run(transaction, old.directory.text, COBBLE_KEEP_ALL,
                          &transaction->commit.run, err);
        cobble_intent_end(&old);
        if (rc) return rc;
    }
}
