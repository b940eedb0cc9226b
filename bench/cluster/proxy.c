#include "bench/cluster/proxy.h"

#include "bench/contenders/loopback.h"
#include "bench/harness/child.h"
#include "bench/harness/measure.h"
#include "format/wire.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

struct request {
    STAILQ_ENTRY(request) link;
    double due_us;
    size_t size;
    uint8_t frame[];
};

/* One client's connection, with a thread of its own. Each step returns false once a side has
 * closed. */
struct relay {
    struct proxy *proxy;
    int client, node;
    STAILQ_HEAD(, request) held;
};

static bool hold_request(struct relay *relay) {
    uint8_t header[COBBLE_FRAME_HEADER];
    struct cobble_frame frame;
    struct cobble_error error;
    if (!receive_all(relay->client, header, sizeof header) ||
        cobble_frame_decode(header, &frame, &error))
        return false;
    if (frame.type == COBBLE_FRAME_GET_HELD) relay->proxy->requests++;

    struct request *request = must_allocate(sizeof *request + sizeof header + frame.size);
    request->due_us = now_us() + relay->proxy->delay_us;
    request->size = sizeof header + frame.size;
    memcpy(request->frame, header, sizeof header);
    STAILQ_INSERT_TAIL(&relay->held, request, link);
    return receive_all(relay->client, request->frame + sizeof header, frame.size);
}

static void drop_oldest(struct relay *relay) {
    struct request *oldest = STAILQ_FIRST(&relay->held);
    STAILQ_REMOVE_HEAD(&relay->held, link);
    free(oldest);
}

static bool pass_due_requests(struct relay *relay) {
    for (struct request *oldest; (oldest = STAILQ_FIRST(&relay->held)); drop_oldest(relay)) {
        if (oldest->due_us > now_us()) break;
        if (!send_all(relay->node, oldest->frame, oldest->size)) return false;
    }
    return true;
}

static bool pass_replies(struct relay *relay) {
    uint8_t bytes[64 * COBBLE_KIB];
    ssize_t size = recv(relay->node, bytes, sizeof bytes, 0);
    return size > 0 && send_all(relay->client, bytes, (size_t)size);
}

static bool relay_step(struct relay *relay) {
    const struct request *oldest = STAILQ_FIRST(&relay->held);
    int wait_ms = oldest ? (int)ceil(fmax(oldest->due_us - now_us(), 0) / 1e3) : -1;
    struct pollfd sides[] = {{relay->client, POLLIN}, {relay->node, POLLIN}};
    poll(sides, COBBLE_COUNT_OF(sides), wait_ms);

    if (sides[0].revents && !hold_request(relay)) return false;
    if (sides[1].revents && !pass_replies(relay)) return false;
    return pass_due_requests(relay);
}

static void *run_relay(void *argument) {
    struct relay *relay = argument;
    while (relay_step(relay)) continue;
    while (!STAILQ_EMPTY(&relay->held)) drop_oldest(relay);
    close(relay->client);
    close(relay->node);
    free(relay);
    return NULL;
}

__attribute__((noreturn)) static void serve(struct proxy *proxy) {
    for (;;) {
        struct relay *relay = must_allocate(sizeof *relay);
        relay->proxy = proxy;
        relay->client = accept_on_loopback(proxy->listener);
        relay->node = connect_on_loopback(proxy->node_port);
        STAILQ_INIT(&relay->held);
        pthread_detach(must_start_thread(run_relay, relay));
    }
}

struct proxy *proxy_open(void) {
    struct proxy *proxy =
        mmap(NULL, sizeof *proxy, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (proxy == MAP_FAILED) err(EXIT_FAILURE, "could not share memory");
    struct sockaddr_in address;
    proxy->listener = listen_on_loopback(&address);
    proxy->port = ntohs(address.sin_port);
    return proxy;
}

void proxy_start(struct proxy *proxy, uint16_t node_port, const cpu_set_t *cpus) {
    proxy->node_port = node_port;
    pid_t pid = fork_dependent();
    if (pid == 0) {
        run_on(cpus);
        serve(proxy);
    }
    proxy->pid = pid;
}

void proxy_close(struct proxy *proxy) {
    kill(proxy->pid, SIGKILL);
    waitpid(proxy->pid, NULL, 0);
    close(proxy->listener);
    munmap(proxy, sizeof *proxy);
}
