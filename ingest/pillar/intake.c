#include "ingest/pillar/intake.h"

#include "base/thread.h"
#include "format/models.h"
#include "ingest/pillar/parcel.h"

#include <stdio.h>
#include <stdlib.h>

enum { IDS_AT_ONCE = 4096 }; /* The step of the sequence `input_ids`. */
#define PARCEL_SIZE (4 * COBBLE_MIB)

/* What goes to one database. A thread sends one parcel while the next is being filled. */
struct share {
    struct cobble_pg *pg; /* NULL until its transaction has begun. */
    uint64_t batch, next_id, ids_end;
    struct cobble_parcel filling, sending;
    pthread_t sender;
    bool is_sending;
    struct cobble_error failure;
};

struct cobble_intake {
    struct cobble_pillar *pillar;
    bool background;
    struct cobble_models models;   /* Those of its items that it has yet to register. */
    struct cobble_buffer chunkers; /* Likewise, each followed by a comma, and perhaps repeated. */
    const char *last_noted, *last_admitted; /* Chunkers. Most items repeat the one before. */
    uint64_t counts[COBBLE_MAX_SHARDS];
    struct share shares[];
};

int cobble_intake_begin(struct cobble_pillar *pillar, bool background,
                        struct cobble_intake **intake, struct cobble_error *err) {
    *intake = calloc(1, sizeof **intake + pillar->database_count * sizeof(struct share));
    if (!*intake) return cobble_fail_memory(err);
    (*intake)->pillar = pillar;
    (*intake)->background = background;
    return COBBLE_OK;
}

static int await_sender(struct share *share, struct cobble_error *err) {
    if (share->is_sending) pthread_join(share->sender, NULL);
    share->is_sending = false;
    return share->failure.code ? cobble_fail_with(err, &share->failure) : COBBLE_OK;
}

void cobble_intake_end(struct cobble_intake *intake) {
    for (size_t d = 0; intake && d < intake->pillar->database_count; d++) {
        struct share *share = &intake->shares[d];
        struct cobble_error ignored;
        await_sender(share, &ignored);
        if (share->pg) cobble_pg_abandon(share->pg);
        cobble_parcel_free(&share->filling);
        cobble_parcel_free(&share->sending);
    }
    if (intake) cobble_buffer_free(&intake->chunkers);
    free(intake);
}

int cobble_intake_database(struct cobble_intake *intake, size_t number, struct cobble_pg **pg,
                           struct cobble_error *err) {
    struct share *share = &intake->shares[number];
    int rc = cobble_pillar_database(intake->pillar, number, pg, err);
    if (rc || share->pg) return rc ? rc : await_sender(share, err);
    if ((rc = cobble_pg_begin(*pg, err))) return rc;
    share->pg = *pg;
    /* Its input may be a slow pipe, and it holds no lock that anyone waits for until the end. */
    return cobble_pg_run(*pg, err, "SET LOCAL idle_in_transaction_session_timeout = 0");
}

/* As late as may be, since a new model then holds up other writers of it until the commit. */
static int register_models(struct cobble_intake *intake, struct cobble_pg *home,
                           struct cobble_error *err) {
    int rc = COBBLE_OK;
    for (size_t m = 0; !rc && m < intake->models.count; m++)
        rc = cobble_pg_run(home, err, "SELECT register_model($1, $2)",
                           cobble_pg_of(intake->models.items[m].name),
                           cobble_pg_of(intake->models.items[m].dimension));
    intake->models.count = 0;
    if (rc == COBBLE_INVALID) rc = err->code = COBBLE_CONFLICT; /* No one item is to blame. */
    return rc;
}

static int register_chunkers(struct cobble_intake *intake, struct cobble_pg *home,
                             struct cobble_error *err) {
    if (intake->chunkers.failed) return cobble_fail_memory(err);
    if (!intake->chunkers.size) return COBBLE_OK;
    return cobble_pg_run(home, err,
                         "INSERT INTO chunkers SELECT DISTINCT string_to_table(left($1, -1), ',') "
                         "ORDER BY 1 ON CONFLICT DO NOTHING",
                         cobble_pg_of(cobble_buffer_slice(&intake->chunkers)));
}

static void note_chunker(struct cobble_intake *intake, const char *chunker) {
    if (intake->last_noted && strcmp(chunker, intake->last_noted) == 0) return;
    intake->last_noted = chunker;
    cobble_buffer_append(&intake->chunkers, cobble_text(chunker));
    cobble_buffer_append(&intake->chunkers, cobble_text(","));
}

static int admit_chunker(struct cobble_intake *intake, const struct cobble_item *item,
                         struct cobble_error *err) {
    if (intake->last_admitted && strcmp(item->chunker, intake->last_admitted) == 0)
        return COBBLE_OK;

    struct cobble_pg *home;
    int rc = cobble_intake_database(intake, COBBLE_HOME, &home, err);
    if (!rc)
        rc = cobble_pg_run(home, err, "SELECT chunker_fault($1, $2)", cobble_pg_of(item->chunker),
                           cobble_pg_of(item->may_begin_chunker));
    if (!rc && !(rc = cobble_pillar_refusal(home, err))) intake->last_admitted = item->chunker;
    return rc;
}

static int admit_models(struct cobble_intake *intake, const struct cobble_page *page,
                        struct cobble_error *err) {
    if (cobble_models_cover(&intake->models, page)) return COBBLE_OK;

    struct cobble_pg *home;
    struct cobble_models known = {0};
    int rc = cobble_intake_database(intake, COBBLE_HOME, &home, err);
    if (!rc && intake->models.count + page->model_count > COBBLE_MAX_MODELS)
        rc = register_models(intake, home, err);
    for (size_t m = 0; !rc && m < page->model_count; m++) {
        const char *name = page->embeddings[m].model;
        rc = cobble_pg_run(
            home, err,
            "SELECT retirement_fault('model', name), dimension FROM models WHERE name = $1",
            cobble_pg_of(name));
        if (!rc) rc = cobble_pillar_refusal(home, err);
        if (!rc && cobble_pg_rows(home))
            rc = cobble_models_add(&known, name, cobble_pg_number(home, 0, 1), err);
    }
    if (!rc) rc = cobble_models_admit(&known, page, err);
    return rc ? rc : cobble_models_admit(&intake->models, page, err);
}

int cobble_intake_vet(struct cobble_intake *intake, const struct cobble_item *item,
                      struct cobble_error *err) {
    if (item->part == COBBLE_ITEM_DELETE) return COBBLE_OK;
    int rc = cobble_item_needs_chunker(item) ? admit_chunker(intake, item, err) : COBBLE_OK;
    if (!rc) rc = admit_models(intake, item->page, err);
    if (!rc && (item->part == COBBLE_ITEM_PAGE || item->part == COBBLE_ITEM_CHUNKS))
        note_chunker(intake, item->chunker);
    return rc;
}

static void *send_parcel(void *argument) {
    struct share *share = argument;
    struct cobble_error err;
    if (cobble_parcel_send(&share->sending, share->pg, &err)) share->failure = err;
    return NULL;
}

/* Reserves the ids for the next parcel, and sends off the last. */
static int turn_over(struct cobble_intake *intake, size_t number, struct cobble_error *err) {
    struct share *share = &intake->shares[number];
    struct cobble_pg *pg;
    int rc = cobble_intake_database(intake, number, &pg, err);
    if (rc || (rc = cobble_pg_run(pg, err, "SELECT nextval('input_ids')"))) return rc;
    share->next_id = cobble_pg_number(pg, 0, 0);
    share->ids_end = share->next_id + IDS_AT_ONCE;
    if (!share->batch) share->batch = share->next_id;
    if (!cobble_parcel_size(&share->filling)) return COBBLE_OK;

    struct cobble_parcel empty = share->sending;
    share->sending = share->filling;
    share->filling = empty;
    rc = cobble_thread_start(&share->sender, "sender", send_parcel, share, err);
    share->is_sending = !rc;
    return rc;
}

int cobble_intake_add(struct cobble_intake *intake, const struct cobble_item *item,
                      struct cobble_error *err) {
    size_t shard = cobble_shard_of(intake->pillar, item->url);
    size_t number = cobble_database_of(intake->pillar, shard);
    struct share *share = &intake->shares[number];
    bool is_full =
        share->next_id == share->ids_end || cobble_parcel_size(&share->filling) >= PARCEL_SIZE;
    int rc = is_full ? turn_over(intake, number, err) : COBBLE_OK;
    if (rc) return rc;
    intake->counts[shard]++;
    struct cobble_input_place place = {share->batch, share->next_id++, shard};
    return cobble_parcel_add(&share->filling, place, item, err);
}

struct stamp {
    uint64_t arrival;
    char received_at[64];
};

/* One clock and one sequence order the inputs of every database. */
static int check_in(struct cobble_intake *intake, struct stamp *stamp, struct cobble_error *err) {
    struct cobble_pg *home;
    int rc = cobble_intake_database(intake, COBBLE_HOME, &home, err);
    if (!rc) rc = register_models(intake, home, err);
    if (!rc) rc = register_chunkers(intake, home, err);
    if (!rc)
        rc = cobble_pg_run(home, err,
                           "SET LOCAL idle_in_transaction_session_timeout = '30 s'; "
                           "SELECT next_arrival(), to_json(clock_timestamp()) #>> '{}'");
    if (rc) return rc;
    stamp->arrival = cobble_pg_number(home, 0, 0);
    snprintf(stamp->received_at, sizeof stamp->received_at, "%s", cobble_pg_text(home, 0, 1));
    return COBBLE_OK;
}

static int commit_share(struct cobble_intake *intake, size_t number, const struct stamp *stamp,
                        struct cobble_error *err) {
    const struct cobble_pillar *pillar = intake->pillar;
    struct share *share = &intake->shares[number];
    struct cobble_buffer counts = {0};
    for (size_t shard = 0; shard < pillar->shard_count; shard++)
        cobble_pg_array_add(
            &counts,
            cobble_pg_of(cobble_database_of(pillar, shard) == number ? intake->counts[shard] : 0));
    const char *list = cobble_pg_array_end(&counts);
    int rc = list ? cobble_pg_run(share->pg, err,
                                  "SET LOCAL idle_in_transaction_session_timeout = '10 s'")
                  : cobble_fail_memory(err);
    if (!rc && share->batch)
        rc = cobble_pg_run(share->pg, err, "SELECT enqueue($1, $2, $3, $4, $5)",
                           cobble_pg_of(share->batch), cobble_pg_of(list),
                           cobble_pg_of(intake->background), cobble_pg_of(stamp->arrival),
                           cobble_pg_of(stamp->received_at));
    cobble_buffer_free(&counts);
    if (!rc && !(rc = cobble_pg_commit(share->pg, err))) share->pg = NULL;
    return rc;
}

int cobble_intake_commit(struct cobble_intake *intake, enum cobble_commit_order order,
                         struct cobble_error *err) {
    size_t database_count = intake->pillar->database_count, committed = 0;
    int rc = COBBLE_OK;
    for (struct share *share = intake->shares; !rc && share < intake->shares + database_count;
         share++)
        if (share->pg && !(rc = await_sender(share, err)))
            rc = cobble_parcel_send(&share->filling, share->pg, err);

    struct stamp stamp;
    if (!rc) rc = check_in(intake, &stamp, err);
    for (size_t i = 0; !rc && i < database_count; i++) {
        size_t d = order == COBBLE_HOME_FIRST ? i : database_count - 1 - i;
        if (!intake->shares[d].pg) continue;
        rc = commit_share(intake, d, &stamp, err);
        committed += !rc && intake->shares[d].batch;
    }
    if (!rc || !committed) return rc;
    err->code = COBBLE_IN_DOUBT;
    return cobble_wrap(err, "only some of Pillar's databases took their pages; repeat it all");
}
