/* The catalogue says which segments make up each table. Loads, merges and rollbacks are written
 * against this interface, and do not know whether it is a directory or a cluster.
 *
 * A writer declares an intent, writes segments in the intent's directory, and commits. Until the
 * commit nothing is visible; whatever an intent leaves behind is collected. */
#ifndef COBBLE_META_CATALOGUE_H
#define COBBLE_META_CATALOGUE_H

#include "engine/snapshot.h"

struct cobble_catalogue;

/* All zeros is one that has not begun. */
struct cobble_intent {
    struct cobble_catalogue *catalogue;
    struct cobble_id id;
    struct cobble_path directory;
    struct cobble_file claim, merge_turn;
    struct cobble_id host; /* Zeros, unless it writes for another process's intent. */
};

/* A URL may hold a password, so it is never printed. */
static inline bool cobble_is_url(const char *location) {
    return strstr(location, "://") != NULL;
}

/* `location` is a directory or a postgresql:// URL. `create` makes a directory store if there is
 * nothing there. Threads: one at a time; any number of catalogues may write to one store. */
int cobble_catalogue_open(const struct cobble_env *env, const char *location, bool create,
                          struct cobble_catalogue **catalogue, struct cobble_error *err);
void cobble_catalogue_close(struct cobble_catalogue *catalogue); /* Accepts NULL. */

bool cobble_catalogue_is_cluster(const struct cobble_catalogue *catalogue);

/* Committed segments can be opened in this directory through this file system, until a later
 * update drops them. In a cluster, opening one downloads it. */
const struct cobble_env *cobble_catalogue_env(const struct cobble_catalogue *catalogue);
const char *cobble_catalogue_segments(const struct cobble_catalogue *catalogue);

/* Makes every transfer to or from the object store fail from now on. Any thread may call it. */
void cobble_catalogue_interrupt(struct cobble_catalogue *catalogue);

/* True if this machine has the store open for reads, which a writer should not slow down. */
bool cobble_catalogue_is_served(struct cobble_catalogue *catalogue);

/* Sets `*table` to the table as it is now, inside `manifest`. With `create`, a table that does not
 * exist is one at commit 0. With no name, reads every table and does not set `*table`.
 * Free the manifest's arena afterwards, whatever the result. */
int cobble_catalogue_read(struct cobble_catalogue *catalogue, const char *name, bool create,
                          struct cobble_manifest *manifest, struct cobble_table **table,
                          struct cobble_error *err);

/* For a reader that must finish whatever is dropped meanwhile. Its segments are either `opened`, or
 * kept from collection for as long as the catalogue stays open. */
int cobble_catalogue_snapshot(struct cobble_catalogue *catalogue,
                              struct cobble_snapshot_scope scope, struct cobble_snapshot **snapshot,
                              struct cobble_error *err);

/* On success, whatever was read from the catalogue before it is durable.
 * End the intent afterwards, whatever the result. */
int cobble_intent_begin(struct cobble_catalogue *catalogue, struct cobble_intent *intent,
                        struct cobble_error *err);
void cobble_intent_end(struct cobble_intent *intent);

/* Begins an intent that commits nothing itself: it hands its segments over to `host`, the intent of
 * a process that may be on another machine. From then on they are the host's, to commit or to leave
 * for collection. End the intent afterwards, whatever the result.
 * Errors: CONFLICT, from either, if the host has ended. */
int cobble_intent_join(struct cobble_catalogue *catalogue, struct cobble_id host,
                       struct cobble_intent *intent, struct cobble_error *err);
int cobble_intent_hand_over(const struct cobble_intent *intent, struct cobble_error *err);

/* Keeps others from merging that part of the table until the intent ends; in a directory, any part
 * of it. An intent may claim several parts of one table. Errors: CONFLICT if another has it. */
int cobble_intent_claim_merge(struct cobble_intent *intent, const char *table, const char *part,
                              struct cobble_error *err);

struct cobble_update {
    const char *table;
    bool create;
    const struct cobble_intent *intent; /* Holds the segments that `edit` adds, already synced. */
    /* May run more than once, each time on the table as it then is. */
    int (*edit)(void *context, struct cobble_arena *arena, struct cobble_table *table,
                struct cobble_error *err);
    void *context;
    struct cobble_id backup_of; /* Set by a backup alone. */
};

/* Every update but a backup's clears the manifest's `backup_of`, and a backup's is refused from
 * then on: it would undo that update, or name files that it dropped. This is the same check, for a
 * backup to make before it copies anything. Errors: INVALID. */
int cobble_backup_admit(const struct cobble_manifest *destination, struct cobble_id backup_of,
                        struct cobble_error *err);

/* Applies the edit to the current table, atomically and durably, and returns the table's commit.
 * Errors: CONFLICT if the intent has been collected. After any but IN_DOUBT, nothing
 * has changed. */
int cobble_catalogue_update(struct cobble_catalogue *catalogue, const struct cobble_update *update,
                            uint64_t *commit, struct cobble_error *err);

/* Waits until readers get `commit`; or, if `staged` is not 0, until the replicas hold the version
 * of that number, or it is aborted. Errors: UNAVAILABLE if they have stopped getting nearer. */
int cobble_catalogue_await(struct cobble_catalogue *catalogue, const char *table, uint64_t commit,
                           uint64_t staged, struct cobble_error *err);

#endif
