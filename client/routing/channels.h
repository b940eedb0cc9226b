/* A queue's connections to the nodes, and the requests that are waiting on each.
 * It knows nothing of which keys go where. */
#ifndef COBBLE_CLIENT_ROUTING_CHANNELS_H
#define COBBLE_CLIENT_ROUTING_CHANNELS_H

#include "client/call.h"
#include "client/routing/choice.h"

/* One request to one node. It outlives a call that has finished without it, so that a slow node's
 * latency is still learnt. */
struct cobble_attempt {
    TAILQ_ENTRY(cobble_attempt) link;
    uint64_t id;
    uint64_t sent_at, deadline;
    size_t count, answered;
    size_t place;        /* Among the node's outstanding requests when it was sent, from 1. */
    bool is_left_over;   /* Its queue has been idle, so it is no longer among them. */
    uint64_t excused_ns; /* Idle time for which the node may have been waiting for us. */

    /* The rest is the owner's. */
    struct cobble_fanout *fanout; /* NULL once the call has finished. */
    uint64_t hedge_at;            /* Within the budget. */
    uint64_t rescue_at;           /* Whatever the budget, since the node may never answer. */
    uint16_t keys[];
};

struct cobble_channels {
    struct cobble_calls *calls;
    struct cobble_policy *policy;

    /* Both may send more, and neither is called from inside a send. The first may take over
     * `*chunk`, which the answers point into. */
    void (*answered)(struct cobble_channels *channels, struct cobble_attempt *attempt,
                     struct cobble_answers answers, struct cobble_call_chunk **chunk, size_t size);
    void (*failed)(struct cobble_channels *channels, struct cobble_attempt *attempt,
                   const struct cobble_error *err);

    int epoll_fd;
    struct cobble_buffer by_peer; /* Of pointers, by the peer's number; NULL until used. */
    size_t attempt_count;
    bool has_rested; /* And has not looked at every socket since. */
    uint64_t last_id;
    struct cobble_buffer frame;
};

/* Set the first four fields and zero the rest. If `epoll_fd` is not -1, it becomes readable
 * whenever there is work. Close them afterwards, whatever the result. */
int cobble_channels_open(struct cobble_channels *channels, int epoll_fd, struct cobble_error *err);
void cobble_channels_close(struct cobble_channels *channels);

/* Takes over `attempt`, unless memory has run out. Any other failure is told at the next tick. */
bool cobble_channels_send(struct cobble_channels *channels, struct cobble_peer *peer,
                          struct cobble_attempt *attempt, const struct cobble_request *request,
                          const struct cobble_ask *ask, struct cobble_id store);

void cobble_channels_work(struct cobble_channels *channels, int wait_ms);
void cobble_channels_tick(struct cobble_channels *channels, uint64_t now);

/* For a queue with no active call. It may never be used again, so the attempts that it still has
 * must not weigh on the choices of other queues. */
void cobble_channels_rest(struct cobble_channels *channels);

/* Visits every attempt that is waiting. `visit` may send more. */
void cobble_channels_visit(struct cobble_channels *channels,
                           void (*visit)(void *context, struct cobble_attempt *attempt),
                           void *context);

#endif
