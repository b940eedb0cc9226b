/* Who may commit to a fed table, and how its checkpoints and models move. */
#include "meta/feed.h"
#include "meta/tiling.h"
#include "tests/support/harness.h"

static const struct cobble_id ours = {{1}}, theirs = {{2}};

START_TEST(only_its_source_may_commit_and_only_from_where_the_table_is) {
    struct cobble_checkpoint at = {"b", 7}, moved[] = {{"a", 3}, {"b", 9}};
    struct cobble_table table = {.name = "t", .kind = COBBLE_KIND_PAGES};
    struct cobble_version *live = &table.versions[COBBLE_LIVE];
    *live = (struct cobble_version){.number = 4};
    uint64_t from[] = {0, 7};
    struct cobble_delivery delivery = {
        {ours, "d", .revision = 5, .checkpoints = moved, .checkpoint_count = 2}, from, 4};
    assert_ok(cobble_feed_admit(&table, NULL, &test_error));
    assert_fails(cobble_feed_admit(&table, &delivery, &test_error), COBBLE_INVALID, "cobble load");

    live->feed = (struct cobble_feed){ours, "d", 5, .checkpoints = &at, .checkpoint_count = 1};
    assert_ok(cobble_feed_admit(&table, &delivery, &test_error));
    assert_fails(cobble_feed_admit(&table, NULL, &test_error), COBBLE_INVALID, "pillar put");

    uint64_t *const numbers[] = {&at.position, &from[0], &live->number, &live->feed.revision};
    for (size_t i = 0; i < COBBLE_COUNT_OF(numbers); i++) {
        ++*numbers[i];
        assert_fails(cobble_feed_admit(&table, &delivery, &test_error), COBBLE_CONFLICT, "moved");
        --*numbers[i];
    }

    table.versions[COBBLE_BUILDING] = (struct cobble_version){.number = 5, .feed = {theirs, "e"}};
    assert_fails(cobble_feed_admit(&table, &delivery, &test_error), COBBLE_INVALID, "another");
}
END_TEST

START_TEST(checkpoints_move_as_in_a_plain_array) {
    static const char *const names[] = {"a", "b", "c", "d", "e", "f"};
    enum { STREAMS = COBBLE_COUNT_OF(names) };
    uint64_t random = (uint64_t)_i, expected[STREAMS] = {0};
    struct cobble_arena arena = {0};
    struct cobble_version version = {0};
    for (uint64_t step = 1; step < 8; step++) {
        struct cobble_checkpoint news[STREAMS];
        struct cobble_delivery delivery = {{ours, "d", .checkpoints = news}};
        bool is_bulk = test_random(&random) % 3 == 0;
        for (size_t s = 0; s < STREAMS; s++) {
            if (test_random(&random) % 3) continue;
            news[delivery.feed.checkpoint_count++] =
                (struct cobble_checkpoint){names[s], step, ~step};
            if (!is_bulk || !expected[s]) expected[s] = step;
        }
        assert_ok(cobble_feed_advance(&arena, &version, &delivery, is_bulk, &test_error));

        size_t count = 0;
        for (size_t s = 0; s < STREAMS; s++) {
            if (!expected[s]) continue;
            ck_assert_uint_lt(count, version.feed.checkpoint_count);
            struct cobble_checkpoint got = version.feed.checkpoints[count++];
            ck_assert_str_eq(got.stream, names[s]);
            ck_assert(got.position == expected[s] && got.mark == ~expected[s]);
        }
        ck_assert_uint_eq(version.feed.checkpoint_count, count);
    }
    cobble_arena_free(&arena);
}
END_TEST

START_TEST(the_models_are_those_of_the_latest_revision) {
    static const struct {
        uint64_t revision;
        const char *model, *expected;
    } steps[] = {{2, "a", "\"a\""}, {2, "b", "\"a\", \"b\""}, {3, "c", "\"c\""}, {2, "a", "\"c\""}};
    struct cobble_arena arena = {0};
    struct cobble_version version = {0};
    for (size_t i = 0; i < COBBLE_COUNT_OF(steps); i++) {
        struct cobble_delivery delivery = {{ours, "d", steps[i].revision}};
        assert_ok(cobble_models_add(&delivery.models, steps[i].model, 3, &test_error));
        assert_ok(cobble_feed_advance(&arena, &version, &delivery, false, &test_error));
        struct cobble_model_names names = cobble_models_names(&version.models);
        ck_assert_str_eq(names.text, steps[i].expected);
    }
    ck_assert_uint_eq(version.feed.revision, 3);
    cobble_arena_free(&arena);
}
END_TEST

START_TEST(a_rebuild_of_features_does_not_take_another_versions_count_for_its_own) {
    struct cobble_tiling tiling = {0};
    struct cobble_delivery delivery = {{.revision = 3}, .version = 2, .tiling = &tiling};
    struct cobble_table table = {.name = "t", .versions = {{.number = 2, .feed.revision = 3}}};
    assert_ok(cobble_tiling_check_caught_up(&table, &delivery, &test_error));
    table.versions[COBBLE_LIVE].number = 1;
    assert_fails(cobble_tiling_check_caught_up(&table, &delivery, &test_error), COBBLE_INVALID,
                 "rolled back");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_rebuild_of_features_does_not_take_another_versions_count_for_its_own);
    tcase_add_test(tests, only_its_source_may_commit_and_only_from_where_the_table_is);
    tcase_add_loop_test(tests, checkpoints_move_as_in_a_plain_array, 0, 10);
    tcase_add_test(tests, the_models_are_those_of_the_latest_revision);
}
