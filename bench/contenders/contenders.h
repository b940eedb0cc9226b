/* Each of these opens a contender on a data set. One that keeps files writes them into the data
 * set's directory, unless an earlier suite did. The describe functions print an item of a Markdown
 * list. */
#ifndef COBBLE_BENCH_CONTENDERS_H
#define COBBLE_BENCH_CONTENDERS_H

#include "bench/harness/contender.h"
#include "bench/harness/settings.h"

struct contender *open_cobbledb(const struct settings *settings, const struct dataset *data,
                                size_t cache_bytes);
struct contender *open_cobbledb_server(const struct settings *settings, const struct dataset *data,
                                       size_t cache_bytes);
/* A client of a node or a router that is running, and that it leaves running. */
struct contender *open_cobbledb_client(const char *name, const struct dataset *data, uint16_t port,
                                       const struct cobble_options *options);
/* A server of the pages that store_load_pages() has loaded. Asks for `parts` of each, or with 0 for
 * a selection. */
struct contender *open_cobbledb_pages(const struct settings *settings, const char *name,
                                      const struct dataset *data, size_t cache_bytes,
                                      unsigned parts);
/* Selects from the page records that `store` returns, and closes it in the end. */
struct contender *open_client_ranking(const char *name, struct contender *store);
struct contender *open_rocksdb(const struct dataset *data, size_t cache_bytes);
struct contender *open_lmdb(const struct dataset *data);
struct contender *open_redis(const struct settings *settings, const struct dataset *data);
/* Holds the values that `origin` returns, and not the data set's. */
struct contender *open_redis_copy(const struct settings *settings, struct contender *origin);
struct contender *open_disk_floor(const struct dataset *data);
struct contender *open_tcp_floor(const struct settings *settings, const struct dataset *data);
struct contender *open_spinning_floor(const struct settings *settings, const struct dataset *data);

/* The least that building a store can cost: as many bytes, written in order and synced. They are
 * one piece over and over, which the caller gets beforehand, and frees. */
void *disk_floor_piece(void);
void disk_floor_write(const struct dataset *data, const void *piece);

/* cobble_open() that ends the run on any error. The second is for a port on loopback. */
struct cobble_source *must_open(const char *address, const struct cobble_options *options);
struct cobble_source *must_connect(uint16_t port, const struct cobble_options *options);

/* cobble_get() that ends the run on any error, and sets the values of the keys that have one. */
struct cobble_reply *must_get(struct cobble_source *source, const struct cobble_request *request,
                              struct cobble_slice *values);

void describe_rocksdb(void);
void describe_lmdb(void);
void describe_redis(const struct settings *settings);

#endif
