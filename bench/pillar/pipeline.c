#include "bench/pillar/pipeline.h"

#include "bench/harness/measure.h"
#include "bench/harness/must.h"

#include <inttypes.h>
#include <unistd.h>

#define PATIENCE_US 120e6

/* Each look takes CPU from what it waits for. */
enum { POLL_US = 4000 };

const char *const entrance_names[] = {
    [BY_COMMAND] = "cobble pillar put", [BY_SQL] = "pillar.put()"};

static struct child start_command(const struct pipeline *pipeline, const char *command,
                                  const char *argument) {
    const char *argv[] = {cobble_program(), "pillar", command, pipeline->url, argument, NULL};
    return child_start(argv, &pipeline->settings->all_cpus);
}

static void run_command(const struct pipeline *pipeline, const char *command,
                        const char *argument) {
    struct child child = start_command(pipeline, command, argument);
    free(child_finish(&child));
}

struct pipeline pipeline_open(struct cluster *cluster, const char *table) {
    cluster_bring_up(cluster);
    run_on(&cluster->settings->all_cpus);
    const char *url = cluster->store.path;
    struct pipeline pipeline = {cluster->settings, url, table, database_connect(url)};
    run_command(&pipeline, "init", NULL);
    run_command(&pipeline, "destinations", table);
    pipeline.worker = start_command(&pipeline, "run", NULL);

    /* The worker says nothing when it has started, and no trial should include that. */
    run_command(&pipeline, "delete", "never put");
    pipeline_await_applied(&pipeline);
    return pipeline;
}

void pipeline_close(const struct pipeline *pipeline) {
    child_stop(&pipeline->worker);
    database_run(pipeline->database, "DROP SCHEMA pillar CASCADE");
    PQfinish(pipeline->database);
    run_on(&pipeline->settings->client_cpu);
}

double pipeline_start_trial(const struct pipeline *pipeline) {
    database_run(pipeline->database, "CHECKPOINT");
    return now_us();
}

void pipeline_put(const struct pipeline *pipeline, enum entrance entrance,
                  const struct crawl *crawl) {
    if (entrance == BY_SQL)
        database_run_on_lines(pipeline->database, "SELECT pillar.put($1::text)", crawl);
    else
        run_command(pipeline, "put", crawl->path);
}

static void await_none(const struct pipeline *pipeline, const char *sql, const char *failure) {
    double deadline = now_us() + PATIENCE_US;
    while (database_number(pipeline->database, sql)) {
        if (child_has_ended(&pipeline->worker)) free(child_finish(&pipeline->worker));
        if (now_us() > deadline) errx(EXIT_FAILURE, "%s", failure);
        usleep(POLL_US);
    }
}

/* `cobble pillar wait` cannot stop at this stage, and looks too seldom to time the next. */
void pipeline_await_applied(const struct pipeline *pipeline) {
    await_none(pipeline, "SELECT (EXISTS (TABLE pillar.inbox) OR EXISTS (TABLE pillar.queue))::int",
               "Pillar's worker did not apply its input");
}

void pipeline_await_delivered(const struct pipeline *pipeline) {
    pipeline_await_applied(pipeline);
    await_none(pipeline, "SELECT count(*) FROM pillar.streams WHERE delivered < head",
               "Lorry did not deliver its backlog");
}

struct child pipeline_start_lorry(const struct pipeline *pipeline, const char *store, bool once) {
    const char *argv[] = {cobble_program(),       "lorry", pipeline->url, store, pipeline->table,
                          once ? "--once" : NULL, NULL};
    struct child lorry = child_start(argv, &pipeline->settings->all_cpus);
    if (!once) free(child_await_line(&lorry, "delivering"));
    return lorry;
}

void pipeline_check_count(const struct pipeline *pipeline, uint32_t pages) {
    uint64_t found = database_number(pipeline->database,
                                     "SELECT count(*) FROM pillar.members WHERE NOT incomplete");
    if (found != pages)
        errx(EXIT_FAILURE, "Pillar has %" PRIu64 " pages, but %u were put", found, pages);
}
