/* An exchange goes round: receiving, queued, then waiting -> disk -> sending for each slice. */
#include "server/connection.h"

#include "base/metrics.h"
#include "server/intake.h"
#include "server/relay.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { STARTS_AT_A_TIME = 32, MOST_TAKING_TURNS = 8, MAX_PARTS = 1024 };
#define MAX_WINDOW (4 * COBBLE_MIB)
#define TRIAGE_AFTER_A_REFUSAL COBBLE_NS_PER_SECOND

struct cobble_connection *cobble_connection_new(struct cobble_lane *lane, int fd) {
    struct cobble_connection *connection = malloc(sizeof *connection);
    if (!connection) return NULL;
    *connection = (struct cobble_connection){
        .lane = lane,
        .stream.fd = fd,
        .is_stranger = cobble_guard_has_tokens(lane->service->guard),
        .last_active = lane->now,
        .unread_since = COBBLE_NEVER,
        .writable = true,
        .requests.budget = &lane->service->requests,
        .replies.budget = &lane->service->replies,
    };
    TAILQ_INIT(&connection->queued);
    TAILQ_INIT(&connection->waiting);
    TAILQ_INIT(&connection->sending);
    TAILQ_INSERT_TAIL(&lane->all, connection, in_all);
    struct cobble_error err;
    if (cobble_guard_secure(lane->service->guard, &connection->stream, &err))
        cobble_connection_close(connection);
    return connection;
}

void cobble_connection_wake(struct cobble_connection *connection) {
    if (!connection->is_ready) TAILQ_INSERT_TAIL(&connection->lane->ready, connection, in_ready);
    connection->is_ready = true;
}

void cobble_connection_close(struct cobble_connection *connection) {
    cobble_stream_close(&connection->stream);
    cobble_connection_wake(connection);
}

void cobble_send_last_error(int fd, const struct cobble_error *err) {
    uint8_t frame[COBBLE_MAX_ERROR_FRAME];
    send(fd, frame, cobble_error_encode(frame, 0, err), MSG_NOSIGNAL);
}

static void drop_slice(struct cobble_connection *connection, struct cobble_exchange *exchange) {
    cobble_account_give(&connection->replies, exchange->slice_footprint);
    cobble_exchange_drop_slice(exchange);
}

/* A read is counted here even if its client has left, as those are the slowest. */
void cobble_connection_drop(struct cobble_connection *connection,
                            struct cobble_exchange *exchange) {
    if (exchange->began)
        cobble_count_request(COBBLE_NATIVE_DOOR, exchange->refusal,
                             cobble_now(connection->lane->service->env) - exchange->began);
    drop_slice(connection, exchange);
    cobble_account_give(&connection->requests, cobble_exchange_footprint(exchange->frame));
    cobble_exchange_free(exchange);
    connection->exchange_count--;
}

static void slice_is_ready(struct cobble_connection *connection, struct cobble_exchange *exchange) {
    if (exchange->relay.not_before && !exchange->head.size) { /* It found no room for anything. */
        drop_slice(connection, exchange);
        TAILQ_INSERT_TAIL(&connection->waiting, exchange, link);
    } else {
        cobble_exchange_frame_slice(exchange);
        TAILQ_INSERT_TAIL(&connection->sending, exchange, link);
    }
}

static void slice_was_read(struct cobble_lookup_group *group) {
    struct cobble_exchange *exchange = COBBLE_CONTAINER_OF(group, struct cobble_exchange, group);
    exchange->connection->lane->opening_reads -= exchange->opening_reads;
    exchange->opening_reads = 0;
    slice_is_ready(exchange->connection, exchange);
    cobble_connection_wake(exchange->connection);
}

/* Reading */

static bool plan_for_role(const struct cobble_lane *lane, struct cobble_exchange *exchange,
                          size_t window) {
    if (exchange->frame.type == COBBLE_FRAME_GET_ROUTES)
        return cobble_exchange_plan_routes(exchange, lane->service->bulletin, lane->now);
    if (lane->queue) return cobble_relay_plan(exchange, lane->now, window);
    return cobble_exchange_plan(exchange, lane->now, window);
}

/* Returns false if the slice has to wait for memory. */
static bool plan_slice(struct cobble_connection *connection, struct cobble_exchange *exchange) {
    size_t share = cobble_min(MAX_WINDOW, cobble_fair_share(connection->replies.budget));
    size_t held = connection->replies.held;
    if (held && held >= share) return false;

    struct cobble_query before = exchange->query;
    if (plan_for_role(connection->lane, exchange, share - held) &&
        (!held || held + exchange->slice_footprint <= share) &&
        cobble_account_take(&connection->replies, exchange->slice_footprint))
        return true;

    cobble_exchange_drop_slice(exchange);
    exchange->query = before;
    if (!held) cobble_connection_starve(connection); /* Otherwise its own slices will make room. */
    return false;
}

/* A few long replies let another request take turns with them. Many would make them all late. */
static bool is_crowded(const struct cobble_connection *connection) {
    size_t count = 0;
    const struct cobble_exchange *exchange;
    TAILQ_FOREACH (exchange, &connection->waiting, link)
        if (!exchange->query.planned || ++count == MOST_TAKING_TURNS) return true;
    return false;
}

static void start_slices(struct cobble_connection *connection) {
    struct cobble_exchange *exchange;
    while ((exchange = TAILQ_FIRST(&connection->waiting)) && plan_slice(connection, exchange)) {
        TAILQ_REMOVE(&connection->waiting, exchange, link);
        struct cobble_lane *lane = connection->lane;
        exchange->group.finished = slice_was_read;
        if (lane->queue ? cobble_relay_start(exchange, lane->queue, &connection->replies, lane->now)
                        : cobble_reader_start(lane->reader, &exchange->group, exchange->lookups,
                                              exchange->lookup_count)) {
            slice_is_ready(connection, exchange);
        } else if (exchange->query.planned == exchange->lookup_count) { /* Its first slice. */
            exchange->opening_reads = exchange->group.unfinished;
            lane->opening_reads += exchange->opening_reads;
        }
    }
    connection->crowded = is_crowded(connection);
}

/* Queueing */

static struct cobble_exchange *dequeue(struct cobble_connection *connection) {
    struct cobble_exchange *exchange = TAILQ_FIRST(&connection->queued);
    TAILQ_REMOVE(&connection->queued, exchange, link);
    connection->queued_count--;
    return exchange;
}

/* A full socket with nothing on its way is waiting for the client, and not for the network. */
void cobble_connection_allow_for_pause(struct cobble_connection *connection, uint64_t interval) {
    struct tcp_info tcp;
    if (connection->queued_count && !connection->writable &&
        connection->last_active + interval <= connection->lane->now &&
        !getsockopt(connection->stream.fd, IPPROTO_TCP, TCP_INFO, &tcp, &(socklen_t){sizeof tcp}) &&
        !tcp.tcpi_unacked)
        connection->paused_ns += interval;
}

/* Refuses the requests that have waited too long. Only waits for the loop count against its
 * patience, so a client that is slow to read does not get others refused. */
static void shed_overdue(struct cobble_connection *connection) {
    static const struct cobble_error overloaded = {
        COBBLE_OVERLOADED, "the server is overloaded, and could not start this request in time"};
    struct cobble_lane *lane = connection->lane;
    while (cobble_connection_is_overdue(connection)) {
        struct cobble_exchange *exchange = dequeue(connection);
        uint64_t waited = cobble_connection_waited(connection, exchange);
        uint32_t timeout_ms = exchange->query.get.timeout_ms;
        cobble_patience_note_refusal(&connection->patience, waited, timeout_ms, lane->now);
        if (connection->is_in_line) {
            cobble_patience_note_refusal(&lane->patience, waited, timeout_ms, lane->now);
            lane->triage_until = lane->now + TRIAGE_AFTER_A_REFUSAL;
        }
        cobble_connection_refuse(connection, exchange, &overloaded);
    }
}

static bool could_start(const struct cobble_connection *connection) {
    return connection->queued_count && !connection->crowded &&
           connection->exchange_count - connection->queued_count < COBBLE_MAX_STARTED;
}

static void start_oldest(struct cobble_connection *connection) {
    struct cobble_exchange *exchange = dequeue(connection);
    struct cobble_store *store = connection->lane->service->store;
    struct cobble_error err;
    connection->lane->keys_started += exchange->query.get.key_count;
    if (store && cobble_exchange_open(exchange, store, &err)) {
        cobble_connection_refuse(connection, exchange, &err);
    } else {
        TAILQ_INSERT_TAIL(&connection->waiting, exchange, link);
        start_slices(connection);
    }
}

/* Sending */

static void account_for_sent(struct cobble_connection *connection, size_t sent) {
    while (sent > 0) {
        struct cobble_exchange *exchange = TAILQ_FIRST(&connection->sending);
        size_t part = cobble_min(sent, exchange->slice_size - exchange->slice_sent);
        sent -= part;
        if ((exchange->slice_sent += part) < exchange->slice_size) break;

        TAILQ_REMOVE(&connection->sending, exchange, link);
        if (cobble_query_keys_left(&exchange->query)) {
            drop_slice(connection, exchange);
            TAILQ_INSERT_TAIL(&connection->waiting, exchange, link);
        } else {
            cobble_connection_drop(connection, exchange);
        }
    }
}

static void send_slices(struct cobble_connection *connection) {
    struct iovec parts[MAX_PARTS];
    size_t count = 0;
    for (struct cobble_exchange *exchange = TAILQ_FIRST(&connection->sending);
         exchange && count < MAX_PARTS; exchange = TAILQ_NEXT(exchange, link))
        count += cobble_exchange_gather(exchange, parts + count, MAX_PARTS - count);
    if (!count && !cobble_stream_is_in_debt(&connection->stream)) return;

    ssize_t sent = cobble_stream_send(&connection->stream, parts, count);
    if (sent < 0) {
        connection->writable = false;
        if (errno != EAGAIN) cobble_connection_close(connection);
        return;
    }
    connection->last_active = connection->lane->now;
    account_for_sent(connection, (size_t)sent);

    /* What was sent may have made room for anything that was waiting. */
    if (cobble_stream_is_greeting(&connection->stream)) return;
    if (!TAILQ_EMPTY(&connection->sending) || !TAILQ_EMPTY(&connection->waiting) ||
        connection->staged)
        cobble_connection_wake(connection);
}

/* Taking turns */

static void drop_all(struct cobble_connection *connection, struct cobble_exchange_list *list) {
    for (struct cobble_exchange *exchange = TAILQ_FIRST(list), *next; exchange; exchange = next) {
        next = TAILQ_NEXT(exchange, link);
        cobble_connection_drop(connection, exchange);
    }
    TAILQ_INIT(list);
}

static void set_troubled(struct cobble_connection *connection, bool troubled) {
    struct cobble_connection_list *list = &connection->lane->troubled;
    if (troubled && !connection->is_troubled) TAILQ_INSERT_TAIL(list, connection, in_troubled);
    if (!troubled && connection->is_troubled) TAILQ_REMOVE(list, connection, in_troubled);
    connection->is_troubled = troubled;
}

static void set_in_line(struct cobble_connection *connection, bool in_line) {
    struct cobble_lane *lane = connection->lane;
    if (in_line == connection->is_in_line) return;
    connection->is_in_line = in_line;
    if (in_line) {
        TAILQ_INSERT_TAIL(&lane->line, connection, in_line);
        lane->line_length++;
    } else {
        TAILQ_REMOVE(&lane->line, connection, in_line);
        lane->line_length--;
    }
}

static void wind_down(struct cobble_connection *connection) {
    if (connection->receiving) cobble_connection_drop(connection, connection->receiving);
    connection->receiving = NULL;
    drop_all(connection, &connection->queued);
    drop_all(connection, &connection->waiting);
    drop_all(connection, &connection->sending);
    set_in_line(connection, false);
    set_troubled(connection, false);
    cobble_connection_end_put_off(connection);
    if (connection->exchange_count) return;

    TAILQ_REMOVE(&connection->lane->all, connection, in_all);
    connection->lane->service->connections--;
    free(connection);
}

/* Closing a socket that has unread input, then or later, resets it and destroys the replies that
 * it still holds. So they are given time to reach the client. */
static void close_once_delivered(struct cobble_connection *connection) {
    int undelivered = 0;
    ioctl(connection->stream.fd, SIOCOUTQ, &undelivered);
    connection->lingering = undelivered > 0;
    if (connection->lingering)
        shutdown(connection->stream.fd, SHUT_WR);
    else
        cobble_connection_close(connection);
}

static void send_and_settle(struct cobble_connection *connection) {
    if (cobble_connection_is_open(connection) && connection->writable) send_slices(connection);
    if (cobble_connection_is_open(connection) && connection->input_ended &&
        !connection->exchange_count && !cobble_stream_is_in_debt(&connection->stream))
        close_once_delivered(connection);
    set_in_line(connection, cobble_connection_is_open(connection) && could_start(connection));
    set_troubled(connection, connection->starved || connection->queued_count ||
                                 cobble_connection_is_stalled(connection));
}

void cobble_connection_turn(struct cobble_connection *connection) {
    if (!cobble_connection_is_open(connection)) {
        wind_down(connection);
        return;
    }
    connection->starved = false;
    shed_overdue(connection);
    if (!connection->is_put_off) cobble_intake_receive(connection);
    shed_overdue(connection); /* Some may have been overdue in the socket. */
    if (cobble_connection_is_open(connection)) start_slices(connection);
    send_and_settle(connection);
}

void cobble_connection_take_in(struct cobble_connection *connection) {
    cobble_connection_end_put_off(connection);
    if (!cobble_connection_is_open(connection)) return;
    size_t had = connection->queued_count;
    cobble_intake_receive(connection);

    /* The request that ends the input came with the last of it. */
    if (connection->queued_count > had && connection->unread_since == COBBLE_NEVER)
        TAILQ_LAST(&connection->queued, cobble_exchange_list)->queued_at =
            connection->heard_at - connection->paused_ns;

    set_in_line(connection, could_start(connection)); /* The wait was for the loop. */
    shed_overdue(connection);
    if (cobble_connection_is_open(connection) && could_start(connection))
        set_troubled(connection, true);
    else
        cobble_connection_wake(connection);
}

void cobble_connection_serve(struct cobble_connection *connection) {
    size_t started = connection->exchange_count - connection->queued_count;
    size_t room = cobble_min(COBBLE_MAX_STARTED - started, STARTS_AT_A_TIME);
    shed_overdue(connection);
    for (; room && connection->queued_count && !connection->crowded &&
           cobble_lane_has_room(connection->lane);
         room--) {
        start_oldest(connection);
        shed_overdue(connection);
    }
    if (connection->readable) cobble_connection_wake(connection);
    set_in_line(connection, false);
    send_and_settle(connection);
}
