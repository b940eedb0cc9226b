/* Keeps a deleted entity deleted in a version of tiles that is behind in Kafka. Its tombstone hides
 * only what that version has counted, and a tiler would bring the rest back from the topic. So
 * until the version catches up, its feed remembers which entities were deleted, and how far the
 * table had read by then.
 *
 * The live version always knows how far that is: a partition in which an earlier live version got
 * further has a fence at that offset, and each version takes these over as it goes live. */
#ifndef COBBLE_META_DELETIONS_H
#define COBBLE_META_DELETIONS_H

#include "format/table.h"

/* For each version. A delete takes one for each entity, and one for each partition that lags. */
#define COBBLE_MOST_DELETION_NOTES 65536

struct cobble_deleted {
    const uint64_t *hashes; /* Of the entities; NULL if they have not been listed. */
    size_t count;
};

/* Notes the delete made at the table's commit, in each version that is behind. What there is no
 * room for leaves `unknown_before`. */
int cobble_deletions_note(struct cobble_arena *arena, struct cobble_table *table,
                          struct cobble_deleted deleted, struct cobble_error *err);

/* Gives the version in `role` a fence wherever it is behind what the live one knows of. */
int cobble_deletions_inherit(struct cobble_arena *arena, struct cobble_table *table,
                             enum cobble_role role, struct cobble_error *err);

/* A partition that was found to end before the offset that the table had reached, so that it has
 * been truncated or made again. */
struct cobble_shortfall {
    const char *stream;
    uint64_t cluster, reached, end;
};

/* Lowers each version's fence to the end. Notes by the old offsets become `unknown_before`. */
int cobble_deletions_lower(struct cobble_arena *arena, struct cobble_table *table,
                           const struct cobble_shortfall *shortfall, struct cobble_error *err);

/* Drops the fences and notes that the version has no more use for. */
void cobble_deletions_forget(struct cobble_version *version);

/* Every version forgets its offsets and fences in the topic, and may read it no more, since it
 * could not tell what it has counted. Errors: INVALID unless some version knows the topic. */
int cobble_deletions_leave_topic(struct cobble_arena *arena, struct cobble_table *table,
                                 const char *topic, struct cobble_error *err);

/* The commit of the last that was noted, or 0. */
uint64_t cobble_deletions_latest(const struct cobble_feed *feed);

/* True if any partition has an `unknown_before`. */
bool cobble_deletions_are_incomplete(const struct cobble_feed *feed);

/* What a feed remembers for one partition. It borrows from the feed. */
struct cobble_deletions {
    struct cobble_slice commits_by_entity, offsets_by_commit;
    uint64_t unknown_before; /* Any message before this offset may be of a deleted entity. */
    uint64_t reached;        /* By its checkpoint or its fence. */
};

struct cobble_deletions cobble_deletions_in(const struct cobble_feed *feed, const char *stream,
                                            uint64_t cluster);

/* True if the entity was deleted after its message at `offset` had been counted. */
bool cobble_deletions_cover(const struct cobble_deletions *deletions, struct cobble_slice entity,
                            uint64_t offset);

#endif
