/* The matrix of features, from every kind of source. */
#include "tests/support/events.h"
#include "tests/support/inspect.h"
#include "tests/support/serving.h"

#include <math.h>
#include <unistd.h>

enum { ENTITIES = 300, READERS = 4, COMMITS = 8, WIDE = 300 };

static struct test_writer writer;
static struct test_events events;
static uint64_t seed;

static void ingest(size_t count) {
    assert_ok(test_ingest(&writer, test_add_events(&events, count, ENTITIES, TEST_START, &seed)));
}

static void begin(void) {
    writer = test_writer();
    assert_ok(test_define(&writer, test_definitions(&events), NULL));
    ingest(ENTITIES);
}

static struct test_question asking_for(size_t width, bool f32) {
    return (struct test_question){ENTITIES, 0, {NULL, width, COBBLE_AT, TEST_START + 1, f32}};
}

START_TEST(each_row_has_its_numbers_its_status_and_its_commit) {
    events.takes_max = true;
    begin();
    int64_t newest = 0;
    for (size_t i = 0; i < events.count; i++)
        if (events.items[i].time > newest) newest = events.items[i].time;

    struct cobble_source *source = serving_open(_i);
    const size_t widths[] = {TEST_COLUMNS, TEST_COLUMNS + 1, COBBLE_MAX_FEATURE_COLUMNS};
    for (size_t i = 0; i < 2 * COBBLE_COUNT_OF(widths); i++) {
        struct test_question question = asking_for(widths[i / 2], i % 2);
        struct cobble_reply *reply = test_ask(source, question);
        const struct cobble_matrix *matrix = reply->matrix;
        ck_assert(test_matrix_is(reply, question, &events));
        for (size_t r = 0; r < ENTITIES; r++)
            assert_that(reply->answers[r].commit == writer.result.commit, "row %zu", r);
        for (size_t c = 0; c < matrix->column_count; c++) /* There are two hours of events. */
            assert_that(matrix->partial[c] == (c % TEST_COLUMNS == 3), "column %zu", c);
        ck_assert(matrix->newest_event_us == newest && matrix->windows_reach_it);
        cobble_reply_free(reply);
    }
    serving_close(source);
}
END_TEST

START_TEST(a_row_that_cannot_be_read_is_all_nan_and_never_missing) {
    begin();
    struct cobble_path path = test_segment_path(&writer, 0);
    test_flip_bit(path.text, 100);

    struct cobble_source *source = serving_open(_i);
    for (int f32 = 0; f32 < 2; f32++) {
        struct cobble_reply *reply = test_ask(source, asking_for(2, f32));
        size_t failed = 0;
        for (size_t i = 0; i < (size_t)2 * ENTITIES; i++) {
            bool has_failed = reply->answers[i / 2].code == COBBLE_CORRUPT;
            bool is_nan = f32 ? isnan(reply->matrix->f32[i]) : isnan(reply->matrix->f64[i]);
            assert_that(is_nan == has_failed, "row %zu", i / 2);
            failed += has_failed;
        }
        ck_assert(failed > 0 && failed < ENTITIES);
        cobble_reply_free(reply);
    }
    serving_close(source);
}
END_TEST

START_TEST(a_request_that_cannot_be_answered_says_why) {
    begin();
    const char *known = "n_1h", *unknown = "n_2h";
    const struct {
        struct cobble_feature_query query;
        enum cobble_code code;
        const char *words;
    } wrong[] = {
        {{&unknown, 1}, COBBLE_INVALID, "no feature \"n_2h\""},
        {{&known, 1, COBBLE_AT, TEST_START - 60 * TEST_MINUTE}, COBBLE_INVALID, "history"},
        {{&known, 1, COBBLE_NOW, TEST_START}, COBBLE_INVALID, "COBBLE_AT"},
        {{&known, 1, COBBLE_AT, INT64_MAX}, COBBLE_INVALID, "microseconds"},
        {{&known, COBBLE_MAX_FEATURE_COLUMNS + 1}, COBBLE_LIMIT, "1024"},
    };
    struct cobble_source *source = serving_open(_i);
    struct cobble_slice key = cobble_text("0");
    for (size_t i = 0; i < COBBLE_COUNT_OF(wrong); i++) {
        struct cobble_request request = {TEST_TABLE, &key, 1, .features = &wrong[i].query};
        struct cobble_reply *reply;
        assert_fails(cobble_get(source, &request, &reply, &test_error), wrong[i].code,
                     wrong[i].words);
    }
    serving_close(source);
}
END_TEST

struct history {
    struct cobble_source *source;
    struct test_events at[COMMITS + 1]; /* Each is written before its commit is made. */
    _Atomic uint64_t written, committed, seen, seeds;
    atomic_bool ended;
};

/* Together the rows are more than a server's row cache holds. */
static void *read_until_the_end(void *argument) {
    struct history *history = argument;
    for (uint64_t random = history->seeds++; !history->ended;) {
        struct test_question question = asking_for(WIDE, test_random(&random) % 2);
        question.first_column = test_random(&random) % 2;
        question.query.at_us += (int64_t)(test_random(&random) % 2) * TEST_MINUTE;
        question.min_commit = history->committed;
        struct cobble_reply *reply = test_ask(history->source, question);
        uint64_t commit = reply->answers[0].commit;
        assert_that(question.min_commit <= commit && commit <= history->written &&
                        test_matrix_is(reply, question, &history->at[commit]),
                    "the reply is not that of commit %d", (int)commit);
        history->seen = commit;
        cobble_reply_free(reply);
    }
    return NULL;
}

START_TEST(threads_that_share_a_row_cache_each_get_the_rows_of_their_commit) {
    static struct history history = {.written = 2, .committed = 2};
    begin();
    history.at[2] = events;
    history.source = serving_open(_i);
    pthread_t readers[READERS];
    for (size_t i = 0; i < READERS; i++)
        ck_assert_int_eq(pthread_create(&readers[i], NULL, read_until_the_end, &history), 0);

    while (history.committed < COMMITS) {
        const char *path = test_add_events(&events, 50, ENTITIES, TEST_START, &seed);
        history.at[history.written + 1] = events;
        history.written++;
        assert_ok(test_ingest(&writer, path));
        if (++history.committed % 3 == 0) serving_merge();
        while (history.seen != history.committed) usleep(1000);
    }
    history.ended = true;
    for (size_t i = 0; i < READERS; i++) pthread_join(readers[i], NULL);
    serving_close(history.source);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_row_has_its_numbers_its_status_and_its_commit, 0, SERVING_WAYS);
    tcase_add_loop_test(tests, a_row_that_cannot_be_read_is_all_nan_and_never_missing, 0,
                        SERVING_WAYS);
    tcase_add_loop_test(tests, a_request_that_cannot_be_answered_says_why, 0, SERVING_WAYS);
    tcase_add_loop_test(tests, threads_that_share_a_row_cache_each_get_the_rows_of_their_commit, 0,
                        SERVING_WAYS);
}
