/* An open Pillar: a connection to each of its databases. One thread at a time. */
#ifndef COBBLE_INGEST_PILLAR_PILLAR_H
#define COBBLE_INGEST_PILLAR_PILLAR_H

#include "format/record.h"
#include "meta/cluster/pg.h"

enum {
    COBBLE_MAX_SHARDS = 1024,
    COBBLE_DEFAULT_SHARDS = 16,
    COBBLE_MAX_DATABASES = 64,
    COBBLE_HOME = 0, /* The database that has the definitions, and names the others. */
};

#define COBBLE_DEFAULT_CHUNKER "default"

struct cobble_pillar {
    const struct cobble_env *env;
    int stop_fd;
    struct cobble_id id;
    unsigned shard_bits;
    size_t shard_count, database_count;
    struct cobble_pg *databases[COBBLE_MAX_DATABASES];
    bool checked[COBBLE_MAX_DATABASES];
};

/* With a `stop_fd` of -1, as for a short command, each statement waits through an outage. Otherwise
 * it fails at once, for the caller's loop to try again, and the connections listen for notices.
 * Close it afterwards, whatever the result. */
int cobble_pillar_open(struct cobble_pillar *pillar, const struct cobble_env *env, const char *url,
                       int stop_fd, struct cobble_error *err);
void cobble_pillar_close(struct cobble_pillar *pillar);

/* Makes sure, the first time, that the database is the one that the home takes it for. */
int cobble_pillar_database(struct cobble_pillar *pillar, size_t number, struct cobble_pg **pg,
                           struct cobble_error *err);

/* After a query for a fault, such as chunker_fault(). Errors: NOT_FOUND if it gave one. */
int cobble_pillar_refusal(const struct cobble_pg *pg, struct cobble_error *err);

/* Returns when something may have changed, or after `wait_ms`. False if it is time to stop. */
bool cobble_pillar_sleep(struct cobble_pillar *pillar, int wait_ms);

static inline size_t cobble_shard_of(const struct cobble_pillar *pillar, struct cobble_slice url) {
    return cobble_partition_of(cobble_key_hash(url), pillar->shard_bits);
}

static inline size_t cobble_database_of(const struct cobble_pillar *pillar, size_t shard) {
    COBBLE_ASSERT(pillar->database_count > 0);
    return shard % pillar->database_count;
}

/* Opens one database, which need not hold a Pillar yet. */
int cobble_pillar_connect(const struct cobble_env *env, const char *url, int stop_fd,
                          struct cobble_pg **pg, struct cobble_error *err);

#endif
