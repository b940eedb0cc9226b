/* What a version that is behind in Kafka remembers of deletes. */
#include "format/manifest.h"
#include "meta/edit.h"
#include "meta/tiling.h"
#include "tests/support/harness.h"

enum { CLUSTER = 0xc7, PARTITIONS = 3, ENTITIES = 8 };

static const char *const streams[PARTITIONS] = {"kafka:t/0", "kafka:t/1", "kafka:t/2"};
static struct cobble_arena arena;
static struct cobble_table table;
static struct cobble_version *const live = &table.versions[COBBLE_LIVE];
static struct cobble_version *const kept = &table.versions[COBBLE_PREVIOUS];

static struct cobble_version empty_version(void) {
    return (struct cobble_version){++table.versions_begun, .feed = COBBLE_TILER};
}

static void begin(void) {
    table = (struct cobble_table){"t", COBBLE_KIND_TILES, .commit = 1};
    *kept = empty_version();
    *live = empty_version();
}

static void move(size_t partition, uint64_t offset) {
    struct cobble_checkpoint at = {streams[partition], offset, CLUSTER};
    struct cobble_feed news = {.checkpoints = &at, .checkpoint_count = 1};
    assert_ok(cobble_checkpoints_move(&arena, &live->feed, &news, false, &test_error));
    cobble_deletions_forget(live);
}

static void note_hashes(const uint64_t *hashes, size_t count) {
    table.commit++;
    assert_ok(
        cobble_deletions_note(&arena, &table, (struct cobble_deleted){hashes, count}, &test_error));
}

static void note(uint8_t entity) {
    note_hashes(&(uint64_t){cobble_key_hash((struct cobble_slice){&entity, 1})}, 1);
}

static void roll_back(void) {
    assert_ok(cobble_table_rollback(&arena, &table, &test_error));
}

static void rebuild_from_files(void) {
    table.versions[COBBLE_BUILDING] = empty_version();
    table.staged = true;
    assert_ok(cobble_rebuild_go_live(&arena, &table, &(struct cobble_commit){0}, &test_error));
}

static struct cobble_deletions deletions_in(size_t partition) {
    return cobble_deletions_in(&live->feed, streams[partition], CLUSTER);
}

static bool covers(size_t partition, uint64_t cluster, uint8_t entity, uint64_t offset) {
    struct cobble_deletions deletions =
        cobble_deletions_in(&live->feed, streams[partition], cluster);
    return cobble_deletions_cover(&deletions, (struct cobble_slice){&entity, 1}, offset);
}

struct model {
    uint64_t read[PARTITIONS], erased_before[ENTITIES][PARTITIONS];
};

static void assert_covers_as(const struct model *model, size_t p, uint64_t furthest) {
    for (unsigned e = 0; e < ENTITIES; e++)
        for (uint64_t offset = model->read[p]; offset <= furthest; offset++)
            assert_that(covers(p, CLUSTER, (uint8_t)e, offset) ==
                                (offset < model->erased_before[e][p]) &&
                            !covers(p, CLUSTER + 1, (uint8_t)e, offset),
                        "entity %u at commit %d", e, (int)table.commit);
}

START_TEST(what_is_left_to_replay_is_covered_as_in_a_plain_array) {
    uint64_t seed = (uint64_t)_i, furthest[PARTITIONS] = {0};
    struct model now = {0}, before = {0};
    begin();
    for (int step = 0; step < 300; step++) {
        size_t p = test_random(&seed) % PARTITIONS, choice = test_random(&seed) % 30;
        uint8_t entity = test_random(&seed) % ENTITIES;
        if (choice == 0) {
            rebuild_from_files();
            before = now;
            now = (struct model){0};
        } else if (choice == 1 && kept->number) {
            roll_back();
            now = before;
        } else if (choice < 20) {
            move(p, now.read[p] += 1 + choice % 3);
            furthest[p] = cobble_max(furthest[p], now.read[p]);
        } else {
            note(entity);
            memcpy(now.erased_before[entity], furthest, sizeof furthest);
            memcpy(before.erased_before[entity], furthest, sizeof furthest);
        }
        assert_covers_as(&now, p, furthest[p]);
    }
    for (size_t p = 0; p < PARTITIONS; p++) move(p, furthest[p]);
    ck_assert_uint_eq(live->feed.checkpoint_count, PARTITIONS);
    cobble_arena_free(&arena);
}
END_TEST

START_TEST(notes_stop_at_their_limit_and_leave_an_offset_to_stop_at) {
    size_t count = COBBLE_MOST_DELETION_NOTES - 3;
    begin();
    move(0, 10);
    note_hashes(test_allocate(count, sizeof(uint64_t)), count);
    for (uint8_t entity = 2; entity <= 4; entity++) {
        move(0, UINT64_C(10) * entity);
        note(entity);
        ck_assert(cobble_deletions_are_incomplete(&kept->feed) == (entity > 2));
    }
    roll_back();
    ck_assert(covers(0, CLUSTER, 2, 19) && !covers(0, CLUSTER, 2, 20) &&
              !covers(0, CLUSTER, 3, 19));
    move(0, 39);
    ck_assert_uint_eq(deletions_in(0).unknown_before, 40);
    move(0, 40);
    ck_assert_uint_eq(live->feed.checkpoint_count, 1);
    cobble_arena_free(&arena);
}
END_TEST

START_TEST(a_batch_that_began_before_a_note_for_its_partition_is_done_again) {
    struct cobble_checkpoint moved = {streams[0], 5, CLUSTER};
    struct cobble_tiling tiling = {0};
    struct cobble_delivery delivery = {
        {.checkpoints = &moved, .checkpoint_count = 1}, &(uint64_t){0}, 1, .tiling = &tiling};
    begin();
    move(0, 10);
    roll_back();
    note(0);
    assert_fails(cobble_feed_admit(&table, &delivery, &test_error), COBBLE_CONFLICT, "moved");
    moved.stream = streams[1];
    assert_ok(cobble_feed_admit(&table, &delivery, &test_error));
    moved.stream = streams[0];
    tiling.latest_deletion = table.commit;
    assert_ok(cobble_feed_admit(&table, &delivery, &test_error));
    cobble_arena_free(&arena);
}
END_TEST

START_TEST(a_fence_is_lowered_only_from_where_its_tiler_found_it) {
    struct cobble_shortfall shortfall = {streams[0], CLUSTER, .reached = 10, .end = 4};
    begin();
    move(0, 10);
    rebuild_from_files();
    note(0);
    assert_ok(cobble_deletions_lower(&arena, &table, &shortfall, &test_error));
    ck_assert(deletions_in(0).reached == 4 && deletions_in(0).unknown_before == 4);
    ck_assert(!covers(0, CLUSTER, 0, 3));
    shortfall.end = 2;
    assert_ok(cobble_deletions_lower(&arena, &table, &shortfall, &test_error));
    ck_assert_uint_eq(deletions_in(0).reached, 4);
    cobble_arena_free(&arena);
}
END_TEST

START_TEST(leaving_a_topic_spares_the_notes_of_another) {
    struct cobble_checkpoint other = {"kafka:tt/0", 7, CLUSTER};
    struct cobble_feed news = {.checkpoints = &other, .checkpoint_count = 1};
    begin();
    move(0, 10);
    assert_ok(cobble_checkpoints_move(&arena, &live->feed, &news, false, &test_error));
    note(0);
    assert_ok(cobble_feed_detach(&arena, &table, "tt", &test_error));
    note(1);
    roll_back();
    ck_assert(covers(0, CLUSTER, 0, 9) && covers(0, CLUSTER, 1, 9));
    ck_assert_uint_eq(cobble_deletions_in(&live->feed, other.stream, CLUSTER).reached, 0);
    cobble_arena_free(&arena);
}
END_TEST

#define U64(byte) byte "\0\0\0\0\0\0\0"
#define ALL_ONES "\xff\xff\xff\xff\xff\xff\xff\xff"

/* The end of a feed: its count of checkpoints, and each as docs/formats.md has it. */
/* clang-format off */
static const char stored[] =
    "\2\0\0\0"
    "\10deleted:" U64("\4") U64("\0") "\60\0\0\0"
    U64("\1") U64("\3")   U64("\2") U64("\2")   U64("\11") U64("\2")
    "\33deleted:00000000000000c7t/0" U64("\36") U64("\xc7") "\60\0\0\0"
    U64("\2") U64("\12")   U64("\3") U64("\24")   ALL_ONES U64("\36");
/* clang-format on */

/* As a table of pages, which has a feed too and needs no features. */
static int decode_table(struct cobble_buffer *file) {
    struct cobble_manifest manifest = {.tables = &table, .table_count = 1};
    table.kind = COBBLE_KIND_PAGES;
    file->size = 0;
    cobble_manifest_encode(&manifest, file);
    int rc = cobble_manifest_decode(cobble_buffer_slice(file), "m", &manifest, &test_error);
    cobble_arena_free(&manifest.arena);
    return rc;
}

START_TEST(notes_keep_their_stored_form_and_no_other_is_read) {
    struct cobble_buffer file = {0};
    begin();
    move(0, 10);
    note_hashes((uint64_t[]){9, 2}, 2);
    move(0, 20);
    note_hashes((uint64_t[]){1}, 1);
    move(0, 30);
    note_hashes(NULL, 0);
    assert_ok(decode_table(&file));
    ck_assert(memmem(file.data, file.size, stored, sizeof stored - 1));

    for (size_t i = 0; i < kept->feed.checkpoint_count; i++) {
        struct cobble_slice *notes = &kept->feed.checkpoints[i].detail, whole = *notes;
        notes->size -= 8;
        assert_fails(decode_table(&file), COBBLE_CORRUPT, "cut short");
        *notes = (struct cobble_slice){U64("\2") U64("\5") U64("\2") U64("\4"), 32};
        assert_fails(decode_table(&file), COBBLE_CORRUPT, "deletes are out of order");
        *notes = whole;
    }
    cobble_buffer_free(&file);
    cobble_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, what_is_left_to_replay_is_covered_as_in_a_plain_array, 0, 10);
    tcase_add_test(tests, notes_stop_at_their_limit_and_leave_an_offset_to_stop_at);
    tcase_add_test(tests, a_batch_that_began_before_a_note_for_its_partition_is_done_again);
    tcase_add_test(tests, a_fence_is_lowered_only_from_where_its_tiler_found_it);
    tcase_add_test(tests, leaving_a_topic_spares_the_notes_of_another);
    tcase_add_test(tests, notes_keep_their_stored_form_and_no_other_is_read);
}
