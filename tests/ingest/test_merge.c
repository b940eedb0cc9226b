/* A merge changes no answer, whatever else is going on, and keeps a store small. */
#include "ingest/merge_policy.h"
#include "tests/support/inspect.h"

#include <sys/resource.h>

static const char *const history[] = {"a=1 b=1", "c=2", "-a", "b=4 -c", "c=5 d=5"};
enum { RUNS = COBBLE_COUNT_OF(history) };

START_TEST(a_deleted_key_stays_missing_whichever_runs_are_merged) {
    size_t first = (size_t)_i;
    for (size_t count = 1; first + count <= RUNS; count++) {
        struct test_writer writer = test_writer();
        for (size_t i = 0; i < RUNS; i++)
            assert_ok(test_load(&writer, test_spelled_rows(history[i])));
        assert_ok(test_merge_runs(&writer, COBBLE_LIVE, 0, first, count));
        ck_assert_uint_eq(test_status(TEST_STORE).versions[COBBLE_LIVE].runs, RUNS - count + 1);
        test_assert_table(NULL, test_spelled_rows("-a b=4 c=5 d=5"));
        test_remove_tree(TEST_STORE);
    }
}
END_TEST

static void load_more(struct test_writer *rival) {
    assert_ok(test_load(rival, test_spelled_rows("-b e=6")));
}

static void drop_the_version(struct test_writer *rival) {
    assert_ok(test_replace(rival, test_spelled_rows("e=6")));
    assert_ok(test_replace(rival, test_spelled_rows("e=7")));
}

static void merge_an_overlapping_span(struct test_writer *rival) {
    assert_ok(test_merge_runs(rival, COBBLE_LIVE, 0, 2, 2));
}

static void merge_an_inner_span(struct test_writer *rival) {
    assert_ok(test_merge_runs(rival, COBBLE_LIVE, 0, 0, 2));
}

/* Each rival acts as a merge of the first three runs opens a segment: an input, or its output. */
static const struct {
    void (*act)(struct test_writer *rival);
    enum cobble_open_mode when;
    enum cobble_code code;
    const char *table;
} races[] = {
    {load_more, COBBLE_OPEN_READ, COBBLE_OK, "-a -b c=5 d=5 e=6"},
    {drop_the_version, COBBLE_OPEN_READ, COBBLE_CONFLICT, "-a -b e=7"},
    {drop_the_version, COBBLE_OPEN_CREATE, COBBLE_CONFLICT, "-a -b e=7"},
    {merge_an_overlapping_span, COBBLE_OPEN_READ, COBBLE_CONFLICT, "-a b=4 c=5 d=5"},
    {merge_an_overlapping_span, COBBLE_OPEN_CREATE, COBBLE_CONFLICT, "-a b=4 c=5 d=5"},
    {merge_an_inner_span, COBBLE_OPEN_READ, COBBLE_CONFLICT, "-a b=4 c=5 d=5"},
    {merge_an_inner_span, COBBLE_OPEN_CREATE, COBBLE_OK, "-a b=4 c=5 d=5"},
};
static int race;

/* In a directory, merges take turns by a file in work/. In a cluster, a paused merger's
 * turn ends. */
static int open_out_of_turn(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                            struct cobble_file *file, struct cobble_error *err) {
    return cobble_system_fs.open(fs, strstr(path, "/turn-") ? "other-turn" : path, mode, file, err);
}

static int open_after_rival(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                            struct cobble_file *file, struct cobble_error *err) {
    if (mode == races[race].when && strstr(path, COBBLE_SEGMENT_SUFFIX)) {
        struct test_writer rival = test_writer();
        test_fs.open = open_out_of_turn;
        races[race].act(&rival);
    }
    return cobble_system_fs.open(fs, path, mode, file, err);
}

START_TEST(a_merge_gives_way_to_a_writer_that_takes_its_runs) {
    struct test_writer writer = test_writer();
    for (size_t i = 0; i < RUNS; i++) assert_ok(test_load(&writer, test_spelled_rows(history[i])));
    race = _i;
    test_fs.open = open_after_rival;
    ck_assert_int_eq(test_merge_runs(&writer, COBBLE_LIVE, 0, 0, 3), races[race].code);
    test_assert_table(NULL, test_spelled_rows(races[race].table));
}
END_TEST

static bool was_claiming;

/* Between the opening of the turn and its locking, another writer sweeps, if it is let in. */
static int open_before_sweep(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                             struct cobble_file *file, struct cobble_error *err) {
    int rc = cobble_system_fs.open(fs, path, mode, file, err);
    if (!strstr(path, "/turn-")) return rc;
    test_fs.open = cobble_system_fs.open;
    was_claiming = true;

    struct cobble_file lock = {0};
    bool is_let_in = !cobble_directory_claim(fs, TEST_STORE, &lock, &test_error);
    cobble_file_close(&lock);
    struct test_writer rival = test_writer();
    if (is_let_in) load_more(&rival);
    return rc;
}

START_TEST(a_sweep_is_not_mistaken_for_a_merge) {
    struct test_writer writer = test_writer();
    for (size_t i = 0; i < RUNS; i++) assert_ok(test_load(&writer, test_spelled_rows(history[i])));
    test_fs.open = open_before_sweep;
    assert_ok(test_merge_runs(&writer, COBBLE_LIVE, 0, 0, 3));
    ck_assert(was_claiming);
}
END_TEST

START_TEST(one_key_batches_leave_files_descriptors_and_runs_bounded) {
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}), 0);
    struct test_writer writer = test_writer();
    struct test_rows rows = test_numbered_rows(0, 5000, 20, 0);
    assert_ok(test_load(&writer, TEST_NO_ROWS));
    struct cobble_source *source = test_open_source(TEST_STORE, COBBLE_MIB);
    size_t descriptors = test_count_entries("/proc/self/fd");

    for (size_t i = 0; i < rows.count; i++) {
        assert_ok(test_load(&writer, (struct test_rows){&rows.items[i], 1}));
        assert_ok(test_merge(&writer, false));
        if (i % 97) continue;
        ck_assert_uint_le(test_status(TEST_STORE).versions[COBBLE_LIVE].runs, COBBLE_MAX_RUNS);
        ck_assert_uint_le(test_count_entries(TEST_STORE "/segments"), COBBLE_MAX_RUNS);
        ck_assert_uint_le(test_count_entries("/proc/self/fd"), descriptors + 3 * COBBLE_MAX_RUNS);
    }
    test_assert_table(source, rows);
    cobble_close(source);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_deleted_key_stays_missing_whichever_runs_are_merged, 0, RUNS);
    tcase_add_loop_test(tests, a_merge_gives_way_to_a_writer_that_takes_its_runs, 0,
                        COBBLE_COUNT_OF(races));
    tcase_add_test(tests, a_sweep_is_not_mistaken_for_a_merge);
    tcase_add_test(tests, one_key_batches_leave_files_descriptors_and_runs_bounded);
}
