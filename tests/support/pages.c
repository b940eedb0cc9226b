#include "tests/support/pages.h"

#include "format/page.h"

static struct cobble_slice keep(struct cobble_buffer *buffer) {
    void *copy = test_allocate(buffer->size, 1);
    cobble_slice_copy(copy, cobble_buffer_slice(buffer));
    struct cobble_slice kept = {copy, buffer->size};
    cobble_buffer_free(buffer);
    return kept;
}

static struct cobble_embeddings make_embeddings(size_t number, size_t passages, uint64_t *random) {
    struct cobble_embeddings made = {{(char)('a' + number)}, number % 3, TEST_DIMENSION};
    struct cobble_buffer rows = {0};
    for (size_t p = 0; p < passages; p++) {
        float vector[TEST_DIMENSION] = {127}; /* Makes the steps of i8 whole. */
        for (size_t i = 1; i < TEST_DIMENSION; i++)
            vector[i] = (float)(test_random(random) % 9) - 4;
        assert_ok(cobble_row_encode(made.precision, vector, TEST_DIMENSION, &rows, &test_error));
    }
    made.rows = keep(&rows);
    return made;
}

static struct cobble_slice make_text(size_t longest, uint64_t *random) {
    return test_random_value(random, test_random(random) % (longest + 1), true);
}

struct cobble_row test_page_row(struct cobble_slice key, struct test_page_shape shape,
                                uint64_t seed) {
    struct cobble_passage *passages = test_allocate(shape.passages, sizeof *passages);
    for (uint32_t i = 0; i < shape.passages; i++) {
        passages[i] = (struct cobble_passage){i, .text = make_text(shape.longest_text, &seed)};
        if (i % 3 == 1) passages[i].fields = make_text(shape.longest_text / 4, &seed);
    }
    struct cobble_embeddings *embeddings = test_allocate(shape.models, sizeof *embeddings);
    for (size_t m = 0; m < shape.models; m++)
        embeddings[m] = make_embeddings(m, shape.passages, &seed);

    struct cobble_page *page = test_allocate(1, sizeof *page);
    *page = (struct cobble_page){test_random_value(&seed, shape.longest_text + 2, true),
                                 shape.passages ? passages : NULL, shape.passages, embeddings,
                                 shape.models};
    struct cobble_buffer value = {0};
    assert_ok(cobble_page_encode(key, page, NULL, &value, &test_error));
    return (struct cobble_row){key, keep(&value), .page = page};
}

struct cobble_page test_page_parts(const struct cobble_page *page, unsigned parts,
                                   const char *model) {
    struct cobble_page left = *page;
    if (!(parts & COBBLE_METADATA)) left.metadata.size = 0;
    if (!(parts & COBBLE_TEXT)) left.passages = NULL;
    if (!(parts & COBBLE_EMBEDDINGS)) left.model_count = 0;
    if (model && left.model_count) {
        left.embeddings += *model - 'a';
        left.model_count = 1;
    }
    return left;
}

static bool passages_equal(const struct cobble_passage *a, const struct cobble_passage *b) {
    return a->index == b->index && a->score == b->score && cobble_slice_equal(a->text, b->text) &&
           cobble_slice_equal(a->fields, b->fields);
}

bool test_pages_equal(const struct cobble_page *a, const struct cobble_page *b) {
    bool equal = cobble_slice_equal(a->metadata, b->metadata) &&
                 a->passage_count == b->passage_count && a->model_count == b->model_count &&
                 (!a->passage_count || !a->passages == !b->passages);
    for (size_t i = 0; equal && a->passages && i < a->passage_count; i++)
        equal = passages_equal(&a->passages[i], &b->passages[i]);
    for (size_t m = 0; equal && m < a->model_count; m++) {
        const struct cobble_embeddings *x = &a->embeddings[m], *y = &b->embeddings[m];
        equal = strcmp(x->model, y->model) == 0 && x->precision == y->precision &&
                x->dimension == y->dimension && cobble_slice_equal(x->rows, y->rows);
    }
    return equal;
}
