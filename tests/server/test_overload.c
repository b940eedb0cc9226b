/* Requests that wait too long to be started. A client that does not read makes the queue, and the
 * clock skips the waiting, so nothing here depends on the machine's speed. To the server, one long
 * skip is time for which it was held up itself, and many short ones are time that it was idle. */
#include "server/patience.h"
#include "tests/support/serving.h"

#include <netinet/tcp.h>
#include <unistd.h>

enum { BACKLOG = 240, TIMEOUT_MS = 100000 };

/* A connection's share of the buffers and its socket together hold far less than the backlog. */
static const struct serving_rows rows = {.count = 1, .value_size = 256 * COBBLE_KIB};
static struct serving_server *server;

static void ask(int fd, uint64_t first_id, size_t count) {
    for (uint64_t id = first_id; id < first_id + count; id++) {
        struct cobble_request *request = serving_request(0, 1);
        request->timeout_ms = TIMEOUT_MS;
        serving_send_request(fd, request, id);
    }
}

struct tally {
    size_t right, refused;
};

/* Each request must get its value or OVERLOADED, and only once. */
static struct tally read_replies(int fd, size_t count) {
    struct tally tally = {0};
    bool answered[BACKLOG + 1] = {0};
    struct cobble_frame frame;
    struct cobble_buffer body = {0};
    while (tally.right + tally.refused < count) {
        ck_assert(serving_receive(fd, &frame, &body));
        ck_assert(frame.id > 0 && frame.id <= count && !answered[frame.id]);
        answered[frame.id] = true;
        if (frame.type == COBBLE_FRAME_ERROR) {
            cobble_error_decode(cobble_buffer_slice(&body), &test_error);
            ck_assert_msg(test_error.code == COBBLE_OVERLOADED, "%s", test_error.message);
            tally.refused++;
        } else {
            struct cobble_answers answers;
            assert_ok(cobble_answers_decode(cobble_buffer_slice(&body), &answers, &test_error));
            struct cobble_answer answer = cobble_take_answer(&answers).answer;
            serving_check_answer(&answer, 0, rows);
            tally.right++;
        }
    }
    cobble_buffer_free(&body);
    return tally;
}

static void assert_served(int fd) {
    ask(fd, 1, 1);
    ck_assert_uint_eq(read_replies(fd, 1).right, 1);
}

/* The second half comes when the server has stopped reading, and waits in the socket. */
static struct tally read_backlog_after(int way, uint64_t wait_ms, uint64_t step_ms) {
    serving_load(rows);
    server = serving_start_way(way);
    int fd = serving_dial(server), on_the_other_loop = serving_dial(server);
    int neighbour = serving_dial(server);
    ck_assert_int_eq(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    for (uint64_t first = 1; first < BACKLOG; first += BACKLOG / 2) {
        ask(fd, first, BACKLOG / 2);
        for (int i = 0; i < 5; i++) assert_served(neighbour); /* So its loop has seen them come. */
    }

    for (uint64_t waited_ms = 0; waited_ms < wait_ms; waited_ms += step_ms) {
        serving_skip_ms(step_ms);
        assert_served(neighbour);
    }
    struct tally tally = read_replies(fd, BACKLOG);
    assert_served(fd);
    assert_served(neighbour);
    close(fd), close(on_the_other_loop), close(neighbour);
    serving_close(NULL);
    return tally;
}

START_TEST(a_backlog_that_can_be_answered_in_good_time_is) {
    ck_assert_uint_eq(read_backlog_after(_i, TIMEOUT_MS / 20, TIMEOUT_MS / 20).right, BACKLOG);
}
END_TEST

START_TEST(requests_that_wait_a_quarter_of_their_time_are_refused_and_service_resumes) {
    struct tally tally = read_backlog_after(_i, TIMEOUT_MS / 3, TIMEOUT_MS / 3);
    ck_assert_uint_gt(tally.right, 0);
    ck_assert_uint_gt(tally.refused, BACKLOG / 2);
}
END_TEST

START_TEST(an_idle_server_refuses_nothing_to_a_client_that_pauses) {
    ck_assert_uint_eq(read_backlog_after(SERVING_SERVER, TIMEOUT_MS / 3, 15).right, BACKLOG);
}
END_TEST

START_TEST(a_small_request_does_not_wait_for_large_ones_to_end) {
    enum { KEYS = 128, SMALL = 3 };
    serving_load((struct serving_rows){.count = KEYS, .value_size = rows.value_size});
    int fd = serving_dial(server = serving_start_way(SERVING_SERVER));
    for (uint64_t id = 1; id < SMALL; id++) serving_send_request(fd, serving_request(0, KEYS), id);
    ask(fd, SMALL, 1);

    struct cobble_frame frame;
    struct cobble_buffer body = {0};
    do {
        struct cobble_answers answers;
        ck_assert(serving_receive(fd, &frame, &body) && frame.type == COBBLE_FRAME_ANSWERS);
        assert_ok(cobble_answers_decode(cobble_buffer_slice(&body), &answers, &test_error));
        ck_assert_uint_lt(answers.first + answers.count, KEYS);
    } while (frame.id != SMALL);
    cobble_buffer_free(&body);
    close(fd);
    serving_close(NULL);
}
END_TEST

START_TEST(after_a_long_wait_in_vain_nothing_waits_long_for_a_second) {
    const uint64_t ms = COBBLE_NS_PER_MS, now = 5000 * ms;
    struct cobble_patience patience = {0};
    cobble_patience_note_refusal(&patience, 150 * ms, 100, now); /* Only a hasty request. */
    ck_assert(!cobble_patience_is_spent(patience, 2500 * ms, 10000, now));
    ck_assert(cobble_patience_is_spent(patience, 2501 * ms, 10000, now));

    cobble_patience_note_refusal(&patience, 2501 * ms, 10000, now);
    ck_assert(!cobble_patience_is_spent(patience, 100 * ms, 10000, now));
    ck_assert(cobble_patience_is_spent(patience, 101 * ms, 10000, now + 999 * ms));
    ck_assert(!cobble_patience_is_spent(patience, 101 * ms, 10000, now + 1000 * ms));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_backlog_that_can_be_answered_in_good_time_is, SERVING_SERVER,
                        SERVING_ROUTER + 1);
    tcase_add_loop_test(tests,
                        requests_that_wait_a_quarter_of_their_time_are_refused_and_service_resumes,
                        SERVING_SERVER, SERVING_ROUTER + 1);
    tcase_add_test(tests, an_idle_server_refuses_nothing_to_a_client_that_pauses);
    tcase_add_test(tests, a_small_request_does_not_wait_for_large_ones_to_end);
    tcase_add_test(tests, after_a_long_wait_in_vain_nothing_waits_long_for_a_second);
}
