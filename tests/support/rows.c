#include "tests/support/rows.h"

#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>

struct test_rows test_blank_rows(size_t count) {
    return (struct test_rows){test_allocate(count, sizeof(struct cobble_row)), count};
}

struct test_rows test_spelled_rows(const char *text) {
    struct test_rows rows = {test_blank_rows(strlen(text)).items, 0};
    for (; *text; text += strspn(text, " ")) {
        struct cobble_row *row = &rows.items[rows.count++];
        row->deleted = *text == '-';
        text += row->deleted;
        row->key = (struct cobble_slice){text, strcspn(text, "= ")};
        text += row->key.size + !row->deleted;
        row->value = (struct cobble_slice){text, strcspn(text, " ")};
        text += row->value.size;
    }
    return rows;
}

struct test_rows test_numbered_rows(size_t first, size_t count, size_t value_size, uint64_t seed) {
    struct test_rows rows = test_blank_rows(count);
    for (size_t i = 0; i < count; i++)
        rows.items[i] = (struct cobble_row){test_numbered_key(first + i),
                                            test_random_value(&seed, value_size, false)};
    return rows;
}

struct test_rows test_deletes_of(struct test_rows rows) {
    struct test_rows deletes = test_blank_rows(rows.count);
    for (size_t i = 0; i < rows.count; i++)
        deletes.items[i] = (struct cobble_row){rows.items[i].key, .deleted = true};
    return deletes;
}

static int compare_rows(const void *a, const void *b) {
    return cobble_slice_compare(((const struct cobble_row *)a)->key,
                                ((const struct cobble_row *)b)->key);
}

static int compare_rows_then_places(const void *first, const void *second) {
    const struct cobble_row *a = *(void *const *)first, *b = *(void *const *)second;
    int order = compare_rows(a, b);
    return order ? order : (a > b) - (a < b);
}

struct test_rows test_map(struct test_rows older, struct test_rows newer) {
    size_t count = older.count + newer.count;
    struct cobble_row *all = test_blank_rows(count).items;
    struct cobble_row **sorted = test_allocate(count, sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        all[i] = i < older.count ? older.items[i] : newer.items[i - older.count];
        sorted[i] = &all[i];
    }
    qsort(sorted, count, sizeof(void *), compare_rows_then_places);

    struct test_rows map = {test_blank_rows(count).items, 0};
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_rows(sorted[i], sorted[i + 1]) != 0)
            map.items[map.count++] = *sorted[i];
    return map;
}

const struct cobble_row *test_map_find(struct test_rows map, struct cobble_slice key) {
    struct cobble_row wanted = {key};
    return map.count ? bsearch(&wanted, map.items, map.count, sizeof wanted, compare_rows) : NULL;
}

size_t test_count_values(struct test_rows rows) {
    size_t values = 0;
    for (size_t i = 0; i < rows.count; i++) values += !rows.items[i].deleted;
    return values;
}

struct cobble_slice test_numbered_key(size_t number) {
    char *key = test_allocate(32, 1);
    snprintf(key, 32, "key-%012zu", number);
    return cobble_text(key);
}

/* XXH3 multiplies the first two words of a 32-byte input, each after an exclusive or with its
 * secret. A first word equal to the secret's makes the product zero, whatever the second is. */
struct cobble_slice test_colliding_key(uint64_t family, uint64_t member) {
    uint8_t *key = test_allocate(32, 1);
    cobble_store_le(key, 0xbe4ba423396cfeb8, 8);
    cobble_store_le(key + 8, member, 8);
    cobble_store_le(key + 16, family, 8);
    return (struct cobble_slice){key, 32};
}

/* Values are windows on a pool, so that they cost nothing to keep. */
struct cobble_slice test_random_value(uint64_t *random, size_t size, bool compressible) {
    static uint64_t *pools[2];
    size_t pool_size = 2 * COBBLE_MIB;
    if (!pools[compressible]) {
        uint64_t seed = 0, mask = compressible ? 0x0303030303030303 : UINT64_MAX;
        uint64_t *words = pools[compressible] = test_allocate(pool_size, 1);
        for (size_t i = 0; i < pool_size / 8; i++) words[i] = test_random(&seed) & mask;
    }
    COBBLE_ASSERT(size <= pool_size / 2);
    size_t start = test_random(random) % (pool_size / 2);
    return (struct cobble_slice){(uint8_t *)pools[compressible] + start, size};
}
