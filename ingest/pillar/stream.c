#include "ingest/pillar/stream.h"

#include "base/thread.h"
#include "ingest/pillar/assemble.h"

/* The columns of the queries that yield pages. */
enum { URL, FIELDS, CHUNKS, EMBEDDINGS, PRECISION, HAS_LEFT, PLACE, MARK };

#define CONTENTS "c.*, (SELECT precision FROM destinations WHERE id = $1), has_left::text"
#define FETCH_BYTES "(8 << 20)"

/* What a page costs to fetch. It may have grown, or come back, since its export was queued. */
#define SIZE_NOW(id, if_absent) \
    "coalesce((SELECT size FROM members WHERE page = " id " AND destination = $1), " if_absent ")"
#define EXPORT_SIZE SIZE_NOW("exports.page", "size") " AS size"
#define TAKEDOWN_SIZE SIZE_NOW("id", "octet_length(url)") " AS size"

int cobble_destination_read(struct cobble_destination *destination, struct cobble_error *err) {
    struct cobble_pg *home = destination->pillar->databases[COBBLE_HOME];
    int rc = cobble_pg_run_alone(home, err,
                                 "SELECT d.id, kind = 'table', revision, m.name, dimension "
                                 "FROM settings, destinations d "
                                 "LEFT JOIN models m ON m.name = ANY (d.models) WHERE d.name = $1",
                                 cobble_pg_of(destination->name));
    if (rc) return rc;
    struct cobble_id id = cobble_pg_id(home, 0, 0);
    if (!cobble_pg_rows(home))
        return cobble_fail(
            err, COBBLE_NOT_FOUND,
            "Pillar has no destination \"%s\"; `cobble pillar destinations` makes one",
            destination->name);
    if (destination->revision && !cobble_id_equal(id, destination->id))
        return cobble_fail(err, COBBLE_NOT_FOUND, "destination \"%s\" has been removed",
                           destination->name);

    destination->id = id;
    destination->is_table = cobble_pg_flag(home, 0, 1);
    destination->revision = cobble_pg_number(home, 0, 2);
    destination->models.count = 0;
    for (size_t row = 0; !rc && *cobble_pg_text(home, row, 3); row++)
        rc = cobble_models_add(&destination->models, cobble_pg_text(home, row, 3),
                               cobble_pg_number(home, row, 4), err);
    return rc;
}

static int run_with_positions(const struct cobble_destination *destination, size_t database,
                              const struct cobble_export_stream *streams, bool only_known,
                              const char *sql, struct cobble_error *err) {
    struct cobble_pg *pg;
    int rc = cobble_pillar_database(destination->pillar, database, &pg, err);
    if (rc) return rc;
    struct cobble_buffer positions = {0};
    for (const struct cobble_export_stream *stream = streams;
         stream < streams + destination->pillar->shard_count; stream++) {
        bool is_null = stream->position == COBBLE_NO_POSITION || (only_known && !stream->reaches);
        cobble_pg_array_add(&positions, is_null ? (struct cobble_pg_value){.small = "NULL"}
                                                : cobble_pg_of(stream->position));
    }
    const char *list = cobble_pg_array_end(&positions);
    rc = list ? cobble_pg_run_alone(pg, err, sql, cobble_pg_of(destination->id), cobble_pg_of(list))
              : cobble_fail_memory(err);
    cobble_buffer_free(&positions);
    return rc;
}

/* The columns of survey(). */
enum { SHARD, HEAD, HEAD_MARK, DELIVERED, READER_MARK, WAITING_BYTES, AGE_MS, IS_ATTENDED };

int cobble_streams_survey(const struct cobble_destination *destination, size_t database,
                          struct cobble_export_stream *streams, struct cobble_error *err) {
    int rc = run_with_positions(destination, database, streams, false,
                                "SELECT * FROM survey($1, $2)", err);
    const struct cobble_pg *pg = destination->pillar->databases[database];
    for (size_t row = 0; !rc && row < cobble_pg_rows(pg); row++) {
        struct cobble_export_stream *stream =
            &streams[cobble_pg_number(pg, row, SHARD) % destination->pillar->shard_count];
        stream->is_known = true;
        stream->head = cobble_pg_number(pg, row, HEAD);
        stream->head_mark = cobble_pg_number(pg, row, HEAD_MARK);
        stream->delivered = cobble_pg_number(pg, row, DELIVERED);
        if (stream->position == COBBLE_NO_POSITION) {
            stream->position = stream->delivered;
            stream->mark = cobble_pg_number(pg, row, READER_MARK);
        }
        stream->reaches = *cobble_pg_text(pg, row, READER_MARK) &&
                          cobble_pg_number(pg, row, READER_MARK) == stream->mark;
        stream->waiting_bytes = cobble_pg_number(pg, row, WAITING_BYTES);
        stream->age_ms = cobble_pg_number(pg, row, AGE_MS);
        stream->is_attended = cobble_pg_flag(pg, row, IS_ATTENDED);
    }
    return rc;
}

int cobble_streams_acknowledge(const struct cobble_destination *destination,
                               const struct cobble_export_stream *streams, bool stays,
                               struct cobble_error *err) {
    const char *sql =
        stays ? "SELECT acknowledge($1, $2, true)" : "SELECT acknowledge($1, $2, false)";
    int rc = COBBLE_OK;
    /* Shard `d` is in database `d`, so its stream says whether that database has answered. */
    for (size_t d = 0; !rc && d < destination->pillar->database_count; d++)
        if (streams[d].is_known) rc = run_with_positions(destination, d, streams, true, sql, err);
    return rc;
}

static int pass_on(const struct cobble_destination *destination, const struct cobble_pg *pg,
                   size_t row, struct cobble_export_sink *sink, struct cobble_error *err) {
    struct cobble_stored_page stored = {
        cobble_pg_bytes(pg, row, URL), cobble_pg_bytes(pg, row, FIELDS),
        cobble_pg_bytes(pg, row, CHUNKS), cobble_pg_bytes(pg, row, EMBEDDINGS)};
    sink->pages++;
    sink->bytes +=
        stored.url.size + stored.fields.size + stored.chunks.size + stored.embeddings.size;
    if (!stored.chunks.size) return sink->take(sink, stored.url, NULL, true, err);

    struct cobble_assembly assembly;
    int rc = cobble_assemble(&assembly, &stored, cobble_pg_text(pg, row, PRECISION),
                             destination->log, err);
    if (!rc)
        rc = sink->take(sink, stored.url, &assembly.page, cobble_pg_flag(pg, row, HAS_LEFT), err);
    cobble_assembly_free(&assembly);
    return rc;
}

int cobble_stream_read(const struct cobble_destination *destination, size_t shard,
                       struct cobble_export_stream *stream, struct cobble_export_limit most,
                       struct cobble_export_sink *sink, struct cobble_error *err) {
    struct cobble_pg *pg =
        destination->pillar->databases[cobble_database_of(destination->pillar, shard)];
    int rc = cobble_pg_fetch(
        pg, err,
        "SELECT " CONTENTS ", position::text, mark::text FROM ("
        "  SELECT *, sum(size) OVER (ORDER BY position) - size AS before FROM ("
        "    SELECT position, mark, page, has_left, " EXPORT_SIZE " FROM exports"
        "    WHERE (destination, shard) = ($1, $2) AND position BETWEEN $3 AND $4"
        "    ORDER BY position) sized) e, "
        "contents($1, page) c WHERE before < least($5::bigint, " FETCH_BYTES
        ") ORDER BY e.position",
        cobble_pg_of(destination->id), cobble_pg_of(shard), cobble_pg_of(stream->position + 1),
        cobble_pg_of(stream->position + cobble_min(most.pages, 1000)), cobble_pg_of(most.bytes));
    if (!rc && cobble_pg_number(pg, 0, PLACE) != stream->position + 1)
        rc = cobble_fail(err, COBBLE_CONFLICT, "another reader has taken the exports of \"%s\"",
                         destination->name);
    for (size_t row = 0; !rc && row < cobble_pg_rows(pg); row++) {
        rc = pass_on(destination, pg, row, sink, err);
        stream->position++;
        stream->mark = cobble_pg_number(pg, row, MARK);
    }
    return rc;
}

/* Runs a query that yields pages in the order of their ids, from after $2, until it yields none. */
static int scan(const struct cobble_destination *destination, struct cobble_pg *pg, const char *sql,
                const char *marks, struct cobble_export_sink *sink, struct cobble_error *err) {
    for (struct cobble_id after = {0};;) {
        if (cobble_wait_readable(destination->pillar->stop_fd, 0))
            return cobble_fail(err, COBBLE_UNAVAILABLE, "stopped before the end");
        int rc = cobble_pg_fetch(pg, err, sql, cobble_pg_of(destination->id), cobble_pg_of(after),
                                 cobble_pg_of(marks));
        if (rc || !cobble_pg_rows(pg)) return rc;
        for (size_t row = 0; !rc && row < cobble_pg_rows(pg); row++)
            rc = pass_on(destination, pg, row, sink, err);
        if (rc) return rc;
        after = cobble_pg_id(pg, cobble_pg_rows(pg) - 1, PLACE);
    }
}

/* `pages` is a query for the columns `page`, `has_left` and `size`. */
#define SCAN(pages)                                               \
    "WITH reader AS (SELECT $3::bigint[] AS marks) "              \
    "SELECT " CONTENTS ", page::text FROM ("                      \
    "  SELECT *, sum(size) OVER (ORDER BY page) - size AS before" \
    "  FROM (" pages " ORDER BY 1 LIMIT 500) ids) e, "            \
    "contents($1, page) c WHERE before < " FETCH_BYTES " ORDER BY e.page"

int cobble_destination_scan(const struct cobble_destination *destination, const uint64_t *marks,
                            struct cobble_export_sink *sink, struct cobble_error *err) {
    static const char *const queries[] = {
        SCAN("SELECT page, false AS has_left, size FROM members "
             "WHERE destination = $1 AND page > $2 AND chunks IS NOT NULL"),
        SCAN("SELECT id AS page, true AS has_left, " TAKEDOWN_SIZE " FROM pages, reader "
             "WHERE id > $2 AND deleted_at IS NOT NULL "
             "AND (crawled_at IS NULL OR takedown_mark > marks[shard + 1])"),
        SCAN("SELECT DISTINCT ON (page) page, has_left, " EXPORT_SIZE " FROM exports "
             "WHERE destination = $1 AND page > $2 AND has_left"),
    };
    struct cobble_buffer array = {0};
    for (size_t shard = 0; shard < destination->pillar->shard_count; shard++)
        cobble_pg_array_add(&array, cobble_pg_of(marks[shard]));
    const char *list = cobble_pg_array_end(&array);

    int rc = list ? COBBLE_OK : cobble_fail_memory(err);
    for (size_t d = 0; !rc && d < destination->pillar->database_count; d++) {
        struct cobble_pg *pg;
        rc = cobble_pillar_database(destination->pillar, d, &pg, err);
        for (size_t q = 0; !rc && q < COBBLE_COUNT_OF(queries); q++)
            rc = scan(destination, pg, queries[q], list, sink, err);
    }
    cobble_buffer_free(&array);
    return rc;
}
