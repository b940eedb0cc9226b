#include "ingest/pillar/pillar.h"

#include "base/thread.h"
#include "ingest/pillar/schema.h"

#include <poll.h>

/* The queues go from empty to millions of rows faster than statistics follow, and a plan made for
 * an empty table would then scan it. Every query here is meant to go by an index. */
static const struct cobble_pg_schema schema = {
    "SET search_path = pillar; SET timezone = 'UTC'; SET enable_seqscan = off; "
    "SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; "
    "SET max_parallel_workers_per_gather = 0; SET plan_cache_mode = force_generic_plan; "
    "SET idle_session_timeout = '30 s';",
    "LISTEN pillar",
    "this database holds no Pillar; `cobble pillar init` makes one",
    .wait_ms = 600000,
};

static struct cobble_pg_options pg_options(int stop_fd) {
    return (struct cobble_pg_options){.patient = stop_fd < 0,
                                      .listen = stop_fd >= 0,
                                      .durable = true,
                                      .stop_fd = stop_fd,
                                      .schema = &schema};
}

int cobble_pillar_connect(const struct cobble_env *env, const char *url, int stop_fd,
                          struct cobble_pg **pg, struct cobble_error *err) {
    int rc = cobble_pg_open(env, url, pg_options(stop_fd), pg, err);
    if (rc != COBBLE_INVALID) return rc;
    return cobble_fail(
        err, COBBLE_INVALID,
        "Pillar's databases are postgresql://[USER[:PASSWORD]@]HOST[:PORT]/DATABASE, "
        "with any of @ / ? %% in those parts percent-encoded");
}

/* The columns of read_settings(), which gives a row for each of the other databases, or one. */
enum { VERSION, ID, DATABASE, SHARD_BITS, OTHER_URL, IS_WHOLE };

static int read_settings(struct cobble_pg *pg, struct cobble_error *err) {
    int rc = cobble_pg_run_alone(
        pg, err,
        "SELECT schema_version, id, database, shard_bits, url, is_whole FROM settings "
        "LEFT JOIN unnest(other_urls) WITH ORDINALITY AS others (url, number) "
        "ON true ORDER BY number");
    return rc ? rc : cobble_pillar_check_version(cobble_pg_number(pg, 0, VERSION), err);
}

int cobble_pillar_open(struct cobble_pillar *pillar, const struct cobble_env *env, const char *url,
                       int stop_fd, struct cobble_error *err) {
    *pillar =
        (struct cobble_pillar){env, stop_fd, .database_count = 1, .checked[COBBLE_HOME] = true};
    int rc = cobble_pillar_connect(env, url, stop_fd, &pillar->databases[COBBLE_HOME], err);
    struct cobble_pg *home = pillar->databases[COBBLE_HOME];
    if (rc || (rc = read_settings(home, err))) return rc;
    if (cobble_pg_number(home, 0, DATABASE) != COBBLE_HOME)
        return cobble_fail(err, COBBLE_INVALID,
                           "this database holds only some of a Pillar's shards; give the URL that "
                           "`cobble pillar init` was given first");
    if (!cobble_pg_flag(home, 0, IS_WHOLE))
        return cobble_fail(err, COBBLE_INVALID,
                           "`cobble pillar init` has not finished; run it again");

    pillar->id = cobble_pg_id(home, 0, ID);
    pillar->shard_bits = (unsigned)cobble_pg_number(home, 0, SHARD_BITS);
    pillar->shard_count = (size_t)1 << cobble_min(pillar->shard_bits, 32);
    if (pillar->shard_count > COBBLE_MAX_SHARDS || cobble_pg_rows(home) >= COBBLE_MAX_DATABASES)
        return cobble_fail(err, COBBLE_CORRUPT, "Pillar's settings are impossible");
    for (size_t row = 0; !rc && *cobble_pg_text(home, row, OTHER_URL); row++)
        rc = cobble_pg_open(env, cobble_pg_text(home, row, OTHER_URL), pg_options(stop_fd),
                            &pillar->databases[pillar->database_count++], err);
    return rc;
}

void cobble_pillar_close(struct cobble_pillar *pillar) {
    for (size_t d = 0; d < pillar->database_count; d++) cobble_pg_close(pillar->databases[d]);
    pillar->database_count = 0;
}

int cobble_pillar_database(struct cobble_pillar *pillar, size_t number, struct cobble_pg **pg,
                           struct cobble_error *err) {
    *pg = pillar->databases[number];
    if (pillar->checked[number]) return COBBLE_OK;
    if (read_settings(*pg, err)) return cobble_wrap(err, "Pillar's database %zu", number);
    pillar->checked[number] = cobble_id_equal(cobble_pg_id(*pg, 0, ID), pillar->id) &&
                              cobble_pg_number(*pg, 0, DATABASE) == number;
    if (pillar->checked[number]) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID,
                       "Pillar's database %zu is not the one that it was made with", number);
}

int cobble_pillar_refusal(const struct cobble_pg *pg, struct cobble_error *err) {
    const char *fault = cobble_pg_text(pg, 0, 0);
    return *fault ? cobble_fail(err, COBBLE_NOT_FOUND, "%s", fault) : COBBLE_OK;
}

bool cobble_pillar_sleep(struct cobble_pillar *pillar, int wait_ms) {
    struct pollfd waits[1 + COBBLE_MAX_DATABASES] = {{pillar->stop_fd, POLLIN, 0}};
    for (size_t d = 0; d < pillar->database_count; d++) {
        waits[1 + d].events = POLLIN;
        if (cobble_pg_was_notified(pillar->databases[d], &waits[1 + d].fd)) wait_ms = 0;
    }
    poll(waits, 1 + pillar->database_count, wait_ms);
    for (size_t d = 0; d < pillar->database_count; d++)
        if (waits[1 + d].revents) cobble_pg_was_notified(pillar->databases[d], &waits[1 + d].fd);
    return !waits[0].revents;
}
