/* A call is one request, from its submission until its reply is freed. A transport moves it
 * along; the queue keeps its time. */
#ifndef COBBLE_CLIENT_CALL_H
#define COBBLE_CLIENT_CALL_H

#include "client/credentials.h"
#include "client/matrix.h"
#include "engine/query.h"
#include "engine/reader.h"

#include <semaphore.h>
#include <sys/queue.h>

enum { COBBLE_TURNS = 128 }; /* The blocking reads that one source makes at a time. */

TAILQ_HEAD(cobble_call_list, cobble_call);

/* The calls of one queue. */
struct cobble_calls {
    const struct cobble_env *env;
    struct cobble_credentials *credentials;
    sem_t *turns; /* The source's, if each call holds one. Otherwise NULL. */
    struct cobble_call_list active, done;
    uint64_t next_timer; /* No deadline or retry comes sooner. */
    struct cobble_codec codec;
    bool redirected; /* The server has turned out to be one node of a cluster. */
};

static inline void cobble_calls_wake_by(struct cobble_calls *calls, uint64_t when) {
    calls->next_timer = cobble_min(calls->next_timer, when);
}

static inline bool cobble_calls_are_short_of_turns(const struct cobble_calls *calls) {
    int spare;
    return calls->turns && sem_getvalue(calls->turns, &spare) == 0 && spare < COBBLE_TURNS / 2;
}

/* Memory that answers point into. */
struct cobble_call_chunk {
    struct cobble_call_chunk *next;
    uint8_t bytes[];
};

/* For a server that reads on behalf of its clients. `afford` limits a call's memory. `hear`, if
 * set, takes the answers undecoded, to pass them on. */
struct cobble_listener {
    bool (*afford)(struct cobble_listener *listener, size_t size); /* To keep that much more. */
    void (*hear)(struct cobble_listener *listener, size_t index, struct cobble_wire_answer answer,
                 uint64_t version);
    const struct cobble_ask *ask; /* Takes the place of the request's own. */
};

struct cobble_call {
    struct cobble_reply reply;
    struct cobble_calls *calls; /* NULL once it is no longer active. */
    TAILQ_ENTRY(cobble_call) link;
    atomic_uint references;
    void *tag;
    struct cobble_listener *listener; /* Usually NULL. */

    struct cobble_buffer frame; /* The request as the wire has it, whatever the transport. */
    struct cobble_get get;
    uint64_t id;
    uint64_t deadline;
    uint64_t retry_at; /* COBBLE_NEVER while the transport has it. */
    size_t connections_lost;
    struct cobble_error error; /* Of the last attempt, as a whole. */

    struct cobble_answer *answers;
    size_t answered;
    uint64_t value_bytes;
    uint64_t version; /* Of the table, as a server gave it with the answers so far. */
    struct cobble_call_chunk *chunks;
    struct cobble_arena pages;
    struct cobble_matrix_builder *matrix;
    struct cobble_fanout *fanout; /* While it is being routed. */
    struct cobble_query query;    /* These three are for reads in this process. */
    struct cobble_lookup_group group;
    struct cobble_lookup *lookups;
};

int cobble_call_new(struct cobble_calls *calls, const struct cobble_request *request,
                    struct cobble_listener *listener, uint64_t id, struct cobble_call **call,
                    struct cobble_error *err);
void cobble_call_release(struct cobble_call *call);

static inline bool cobble_call_affords(struct cobble_call *call, size_t size) {
    return !size || !call->listener || call->listener->afford(call->listener, size);
}

/* Takes over `*chunk` and clears it, unless the listener cannot afford `size` bytes. */
bool cobble_call_keep(struct cobble_call *call, struct cobble_call_chunk **chunk, size_t size);

/* An answer whose message lasts as long as the call. */
struct cobble_wire_answer cobble_call_keep_error(struct cobble_call *call,
                                                 const struct cobble_error *err);

/* Takes the next key's answer, decoding it if need be. */
void cobble_call_answer(struct cobble_call *call, struct cobble_wire_answer answer);

/* Whether an attempt may have been refused only because the call's time had nearly run out. A
 * server sheds a request after a share of the time that it has left, so even one that is not busy
 * may shed the last tries of a wait for a commit. */
bool cobble_call_was_rushed(const struct cobble_call *call, const struct cobble_error *err);

/* Each of these ends an attempt. */
void cobble_call_succeed(struct cobble_call *call);
void cobble_call_fail(struct cobble_call *call, const struct cobble_error *err);
void cobble_call_retry(struct cobble_call *call, const struct cobble_error *err, uint64_t delay_ms);
/* Retries an error that time will cure, and fails on any other. */
void cobble_call_refused(struct cobble_call *call, const struct cobble_error *err);
/* Keeps the answers that have come, if there are any. */
void cobble_call_expire(struct cobble_call *call);

struct cobble_transport {
    void (*start)(struct cobble_transport *transport, struct cobble_call *call);
    /* Does what can be done, waiting up to `wait_ms` (negative: no limit) for something. */
    void (*work)(struct cobble_transport *transport, int wait_ms);
    /* The call is about to expire. */
    void (*give_up)(struct cobble_transport *transport, struct cobble_call *call);
    /* After the active calls have been ended. */
    void (*close)(struct cobble_transport *transport);
    /* Optional. Called when `next_timer` has come, which it may then set earlier. */
    void (*tick)(struct cobble_transport *transport, uint64_t now);
    /* Optional. No call is active, so it may be any length of time until the next `work`. */
    void (*rest)(struct cobble_transport *transport);
};

#endif
