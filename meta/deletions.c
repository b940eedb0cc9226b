/* The checkpoint named DELETED has notes of an entity and a commit. A fence is a checkpoint too:
 * its position is the offset reached, its mark the cluster, and its notes are of a commit and an
 * offset. */
#include "meta/deletions.h"

#include "format/notes.h"
#include "meta/tiling.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define DELETED COBBLE_DELETED_STREAM
#define UNLISTED UINT64_MAX /* In a fence, stands for the commits whose entities are unknown. */

/* Notes */

/* The last note whose key is at most `key`, or NULL. */
static const uint8_t *note_up_to(struct cobble_slice notes, uint64_t key) {
    const uint8_t *first = notes.data;
    size_t low = 0, high = notes.size / COBBLE_NOTE_SIZE;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (cobble_note_key(first + middle * COBBLE_NOTE_SIZE) <= key)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? first + (low - 1) * COBBLE_NOTE_SIZE : NULL;
}

static bool add_notes(struct cobble_arena *arena, struct cobble_slice *notes, const uint64_t *keys,
                      size_t count, uint64_t value) {
    uint8_t *all = cobble_arena_copy(arena, *notes, count * COBBLE_NOTE_SIZE);
    if (!all) return false;
    for (size_t i = 0; i < count; i++, notes->size += COBBLE_NOTE_SIZE)
        cobble_store_le(cobble_store_le(all + notes->size, keys[i], 8), value, 8);
    qsort(all, notes->size / COBBLE_NOTE_SIZE, COBBLE_NOTE_SIZE, cobble_note_compare);
    notes->data = all;
    return true;
}

static uint64_t offset_at(struct cobble_slice offsets_by_commit, uint64_t commit) {
    const uint8_t *note = note_up_to(offsets_by_commit, commit);
    return note ? cobble_note_value(note) : 0;
}

static uint64_t unknown_before(struct cobble_slice offsets_by_commit) {
    const uint8_t *last = note_up_to(offsets_by_commit, UNLISTED);
    return last && cobble_note_key(last) == UNLISTED ? cobble_note_value(last) : 0;
}

static bool note_offset(struct cobble_arena *arena, struct cobble_checkpoint *fence,
                        uint64_t commit) {
    if (fence->position <= offset_at(fence->detail, commit) && commit != UNLISTED) return true;
    if (commit == UNLISTED && unknown_before(fence->detail)) fence->detail.size -= COBBLE_NOTE_SIZE;
    return add_notes(arena, &fence->detail, &commit, 1, fence->position);
}

/* Fences */

enum { FENCE_PREFIX_SIZE = sizeof DELETED - 1 + 16 };

struct name {
    char text[UINT8_MAX + 1];
};

/* Offsets mean nothing in another cluster, even for a topic of the same name. */
static struct name fence_name(const char *stream, uint64_t cluster) {
    struct name name;
    snprintf(name.text, sizeof name.text, DELETED "%016" PRIx64 "%s", cluster,
             stream + strlen(COBBLE_KAFKA_STREAM));
    return name;
}

static bool is_fence(const struct cobble_checkpoint *checkpoint) {
    return cobble_stream_is(checkpoint, DELETED) && strlen(checkpoint->stream) > FENCE_PREFIX_SIZE;
}

static struct cobble_checkpoint find(const struct cobble_feed *feed, const char *stream) {
    const struct cobble_checkpoint *found = cobble_feed_find(feed, stream);
    return found ? *found : (struct cobble_checkpoint){stream};
}

/* Where a feed is in a fence's partition. */
struct standing {
    bool can_read; /* False once it has taken the partition from another cluster. */
    uint64_t offset;
};

static struct standing standing_at(const struct cobble_feed *feed,
                                   const struct cobble_checkpoint *fence) {
    struct name stream;
    snprintf(stream.text, sizeof stream.text, COBBLE_KAFKA_STREAM "%s",
             fence->stream + FENCE_PREFIX_SIZE);
    struct cobble_checkpoint own = find(feed, stream.text);
    if (own.position && own.mark != fence->mark) return (struct standing){.can_read = false};
    return (struct standing){true, own.position};
}

static bool takes_notes(const struct cobble_feed *feed, const struct cobble_checkpoint *fence) {
    if (!is_fence(fence)) return false;
    struct standing own = standing_at(feed, fence);
    return own.can_read && own.offset < fence->position;
}

static int compare_fences(const void *a, const void *b) {
    const struct cobble_checkpoint *left = a, *right = b;
    int order = strcmp(left->stream, right->stream);
    return order ? order : (left->position < right->position) - (left->position > right->position);
}

int cobble_deletions_inherit(struct cobble_arena *arena, struct cobble_table *table,
                             enum cobble_role role, struct cobble_error *err) {
    const struct cobble_version *live = &table->versions[COBBLE_LIVE];
    struct cobble_feed *feed = &table->versions[role].feed;
    if (table->kind != COBBLE_KIND_TILES) return COBBLE_OK;
    struct cobble_checkpoint *fences =
        cobble_arena_alloc(arena, live->feed.checkpoint_count, sizeof *fences);
    if (!fences) return cobble_fail_memory(err);

    size_t count = 0;
    for (size_t i = 0; i < live->feed.checkpoint_count; i++) {
        struct cobble_checkpoint fence = live->feed.checkpoints[i];
        if (cobble_stream_is(&fence, COBBLE_KAFKA_STREAM)) {
            struct name name = fence_name(fence.stream, fence.mark);
            if (!(fence.stream = cobble_arena_copy(arena, cobble_text(name.text), 1)))
                return cobble_fail_memory(err);
        }
        if (!is_fence(&fence)) continue;
        struct cobble_checkpoint old = find(feed, fence.stream);
        if (fence.position <= cobble_max(standing_at(feed, &fence).offset, old.position)) continue;
        fence.detail = old.detail;
        fences[count++] = fence;
    }

    /* The live version may have both a checkpoint and a fence, and then the higher sorts first. */
    qsort(fences, count, sizeof *fences, compare_fences);
    struct cobble_feed news = {.checkpoints = fences};
    for (size_t i = 0; i < count; i++)
        if (i == 0 || strcmp(fences[i - 1].stream, fences[i].stream) != 0)
            fences[news.checkpoint_count++] = fences[i];
    return cobble_checkpoints_move(arena, feed, &news, false, err);
}

static int note_in(struct cobble_arena *arena, struct cobble_feed *feed,
                   struct cobble_deleted deleted, uint64_t commit, struct cobble_error *err) {
    size_t lagging = 0, notes = 0;
    for (size_t i = 0; i < feed->checkpoint_count; i++) {
        lagging += takes_notes(feed, &feed->checkpoints[i]);
        if (cobble_stream_is(&feed->checkpoints[i], DELETED))
            notes += feed->checkpoints[i].detail.size / COBBLE_NOTE_SIZE;
    }
    if (!lagging) return COBBLE_OK;
    bool has_room = deleted.hashes && notes + deleted.count + lagging <= COBBLE_MOST_DELETION_NOTES;

    struct cobble_checkpoint entities = find(feed, DELETED);
    entities.position = commit;
    if (has_room && !add_notes(arena, &entities.detail, deleted.hashes, deleted.count, commit))
        return cobble_fail_memory(err);
    struct cobble_feed news = {.checkpoints = &entities, .checkpoint_count = 1};
    int rc = cobble_checkpoints_move(arena, feed, &news, false, err);
    for (size_t i = 0; !rc && i < feed->checkpoint_count; i++)
        if (takes_notes(feed, &feed->checkpoints[i]) &&
            !note_offset(arena, &feed->checkpoints[i], has_room ? commit : UNLISTED))
            rc = cobble_fail_memory(err);
    return rc;
}

int cobble_deletions_note(struct cobble_arena *arena, struct cobble_table *table,
                          struct cobble_deleted deleted, struct cobble_error *err) {
    int rc = COBBLE_OK;
    for (enum cobble_role role = 0; !rc && role < COBBLE_MAX_VERSIONS; role++) {
        if (!table->versions[role].number) continue;
        rc = cobble_deletions_inherit(arena, table, role, err);
        if (!rc) rc = note_in(arena, &table->versions[role].feed, deleted, table->commit, err);
    }
    return rc;
}

int cobble_deletions_lower(struct cobble_arena *arena, struct cobble_table *table,
                           const struct cobble_shortfall *shortfall, struct cobble_error *err) {
    const struct cobble_feed *live = &table->versions[COBBLE_LIVE].feed;
    /* Otherwise another tiler has lowered it, and may since have read beyond this end. */
    if (cobble_deletions_in(live, shortfall->stream, shortfall->cluster).reached !=
        shortfall->reached)
        return COBBLE_OK;
    struct name name = fence_name(shortfall->stream, shortfall->cluster);
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++) {
        struct cobble_checkpoint *fence =
            (struct cobble_checkpoint *)cobble_feed_find(&table->versions[v].feed, name.text);
        if (!fence) continue;
        bool had_notes = fence->detail.size;
        fence->position = shortfall->end;
        fence->detail.size = 0;
        if (had_notes && !note_offset(arena, fence, UNLISTED)) return cobble_fail_memory(err);
    }
    return COBBLE_OK;
}

static void drop(struct cobble_feed *feed, const struct cobble_checkpoint *checkpoint) {
    size_t at = (size_t)(checkpoint - feed->checkpoints);
    memmove(feed->checkpoints + at, checkpoint + 1,
            (--feed->checkpoint_count - at) * sizeof *checkpoint);
}

/* Nothing goes by age, as a longer window or another column of times may yet reach old events. */
void cobble_deletions_forget(struct cobble_version *version) {
    struct cobble_feed *feed = &version->feed;
    bool has_notes = false;
    for (size_t i = feed->checkpoint_count; i-- > 0;) {
        struct cobble_checkpoint *fence = &feed->checkpoints[i];
        if (!is_fence(fence)) continue;
        struct standing own = standing_at(feed, fence);
        uint64_t noted =
            cobble_max(unknown_before(fence->detail), offset_at(fence->detail, UNLISTED - 1));
        if (!own.can_read || own.offset >= noted) fence->detail.size = 0;
        if (own.offset >= fence->position)
            drop(feed, fence);
        else
            has_notes |= fence->detail.size > 0;
    }
    const struct cobble_checkpoint *entities = cobble_feed_find(feed, DELETED);
    if (entities && !has_notes) drop(feed, entities);
}

/* Leaving a topic */

/* Empty unless the checkpoint is of a topic. */
static struct name topic_of(const struct cobble_checkpoint *checkpoint) {
    const char *rest = is_fence(checkpoint) ? checkpoint->stream + FENCE_PREFIX_SIZE
                       : cobble_stream_is(checkpoint, COBBLE_KAFKA_STREAM) ||
                               cobble_stream_is(checkpoint, COBBLE_DETACHED_STREAM)
                           ? strchr(checkpoint->stream, ':') + 1
                           : "";
    struct name topic;
    snprintf(topic.text, sizeof topic.text, "%.*s", (int)strcspn(rest, "/"), rest);
    return topic;
}

static int check_topic(const struct cobble_table *table, const char *topic,
                       struct cobble_error *err) {
    struct name example = {""};
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++) {
        const struct cobble_feed *feed = &table->versions[v].feed;
        for (size_t i = 0; i < feed->checkpoint_count; i++) {
            struct name known = topic_of(&feed->checkpoints[i]);
            if (*topic && strcmp(known.text, topic) == 0) return COBBLE_OK;
            if (!*example.text) example = known;
        }
    }
    if (!*example.text)
        return cobble_fail(err, COBBLE_INVALID, "table \"%s\" has read nothing from Kafka",
                           table->name);
    return cobble_fail(err, COBBLE_INVALID,
                       "name a topic that table \"%s\" has read, such as \"%s\"", table->name,
                       example.text);
}

int cobble_deletions_leave_topic(struct cobble_arena *arena, struct cobble_table *table,
                                 const char *topic, struct cobble_error *err) {
    int rc = check_topic(table, topic, err);
    if (rc) return rc;
    struct name name;
    snprintf(name.text, sizeof name.text, COBBLE_DETACHED_STREAM "%s", topic);
    struct cobble_checkpoint bar = {cobble_arena_copy(arena, cobble_text(name.text), 1), 1};
    if (!bar.stream) return cobble_fail_memory(err);
    struct cobble_feed news = {.checkpoints = &bar, .checkpoint_count = 1};

    for (size_t v = 0; !rc && v < COBBLE_MAX_VERSIONS; v++) {
        struct cobble_feed *feed = &table->versions[v].feed;
        if (!table->versions[v].number) continue;
        for (size_t i = feed->checkpoint_count; i-- > 0;)
            if (strcmp(topic_of(&feed->checkpoints[i]).text, topic) == 0)
                drop(feed, &feed->checkpoints[i]);
        cobble_deletions_forget(&table->versions[v]);
        rc = cobble_checkpoints_move(arena, feed, &news, false, err);
    }
    return rc;
}

/* For tilers and users */

uint64_t cobble_deletions_latest(const struct cobble_feed *feed) {
    return find(feed, DELETED).position;
}

bool cobble_deletions_are_incomplete(const struct cobble_feed *feed) {
    for (size_t i = 0; i < feed->checkpoint_count; i++)
        if (is_fence(&feed->checkpoints[i]) && unknown_before(feed->checkpoints[i].detail))
            return true;
    return false;
}

struct cobble_deletions cobble_deletions_in(const struct cobble_feed *feed, const char *stream,
                                            uint64_t cluster) {
    struct name name = fence_name(stream, cluster);
    struct cobble_checkpoint fence = find(feed, name.text), own = find(feed, stream);
    return (struct cobble_deletions){
        find(feed, DELETED).detail, fence.detail, unknown_before(fence.detail),
        cobble_max(fence.position, own.mark == cluster ? own.position : 0)};
}

bool cobble_deletions_cover(const struct cobble_deletions *deletions, struct cobble_slice entity,
                            uint64_t offset) {
    if (!deletions->offsets_by_commit.size) return false;
    uint64_t hash = cobble_key_hash(entity);
    const uint8_t *latest = note_up_to(deletions->commits_by_entity, hash);
    return latest && cobble_note_key(latest) == hash &&
           offset < offset_at(deletions->offsets_by_commit, cobble_note_value(latest));
}
