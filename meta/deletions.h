/* Keeps a deleted entity deleted in a version of tiles that is behind in Kafka. Its tombstone hides
 * only what that version has counted, and a tiler would bring the rest back from the topic. So
 * until the version catches up, its feed remembers which entities were deleted, and how far the
 * live version had read by then. */
#ifndef COBBLE_META_DELETIONS_H
#define COBBLE_META_DELETIONS_H

#include "format/table.h"

/* For each version. A delete takes one for each entity, and one for each partition that lags. */
#define COBBLE_MOST_DELETION_NOTES 65536

struct cobble_deleted {
    const uint64_t *hashes; /* Of the entities; NULL if they have not been listed. */
    size_t count;
};

/* Notes the delete made at `commit`, if `version` is behind the `live` feed. What there is no room
 * for leaves `unknown_before`. */
int cobble_deletions_note(struct cobble_arena *arena, struct cobble_version *version,
                          const struct cobble_feed *live, struct cobble_deleted deleted,
                          uint64_t commit, struct cobble_error *err);

/* Drops the notes that the feed's checkpoints have passed. */
void cobble_deletions_forget(struct cobble_feed *feed);

/* The commit of the last that was noted, or 0. */
uint64_t cobble_deletions_latest(const struct cobble_feed *feed);

/* What a feed remembers for one partition. It borrows from the feed. */
struct cobble_deletions {
    struct cobble_slice commits_by_entity, offsets_by_commit;
    uint64_t unknown_before; /* Any message before this offset may be of a deleted entity. */
};

struct cobble_deletions cobble_deletions_in(const struct cobble_feed *feed, const char *stream,
                                            uint64_t cluster);

/* True if the entity was deleted after its message at `offset` had been counted. */
bool cobble_deletions_cover(const struct cobble_deletions *deletions, struct cobble_slice entity,
                            uint64_t offset);

#endif
