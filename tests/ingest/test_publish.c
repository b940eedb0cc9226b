/* A built batch lands once, however often it is published. */
#include "meta/edit.h"
#include "tests/support/inspect.h"

static struct test_writer writer;

static void build_three_batches(void) {
    writer = test_writer();
    assert_ok(test_build(&writer, "one", test_spelled_rows("a=1 b=1")));
    assert_ok(test_build(&writer, "two", test_spelled_rows("a=2 -b")));
    assert_ok(test_build(&writer, "three", test_spelled_rows("c=3")));
}

static void assert_publishes(const char *directories, uint64_t commit, size_t skipped) {
    assert_ok(test_publish(&writer, directories));
    ck_assert_uint_eq(writer.result.commit, commit);
    ck_assert_uint_eq(writer.result.batches_skipped, skipped);
}

START_TEST(a_retried_publish_changes_nothing) {
    build_three_batches();
    assert_publishes("one", 1, 0);
    assert_publishes("two", 2, 0);
    assert_publishes("one", 1, 1);
    test_assert_table(NULL, test_spelled_rows("a=2 -b"));

    assert_publishes("one three", 3, 1);
    test_assert_table(NULL, test_spelled_rows("a=2 -b c=3"));
}
END_TEST

START_TEST(a_retried_replace_changes_nothing_though_its_batches_were_used_again) {
    build_three_batches();
    writer.load.replace = true;
    assert_publishes("one two", 1, 0);
    assert_publishes("one three", 2, 0);
    assert_publishes("one two", 1, 2);
    test_assert_table(NULL, test_spelled_rows("a=1 b=1 c=3"));
}
END_TEST

START_TEST(a_replace_is_new_unless_one_replace_had_all_its_batches) {
    build_three_batches();
    assert_publishes("one", 1, 0);
    writer.load.replace = true;
    assert_publishes("one", 2, 0);
    assert_publishes("three", 3, 0);
    assert_publishes("one three", 4, 0);
    test_assert_table(NULL, test_spelled_rows("a=1 b=1 c=3"));
}
END_TEST

static int open_after_rival(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                            struct cobble_file *file, struct cobble_error *err) {
    if (strncmp(path, "one/", 4) == 0 && strstr(path, COBBLE_SEGMENT_SUFFIX)) {
        struct test_writer rival = test_writer();
        test_fs.open = cobble_system_fs.open;
        assert_ok(test_publish(&rival, "one"));
        assert_ok(test_publish(&rival, "two"));
    }
    return cobble_system_fs.open(fs, path, mode, file, err);
}

START_TEST(a_publish_that_is_overtaken_by_its_own_retry_changes_nothing) {
    build_three_batches();
    test_fs.open = open_after_rival;
    assert_publishes("one", 1, 1);
    test_assert_table(NULL, test_spelled_rows("a=2 -b"));
}
END_TEST

START_TEST(a_replace_whose_batch_is_published_meanwhile_undoes_no_later_delete) {
    build_three_batches();
    test_fs.open = open_after_rival;
    writer.load.replace = true;
    assert_publishes("one", 3, 0);
    test_assert_table(NULL, test_spelled_rows("a=2 -b"));
}
END_TEST

/* Acts when the writer has read the table, and is about to lock the store. */
static int open_after_twin(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                           struct cobble_file *file, struct cobble_error *err) {
    static bool has_read;
    has_read |= strstr(path, COBBLE_MANIFEST_NAME) != NULL;
    if (has_read && strcmp(path, TEST_STORE) == 0) {
        struct test_writer twin = test_writer();
        twin.load.replace = true;
        test_fs.open = cobble_system_fs.open;
        assert_ok(test_publish(&twin, "one"));
    }
    return cobble_system_fs.open(fs, path, mode, file, err);
}

START_TEST(a_replace_that_is_overtaken_by_its_own_retry_changes_nothing) {
    build_three_batches();
    assert_publishes("three", 1, 0);
    test_fs.open = open_after_twin;
    writer.load.replace = true;
    assert_publishes("one", 2, 1);
    assert_ok(test_rollback(&writer));
    test_assert_table(NULL, test_spelled_rows("-a c=3"));
}
END_TEST

static uint64_t now_ms;

static uint64_t read_now(struct cobble_clock *clock) {
    (void)clock;
    return now_ms;
}

static void build_at(uint64_t ms, const char *directory, const char *rows) {
    struct cobble_clock clock = {.unix_ms = read_now};
    struct cobble_env env = {&test_fs, &clock, test_env.random};
    struct test_writer builder = test_writer();
    builder.env = &env;
    now_ms = ms;
    assert_ok(test_build(&builder, directory, test_spelled_rows(rows)));
}

/* Two fewer than a table remembers, all built at 5,000 ms. */
static int commit_many_batches(void *context, struct cobble_arena *arena,
                               struct cobble_table *table, struct cobble_error *err) {
    (void)context;
    static struct cobble_receipt receipts[COBBLE_MAX_RECEIPTS - 2];
    for (size_t i = 0; i < COBBLE_COUNT_OF(receipts); i++)
        receipts[i] = (struct cobble_receipt){cobble_id_new(&test_env), 5000};
    struct cobble_commit commit = {.receipts = receipts,
                                   .receipt_count = COBBLE_COUNT_OF(receipts)};
    return cobble_table_commit(arena, table, &commit, err);
}

START_TEST(a_batch_whose_receipt_may_be_forgotten_is_refused) {
    writer = test_writer();
    build_at(UINT64_MAX / 2, "from-a-fast-clock", "f=1");
    build_at(1000, "forgotten", "a=1");
    build_at(1000, "as-old", "a=2");
    build_at(1001, "just-newer", "a=3");
    build_at(9000, "recent", "a=4");

    assert_publishes("from-a-fast-clock", 1, 0);
    assert_publishes("forgotten", 2, 0);
    assert_ok(test_edit(&writer, commit_many_batches, NULL));
    assert_publishes("forgotten", 2, 1);

    assert_publishes("recent", 4, 0);
    ck_assert_uint_eq(test_table(&writer)->receipt_count, COBBLE_MAX_RECEIPTS);
    assert_fails(test_publish(&writer, "forgotten"), COBBLE_INVALID, "build it again");
    assert_fails(test_publish(&writer, "as-old"), COBBLE_INVALID, "as-old");
    assert_publishes("from-a-fast-clock", 1, 1);
    test_assert_table(NULL, test_spelled_rows("a=4 f=1"));

    /* Its own receipt is now the earliest, and goes at once. */
    assert_publishes("just-newer", 5, 0);
    assert_fails(test_publish(&writer, "just-newer"), COBBLE_INVALID, "build it again");
}
END_TEST

START_TEST(a_build_leaves_other_files_alone) {
    build_three_batches();
    assert_fails(test_build(&writer, "one", TEST_NO_ROWS), COBBLE_INVALID, "new or empty");
    ck_assert_uint_eq(test_count_faults("one"), 0);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_retried_publish_changes_nothing);
    tcase_add_test(tests, a_retried_replace_changes_nothing_though_its_batches_were_used_again);
    tcase_add_test(tests, a_replace_is_new_unless_one_replace_had_all_its_batches);
    tcase_add_test(tests, a_publish_that_is_overtaken_by_its_own_retry_changes_nothing);
    tcase_add_test(tests, a_replace_whose_batch_is_published_meanwhile_undoes_no_later_delete);
    tcase_add_test(tests, a_replace_that_is_overtaken_by_its_own_retry_changes_nothing);
    tcase_add_test(tests, a_batch_whose_receipt_may_be_forgotten_is_refused);
    tcase_add_test(tests, a_build_leaves_other_files_alone);
}
