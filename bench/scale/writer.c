#include "bench/scale/writer.h"

#include "bench/harness/machine.h"
#include "bench/harness/must.h"
#include "ingest/merge_policy.h"
#include "ingest/merger.h"

#include <unistd.h>

struct writer writer_open(const struct store *store, unsigned partitions) {
    struct writer writer = {{.table = STORE_TABLE,
                             .resources = {1, COBBLE_DEFAULT_MEMORY},
                             .create = true,
                             .partitions = partitions}};
    struct cobble_error error;
    must_succeed(cobble_catalogue_open(&cobble_system_env, store->path, true,
                                       &writer.load.catalogue, &error),
                 &error);
    return writer;
}

void writer_close(struct writer *writer) {
    cobble_catalogue_close(writer->load.catalogue);
}

struct records {
    struct cobble_rows rows;
    const struct dataset *data;
    uint32_t first, count;
};

static int pour(struct cobble_rows *rows, struct cobble_sorter *sorter, struct cobble_error *err) {
    const struct records *records = COBBLE_CONTAINER_OF(rows, struct records, rows);
    int rc = COBBLE_OK;
    for (uint32_t i = 0; !rc && i < records->count; i++) {
        char key[KEY_SIZE];
        dataset_key(records->first + i, key);
        struct cobble_row row = {.key = {key, sizeof key},
                                 .value = dataset_value(records->data, records->first + i)};
        rc = cobble_sorter_append(sorter, &row, err);
    }
    return rc;
}

void writer_commit(struct writer *writer, const struct dataset *data, uint32_t first,
                   uint32_t count) {
    struct cobble_catalogue *catalogue = writer->load.catalogue;
    struct cobble_merger merger = {catalogue, STORE_TABLE, writer->load.resources};
    struct records records = {{pour}, data, first, count};
    struct cobble_load_result result;
    struct cobble_error error;

    double began = process_cpu_us(getpid());
    int rc = cobble_load(&writer->load, &records.rows, &result, &error);
    if (!rc) rc = cobble_catalogue_await(catalogue, STORE_TABLE, result.commit, 0, &error);
    if (!rc && !cobble_catalogue_is_cluster(catalogue))
        rc = cobble_merge_table(&merger, false, &result.commit, &error);
    must_succeed(rc, &error);
    writer->cpu_ms += (process_cpu_us(getpid()) - began) / 1e3;
    writer->commit = result.commit;
}

struct table_shape writer_survey(const struct writer *writer) {
    struct cobble_manifest manifest;
    struct cobble_table *table;
    struct cobble_error error;
    must_succeed(cobble_catalogue_read(writer->load.catalogue, STORE_TABLE, false, &manifest,
                                       &table, &error),
                 &error);

    const struct cobble_version *live = &table->versions[COBBLE_LIVE];
    struct cobble_totals totals = {0};
    struct cobble_buffer bytes = {0};
    cobble_manifest_encode(&manifest, &bytes);
    if (!cobble_totals_add_version(&totals, live) || bytes.failed)
        errx(EXIT_FAILURE, "out of memory");

    struct table_shape shape = {0, totals.segments, bytes.size, true};
    for (size_t p = 0; p < live->partition_count; p++) {
        shape.runs = cobble_max(shape.runs, live->partitions[p].run_count);
        shape.is_merged &= !cobble_merge_policy(&live->partitions[p]);
    }
    cobble_buffer_free(&bytes);
    cobble_arena_free(&manifest.arena);
    return shape;
}

static int count_one(void *count, const char *name, struct cobble_error *err) {
    (void)name, (void)err;
    ++*(size_t *)count;
    return COBBLE_OK;
}

size_t count_files(const char *directory) {
    size_t count = 0;
    struct cobble_error error;
    must_succeed(cobble_directory_list(directory, count_one, &count, &error), &error);
    return count;
}
