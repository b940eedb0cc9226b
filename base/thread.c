#include "base/thread.h"

#include "base/bytes.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t cobble_core_count(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores))
        return COBBLE_MAX_THREADS; /* Too many to list. */
    return cobble_min((size_t)CPU_COUNT(&cores), COBBLE_MAX_THREADS);
}

void cobble_thread_defer_to_wakers(void) {
    static _Thread_local bool done;
    if (done) return;
    done = true;
    if (sched_getscheduler(0) != SCHED_OTHER) return; /* The user has chosen. */

    /* The kernel's sched_attr. A waking thread preempts one that has asked for a longer slice. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } wish = {sizeof wish, SCHED_BATCH, .nice = getpriority(PRIO_PROCESS, 0), .slice_ns = 20000000};
    syscall(SYS_sched_setattr, 0, &wish, 0);
}

int cobble_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                        struct cobble_error *err) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        errno = failure;
        return cobble_fail_errno(err, "cannot start a thread");
    }
    pthread_setname_np(*thread, name);
    return COBBLE_OK;
}

bool cobble_wait_readable(int fd, int wait_ms) {
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, wait_ms) > 0;
}

static void close_task_fds(struct cobble_task *task) {
    if (task->stop_fd >= 0) close(task->stop_fd);
    if (task->wake_fd >= 0) close(task->wake_fd);
    task->started = task->halted = false;
}

int cobble_task_start(struct cobble_task *task, const char *name, void *(*run)(void *),
                      void *argument, struct cobble_error *err) {
    task->stop_fd = eventfd(0, EFD_CLOEXEC);
    task->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    task->started = true;
    int rc = task->stop_fd < 0 || task->wake_fd < 0
                 ? cobble_fail_errno(err, "cannot create an eventfd")
                 : cobble_thread_start(&task->thread, name, run, argument, err);
    if (rc) close_task_fds(task);
    return rc;
}

void cobble_task_wake(struct cobble_task *task) {
    if (task->started) eventfd_write(task->wake_fd, 1);
}

void cobble_task_order_stop(struct cobble_task *task) {
    if (task->started) eventfd_write(task->stop_fd, 1);
}

void cobble_task_halt(struct cobble_task *task) {
    if (!task->started || task->halted) return;
    cobble_task_order_stop(task);
    pthread_join(task->thread, NULL);
    task->halted = true;
}

void cobble_task_join(struct cobble_task *task) {
    cobble_task_halt(task);
    if (task->started) close_task_fds(task);
}

bool cobble_task_sleep(struct cobble_task *task, int fd, int wait_ms) {
    struct pollfd waits[] = {
        {task->stop_fd, POLLIN, 0}, {task->wake_fd, POLLIN, 0}, {fd, POLLIN, 0}};
    eventfd_t wakes;
    poll(waits, COBBLE_COUNT_OF(waits), wait_ms);
    if (waits[1].revents) eventfd_read(task->wake_fd, &wakes);
    return !waits[0].revents;
}

struct worker {
    int (*job)(void *context, size_t index, struct cobble_error *err);
    void *context;
    size_t index;
    pthread_t thread;
    bool started;
    int rc;
    struct cobble_error err;
};

static void *work(void *argument) {
    struct worker *worker = argument;
    worker->rc = worker->job(worker->context, worker->index, &worker->err);
    return NULL;
}

int cobble_parallel(size_t count, int (*job)(void *context, size_t index, struct cobble_error *err),
                    void *context, struct cobble_error *err) {
    COBBLE_ASSERT(count > 0);
    struct worker *workers = calloc(count, sizeof *workers);
    if (!workers) return cobble_fail_memory(err);

    for (size_t i = 0; i < count; i++) {
        struct worker *worker = &workers[i];
        *worker = (struct worker){.job = job, .context = context, .index = i};
        if (i) worker->started = !cobble_thread_start(&worker->thread, "worker", work, worker, err);
    }

    /* The caller's thread does the first job, and any that could not get a thread. */
    int rc = COBBLE_OK;
    for (size_t i = 0; i < count; i++) {
        if (workers[i].started)
            pthread_join(workers[i].thread, NULL);
        else
            work(&workers[i]);
        if (!rc && workers[i].rc) rc = cobble_fail_with(err, &workers[i].err);
    }
    free(workers);
    return rc;
}
