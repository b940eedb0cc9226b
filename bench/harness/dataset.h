/* Numbered records. A key and its value follow from the number, so any contender can store them
 * and any answer can be checked without a copy to compare with. */
#ifndef COBBLE_BENCH_DATASET_H
#define COBBLE_BENCH_DATASET_H

#include "base/bytes.h"

enum { KEY_SIZE = 16, MAX_BATCH = 120 };

struct dataset {
    const char *directory; /* Each contender that opens the data set keeps its files here. */
    size_t value_size;
    uint32_t count;
    uint8_t *value; /* Behind dataset_value(). */

    /* Either may be set before the first use. */
    struct cobble_slice text; /* Values are cut from this, which is longer than one. */
    bool compressed;          /* Contenders store the values under zstd. */
};

struct batch {
    size_t count;
    uint64_t seed; /* For whatever else a request needs, such as a query vector. */
    uint32_t numbers[MAX_BATCH];
    struct cobble_slice keys[MAX_BATCH];
    char key_bytes[MAX_BATCH][KEY_SIZE];
};

/* For a contender that needs only a batch's size and seed. It has no values. */
extern const struct dataset any_keys;

/* Keys and values come to about `bytes`, but always fill a batch. */
struct dataset dataset_create(const char *directory, size_t value_size, size_t bytes);
void dataset_destroy(struct dataset *data);

static inline size_t dataset_bytes(const struct dataset *data) {
    return data->count * (KEY_SIZE + data->value_size);
}

/* Keys sort as their numbers do. */
void dataset_key(uint32_t number, char key[KEY_SIZE]);

/* Random bytes, unless there is `text`. Valid until the next call. */
struct cobble_slice dataset_value(const struct dataset *data, uint32_t number);

void batch_add(struct batch *batch, uint32_t number);

/* Fills `batch` with `count` different keys, uniformly chosen. Equal `*random`, equal keys. */
void batch_draw(struct batch *batch, const struct dataset *data, size_t count, uint64_t *random);

/* The same by Zipf's law: the nth key is drawn 1/n times as often as the first. */
void batch_draw_skewed(struct batch *batch, const struct dataset *data, size_t count,
                       uint64_t *random);

#endif
