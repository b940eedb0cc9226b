#include "meta/deletions.h"

#include "meta/tiling.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The checkpoint of this name lists the entities. Each partition's, its fence, adds a hash to it.
 */
#define DELETED "deleted:"

/* Both kinds hold notes: pairs of a key and a value, sorted by both. */
enum { NOTE_SIZE = 16 };

static uint64_t key_of(const void *note) {
    return cobble_load_le(note, 8);
}

static uint64_t value_of(const void *note) {
    return cobble_load_le((const uint8_t *)note + 8, 8);
}

static int compare_notes(const void *a, const void *b) {
    if (key_of(a) != key_of(b)) return key_of(a) < key_of(b) ? -1 : 1;
    return (value_of(a) > value_of(b)) - (value_of(a) < value_of(b));
}

/* The last note whose key is at most `key`, or NULL. */
static const uint8_t *note_up_to(struct cobble_slice notes, uint64_t key) {
    const uint8_t *first = notes.data;
    size_t low = 0, high = notes.size / NOTE_SIZE;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (key_of(first + middle * NOTE_SIZE) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? first + (low - 1) * NOTE_SIZE : NULL;
}

static bool add_notes(struct cobble_arena *arena, struct cobble_slice *notes, const uint64_t *keys,
                      size_t count, uint64_t value) {
    uint8_t *all = cobble_arena_copy(arena, *notes, count * NOTE_SIZE);
    if (!all) return false;
    for (size_t i = 0; i < count; i++, notes->size += NOTE_SIZE)
        cobble_store_le(cobble_store_le(all + notes->size, keys[i], 8), value, 8);
    qsort(all, notes->size / NOTE_SIZE, NOTE_SIZE, compare_notes);
    notes->data = all;
    return true;
}

static uint64_t offset_at(struct cobble_slice offsets_by_commit, uint64_t commit) {
    const uint8_t *note = note_up_to(offsets_by_commit, commit);
    return note ? value_of(note) : 0;
}

struct fence_name {
    char text[sizeof DELETED + 16];
};

/* Offsets mean nothing in another cluster, even for a topic of the same name. */
static struct fence_name fence_name(const char *stream, uint64_t cluster) {
    struct fence_name name;
    snprintf(name.text, sizeof name.text, DELETED "%016" PRIx64,
             cobble_checksum(cobble_text(stream), cluster));
    return name;
}

static struct cobble_checkpoint find(const struct cobble_feed *feed, const char *stream) {
    const struct cobble_checkpoint *found = cobble_feed_find(feed, stream);
    return found ? *found : (struct cobble_checkpoint){stream};
}

static bool lags(const struct cobble_feed *feed, const struct cobble_checkpoint *live) {
    if (!cobble_stream_is(live, COBBLE_KAFKA_STREAM)) return false;
    const struct cobble_checkpoint *own = cobble_feed_find(feed, live->stream);
    return !own || (own->mark == live->mark && own->position < live->position);
}

static size_t count_notes(const struct cobble_feed *feed) {
    size_t size = 0;
    for (size_t i = 0; i < feed->checkpoint_count; i++)
        if (cobble_stream_is(&feed->checkpoints[i], DELETED))
            size += feed->checkpoints[i].detail.size;
    return size / NOTE_SIZE;
}

/* A fence never moves back: what any version had counted before a delete is older than it. */
static bool raise_fence(struct cobble_arena *arena, const struct cobble_feed *feed,
                        const struct cobble_checkpoint *live, uint64_t commit, bool has_room,
                        struct cobble_checkpoint *fence) {
    struct fence_name name = fence_name(live->stream, live->mark);
    *fence = find(feed, name.text);
    if (!(fence->stream = cobble_arena_copy(arena, cobble_text(name.text), 1))) return false;
    if (!has_room) fence->position = cobble_max(fence->position, live->position);
    return !has_room || live->position <= offset_at(fence->detail, commit) ||
           add_notes(arena, &fence->detail, &commit, 1, live->position);
}

static int compare_streams(const void *a, const void *b) {
    return strcmp(((const struct cobble_checkpoint *)a)->stream,
                  ((const struct cobble_checkpoint *)b)->stream);
}

int cobble_deletions_note(struct cobble_arena *arena, struct cobble_version *version,
                          const struct cobble_feed *live, struct cobble_deleted deleted,
                          uint64_t commit, struct cobble_error *err) {
    struct cobble_feed *feed = &version->feed;
    size_t lagging = 0;
    for (size_t i = 0; i < live->checkpoint_count; i++)
        lagging += lags(feed, &live->checkpoints[i]);
    if (!version->number || !lagging) return COBBLE_OK;
    bool has_room =
        deleted.hashes && count_notes(feed) + deleted.count + lagging <= COBBLE_MOST_DELETION_NOTES;

    struct cobble_checkpoint *news = cobble_arena_alloc(arena, 1 + lagging, sizeof *news);
    if (!news) return cobble_fail_memory(err);
    size_t count = 1;
    *news = find(feed, DELETED);
    news->position = commit;
    bool has_memory =
        !has_room || add_notes(arena, &news->detail, deleted.hashes, deleted.count, commit);
    for (size_t i = 0; has_memory && i < live->checkpoint_count; i++)
        if (lags(feed, &live->checkpoints[i]))
            has_memory =
                raise_fence(arena, feed, &live->checkpoints[i], commit, has_room, &news[count++]);
    if (!has_memory) return cobble_fail_memory(err);

    qsort(news, count, sizeof *news, compare_streams);
    return cobble_checkpoints_move(
        arena, feed, &(struct cobble_feed){.checkpoints = news, .checkpoint_count = count}, false,
        err);
}

static void drop(struct cobble_feed *feed, const struct cobble_checkpoint *checkpoint) {
    size_t at = (size_t)(checkpoint - feed->checkpoints);
    memmove(feed->checkpoints + at, checkpoint + 1,
            (--feed->checkpoint_count - at) * sizeof *checkpoint);
}

/* Fences sort before Kafka's checkpoints, so dropping one brings the next of those to place `i`. */
void cobble_deletions_forget(struct cobble_feed *feed) {
    const struct cobble_checkpoint *entities = cobble_feed_find(feed, DELETED);
    if (!entities) return;
    for (size_t i = 0; i < feed->checkpoint_count;) {
        struct cobble_checkpoint own = feed->checkpoints[i];
        const struct cobble_checkpoint *fence =
            cobble_stream_is(&own, COBBLE_KAFKA_STREAM)
                ? cobble_feed_find(feed, fence_name(own.stream, own.mark).text)
                : NULL;
        if (fence &&
            own.position >= cobble_max(fence->position, offset_at(fence->detail, UINT64_MAX)))
            drop(feed, fence);
        else
            i++;
    }
    bool is_last = entities + 1 == feed->checkpoints + feed->checkpoint_count;
    if (is_last || !cobble_stream_is(entities + 1, DELETED)) drop(feed, entities);
}

uint64_t cobble_deletions_latest(const struct cobble_feed *feed) {
    return find(feed, DELETED).position;
}

struct cobble_deletions cobble_deletions_in(const struct cobble_feed *feed, const char *stream,
                                            uint64_t cluster) {
    struct fence_name name = fence_name(stream, cluster);
    struct cobble_checkpoint fence = find(feed, name.text);
    return (struct cobble_deletions){find(feed, DELETED).detail, fence.detail, fence.position};
}

bool cobble_deletions_cover(const struct cobble_deletions *deletions, struct cobble_slice entity,
                            uint64_t offset) {
    if (!deletions->offsets_by_commit.size) return false;
    uint64_t hash = cobble_key_hash(entity);
    const uint8_t *latest = note_up_to(deletions->commits_by_entity, hash);
    return latest && key_of(latest) == hash &&
           offset < offset_at(deletions->offsets_by_commit, value_of(latest));
}
