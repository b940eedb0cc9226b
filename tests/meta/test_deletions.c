/* What a version that is behind in Kafka remembers of deletes. */
#include "meta/deletions.h"
#include "meta/tiling.h"
#include "tests/support/harness.h"

enum { CLUSTER = 7, PARTITIONS = 3, ENTITIES = 8 };

static const char *const streams[PARTITIONS] = {"kafka:t/0", "kafka:t/1", "kafka:t/2"};
static struct cobble_arena arena;

static void move(struct cobble_feed *feed, size_t partition, uint64_t offset) {
    struct cobble_checkpoint at = {streams[partition], offset, CLUSTER};
    struct cobble_feed news = {.checkpoints = &at, .checkpoint_count = 1};
    assert_ok(cobble_checkpoints_move(&arena, feed, &news, false, &test_error));
    cobble_deletions_forget(feed);
}

static void note(struct cobble_version *version, const struct cobble_feed *live, uint8_t entity,
                 uint64_t commit) {
    uint64_t hash = cobble_key_hash((struct cobble_slice){&entity, 1});
    assert_ok(cobble_deletions_note(&arena, version, live, (struct cobble_deleted){&hash, 1},
                                    commit, &test_error));
}

static bool covers(const struct cobble_feed *feed, size_t partition, uint64_t cluster,
                   uint8_t entity, uint64_t offset) {
    struct cobble_deletions deletions = cobble_deletions_in(feed, streams[partition], cluster);
    return cobble_deletions_cover(&deletions, (struct cobble_slice){&entity, 1}, offset);
}

START_TEST(what_is_left_to_replay_is_covered_as_in_a_plain_array) {
    uint64_t seed = (uint64_t)_i, read[PARTITIONS] = {0}, replayed[PARTITIONS] = {0};
    uint64_t erased_before[ENTITIES][PARTITIONS] = {0};
    struct cobble_feed live = {0};
    struct cobble_version behind = {.number = 1};
    for (uint64_t commit = 1; commit < 200; commit++) {
        size_t p = test_random(&seed) % PARTITIONS;
        uint8_t entity = test_random(&seed) % ENTITIES;
        uint64_t step = 1 + test_random(&seed) % 3;
        switch (test_random(&seed) % 3) {
        case 0: move(&live, p, read[p] += step); break;
        case 1: move(&behind.feed, p, replayed[p] += step); break;
        default:
            note(&behind, &live, entity, commit);
            memcpy(erased_before[entity], read, sizeof read);
        }
        for (unsigned e = 0; e < ENTITIES; e++)
            for (uint64_t offset = replayed[p]; offset <= read[p]; offset++) {
                assert_that(covers(&behind.feed, p, CLUSTER, (uint8_t)e, offset) ==
                                (offset < erased_before[e][p]),
                            "entity %u at commit %d", e, (int)commit);
                assert_that(!covers(&behind.feed, p, CLUSTER + 1, (uint8_t)e, offset),
                            "in another cluster");
            }
    }
    for (size_t p = 0; p < PARTITIONS; p++) move(&behind.feed, p, cobble_max(read[p], replayed[p]));
    ck_assert_uint_eq(behind.feed.checkpoint_count, PARTITIONS);
    cobble_arena_free(&arena);
}
END_TEST

START_TEST(notes_stop_at_their_limit_and_leave_an_offset_to_stop_at) {
    struct cobble_feed live = {0};
    struct cobble_version behind = {.number = 1};
    size_t count = COBBLE_MOST_DELETION_NOTES - 3;
    struct cobble_deleted many = {test_allocate(count, sizeof(uint64_t)), count};
    move(&live, 0, 10);
    assert_ok(cobble_deletions_note(&arena, &behind, &live, many, 1, &test_error));
    for (uint8_t entity = 2; entity <= 3; entity++) {
        move(&live, 0, UINT64_C(10) * entity);
        note(&behind, &live, entity, entity);
    }
    ck_assert(covers(&behind.feed, 0, CLUSTER, 2, 19) && !covers(&behind.feed, 0, CLUSTER, 3, 19));
    move(&behind.feed, 0, 29);
    ck_assert_uint_eq(cobble_deletions_in(&behind.feed, streams[0], CLUSTER).unknown_before, 30);
    move(&behind.feed, 0, 30);
    ck_assert_uint_eq(behind.feed.checkpoint_count, 1);
    cobble_arena_free(&arena);
}
END_TEST

START_TEST(a_batch_that_began_before_a_note_is_done_again) {
    struct cobble_table table = {.name = "t", .kind = COBBLE_KIND_TILES, .versions = {{1}}};
    struct cobble_tiling tiling = {0};
    struct cobble_delivery delivery = {COBBLE_TILER, .version = 1, .tiling = &tiling};
    struct cobble_feed dropped = {0};
    move(&dropped, 0, 10);
    note(&table.versions[COBBLE_LIVE], &dropped, 0, 5);
    assert_fails(cobble_feed_admit(&table, &delivery, &test_error), COBBLE_CONFLICT, "moved");
    tiling.latest_deletion = 5;
    assert_ok(cobble_feed_admit(&table, &delivery, &test_error));
    cobble_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, what_is_left_to_replay_is_covered_as_in_a_plain_array, 0, 10);
    tcase_add_test(tests, notes_stop_at_their_limit_and_leave_an_offset_to_stop_at);
    tcase_add_test(tests, a_batch_that_began_before_a_note_is_done_again);
}
