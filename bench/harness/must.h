/* A benchmark that cannot go on has nothing to save: it says why with err() or errx() and exits.
 * scratch.h explains who cleans up. */
#ifndef COBBLE_BENCH_MUST_H
#define COBBLE_BENCH_MUST_H

#include "base/error.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>

static inline void must_succeed(int rc, const struct cobble_error *error) {
    if (rc) errx(EXIT_FAILURE, "CobbleDB: %s", error->message);
}

/* Zeroed. */
static inline void *must_allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory) errx(EXIT_FAILURE, "out of memory");
    return memory;
}

static inline pthread_t must_start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument))
        errx(EXIT_FAILURE, "could not start a thread");
    return thread;
}

#endif
