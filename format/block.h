/* A block is what one read fetches and one checksum covers: small records up to
 * COBBLE_BLOCK_TARGET bytes, or a single larger one. docs/formats.md has the layout. */
#ifndef COBBLE_FORMAT_BLOCK_H
#define COBBLE_FORMAT_BLOCK_H

#include "base/id.h"
#include "format/record.h"
#include "format/seal.h"

enum {
    COBBLE_BLOCK_TARGET = 4096,
    COBBLE_BLOCK_HEADER = 10,   /* Checksum and count. */
    COBBLE_RECORD_OVERHEAD = 6, /* Tag, offset, flags and key size. */
    COBBLE_BLOCK_MAX_RECORDS =
        (COBBLE_BLOCK_TARGET - COBBLE_BLOCK_HEADER) / (COBBLE_RECORD_OVERHEAD + 1),
    COBBLE_BLOCK_MIN = COBBLE_BLOCK_HEADER + COBBLE_RECORD_OVERHEAD + 1,
    COBBLE_BLOCK_LEAD = 8, /* A second checksum, in a block that is larger than the target. */
    COBBLE_BLOCK_MAX = COBBLE_BLOCK_HEADER + COBBLE_BLOCK_LEAD + COBBLE_RECORD_OVERHEAD +
                       COBBLE_MAX_KEY_SIZE + COBBLE_MAX_VALUE_SIZE,
};

static inline size_t cobble_record_size(const struct cobble_record *record) {
    return COBBLE_RECORD_OVERHEAD + record->key.size + record->value.size;
}

/* The checksum's seed ties a block to its file and offset, so a good block that is read from the
 * wrong place fails like a damaged one. */
static inline uint64_t cobble_block_seed(struct cobble_id segment, uint64_t offset) {
    return cobble_load_le(segment.bytes, 8) + offset;
}

void cobble_block_encode(const struct cobble_record *records, size_t count, uint64_t seed,
                         struct cobble_buffer *out);

/* Checks the checksum and the layout. The functions below trust a block that has passed. */
int cobble_block_check(struct cobble_slice block, uint64_t seed, struct cobble_origin origin,
                       struct cobble_error *err);

static inline size_t cobble_block_count(struct cobble_slice block) {
    return cobble_load_le((const uint8_t *)block.data + 8, 2);
}

/* The record borrows from the block. */
struct cobble_record cobble_block_record(struct cobble_slice block, size_t index);

bool cobble_block_find(struct cobble_slice block, uint64_t hash, struct cobble_slice key,
                       struct cobble_record *record);

/* Starts loading up to `most` bytes of the record that cobble_block_find() will look at first. */
void cobble_block_prefetch_record(struct cobble_slice block, uint64_t hash, size_t most);

/* For the unchecked start of a large block: true if it is the block of that seed, and holds a plain
 * value of `key`. That vouches for the value's first eight bytes, which in a page vouch for the
 * rest. */
bool cobble_block_starts_with_value_of(struct cobble_slice start, uint64_t seed,
                                       struct cobble_slice key);

static inline size_t cobble_lone_value_offset(struct cobble_slice key) {
    return COBBLE_BLOCK_HEADER + COBBLE_BLOCK_LEAD + COBBLE_RECORD_OVERHEAD + key.size;
}

#endif
