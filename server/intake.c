#include "server/intake.h"

#include <errno.h>

static bool may_take_more(const struct cobble_connection *connection) {
    return connection->exchange_count < COBBLE_MAX_STARTED ||
           (connection->writable &&
            connection->requests.held < cobble_fair_share(connection->requests.budget));
}

/* NULL if there is no room for it now. */
static struct cobble_exchange *admit(struct cobble_connection *connection,
                                     struct cobble_frame frame) {
    size_t footprint = cobble_exchange_footprint(frame);
    struct cobble_exchange *exchange = NULL;
    if (cobble_account_take(&connection->requests, footprint) &&
        !(exchange = cobble_exchange_new(frame)))
        cobble_account_give(&connection->requests, footprint);
    if (!exchange) {
        if (!connection->exchange_count)
            cobble_connection_starve(connection); /* Otherwise its own will make room. */
        return NULL;
    }
    exchange->connection = connection;
    connection->exchange_count++;
    return exchange;
}

static int begin(const struct cobble_connection *connection, struct cobble_exchange *exchange,
                 struct cobble_error *err) {
    const struct cobble_service *service = connection->lane->service;
    exchange->began = connection->lane->now;
    exchange->queued_at = cobble_min(cobble_connection_clock(connection), connection->unread_since);
    int rc = cobble_exchange_decode(exchange, service->bulletin, connection->lane->now, err);
    if (rc) return rc;
    return cobble_guard_let_read(service->guard, &connection->pass, exchange->query.get.table, err);
}

static void begin_if_whole(struct cobble_connection *connection) {
    struct cobble_exchange *exchange = connection->receiving;
    if (connection->received < exchange->frame.size) return;
    connection->receiving = NULL;

    struct cobble_error err;
    if (exchange->frame.type == COBBLE_FRAME_GET_ROUTES && connection->lane->service->bulletin) {
        TAILQ_INSERT_TAIL(&connection->waiting, exchange, link);
    } else if (begin(connection, exchange, &err)) {
        cobble_connection_refuse(connection, exchange, &err);
    } else {
        TAILQ_INSERT_TAIL(&connection->queued, exchange, link);
        connection->queued_count++;
    }
}

/* Refuses reply frames, which may be too large ever to be admitted, and any request from a client
 * without a good token, before memory is taken for it. */
static int decode_request_header(const struct cobble_connection *connection, const uint8_t *header,
                                 struct cobble_frame *frame, struct cobble_error *err) {
    int rc = cobble_frame_decode(header, frame, err);
    if (rc || frame->type == COBBLE_FRAME_TOKEN) return rc;
    if (frame->type < COBBLE_FRAME_ERROR)
        return cobble_guard_admit(connection->lane->service->guard, &connection->pass, err);
    return cobble_fail(err, COBBLE_INVALID, "a frame of type %u is a reply, not a request",
                       frame->type);
}

/* Returns false until all of it has come. */
static bool take_token(struct cobble_connection *connection, struct cobble_cursor *staged,
                       size_t size) {
    if (staged->left < COBBLE_FRAME_HEADER + size) return false;
    cobble_take(staged, COBBLE_FRAME_HEADER);
    connection->pass = cobble_pass_of(cobble_take(staged, size));
    struct cobble_error err;
    connection->is_stranger =
        cobble_guard_admit(connection->lane->service->guard, &connection->pass, &err);
    return true;
}

static void take_body(struct cobble_connection *connection, struct cobble_cursor *staged) {
    struct cobble_exchange *exchange = connection->receiving;
    size_t size = cobble_min(staged->left, exchange->frame.size - connection->received);
    cobble_slice_copy(exchange->body + connection->received, cobble_take(staged, size));
    connection->received += size;
    begin_if_whole(connection);
}

/* Turns staged bytes into exchanges. Returns false if one has to wait. */
static bool unstage(struct cobble_connection *connection) {
    struct cobble_cursor staged = {connection->staging, connection->staged, false};
    bool awaits_token = false;
    if (connection->receiving) take_body(connection, &staged);
    while (!awaits_token && staged.left >= COBBLE_FRAME_HEADER && may_take_more(connection)) {
        struct cobble_error err;
        struct cobble_frame frame;
        bool is_bad = decode_request_header(connection, staged.next, &frame, &err) != COBBLE_OK;
        if (!is_bad && frame.type == COBBLE_FRAME_TOKEN) {
            awaits_token = !take_token(connection, &staged, frame.size);
            continue;
        }
        struct cobble_exchange *exchange =
            admit(connection, is_bad ? (struct cobble_frame){0} : frame);
        if (!exchange) break;
        if (is_bad) { /* Nothing after it can be trusted to be a frame. */
            exchange->began = connection->lane->now;
            cobble_connection_refuse(connection, exchange, &err);
            connection->input_ended = true;
            return false;
        }
        cobble_take(&staged, COBBLE_FRAME_HEADER);
        connection->receiving = exchange;
        connection->received = 0;
        take_body(connection, &staged);
    }
    memmove(connection->staging, staged.next, staged.left);
    connection->staged = staged.left;
    return awaits_token || staged.left < COBBLE_FRAME_HEADER;
}

/* Reading and refusing a trickle of requests one by one would take more system calls than serving
 * them. So while a few wait in the line, the next gather in the socket. A flood must not: it would
 * back up into the client, out of sight. */
static bool lets_more_gather(const struct cobble_connection *connection) {
    return connection->is_in_line && connection->queued_count &&
           connection->requests.held < 32 * COBBLE_KIB;
}

void cobble_intake_receive(struct cobble_connection *connection) {
    bool lets_gather = connection->readable && lets_more_gather(connection);
    while (!lets_gather && cobble_connection_is_open(connection) && !connection->input_ended &&
           unstage(connection)) {
        struct cobble_exchange *exchange = connection->receiving;
        if (!connection->readable) {
            connection->input_ended = connection->stopping && !exchange;
            connection->unread_since = COBBLE_NEVER;
            return;
        }
        /* The short end of a body is staged, so that the same call brings the next requests. */
        bool is_direct =
            exchange && exchange->frame.size - connection->received >= sizeof connection->staging;
        size_t *have = is_direct ? &connection->received : &connection->staged;
        size_t room = (is_direct ? exchange->frame.size : sizeof connection->staging) - *have;
        ssize_t got = cobble_stream_receive(
            &connection->stream, (is_direct ? exchange->body : connection->staging) + *have, room);
        if (got > 0) {
            *have += (size_t)got;
            connection->last_active = connection->lane->now;
            connection->readable =
                (size_t)got == room || connection->peer_has_finished || connection->stream.tls;
        } else if (got == 0) {
            connection->input_ended = true;
            if (exchange) cobble_connection_drop(connection, exchange);
            connection->receiving = NULL;
        } else if (errno == EAGAIN) {
            connection->readable = false;
        } else {
            struct cobble_error err = {COBBLE_DENIED, "this server needs TLS; write cobbles://"};
            if (cobble_stream_peer_is_plain(&connection->stream))
                cobble_send_last_error(connection->stream.fd, &err);
            cobble_connection_close(connection);
        }
    }
    connection->unread_since =
        cobble_min(connection->unread_since, cobble_connection_clock(connection));
}
