#include "ingest/pillar/put.h"

#define COMMIT_EVERY (250 * COBBLE_NS_PER_MS)
#define TELL_AFTER (10 * COBBLE_NS_PER_SECOND)

struct putting {
    struct cobble_row_sink sink;
    struct cobble_put *put;
    struct cobble_pillar *pillar;
    struct cobble_intake *intake;
    struct cobble_item item; /* Of the row that has just been vetted. */
    uint64_t uncommitted;
    uint64_t due; /* When act_if_due() next acts, or 0. */
};

static int vet_row(struct cobble_row_sink *sink, const struct cobble_row *row,
                   struct cobble_error *err) {
    struct putting *putting = COBBLE_CONTAINER_OF(sink, struct putting, sink);
    struct cobble_clock *clock = putting->pillar->env->clock;
    int64_t now = (int64_t)clock->unix_ms(clock) * 1000;
    putting->item = (struct cobble_item){putting->put->part, .chunker = putting->put->chunker,
                                         .may_begin_chunker = putting->put->is_new_chunker};
    int rc = cobble_item_of_row(&putting->item, row, now, err);
    return rc ? rc : cobble_intake_vet(putting->intake, &putting->item, err);
}

static int add_row(struct cobble_row_sink *sink, const struct cobble_row *row,
                   struct cobble_error *err) {
    struct putting *putting = COBBLE_CONTAINER_OF(sink, struct putting, sink);
    putting->uncommitted++;
    putting->put->deletes += row->deleted;
    return cobble_intake_add(putting->intake, &putting->item, err);
}

static int commit_rows(struct putting *putting, struct cobble_error *err) {
    struct cobble_put *put = putting->put;
    int rc = cobble_intake_commit(putting->intake, COBBLE_HOME_FIRST, err);
    cobble_intake_end(putting->intake);
    putting->intake = NULL;
    if (rc) return rc;
    put->queued += putting->uncommitted;
    putting->uncommitted = 0;
    rc = put->announce(put->queued, err);
    return rc ? rc : cobble_intake_begin(putting->pillar, false, &putting->intake, err);
}

/* Called between chunks. A stream commits what it has. Any other slow pipe gets one note, which
 * says why nothing has been queued. */
static int act_if_due(struct putting *putting, struct cobble_input *input,
                      struct cobble_error *err) {
    struct cobble_put *put = putting->put;
    uint64_t now = cobble_now(putting->pillar->env);
    if (!putting->due || now < putting->due) return COBBLE_OK;
    putting->due = put->is_stream ? now + COMMIT_EVERY : 0;
    cobble_input_set_deadline(input, putting->due);
    if (put->is_stream) return putting->uncommitted ? commit_rows(putting, err) : COBBLE_OK;
    cobble_log(put->log,
               "nothing is queued until the input ends; --stream queues rows as they come");
    return COBBLE_OK;
}

static int read_files(struct putting *putting, struct cobble_file_rows *files,
                      struct cobble_error *err) {
    struct cobble_put *put = putting->put;
    uint64_t done, total;
    cobble_input_progress(files->input, &done, &total);
    if (put->is_stream || !total)
        putting->due =
            cobble_now(putting->pillar->env) + (put->is_stream ? COMMIT_EVERY : TELL_AFTER);
    cobble_input_set_deadline(files->input, putting->due);

    struct cobble_parser *parser = NULL;
    int rc = cobble_input_expect_pages(files->input,
                                       cobble_item_page_options(put->part, files->model), err);
    if (!rc) rc = cobble_parser_open(files->input, &parser, err);
    for (bool ended = false; !rc && !(rc = cobble_parser_fill(parser, &ended, err)) && !ended;) {
        cobble_input_progress(files->input, &done, &total);
        if (put->progress) put->progress->report(put->progress, "reading", done, total);
        rc = cobble_parser_run(parser, &putting->sink, err);
        if (!rc) rc = cobble_file_rows_save_rejects(files, &putting->sink, err);
        if (!rc) rc = act_if_due(putting, files->input, err);
    }
    cobble_parser_close(parser);
    return rc ? rc : cobble_file_rows_judge(files, put->queued || putting->uncommitted, err);
}

/* A name that was given is refused at once. Without one, the rows may turn out to need none. */
static int check_chunker(struct cobble_pillar *pillar, const struct cobble_put *put,
                         struct cobble_error *err) {
    if (strcmp(put->chunker, COBBLE_DEFAULT_CHUNKER) == 0) return COBBLE_OK;
    struct cobble_pg *home = pillar->databases[COBBLE_HOME];
    int rc = cobble_pg_run_alone(home, err, "SELECT chunker_fault($1, $2)",
                                 cobble_pg_of(put->chunker), cobble_pg_of(put->is_new_chunker));
    return rc ? rc : cobble_pillar_refusal(home, err);
}

int cobble_pillar_put(struct cobble_pillar *pillar, struct cobble_put *put,
                      struct cobble_file_rows *files, struct cobble_error *err) {
    struct cobble_buffer rejects = {0};
    struct putting putting = {
        {add_row, files->rejects ? &rejects : NULL, .vet = vet_row}, put, pillar};
    int rc = check_chunker(pillar, put, err);
    if (!rc) rc = cobble_intake_begin(pillar, false, &putting.intake, err);
    if (!rc) rc = read_files(&putting, files, err);

    /* A stream cannot be read again, so the rows before a bad one must not be lost with it. */
    bool met_bad_row =
        put->is_stream && (rc == COBBLE_INVALID || rc == COBBLE_LIMIT || rc == COBBLE_NOT_FOUND);
    bool commits = rc ? met_bad_row && putting.intake && putting.uncommitted
                      : putting.uncommitted || !put->queued;
    struct cobble_error failure;
    if (commits && commit_rows(&putting, &failure)) rc = cobble_fail_with(err, &failure);
    cobble_intake_end(putting.intake);
    cobble_buffer_free(&rejects);
    return rc;
}

int cobble_pillar_delete(struct cobble_pillar *pillar, struct cobble_delete_rows *deletes,
                         uint64_t *queued, struct cobble_error *err) {
    struct cobble_intake *intake;
    struct cobble_item item = {COBBLE_ITEM_DELETE, .crawled_at = COBBLE_NO_TIME};
    bool ended = false;
    int rc = cobble_intake_begin(pillar, false, &intake, err);
    for (*queued = 0;
         !rc && !(rc = cobble_delete_rows_next(deletes, &item.url, &ended, err)) && !ended;
         ++*queued)
        rc = cobble_item_check(&item, err) ? cobble_wrap(err, "URL number %zu", (size_t)*queued + 1)
                                           : cobble_intake_add(intake, &item, err);
    if (!rc) rc = cobble_intake_commit(intake, COBBLE_HOME_FIRST, err);
    cobble_intake_end(intake);
    return rc;
}
