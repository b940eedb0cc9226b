/* The commits that users ask for. Each is all or nothing. Waiting for readers and merging are
 * separate steps. */
#ifndef COBBLE_INGEST_LOAD_H
#define COBBLE_INGEST_LOAD_H

#include "base/log.h"
#include "ingest/sorter.h"
#include "meta/catalogue.h"

struct cobble_load {
    struct cobble_catalogue *catalogue;
    const char *table;
    struct cobble_resources resources;
    bool create;          /* The table, if there is none. */
    bool replace;         /* Make a new version. */
    bool force;           /* Even if that version is empty. */
    bool set_compression; /* Otherwise the table keeps its setting. */
    enum cobble_compression compression;
    unsigned partitions;    /* Of a new table; 0 for the store's default. */
    unsigned replicas;      /* 0 keeps the table's setting. */
    struct cobble_log *log; /* Told when the load has to wait or start again. May be NULL. */
    enum cobble_kind kind;  /* 0: the table's, or for a new one bytes. */
    bool set_precision;
    enum cobble_precision precision;
    const char *topic; /* To detach from. */
};

struct cobble_load_result {
    uint64_t commit;
    struct cobble_sort_counts counts;
    struct cobble_totals written;
    size_t batches_skipped; /* Because they had been published before. */
    bool lacks_embeddings;  /* The table holds pages, and none has any. */
};

int cobble_load(const struct cobble_load *load, struct cobble_rows *rows,
                struct cobble_load_result *result, struct cobble_error *err);

/* Commits built batches together; where they share a key, the later one wins. Every block is
 * checked as it is copied. If all have been published before, nothing changes and the result
 * names that commit. */
int cobble_publish(const struct cobble_load *load, const char *const *directories, size_t count,
                   struct cobble_load_result *result, struct cobble_error *err);

#endif
