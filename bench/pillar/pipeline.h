/* A Pillar in the cluster's PostgreSQL, with one worker and one destination, all with default
 * options. One can exist at a time. */
#ifndef COBBLE_BENCH_PIPELINE_H
#define COBBLE_BENCH_PIPELINE_H

#include "bench/cluster/cluster.h"
#include "bench/pillar/database.h"

enum entrance { BY_COMMAND, BY_SQL, ENTRANCE_COUNT };

extern const char *const entrance_names[ENTRANCE_COUNT];

struct pipeline {
    const struct settings *settings;
    const char *url;
    const char *table; /* And its destination. */
    PGconn *database;
    struct child worker;
};

/* Empty. Until it is closed this process runs on any CPU, as `cobble pillar put` does. */
struct pipeline pipeline_open(struct cluster *cluster, const char *table);
void pipeline_close(const struct pipeline *pipeline);

/* Returns the time, after a checkpoint: or a trial would pay for writing out the one before. */
double pipeline_start_trial(const struct pipeline *pipeline);

/* Returns when the pages are durable. */
void pipeline_put(const struct pipeline *pipeline, enum entrance entrance,
                  const struct crawl *crawl);

/* Until the worker has applied all that was put; and until Lorry has also made it readable. */
void pipeline_await_applied(const struct pipeline *pipeline);
void pipeline_await_delivered(const struct pipeline *pipeline);

/* With `once`, it ends by itself when it has nothing to do. */
struct child pipeline_start_lorry(const struct pipeline *pipeline, const char *store, bool once);

/* Ends the run unless the destination has this many pages, all complete. */
void pipeline_check_count(const struct pipeline *pipeline, uint32_t pages);

#endif
