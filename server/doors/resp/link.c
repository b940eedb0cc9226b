#include "server/doors/resp/link.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

enum {
    WORTH_LENDING = 2048,
    LOOK_MS = 250,
    STALL_WHEN_PRESSED_MS = 2000, /* For a client that does not read, once memory is short. */
};

struct cobble_resp_piece {
    STAILQ_ENTRY(cobble_resp_piece) next;
    size_t size;
    uint8_t bytes[];
};

void cobble_resp_link_open(struct cobble_resp_link *link, struct cobble_doorway *doorway,
                           struct cobble_stream *stream) {
    memset(link, 0, offsetof(struct cobble_resp_link, parts)); /* Untouched pages cost nothing. */
    link->doorway = doorway;
    link->stream = stream;
    link->visit = cobble_visit_begin(doorway->desk, COBBLE_RESP_DOOR);
    link->version = 2;
    link->admit_by = link->stop_by = COBBLE_NEVER;
    STAILQ_INIT(&link->backlog);
}

/* Checked on every turn, since a client that is never idle would meet no timeout. */
static bool has_time(struct cobble_resp_link *link, uint64_t now) {
    if (now >= link->next_look && link->stop_by == COBBLE_NEVER) {
        link->next_look = now + LOOK_MS * COBBLE_NS_PER_MS;
        if (cobble_wait_readable(link->doorway->acceptor.stop_fd, 0))
            link->stop_by = now + COBBLE_STOP_GRACE_MS * COBBLE_NS_PER_MS;
    }
    return now < cobble_min(link->admit_by, link->stop_by);
}

bool cobble_resp_has_time(struct cobble_resp_link *link) {
    return has_time(link, cobble_now(link->visit.desk->env));
}

/* Sending */

static size_t cost_of_piece(size_t size) {
    return 2 * sizeof(struct cobble_resp_piece) + size; /* With what malloc() adds. */
}

enum intake { TOOK_SOME, NONE_CAME, NO_ROOM };

static enum intake add_to_backlog(struct cobble_resp_link *link) {
    struct cobble_account *account = &link->visit.account;
    struct cobble_error ignored;
    if (link->ended) return NONE_CAME;
    if (link->admit_by != COBBLE_NEVER ||
        cobble_visit_afford(&link->visit, cost_of_piece(COBBLE_RESP_PIECE), &ignored))
        return NO_ROOM;

    uint8_t bytes[COBBLE_RESP_PIECE];
    ssize_t got = cobble_stream_receive(link->stream, bytes, sizeof bytes);
    bool is_waiting = got < 0 && errno == EAGAIN;
    struct cobble_resp_piece *piece = got > 0 ? malloc(sizeof *piece + (size_t)got) : NULL;
    cobble_account_give(account, cost_of_piece(COBBLE_RESP_PIECE) -
                                     (piece ? cost_of_piece((size_t)got) : 0));
    link->ended = !piece && !is_waiting;
    if (!piece) return NONE_CAME;
    piece->size = (size_t)got;
    memcpy(piece->bytes, bytes, piece->size);
    STAILQ_INSERT_TAIL(&link->backlog, piece, next);
    return TOOK_SOME;
}

/* `*moved` is when a byte last went either way. False if the client is to be dropped. */
static bool await_room(struct cobble_resp_link *link, uint64_t *moved) {
    const struct cobble_desk *desk = link->visit.desk;
    uint64_t now = cobble_now(desk->env);
    enum intake intake = add_to_backlog(link);
    if (intake == TOOK_SOME || *moved == COBBLE_NEVER) *moved = now;

    bool pressed = intake == NO_ROOM || cobble_budget_free(&desk->budget) < desk->budget_bytes / 4;
    uint64_t patience_ms = pressed ? STALL_WHEN_PRESSED_MS : COBBLE_STALL_MS;
    if (!has_time(link, now) || now - *moved > patience_ms * COBBLE_NS_PER_MS) return false;
    short events = intake == NO_ROOM || link->ended ? POLLOUT : POLLOUT | POLLIN;
    if (intake != TOOK_SOME) poll(&(struct pollfd){link->stream->fd, events, 0}, 1, LOOK_MS);
    return true;
}

static void flush(struct cobble_resp_link *link) {
    struct iovec *parts = link->parts;
    size_t count = link->part_count;
    uint64_t moved = COBBLE_NEVER;
    while (!link->broken && (count || cobble_stream_is_in_debt(link->stream))) {
        ssize_t sent = cobble_stream_send(link->stream, parts, count);
        if (sent < 0) {
            link->broken = errno != EAGAIN || !await_room(link, &moved);
            continue;
        }
        /* TLS that has failed, or is in the middle of a message of its own, takes nothing. */
        link->broken = count && cobble_stream_is_greeting(link->stream);
        moved = COBBLE_NEVER;
        cobble_parts_advance(&parts, &count, (size_t)sent);
    }
    link->part_count = link->output_size = 0;
    link->borrows = false;
}

void cobble_resp_put(struct cobble_resp_link *link, struct cobble_slice bytes) {
    for (struct cobble_cursor rest = cobble_cursor_over(bytes); rest.left;) {
        if (link->output_size == sizeof link->output || link->part_count == COBBLE_RESP_PARTS)
            flush(link);
        uint8_t *to = link->output + link->output_size;
        struct iovec *last = link->part_count ? &link->parts[link->part_count - 1] : NULL;
        if (!last || (uint8_t *)last->iov_base + last->iov_len != to)
            *(last = &link->parts[link->part_count++]) = (struct iovec){to, 0};

        size_t size = cobble_min(rest.left, sizeof link->output - link->output_size);
        cobble_slice_copy(to, cobble_take(&rest, size));
        last->iov_len += size;
        link->output_size += size;
    }
}

void cobble_resp_lend(struct cobble_resp_link *link, struct cobble_slice bytes) {
    if (bytes.size < WORTH_LENDING) {
        cobble_resp_put(link, bytes);
        return;
    }
    if (link->part_count == COBBLE_RESP_PARTS) flush(link);
    link->parts[link->part_count++] = (struct iovec){(void *)bytes.data, bytes.size};
    link->borrows = true;
}

void cobble_resp_reclaim(struct cobble_resp_link *link) {
    if (link->borrows) flush(link);
}

/* Receiving */

static size_t take_from_backlog(struct cobble_resp_link *link) {
    struct cobble_resp_piece *piece = STAILQ_FIRST(&link->backlog);
    size_t size = piece->size;
    STAILQ_REMOVE_HEAD(&link->backlog, next);
    memcpy(link->input, piece->bytes, size);
    free(piece);
    cobble_account_give(&link->visit.account, cost_of_piece(size));
    return size;
}

struct cobble_slice cobble_resp_receive(struct cobble_resp_link *link) {
    struct cobble_slice got = {link->input, 0};
    if (STAILQ_EMPTY(&link->backlog)) flush(link);
    uint64_t now = cobble_now(link->visit.desk->env);
    if (link->broken || !has_time(link, now)) return got;
    if (!STAILQ_EMPTY(&link->backlog))
        got.size = take_from_backlog(link);
    else if (!link->ended)
        got.size = cobble_doorway_read(link->doorway, link->stream, link->input, sizeof link->input,
                                       cobble_wait_ms(now, link->admit_by));
    return got;
}

void cobble_resp_link_close(struct cobble_resp_link *link) {
    flush(link);
    while (!STAILQ_EMPTY(&link->backlog)) take_from_backlog(link);
    cobble_visit_settle(&link->visit, 0);
}
