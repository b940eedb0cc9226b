#include "ingest/pillar/report.h"

#include "ingest/input/json_print.h"
#include "ingest/pillar/digest.h"

/* The first column of each row. */
static int print_rows(const struct cobble_report *report, const struct cobble_pg *pg,
                      struct cobble_error *err) {
    struct cobble_buffer line = {0};
    int rc = COBBLE_OK;
    for (size_t row = 0; !rc && row < cobble_pg_rows(pg); row++) {
        cobble_buffer_append(&line, cobble_pg_bytes(pg, row, 0));
        cobble_json_print_raw(&line, "\n");
        rc = report->print(&line, err);
    }
    cobble_buffer_free(&line);
    return rc;
}

static struct cobble_pg *home_of(const struct cobble_report *report) {
    return report->pillar->databases[COBBLE_HOME];
}

int cobble_report_progress(const struct cobble_report *report, struct cobble_error *err) {
    struct cobble_buffer all = {0};
    int rc = COBBLE_OK;
    for (size_t d = 0; !rc && d < report->pillar->database_count; d++) {
        struct cobble_pg *pg;
        rc = cobble_pillar_database(report->pillar, d, &pg, err);
        if (rc || (rc = cobble_pg_run_alone(pg, err, "SELECT progress()"))) break;
        cobble_json_print_raw(&all, d ? "," : "[");
        cobble_buffer_append(&all, cobble_pg_bytes(pg, 0, 0));
    }
    cobble_buffer_append(&all, (struct cobble_slice){"]", sizeof "]"});
    if (!rc)
        rc = all.failed ? cobble_fail_memory(err)
                        : cobble_pg_run_alone(home_of(report), err, "SELECT sum_of_progress($1)",
                                              cobble_pg_of((const char *)all.data));
    cobble_buffer_free(&all);
    return rc ? rc : print_rows(report, home_of(report), err);
}

static int print_definitions(const struct cobble_report *report, const char *sql, const char *noun,
                             const char *name, struct cobble_error *err) {
    int rc = cobble_pg_run_alone(home_of(report), err, sql, cobble_pg_of(name));
    if (!rc && name && !cobble_pg_rows(home_of(report)))
        return cobble_fail(err, COBBLE_NOT_FOUND, "there is no %s \"%s\"", noun, name);
    return rc ? rc : print_rows(report, home_of(report), err);
}

int cobble_report_subsets(const struct cobble_report *report, const char *name,
                          struct cobble_error *err) {
    return print_definitions(report,
                             "SELECT to_json(s) FROM (SELECT name AS subset, condition AS where, "
                             "extract(epoch FROM max_age)::float8 AS max_age_seconds, age_of "
                             "FROM subsets WHERE name = coalesce($1, name) ORDER BY name) s",
                             "subset", name, err);
}

int cobble_report_destinations(const struct cobble_report *report, const char *name,
                               struct cobble_error *err) {
    return print_definitions(report,
                             "SELECT to_json(d) FROM (SELECT name AS destination, kind, subsets, "
                             "chunker, models, precision "
                             "FROM destinations WHERE name = coalesce($1, name) ORDER BY name) d",
                             "destination", name, err);
}

int cobble_report_pruning(const struct cobble_report *report, struct cobble_error *err) {
    int rc = cobble_pg_run_alone(
        home_of(report), err,
        "SELECT to_json(r) FROM (SELECT keep, "
        "ARRAY(SELECT name FROM retired WHERE kind = 'model' ORDER BY 1) AS retired_models, "
        "ARRAY(SELECT name FROM retired WHERE kind = 'chunker' ORDER BY 1) AS retired_chunkers "
        "FROM settings) r");
    return rc ? rc : print_rows(report, home_of(report), err);
}

int cobble_report_page(const struct cobble_report *report, struct cobble_slice url,
                       struct cobble_error *err) {
    struct cobble_pillar *pillar = report->pillar;
    struct cobble_pg *pg;
    int rc = cobble_pillar_database(
        pillar, cobble_database_of(pillar, cobble_shard_of(pillar, url)), &pg, err);
    if (!rc)
        rc = cobble_pg_run_alone(pg, err, "SELECT describe($1, $2)",
                                 cobble_pg_of(cobble_page_id(url)), cobble_pg_of(url));
    return rc ? rc : print_rows(report, pg, err);
}

int cobble_report_set_aside(const struct cobble_report *report, bool forget,
                            struct cobble_error *err) {
    int rc = COBBLE_OK;
    for (size_t d = 0; !rc && d < report->pillar->database_count; d++) {
        struct cobble_pg *pg;
        rc = cobble_pillar_database(report->pillar, d, &pg, err);
        for (uint64_t id = 0; !rc;) {
            rc = cobble_pg_run_alone(pg, err,
                                     "SELECT (SELECT to_json(s) FROM (SELECT url, part, model, "
                                     "chunker, reason, received_at, body AS input) s), id "
                                     "FROM set_aside WHERE id > $1 ORDER BY id LIMIT 1",
                                     cobble_pg_of(id));
            if (rc || !cobble_pg_rows(pg)) break;
            id = cobble_pg_number(pg, 0, 1);
            if (!(rc = print_rows(report, pg, err)) && forget)
                rc = cobble_pg_run_alone(pg, err, "DELETE FROM set_aside WHERE id = $1",
                                         cobble_pg_of(id));
        }
    }
    return rc;
}
