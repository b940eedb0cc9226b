/* Replicas at different commits. mock_get() fails a test that sees two versions in one reply, or
 * an answer from before the commit asked for. */
#include "tests/support/mock_cluster.h"

enum { KEYS = 120, CATCH_UP_MS = 200 };

static void start(void) {
    mock_start(3);
    mock_connect((struct cobble_options){0});
}

static void advance(size_t node, uint64_t version, uint64_t commit) {
    mock.nodes[node].version = version;
    mock.nodes[node].commit = commit;
}

START_TEST(replicas_of_one_version_answer_side_by_side_each_naming_its_commit) {
    start();
    advance(1, 1, 7);
    ck_assert_uint_eq(mock_get_all(0, KEYS), 0x7);
    for (const struct mock_answer *answer = mock.answers; answer < mock.answers + KEYS; answer++)
        ck_assert_uint_eq(answer->commit, mock.nodes[answer->node].commit);
}
END_TEST

START_TEST(the_later_commit_decides_the_version_even_after_a_rollback) {
    start();
    advance(1, 2, 2);
    ck_assert_uint_eq(mock_get_all(0, KEYS), 1U << 1);
    advance(0, 2, 2);
    advance(2, 1, 3);
    ck_assert_uint_eq(mock_get_all(0, KEYS), 1U << 2);
}
END_TEST

static void let_the_first_catch_up(void) {
    if (mock.elapsed_ms == CATCH_UP_MS) advance(0, 2, 2);
}

START_TEST(keys_whose_replicas_lack_the_new_version_wait_for_it_or_fail) {
    mock_start(2);
    for (size_t p = 0; p < TEST_PARTITIONS; p++) mock.layout.replicas[p] = 1U << p % 2;
    mock_connect((struct cobble_options){0});
    advance(1, 2, 2);
    assert_ok(mock_get(0, KEYS));
    for (const struct mock_answer *answer = mock.answers; answer < mock.answers + KEYS; answer++)
        ck_assert_int_eq(answer->code, answer->partition % 2 ? COBBLE_OK : COBBLE_BEHIND);

    mock.each_tick = let_the_first_catch_up;
    ck_assert_uint_eq(mock_get_all(0, KEYS), 0x3);
}
END_TEST

START_TEST(a_key_that_an_old_version_answered_does_not_wait_for_a_hung_node) {
    start();
    mock.nodes[0].delay_ms = MOCK_HUNG;
    advance(2, 2, 2);
    ck_assert_uint_eq(mock_get_all(0, KEYS), 1U << 2);
    ck_assert_uint_lt(mock.elapsed_ms, MOCK_TIMEOUT_MS / 10);
}
END_TEST

START_TEST(a_minimum_commit_is_sought_on_every_replica_and_then_waited_for) {
    start();
    mock.min_commit = 2;
    assert_fails(mock_get(0, KEYS), COBBLE_BEHIND, "refused");

    mock.each_tick = let_the_first_catch_up;
    ck_assert_uint_eq(mock_get_all(0, KEYS), 1);
    ck_assert_uint_ge(mock.elapsed_ms, CATCH_UP_MS);
    ck_assert_uint_eq(mock_get_all(0, KEYS), 1);
    ck_assert_uint_lt(mock.elapsed_ms, CATCH_UP_MS);
}
END_TEST

START_TEST(a_hung_replica_does_not_end_the_wait_for_a_minimum_commit) {
    start();
    mock.nodes[1].delay_ms = MOCK_HUNG;
    mock.min_commit = 2;
    mock.each_tick = let_the_first_catch_up;
    ck_assert_uint_eq(mock_get_all(0, KEYS), 1);
}
END_TEST

static uint64_t overloaded_from_ms;

static void overload_all(void) {
    for (size_t node = 0; node < TEST_MAX_NODES; node++)
        mock.nodes[node].overloaded = mock.elapsed_ms >= overloaded_from_ms;
}

START_TEST(an_overload_ends_the_wait_for_a_commit_unless_that_was_nearly_over) {
    bool is_late = _i;
    start();
    mock.min_commit = 2;
    mock.each_tick = overload_all;
    overloaded_from_ms = is_late ? MOCK_TIMEOUT_MS - 50 : CATCH_UP_MS;
    int rc = mock_get(0, 1);
    ck_assert_int_eq(rc ? rc : (int)mock.answers[0].code,
                     is_late ? COBBLE_BEHIND : COBBLE_OVERLOADED);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, NULL, mock_stop);
    tcase_add_test(tests, replicas_of_one_version_answer_side_by_side_each_naming_its_commit);
    tcase_add_test(tests, the_later_commit_decides_the_version_even_after_a_rollback);
    tcase_add_test(tests, keys_whose_replicas_lack_the_new_version_wait_for_it_or_fail);
    tcase_add_test(tests, a_key_that_an_old_version_answered_does_not_wait_for_a_hung_node);
    tcase_add_test(tests, a_minimum_commit_is_sought_on_every_replica_and_then_waited_for);
    tcase_add_test(tests, a_hung_replica_does_not_end_the_wait_for_a_minimum_commit);
    tcase_add_loop_test(tests, an_overload_ends_the_wait_for_a_commit_unless_that_was_nearly_over,
                        0, 2);
}
