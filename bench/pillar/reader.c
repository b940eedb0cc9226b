#include "bench/pillar/reader.h"

#include "bench/harness/must.h"

static void check_answer(const struct cobble_answer *answer, uint32_t number, uint32_t passages) {
    if (answer->code)
        errx(EXIT_FAILURE, "page %u: %.*s", number, (int)answer->value.size,
             (const char *)answer->value.data);
    check_short_page("Lorry", number, passages, COBBLE_TEXT | COBBLE_EMBEDDINGS, answer->page);
    char metadata[64];
    snprintf(metadata, sizeof metadata, "{\"title\":\"" PAGE_TITLE "\"}", number);
    if (!cobble_slice_equal(answer->page->metadata, cobble_text(metadata)))
        errx(EXIT_FAILURE, "Lorry gave the wrong metadata for page %u", number);
}

bool reader_finds(struct cobble_source *source, const char *table, struct page_range pages) {
    bool found = true;
    for (uint32_t done = 0; found && done < pages.count;) {
        struct batch batch = {0};
        while (batch.count < MAX_BATCH && done < pages.count)
            batch_add(&batch, pages.first + done++);
        struct cobble_request request = {table, batch.keys, batch.count};
        struct cobble_reply *reply;
        struct cobble_error error;
        must_succeed(cobble_get(source, &request, &reply, &error), &error);
        for (size_t i = 0; found && i < batch.count; i++) {
            found = reply->answers[i].code != COBBLE_MISSING;
            if (found) check_answer(&reply->answers[i], batch.numbers[i], pages.passages);
        }
        cobble_reply_free(reply);
    }
    return found;
}
