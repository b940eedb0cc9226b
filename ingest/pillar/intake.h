/* Stores inputs and queues them, in one transaction for each database. Files, the inbox and
 * reprocessing all come in this way. */
#ifndef COBBLE_INGEST_PILLAR_INTAKE_H
#define COBBLE_INGEST_PILLAR_INTAKE_H

#include "ingest/pillar/item.h"
#include "ingest/pillar/pillar.h"

struct cobble_intake;

/* Until it ends, the intake has the Pillar's connections to itself. End it whatever the result. */
int cobble_intake_begin(struct cobble_pillar *pillar, bool background,
                        struct cobble_intake **intake, struct cobble_error *err);

/* Abandons whatever has not been committed. Accepts NULL. */
void cobble_intake_end(struct cobble_intake *intake);

/* For statements of the caller's own, in that database's transaction. */
int cobble_intake_database(struct cobble_intake *intake, size_t number, struct cobble_pg **pg,
                           struct cobble_error *err);

/* Errors: INVALID or LIMIT if the item's models do not agree with those known; NOT_FOUND if it
 * needs a chunker that is unknown or retired, or has a retired model. The intake can then go on
 * without it. Any other ends it. The item's `chunker` must outlast the intake. */
int cobble_intake_vet(struct cobble_intake *intake, const struct cobble_item *item,
                      struct cobble_error *err);

/* Of an item that has been vetted. */
int cobble_intake_add(struct cobble_intake *intake, const struct cobble_item *item,
                      struct cobble_error *err);

enum cobble_commit_order {
    /* So that no database has embeddings of a model, or passages by a chunker, that the home does
       not know. */
    COBBLE_HOME_FIRST,
    /* For work that the home remembers, and that is done again until it commits. */
    COBBLE_HOME_LAST,
};

/* Errors: IN_DOUBT if some databases may have committed. */
int cobble_intake_commit(struct cobble_intake *intake, enum cobble_commit_order order,
                         struct cobble_error *err);

#endif
