/* A new cluster whose every process can be metered. It borrows only the PostgreSQL
 * of the shared cluster, in which it has a database of its own. */
#ifndef COBBLE_BENCH_RIG_H
#define COBBLE_BENCH_RIG_H

#include "bench/cluster/cluster.h"
#include "bench/pillar/database.h"
#include "bench/scale/growth.h"
#include "bench/scale/writer.h"

struct rig {
    const struct settings *settings;
    struct store store;
    PGconn *database; /* In the catalogue's schema. */
    struct writer writer;
    struct writer observer; /* Only surveys, and is not metered. */
    struct child controller, merger, nodes[NODE_COUNT];
    uint16_t port; /* Of a node. */
};

/* CPU times are milliseconds. */
enum meter { WRITER, POSTGRES, NODE, CONTROLLER, MERGER, WAL_KIB, UPDATES, METER_COUNT };

struct meters {
    double of[METER_COUNT];
};

/* An empty catalogue, with a writer but no role. */
struct rig rig_open(struct cluster *cluster, unsigned partitions);
void rig_start_roles(struct rig *rig);
void rig_close(struct rig *rig);

/* Waits until nothing is left to merge, to fetch or to report. */
struct table_shape rig_settle(const struct rig *rig);

/* NODE is the mean of the nodes, and POSTGRES the sum of the sessions of the writer and roles. */
struct meters rig_meters(const struct rig *rig);

/* Notes what has been used since `before`, for each of `count` pieces of work. */
void rig_note(const struct rig *rig, const struct meters *before, double count, const char *work,
              struct growth *growth);

#endif
