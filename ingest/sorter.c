#include "ingest/sorter.h"

#include "ingest/run_merge.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Hashes are spread evenly, so chaining rows by their leading bits does most of the sorting as they
 * arrive, and leaves buckets small enough to finish inside the processor's cache. */
enum { BUCKET_BITS = 12, BUCKETS = 1 << BUCKET_BITS };

/* Every link is a wait for memory. A bucket has several chains so that those waits overlap. */
enum { CHAINS = 8 };

struct entry {
    uint64_t hash;
    uint64_t order;
    size_t previous; /* In its chain: the entry's offset in the lane, plus one. */
    uint32_t value_size;
    uint16_t key_size;
    bool deleted;
    uint8_t bytes[];
};

struct handle {
    uint64_t hash;
    const struct entry *entry;
};

struct lane {
    struct cobble_buffer entries;
    size_t count;
    size_t work_done;
    size_t newest[BUCKETS][CHAINS]; /* Like `previous`. */
};

struct cobble_sorter {
    const struct cobble_output *output;
    const struct cobble_rows *source;
    struct lane *lanes;
    size_t lane_count, lane_limit;
    struct cobble_buffer spills; /* Of `struct cobble_run`. */
    uint64_t rows;
    _Atomic uint64_t superseded;
};

const struct cobble_output *cobble_sorter_output(const struct cobble_sorter *sorter) {
    return sorter->output;
}

static size_t bucket_of(uint64_t hash) {
    return hash >> (64 - BUCKET_BITS);
}

int cobble_sorter_add(struct cobble_sorter *sorter, size_t lane_number, uint64_t order,
                      const struct cobble_row *row, struct cobble_error *err) {
    struct lane *lane = &sorter->lanes[lane_number];
    struct cobble_slice value = row->deleted ? (struct cobble_slice){0} : row->value;
    COBBLE_ASSERT(row->key.size <= COBBLE_MAX_KEY_SIZE && value.size <= COBBLE_MAX_VALUE_SIZE);

    size_t offset = lane->entries.size, size = sizeof(struct entry) + row->key.size + value.size;
    struct entry *entry =
        (void *)cobble_buffer_extend(&lane->entries, cobble_round_up(size, _Alignof(struct entry)));
    if (!entry) return cobble_fail_memory(err);

    uint64_t hash = cobble_key_hash(row->key);
    size_t *newest = &lane->newest[bucket_of(hash)][lane->count % CHAINS];
    *entry = (struct entry){
        hash, order, *newest, (uint32_t)value.size, (uint16_t)row->key.size, row->deleted};
    cobble_slice_copy(cobble_slice_copy(entry->bytes, row->key), value);
    *newest = offset + 1;
    lane->count++;
    cobble_give_way(&sorter->output->resources, &lane->work_done, size);
    return COBBLE_OK;
}

bool cobble_sorter_is_full(const struct cobble_sorter *sorter, size_t lane_number) {
    /* Should every row fall in one bucket, each needs a handle, and qsort() a copy of it. */
    const struct lane *lane = &sorter->lanes[lane_number];
    size_t for_a_row =
        sizeof(struct handle) +
        (sorter->source->reduce ? sizeof(struct cobble_sorted) : sizeof(struct handle));
    return lane->entries.size + lane->count * for_a_row >= sorter->lane_limit;
}

static struct cobble_record record_of(const struct entry *entry) {
    return (struct cobble_record){entry->hash,
                                  {entry->bytes, entry->key_size},
                                  {entry->bytes + entry->key_size, entry->value_size},
                                  entry->deleted ? COBBLE_RECORD_TOMBSTONE : 0};
}

static int compare_keys(const struct handle *a, const struct handle *b) {
    if (a->hash != b->hash) return a->hash < b->hash ? -1 : 1;
    return cobble_slice_compare(record_of(a->entry).key, record_of(b->entry).key);
}

/* The winner of each key comes first. */
static int compare_handles(const void *first, const void *second) {
    const struct handle *a = first, *b = second;
    int by_key = compare_keys(a, b);
    if (by_key) return by_key;
    if (a->entry->order != b->entry->order) return a->entry->order > b->entry->order ? -1 : 1;
    return (a->entry < b->entry) - (a->entry > b->entry);
}

static void gather_bucket(const struct cobble_sorter *sorter, size_t bucket,
                          struct cobble_range part, struct cobble_buffer *handles) {
    handles->size = 0;
    for (size_t i = 0; i < sorter->lane_count; i++) {
        const struct lane *lane = &sorter->lanes[i];
        size_t links[CHAINS];
        memcpy(links, lane->newest[bucket], sizeof links);
        for (size_t chain = 0, ended = 0; ended < CHAINS; chain = (chain + 1) % CHAINS) {
            ended = links[chain] ? 0 : ended + 1;
            if (ended) continue;
            const struct entry *entry = (const void *)(lane->entries.data + links[chain] - 1);
            struct handle handle = {entry->hash, entry};
            if (cobble_range_has(part, entry->hash))
                cobble_buffer_append(handles, (struct cobble_slice){&handle, sizeof handle});
            links[chain] = entry->previous;
            if (entry->previous) __builtin_prefetch(lane->entries.data + entry->previous);
            __builtin_prefetch((const uint8_t *)entry + 64); /* A small value will soon be read. */
            __builtin_prefetch((const uint8_t *)entry + 128);
        }
    }
}

struct reduction {
    struct cobble_buffer items, value;
};

static int reduce(const struct cobble_rows *source, const struct handle *handles, size_t count,
                  struct reduction *room, struct cobble_record *record, struct cobble_error *err) {
    struct cobble_sorted *items =
        (void *)cobble_buffer_reserve(&room->items, count * sizeof *items);
    if (!items) return cobble_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        items[i] =
            (struct cobble_sorted){handles[i].entry->order, record_of(handles[i].entry).value.data};
    room->value.size = 0;
    int rc = source->reduce(source, items, count, &room->value, err);
    record->value = cobble_buffer_slice(&room->value);
    return rc;
}

static int produce_sorted(void *context, struct cobble_range part, struct cobble_run_writer *writer,
                          struct cobble_error *err) {
    struct cobble_sorter *sorter = context;
    struct cobble_buffer buffer = {0};
    struct reduction room = {0};
    uint64_t superseded = 0;
    int rc = COBBLE_OK;
    for (size_t bucket = bucket_of(part.first); !rc && bucket <= bucket_of(part.last); bucket++) {
        gather_bucket(sorter, bucket, part, &buffer);
        if (buffer.failed) rc = cobble_fail_memory(err);
        struct handle *handles = (void *)buffer.data;
        size_t count = buffer.size / sizeof *handles;
        if (count) qsort(handles, count, sizeof *handles, compare_handles);

        for (size_t first = 0, end = 0; !rc && first < count; first = end) {
            struct cobble_record record = record_of(handles[first].entry);
            while (++end < count && compare_keys(&handles[first], &handles[end]) == 0) superseded++;
            if (sorter->source->reduce)
                rc = reduce(sorter->source, handles + first, end - first, &room, &record, err);
            if (!rc) rc = cobble_run_writer_add(writer, &record, err);
        }
    }
    cobble_buffer_free(&room.items);
    cobble_buffer_free(&room.value);
    sorter->superseded += superseded;
    cobble_buffer_free(&buffer);
    return rc;
}

static int write_lanes(struct cobble_sorter *sorter, const struct cobble_output *output,
                       struct cobble_run *run, struct cobble_error *err) {
    struct cobble_producer producer = {produce_sorted, sorter, COBBLE_ALL_HASHES,
                                       .stage = output->scratch ? NULL : "writing"};
    for (size_t i = 0; i < sorter->lane_count; i++)
        producer.expected_bytes += sorter->lanes[i].entries.size;
    int rc = cobble_run_write(output, &producer, run, err);

    for (size_t i = 0; i < sorter->lane_count; i++) {
        struct lane *lane = &sorter->lanes[i];
        sorter->rows += lane->count;
        lane->entries.size = lane->count = 0;
        memset(lane->newest, 0, sizeof lane->newest);
    }
    return rc;
}

int cobble_sorter_spill(struct cobble_sorter *sorter, struct cobble_error *err) {
    struct cobble_output scratch = *sorter->output;
    scratch.scratch = true;
    scratch.partition_bits = 0;

    struct cobble_run spill;
    int rc = write_lanes(sorter, &scratch, &spill, err);
    cobble_buffer_append(&sorter->spills, (struct cobble_slice){&spill, sizeof spill});
    return !rc && sorter->spills.failed ? cobble_fail_memory(err) : rc;
}

int cobble_sorter_append(struct cobble_sorter *sorter, const struct cobble_row *row,
                         struct cobble_error *err) {
    int rc = cobble_sorter_is_full(sorter, 0) ? cobble_sorter_spill(sorter, err) : COBBLE_OK;
    return rc ? rc : cobble_sorter_add(sorter, 0, 0, row, err);
}

static void free_lanes(struct cobble_sorter *sorter) {
    for (size_t i = 0; i < sorter->lane_count; i++) cobble_buffer_free(&sorter->lanes[i].entries);
}

static int merge_spills(struct cobble_sorter *sorter, struct cobble_run *run,
                        struct cobble_error *err) {
    int rc = cobble_sorter_spill(sorter, err);
    if (rc) return rc;
    free_lanes(sorter); /* The merge needs their memory. */

    const struct cobble_output *output = sorter->output;
    const struct cobble_run *spills = (const void *)sorter->spills.data;
    size_t count = sorter->spills.size / sizeof *spills;
    struct cobble_run_source *sources = cobble_arena_alloc(output->arena, count, sizeof *sources);
    if (!sources) return cobble_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        sources[i] = (struct cobble_run_source){&spills[i], output->directory};

    struct cobble_run_merge merge = {sources, count, COBBLE_ALL_HASHES, COBBLE_KEEP_ALL, "sorting"};
    rc = cobble_runs_merge(output, &merge, run, err);
    sorter->superseded += merge.superseded;
    for (size_t i = 0; i < count; i++) cobble_run_discard(output, &spills[i]);
    return rc;
}

int cobble_sort(const struct cobble_output *output, struct cobble_rows *rows,
                struct cobble_run *run, struct cobble_sort_counts *counts,
                struct cobble_error *err) {
    size_t lanes = cobble_resources_threads(&output->resources);
    size_t share = output->resources.memory / lanes;
    struct cobble_sorter sorter = {
        .output = output,
        .source = rows,
        .lanes = calloc(lanes, sizeof *sorter.lanes),
        .lane_count = lanes,
        /* The rest is for the thread's parser and its segment writer. */
        .lane_limit = share - cobble_min(share, COBBLE_MEMORY_PER_THREAD) / 4 * 3,
    };
    if (!sorter.lanes) return cobble_fail_memory(err);

    int rc = rows->pour(rows, &sorter, err);
    if (!rc)
        rc = sorter.spills.size ? merge_spills(&sorter, run, err)
                                : write_lanes(&sorter, output, run, err);

    *counts = (struct cobble_sort_counts){sorter.rows, sorter.superseded};
    if (!rc && rows->review) rc = rows->review(rows, *counts, err);
    free_lanes(&sorter);
    free(sorter.lanes);
    cobble_buffer_free(&sorter.spills);
    return rc;
}
