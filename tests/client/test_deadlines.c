/* Waiting for a commit, and running out of time. */
#include "base/metrics.h"
#include "client/source.h"
#include "tests/support/serving.h"

#include <stdlib.h>

enum { HOUR_MS = 3600000 };

static const struct serving_rows before = {10, 100, 1}, after = {10, 100, 2};

static struct cobble_request *timed_request(size_t count, uint32_t timeout_ms) {
    struct cobble_request *request = serving_request(0, count);
    request->timeout_ms = timeout_ms;
    return request;
}

static void assert_still_waiting(struct cobble_queue *queue) {
    ck_assert_int_eq(cobble_queue_next(queue, 100, &(struct cobble_completion){0}), 0);
}

static struct cobble_completion skip_an_hour(struct cobble_queue *queue) {
    struct cobble_completion completion;
    serving_skip_ms(HOUR_MS);
    ck_assert_int_eq(cobble_queue_next(queue, 0, &completion), 1);
    return completion;
}

START_TEST(a_request_waits_for_its_commit_and_says_so_if_that_never_comes) {
    serving_load(before);
    struct cobble_source *source = serving_open(_i);
    struct cobble_queue *queue = serving_queue(source);
    for (uint64_t commit = 2; commit <= 3; commit++) {
        struct cobble_request *request = timed_request(10, HOUR_MS);
        request->min_commit = commit;
        serving_submit(queue, request, NULL);
    }
    assert_still_waiting(queue);

    serving_load(after);
    struct cobble_reply *reply = serving_await(queue).reply;
    serving_check_reply(reply, 0, 10, after);
    ck_assert_uint_eq(reply->answers[0].commit, 2);
    cobble_reply_free(reply);
    assert_still_waiting(queue);

    test_error = skip_an_hour(queue).error;
    if (_i == SERVING_ROUTER) /* It does the waiting itself, and the jump leaves it no last word. */
        ck_assert(test_error.code == COBBLE_DEADLINE || test_error.code == COBBLE_BEHIND);
    else
        assert_fails(test_error.code, COBBLE_BEHIND, "has not reached commit 3");
    cobble_queue_close(queue);
    serving_close(source);
}
END_TEST

static void refuse(int fd, uint64_t id, enum cobble_code code) {
    uint8_t frame[COBBLE_MAX_ERROR_FRAME];
    struct cobble_error error = {code, "refused"};
    serving_send(fd, (struct cobble_slice){frame, cobble_error_encode(frame, id, &error)});
}

/* What a server says after BEHIND, how far into a wait of an hour, and what the caller is told. */
static const struct last_word {
    enum cobble_code said;
    uint64_t minutes;
    enum cobble_code told;
} last_words[] = {
    {COBBLE_DEADLINE, 0, COBBLE_BEHIND},
    {COBBLE_OVERLOADED, 50, COBBLE_BEHIND},
    {COBBLE_OVERLOADED, 40, COBBLE_OVERLOADED},
    {COBBLE_DENIED, 50, COBBLE_DENIED},
};

static bool refuse_as_behind_at_first(int fd, uint64_t id, const void *context) {
    const struct last_word *word = context;
    static bool is_retry;
    if (is_retry) serving_skip_ms(word->minutes * 60000);
    refuse(fd, id, is_retry ? word->said : COBBLE_BEHIND);
    is_retry = !is_retry;
    return true;
}

START_TEST(only_a_retry_that_was_short_of_time_is_reported_as_behind) {
    struct serving_mock mock = {refuse_as_behind_at_first, &last_words[_i]};
    serving_mock_start(&mock);
    struct cobble_source *source = serving_connect("%s", mock.address.text);
    struct cobble_request request = {"t", .min_commit = 2, .timeout_ms = HOUR_MS};
    struct cobble_reply *reply;
    assert_fails(cobble_get(source, &request, &reply, &test_error), last_words[_i].told, "refused");
    cobble_close(source);
    serving_mock_stop(&mock);
}
END_TEST

START_TEST(a_prompt_refusal_does_not_discourage_spinning) {
    struct serving_mock mock = {refuse_as_behind_at_first, &last_words[0]};
    serving_mock_start(&mock);
    struct cobble_source *source = serving_connect("%s", mock.address.text);
    struct cobble_queue *queue = serving_queue(source);
    serving_submit(queue, timed_request(1, HOUR_MS), NULL);
    serving_await(queue); /* From here on, only a reply makes the descriptor readable. */

    struct cobble_completion completion;
    serving_submit(queue, timed_request(1, HOUR_MS), NULL);
    ck_assert(serving_is_readable(cobble_queue_fd(queue), -1));
    ck_assert_int_eq(cobble_queue_next(queue, -1, &completion), 1);
    ck_assert(cobble_spin_is_due(&queue->spin));
    cobble_queue_close(queue);
    cobble_close(source);
    serving_mock_stop(&mock);
}
END_TEST

START_TEST(a_silent_server_fails_each_request_at_its_own_deadline) {
    struct serving_mock silent = {0};
    serving_mock_start(&silent);
    struct cobble_source *source = serving_connect("%s", silent.address.text);
    struct cobble_queue *queue = serving_queue(source);
    struct cobble_request *hasty = timed_request(1, 20);
    struct cobble_reply *reply;
    assert_fails(cobble_get(source, hasty, &reply, &test_error), COBBLE_DEADLINE, "within 20 ms");

    serving_submit(queue, timed_request(1, HOUR_MS), NULL);
    serving_submit(queue, hasty, NULL);
    test_error = serving_await(queue).error;
    assert_fails(test_error.code, COBBLE_DEADLINE, "within 20 ms");
    ck_assert(!serving_is_readable(cobble_queue_fd(queue), 50));
    test_error = skip_an_hour(queue).error;
    assert_fails(test_error.code, COBBLE_DEADLINE, "within 3600000 ms");

    cobble_queue_close(queue);
    cobble_close(source);
    serving_mock_stop(&silent);
}
END_TEST

/* Answers a request's first key at once, and its second only when the next request comes. */
static bool answer_one_behind(int fd, uint64_t id, const void *context) {
    (void)context;
    struct cobble_buffer frames = {0};
    if (id > 1) serving_append_answer(&frames, id - 1, 1, "late");
    serving_append_answer(&frames, id, 0, "prompt");
    serving_send(fd, cobble_buffer_slice(&frames));
    cobble_buffer_free(&frames);
    return true;
}

START_TEST(answers_in_time_are_kept_and_late_ones_go_to_nobody) {
    struct serving_mock mock = {answer_one_behind};
    serving_mock_start(&mock);
    struct cobble_source *source = serving_connect("%s", mock.address.text);
    struct cobble_queue *queue = serving_queue(source);
    for (int round = 0; round < 2; round++) {
        serving_submit(queue, timed_request(2, HOUR_MS), NULL);
        ck_assert(serving_is_readable(cobble_queue_fd(queue), -1));
        assert_still_waiting(queue);

        struct cobble_reply *reply = skip_an_hour(queue).reply;
        ck_assert_ptr_nonnull(reply);
        ck_assert(cobble_slice_equal(reply->answers[0].value, cobble_text("prompt")));
        ck_assert_int_eq(reply->answers[1].code, COBBLE_DEADLINE);
        cobble_reply_free(reply);
    }
    cobble_queue_close(queue);
    cobble_close(source);
    serving_mock_stop(&mock);
}
END_TEST

static void *free_reply(void *reply) {
    cobble_reply_free(reply);
    return NULL;
}

START_TEST(a_reply_cut_short_by_its_deadline_can_be_freed_while_the_disk_still_reads) {
    struct serving_rows rows = {.count = 1000, .value_size = 5000};
    serving_load(rows);
    struct cobble_source *source = serving_open(SERVING_DIRECTORY);
    struct cobble_queue *queue = serving_queue(source);
    serving_submit(queue, timed_request(rows.count + 1, HOUR_MS), NULL);

    struct cobble_reply *reply = skip_an_hour(queue).reply;
    ck_assert_ptr_nonnull(reply);
    size_t late = 0;
    for (size_t i = 0; i < reply->count; i++) {
        if (reply->answers[i].code == COBBLE_DEADLINE)
            late++;
        else
            serving_check_answer(&reply->answers[i], i, rows);
    }
    ck_assert(late > 0 && late < reply->count);

    pthread_t other;
    ck_assert_int_eq(pthread_create(&other, NULL, free_reply, reply), 0);
    cobble_queue_close(queue);
    pthread_join(other, NULL);
    serving_close(source);
}
END_TEST

START_TEST(a_read_past_its_deadline_leaves_no_work_for_the_next_to_wait_behind) {
    struct serving_rows rows = {.count = 1000, .value_size = 5000};
    serving_load(rows);
    struct cobble_source *source = serving_open(SERVING_DIRECTORY);
    struct cobble_queue *queue = serving_queue(source);
    uint64_t reads_before = cobble_counter_total(COBBLE_DISK_READS);
    serving_submit(queue, timed_request(rows.count, HOUR_MS), NULL);
    cobble_reply_free(skip_an_hour(queue).reply);

    serving_submit(queue, serving_request(rows.count - 1, 1), NULL);
    struct cobble_reply *reply = serving_await(queue).reply;
    serving_check_reply(reply, rows.count - 1, 1, rows);
    ck_assert_uint_lt(cobble_counter_total(COBBLE_DISK_READS) - reads_before, rows.count / 2);
    cobble_reply_free(reply);
    cobble_queue_close(queue);
    serving_close(source);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_request_waits_for_its_commit_and_says_so_if_that_never_comes, 0,
                        SERVING_WAYS);
    tcase_add_loop_test(tests, only_a_retry_that_was_short_of_time_is_reported_as_behind, 0,
                        COBBLE_COUNT_OF(last_words));
    tcase_add_test(tests, a_prompt_refusal_does_not_discourage_spinning);
    tcase_add_test(tests, a_silent_server_fails_each_request_at_its_own_deadline);
    tcase_add_test(tests, answers_in_time_are_kept_and_late_ones_go_to_nobody);
    tcase_add_test(tests,
                   a_reply_cut_short_by_its_deadline_can_be_freed_while_the_disk_still_reads);
    tcase_add_test(tests, a_read_past_its_deadline_leaves_no_work_for_the_next_to_wait_behind);
}
