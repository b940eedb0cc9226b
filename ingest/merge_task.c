#include "ingest/merge_task.h"

#include "ingest/merger.h"

enum { RETRY_MS = 5000 };

static void *keep_merging(void *argument) {
    struct cobble_merge_task *self = argument;
    const struct cobble_load *load = &self->load;
    struct cobble_merger merger = {NULL, load->table, {1, load->resources.memory}, load->log};
    struct cobble_error err, last = {0};
    for (bool going = true; going;) {
        going = cobble_task_sleep(&self->task, -1, last.code ? RETRY_MS : -1);
        if (!going && !self->catches_up) break;
        uint64_t commit;
        int rc = merger.catalogue
                     ? COBBLE_OK
                     : cobble_catalogue_open(cobble_catalogue_env(load->catalogue), self->store,
                                             false, &merger.catalogue, &err);
        if (!rc) {
            merger.resources.give_way = cobble_catalogue_is_served(merger.catalogue);
            rc = cobble_merge_table(&merger, false, &commit, &err);
        }
        if (rc != COBBLE_NOT_FOUND) cobble_log_outcome(load->log, "merging", rc, &err, &last);
    }
    cobble_catalogue_close(merger.catalogue);
    return NULL;
}

int cobble_merge_task_start(struct cobble_merge_task *merger, const char *store,
                            const struct cobble_load *load, bool catches_up,
                            struct cobble_error *err) {
    *merger = (struct cobble_merge_task){.store = store, .load = *load, .catches_up = catches_up};
    if (cobble_catalogue_is_cluster(load->catalogue)) return COBBLE_OK;
    return cobble_task_start(&merger->task, "merger", keep_merging, merger, err);
}

void cobble_merge_task_wake(struct cobble_merge_task *merger) {
    cobble_task_wake(&merger->task);
}

void cobble_merge_task_end(struct cobble_merge_task *merger) {
    cobble_task_join(&merger->task);
}
