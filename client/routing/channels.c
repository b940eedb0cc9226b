#include "client/routing/channels.h"

#include "client/link.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define SILENCE_POLL (100 * COBBLE_NS_PER_MS)

TAILQ_HEAD(attempt_list, cobble_attempt);

struct channel {
    struct cobble_channels *channels;
    struct cobble_peer *peer;
    struct attempt_list attempts;
    struct cobble_error failure; /* Set by a failed send, to be acted on at the next tick. */
    uint64_t unwatched_since;    /* COBBLE_NEVER, unless the queue has rested since it looked. */
    struct cobble_link link;
};

static size_t channel_count(const struct cobble_channels *channels) {
    return channels->by_peer.size / sizeof(void *);
}

static struct channel **slot_at(const struct cobble_channels *channels, size_t number) {
    return (struct channel **)(void *)channels->by_peer.data + number;
}

/* The caller frees it. */
static void unlink_attempt(struct channel *channel, struct cobble_attempt *attempt) {
    TAILQ_REMOVE(&channel->attempts, attempt, link);
    channel->channels->attempt_count--;
    if (!attempt->is_left_over) channel->peer->outstanding--;
}

/* Resting */

static void rest_channel(struct channel *channel, uint64_t now) {
    struct cobble_attempt *attempt;
    TAILQ_FOREACH (attempt, &channel->attempts, link) {
        if (!attempt->is_left_over) channel->peer->outstanding--;
        attempt->is_left_over = true;
    }
    if (!(attempt = TAILQ_FIRST(&channel->attempts))) return;
    channel->unwatched_since = cobble_min(channel->unwatched_since, now);

    /* The reply will not say how slow the node was, but a queue that is polled can see how long it
     * stays silent. */
    uint64_t waited = now - cobble_min(now, attempt->sent_at);
    cobble_calls_wake_by(channel->channels->calls, now + waited + COBBLE_NS_PER_MS);
}

void cobble_channels_rest(struct cobble_channels *channels) {
    if (!channels->attempt_count) return;
    uint64_t now = cobble_now(channels->calls->env);
    channels->has_rested = true;
    for (size_t c = 0; c < channel_count(channels); c++)
        if (*slot_at(channels, c)) rest_channel(*slot_at(channels, c), now);
}

/* A socket that is ready after a rest may have been so throughout: with a reply, or for the next
 * step of a handshake. */
static void excuse_rest(struct channel *channel) {
    if (channel->unwatched_since == COBBLE_NEVER) return;
    uint64_t rest = cobble_now(channel->link.env) - channel->unwatched_since;
    struct cobble_attempt *attempt;
    TAILQ_FOREACH (attempt, &channel->attempts, link)
        if (attempt->is_left_over) attempt->excused_ns += rest;
    channel->unwatched_since = COBBLE_NEVER;
}

/* On the sockets that were not ready, the silence was the node's own. */
static void end_rest(struct cobble_channels *channels) {
    channels->has_rested = false;
    for (size_t c = 0; c < channel_count(channels); c++)
        if (*slot_at(channels, c)) (*slot_at(channels, c))->unwatched_since = COBBLE_NEVER;
}

/* Receiving */

static void fail_attempt(struct channel *channel, struct cobble_attempt *attempt,
                         struct cobble_error err) {
    cobble_error_prepend(&err, "node %s", cobble_address_text(&channel->peer->address).text);
    unlink_attempt(channel, attempt);
    channel->channels->failed(channel->channels, attempt, &err);
    free(attempt);
}

static void lose_channel(struct channel *channel, struct cobble_error err) {
    /* An idle connection that closes says little: the node may have restarted long ago. */
    if (!TAILQ_EMPTY(&channel->attempts))
        cobble_note_failure(channel->peer, cobble_now(channel->link.env));
    cobble_link_close(&channel->link);
    channel->failure.code = COBBLE_OK;

    /* Failing one may add others, on a new connection. */
    uint64_t last_id = channel->channels->last_id;
    for (struct cobble_attempt *attempt = TAILQ_FIRST(&channel->attempts), *next;
         attempt && attempt->id <= last_id; attempt = next) {
        next = TAILQ_NEXT(attempt, link);
        fail_attempt(channel, attempt, err);
    }
}

static int take_answers(struct channel *channel, struct cobble_attempt *attempt,
                        struct cobble_call_chunk **chunk, size_t size, struct cobble_error *err) {
    struct cobble_answers answers;
    int rc = cobble_answers_decode((struct cobble_slice){(*chunk)->bytes, size}, &answers, err);
    if (rc) return rc;
    if (answers.first != attempt->answered || answers.count > attempt->count - attempt->answered)
        return cobble_fail(err, COBBLE_CORRUPT, "the answers do not fit the request");

    struct cobble_channels *channels = channel->channels;
    if (!attempt->answered && !attempt->excused_ns) {
        uint64_t latency = cobble_now(channel->link.env) - attempt->sent_at;
        cobble_note_latency(channels->policy, channel->peer, latency);
        cobble_note_spacing(channel->peer, latency / attempt->place);
    }
    bool whole = (attempt->answered += answers.count) == attempt->count;
    if (whole) unlink_attempt(channel, attempt);
    channels->answered(channels, attempt, answers, chunk, size);
    if (whole) free(attempt);
    return COBBLE_OK;
}

static int frame_received(struct cobble_link *link, struct cobble_frame frame,
                          struct cobble_call_chunk *chunk, struct cobble_error *err) {
    struct channel *channel = COBBLE_CONTAINER_OF(link, struct channel, link);
    struct cobble_attempt *attempt;
    TAILQ_FOREACH (attempt, &channel->attempts, link)
        if (attempt->id == frame.id) break;

    int rc = COBBLE_OK;
    if (frame.type == COBBLE_FRAME_ERROR) {
        cobble_error_decode((struct cobble_slice){chunk->bytes, frame.size}, err);
        if (err->code == COBBLE_OVERLOADED)
            cobble_note_overload(channel->peer,
                                 cobble_now(link->env) - (attempt ? attempt->excused_ns : 0));
        if (attempt) fail_attempt(channel, attempt, *err);
        if (frame.id == 0) rc = cobble_failure(err);
    } else if (frame.type != COBBLE_FRAME_ANSWERS) {
        rc = cobble_fail(err, COBBLE_CORRUPT, "received a frame of unknown type %u", frame.type);
    } else if (attempt) {
        rc = take_answers(channel, attempt, &chunk, frame.size, err);
    }
    free(chunk);
    return rc;
}

void cobble_channels_work(struct cobble_channels *channels, int wait_ms) {
    struct epoll_event events[32];
    int count = epoll_wait(channels->epoll_fd, events, COBBLE_COUNT_OF(events), wait_ms);
    for (int i = 0; i < count; i++) {
        struct channel *channel = COBBLE_CONTAINER_OF(events[i].data.ptr, struct channel, link);
        struct cobble_error err;
        bool may_wait = wait_ms != 0 && channels->attempt_count == 1;
        excuse_rest(channel);
        if (!channel->failure.code &&
            cobble_link_handle(&channel->link, events[i].events, may_wait, &err))
            lose_channel(channel, err);
        else if (events[i].events & EPOLLIN) /* Even a part of a large reply shows life. */
            cobble_forget_silence(channel->peer);
    }
    bool saw_all = count >= 0 && (size_t)count < COBBLE_COUNT_OF(events);
    if (channels->has_rested && saw_all) end_rest(channels);
}

/* Sending */

static struct channel *channel_to(struct cobble_channels *channels, struct cobble_peer *peer) {
    while (channel_count(channels) <= peer->number && !channels->by_peer.failed)
        cobble_buffer_append_le(&channels->by_peer, 0, sizeof(void *));
    if (channels->by_peer.failed) return NULL;

    struct channel **slot = slot_at(channels, peer->number);
    if (!*slot && (*slot = malloc(sizeof **slot))) {
        **slot = (struct channel){.channels = channels,
                                  .peer = peer,
                                  .unwatched_since = COBBLE_NEVER,
                                  .link = {.env = channels->calls->env,
                                           .credentials = channels->calls->credentials,
                                           .stream.fd = -1,
                                           .epoll_fd = channels->epoll_fd,
                                           .received = frame_received}};
        TAILQ_INIT(&(*slot)->attempts);
    }
    return *slot;
}

/* A blocking read holds a turn while it waits, so a hung node's could starve all others. */
static void give_way_if_hung(struct channel *channel, uint64_t now) {
    struct cobble_calls *calls = channel->channels->calls;
    const struct cobble_attempt *newest = TAILQ_LAST(&channel->attempts, attempt_list);
    if (!calls->turns || !newest || newest->is_left_over || channel->failure.code) return;
    cobble_calls_wake_by(calls, now + SILENCE_POLL);
    if (cobble_peer_is_not_worth_waiting_for(channel->peer, newest->place, now) &&
        cobble_calls_are_short_of_turns(calls))
        cobble_error_set(&channel->failure, COBBLE_UNAVAILABLE,
                         "it has stopped answering, and too many reads are waiting");
}

bool cobble_channels_send(struct cobble_channels *channels, struct cobble_peer *peer,
                          struct cobble_attempt *attempt, const struct cobble_request *request,
                          const struct cobble_ask *ask, struct cobble_id store) {
    struct channel *channel = channel_to(channels, peer);
    if (!channel) return false;
    attempt->id = ++channels->last_id;
    TAILQ_INSERT_TAIL(&channel->attempts, attempt, link);
    channels->attempt_count++;
    attempt->place = ++peer->outstanding;
    give_way_if_hung(channel, attempt->sent_at);

    struct cobble_buffer *frame = &channels->frame;
    if (frame->failed || frame->capacity > COBBLE_MIB) cobble_buffer_free(frame);
    frame->size = 0;

    struct cobble_error *err = &channel->failure;
    int rc = (int)err->code;
    if (!rc && !cobble_link_is_open(&channel->link))
        rc = cobble_link_connect(&channel->link, &peer->address, err);
    if (!rc) rc = cobble_get_held_encode(request, ask, store, attempt->id, frame, err);
    if (!rc) rc = cobble_link_send(&channel->link, cobble_buffer_slice(frame), err);
    if (rc) cobble_calls_wake_by(channels->calls, attempt->sent_at);
    return true;
}

/* All channels */

static void judge_silence(struct channel *channel, uint64_t now) {
    const struct cobble_attempt *oldest = TAILQ_FIRST(&channel->attempts);
    if (!oldest || channel->unwatched_since != COBBLE_NEVER) return;
    cobble_note_silence(channel->peer, now);
    now -= oldest->excused_ns;
    if (!oldest->answered && now > oldest->sent_at)
        cobble_note_waiting(channel->peer, now - oldest->sent_at);

    /* A live node answers by the deadline, if only to say that it is too late. */
    if (!channel->failure.code && now > oldest->deadline + COBBLE_NS_PER_SECOND)
        cobble_error_set(&channel->failure, COBBLE_UNAVAILABLE, "it has stopped answering");
}

static void tick_channel(struct channel *channel, uint64_t now) {
    judge_silence(channel, now);
    give_way_if_hung(channel, now);
    if (channel->failure.code) lose_channel(channel, channel->failure);
}

void cobble_channels_tick(struct cobble_channels *channels, uint64_t now) {
    for (size_t c = 0; c < channel_count(channels); c++)
        if (*slot_at(channels, c)) tick_channel(*slot_at(channels, c), now);
}

void cobble_channels_visit(struct cobble_channels *channels,
                           void (*visit)(void *context, struct cobble_attempt *attempt),
                           void *context) {
    for (size_t c = 0; c < channel_count(channels); c++) {
        struct channel *channel = *slot_at(channels, c);
        struct cobble_attempt *attempt;
        if (!channel) continue;
        TAILQ_FOREACH (attempt, &channel->attempts, link) visit(context, attempt);
    }
}

int cobble_channels_open(struct cobble_channels *channels, int epoll_fd, struct cobble_error *err) {
    struct epoll_event event = {.events = EPOLLIN};
    if ((channels->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (epoll_fd >= 0 && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, channels->epoll_fd, &event)))
        return cobble_fail_errno(err, "cannot create a queue");
    return COBBLE_OK;
}

void cobble_channels_close(struct cobble_channels *channels) {
    for (size_t c = 0; c < channel_count(channels); c++) {
        struct channel *channel = *slot_at(channels, c);
        if (!channel) continue;
        for (struct cobble_attempt *attempt = TAILQ_FIRST(&channel->attempts), *next; attempt;
             attempt = next) {
            next = TAILQ_NEXT(attempt, link);
            unlink_attempt(channel, attempt);
            free(attempt);
        }
        cobble_link_close(&channel->link);
        free(channel);
    }
    if (channels->epoll_fd >= 0) close(channels->epoll_fd);
    cobble_buffer_free(&channels->by_peer);
    cobble_buffer_free(&channels->frame);
}
