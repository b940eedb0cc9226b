/* Changes to a table that bring no data. Each sets `*commit` to the table's. */
#ifndef COBBLE_INGEST_ALTER_H
#define COBBLE_INGEST_ALTER_H

#include "ingest/load.h"

int cobble_rollback(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err);

/* Drops the version that a --replace is building. Errors: INVALID if there is none. */
int cobble_abort(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err);

/* Ends the table's feeding from the Kafka `topic`, or with "" by Lorry. It keeps its contents. */
int cobble_detach(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err);

/* To `partitions`, or if that is 0 to twice as many. */
int cobble_split(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err);

int cobble_set_replicas(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err);

#endif
