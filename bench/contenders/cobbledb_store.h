/* A data set's CobbleDB store, handled as a user would: through the `cobble` program. */
#ifndef COBBLE_BENCH_COBBLEDB_STORE_H
#define COBBLE_BENCH_COBBLEDB_STORE_H

#include "bench/harness/child.h"
#include "bench/harness/dataset.h"
#include "bench/harness/settings.h"

#define STORE_TABLE "records"

struct store {
    char path[512]; /* Or a cluster's URL. */
};

struct store_status {
    double keys;
    double index_bytes;
};

/* How pages are stored: a name for the report, and the values of two options of `cobble load`. */
struct page_form {
    const char *name;
    const char *precision;
    const char *compression;
};

/* The one beside this program, so that the library and the server are of one build. */
const char *cobble_program(void);

/* Waits until a server, node or router listens. */
uint16_t cobble_await_port(const struct child *server);

/* Waits until a load has made its commit. */
uint64_t cobble_await_commit(const struct child *loader);

/* Makes `data` all that STORE_TABLE holds, and returns the commit. */
uint64_t store_replace(const struct settings *settings, const struct store *store,
                       const struct dataset *data);

/* Where the data set's store is, or will be. */
struct store store_of(const struct dataset *data);

/* Makes that store, with a page of harness/pages.h for each of the data set's keys. */
void store_load_pages(const struct settings *settings, const struct dataset *data,
                      const struct page_form *form);

/* Loads `data` into STORE_TABLE, unless that has been done. */
struct store store_prepare(const struct settings *settings, const struct dataset *data);

/* Writes `count` records, from number `first`, as input for store_start_load(). */
void store_write_input(const struct dataset *data, uint32_t first, uint32_t count,
                       const char *path);

/* The same for all the records, in a random order. */
void store_write_shuffled_input(const struct dataset *data, const char *path);

/* All the records in order. Closes `file`, and returns whether all was written. */
bool store_write_records(const struct dataset *data, FILE *file);

struct child store_start_load(const struct settings *settings, const struct store *store,
                              const char *table, const char *input_path);

struct child store_serve(const struct settings *settings, const struct store *store,
                         size_t cache_bytes);

/* Summed over the tables. */
struct store_status store_status(const struct settings *settings, const struct store *store);

#endif
