#include "client/routing/choice.h"

#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define STORE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

#define FIRST_DELAY (20 * COBBLE_NS_PER_MS)
#define SHORTEST_DELAY (2 * COBBLE_NS_PER_MS)
#define DOWN_TIME (500 * COBBLE_NS_PER_MS)
#define LONGEST_PAUSE (3 * COBBLE_NS_PER_SECOND)
#define SILENCE_MEMORY COBBLE_NS_PER_SECOND

/* Both are within a node's own patience: see docs/overload.md. */
#define OVERLOAD_TIME (750 * COBBLE_NS_PER_MS)
#define LONGEST_BACKLOG (50 * COBBLE_NS_PER_MS)

enum {
    HEDGE_COST = 25, /* Requests for each hedge: 4%. */
    MAX_CREDIT = 16 * HEDGE_COST,
    /* A slow node gets under 1% of requests, which keeps it out of the 99th percentile. */
    PASSES_BETWEEN_PROBES = 256,
    PROBES_OF_A_HUNG_NODE = 4,
};

/* Each outweighs all those before it. */
enum { OTHER_ZONE = 1, SWAMPED = COBBLE_SWAMPED, SLOW = 4, NOT_FRESH = 8, DOWN = 32 };

void cobble_policy_start(struct cobble_policy *policy, unsigned flags) {
    *policy = (struct cobble_policy){.flags = flags, .hedge_credit = MAX_CREDIT};
}

void cobble_par_include(struct cobble_par *par, const struct cobble_peer *peer, uint64_t now) {
    uint64_t latency = LOAD(peer->latency_ns);
    if (!latency || LOAD(peer->down_until) > now) return;
    par->latency_ns = cobble_min(par->latency_ns, latency);
    par->outstanding = cobble_min(par->outstanding, LOAD(peer->outstanding));
}

static bool is_due_a_probe(struct cobble_peer *peer, uint64_t now) {
    uint64_t since = now - cobble_min(now, LOAD(peer->probed_at));
    size_t passes = atomic_fetch_add_explicit(&peer->passed_over, 1, memory_order_relaxed);
    if (since < (passes < PASSES_BETWEEN_PROBES ? 5000 : 100) * COBBLE_NS_PER_MS) return false;
    STORE(peer->probed_at, now);
    STORE(peer->passed_over, 0);
    return true;
}

unsigned cobble_peer_penalty(struct cobble_peer *peer, struct cobble_par par, bool in_my_zone,
                             uint64_t now) {
    unsigned penalty = (in_my_zone ? 0 : OTHER_ZONE) | (LOAD(peer->down_until) > now ? DOWN : 0);
    if (par.latency_ns == UINT64_MAX) return penalty;

    /* Wide margins, since leaving a key's usual replica costs a cache miss. */
    if (LOAD(peer->outstanding) > 2 * par.outstanding + 32 ||
        LOAD(peer->latency_ns) > 4 * par.latency_ns + 2 * COBBLE_NS_PER_MS)
        return is_due_a_probe(peer, now) ? penalty : penalty | SLOW;
    STORE(peer->probed_at, now);
    return penalty;
}

bool cobble_peer_is_swamped(const struct cobble_peer *peer, uint64_t time_left, uint64_t now) {
    return now < LOAD(peer->overloaded_until) && LOAD(peer->outstanding) * LOAD(peer->spacing_ns) >
                                                     cobble_min(time_left / 8, LONGEST_BACKLOG);
}

/* A node that nobody has lately listened to may be back, with its replies lying unread. */
static bool is_silent(const struct cobble_peer *peer, uint64_t now) {
    uint64_t seen_at = peer->silent_at;
    return seen_at && now < seen_at + SILENCE_MEMORY;
}

bool cobble_peer_is_not_worth_waiting_for(const struct cobble_peer *peer, size_t place,
                                          uint64_t now) {
    return is_silent(peer, now) && now > LOAD(peer->silent_since) + LONGEST_PAUSE &&
           cobble_min(place, LOAD(peer->outstanding)) > PROBES_OF_A_HUNG_NODE;
}

uint64_t cobble_replica_rank(const struct cobble_peer *peer, unsigned penalty,
                             enum cobble_standing standing, uint64_t key_hash) {
    uint64_t mixed = (key_hash ^ cobble_load_le(peer->id.bytes, 8)) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 32) * 0xbf58476d1ce4e5b9;
    return (uint64_t)(penalty + standing * NOT_FRESH) << 56 | mixed >> 8;
}

void cobble_note_latency(struct cobble_policy *policy, struct cobble_peer *peer,
                         uint64_t latency_ns) {
    /* Slow to condemn and quick to forgive, since a slow node is seldom sampled. */
    uint64_t was = LOAD(peer->latency_ns), weight = latency_ns > was       ? 8
                                                    : latency_ns > was / 4 ? 4
                                                                           : 1;
    STORE(peer->latency_ns, cobble_max(was - was / weight + latency_ns / weight, 1));

    /* As TCP estimates a round trip. One outlier is clipped, so that it cannot switch hedging off,
     * while a lasting slowdown still raises the delay within a few requests. */
    int64_t sample = (int64_t)cobble_min(latency_ns, 2 * cobble_hedge_delay(policy));
    int64_t mean = LOAD(policy->mean_ns), deviation = LOAD(policy->deviation_ns);
    int64_t error = sample - (mean ? mean : sample / 2);
    STORE(policy->mean_ns, mean ? mean + error / 8 : sample + 1);
    STORE(policy->deviation_ns, deviation + ((error < 0 ? -error : error) - deviation) / 4);
}

void cobble_note_waiting(struct cobble_peer *peer, uint64_t waited_ns) {
    if (waited_ns / 8 > LOAD(peer->latency_ns)) STORE(peer->latency_ns, waited_ns / 8);
}

void cobble_note_spacing(struct cobble_peer *peer, uint64_t spacing_ns) {
    uint64_t was = LOAD(peer->spacing_ns);
    STORE(peer->spacing_ns, was - was / 16 + spacing_ns / 16);
}

void cobble_note_overload(struct cobble_peer *peer, uint64_t when) {
    STORE(peer->overloaded_until, cobble_max(LOAD(peer->overloaded_until), when + OVERLOAD_TIME));
}

void cobble_note_failure(struct cobble_peer *peer, uint64_t now) {
    STORE(peer->down_until, now + DOWN_TIME);
}

void cobble_note_silence(struct cobble_peer *peer, uint64_t now) {
    if (!is_silent(peer, now)) STORE(peer->silent_since, now);
    peer->silent_at = now; /* In order, or another thread might pair it with an old beginning. */
}

void cobble_forget_silence(struct cobble_peer *peer) {
    if (LOAD(peer->silent_at)) STORE(peer->silent_at, 0);
}

void cobble_note_request(struct cobble_policy *policy, bool is_hedge) {
    if (is_hedge || LOAD(policy->hedge_credit) < MAX_CREDIT)
        atomic_fetch_add_explicit(&policy->hedge_credit, is_hedge ? -HEDGE_COST : 1,
                                  memory_order_relaxed);
}

bool cobble_may_hedge(const struct cobble_policy *policy) {
    return !(policy->flags & COBBLE_NO_HEDGING) && LOAD(policy->hedge_credit) >= HEDGE_COST;
}

uint64_t cobble_hedge_delay(const struct cobble_policy *policy) {
    int64_t mean = LOAD(policy->mean_ns);
    if (!mean) return FIRST_DELAY;
    return cobble_max((uint64_t)(mean + 4 * LOAD(policy->deviation_ns)), SHORTEST_DELAY);
}
