/* Threads that share a source. ThreadSanitizer is half of each test. */
#include "tests/support/serving.h"

#include <stdlib.h>
#include <unistd.h>

enum { KEYS = 500, VALUE_SIZE = 5000, BATCH = 20, READERS = 8, ROUNDS = 3, CROWD = 160 };

struct history {
    struct cobble_source *source;
    _Atomic uint64_t generation_at[4 * ROUNDS + 2]; /* Written before its commit is made. */
    _Atomic uint64_t committed, seen, seeds;
    atomic_bool ended;
};

static struct serving_rows generation(uint64_t number) {
    return (struct serving_rows){KEYS, VALUE_SIZE, number};
}

static void *read_until_the_end(void *argument) {
    struct history *history = argument;
    uint64_t seed = history->seeds++, last_commit = 0;
    while (!history->ended) {
        size_t first = test_random(&seed) % KEYS;
        struct cobble_request *request = serving_request(first, BATCH);
        struct cobble_reply *reply;
        request->min_commit = history->committed;
        assert_ok(cobble_get(history->source, request, &reply, &test_error));

        uint64_t commit = reply->answers[0].commit;
        if (commit < last_commit || commit < request->min_commit) ck_abort_msg("time went back");
        serving_check_reply(reply, first, BATCH, generation(history->generation_at[commit]));
        history->seen = last_commit = commit;
        cobble_reply_free(reply);
        free(request);
    }
    return NULL;
}

static void await_a_reader(struct history *history, uint64_t commit) {
    ck_assert_uint_eq(commit, ++history->committed);
    while (history->seen != commit) usleep(1000);
}

static void load_next(struct history *history, bool replace) {
    struct serving_rows rows = generation(history->committed + 1);
    rows.replace = replace;
    history->generation_at[history->committed + 1] = rows.generation;
    await_a_reader(history, serving_load(rows));
}

START_TEST(each_reply_is_right_for_its_commit_through_loads_merges_and_rollbacks) {
    serving_load(generation(0));
    struct history history = {serving_open(_i), .committed = 1};
    pthread_t readers[READERS];
    for (size_t i = 0; i < READERS; i++)
        ck_assert_int_eq(pthread_create(&readers[i], NULL, read_until_the_end, &history), 0);

    for (int round = 0; round < ROUNDS; round++) {
        load_next(&history, false);
        uint64_t kept = history.generation_at[history.committed];
        load_next(&history, true);
        load_next(&history, false);
        serving_merge();
        history.generation_at[history.committed + 1] = kept;
        await_a_reader(&history, serving_rollback());
    }
    history.ended = true;
    for (size_t i = 0; i < READERS; i++) pthread_join(readers[i], NULL);
    serving_close(history.source);
}
END_TEST

static pthread_barrier_t all_started;

/* On a slow machine the refusal of a hasty read makes the server refuse patient ones too. */
static struct cobble_reply *get_until_admitted(struct cobble_source *source, uint64_t min_commit) {
    struct cobble_request *request = serving_request(0, 1);
    struct cobble_reply *reply = NULL;
    int rc;
    request->min_commit = min_commit;
    do {
        cobble_reply_free(reply);
        rc = cobble_get(source, request, &reply, &test_error);
    } while ((rc ? rc : (int)reply->answers[0].code) == COBBLE_OVERLOADED);
    free(request);
    assert_ok(rc);
    return reply;
}

static void check_and_free(struct cobble_reply *reply, uint64_t commit) {
    serving_check_reply(reply, 0, 1, generation(commit));
    cobble_reply_free(reply);
}

static void *wait_for_commit_two(void *source) {
    pthread_barrier_wait(&all_started);
    return get_until_admitted(source, 2);
}

static int hastily_get_commit_two(struct cobble_source *source) {
    struct cobble_request *request = serving_request(0, 1);
    struct cobble_reply *reply;
    request->min_commit = 2;
    request->timeout_ms = 20;
    int rc = cobble_get(source, request, &reply, &test_error);
    /* If one busy node refuses it and another is behind, the error is the key's. */
    if (!rc) ck_assert_int_gt(reply->answers[0].code, COBBLE_MISSING);
    cobble_reply_free(reply);
    free(request);
    return rc;
}

START_TEST(a_crowd_that_waits_for_a_commit_keeps_nobody_from_reading_or_giving_up) {
    serving_load(generation(1));
    struct cobble_source *source = serving_open(_i);
    pthread_t crowd[CROWD];
    pthread_barrier_init(&all_started, NULL, CROWD + 1);
    for (size_t i = 0; i < CROWD; i++)
        ck_assert_int_eq(pthread_create(&crowd[i], NULL, wait_for_commit_two, source), 0);
    pthread_barrier_wait(&all_started);
    while (hastily_get_commit_two(source) != COBBLE_DEADLINE ||
           !strstr(test_error.message, "too many other reads"))
        continue;
    check_and_free(get_until_admitted(source, 0), 1);
    serving_load(generation(2));

    for (size_t i = 0; i < CROWD; i++) {
        void *reply;
        pthread_join(crowd[i], &reply);
        check_and_free(reply, 2);
    }
    serving_close(source);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests,
                        each_reply_is_right_for_its_commit_through_loads_merges_and_rollbacks, 0,
                        SERVING_WAYS);
    tcase_add_loop_test(tests,
                        a_crowd_that_waits_for_a_commit_keeps_nobody_from_reading_or_giving_up, 0,
                        SERVING_WAYS);
}
