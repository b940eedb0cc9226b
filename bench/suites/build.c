/* From a file of unsorted rows to a durable store that is ready to read. */
#include "bench/contenders/cobbledb_store.h"
#include "bench/contenders/contenders.h"
#include "bench/contenders/rocksdb.h"
#include "bench/harness/machine.h"
#include "bench/harness/measure.h"
#include "bench/harness/scratch.h"
#include "bench/suites/suites.h"

#include <unistd.h>

#define INPUT_PATH "unsorted.jsonl"

enum { MOST_ROUNDS = 3 };
enum builder { COBBLEDB, ROCKSDB, FLOOR, BUILDER_COUNT };

static const char *const builder_names[] = {"CobbleDB", "RocksDB", "disk floor"};

struct costs {
    double wall_us[MOST_ROUNDS], cpu_us[MOST_ROUNDS], written_bytes[MOST_ROUNDS];
};

static void build(const struct settings *settings, enum builder builder, const struct dataset *data,
                  const void *piece) {
    if (builder == COBBLEDB) {
        struct store store = store_of(data);
        struct child loader = store_start_load(settings, &store, STORE_TABLE, INPUT_PATH);
        free(child_finish(&loader));
    } else if (builder == ROCKSDB) {
        rocks_bulk_load(settings, data, INPUT_PATH);
    } else {
        disk_floor_write(data, piece);
    }
}

/* Either contender would load a store that it did not find, so the caller has seen it written. */
static void check_sample(const struct settings *settings, enum builder builder,
                         const struct dataset *data) {
    struct contender *reader = builder == COBBLEDB ? open_cobbledb(settings, data, COBBLE_MIB)
                                                   : open_rocksdb(data, COBBLE_MIB);
    uint64_t random = 0;
    measure_batches(reader, settings->batch_sizes.items[0], settings->turn_batches, &random, NULL);
    reader->close(reader);
}

static void time_build(const struct settings *settings, enum builder builder, size_t value_size,
                       size_t round, struct costs *costs) {
    struct dataset data = dataset_create("built", value_size, settings->cold_bytes);
    void *piece = builder == FLOOR ? disk_floor_piece() : NULL;
    scratch_sync(); /* Or this build would pay for removing the last. */

    double written = process_written_bytes(getpid()), cpu = family_cpu_us(), started = now_us();
    build(settings, builder, &data, piece);
    costs->wall_us[round] = now_us() - started;
    costs->cpu_us[round] = family_cpu_us() - cpu;
    costs->written_bytes[round] = process_written_bytes(getpid()) - written;

    if (scratch_size(data.directory) < data.count * value_size)
        errx(EXIT_FAILURE, "%s stored less than it was given", builder_names[builder]);
    if (builder != FLOOR) check_sample(settings, builder, &data);
    free(piece);
    dataset_destroy(&data);
}

static void run_build(const struct workload *workload, struct table *table) {
    const struct settings *settings = workload->settings;
    const struct dataset *data = &workload->cold;
    store_write_shuffled_input(data, INPUT_PATH);

    size_t rounds = cobble_min(settings->rounds, MOST_ROUNDS);
    struct costs costs[BUILDER_COUNT];
    for (size_t round = 0; round < rounds; round++) {
        for (size_t turn = 0; turn < BUILDER_COUNT; turn++) {
            enum builder builder = (round + turn) % BUILDER_COUNT;
            time_build(settings, builder, data->value_size, round, &costs[builder]);
        }
    }
    scratch_remove(INPUT_PATH);

    double our_wall = median(costs[COBBLEDB].wall_us, rounds);
    double our_cpu = median(costs[COBBLEDB].cpu_us, rounds);
    for (size_t i = 0; i < BUILDER_COUNT; i++) {
        double wall = median(costs[i].wall_us, rounds), cpu = median(costs[i].cpu_us, rounds);
        table_row(table, "%s|%s|%.0f|%.0f|%.0f|%.0f|%.2f|%.2f", size_label(data->value_size).text,
                  builder_names[i], wall / 1e3, cpu / 1e3, (double)dataset_bytes(data) / wall,
                  median(costs[i].written_bytes, rounds) / COBBLE_MIB, our_wall / wall,
                  our_cpu / cpu);
    }
}

const struct suite build_suite = {
    .name = "build",
    .title = "Building from unsorted input",
    .legend = "Both stores parse the same JSON Lines, on all CPUs, and end durable. The floor only "
              "writes as many\nbytes. Times are milliseconds; MB/s counts keys and values. A ratio "
              "is CobbleDB's figure over the\nrow's: under 1, CobbleDB wins.",
    .headings = "value|contender|wall|CPU|MB/s|written MiB|wall ratio|CPU ratio",
    .peers = PEER_ROCKSDB,
    .run = run_build,
};
