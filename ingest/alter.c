#include "ingest/alter.h"

#include "meta/edit.h"
#include "meta/feed.h"

static int alter(const struct cobble_load *load,
                 int (*edit)(void *, struct cobble_arena *, struct cobble_table *,
                             struct cobble_error *),
                 uint64_t *commit, struct cobble_error *err) {
    struct cobble_update update = {.table = load->table, .edit = edit, .context = (void *)load};
    return cobble_catalogue_update(load->catalogue, &update, commit, err);
}

static int roll_back(void *context, struct cobble_arena *arena, struct cobble_table *table,
                     struct cobble_error *err) {
    (void)context;
    return cobble_table_rollback(arena, table, err);
}

int cobble_rollback(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err) {
    return alter(load, roll_back, commit, err);
}

/* The table as it was when the command began. */
struct first_look {
    bool building;
    uint64_t commit;
};

/* A killed writer's version has been dropped already, and that still has to be stored. */
static int abort_rebuild(void *context, struct cobble_arena *arena, struct cobble_table *table,
                         struct cobble_error *err) {
    (void)arena;
    const struct first_look *seen = context;
    if (!table->versions[COBBLE_BUILDING].number &&
        (!seen->building || seen->commit != table->commit))
        return cobble_fail(err, COBBLE_INVALID,
                           "no --replace of table \"%s\" is running; `cobble rollback` undoes one "
                           "that has finished",
                           table->name);
    cobble_rebuild_abort(table);
    return COBBLE_OK;
}

int cobble_abort(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err) {
    struct cobble_manifest manifest;
    struct cobble_table *table;
    int rc = cobble_catalogue_read(load->catalogue, load->table, false, &manifest, &table, err);
    if (!rc) {
        struct first_look seen = {table->versions[COBBLE_BUILDING].number != 0, table->commit};
        struct cobble_update update = {load->table, true, NULL, abort_rebuild, &seen};
        rc = cobble_catalogue_update(load->catalogue, &update, commit, err);
    }
    cobble_arena_free(&manifest.arena);
    return rc;
}

static int detach(void *context, struct cobble_arena *arena, struct cobble_table *table,
                  struct cobble_error *err) {
    return cobble_feed_detach(arena, table, ((const struct cobble_load *)context)->topic, err);
}

int cobble_detach(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err) {
    return alter(load, detach, commit, err);
}

static int split(void *context, struct cobble_arena *arena, struct cobble_table *table,
                 struct cobble_error *err) {
    unsigned partitions = ((const struct cobble_load *)context)->partitions;
    if (!table->commit)
        return cobble_fail(err, COBBLE_INVALID, "table \"%s\" is still being created", table->name);
    unsigned bits = partitions ? (unsigned)__builtin_ctz(partitions) : table->partition_bits + 1;
    return cobble_table_split(arena, table, bits, err);
}

int cobble_split(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err) {
    return alter(load, split, commit, err);
}

static int set_replicas(void *context, struct cobble_arena *arena, struct cobble_table *table,
                        struct cobble_error *err) {
    (void)arena, (void)err;
    table->replicas = ((const struct cobble_load *)context)->replicas;
    return COBBLE_OK;
}

int cobble_set_replicas(const struct cobble_load *load, uint64_t *commit,
                        struct cobble_error *err) {
    return alter(load, set_replicas, commit, err);
}
