/* Seeded pages. Like rows, they last as long as the test. */
#ifndef COBBLE_TESTS_SUPPORT_PAGES_H
#define COBBLE_TESTS_SUPPORT_PAGES_H

#include "tests/support/rows.h"

enum { TEST_DIMENSION = 24 };

struct test_page_shape {
    size_t passages;
    size_t longest_text; /* Of a passage, and of the metadata. */
    size_t models;       /* Named "a", "b" and so on; their precisions take turns. */
};

/* A row whose value is its page, encoded. The text compresses. The embeddings are whole numbers
 * that every precision holds exactly, so scores do not depend on the order of a sum. */
struct cobble_row test_page_row(struct cobble_slice key, struct test_page_shape shape,
                                uint64_t seed);

/* What is left of a page if only `parts` are asked for, and only `model` unless that is NULL. */
struct cobble_page test_page_parts(const struct cobble_page *page, unsigned parts,
                                   const char *model);

bool test_pages_equal(const struct cobble_page *a, const struct cobble_page *b);

#endif
