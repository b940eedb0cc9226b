/* How long a request may wait to be started.
 *
 * A burst is worth queueing, so at first a request waits for up to a quarter of its timeout. Once a
 * long wait has ended in refusal the queue is no burst, and waiting in it only delays the same
 * answers. So for a while nothing waits long, and no backlog outlasts the overload. */
#ifndef COBBLE_SERVER_PATIENCE_H
#define COBBLE_SERVER_PATIENCE_H

#include "base/env.h"

#define COBBLE_LONG_WAIT (100 * COBBLE_NS_PER_MS)

/* Of one queue. Starts as zeros. */
struct cobble_patience {
    uint64_t short_until;
};

static inline uint64_t cobble_longest_wait(uint32_t timeout_ms) {
    return timeout_ms * COBBLE_NS_PER_MS / 4;
}

static inline bool cobble_patience_is_spent(struct cobble_patience patience, uint64_t waited,
                                            uint32_t timeout_ms, uint64_t now) {
    return waited > cobble_longest_wait(timeout_ms) ||
           (waited > COBBLE_LONG_WAIT && now < patience.short_until);
}

/* A hasty request shows nothing about the queue, however late it was noticed. */
static inline void cobble_patience_note_refusal(struct cobble_patience *patience, uint64_t waited,
                                                uint32_t timeout_ms, uint64_t now) {
    if (cobble_min(waited, cobble_longest_wait(timeout_ms)) > COBBLE_LONG_WAIT)
        patience->short_until = now + COBBLE_NS_PER_SECOND;
}

#endif
