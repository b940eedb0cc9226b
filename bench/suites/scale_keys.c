/* What ten times the keys cost to build, to open and to read. */
#include "base/metrics.h"
#include "bench/contenders/contenders.h"
#include "bench/harness/machine.h"
#include "bench/harness/measure.h"
#include "bench/harness/must.h"
#include "bench/scale/growth.h"
#include "bench/suites/suites.h"
#include "engine/snapshot.h"

#include <math.h>
#include <unistd.h>

enum { VALUE_SIZE = 16, BATCH = 10, NO_CACHE = 1 };

/* Through a pipe, as the text is twice the size of the store. */
static void build(const struct settings *settings, const struct dataset *data,
                  struct growth *growth) {
    struct store store = store_of(data);
    const char *argv[] = {cobble_program(), "load", store.path, STORE_TABLE, "-", NULL};
    double began = finished_children_cpu_us(), peak = 0;
    FILE *input;
    struct child loader = child_start_piped(argv, &settings->all_cpus, &input);
    store_write_records(data, input); /* weigh() would miss any that did not arrive. */
    for (; !child_has_ended(&loader); usleep(2000))
        peak = fmax(peak, process_peak_resident_bytes(loader.pid));
    free(child_finish(&loader));

    growth_note(growth, (finished_children_cpu_us() - began) / 1e6, "build: CPU, s");
    growth_note(growth, peak / COBBLE_MIB, "build: peak memory, MiB");
}

static void weigh(const struct dataset *data, struct growth *growth) {
    struct cobble_file file = {0};
    struct cobble_manifest manifest;
    struct cobble_totals totals = {0};
    struct cobble_error error;
    must_succeed(
        cobble_manifest_read(cobble_system_env.fs, store_of(data).path, &file, &manifest, &error),
        &error);
    if (!cobble_totals_add_version(&totals, &manifest.tables->versions[COBBLE_LIVE]) ||
        totals.records != data->count)
        errx(EXIT_FAILURE, "the table does not have its %u keys", data->count);
    cobble_arena_free(&manifest.arena);
    cobble_file_close(&file);

    growth_note(growth, (double)totals.bytes / COBBLE_MIB, "disk, MiB");
    growth_note(growth, (double)totals.segments, "files");
    growth_note(growth, (double)totals.index_bytes / COBBLE_MIB, "index and filters, MiB");
}

static void expect_missing(struct contender *reader, const struct batch *batch) {
    struct cobble_slice values[MAX_BATCH] = {0};
    reader->read(reader, batch, values);
    for (size_t i = 0; i < batch->count; i++)
        if (values[i].size) errx(EXIT_FAILURE, "CobbleDB found a key that was never loaded");
}

static void read_keys(const struct settings *settings, const struct dataset *data,
                      struct growth *growth) {
    double began = process_cpu_us(getpid());
    struct contender *reader = open_cobbledb(settings, data, NO_CACHE);
    growth_note(growth, (process_cpu_us(getpid()) - began) / 1e3, "open: CPU, ms");

    double keys = (double)settings->trial_batches * BATCH;
    struct tally tally = {0};
    uint64_t random = 0, reads = cobble_counter_total(COBBLE_DISK_READS);
    measure_batches(reader, BATCH, settings->trial_batches, &random, &tally);
    growth_note(growth, tally_finish(&tally).of[CPU], "a cold batch of %d: CPU, us", BATCH);
    growth_note(growth, (double)(cobble_counter_total(COBBLE_DISK_READS) - reads) / keys,
                "disk reads for a key");

    reads = cobble_counter_total(COBBLE_DISK_READS);
    for (uint32_t i = 0, absent = data->count; i < settings->trial_batches; i++) {
        struct batch batch = {0};
        while (batch.count < BATCH) batch_add(&batch, absent++);
        expect_missing(reader, &batch);
    }
    growth_note(growth, (double)(cobble_counter_total(COBBLE_DISK_READS) - reads) / keys * 1000,
                "disk reads for 1,000 absent keys");
    reader->close(reader);
}

static void run_keys(const struct settings *settings, struct cluster *cluster,
                     struct table *table) {
    (void)cluster;
    struct growth growth = {0};
    const size_t sizes[] = {settings->most_keys / 10, settings->most_keys};
    for (size_t i = 0; i < COBBLE_COUNT_OF(sizes); i++) {
        struct dataset data =
            dataset_create("keys", VALUE_SIZE, sizes[i] * (KEY_SIZE + VALUE_SIZE));
        growth_note(&growth, data.count, "keys");
        build(settings, &data, &growth);
        weigh(&data, &growth);
        read_keys(settings, &data, &growth);
        dataset_destroy(&data);
    }
    growth_tabulate(&growth, table);
}

const struct suite scale_keys_suite = {
    .name = "scale-keys",
    .title = "Ten times the keys",
    .legend = "Keys and values of 16 bytes each, built by `cobble load` with its default memory, "
              "and read with no cache.",
    .headings = GROWTH_HEADINGS,
    .run_once = run_keys,
};
