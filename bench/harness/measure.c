#include "bench/harness/measure.h"

#include "base/error.h"
#include "bench/harness/machine.h"
#include "bench/harness/must.h"

#include <time.h>
#include <unistd.h>

/* A turn begins with a sleeping server and the last contender's data in the CPU's caches. Timing
 * those batches would make p99 a measure of taking turns. */
enum { LEAD_IN_BATCHES = 4 };

static double clock_us(clockid_t clock) {
    struct timespec time;
    if (clock_gettime(clock, &time)) err(EXIT_FAILURE, "could not read a clock");
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

double now_us(void) {
    return clock_us(CLOCK_MONOTONIC);
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

/* By nearest rank. */
static double percentile(const double *sorted, size_t count, size_t percent) {
    return sorted[(count * percent - 1) / 100];
}

double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* The CPU time of an empty measurement. The CPU clock is a system call, which is not small beside
 * a cached batch. */
static double cpu_overhead_us(void) {
    static double overhead = -1;
    if (overhead >= 0) return overhead;

    double samples[1001];
    for (size_t i = 0; i < COBBLE_COUNT_OF(samples); i++) {
        double start = clock_us(CLOCK_PROCESS_CPUTIME_ID);
        now_us();
        now_us();
        samples[i] = clock_us(CLOCK_PROCESS_CPUTIME_ID) - start;
    }
    return overhead = median(samples, COBBLE_COUNT_OF(samples));
}

void check_values(const char *source, const struct dataset *data, const struct batch *batch,
                  const struct cobble_slice *values) {
    for (size_t i = 0; i < batch->count; i++) {
        struct cobble_slice stored = dataset_value(data, batch->numbers[i]);
        if (cobble_slice_equal(values[i], stored)) continue;
        errx(EXIT_FAILURE, "%s gave a wrong value for key %.*s (%zu bytes; %zu were stored)",
             source, KEY_SIZE, batch->key_bytes[i], values[i].size, stored.size);
    }
}

void measure_batch(struct contender *contender, const struct batch *batch, struct tally *tally) {
    struct cobble_slice values[MAX_BATCH] = {0};
    if (contender->prepare) contender->prepare(contender, batch);

    double cpu_start = clock_us(CLOCK_PROCESS_CPUTIME_ID);
    double start = now_us();
    contender->read(contender, batch, values);
    double latency = now_us() - start;
    double cpu = clock_us(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;

    if (contender->check)
        contender->check(contender, batch);
    else
        check_values(contender->name, contender->data, batch, values);
    if (!tally) return;
    tally_add(tally, latency);
    tally->cpu_us += cpu - cpu_overhead_us();
}

void tally_add(struct tally *tally, double latency_us) {
    cobble_buffer_append(&tally->latencies_us,
                         (struct cobble_slice){&latency_us, sizeof latency_us});
    if (tally->latencies_us.failed) errx(EXIT_FAILURE, "out of memory");
}

size_t tally_count_over(const struct tally *tally, double latency_us) {
    const double *latencies = (const double *)(void *)tally->latencies_us.data;
    size_t over = 0;
    for (size_t i = 0; i < tally->latencies_us.size / sizeof *latencies; i++)
        over += latencies[i] > latency_us;
    return over;
}

struct figures tally_finish(struct tally *tally) {
    double *latencies = (double *)(void *)tally->latencies_us.data;
    size_t count = tally->latencies_us.size / sizeof *latencies;
    COBBLE_ASSERT(count > 0);
    qsort(latencies, count, sizeof *latencies, compare_doubles);

    struct figures figures = {{
        [P50] = percentile(latencies, count, 50),
        [P90] = percentile(latencies, count, 90),
        [P99] = percentile(latencies, count, 99),
        [WORST] = latencies[count - 1],
        [CPU] = tally->cpu_us / (double)count,
        [CPU_OF_SERVER] = tally->server_cpu_us / (double)count,
        [DISK_BYTES] = tally->disk_bytes / (double)count,
        [BATCHES] = (double)count,
    }};
    cobble_buffer_free(&tally->latencies_us);
    *tally = (struct tally){0};
    return figures;
}

struct figures figures_median(const struct figures *rounds, size_t count) {
    COBBLE_ASSERT(count > 0 && count <= MAX_ROUNDS);
    struct figures medians;
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++) {
        double values[MAX_ROUNDS];
        for (size_t i = 0; i < count; i++) values[i] = rounds[i].of[figure];
        medians.of[figure] = median(values, count);
    }
    return medians;
}

void warm_up(struct contender *contender) {
    uint32_t count = contender->data->count;
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t number = 0; number < count;) {
            struct batch batch = {0};
            while (number < count && batch.count < MAX_BATCH) batch_add(&batch, number++);
            measure_batch(contender, &batch, NULL);
        }
    }
}

void measure_batches(struct contender *contender, size_t batch_size, size_t batches,
                     uint64_t *random, struct tally *tally) {
    for (size_t i = 0; i < batches; i++) {
        struct batch batch;
        batch_draw(&batch, contender->data, batch_size, random);
        measure_batch(contender, &batch, tally);
    }
}

static double server_cpu_us(const struct contender *contender) {
    return contender->server ? process_cpu_us(contender->server) : 0;
}

void measure_turn(struct contender *contender, size_t batch_size, size_t batches, uint64_t *random,
                  struct tally *tally) {
    pid_t reader = contender->server ? contender->server : getpid();
    double disk_before = process_disk_bytes(reader);
    double cpu_before = server_cpu_us(contender);
    measure_batches(contender, batch_size, batches, random, tally);
    double server_cpu = server_cpu_us(contender) - cpu_before;
    tally->cpu_us += server_cpu;
    tally->server_cpu_us += server_cpu;
    tally->disk_bytes += process_disk_bytes(reader) - disk_before;
}

void race(const struct settings *settings, struct contender *const *contenders, size_t count,
          size_t batch_size, struct figures *results) {
    COBBLE_ASSERT(count <= MAX_CONTENDERS && settings->rounds <= MAX_ROUNDS);
    /* Seeds a lap's keys. It never starts over, or a cache could remember an earlier race. */
    static uint64_t lap;
    struct figures rounds[MAX_CONTENDERS][MAX_ROUNDS];

    for (size_t round = 0; round < settings->rounds; round++) {
        struct tally tallies[MAX_CONTENDERS] = {0};
        double end = now_us() + (double)settings->round_ms * 1e3;
        do {
            lap++;
            for (size_t turn = 0; turn < count; turn++) {
                size_t i = (lap + turn) % count;
                uint64_t random = lap;
                measure_batches(contenders[i], batch_size, LEAD_IN_BATCHES, &random, NULL);
                measure_turn(contenders[i], batch_size, settings->turn_batches, &random,
                             &tallies[i]);
            }
        } while (now_us() < end);
        for (size_t i = 0; i < count; i++) rounds[i][round] = tally_finish(&tallies[i]);
    }
    for (size_t i = 0; i < count; i++) results[i] = figures_median(rounds[i], settings->rounds);
}
