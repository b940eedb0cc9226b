/* What a backup and a restore copy, and what they refuse to write over. */
#include "tests/support/inspect.h"

#include <unistd.h>

#define BACKUP "backup"

static struct test_writer writer, copier;
static struct test_rows rows;

static void load_and_back_up(void) {
    writer = copier = test_writer();
    copier.store = BACKUP;
    rows = test_numbered_rows(0, 200, 100, 1);
    assert_ok(test_load(&writer, rows));
    assert_ok(test_split(&writer));
    assert_ok(test_backup(&copier, TEST_STORE));
}

static uint64_t bytes_in(const char *store) {
    return test_status(store).versions[COBBLE_LIVE].totals.bytes;
}

START_TEST(a_backup_copies_each_segment_once_and_drops_those_merged_away) {
    load_and_back_up();
    uint64_t first = bytes_in(TEST_STORE);
    ck_assert_uint_eq(copier.result.written.bytes, first);

    struct test_rows more = test_numbered_rows(190, 20, 100, 2);
    assert_ok(test_load(&writer, more));
    assert_ok(test_backup(&copier, TEST_STORE));
    ck_assert_uint_eq(copier.result.written.bytes, bytes_in(TEST_STORE) - first);
    assert_ok(test_backup(&copier, TEST_STORE));
    ck_assert_uint_eq(copier.result.written.bytes, 0);

    assert_ok(test_merge(&writer, true));
    assert_ok(test_backup(&copier, TEST_STORE));
    assert_ok(test_compare_dump(BACKUP, test_map(rows, more)));
    ck_assert_uint_eq(test_count_entries(BACKUP "/segments"), 2);
}
END_TEST

START_TEST(a_backup_replaces_a_file_that_was_cut_short) {
    load_and_back_up();
    ck_assert_int_eq(truncate(test_segment_path(&copier, 0).text, 100), 0);
    assert_ok(test_backup(&copier, TEST_STORE));
    assert_ok(test_compare_dump(BACKUP, rows));
}
END_TEST

START_TEST(a_backup_mends_a_changed_byte_wherever_it_is) {
    load_and_back_up();
    struct cobble_path path = test_segment_path(&copier, 0);
    struct cobble_buffer file = test_read_file(path.text);
    file.data[(file.size - 1) * (size_t)_i / 4] ^= 1;
    test_write_file(path.text, cobble_buffer_slice(&file));
    assert_ok(test_backup(&copier, TEST_STORE));
    ck_assert_uint_eq(copier.result.written.bytes, file.size);
    cobble_buffer_free(&file);

    test_remove_tree(TEST_STORE);
    assert_ok(test_restore(&writer, BACKUP));
    test_assert_table(NULL, rows);
}
END_TEST

START_TEST(damage_in_the_store_fails_a_backup_and_spares_the_last_one) {
    load_and_back_up();
    assert_ok(test_merge(&writer, true));
    struct cobble_path path = test_segment_path(&writer, 0);
    test_flip_bit(path.text, 100);

    assert_fails(test_backup(&copier, TEST_STORE), COBBLE_CORRUPT, path.text);
    assert_ok(test_compare_dump(BACKUP, rows));
    test_assert_tidy(BACKUP);
}
END_TEST

START_TEST(a_backup_overwrites_only_an_untouched_backup_of_the_same_store) {
    load_and_back_up();
    struct test_writer stranger = test_writer();
    stranger.store = "other";
    assert_ok(test_load(&stranger, test_spelled_rows("a=1")));
    assert_fails(test_backup(&copier, "other"), COBBLE_INVALID, "not a backup of this store");
    assert_fails(test_backup(&stranger, TEST_STORE), COBBLE_INVALID, "not a backup of this store");
    assert_fails(test_backup(&writer, BACKUP), COBBLE_INVALID, "not a backup of this store");
    assert_fails(test_backup(&writer, TEST_STORE), COBBLE_INVALID, "not a backup of this store");

    assert_ok(test_load(&copier, test_spelled_rows("a=2")));
    assert_fails(test_backup(&copier, TEST_STORE), COBBLE_INVALID, "written to since");
    assert_ok(test_compare_dump(BACKUP, test_map(rows, test_spelled_rows("a=2"))));
}
END_TEST

static void load_another_table(struct test_writer *rival) {
    rival->load.table = "u";
    assert_ok(test_load(rival, test_spelled_rows("a=1")));
}

static void merge_a_reused_run(struct test_writer *rival) {
    assert_ok(test_merge_runs(rival, COBBLE_LIVE, 0, 0, 1));
}

static void (*const intrusions[])(struct test_writer *rival) = {load_another_table,
                                                                merge_a_reused_run};
static int intrusion;

static int open_after_intrusion(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                                struct cobble_file *file, struct cobble_error *err) {
    if (mode == COBBLE_OPEN_CREATE && strstr(path, COBBLE_SEGMENT_SUFFIX)) {
        struct test_writer rival = test_writer();
        rival.store = BACKUP;
        test_fs.open = cobble_system_fs.open;
        intrusions[intrusion](&rival);
    }
    return cobble_system_fs.open(fs, path, mode, file, err);
}

START_TEST(a_backup_fails_if_its_destination_is_written_to_meanwhile) {
    load_and_back_up();
    assert_ok(test_load(&writer, test_spelled_rows("a=1")));
    intrusion = _i;
    test_fs.open = open_after_intrusion;
    assert_fails(test_backup(&copier, TEST_STORE), COBBLE_INVALID, "written to since");
    assert_ok(test_compare_dump(BACKUP, rows));
    test_assert_tidy(BACKUP);
}
END_TEST

START_TEST(a_nodes_share_of_a_table_does_not_pass_for_the_table) {
    load_and_back_up();
    assert_ok(test_keep_first_partition(&writer));
    assert_fails(test_backup(&copier, TEST_STORE), COBBLE_INVALID, "only 1 of the 2 partitions");
    assert_ok(test_compare_dump(BACKUP, rows));
}
END_TEST

START_TEST(a_restore_may_be_repeated_but_overwrites_nothing) {
    load_and_back_up();
    test_remove_tree(TEST_STORE);
    assert_ok(test_restore(&writer, BACKUP));
    assert_ok(test_restore(&writer, BACKUP));
    ck_assert_uint_eq(writer.result.written.bytes, 0);
    test_assert_table(NULL, rows);

    assert_ok(test_load(&writer, test_spelled_rows("a=1")));
    assert_fails(test_restore(&writer, BACKUP), COBBLE_INVALID, "overwrites nothing");
    assert_fails(test_backup(&copier, TEST_STORE), COBBLE_INVALID, "not a backup of this store");
}
END_TEST

START_TEST(a_restored_store_remembers_which_batches_it_has) {
    load_and_back_up();
    assert_ok(test_build(&writer, "batch", test_spelled_rows("a=1")));
    assert_ok(test_publish(&writer, "batch"));
    assert_ok(test_backup(&copier, TEST_STORE));
    test_remove_tree(TEST_STORE);
    assert_ok(test_restore(&writer, BACKUP));
    assert_ok(test_publish(&writer, "batch"));
    ck_assert_uint_eq(writer.result.batches_skipped, 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_backup_copies_each_segment_once_and_drops_those_merged_away);
    tcase_add_test(tests, a_backup_replaces_a_file_that_was_cut_short);
    tcase_add_loop_test(tests, a_backup_mends_a_changed_byte_wherever_it_is, 0, 5);
    tcase_add_test(tests, damage_in_the_store_fails_a_backup_and_spares_the_last_one);
    tcase_add_test(tests, a_backup_overwrites_only_an_untouched_backup_of_the_same_store);
    tcase_add_loop_test(tests, a_backup_fails_if_its_destination_is_written_to_meanwhile, 0,
                        COBBLE_COUNT_OF(intrusions));
    tcase_add_test(tests, a_nodes_share_of_a_table_does_not_pass_for_the_table);
    tcase_add_test(tests, a_restore_may_be_repeated_but_overwrites_nothing);
    tcase_add_test(tests, a_restored_store_remembers_which_batches_it_has);
}
