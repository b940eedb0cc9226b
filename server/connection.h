/* One client's socket and the exchanges on it. It belongs to one loop and never blocks. */
#ifndef COBBLE_SERVER_CONNECTION_H
#define COBBLE_SERVER_CONNECTION_H

#include "server/budget.h"
#include "server/exchange.h"
#include "server/guard.h"
#include "server/patience.h"

/* What the connections of all loops share. */
struct cobble_service {
    const struct cobble_env *env;
    struct cobble_log *log;
    struct cobble_guard *guard;
    struct cobble_store *store;       /* Or, for a router, */
    struct cobble_source *source;     /* the cluster. */
    struct cobble_bulletin *bulletin; /* For a node. */
    /* Separate, so that requests waiting for answers cannot leave no room for the answers. */
    struct cobble_budget requests, replies;
    atomic_size_t connections;
    _Atomic uint64_t starved_at; /* When some connection last found no room in a budget. */
};

static inline size_t cobble_share_for_requests(size_t buffer_bytes) {
    return buffer_bytes / 5;
}

static inline size_t cobble_share_for_replies(size_t buffer_bytes) {
    return buffer_bytes / 5 * 4;
}

#define COBBLE_MAX_STARTED 64 /* Requests of one connection at a time. */

TAILQ_HEAD(cobble_connection_list, cobble_connection);
TAILQ_HEAD(cobble_exchange_list, cobble_exchange);

/* What the connections of one loop share. */
struct cobble_lane {
    struct cobble_service *service;
    struct cobble_reader *reader; /* For a store, or */
    struct cobble_queue *queue;   /* for a source. */
    uint64_t now;
    struct cobble_connection_list all;
    struct cobble_connection_list ready;    /* Those that want a turn. */
    struct cobble_connection_list line;     /* Those that could start a request. */
    struct cobble_connection_list troubled; /* Those that are starved, stalled or backlogged. */
    struct cobble_connection_list put_off;  /* Those whose input triage has left unread. */

    size_t line_length;
    uint64_t triage_until;
    struct cobble_patience patience; /* With the line. */
    size_t keys_started;             /* In this round of the loop. */
    size_t opening_reads;            /* Of all its exchanges. */
};

static inline void cobble_lane_begin(struct cobble_lane *lane, struct cobble_service *service) {
    *lane = (struct cobble_lane){.service = service};
    TAILQ_INIT(&lane->all);
    TAILQ_INIT(&lane->ready);
    TAILQ_INIT(&lane->line);
    TAILQ_INIT(&lane->troubled);
    TAILQ_INIT(&lane->put_off);
}

/* Requests wait in the line, where they can be refused at no loss, and not behind the disk or each
 * other's later slices. The reads are enough to keep the disk's queue full. */
static inline bool cobble_lane_has_room(const struct cobble_lane *lane) {
    return lane->keys_started < 2048 && lane->opening_reads < 256;
}

struct cobble_connection {
    struct cobble_lane *lane;
    TAILQ_ENTRY(cobble_connection) in_all, in_ready, in_line, in_troubled, in_put_off;
    bool is_ready, is_in_line, is_troubled, is_put_off;

    struct cobble_stream stream; /* Once that is closed, this lives on until its disk reads end. */
    struct cobble_pass pass;
    bool is_stranger;        /* It needs a token, and has yet to show a good one. */
    bool readable, writable; /* Edge-triggered, so true until a call comes up short. */
    bool peer_has_finished;  /* An end of file follows whatever is left to read. */
    bool input_ended;
    bool stopping;        /* Take what has arrived, answer it and close. */
    bool starved;         /* Waiting for memory. */
    bool crowded;         /* Too much already waits for memory, or for its replies to leave. */
    bool lingering;       /* Done, but for replies that are still in its socket. */
    uint64_t last_active; /* When a byte last moved. */

    struct cobble_account requests, replies;
    size_t exchange_count, queued_count;
    struct cobble_exchange *receiving;
    size_t received;
    /* The others are with the disk or the cluster. */
    struct cobble_exchange_list queued, waiting, sending;
    struct cobble_patience patience; /* With waits that are not for the line. */
    uint64_t unread_since;           /* COBBLE_NEVER if it has taken in all that has come. */
    uint64_t heard_at;               /* When input last came, if it is put off. */
    uint64_t paused_ns;              /* For which its client has taken no replies. */

    size_t staged;
    uint8_t staging[4096];
};

/* Takes over `fd`. NULL if memory has run out. */
struct cobble_connection *cobble_connection_new(struct cobble_lane *lane, int fd);

static inline bool cobble_connection_is_open(const struct cobble_connection *connection) {
    return connection->stream.fd >= 0;
}

static inline void cobble_connection_starve(struct cobble_connection *connection) {
    connection->starved = true;
    connection->lane->service->starved_at = connection->lane->now;
}

static inline void cobble_connection_refuse(struct cobble_connection *connection,
                                            struct cobble_exchange *exchange,
                                            const struct cobble_error *err) {
    cobble_exchange_refuse(exchange, err);
    TAILQ_INSERT_TAIL(&connection->sending, exchange, link);
}

/* Frees an exchange that is in no list. */
void cobble_connection_drop(struct cobble_connection *connection, struct cobble_exchange *exchange);

void cobble_connection_wake(struct cobble_connection *connection);

/* Drops its work. The next turn after its disk reads have ended frees it. */
void cobble_connection_close(struct cobble_connection *connection);

/* Does a bounded amount of work, but starts no request. It may free the connection. */
void cobble_connection_turn(struct cobble_connection *connection);

static inline void cobble_connection_end_put_off(struct cobble_connection *connection) {
    if (connection->is_put_off) TAILQ_REMOVE(&connection->lane->put_off, connection, in_put_off);
    connection->is_put_off = false;
}

/* Reads the input of one that was put off. If a request can start, refusals wait for its reply. */
void cobble_connection_take_in(struct cobble_connection *connection);

/* For the first in the line: starts some of its requests, and sends it to the back. */
void cobble_connection_serve(struct cobble_connection *connection);

/* The clock by which its requests wait. It stops while the client takes no replies, as that wait is
 * no sign of overload. */
static inline uint64_t cobble_connection_clock(const struct cobble_connection *connection) {
    return connection->lane->now - connection->paused_ns;
}

static inline uint64_t cobble_connection_waited(const struct cobble_connection *connection,
                                                const struct cobble_exchange *exchange) {
    uint64_t now = cobble_connection_clock(connection);
    return now - cobble_min(now, exchange->queued_at);
}

/* Stops that clock for the last `interval`, if only the client held things up. */
void cobble_connection_allow_for_pause(struct cobble_connection *connection, uint64_t interval);

/* True if its oldest queued request has waited too long. Its next turn refuses that. */
static inline bool cobble_connection_is_overdue(const struct cobble_connection *connection) {
    const struct cobble_exchange *oldest = TAILQ_FIRST(&connection->queued);
    if (!oldest) return false;
    const struct cobble_lane *lane = connection->lane;
    return cobble_patience_is_spent(connection->is_in_line ? lane->patience : connection->patience,
                                    cobble_connection_waited(connection, oldest),
                                    oldest->query.get.timeout_ms, lane->now);
}

/* Tells a client, without TLS, why its socket is about to be closed. */
void cobble_send_last_error(int fd, const struct cobble_error *err);

/* True if it holds memory or a place that only its client can free, by sending or by reading. */
static inline bool cobble_connection_is_stalled(const struct cobble_connection *connection) {
    return connection->lingering || connection->is_stranger ||
           cobble_stream_is_greeting(&connection->stream) ||
           cobble_stream_is_in_debt(&connection->stream) ||
           (connection->receiving && !connection->readable) ||
           (!TAILQ_EMPTY(&connection->sending) && !connection->writable);
}

#endif
