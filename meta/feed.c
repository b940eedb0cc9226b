#include "meta/feed.h"

#include "meta/edit.h"
#include "meta/tiling.h"

static int check_version(const struct cobble_table *table, const struct cobble_version *version,
                         struct cobble_id source, struct cobble_error *err) {
    if (!version->number || cobble_id_equal(version->feed.source, source)) return COBBLE_OK;
    if (cobble_id_equal(source, (struct cobble_id){0}))
        return cobble_fail(err, COBBLE_INVALID,
                           "table \"%s\" is fed by Lorry, from Pillar's destination \"%s\"; change "
                           "it with `cobble pillar put` and `cobble pillar delete`, "
                           "or end that with `cobble detach`",
                           table->name, version->feed.name);
    if (table->kind != COBBLE_KIND_PAGES)
        return cobble_fail(err, COBBLE_INVALID,
                           "table \"%s\" holds %s, not pages; Lorry needs another table",
                           table->name, cobble_kind_name(table->kind));
    return cobble_fail(err, COBBLE_INVALID,
                       "table \"%s\" was filled %s; `cobble lorry --rebuild` replaces its contents",
                       table->name,
                       cobble_is_fed(&version->feed) ? "from another destination or another Pillar"
                                                     : "by `cobble load`, or detached from Pillar");
}

int cobble_feed_check_writer(const struct cobble_table *table, struct cobble_id source,
                             struct cobble_error *err) {
    int rc = check_version(table, &table->versions[COBBLE_LIVE], source, err);
    return rc ? rc : check_version(table, &table->versions[COBBLE_BUILDING], source, err);
}

/* The batch would lie above the tombstone, with events that it should have skipped. */
static bool has_missed_a_delete(const struct cobble_feed *live,
                                const struct cobble_delivery *delivery,
                                const struct cobble_checkpoint *moved) {
    return delivery->tiling && cobble_stream_is(moved, COBBLE_KAFKA_STREAM) &&
           cobble_deletions_latest(live) > delivery->tiling->latest_deletion &&
           cobble_deletions_in(live, moved->stream, moved->mark).offsets_by_commit.size;
}

int cobble_feed_admit(const struct cobble_table *table, const struct cobble_delivery *delivery,
                      struct cobble_error *err) {
    const struct cobble_version *live = &table->versions[COBBLE_LIVE];
    bool has_one_writer =
        table->kind != COBBLE_KIND_TILES; /* Tilers share, and users may delete. */
    struct cobble_id source = delivery ? delivery->feed.source : (struct cobble_id){0};
    int rc = has_one_writer ? cobble_feed_check_writer(table, source, err) : COBBLE_OK;
    if (rc || !delivery) return rc;

    bool moved = live->number != delivery->version ||
                 (has_one_writer && live->feed.revision > delivery->feed.revision);
    for (size_t i = 0; !moved && i < delivery->feed.checkpoint_count; i++) {
        const struct cobble_checkpoint *now =
            cobble_feed_find(&live->feed, delivery->feed.checkpoints[i].stream);
        moved = (now ? now->position : 0) != delivery->from[i];
        moved |= has_missed_a_delete(&live->feed, delivery, &delivery->feed.checkpoints[i]);
    }
    return moved ? cobble_fail(err, COBBLE_CONFLICT, "the table's checkpoint has moved")
                 : COBBLE_OK;
}

static int leave_lorry(struct cobble_table *table, const char *topic, struct cobble_error *err) {
    if (*topic)
        return cobble_fail(err, COBBLE_INVALID, "table \"%s\" holds %s, so it has no topic",
                           table->name, cobble_kind_name(table->kind));
    if (!cobble_is_fed(&table->versions[COBBLE_LIVE].feed))
        return cobble_fail(err, COBBLE_INVALID, "table \"%s\" is not fed by Lorry", table->name);
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++)
        table->versions[v].feed = (struct cobble_feed){0};
    return COBBLE_OK;
}

int cobble_feed_detach(struct cobble_arena *arena, struct cobble_table *table, const char *topic,
                       struct cobble_error *err) {
    cobble_rebuild_abort(table);
    table->commit++;
    return table->kind == COBBLE_KIND_TILES ? cobble_deletions_leave_topic(arena, table, topic, err)
                                            : leave_lorry(table, topic, err);
}

int cobble_checkpoints_move(struct cobble_arena *arena, struct cobble_feed *feed,
                            const struct cobble_feed *news, bool keeps_own,
                            struct cobble_error *err) {
    struct cobble_checkpoint *all =
        cobble_arena_alloc(arena, feed->checkpoint_count + news->checkpoint_count, sizeof *all);
    if (!all) return cobble_fail_memory(err);

    size_t count = 0;
    for (size_t old = 0, next = 0; old < feed->checkpoint_count || next < news->checkpoint_count;) {
        int order = old == feed->checkpoint_count ? 1
                    : next == news->checkpoint_count
                        ? -1
                        : strcmp(feed->checkpoints[old].stream, news->checkpoints[next].stream);
        bool keeps_old = order < 0 || (order == 0 && keeps_own);
        all[count++] = keeps_old ? feed->checkpoints[old] : news->checkpoints[next];
        old += order <= 0;
        next += order >= 0;
    }
    feed->checkpoints = all;
    feed->checkpoint_count = count;
    return COBBLE_OK;
}

void cobble_checkpoints_rewind(struct cobble_feed *feed, const struct cobble_feed *limits) {
    for (size_t i = 0; i < feed->checkpoint_count; i++) {
        struct cobble_checkpoint *checkpoint = &feed->checkpoints[i];
        const struct cobble_checkpoint *limit = cobble_feed_find(limits, checkpoint->stream);
        if (limit && limit->position < checkpoint->position) *checkpoint = *limit;
    }
}

int cobble_feed_advance(struct cobble_arena *arena, struct cobble_version *version,
                        const struct cobble_delivery *delivery, bool is_bulk,
                        struct cobble_error *err) {
    struct cobble_feed *feed = &version->feed, news = delivery->feed;
    int rc = cobble_checkpoints_move(arena, feed, &news, is_bulk, err);
    if (rc || news.revision < feed->revision) return rc;

    /* Within one revision a model may become known, but none is dropped. */
    if (news.revision > feed->revision) version->models.count = 0;
    news.checkpoints = feed->checkpoints;
    news.checkpoint_count = feed->checkpoint_count;
    *feed = news;
    return cobble_models_join(&version->models, &delivery->models, err);
}
