/* RocksDB at its best for this job: ingested files in one level, read by batched MultiGet. */
#include "bench/contenders/rocksdb.h"

#include "bench/contenders/contenders.h"
#include "bench/harness/machine.h"

#include <stdio.h>
#include <unistd.h>

/* As large as a CobbleDB segment. MultiGet reads in parallel only within one file. */
#define FILE_BYTES COBBLE_GIB

struct rocks {
    struct contender contender;
    rocksdb_t *db;
    rocksdb_column_family_handle_t *family;
    rocksdb_readoptions_t *read_options;
    rocksdb_pinnableslice_t *pinned[MAX_BATCH];
    size_t pinned_count;
};

/* A RocksDB built with liburing uses it only if the program defines this. */
__attribute__((visibility("default"))) bool RocksDbIOUringEnable(void);
bool RocksDbIOUringEnable(void) {
    return true;
}

struct rocks_path rocks_path_of(const struct dataset *data) {
    struct rocks_path path;
    snprintf(path.text, sizeof path.text, "%s/rocksdb", data->directory);
    return path;
}

/* Every file stays open with its index and filter in memory, outside the cache, as in CobbleDB. */
rocksdb_options_t *rocks_options(const struct dataset *data, size_t cache_bytes, const char *more) {
    char text[1024];
    snprintf(text, sizeof text,
             "create_if_missing=true;"
             "use_direct_reads=true;"
             "compression=%s;"
             "disable_auto_compactions=true;"
             "max_open_files=-1;"
             "block_based_table_factory={"
             "  block_cache={capacity=%zu;num_shard_bits=0};" /* There is one reader. */
             "  cache_index_and_filter_blocks=false;"
             "  filter_policy=bloomfilter:10;"
             "  block_size=4096;"
             "  checksum=kXXH3;"
             "  data_block_index_type=kDataBlockBinaryAndHash};%s",
             data->compressed ? "kZSTD" : "kNoCompression", cache_bytes, more);

    char *error = NULL;
    rocksdb_options_t *defaults = rocksdb_options_create();
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_get_options_from_string(defaults, text, options, &error);
    rocks_check(error);
    rocksdb_options_destroy(defaults);
    return options;
}

static void write_file(const rocksdb_options_t *options, const char *path,
                       const struct dataset *data, uint32_t first, uint32_t end) {
    char *error = NULL;
    rocksdb_envoptions_t *environment = rocksdb_envoptions_create();
    rocksdb_sstfilewriter_t *writer = rocksdb_sstfilewriter_create(environment, options);
    rocksdb_sstfilewriter_open(writer, path, &error);
    rocks_check(error);
    for (uint32_t number = first; number < end; number++) {
        char key[KEY_SIZE];
        dataset_key(number, key);
        struct cobble_slice value = dataset_value(data, number);
        rocksdb_sstfilewriter_put(writer, key, KEY_SIZE, value.data, value.size, &error);
        rocks_check(error);
    }
    rocksdb_sstfilewriter_finish(writer, &error);
    rocks_check(error);
    rocksdb_sstfilewriter_destroy(writer);
    rocksdb_envoptions_destroy(environment);
}

void rocks_ingest_file(rocksdb_t *db, const char *path) {
    char *error = NULL;
    rocksdb_ingestexternalfileoptions_t *moving = rocksdb_ingestexternalfileoptions_create();
    rocksdb_ingestexternalfileoptions_set_move_files(moving, true);
    rocksdb_ingest_external_file(db, &path, 1, moving, &error);
    rocks_check(error);
    rocksdb_ingestexternalfileoptions_destroy(moving);
}

/* The files do not overlap, so all land in the last level and a key is sought in only one. */
static void ingest(rocksdb_t *db, const rocksdb_options_t *options, const struct dataset *data) {
    const char *path = "incoming.sst";
    uint32_t keys_per_file = (uint32_t)(FILE_BYTES / (KEY_SIZE + data->value_size));
    for (uint32_t first = 0; first < data->count; first += keys_per_file) {
        uint32_t end = (uint32_t)cobble_min(first + keys_per_file, data->count);
        write_file(options, path, data, first, end);
        rocks_ingest_file(db, path);
    }
}

static void unpin(struct rocks *self) {
    for (size_t i = 0; i < self->pinned_count; i++) rocksdb_pinnableslice_destroy(self->pinned[i]);
}

static void read_batch(struct contender *contender, const struct batch *batch,
                       struct cobble_slice *values) {
    struct rocks *self = COBBLE_CONTAINER_OF(contender, struct rocks, contender);
    const char *keys[MAX_BATCH] = {0};
    size_t key_sizes[MAX_BATCH] = {0};
    char *errors[MAX_BATCH] = {0};
    for (size_t i = 0; i < batch->count; i++) {
        keys[i] = batch->keys[i].data;
        key_sizes[i] = batch->keys[i].size;
    }

    unpin(self);
    rocksdb_batched_multi_get_cf(self->db, self->read_options, self->family, batch->count, keys,
                                 key_sizes, self->pinned, errors, false);
    self->pinned_count = batch->count;
    for (size_t i = 0; i < batch->count; i++) {
        rocks_check(errors[i]);
        values[i].data = rocksdb_pinnableslice_value(self->pinned[i], &values[i].size);
    }
}

static void close_contender(struct contender *contender) {
    struct rocks *self = COBBLE_CONTAINER_OF(contender, struct rocks, contender);
    unpin(self);
    rocksdb_readoptions_destroy(self->read_options);
    rocksdb_column_family_handle_destroy(self->family);
    rocksdb_close(self->db);
    free(self);
}

struct contender *open_rocksdb(const struct dataset *data, size_t cache_bytes) {
    struct rocks *self = must_allocate(sizeof *self);
    self->contender = (struct contender){"RocksDB", data, 0, read_batch, close_contender};
    self->read_options = rocksdb_readoptions_create();
    rocksdb_readoptions_set_ignore_range_deletions(self->read_options, true); /* There are none. */

    struct rocks_path path = rocks_path_of(data);
    bool is_new = access(path.text, F_OK) != 0;

    char *error = NULL;
    const char *family_name = "default";
    rocksdb_options_t *options = rocks_options(data, cache_bytes, "");
    const rocksdb_options_t *family_options = options;
    self->db = rocksdb_open_column_families(options, path.text, 1, &family_name, &family_options,
                                            &self->family, &error);
    rocks_check(error);
    if (is_new) ingest(self->db, options, data);
    rocksdb_options_destroy(options);
    return &self->contender;
}

/* Whether io_uring is used depends on the build, the kernel and its policy, so we watch a cold
 * batch: reads through a ring are not counted as read system calls. */
void describe_rocksdb(void) {
    enum { KEYS = 16 };
    struct dataset data = dataset_create("probe", 16 * COBBLE_KIB, 2 * COBBLE_MIB);
    struct contender *rocks = open_rocksdb(&data, COBBLE_MIB);
    struct cobble_slice values[KEYS];
    struct batch batch = {0};
    /* Far apart, because the reads of neighbours are joined. */
    for (uint32_t i = 0; i < KEYS; i++) batch_add(&batch, i * (data.count / KEYS));

    double first = process_read_calls(getpid());
    double before = process_read_calls(getpid());
    rocks->read(rocks, &batch, values);
    double calls = process_read_calls(getpid()) - before - (before - first); /* Asking reads too. */
    rocks->close(rocks);
    dataset_destroy(&data);

    const char *manner = calls >= KEYS ? "serially, without io_uring"
                         : calls >= 0  ? "through io_uring"
                                       : "in a way that this kernel does not show";
    printf("- RocksDB %s reads a batch %s: %d cold keys took %.0f read system calls.\n",
           ROCKSDB_PACKAGE_VERSION, manner, KEYS, calls);
}
