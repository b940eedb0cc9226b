/* The input is sealed as a manifest and as a batch. What decodes must encode to the same bytes, be
 * searchable, and still decode after any edit that a writer can make. */
#include "format/manifest.h"
#include "fuzz/format/sealed.h"
#include "ingest/merge_policy.h"
#include "meta/edit.h"
#include "meta/tiling.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_searches(const struct cobble_version *version) {
    for (size_t p = 0; p < version->partition_count; p++) {
        const struct cobble_partition *partition = &version->partitions[p];
        COBBLE_ASSERT(cobble_version_find(version, partition->hashes.first) == partition);
        COBBLE_ASSERT(cobble_version_find(version, partition->hashes.last) == partition);
        for (size_t r = 0; r < partition->run_count; r++) {
            const struct cobble_run *run = &partition->runs[r];
            for (size_t s = 0; s < run->segment_count; s++) {
                COBBLE_ASSERT(cobble_run_seek(run, run->segments[s].summary.hashes.first) == s);
                COBBLE_ASSERT(cobble_run_seek(run, run->segments[s].summary.hashes.last) == s);
            }
        }
    }
}

static void check_features(const struct cobble_features *features) {
    int32_t horizon = cobble_features_horizon(features);
    for (size_t c = 0; c < features->column_count; c++) {
        const struct cobble_window *window = features->columns[c].window;
        COBBLE_ASSERT(cobble_features_find(features, cobble_text(window->column)) ==
                      &features->columns[c]);
        if (features->newest == COBBLE_BEFORE_ALL) continue;
        int32_t now = cobble_minute_of(features->newest), start = cobble_window_start(window, now);
        COBBLE_ASSERT(horizon <= start && cobble_window_passes(window, start) > now);
    }
}

/* As a tiler would, with a file that it has not seen. */
static void deliver_tiles(struct cobble_arena *arena, struct cobble_table *table,
                          struct cobble_commit commit) {
    static struct cobble_checkpoint file = {COBBLE_FILE_STREAM "0", 1, .detail = {"rows", 4}};
    const struct cobble_version *live = &table->versions[COBBLE_LIVE];
    struct cobble_tiling tiling = {.feature_count = live->features.count / 2};
    struct cobble_delivery delivery = {COBBLE_TILER, &(uint64_t){0}, live->number,
                                       .tiling = &tiling};
    delivery.feed.checkpoints = &file;
    delivery.feed.checkpoint_count = 1;
    commit.delivery = &delivery;
    if (live->features.count) cobble_table_commit(arena, table, &commit, &err);
}

/* The merger would try for ever if it could not find the span that it had chosen. */
static void merge(struct cobble_table *table, const struct cobble_version *version) {
    for (size_t p = 0; p < version->partition_count; p++) {
        struct cobble_partition *partition = &version->partitions[p];
        size_t count = cobble_merge_policy(partition), end = partition->run_count;
        COBBLE_ASSERT(count != 1 && count <= end && (count || end <= COBBLE_MAX_RUNS));
        if (!count) continue;

        struct cobble_run newest = partition->runs[end - 1];
        struct cobble_run_span span = {version->number, partition->hashes,
                                       partition->runs[end - count].first_commit,
                                       newest.last_commit};
        COBBLE_ASSERT(cobble_table_replace_runs(table, span, newest, &err) == COBBLE_OK);
        COBBLE_ASSERT(partition->run_count == end - count + 1);
    }
}

/* The store's id, which nothing else reads, chooses the edit. */
static void edit(struct cobble_manifest *manifest, struct cobble_table *table) {
    static struct cobble_segment_ref segment = {
        {.size = 1000, .records = 1, .hashes = {1, UINT64_MAX / 3}, .block_count = 1}};
    static const struct cobble_receipt receipt;
    struct cobble_run run = {.segments = &segment, .segment_count = 1};
    struct cobble_arena *arena = &manifest->arena;
    struct cobble_commit commit = {run, run, table->versions[COBBLE_BUILDING].made_by, &receipt, 1};
    bool is_fed = cobble_is_fed(&table->versions[COBBLE_LIVE].feed) ||
                  cobble_is_fed(&table->versions[COBBLE_BUILDING].feed);
    switch (manifest->store.bytes[0] % 6) {
    case 0:
        if (table->kind == COBBLE_KIND_TILES) {
            commit.deleted = (struct cobble_deleted){&segment.summary.hashes.first, 1};
            deliver_tiles(arena, table, commit);
        } else {
            COBBLE_ASSERT(!cobble_table_commit(arena, table, &commit, &err) == !is_fed);
        }
        break;
    case 1: cobble_table_rollback(arena, table, &err); break;
    case 2: cobble_rebuild_begin(arena, table, &commit, &err); break;
    case 3: cobble_rebuild_abort(table); break;
    case 4:
        if (!table->staged) cobble_rebuild_stage(arena, table, &commit, &err);
        cobble_rebuild_go_live(arena, table, &commit, &err);
        break;
    default:
        if (table->commit) cobble_table_split(arena, table, table->partition_bits + 1, &err);
    }
}

static void check_table(struct cobble_manifest *manifest, struct cobble_table *table) {
    COBBLE_ASSERT(cobble_manifest_entry(manifest, cobble_text(table->name)) == table);
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++) {
        check_searches(&table->versions[v]);
        check_features(&table->versions[v].features);
        merge(table, &table->versions[v]);
    }
    if (table->commit < INT64_MAX && table->versions_begun < INT64_MAX) edit(manifest, table);
}

static void try_manifest(struct cobble_slice body) {
    struct cobble_buffer file = sealed(&cobble_manifest_seal, body), again = {0};
    struct cobble_manifest manifest, edited = {0};
    if (decoded(cobble_manifest_decode(cobble_buffer_slice(&file), "", &manifest, &err))) {
        cobble_manifest_encode(&manifest, &again);
        COBBLE_ASSERT(cobble_slice_equal(cobble_buffer_slice(&again), cobble_buffer_slice(&file)));

        for (size_t t = 0; t < manifest.table_count; t++)
            check_table(&manifest, &manifest.tables[t]);
        again.size = 0;
        cobble_manifest_encode(&manifest, &again);
        COBBLE_ASSERT(!cobble_manifest_decode(cobble_buffer_slice(&again), "", &edited, &err));
    }
    cobble_arena_free(&manifest.arena);
    cobble_arena_free(&edited.arena);
    cobble_buffer_free(&file);
    cobble_buffer_free(&again);
}

static void try_batch(struct cobble_slice body) {
    struct cobble_buffer file = sealed(&cobble_batch_seal, body), again = {0};
    struct cobble_batch batch;
    if (decoded(cobble_batch_decode(cobble_buffer_slice(&file), "", &batch, &err))) {
        cobble_batch_encode(&batch, &again);
        COBBLE_ASSERT(cobble_slice_equal(cobble_buffer_slice(&again), cobble_buffer_slice(&file)));
    }
    cobble_arena_free(&batch.arena);
    cobble_buffer_free(&file);
    cobble_buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_manifest((struct cobble_slice){data, size});
    try_batch((struct cobble_slice){data, size});
    return 0;
}
