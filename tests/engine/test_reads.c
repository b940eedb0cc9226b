/* What the engine asks of the disk: how much, how often, and at what alignment; and that it lets
 * go of what it has read. */
#include "client/source.h"
#include "tests/support/events.h"
#include "tests/support/inspect.h"

#include <errno.h>
#include <libaio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint32_t alignment;

/* Without O_DIRECT the kernel takes any alignment, so this runs on any device. */
static uint32_t claim_alignment(struct cobble_file *file) {
    if (alignment >= 4096) cobble_system_fs.go_direct(file);
    return alignment;
}

static size_t reads_checked;

/* Stands in for libaio's. This device would take reads that one with larger sectors refuses. */
int io_submit(io_context_t ctx, long nr, struct iocb *ios[]) {
    for (long i = 0; alignment && i < nr; i++, reads_checked++) {
        const struct io_iocb_common *read = &ios[i]->u.c;
        assert_that(((uintptr_t)read->buf | read->nbytes | (uint64_t)read->offset) % alignment == 0,
                    "a read is not aligned to %u bytes", alignment);
    }
    long taken = syscall(SYS_io_submit, ctx, nr, ios);
    return taken < 0 ? -errno : (int)taken;
}

/* A lone record is followed by only 137 bytes, so its aligned read crosses the end of the file. */
static void assert_awkward_sizes_are_read(void) {
    const size_t sizes[] = {0, 1, 343, 480, 3927, 4063, 4064, 4065, 8191, 70001};
    struct test_writer writer = test_writer();
    struct test_rows map = test_numbered_rows(100, 400, 333, 0);
    assert_ok(test_load(&writer, map));
    for (size_t i = 0; i < COBBLE_COUNT_OF(sizes); i++) {
        struct test_rows lone = test_numbered_rows(i, 1, sizes[i], i);
        assert_ok(test_load(&writer, lone));
        map = test_map(map, lone);
    }
    const size_t caches[] = {TEST_NO_CACHE, 4 * COBBLE_MIB};
    for (size_t i = 0; i < COBBLE_COUNT_OF(caches); i++) {
        struct cobble_source *source = test_open_source(TEST_STORE, caches[i]);
        test_assert_gets(source, map);
        test_assert_gets(source, map);
        cobble_close(source);
    }
}

static const uint32_t alignments[] = {0, 1, 512, 4096, 65536}; /* 0 is the device's own. */

START_TEST(records_are_read_at_any_alignment_and_at_the_end_of_a_file) {
    if ((alignment = alignments[_i])) test_fs.go_direct = claim_alignment;
    assert_awkward_sizes_are_read();
    ck_assert(reads_checked || !alignment);
}
END_TEST

START_TEST(a_store_on_tmpfs_works) {
    char directory[] = "/dev/shm/cobble-test-XXXXXX";
    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
    test_env.fs = &cobble_system_fs;
    assert_awkward_sizes_are_read();
    test_remove_tree(directory);
}
END_TEST

static _Atomic size_t bytes_read;

static int count_read(const struct cobble_file *file, uint64_t offset, void *to, size_t size,
                      struct cobble_error *err) {
    if (strstr(file->path, COBBLE_SEGMENT_SUFFIX)) atomic_fetch_add(&bytes_read, size);
    return cobble_system_fs.read(file, offset, to, size, err);
}

static const struct {
    size_t value_size, keys, index_bytes_a_key;
} budgets[] = {{100, 10000, 2}, {1024, 1000, 32}, {1900, 1000, 32}, {50000, 50, 32}};

START_TEST(opening_a_store_reads_a_small_index_and_no_values) {
    struct test_writer writer = test_writer();
    assert_ok(
        test_load(&writer, test_numbered_rows(0, budgets[_i].keys, budgets[_i].value_size, 0)));
    size_t index_bytes = writer.result.written.index_bytes;
    ck_assert_uint_le(index_bytes, budgets[_i].keys * budgets[_i].index_bytes_a_key);

    struct cobble_store *store;
    test_fs.read = count_read;
    assert_ok(cobble_store_open(&test_env, TEST_STORE, COBBLE_MIB, NULL, &store, &test_error));
    ck_assert_uint_eq(atomic_load(&bytes_read), index_bytes + COBBLE_SEGMENT_TAIL);

    /* Nor does a commit make it read that index again. */
    assert_ok(test_load(&writer, TEST_NO_ROWS));
    cobble_store_close(store);
    ck_assert_uint_eq(atomic_load(&bytes_read), index_bytes + COBBLE_SEGMENT_TAIL);
}
END_TEST

static uint64_t count_reads(struct cobble_store *store, struct test_rows rows) {
    struct cobble_view view;
    assert_ok(cobble_store_view(store, cobble_text(TEST_TABLE), 0, &view, &test_error));
    uint64_t reads = test_assert_lookups(store, &view, rows);
    cobble_view_release(&view);
    return reads;
}

START_TEST(a_cold_key_costs_one_read_and_an_absent_or_cached_key_next_to_none) {
    enum { RUNS = 4, KEYS = 1000, PER_RUN = KEYS / RUNS };
    bool filtered = _i == 0; /* A large record has its whole hash in the index instead. */
    struct test_rows rows = test_numbered_rows(0, KEYS, filtered ? 100 : 5000, 0);
    struct test_rows absent = test_deletes_of(test_numbered_rows(KEYS, KEYS, 0, 0));
    struct test_writer writer = test_writer();
    for (size_t i = 0; i < RUNS; i++)
        assert_ok(test_load(&writer, (struct test_rows){rows.items + i * PER_RUN, PER_RUN}));

    struct cobble_store *store;
    size_t false_positives = filtered ? RUNS * KEYS / 100 : 0;
    assert_ok(cobble_store_open(&test_env, TEST_STORE, 0, NULL, &store, &test_error));
    uint64_t reads = count_reads(store, rows);
    ck_assert(reads >= KEYS && reads <= KEYS + false_positives);
    ck_assert_uint_le(count_reads(store, absent), false_positives);
    cobble_store_close(store);

    assert_ok(cobble_store_open(&test_env, TEST_STORE, 32 * COBBLE_MIB, NULL, &store, &test_error));
    ck_assert_uint_gt(count_reads(store, rows), 0);
    ck_assert_uint_eq(count_reads(store, rows), 0);
    cobble_store_close(store);
}
END_TEST

/* Each is asked for twice, which earns it a place among those that the cache keeps longest. */
static void flood(struct cobble_cache *cache) {
    for (uint32_t number = 0; number < 1000; number++) {
        void *target;
        struct cobble_read_plan plan = {.alignment = 1, .size = 16 * COBBLE_KIB};
        struct cobble_block *block = cobble_cache_reserve(cache, UINT64_MAX, number, plan, &target);
        cobble_cache_publish(cache, block);
        cobble_block_release(block);
        if ((block = cobble_cache_find(cache, UINT64_MAX, number))) cobble_block_release(block);
    }
}

static size_t count_cached_blocks(struct cobble_store *store) {
    struct cobble_view view;
    assert_ok(cobble_store_view(store, cobble_text(TEST_TABLE), 0, &view, &test_error));
    const struct cobble_partition *partition = view.table->versions[COBBLE_LIVE].partitions;
    size_t count = 0;
    for (size_t r = 0; r < partition->run_count; r++) {
        const struct cobble_segment *segment = partition->runs[r].segments->opened;
        for (uint32_t b = 0; b < segment->index.block_count; b++) {
            struct cobble_block *block =
                cobble_cache_find(cobble_store_cache(store), cobble_block_name(segment), b);
            if (block) cobble_block_release(block);
            count += block != NULL;
        }
    }
    cobble_view_release(&view);
    return count;
}

/* A leaked pin changes no answer. It shows only as a block that cannot be evicted. */
static void assert_nothing_is_pinned(struct cobble_store *store) {
    ck_assert_uint_gt(count_cached_blocks(store), 0);
    flood(cobble_store_cache(store));
    ck_assert_uint_eq(count_cached_blocks(store), 0);
}

START_TEST(batches_of_values_leave_no_block_pinned) {
    struct test_rows loads[] = {test_numbered_rows(0, 600, 100, 0),
                                test_deletes_of(test_numbered_rows(100, 100, 0, 0)),
                                test_numbered_rows(300, 200, 100, 1)};
    for (size_t i = 0; i < 10; i++) loads[i % 2 * 2].items[i].key = test_colliding_key(0, i);
    struct test_writer writer = test_writer();
    struct test_rows map = TEST_NO_ROWS;
    for (size_t i = 0; i < COBBLE_COUNT_OF(loads); i++) {
        assert_ok(test_load(&writer, loads[i]));
        map = test_map(map, loads[i]);
    }
    struct cobble_source *source = test_open_source(TEST_STORE, COBBLE_MIB);
    for (size_t keys = 10; keys < 4 * map.count; keys *= 2) /* More is cached each time. */
        test_assert_gets(source, (struct test_rows){map.items, cobble_min(keys, map.count)});
    assert_nothing_is_pinned(source->store);
    cobble_close(source);
}
END_TEST

START_TEST(batches_of_features_leave_no_block_pinned) {
    enum { ENTITIES = 100 };
    static struct test_events events;
    uint64_t random = 0;
    struct test_writer writer = test_writer();
    assert_ok(test_define(&writer, test_definitions(&events), NULL));
    struct cobble_source *source = test_open_source(TEST_STORE, COBBLE_MIB);
    struct test_question question = {ENTITIES, 0, {NULL, TEST_COLUMNS, COBBLE_AT, TEST_START + 1}};
    for (size_t count = 1000; count > 100; count /= 3) {
        const char *path = test_add_events(&events, count, ENTITIES, TEST_START, &random);
        assert_ok(test_ingest(&writer, path));
        assert_ok(cobble_store_refresh(source->store, &test_error));
        struct cobble_reply *reply = test_ask(source, question);
        ck_assert(test_matrix_is(reply, question, &events));
        cobble_reply_free(reply);
    }
    assert_nothing_is_pinned(source->store);
    cobble_close(source);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, records_are_read_at_any_alignment_and_at_the_end_of_a_file, 0,
                        COBBLE_COUNT_OF(alignments));
    tcase_add_test(tests, a_store_on_tmpfs_works);
    tcase_add_loop_test(tests, opening_a_store_reads_a_small_index_and_no_values, 0,
                        COBBLE_COUNT_OF(budgets));
    tcase_add_loop_test(tests, a_cold_key_costs_one_read_and_an_absent_or_cached_key_next_to_none,
                        0, 2);
    tcase_add_test(tests, batches_of_values_leave_no_block_pinned);
    tcase_add_test(tests, batches_of_features_leave_no_block_pinned);
}
