/* The insides of the two handles in cobble.h. */
#ifndef COBBLE_CLIENT_SOURCE_H
#define COBBLE_CLIENT_SOURCE_H

#include "client/remote.h"
#include "client/routing/atlas.h"
#include "client/spin.h"

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

struct cobble_source {
    const struct cobble_env *env;
    struct cobble_store *store; /* NULL if the source is servers. */
    bool borrows_store;
    struct cobble_servers servers;
    struct cobble_credentials credentials;
    struct cobble_atlas *_Atomic atlas; /* Once the servers are known to be a cluster's nodes. */
    char *zone;
    unsigned flags;

    /* cobble_get() borrows a queue for each call. */
    sem_t turns, turns_for_min_commit;
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    struct cobble_queue *idle;
    size_t pooled; /* Idle or lent. */
};

struct cobble_queue {
    struct cobble_source *source;
    struct cobble_calls calls;
    struct cobble_transport *transport;
    uint64_t last_id;
    struct cobble_spin spin;
    struct cobble_queue *next_idle;

    int epoll_fd, timer_fd; /* -1 if nobody polls the queue. */
    uint64_t timer_set_for;
};

static inline struct timespec cobble_timespec(uint64_t ns) {
    return (struct timespec){(time_t)(ns / COBBLE_NS_PER_SECOND),
                             (long)(ns % COBBLE_NS_PER_SECOND)};
}

/* A source for a cluster whose routes the caller will offer to its atlas. */
int cobble_source_open_routed(const struct cobble_env *env, const struct cobble_options *options,
                              struct cobble_source **source, struct cobble_error *err);

/* A source for a store that is open already, and will outlive it. */
int cobble_source_open_over(const struct cobble_env *env, struct cobble_store *store,
                            struct cobble_source **source, struct cobble_error *err);

/* Makes the atlas, unless there is one. */
int cobble_source_route(struct cobble_source *source, struct cobble_error *err);

/* If the listener hears the answers, the reply only keeps their memory. */
int cobble_get_for(struct cobble_source *source, const struct cobble_request *request,
                   struct cobble_listener *listener, struct cobble_reply **reply,
                   struct cobble_error *err);
int cobble_queue_submit_for(struct cobble_queue *queue, const struct cobble_request *request,
                            struct cobble_listener *listener, void *tag, struct cobble_error *err);

/* For one answer that is made of several replies, and must not mix versions. `*version` starts as
 * 0. Errors: BEHIND. */
int cobble_reply_continues(const struct cobble_reply *reply, uint64_t *version,
                           struct cobble_error *err);

/* Ends every request in flight as its deadline would. */
void cobble_queue_expire_all(struct cobble_queue *queue);

/* One that is not pollable is for a reader that holds a turn. */
int cobble_queue_make(struct cobble_source *source, bool pollable, struct cobble_queue **queue,
                      struct cobble_error *err);

#endif
