#include "tests/support/harness.h"

#include "base/arena.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

_Thread_local struct cobble_error test_error;

uint64_t test_random(uint64_t *state) {
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
}

void test_random_fill(uint64_t *state, void *bytes, size_t size) {
    for (size_t at = 0; at < size; at += 8)
        cobble_store_le((uint8_t *)bytes + at, test_random(state), cobble_min(8, size - at));
}

void *test_allocate(size_t count, size_t size) {
    static struct cobble_arena arena;
    void *memory = cobble_arena_alloc(&arena, count, size);
    COBBLE_ASSERT(memory);
    return memory;
}

void test_write_file(const char *path, struct cobble_slice bytes) {
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file, "cannot create %s", path);
    if (bytes.size) ck_assert_uint_eq(fwrite(bytes.data, 1, bytes.size, file), bytes.size);
    ck_assert_int_eq(fclose(file), 0);
}

struct cobble_buffer test_read_file(const char *path) {
    struct cobble_buffer bytes = {0};
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot open %s", path);
    while (!feof(file) && !ferror(file)) {
        uint8_t *room = cobble_buffer_reserve(&bytes, 65536);
        bytes.size += fread(room, 1, 65536, file);
    }
    ck_assert_int_eq(fclose(file), 0);
    return bytes;
}

void test_flip_bit(const char *path, size_t offset) {
    struct cobble_buffer bytes = test_read_file(path);
    COBBLE_ASSERT(offset < bytes.size);
    bytes.data[offset] ^= 1;
    test_write_file(path, cobble_buffer_slice(&bytes));
    cobble_buffer_free(&bytes);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void test_remove_tree(const char *path) {
    COBBLE_ASSERT(nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT);
}

static void enter_scratch_directory(void) {
    char name[] = "test-XXXXXX";
    ck_assert(mkdtemp(name) && chdir(name) == 0);
}

int main(void) {
    /* Under the build directory, because /tmp may be a file system without direct reads. */
    char name[] = "scratch-XXXXXX";
    COBBLE_ASSERT(mkdtemp(name) && chdir(name) == 0);

    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 300);
    tcase_add_checked_fixture(tests, enter_scratch_directory, NULL);
    add_tests(tests);

    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);

    COBBLE_ASSERT(chdir("..") == 0);
    test_remove_tree(name);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
