/* The cache is one mapping, cut into shards that each have a lock and two rings of blocks.
 *
 * A ring allocates by evicting whatever lies just ahead of it, so memory never fragments and the
 * limit is exact. Reads land in the small ring. A block that is asked for again before its turn
 * comes moves to the large one, and the rest are dropped, so a scan cannot flush the blocks that
 * matter. In the large ring a block that has been used since its last turn gets another lap.
 * This is the S3-FIFO policy of Yang and others (2023). */
#include "engine/cache.h"

#include "base/thread.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    GRANULE = 64, /* Every span in a ring is a multiple, so any gap can hold a header. */
    MAX_HITS = 3,
    /* These bound the time that one allocation holds a lock. */
    MAX_SPARED = 16,
    MAX_PINNED_PASSED = 64,
};

#define SMALLEST_SHARD (32 * COBBLE_MIB)

struct cobble_block {
    struct cobble_block *next; /* In its bucket. */
    uint64_t segment;
    size_t span; /* Bytes of the ring that it takes, with this header; 0 on the heap. */
    uint32_t number;
    uint32_t start, size; /* Where its bytes are, from the header. */
    atomic_uint pins;     /* Rises only under the shard's lock. */
    uint8_t hits;
    bool published;
};

_Static_assert(sizeof(struct cobble_block) <= GRANULE, "a gap can hold a header");

/* Blocks tile the ring except for the hole, and the oldest begins where the hole ends. */
struct ring {
    uint8_t *begin, *end;
    uint8_t *hole, *hole_end;
};

/* What is remembered of a dropped block, to know it if it comes back soon. */
struct ghost {
    uint32_t fingerprint;
    uint32_t dropped_at_kib;
};

struct shard {
    _Alignas(64) pthread_mutex_t mutex;
    struct ring small, large;
    struct cobble_block **buckets;
    struct ghost *ghosts;
    size_t slot_count;   /* Of each of those two. */
    uint64_t bytes_read; /* The clock that ghosts age by. */
};

struct cobble_cache {
    void *mapping;
    size_t mapping_size;
    size_t shard_count;
    struct shard shards[];
};

static uint64_t name_hash(uint64_t segment, uint32_t number) {
    uint64_t hash = (segment * 0xd6e8feb86659fd93 + number) * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
}

static struct shard *shard_for(struct cobble_cache *cache, uint64_t hash) {
    return &cache->shards[(hash >> 48) * cache->shard_count >> 16];
}

static size_t slot_for(const struct shard *shard, uint64_t hash) {
    return (uint64_t)(uint32_t)(hash >> 16) * shard->slot_count >> 32;
}

/* The link that points at the block, or the null link that ends its bucket. */
static struct cobble_block **find_link(struct shard *shard, uint64_t segment, uint32_t number) {
    struct cobble_block **link = &shard->buckets[slot_for(shard, name_hash(segment, number))];
    while (*link && ((*link)->segment != segment || (*link)->number != number))
        link = &(*link)->next;
    return link;
}

/* Atomic, since prefetching reads the buckets without the lock. */
static void set_link(struct cobble_block **link, struct cobble_block *block) {
    __atomic_store_n(link, block, __ATOMIC_RELAXED);
}

static void unpublish(struct shard *shard, struct cobble_block *block) {
    set_link(find_link(shard, block->segment, block->number), block->next);
}

static size_t packed_span(const struct cobble_block *block) {
    return cobble_round_up(sizeof *block + block->size, GRANULE);
}

static size_t ring_size(const struct ring *ring) {
    return (size_t)(ring->end - ring->begin);
}

static size_t hole_size(const struct ring *ring) {
    return (size_t)(ring->hole_end - ring->hole);
}

/* Moves a published block to the start of the hole, leaving its read's padding behind. The two
 * places may overlap. */
static void move_block(struct shard *shard, struct cobble_block *block, struct ring *to) {
    struct cobble_block **link = find_link(shard, block->segment, block->number);
    struct cobble_block header = *block, *moved = (void *)to->hole;
    struct cobble_slice bytes = cobble_block_bytes(block);
    header.span = packed_span(block);
    header.start = sizeof header;
    memmove(moved + 1, bytes.data, bytes.size);
    *moved = header;
    set_link(link, moved);
    to->hole += header.span;
}

/* Gives up the hole until the next lap, and starts an empty one at `next`. */
static void abandon_hole(struct ring *ring, uint8_t *next) {
    if (hole_size(ring))
        *(struct cobble_block *)(void *)ring->hole = (struct cobble_block){.span = hole_size(ring)};
    ring->hole = ring->hole_end = next;
}

/* Grows the hole over the oldest block that is not pinned, and returns that block for the caller
 * to move or unpublish. Returns NULL if too many are pinned. */
static struct cobble_block *take_oldest(struct ring *ring, int *pinned_passed) {
    for (; *pinned_passed < MAX_PINNED_PASSED; ++*pinned_passed) {
        if (ring->hole_end == ring->end) abandon_hole(ring, ring->begin);
        struct cobble_block *block = (void *)ring->hole_end;
        if (!atomic_load_explicit(&block->pins, memory_order_acquire)) {
            ring->hole_end += block->span;
            return block;
        }
        abandon_hole(ring, ring->hole_end + block->span);
    }
    return NULL;
}

static bool make_large_room(struct shard *shard, size_t span) {
    struct ring *ring = &shard->large;
    for (int spared = 0, pinned_passed = 0; hole_size(ring) < span;) {
        struct cobble_block *block = take_oldest(ring, &pinned_passed);
        if (!block) return false;
        if (!block->published) continue;
        if (block->hits && spared++ < MAX_SPARED) {
            block->hits--;
            move_block(shard, block, ring);
        } else {
            unpublish(shard, block);
        }
    }
    return true;
}

static struct ghost ghost_of(const struct shard *shard, uint64_t hash) {
    return (struct ghost){(uint32_t)hash | 1, (uint32_t)(shard->bytes_read / COBBLE_KIB)};
}

static void leave_ghost(struct shard *shard, uint64_t hash) {
    shard->ghosts[slot_for(shard, hash)] = ghost_of(shard, hash);
}

/* Soon enough that the large ring would still have held it. */
static bool came_back_soon(const struct shard *shard, uint64_t hash) {
    struct ghost then = shard->ghosts[slot_for(shard, hash)], now = ghost_of(shard, hash);
    return then.fingerprint == now.fingerprint &&
           now.dropped_at_kib - then.dropped_at_kib < ring_size(&shard->large) / COBBLE_KIB;
}

static bool make_small_room(struct shard *shard, size_t span) {
    for (int pinned_passed = 0; hole_size(&shard->small) < span;) {
        struct cobble_block *block = take_oldest(&shard->small, &pinned_passed);
        if (!block) return false;
        if (!block->published) continue;

        bool wanted = block->hits || hole_size(&shard->large) >= packed_span(block);
        if (wanted && make_large_room(shard, packed_span(block))) {
            block->hits = 0;
            move_block(shard, block, &shard->large);
        } else {
            leave_ghost(shard, name_hash(block->segment, block->number));
            unpublish(shard, block);
        }
    }
    return true;
}

size_t cobble_block_footprint(uint32_t size, uint32_t alignment) {
    return 2 * (size_t)GRANULE + 3 * (size_t)alignment + size;
}

/* From a block's header to where its read lands. */
static size_t padded_header(const void *place, uint32_t alignment) {
    uintptr_t address = (uintptr_t)place;
    return cobble_round_up(address + sizeof(struct cobble_block), alignment) - address;
}

/* Lays a pinned block out at `place`, and returns the bytes that it takes. */
static size_t place_block(void *place, struct cobble_block header, struct cobble_read_plan plan,
                          void **target) {
    size_t padded = padded_header(place, plan.alignment);
    header.start = (uint32_t)padded + plan.skip;
    header.size = plan.size;
    header.pins = 1;
    *(struct cobble_block *)place = header;
    *target = (uint8_t *)place + padded;
    return cobble_round_up(padded + cobble_read_length(plan), GRANULE);
}

/* A block that has earned the large ring goes there at once, to save copying it later, unless it is
 * so small that its read's padding would be a waste. NULL if neither ring can take it. */
static struct ring *ring_with_room(struct shard *shard, struct cobble_read_plan plan,
                                   bool returned) {
    size_t footprint = cobble_block_footprint(plan.size, plan.alignment);
    bool earned = (returned || hole_size(&shard->large) >= footprint) &&
                  footprint <= ring_size(&shard->large) / 4;
    bool wasteful = footprint - plan.size > plan.size / 16;

    if ((!earned || wasteful) && footprint <= ring_size(&shard->small) / 2 &&
        make_small_room(shard, footprint))
        return &shard->small;
    return earned && make_large_room(shard, footprint) ? &shard->large : NULL;
}

struct cobble_block *cobble_cache_reserve(struct cobble_cache *cache, uint64_t segment,
                                          uint32_t number, struct cobble_read_plan plan,
                                          void **target) {
    struct cobble_block *block = NULL, header = {.segment = segment, .number = number};
    if (cache->shard_count) {
        uint64_t hash = name_hash(segment, number);
        struct shard *shard = shard_for(cache, hash);
        pthread_mutex_lock(&shard->mutex);
        header.hits = came_back_soon(shard, hash);
        struct ring *ring = ring_with_room(shard, plan, header.hits);
        if (ring) {
            block = (void *)ring->hole;
            block->span = place_block(block, header, plan, target);
            ring->hole += block->span;
        } else {
            leave_ghost(shard, hash);
        }
        shard->bytes_read += plan.size;
        pthread_mutex_unlock(&shard->mutex);
    }
    if (!block && (block = malloc(cobble_block_footprint(plan.size, plan.alignment))))
        place_block(block, header, plan, target);
    return block;
}

void cobble_cache_publish(struct cobble_cache *cache, struct cobble_block *block) {
    if (!block->span) return;
    struct shard *shard = shard_for(cache, name_hash(block->segment, block->number));
    pthread_mutex_lock(&shard->mutex);
    struct cobble_block **link = find_link(shard, block->segment, block->number);
    if (!*link) { /* Otherwise another read of the same block came in first. */
        set_link(link, block);
        block->published = true;
    }
    pthread_mutex_unlock(&shard->mutex);
}

void cobble_cache_prefetch(struct cobble_cache *cache, uint64_t segment, uint32_t number) {
    if (!cache->shard_count) return;
    uint64_t hash = name_hash(segment, number);
    const struct shard *shard = shard_for(cache, hash);
    __builtin_prefetch(&shard->buckets[slot_for(shard, hash)]);
    __builtin_prefetch(&shard->ghosts[slot_for(shard, hash)]);
}

void cobble_cache_prefetch_block(struct cobble_cache *cache, uint64_t segment, uint32_t number,
                                 struct cobble_read_plan plan) {
    if (!cache->shard_count) return;
    uint64_t hash = name_hash(segment, number);
    const struct shard *shard = shard_for(cache, hash);
    const uint8_t *block =
        (const void *)__atomic_load_n(&shard->buckets[slot_for(shard, hash)], __ATOMIC_RELAXED);
    if (!block) return;
    __builtin_prefetch(block, 1);

    /* A search begins at the block's directory, which takes about two cache lines. That is right
     * after the header if the block has been moved, and otherwise where the read put it. */
    cobble_prefetch_lines(block + GRANULE, 2 * COBBLE_CACHE_LINE);
    cobble_prefetch_lines(block + padded_header(block, plan.alignment) + plan.skip,
                          2 * COBBLE_CACHE_LINE);
}

struct cobble_block *cobble_cache_find(struct cobble_cache *cache, uint64_t segment,
                                       uint32_t number) {
    if (!cache->shard_count) return NULL;
    struct shard *shard = shard_for(cache, name_hash(segment, number));
    pthread_mutex_lock(&shard->mutex);
    struct cobble_block *block = *find_link(shard, segment, number);
    if (block) {
        atomic_fetch_add_explicit(&block->pins, 1, memory_order_relaxed);
        if (block->hits < MAX_HITS) block->hits++;
    }
    pthread_mutex_unlock(&shard->mutex);
    return block;
}

struct cobble_slice cobble_block_bytes(const struct cobble_block *block) {
    return (struct cobble_slice){(const uint8_t *)block + block->start, block->size};
}

void cobble_block_release(struct cobble_block *block) {
    if (block->span)
        atomic_fetch_sub_explicit(&block->pins, 1, memory_order_release);
    else
        free(block);
}

static struct ring empty_ring(uint8_t *begin, uint8_t *end) {
    return (struct ring){begin, end, begin, end};
}

static void lay_out_shard(struct shard *shard, uint8_t *memory, size_t size) {
    size_t slot_count = size / 4096 & ~(size_t)7;
    uint8_t *ghosts = memory + slot_count * sizeof(void *);
    uint8_t *small = ghosts + slot_count * sizeof(struct ghost), *large = small + size / 8;
    *shard = (struct shard){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .small = empty_ring(small, large),
        .large = empty_ring(large, memory + size),
        .buckets = (void *)memory,
        .ghosts = (void *)ghosts,
        .slot_count = slot_count,
    };
}

int cobble_cache_open(size_t bytes, struct cobble_cache **cache, struct cobble_error *err) {
    size_t shard_count = cobble_max(1, cobble_min(bytes / SMALLEST_SHARD, 4 * cobble_core_count()));
    if (bytes < COBBLE_MIB) shard_count = 0;

    *cache =
        aligned_alloc(_Alignof(struct shard), sizeof **cache + shard_count * sizeof(struct shard));
    if (!*cache) return cobble_fail_memory(err);
    **cache = (struct cobble_cache){.shard_count = shard_count};
    if (!shard_count) return COBBLE_OK;

    /* Pages become resident as they are first used. Huge ones make a direct read cheaper, since
     * the kernel pins and lists fewer; and a read into pages shared with a child could be lost. */
    size_t shard_size = bytes / shard_count & ~(size_t)4095, size = shard_size * shard_count;
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        free(*cache);
        *cache = NULL;
        return cobble_fail_errno(err, "cannot map a cache of %zu bytes", bytes);
    }
    madvise(memory, size, MADV_HUGEPAGE);
    madvise(memory, size, MADV_DONTFORK);

    (*cache)->mapping = memory;
    (*cache)->mapping_size = size;
    for (size_t i = 0; i < shard_count; i++)
        lay_out_shard(&(*cache)->shards[i], memory + i * shard_size, shard_size);
    return COBBLE_OK;
}

bool cobble_cache_holds(const struct cobble_cache *cache, const void *address) {
    return (uintptr_t)address - (uintptr_t)cache->mapping < cache->mapping_size;
}

void cobble_cache_close(struct cobble_cache *cache) {
    if (cache && cache->mapping) munmap(cache->mapping, cache->mapping_size);
    free(cache);
}
