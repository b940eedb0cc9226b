#include "client/routing/routed.h"

#include "base/metrics.h"
#include "client/routing/channels.h"
#include "client/routing/fanout.h"

#include <stdlib.h>

#define ROUTES_POLL COBBLE_NS_PER_MS
#define BEHIND_POLL (5 * COBBLE_NS_PER_MS)

struct routed {
    struct cobble_transport transport;
    struct cobble_calls *calls;
    struct cobble_atlas *atlas;
    struct cobble_policy *policy;
    struct cobble_map *map;
    struct cobble_channels channels;
    struct cobble_buffer scratch;
};

enum purpose { FIRST_TRY, HEDGE, RESCUE };

static struct routed *routed_of(struct cobble_transport *transport) {
    return COBBLE_CONTAINER_OF(transport, struct routed, transport);
}

/* Sending */

/* Keys to send, each with its node, and the room to work them out in. */
struct choices {
    struct cobble_slice *slices;
    size_t *nodes;
    unsigned *penalties; /* For each node of the map. */
    uint16_t *holders;   /* As many. */
    uint16_t *keys;
    size_t count;
};

static bool make_room(struct cobble_buffer *scratch, size_t keys, size_t nodes,
                      struct choices *choices) {
    size_t for_a_key = sizeof *choices->slices + sizeof *choices->nodes + sizeof *choices->keys;
    size_t for_a_node = sizeof *choices->penalties + sizeof *choices->holders;
    if (scratch->failed) cobble_buffer_free(scratch);
    *choices = (struct choices){
        (void *)cobble_buffer_reserve(scratch, keys * for_a_key + nodes * for_a_node)};
    if (!choices->slices) return false;
    choices->nodes = (size_t *)(choices->slices + keys);
    choices->penalties = (unsigned *)(choices->nodes + keys);
    choices->holders = (uint16_t *)(choices->penalties + nodes);
    choices->keys = choices->holders + nodes;
    return true;
}

/* Sends the `first` choice, and all later ones for the same node, which it crosses out.
 * Returns false if memory has run out. */
static bool send_attempt(struct routed *routed, struct cobble_fanout *fanout,
                         const struct choices *choices, size_t first, uint64_t now) {
    size_t node = choices->nodes[first], count = 0;
    for (size_t i = first; i < choices->count; i++) count += choices->nodes[i] == node;
    struct cobble_attempt *attempt = malloc(sizeof *attempt + count * sizeof *attempt->keys);
    if (!attempt) return false;

    uint64_t deadline = fanout->call->deadline, left = deadline - cobble_min(deadline, now);
    uint64_t delay = cobble_hedge_delay(routed->policy);
    *attempt = (struct cobble_attempt){
        .sent_at = now,
        .deadline = deadline,
        .fanout = fanout,
        .hedge_at = routed->policy->flags & COBBLE_NO_HEDGING ? COBBLE_NEVER : now + delay,
        .rescue_at = now + cobble_max(left / 3, 4 * delay),
    };
    for (size_t i = first; i < choices->count; i++) {
        if (choices->nodes[i] != node) continue;
        choices->nodes[i] = SIZE_MAX;
        choices->slices[attempt->count] = fanout->keys[choices->keys[i]].key;
        attempt->keys[attempt->count++] = choices->keys[i];
    }
    cobble_calls_wake_by(routed->calls, cobble_min(attempt->hedge_at, attempt->rescue_at));
    for (size_t i = 0; i < attempt->count; i++) fanout->keys[attempt->keys[i]].in_flight++;

    uint32_t timeout_ms = (uint32_t)cobble_max((uint64_t)cobble_wait_ms(now, deadline), 1);
    struct cobble_request request = {
        fanout->table->name, choices->slices, count,
        fanout->min_commit,  timeout_ms,      fanout->call->get.max_reply_bytes};
    if (cobble_channels_send(&routed->channels, fanout->map->nodes[node].peer, attempt, &request,
                             &fanout->call->get.ask, fanout->map->routes.store))
        return true;
    for (size_t i = 0; i < attempt->count; i++) fanout->keys[attempt->keys[i]].in_flight--;
    free(attempt);
    return false;
}

static void wait_for_routes(struct routed *routed, struct cobble_fanout *fanout, uint64_t now) {
    if (!fanout->enquired_at) {
        fanout->enquired_at = now;
        cobble_atlas_hurry(routed->atlas);
    }
    fanout->wake_at =
        cobble_min(fanout->wake_at, now + (fanout->has_newer_routes ? BEHIND_POLL : ROUTES_POLL));
    cobble_calls_wake_by(routed->calls, fanout->wake_at);
}

/* Only the nodes that hold the call's keys, as a cluster may have a thousand others. */
static void judge_nodes(const struct cobble_fanout *fanout, const struct choices *choices,
                        uint64_t now) {
    const struct cobble_map *map = fanout->map;
    struct cobble_par par = COBBLE_NO_PAR;
    size_t count = 0, all = map->routes.node_count;
    memset(choices->penalties, 0, all * sizeof *choices->penalties);
    for (size_t k = 0; k < fanout->key_count && count < all; k++) {
        const struct cobble_route *route = cobble_fanout_route(fanout, &fanout->keys[k]);
        for (size_t r = 0; r < route->count; r++) {
            uint16_t node = route->replicas[r].node;
            if (choices->penalties[node]++) continue; /* For now they mark those that were met. */
            choices->holders[count++] = node;
            cobble_par_include(&par, map->nodes[node].peer, now);
        }
    }
    uint64_t time_left = fanout->call->deadline - cobble_min(fanout->call->deadline, now);
    for (size_t i = 0; i < count; i++) {
        const struct cobble_map_node *node = &map->nodes[choices->holders[i]];
        choices->penalties[choices->holders[i]] =
            cobble_peer_penalty(node->peer, par, node->in_my_zone, now) |
            (cobble_peer_is_swamped(node->peer, time_left, now) ? COBBLE_SWAMPED : 0);
    }
}

/* Nodes that each refused a part of every call would leave few calls whole. */
static int refuse_if_swamped(const struct choices *choices, struct cobble_error *err) {
    for (size_t i = 0; i < choices->count; i++)
        if (choices->penalties[choices->nodes[i]] & COBBLE_SWAMPED)
            return cobble_fail(err, COBBLE_OVERLOADED, "the nodes for these keys are overloaded");
    return COBBLE_OK;
}

/* Sends on the keys that are due; or, given a `slow` attempt, those that it owes. */
static int dispatch(struct routed *routed, struct cobble_fanout *fanout,
                    const struct cobble_attempt *slow, enum purpose purpose,
                    struct cobble_error *err) {
    size_t most = slow ? slow->count - slow->answered : fanout->key_count;
    struct choices choices;
    if (!make_room(&routed->scratch, most, fanout->map->routes.node_count, &choices))
        return cobble_fail_memory(err);

    uint64_t now = cobble_now(routed->calls->env);
    uint64_t shuffle = routed->policy->flags & COBBLE_NO_AFFINITY ? now * 0x9e3779b97f4a7c15 : 0;
    judge_nodes(fanout, &choices, now);
    for (size_t i = 0; i < most; i++) {
        uint16_t index = slow ? slow->keys[slow->answered + i] : (uint16_t)i;
        struct cobble_fanout_key *key = &fanout->keys[index];
        if (key->settled || (key->sent && !slow)) continue;
        /* A hedge is for speed, and must not win with older data. */
        size_t node =
            cobble_fanout_choose(fanout, key, choices.penalties, shuffle, purpose == HEDGE);
        if (node != SIZE_MAX) {
            choices.keys[choices.count] = index;
            choices.nodes[choices.count++] = node;
        } else if (!slow && cobble_fanout_hold(fanout, key)) {
            wait_for_routes(routed, fanout, now);
        }
    }

    if (!fanout->has_sent && refuse_if_swamped(&choices, err)) return cobble_failure(err);

    enum cobble_counter counter = purpose == HEDGE   ? COBBLE_HEDGES
                                  : fanout->has_sent ? COBBLE_RETRIES
                                                     : COBBLE_FIRST_TRIES;
    fanout->has_sent |= choices.count > 0;
    for (size_t first = 0; first < choices.count; first++) {
        if (choices.nodes[first] == SIZE_MAX) continue;
        if (!send_attempt(routed, fanout, &choices, first, now)) return cobble_fail_memory(err);
        cobble_count(counter, 1);
        if (purpose != RESCUE) cobble_note_request(routed->policy, purpose == HEDGE);
    }
    return COBBLE_OK;
}

/* Finishing */

static void disown(void *fanout, struct cobble_attempt *attempt) {
    if (attempt->fanout == fanout) attempt->fanout = NULL;
}

static void detach(struct routed *routed, struct cobble_fanout *fanout) {
    size_t in_flight = 0;
    for (size_t i = 0; i < fanout->key_count; i++) in_flight += fanout->keys[i].in_flight;
    if (in_flight) cobble_channels_visit(&routed->channels, disown, fanout);
    fanout->call->fanout = NULL;
    cobble_fanout_free(fanout);
}

static void fail_call(struct routed *routed, struct cobble_fanout *fanout,
                      const struct cobble_error *err) {
    struct cobble_call *call = fanout->call;
    detach(routed, fanout);
    cobble_call_fail(call, err);
}

/* Does whatever the call needs next, which may be to finish it. */
static void advance(struct routed *routed, struct cobble_fanout *fanout, bool some_need_sending) {
    struct cobble_call *call = fanout->call;
    struct cobble_error err;
    do {
        if (some_need_sending && dispatch(routed, fanout, NULL, FIRST_TRY, &err)) {
            fail_call(routed, fanout, &err);
            return;
        }
        if (fanout->unsettled) return;
    } while ((some_need_sending = cobble_fanout_reject_old_versions(fanout)));

    if (cobble_fanout_was_refused(fanout)) {
        fail_call(routed, fanout, &call->error);
        return;
    }
    cobble_fanout_deliver(fanout);
    detach(routed, fanout);
    cobble_call_succeed(call);
}

static void begin_round(struct routed *routed, struct cobble_fanout *fanout, uint64_t now) {
    fanout->wake_at = COBBLE_NEVER;
    if (fanout->enquired_at && !fanout->has_newer_routes) {
        fanout->has_newer_routes = cobble_atlas_has_enquired(routed->atlas, fanout->enquired_at);
        if (!fanout->has_newer_routes && fanout->table) {
            wait_for_routes(routed, fanout, now);
            return;
        }
    }
    cobble_atlas_update(routed->atlas, &routed->map);
    cobble_fanout_use_map(fanout, routed->map);

    struct cobble_error err;
    struct cobble_slice name = fanout->call->get.table;
    if (fanout->table) {
        advance(routed, fanout, true);
    } else if (!fanout->has_newer_routes) {
        wait_for_routes(routed, fanout, now);
    } else {
        if (!cobble_atlas_trouble(routed->atlas, &err))
            cobble_error_set(&err, COBBLE_NOT_FOUND, "there is no table named \"%.*s\"",
                             (int)name.size, (const char *)name.data);
        fail_call(routed, fanout, &err);
    }
}

static void routed_start(struct cobble_transport *transport, struct cobble_call *call) {
    struct cobble_error err;
    if ((call->fanout = cobble_fanout_new(call))) {
        begin_round(routed_of(transport), call->fanout, cobble_now(call->calls->env));
    } else {
        (void)cobble_fail_memory(&err);
        cobble_call_fail(call, &err);
    }
}

/* Receiving */

static void attempt_answered(struct cobble_channels *channels, struct cobble_attempt *attempt,
                             struct cobble_answers answers, struct cobble_call_chunk **chunk,
                             size_t size) {
    struct routed *routed = COBBLE_CONTAINER_OF(channels, struct routed, channels);
    struct cobble_fanout *fanout = attempt->fanout;
    if (!fanout) return;
    if (attempt->hedge_at != COBBLE_NEVER)
        attempt->hedge_at = cobble_now(routed->calls->env) + cobble_hedge_delay(routed->policy);

    bool kept = cobble_call_keep(fanout->call, chunk, size), again = false;
    for (size_t i = answers.first; i < attempt->answered; i++) {
        struct cobble_fanout_key *key = &fanout->keys[attempt->keys[i]];
        cobble_fanout_take(fanout, key, kept ? cobble_take_answer(&answers) : COBBLE_TOO_LARGE,
                           answers.version);
        again |= !key->settled;
    }
    advance(routed, fanout, again);
}

/* What a node's refusal of a whole request means for each key in it. */
static struct cobble_wire_answer refusal(struct cobble_call *call, struct cobble_error err) {
    if (err.code == COBBLE_BEHIND) { /* It recurs at every poll, so its message is not kept. */
        call->error = err;
        return COBBLE_FIXED_ANSWER(COBBLE_BEHIND,
                                   "this key's replicas have not reached the commit");
    }
    if (err.code == COBBLE_INVALID || err.code == COBBLE_DENIED) call->error = err;
    if (err.code == COBBLE_OVERLOADED && !call->error.code) call->error = err;
    if (err.code == COBBLE_IO || err.code == COBBLE_LIMIT || err.code == COBBLE_NOT_FOUND)
        err.code = COBBLE_UNAVAILABLE;
    return cobble_call_keep_error(call, &err);
}

/* Were every refusal tried on every replica, an overload would multiply itself. */
static void retry_within_budget(struct routed *routed, struct cobble_fanout *fanout,
                                const struct cobble_attempt *refused) {
    struct cobble_error ignored;
    if (cobble_may_hedge(routed->policy) && fanout->table)
        dispatch(routed, fanout, refused, HEDGE, &ignored);
    for (size_t i = refused->answered; i < refused->count; i++)
        cobble_fanout_desist(fanout, &fanout->keys[refused->keys[i]]);
}

static void attempt_failed(struct cobble_channels *channels, struct cobble_attempt *attempt,
                           const struct cobble_error *err) {
    struct cobble_fanout *fanout = attempt->fanout;
    if (!fanout) return;
    struct cobble_wire_answer answer = refusal(fanout->call, *err);
    bool was_rushed = cobble_call_was_rushed(fanout->call, err);
    for (size_t i = attempt->answered; i < attempt->count; i++) {
        struct cobble_fanout_key *key = &fanout->keys[attempt->keys[i]];
        bool still_behind = was_rushed && key->result.answer.code == COBBLE_BEHIND;
        cobble_fanout_take(fanout, key, still_behind ? key->result : answer, 0);
    }
    struct routed *routed = COBBLE_CONTAINER_OF(channels, struct routed, channels);
    if (err->code == COBBLE_OVERLOADED) retry_within_budget(routed, fanout, attempt);
    advance(routed, fanout, true);
}

static void routed_work(struct cobble_transport *transport, int wait_ms) {
    cobble_channels_work(&routed_of(transport)->channels, wait_ms);
}

static void routed_rest(struct cobble_transport *transport) {
    cobble_channels_rest(&routed_of(transport)->channels);
}

/* Timers */

struct tick {
    struct routed *routed;
    uint64_t now;
};

static void hedge_if_due(void *context, struct cobble_attempt *attempt) {
    struct routed *routed = ((struct tick *)context)->routed;
    uint64_t now = ((struct tick *)context)->now;
    if (!attempt->fanout || !attempt->fanout->table) return;

    struct cobble_error ignored;
    if (now >= attempt->rescue_at) {
        attempt->hedge_at = attempt->rescue_at = COBBLE_NEVER;
        dispatch(routed, attempt->fanout, attempt, RESCUE, &ignored);
    } else if (now >= attempt->hedge_at && cobble_may_hedge(routed->policy)) {
        attempt->hedge_at = COBBLE_NEVER;
        dispatch(routed, attempt->fanout, attempt, HEDGE, &ignored);
    } else if (now >= attempt->hedge_at) {
        attempt->hedge_at = now + (now - attempt->sent_at);
    }
    cobble_calls_wake_by(routed->calls, cobble_min(attempt->hedge_at, attempt->rescue_at));
}

static void routed_tick(struct cobble_transport *transport, uint64_t now) {
    struct routed *routed = routed_of(transport);
    cobble_channels_tick(&routed->channels, now);
    cobble_channels_visit(&routed->channels, hedge_if_due, &(struct tick){routed, now});

    for (struct cobble_call *call = TAILQ_FIRST(&routed->calls->active), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->fanout && call->fanout->wake_at <= now)
            begin_round(routed, call->fanout, now);
        else if (call->fanout)
            cobble_calls_wake_by(routed->calls, call->fanout->wake_at);
    }
}

static void routed_give_up(struct cobble_transport *transport, struct cobble_call *call) {
    if (!call->fanout) return;
    cobble_fanout_reject_old_versions(call->fanout);
    cobble_fanout_deliver(call->fanout);
    detach(routed_of(transport), call->fanout);
}

static void routed_close(struct cobble_transport *transport) {
    struct routed *routed = routed_of(transport);
    cobble_channels_close(&routed->channels);
    cobble_map_release(routed->map);
    cobble_buffer_free(&routed->scratch);
    free(routed);
}

int cobble_routed_open(struct cobble_atlas *atlas, struct cobble_calls *calls, int epoll_fd,
                       struct cobble_transport **transport, struct cobble_error *err) {
    struct routed *routed = malloc(sizeof *routed);
    if (!routed) return cobble_fail_memory(err);
    *routed = (struct routed){
        .transport = {routed_start, routed_work, routed_give_up, routed_close, routed_tick,
                      routed_rest},
        .calls = calls,
        .atlas = atlas,
        .policy = cobble_atlas_policy(atlas),
        .channels = {calls, cobble_atlas_policy(atlas), attempt_answered, attempt_failed},
    };
    int rc = cobble_channels_open(&routed->channels, epoll_fd, err);
    if (rc)
        routed_close(&routed->transport);
    else
        *transport = &routed->transport;
    return rc;
}
