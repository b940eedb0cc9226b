/* The rules of a table that one writer feeds: who may commit, and how checkpoints move. With the
 * commit's being atomic, this is all that makes each update land once. */
#ifndef COBBLE_META_FEED_H
#define COBBLE_META_FEED_H

#include "format/table.h"

/* What a feed's writer commits with a batch. */
struct cobble_delivery {
    struct cobble_feed feed; /* Its checkpoints are those that the batch moves, where they end. */
    const uint64_t *from;    /* For each of them, where the writer found it. */
    uint64_t version;        /* That was live then, or 0. */
    struct cobble_models models;        /* For pages. */
    const struct cobble_tiling *tiling; /* For tiles. */
    struct cobble_feed trimmed; /* For Lorry's rebuild: where the queues began when it did. */
};

/* Errors: INVALID unless `source` fills the table; zeros stand for users' loads. */
int cobble_feed_check_writer(const struct cobble_table *table, struct cobble_id source,
                             struct cobble_error *err);

/* May this writer commit a batch? `delivery` is NULL for a user's load.
 * Errors: INVALID if the table is another writer's; CONFLICT if it has moved on. */
int cobble_feed_admit(const struct cobble_table *table, const struct cobble_delivery *delivery,
                      struct cobble_error *err);

/* A commit that ends the feeding of tiles from a Kafka topic, or with "" that of pages by Lorry. A
 * running rebuild is aborted. Errors: INVALID unless the table was so fed. */
int cobble_feed_detach(struct cobble_arena *arena, struct cobble_table *table, const char *topic,
                       struct cobble_error *err);

/* Adds the checkpoints of `news`. Where both have a stream, `keeps_own` says which stands. */
int cobble_checkpoints_move(struct cobble_arena *arena, struct cobble_feed *feed,
                            const struct cobble_feed *news, bool keeps_own,
                            struct cobble_error *err);

/* Moves each checkpoint back to that of `limits`, if it is past that. */
void cobble_checkpoints_rewind(struct cobble_feed *feed, const struct cobble_feed *limits);

/* The bulk of a rebuild lies below every batch, so it sets only the checkpoints that none has. */
int cobble_feed_advance(struct cobble_arena *arena, struct cobble_version *version,
                        const struct cobble_delivery *delivery, bool is_bulk,
                        struct cobble_error *err);

#endif
