#include "ingest/pillar/item.h"

#include "ingest/input/text.h"
#include "ingest/input/time.h"

#define CRAWLED_AT "crawled_at"
#define FURTHEST_AHEAD_US (INT64_C(5) * 60 * 1000000)
#define LARGEST_METADATA COBBLE_MIB
#define LARGEST_PAGE (60 * COBBLE_MIB) /* Leaves room in a value for any metadata. */

const char *const cobble_item_part_names[] = {"page", "metadata", "chunks", "embeddings", "delete"};

struct cobble_page_options cobble_item_page_options(enum cobble_item_part part, const char *model) {
    return (struct cobble_page_options){model, COBBLE_F32, part == COBBLE_ITEM_EMBEDDINGS,
                                        .stays_decoded = true};
}

/* A crawl from the future would outrank every real one until then. */
static int read_crawl_time(const struct cobble_field *field, int64_t now, int64_t *crawled_at,
                           struct cobble_error *err) {
    if (!cobble_slice_equal(field->name, cobble_text(CRAWLED_AT)) || *crawled_at != COBBLE_NO_TIME)
        return cobble_fail(err, COBBLE_INVALID, "it must be spelled so, and given once");
    if (field->type == COBBLE_FIELD_NULL) return COBBLE_OK;
    int rc = cobble_time_parse(field->text, crawled_at, err);
    if (rc || *crawled_at <= now + FURTHEST_AHEAD_US) return rc;
    return cobble_fail(
        err, COBBLE_INVALID,
        "%.*s is more than five minutes ahead of the clock; a time with no zone is UTC",
        (int)field->text.size, (const char *)field->text.data);
}

bool cobble_row_has_passages(const struct cobble_row *row) {
    for (size_t i = 0; i < row->fields.count; i++)
        if (cobble_slice_equal(row->fields.items[i].name, cobble_text("passages")))
            return row->fields.items[i].type == COBBLE_FIELD_ARRAY;
    return false;
}

static const char *part_fault(const struct cobble_item *item, bool has_passages) {
    const struct cobble_page *page = item->page;
    if (item->part == COBBLE_ITEM_DELETE) return NULL;
    if (item->part == COBBLE_ITEM_METADATA)
        return has_passages ? "the row has \"passages\", which are not metadata" : NULL;
    /* Taken as a whole page, a row of metadata would erase the text. */
    if (!has_passages)
        return "the row has no \"passages\"; write \"passages\":[] for a page with none, or put it "
               "as the part \"metadata\"";
    if (item->part != COBBLE_ITEM_EMBEDDINGS || !page->passage_count) return NULL;
    if (!page->model_count) return "the row has no embeddings";
    if (page->passages || item->crawled_at != COBBLE_NO_TIME) return NULL;
    return "embeddings must say which text they are of: give each passage's \"text\", or the "
           "\"" CRAWLED_AT "\" that the text was put with";
}

int cobble_item_of_row(struct cobble_item *item, const struct cobble_row *row, int64_t now,
                       struct cobble_error *err) {
    if (row->deleted) item->part = COBBLE_ITEM_DELETE;
    item->url = row->key;
    item->page = row->page;
    item->crawled_at = COBBLE_NO_TIME;

    for (size_t i = 0; i < row->fields.count; i++) {
        const struct cobble_field *field = &row->fields.items[i];
        if (cobble_text_resembles(cobble_text_trim(field->name), cobble_text(CRAWLED_AT)) &&
            read_crawl_time(field, now, &item->crawled_at, err))
            return cobble_wrap(err, "\"" CRAWLED_AT "\"");
    }
    const char *fault = part_fault(item, cobble_row_has_passages(row));
    return fault ? cobble_fail(err, COBBLE_INVALID, "%s", fault) : cobble_item_check(item, err);
}

bool cobble_item_needs_chunker(const struct cobble_item *item) {
    if (item->part == COBBLE_ITEM_EMBEDDINGS)
        return item->page->passage_count && !item->page->passages;
    return item->part == COBBLE_ITEM_PAGE || item->part == COBBLE_ITEM_CHUNKS;
}

int cobble_item_check(const struct cobble_item *item, struct cobble_error *err) {
    if (cobble_text_has(item->url, '\0') || !cobble_is_utf8(item->url))
        return cobble_fail(err, COBBLE_INVALID, "a URL in Pillar is UTF-8, with no NUL");
    const struct cobble_page *page = item->page;
    if (item->part == COBBLE_ITEM_DELETE) return COBBLE_OK;
    if (page->metadata.size > LARGEST_METADATA)
        return cobble_fail(err, COBBLE_LIMIT, "the metadata has %zu bytes, over the limit of 1 MiB",
                           page->metadata.size);

    size_t size = 16 * page->passage_count;
    for (size_t i = 0; page->passages && i < page->passage_count; i++)
        size += page->passages[i].text.size + page->passages[i].fields.size;
    for (size_t m = 0; m < page->model_count; m++) size += page->embeddings[m].rows.size;
    if (size <= LARGEST_PAGE) return COBBLE_OK;
    return cobble_fail(err, COBBLE_LIMIT, "the page takes %zu bytes, over the limit of 60 MiB",
                       size);
}
