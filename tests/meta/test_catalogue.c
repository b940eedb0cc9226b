/* Writers share a store with each other, and with files that are not theirs. */
#include "base/thread.h"
#include "tests/support/inspect.h"

#include <unistd.h>

enum { WRITERS = 4, LOADS = 20, ROWS = 10 };

static int load_a_share(void *context, size_t index, struct cobble_error *err) {
    (void)err;
    struct cobble_row *rows = ((struct test_rows *)context)->items + index * LOADS * ROWS;
    struct test_writer writer = test_writer();
    for (size_t i = 0; i < LOADS; i++) {
        assert_ok(test_load(&writer, (struct test_rows){rows + i * ROWS, ROWS}));
        assert_ok(test_merge(&writer, i % 7 == 0));
    }
    return COBBLE_OK;
}

START_TEST(loads_at_once_all_land_even_in_a_new_store) {
    struct test_rows rows = test_numbered_rows(0, WRITERS * LOADS * ROWS, 100, 0);
    struct test_writer writer = test_writer();
    assert_ok(cobble_parallel(WRITERS, load_a_share, &rows, &test_error));
    ck_assert_uint_eq(test_table(&writer)->commit, WRITERS * LOADS);
    test_assert_table(NULL, rows);
}
END_TEST

START_TEST(tables_do_not_disturb_each_other) {
    const char *names[] = {"u", TEST_TABLE, "a", "tt", "T"};
    struct test_writer writer = test_writer();
    for (size_t i = 0; i < COBBLE_COUNT_OF(names); i++) {
        writer.load.table = names[i];
        assert_ok(test_load(&writer, test_spelled_rows(i == 1 ? "a=1" : "-a b=2")));
        assert_ok(test_merge(&writer, true));
        ck_assert_uint_eq(writer.result.commit, 1);
    }
    writer.load.table = "../t";
    assert_fails(test_load(&writer, TEST_NO_ROWS), COBBLE_INVALID, "a table's name");
    test_assert_table(NULL, test_spelled_rows("a=1 -b"));
}
END_TEST

START_TEST(a_store_that_lost_its_manifest_keeps_its_segments) {
    struct test_writer writer = test_writer();
    assert_ok(test_load(&writer, test_spelled_rows("a=1")));
    struct cobble_path segment = test_segment_path(&writer, 0);
    ck_assert_int_eq(unlink(TEST_STORE "/MANIFEST"), 0);
    assert_fails(test_load(&writer, TEST_NO_ROWS), COBBLE_INVALID, "has no MANIFEST");

    test_write_file(TEST_STORE "/MANIFEST", cobble_text(""));
    assert_fails(test_load(&writer, TEST_NO_ROWS), COBBLE_CORRUPT, "MANIFEST");
    ck_assert(cobble_path_exists(segment.text));
}
END_TEST

START_TEST(collection_spares_files_that_are_not_ours) {
    const char *strangers[] = {TEST_STORE "/segments/notes.seg", TEST_STORE "/work/notes"};
    struct test_writer writer = test_writer();
    assert_ok(test_load(&writer, test_spelled_rows("a=1")));
    for (size_t i = 0; i < 2; i++) test_write_file(strangers[i], cobble_text("mine"));
    assert_ok(test_load(&writer, test_spelled_rows("a=2")));
    assert_ok(test_merge(&writer, true));
    for (size_t i = 0; i < 2; i++) ck_assert(cobble_path_exists(strangers[i]));
}
END_TEST

START_TEST(a_writer_touches_nothing_in_a_directory_that_is_no_store) {
    struct cobble_catalogue *catalogue;
    struct cobble_intent intent;
    assert_ok(cobble_directory_make(&test_fs, "mine/work", &test_error));
    test_write_file("mine/work/download-notes", cobble_text("mine"));
    assert_ok(cobble_catalogue_open(&test_env, "mine", false, &catalogue, &test_error));
    assert_fails(cobble_intent_join(catalogue, cobble_id_new(&test_env), &intent, &test_error),
                 COBBLE_NOT_FOUND, "there is no store");
    cobble_intent_end(&intent);
    cobble_catalogue_close(catalogue);
    ck_assert_uint_eq(test_count_entries("mine"), 1);
    ck_assert_uint_eq(test_count_entries("mine/work"), 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, loads_at_once_all_land_even_in_a_new_store);
    tcase_add_test(tests, tables_do_not_disturb_each_other);
    tcase_add_test(tests, a_store_that_lost_its_manifest_keeps_its_segments);
    tcase_add_test(tests, collection_spares_files_that_are_not_ours);
    tcase_add_test(tests, a_writer_touches_nothing_in_a_directory_that_is_no_store);
}
