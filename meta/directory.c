/* The catalogue as a plain directory:
 *
 *   MANIFEST     every table; replaced whole by each update
 *   segments/    the files that it names
 *   work/ID/     an intent, alive for as long as its writer holds a lock on it
 *   work/turn-*  locked by whoever is merging one table
 *
 * Updates, collection and the taking of a turn hold a lock on the directory itself. */
#include "base/checksum.h"
#include "meta/backend.h"
#include "meta/manifest_write.h"
#include "meta/sweep.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define READER_WAIT (10 * COBBLE_NS_PER_SECOND)

struct directory {
    struct cobble_catalogue catalogue;
    struct cobble_path root;
};

static const char *root_of(struct cobble_catalogue *catalogue) {
    return COBBLE_CONTAINER_OF(catalogue, struct directory, catalogue)->root.text;
}

static struct cobble_path path_in(struct cobble_catalogue *catalogue, const char *name) {
    return cobble_path("%s/%s", root_of(catalogue), name);
}

static int lock_store(struct cobble_catalogue *catalogue, struct cobble_file *lock,
                      struct cobble_error *err) {
    enum cobble_entry node;
    int rc = cobble_path_find(path_in(catalogue, COBBLE_NODE_NAME).text, &node, err);
    if (node)
        return cobble_fail(
            err, COBBLE_INVALID,
            "\"%s\" belongs to a node of a cluster; write to the cluster's URL instead",
            root_of(catalogue));
    if (!rc) rc = cobble_path_lock(catalogue->env.fs, root_of(catalogue), lock, err);
    return rc == COBBLE_NOT_FOUND
               ? cobble_wrap(err, "there is no store at \"%s\"", root_of(catalogue))
               : rc;
}

/* Collection deletes what the manifest does not name, so an empty manifest must never be put among
 * other files: they may be a user's, or the segments of a store whose manifest was lost. */
static int create_store(struct cobble_catalogue *catalogue, struct cobble_error *err) {
    struct cobble_path manifest = path_in(catalogue, COBBLE_MANIFEST_NAME);
    if (cobble_path_exists(manifest.text)) return COBBLE_OK;
    enum cobble_entry found;
    struct cobble_fs *fs = catalogue->env.fs;
    struct cobble_file lock = {0};
    int rc = cobble_directory_make(fs, root_of(catalogue), err);
    if (!rc) rc = lock_store(catalogue, &lock, err);
    if (!rc) rc = cobble_path_find(manifest.text, &found, err);
    if (!rc && !found) {
        struct cobble_manifest empty = {.store = cobble_id_new(&catalogue->env)};
        rc = cobble_directory_require_unused(root_of(catalogue), COBBLE_MANIFEST_NAME, err);
        if (!rc) rc = cobble_manifest_write(fs, root_of(catalogue), &empty, err);
    }
    cobble_file_close(&lock);
    return rc;
}

static void directory_close(struct cobble_catalogue *catalogue) {
    free(COBBLE_CONTAINER_OF(catalogue, struct directory, catalogue));
}

/* Whoever serves the store marks its directory with the commits that they have. */
static int is_served_before(struct cobble_catalogue *catalogue, uint64_t commits, bool *served,
                            struct cobble_error *err) {
    struct cobble_fs *fs = catalogue->env.fs;
    struct cobble_file root = {0};
    *served = false;
    int rc = fs->open(fs, root_of(catalogue), COBBLE_OPEN_READ, &root, err);
    if (!rc) rc = cobble_file_has_mark_below(&root, commits, served, err);
    cobble_file_close(&root);
    return rc;
}

static bool directory_is_served(struct cobble_catalogue *catalogue) {
    struct cobble_error ignored;
    bool served;
    is_served_before(catalogue, COBBLE_NO_MARK, &served, &ignored);
    return served;
}

static int directory_snapshot(struct cobble_catalogue *catalogue,
                              struct cobble_snapshot_scope scope, struct cobble_snapshot **snapshot,
                              struct cobble_error *err) {
    return cobble_snapshot_open(catalogue->env.fs, root_of(catalogue), scope, snapshot, err);
}

static int directory_read(struct cobble_catalogue *catalogue, const char *name,
                          struct cobble_manifest *manifest, struct cobble_error *err) {
    (void)name;
    struct cobble_file file = {0};
    int rc = cobble_manifest_read(catalogue->env.fs, root_of(catalogue), &file, manifest, err);
    cobble_file_close(&file);
    return rc;
}

static int collect(struct cobble_catalogue *catalogue, struct cobble_error *err) {
    return cobble_sweep_store(catalogue->env.fs, root_of(catalogue), catalogue->work.text,
                              catalogue->segments.text, err);
}

static int directory_begin(struct cobble_intent *intent, struct cobble_error *err) {
    struct cobble_catalogue *catalogue = intent->catalogue;
    struct cobble_fs *fs = catalogue->env.fs;
    struct cobble_file lock = {0};
    int rc = lock_store(catalogue, &lock, err);
    if (!rc) rc = collect(catalogue, err); /* A writer that died may have left the disk full. */
    /* It may also have left a manifest that a power cut would undo. Nothing may rest on that: no
     * directory beside it, and no answer that a batch is already published. */
    if (!rc) rc = fs->sync(&lock, err);
    if (!rc && !cobble_path_is_directory(catalogue->segments.text))
        rc = cobble_directory_make(fs, catalogue->segments.text, err);
    if (!rc) rc = fs->make_directory(fs, catalogue->work.text, err);
    if (!rc) rc = cobble_intent_make_directory(intent, err);
    cobble_file_close(&lock);
    return rc;
}

/* One merge of a table at a time: more would only compete for the disk. A table's name may be too
 * long for a file's, and two with one hash would merely take turns. */
static int directory_claim_merge(struct cobble_intent *intent, const char *table, const char *part,
                                 struct cobble_error *err) {
    (void)part;
    if (cobble_file_is_open(&intent->merge_turn)) return COBBLE_OK;
    struct cobble_catalogue *catalogue = intent->catalogue;
    struct cobble_path path =
        cobble_path("%s/" COBBLE_TURN_PREFIX "%016" PRIx64, catalogue->work.text,
                    cobble_checksum(cobble_text(table), 0));
    struct cobble_file lock = {0};
    int rc = lock_store(catalogue, &lock, err);
    if (!rc)
        rc = cobble_turn_take(catalogue->env.fs, path.text, COBBLE_OPEN_APPEND, &intent->merge_turn,
                              err);
    cobble_file_close(&lock);
    if (rc != COBBLE_CONFLICT) return rc;
    return cobble_fail(err, COBBLE_CONFLICT, "another writer is merging table \"%s\" in \"%s\"",
                       table, root_of(catalogue));
}

static int directory_intent_lives(struct cobble_catalogue *catalogue, struct cobble_id id,
                                  bool *lives, struct cobble_error *err) {
    (void)err;
    *lives = cobble_intent_is_claimed(catalogue->env.fs, catalogue->work.text, id);
    return COBBLE_OK;
}

static int directory_join(struct cobble_intent *intent, struct cobble_error *err) {
    int rc = directory_begin(intent, err);
    return rc ? rc : cobble_intent_check_host(intent, err);
}

static int move_to_host(void *context, const char *name, struct cobble_error *err) {
    const struct cobble_intent *intent = context;
    struct cobble_fs *fs = intent->catalogue->env.fs;
    struct cobble_path moved = cobble_path("%s/%s/%s", intent->catalogue->work.text,
                                           cobble_id_text(intent->host).text, name);
    return fs->rename(fs, cobble_path("%s/%s", intent->directory.text, name).text, moved.text, err);
}

/* If the host ends meanwhile, the next writer sweeps up whatever keeps its directory there. */
static int directory_hand_over(const struct cobble_intent *intent, struct cobble_error *err) {
    int rc = cobble_intent_check_host(intent, err);
    return rc ? rc
              : cobble_directory_list(intent->directory.text, move_to_host, (void *)intent, err);
}

struct adoption {
    const struct cobble_intent *intent;
    struct cobble_ref_list named;
};

static int adopt_if_named(void *context, const char *name, struct cobble_error *err) {
    const struct adoption *adoption = context;
    struct cobble_catalogue *catalogue = adoption->intent->catalogue;
    struct cobble_id id;
    if (!cobble_id_parse(name, COBBLE_SEGMENT_SUFFIX, &id) ||
        !cobble_ref_list_find(adoption->named, id))
        return COBBLE_OK;
    struct cobble_fs *fs = catalogue->env.fs;
    return fs->rename(fs, cobble_segment_path(adoption->intent->directory.text, id).text,
                      cobble_segment_path(catalogue->segments.text, id).text, err);
}

static int adopt_segments(const struct cobble_intent *intent, const struct cobble_table *table,
                          struct cobble_error *err) {
    struct cobble_fs *fs = intent->catalogue->env.fs;
    const char *segments = intent->catalogue->segments.text;
    struct cobble_buffer refs = {0};
    cobble_table_list(table, &refs);
    struct adoption adoption = {intent, cobble_ref_list_sort(&refs)};

    int rc = refs.failed ? cobble_fail_memory(err) : COBBLE_OK;
    if (!rc) rc = cobble_file_check_name(&intent->claim, err);
    if (!rc) rc = cobble_directory_list(intent->directory.text, adopt_if_named, &adoption, err);
    if (!rc) rc = cobble_directory_sync(fs, segments, err);
    cobble_buffer_free(&refs);
    return rc;
}

static int directory_await(struct cobble_catalogue *catalogue, const char *table, uint64_t commit,
                           uint64_t staged, struct cobble_error *err) {
    (void)commit;
    if (staged) return COBBLE_OK;
    bool served;
    int rc = is_served_before(catalogue, COBBLE_NO_MARK, &served, err);
    if (!served) return rc;
    struct cobble_manifest manifest;
    rc = directory_read(catalogue, table, &manifest, err);
    uint64_t commits = rc ? 0 : cobble_manifest_commits(&manifest);
    cobble_arena_free(&manifest.arena);

    uint64_t began = cobble_now(&catalogue->env);
    while (!rc && !(rc = is_served_before(catalogue, commits, &served, err)) && served) {
        uint64_t waited = cobble_now(&catalogue->env) - began;
        if (waited > READER_WAIT)
            return cobble_fail(
                err, COBBLE_UNAVAILABLE,
                "a process that serves \"%s\" still answers from before it; it may be "
                "paused, or its log may say why",
                root_of(catalogue));
        usleep((useconds_t)(200 + waited / 20000));
    }
    return rc;
}

static int directory_update(struct cobble_catalogue *catalogue, const struct cobble_update *update,
                            uint64_t *commit, struct cobble_error *err) {
    struct cobble_fs *fs = catalogue->env.fs;
    struct cobble_file lock = {0};
    struct cobble_manifest manifest = {0};
    struct cobble_table *table;
    struct cobble_error ignored;
    int rc;

    if ((rc = lock_store(catalogue, &lock, err))) goto out;
    if ((rc = directory_read(catalogue, update->table, &manifest, err))) goto out;
    if ((rc = cobble_backup_admit(&manifest, update->backup_of, err))) goto out;
    if ((rc = cobble_update_apply(catalogue, update, &manifest, &table, err))) goto out;
    manifest.backup_of = update->backup_of;

    if (update->intent) rc = adopt_segments(update->intent, table, err);
    if (!rc) rc = cobble_manifest_write(fs, root_of(catalogue), &manifest, err);
    if (rc != COBBLE_IN_DOUBT) collect(catalogue, &ignored);
    *commit = table->commit;
out:
    cobble_arena_free(&manifest.arena);
    cobble_file_close(&lock);
    return rc;
}

static const struct cobble_backend backend = {
    .close = directory_close,
    .read = directory_read,
    .snapshot = directory_snapshot,
    .begin = directory_begin,
    .join = directory_join,
    .hand_over = directory_hand_over,
    .claim_merge = directory_claim_merge,
    .update = directory_update,
    .intent_lives = directory_intent_lives,
    .await = directory_await,
    .is_served = directory_is_served,
};

int cobble_directory_catalogue_open(const struct cobble_env *env, const char *path, bool create,
                                    struct cobble_catalogue **catalogue, struct cobble_error *err) {
    struct directory *opened = malloc(sizeof *opened);
    if (!opened) return cobble_fail_memory(err);
    *opened = (struct directory){
        .catalogue = {&backend, *env, cobble_path("%s/" COBBLE_SEGMENTS_NAME, path),
                      cobble_path("%s/work", path)},
        .root = cobble_path("%s", path),
    };
    int rc = create ? create_store(&opened->catalogue, err) : COBBLE_OK;
    if (rc)
        free(opened);
    else
        *catalogue = &opened->catalogue;
    return rc;
}
