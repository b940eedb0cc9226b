/* What every test program shares: main(), a scratch directory, and seeded random numbers. */
#ifndef COBBLE_TESTS_SUPPORT_HARNESS_H
#define COBBLE_TESTS_SUPPORT_HARNESS_H

#include "base/buffer.h"
#include "base/error.h"

#include <check.h>

/* Each test program defines this. Every test runs in a process of its own, whose working
 * directory is new and empty. */
void add_tests(TCase *tests);

/* For the `err` argument of calls under the two assertions below. */
extern _Thread_local struct cobble_error test_error;

#define assert_ok(call)                                                             \
    do {                                                                            \
        if ((call) != COBBLE_OK) ck_abort_msg("%s: %s", #call, test_error.message); \
    } while (0)

#define assert_fails(call, expected_code, expected_words)                                      \
    do {                                                                                       \
        ck_assert_int_eq(call, expected_code);                                                 \
        ck_assert_msg(strstr(test_error.message, expected_words), "expected \"%s\" in \"%s\"", \
                      expected_words, test_error.message);                                     \
    } while (0)

/* Like ck_assert_msg(), but free when it holds: Check records each of its own in a file. */
#define assert_that(condition, ...)                  \
    do {                                             \
        if (!(condition)) ck_abort_msg(__VA_ARGS__); \
    } while (0)

/* SplitMix64: the same seed gives the same numbers everywhere. */
uint64_t test_random(uint64_t *state);
void test_random_fill(uint64_t *state, void *bytes, size_t size);

/* Zeroed, and lasts as long as the test. One thread. */
void *test_allocate(size_t count, size_t size);

void test_write_file(const char *path, struct cobble_slice bytes);
struct cobble_buffer test_read_file(const char *path); /* The caller frees it. */
void test_flip_bit(const char *path, size_t offset);
void test_remove_tree(const char *path);

#endif
