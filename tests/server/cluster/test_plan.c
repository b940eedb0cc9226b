/* A replica follows a random history. It looks at the catalogue now and then, and segments reach it
 * in any order. There are no files: a segment is a row of numbers. Check prints the seed. */
#include "format/manifest.h"
#include "meta/edit.h"
#include "server/cluster/plan.h"
#include "tests/support/harness.h"

enum { SEEDS = 40, STEPS = 400, KEY_BITS = 4, KEYS = 1 << KEY_BITS, MAX_BITS = 3 };
enum { MAX_SEGMENTS = 8 * STEPS, MAX_COMMITS = 2 * STEPS };
enum { NO_RECORD = 0, TOMBSTONE = -1 };

struct records {
    int of[KEYS];
};

static uint64_t seed;

static struct {
    struct cobble_arena arena;
    struct cobble_table table;
    struct records segments[MAX_SEGMENTS]; /* By the number in their ids. */
    struct records answers_at[MAX_COMMITS];
    size_t segment_count;
    int last_value;
} catalogue = {.table = {"t", COBBLE_KIND_BYTES}};

static struct {
    struct cobble_manifest manifest;
    bool has[MAX_SEGMENTS];
    bool assigned[1 << MAX_BITS];
    struct cobble_buffer wants;
} replica = {.assigned = {true}};

static size_t below(size_t limit) {
    return test_random(&seed) % limit;
}

static uint64_t hash_of(size_t key) {
    return (uint64_t)key << (64 - KEY_BITS);
}

static size_t number_of(struct cobble_id segment) {
    return cobble_load_le(segment.bytes, 8);
}

/* The catalogue */

/* The newest record of each key in some of a partition's runs. */
static struct records read_runs(const struct cobble_partition *partition, size_t first,
                                size_t count) {
    struct records newest = {0};
    for (const struct cobble_run *run = partition->runs + first; count--; run++) {
        for (size_t s = 0; s < run->segment_count; s++) {
            const int *in = catalogue.segments[number_of(run->segments[s].summary.id)].of;
            for (size_t key = 0; key < KEYS; key++)
                if (in[key] && hash_of(key) >= partition->hashes.first &&
                    hash_of(key) <= partition->hashes.last)
                    newest.of[key] = in[key];
        }
    }
    return newest;
}

/* NO_RECORD if the key is missing. */
static int look_up(const struct cobble_partition *partition, size_t key) {
    int record = partition->run_count ? read_runs(partition, 0, partition->run_count).of[key] : 0;
    return record == TOMBSTONE ? NO_RECORD : record;
}

/* In up to two segments, cut anywhere. */
static struct cobble_run write_run(struct records records) {
    struct cobble_run run = {.segments =
                                 cobble_arena_alloc(&catalogue.arena, 2, sizeof *run.segments)};
    struct cobble_segment_summary *summary = NULL;
    for (size_t key = 0, cut = below(KEYS); key < KEYS; key++) {
        if (key == cut) summary = NULL;
        if (!records.of[key]) continue;
        if (!summary) {
            summary = &run.segments[run.segment_count++].summary;
            *summary = (struct cobble_segment_summary){
                .size = 1000, .records = 1, .hashes.first = hash_of(key), .block_count = 1};
            COBBLE_ASSERT(catalogue.segment_count < MAX_SEGMENTS);
            cobble_store_le(summary->id.bytes, catalogue.segment_count++, 8);
        }
        summary->hashes.last = hash_of(key);
        catalogue.segments[number_of(summary->id)].of[key] = records.of[key];
    }
    return run;
}

static struct cobble_commit random_batch(void) {
    struct records all = {0}, deletes = {0};
    size_t odds = 1 + below(8), deletes_in_four = below(5);
    for (size_t key = 0; key < KEYS; key++) {
        if (below(odds)) continue;
        all.of[key] = below(4) < deletes_in_four ? TOMBSTONE : ++catalogue.last_value;
        if (all.of[key] == TOMBSTONE) deletes.of[key] = TOMBSTONE;
    }
    struct cobble_run run = write_run(all);
    return (struct cobble_commit){run, write_run(deletes)};
}

static void note_answers(void) {
    const struct cobble_table *table = &catalogue.table;
    for (size_t key = 0; table->commit && key < KEYS; key++)
        catalogue.answers_at[table->commit].of[key] =
            look_up(cobble_version_find(&table->versions[COBBLE_LIVE], hash_of(key)), key);
}

static void commit(void) {
    struct cobble_commit batch = random_batch();
    assert_ok(cobble_table_commit(&catalogue.arena, &catalogue.table, &batch, &test_error));
    note_answers();
}

static void merge(void) {
    enum cobble_role role = below(2) ? COBBLE_LIVE : (enum cobble_role)below(COBBLE_MAX_VERSIONS);
    const struct cobble_version *version = &catalogue.table.versions[role];
    if (!version->number) return;
    const struct cobble_partition *partition =
        &version->partitions[below(version->partition_count)];
    if (!partition->run_count) return;

    size_t first = below(2) ? 0 : below(partition->run_count);
    size_t count = 1 + below(partition->run_count - first);
    struct records merged = read_runs(partition, first, count);
    for (size_t key = 0; first == 0 && role != COBBLE_BUILDING && key < KEYS; key++)
        if (merged.of[key] == TOMBSTONE) merged.of[key] = NO_RECORD;
    struct cobble_run_span span = {version->number, partition->hashes,
                                   partition->runs[first].first_commit,
                                   partition->runs[first + count - 1].last_commit};
    assert_ok(cobble_table_replace_runs(&catalogue.table, span, write_run(merged), &test_error));
}

static void advance_a_rebuild(void) {
    struct cobble_table *table = &catalogue.table;
    struct cobble_commit batch = random_batch();
    if (!table->versions[COBBLE_BUILDING].number)
        assert_ok(cobble_rebuild_begin(&catalogue.arena, table, &batch, &test_error));
    else if (below(6) == 0)
        cobble_rebuild_abort(table);
    else if (!table->staged)
        assert_ok(cobble_rebuild_stage(&catalogue.arena, table, &batch, &test_error));
    else
        assert_ok(cobble_rebuild_go_live(&catalogue.arena, table, &batch, &test_error));
    note_answers();
}

static void roll_back(void) {
    if (cobble_table_rollback(&catalogue.arena, &catalogue.table, &test_error) == COBBLE_OK)
        note_answers();
}

static void split(void) {
    struct cobble_table *table = &catalogue.table;
    if (!table->commit || table->partition_bits == MAX_BITS) return;
    assert_ok(cobble_table_split(&catalogue.arena, table, table->partition_bits + 1, &test_error));
    for (size_t p = (size_t)1 << table->partition_bits; p-- > 0;)
        replica.assigned[p] = replica.assigned[p / 2];
    note_answers();
}

static void reassign(void) {
    replica.assigned[below((size_t)1 << catalogue.table.partition_bits)] = below(3) != 0;
}

/* The replica */

static bool is_local(void *context, struct cobble_id segment) {
    (void)context;
    return replica.has[number_of(segment)];
}

static bool is_assigned(size_t key) {
    return replica.assigned[cobble_partition_of(hash_of(key), catalogue.table.partition_bits)];
}

static const struct cobble_partition *served(const struct cobble_table *table, size_t key) {
    return table ? cobble_version_find(&table->versions[COBBLE_LIVE], hash_of(key)) : NULL;
}

static void check_step(const struct cobble_table *held, const struct cobble_table *next) {
    assert_that(!held || next->commit >= held->commit, "the replica went back in time");
    for (size_t key = 0; key < KEYS; key++) {
        if (served(next, key))
            assert_that(look_up(served(next, key), key) ==
                            catalogue.answers_at[next->commit].of[key],
                        "key %zu is wrong for its commit", key);
        else
            assert_that(!served(held, key) || !is_assigned(key), "key %zu left service", key);
    }
    struct cobble_buffer refs = {0};
    cobble_table_list(next, &refs);
    struct cobble_ref_list named = cobble_ref_list_sort(&refs);
    for (size_t i = 0; i < named.count; i++)
        assert_that(is_local(NULL, named.refs[i]->summary.id), "a named segment is not there");
    cobble_buffer_free(&refs);
}

/* As a node does: plans, deletes what is not kept, and writes a manifest that must decode. */
static void look(void) {
    struct cobble_table next;
    struct cobble_manifest planned = {.tables = &next, .table_count = 1}, written;
    struct cobble_plan plan = {&planned.arena, is_local};
    assert_ok(cobble_plan_table(&plan, replica.manifest.tables, &catalogue.table, replica.assigned,
                                &next, &test_error));

    bool kept[MAX_SEGMENTS] = {0};
    struct cobble_ref_list list = cobble_ref_list_sort(&plan.kept);
    for (size_t i = 0; i < list.count; i++) kept[number_of(list.refs[i]->summary.id)] = true;
    for (size_t s = 0; s < catalogue.segment_count; s++) replica.has[s] &= kept[s];
    check_step(replica.manifest.tables, &next);

    struct cobble_buffer bytes = {0};
    cobble_manifest_encode(&planned, &bytes);
    assert_ok(cobble_manifest_decode(cobble_buffer_slice(&bytes), "M", &written, &test_error));
    cobble_arena_free(&replica.manifest.arena);
    cobble_arena_free(&planned.arena);
    cobble_buffer_free(&replica.wants);
    cobble_buffer_free(&plan.kept);
    cobble_buffer_free(&bytes);
    replica.manifest = written;
    replica.wants = plan.wants;
}

enum delivery { SOME, THE_URGENT, ALL };

/* Returns the lowest number among the segments that came. */
static size_t deliver(enum delivery which) {
    const struct cobble_want *wants = (void *)replica.wants.data;
    size_t lowest = SIZE_MAX;
    for (size_t i = 0; i < replica.wants.size / sizeof *wants; i++) {
        if (which == SOME ? below(3) == 0 : which == THE_URGENT && !wants[i].urgent) continue;
        replica.has[number_of(wants[i].summary.id)] = true;
        lowest = cobble_min(lowest, number_of(wants[i].summary.id));
    }
    return lowest;
}

static void deliver_some(void) {
    deliver(SOME);
}

static size_t catch_up_with(enum delivery which) {
    look();
    size_t lowest = deliver(which);
    look();
    assert_that(replica.manifest.tables->commit == catalogue.table.commit, "it is still behind");
    return lowest;
}

/* Properties, each of which must hold after any history */

static void the_urgent_segments_are_enough_to_catch_up(void) {
    catch_up_with(THE_URGENT);
}

static void with_all_that_it_wants_it_matches_the_catalogue(void) {
    catch_up_with(ALL);
    assert_that(!replica.wants.size, "it wants more");
    const struct cobble_table *goal = &catalogue.table;
    for (enum cobble_role role = 0; role < COBBLE_MAX_VERSIONS; role++) {
        for (size_t key = 0; key < KEYS; key++) {
            const struct cobble_partition *has = cobble_version_find(
                                              &replica.manifest.tables->versions[role],
                                              hash_of(key)),
                                          *wanted = cobble_version_find(&goal->versions[role],
                                                                        hash_of(key));
            if (!is_assigned(key) || (role == COBBLE_BUILDING && !goal->staged)) wanted = NULL;
            assert_that(!has == !wanted, "it holds the wrong partitions");
            assert_that(!has || (has->run_count == wanted->run_count &&
                                 look_up(has, key) == look_up(wanted, key)),
                        "it holds other runs");
        }
    }
}

static void a_merged_run_does_not_hold_up_a_fresh_batch(void) {
    catch_up_with(THE_URGENT);
    for (size_t left = 1 + below(4); left > 0; left--) merge();
    size_t first_fresh = catalogue.segment_count;
    commit();
    assert_that(catch_up_with(THE_URGENT) >= first_fresh, "it waited for a merged segment");
}

static const struct {
    void (*act)(void);
    size_t percent;
} actions[] = {
    {commit, 16},
    {merge, 18},
    {advance_a_rebuild, 8},
    {roll_back, 2},
    {split, 1},
    {reassign, 4},
    {look, 24},
    {deliver_some, 21},
    {the_urgent_segments_are_enough_to_catch_up, 2},
    {with_all_that_it_wants_it_matches_the_catalogue, 2},
    {a_merged_run_does_not_hold_up_a_fresh_batch, 2},
};

START_TEST(a_replica_is_right_for_its_commit_and_keeps_up) {
    seed = (uint64_t)_i;
    for (size_t step = 0; step < STEPS; step++) {
        size_t chosen = 0;
        for (size_t roll = below(100); roll >= actions[chosen].percent; chosen++)
            roll -= actions[chosen].percent;
        actions[chosen].act();
    }
    with_all_that_it_wants_it_matches_the_catalogue();
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_replica_is_right_for_its_commit_and_keeps_up, 0, SEEDS);
}
