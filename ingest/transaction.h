/* What loading, publishing and delivering share: an intent to write in, and the commit that ends
 * it. */
#ifndef COBBLE_INGEST_TRANSACTION_H
#define COBBLE_INGEST_TRANSACTION_H

#include "ingest/load.h"
#include "meta/edit.h"

/* A small batch is better as one object that several nodes fetch than as one for each partition. */
#define COBBLE_SMALLEST_CUT (256 * COBBLE_KIB)

struct cobble_transaction {
    const struct cobble_load *load;
    struct cobble_manifest manifest;
    struct cobble_table *table; /* As it was at the beginning. */
    struct cobble_intent intent;
    struct cobble_output output;
    struct cobble_commit commit; /* The caller writes its run to `output`, and may add receipts. */
    uint64_t building;           /* The version that it has begun and not yet made live. */
    uint64_t awaited;            /* The version of the first replace that it had to wait for. */
    struct cobble_models models;
    struct cobble_run deleted_before; /* Tombstones for the version kept for rollback alone. */
    bool gathered; /* Others have handed over the commit's run and deletes, so they are not here. */
    bool has_waited, overtaken;
    bool lacks_notes[COBBLE_MAX_VERSIONS]; /* Of deletes, after this one. */
};

/* A feed's writer gives a `delivery`, which names the feed now and is filled in by the commit.
 * End the transaction afterwards, whatever the result. */
int cobble_transaction_begin(struct cobble_transaction *transaction, const struct cobble_load *load,
                             const struct cobble_delivery *delivery, struct cobble_error *err);

/* Call it before reading any input. For a replace it begins the new version, so that loads and
 * deletes made from now on will lie above this one's rows. It waits for another replace.
 * Errors: INVALID if the table is written to during that wait. */
int cobble_transaction_start(struct cobble_transaction *transaction, struct cobble_error *err);

/* Errors: CONFLICT if another writer has published one of its batches since it began, or moved one
 * of its checkpoints; a replace, which could not start again, never gets that. */
int cobble_transaction_commit(struct cobble_transaction *transaction,
                              struct cobble_load_result *result, struct cobble_error *err);

void cobble_transaction_end(struct cobble_transaction *transaction);

#endif
