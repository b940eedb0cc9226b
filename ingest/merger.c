#include "ingest/merger.h"

#include "base/metrics.h"
#include "ingest/merge_policy.h"
#include "ingest/run_merge.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* With that many in a row, other mergers have the table in hand. */
enum { MAX_CONFLICTS = 3 };

enum { MAX_FAILURES = 32 };

enum { PAUSE_US = 50000, SILENT_PAUSES = 20 };

/* An update costs its writer and every node time in proportion to the whole table. So small merges
 * share one, and merging every partition takes the same few updates however many there are. */
enum { UPDATES_FOR_A_TABLE = 16 };
#define GROUP_BYTES (256 * COBBLE_MIB)

struct merge {
    struct cobble_run_span span;
    struct cobble_run merged;
};

/* Merges in different partitions of one version, which are made together or not at all. */
struct group {
    struct merge merges[COBBLE_MAX_PARTITIONS / UPDATES_FOR_A_TABLE];
    size_t count;
    enum cobble_role role;
    uint64_t bytes;
    size_t in_hand; /* After a failure, the one to blame. */
    bool is_urgent; /* Some partition that is due, in the group or not, has too many runs. */
};

/* Adds the newest `count` runs of the partition, if there is room. */
static bool join_group(struct group *group, const struct cobble_version *version,
                       const struct cobble_partition *partition, size_t count) {
    const struct cobble_run *runs = partition->runs + partition->run_count - count;
    struct cobble_totals totals = {.bytes = group->bytes};
    for (size_t r = 0; r < count; r++) cobble_totals_add(&totals, &runs[r], partition->hashes);
    if (group->count && (group->count >= version->partition_count / UPDATES_FOR_A_TABLE ||
                         totals.bytes > GROUP_BYTES))
        return false;
    group->merges[group->count++].span = (struct cobble_run_span){
        version->number, partition->hashes, runs[0].first_commit, runs[count - 1].last_commit};
    group->bytes = totals.bytes;
    return true;
}

static int swap_runs(void *context, struct cobble_arena *arena, struct cobble_table *table,
                     struct cobble_error *err) {
    (void)arena;
    const struct group *group = context;
    int rc = COBBLE_OK;
    for (size_t m = 0; !rc && m < group->count; m++)
        rc = cobble_table_replace_runs(table, group->merges[m].span, group->merges[m].merged, err);
    return rc;
}

/* The table as the catalogue has it now, and the runs of one span in it. */
struct inputs {
    struct cobble_manifest manifest;
    struct cobble_table *table;
    const struct cobble_partition *partition;
    size_t first, count;
};

static int read_table(const struct cobble_merger *merger, struct inputs *inputs,
                      struct cobble_error *err) {
    return cobble_catalogue_read(merger->catalogue, merger->table, false, &inputs->manifest,
                                 &inputs->table, err);
}

static bool find_runs(struct inputs *inputs, struct cobble_run_span span) {
    inputs->partition = cobble_table_find_span(inputs->table, span, &inputs->first, &inputs->count);
    return inputs->partition != NULL;
}

static int write_merged(const struct cobble_merger *merger, struct inputs *inputs,
                        const struct cobble_intent *intent, struct merge *merge,
                        struct cobble_error *err) {
    struct cobble_output output = {
        .env = cobble_catalogue_env(merger->catalogue),
        .resources = merger->resources,
        .directory = intent->directory.text,
        .arena = &inputs->manifest.arena,
        .kind = inputs->table->kind,
        .compression = inputs->table->compression,
        .scratch = cobble_catalogue_is_cluster(merger->catalogue),
    };
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++) {
        const struct cobble_version *version = &inputs->table->versions[v];
        if (version->number == merge->span.version && version->features.count)
            output.features = &version->features;
    }
    /* The bulk of a version that is being built may have yet to arrive below its runs. */
    bool oldest = inputs->first == 0 &&
                  merge->span.version != inputs->table->versions[COBBLE_BUILDING].number;
    return cobble_partition_merge(&output, inputs->partition, inputs->first, inputs->count,
                                  cobble_catalogue_segments(merger->catalogue),
                                  oldest ? COBBLE_KEEP_VALUES : COBBLE_KEEP_ALL, &merge->merged,
                                  err);
}

/* A merge gives its segments new ids, so the first of each run tells whether it is the same run. */
static bool same_runs(const struct inputs *a, const struct inputs *b) {
    if (a->count != b->count) return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct cobble_run *was = &a->partition->runs[a->first + i];
        const struct cobble_run *is = &b->partition->runs[b->first + i];
        if (was->segment_count != is->segment_count ||
            (is->segment_count &&
             !cobble_summary_equal(&was->segments->summary, &is->segments->summary)))
            return false;
    }
    return true;
}

static bool were_replaced(const struct cobble_merger *merger, struct cobble_run_span span,
                          const struct inputs *inputs) {
    struct inputs now = {0};
    struct cobble_error ignored;
    bool replaced =
        !read_table(merger, &now, &ignored) && (!find_runs(&now, span) || !same_runs(inputs, &now));
    cobble_arena_free(&now.manifest.arena);
    return replaced;
}

/* Drops from the group the merges that others have in hand. */
static int claim(const struct cobble_merger *merger, struct cobble_intent *intent,
                 struct group *group, struct cobble_error *err) {
    size_t kept = 0;
    for (size_t m = 0; m < group->count; m++) {
        struct cobble_run_span span = group->merges[m].span;
        char part[64];
        snprintf(part, sizeof part, "%" PRIu64 "/%" PRIx64, span.version, span.partition.first);
        int rc = cobble_intent_claim_merge(intent, merger->table, part, err);
        if (rc && rc != COBBLE_CONFLICT) return rc;
        if (!rc) group->merges[kept++].span = span;
    }
    group->count = kept;
    return kept ? COBBLE_OK : COBBLE_CONFLICT;
}

/* Drops those that others had finished by the time of the claim. */
static int write_group(const struct cobble_merger *merger, const struct cobble_intent *intent,
                       struct inputs *inputs, struct group *group, struct cobble_error *err) {
    size_t kept = 0;
    for (size_t m = 0; m < group->count; m++) {
        struct cobble_run_span span = group->merges[m].span;
        if (!find_runs(inputs, span)) continue;
        struct merge *merge = &group->merges[group->in_hand = kept++];
        merge->span = span;
        int rc = write_merged(merger, inputs, intent, merge, err);
        /* An input is not lost if another writer dropped or merged it while we worked. */
        if (rc == COBBLE_NOT_FOUND && were_replaced(merger, span, inputs))
            rc = cobble_fail_span_gone(err);
        if (rc) return rc;
    }
    if (!kept) return cobble_fail_span_gone(err);
    group->count = kept;
    return COBBLE_OK;
}

static int merge_group(const struct cobble_merger *merger, struct group *group,
                       struct cobble_error *err) {
    struct inputs inputs = {0};
    struct cobble_intent intent = {0};
    struct cobble_update update = {merger->table, false, &intent, swap_runs, group};
    uint64_t commit;

    int rc = cobble_intent_begin(merger->catalogue, &intent, err);
    if (!rc) rc = claim(merger, &intent, group, err);
    if (!rc) rc = read_table(merger, &inputs, err);
    if (!rc) rc = write_group(merger, &intent, &inputs, group, err);
    if (!rc) rc = cobble_catalogue_update(merger->catalogue, &update, &commit, err);
    cobble_intent_end(&intent);
    cobble_arena_free(&inputs.manifest.arena);
    return rc;
}

int cobble_merge_span(const struct cobble_merger *merger, struct cobble_run_span span,
                      struct cobble_error *err) {
    return merge_group(merger, &(struct group){.merges = {{span}}, .count = 1}, err);
}

/* Commits after `through` are no reason for it, or it would not end while a writer goes on. */
static size_t runs_to_merge_fully(const struct cobble_partition *partition, uint64_t through) {
    const struct cobble_run *run = partition->runs;
    if (!partition->run_count || run->first_commit > through) return 0;
    if (partition->run_count > 1 && run[1].first_commit <= through) return partition->run_count;

    for (size_t i = 0; i < run->segment_count; i++) {
        const struct cobble_segment_summary *segment = &run->segments[i].summary;
        if (segment->tombstones || segment->hashes.first < partition->hashes.first ||
            segment->hashes.last > partition->hashes.last)
            return partition->run_count;
    }
    return 0;
}

/* Merges that have met damage. The first run of each is left alone from then on, with all before
 * it, so that the runs after the damage are still kept few. */
struct failures {
    struct cobble_run_span spans[MAX_FAILURES];
    size_t count;
    struct cobble_error first;
};

static struct cobble_partition after_damage(const struct failures *failures, uint64_t version,
                                            struct cobble_partition partition) {
    for (const struct cobble_run_span *span = failures->spans;
         span < failures->spans + failures->count; span++) {
        if (span->version != version || span->partition.first != partition.hashes.first) continue;
        for (; partition.run_count && partition.runs->first_commit <= span->first_commit;
             partition.runs++)
            partition.run_count--;
    }
    return partition;
}

struct aim {
    bool fully;
    uint64_t through; /* The table's commit when it was first read. */
    /* Nothing in the catalogue shows which tiles have gone out of reach since a run was written,
     * so a full merge rewrites each partition of the live version once. */
    bool is_trimmed[COBBLE_MAX_PARTITIONS];
};

static size_t place_of(struct cobble_range partition) {
    return cobble_partition_of(partition.first, COBBLE_MAX_PARTITION_BITS);
}

static size_t runs_due(const struct cobble_table *table, enum cobble_role role, size_t p,
                       const struct aim *aim, const struct failures *failures) {
    const struct cobble_version *version = &table->versions[role];
    struct cobble_partition sound = after_damage(failures, version->number, version->partitions[p]);
    if (!aim->fully || failures->count || role == COBBLE_BUILDING)
        return cobble_merge_policy(&sound);
    if (table->kind == COBBLE_KIND_TILES && role == COBBLE_LIVE &&
        !aim->is_trimmed[place_of(sound.hashes)])
        return sound.run_count;
    return runs_to_merge_fully(&sound, aim->through);
}

/* Starts at one of the merges that are due at random, so that mergers seldom want the same ones.
 * Leaves the group empty if there is none. */
static int choose_group(const struct cobble_merger *merger, struct aim *aim,
                        const struct failures *failures, struct group *group, uint64_t *commit,
                        struct cobble_error *err) {
    struct cobble_random *random = cobble_catalogue_env(merger->catalogue)->random;
    struct cobble_manifest manifest;
    struct cobble_table *table;
    size_t due = 0, start = 0;
    *group = (struct group){0};
    int rc = cobble_catalogue_read(merger->catalogue, merger->table, false, &manifest, &table, err);
    if (!rc) *commit = table->commit;
    if (!rc) aim->through = cobble_min(aim->through, table->commit);

    for (enum cobble_role role = 0; !rc && role < COBBLE_MAX_VERSIONS; role++) {
        for (size_t p = 0; p < table->versions[role].partition_count; p++) {
            if (!runs_due(table, role, p, aim, failures)) continue;
            group->is_urgent |= table->versions[role].partitions[p].run_count > COBBLE_MAX_RUNS;
            if (random->next(random) % ++due) continue;
            group->role = role;
            start = p;
        }
    }
    for (size_t i = 0; due && i < table->versions[group->role].partition_count; i++) {
        const struct cobble_version *version = &table->versions[group->role];
        size_t p = (start + i) % version->partition_count;
        size_t count = runs_due(table, group->role, p, aim, failures);
        if (count) join_group(group, version, &version->partitions[p], count);
    }
    cobble_arena_free(&manifest.arena);
    return rc;
}

static void await_rival(const struct cobble_merger *merger, size_t pauses_so_far,
                        const struct cobble_error *conflict) {
    if (pauses_so_far == SILENT_PAUSES)
        cobble_log(merger->log, "waiting to merge: %s; stopping this command loses no commit",
                   conflict->message);
    /* Each try reads the manifest, and a long merge may have many waiting for it. */
    usleep(pauses_so_far < SILENT_PAUSES ? PAUSE_US : 10 * PAUSE_US);
}

int cobble_merge_some(const struct cobble_merger *merger, bool fully, size_t limit, size_t *merged,
                      uint64_t *commit, struct cobble_error *err) {
    struct group group;
    struct failures failures = {0};
    struct aim aim = {fully, UINT64_MAX};
    *merged = 0;
    for (size_t conflicts = 0; *merged < limit && failures.count < MAX_FAILURES;) {
        int rc = choose_group(merger, &aim, &failures, &group, commit, err);
        if (rc) return rc;
        if (!group.count) break;

        rc = merge_group(merger, &group, err);
        if (rc == COBBLE_CORRUPT || rc == COBBLE_NOT_FOUND) {
            if (!failures.count) failures.first = *err;
            failures.spans[failures.count++] = group.merges[group.in_hand].span;
        } else if (rc && rc != COBBLE_CONFLICT) {
            return rc;
        }
        for (size_t m = 0; !rc && group.role == COBBLE_LIVE && m < group.count; m++)
            aim.is_trimmed[place_of(group.merges[m].span.partition)] = true;
        *merged += !rc;
        cobble_count(COBBLE_MERGES, rc ? 0 : group.count);
        conflicts = rc == COBBLE_CONFLICT ? conflicts + 1 : 0;
        if (conflicts < MAX_CONFLICTS) continue;
        if (!fully && (!group.is_urgent || cobble_catalogue_is_cluster(merger->catalogue))) break;
        await_rival(merger, conflicts - MAX_CONFLICTS, err);
    }
    return failures.count ? cobble_fail_with(err, &failures.first) : COBBLE_OK;
}

/* Beginning an intent collects the files that an earlier merge replaced but could not remove. */
static int collect_leftovers(const struct cobble_merger *merger, struct cobble_error *err) {
    struct cobble_intent intent;
    int rc = cobble_intent_begin(merger->catalogue, &intent, err);
    cobble_intent_end(&intent);
    return rc;
}

int cobble_merge_table(const struct cobble_merger *merger, bool fully, uint64_t *commit,
                       struct cobble_error *err) {
    size_t merged;
    int rc = cobble_merge_some(merger, fully, SIZE_MAX, &merged, commit, err);
    return !rc && fully && !merged ? collect_leftovers(merger, err) : rc;
}
