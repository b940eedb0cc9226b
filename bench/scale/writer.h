/* A writer that stays open between its commits, as Lorry and the tiler do. It runs in this
 * process, on STORE_TABLE. */
#ifndef COBBLE_BENCH_WRITER_H
#define COBBLE_BENCH_WRITER_H

#include "bench/contenders/cobbledb_store.h"
#include "ingest/load.h"

struct writer {
    struct cobble_load load;
    uint64_t commit;
    double cpu_ms; /* Of all its commits. */
};

struct table_shape {
    size_t runs; /* Of the partition that has most. */
    size_t segments, manifest_bytes;
    bool is_merged; /* As far as the policy wants. */
};

/* With 0 `partitions`, the table gets the store's default. */
struct writer writer_open(const struct store *store, unsigned partitions);
void writer_close(struct writer *writer);

/* Commits `count` records from number `first` and waits for readers. In a directory it merges. */
void writer_commit(struct writer *writer, const struct dataset *data, uint32_t first,
                   uint32_t count);

struct table_shape writer_survey(const struct writer *writer);

size_t count_files(const char *directory);

#endif
