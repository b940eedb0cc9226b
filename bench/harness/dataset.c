#include "bench/harness/dataset.h"

#include "base/error.h"
#include "bench/harness/must.h"
#include "bench/harness/random.h"
#include "bench/harness/scratch.h"

#include <sys/stat.h>

const struct dataset any_keys = {.count = INT32_MAX};

struct dataset dataset_create(const char *directory, size_t value_size, size_t bytes) {
    size_t count = cobble_max(bytes / (KEY_SIZE + value_size), MAX_BATCH);
    if (count > INT32_MAX) errx(EXIT_FAILURE, "%zu keys are too many; ask for less data", count);
    if (mkdir(directory, 0700)) err(EXIT_FAILURE, "could not make %s", directory);
    return (struct dataset){
        .directory = directory,
        .value_size = value_size,
        .count = (uint32_t)count,
        .value = must_allocate(cobble_round_up(value_size, sizeof(uint64_t))),
    };
}

void dataset_destroy(struct dataset *data) {
    scratch_remove(data->directory);
    free(data->value);
}

void dataset_key(uint32_t number, char key[KEY_SIZE]) {
    for (size_t i = KEY_SIZE; i-- > 0; number /= 10) key[i] = (char)('0' + number % 10);
}

struct cobble_slice dataset_value(const struct dataset *data, uint32_t number) {
    uint64_t seed = number;
    uint64_t random = next_random(&seed);
    if (data->text.size) {
        size_t start = random % (data->text.size - data->value_size);
        return (struct cobble_slice){(const uint8_t *)data->text.data + start, data->value_size};
    }
    const uint8_t *end = data->value + data->value_size;
    for (uint8_t *at = data->value; at < end;)
        at = cobble_store_le(at, next_random(&random), sizeof(uint64_t));
    return (struct cobble_slice){data->value, data->value_size};
}

void batch_add(struct batch *batch, uint32_t number) {
    COBBLE_ASSERT(batch->count < MAX_BATCH);
    size_t i = batch->count++;
    dataset_key(number, batch->key_bytes[i]);
    batch->numbers[i] = number;
    batch->keys[i] = (struct cobble_slice){batch->key_bytes[i], KEY_SIZE};
}

static bool batch_holds(const struct batch *batch, uint32_t number) {
    for (size_t i = 0; i < batch->count; i++)
        if (batch->numbers[i] == number) return true;
    return false;
}

void batch_draw(struct batch *batch, const struct dataset *data, size_t count, uint64_t *random) {
    batch->count = 0;
    batch->seed = *random;
    while (batch->count < count) {
        uint32_t number = (uint32_t)(next_random(random) % data->count);
        if (!batch_holds(batch, number)) batch_add(batch, number);
    }
}

void batch_draw_skewed(struct batch *batch, const struct dataset *data, size_t count,
                       uint64_t *random) {
    batch->count = 0;
    batch->seed = *random;
    while (batch->count < count) {
        uint32_t number = next_zipf(data->count, random) - 1;
        if (!batch_holds(batch, number)) batch_add(batch, number);
    }
}
