/* The protocols that the generator speaks. A wrong value ends the run. */
#ifndef COBBLE_BENCH_DIALECTS_H
#define COBBLE_BENCH_DIALECTS_H

#include "base/buffer.h"
#include "bench/harness/dataset.h"

/* What all the requests of a run have in common. */
struct script {
    const struct dataset *data;
    size_t keys;
    uint32_t timeout_ms;
    uint64_t *checksums; /* Of each value: making one again would cost more than serving it. */
};

struct script script_create(const struct dataset *data, size_t keys, uint32_t timeout_ms);
void script_destroy(struct script *script);

/* Requests are numbered from 1. */
struct request {
    double due_us;
    uint32_t first_key; /* The others follow from it. */
    uint32_t next;      /* On the same connection, if there is one yet. */
    uint16_t answered;
    uint8_t phase;
    bool refused; /* In whole or in part, for want of time. */
};

struct dialect {
    void (*write)(const struct script *script, const struct request *request, uint32_t number,
                  struct cobble_buffer *out);

    /* The size of the message that `input` begins with, or as much as is needed to tell. If its
     * protocol says which request it answers, sets `*number`. */
    size_t (*frame)(const struct script *script, struct cobble_slice input, uint32_t *number);

    void (*read)(const struct script *script, struct cobble_slice message, struct request *request);
};

extern const struct dialect cobbledb_dialect, redis_dialect, redis_door_dialect, tcp_floor_dialect;

#endif
