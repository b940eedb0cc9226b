/* A segment's sparse index and its filters, used in memory exactly as they lie on the disk.
 *
 * Each block has a 16-byte entry and a small Bloom filter of its own. Records arrive in hash
 * order, so a block's filter can be written as the block closes, and a writer need not remember
 * any hashes. A block of one record needs no filter: its entry has the whole hash. */
#ifndef COBBLE_FORMAT_INDEX_H
#define COBBLE_FORMAT_INDEX_H

#include "format/block.h"

#define COBBLE_INDEX_ENTRY 16

struct cobble_index {
    const uint8_t *entries; /* One for each block, and one more that marks where the last ends. */
    const uint8_t *filters;
    uint32_t block_count;
};

static inline uint64_t cobble_index_hash(const struct cobble_index *index, size_t block) {
    return cobble_load_le(index->entries + block * COBBLE_INDEX_ENTRY, 8);
}

static inline uint32_t cobble_index_offset(const struct cobble_index *index, size_t block) {
    return (uint32_t)cobble_load_le(index->entries + block * COBBLE_INDEX_ENTRY + 8, 4);
}

static inline uint32_t cobble_index_filter_offset(const struct cobble_index *index, size_t block) {
    return (uint32_t)cobble_load_le(index->entries + block * COBBLE_INDEX_ENTRY + 12, 4);
}

static inline uint32_t cobble_index_block_size(const struct cobble_index *index, size_t block) {
    return cobble_index_offset(index, block + 1) - cobble_index_offset(index, block);
}

void cobble_index_append(struct cobble_buffer *entries, uint64_t hash, uint64_t offset,
                         uint64_t filter_offset);

void cobble_filter_append(struct cobble_buffer *filters, const struct cobble_record *records,
                          size_t count);

/* The last block that starts at or below `hash`, or block 0 if none does. If it starts exactly at
 * `hash`, other keys with that hash may end the block before it. */
uint32_t cobble_index_find(const struct cobble_index *index, uint64_t hash);

/* Where a search for `hash` has got to, by interpolation. */
struct cobble_index_guess {
    const struct cobble_index *index;
    uint64_t hash;
    uint32_t block;
    double blocks_per_hash;
};

/* Searches that are about to be made. Each would wait for memory several times; loading their
 * entries and filters together lets those waits overlap. Only `count` needs to start as 0. */
struct cobble_prefetch {
    size_t count;
    struct cobble_index_guess guesses[64];
};

void cobble_prefetch_add(struct cobble_prefetch *prefetch, const struct cobble_index *index,
                         uint64_t hash);
void cobble_prefetch_flush(struct cobble_prefetch *prefetch);

/* False only if the block has no record with this hash. */
bool cobble_index_may_hold(const struct cobble_index *index, uint32_t block, uint64_t hash);

#endif
