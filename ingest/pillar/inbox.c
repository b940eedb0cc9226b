#include "ingest/pillar/inbox.h"

#include "format/models.h"
#include "ingest/input/page_form.h"
#include "ingest/input/text.h"
#include "ingest/pillar/digest.h"
#include "ingest/pillar/intake.h"

enum { CLAIM, ARRIVAL, RECEIVED_AT, PART, MODEL, CHUNKER, BODY };

/* A row of the inbox. */
struct letter {
    struct cobble_item item;
    const char *model;
    struct cobble_slice body;
};

struct forwarding {
    struct cobble_pillar *pillar;
    struct cobble_intake *intake;
    struct cobble_arena arena;
    uint64_t claim;
    struct letter *letters;
    size_t count;
    bool has_them[COBBLE_MAX_DATABASES]; /* From a worker that died before it had finished. */
    struct cobble_page_reader reader;
};

static int copy_letter(struct forwarding *forwarding, const struct cobble_pg *home, size_t row,
                       struct cobble_error *err) {
    struct cobble_arena *arena = &forwarding->arena;
    struct cobble_slice body = cobble_pg_bytes(home, row, BODY);
    struct letter *letter = &forwarding->letters[row];
    *letter = (struct letter){
        {.chunker = cobble_arena_copy(arena, cobble_pg_bytes(home, row, CHUNKER), 1),
         .crawled_at = COBBLE_NO_TIME,
         .arrival = cobble_pg_number(home, row, ARRIVAL),
         .received_at = (int64_t)cobble_pg_number(home, row, RECEIVED_AT)},
        cobble_arena_copy(arena, cobble_pg_bytes(home, row, MODEL), 1),
        {cobble_arena_copy(arena, body, 0), body.size}};
    for (enum cobble_item_part part = 0; part < COBBLE_ITEM_DELETE; part++)
        if (strcmp(cobble_pg_text(home, row, PART), cobble_item_part_names[part]) == 0)
            letter->item.part = part;
    bool is_whole = letter->item.chunker && letter->model && letter->body.data;
    return is_whole ? COBBLE_OK : cobble_fail_memory(err);
}

#define TAKE_TURN                                              \
    "SET LOCAL idle_in_transaction_session_timeout = '30 s'; " \
    "SELECT claim FROM forwarding FOR UPDATE"

static int read_claim(struct forwarding *forwarding, struct cobble_error *err) {
    struct cobble_pg *home;
    int rc = cobble_intake_database(forwarding->intake, COBBLE_HOME, &home, err);
    if (!rc) rc = cobble_pg_run(home, err, TAKE_TURN);
    if (!rc)
        rc =
            cobble_pg_run(home, err,
                          "SELECT claim, arrival, unix_us(received_at), part, model, chunker, body "
                          "FROM inbox WHERE claim IS NOT NULL ORDER BY arrival");
    if (rc) return rc;
    forwarding->count = cobble_pg_rows(home);
    forwarding->claim = cobble_pg_number(home, 0, CLAIM);
    forwarding->letters =
        cobble_arena_alloc(&forwarding->arena, forwarding->count, sizeof *forwarding->letters);
    if (!forwarding->letters) return cobble_fail_memory(err);
    for (size_t row = 0; !rc && row < forwarding->count; row++)
        rc = copy_letter(forwarding, home, row, err);
    return rc;
}

static int record_claim(struct forwarding *forwarding, size_t number, struct cobble_error *err) {
    struct cobble_pg *pg;
    int rc = cobble_intake_database(forwarding->intake, number, &pg, err);
    if (rc || (rc = cobble_pg_run(pg, err, TAKE_TURN))) return rc;
    forwarding->has_them[number] = cobble_pg_number(pg, 0, 0) == forwarding->claim;
    return cobble_pg_run(pg, err, "UPDATE forwarding SET claim = $1",
                         cobble_pg_of(forwarding->claim));
}

static int read_letter(struct forwarding *forwarding, struct letter *letter,
                       struct cobble_error *err) {
    struct cobble_item *item = &letter->item;
    struct cobble_page_options options = cobble_item_page_options(item->part, letter->model);
    struct cobble_row row;
    int rc = cobble_page_read(&forwarding->reader, &options, letter->body, &row, err);
    item->url = row.key;
    if (!rc && !row.key.size) rc = cobble_fail(err, COBBLE_INVALID, "the page is empty");
    if (!rc) rc = cobble_item_of_row(item, &row, item->received_at, err);
    if (!rc) rc = cobble_name_check("chunker", cobble_text(item->chunker), err);
    return rc ? rc : cobble_intake_vet(forwarding->intake, item, err);
}

/* A message may have been cut inside a character, which PostgreSQL would refuse. */
static struct cobble_slice as_text(struct cobble_slice bytes) {
    while (!cobble_is_utf8(bytes)) bytes.size--;
    return bytes.size && !cobble_text_has(bytes, '\0') ? bytes : cobble_text("");
}

/* In the page's own database, where a takedown will find it. */
static int set_aside(struct forwarding *forwarding, const struct letter *letter, size_t database,
                     struct cobble_error reason, struct cobble_error *err) {
    struct cobble_pg *pg;
    int rc = cobble_intake_database(forwarding->intake, database, &pg, err);
    if (rc) return rc;
    const struct cobble_item *item = &letter->item;
    rc = cobble_pg_run(
        pg, err,
        "INSERT INTO set_aside "
        "(arrival, received_at, url, crawled_at, part, reason, model, chunker, body) "
        "VALUES ($1, to_timestamp($2::float8 / 1e6), nullif($3::text, ''), "
        "to_timestamp(nullif($4::bigint, $10::bigint)::float8 / 1e6), $5, $6, $7, $8, $9)",
        cobble_pg_of(item->arrival), cobble_pg_of((uint64_t)item->received_at),
        cobble_pg_of(as_text(item->url)), cobble_pg_of((uint64_t)item->crawled_at),
        cobble_pg_of(cobble_item_part_names[item->part]),
        cobble_pg_of(as_text(cobble_text(reason.message))), cobble_pg_of(letter->model),
        cobble_pg_of(item->chunker), cobble_pg_of(letter->body),
        cobble_pg_of((uint64_t)COBBLE_NO_TIME));
    if (rc) return rc;
    return cobble_pg_run(pg, err, "SELECT erase_if_taken_down($1)",
                         cobble_pg_of(cobble_page_id(item->url)));
}

static int forward_letter(struct forwarding *forwarding, struct letter *letter,
                          struct cobble_error *err) {
    const struct cobble_pillar *pillar = forwarding->pillar;
    int rc = read_letter(forwarding, letter, err);
    if (rc && rc != COBBLE_INVALID && rc != COBBLE_LIMIT && rc != COBBLE_NOT_FOUND) return rc;
    size_t database = cobble_database_of(pillar, cobble_shard_of(pillar, letter->item.url));
    if (forwarding->has_them[database]) return COBBLE_OK;
    return rc ? set_aside(forwarding, letter, database, *err, err)
              : cobble_intake_add(forwarding->intake, &letter->item, err);
}

static int forward_claim(struct forwarding *forwarding, struct cobble_error *err) {
    int rc = read_claim(forwarding, err);
    if (rc || !forwarding->count) return rc;
    for (size_t d = 0; !rc && d < forwarding->pillar->database_count; d++)
        rc = record_claim(forwarding, d, err);
    for (size_t i = 0; !rc && i < forwarding->count; i++)
        rc = forward_letter(forwarding, &forwarding->letters[i], err);

    struct cobble_pg *home;
    if (!rc) rc = cobble_intake_database(forwarding->intake, COBBLE_HOME, &home, err);
    if (!rc) rc = cobble_pg_run(home, err, "DELETE FROM inbox WHERE claim IS NOT NULL");
    return rc ? rc : cobble_intake_commit(forwarding->intake, COBBLE_HOME_LAST, err);
}

int cobble_inbox_forward(struct cobble_pillar *pillar, bool *moved, struct cobble_error *err) {
    struct cobble_pg *home = pillar->databases[COBBLE_HOME];
    int rc = cobble_pg_run_alone(home, err, "SELECT claim_inbox()");
    if (rc || !cobble_pg_flag(home, 0, 0)) return rc;

    struct forwarding forwarding = {pillar};
    rc = cobble_intake_begin(pillar, false, &forwarding.intake, err);
    if (!rc) rc = forward_claim(&forwarding, err);
    *moved |= !rc;
    cobble_intake_end(forwarding.intake);
    cobble_page_reader_free(&forwarding.reader);
    cobble_arena_free(&forwarding.arena);
    return rc;
}
