/* Slow nodes. Times here are on the mock's clock, and say nothing of the machine. */
#include "tests/support/mock_cluster.h"

enum { SLOW_MS = 50, PROMPT_MS = 5, ROUNDS = 2000 };

/* Returns how many of the requests, each for one key, were not prompt. */
static size_t read_for_a_while(size_t rounds) {
    size_t slow = 0;
    for (size_t key = 0; key < rounds; key++) {
        mock_get_all(key, 1);
        slow += mock.elapsed_ms > PROMPT_MS;
    }
    return slow;
}

static void warm_up(unsigned flags) {
    mock_start(3);
    mock_connect((struct cobble_options){.flags = flags});
    ck_assert_uint_eq(read_for_a_while(100), 0);
    ck_assert_uint_eq(mock_count_requests(), 100);
}

static size_t home_of_first_key(void) {
    mock_get_all(0, 1);
    mock_count_requests();
    return mock.answers[0].node;
}

static void delay_all(uint32_t ms) {
    for (size_t n = 0; n < 3; n++) mock.nodes[n].delay_ms = ms;
}

static void assert_a_hedge_wins(void) {
    size_t home = home_of_first_key();
    mock.nodes[home].delay_ms = SLOW_MS;
    ck_assert_uint_ne(mock_get_all(0, 1), 1U << home);
    ck_assert_uint_le(mock.elapsed_ms, PROMPT_MS);
    ck_assert_uint_eq(mock_count_requests(), 2);
}

START_TEST(a_hedge_that_answers_first_wins) {
    warm_up(0);
    assert_a_hedge_wins();
}
END_TEST

START_TEST(a_hedge_that_answers_second_loses) {
    warm_up(0);
    size_t home = home_of_first_key();
    delay_all(SLOW_MS);
    ck_assert_uint_eq(mock_get_all(0, 1), 1U << home);
    ck_assert_uint_eq(mock.elapsed_ms, SLOW_MS);
    ck_assert_uint_gt(mock_count_requests(), 1);
}
END_TEST

START_TEST(no_hedge_is_sent_when_they_are_turned_off) {
    warm_up(COBBLE_NO_HEDGING);
    size_t home = home_of_first_key();
    mock.nodes[home].delay_ms = SLOW_MS;
    ck_assert_uint_eq(mock_get_all(0, 1), 1U << home);
    ck_assert_uint_eq(mock_count_requests(), 1);
}
END_TEST

START_TEST(a_slow_or_hung_node_is_hidden_for_few_more_requests_and_used_again_when_well) {
    warm_up(0);
    mock.nodes[1].delay_ms = _i ? MOCK_HUNG : SLOW_MS;
    ck_assert_uint_le(read_for_a_while(ROUNDS), ROUNDS / 100);
    ck_assert_uint_le(mock_count_requests(), ROUNDS + ROUNDS / 20);

    mock.nodes[1].delay_ms = 1;
    read_for_a_while(ROUNDS);
    ck_assert_uint_eq(mock_get_all(0, 120), 0x7);
}
END_TEST

/* Mostly prompt, so that the delay stays short and only the budget holds hedges back. */
START_TEST(hedges_keep_to_their_budget_when_every_replica_is_often_slow) {
    warm_up(0);
    uint64_t seed = 1;
    for (size_t key = 0; key < ROUNDS; key++) {
        delay_all(test_random(&seed) % 12 ? 1 : 20);
        mock_get_all(key, 1);
    }
    size_t hedges = mock_count_requests() - ROUNDS;
    ck_assert(hedges > ROUNDS / 50 && hedges <= ROUNDS / 20);
}
END_TEST

START_TEST(the_delay_follows_a_general_slowdown_and_recovers) {
    warm_up(0);
    delay_all(SLOW_MS);
    read_for_a_while(400);
    ck_assert_uint_le(mock_count_requests(), 400 + 400 / 20);

    delay_all(1);
    read_for_a_while(ROUNDS / 2);
    assert_a_hedge_wins();
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, NULL, mock_stop);
    tcase_add_test(tests, a_hedge_that_answers_first_wins);
    tcase_add_test(tests, a_hedge_that_answers_second_loses);
    tcase_add_test(tests, no_hedge_is_sent_when_they_are_turned_off);
    tcase_add_loop_test(
        tests, a_slow_or_hung_node_is_hidden_for_few_more_requests_and_used_again_when_well, 0, 2);
    tcase_add_test(tests, hedges_keep_to_their_budget_when_every_replica_is_often_slow);
    tcase_add_test(tests, the_delay_follows_a_general_slowdown_and_recovers);
}
