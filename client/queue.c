/* Every read goes through a queue, which adds deadlines and retries to a transport. */
#include "client/local.h"
#include "client/routing/routed.h"
#include "client/source.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

static int make_pollable(struct cobble_queue *queue, struct cobble_error *err) {
    struct epoll_event event = {.events = EPOLLIN};
    if ((queue->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (queue->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        epoll_ctl(queue->epoll_fd, EPOLL_CTL_ADD, queue->timer_fd, &event))
        return cobble_fail_errno(err, "cannot create a queue");
    return COBBLE_OK;
}

static int open_transport(struct cobble_queue *queue, struct cobble_transport **transport,
                          struct cobble_error *err) {
    struct cobble_source *source = queue->source;
    if (source->store) return cobble_local_open(source->store, queue->epoll_fd, transport, err);
    if (source->atlas)
        return cobble_routed_open(source->atlas, &queue->calls, queue->epoll_fd, transport, err);
    return cobble_remote_open(&source->servers, &queue->calls, queue->epoll_fd, transport, err);
}

int cobble_queue_make(struct cobble_source *source, bool pollable, struct cobble_queue **queue,
                      struct cobble_error *err) {
    struct cobble_queue *made = *queue = malloc(sizeof *made);
    if (!made) return cobble_fail_memory(err);
    *made = (struct cobble_queue){.source = source,
                                  .calls = {.env = source->env,
                                            .credentials = &source->credentials,
                                            .turns = pollable ? NULL : &source->turns,
                                            .next_timer = COBBLE_NEVER},
                                  .epoll_fd = -1,
                                  .timer_fd = -1,
                                  .timer_set_for = COBBLE_NEVER};
    TAILQ_INIT(&made->calls.active);
    TAILQ_INIT(&made->calls.done);

    int rc = pollable ? make_pollable(made, err) : COBBLE_OK;
    if (!rc) rc = open_transport(made, &made->transport, err);
    if (rc) {
        cobble_queue_close(made);
        *queue = NULL;
    }
    return rc;
}

int cobble_queue_open(struct cobble_source *source, struct cobble_queue **queue,
                      struct cobble_error *err) {
    return cobble_queue_make(source, true, queue, err);
}

static void expire(struct cobble_queue *queue, struct cobble_call *call) {
    queue->transport->give_up(queue->transport, call);
    cobble_call_expire(call);
}

void cobble_queue_expire_all(struct cobble_queue *queue) {
    for (struct cobble_call *call; (call = TAILQ_FIRST(&queue->calls.active));) expire(queue, call);
}

void cobble_queue_close(struct cobble_queue *queue) {
    if (!queue) return;
    struct cobble_call *call;
    cobble_queue_expire_all(queue);
    while ((call = TAILQ_FIRST(&queue->calls.done))) {
        TAILQ_REMOVE(&queue->calls.done, call, link);
        cobble_call_release(call);
    }
    if (queue->transport) queue->transport->close(queue->transport);
    cobble_codec_free(&queue->calls.codec);
    if (queue->timer_fd >= 0) close(queue->timer_fd);
    if (queue->epoll_fd >= 0) close(queue->epoll_fd);
    free(queue);
}

int cobble_queue_fd(const struct cobble_queue *queue) {
    return queue->epoll_fd;
}

/* Makes the descriptor readable when the queue next needs attention that no socket or disk will
 * ask for. Setting the timer also clears its last expiry. */
static void set_timer(struct cobble_queue *queue) {
    if (queue->timer_fd < 0) return;
    uint64_t when = TAILQ_EMPTY(&queue->calls.done) ? queue->calls.next_timer : 0;
    if (when == queue->timer_set_for) return;

    uint64_t now = cobble_now(queue->calls.env);
    uint64_t delay = when == COBBLE_NEVER ? 0 : when > now ? when - now : 1;
    struct itimerspec timer = {.it_value = cobble_timespec(delay)};
    timerfd_settime(queue->timer_fd, 0, &timer, NULL);
    queue->timer_set_for = when;
}

int cobble_queue_submit_for(struct cobble_queue *queue, const struct cobble_request *request,
                            struct cobble_listener *listener, void *tag, struct cobble_error *err) {
    struct cobble_call *call;
    int rc = cobble_call_new(&queue->calls, request, listener, ++queue->last_id, &call, err);
    if (rc) return rc;
    call->tag = tag;
    queue->transport->start(queue->transport, call);
    set_timer(queue);
    return COBBLE_OK;
}

int cobble_queue_submit(struct cobble_queue *queue, const struct cobble_request *request, void *tag,
                        struct cobble_error *err) {
    return cobble_queue_submit_for(queue, request, NULL, tag, err);
}

/* Changes to routing, and has every call start again. */
static void follow_redirect(struct cobble_queue *queue) {
    struct cobble_error err = {COBBLE_REDIRECT};
    struct cobble_transport *routed;
    int rc = cobble_source_route(queue->source, &err);
    if (!rc && !(rc = open_transport(queue, &routed, &err))) {
        queue->transport->close(queue->transport);
        queue->transport = routed;
    }
    queue->calls.redirected = false;
    for (struct cobble_call *call = TAILQ_FIRST(&queue->calls.active), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (rc)
            cobble_call_fail(call, &err);
        else
            cobble_call_retry(call, &err, 0);
    }
}

/* Starting one call can finish any other, so the due ones are set aside before any starts. */
static void run_timers(struct cobble_queue *queue, uint64_t now) {
    struct cobble_calls *calls = &queue->calls;
    struct cobble_call_list due = TAILQ_HEAD_INITIALIZER(due);
    struct cobble_call *call, *next;

    calls->next_timer = COBBLE_NEVER;
    for (call = TAILQ_FIRST(&calls->active); call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->deadline <= now) {
            expire(queue, call);
            continue;
        }
        if (call->retry_at <= now) {
            call->retry_at = COBBLE_NEVER;
            TAILQ_REMOVE(&calls->active, call, link);
            TAILQ_INSERT_TAIL(&due, call, link);
        }
        calls->next_timer =
            cobble_min(calls->next_timer, cobble_min(call->deadline, call->retry_at));
    }

    while ((call = TAILQ_FIRST(&due))) {
        TAILQ_REMOVE(&due, call, link);
        TAILQ_INSERT_TAIL(&calls->active, call, link);
        cobble_get_set_timeout(call->frame.data, (uint32_t)cobble_wait_ms(now, call->deadline));
        queue->transport->start(queue->transport, call);
    }
    if (queue->transport->tick) queue->transport->tick(queue->transport, now);
}

/* A redirect is a reply too, and so is a refusal that sets the timer for a retry. */
static void spin_for_a_reply(struct cobble_queue *queue, uint64_t until) {
    struct cobble_calls *calls = &queue->calls;
    uint64_t timer_before = calls->next_timer;
    bool replied;
    do {
        queue->transport->work(queue->transport, 0);
        replied =
            !TAILQ_EMPTY(&calls->done) || calls->redirected || calls->next_timer < timer_before;
    } while (!replied && cobble_now(calls->env) < until);
    cobble_spin_ended(&queue->spin, replied);
}

static void work_until_one_is_done(struct cobble_queue *queue, int wait_ms) {
    struct cobble_calls *calls = &queue->calls;
    uint64_t now = cobble_now(calls->env);
    uint64_t until = wait_ms < 0 ? COBBLE_NEVER : now + (uint64_t)wait_ms * COBBLE_NS_PER_MS;
    bool may_spin = !queue->source->store; /* A disk takes longer than a spin. */
    do {
        /* Even an idle transport gets a turn, to clear whatever made the descriptor readable. */
        if (TAILQ_EMPTY(&calls->active)) until = now;
        int may_wait_ms = cobble_wait_ms(now, cobble_min(until, calls->next_timer));
        if (may_spin && may_wait_ms && cobble_spin_is_due(&queue->spin))
            spin_for_a_reply(queue, now + COBBLE_SPIN_NS);
        else
            queue->transport->work(queue->transport, may_wait_ms);
        may_spin = false;
        if (calls->redirected) follow_redirect(queue);
        now = cobble_now(calls->env);
        if (now >= calls->next_timer) run_timers(queue, now);
    } while (TAILQ_EMPTY(&calls->done) && now < until);
}

int cobble_queue_next(struct cobble_queue *queue, int wait_ms,
                      struct cobble_completion *completion) {
    if (TAILQ_EMPTY(&queue->calls.done)) work_until_one_is_done(queue, wait_ms);
    if (TAILQ_EMPTY(&queue->calls.active) && queue->transport->rest)
        queue->transport->rest(queue->transport);

    struct cobble_call *call = TAILQ_FIRST(&queue->calls.done);
    if (call) {
        TAILQ_REMOVE(&queue->calls.done, call, link);
        completion->tag = call->tag;
        completion->reply = call->error.code ? NULL : &call->reply;
        completion->error.code = COBBLE_OK;
        completion->error.message[0] = '\0';
        if (call->error.code) {
            completion->error = call->error;
            cobble_call_release(call);
        }
    }
    set_timer(queue);
    return call != NULL;
}
