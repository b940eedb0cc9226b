/* Which replica to ask, and when to ask a second. Threads share these numbers without a lock: they
 * only steer, so an update lost in a race does no harm. */
#ifndef COBBLE_CLIENT_ROUTING_CHOICE_H
#define COBBLE_CLIENT_ROUTING_CHOICE_H

#include "base/address.h"
#include "format/routes.h"

#include <stdatomic.h>

/* A node at one address. If it moves it is another peer, so no connection goes to the old place. */
struct cobble_peer {
    struct cobble_peer *next;
    struct cobble_id id;
    struct cobble_address address; /* Of size 0 if it does not resolve. */
    size_t number;                 /* Dense, from 0, for use as an index. */

    atomic_size_t outstanding;   /* Leaves out what a queue still had when it went idle. */
    _Atomic uint64_t latency_ns; /* To a reply's first frame, smoothed; 0 until there is one. */
    _Atomic uint64_t down_until;
    _Atomic uint64_t probed_at;
    atomic_size_t passed_over; /* Since then, for being slow. */

    _Atomic uint64_t spacing_ns; /* Latency for each request that was outstanding, smoothed. */
    _Atomic uint64_t overloaded_until;

    /* When its present silence was first and last seen. The last is 0 once it has spoken. */
    _Atomic uint64_t silent_since, silent_at;
};

struct cobble_policy {
    unsigned flags;
    _Atomic int64_t mean_ns, deviation_ns;
    _Atomic int64_t hedge_credit;
};

void cobble_policy_start(struct cobble_policy *policy, unsigned flags);

/* The best that any of a request's nodes that is up is doing, for judging the others by. */
struct cobble_par {
    uint64_t latency_ns;
    size_t outstanding;
};

#define COBBLE_NO_PAR ((struct cobble_par){UINT64_MAX, SIZE_MAX})
void cobble_par_include(struct cobble_par *par, const struct cobble_peer *peer, uint64_t now);

/* Lower is better. Call it once for each node and request: it lets a slow node have a request now
 * and then, to show that it has recovered. */
unsigned cobble_peer_penalty(struct cobble_peer *peer, struct cobble_par par, bool in_my_zone,
                             uint64_t now);

/* Added to the penalty of a node that has lately refused a request as overloaded, and that already
 * has all that it can answer well within `time_left`. */
#define COBBLE_SWAMPED 2U
bool cobble_peer_is_swamped(const struct cobble_peer *peer, uint64_t time_left, uint64_t now);

/* Whether it has long been silent, and a request at this `place` among its outstanding ones is not
 * one of the few that are needed to learn when it is back. */
bool cobble_peer_is_not_worth_waiting_for(const struct cobble_peer *peer, size_t place,
                                          uint64_t now);

/* Lower is better. Among equal penalties the key decides, by rendezvous hashing, so that it warms
 * one cache and not three, and a node's coming or going moves only that node's keys. */
uint64_t cobble_replica_rank(const struct cobble_peer *peer, unsigned penalty,
                             enum cobble_standing standing, uint64_t key_hash);

void cobble_note_latency(struct cobble_policy *policy, struct cobble_peer *peer,
                         uint64_t latency_ns);
void cobble_note_waiting(struct cobble_peer *peer, uint64_t waited_ns); /* With no answer yet. */
void cobble_note_spacing(struct cobble_peer *peer, uint64_t spacing_ns);
void cobble_note_overload(struct cobble_peer *peer, uint64_t when);
void cobble_note_failure(struct cobble_peer *peer, uint64_t now);
void cobble_note_silence(struct cobble_peer *peer, uint64_t now);
void cobble_forget_silence(struct cobble_peer *peer);

/* Ordinary requests earn the credit that hedges spend. */
void cobble_note_request(struct cobble_policy *policy, bool is_hedge);
bool cobble_may_hedge(const struct cobble_policy *policy);
uint64_t cobble_hedge_delay(const struct cobble_policy *policy);

#endif
