#include "client/call.h"

#include <stdlib.h>

enum { BEHIND_RETRY_MS = 5 };

#define OUT_OF_MEMORY COBBLE_FIXED_ANSWER(COBBLE_NO_MEMORY, "out of memory")

int cobble_call_new(struct cobble_calls *calls, const struct cobble_request *request,
                    struct cobble_listener *listener, uint64_t id, struct cobble_call **call,
                    struct cobble_error *err) {
    struct cobble_buffer frame = {0};
    struct cobble_call *made = NULL;
    int rc = cobble_get_encode(request, listener ? listener->ask : NULL, id, &frame, err);
    if (!rc && !(made = malloc(sizeof *made + request->key_count * sizeof *made->answers)))
        rc = cobble_fail_memory(err);
    if (rc) {
        cobble_buffer_free(&frame);
        return rc;
    }

    *made = (struct cobble_call){.calls = calls,
                                 .references = 1,
                                 .listener = listener,
                                 .frame = frame,
                                 .id = id,
                                 .retry_at = COBBLE_NEVER,
                                 .answers = (struct cobble_answer *)(made + 1)};
    made->reply = (struct cobble_reply){made->answers, request->key_count};
    struct cobble_slice body = {frame.data + COBBLE_FRAME_HEADER, frame.size - COBBLE_FRAME_HEADER};
    rc = cobble_get_decode(body, &made->get, err);
    COBBLE_ASSERT(rc == COBBLE_OK);
    if (made->get.ask.features.count && !(listener && listener->hear)) {
        if (!(made->matrix = cobble_matrix_new(&made->get.ask.features, request->key_count))) {
            cobble_call_release(made);
            return cobble_fail_memory(err);
        }
        made->reply.matrix = &made->matrix->matrix;
    }

    made->deadline = cobble_now(calls->env) + made->get.timeout_ms * COBBLE_NS_PER_MS;
    cobble_calls_wake_by(calls, made->deadline);
    TAILQ_INSERT_TAIL(&calls->active, made, link);
    *call = made;
    return COBBLE_OK;
}

static void forget_answers(struct cobble_call *call) {
    while (call->chunks) {
        struct cobble_call_chunk *chunk = call->chunks;
        call->chunks = chunk->next;
        free(chunk);
    }
    cobble_arena_free(&call->pages);
    if (call->matrix) cobble_matrix_forget(call->matrix);
    call->answered = call->value_bytes = 0;
}

void cobble_call_release(struct cobble_call *call) {
    if (atomic_fetch_sub_explicit(&call->references, 1, memory_order_acq_rel) > 1) return;
    for (size_t i = 0; i < call->query.planned; i++) cobble_lookup_release(&call->lookups[i]);
    free(call->lookups);
    forget_answers(call);
    cobble_buffer_free(&call->frame);
    free(call->matrix);
    free(call);
}

void cobble_reply_free(struct cobble_reply *reply) {
    if (reply) cobble_call_release(COBBLE_CONTAINER_OF(reply, struct cobble_call, reply));
}

bool cobble_call_keep(struct cobble_call *call, struct cobble_call_chunk **chunk, size_t size) {
    if (!cobble_call_affords(call, size)) return false;
    (*chunk)->next = call->chunks;
    call->chunks = *chunk;
    *chunk = NULL;
    return true;
}

/* NULL if memory has run out. */
static uint8_t *keep_room(struct cobble_call *call, size_t size) {
    struct cobble_call_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) return NULL;
    chunk->next = call->chunks;
    call->chunks = chunk;
    return chunk->bytes;
}

struct cobble_wire_answer cobble_call_keep_error(struct cobble_call *call,
                                                 const struct cobble_error *err) {
    struct cobble_slice message = cobble_text(err->message);
    uint8_t *room = keep_room(call, message.size);
    if (!room) return OUT_OF_MEMORY;
    cobble_slice_copy(room, message);
    return (struct cobble_wire_answer){{err->code, {room, message.size}}};
}

static struct cobble_wire_answer expand(struct cobble_call *call,
                                        struct cobble_wire_answer stored) {
    struct cobble_error err;
    struct cobble_slice frame = stored.answer.value;
    size_t size;

    if (cobble_expanded_size(frame, &size, &err) == COBBLE_OK) {
        if (!cobble_call_affords(call, size)) return COBBLE_TOO_LARGE;
        uint8_t *room = keep_room(call, size);
        if (!room) return OUT_OF_MEMORY;
        stored.answer.value = (struct cobble_slice){room, size};
        if (cobble_expand(&call->calls->codec, frame, room, size, &err) == COBBLE_OK) return stored;
    }
    if (err.code == COBBLE_NO_MEMORY) return OUT_OF_MEMORY;
    return COBBLE_FIXED_ANSWER(COBBLE_CORRUPT, "the compressed value could not be expanded");
}

static struct cobble_wire_answer decode_page(struct cobble_call *call,
                                             struct cobble_wire_answer stored) {
    struct cobble_error err;
    struct cobble_page *page = cobble_arena_alloc(&call->pages, 1, sizeof *page);
    if (!page) return OUT_OF_MEMORY;
    struct cobble_slice value = stored.answer.value;
    struct cobble_codec *codec = &call->calls->codec;
    int rc = stored.form == COBBLE_PAGE
                 ? cobble_page_decode(value, codec, &call->pages, page, &err)
                 : cobble_selection_decode(value, codec, &call->pages, page, &err);
    if (rc) return cobble_call_keep_error(call, &err);
    stored.answer.page = page;
    return stored;
}

/* Checked so that a program that asked for passages may count on having them. */
static bool has_form_asked_for(const struct cobble_ask *ask, enum cobble_form form) {
    if (ask->has_features) return form == COBBLE_PLAIN;
    if (!ask->encoded.size) return form < COBBLE_SELECTION;
    return form == (ask->top ? COBBLE_SELECTION : COBBLE_PAGE);
}

/* Counts text as it is once expanded. */
static size_t size_held(const struct cobble_answer *answer) {
    const struct cobble_page *page = answer->page;
    size_t text = page ? page->metadata.size : 0;
    for (size_t i = 0; page && page->passages && i < page->passage_count; i++)
        text += page->passages[i].text.size + page->passages[i].fields.size;
    return cobble_max(answer->value.size, text);
}

void cobble_call_answer(struct cobble_call *call, struct cobble_wire_answer answer) {
    COBBLE_ASSERT(call->answered < call->reply.count);
    if (call->listener && call->listener->hear) {
        call->listener->hear(call->listener, call->answered++, answer, call->version);
        return;
    }
    if (call->matrix) {
        call->answers[call->answered] = cobble_matrix_take(call->matrix, call->answered, answer);
        call->answered++;
        return;
    }
    /* The engine keeps to the limit too, but it knows only the sizes as stored. */
    if (call->value_bytes >= call->get.max_reply_bytes) answer = COBBLE_TOO_LARGE;
    if (answer.answer.code == COBBLE_OK && !has_form_asked_for(&call->get.ask, answer.form))
        answer = COBBLE_FIXED_ANSWER(COBBLE_CORRUPT, "the answer is not of the form asked for");
    if (answer.form == COBBLE_COMPRESSED)
        answer = expand(call, answer);
    else if (answer.form != COBBLE_PLAIN)
        answer = decode_page(call, answer);
    size_t held = answer.answer.code == COBBLE_OK ? size_held(&answer.answer) : 0;
    call->value_bytes += held;
    if (answer.answer.page && !cobble_call_affords(call, held))
        call->value_bytes = call->get.max_reply_bytes;
    call->answers[call->answered++] = answer.answer;
}

static void finish(struct cobble_call *call) {
    TAILQ_REMOVE(&call->calls->active, call, link);
    TAILQ_INSERT_TAIL(&call->calls->done, call, link);
    call->calls = NULL;
}

void cobble_call_succeed(struct cobble_call *call) {
    COBBLE_ASSERT(call->answered == call->reply.count);
    call->reply.version = call->version;
    call->error.code = COBBLE_OK;
    finish(call);
}

void cobble_call_fail(struct cobble_call *call, const struct cobble_error *err) {
    call->error = *err;
    finish(call);
}

void cobble_call_retry(struct cobble_call *call, const struct cobble_error *err,
                       uint64_t delay_ms) {
    forget_answers(call); /* The next attempt may see another commit. */
    call->error = *err;
    call->retry_at = cobble_now(call->calls->env) + delay_ms * COBBLE_NS_PER_MS;
    cobble_calls_wake_by(call->calls, call->retry_at);
}

bool cobble_call_was_rushed(const struct cobble_call *call, const struct cobble_error *err) {
    uint64_t last_quarter = call->deadline - call->get.timeout_ms * COBBLE_NS_PER_MS / 4;
    return err->code == COBBLE_DEADLINE ||
           (err->code == COBBLE_OVERLOADED && cobble_now(call->calls->env) >= last_quarter);
}

void cobble_call_refused(struct cobble_call *call, const struct cobble_error *err) {
    if (err->code == COBBLE_BEHIND || err->code == COBBLE_REDIRECT)
        cobble_call_retry(call, err, err->code == COBBLE_BEHIND ? BEHIND_RETRY_MS : 0);
    else if (call->error.code == COBBLE_BEHIND && cobble_call_was_rushed(call, err))
        finish(call); /* The last retry had too little time, and the one before it said why. */
    else
        cobble_call_fail(call, err);
}

void cobble_call_expire(struct cobble_call *call) {
    if (call->answered) {
        while (call->answered < call->reply.count) cobble_call_answer(call, COBBLE_TOO_LATE);
        cobble_call_succeed(call);
        return;
    }
    if (call->error.code != COBBLE_BEHIND)
        cobble_error_set(&call->error, COBBLE_DEADLINE, "no answer came within %u ms",
                         call->get.timeout_ms);
    finish(call);
}
