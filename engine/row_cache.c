/* Each shard appends rows to a ring, which overwrites the oldest without looking. A slot holds a
 * row's place as a count of all bytes ever appended, so it shows by itself whether the row is gone.
 * A row that is found shortly before its turn is appended again. */
#include "engine/row_cache.h"

#include "base/thread.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { WAYS = 4, RING_BYTES_A_SLOT = 128 };

struct row {
    uint64_t signature[2];
    struct cobble_row_note note;
    uint32_t key_size;
    uint8_t bytes[]; /* The key, then the row. */
};

/* Changed under the shard's lock. Prefetching reads them without it. */
struct bucket {
    _Atomic uint64_t tags[WAYS];
    _Atomic uint64_t ends[WAYS]; /* 0 if unused. */
};

struct shard {
    _Alignas(COBBLE_CACHE_LINE) pthread_mutex_t mutex;
    uint64_t appended;
    struct bucket *buckets;
    uint8_t *ring;
};

struct cobble_row_cache {
    void *mapping;
    size_t mapping_size;
    size_t shard_count, bucket_count, ring_size;
    _Atomic uint64_t rows, hits, records, tiles;
    struct shard shards[];
};

static uint64_t tag_of(const struct cobble_row_name *name) {
    return (name->hash ^ name->signature[0]) * 0x9e3779b97f4a7c15;
}

static struct shard *shard_for(struct cobble_row_cache *cache, uint64_t tag) {
    return &cache->shards[(tag >> 48) * cache->shard_count >> 16];
}

static struct bucket *bucket_for(struct cobble_row_cache *cache, uint64_t tag) {
    return &shard_for(cache, tag)
                ->buckets[(uint64_t)(uint32_t)(tag >> 16) * cache->bucket_count >> 32];
}

static size_t span_of(const struct cobble_row_name *name) {
    return cobble_round_up(offsetof(struct row, bytes) + name->key.size + name->size,
                           COBBLE_CACHE_LINE);
}

static uint64_t load(const _Atomic uint64_t *word) {
    return atomic_load_explicit(word, memory_order_relaxed);
}

/* WAYS if no slot has the tag. */
static size_t way_of(const struct bucket *bucket, uint64_t tag) {
    size_t way = 0;
    while (way < WAYS && load(&bucket->tags[way]) != tag) way++;
    return way;
}

static bool can_hold(const struct cobble_row_cache *cache, const struct cobble_row_name *name) {
    return span_of(name) <= cache->ring_size / 4;
}

void cobble_row_cache_prefetch_slot(struct cobble_row_cache *cache,
                                    const struct cobble_row_name *name) {
    if (cache->shard_count) __builtin_prefetch(bucket_for(cache, tag_of(name)));
}

struct cobble_slice cobble_row_cache_locate(struct cobble_row_cache *cache,
                                            const struct cobble_row_name *name) {
    if (!can_hold(cache, name)) return (struct cobble_slice){0};
    uint64_t tag = tag_of(name);
    const struct bucket *bucket = bucket_for(cache, tag);
    size_t way = way_of(bucket, tag), span = span_of(name);
    if (way == WAYS) return (struct cobble_slice){0};
    size_t offset = (load(&bucket->ends[way]) - span) % cache->ring_size;
    return (struct cobble_slice){shard_for(cache, tag)->ring + offset, span};
}

/* Sets `*age` to how far round the ring it has come. */
static struct row *find_row(struct cobble_row_cache *cache, const struct cobble_row_name *name,
                            uint64_t *age) {
    uint64_t tag = tag_of(name);
    const struct shard *shard = shard_for(cache, tag);
    const struct bucket *bucket = bucket_for(cache, tag);
    size_t way = way_of(bucket, tag), span = span_of(name);
    uint64_t end = way < WAYS ? load(&bucket->ends[way]) : 0;
    if (end < span || (*age = shard->appended - (end - span)) > cache->ring_size) return NULL;

    /* If another row has the tag, its size may differ, and then this is not even the start of one.
     */
    size_t offset = (end - span) % cache->ring_size;
    struct row *row = (void *)(shard->ring + offset);
    bool is_it = offset + span <= cache->ring_size &&
                 memcmp(row->signature, name->signature, sizeof row->signature) == 0 &&
                 cobble_slice_equal((struct cobble_slice){row->bytes, row->key_size}, name->key);
    return is_it ? row : NULL;
}

static struct row *append_row(struct cobble_row_cache *cache, const struct cobble_row_name *name) {
    uint64_t tag = tag_of(name);
    struct shard *shard = shard_for(cache, tag);
    size_t span = span_of(name), offset = shard->appended % cache->ring_size;
    if (offset + span > cache->ring_size) {
        shard->appended += cache->ring_size - offset;
        offset = 0;
    }
    shard->appended += span;

    struct bucket *bucket = bucket_for(cache, tag);
    size_t way = way_of(bucket, tag);
    if (way == WAYS)
        for (size_t other = way = 0; other < WAYS; other++)
            if (load(&bucket->ends[other]) < load(&bucket->ends[way])) way = other;
    atomic_store_explicit(&bucket->tags[way], tag, memory_order_relaxed);
    atomic_store_explicit(&bucket->ends[way], shard->appended, memory_order_relaxed);

    struct row *row = (void *)(shard->ring + offset);
    memcpy(row->signature, name->signature, sizeof row->signature);
    row->key_size = (uint32_t)name->key.size;
    cobble_slice_copy(row->bytes, name->key);
    return row;
}

static void fill_row(struct row *row, struct cobble_row_note note, const uint8_t *bytes,
                     size_t size) {
    row->note = note;
    memcpy(row->bytes + row->key_size, bytes, size);
}

bool cobble_row_cache_find(struct cobble_row_cache *cache, const struct cobble_row_name *name,
                           bool (*is_current)(const void *context, struct cobble_row_note *note),
                           const void *context, uint8_t *row) {
    if (!can_hold(cache, name)) return false;
    struct shard *shard = shard_for(cache, tag_of(name));
    uint64_t age;
    pthread_mutex_lock(&shard->mutex);
    struct row *found = find_row(cache, name, &age);
    bool is_hit = found && is_current(context, &found->note);
    if (is_hit) {
        struct cobble_row_note note = found->note;
        memcpy(row, found->bytes + found->key_size, name->size);
        if (age > cache->ring_size / 4 * 3)
            fill_row(append_row(cache, name), note, row, name->size);
    }
    pthread_mutex_unlock(&shard->mutex);
    return is_hit;
}

void cobble_row_cache_put(struct cobble_row_cache *cache, const struct cobble_row_name *name,
                          struct cobble_row_note note, const uint8_t *row) {
    if (!can_hold(cache, name)) return;
    struct shard *shard = shard_for(cache, tag_of(name));
    uint64_t age;
    pthread_mutex_lock(&shard->mutex);
    struct row *found = find_row(cache, name, &age);
    if (!found || found->note.commit <= note.commit)
        fill_row(found ? found : append_row(cache, name), note, row, name->size);
    pthread_mutex_unlock(&shard->mutex);
}

struct cobble_row_counts cobble_row_cache_count(struct cobble_row_cache *cache,
                                                struct cobble_row_counts more) {
    more.rows += atomic_fetch_add(&cache->rows, more.rows);
    more.hits += atomic_fetch_add(&cache->hits, more.hits);
    more.records += atomic_fetch_add(&cache->records, more.records);
    more.tiles += atomic_fetch_add(&cache->tiles, more.tiles);
    return more;
}

int cobble_row_cache_open(size_t bytes, struct cobble_row_cache **cache, struct cobble_error *err) {
    size_t shard_count = cobble_min(bytes / COBBLE_MIB, 8 * cobble_core_count());
    *cache = aligned_alloc(COBBLE_CACHE_LINE, sizeof **cache + shard_count * sizeof(struct shard));
    if (!*cache) return cobble_fail_memory(err);
    **cache = (struct cobble_row_cache){.shard_count = shard_count};
    if (!shard_count) return COBBLE_OK;

    size_t shard_size = bytes / shard_count & ~(size_t)4095, size = shard_size * shard_count;
    size_t bucket_count = shard_size / (sizeof(struct bucket) + (size_t)WAYS * RING_BYTES_A_SLOT);
    size_t buckets_size = bucket_count * sizeof(struct bucket);
    /* It costs nothing until features are read. */
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        free(*cache);
        *cache = NULL;
        return cobble_fail_errno(err, "cannot map a row cache of %zu bytes", bytes);
    }
    madvise(memory, size, MADV_HUGEPAGE);
    madvise(memory, size, MADV_DONTFORK);

    **cache = (struct cobble_row_cache){memory, size, shard_count, bucket_count,
                                        shard_size - buckets_size};
    for (size_t i = 0; i < shard_count; i++, memory += shard_size)
        (*cache)->shards[i] =
            (struct shard){PTHREAD_MUTEX_INITIALIZER, 0, (void *)memory, memory + buckets_size};
    return COBBLE_OK;
}

void cobble_row_cache_close(struct cobble_row_cache *cache) {
    if (cache && cache->mapping) munmap(cache->mapping, cache->mapping_size);
    free(cache);
}
