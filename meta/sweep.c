#include "meta/sweep.h"

#include "engine/snapshot.h"

#include <sys/stat.h>

struct sweep {
    struct cobble_fs *fs;
    const char *directory;
    struct cobble_ref_list kept;
    const char *sync_first; /* A directory to sync before anything is removed. */
};

static int remove_unless_kept(void *context, const char *name, struct cobble_error *err) {
    struct sweep *sweep = context;
    struct cobble_id id;
    if (!cobble_id_parse(name, COBBLE_SEGMENT_SUFFIX, &id) || cobble_ref_list_find(sweep->kept, id))
        return COBBLE_OK;

    int rc =
        sweep->sync_first ? cobble_directory_sync(sweep->fs, sweep->sync_first, err) : COBBLE_OK;
    if (rc) return rc;
    sweep->sync_first = NULL;
    sweep->fs->remove(sweep->fs, cobble_segment_path(sweep->directory, id).text, err);
    return COBBLE_OK;
}

void cobble_sweep_files(struct cobble_fs *fs, const char *path, struct cobble_ref_list kept) {
    struct cobble_error ignored;
    struct sweep sweep = {fs, path, kept};
    cobble_directory_list(path, remove_unless_kept, &sweep, &ignored);
}

void cobble_sweep_directory(struct cobble_fs *fs, const char *path) {
    struct cobble_error ignored;
    cobble_sweep_files(fs, path, (struct cobble_ref_list){0});
    fs->remove(fs, path, &ignored);
}

bool cobble_intent_is_claimed(struct cobble_fs *fs, const char *work, struct cobble_id id) {
    struct cobble_path path = cobble_path("%s/%s", work, cobble_id_text(id).text);
    struct cobble_file claim = {0};
    struct cobble_error err;
    int rc = fs->open(fs, path.text, COBBLE_OPEN_READ, &claim, &err);
    bool claimed = rc ? rc != COBBLE_NOT_FOUND : cobble_file_try_lock(&claim, &err) != COBBLE_OK;
    cobble_file_close(&claim);
    return claimed;
}

int cobble_turn_take(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                     struct cobble_file *turn, struct cobble_error *err) {
    struct stat status = {0};
    int rc = fs->open(fs, path, mode, turn, err);
    if (!rc) rc = cobble_file_try_lock(turn, err);
    if (!rc && fstat(turn->fd, &status)) rc = cobble_fail_errno(err, "cannot stat \"%s\"", path);
    if (!rc && !status.st_nlink) /* Its last holder ended after we had opened it. */
        rc = cobble_fail(err, COBBLE_CONFLICT, "\"%s\" was locked", path);
    if (rc) cobble_file_close(turn);
    return rc;
}

void cobble_turn_end(struct cobble_file *turn) {
    struct cobble_error ignored;
    if (cobble_file_is_open(turn)) turn->fs->remove(turn->fs, turn->path, &ignored);
    cobble_file_close(turn);
}

static int remove_if_abandoned(void *context, const char *name, struct cobble_error *err) {
    const struct sweep *sweep = context;
    struct cobble_id id;
    struct cobble_path path = cobble_path("%s/%s", sweep->directory, name);
    struct cobble_file turn = {0};
    if (strncmp(name, COBBLE_DOWNLOAD_PREFIX, strlen(COBBLE_DOWNLOAD_PREFIX)) == 0)
        sweep->fs->remove(sweep->fs, path.text, err);
    if (strncmp(name, COBBLE_TURN_PREFIX, strlen(COBBLE_TURN_PREFIX)) == 0 &&
        !cobble_turn_take(sweep->fs, path.text, COBBLE_OPEN_READ, &turn, err))
        cobble_turn_end(&turn);
    if (cobble_id_parse(name, "", &id) &&
        !cobble_intent_is_claimed(sweep->fs, sweep->directory, id))
        cobble_sweep_directory(sweep->fs, path.text);
    return COBBLE_OK;
}

void cobble_sweep_intents(struct cobble_fs *fs, const char *work) {
    struct cobble_error ignored;
    struct sweep sweep = {fs, work};
    cobble_directory_list(work, remove_if_abandoned, &sweep, &ignored);
}

int cobble_sweep_store(struct cobble_fs *fs, const char *root, const char *work,
                       const char *segments, struct cobble_error *err) {
    struct cobble_error ignored;
    struct cobble_file file = {0};
    struct cobble_manifest manifest;
    struct cobble_buffer refs = {0};
    int rc = cobble_manifest_read(fs, root, &file, &manifest, err);
    if (!rc) {
        cobble_sweep_intents(fs, work);
        for (size_t t = 0; t < manifest.table_count; t++)
            cobble_table_list(&manifest.tables[t], &refs);

        /* If this manifest's writer died before syncing, a power cut could bring back the one
         * before, which names the very files that now look unused. */
        struct sweep sweep = {fs, segments, cobble_ref_list_sort(&refs), .sync_first = root};
        if (!refs.failed) cobble_directory_list(segments, remove_unless_kept, &sweep, &ignored);
    }
    cobble_buffer_free(&refs);
    cobble_arena_free(&manifest.arena);
    cobble_file_close(&file);
    return rc;
}
