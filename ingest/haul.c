#include "ingest/haul.h"

#include "format/page.h"
#include "ingest/pillar/definitions.h"
#include "ingest/transaction.h"

#include <inttypes.h>
#include <stdio.h>

/* They sort as their shards do. */
struct stream_name {
    char text[24];
};

static struct stream_name stream_name(size_t shard) {
    struct stream_name name;
    snprintf(name.text, sizeof name.text, "%04zu", shard);
    return name;
}

static size_t shard_count(const struct cobble_haul *haul) {
    return haul->destination.pillar->shard_count;
}

static struct cobble_checkpoint checkpoint_of(const struct cobble_table *table, size_t shard) {
    const struct cobble_checkpoint *found =
        cobble_feed_find(&table->versions[COBBLE_LIVE].feed, stream_name(shard).text);
    return found ? *found : (struct cobble_checkpoint){0};
}

void cobble_haul_locate(struct cobble_haul *haul, const struct cobble_table *table) {
    for (size_t shard = 0; shard < shard_count(haul); shard++) {
        struct cobble_checkpoint at = checkpoint_of(table, shard);
        haul->streams[shard] = (struct cobble_export_stream){at.position, at.mark};
    }
    haul->commit = table->commit;
}

/* Inputs first: one that is applied meanwhile is then counted twice, not missed. */
static int survey_database(struct cobble_haul *haul, size_t number, struct cobble_error *err) {
    struct cobble_pg *pg;
    int rc = cobble_pillar_database(haul->destination.pillar, number, &pg, err);
    if (rc || (rc = cobble_pg_run_alone(pg, err, "SELECT * FROM backlog()"))) return rc;
    haul->inputs_waiting += cobble_pg_number(pg, 0, 0);
    haul->inputs_age_ms = cobble_max(haul->inputs_age_ms, cobble_pg_number(pg, 0, 1));
    return cobble_streams_survey(&haul->destination, number, haul->streams, err);
}

int cobble_haul_survey(struct cobble_haul *haul, struct cobble_error *err) {
    const struct cobble_pillar *pillar = haul->destination.pillar;
    haul->surveyed_at_ms = pillar->env->clock->unix_ms(pillar->env->clock);
    haul->inputs_waiting = haul->inputs_age_ms = 0;
    int rc = COBBLE_OK;
    for (size_t d = 0; d < pillar->database_count; d++) {
        struct cobble_error failure;
        if (survey_database(haul, d, &failure)) rc = cobble_fail_with(err, &failure);
    }
    return rc;
}

/* A stream that could not be looked at may be any amount behind, so the time then stands still. */
static void measure_lag(const struct cobble_haul *haul, const struct cobble_feed *before,
                        struct cobble_feed *feed) {
    uint64_t waiting = haul->inputs_waiting, age_ms = haul->inputs_age_ms;
    for (const struct cobble_export_stream *stream = haul->streams;
         stream < haul->streams + shard_count(haul); stream++) {
        if (!stream->is_known) age_ms = UINT64_MAX;
        if (stream->position >= stream->head) continue;
        waiting += stream->head - stream->position;
        age_ms = cobble_max(age_ms, stream->age_ms);
    }
    feed->waiting = waiting;
    feed->complete_at_ms = cobble_max(
        before->complete_at_ms, haul->surveyed_at_ms - cobble_min(age_ms, haul->surveyed_at_ms));
}

/* Pouring exports into the builder */

struct trip {
    struct cobble_haul *haul;
    struct cobble_rows rows;
    struct cobble_export_sink sink;
    struct cobble_sorter *sorter;
    struct cobble_buffer value;
    struct cobble_rows comeback_rows; /* Pages that left and returned. */
    struct cobble_sorter *comebacks;
    const bool *chosen;
    uint64_t bytes;
    uint64_t replaced_marks[COBBLE_MAX_SHARDS]; /* Of the version that a rebuild replaces. */

    struct cobble_transaction transaction;
    struct cobble_delivery delivery;
    struct cobble_load_result result;
};

static int take_export(struct cobble_export_sink *sink, struct cobble_slice url,
                       const struct cobble_page *page, bool has_left, struct cobble_error *err) {
    struct trip *trip = COBBLE_CONTAINER_OF(sink, struct trip, sink);
    struct cobble_progress *progress = trip->haul->load.resources.progress;
    if (progress) progress->report(progress, "reading", sink->bytes, 0);

    struct cobble_row tombstone = {url, .deleted = true};
    if (!page) return cobble_sorter_append(trip->sorter, &tombstone, err);

    trip->value.size = 0;
    int rc = cobble_page_encode(url, page, NULL, &trip->value, err);
    if (!rc && has_left) rc = cobble_sorter_append(trip->comebacks, &tombstone, err);
    struct cobble_row row = {url, cobble_buffer_slice(&trip->value)};
    return rc ? rc : cobble_sorter_append(trip->sorter, &row, err);
}

/* A little of each stream in turn, so that none waits for another's backlog. */
static int pour_batch(struct cobble_rows *rows, struct cobble_sorter *sorter,
                      struct cobble_error *err) {
    struct trip *trip = COBBLE_CONTAINER_OF(rows, struct trip, rows);
    struct cobble_haul *haul = trip->haul;
    trip->sorter = sorter;
    for (uint64_t before = UINT64_MAX;
         trip->sink.pages != before && trip->sink.bytes < trip->bytes;) {
        before = trip->sink.pages;
        for (size_t shard = 0; shard < shard_count(haul); shard++) {
            struct cobble_export_stream *stream = &haul->streams[shard];
            if (!trip->chosen[shard] || stream->position >= stream->head) continue;
            int rc = cobble_stream_read(
                &haul->destination, shard, stream,
                (struct cobble_export_limit){stream->head - stream->position, trip->bytes},
                &trip->sink, err);
            if (rc) return rc;
        }
    }
    return COBBLE_OK;
}

static int pour_everything(struct cobble_rows *rows, struct cobble_sorter *sorter,
                           struct cobble_error *err) {
    struct trip *trip = COBBLE_CONTAINER_OF(rows, struct trip, rows);
    trip->sorter = sorter;
    return cobble_destination_scan(&trip->haul->destination, trip->replaced_marks, &trip->sink,
                                   err);
}

/* Comebacks are found among the pages, so the sort of the pages runs inside theirs. */
static int pour_comebacks(struct cobble_rows *rows, struct cobble_sorter *sorter,
                          struct cobble_error *err) {
    struct trip *trip = COBBLE_CONTAINER_OF(rows, struct trip, comeback_rows);
    trip->comebacks = sorter;
    return cobble_sort(&trip->transaction.output, &trip->rows, &trip->transaction.commit.run,
                       &trip->result.counts, err);
}

/* Makes a run of the pages, and one of tombstones for the comebacks, since the version kept for
 * rollback must still lose the text that was taken down. Those get the least memory that a sort
 * can. */
static int sort_exports(struct trip *trip, struct cobble_error *err) {
    struct cobble_output output = trip->transaction.output;
    struct cobble_sort_counts counts;
    output.resources.memory = COBBLE_MEMORY_PER_THREAD;
    output.resources.progress = NULL;
    trip->comeback_rows.pour = pour_comebacks;
    return cobble_sort(&output, &trip->comeback_rows, &trip->transaction.deleted_before, &counts,
                       err);
}

/* Committing */

static int begin_trip(struct trip *trip, struct cobble_load *load, struct cobble_error *err) {
    const struct cobble_destination *destination = &trip->haul->destination;
    trip->sink.take = take_export;
    trip->delivery.feed = (struct cobble_feed){destination->id, destination->name};
    load->resources.give_way = cobble_catalogue_is_served(load->catalogue);
    int rc = cobble_transaction_begin(&trip->transaction, load, &trip->delivery, err);
    if (rc) return rc;
    COBBLE_ASSERT(trip->transaction.table);
    trip->delivery.version = trip->transaction.table->versions[COBBLE_LIVE].number;
    return COBBLE_OK;
}

/* Of the `chosen` streams, or of all. */
static int note_checkpoints(struct trip *trip, struct cobble_feed *feed, struct cobble_error *err) {
    struct cobble_arena *arena = &trip->transaction.manifest.arena;
    size_t count = shard_count(trip->haul);
    struct stream_name *names = cobble_arena_alloc(arena, count, sizeof *names);
    uint64_t *from = cobble_arena_alloc(arena, count, sizeof *from);
    feed->checkpoints = cobble_arena_alloc(arena, count, sizeof *feed->checkpoints);
    if (!names || !from || !feed->checkpoints) return cobble_fail_memory(err);

    for (size_t shard = 0; shard < count; shard++) {
        const struct cobble_export_stream *stream = &trip->haul->streams[shard];
        if (trip->chosen && !trip->chosen[shard]) continue;
        names[shard] = stream_name(shard);
        from[feed->checkpoint_count] = checkpoint_of(trip->transaction.table, shard).position;
        feed->checkpoints[feed->checkpoint_count++] =
            (struct cobble_checkpoint){names[shard].text, stream->position, stream->mark};
    }
    trip->delivery.from = from;
    return COBBLE_OK;
}

/* The models are read after the pages, so that they are never the older. */
static int build_and_commit(struct trip *trip, struct cobble_error *err) {
    struct cobble_transaction *transaction = &trip->transaction;
    struct cobble_haul *haul = trip->haul;
    int rc = sort_exports(trip, err);
    if (!rc) rc = cobble_destination_read(&haul->destination, err);
    if (!rc) rc = note_checkpoints(trip, &trip->delivery.feed, err);
    if (rc) return rc;

    trip->delivery.feed.revision = haul->destination.revision;
    trip->delivery.models = haul->destination.models;
    measure_lag(haul, &transaction->table->versions[COBBLE_LIVE].feed, &trip->delivery.feed);
    if (!(rc = cobble_transaction_commit(transaction, &trip->result, err)))
        haul->commit = trip->result.commit;
    return rc;
}

static int end_trip(struct trip *trip, int rc) {
    cobble_transaction_end(&trip->transaction);
    cobble_buffer_free(&trip->value);
    return rc;
}

int cobble_haul_batch(struct cobble_haul *haul, const bool *chosen, uint64_t bytes,
                      struct cobble_error *err) {
    struct trip trip = {haul, {pour_batch}, .chosen = chosen, .bytes = bytes};
    int rc = begin_trip(&trip, &haul->load, err);
    for (size_t shard = 0; !rc && shard < shard_count(haul); shard++)
        if (chosen[shard] &&
            checkpoint_of(trip.transaction.table, shard).position != haul->streams[shard].position)
            rc = cobble_fail(err, COBBLE_CONFLICT, "the table's checkpoint has moved");
    return end_trip(&trip, rc ? rc : build_and_commit(&trip, err));
}

static int table_exists(const struct cobble_load *load, bool *exists, struct cobble_error *err) {
    struct cobble_manifest manifest;
    struct cobble_table *table;
    int rc = cobble_catalogue_read(load->catalogue, load->table, true, &manifest, &table, err);
    *exists = !rc && table->commit;
    cobble_arena_free(&manifest.arena);
    return rc;
}

/* Pages that are read from now on are at least as new as these positions. */
static int skip_to_heads(struct trip *trip, struct cobble_error *err) {
    struct cobble_haul *haul = trip->haul;
    for (size_t shard = 0; shard < shard_count(haul); shard++)
        haul->streams[shard] = (struct cobble_export_stream){COBBLE_NO_POSITION};
    int rc = cobble_definitions_spread(haul->destination.pillar, err);
    if (!rc) rc = cobble_haul_survey(haul, err);
    if (!rc) rc = note_checkpoints(trip, &trip->delivery.trimmed, err);
    for (size_t shard = 0; shard < shard_count(haul); shard++) {
        haul->streams[shard].position = haul->streams[shard].head;
        haul->streams[shard].mark = haul->streams[shard].head_mark;
    }
    return rc;
}

/* A new destination has only the pages that workers have gone through since it was made. */
static int check_swept(const struct cobble_haul *haul, struct cobble_error *err) {
    struct cobble_pillar *pillar = haul->destination.pillar;
    for (size_t d = 0; d < pillar->database_count; d++) {
        struct cobble_pg *pg = pillar->databases[d];
        int rc = cobble_pg_run_alone(pg, err, "SELECT FROM turns WHERE sweep_after IS NOT NULL");
        if (rc) return rc;
        if (cobble_pg_rows(pg))
            return cobble_fail(
                err, COBBLE_INVALID,
                "workers are still going through the pages for a changed definition, so "
                "destination \"%s\" may lack some that table \"%s\" has; run this again "
                "when `cobble pillar show` has \"shards_sweeping\":0",
                haul->destination.name, haul->load.table);
    }
    return COBBLE_OK;
}

/* A version has had the takedowns up to its marks, or none if it was filled from elsewhere. The
 * table is read after the survey, so that a rival's deliveries do not count as missed. */
static int examine_replaced(struct trip *trip, struct cobble_error *err) {
    const struct cobble_haul *haul = trip->haul;
    struct cobble_manifest manifest;
    struct cobble_table *table;
    int rc =
        cobble_catalogue_read(haul->load.catalogue, haul->load.table, true, &manifest, &table, err);
    if (!rc && cobble_id_equal(table->versions[COBBLE_LIVE].feed.source, haul->destination.id)) {
        for (size_t shard = 0; shard < shard_count(haul); shard++)
            trip->replaced_marks[shard] = checkpoint_of(table, shard).mark;
    } else if (!rc && table->commit) {
        rc = check_swept(haul, err);
    }
    cobble_arena_free(&manifest.arena);
    return rc;
}

int cobble_haul_rebuild(struct cobble_haul *haul, bool only_if_absent, struct cobble_error *err) {
    struct trip trip = {haul, {pour_everything}};
    struct cobble_load load = haul->load;
    load.replace = true;
    load.force |= only_if_absent;
    bool exists = false;
    int rc = begin_trip(&trip, &load, err);
    if (!rc) rc = cobble_transaction_start(&trip.transaction, err);
    if (!rc && only_if_absent) rc = table_exists(&load, &exists, err);
    if (rc || exists) return end_trip(&trip, rc);

    rc = skip_to_heads(&trip, err);
    if (!rc) rc = examine_replaced(&trip, err);
    if (!rc) rc = build_and_commit(&trip, err);
    if (!rc)
        cobble_log(load.log, "built table \"%s\" from Pillar: %" PRIu64 " pages", load.table,
                   trip.result.written.records - trip.result.written.tombstones);
    return end_trip(&trip, rc);
}

/* After a rollback or a rival's commit, the positions say nothing about the table. */
static int note_lag(void *context, struct cobble_arena *arena, struct cobble_table *table,
                    struct cobble_error *err) {
    (void)arena;
    const struct cobble_haul *haul = context;
    if (table->commit != haul->commit)
        return cobble_fail(err, COBBLE_CONFLICT, "the table has moved on");
    struct cobble_feed *feed = &table->versions[COBBLE_LIVE].feed;
    measure_lag(haul, feed, feed);
    return COBBLE_OK;
}

int cobble_haul_report(struct cobble_haul *haul, struct cobble_error *err) {
    struct cobble_update update = {.table = haul->load.table, .edit = note_lag, .context = haul};
    uint64_t commit;
    return cobble_catalogue_update(haul->load.catalogue, &update, &commit, err);
}
