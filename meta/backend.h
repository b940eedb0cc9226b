/* What a way of keeping the catalogue provides, and what the two share. */
#ifndef COBBLE_META_BACKEND_H
#define COBBLE_META_BACKEND_H

#include "meta/catalogue.h"

#define COBBLE_DEFAULT_REPLICAS 3

/* Each does what its namesake in catalogue.h says. The last three may be NULL. */
struct cobble_backend {
    void (*close)(struct cobble_catalogue *catalogue);
    /* Reads at least the named table, if it exists. */
    int (*read)(struct cobble_catalogue *catalogue, const char *name,
                struct cobble_manifest *manifest, struct cobble_error *err);
    int (*snapshot)(struct cobble_catalogue *catalogue, struct cobble_snapshot_scope scope,
                    struct cobble_snapshot **snapshot, struct cobble_error *err);
    int (*begin)(struct cobble_intent *intent, struct cobble_error *err);
    int (*join)(struct cobble_intent *intent, struct cobble_error *err);
    int (*hand_over)(const struct cobble_intent *intent, struct cobble_error *err);
    int (*claim_merge)(struct cobble_intent *intent, const char *table, const char *part,
                       struct cobble_error *err);
    int (*update)(struct cobble_catalogue *catalogue, const struct cobble_update *update,
                  uint64_t *commit, struct cobble_error *err);
    int (*intent_lives)(struct cobble_catalogue *catalogue, struct cobble_id id, bool *lives,
                        struct cobble_error *err);
    int (*await)(struct cobble_catalogue *catalogue, const char *table, uint64_t commit,
                 uint64_t staged, struct cobble_error *err);

    void (*end)(struct cobble_intent *intent);
    void (*interrupt)(struct cobble_catalogue *catalogue);
    bool (*is_served)(struct cobble_catalogue *catalogue);
};

struct cobble_catalogue {
    const struct cobble_backend *backend;
    struct cobble_env env;
    struct cobble_path segments;
    struct cobble_path work; /* Holds the intents' directories. */
    bool is_cluster;
    unsigned partition_bits; /* Of a new table. */
};

int cobble_directory_catalogue_open(const struct cobble_env *env, const char *path, bool create,
                                    struct cobble_catalogue **catalogue, struct cobble_error *err);
int cobble_cluster_catalogue_open(const struct cobble_env *env, const char *url,
                                  struct cobble_catalogue **catalogue, struct cobble_error *err);

/* Makes and claims the intent's directory. The caller keeps sweeps out meanwhile. */
int cobble_intent_make_directory(struct cobble_intent *intent, struct cobble_error *err);

/* Errors: CONFLICT if the intent's host has ended. */
int cobble_intent_check_host(const struct cobble_intent *intent, struct cobble_error *err);

/* Edits the table inside `manifest`, which the caller has locked and will store. */
int cobble_update_apply(struct cobble_catalogue *catalogue, const struct cobble_update *update,
                        struct cobble_manifest *manifest, struct cobble_table **table,
                        struct cobble_error *err);

#endif
