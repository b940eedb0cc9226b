#include "meta/cluster/pg.h"

#include "base/metrics.h"
#include "base/thread.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_VALUES = 12, MAX_PREPARED = 16, STOPPING_WAIT_MS = 1000, RETRY_PAUSE_MS = 100 };

/* Less before the first connection, where the likelier cause is a wrong URL. */
#define PATIENCE (30 * COBBLE_NS_PER_SECOND)
#define FIRST_PATIENCE (5 * COBBLE_NS_PER_SECOND)

/* A process that is paused, dead or cut off while it holds a lock must not hold up the others for
 * long. And compiling a query, which the planner does on a wild guess, takes far longer than
 * running it. */
#define SESSION_SETTINGS                                              \
    "SET idle_in_transaction_session_timeout = '10 s'; "              \
    "SET client_connection_check_interval = '1 s'; "                  \
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; " \
    "SET tcp_user_timeout = 15000; SET jit = off;"

#define COPY_PIECE (128 * COBBLE_KIB)

static const struct cobble_pg_schema catalogue_schema = {
    "SET search_path = cobble", "LISTEN cobble",
    "this database holds no CobbleDB catalogue; `cobble cluster init` makes one", .wait_ms = 30000};

struct cobble_pg {
    const struct cobble_env *env;
    struct cobble_pg_options options;
    char *url;
    PGconn *connection;
    PGresult *result;
    const char *prepared[MAX_PREPARED]; /* In this session. Each is named by its place. */
    size_t prepared_count;
    bool has_connected;
    bool may_retry; /* The last failure is one that trying again may cure. */
};

/* libpq's own complaints quote the URL. It also prints the user, host, port and database, so no
 * slip may let it take part of a password for one of those. */
static bool is_sound_url(const char *url) {
    if (strncmp(url, "postgresql://", 13) != 0 && strncmp(url, "postgres://", 11) != 0)
        return false;
    const char *at = strrchr(url, '@');
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    bool sound = parsed && (!at || at == strpbrk(strstr(url, "://") + 3, "@/?"));
    for (const PQconninfoOption *option = parsed; sound && option->keyword; option++)
        if (option->val && strcmp(option->keyword, "port") == 0)
            sound = !option->val[strspn(option->val, "0123456789,")];
    PQconninfoFree(parsed);
    return sound;
}

int cobble_pg_open(const struct cobble_env *env, const char *url, struct cobble_pg_options options,
                   struct cobble_pg **pg, struct cobble_error *err) {
    *pg = NULL;
    if (!is_sound_url(url))
        return cobble_fail(
            err, COBBLE_INVALID,
            "a store is a directory or postgresql://[USER[:PASSWORD]@]HOST[:PORT]/DATABASE, "
            "with any of @ / ? %% in those parts percent-encoded");

    struct cobble_pg *opened = calloc(1, sizeof *opened);
    if (!opened || !(opened->url = strdup(url))) {
        free(opened);
        return cobble_fail_memory(err);
    }
    opened->env = env;
    opened->options = options;
    if (!options.schema) opened->options.schema = &catalogue_schema;
    *pg = opened;
    return COBBLE_OK;
}

void cobble_pg_disconnect(struct cobble_pg *pg) {
    PQfinish(pg->connection);
    pg->connection = NULL;
    pg->prepared_count = 0;
}

void cobble_pg_close(struct cobble_pg *pg) {
    if (!pg) return;
    PQclear(pg->result);
    cobble_pg_disconnect(pg);
    free(pg->url);
    free(pg);
}

bool cobble_pg_is_connected(const struct cobble_pg *pg) {
    return pg->connection != NULL;
}

bool cobble_pg_url_has_password(const char *url) {
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    bool has = false;
    for (const PQconninfoOption *option = parsed; option && option->keyword; option++)
        has |= option->val && strstr(option->keyword, "password");
    PQconninfoFree(parsed);
    return has;
}

static int fail_with(const char *message, enum cobble_code code, struct cobble_error *err) {
    return cobble_fail(err, code, "PostgreSQL: %.*s", (int)strcspn(message, "\n"), message);
}

static int lose_connection(struct cobble_pg *pg, const char *message, struct cobble_error *err) {
    int rc = fail_with(message, COBBLE_UNAVAILABLE, err);
    cobble_pg_disconnect(pg);
    pg->may_retry = true;
    return rc;
}

/* libpq may take only part of a TLS record, and poll() cannot see the rest. */
static bool take_input(PGconn *connection) {
    for (const SSL *tls; PQconsumeInput(connection);)
        if (!(tls = PQsslStruct(connection, "OpenSSL")) || !SSL_pending(tls)) return true;
    return false;
}

/* libpq's blocking calls would wait for ever on a server that is paused or cut off. */
static int await_server(struct cobble_pg *pg, bool for_result, struct cobble_error *err) {
    PGconn *connection = pg->connection;
    for (int unsent;
         (unsent = PQflush(connection)) > 0 || (!unsent && for_result && PQisBusy(connection));) {
        struct pollfd waits[] = {{PQsocket(connection), unsent ? POLLIN | POLLOUT : POLLIN, 0},
                                 {pg->options.stop_fd, POLLIN, 0}};
        int ready = poll(waits, COBBLE_COUNT_OF(waits), pg->options.schema->wait_ms);
        /* A process that is stopping may still have last words. */
        if (ready > 0 && !waits[0].revents) ready = poll(waits, 1, STOPPING_WAIT_MS);
        if (ready == 0) return lose_connection(pg, "the server did not answer in time", err);
        if (!take_input(connection)) return lose_connection(pg, PQerrorMessage(connection), err);
    }
    if (PQstatus(connection) == CONNECTION_OK) return COBBLE_OK;
    return lose_connection(pg, PQerrorMessage(connection), err);
}

static int judge_result(struct cobble_pg *pg, struct cobble_error *err) {
    if (PQresultStatus(pg->result) != PGRES_FATAL_ERROR) return COBBLE_OK;
    const char *state = PQresultErrorField(pg->result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(pg->result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || !message) return lose_connection(pg, PQresultErrorMessage(pg->result), err);

    /* Class 25 has a standby's refusal to write; a new connection may reach the new primary. */
    if (strncmp(state, "57P", 3) == 0 || strncmp(state, "08", 2) == 0 ||
        strncmp(state, "25", 2) == 0)
        return lose_connection(pg, message, err);
    pg->may_retry = strncmp(state, "40", 2) == 0;
    if (strcmp(state, "42P01") == 0)
        return cobble_fail(err, COBBLE_NOT_FOUND, "%s", pg->options.schema->absent);
    if (strcmp(state, "P0001") == 0) /* Our own functions raise this. */
        return cobble_fail(err, COBBLE_INVALID, "%s", message);
    return fail_with(message, strcmp(state, "23505") == 0 ? COBBLE_CONFLICT : COBBLE_IO, err);
}

/* Several statements give several results, and stop at the first that fails. */
static int take_results(struct cobble_pg *pg, struct cobble_error *err) {
    for (;;) {
        int rc = await_server(pg, true, err);
        if (rc) return rc;
        PGresult *next = PQgetResult(pg->connection);
        if (!next) return judge_result(pg, err);
        PQclear(pg->result);
        pg->result = next;
        if (PQresultStatus(next) == PGRES_COPY_IN) return COBBLE_OK;
    }
}

struct statement {
    const char *sql;
    const struct cobble_pg_value *values;
    size_t count;
    bool binary_rows;
    const char *prepared_as;
};

static int run_statement(struct cobble_pg *pg, void *context, struct cobble_error *err) {
    const struct statement *statement = context;
    const struct cobble_pg_value *values = statement->values;
    size_t count = statement->count;
    const char *data[MAX_VALUES];
    int sizes[MAX_VALUES], binary[MAX_VALUES];
    COBBLE_ASSERT(pg->connection && count <= MAX_VALUES);
    for (size_t i = 0; i < count; i++) {
        binary[i] = values[i].blob.data != NULL;
        sizes[i] = (int)values[i].blob.size;
        data[i] = values[i].is_null ? NULL
                  : binary[i]       ? values[i].blob.data
                  : values[i].text  ? values[i].text
                                    : values[i].small;
    }
    int sent = statement->prepared_as ? PQsendQueryPrepared(pg->connection, statement->prepared_as,
                                                            (int)count, data, sizes, binary, 0)
               : count ? PQsendQueryParams(pg->connection, statement->sql, (int)count, NULL, data,
                                           sizes, binary, statement->binary_rows)
                       : PQsendQuery(pg->connection, statement->sql);
    return sent ? take_results(pg, err) : lose_connection(pg, PQerrorMessage(pg->connection), err);
}

int cobble_pg_execute(struct cobble_pg *pg, const char *sql, const struct cobble_pg_value *values,
                      size_t count, struct cobble_error *err) {
    return run_statement(pg, &(struct statement){sql, values, count}, err);
}

/* Each piece is flushed before the next, so libpq always has room for it. If the server has refused
 * the rows meanwhile, its reason is the result. */
int cobble_pg_copy(struct cobble_pg *pg, const char *sql, struct cobble_slice rows,
                   struct cobble_error *err) {
    int rc = cobble_pg_run(pg, err, sql);
    bool taken = true;
    for (struct cobble_cursor rest = cobble_cursor_over(rows); !rc && taken && rest.left;) {
        struct cobble_slice piece = cobble_take(&rest, cobble_min(rest.left, COPY_PIECE));
        taken = PQputCopyData(pg->connection, piece.data, (int)piece.size) == 1;
        rc = await_server(pg, false, err);
    }
    if (rc) return rc;
    if (!taken || PQputCopyEnd(pg->connection, NULL) != 1)
        return lose_connection(pg, PQerrorMessage(pg->connection), err);
    return take_results(pg, err);
}

static void ignore_notice(void *context, const char *message) {
    (void)context, (void)message;
}

static int connect_once(struct cobble_pg *pg, struct cobble_error *err) {
    /* Later words win, so the URL may override these. Of several hosts, libpq would otherwise take
     * the first that answers, even a standby. */
    const char *keys[] = {"connect_timeout",
                          "tcp_user_timeout",
                          "keepalives_idle",
                          "keepalives_interval",
                          "target_session_attrs",
                          "client_encoding",
                          "fallback_application_name",
                          "dbname",
                          NULL};
    const char *values[] = {"3", "15000", "10", "5", "primary", "UTF8", "cobble", pg->url, NULL};
    if (!(pg->connection = PQconnectdbParams(keys, values, 1))) return cobble_fail_memory(err);

    if (PQstatus(pg->connection) != CONNECTION_OK) {
        int rc = lose_connection(pg, PQerrorMessage(pg->connection), err);
        /* A server that is up and still refuses has either just come up, or objects to us. */
        if (pg->options.patient && !cobble_wait_readable(pg->options.stop_fd, 0) &&
            PQpingParams(keys, values, 1) == PQPING_OK) {
            pg->connection = PQconnectdbParams(keys, values, 1);
            pg->may_retry = pg->has_connected;
        }
        if (PQstatus(pg->connection) != CONNECTION_OK) {
            cobble_pg_disconnect(pg);
            return rc;
        }
    }
    pg->has_connected = true;
    PQsetNoticeProcessor(pg->connection, ignore_notice, NULL);
    PQsetnonblocking(pg->connection, 1);

    int rc = cobble_pg_run(pg, err, SESSION_SETTINGS);
    if (!rc) rc = cobble_pg_run(pg, err, pg->options.schema->settings);
    if (!rc)
        rc = cobble_pg_run(pg, err,
                           pg->options.durable
                               ? "SELECT set_config('synchronous_commit', 'on', false) "
                                 "WHERE current_setting('synchronous_commit') = 'off'"
                               : "SET synchronous_commit = off");
    if (!rc && pg->options.listen) rc = cobble_pg_run(pg, err, pg->options.schema->listen);
    if (rc) cobble_pg_disconnect(pg);
    return rc;
}

/* Ends the transaction without disturbing the rows of its last statement. */
static int end_transaction(struct cobble_pg *pg, const char *how, struct cobble_error *err) {
    PGresult *rows = pg->result;
    pg->result = NULL;
    int rc = cobble_pg_run(pg, err, how);
    PQclear(pg->result);
    pg->result = rows;
    return rc;
}

int cobble_pg_transact(struct cobble_pg *pg, enum cobble_pg_mode mode,
                       int (*body)(struct cobble_pg *pg, void *context, struct cobble_error *err),
                       void *context, struct cobble_error *err) {
    const char *begin = mode == COBBLE_PG_READ ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
                                               : "BEGIN ISOLATION LEVEL READ COMMITTED";
    uint64_t first_failure = 0;
    bool in_doubt = false;
    for (;;) {
        pg->may_retry = false;
        int rc = pg->connection ? COBBLE_OK : connect_once(pg, err);
        if (!rc) rc = cobble_pg_run(pg, err, begin);
        if (pg->options.schema == &catalogue_schema) cobble_gauge_set(COBBLE_CATALOGUE_IS_UP, !rc);
        if (!rc) rc = body(pg, context, err);
        if (!rc) {
            if (!(rc = end_transaction(pg, "COMMIT", err))) return COBBLE_OK;
            in_doubt |= mode == COBBLE_PG_WRITE && !pg->connection;
        }
        bool may_retry = pg->may_retry;
        cobble_pg_abandon(pg);

        /* Even the impatient try twice: an idle connection may have outlived a restart. */
        uint64_t now = cobble_now(pg->env);
        uint64_t patience = !pg->options.patient ? 0
                            : pg->has_connected  ? PATIENCE
                                                 : FIRST_PATIENCE;
        bool retry = may_retry && (!first_failure || now - first_failure < patience) &&
                     !cobble_wait_readable(pg->options.stop_fd, first_failure ? RETRY_PAUSE_MS : 0);
        if (!first_failure) first_failure = now;
        if (retry) continue;
        /* Only a verdict of the body's shows that it has looked into the earlier commit. */
        if (!in_doubt || !(may_retry || rc == COBBLE_IO || rc == COBBLE_NO_MEMORY)) return rc;
        err->code = COBBLE_IN_DOUBT;
        return cobble_wrap(err, "the change may or may not have been made");
    }
}

/* An empty transaction first, to connect with the usual patience. */
int cobble_pg_begin(struct cobble_pg *pg, struct cobble_error *err) {
    int rc =
        cobble_pg_transact(pg, COBBLE_PG_READ, run_statement, &(struct statement){"SELECT"}, err);
    return rc ? rc : cobble_pg_run(pg, err, "BEGIN ISOLATION LEVEL READ COMMITTED");
}

int cobble_pg_commit(struct cobble_pg *pg, struct cobble_error *err) {
    int rc = end_transaction(pg, "COMMIT", err);
    if (!rc || pg->connection) return rc;
    err->code = COBBLE_IN_DOUBT;
    return cobble_wrap(err, "the change may or may not have been made");
}

void cobble_pg_abandon(struct cobble_pg *pg) {
    struct cobble_error ignored;
    if (pg->connection) end_transaction(pg, "ROLLBACK", &ignored);
}

int cobble_pg_execute_fetch(struct cobble_pg *pg, const char *sql,
                            const struct cobble_pg_value *values, size_t count,
                            struct cobble_error *err) {
    struct statement statement = {sql, values, count, .binary_rows = true};
    return cobble_pg_transact(pg, COBBLE_PG_READ, run_statement, &statement, err);
}

int cobble_pg_execute_often(struct cobble_pg *pg, const char *sql,
                            const struct cobble_pg_value *values, size_t count,
                            struct cobble_error *err) {
    size_t place = 0;
    while (place < pg->prepared_count && pg->prepared[place] != sql) place++;
    struct cobble_pg_value name = cobble_pg_of(place);
    if (place == pg->prepared_count) {
        COBBLE_ASSERT(pg->connection && place < MAX_PREPARED);
        int rc = PQsendPrepare(pg->connection, name.small, sql, 0, NULL)
                     ? take_results(pg, err)
                     : lose_connection(pg, PQerrorMessage(pg->connection), err);
        if (rc) return rc;
        pg->prepared[pg->prepared_count++] = sql;
    }
    return run_statement(pg, &(struct statement){sql, values, count, .prepared_as = name.small},
                         err);
}

int cobble_pg_execute_raw(struct cobble_pg *pg, const char *sql,
                          const struct cobble_pg_value *values, size_t count,
                          struct cobble_error *err) {
    return run_statement(pg, &(struct statement){sql, values, count, .binary_rows = true}, err);
}

int cobble_pg_execute_alone(struct cobble_pg *pg, const char *sql,
                            const struct cobble_pg_value *values, size_t count,
                            struct cobble_error *err) {
    struct statement statement = {sql, values, count};
    return cobble_pg_transact(pg, COBBLE_PG_WRITE, run_statement, &statement, err);
}

int cobble_pg_notify(struct cobble_pg *pg, struct cobble_error *err) {
    return cobble_pg_run(pg, err, "NOTIFY cobble");
}

bool cobble_pg_was_notified(struct cobble_pg *pg, int *fd) {
    bool notified = false;
    if (pg->connection && !take_input(pg->connection)) cobble_pg_disconnect(pg);
    for (PGnotify *notice; pg->connection && (notice = PQnotifies(pg->connection));) {
        PQfreemem(notice);
        notified = true;
    }
    *fd = pg->connection ? PQsocket(pg->connection) : -1;
    return notified;
}

size_t cobble_pg_rows(const struct cobble_pg *pg) {
    return strtoull(PQcmdTuples(pg->result), NULL, 10);
}

struct cobble_slice cobble_pg_bytes(const struct cobble_pg *pg, size_t row, int column) {
    if (row >= (size_t)PQntuples(pg->result)) return cobble_text("");
    return (struct cobble_slice){PQgetvalue(pg->result, (int)row, column),
                                 (size_t)PQgetlength(pg->result, (int)row, column)};
}
