/* The checkpoints as a batch sees them: its table's, except where the batch has moved one. */
#ifndef COBBLE_INGEST_FEATURES_LEDGER_H
#define COBBLE_INGEST_FEATURES_LEDGER_H

#include "ingest/features/landmarks.h"
#include "meta/deletions.h"
#include "meta/feed.h"

struct cobble_ledger {
    struct cobble_feed committed; /* Borrowed. */
    struct cobble_arena arena;
    struct cobble_buffer moved;        /* Of `struct cobble_checkpoint`, sorted by stream. */
    struct cobble_landmarks landmarks; /* Of the files in both, once a file is being read. */
    struct cobble_feed live;         /* Borrowed. It differs from `committed` only in a rebuild. */
    struct cobble_buffer shortfalls; /* Of `struct cobble_shortfall`. */
};

/* All zeros but for its name if there is none. It lasts as long as the ledger. */
struct cobble_checkpoint cobble_ledger_find(const struct cobble_ledger *ledger, const char *stream);

/* Keeps a copy of the checkpoint. */
int cobble_ledger_move(struct cobble_ledger *ledger, struct cobble_checkpoint checkpoint,
                       struct cobble_error *err);

/* Keeps a copy of this too. */
int cobble_ledger_add_shortfall(struct cobble_ledger *ledger, struct cobble_shortfall shortfall,
                                struct cobble_error *err);

/* Gives a delivery its checkpoints, which it borrows. */
int cobble_ledger_deliver(struct cobble_ledger *ledger, struct cobble_delivery *delivery,
                          struct cobble_error *err);

void cobble_ledger_free(struct cobble_ledger *ledger);

#endif
