/* A scoring kernel as a contender. For each key of a batch it multiplies one matrix by a vector. */
#ifndef COBBLE_BENCH_MULTIPLIER_H
#define COBBLE_BENCH_MULTIPLIER_H

#include "bench/harness/contender.h"
#include "bench/harness/vectors.h"
#include "engine/score.h"

/* Rows repeat after this many, so that checking a product does not push its matrix out of the
 * CPU's caches. A prime, so that each row comes to stand in every place of a kernel's loops. */
enum { DISTINCT_ROWS = 251 };

/* Rows to cut matrices from, the vector, and the right answers. */
struct row_pool {
    enum cobble_precision precision;
    size_t dimension;
    size_t row_count;
    uint8_t *rows;
    float *vector;
    struct exact_score scores[DISTINCT_ROWS];
    size_t last_matrix; /* Shared, so that no kernel reads what another has just fetched. */
};

/* At most `bytes`, but at least the distinct rows. */
struct row_pool row_pool_create(enum cobble_precision precision, size_t dimension, size_t bytes);
void row_pool_destroy(struct row_pool *pool);

struct kernel {
    const char *name;
    void (*multiply)(const struct cobble_product *product, float *dots, float *squares);
    enum cobble_precision precision;
    bool repeatable; /* It promises equal rows equal scores, so check that too. */
};

/* Matrices have `rows` rows. They come from all over the pool if `roaming`. Otherwise there is one,
 * which is not that of the kernel opened before. */
struct contender *open_multiplier(const struct kernel *kernel, struct row_pool *pool, size_t rows,
                                  bool roaming);

#endif
