#include "bench/harness/traffic.h"

#include "bench/harness/measure.h"
#include "bench/harness/must.h"

#include <dirent.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

/* Asks every descriptor, since a client library need not show its sockets. */
static struct traffic traffic_so_far(void) {
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors) err(EXIT_FAILURE, "could not list this process's descriptors");
    struct traffic total = {0};
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        struct tcp_info info = {0};
        socklen_t size = sizeof info;
        int fd = entry->d_name[0] == '.' ? -1 : (int)strtol(entry->d_name, NULL, 10);
        if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size)) continue;
        total.sent += (double)info.tcpi_bytes_acked;
        total.received += (double)info.tcpi_bytes_received;
    }
    closedir(descriptors);
    return total;
}

struct traffic measure_traffic(struct contender *contender, size_t batch_size, size_t batches) {
    uint64_t random = 0;
    measure_batches(contender, batch_size, 1, &random, NULL); /* Connecting does not count. */
    struct traffic before = traffic_so_far();
    measure_batches(contender, batch_size, batches, &random, NULL);
    struct traffic after = traffic_so_far();
    if (after.received <= before.received)
        errx(EXIT_FAILURE, "the kernel counted no bytes from %s", contender->name);
    return (struct traffic){(after.sent - before.sent) / (double)batches,
                            (after.received - before.received) / (double)batches};
}
