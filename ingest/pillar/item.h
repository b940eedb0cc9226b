/* One input to Pillar: a page, a part of one, or its takedown. */
#ifndef COBBLE_INGEST_PILLAR_ITEM_H
#define COBBLE_INGEST_PILLAR_ITEM_H

#include "base/id.h"
#include "ingest/input/input.h"

enum cobble_item_part {
    COBBLE_ITEM_PAGE,
    COBBLE_ITEM_METADATA,
    COBBLE_ITEM_CHUNKS,
    COBBLE_ITEM_EMBEDDINGS,
    COBBLE_ITEM_DELETE,
};

extern const char *const cobble_item_part_names[COBBLE_ITEM_DELETE + 1];

#define COBBLE_NO_TIME INT64_MIN

/* Times are Unix microseconds. */
struct cobble_item {
    enum cobble_item_part part;
    struct cobble_slice url;
    const struct cobble_page *page;
    const char *chunker;
    int64_t crawled_at;
    const struct cobble_id *digest; /* Of the text, for embeddings that come without it; or NULL. */
    uint64_t arrival;               /* 0 unless it was received before now, */
    int64_t received_at;            /* and then at this time. */
    bool may_begin_chunker;         /* Otherwise one that Pillar does not know is refused. */
};

struct cobble_page_options cobble_item_page_options(enum cobble_item_part part, const char *model);

/* Fills in the rest of an item whose `part` and `chunker` are set, and borrows from the row.
 * Errors: INVALID or LIMIT if the row cannot be that part. */
int cobble_item_of_row(struct cobble_item *item, const struct cobble_row *row, int64_t now,
                       struct cobble_error *err);

bool cobble_row_has_passages(const struct cobble_row *row); /* Even an empty list. */

/* Whether it has a text, or embeddings that find theirs by its chunker and crawl. */
bool cobble_item_needs_chunker(const struct cobble_item *item);

/* Errors: INVALID or LIMIT if Pillar could not store it. */
int cobble_item_check(const struct cobble_item *item, struct cobble_error *err);

#endif
