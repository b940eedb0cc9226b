#include "meta/cluster/collect.h"

#include "meta/cluster/object_fs.h"

enum { OBJECTS_AT_ONCE = 256 };

static int change_nothing(void *context, struct cobble_arena *arena, struct cobble_table *table,
                          struct cobble_error *err) {
    (void)context, (void)arena, (void)table, (void)err;
    return COBBLE_OK;
}

/* Any update drops a rebuild whose writer is gone, but the table may not get another. */
static int drop_a_dead_rebuild(struct cobble_catalogue *catalogue, struct cobble_pg *pg,
                               struct cobble_error *err) {
    int rc = cobble_pg_run_alone(pg, err,
                                 "SELECT name FROM tables WHERE rebuild IS NOT NULL AND "
                                 "NOT EXISTS (SELECT FROM intents WHERE id = rebuild) LIMIT 1");
    if (rc || !cobble_pg_rows(pg)) return rc;
    struct cobble_update update = {
        .table = cobble_pg_text(pg, 0, 0), .create = true, .edit = change_nothing};
    uint64_t commit;
    return cobble_catalogue_update(catalogue, &update, &commit, err);
}

/* The writer of an abandoned upload may only be paused, and finish it at any time. So that name is
 * deleted again and again, ever more rarely. */
static int delete_due_objects(struct cobble_pg *pg, const struct cobble_object_fs *fs,
                              size_t *deleted, struct cobble_error *err) {
    /* Pushing their time on keeps other collectors off them for a while. An upload that never
     * became part of a table has no readers to wait for. */
    int rc = cobble_pg_run_alone(
        pg, err,
        "UPDATE objects SET delete_after = now() + (SELECT lease FROM store) WHERE id IN "
        "(SELECT id FROM objects WHERE delete_after <= now() AND retired IS NOT NULL "
        "  AND NOT EXISTS (SELECT FROM intents WHERE pin < retired) "
        "  AND EXISTS (SELECT FROM store WHERE id = $2 AND home = this_database()) "
        "LIMIT $1 FOR UPDATE SKIP LOCKED) "
        "RETURNING id, (abandoned_at > now() - interval '7 days') IS TRUE",
        cobble_pg_of(OBJECTS_AT_ONCE), cobble_pg_of(fs->store));
    if (rc) return rc;

    struct cobble_buffer for_now = {0}, for_good = {0};
    for (size_t row = 0, count = cobble_pg_rows(pg); !rc && row < count; row++) {
        struct cobble_id id = cobble_pg_id(pg, row, 0);
        if ((rc = cobble_objects_delete(fs->objects, cobble_object_name(fs->store, id).text, err)))
            break;
        cobble_pg_array_add(cobble_pg_flag(pg, row, 1) ? &for_now : &for_good, cobble_pg_of(id));
        ++*deleted;
    }
    const char *again = cobble_pg_array_end(&for_now), *done = cobble_pg_array_end(&for_good);
    struct cobble_error later; /* If this fails they are only deleted again. */
    if (again && done && *deleted)
        cobble_pg_run_alone(pg, &later,
                            "WITH again AS (UPDATE objects SET delete_after = now() + "
                            "  greatest(6 * (SELECT grace FROM store), now() - abandoned_at) "
                            "  WHERE id = ANY ($1)) "
                            "DELETE FROM objects WHERE id = ANY ($2)",
                            cobble_pg_of(again), cobble_pg_of(done));
    cobble_buffer_free(&for_now);
    cobble_buffer_free(&for_good);
    return rc;
}

int cobble_collect(struct cobble_catalogue *catalogue, struct cobble_pg *pg, size_t *deleted,
                   struct cobble_error *err) {
    COBBLE_ASSERT(cobble_catalogue_is_cluster(catalogue));
    struct cobble_fs *fs = cobble_catalogue_env(catalogue)->fs;
    *deleted = 0;
    int rc = cobble_pg_run_alone(
        pg, err,
        /* A writer could not renew while PostgreSQL was down. One that commits holds its row. */
        "DELETE FROM intents WHERE id IN (SELECT id FROM intents "
        "  WHERE greatest(renewed_at, pg_postmaster_start_time()) "
        "    < now() - (SELECT lease FROM store) FOR UPDATE SKIP LOCKED); "
        "UPDATE objects SET intent = NULL, retired = 0, delete_after = now(), abandoned_at = now() "
        "WHERE intent IS NOT NULL AND NOT EXISTS (SELECT FROM intents WHERE id = intent); "
        "DELETE FROM updates WHERE made_at < now() - interval '7 days'; "
        "DELETE FROM commits WHERE made_at < now() - interval '30 days'");
    if (!rc) rc = drop_a_dead_rebuild(catalogue, pg, err);
    if (rc) return rc;
    return delete_due_objects(pg, COBBLE_CONTAINER_OF(fs, struct cobble_object_fs, fs), deleted,
                              err);
}

int cobble_merger_report(struct cobble_pg *pg, const char *problem, struct cobble_error *err) {
    return cobble_pg_run_alone(
        pg, err, "UPDATE store SET merger_seen_at = now(), merger_problem = encode($1, 'escape')",
        cobble_pg_of(cobble_text(problem)));
}
