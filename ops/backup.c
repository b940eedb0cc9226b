#include "ops/backup.h"

#include "engine/segment_check.h"
#include "ingest/run_merge.h"
#include "meta/edit.h"

#include <inttypes.h>

#define COPY_SIZE COBBLE_MIB

struct transfer {
    struct cobble_copy *copy;
    struct cobble_snapshot *snapshot;
    struct cobble_manifest before; /* The destination's. */
    struct cobble_table *table;
    struct cobble_intent intent;
    uint64_t bytes, checked_bytes;
    struct cobble_verifier verifier;
    struct cobble_error fault;
};

static void note_fault(struct cobble_verifier *verifier, const struct cobble_error *fault) {
    struct transfer *transfer = COBBLE_CONTAINER_OF(verifier, struct transfer, verifier);
    if (verifier->faults == 1) transfer->fault = *fault;
}

static int copy_bytes(struct transfer *transfer, const struct cobble_segment *from,
                      struct cobble_file *to, struct cobble_error *err) {
    struct cobble_progress *progress = transfer->copy->resources.progress;
    struct cobble_buffer piece = {0};
    int rc = cobble_buffer_reserve(&piece, COPY_SIZE) ? COBBLE_OK : cobble_fail_memory(err);
    for (uint64_t at = 0, size = from->footer.summary.size; !rc && at < size; at += piece.size) {
        piece.size = cobble_min(size - at, COPY_SIZE);
        rc = from->file.fs->read(&from->file, at, piece.data, piece.size, err);
        if (!rc) rc = to->fs->append(to, cobble_buffer_slice(&piece), err);
        transfer->bytes += piece.size;
        if (progress) progress->report(progress, "copying", transfer->bytes, 0);
    }
    cobble_buffer_free(&piece);
    return rc ? rc : to->fs->sync(to, err);
}

static int copy_segment(struct transfer *transfer, const struct cobble_segment_ref *ref,
                        struct cobble_error *err) {
    struct cobble_fs *from_fs = cobble_catalogue_env(transfer->copy->from)->fs;
    struct cobble_fs *to_fs = cobble_catalogue_env(transfer->copy->to)->fs;
    struct cobble_path from =
        cobble_segment_path(cobble_catalogue_segments(transfer->copy->from), ref->summary.id);
    struct cobble_path to = cobble_segment_path(transfer->intent.directory.text, ref->summary.id);
    struct cobble_segment *fetched = NULL;
    struct cobble_file file = {0};

    int rc = ref->opened ? COBBLE_OK
                         : cobble_segment_open(from_fs, from.text, &ref->summary, &fetched, err);
    const struct cobble_segment *segment = ref->opened ? ref->opened : fetched;
    if (!rc && segment->damage) rc = cobble_fail_with(err, segment->damage);
    if (!rc) rc = to_fs->open(to_fs, to.text, COBBLE_OPEN_CREATE, &file, err);
    if (!rc) rc = copy_bytes(transfer, segment, &file, err);
    cobble_file_close(&file);
    cobble_segment_close(fetched);
    if (rc) return rc;

    transfer->verifier = (struct cobble_verifier){to_fs, note_fault};
    cobble_verify_file(&transfer->verifier, to.text, &ref->summary);
    if (!transfer->verifier.faults) return COBBLE_OK;
    *err = transfer->fault;
    if (err->code != COBBLE_CORRUPT)
        return cobble_wrap(err, "cannot check the copy of \"%s\"", from.text);
    return cobble_wrap(err, "the copy of \"%s\" is not sound", from.text);
}

static int overwrite(void *context, struct cobble_arena *arena, struct cobble_table *table,
                     struct cobble_error *err) {
    (void)arena;
    const struct transfer *transfer = context;
    const struct cobble_table *before =
        cobble_manifest_entry(&transfer->before, cobble_text(table->name));
    if (table->stamp != (before ? before->stamp : 0) || table->versions[COBBLE_BUILDING].number)
        return cobble_fail(err, COBBLE_INVALID,
                           "table \"%s\" was changed in the destination meanwhile", table->name);
    *table = *transfer->table;
    return COBBLE_OK;
}

static int commit_table(struct transfer *transfer, struct cobble_id backup_of,
                        struct cobble_error *err) {
    struct cobble_update update = {
        transfer->table->name, true, &transfer->intent, overwrite, transfer, backup_of};
    uint64_t commit;
    return cobble_catalogue_update(transfer->copy->to, &update, &commit, err);
}

static bool note_checked(struct cobble_verifier *verifier, size_t bytes) {
    struct transfer *transfer = COBBLE_CONTAINER_OF(verifier, struct transfer, verifier);
    struct cobble_progress *progress = transfer->copy->resources.progress;
    transfer->checked_bytes += bytes;
    if (progress) progress->report(progress, "checking", transfer->checked_bytes, 0);
    return true;
}

/* An earlier backup's file is reused only if every byte of it is still sound. If not, a new copy
 * takes its name. */
static bool has_segment(struct transfer *transfer, struct cobble_ref_list old,
                        const struct cobble_segment_ref *ref) {
    if (!cobble_ref_list_find(old, ref->summary.id)) return false;
    struct cobble_catalogue *to = transfer->copy->to;
    struct cobble_path path = cobble_segment_path(cobble_catalogue_segments(to), ref->summary.id);
    transfer->verifier =
        (struct cobble_verifier){cobble_catalogue_env(to)->fs, note_fault, note_checked};
    cobble_verify_file(&transfer->verifier, path.text, &ref->summary);
    return !transfer->verifier.faults;
}

static int back_up_table(struct transfer *transfer, struct cobble_error *err) {
    const struct cobble_table *table = transfer->table;
    const struct cobble_table *before =
        cobble_manifest_entry(&transfer->before, cobble_text(table->name));
    if (before && before->commit > table->commit)
        return cobble_fail(err, COBBLE_INVALID,
                           "the backup has commit %" PRIu64
                           " of table \"%s\", which is later than the store's",
                           before->commit, table->name);

    struct cobble_buffer old_refs = {0}, new_refs = {0};
    if (before) cobble_table_list(before, &old_refs);
    cobble_table_list(table, &new_refs);
    struct cobble_ref_list old = cobble_ref_list_sort(&old_refs),
                           wanted = cobble_ref_list_sort(&new_refs);
    int rc = new_refs.failed ? cobble_fail_memory(err) : COBBLE_OK;
    for (size_t i = 0; !rc && i < wanted.count; i++)
        if ((i == 0 ||
             !cobble_id_equal(wanted.refs[i]->summary.id, wanted.refs[i - 1]->summary.id)) &&
            !has_segment(transfer, old, wanted.refs[i]))
            rc = copy_segment(transfer, wanted.refs[i], err);
    cobble_buffer_free(&old_refs);
    cobble_buffer_free(&new_refs);
    return rc ? rc : commit_table(transfer, transfer->snapshot->manifest.store, err);
}

/* Each partition is rewritten as one run. That gives its segments new ids, as an object's name is
 * never used twice, not even by a restore that is tried again. */
static int restore_partition(struct transfer *transfer, const struct cobble_version *version,
                             struct cobble_partition *partition, struct cobble_error *err) {
    const struct cobble_copy *copy = transfer->copy;
    size_t count = partition->run_count;
    if (!count) return COBBLE_OK;
    struct cobble_output output = {
        .env = cobble_catalogue_env(copy->from),
        .resources = copy->resources,
        .directory = transfer->intent.directory.text,
        .arena = &transfer->before.arena,
        .kind = transfer->table->kind,
        .compression = transfer->table->compression,
        .scratch = cobble_catalogue_is_cluster(copy->to),
        .features = version->features.count ? &version->features : NULL,
    };
    struct cobble_run *run = cobble_arena_alloc(output.arena, 1, sizeof *run);
    if (!run) return cobble_fail_memory(err);
    int rc =
        cobble_partition_merge(&output, partition, 0, count, cobble_catalogue_segments(copy->from),
                               COBBLE_KEEP_VALUES, run, err);
    if (rc) return rc;

    for (size_t s = 0; s < run->segment_count; s++)
        transfer->bytes += run->segments[s].summary.size;
    *partition = (struct cobble_partition){partition->hashes, run, 1};
    return COBBLE_OK;
}

static bool is_restored(const struct transfer *transfer, const struct cobble_table *table) {
    const struct cobble_table *there =
        cobble_manifest_entry(&transfer->before, cobble_text(table->name));
    return there && there->commit == table->commit && there->stamp == table->stamp;
}

static int restore_table(struct transfer *transfer, struct cobble_error *err) {
    if (is_restored(transfer, transfer->table)) return COBBLE_OK;
    int rc = COBBLE_OK;
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++)
        for (size_t p = 0; !rc && p < transfer->table->versions[v].partition_count; p++)
            rc = restore_partition(transfer, &transfer->table->versions[v],
                                   &transfer->table->versions[v].partitions[p], err);
    return rc ? rc : commit_table(transfer, (struct cobble_id){0}, err);
}

static int check_source(const struct cobble_manifest *source, struct cobble_error *err) {
    for (size_t t = 0; t < source->table_count; t++) {
        const struct cobble_table *table = &source->tables[t];
        size_t held = table->versions[COBBLE_LIVE].partition_count;
        if (table->commit && held != (size_t)1 << table->partition_bits)
            return cobble_fail(err, COBBLE_INVALID,
                               "the source has only %zu of the %u partitions of table \"%s\"; give "
                               "the cluster's URL, not a node's directory",
                               held, 1U << table->partition_bits, table->name);
    }
    return COBBLE_OK;
}

static int check_restore_destination(const struct transfer *transfer, struct cobble_error *err) {
    const struct cobble_manifest *source = &transfer->snapshot->manifest;
    for (const struct cobble_table *table = source->tables;
         table < source->tables + source->table_count; table++) {
        const struct cobble_table *there =
            cobble_manifest_entry(&transfer->before, cobble_text(table->name));
        if (table->commit && there && there->commit && !is_restored(transfer, table))
            return cobble_fail(err, COBBLE_INVALID,
                               "the store already has a table \"%s\"; a restore overwrites "
                               "nothing, so give it a new store",
                               table->name);
    }
    return COBBLE_OK;
}

static int read_stores(struct transfer *transfer, struct cobble_error *err) {
    const struct cobble_copy *copy = transfer->copy;
    struct cobble_snapshot_scope scope = {.every_version = true};
    int rc = cobble_catalogue_snapshot(copy->from, scope, &transfer->snapshot, err);
    if (!rc) rc = check_source(&transfer->snapshot->manifest, err);
    return rc ? rc : cobble_catalogue_read(copy->to, NULL, false, &transfer->before, NULL, err);
}

static int transfer_tables(struct transfer *transfer,
                           int (*transfer_table)(struct transfer *, struct cobble_error *),
                           struct cobble_error *err) {
    int rc = COBBLE_OK;
    for (size_t t = 0; !rc && t < transfer->snapshot->manifest.table_count; t++) {
        transfer->table = &transfer->snapshot->manifest.tables[t];
        if (!transfer->table->commit) continue;
        transfer->bytes = 0;
        cobble_rebuild_abort(transfer->table);
        rc = transfer_table(transfer, err);
        if (!rc) rc = transfer->copy->copied(transfer->copy, transfer->table, transfer->bytes, err);
    }
    return rc;
}

static void end_transfer(struct transfer *transfer) {
    cobble_intent_end(&transfer->intent);
    cobble_arena_free(&transfer->before.arena);
    cobble_snapshot_close(transfer->snapshot);
}

int cobble_backup(struct cobble_copy *copy, struct cobble_error *err) {
    if (cobble_catalogue_is_cluster(copy->to))
        return cobble_fail(err, COBBLE_INVALID, "a backup goes to a directory");
    struct transfer transfer = {copy};
    struct cobble_file lock = {0};
    int rc = cobble_intent_begin(copy->to, &transfer.intent, err);
    /* Another backup could drop the files that we reuse. It may also have a later commit than the
     * source has now, so the snapshot comes after the wait. */
    if (!rc)
        rc = cobble_path_lock(cobble_catalogue_env(copy->to)->fs,
                              cobble_catalogue_segments(copy->to), &lock, err);
    if (!rc) rc = read_stores(&transfer, err);
    if (!rc) rc = cobble_backup_admit(&transfer.before, transfer.snapshot->manifest.store, err);
    if (!rc) rc = transfer_tables(&transfer, back_up_table, err);
    end_transfer(&transfer);
    cobble_file_close(&lock);
    return rc;
}

int cobble_restore(struct cobble_copy *copy, struct cobble_error *err) {
    struct transfer transfer = {copy};
    int rc = read_stores(&transfer, err);
    if (!rc) rc = check_restore_destination(&transfer, err);
    /* Even with nothing to copy: a restore that was killed may not have made its table durable. */
    if (!rc) rc = cobble_intent_begin(copy->to, &transfer.intent, err);
    if (!rc) rc = transfer_tables(&transfer, restore_table, err);
    end_transfer(&transfer);
    return rc;
}
