/* How much a steady stream of loads onto the same disk slows cold reads. */
#include "bench/contenders/cobbledb_store.h"
#include "bench/contenders/contenders.h"
#include "bench/contenders/rocksdb.h"
#include "bench/harness/machine.h"
#include "bench/harness/measure.h"
#include "bench/harness/scratch.h"
#include "bench/suites/suites.h"

#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#define INPUT_DIRECTORY "ingest"
#define INPUT_PATH INPUT_DIRECTORY "/input.jsonl"

enum {
    MEGABYTES_A_SECOND = 100, /* And so bytes a microsecond. */
    BUSY_OVER_IDLE = 2,       /* In length, so that several merges or compactions fall within it. */
};

struct trial {
    const struct settings *settings;
    struct contender *reader;
    struct rocks_inbox *inbox; /* NULL if the loads are CobbleDB's. */
    size_t loads;
    double first_load_us, period_us;
    atomic_bool loaded;
};

static void sleep_until(double us) {
    double wait = us - now_us();
    if (wait > 0) usleep((useconds_t)wait);
}

static void load_once(const struct trial *trial) {
    if (trial->inbox) {
        rocks_deliver(trial->inbox, INPUT_PATH);
    } else {
        struct store store = store_of(trial->reader->data);
        struct child loader = store_start_load(trial->settings, &store, "ingested", INPUT_PATH);
        free(child_finish(&loader));
    }
}

/* A load that is late starts at once, so a store that can catch up does. */
static void load_on_schedule(const struct trial *trial) {
    for (size_t i = 0;; i++) {
        sleep_until(trial->first_load_us + (double)i * trial->period_us);
        if (i == trial->loads) return;
        load_once(trial);
    }
}

/* After each fork() the reader would fault on every page that it writes. So there is only one,
 * well before the first timed read, and that process starts all the loads. */
static void load_from_another_process(const struct trial *trial) {
    pid_t pid = fork_dependent();
    if (pid == 0) {
        load_on_schedule(trial);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (waitpid(pid, &status, 0) < 0 || status) errx(EXIT_FAILURE, "the loads failed");
}

static void *run_loads(void *argument) {
    struct trial *trial = argument;
    run_on(&trial->settings->all_cpus);
    if (trial->inbox)
        load_on_schedule(trial);
    else
        load_from_another_process(trial);
    trial->loaded = true;
    return NULL;
}

static void read_one_batch(const struct trial *trial, struct tally *tally) {
    static uint64_t random;
    measure_batches(trial->reader, trial->settings->batch_sizes.items[0], 1, &random, tally);
}

static void read_until(const struct trial *trial, double end_us, struct tally *tally) {
    do read_one_batch(trial, tally);
    while (now_us() < end_us);
}

/* Every read of a phase counts: a median over rounds would hide the rounds that held a merge.
 * Closes `reader`. */
static void run_trial(const struct settings *settings, const char *name, struct contender *reader,
                      const struct dataset *input, struct rocks_inbox *inbox, struct table *table) {
    double idle_us = (double)(settings->rounds * settings->round_ms) * 1e3;
    struct trial trial = {settings, reader, inbox};
    trial.period_us = (double)dataset_bytes(input) / MEGABYTES_A_SECOND;
    trial.loads = (size_t)(BUSY_OVER_IDLE * idle_us / trial.period_us) + 1;
    scratch_settle(reader->data->directory);
    scratch_sync(); /* Or the kernel would write out the past while we are "idle". */

    struct tally tally = {0};
    read_until(&trial, now_us() + trial.period_us, NULL);
    read_until(&trial, now_us() + idle_us, &tally);
    struct figures idle = tally_finish(&tally);

    double written = process_written_bytes(getpid());
    trial.first_load_us = now_us() + trial.period_us;
    pthread_t loader = must_start_thread(run_loads, &trial);
    read_until(&trial, trial.first_load_us, NULL);
    do read_one_batch(&trial, &tally);
    while (!trial.loaded);
    double busy_us = now_us() - trial.first_load_us;
    pthread_join(loader, NULL);
    written = process_written_bytes(getpid()) - written;
    struct figures busy = tally_finish(&tally);
    reader->close(reader);

    table_row(table, "%s|%s|%.0f|%.0f|%.1f|%.1f|%.1f|%.1f|%.0f|%.0f|%.2f|%.2f",
              size_label(input->value_size).text, name,
              (double)(trial.loads * dataset_bytes(input)) / busy_us, written / busy_us,
              idle.of[P50], idle.of[P99], busy.of[P50], busy.of[P99], busy.of[WORST],
              busy.of[BATCHES], busy.of[P50] / idle.of[P50], busy.of[P99] / idle.of[P99]);
}

static void run_ingest(const struct workload *workload, struct table *table) {
    const struct settings *settings = workload->settings;
    const struct dataset *data = &workload->cold;
    size_t cache_bytes = settings->cold_cache_bytes;
    struct dataset input =
        dataset_create(INPUT_DIRECTORY, data->value_size, settings->ingest_bytes);
    store_write_input(&input, 0, input.count, INPUT_PATH);

    run_trial(settings, "CobbleDB server", open_cobbledb_server(settings, data, cache_bytes),
              &input, NULL, table);
    run_trial(settings, "CobbleDB", open_cobbledb(settings, data, cache_bytes), &input, NULL,
              table);

    struct rocks_inbox *inbox = rocks_inbox_open(&input);
    run_trial(settings, "RocksDB", open_rocksdb(data, cache_bytes), &input, inbox, table);
    rocks_inbox_close(inbox);
    dataset_destroy(&input);
}

const struct suite ingest_suite = {
    .name = "ingest",
    .title = "Cold reads during loads of 100 MB/s",
    .legend = "Times are microseconds a batch, and ratios are busy over idle. Ingest is the rate "
              "reached, in keys\nand values; written includes merges and compactions. All but the "
              "server are read in process.",
    .headings = "value|contender|ingest MB/s|written MB/s|idle p50|idle p99|busy p50|busy p99|"
                "busy worst|n|p50 ratio|p99 ratio",
    .peers = PEER_ROCKSDB,
    .run = run_ingest,
};
