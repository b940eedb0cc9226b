/* Queues that go idle while nodes still owe them replies. Times are on the mock's clock. */
#include "client/source.h"
#include "tests/support/mock_cluster.h"

#include <stdlib.h>

enum { KEYS = 120, ALL_NODES = 0x7, BURST = 50, SLOW_MS = 200, LONG_REST_MS = 10000 };

static size_t home; /* The node that key 0 is read from while all is well. */
static struct cobble_queue *other;

static void start(void) {
    mock_start(3);
    mock_connect((struct cobble_options){0});
    for (size_t i = 0; i < 30; i++) ck_assert_uint_eq(mock_get_all(0, KEYS), ALL_NODES);
    home = mock.answers[0].node;
    mock_count_requests();
}

static void stop(void) {
    cobble_queue_close(other);
    mock_stop();
}

/* One that is not pollable is what cobble_get() borrows. */
static void open_other(bool pollable) {
    assert_ok(cobble_queue_make(mock_source(), pollable, &other, &test_error));
}

static void submit_to_other(size_t requests, size_t keys, uint32_t timeout_ms) {
    struct cobble_request *request = serving_request(0, keys);
    request->timeout_ms = timeout_ms;
    while (requests--) assert_ok(cobble_queue_submit(other, request, NULL, &test_error));
    free(request);
}

static void collect_from_other(size_t requests) {
    for (struct cobble_completion done; requests; mock_sleep(1))
        for (; cobble_queue_next(other, 0, &done); requests--) cobble_reply_free(done.reply);
}

/* More than once, since a node that is being avoided still gets a probe. */
static void assert_all_nodes_are_used(void) {
    for (size_t i = 0; i < 10; i++) ck_assert_uint_eq(mock_get_all(0, KEYS), ALL_NODES);
}

/* The burst either loses to other replicas or times out. */
START_TEST(a_node_that_stalled_is_used_again_though_a_queue_never_reads_its_replies) {
    open_other(_i & 1);
    mock.nodes[home].delay_ms = SLOW_MS;
    submit_to_other(BURST, KEYS, _i & 2 ? 2 : 300);
    collect_from_other(BURST);
    mock.nodes[home].delay_ms = 1;
    mock_sleep(LONG_REST_MS);
    assert_all_nodes_are_used();
}
END_TEST

static void lose_to_a_hedge_and_read_the_reply_late(void) {
    open_other(true);
    mock.nodes[home].delay_ms = 10;
    submit_to_other(1, 1, MOCK_TIMEOUT_MS);
    collect_from_other(1);
    ck_assert_uint_eq(mock_count_requests(), 2);
    mock_sleep(LONG_REST_MS);
    mock.nodes[home].delay_ms = 1;
    mock.nodes[home].overloaded = false;
    mock_get_all(0, KEYS); /* Or a probe would be due, and would hide a misjudgement. */
    mock_count_requests();
    ck_assert(!cobble_queue_next(other, 0, &(struct cobble_completion){0}));
}

START_TEST(the_time_that_a_reply_lies_unread_is_not_the_nodes) {
    lose_to_a_hedge_and_read_the_reply_late();
    assert_all_nodes_are_used();
}
END_TEST

START_TEST(a_refusal_that_is_read_long_after_does_not_hold_requests_back) {
    mock.nodes[home].overloaded = true;
    lose_to_a_hedge_and_read_the_reply_late();

    /* A node that had just refused would be sent only the first few. */
    submit_to_other(10, 1, 8);
    collect_from_other(10);
    ck_assert_uint_eq(mock.nodes[home].requests, 10);
}
END_TEST

START_TEST(a_node_with_many_requests_outstanding_is_avoided_but_probed) {
    enum { ROUNDS = 600 };
    size_t probes = 0;
    open_other(true);
    submit_to_other(BURST, 1, MOCK_TIMEOUT_MS);
    for (size_t i = 0; i < ROUNDS; i++) probes += mock_get_all(0, 1) == 1U << home;
    ck_assert(probes > 0 && probes <= ROUNDS / 100);
}
END_TEST

START_TEST(a_hung_node_is_avoided_by_a_queue_that_rests_between_reads) {
    mock.nodes[home].delay_ms = MOCK_HUNG;
    for (size_t i = 0; i < 20; i++) {
        mock_get_all(0, 1);
        mock_sleep(100);
    }
    ck_assert_uint_le(mock.nodes[home].requests, 2);
}
END_TEST

START_TEST(an_idle_queue_that_is_polled_learns_that_a_node_is_slow) {
    open_other(true);
    mock.nodes[home].delay_ms = SLOW_MS;
    submit_to_other(1, 1, MOCK_TIMEOUT_MS);
    collect_from_other(1);
    for (size_t ms = 0; ms < 2 * SLOW_MS; ms++) {
        mock_sleep(1);
        ck_assert(!cobble_queue_next(other, 0, &(struct cobble_completion){0}));
    }
    mock_get_all(0, KEYS);
    ck_assert_uint_eq(mock.nodes[home].requests, 1);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_loop_test(
        tests, a_node_that_stalled_is_used_again_though_a_queue_never_reads_its_replies, 0, 4);
    tcase_add_test(tests, the_time_that_a_reply_lies_unread_is_not_the_nodes);
    tcase_add_test(tests, a_refusal_that_is_read_long_after_does_not_hold_requests_back);
    tcase_add_test(tests, a_node_with_many_requests_outstanding_is_avoided_but_probed);
    tcase_add_test(tests, a_hung_node_is_avoided_by_a_queue_that_rests_between_reads);
    tcase_add_test(tests, an_idle_queue_that_is_polled_learns_that_a_node_is_slow);
}
