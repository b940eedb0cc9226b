/* A hung node must not take all the turns that blocking reads share. Each reader here does what a
 * thread in cobble_get() does, but in steps, so that all run on the mock's clock. */
#include "client/source.h"
#include "tests/support/mock_cluster.h"

#include <stdlib.h>

enum { NODES = 3, SOUND = 0, STEP_MS = 250, TIMEOUT_MS = 10000, FLOOD = 128 };

static struct reader {
    struct cobble_queue *queue;
    size_t node;
    bool has_turn;
} readers[FLOOD];

static size_t key_of[NODES]; /* Which no other node has. */
static struct tally { size_t answered, unavailable, too_late, without_a_turn; } tallies[NODES];

static void start(void) {
    mock_start(NODES);
    for (size_t p = 0; p < TEST_PARTITIONS; p++) mock.layout.replicas[p] = 1U << p % NODES;
    mock_connect((struct cobble_options){0});
    ck_assert_uint_eq(mock_get_all(0, 100), (1U << NODES) - 1);
    for (size_t key = 0; key < 100; key++) key_of[mock.answers[key].node] = key;
    for (struct reader *reader = readers; reader < readers + FLOOD; reader++)
        assert_ok(cobble_queue_make(mock_source(), false, &reader->queue, &test_error));
}

static void stop(void) {
    for (size_t i = 0; i < FLOOD; i++) cobble_queue_close(readers[i].queue);
    mock_stop();
}

static void collect(struct reader *reader) {
    struct cobble_completion done;
    if (!reader->has_turn || !cobble_queue_next(reader->queue, 0, &done)) return;
    enum cobble_code code = done.reply ? done.reply->answers[0].code : done.error.code;
    ck_assert(code == COBBLE_OK || code == COBBLE_UNAVAILABLE || code == COBBLE_DEADLINE);
    tallies[reader->node].answered += code == COBBLE_OK;
    tallies[reader->node].unavailable += code == COBBLE_UNAVAILABLE;
    tallies[reader->node].too_late += code == COBBLE_DEADLINE;
    cobble_reply_free(done.reply);
    reader->has_turn = false;
    sem_post(&mock_source()->turns);
}

/* Long enough for a read to fail, get new routes and fail again. */
static void let_readers_work(void) {
    for (size_t round = 0; round < 4; round++) {
        if (round == 1) mock_announce();
        mock_sleep(1);
        for (size_t i = 0; i < FLOOD; i++) collect(&readers[i]);
    }
}

static void begin_reads(size_t count, size_t node, uint32_t timeout_ms) {
    struct cobble_request *request = serving_request(key_of[node], 1);
    request->timeout_ms = timeout_ms;
    for (struct reader *reader = readers; count && !sem_trywait(&mock_source()->turns); count--) {
        while (reader->has_turn) reader++;
        *reader = (struct reader){reader->queue, node, true};
        assert_ok(cobble_queue_submit(reader->queue, request, NULL, &test_error));
    }
    tallies[node].without_a_turn += count;
    free(request);
}

static void step(void) {
    let_readers_work();
    mock_sleep(STEP_MS);
}

static void wait_ms(size_t ms) {
    for (size_t i = 0; i <= ms / STEP_MS; i++) step();
}

static const struct {
    size_t hung_nodes, reads_per_step;
    uint32_t timeout_ms, lasts_ms, may_starve_ms;
} loads[] = {
    {1, 5, TIMEOUT_MS, 12000, 0},
    {2, 3, TIMEOUT_MS, 8000, 0},
    {1, FLOOD, TIMEOUT_MS, 12000, 4000},
    {1, 40, 1500, 7000, 4000},
};

START_TEST(reads_of_hung_nodes_leave_turns_for_the_others) {
    for (size_t n = 1; n <= loads[_i].hung_nodes; n++) mock.nodes[n].delay_ms = MOCK_HUNG;
    size_t expected = 0;
    for (size_t ms = 0; ms < loads[_i].lasts_ms; ms += STEP_MS) {
        for (size_t n = 1; n <= loads[_i].hung_nodes; n++)
            begin_reads(loads[_i].reads_per_step, n, loads[_i].timeout_ms);
        let_readers_work();
        if (ms >= loads[_i].may_starve_ms) {
            begin_reads(1, SOUND, TIMEOUT_MS);
            expected++;
        }
        step();
    }
    ck_assert_uint_eq(tallies[SOUND].without_a_turn, 0);
    ck_assert_uint_eq(tallies[SOUND].answered, expected);
    ck_assert_uint_gt(tallies[1].unavailable, 0);
}
END_TEST

/* A short pause with every turn taken, and a long one with turns to spare. */
START_TEST(a_pause_costs_no_error) {
    size_t reads = _i ? FLOOD / 2 : FLOOD;
    mock.nodes[1].delay_ms = _i ? 8000 : 2500;
    begin_reads(reads, 1, TIMEOUT_MS);
    wait_ms(mock.nodes[1].delay_ms);
    ck_assert_uint_eq(tallies[1].answered, reads);
}
END_TEST

START_TEST(a_node_that_answers_some_reads_is_given_time_for_the_rest) {
    enum { SLOW_READS = 100, STEPS = 24 };
    mock.nodes[1].delay_ms = (STEPS - 1) * STEP_MS;
    begin_reads(SLOW_READS, 1, TIMEOUT_MS);
    let_readers_work();
    mock.nodes[1].delay_ms = 1;
    for (size_t i = 0; i < STEPS; i++) {
        begin_reads(1, 1, TIMEOUT_MS);
        step();
    }
    ck_assert_uint_eq(tallies[1].answered, SLOW_READS + STEPS);
}
END_TEST

START_TEST(a_silence_that_nobody_waits_on_any_more_is_forgotten) {
    mock.nodes[1].delay_ms = MOCK_HUNG;
    begin_reads(1, 1, 4000);
    wait_ms(6000);
    ck_assert_uint_eq(tallies[1].too_late, 1);

    mock.nodes[1].delay_ms = STEP_MS;
    begin_reads(FLOOD, 1, TIMEOUT_MS);
    wait_ms(STEP_MS);
    ck_assert_uint_eq(tallies[1].answered, FLOOD);
}
END_TEST

/* The test keeps most of the turns, so that they stay short throughout. */
START_TEST(only_reads_that_hold_turns_fail_and_only_until_the_node_is_back) {
    enum { READS = 20 };
    for (size_t i = 0; i < FLOOD - READS; i++) sem_wait(&mock_source()->turns);
    mock.nodes[1].delay_ms = 6000;
    begin_reads(READS, 1, TIMEOUT_MS);
    wait_ms(4000);
    size_t failed = tallies[1].unavailable;
    ck_assert(failed > 0 && failed < READS);

    mock_count_requests();
    begin_reads(1, 1, TIMEOUT_MS);
    let_readers_work();
    ck_assert_uint_eq(tallies[1].unavailable, failed + 1);
    ck_assert_uint_eq(mock_count_requests(), 0);

    mock.nodes[1].delay_ms = 2000;
    mock_get_all(key_of[1], 1);
    step();
    ck_assert_uint_eq(tallies[1].answered, READS - failed);

    mock.nodes[1].delay_ms = 1;
    begin_reads(READS, 1, TIMEOUT_MS);
    step();
    ck_assert_uint_eq(tallies[1].answered, READS - failed + READS);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_loop_test(tests, reads_of_hung_nodes_leave_turns_for_the_others, 0,
                        COBBLE_COUNT_OF(loads));
    tcase_add_loop_test(tests, a_pause_costs_no_error, 0, 2);
    tcase_add_test(tests, a_node_that_answers_some_reads_is_given_time_for_the_rest);
    tcase_add_test(tests, a_silence_that_nobody_waits_on_any_more_is_forgotten);
    tcase_add_test(tests, only_reads_that_hold_turns_fail_and_only_until_the_node_is_back);
}
