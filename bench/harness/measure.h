/* Times contenders, and checks every value that they return. */
#ifndef COBBLE_BENCH_MEASURE_H
#define COBBLE_BENCH_MEASURE_H

#include "base/buffer.h"
#include "bench/harness/contender.h"
#include "bench/harness/settings.h"

enum { MAX_CONTENDERS = 8, MAX_ROUNDS = 100 };

/* Times are in microseconds. All but BATCHES are for one batch. */
enum figure { P50, P90, P99, WORST, CPU, CPU_OF_SERVER, DISK_BYTES, BATCHES, FIGURE_COUNT };

struct figures {
    double of[FIGURE_COUNT];
};

/* What one contender has used in one round. Starts as all zeros. */
struct tally {
    struct cobble_buffer latencies_us; /* Of doubles. */
    double cpu_us;
    double server_cpu_us; /* A part of that. */
    double disk_bytes;
};

double now_us(void);

/* Reorders `values`. */
double median(double *values, size_t count);

/* Ends the run if a value is wrong. */
void check_values(const char *source, const struct dataset *data, const struct batch *batch,
                  const struct cobble_slice *values);

/* Reads one batch and ends the run if a value is wrong. Unless `tally` is NULL, adds the latency
 * and this process's CPU time to it. */
void measure_batch(struct contender *contender, const struct batch *batch, struct tally *tally);

/* The same for so many batches of batch_draw(). */
void measure_batches(struct contender *contender, size_t batch_size, size_t batches,
                     uint64_t *random, struct tally *tally);

/* The same, and adds the server's CPU time and the bytes read from the disk too. */
void measure_turn(struct contender *contender, size_t batch_size, size_t batches, uint64_t *random,
                  struct tally *tally);

void tally_add(struct tally *tally, double latency_us);
size_t tally_count_over(const struct tally *tally, double latency_us);

/* Sums up a round of at least one batch, and empties `tally`. */
struct figures tally_finish(struct tally *tally);

/* The median of each figure by itself. */
struct figures figures_median(const struct figures *rounds, size_t count);

/* Reads every key, often enough for a cache that distrusts a single use. */
void warm_up(struct contender *contender);

/* Lets the contenders take turns at the same keys, and gives each its medians over the rounds. */
void race(const struct settings *settings, struct contender *const *contenders, size_t count,
          size_t batch_size, struct figures *results);

#endif
