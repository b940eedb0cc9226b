#include "bench/load/generator.h"

#include "base/error.h"
#include "bench/contenders/contenders.h"
#include "bench/contenders/loopback.h"
#include "bench/harness/machine.h"
#include "bench/harness/random.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define SILENCE_LIMIT_US 60e6

enum {
    MAX_PHASES = 8,
    LEAST_READ = 64 * 1024,
    /* These keep sending and receiving from holding each other up for long. */
    SENDS_AT_A_TIME = 256,
    EVENTS_AT_A_TIME = 256,
};

struct connection {
    int fd;
    struct cobble_buffer output, input;
    size_t sent;                 /* Of the output. */
    size_t needed;               /* For the input to hold a message. */
    uint32_t oldest, newest;     /* Of its requests. A reply that names none is for the oldest. */
    bool awaits_room, is_listed; /* The second, in `to_flush`. */
};

struct count {
    size_t offered, served;
    double idle_us;
    struct tally answers, refusals;
};

struct run {
    const struct target *target;
    struct phase *phases;
    struct count counts[MAX_PHASES + 1]; /* The last is for the wait at the end. */
    size_t phase;

    int epoll_fd;
    struct connection *connections, *to_flush[SENDS_AT_A_TIME];
    size_t flush_count;
    struct cobble_buffer requests;
    uint32_t issued, finished;
};

/* It never starts over, or a cache could remember an earlier run. */
static uint64_t random_state;

static struct request *request_at(const struct run *run, uint32_t number) {
    if (!number || number > run->issued) errx(EXIT_FAILURE, "a server answered what nobody asked");
    return (struct request *)(void *)run->requests.data + (number - 1);
}

static void watch(const struct run *run, int operation, struct connection *connection) {
    struct epoll_event event = {EPOLLIN | (connection->awaits_room ? EPOLLOUT : 0), {connection}};
    if (epoll_ctl(run->epoll_fd, operation, connection->fd, &event))
        err(EXIT_FAILURE, "could not watch a connection");
}

/* Sending */

static void flush(const struct run *run, struct connection *connection) {
    struct cobble_buffer *output = &connection->output;
    if (output->failed) errx(EXIT_FAILURE, "out of memory");
    ssize_t sent = send(connection->fd, output->data + connection->sent,
                        output->size - connection->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) err(EXIT_FAILURE, "could not send a request");
    if (sent > 0 && (connection->sent += (size_t)sent) == output->size)
        connection->sent = output->size = 0;
    if (connection->awaits_room == (output->size > 0)) return;
    connection->awaits_room = output->size > 0;
    watch(run, EPOLL_CTL_MOD, connection);
}

static void issue(struct run *run, double due_us) {
    const struct target *target = run->target;
    if (!cobble_buffer_extend(&run->requests, sizeof(struct request)))
        errx(EXIT_FAILURE, "out of memory");
    uint32_t index = (uint32_t)(run->issued % target->socket_count), number = ++run->issued;
    struct request *request = request_at(run, number);
    *request = (struct request){
        .due_us = due_us,
        .first_key = (uint32_t)(next_random(&random_state) % target->script->data->count),
        .phase = (uint8_t)run->phase};
    run->counts[run->phase].offered++;

    struct connection *connection = &run->connections[index];
    if (connection->oldest)
        request_at(run, connection->newest)->next = number;
    else
        connection->oldest = number;
    connection->newest = number;
    target->dialect->write(target->script, request, number, &connection->output);
    if (connection->is_listed || connection->awaits_room) return;
    connection->is_listed = true;
    run->to_flush[run->flush_count++] = connection;
}

static double gap_us(const struct phase *phase) {
    return phase->in_flight ? 0 : -log1p(-next_fraction(&random_state)) * 1e6 / phase->rate;
}

/* Returns false if nothing was due. */
static bool send_what_is_due(struct run *run, double *due_us, double now) {
    const struct phase *phase = &run->phases[run->phase];
    size_t count = 0;
    for (; count < SENDS_AT_A_TIME; count++) {
        if (phase->in_flight ? run->issued - run->finished >= phase->in_flight : *due_us > now)
            break;
        issue(run, phase->in_flight ? now : *due_us);
        *due_us += gap_us(phase);
    }
    for (size_t i = 0; i < run->flush_count; i++) {
        run->to_flush[i]->is_listed = false;
        flush(run, run->to_flush[i]);
    }
    run->flush_count = 0;
    return count > 0;
}

/* Receiving */

static void finish(struct run *run, const struct request *request, double now) {
    double latency_us = now - request->due_us;
    bool late = latency_us > run->target->script->timeout_ms * 1e3;
    struct count *count = &run->counts[request->phase];
    tally_add(request->refused ? &count->refusals : &count->answers, latency_us);
    run->phases[request->phase].late += late;
    run->counts[run->phase].served += !request->refused && !late;
    run->finished++;
}

static void receive(struct run *run, struct connection *connection) {
    const struct script *script = run->target->script;
    const struct dialect *dialect = run->target->dialect;
    struct cobble_buffer *input = &connection->input;
    /* Stopping at the end of a large message leaves nothing to be moved. */
    size_t room = cobble_max(connection->needed - input->size, LEAST_READ);
    if (!cobble_buffer_reserve(input, room)) errx(EXIT_FAILURE, "out of memory");
    ssize_t got = recv(connection->fd, input->data + input->size, room, MSG_DONTWAIT);
    if (got <= 0) errx(EXIT_FAILURE, "a server closed a connection");
    input->size += (size_t)got;

    double now = now_us();
    struct cobble_cursor rest = cobble_cursor_over(cobble_buffer_slice(input));
    for (;;) {
        uint32_t number = connection->oldest;
        connection->needed =
            dialect->frame(script, (struct cobble_slice){rest.next, rest.left}, &number);
        if (connection->needed > rest.left) break;
        struct request *request = request_at(run, number);
        if (request->answered == script->keys) errx(EXIT_FAILURE, "a server answered twice");
        dialect->read(script, cobble_take(&rest, connection->needed), request);
        if (request->answered < script->keys) continue;
        if (number == connection->oldest) connection->oldest = request->next;
        finish(run, request, now);
    }
    if (rest.left < input->size) cobble_buffer_consume(input, input->size - rest.left);
}

/* Returns false if there were none. */
static bool handle_events(struct run *run, int wait_ms) {
    struct epoll_event events[EVENTS_AT_A_TIME];
    int count = epoll_wait(run->epoll_fd, events, EVENTS_AT_A_TIME, wait_ms);
    for (int i = 0; i < count; i++) {
        if (events[i].events & EPOLLOUT) flush(run, events[i].data.ptr);
        if (events[i].events & ~(uint32_t)EPOLLOUT) receive(run, events[i].data.ptr);
    }
    return count > 0;
}

/* Phases */

/* It never sleeps, since a timer would wake it later than most requests take. */
static void run_phase(struct run *run) {
    struct phase *phase = &run->phases[run->phase];
    struct count *count = &run->counts[run->phase];
    double cpu_us = process_cpu_us(run->target->server), start = now_us(), now = start;
    double due_us = start + gap_us(phase);
    do {
        bool sent = send_what_is_due(run, &due_us, now), idle = !handle_events(run, 0) && !sent;
        double before = now;
        now = now_us();
        if (idle) count->idle_us += now - before;
    } while (now < start + phase->length_ms * 1e3 || count->offered < phase->fewest);

    phase->offered = (double)count->offered * 1e6 / (now - start);
    phase->served = (double)count->served * 1e6 / (now - start);
    phase->generator_busy = 1 - count->idle_us / (now - start);
    phase->server_busy = (process_cpu_us(run->target->server) - cpu_us) / (now - start);
}

static struct figures figures_of(struct tally *tally) {
    return tally->latencies_us.size ? tally_finish(tally) : (struct figures){0};
}

void generate(const struct target *target, struct phase *phases, size_t count) {
    COBBLE_ASSERT(count <= MAX_PHASES);
    struct run run = {target, phases, .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                      .connections = must_allocate(target->socket_count * sizeof *run.connections)};
    for (size_t i = 0; i < target->socket_count; i++) {
        run.connections[i].fd = target->sockets[i];
        watch(&run, EPOLL_CTL_ADD, &run.connections[i]);
    }

    for (; run.phase < count; run.phase++) run_phase(&run);
    for (double heard = now_us(); run.finished < run.issued;) {
        if (handle_events(&run, 1000)) heard = now_us();
        if (now_us() > heard + SILENCE_LIMIT_US)
            errx(EXIT_FAILURE, "a server left requests unanswered");
    }

    for (size_t i = 0; i < count; i++) {
        phases[i].answers = figures_of(&run.counts[i].answers);
        phases[i].refusals = figures_of(&run.counts[i].refusals);
    }
    for (size_t i = 0; i < target->socket_count; i++) {
        cobble_buffer_free(&run.connections[i].output);
        cobble_buffer_free(&run.connections[i].input);
    }
    cobble_buffer_free(&run.requests);
    free(run.connections);
    close(run.epoll_fd);
}

double find_capacity(const struct target *target, double length_ms) {
    /* The first only warms the server. */
    struct phase phases[] = {{.in_flight = 16, .length_ms = length_ms / 2},
                             {.in_flight = 16, .length_ms = length_ms, .fewest = 48},
                             {.in_flight = 128, .length_ms = length_ms}};
    generate(target, phases, COBBLE_COUNT_OF(phases));
    return fmax(fmax(phases[1].served, phases[2].served), 1);
}

void warm_up_port(const struct dataset *data, uint16_t port) {
    struct contender *client = open_cobbledb_client("CobbleDB", data, port, NULL);
    warm_up(client);
    client->close(client);
}

int *sockets_open(uint16_t port, size_t count) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    int *sockets = must_allocate(count * sizeof *sockets);
    for (size_t i = 0; i < count; i++) sockets[i] = connect_on_loopback(port);
    return sockets;
}

void sockets_close(int *sockets, size_t count) {
    for (size_t i = 0; i < count; i++) close(sockets[i]);
    free(sockets);
}
