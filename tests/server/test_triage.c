/* Which sockets an overloaded loop reads. The test is the loop, and sets its clock. */
#include "server/triage.h"
#include "tests/support/serving.h"

#include <sys/socket.h>
#include <unistd.h>

enum { CLIENTS = 200, TIMEOUT_MS = 100, LATER_MS = TIMEOUT_MS / 2 };

static struct cobble_service service;
static struct cobble_lane lane;
static struct cobble_connection *connections[CLIENTS];
static int clients[CLIENTS];

static void connect_to_an_overloaded_loop(void) {
    service =
        (struct cobble_service){serving_env(), .requests = {COBBLE_GIB}, .connections = CLIENTS};
    assert_ok(
        cobble_guard_open(&(struct cobble_guard_options){0}, NULL, &service.guard, &test_error));
    cobble_lane_begin(&lane, &service);
    lane.now = COBBLE_NS_PER_SECOND;
    lane.triage_until = lane.now + TIMEOUT_MS * COBBLE_NS_PER_MS;
    for (size_t i = 0; i < CLIENTS; i++) {
        int ends[2];
        ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
        clients[i] = ends[0];
        connections[i] = cobble_connection_new(&lane, ends[1]);
    }
}

static void give_turns(void) {
    for (struct cobble_connection *next; (next = TAILQ_FIRST(&lane.ready));) {
        TAILQ_REMOVE(&lane.ready, next, in_ready);
        next->is_ready = false;
        cobble_connection_turn(next);
    }
}

static void close_all(void) {
    for (size_t i = 0; i < CLIENTS; i++) {
        cobble_connection_close(connections[i]);
        close(clients[i]);
    }
    give_turns();
    ck_assert(TAILQ_EMPTY(&lane.all) && TAILQ_EMPTY(&lane.put_off) && !lane.line_length);
    ck_assert_uint_eq(cobble_budget_free(&service.requests), COBBLE_GIB);
    ck_assert_uint_eq(service.requests.holders, 0);
    cobble_guard_close(service.guard);
}

static void ask(size_t first_client, size_t end, uint64_t id) {
    for (size_t i = first_client; i < end; i++) {
        struct cobble_request *request = serving_request(0, 1);
        request->timeout_ms = TIMEOUT_MS;
        serving_send_request(clients[i], request, id);
        connections[i]->readable = true;
        cobble_triage_put_off(connections[i]);
    }
}

static void run_a_round(void) {
    cobble_triage_take_in(&lane);
    give_turns();
}

static size_t count_refused(size_t first_client, size_t end) {
    size_t count = 0;
    for (size_t i = first_client; i < end; i++) count += serving_is_readable(clients[i], 0);
    return count;
}

START_TEST(a_fresh_request_is_kept_and_the_refusal_before_it_waits_for_its_reply) {
    connect_to_an_overloaded_loop();
    ask(0, CLIENTS, 1);
    lane.now += LATER_MS * COBBLE_NS_PER_MS;
    ask(CLIENTS / 2, CLIENTS, 2);
    run_a_round();

    ck_assert(lane.line_length > 0 && lane.line_length < CLIENTS / 2);
    struct cobble_connection *connection;
    TAILQ_FOREACH (connection, &lane.line, in_line) {
        ck_assert_uint_eq(connection->queued_count, 1);
        ck_assert_uint_eq(TAILQ_FIRST(&connection->queued)->frame.id, 2);
        ck_assert_int_eq(TAILQ_FIRST(&connection->sending)->refusal, COBBLE_OVERLOADED);
    }
    ck_assert_uint_eq(count_refused(CLIENTS / 2, CLIENTS), 0);

    /* Those that only wait are refused too, a few in each round. */
    ck_assert_uint_lt(count_refused(0, CLIENTS / 2), CLIENTS / 10);
    for (size_t i = 0; i < CLIENTS / 2; i++) run_a_round();
    ck_assert_uint_eq(count_refused(0, CLIENTS / 2), CLIENTS / 2);
    close_all();
}
END_TEST

START_TEST(of_those_heard_together_the_longest_put_off_is_read_first) {
    connect_to_an_overloaded_loop();
    enum { PATIENT = CLIENTS / 2 };
    ask(PATIENT, PATIENT + 1, 1);
    lane.now += COBBLE_NS_PER_MS;
    ask(0, CLIENTS, 2);
    run_a_round();
    ck_assert(connections[PATIENT]->is_in_line);
    ck_assert(!connections[PATIENT - 1]->is_in_line && !connections[PATIENT + 1]->is_in_line);
    close_all();
}
END_TEST

START_TEST(all_are_read_when_the_overload_ends_or_the_disk_is_the_limit) {
    connect_to_an_overloaded_loop();
    ask(0, CLIENTS, 1);
    if (_i)
        lane.opening_reads = SIZE_MAX;
    else
        lane.triage_until = lane.now;
    run_a_round();
    ck_assert_uint_eq(lane.line_length, CLIENTS);
    close_all();
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_fresh_request_is_kept_and_the_refusal_before_it_waits_for_its_reply);
    tcase_add_test(tests, of_those_heard_together_the_longest_put_off_is_read_first);
    tcase_add_loop_test(tests, all_are_read_when_the_overload_ends_or_the_disk_is_the_limit, 0, 2);
}
