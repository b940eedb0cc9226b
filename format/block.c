#include "format/block.h"

enum { CHECKSUM_SIZE = 8, RECORD_HEADER = 3 };

/* A tag is the low byte of a record's hash: a search compares one byte for most records. */
static const uint8_t *tags_of(struct cobble_slice block) {
    return (const uint8_t *)block.data + COBBLE_BLOCK_HEADER;
}

static size_t directory_end(size_t count) {
    return COBBLE_BLOCK_HEADER + 3 * count;
}

static size_t lead_size(size_t block_size) {
    return block_size > COBBLE_BLOCK_TARGET ? COBBLE_BLOCK_LEAD : 0;
}

/* Covers a lone record as far as the first eight bytes of its value. */
static uint64_t lead_of(struct cobble_slice start, uint64_t seed, struct cobble_slice key) {
    size_t from = directory_end(1) + COBBLE_BLOCK_LEAD;
    size_t to = cobble_min(start.size, cobble_lone_value_offset(key) + CHECKSUM_SIZE);
    return cobble_checksum((struct cobble_slice){(const uint8_t *)start.data + from, to - from},
                           seed);
}

/* Record `count` starts where the block ends. */
static size_t record_start(struct cobble_slice block, size_t count, size_t index) {
    return index == count ? block.size : cobble_load_le(tags_of(block) + count + 2 * index, 2);
}

static uint64_t checksum_of(struct cobble_slice block, uint64_t seed) {
    const uint8_t *covered = (const uint8_t *)block.data + CHECKSUM_SIZE;
    return cobble_checksum((struct cobble_slice){covered, block.size - CHECKSUM_SIZE}, seed);
}

void cobble_block_encode(const struct cobble_record *records, size_t count, uint64_t seed,
                         struct cobble_buffer *out) {
    size_t size = COBBLE_BLOCK_HEADER;
    for (size_t i = 0; i < count; i++) size += cobble_record_size(&records[i]);
    size_t lead = lead_size(size);
    size += lead;
    COBBLE_ASSERT(count > 0 && size <= (count == 1 ? COBBLE_BLOCK_MAX : COBBLE_BLOCK_TARGET));

    uint8_t *block = cobble_buffer_extend(out, size);
    if (!block) return;
    uint8_t *tags = cobble_store_le(block + CHECKSUM_SIZE, count, 2);
    uint8_t *next = block + directory_end(count) + lead;
    for (size_t i = 0; i < count; i++) {
        tags[i] = (uint8_t)records[i].hash;
        cobble_store_le(tags + count + 2 * i, (size_t)(next - block), 2);
        next = cobble_store_le(next, records[i].flags, 1);
        next = cobble_store_le(next, records[i].key.size, 2);
        next = cobble_slice_copy(next, records[i].key);
        next = cobble_slice_copy(next, records[i].value);
    }
    struct cobble_slice whole = {block, size};
    if (lead) cobble_store_le(block + directory_end(1), lead_of(whole, seed, records->key), lead);
    cobble_store_le(block, checksum_of(whole, seed), CHECKSUM_SIZE);
}

static const char *layout_fault(struct cobble_slice block) {
    size_t count = cobble_block_count(block);
    if (count == 0 || directory_end(count) > block.size ||
        record_start(block, count, 0) != directory_end(count) + lead_size(block.size))
        return "the block's record count is wrong";

    for (size_t i = 0; i < count; i++) {
        size_t start = record_start(block, count, i), end = record_start(block, count, i + 1);
        if (end > block.size || end < start + RECORD_HEADER) return "a record overruns its block";

        const uint8_t *header = (const uint8_t *)block.data + start;
        size_t key_size = cobble_load_le(header + 1, 2), room = end - start - RECORD_HEADER;
        if (key_size == 0 || key_size > COBBLE_MAX_KEY_SIZE || key_size > room)
            return "a key has an impossible size";
        if (room - key_size > (header[0] == COBBLE_RECORD_TOMBSTONE ? 0 : COBBLE_MAX_VALUE_SIZE))
            return "a value has an impossible size";
        if (header[0] > COBBLE_RECORD_COMPRESSED && header[0] != COBBLE_RECORD_RESTART)
            return "a record has unknown flags";
    }
    return NULL;
}

int cobble_block_check(struct cobble_slice block, uint64_t seed, struct cobble_origin origin,
                       struct cobble_error *err) {
    if (block.size < COBBLE_BLOCK_MIN)
        return cobble_fail_damaged(err, origin, "the block is too short");
    if (checksum_of(block, seed) != cobble_load_le(block.data, CHECKSUM_SIZE))
        return cobble_fail_damaged(err, origin, "the block's checksum does not match");
    const char *fault = layout_fault(block);
    return fault ? cobble_fail_damaged(err, origin, fault) : COBBLE_OK;
}

/* Leaves the hash to the caller, who may know it already. */
static struct cobble_record record_at(struct cobble_slice block, size_t count, size_t index) {
    size_t start = record_start(block, count, index), end = record_start(block, count, index + 1);
    const uint8_t *header = (const uint8_t *)block.data + start;
    size_t key_size = cobble_load_le(header + 1, 2);
    return (struct cobble_record){
        .key = {header + RECORD_HEADER, key_size},
        .value = {header + RECORD_HEADER + key_size, end - start - RECORD_HEADER - key_size},
        .flags = header[0],
    };
}

struct cobble_record cobble_block_record(struct cobble_slice block, size_t index) {
    struct cobble_record record = record_at(block, cobble_block_count(block), index);
    record.hash = cobble_key_hash(record.key);
    return record;
}

bool cobble_block_find(struct cobble_slice block, uint64_t hash, struct cobble_slice key,
                       struct cobble_record *record) {
    size_t count = cobble_block_count(block);
    const uint8_t *tags = tags_of(block), *end = tags + count;
    for (const uint8_t *tag = tags; (tag = memchr(tag, (uint8_t)hash, (size_t)(end - tag)));
         tag++) {
        *record = record_at(block, count, (size_t)(tag - tags));
        record->hash = hash;
        if (cobble_slice_equal(record->key, key)) return true;
    }
    return false;
}

void cobble_block_prefetch_record(struct cobble_slice block, uint64_t hash, size_t most) {
    size_t count = cobble_block_count(block);
    const uint8_t *tags = tags_of(block), *tag = memchr(tags, (uint8_t)hash, count);
    if (!tag) return;
    size_t index = (size_t)(tag - tags), start = record_start(block, count, index);
    size_t end = cobble_min(record_start(block, count, index + 1), start + most);
    cobble_prefetch_lines((const uint8_t *)block.data + start, end - start);
    __builtin_prefetch((const uint8_t *)block.data + end - 1);
}

bool cobble_block_starts_with_value_of(struct cobble_slice start, uint64_t seed,
                                       struct cobble_slice key) {
    struct cobble_cursor cursor = cobble_cursor_over(start);
    cobble_take(&cursor, CHECKSUM_SIZE);
    uint64_t count = cobble_take_le(&cursor, 2);
    cobble_take(&cursor, directory_end(1) - COBBLE_BLOCK_HEADER);
    uint64_t lead = cobble_take_le(&cursor, COBBLE_BLOCK_LEAD);
    uint64_t flags = cobble_take_le(&cursor, 1);
    struct cobble_slice stored = cobble_take(&cursor, cobble_take_le(&cursor, 2));
    return !cursor.overrun && count == 1 && !flags && cobble_slice_equal(stored, key) &&
           lead == lead_of(start, seed, key);
}
