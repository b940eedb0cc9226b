/* Faults that no checksum shows, because the writer itself was wrong. */
#include "engine/scan.h"
#include "tests/support/inspect.h"

#include <stdio.h>
#include <stdlib.h>

enum { RECORDS = 3 };

static struct cobble_record records[RECORDS];
static struct cobble_segment_encoder encoder = {.kind = COBBLE_KIND_BYTES};

static void encode(void) {
    for (size_t i = 0; i < RECORDS; i++) cobble_segment_encode(&encoder, &records[i]);
}

static void repeat_a_key(void) {
    records[2] = records[1];
    encode();
}

static void index_the_wrong_hash(void) {
    for (size_t i = 0; i < RECORDS; i++) records[i].hash++;
    encode();
}

static void filter_the_wrong_hash(void) {
    encode();
    encoder.pending[1].hash += 256; /* Its tag is the same. */
}

static void give_a_wrong_tag(void) {
    encode();
    encoder.pending[1].hash++;
}

static void claim_compression(void) {
    records[1].flags = COBBLE_RECORD_COMPRESSED;
    encode();
}

static void give_a_tombstone_a_value(void) {
    records[1].flags = COBBLE_RECORD_TOMBSTONE;
    encode();
}

static void miscount(void) {
    encode();
    encoder.summary.records++;
}

static void invent_a_flag(void) {
    records[1].flags = 0x80;
    encode();
}

static void lose_a_key(void) {
    encode();
    encoder.pending[1].key.size = 0;
}

static void claim_more_tombstones_than_records(void) {
    encode();
    encoder.summary.tombstones = RECORDS + 1;
}

static void misstate_the_first_hash(void) {
    encode();
    encoder.summary.hashes.first--;
}

static void misstate_the_size(void) {
    cobble_buffer_append_le(&encoder.out, 0, 1);
    encode();
}

static const struct {
    void (*blunder)(void);
    bool colliding; /* Then the filter is never asked, for all have the block's first hash. */
    const char *fault;
} blunders[] = {
    {repeat_a_key, false, "out of order"},
    {index_the_wrong_hash, false, "disagree with the index"},
    {filter_the_wrong_hash, false, "its filter denies"},
    {give_a_wrong_tag, true, "tag does not match"},
    {claim_compression, false, "could not be expanded"},
    {give_a_tombstone_a_value, false, "impossible size"},
    {miscount, false, "footer disagrees"},
    {invent_a_flag, false, "unknown flags"},
    {lose_a_key, false, "a key has an impossible size"},
    {claim_more_tombstones_than_records, false, "numbers are impossible"},
    {misstate_the_first_hash, false, "the index disagrees with the footer"},
    {misstate_the_size, false, "another size for the file"},
};

static int compare_records(const void *a, const void *b) {
    return cobble_record_compare(a, b);
}

static void write_with(void (*blunder)(void), bool colliding) {
    for (size_t i = 0; i < RECORDS; i++) {
        struct cobble_slice key = colliding ? test_colliding_key(0, i) : test_numbered_key(i);
        records[i] = (struct cobble_record){cobble_key_hash(key), key, cobble_text("value")};
    }
    qsort(records, RECORDS, sizeof *records, compare_records);
    blunder();
    cobble_segment_encode_end(&encoder);
    test_write_file("bad.seg", cobble_buffer_slice(&encoder.out));
    cobble_segment_encoder_free(&encoder);
}

START_TEST(a_writers_blunder_is_named_with_its_file_and_offset) {
    write_with(blunders[_i].blunder, blunders[_i].colliding);
    ck_assert_uint_eq(test_count_faults("bad.seg"), 1);
    assert_fails((int)test_error.code, COBBLE_CORRUPT, "\"bad.seg\" is damaged at offset");
    assert_fails((int)test_error.code, COBBLE_CORRUPT, blunders[_i].fault);
}
END_TEST

static void swap_two_records(void) {
    encode();
    struct cobble_record second = encoder.pending[1];
    encoder.pending[1] = encoder.pending[2];
    encoder.pending[2] = second;
}

static int ignore(void *context, const struct cobble_record *record, struct cobble_error *err) {
    (void)context, (void)record, (void)err;
    return COBBLE_OK;
}

/* A merge would otherwise carry the disorder into a new run. */
START_TEST(a_scan_stops_at_records_that_are_out_of_place) {
    write_with(_i ? swap_two_records : index_the_wrong_hash, false);
    struct cobble_segment_ref ref = {encoder.summary};
    struct cobble_run run = {.segments = &ref, .segment_count = 1};
    struct cobble_run_source source = {&run, "."};
    struct cobble_scan scan = {&test_fs, &source, 1, COBBLE_ALL_HASHES, ignore};
    ck_assert_int_eq(rename("bad.seg", cobble_segment_path(".", ref.summary.id).text), 0);
    assert_fails(cobble_scan_runs(&scan, &test_error), COBBLE_CORRUPT, "disagree with the index");
}
END_TEST

START_TEST(a_kind_from_a_newer_release_is_refused_by_name) {
    encoder.kind = COBBLE_KIND_TILES + 1;
    write_with(encode, false);
    ck_assert_uint_eq(test_count_faults("bad.seg"), 1);
    assert_fails((int)test_error.code, COBBLE_UNSUPPORTED, "unknown kind of table");
}
END_TEST

START_TEST(every_fault_of_every_kept_version_is_reported) {
    struct test_writer writer = test_writer();
    assert_ok(test_load(&writer, test_numbered_rows(0, 3, 5000, 0)));
    struct cobble_path path = test_segment_path(&writer, 0);
    assert_ok(test_replace(&writer, test_spelled_rows("a=1")));

    test_flip_bit(path.text, 100);
    test_flip_bit(path.text, 12000);
    ck_assert_uint_eq(test_count_faults(TEST_STORE), 2);
    assert_fails((int)test_error.code, COBBLE_CORRUPT, "at offset 10080"); /* The third block. */
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_writers_blunder_is_named_with_its_file_and_offset, 0,
                        COBBLE_COUNT_OF(blunders));
    tcase_add_loop_test(tests, a_scan_stops_at_records_that_are_out_of_place, 0, 2);
    tcase_add_test(tests, a_kind_from_a_newer_release_is_refused_by_name);
    tcase_add_test(tests, every_fault_of_every_kept_version_is_reported);
}
