#include "base/scheme.h"
#include "meta/backend.h"
#include "meta/edit.h"
#include "meta/sweep.h"

int cobble_catalogue_open(const struct cobble_env *env, const char *location, bool create,
                          struct cobble_catalogue **catalogue, struct cobble_error *err) {
    *catalogue = NULL;
    if (!*location) return cobble_fail(err, COBBLE_INVALID, "the store's name is empty");
    if (cobble_after_scheme(location))
        return cobble_fail(err, COBBLE_INVALID,
                           "a server's address is only for reading keys; this command needs the "
                           "store's directory, or the cluster's postgresql:// URL");
    return cobble_is_url(location)
               ? cobble_cluster_catalogue_open(env, location, catalogue, err)
               : cobble_directory_catalogue_open(env, location, create, catalogue, err);
}

void cobble_catalogue_close(struct cobble_catalogue *catalogue) {
    if (catalogue) catalogue->backend->close(catalogue);
}

bool cobble_catalogue_is_cluster(const struct cobble_catalogue *catalogue) {
    return catalogue->is_cluster;
}

const struct cobble_env *cobble_catalogue_env(const struct cobble_catalogue *catalogue) {
    return &catalogue->env;
}

const char *cobble_catalogue_segments(const struct cobble_catalogue *catalogue) {
    return catalogue->segments.text;
}

void cobble_catalogue_interrupt(struct cobble_catalogue *catalogue) {
    if (catalogue->backend->interrupt) catalogue->backend->interrupt(catalogue);
}

bool cobble_catalogue_is_served(struct cobble_catalogue *catalogue) {
    return catalogue->backend->is_served && catalogue->backend->is_served(catalogue);
}

static int find_table(const struct cobble_catalogue *catalogue, struct cobble_manifest *manifest,
                      const char *name, bool create, struct cobble_table **table,
                      struct cobble_error *err) {
    int rc = cobble_manifest_find(manifest, cobble_text(name), table, err);
    if (rc != COBBLE_NOT_FOUND) return rc;
    if (*table && (*table)->versions[COBBLE_BUILDING].number) return COBBLE_OK;
    if (!create) return rc;

    if (!*table) {
        struct cobble_slice old = {manifest->tables, manifest->table_count * sizeof **table};
        struct cobble_table *tables = cobble_arena_copy(&manifest->arena, old, sizeof **table);
        if (!tables) return cobble_fail_memory(err);
        size_t at = manifest->table_count++;
        for (; at > 0 && strcmp(tables[at - 1].name, name) > 0; at--) tables[at] = tables[at - 1];
        tables[at] = (struct cobble_table){0};
        manifest->tables = tables;
        *table = &tables[at];
    }
    /* A first load that failed leaves nothing of its settings. */
    **table = (struct cobble_table){.name = name,
                                    .kind = COBBLE_KIND_BYTES,
                                    .partition_bits = catalogue->partition_bits,
                                    .replicas = COBBLE_DEFAULT_REPLICAS,
                                    .versions_begun = (*table)->versions_begun};
    return COBBLE_OK;
}

int cobble_catalogue_read(struct cobble_catalogue *catalogue, const char *name, bool create,
                          struct cobble_manifest *manifest, struct cobble_table **table,
                          struct cobble_error *err) {
    *manifest = (struct cobble_manifest){0};
    int rc = catalogue->backend->read(catalogue, name, manifest, err);
    return rc || !name ? rc : find_table(catalogue, manifest, name, create, table, err);
}

int cobble_catalogue_snapshot(struct cobble_catalogue *catalogue,
                              struct cobble_snapshot_scope scope, struct cobble_snapshot **snapshot,
                              struct cobble_error *err) {
    return catalogue->backend->snapshot(catalogue, scope, snapshot, err);
}

static struct cobble_intent new_intent(struct cobble_catalogue *catalogue) {
    struct cobble_id id = cobble_id_new(&catalogue->env);
    return (struct cobble_intent){
        catalogue, id, cobble_path("%s/%s", catalogue->work.text, cobble_id_text(id).text)};
}

int cobble_intent_begin(struct cobble_catalogue *catalogue, struct cobble_intent *intent,
                        struct cobble_error *err) {
    *intent = new_intent(catalogue);
    return catalogue->backend->begin(intent, err);
}

int cobble_intent_join(struct cobble_catalogue *catalogue, struct cobble_id host,
                       struct cobble_intent *intent, struct cobble_error *err) {
    *intent = new_intent(catalogue);
    intent->host = host;
    return catalogue->backend->join(intent, err);
}

int cobble_intent_hand_over(const struct cobble_intent *intent, struct cobble_error *err) {
    return intent->catalogue->backend->hand_over(intent, err);
}

int cobble_intent_check_host(const struct cobble_intent *intent, struct cobble_error *err) {
    bool lives;
    int rc = intent->catalogue->backend->intent_lives(intent->catalogue, intent->host, &lives, err);
    if (rc || lives) return rc;
    return cobble_fail(err, COBBLE_CONFLICT,
                       "the store has no intent %s; its `cobble gather` has ended, or was silent "
                       "for too long",
                       cobble_id_text(intent->host).text);
}

int cobble_intent_make_directory(struct cobble_intent *intent, struct cobble_error *err) {
    struct cobble_fs *fs = intent->catalogue->env.fs;
    int rc = fs->make_directory(fs, intent->directory.text, err);
    return rc ? rc : cobble_path_lock(fs, intent->directory.text, &intent->claim, err);
}

void cobble_intent_end(struct cobble_intent *intent) {
    struct cobble_catalogue *catalogue = intent->catalogue;
    if (catalogue && catalogue->backend->end) catalogue->backend->end(intent);
    if (catalogue && cobble_file_is_open(&intent->claim))
        cobble_sweep_directory(catalogue->env.fs, intent->directory.text);
    cobble_file_close(&intent->claim);
    cobble_turn_end(&intent->merge_turn);
    intent->catalogue = NULL;
}

int cobble_intent_claim_merge(struct cobble_intent *intent, const char *table, const char *part,
                              struct cobble_error *err) {
    return intent->catalogue->backend->claim_merge(intent, table, part, err);
}

static int drop_abandoned_rebuild(struct cobble_catalogue *catalogue, struct cobble_table *table,
                                  struct cobble_error *err) {
    if (!table->versions[COBBLE_BUILDING].number) return COBBLE_OK;
    bool lives;
    int rc = catalogue->backend->intent_lives(catalogue, table->versions[COBBLE_BUILDING].made_by,
                                              &lives, err);
    if (!rc && !lives) cobble_rebuild_abort(table);
    return rc;
}

int cobble_update_apply(struct cobble_catalogue *catalogue, const struct cobble_update *update,
                        struct cobble_manifest *manifest, struct cobble_table **table,
                        struct cobble_error *err) {
    int rc = COBBLE_OK;
    for (size_t t = 0; !rc && t < manifest->table_count; t++)
        rc = drop_abandoned_rebuild(catalogue, &manifest->tables[t], err);
    if (!rc) rc = find_table(catalogue, manifest, update->table, update->create, table, err);
    if (rc) return rc;

    uint64_t commit_before = (*table)->commit, stamp_before = (*table)->stamp;
    if ((rc = update->edit(update->context, &manifest->arena, *table, err))) return rc;
    struct cobble_random *random = catalogue->env.random;
    if ((*table)->commit != commit_before &&
        (*table)->stamp == stamp_before) /* A copied table keeps its stamp. */
        (*table)->stamp = random->next(random);
    return COBBLE_OK;
}

int cobble_backup_admit(const struct cobble_manifest *destination, struct cobble_id backup_of,
                        struct cobble_error *err) {
    if (cobble_id_equal(backup_of, (struct cobble_id){0}) || !destination->table_count ||
        cobble_id_equal(backup_of, destination->backup_of))
        return COBBLE_OK;
    return cobble_fail(
        err, COBBLE_INVALID,
        "the destination is not a backup of this store, or has been written to since; "
        "use a new directory");
}

int cobble_catalogue_update(struct cobble_catalogue *catalogue, const struct cobble_update *update,
                            uint64_t *commit, struct cobble_error *err) {
    return catalogue->backend->update(catalogue, update, commit, err);
}

int cobble_catalogue_await(struct cobble_catalogue *catalogue, const char *table, uint64_t commit,
                           uint64_t staged, struct cobble_error *err) {
    return catalogue->backend->await(catalogue, table, commit, staged, err);
}
