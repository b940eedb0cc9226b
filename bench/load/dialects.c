#include "bench/load/dialects.h"

#include "base/checksum.h"
#include "bench/contenders/cobbledb_store.h"
#include "bench/contenders/tcp_floor.h"
#include "bench/harness/must.h"
#include "format/wire.h"

#include <stdio.h>

struct script script_create(const struct dataset *data, size_t keys, uint32_t timeout_ms) {
    uint64_t *checksums = must_allocate(data->count * sizeof *checksums);
    for (uint32_t number = 0; number < data->count; number++)
        checksums[number] = cobble_checksum(dataset_value(data, number), 0);
    return (struct script){data, keys, timeout_ms, checksums};
}

void script_destroy(struct script *script) {
    free(script->checksums);
}

/* The stores go by a key's hash, so to them these are as scattered as any. */
static uint32_t key_of(const struct script *script, const struct request *request, size_t index) {
    size_t number = request->first_key + index;
    return (uint32_t)(number < script->data->count ? number : number - script->data->count);
}

static void take_value(const struct script *script, struct request *request,
                       struct cobble_slice value) {
    uint32_t number = key_of(script, request, request->answered++);
    if (cobble_checksum(value, 0) != script->checksums[number])
        errx(EXIT_FAILURE, "a server gave a wrong value for key number %u", number);
}

/* CobbleDB */

static void write_get(const struct script *script, const struct request *request, uint32_t number,
                      struct cobble_buffer *out) {
    struct batch batch;
    batch.count = 0;
    for (size_t i = 0; i < script->keys; i++) batch_add(&batch, key_of(script, request, i));
    struct cobble_request get = {STORE_TABLE, batch.keys, batch.count,
                                 .timeout_ms = script->timeout_ms};
    struct cobble_error error;
    must_succeed(cobble_get_encode(&get, NULL, number, out, &error), &error);
}

static struct cobble_frame frame_of(struct cobble_slice input) {
    struct cobble_frame frame;
    struct cobble_error error;
    must_succeed(cobble_frame_decode(input.data, &frame, &error), &error);
    return frame;
}

static size_t frame_reply(const struct script *script, struct cobble_slice input,
                          uint32_t *number) {
    (void)script;
    if (input.size < COBBLE_FRAME_HEADER) return COBBLE_FRAME_HEADER;
    struct cobble_frame frame = frame_of(input);
    if (frame.id) *number = (uint32_t)frame.id;
    return COBBLE_FRAME_HEADER + frame.size;
}

static void take_refusal(struct request *request, enum cobble_code code, struct cobble_slice why,
                         size_t keys) {
    if (code != COBBLE_OVERLOADED && code != COBBLE_DEADLINE)
        errx(EXIT_FAILURE, "CobbleDB answered with code %d: %.*s", code, (int)why.size,
             (const char *)why.data);
    request->refused = true;
    request->answered += (uint16_t)keys;
}

static void read_reply(const struct script *script, struct cobble_slice message,
                       struct request *request) {
    struct cobble_frame frame = frame_of(message);
    struct cobble_cursor body = {(const uint8_t *)message.data + COBBLE_FRAME_HEADER, frame.size};
    size_t owed = script->keys - request->answered;
    if (frame.type == COBBLE_FRAME_ERROR) {
        enum cobble_code code = (enum cobble_code)cobble_take_le(&body, 2);
        take_refusal(request, code, cobble_take(&body, body.left), owed);
        return;
    }
    struct cobble_answers answers;
    struct cobble_error error;
    if (cobble_answers_decode(cobble_take(&body, body.left), &answers, &error) ||
        answers.first != request->answered || answers.count > owed)
        errx(EXIT_FAILURE, "CobbleDB's answers do not fit the request");
    for (size_t i = 0; i < answers.count; i++) {
        struct cobble_answer answer = cobble_take_answer(&answers).answer;
        if (answer.code == COBBLE_OK)
            take_value(script, request, answer.value);
        else
            take_refusal(request, answer.code, answer.value, 1);
    }
}

const struct dialect cobbledb_dialect = {write_get, frame_reply, read_reply};

/* Redis. Values are of one size, so all of a right reply is known but for them. */

struct heading {
    char text[24];
    size_t size;
};

static struct heading heading(char type, size_t number) {
    struct heading made;
    made.size = (size_t)snprintf(made.text, sizeof made.text, "%c%zu\r\n", type, number);
    return made;
}

static struct cobble_slice text_of(const struct heading *heading) {
    return (struct cobble_slice){heading->text, heading->size};
}

static void write_mget_of(const char *prefix, const struct script *script,
                          const struct request *request, struct cobble_buffer *out) {
    struct heading array = heading('*', 1 + script->keys);
    struct heading string = heading('$', strlen(prefix) + KEY_SIZE);
    cobble_buffer_append(out, text_of(&array));
    cobble_buffer_append(out, cobble_text("$4\r\nMGET\r\n"));
    for (size_t i = 0; i < script->keys; i++) {
        char key[KEY_SIZE + 2] = {[KEY_SIZE] = '\r', '\n'};
        dataset_key(key_of(script, request, i), key);
        cobble_buffer_append(out, text_of(&string));
        cobble_buffer_append(out, cobble_text(prefix));
        cobble_buffer_append(out, (struct cobble_slice){key, sizeof key});
    }
}

static void write_mget(const struct script *script, const struct request *request, uint32_t number,
                       struct cobble_buffer *out) {
    (void)number;
    write_mget_of("", script, request, out);
}

static void write_mget_for_door(const struct script *script, const struct request *request,
                                uint32_t number, struct cobble_buffer *out) {
    (void)number;
    write_mget_of(STORE_TABLE ":", script, request, out);
}

static size_t frame_array(const struct script *script, struct cobble_slice input,
                          uint32_t *number) {
    (void)number;
    if (input.size && *(const char *)input.data != '*')
        errx(EXIT_FAILURE, "MGET failed: %.*s", (int)input.size, (const char *)input.data);
    size_t size = script->data->value_size;
    return heading('*', script->keys).size + script->keys * (heading('$', size).size + size + 2);
}

static void read_array(const struct script *script, struct cobble_slice message,
                       struct request *request) {
    size_t size = script->data->value_size, string = heading('$', size).size;
    struct cobble_cursor reply = cobble_cursor_over(message);
    cobble_take(&reply, heading('*', script->keys).size);
    for (size_t i = 0; i < script->keys; i++) {
        cobble_take(&reply, string);
        take_value(script, request, cobble_take(&reply, size));
        cobble_take(&reply, 2);
    }
}

const struct dialect redis_dialect = {write_mget, frame_array, read_array};
const struct dialect redis_door_dialect = {write_mget_for_door, frame_array, read_array};

/* The TCP floor */

static void write_numbers(const struct script *script, const struct request *request,
                          uint32_t number, struct cobble_buffer *out) {
    (void)number;
    struct tcp_floor_request numbers = {.count = (uint32_t)script->keys};
    for (size_t i = 0; i < script->keys; i++) numbers.numbers[i] = key_of(script, request, i);
    cobble_buffer_append(out, (struct cobble_slice){&numbers, sizeof numbers});
}

static size_t frame_values(const struct script *script, struct cobble_slice input,
                           uint32_t *number) {
    (void)input, (void)number;
    return script->keys * script->data->value_size;
}

static void read_values(const struct script *script, struct cobble_slice message,
                        struct request *request) {
    struct cobble_cursor values = cobble_cursor_over(message);
    while (values.left) take_value(script, request, cobble_take(&values, script->data->value_size));
}

const struct dialect tcp_floor_dialect = {write_numbers, frame_values, read_values};
