#include "format/index.h"

enum { FILTER_PROBES = 7, GUESSES = 3 };

void cobble_index_append(struct cobble_buffer *entries, uint64_t hash, uint64_t offset,
                         uint64_t filter_offset) {
    cobble_buffer_append_le(entries, hash, 8);
    cobble_buffer_append_le(entries, offset, 4);
    cobble_buffer_append_le(entries, filter_offset, 4);
}

/* A block's hashes share their high bits; multiplying brings the low ones up. */
static size_t next_bit(uint64_t *state, size_t filter_size) {
    *state = *state * 0x9e3779b97f4a7c15 + 1;
    return (*state >> 32) * (8 * filter_size) >> 32;
}

/* The index entry and the filter together aim at two bytes a key, but a filter gets at least ten
 * bits a key. */
static size_t filter_size_for(size_t count) {
    size_t spent = COBBLE_INDEX_ENTRY + 2;
    size_t allowed = 2 * count > spent ? 2 * count - spent : 0;
    return cobble_max(allowed, cobble_max((10 * count + 7) / 8, 8));
}

void cobble_filter_append(struct cobble_buffer *filters, const struct cobble_record *records,
                          size_t count) {
    if (count == 1) return;
    size_t size = filter_size_for(count);
    uint8_t *filter = cobble_buffer_extend(filters, size);
    if (!filter) return;

    memset(filter, 0, size);
    for (size_t i = 0; i < count; i++) {
        uint64_t state = records[i].hash;
        for (int probe = 0; probe < FILTER_PROBES; probe++) {
            size_t bit = next_bit(&state, size);
            filter[bit / 8] |= (uint8_t)(1U << bit % 8);
        }
    }
}

bool cobble_index_may_hold(const struct cobble_index *index, uint32_t block, uint64_t hash) {
    size_t start = cobble_index_filter_offset(index, block);
    size_t size = cobble_index_filter_offset(index, block + 1) - start;
    if (cobble_index_hash(index, block) == hash) return true;
    if (size == 0) return false;

    for (int probe = 0; probe < FILTER_PROBES; probe++) {
        size_t bit = next_bit(&hash, size);
        if (!(index->filters[start + bit / 8] >> bit % 8 & 1)) return false;
    }
    return true;
}

/* Halved so that it converts as a signed number, which takes no branch. */
static double distance(uint64_t from, uint64_t to) {
    return (double)((int64_t)(to / 2) - (int64_t)(from / 2));
}

static struct cobble_index_guess first_guess(const struct cobble_index *index, uint64_t hash) {
    uint32_t count = index->block_count;
    double span = distance(cobble_index_hash(index, 0), cobble_index_hash(index, count));
    return (struct cobble_index_guess){index, hash, .blocks_per_hash = count / (span + 1)};
}

/* Hashes are spread evenly, so a few steps of interpolation land on the answer or beside it, where
 * a binary search would have missed the processor's cache a dozen times. */
static inline void improve(struct cobble_index_guess *guess) {
    double gap = distance(cobble_index_hash(guess->index, guess->block), guess->hash);
    double block = guess->block + gap * guess->blocks_per_hash;
    double last = guess->index->block_count - 1;
    block = block < last ? block : last;
    guess->block = (uint32_t)(block > 0 ? block : 0);
}

uint32_t cobble_index_find(const struct cobble_index *index, uint64_t hash) {
    /* Widen [low, high) around the guess until it holds the answer, then halve it. Keys chosen to
     * defeat the guess therefore cost a logarithm and no more. */
    struct cobble_index_guess guess = first_guess(index, hash);
    for (int step = 0; step < GUESSES; step++) improve(&guess);
    size_t count = index->block_count, low = guess.block, high = low + 1;
    for (size_t step = 1; low > 0 && cobble_index_hash(index, low) > hash; step *= 2) {
        high = low;
        low -= cobble_min(step, low);
    }
    for (size_t step = 1; high < count && cobble_index_hash(index, high) <= hash; step *= 2) {
        low = high;
        high = cobble_min(high + step, count);
    }
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (cobble_index_hash(index, middle) <= hash)
            low = middle;
        else
            high = middle;
    }
    return (uint32_t)low;
}

void cobble_prefetch_add(struct cobble_prefetch *prefetch, const struct cobble_index *index,
                         uint64_t hash) {
    if (prefetch->count == COBBLE_COUNT_OF(prefetch->guesses)) cobble_prefetch_flush(prefetch);
    prefetch->guesses[prefetch->count++] = first_guess(index, hash);
}

void cobble_prefetch_flush(struct cobble_prefetch *prefetch) {
    struct cobble_index_guess *first = prefetch->guesses, *end = first + prefetch->count;
    for (int step = 0; step < GUESSES; step++)
        for (struct cobble_index_guess *guess = first; guess < end; guess++) {
            improve(guess);
            __builtin_prefetch(guess->index->entries + (size_t)guess->block * COBBLE_INDEX_ENTRY);
        }
    for (const struct cobble_index_guess *guess = first; guess < end; guess++) {
        const struct cobble_index *index = guess->index;
        __builtin_prefetch(index->filters + cobble_index_filter_offset(index, guess->block));
        __builtin_prefetch(index->filters + cobble_index_filter_offset(index, guess->block + 1));
    }
    prefetch->count = 0;
}
