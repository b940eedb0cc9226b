/* The processes that the benchmark starts. */
#ifndef COBBLE_BENCH_CHILD_H
#define COBBLE_BENCH_CHILD_H

#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

struct child {
    const char *program;
    pid_t pid;
    int output; /* A file in memory with its stdout and stderr, shown if it fails. */
};

/* Confines the calling thread, and all that it starts from now on. */
void run_on(const cpu_set_t *cpus);

/* fork(), but the new process is killed when this one ends. */
pid_t fork_dependent(void);

/* `argv` ends with NULL. */
struct child child_start(const char *const *argv, const cpu_set_t *cpus);

/* Sets `*input` to a pipe into the child's stdin, for the caller to close. */
struct child child_start_piped(const char *const *argv, const cpu_set_t *cpus, FILE **input);

/* For a program with something to tidy up: should we end first, it gets SIGTERM, not SIGKILL. */
struct child child_start_tidy(const char *const *argv, const cpu_set_t *cpus);

/* Waits for a whole line of output that contains `marker`. Returns the rest of that line from the
 * marker on, for the caller to free. */
char *child_await_line(const struct child *child, const char *marker);

/* After true, the child is still to be finished. */
bool child_has_ended(const struct child *child);

/* Waits for the child to end, which must be in success. The caller frees the output returned. */
char *child_finish(const struct child *child);

/* Sends SIGTERM and finishes. */
void child_stop(const struct child *child);

#endif
