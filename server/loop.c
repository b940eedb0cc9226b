#include "server/loop.h"

#include "base/thread.h"
#include "client/source.h"
#include "server/relay.h"
#include "server/triage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define TICK_MS 10
#define TICK (TICK_MS * COBBLE_NS_PER_MS)
#define STALL_LIMIT (60 * COBBLE_NS_PER_SECOND)
#define STALL_LIMIT_WHILE_OTHERS_STARVE COBBLE_NS_PER_SECOND
#define STOP_GRACE (5 * COBBLE_NS_PER_SECOND)
#define TIME_FOR_THE_LINE COBBLE_NS_PER_MS

/* Enough that requests do not age unseen in the kernel's list. */
enum { MAX_EVENTS = 1024 };

struct cobble_loop {
    struct cobble_lane lane;
    pthread_t thread;
    int epoll_fd;
    int disk_fd;     /* Signalled by each finished read. */
    int arrivals[2]; /* A pipe of accepted sockets. Closing it is the order to stop. */
    uint64_t next_tick;
    uint64_t stop_at;
};

static int watch(const struct cobble_loop *loop, int fd, uint32_t events, void *owner) {
    struct epoll_event event = {.events = events, .data.ptr = owner};
    return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static void add_connection(struct cobble_loop *loop, int fd) {
    struct cobble_connection *connection = cobble_connection_new(&loop->lane, fd);
    if (!connection) {
        close(fd);
        loop->lane.service->connections--;
    } else if (cobble_connection_is_open(connection) &&
               watch(loop, fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, connection)) {
        cobble_connection_close(connection);
    }
}

static void begin_stopping(struct cobble_loop *loop) {
    loop->stop_at = loop->lane.now + STOP_GRACE;
    struct cobble_connection *connection;
    TAILQ_FOREACH (connection, &loop->lane.all, in_all) {
        connection->stopping = connection->readable = true;
        cobble_connection_wake(connection);
    }
}

static void take_arrivals(struct cobble_loop *loop) {
    int fd;
    ssize_t got;
    while ((got = read(loop->arrivals[0], &fd, sizeof fd)) > 0) add_connection(loop, fd);
    if (got == 0 && loop->stop_at == COBBLE_NEVER) begin_stopping(loop);
}

static void handle_socket(struct cobble_connection *connection, uint32_t events) {
    /* An event has the bits of all that the socket is ready for, new or not. */
    bool is_only_input = events == (connection->writable ? EPOLLIN | EPOLLOUT : EPOLLIN);
    if (events & EPOLLIN) connection->readable = true;
    if (events & EPOLLOUT) connection->writable = true;
    if (events & EPOLLRDHUP) connection->peer_has_finished = true;
    if (events & (EPOLLERR | EPOLLHUP)) cobble_connection_close(connection);
    if (is_only_input && cobble_triage_is_on(connection->lane))
        cobble_triage_put_off(connection);
    else
        cobble_connection_wake(connection);
}

static void handle_event(struct cobble_loop *loop, struct epoll_event event) {
    if (event.data.ptr == &loop->disk_fd) {
        /* Edge-triggered, so its count need never be read back. */
        cobble_reader_collect(loop->lane.reader, 0);
    } else if (event.data.ptr == &loop->lane.queue) {
        cobble_relay_collect(loop->lane.queue, loop->lane.now);
    } else if (event.data.ptr == loop->arrivals) {
        take_arrivals(loop);
    } else {
        handle_socket(event.data.ptr, event.events);
    }
}

/* Gives the starved, the lingering and the overdue a turn, and takes memory back from clients that
 * have stopped. */
static void tick(struct cobble_loop *loop) {
    struct cobble_lane *lane = &loop->lane;
    bool others_starve = lane->service->starved_at + 10 * TICK > lane->now;
    uint64_t limit = others_starve ? STALL_LIMIT_WHILE_OTHERS_STARVE : STALL_LIMIT;
    /* A tick that is late shows that the loop was busy, which is no client's doing. */
    uint64_t interval = TICK + cobble_min(lane->now - loop->next_tick, TICK);
    size_t closed = 0;

    struct cobble_connection *connection;
    TAILQ_FOREACH (connection, &lane->troubled, in_troubled) {
        cobble_connection_allow_for_pause(connection, interval);
        if (connection->starved || connection->lingering ||
            cobble_connection_is_overdue(connection))
            cobble_connection_wake(connection);
        if (cobble_connection_is_stalled(connection) &&
            connection->last_active + limit < lane->now) {
            cobble_connection_close(connection);
            closed++;
        }
    }
    if (closed)
        cobble_log(lane->service->log, "closed %zu stalled connection%s to free memory", closed,
                   closed == 1 ? "" : "s");

    if (lane->now >= loop->stop_at) {
        TAILQ_FOREACH (connection, &lane->all, in_all) cobble_connection_close(connection);
        if (lane->queue) {
            cobble_queue_expire_all(lane->queue);
            cobble_relay_collect(lane->queue, lane->now);
        }
    }
    loop->next_tick = lane->now + TICK;
}

/* One turn each. Those that want another come after the next look at the sockets. */
static void give_turns(struct cobble_lane *lane) {
    const struct cobble_connection *last = TAILQ_LAST(&lane->ready, cobble_connection_list);
    for (bool more = last != NULL; more;) {
        struct cobble_connection *connection = TAILQ_FIRST(&lane->ready);
        more = connection != last;
        TAILQ_REMOVE(&lane->ready, connection, in_ready);
        connection->is_ready = false;
        cobble_connection_turn(connection);
    }
}

static bool can_serve_the_line(const struct cobble_lane *lane) {
    return !TAILQ_EMPTY(&lane->line) && cobble_lane_has_room(lane);
}

/* Not for long, so that what arrives meanwhile is soon seen. */
static void serve_the_line(struct cobble_lane *lane) {
    const struct cobble_env *env = lane->service->env;
    if (!can_serve_the_line(lane)) return;
    uint64_t until = cobble_now(env) + TIME_FOR_THE_LINE;
    do cobble_connection_serve(TAILQ_FIRST(&lane->line));
    while (can_serve_the_line(lane) && cobble_now(env) < until);
    lane->keys_started = 0;
}

static void *run(void *argument) {
    struct cobble_loop *loop = argument;
    struct cobble_lane *lane = &loop->lane;
    while (loop->stop_at == COBBLE_NEVER || !TAILQ_EMPTY(&lane->all)) {
        bool ticking = !TAILQ_EMPTY(&lane->troubled) || loop->stop_at != COBBLE_NEVER;
        bool has_work =
            !TAILQ_EMPTY(&lane->ready) || !TAILQ_EMPTY(&lane->put_off) || can_serve_the_line(lane);
        int wait_ms = has_work ? 0 : ticking ? TICK_MS : -1;
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(loop->epoll_fd, events, MAX_EVENTS, wait_ms);

        lane->now = cobble_now(lane->service->env);
        for (int i = 0; i < count; i++) handle_event(loop, events[i]);
        if (ticking && lane->now >= loop->next_tick) tick(loop);
        cobble_triage_take_in(lane);
        give_turns(lane);
        serve_the_line(lane);
        if (lane->reader) cobble_reader_submit(lane->reader);
    }
    return NULL;
}

static void free_loop(struct cobble_loop *loop) {
    cobble_reader_close(loop->lane.reader);
    cobble_queue_close(loop->lane.queue);
    int fds[] = {loop->epoll_fd, loop->disk_fd, loop->arrivals[0]};
    for (size_t i = 0; i < COBBLE_COUNT_OF(fds); i++)
        if (fds[i] >= 0) close(fds[i]);
    free(loop);
}

static int open_queue(struct cobble_loop *loop, struct cobble_error *err) {
    struct cobble_queue **queue = &loop->lane.queue;
    int rc = cobble_queue_open(loop->lane.service->source, queue, err);
    if (rc || !watch(loop, cobble_queue_fd(*queue), EPOLLIN, queue)) return rc;
    return cobble_fail_errno(err, "cannot create an event loop");
}

int cobble_loop_start(struct cobble_service *service, struct cobble_loop **started,
                      struct cobble_error *err) {
    struct cobble_loop *loop = malloc(sizeof *loop);
    if (!loop) return cobble_fail_memory(err);
    *loop = (struct cobble_loop){.disk_fd = -1, .arrivals = {-1, -1}, .stop_at = COBBLE_NEVER};
    cobble_lane_begin(&loop->lane, service);

    int rc = COBBLE_OK;
    if ((loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (loop->disk_fd = eventfd(0, EFD_CLOEXEC)) < 0 || pipe2(loop->arrivals, O_CLOEXEC) ||
        fcntl(loop->arrivals[0], F_SETFL, O_NONBLOCK) ||
        watch(loop, loop->disk_fd, EPOLLIN | EPOLLET, &loop->disk_fd) ||
        watch(loop, loop->arrivals[0], EPOLLIN | EPOLLET, loop->arrivals))
        rc = cobble_fail_errno(err, "cannot create an event loop");
    if (!rc)
        rc = service->store
                 ? cobble_reader_open(service->store, loop->disk_fd, &loop->lane.reader, err)
                 : open_queue(loop, err);
    if (!rc) rc = cobble_thread_start(&loop->thread, "loop", run, loop, err);

    if (rc) {
        if (loop->arrivals[1] >= 0) close(loop->arrivals[1]);
        free_loop(loop);
    }
    *started = rc ? NULL : loop;
    return rc;
}

void cobble_loop_adopt(struct cobble_loop *loop, int fd) {
    ssize_t put = TEMP_FAILURE_RETRY(write(loop->arrivals[1], &fd, sizeof fd));
    COBBLE_ASSERT(put == sizeof fd);
}

void cobble_loop_stop(struct cobble_loop *loop) {
    close(loop->arrivals[1]);
}

void cobble_loop_join(struct cobble_loop *loop) {
    pthread_join(loop->thread, NULL);
    free_loop(loop);
}
