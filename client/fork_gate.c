#include "client/fork_gate.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* Not a read-write lock, since a child cannot unlock one that its parent locked for writing. */
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint threads_inside;

static void shut(void) {
    pthread_mutex_lock(&gate);
    while (threads_inside > 0) usleep(50);
}

static void reopen(void) {
    pthread_mutex_unlock(&gate);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(shut, reopen, reopen);
}

void cobble_fork_gate_enter(void) {
    pthread_mutex_lock(&gate);
    threads_inside++;
    pthread_mutex_unlock(&gate);
}

void cobble_fork_gate_leave(const void *scope) {
    (void)scope;
    threads_inside--;
}
