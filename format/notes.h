/* The bytes of the checkpoints in which a version of tiles notes deletes: pairs of a key and a
 * value, sorted by both. meta/deletions.h says what they are for. */
#ifndef COBBLE_FORMAT_NOTES_H
#define COBBLE_FORMAT_NOTES_H

#include "base/bytes.h"

/* The name of each such checkpoint is this, or begins with it. */
#define COBBLE_DELETED_STREAM "deleted:"
#define COBBLE_NOTE_SIZE 16

static inline uint64_t cobble_note_key(const void *note) {
    return cobble_load_le(note, 8);
}

static inline uint64_t cobble_note_value(const void *note) {
    return cobble_load_le((const uint8_t *)note + 8, 8);
}

static inline int cobble_note_compare(const void *a, const void *b) {
    uint64_t left = cobble_note_key(a), right = cobble_note_key(b);
    if (left == right) left = cobble_note_value(a), right = cobble_note_value(b);
    return (left > right) - (left < right);
}

#endif
