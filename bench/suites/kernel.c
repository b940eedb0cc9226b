/* The kernel that scores passages, beside OpenBLAS, on matrices shaped like pages. */
#include "bench/contenders/multiplier.h"
#include "bench/contenders/openblas.h"
#include "bench/harness/measure.h"
#include "bench/suites/suites.h"

enum { FEW_ROWS = 30, MANY_ROWS = 10000, TURN_BATCHES = 8 };

/* Enough that reading the clock does not show. */
#define BATCH_BYTES COBBLE_MIB

static const size_t dimensions[] = {256, 301, 384, 768, 1536};

enum { SGEMV, OURS, PORTABLE, F16, I8, KERNEL_COUNT };

static const struct kernel kernels[KERNEL_COUNT] = {
    [SGEMV] = {"cblas_sgemv", openblas_multiply, COBBLE_F32, false},
    [OURS] = {"cobble_multiply", cobble_multiply, COBBLE_F32, true},
    [PORTABLE] = {"cobble_multiply_portable", cobble_multiply_portable, COBBLE_F32, true},
    [F16] = {"cobble_multiply on f16", cobble_multiply, COBBLE_F16, true},
    [I8] = {"cobble_multiply on i8", cobble_multiply, COBBLE_I8, true},
};

/* `pools` has one for each precision. */
static void compare(const struct settings *settings, struct row_pool *pools, size_t rows,
                    bool roaming, struct table *table) {
    size_t dimension = pools[COBBLE_F32].dimension;
    size_t matrix_bytes = rows * cobble_row_size(COBBLE_F32, dimension);
    size_t batch_size = cobble_min(BATCH_BYTES / matrix_bytes + 1, MAX_BATCH);

    struct contender *contenders[KERNEL_COUNT];
    for (size_t i = 0; i < KERNEL_COUNT; i++)
        contenders[i] = open_multiplier(&kernels[i], &pools[kernels[i].precision], rows, roaming);
    struct settings short_turns = *settings; /* One large matrix takes milliseconds. */
    short_turns.turn_batches = cobble_min(settings->turn_batches, TURN_BATCHES);
    struct figures results[KERNEL_COUNT];
    race(&short_turns, contenders, KERNEL_COUNT, batch_size, results);

    double us[KERNEL_COUNT];
    for (size_t i = 0; i < KERNEL_COUNT; i++) {
        us[i] = results[i].of[P50] / (double)batch_size;
        contenders[i]->close(contenders[i]);
    }
    table_row(table, "%zu|%zu|%.0f|%s|%.2f|%.2f|%.1f|%.2f|%.2f|%.2f|%.2f", dimension, rows,
              (double)matrix_bytes / COBBLE_KIB, roaming ? "memory" : "cache", us[SGEMV], us[OURS],
              (double)matrix_bytes / us[OURS] / 1e3, us[OURS] / us[SGEMV], us[PORTABLE] / us[SGEMV],
              us[F16] / us[SGEMV], us[I8] / us[SGEMV]);
}

static void run_kernel(const struct settings *settings, struct cluster *cluster,
                       struct table *table) {
    (void)cluster;
    for (size_t d = 0; d < COBBLE_COUNT_OF(dimensions); d++) {
        struct row_pool pools[COBBLE_I8 + 1];
        for (enum cobble_precision p = 0; p < COBBLE_COUNT_OF(pools); p++)
            pools[p] = row_pool_create(p, dimensions[d], settings->corpus_bytes);

        /* A small corpus must still hold a matrix for each kernel. */
        size_t row_counts[] = {FEW_ROWS, cobble_min(MANY_ROWS, pools[COBBLE_F32].row_count / 4)};
        for (size_t i = 0; i < COBBLE_COUNT_OF(row_counts); i++) {
            compare(settings, pools, row_counts[i], false, table);
            compare(settings, pools, row_counts[i], true, table);
        }
        for (size_t p = 0; p < COBBLE_COUNT_OF(pools); p++) row_pool_destroy(&pools[p]);
    }
}

const struct suite kernel_suite = {
    .name = "kernel",
    .title = "The scoring kernel",
    .legend =
        "Times are median microseconds for one f32 matrix times a vector, on one thread. From\n"
        "cache is the same matrix again, as far as it fits; from memory is another each time.\n"
        "The last four columns are times over sgemv's: under 1, CobbleDB wins.",
    .headings = "dimensions|rows|KiB|from|sgemv|CobbleDB|GB/s|f32|portable|f16|i8",
    .peers = PEER_OPENBLAS,
    .run_once = run_kernel,
};
