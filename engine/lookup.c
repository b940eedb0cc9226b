#include "engine/lookup.h"

#include "engine/row_lookup.h"

#include <stdlib.h>

/* Bytes of a record that are loaded ahead: all of most tiles, and otherwise the key. */
enum { TILES_AHEAD = 4096, KEY_AHEAD = 64 };

static struct cobble_segment *segment_for(const struct cobble_run *run, uint64_t hash) {
    size_t i = cobble_run_seek(run, hash);
    bool inside = i < run->segment_count && run->segments[i].summary.hashes.first <= hash;
    return inside ? run->segments[i].opened : NULL;
}

bool cobble_run_may_hold(const struct cobble_run *run, uint64_t hash) {
    const struct cobble_segment *segment = segment_for(run, hash);
    if (!segment || segment->damage) return segment != NULL;
    return cobble_index_may_hold(&segment->index, cobble_index_find(&segment->index, hash), hash);
}

/* A damaged segment may hold anything, so it is a place too, and the last one. */
static void next_place(const struct cobble_lookup *lookup, struct cobble_place *place) {
    uint64_t hash = lookup->hash;
    for (;;) {
        if (place->segment && place->block > 0 &&
            cobble_index_hash(&place->segment->index, place->block) == hash) {
            place->block--; /* Keys that share the hash may have spilled over from it. */
        } else {
            place->segment = NULL;
            while (!place->segment && place->older_runs > 0)
                place->segment = segment_for(&lookup->partition->runs[--place->older_runs], hash);
            if (!place->segment || place->segment->damage) return;
            place->block = cobble_index_find(&place->segment->index, hash);
        }
        if (cobble_index_may_hold(&place->segment->index, place->block, hash)) return;
    }
}

static void add_searches(struct cobble_prefetch *prefetch, const struct cobble_run *runs,
                         size_t count, uint64_t hash) {
    for (size_t r = 0; r < count; r++) {
        const struct cobble_segment *segment = segment_for(&runs[r], hash);
        if (segment && !segment->damage) cobble_prefetch_add(prefetch, &segment->index, hash);
    }
}

void cobble_runs_prefetch(const struct cobble_run *runs, size_t count, uint64_t hash) {
    if (count < 2) return; /* A lone search has nothing to overlap with. */
    struct cobble_prefetch prefetch;
    prefetch.count = 0;
    add_searches(&prefetch, runs, count, hash);
    cobble_prefetch_flush(&prefetch);
}

void cobble_lookups_prefetch(const struct cobble_table *table, struct cobble_cursor keys,
                             size_t count) {
    struct cobble_prefetch prefetch;
    prefetch.count = 0;
    while (count--) {
        uint64_t hash = cobble_key_hash(cobble_take_key(&keys));
        const struct cobble_partition *partition =
            cobble_version_find(&table->versions[COBBLE_LIVE], hash);
        if (partition) add_searches(&prefetch, partition->runs, partition->run_count, hash);
    }
    cobble_prefetch_flush(&prefetch);
}

static bool wants_whole_page(const struct cobble_ask *ask) {
    return !ask->top && (!ask->parts || (ask->parts == COBBLE_ALL_PARTS && !ask->model.size));
}

static bool may_read_in_pieces(const struct cobble_lookup *lookup, uint32_t block_size) {
    return lookup->ask && !wants_whole_page(lookup->ask) &&
           cobble_pieces_pay(lookup->ask, block_size);
}

void cobble_lookup_plan(struct cobble_lookup *lookup, const struct cobble_table *table,
                        const struct cobble_ask *ask, struct cobble_slice key) {
    uint64_t hash = cobble_key_hash(key);
    *lookup = (struct cobble_lookup){
        .result.answer = {.code = COBBLE_MISSING, .commit = table->commit},
        .key = key,
        .hash = hash,
        .partition = cobble_version_find(&table->versions[COBBLE_LIVE], hash),
        .ask = table->kind == COBBLE_KIND_PAGES ? ask : NULL,
    };
    if (!lookup->partition) {
        lookup->result =
            COBBLE_FIXED_ANSWER(COBBLE_UNAVAILABLE, "this key's partition is not held here");
        return;
    }
    lookup->place.older_runs = (uint32_t)lookup->partition->run_count;
    next_place(lookup, &lookup->place);

    /* One block is pinned at a time, and any of them may turn out to be the one. What is extracted
     * from a page takes the place of its block. */
    struct cobble_place place = lookup->place;
    for (; place.segment && !place.segment->damage; next_place(lookup, &place)) {
        uint32_t size = cobble_index_block_size(&place.segment->index, place.block);
        size_t footprint = cobble_block_footprint(size, place.segment->alignment);
        if (lookup->ask) footprint += cobble_extract_overhead(ask, size);
        if (may_read_in_pieces(lookup, size))
            footprint += cobble_pieces_overhead(ask, place.segment->alignment);
        lookup->footprint = cobble_max(lookup->footprint, footprint);
    }
    if (place.segment) lookup->footprint += sizeof(struct cobble_error);
}

static void fail_malformed(struct cobble_lookup *lookup) {
    struct cobble_error err;
    struct cobble_origin origin = {
        lookup->place.segment->file.path,
        cobble_index_offset(&lookup->place.segment->index, lookup->place.block)};
    (void)cobble_fail_damaged(&err, origin, "a page record is malformed");
    cobble_lookup_fail(lookup, &err);
}

/* Returns true when the lookup has its result, and false if it lacks some sections. */
static bool extract(struct cobble_lookup *lookup, struct cobble_extraction *extraction,
                    struct cobble_sections *lacking) {
    struct cobble_buffer out = {0};
    struct cobble_error err;
    if (cobble_extract(extraction, lookup->ask, lookup->key, lacking, &out, &err)) {
        cobble_buffer_free(&out);
        if (err.code == COBBLE_CORRUPT)
            fail_malformed(lookup);
        else
            cobble_lookup_fail(lookup, &err);
        return true;
    }
    if (lacking->count) return false;
    cobble_lookup_release(lookup);
    lookup->made = out.data;
    lookup->result.answer.code = COBBLE_OK;
    lookup->result.answer.value = cobble_buffer_slice(&out);
    lookup->result.form = lookup->ask->top ? COBBLE_SELECTION : COBBLE_PAGE;
    return true;
}

static void extract_from_whole(struct cobble_lookup *lookup, struct cobble_slice value) {
    struct cobble_extraction extraction;
    struct cobble_sections lacking;
    extraction.hits = NULL;
    extraction.hit_count = 0;
    if (cobble_page_layout_decode(value, value.size, &extraction.layout))
        extract(lookup, &extraction, &lacking);
    else
        fail_malformed(lookup);
    free(extraction.hits);
}

/* Adds the record, if there is one, and moves on. Returns true only if that fails. */
static bool add_tiles(struct cobble_lookup *lookup, const struct cobble_record *record) {
    struct cobble_error err;
    if (record && !(record->flags & COBBLE_RECORD_TOMBSTONE) &&
        cobble_row_lookup_add(lookup, record->value, &err)) {
        cobble_lookup_fail(lookup, &err);
        return true;
    }
    bool is_last = record && record->flags & COBBLE_RECORD_HIDES_OLDER;
    cobble_block_release(lookup->block);
    lookup->block = NULL;
    if (record) lookup->place.segment = NULL; /* A run has one record of a key. */
    if (!is_last) next_place(lookup, &lookup->place);
    return false;
}

/* Returns true if the block settles the answer. Otherwise moves on to the next place. */
static bool search_block(struct cobble_lookup *lookup) {
    struct cobble_record record;
    bool found =
        cobble_block_find(cobble_block_bytes(lookup->block), lookup->hash, lookup->key, &record);
    if (lookup->windows) return add_tiles(lookup, found ? &record : NULL);
    if (!found || record.flags & COBBLE_RECORD_TOMBSTONE) {
        cobble_lookup_release(lookup);
        lookup->needs_whole_block = false;
        if (!found) next_place(lookup, &lookup->place);
    } else if (lookup->ask && !wants_whole_page(lookup->ask)) {
        extract_from_whole(lookup, record.value);
    } else {
        lookup->result.answer.code = COBBLE_OK;
        lookup->result.answer.value = record.value;
        lookup->result.form = lookup->ask    ? COBBLE_PAGE
                              : record.flags ? COBBLE_COMPRESSED
                                             : COBBLE_PLAIN;
    }
    return found;
}

/* The same for a piece. If that is not what was hoped for, the whole block will show why. */
static bool search_piece(struct cobble_lookup *lookup, struct cobble_cache *cache, bool fresh) {
    struct cobble_pieces *pieces = lookup->pieces;
    if (!cobble_pieces_take(pieces, lookup->key, lookup->block, fresh)) {
        cobble_lookup_release(lookup);
        lookup->needs_whole_block = true;
        return false;
    }
    if (fresh) cobble_cache_publish(cache, lookup->block);
    lookup->block = NULL;

    struct cobble_sections lacking;
    if (extract(lookup, &pieces->extraction, &lacking)) return true;
    cobble_pieces_want(pieces, lacking);
    return false;
}

struct cobble_span cobble_lookup_span(const struct cobble_lookup *lookup) {
    if (lookup->pieces) return lookup->pieces->next;
    return cobble_block_span(lookup->place.segment, lookup->place.block);
}

/* For a block that is not cached. Without the memory for pieces, it is simply read whole. */
static bool begin_pieces(struct cobble_lookup *lookup) {
    if (!lookup->ask || lookup->pieces || lookup->needs_whole_block) return false;
    struct cobble_span block = cobble_lookup_span(lookup);
    if (may_read_in_pieces(lookup, block.size))
        lookup->pieces = cobble_pieces_new(lookup->place.segment, block, lookup->key);
    return lookup->pieces != NULL;
}

void cobble_lookup_approach(struct cobble_lookup *lookup, struct cobble_cache *cache) {
    struct cobble_place place = lookup->place;
    if (!place.segment || place.segment->damage) return;
    uint64_t name = lookup->pieces ? lookup->pieces->next.name : cobble_block_name(place.segment);
    lookup->block = cobble_cache_find(cache, name, place.block);
    if (lookup->block && !lookup->pieces)
        cobble_block_prefetch_record(cobble_block_bytes(lookup->block), lookup->hash,
                                     lookup->windows ? TILES_AHEAD : KEY_AHEAD);
}

enum cobble_step cobble_lookup_step(struct cobble_lookup *lookup, struct cobble_cache *cache) {
    const struct cobble_segment *segment = lookup->place.segment;
    if (segment && segment->damage) {
        cobble_lookup_fail(lookup, segment->damage);
    } else if (segment) {
        if (!lookup->block) return begin_pieces(lookup) ? COBBLE_MOVED_ON : COBBLE_NEEDS_READ;
        bool is_settled =
            lookup->pieces ? search_piece(lookup, cache, false) : search_block(lookup);
        if (!is_settled && lookup->place.segment) return COBBLE_MOVED_ON;
    }
    struct cobble_error err;
    if (lookup->windows && cobble_row_lookup_finish(lookup, &err)) cobble_lookup_fail(lookup, &err);
    return COBBLE_ANSWERED;
}

bool cobble_lookup_advance(struct cobble_lookup *lookup, struct cobble_cache *cache) {
    enum cobble_step progress;
    do cobble_lookup_approach(lookup, cache);
    while ((progress = cobble_lookup_step(lookup, cache)) == COBBLE_MOVED_ON);
    return progress == COBBLE_ANSWERED;
}

bool cobble_lookup_resume(struct cobble_lookup *lookup, struct cobble_cache *cache) {
    if (lookup->pieces)
        return search_piece(lookup, cache, true) || cobble_lookup_advance(lookup, cache);

    struct cobble_error err;
    if (cobble_segment_check_block(lookup->place.segment, cobble_lookup_span(lookup).offset,
                                   cobble_block_bytes(lookup->block), &err)) {
        lookup->place.segment->suspect = true;
        cobble_lookup_fail(lookup, &err);
        return true;
    }
    cobble_cache_publish(cache, lookup->block);
    return search_block(lookup) || cobble_lookup_advance(lookup, cache);
}

void cobble_lookup_fail(struct cobble_lookup *lookup, const struct cobble_error *err) {
    cobble_lookup_release(lookup);
    lookup->result = COBBLE_FIXED_ANSWER(COBBLE_NO_MEMORY, "out of memory");
    if ((lookup->made = strdup(err->message)))
        lookup->result.answer = (struct cobble_answer){err->code, cobble_text(lookup->made), 0};
}

/* Most have nothing to free, and a request may release thousands, so that is tested here. */
void cobble_lookup_release(struct cobble_lookup *lookup) {
    if (lookup->block) cobble_block_release(lookup->block);
    if (lookup->pieces) cobble_pieces_free(lookup->pieces);
    if (lookup->tally) free(lookup->tally);
    if (lookup->made) free(lookup->made);
    lookup->windows = NULL;
    lookup->tally = NULL;
    lookup->block = NULL;
    lookup->pieces = NULL;
    lookup->made = NULL;
}
