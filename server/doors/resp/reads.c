#include "server/doors/resp/reads.h"

#include "base/arena.h"
#include "client/source.h"
#include "format/table.h"
#include "ingest/input/page_print.h"
#include "ingest/input/text.h"
#include "server/doors/resp/spelling.h"

enum {
    MOST_GETS = 1024,
    TABLES_IN_A_ROUND = 8,
    /* One read takes this share of the free memory. GETs can be answered a few at a time, so a
     * client that does not read them need hold little. */
    SHARE_FOR_GETS = 256,
    SHARE_FOR_A_COMMAND = 8,
};

/* One key of a command, and then its answer. */
struct want {
    struct cobble_slice table, key;
    bool answered;
    enum cobble_code code;
    struct cobble_slice value; /* Or the error's message. */
    uint64_t version;          /* The table's, if the command has read from it already; else 0. */
};

struct batch {
    struct cobble_resp_link *link;
    bool needs_values, is_one_command;
    struct cobble_arena lists;
    struct want *wants;
    size_t count;
    struct cobble_slice *keys; /* Those of one read, */
    struct want **asking;      /* and whose they are. */

    /* What the answers point into, and its cost. */
    struct cobble_buffer replies;
    struct cobble_arena copies;
    size_t held;
};

#define COST_OF_A_KEY (sizeof(struct want) + sizeof(struct cobble_slice) + sizeof(struct want *))

static void refuse(struct cobble_resp_link *link, enum cobble_code code,
                   struct cobble_slice message) {
    cobble_resp_put_error(link, cobble_resp_kind_of(code), message);
}

static int open_batch(struct batch *batch, size_t count, struct cobble_error *err) {
    if (cobble_visit_afford(&batch->link->visit, count * COST_OF_A_KEY, err))
        return cobble_failure(err);
    batch->count = count;
    batch->wants = cobble_arena_alloc(&batch->lists, count, sizeof *batch->wants);
    batch->keys = cobble_arena_alloc(&batch->lists, count, sizeof *batch->keys);
    batch->asking = cobble_arena_alloc(&batch->lists, count, sizeof(struct want *));
    return batch->wants && batch->keys && batch->asking ? COBBLE_OK : cobble_fail_memory(err);
}

static void drop_answers(struct batch *batch) {
    cobble_resp_reclaim(batch->link);
    void **replies = (void *)batch->replies.data;
    for (size_t i = 0; i < batch->replies.size / sizeof *replies; i++)
        cobble_reply_free(replies[i]);
    cobble_buffer_free(&batch->replies);
    cobble_arena_free(&batch->copies);
    cobble_account_give(&batch->link->visit.account, batch->held);
    batch->held = 0;
}

static void close_batch(struct batch *batch) {
    drop_answers(batch);
    cobble_arena_free(&batch->lists);
    cobble_account_give(&batch->link->visit.account, batch->count * COST_OF_A_KEY);
}

static struct want want_of(struct cobble_slice name) {
    const char *colon = memchr(name.data, ':', cobble_min(name.size, COBBLE_MAX_TABLE_NAME + 1));
    if (!colon)
        return (struct want){.answered = true, COBBLE_INVALID, cobble_text("write TABLE:KEY")};
    struct cobble_slice table = {name.data, (size_t)(colon - (const char *)name.data)},
                        key = cobble_text_from(name, table.size + 1);
    if (key.size <= COBBLE_MAX_KEY_SIZE) return (struct want){table, key};
    return (struct want){
        .answered = true, COBBLE_LIMIT, cobble_text("the key is over the limit of 16 KiB")};
}

/* Reading */

static void answer(struct want *want, enum cobble_code code, struct cobble_slice value) {
    *want = (struct want){want->table, want->key, true, code, value};
}

/* Those that did not fit in the reply are left to be asked for again. */
static bool has_come(const struct cobble_reply *reply, size_t index) {
    return index == 0 || reply->answers[index].code != COBBLE_LIMIT;
}

static size_t size_of_copy(const struct batch *batch, struct cobble_slice key,
                           const struct cobble_answer *answer) {
    if (answer->code != COBBLE_OK) return answer->value.size;
    if (!batch->needs_values) return 0;
    return answer->page ? cobble_page_print_size(key, answer->page) : answer->value.size;
}

static int copy_answers(struct batch *batch, const struct cobble_reply *reply, size_t size,
                        struct cobble_error *err) {
    if (cobble_visit_afford(&batch->link->visit, size, err)) return cobble_failure(err);
    batch->held += size;
    uint8_t *to = cobble_arena_alloc(&batch->copies, 1, size);
    if (!to) return cobble_fail_memory(err);

    struct cobble_buffer printed = {0};
    const uint8_t *end = to + size;
    for (size_t i = 0; i < reply->count; i++) {
        const struct cobble_answer *its = &reply->answers[i];
        struct cobble_slice value = its->value;
        if (!has_come(reply, i)) continue;
        if (its->code == COBBLE_OK && !batch->needs_values) {
            value.size = 0;
        } else if (its->code == COBBLE_OK && its->page) {
            printed.size = 0;
            cobble_page_print(&printed, batch->keys[i], its->page);
            if (printed.failed) break;
            value = cobble_buffer_slice(&printed);
        }
        COBBLE_ASSERT(value.size <= (size_t)(end - to));
        answer(batch->asking[i], its->code, (struct cobble_slice){to, value.size});
        to = cobble_slice_copy(to, value);
    }
    int rc = printed.failed ? cobble_fail_memory(err) : COBBLE_OK;
    cobble_buffer_free(&printed);
    return rc;
}

/* Large values are sent from where they lie. Small ones would each pin a whole block. */
static int ask(struct batch *batch, const struct cobble_request *request, uint64_t *version,
               struct cobble_error *err) {
    struct cobble_visit *visit = &batch->link->visit;
    struct cobble_reply *reply;
    size_t before = visit->account.held, size = 0;
    int rc = cobble_visit_get(visit, request, &reply, err);
    size_t cost = visit->account.held - before;
    if (!rc) rc = cobble_reply_continues(reply, version, err);

    bool has_pages = false;
    for (size_t i = 0; !rc && i < reply->count; i++) {
        if (!has_come(reply, i)) continue;
        has_pages |= reply->answers[i].code == COBBLE_OK && reply->answers[i].page;
        size += size_of_copy(batch, batch->keys[i], &reply->answers[i]);
    }
    if (!rc && !has_pages && batch->needs_values && size >= cost / 4 &&
        cobble_buffer_reserve(&batch->replies, sizeof(void *))) {
        cobble_buffer_append(&batch->replies, (struct cobble_slice){&reply, sizeof(void *)});
        batch->held += cost;
        for (size_t i = 0; i < reply->count; i++)
            if (has_come(reply, i))
                answer(batch->asking[i], reply->answers[i].code, reply->answers[i].value);
        return COBBLE_OK;
    }
    if (!rc) rc = copy_answers(batch, reply, size, err);
    cobble_reply_free(reply);
    cobble_account_give(&visit->account, cost);
    return rc;
}

static size_t window_for(const struct batch *batch, size_t share) {
    return cobble_budget_free(&batch->link->visit.desk->budget) / share + 1;
}

/* Answers `first`, and those before `end` that have its table and fit in the window. */
static void fetch(struct batch *batch, struct want *first, const struct want *end, size_t window) {
    char table[COBBLE_MAX_TABLE_NAME + 1];
    struct cobble_request request = {table, batch->keys, .max_reply_bytes = window};
    struct cobble_error err;
    *cobble_slice_copy(table, first->table) = '\0';
    for (struct want *want = first; want < end; want++) {
        if (want->answered || !cobble_slice_equal(want->table, first->table)) continue;
        batch->keys[request.key_count] = want->key;
        batch->asking[request.key_count++] = want;
    }

    size_t listed = request.key_count;
    uint64_t version = first->version;
    int rc = cobble_table_name_check(first->table, &err); /* Before a NUL can cut it short. */
    if (!rc && !cobble_resp_has_time(batch->link))
        rc = cobble_fail(&err, COBBLE_UNAVAILABLE, "the server is stopping");
    if (!rc) rc = ask(batch, &request, &version, &err);
    if ((rc == COBBLE_NO_MEMORY || rc == COBBLE_LIMIT) && request.key_count > 1) {
        request.key_count = 1;
        rc = ask(batch, &request, &version, &err);
    }
    for (size_t i = 0; batch->is_one_command && i < listed; i++)
        batch->asking[i]->version = version;
    if (!rc) return;
    const char *message = cobble_arena_copy(&batch->copies, cobble_text(err.message), 1);
    for (size_t i = 0; i < request.key_count; i++)
        answer(batch->asking[i], err.code, cobble_text(message ? message : "out of memory"));
}

/* Answering */

static void put_answer(struct cobble_resp_link *link, const struct want *want) {
    if (want->code == COBBLE_OK)
        cobble_resp_lend_string(link, want->value);
    else if (want->code == COBBLE_MISSING)
        cobble_resp_put_nil(link);
    else
        refuse(link, want->code, want->value);
}

/* Returns how many, which is at least one. */
static size_t answer_some_gets(struct batch *batch, size_t done, size_t most) {
    struct want *first = batch->wants + done, *next = first, *end = first + most;
    size_t window = window_for(batch, SHARE_FOR_GETS), reads = 0;
    for (; next < end; next++) {
        if (!next->answered && (batch->held >= window || reads++ == TABLES_IN_A_ROUND)) break;
        if (!next->answered) fetch(batch, next, end, window);
        put_answer(batch->link, next);
    }
    drop_answers(batch);
    /* What was read ahead has gone with the rest. Only names that hold no key stay answered. */
    for (struct want *later = next; later < end; later++) later->answered = !later->key.data;
    return (size_t)(next - first);
}

static size_t count_gets(struct cobble_cursor rest, size_t most) {
    size_t count = 0;
    for (; rest.left && count < most; count++) {
        struct cobble_resp_command command = cobble_resp_take_command(&rest);
        if (command.count != 1 || !cobble_text_resembles(command.name, cobble_text("get"))) break;
    }
    return count;
}

void cobble_resp_get(struct cobble_resp_link *link, struct cobble_resp_command get,
                     struct cobble_cursor *rest) {
    struct batch batch = {link, .needs_values = true};
    struct cobble_error err;
    size_t most = cobble_min(MOST_GETS - 1, window_for(&batch, SHARE_FOR_GETS) / COST_OF_A_KEY);
    if (open_batch(&batch, 1 + count_gets(*rest, most), &err)) {
        refuse(link, err.code, cobble_text(err.message));
        close_batch(&batch);
        return;
    }
    for (size_t i = 0; i < batch.count; i++) {
        if (i) get = cobble_resp_take_command(rest);
        batch.wants[i] = want_of(cobble_resp_take_argument(&get));
    }

    /* Each round asks for little more than the last could hold. */
    for (size_t done = 0, stride = batch.count; done < batch.count && !link->broken;) {
        size_t answered = answer_some_gets(&batch, done, cobble_min(stride, batch.count - done));
        done += answered;
        stride = 2 * answered;
    }
    close_batch(&batch);
}

/* False if it has answered with an error. */
static bool read_all(struct batch *batch, struct cobble_resp_command command) {
    struct cobble_error err;
    batch->is_one_command = true;
    if (open_batch(batch, command.count, &err)) {
        refuse(batch->link, err.code, cobble_text(err.message));
        return false;
    }
    struct want *end = batch->wants + batch->count;
    for (struct want *want = batch->wants; want < end; want++)
        *want = want_of(cobble_resp_take_argument(&command));
    for (struct want *want = batch->wants; want < end; want++) {
        if (!want->answered) fetch(batch, want, end, window_for(batch, SHARE_FOR_A_COMMAND));
        if (want->code <= COBBLE_MISSING) continue;
        put_answer(batch->link, want);
        return false;
    }
    return true;
}

void cobble_resp_mget(struct cobble_resp_link *link, struct cobble_resp_command mget) {
    struct batch batch = {link, .needs_values = true};
    if (read_all(&batch, mget)) {
        cobble_resp_put_number(link, '*', batch.count);
        for (size_t i = 0; i < batch.count; i++) put_answer(link, &batch.wants[i]);
    }
    close_batch(&batch);
}

void cobble_resp_exists(struct cobble_resp_link *link, struct cobble_resp_command exists) {
    struct batch batch = {link};
    if (read_all(&batch, exists)) {
        size_t found = 0;
        for (size_t i = 0; i < batch.count; i++) found += batch.wants[i].code == COBBLE_OK;
        cobble_resp_put_number(link, ':', found);
    }
    close_batch(&batch);
}
