/* The catalogue in PostgreSQL, with its segments in an object store.
 *
 * A writer records its objects under its intent, uploads them, and then commits in one
 * transaction, which is refused if the intent has been collected meanwhile. */
#include "meta/backend.h"
#include "meta/cluster/await.h"
#include "meta/cluster/leases.h"
#include "meta/cluster/object_fs.h"
#include "meta/cluster/tables.h"
#include "meta/sweep.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NEW_TABLE_PARTITION_BITS = 4, PARALLEL_UPLOADS = 4 };

struct cluster {
    struct cobble_catalogue catalogue;
    struct cobble_pg *pg;
    int interrupted; /* An eventfd. */
    char *url;
    struct cobble_cluster_info info;
    struct cobble_table_copies copies;
    struct cobble_object_fs fs;
    struct cobble_leases leases;
    struct cobble_intent pin;
};

static struct cluster *cluster_of(struct cobble_catalogue *catalogue) {
    return COBBLE_CONTAINER_OF(catalogue, struct cluster, catalogue);
}

static void cluster_close(struct cobble_catalogue *catalogue) {
    struct cluster *cluster = cluster_of(catalogue);
    cobble_intent_end(&cluster->pin);
    cobble_leases_stop(&cluster->leases);
    cobble_objects_close(cluster->fs.objects);
    cobble_pg_close(cluster->pg);
    if (cluster->interrupted >= 0) close(cluster->interrupted);
    cobble_table_copies_free(&cluster->copies);
    free(cluster->url);
    free(cluster);
}

static void cluster_interrupt(struct cobble_catalogue *catalogue) {
    eventfd_write(cluster_of(catalogue)->interrupted, 1);
    cobble_objects_cancel(cluster_of(catalogue)->fs.objects);
}

/* The URL may come to mean another store while a long-lived process runs. */
static int check_same_store(struct cluster *cluster, struct cobble_error *err) {
    struct cobble_cluster_info now;
    int rc = cobble_cluster_info_read(cluster->pg, &now, err);
    if (rc) return rc;
    if (cobble_id_equal(now.store, cluster->info.store))
        return cobble_cluster_require_original(&now, err);
    return cobble_fail(err, COBBLE_INVALID, "the database now holds another store");
}

struct reading {
    struct cluster *cluster;
    const char *name;
    enum cobble_row_lock lock;
    struct cobble_manifest *manifest;
};

static int read_tables(struct cobble_pg *pg, void *context, struct cobble_error *err) {
    const struct reading *reading = context;
    reading->manifest->store = reading->cluster->info.store;
    int rc = check_same_store(reading->cluster, err);
    if (rc) return rc;
    return cobble_tables_read(pg, &reading->cluster->copies, reading->name, reading->lock,
                              reading->manifest, err);
}

static int cluster_read(struct cobble_catalogue *catalogue, const char *name,
                        struct cobble_manifest *manifest, struct cobble_error *err) {
    struct reading reading = {cluster_of(catalogue), name, COBBLE_ROWS_UNLOCKED, manifest};
    return cobble_pg_transact(reading.cluster->pg, COBBLE_PG_READ, read_tables, &reading, err);
}

/* The pin comes first. An update that had drawn its tick by then is waited for, so whatever the
 * snapshot names can only be retired at a later tick. */
static int cluster_snapshot(struct cobble_catalogue *catalogue, struct cobble_snapshot_scope scope,
                            struct cobble_snapshot **snapshot, struct cobble_error *err) {
    struct cluster *cluster = cluster_of(catalogue);
    struct cobble_snapshot *made = calloc(1, sizeof *made);
    if (!made) return cobble_fail_memory(err);
    struct reading reading = {cluster, scope.table, COBBLE_ROWS_SETTLED, &made->manifest};

    int rc =
        cluster->pin.catalogue ? COBBLE_OK : cobble_intent_begin(catalogue, &cluster->pin, err);
    if (!rc)
        rc = cobble_pg_run_alone(
            cluster->pg, err,
            "UPDATE intents SET pin = coalesce(pin, nextval('ticks')) WHERE id = $1",
            cobble_pg_of(cluster->pin.id));
    if (!rc) rc = cobble_pg_transact(cluster->pg, COBBLE_PG_WRITE, read_tables, &reading, err);
    if (!rc) rc = cobble_snapshot_list(made, scope, err);
    if (rc) cobble_snapshot_close(made);
    *snapshot = rc ? NULL : made;
    return rc;
}

/* Its name can be guessed and its parent is shared, so it must be ours and nobody else's. */
static int make_private_directory(const char *path, struct cobble_error *err) {
    struct stat status;
    if ((mkdir(path, 0700) && errno != EEXIST) || lstat(path, &status))
        return cobble_fail_errno(err, "cannot create the directory \"%s\"", path);
    if (S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 077))
        return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID, "\"%s\" is not a private directory; set TMPDIR", path);
}

static int make_scratch(struct cobble_intent *intent, struct cobble_error *err) {
    struct cobble_fs *fs = intent->catalogue->env.fs;
    const char *work = intent->catalogue->work.text;
    struct cobble_file lock = {0};
    int rc = make_private_directory(work, err);
    if (!rc) rc = cobble_path_lock(fs, work, &lock, err);
    if (!rc) cobble_sweep_intents(fs, work);
    if (!rc) rc = cobble_intent_make_directory(intent, err);
    cobble_file_close(&lock);
    return rc;
}

static int cluster_begin(struct cobble_intent *intent, struct cobble_error *err) {
    struct cluster *cluster = cluster_of(intent->catalogue);
    int rc = make_scratch(intent, err);
    if (!rc) rc = cobble_leases_add(&cluster->leases, intent->id, err);
    if (rc) return rc;
    return cobble_pg_run_alone(cluster->pg, err,
                               "INSERT INTO intents (id) VALUES ($1) ON CONFLICT DO NOTHING",
                               cobble_pg_of(intent->id));
}

static int check_host(struct cobble_pg *pg, void *intent, struct cobble_error *err) {
    (void)pg;
    return cobble_intent_check_host(intent, err);
}

/* It needs no lease, as the host has one. A job may have more tasks at once than PostgreSQL has
 * connections, so none keeps one while it sorts or uploads. */
static int cluster_join(struct cobble_intent *intent, struct cobble_error *err) {
    int rc = make_scratch(intent, err);
    if (!rc)
        rc = cobble_pg_transact(cluster_of(intent->catalogue)->pg, COBBLE_PG_READ, check_host,
                                intent, err);
    cobble_pg_disconnect(cluster_of(intent->catalogue)->pg);
    return rc;
}

static void cluster_end(struct cobble_intent *intent) {
    struct cluster *cluster = cluster_of(intent->catalogue);
    struct cobble_error ignored; /* Without its lease it is collected anyway. */
    cobble_leases_remove(&cluster->leases, intent->id);
    if (cobble_pg_is_connected(cluster->pg))
        cobble_pg_run_alone(cluster->pg, &ignored, "DELETE FROM intents WHERE id = $1",
                            cobble_pg_of(intent->id));
}

static int cluster_claim_merge(struct cobble_intent *intent, const char *table, const char *part,
                               struct cobble_error *err) {
    struct cobble_pg *pg = cluster_of(intent->catalogue)->pg;
    int rc = cobble_pg_run_alone(
        pg, err,
        "INSERT INTO merges SELECT $2::text || '/' || $3::text, id FROM intents WHERE id = $1 "
        "FOR KEY SHARE "
        "ON CONFLICT (name) DO UPDATE SET intent = $1 WHERE merges.intent = $1",
        cobble_pg_of(intent->id), cobble_pg_of(table), cobble_pg_of(part));
    if (rc || cobble_pg_rows(pg)) return rc;
    return cobble_fail(err, COBBLE_CONFLICT, "another writer is doing that merge");
}

static int cluster_intent_lives(struct cobble_catalogue *catalogue, struct cobble_id id,
                                bool *lives, struct cobble_error *err) {
    struct cobble_pg *pg = cluster_of(catalogue)->pg;
    int rc = cobble_pg_run(pg, err, "SELECT FROM intents WHERE id = $1", cobble_pg_of(id));
    *lives = !rc && cobble_pg_rows(pg) > 0;
    return rc;
}

struct change {
    struct cluster *cluster;
    const struct cobble_update *update;
    struct cobble_id id;
    struct cobble_id owner;       /* The intent that the uploads are recorded under. */
    struct cobble_buffer uploads; /* Of `struct cobble_id`. */
    uint64_t commit;
};

/* Keeps collection away from the intent until the transaction ends. */
static int hold_intent(struct cobble_pg *pg, struct cobble_id intent, struct cobble_error *err) {
    int rc = cobble_pg_run(pg, err, "SELECT FROM intents WHERE id = $1 FOR KEY SHARE",
                           cobble_pg_of(intent));
    if (rc || cobble_pg_rows(pg)) return rc;
    return cobble_fail(err, COBBLE_CONFLICT,
                       "this writer was silent for so long that its uploads were collected");
}

static int note_upload(void *uploads, const char *name, struct cobble_error *err) {
    struct cobble_id id;
    if (cobble_id_parse(name, COBBLE_SEGMENT_SUFFIX, &id)) cobble_buffer_append_id(uploads, id);
    return ((struct cobble_buffer *)uploads)->failed ? cobble_fail_memory(err) : COBBLE_OK;
}

static int record_uploads(struct cobble_pg *pg, void *context, struct cobble_error *err) {
    const struct change *change = context;
    struct cobble_buffer array = {0};
    struct cobble_cursor ids = cobble_cursor_over(cobble_buffer_slice(&change->uploads));
    while (ids.left) cobble_pg_array_add(&array, cobble_pg_of(cobble_take_id(&ids)));
    const char *text = cobble_pg_array_end(&array);

    int rc = text ? hold_intent(pg, change->owner, err) : cobble_fail_memory(err);
    if (!rc)
        rc = cobble_pg_run(
            pg, err,
            "INSERT INTO objects (id, intent) SELECT unnest($1::uuid[]), $2 ON CONFLICT DO NOTHING",
            cobble_pg_of(text), cobble_pg_of(change->owner));
    cobble_buffer_free(&array);
    return rc;
}

static int upload_share(void *context, size_t first, struct cobble_error *err) {
    const struct change *change = context;
    const struct cobble_object_fs *fs = &change->cluster->fs;
    const struct cobble_id *ids = (const void *)change->uploads.data;
    int rc = COBBLE_OK;
    for (size_t i = first; !rc && i < change->uploads.size / sizeof *ids; i += PARALLEL_UPLOADS) {
        struct cobble_path path =
            cobble_segment_path(change->update->intent->directory.text, ids[i]);
        struct cobble_file file = {0};
        rc = fs->beneath->open(fs->beneath, path.text, COBBLE_OPEN_READ, &file, err);
        if (!rc)
            rc = cobble_objects_put(fs->objects, cobble_object_name(fs->store, ids[i]).text, &file,
                                    err);
        cobble_file_close(&file);
    }
    return rc;
}

static int upload(struct change *change, struct cobble_id owner, struct cobble_error *err) {
    change->owner = owner;
    int rc = cobble_directory_list(change->update->intent->directory.text, note_upload,
                                   &change->uploads, err);
    size_t count = change->uploads.size / sizeof(struct cobble_id);
    if (rc || !count) return rc;
    rc = cobble_pg_transact(change->cluster->pg, COBBLE_PG_WRITE, record_uploads, change, err);
    if (!cobble_id_equal(owner, change->update->intent->id))
        cobble_pg_disconnect(change->cluster->pg);
    return rc ? rc
              : cobble_parallel(cobble_min(count, PARALLEL_UPLOADS), upload_share, change, err);
}

static int cluster_hand_over(const struct cobble_intent *intent, struct cobble_error *err) {
    struct cobble_update update = {.intent = intent};
    struct change change = {cluster_of(intent->catalogue), &update};
    int rc =
        cobble_pg_transact(change.cluster->pg, COBBLE_PG_READ, check_host, (void *)intent, err);
    if (!rc) rc = upload(&change, intent->host, err);
    cobble_buffer_free(&change.uploads);
    return rc;
}

static int edit_and_store(struct change *change, struct cobble_manifest *manifest,
                          struct cobble_error *err) {
    const struct cobble_update *update = change->update;
    struct cobble_pg *pg = change->cluster->pg;
    struct cobble_table_before before = {0};
    struct cobble_table *table;
    if (manifest->table_count)
        cobble_table_remember(&change->cluster->copies, &manifest->tables[0], &before);

    int rc = update->intent ? hold_intent(pg, update->intent->id, err) : COBBLE_OK;
    if (!rc) rc = cobble_update_apply(&change->cluster->catalogue, update, manifest, &table, err);
    if (!rc) {
        change->commit = table->commit;
        rc = cobble_table_write(pg, table, &before,
                                update->intent ? update->intent->id : change->id, err);
    }
    cobble_buffer_free(&before.segments);
    if (rc) return rc;
    return cobble_pg_run(pg, err, "INSERT INTO updates VALUES ($1, $2)", cobble_pg_of(change->id),
                         cobble_pg_of(change->commit));
}

static int make_change(struct cobble_pg *pg, void *context, struct cobble_error *err) {
    struct change *change = context;
    struct cobble_manifest manifest = {0};
    struct reading reading = {change->cluster, change->update->table, COBBLE_ROW_TO_UPDATE,
                              &manifest};

    /* With the row locked, an earlier attempt of ours has either committed or never will. */
    int rc = read_tables(pg, &reading, err);
    if (!rc)
        rc = cobble_pg_run(pg, err, "SELECT commit FROM updates WHERE id = $1",
                           cobble_pg_of(change->id));
    if (!rc && cobble_pg_rows(pg))
        change->commit = cobble_pg_number(pg, 0, 0);
    else if (!rc)
        rc = edit_and_store(change, &manifest, err);
    cobble_arena_free(&manifest.arena);
    return rc;
}

static int cluster_update(struct cobble_catalogue *catalogue, const struct cobble_update *update,
                          uint64_t *commit, struct cobble_error *err) {
    struct change change = {cluster_of(catalogue), update, cobble_id_new(&catalogue->env)};
    int rc = update->intent ? upload(&change, update->intent->id, err) : COBBLE_OK;
    if (!rc)
        rc = cobble_pg_transact(change.cluster->pg, COBBLE_PG_WRITE, make_change, &change, err);
    if (!rc && update->intent)
        cobble_sweep_files(catalogue->env.fs, update->intent->directory.text,
                           (struct cobble_ref_list){0});
    cobble_buffer_free(&change.uploads);
    *commit = change.commit;
    return rc;
}

static int cluster_await(struct cobble_catalogue *catalogue, const char *table, uint64_t commit,
                         uint64_t staged, struct cobble_error *err) {
    return cobble_await_replicas(&catalogue->env, cluster_of(catalogue)->pg, table, commit, staged,
                                 err);
}

static const struct cobble_backend backend = {
    .close = cluster_close,
    .read = cluster_read,
    .snapshot = cluster_snapshot,
    .begin = cluster_begin,
    .join = cluster_join,
    .hand_over = cluster_hand_over,
    .claim_merge = cluster_claim_merge,
    .update = cluster_update,
    .intent_lives = cluster_intent_lives,
    .end = cluster_end,
    .interrupt = cluster_interrupt,
    .await = cluster_await,
};

static int read_info(struct cobble_pg *pg, void *info, struct cobble_error *err) {
    return cobble_cluster_info_read(pg, info, err);
}

static int connect_cluster(struct cluster *cluster, const struct cobble_env *env,
                           struct cobble_error *err) {
    struct cobble_catalogue *catalogue = &cluster->catalogue;
    struct cobble_cluster_info *info = &cluster->info;
    if ((cluster->interrupted = eventfd(0, EFD_CLOEXEC)) < 0)
        return cobble_fail_errno(err, "cannot create an eventfd");
    struct cobble_pg_options options = {
        .patient = true, .durable = true, .stop_fd = cluster->interrupted};
    int rc = cobble_pg_open(env, cluster->url, options, &cluster->pg, err);
    if (!rc) rc = cobble_pg_transact(cluster->pg, COBBLE_PG_READ, read_info, info, err);
    if (rc) return rc;

    const char *temporary = getenv("TMPDIR"); /* /tmp is often memory, and a sort may be large. */
    catalogue->work =
        cobble_path("%s/cobble-%u", temporary && *temporary ? temporary : "/var/tmp", geteuid());
    catalogue->segments =
        cobble_path("%s/%s", info->objects.text, cobble_id_text(info->store).text);
    cluster->leases.lease_ms = info->lease_ms;
    cluster->fs = (struct cobble_object_fs){
        *env->fs, env->fs, NULL, info->store, catalogue->segments.text, catalogue->work.text};
    cluster->fs.fs.open = cobble_object_fs_open;
    catalogue->env.fs = &cluster->fs.fs;
    return cobble_objects_open(env, info->objects.text, &cluster->fs.objects, err);
}

int cobble_cluster_catalogue_open(const struct cobble_env *env, const char *url,
                                  struct cobble_catalogue **catalogue, struct cobble_error *err) {
    struct cluster *cluster = malloc(sizeof *cluster);
    if (!cluster) return cobble_fail_memory(err);
    *cluster = (struct cluster){
        .catalogue = {&backend, *env, .is_cluster = true,
                      .partition_bits = NEW_TABLE_PARTITION_BITS},
        .interrupted = -1,
        .url = strdup(url),
        .leases = {env, .mutex = PTHREAD_MUTEX_INITIALIZER},
    };
    cluster->leases.url = cluster->url;
    int rc = cluster->url ? connect_cluster(cluster, env, err) : cobble_fail_memory(err);
    if (rc)
        cluster_close(&cluster->catalogue);
    else
        *catalogue = &cluster->catalogue;
    return rc;
}
