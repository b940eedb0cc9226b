#include "bench/scale/rig.h"

#include "bench/harness/machine.h"
#include "bench/harness/measure.h"
#include "bench/harness/must.h"
#include "bench/harness/scratch.h"
#include "meta/cluster/schema.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOME "rig"
#define PATIENCE_US 600e6

enum { GRACE_MS = 1000 };

static const char *const directories[] = {HOME "/node-1", HOME "/node-2", HOME "/node-3"};

static struct store url_with(const struct store *store, const char *parameter) {
    struct store longer;
    int size = snprintf(longer.path, sizeof longer.path, "%s&%s", store->path, parameter);
    if (size >= (int)sizeof longer.path) errx(EXIT_FAILURE, "the directory's name is too long");
    return longer;
}

static void create_database(const struct cluster *cluster) {
    PGconn *shared = database_connect(cluster->store.path);
    if (!database_number(shared, "SELECT count(*) FROM pg_database WHERE datname = 'rig'"))
        database_run(shared, "CREATE DATABASE rig");
    PQfinish(shared);
}

struct rig rig_open(struct cluster *cluster, unsigned partitions) {
    cluster_bring_up(cluster);
    create_database(cluster);
    struct rig rig = {cluster->settings, url_with(&cluster->store, "dbname=rig")};
    struct store unmetered = url_with(&rig.store, "application_name=observer");
    rig.database = database_connect(unmetered.path);
    database_run(rig.database, "SET search_path = cobble");

    char here[PATH_MAX];
    if (mkdir(HOME, 0700) || !realpath(HOME, here)) err(EXIT_FAILURE, "could not make " HOME);
    struct cobble_path objects = cobble_path("file://%s/objects", here);
    struct cobble_cluster_settings settings = {.objects = objects.text, .grace_ms = GRACE_MS};
    struct cobble_id id;
    struct cobble_error error;
    must_succeed(cobble_cluster_init(&cobble_system_env, rig.store.path, &settings, &id, &error),
                 &error);
    rig.writer = writer_open(&rig.store, partitions);
    rig.observer = writer_open(&unmetered, partitions);
    return rig;
}

static struct child start_role(const struct rig *rig, const char *role) {
    const char *argv[] = {cobble_program(), role, rig->store.path, NULL};
    return child_start(argv, &rig->settings->all_cpus);
}

void rig_start_roles(struct rig *rig) {
    for (size_t i = 0; i < NODE_COUNT; i++) {
        const char *argv[] = {cobble_program(),
                              "node",
                              rig->store.path,
                              directories[i],
                              "--threads=1",
                              "--cache=64M",
                              "--scrub-rate=0",
                              "--listen=127.0.0.1:0",
                              NULL};
        rig->nodes[i] = child_start(argv, &rig->settings->server_cpu);
    }
    rig->controller = start_role(rig, "controller");
    rig->merger = start_role(rig, "merger");
    for (size_t i = 0; i < NODE_COUNT; i++) rig->port = cobble_await_port(&rig->nodes[i]);
    free(child_await_line(&rig->controller, "in charge"));
    free(child_await_line(&rig->merger, "merging and collecting"));
}

void rig_close(struct rig *rig) {
    if (rig->controller.pid) {
        child_stop(&rig->controller);
        child_stop(&rig->merger);
        for (size_t i = 0; i < NODE_COUNT; i++) child_stop(&rig->nodes[i]);
    }
    writer_close(&rig->writer);
    writer_close(&rig->observer);
    database_run(rig->database, "DROP SCHEMA cobble CASCADE");
    PQfinish(rig->database);
    scratch_remove(HOME);
}

static bool nodes_have_caught_up(const struct rig *rig, size_t segments) {
    for (size_t i = 0; i < NODE_COUNT; i++)
        if (count_files(cobble_path("%s/segments", directories[i]).text) != segments) return false;
    return database_number(rig->database,
                           "SELECT ((SELECT count(*) FROM replicas WHERE serves) = "
                           "  replicas << partition_bits AND "
                           "t.commit = ALL (SELECT commit FROM progress))::integer FROM tables t");
}

struct table_shape rig_settle(const struct rig *rig) {
    for (double began = now_us(); now_us() - began < PATIENCE_US;) {
        struct table_shape shape = writer_survey(&rig->observer);
        if (shape.is_merged && nodes_have_caught_up(rig, shape.segments)) return shape;
        usleep((useconds_t)cobble_min(2000 + (uint64_t)(now_us() - began) / 10, 200000));
    }
    errx(EXIT_FAILURE, "the cluster did not settle");
}

static double sessions_cpu_ms(PGconn *database) {
    PGresult *pids = PQexec(database, "SELECT pid FROM pg_stat_activity "
                                      "WHERE datname = 'rig' AND application_name = 'cobble'");
    if (!PQntuples(pids)) errx(EXIT_FAILURE, "PostgreSQL lists none of the cluster's sessions");
    double total = 0;
    for (int row = 0; row < PQntuples(pids); row++)
        total += process_cpu_us((pid_t)strtol(PQgetvalue(pids, row, 0), NULL, 10)) / 1e3;
    PQclear(pids);
    return total;
}

struct meters rig_meters(const struct rig *rig) {
    uint64_t wal = database_number(rig->database, "SELECT pg_current_wal_insert_lsn() - '0/0'");
    struct meters meters = {{
        [WRITER] = rig->writer.cpu_ms,
        [POSTGRES] = sessions_cpu_ms(rig->database),
        [WAL_KIB] = (double)wal / COBBLE_KIB,
        [UPDATES] = (double)database_number(rig->database, "SELECT count(*) FROM updates"),
    }};
    if (!rig->controller.pid) return meters;
    meters.of[CONTROLLER] = process_cpu_us(rig->controller.pid) / 1e3;
    meters.of[MERGER] = process_cpu_us(rig->merger.pid) / 1e3;
    for (size_t i = 0; i < NODE_COUNT; i++)
        meters.of[NODE] += process_cpu_us(rig->nodes[i].pid) / 1e3 / NODE_COUNT;
    return meters;
}

void rig_note(const struct rig *rig, const struct meters *before, double count, const char *work,
              struct growth *growth) {
    static const char *const names[METER_COUNT] = {
        [WRITER] = "the writer, ms",
        [POSTGRES] = "PostgreSQL, ms",
        [NODE] = "a node, ms",
        [CONTROLLER] = "the controller, ms",
        [MERGER] = "the merger, ms",
        [WAL_KIB] = "PostgreSQL's log, KiB",
        [UPDATES] = "updates of the table",
    };
    struct meters now = rig_meters(rig);
    bool has_written = now.of[WRITER] > before->of[WRITER];
    for (enum meter meter = 0; meter < METER_COUNT; meter++)
        if (has_written || (meter != WRITER && meter != UPDATES))
            growth_note(growth, (now.of[meter] - before->of[meter]) / count, "%s: %s", work,
                        names[meter]);
}
