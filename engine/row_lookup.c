#include "engine/row_lookup.h"

#include "format/entity.h"

#include <stdlib.h>

enum { BURST = COBBLE_PREFETCH_KEYS, ROOM = 4 * BURST, ROWS_AHEAD = 4, MOST_PREFETCHED = 1024 };

static struct cobble_row_name name_of(const struct cobble_windows *windows, struct cobble_slice key,
                                      uint64_t hash) {
    return (struct cobble_row_name){windows->signature, key, hash, windows->numbers_size};
}

static size_t ahead_by(const struct cobble_row_scout *scout, size_t keys) {
    return cobble_min(scout->count, scout->taken + keys);
}

/* Touching a new page holds the processor up, unless many such touches come close together. */
static void touch_pages(struct cobble_row_scout *scout, const struct cobble_windows *windows) {
    size_t first = scout->named;
    for (; scout->named < ahead_by(scout, ROOM - BURST); scout->named++) {
        struct cobble_slice key = cobble_take_key(&scout->keys);
        scout->names[scout->named % ROOM] = name_of(windows, key, cobble_key_hash(key));
    }
    for (size_t i = first; i < scout->named; i++)
        cobble_row_cache_prefetch_slot(windows->cache, &scout->names[i % ROOM]);

    for (first = scout->located; scout->located < ahead_by(scout, ROOM / 2); scout->located++)
        scout->places[scout->located % ROOM] =
            cobble_row_cache_locate(windows->cache, &scout->names[scout->located % ROOM]);
    for (size_t i = first; i < scout->located; i++) {
        struct cobble_slice place = scout->places[i % ROOM];
        if (!place.size) continue;
        __builtin_prefetch(place.data);
        __builtin_prefetch((const uint8_t *)place.data + place.size - 1);
    }
}

const struct cobble_row_name *cobble_row_scout_next(struct cobble_row_scout *scout,
                                                    const struct cobble_windows *windows) {
    if (scout->taken % BURST == 0) touch_pages(scout, windows);
    while (scout->fetched < ahead_by(scout, ROWS_AHEAD)) {
        struct cobble_slice place = scout->places[scout->fetched++ % ROOM];
        cobble_prefetch_lines(place.data, cobble_min(place.size, MOST_PREFETCHED));
    }
    return &scout->names[scout->taken++ % ROOM];
}

struct checking {
    const struct cobble_windows *windows;
    const struct cobble_partition *partition;
    uint64_t hash;
    bool *seen;
};

/* A row of an earlier commit is still true if no run since may hold its entity. The filters say so,
 * except of the oldest run: a merge into that leaves no trace of a delete. */
static bool is_current(const void *context, struct cobble_row_note *note) {
    const struct checking *checking = context;
    const struct cobble_partition *partition = checking->partition;
    int32_t now = checking->windows->now;
    uint64_t commit = checking->windows->table->commit;
    if (now < note->from || now >= note->until || note->commit > commit) return false;

    size_t count = partition->run_count, older = count;
    while (older && partition->runs[older - 1].last_commit > note->commit) older--;
    if (note->seen && !older) return false;
    if (older < count) cobble_runs_prefetch(partition->runs + older, count - older, checking->hash);
    for (size_t r = older; r < count; r++)
        if (cobble_run_may_hold(&partition->runs[r], checking->hash)) return false;
    note->commit = commit;
    *checking->seen = note->seen;
    return true;
}

static struct cobble_wire_answer complete_row(const struct cobble_windows *windows, uint8_t *row,
                                              bool seen) {
    memcpy(row + windows->numbers_size, windows->trailer,
           windows->row_size - windows->numbers_size);
    return (struct cobble_wire_answer){
        {COBBLE_OK, {row, windows->row_size}, windows->table->commit},
        seen ? COBBLE_ROW : COBBLE_UNSEEN_ROW};
}

void cobble_row_lookup_plan(struct cobble_lookup *lookup, struct cobble_windows *windows,
                            const struct cobble_row_name *name, uint8_t *row) {
    uint64_t hash = name->hash;
    const struct cobble_partition *partition =
        cobble_version_find(&windows->table->versions[COBBLE_LIVE], hash);
    bool seen = false;
    windows->counts.rows++;
    if (partition &&
        cobble_row_cache_find(windows->cache, name, is_current,
                              &(struct checking){windows, partition, hash, &seen}, row)) {
        windows->counts.hits++;
        *lookup = (struct cobble_lookup){.result = complete_row(windows, row, seen)};
        return;
    }
    size_t entity_columns = windows->table->versions[COBBLE_LIVE].features.entity_count;
    if (!cobble_entity_is_well_formed(entity_columns, name->key)) {
        *lookup = (struct cobble_lookup){
            .result = COBBLE_FIXED_ANSWER(COBBLE_INVALID, COBBLE_ENTITY_RULE)};
        return;
    }
    if (partition) cobble_runs_prefetch(partition->runs, partition->run_count, hash);
    cobble_lookup_plan(lookup, windows->table, NULL, name->key);
    if (!partition) return;
    lookup->windows = windows;
    lookup->row = row;
    lookup->footprint += cobble_tally_size(windows);
}

static int begin_tally(struct cobble_lookup *lookup, struct cobble_error *err) {
    if (lookup->tally) return COBBLE_OK;
    if (!(lookup->tally = malloc(cobble_tally_size(lookup->windows))))
        return cobble_fail_memory(err);
    cobble_tally_begin(lookup->tally, lookup->windows);
    return COBBLE_OK;
}

int cobble_row_lookup_add(struct cobble_lookup *lookup, struct cobble_slice value,
                          struct cobble_error *err) {
    int rc = begin_tally(lookup, err);
    if (rc || cobble_tally_add(lookup->tally, lookup->windows, value)) return rc;
    struct cobble_origin origin = {lookup->place.segment->file.path,
                                   cobble_lookup_span(lookup).offset};
    return cobble_fail_damaged(err, origin, "a record of tiles is malformed");
}

int cobble_row_lookup_finish(struct cobble_lookup *lookup, struct cobble_error *err) {
    int rc = begin_tally(lookup, err);
    if (rc) return rc;
    const struct cobble_windows *windows = lookup->windows;
    const struct cobble_tally *tally = lookup->tally;
    struct cobble_row_name name = name_of(windows, lookup->key, lookup->hash);
    struct cobble_row_note note = {windows->table->commit, windows->now, tally->until, tally->seen};
    cobble_tally_end(tally, windows, lookup->row);
    cobble_row_cache_put(windows->cache, &name, note, lookup->row);
    lookup->result = complete_row(windows, lookup->row, tally->seen);
    cobble_lookup_release(lookup);
    return COBBLE_OK;
}
