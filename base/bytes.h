/* Slices, little-endian integers, and a cursor that cannot run off its input. */
#ifndef COBBLE_BASE_BYTES_H
#define COBBLE_BASE_BYTES_H

#include "cobble.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

#define COBBLE_KIB ((size_t)1 << 10)
#define COBBLE_MIB ((size_t)1 << 20)
#define COBBLE_GIB ((size_t)1 << 30)
#define COBBLE_CACHE_LINE ((size_t)64)

#define COBBLE_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define COBBLE_CONTAINER_OF(pointer, type, field) \
    ((type *)(void *)((char *)(pointer) - (offsetof(type, field))))

static inline uint64_t cobble_min(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t cobble_max(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline uint64_t cobble_round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}

/* Starts loading those bytes. Unless they are aligned, the last few may be left out. */
static inline void cobble_prefetch_lines(const uint8_t *start, size_t size) {
    for (size_t at = 0; at < size; at += COBBLE_CACHE_LINE) __builtin_prefetch(start + at);
}

static inline struct cobble_slice cobble_text(const char *text) {
    return (struct cobble_slice){text, strlen(text)};
}

/* Orders by bytes; a prefix comes first. */
static inline int cobble_slice_compare(struct cobble_slice a, struct cobble_slice b) {
    size_t common = cobble_min(a.size, b.size);
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static inline bool cobble_slice_equal(struct cobble_slice a, struct cobble_slice b) {
    return a.size == b.size && cobble_slice_compare(a, b) == 0;
}

/* Returns the byte after the copy. Unlike memcpy(), it accepts an empty slice with no address. */
static inline uint8_t *cobble_slice_copy(void *to, struct cobble_slice from) {
    if (from.size) memcpy(to, from.data, from.size);
    return (uint8_t *)to + from.size;
}

static inline uint64_t cobble_load_le(const void *from, size_t width) {
    uint64_t value = 0;
    memcpy(&value, from, width);
    return le64toh(value);
}

/* Returns the byte after the number. */
static inline uint8_t *cobble_store_le(void *to, uint64_t value, size_t width) {
    value = htole64(value);
    memcpy(to, &value, width);
    return (uint8_t *)to + width;
}

/* After an overrun every take yields zero or an empty slice, so a decoder checks once at
 * the end. */
struct cobble_cursor {
    const uint8_t *next;
    size_t left;
    bool overrun;
};

static inline struct cobble_cursor cobble_cursor_over(struct cobble_slice bytes) {
    return (struct cobble_cursor){.next = (const uint8_t *)bytes.data, .left = bytes.size};
}

static inline struct cobble_slice cobble_take(struct cobble_cursor *cursor, size_t size) {
    if (size > cursor->left) cursor->overrun = true;
    struct cobble_slice taken = {cursor->next, cursor->overrun ? 0 : size};
    if (taken.size) cursor->next += size;
    cursor->left -= taken.size;
    return taken;
}

static inline uint64_t cobble_take_le(struct cobble_cursor *cursor, size_t width) {
    struct cobble_slice taken = cobble_take(cursor, width);
    return cursor->overrun ? 0 : cobble_load_le(taken.data, width);
}

#endif
