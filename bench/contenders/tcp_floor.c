/* The least that a batch can cost over TCP: another process, which holds the values in an array,
 * reads their numbers and answers with one writev(). No lookup, no framing, no event loop. */
#include "bench/contenders/tcp_floor.h"

#include "bench/contenders/contenders.h"
#include "bench/contenders/loopback.h"
#include "bench/harness/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

struct tcp_floor {
    struct contender contender;
    int fd;
    uint8_t *reply;
    bool (*receive)(int fd, void *bytes, size_t size);
};

__attribute__((noreturn)) static void serve(int fd, const struct dataset *data) {
    size_t size = data->value_size;
    uint8_t *values = must_allocate(data->count * size);
    for (uint32_t number = 0; number < data->count; number++)
        cobble_slice_copy(values + number * size, dataset_value(data, number));
    send_all(fd, "", 1);

    struct tcp_floor_request request;
    while (receive_all(fd, &request, sizeof request)) {
        struct iovec reply[MAX_BATCH];
        for (size_t i = 0; i < request.count; i++)
            reply[i] = (struct iovec){values + request.numbers[i] * size, size};
        if (writev(fd, reply, (int)request.count) != (ssize_t)(request.count * size)) break;
    }
    _exit(EXIT_SUCCESS);
}

static void read_batch(struct contender *contender, const struct batch *batch,
                       struct cobble_slice *values) {
    struct tcp_floor *self = COBBLE_CONTAINER_OF(contender, struct tcp_floor, contender);
    size_t size = contender->data->value_size;
    struct tcp_floor_request request = {.count = (uint32_t)batch->count};
    memcpy(request.numbers, batch->numbers, batch->count * sizeof *batch->numbers);

    if (write(self->fd, &request, sizeof request) != sizeof request ||
        !self->receive(self->fd, self->reply, batch->count * size))
        errx(EXIT_FAILURE, "the server of the TCP floor is gone");
    for (size_t i = 0; i < batch->count; i++)
        values[i] = (struct cobble_slice){self->reply + i * size, size};
}

static void close_contender(struct contender *contender) {
    struct tcp_floor *self = COBBLE_CONTAINER_OF(contender, struct tcp_floor, contender);
    kill(contender->server, SIGKILL);
    waitpid(contender->server, NULL, 0);
    close(self->fd);
    free(self->reply);
    free(self);
}

static void connect_pair(int *client, int *server) {
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    *client = connect_on_loopback(ntohs(address.sin_port));
    *server = accept_on_loopback(listener);
    close(listener);
}

struct contender *open_tcp_floor(const struct settings *settings, const struct dataset *data) {
    struct tcp_floor *self = must_allocate(sizeof *self);
    int server_fd = -1;
    connect_pair(&self->fd, &server_fd);
    pid_t server = fork_dependent();
    if (server == 0) {
        run_on(&settings->server_cpu);
        serve(server_fd, data);
    }
    close(server_fd);
    /* Until it has made its values, it would take the CPU from a server that is being timed. */
    if (!receive_all(self->fd, &(char){0}, 1)) errx(EXIT_FAILURE, "the TCP floor did not start");

    self->contender = (struct contender){"TCP floor", data, server, read_batch, close_contender};
    self->reply = must_allocate(MAX_BATCH * data->value_size);
    self->receive = receive_all;
    return &self->contender;
}

static bool receive_without_sleeping(int fd, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(fd, (uint8_t *)bytes + done, size - done, MSG_DONTWAIT);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EAGAIN)
            return false;
    }
    return true;
}

/* libcobble spins for a near server's reply, and so can beat a floor that sleeps. */
struct contender *open_spinning_floor(const struct settings *settings, const struct dataset *data) {
    struct contender *floor = open_tcp_floor(settings, data);
    floor->name = "spinning floor";
    COBBLE_CONTAINER_OF(floor, struct tcp_floor, contender)->receive = receive_without_sleeping;
    return floor;
}

int tcp_floor_socket(struct contender *contender) {
    return COBBLE_CONTAINER_OF(contender, struct tcp_floor, contender)->fd;
}
