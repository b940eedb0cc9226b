#include "bench/contenders/multiplier.h"

#include "bench/harness/must.h"

#include <float.h>

/* A prime, so that its steps visit every matrix before any comes again. */
#define MATRIX_STRIDE 2654435761U

struct row_pool row_pool_create(enum cobble_precision precision, size_t dimension, size_t bytes) {
    size_t row_size = cobble_row_size(precision, dimension);
    struct row_pool pool = {precision, dimension, cobble_max(bytes / row_size, DISTINCT_ROWS)};
    pool.vector = must_allocate(dimension * sizeof *pool.vector);
    query_draw(0, pool.vector, dimension);

    struct cobble_buffer distinct = {0};
    float *embedding = must_allocate(dimension * sizeof *embedding);
    for (size_t r = 0; r < DISTINCT_ROWS; r++) {
        struct cobble_error error;
        embedding_draw(r, embedding, dimension);
        pool.scores[r] = score_exactly(embedding, pool.vector, dimension);
        if (cobble_row_encode(precision, embedding, dimension, &distinct, &error))
            errx(EXIT_FAILURE, "%s", error.message);
    }
    free(embedding);

    pool.rows = must_allocate(pool.row_count * row_size);
    for (size_t r = 0; r < pool.row_count; r++)
        memcpy(pool.rows + r * row_size, distinct.data + r % DISTINCT_ROWS * row_size, row_size);
    cobble_buffer_free(&distinct);
    return pool;
}

void row_pool_destroy(struct row_pool *pool) {
    free(pool->rows);
    free(pool->vector);
}

struct multiplier {
    struct contender contender;
    const struct kernel *kernel;
    struct row_pool *pool;
    size_t rows;
    bool roaming;
    size_t own_matrix; /* If not. */
    size_t first_rows[MAX_BATCH];
    float first_scores[DISTINCT_ROWS]; /* FLT_MAX until the row has had one. */
    float dots[];
};

static struct multiplier *self_of(struct contender *contender) {
    return COBBLE_CONTAINER_OF(contender, struct multiplier, contender);
}

static size_t next_matrix(struct row_pool *pool, size_t rows) {
    return pool->last_matrix = (pool->last_matrix + MATRIX_STRIDE) % (pool->row_count / rows);
}

static void choose_matrices(struct contender *contender, const struct batch *batch) {
    struct multiplier *self = self_of(contender);
    for (size_t i = 0; i < batch->count; i++) {
        size_t matrix = self->roaming ? next_matrix(self->pool, self->rows) : self->own_matrix;
        self->first_rows[i] = matrix * self->rows;
    }
    /* Or a result that was never written could pass on the strength of the batch before. */
    for (size_t i = 0; i < batch->count * self->rows; i++) self->dots[i] = FLT_MAX;
}

static void multiply_batch(struct contender *contender, const struct batch *batch,
                           struct cobble_slice *values) {
    struct multiplier *self = self_of(contender);
    const struct row_pool *pool = self->pool;
    size_t row_size = cobble_row_size(pool->precision, pool->dimension);
    for (size_t i = 0; i < batch->count; i++) {
        struct cobble_product product = {pool->rows + self->first_rows[i] * row_size, self->rows,
                                         pool->precision, pool->dimension,
                                         (const uint8_t *)pool->vector};
        float *dots = self->dots + i * self->rows;
        self->kernel->multiply(&product, dots, NULL);
        values[i] = (struct cobble_slice){dots, self->rows * sizeof *dots};
    }
}

static void check_score(struct multiplier *self, size_t row, float score) {
    struct exact_score exact = self->pool->scores[row];
    if (!score_agrees(exact, score))
        errx(EXIT_FAILURE, "%s scored %.9g for %.9g, at %zu dimensions", self->kernel->name, score,
             exact.value, self->pool->dimension);
    if (self->first_scores[row] == FLT_MAX) self->first_scores[row] = score;
    if (self->kernel->repeatable && score != self->first_scores[row])
        errx(EXIT_FAILURE, "%s gave equal rows different scores, at %zu dimensions",
             self->kernel->name, self->pool->dimension);
}

static void check_batch(struct contender *contender, const struct batch *batch) {
    struct multiplier *self = self_of(contender);
    const float *score = self->dots;
    for (size_t i = 0; i < batch->count; i++)
        for (size_t r = 0; r < self->rows; r++)
            check_score(self, (self->first_rows[i] + r) % DISTINCT_ROWS, *score++);
}

static void close_contender(struct contender *contender) {
    free(self_of(contender));
}

struct contender *open_multiplier(const struct kernel *kernel, struct row_pool *pool, size_t rows,
                                  bool roaming) {
    COBBLE_ASSERT(kernel->precision == pool->precision && rows <= pool->row_count);
    struct multiplier *self = must_allocate(sizeof *self + MAX_BATCH * rows * sizeof *self->dots);
    self->contender = (struct contender){
        kernel->name, &any_keys, 0, multiply_batch, close_contender, choose_matrices, check_batch};
    self->kernel = kernel;
    self->pool = pool;
    self->rows = rows;
    self->roaming = roaming;
    self->own_matrix = next_matrix(pool, rows);
    for (size_t r = 0; r < DISTINCT_ROWS; r++) self->first_scores[r] = FLT_MAX;
    return &self->contender;
}
