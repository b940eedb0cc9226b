#include "client/local.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct local {
    struct cobble_transport transport;
    struct cobble_store *store;
    struct cobble_reader *reader;
    int event_fd;
};

static struct local *local_of(struct cobble_transport *transport) {
    return COBBLE_CONTAINER_OF(transport, struct local, transport);
}

static void take_answers(struct cobble_call *call) {
    for (size_t i = 0; i < call->query.planned; i++) {
        const struct cobble_lookup *lookup = &call->lookups[i];
        cobble_call_answer(call, lookup->group ? COBBLE_TOO_LATE : lookup->result);
    }
}

static void lookups_finished(struct cobble_lookup_group *group) {
    struct cobble_call *call = COBBLE_CONTAINER_OF(group, struct cobble_call, group);
    cobble_query_close(&call->query);
    if (!group->is_cancelled) {
        take_answers(call);
        cobble_call_succeed(call);
    }
    cobble_call_release(call);
}

static void local_start(struct cobble_transport *transport, struct cobble_call *call) {
    struct local *local = local_of(transport);
    struct cobble_error err;
    size_t count = call->get.key_count, footprint;
    int rc = cobble_query_open(&call->query, local->store, &call->get, &err);
    size_t for_a_key = sizeof *call->lookups + cobble_query_row_size(&call->query);
    if (!rc && !(call->lookups = malloc(cobble_max(count, 1) * for_a_key)))
        rc = cobble_fail_memory(&err);
    if (rc) {
        cobble_query_close(&call->query);
        cobble_call_refused(call, &err);
        return;
    }
    call->version = call->query.view.table->versions[COBBLE_LIVE].number;
    cobble_query_plan(&call->query, call->lookups, (uint8_t *)(call->lookups + count), count,
                      SIZE_MAX, &footprint);

    if (!cobble_call_affords(call, footprint)) {
        cobble_query_close(&call->query);
        (void)cobble_fail_memory(&err);
        cobble_call_fail(call, &err);
        return;
    }

    /* A read that the kernel has cannot be called back, so it keeps the call alive even past its
     * deadline. */
    call->references++;
    call->group.finished = lookups_finished;
    if (cobble_reader_start(local->reader, &call->group, call->lookups, count))
        lookups_finished(&call->group);
    else
        cobble_reader_submit(local->reader);
}

static void local_work(struct cobble_transport *transport, int wait_ms) {
    struct local *local = local_of(transport);
    eventfd_t signals;
    if (local->event_fd >= 0) eventfd_read(local->event_fd, &signals);
    cobble_reader_collect(local->reader, wait_ms);
}

static void local_give_up(struct cobble_transport *transport, struct cobble_call *call) {
    if (!call->group.unfinished) return;
    if (call->group.unfinished < call->query.planned) take_answers(call);
    cobble_query_close(&call->query); /* Nobody may come back to this queue for a long time. */
    cobble_reader_cancel(local_of(transport)->reader, &call->group);
}

static void local_close(struct cobble_transport *transport) {
    struct local *local = local_of(transport);
    cobble_reader_close(local->reader);
    if (local->event_fd >= 0) close(local->event_fd);
    free(local);
}

int cobble_local_open(struct cobble_store *store, int epoll_fd, struct cobble_transport **transport,
                      struct cobble_error *err) {
    struct local *local = malloc(sizeof *local);
    if (!local) return cobble_fail_memory(err);
    *local = (struct local){.transport = {local_start, local_work, local_give_up, local_close},
                            .store = store,
                            .event_fd = -1};

    int rc = COBBLE_OK;
    struct epoll_event event = {.events = EPOLLIN};
    if (epoll_fd >= 0 && ((local->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
                          epoll_ctl(epoll_fd, EPOLL_CTL_ADD, local->event_fd, &event)))
        rc = cobble_fail_errno(err, "cannot create an eventfd");
    if (!rc) rc = cobble_reader_open(store, local->event_fd, &local->reader, err);
    if (rc)
        local_close(&local->transport);
    else
        *transport = &local->transport;
    return rc;
}
