#include "meta/tiling.h"

static struct cobble_feature *find_feature(const struct cobble_features *features,
                                           const char *name) {
    for (size_t f = 0; f < features->count; f++)
        if (strcmp(features->items[f].name, name) == 0) return &features->items[f];
    return NULL;
}

static bool has_same_conditions(const struct cobble_feature *a, const struct cobble_feature *b) {
    bool same = a->condition_count == b->condition_count;
    for (size_t i = 0; same && i < a->condition_count; i++)
        same = strcmp(a->conditions[i].column, b->conditions[i].column) == 0 &&
               a->conditions[i].test == b->conditions[i].test &&
               strcmp(a->conditions[i].text, b->conditions[i].text) == 0;
    return same;
}

static bool has_same_windows(const struct cobble_feature *a, const struct cobble_features *features,
                             const struct cobble_feature *b) {
    bool same = a->window_count == b->window_count;
    for (size_t w = 0; same && w < a->window_count; w++) {
        const struct cobble_column *its =
            cobble_features_find(features, cobble_text(a->windows[w].column));
        same = its && &features->items[its->feature] == b && its->window->hop == a->windows[w].hop;
    }
    return same;
}

/* NULL if there is none. */
static const char *change_of(const struct cobble_feature *old,
                             const struct cobble_features *wanted) {
    const struct cobble_feature *now = find_feature(wanted, old->name);
    if (!now) return "is left out";
    if (now->aggregate != old->aggregate) return "has another aggregate";
    if (strcmp(now->column, old->column) != 0) return "has another column";
    if (!has_same_conditions(old, now)) return "has another \"where\"";
    return has_same_windows(old, wanted, now) ? NULL : "has other windows or hops";
}

#define REBUILD_ADVICE                                                                         \
    "; only new features can be added to a table, and any other change is a rebuild: `cobble " \
    "features define STORE TABLE DEFINITIONS --replace EVENTS...`"

int cobble_features_compare(const struct cobble_features *old, const struct cobble_features *wanted,
                            bool *differ, struct cobble_error *err) {
    *differ = old->count != wanted->count;
    if (!old->count) return COBBLE_OK;
    bool same = old->entity_count == wanted->entity_count && strcmp(old->time, wanted->time) == 0;
    for (size_t i = 0; same && i < old->entity_count; i++)
        same = strcmp(old->entity[i], wanted->entity[i]) == 0;
    if (!same)
        return cobble_fail(err, COBBLE_INVALID,
                           "\"entity\" or \"time\" has changed" REBUILD_ADVICE);

    for (const struct cobble_feature *feature = old->items; feature < old->items + old->count;
         feature++) {
        const char *change = change_of(feature, wanted);
        if (change)
            return cobble_fail(err, COBBLE_INVALID, "feature \"%s\" %s" REBUILD_ADVICE,
                               feature->name, change);
        *differ |= find_feature(wanted, feature->name)->since != feature->since;
    }
    return COBBLE_OK;
}

static int define(struct cobble_arena *arena, struct cobble_features *features,
                  const struct cobble_features *wanted, struct cobble_error *err) {
    bool differ;
    int rc = cobble_features_compare(features, wanted, &differ, err);
    if (rc) return rc;
    struct cobble_features all =
        features->count ? *features
                        : (struct cobble_features){wanted->entity, wanted->entity_count,
                                                   wanted->time, .newest = COBBLE_BEFORE_ALL};
    struct cobble_slice old = {features->items, features->count * sizeof *all.items};
    if (!(all.items =
              cobble_arena_copy(arena, old, (wanted->count - all.count) * sizeof *all.items)))
        return cobble_fail_memory(err);

    for (size_t f = 0; f < wanted->count; f++) {
        struct cobble_feature *feature = find_feature(&all, wanted->items[f].name);
        if (!feature) {
            feature = &all.items[all.count++];
            *feature = wanted->items[f];
            feature->earliest = COBBLE_AFTER_ALL;
            feature->latest_missed = all.newest;
            feature->unseen_columns = UINT64_MAX;
        }
        feature->since = wanted->items[f].since;
    }
    *features = all;
    return cobble_features_index(features, arena, err);
}

/* A tiler that had not heard of a feature yet leaves it partial, not wrong. */
static void note_events(struct cobble_features *features, const struct cobble_tiling *tiling) {
    for (size_t f = 0; f < features->count; f++) {
        struct cobble_feature *feature = &features->items[f];
        if (f < tiling->feature_count && tiling->earliest < feature->earliest)
            feature->earliest = tiling->earliest;
        if (f < tiling->feature_count) feature->unseen_columns &= tiling->unseen_columns[f];
        if (f >= tiling->feature_count && tiling->newest > feature->latest_missed)
            feature->latest_missed = tiling->newest;
    }
    if (tiling->newest > features->newest) features->newest = tiling->newest;
    features->set_aside += tiling->set_aside;
}

/* Drops the checkpoints of files whose events no window can reach: sent again, they would add no
 * tile. The one being committed stays, as it may be a pipe with more to come. */
static void forget_old_files(struct cobble_version *version, const struct cobble_feed *news) {
    struct cobble_feed *feed = &version->feed;
    int32_t horizon = cobble_features_horizon(&version->features);
    size_t kept = 0;
    for (size_t i = 0; i < feed->checkpoint_count; i++) {
        struct cobble_checkpoint checkpoint = feed->checkpoints[i];
        int64_t newest = (int64_t)checkpoint.mark;
        if (!cobble_stream_is(&checkpoint, COBBLE_FILE_STREAM) ||
            newest >= horizon * COBBLE_US_PER_MINUTE || cobble_feed_find(news, checkpoint.stream))
            feed->checkpoints[kept++] = checkpoint;
    }
    feed->checkpoint_count = kept;
}

int cobble_tiling_advance(struct cobble_arena *arena, struct cobble_version *version,
                          const struct cobble_delivery *delivery, struct cobble_error *err) {
    const struct cobble_tiling *tiling = delivery->tiling;
    int rc = tiling->defined ? define(arena, &version->features, tiling->defined, err) : COBBLE_OK;
    if (!rc) rc = cobble_checkpoints_move(arena, &version->feed, &delivery->feed, false, err);
    if (rc) return rc;
    version->feed.source = delivery->feed.source;
    version->feed.name = delivery->feed.name;
    bool is_from_file = delivery->feed.checkpoint_count &&
                        cobble_stream_is(delivery->feed.checkpoints, COBBLE_FILE_STREAM);
    if (tiling->defined || is_from_file) version->feed.revision++;
    note_events(&version->features, tiling);
    forget_old_files(version, &delivery->feed);
    cobble_deletions_forget(version);
    return COBBLE_OK;
}

int cobble_tiling_check_caught_up(const struct cobble_table *table,
                                  const struct cobble_delivery *delivery,
                                  struct cobble_error *err) {
    const struct cobble_version *live = &table->versions[COBBLE_LIVE];
    if (delivery->tiling->may_lose_events) return COBBLE_OK;
    if (live->number < delivery->version) /* Each version has a count of its own. */
        return cobble_fail(err, COBBLE_INVALID,
                           "table \"%s\" was rolled back while it was being rebuilt; it is as the "
                           "rollback left it. Rebuild again",
                           table->name);
    if (live->number == delivery->version && live->feed.revision == delivery->feed.revision)
        return COBBLE_OK;
    return cobble_fail(
        err, COBBLE_INVALID,
        "table \"%s\" got files, piped events or features while it was being rebuilt, which the "
        "new version would lack; "
        "it is as it was. Rebuild again with them, or add --force and send them again afterwards",
        table->name);
}
