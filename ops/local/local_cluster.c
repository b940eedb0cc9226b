/* The order of things: start, watch, stop. */
#include "ops/local/local_cluster.h"

#include "ops/local/announce.h"

#include <signal.h>
#include <stdlib.h>

#define WATCH_MS 100
#define OBJECTS_URL_FILE "objects.url" /* Written once the catalogue is initialised. */

struct parts {
    struct cobble_home home;
    struct cobble_postgres postgres;
    struct cobble_roles roles;
};

/* True if there is such a directory, but `url` names another. */
static bool has_moved(const char *directory, const char *url) {
    static const char file[] = "file://";
    char here[PATH_MAX], there[PATH_MAX];
    if (strncmp(url, file, strlen(file)) != 0 || !realpath(directory, here)) return false;
    return !realpath(url + strlen(file), there) || strcmp(here, there) != 0;
}

/* With no `objects`, it brings a catalogue up to date. Nobody else could after an upgrade, since
 * its PostgreSQL runs only while the cluster does. */
static int run_init(const struct cobble_local_cluster *cluster, const struct parts *parts,
                    const char *objects, int stop_fd, struct cobble_error *err) {
    const char *arguments[] = {
        cluster->program, "cluster", "init", parts->postgres.url.text, objects ? "--objects" : NULL,
        objects,          NULL};
    struct cobble_child init = cobble_child_named(parts->home.path.text, "init");
    return cobble_child_run(&init, &(struct cobble_command){arguments, SIGKILL}, stop_fd, err);
}

static int initialise(const struct cobble_local_cluster *cluster, struct parts *parts, int stop_fd,
                      struct cobble_error *err) {
    const struct cobble_home *home = &parts->home;
    if (parts->postgres.data.is_new) cobble_home_remove(home, OBJECTS_URL_FILE);
    struct cobble_path known = cobble_home_read(home, OBJECTS_URL_FILE);
    struct cobble_path directory = cobble_path("%s/objects", home->path.text);
    struct cobble_path inside = cobble_path("file://%s", directory.text);

    if (known.text[0]) {
        /* A copy of the directory would collect the objects of its original. */
        if (has_moved(directory.text, known.text))
            return cobble_fail(err, COBBLE_INVALID,
                               "\"%s\" was moved or copied, but its catalogue still names %s; move "
                               "it back, and use backup and restore",
                               home->path.text, known.text);
        if (cluster->objects && strcmp(cluster->objects, known.text) != 0)
            cobble_log(cluster->log, "this cluster is not new, so its objects stay in %s",
                       known.text);
        return run_init(cluster, parts, NULL, stop_fd, err);
    }

    const char *url = cluster->objects ? cluster->objects : inside.text;
    int rc = run_init(cluster, parts, url, stop_fd, err);
    if (!rc && !cluster->objects)
        rc = cobble_directory_make(&cobble_system_fs, directory.text, err);
    return rc ? rc : cobble_home_write(home, OBJECTS_URL_FILE, url, err);
}

static int start(const struct cobble_local_cluster *cluster, struct parts *parts, int stop_fd,
                 struct cobble_error *err) {
    const char *store = parts->postgres.url.text;
    int rc = cobble_postgres_start(&parts->postgres, &parts->home, stop_fd, err);
    if (!rc) rc = initialise(cluster, parts, stop_fd, err);
    if (!rc) rc = cobble_roles_start(&parts->roles, cluster, &parts->home, store, stop_fd, err);
    if (!rc) rc = cobble_announce_file(&parts->home, &parts->postgres, &parts->roles, err);
    if (!rc) cobble_announce_greeting(cluster, &parts->home, store, &parts->roles);
    return rc;
}

static void watch(struct parts *parts, struct cobble_log *log, int stop_fd) {
    struct cobble_error err;
    while (cobble_local_pause(stop_fd, WATCH_MS, &err) == COBBLE_OK) {
        bool changed = cobble_postgres_tend(&parts->postgres, log);
        changed |= cobble_roles_tend(&parts->roles, log);
        if (changed && cobble_announce_file(&parts->home, &parts->postgres, &parts->roles, &err))
            cobble_log(log, "%s", err.message);
    }
    cobble_log(log, "stopping");
}

static int run(const struct cobble_local_cluster *cluster, struct parts *parts, int stop_fd,
               struct cobble_error *err) {
    cobble_home_remove(&parts->home, COBBLE_ANNOUNCE_FILE);
    int rc = start(cluster, parts, stop_fd, err);
    if (!rc) watch(parts, cluster->log, stop_fd);
    /* To be stopped while starting is no failure. */
    struct cobble_error stopped;
    if (cobble_local_pause(stop_fd, 0, &stopped)) rc = COBBLE_OK;

    cobble_home_remove(&parts->home, COBBLE_ANNOUNCE_FILE);
    cobble_roles_stop(&parts->roles);
    cobble_postgres_stop(&parts->postgres);
    return rc ? cobble_wrap(err, "cannot start the cluster") : COBBLE_OK;
}

int cobble_local_cluster_run(const struct cobble_local_cluster *cluster, int stop_fd,
                             struct cobble_error *err) {
    if (cluster->node_count < 1 || cluster->node_count > COBBLE_LOCAL_MAX_NODES)
        return cobble_fail(err, COBBLE_INVALID, "a cluster on one machine has 1 to %d nodes",
                           COBBLE_LOCAL_MAX_NODES);
    struct parts *parts = calloc(1, sizeof *parts);
    if (!parts) return cobble_fail_memory(err);
    int rc = cobble_home_open(&parts->home, cluster->directory, err);
    if (!rc) rc = run(cluster, parts, stop_fd, err);
    cobble_home_close(&parts->home);
    free(parts);
    return rc;
}
