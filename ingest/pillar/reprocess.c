#include "ingest/pillar/reprocess.h"

#include "base/thread.h"
#include "ingest/input/page_form.h"
#include "ingest/input/page_print.h"
#include "ingest/input/text.h"
#include "ingest/pillar/assemble.h"
#include "ingest/pillar/coprocess.h"
#include "ingest/pillar/digest.h"
#include "ingest/pillar/intake.h"
#include "ingest/pillar/worker.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

enum { COMMIT_EVERY_MS = 250, FAILURES_SHOWN = 20, ALL_BAD_LIMIT = 100 };
#define REPORT_EVERY (2 * COBBLE_NS_PER_SECOND)

/* The arguments of unprocessed() after the page, as $1 to $3. */
#define WANTED(reprocess)                                                       \
    cobble_pg_of((reprocess)->from ? (reprocess)->from : (reprocess)->chunker), \
        cobble_pg_of((reprocess)->chunker),                                     \
        cobble_pg_of((reprocess)->from ? "" : (reprocess)->model)

struct shared {
    const struct cobble_env *env;
    const char *url;
    struct cobble_reprocess *reprocess;
    _Atomic size_t next_shard;
    _Atomic uint64_t report_at, bad_lines;
    atomic_bool abandoned;
};

/* A page sent to the program. Its answer belongs to this text, whatever has come since. */
struct sent {
    struct cobble_id page; /* First, as the tree's key. */
    struct cobble_id digest;
    int64_t crawled_at;
    size_t passage_count;
};

struct job {
    struct shared *shared;
    struct cobble_reprocess *reprocess;
    struct cobble_pillar reading, writing;
    struct cobble_coprocess program;
    bool has_shard, has_sent_all;
    size_t shard;
    struct cobble_id after;

    void *unanswered; /* A tree of `struct sent`. */
    uint64_t unanswered_count, line_number;
    struct cobble_page_reader reader;
    struct cobble_intake *intake;
    uint64_t uncommitted, commit_at;
};

static int compare_pages(const void *a, const void *b) {
    return cobble_id_compare(*(const struct cobble_id *)a, *(const struct cobble_id *)b);
}

/* Feeding the program */

enum { PAGE, URL, FIELDS, BODY, DIGEST, CRAWLED_AT };

static int send_page(struct job *job, const struct cobble_pg *pg, size_t row,
                     struct cobble_error *err) {
    struct cobble_stored_page stored = {cobble_pg_bytes(pg, row, URL),
                                        cobble_pg_bytes(pg, row, FIELDS),
                                        cobble_pg_bytes(pg, row, BODY)};
    struct cobble_assembly assembly;
    struct sent *sent = NULL;
    int rc = cobble_assemble(&assembly, &stored, "f32", NULL, err);
    if (!rc && (sent = malloc(sizeof *sent)))
        *sent = (struct sent){cobble_pg_id(pg, row, PAGE), cobble_pg_id(pg, row, DIGEST),
                              (int64_t)cobble_pg_number(pg, row, CRAWLED_AT),
                              assembly.page.passage_count};
    if (!rc && (!sent || !tsearch(sent, &job->unanswered, compare_pages))) {
        free(sent);
        rc = cobble_fail_memory(err);
    }
    if (!rc) {
        job->unanswered_count++;
        cobble_page_print(&job->program.unsent, stored.url, &assembly.page);
        cobble_buffer_append(&job->program.unsent, cobble_text("\n"));
    }
    cobble_assembly_free(&assembly);
    return rc;
}

/* Live updates come first, and their pages then need not be done twice. */
static int apply_live_inputs(struct cobble_pg *pg, size_t shard, struct cobble_error *err) {
    for (;;) {
        bool worked = false;
        int rc = cobble_pg_run_alone(
            pg, err, "SELECT FROM queue WHERE shard = $1 AND NOT background LIMIT 1",
            cobble_pg_of(shard));
        if (rc || !cobble_pg_rows(pg) || (rc = cobble_pillar_work(pg, shard, &worked, err)))
            return rc;
        if (!worked) cobble_wait_readable(-1, 10);
    }
}

/* A row with no body only moves the place on. */
static int send_slice(struct job *job, struct cobble_error *err) {
    struct cobble_pg *pg = job->reading.databases[cobble_database_of(&job->reading, job->shard)];
    int rc = apply_live_inputs(pg, job->shard, err);
    if (!rc)
        rc = cobble_pg_fetch(pg, err,
                             "SELECT id::text, url, ("
                             "  SELECT fields FROM metadata"
                             "  WHERE page = e.id AND body IS NOT NULL AND version IS NOT NULL"
                             "  ORDER BY crawled_at DESC, version DESC LIMIT 1), "
                             "body, digest::text, unix_us(crawled_at)::text FROM ("
                             "  SELECT p.*, c.*, sum(octet_length(body)) OVER (ORDER BY id"
                             "    ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW) AS before"
                             "  FROM (SELECT id, url FROM pages WHERE shard = $4 AND id > $5"
                             "        ORDER BY id LIMIT 200) p"
                             "  LEFT JOIN unprocessed(p.id, $1, $2, $3) c ON true) e "
                             "WHERE coalesce(before, 0) < 4 << 20 ORDER BY e.id",
                             WANTED(job->reprocess), cobble_pg_of(job->shard),
                             cobble_pg_of(job->after));
    job->has_shard = !rc && cobble_pg_rows(pg);
    for (size_t row = 0; !rc && row < cobble_pg_rows(pg); row++) {
        job->after = cobble_pg_id(pg, row, PAGE);
        if (cobble_pg_bytes(pg, row, BODY).size) rc = send_page(job, pg, row, err);
    }
    return rc;
}

/* The lock lets several commands share the work. Without it they would only repeat each other. */
static int claim_shard(struct job *job, struct cobble_error *err) {
    struct cobble_pg *pg;
    int rc = cobble_pillar_database(&job->reading, cobble_database_of(&job->reading, job->shard),
                                    &pg, err);
    if (!rc)
        rc = cobble_pg_run_alone(
            pg, err, "SELECT pg_try_advisory_lock(hashtext($1 || ',' || $2 || ',' || $3), $4)",
            WANTED(job->reprocess), cobble_pg_of(job->shard));
    job->has_shard = !rc && cobble_pg_flag(pg, 0, 0);
    job->after = (struct cobble_id){0};
    job->reprocess->shards_left_to_others += !rc && !job->has_shard;
    return rc;
}

/* Leaves nothing unsent only if there are no more pages. */
static int feed(struct job *job, struct cobble_error *err) {
    int rc = COBBLE_OK;
    while (!rc && !job->program.unsent.size && !job->program.unsent.failed) {
        if (!job->has_shard && (job->shard = job->shared->next_shard++) >= job->reading.shard_count)
            break;
        rc = job->has_shard ? send_slice(job, err) : claim_shard(job, err);
    }
    return rc;
}

/* Taking its answers */

static int check_embeddings(const struct job *job, const struct sent *sent,
                            const struct cobble_page *page, struct cobble_error *err) {
    if (page->passage_count != sent->passage_count)
        return cobble_fail(err, COBBLE_INVALID, "it has %zu passages, but was given %zu",
                           page->passage_count, sent->passage_count);
    if (page->model_count != 1 || strcmp(page->embeddings->model, job->reprocess->model) != 0)
        return cobble_fail(err, COBBLE_INVALID,
                           "each passage needs an \"embedding\", and none of another model");
    struct cobble_id digest = sent->digest;
    int rc = page->passages ? cobble_text_digest(page, &digest, err) : COBBLE_OK;
    if (rc || cobble_id_equal(digest, sent->digest)) return rc;
    return cobble_fail(err, COBBLE_INVALID, "its text has changed; --from makes new passages");
}

static int queue_answer(struct job *job, const struct sent *sent, const struct cobble_row *row,
                        struct cobble_error *err) {
    const struct cobble_reprocess *reprocess = job->reprocess;
    struct cobble_item item = {reprocess->from ? COBBLE_ITEM_CHUNKS : COBBLE_ITEM_EMBEDDINGS,
                               row->key,
                               row->page,
                               reprocess->chunker,
                               sent->crawled_at,
                               &sent->digest,
                               .may_begin_chunker = true};
    int rc = cobble_row_has_passages(row)
                 ? cobble_item_check(&item, err)
                 : cobble_fail(err, COBBLE_INVALID, "it has no \"passages\"");
    if (!rc && !reprocess->from) rc = check_embeddings(job, sent, row->page, err);
    if (!rc && !job->intake) {
        job->commit_at = cobble_now(job->writing.env) + COMMIT_EVERY_MS * COBBLE_NS_PER_MS;
        rc = cobble_intake_begin(&job->writing, true, &job->intake, err);
    }
    if (!rc) rc = cobble_intake_vet(job->intake, &item, err);
    if (!rc) rc = cobble_intake_add(job->intake, &item, err);
    job->uncommitted += !rc;
    return rc;
}

static int read_answer(struct job *job, struct cobble_slice line, struct cobble_error *err) {
    struct cobble_page_options options = cobble_item_page_options(
        job->reprocess->from ? COBBLE_ITEM_CHUNKS : COBBLE_ITEM_EMBEDDINGS, job->reprocess->model);
    struct cobble_row row;
    int rc = cobble_page_read(&job->reader, &options, line, &row, err);
    if (!row.key.size) return rc;

    struct cobble_id page = cobble_page_id(row.key);
    struct sent **found = tfind(&page, &job->unanswered, compare_pages),
                *sent = found ? *found : NULL;
    if (!rc && !sent)
        rc = cobble_fail(err, COBBLE_INVALID, "it was not sent, or is answered twice");
    if (!rc) rc = queue_answer(job, sent, &row, err);
    if (rc) return cobble_wrap(err, "\"%.*s\"", COBBLE_QUOTED_UP_TO(row.key, 200));
    tdelete(&page, &job->unanswered, compare_pages);
    free(sent);
    job->unanswered_count--;
    return COBBLE_OK;
}

/* One bad answer costs only its page. Nothing but bad answers is the wrong program. */
static int take_answer(struct job *job, struct cobble_slice line, struct cobble_error *err) {
    struct cobble_reprocess *reprocess = job->reprocess;
    job->line_number++;
    int rc = read_answer(job, line, err);
    if (rc != COBBLE_INVALID && rc != COBBLE_LIMIT) return rc;

    cobble_error_prepend(err, "output of \"%s\", line %" PRIu64, job->program.name,
                         job->line_number);
    uint64_t bad = ++job->shared->bad_lines;
    if (bad <= FAILURES_SHOWN) cobble_log(reprocess->log, "%s", err->message);
    return bad >= ALL_BAD_LIMIT && !reprocess->done && !job->uncommitted ? rc : COBBLE_OK;
}

static int commit_answers(struct job *job, struct cobble_error *err) {
    int rc = cobble_intake_commit(job->intake, COBBLE_HOME_FIRST, err);
    cobble_intake_end(job->intake);
    job->intake = NULL;
    if (!rc) job->reprocess->done += job->uncommitted;
    job->uncommitted = 0;

    uint64_t now = cobble_now(job->writing.env), due = job->shared->report_at;
    if (now >= due &&
        atomic_compare_exchange_strong(&job->shared->report_at, &due, now + REPORT_EVERY))
        cobble_log(job->reprocess->log, "reprocessed %" PRIu64 " of %" PRIu64 " pages",
                   (uint64_t)job->reprocess->done, job->reprocess->total);
    return rc;
}

static int converse(struct job *job, struct cobble_error *err) {
    struct cobble_coprocess *program = &job->program;
    int rc = COBBLE_OK;
    while (!rc && program->from_fd >= 0 && !job->shared->abandoned) {
        if (program->to_fd >= 0 && !(rc = feed(job, err)) && !program->unsent.size) {
            job->has_sent_all = true;
            cobble_coprocess_end_input(program);
        }
        if (!rc) rc = cobble_coprocess_pump(program, COMMIT_EVERY_MS, err);
        for (struct cobble_slice line; !rc && cobble_coprocess_line(program, &line);)
            rc = take_answer(job, line, err);
        if (!rc && job->intake && cobble_now(job->writing.env) >= job->commit_at)
            rc = commit_answers(job, err);
    }
    return rc || !job->intake ? rc : commit_answers(job, err);
}

static int run_job(void *context, size_t index, struct cobble_error *err) {
    (void)index;
    struct shared *shared = context;
    struct job job = {shared, shared->reprocess, .program = {.to_fd = -1, .from_fd = -1}};
    int rc = cobble_pillar_open(&job.reading, shared->env, shared->url, -1, err);
    if (!rc) rc = cobble_pillar_open(&job.writing, shared->env, shared->url, -1, err);
    if (!rc) rc = cobble_coprocess_start(&job.program, shared->reprocess->program, err);
    if (!rc) rc = converse(&job, err);

    struct cobble_error ending;
    bool was_cut_short = job.program.from_fd >= 0;
    if (cobble_coprocess_end(&job.program, &ending) && !rc && !was_cut_short)
        rc = cobble_fail_with(err, &ending);
    if (!rc && !was_cut_short && !job.has_sent_all)
        rc = cobble_fail(err, COBBLE_IO, "\"%s\" ended before its input did", job.program.name);
    if (rc) shared->abandoned = true;
    shared->reprocess->failed += job.unanswered_count;

    tdestroy(job.unanswered, free);
    cobble_page_reader_free(&job.reader);
    cobble_intake_end(job.intake);
    cobble_pillar_close(&job.reading);
    cobble_pillar_close(&job.writing);
    return rc;
}

/* Counts the pages to do. It refuses to make what is retired, which may not have been erased yet
 * and would then count as done, and to read a chunker that no page has, which is likely to be
 * misspelled. */
static int take_stock(struct cobble_pillar *pillar, struct cobble_reprocess *reprocess,
                      struct cobble_error *err) {
    struct cobble_pg *pg = pillar->databases[COBBLE_HOME];
    int rc = cobble_pg_run_alone(
        pg, err, "SELECT coalesce(retirement_fault('chunker', $1), retirement_fault('model', $2))",
        cobble_pg_of(reprocess->chunker), cobble_pg_of(reprocess->from ? "" : reprocess->model));
    if (!rc) rc = cobble_pillar_refusal(pg, err);

    bool has_source = false;
    for (size_t shard = 0; !rc && shard < pillar->shard_count; shard++) {
        rc = cobble_pillar_database(pillar, cobble_database_of(pillar, shard), &pg, err);
        if (!rc) rc = apply_live_inputs(pg, shard, err);
        if (!rc)
            rc = cobble_pg_run_alone(
                pg, err,
                "SELECT (SELECT count(*) FROM pages, unprocessed(id, $1, $2, $3)"
                "        WHERE shard = $4), "
                "EXISTS (SELECT FROM pages JOIN chunks ON page = id"
                "        WHERE shard = $4 AND chunker = $1)",
                WANTED(reprocess), cobble_pg_of(shard));
        reprocess->total += rc ? 0 : cobble_pg_number(pg, 0, 0);
        has_source |= !rc && cobble_pg_flag(pg, 0, 1);
    }
    if (rc || has_source) return rc;
    return cobble_fail(err, COBBLE_INVALID, "no page has passages by chunker \"%s\"",
                       reprocess->from ? reprocess->from : reprocess->chunker);
}

int cobble_pillar_reprocess(const struct cobble_env *env, const char *url,
                            struct cobble_reprocess *reprocess, struct cobble_error *err) {
    struct cobble_pillar pillar;
    int rc = cobble_pillar_open(&pillar, env, url, -1, err);
    if (!rc) rc = take_stock(&pillar, reprocess, err);
    size_t jobs = cobble_min(reprocess->jobs, pillar.shard_count);
    cobble_pillar_close(&pillar);
    if (rc || !reprocess->total) return rc;

    cobble_log(reprocess->log, "%" PRIu64 " pages to reprocess", reprocess->total);
    struct shared shared = {env, url, reprocess, .report_at = cobble_now(env) + REPORT_EVERY};
    return cobble_parallel(jobs, run_job, &shared, err);
}
