/* Copies between stores of either kind. Every block is checked on the way, and each table arrives
 * whole or not at all. */
#ifndef COBBLE_OPS_BACKUP_H
#define COBBLE_OPS_BACKUP_H

#include "ingest/run_writer.h"
#include "meta/catalogue.h"

struct cobble_copy {
    struct cobble_catalogue *from, *to;
    struct cobble_resources resources;
    /* Called as each table is done, with the bytes that it took. */
    int (*copied)(struct cobble_copy *copy, const struct cobble_table *table, uint64_t bytes,
                  struct cobble_error *err);
};

/* `to` is a directory that is empty, or is an earlier backup of the same store, in which case only
 * the segments that it lacks, or that are damaged there, are copied. */
int cobble_backup(struct cobble_copy *copy, struct cobble_error *err);

/* `to` must have none of the tables, unless an earlier restore of this backup put them there. */
int cobble_restore(struct cobble_copy *copy, struct cobble_error *err);

#endif
