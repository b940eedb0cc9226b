#include "ingest/features/tiler.h"

#include "base/metrics.h"
#include "format/tiles.h"
#include "ingest/transaction.h"
#include "meta/tiling.h"

struct batch {
    struct cobble_tiler *tiler;
    struct cobble_event_source *source;
    struct cobble_features features; /* Its `newest` follows the events. */
    struct cobble_event_form form;
    struct cobble_event_sink sink;
    struct cobble_rows rows;
    struct cobble_sorter *sorter;
    size_t lane; /* The sorter's, being filled. */

    struct cobble_transaction transaction;
    struct cobble_delivery delivery;
    struct cobble_tiling tiling;
};

/* From events to tiles */

/* The sorter's order is unsigned. */
#define TIME_BIAS (UINT64_C(1) << 63)

/* The sorter's memory is shared out among its threads' lanes, so one thread fills each in turn. */
static int make_room(struct batch *batch, struct cobble_error *err) {
    if (!cobble_sorter_is_full(batch->sorter, batch->lane)) return COBBLE_OK;
    if (++batch->lane < cobble_resources_threads(&batch->transaction.output.resources))
        return COBBLE_OK;
    batch->lane = 0;
    return cobble_sorter_spill(batch->sorter, err);
}

static int add_event(struct cobble_event_sink *sink, const struct cobble_event *event,
                     struct cobble_error *err) {
    struct batch *batch = COBBLE_CONTAINER_OF(sink, struct batch, sink);
    int rc = make_room(batch, err);
    if (rc) return rc;
    if (event->time < batch->tiling.earliest) batch->tiling.earliest = event->time;
    if (event->time > batch->tiling.newest) batch->tiling.newest = event->time;
    if (event->time > batch->features.newest) batch->features.newest = event->time;

    struct cobble_row row = {event->entity,
                             {event->values, batch->features.count * sizeof(double)}};
    return cobble_sorter_add(batch->sorter, batch->lane, (uint64_t)event->time ^ TIME_BIAS, &row,
                             err);
}

static bool have_same_windows(const struct cobble_feature *a, const struct cobble_feature *b) {
    bool same = a->window_count == b->window_count;
    for (size_t w = 0; same && w < a->window_count; w++)
        same = a->windows[w].minutes == b->windows[w].minutes &&
               a->windows[w].hop == b->windows[w].hop;
    return same;
}

/* Replaces each event's `note` by the minute of its tile, and returns how many are within reach. */
static size_t assign_tiles(const struct cobble_feature *feature, int32_t now,
                           struct cobble_sorted *events, size_t count) {
    int32_t tile = INT32_MAX;
    for (size_t i = 0; i < count; i++) {
        int64_t time = (int64_t)(events[i].order ^ TIME_BIAS);
        if (time < tile * COBBLE_US_PER_MINUTE &&
            (tile = cobble_tile_of(feature, now, cobble_minute_of(time))) == COBBLE_NO_TILE)
            return i;
        events[i].note = tile;
    }
    return count;
}

static bool write_track(const struct cobble_feature *feature, size_t number,
                        const struct cobble_sorted *events, size_t count,
                        struct cobble_buffer *out) {
    struct cobble_track_writer writer;
    struct cobble_partial since = {0};
    size_t capacity = count == 1 ? 1 : cobble_min(count, cobble_most_tiles(feature));
    if (!cobble_track_begin(&writer, out, number, feature->aggregate, capacity)) return false;
    for (size_t i = 0; i < count; i++) {
        double value;
        memcpy(&value, events[i].value + number * sizeof value, sizeof value);
        if (isnan(value)) continue;
        cobble_partial_add(
            feature->aggregate, &since,
            cobble_partial_of(feature->aggregate, (int64_t)(events[i].order ^ TIME_BIAS), value));
        cobble_track_put(&writer, events[i].note, &since);
    }
    cobble_track_end(&writer);
    return true;
}

/* An entity's events come newest first, which is the order in which its tiles add up. */
static int make_tiles(const struct cobble_rows *rows, struct cobble_sorted *events, size_t count,
                      struct cobble_buffer *out, struct cobble_error *err) {
    const struct cobble_features *features =
        &COBBLE_CONTAINER_OF(rows, struct batch, rows)->features;
    int32_t now = cobble_minute_of(features->newest);
    for (size_t f = 0, in_reach = 0; f < features->count; f++) {
        const struct cobble_feature *feature = &features->items[f];
        if (f == 0 || !have_same_windows(feature - 1, feature))
            in_reach = assign_tiles(feature, now, events, count);
        if (!write_track(feature, f, events, in_reach, out)) return cobble_fail_memory(err);
    }
    return COBBLE_OK;
}

static int pour_events(struct cobble_rows *rows, struct cobble_sorter *sorter,
                       struct cobble_error *err) {
    struct batch *batch = COBBLE_CONTAINER_OF(rows, struct batch, rows);
    batch->sorter = sorter;
    uint64_t version =
        batch->transaction.building ? batch->transaction.building : batch->delivery.version;
    return batch->source->pour(batch->source, &batch->sink, version, err);
}

/* Committing */

static int check_kind(const struct cobble_table *table, struct cobble_error *err) {
    if (table->kind == COBBLE_KIND_TILES) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID, "table \"%s\" holds %s, not features", table->name,
                       cobble_kind_name(table->kind));
}

int cobble_tiler_read(const struct cobble_tiler *tiler, struct cobble_manifest *manifest,
                      const struct cobble_version **live, struct cobble_error *err) {
    struct cobble_table *table;
    int rc = cobble_catalogue_read(tiler->load.catalogue, tiler->load.table, true, manifest, &table,
                                   err);
    if (rc) return rc;
    *live = &table->versions[COBBLE_LIVE];
    if (table->commit) return check_kind(table, err);
    return cobble_fail(err, COBBLE_NOT_FOUND,
                       "there is no table named \"%s\"; `cobble features define` makes one",
                       table->name);
}

static int begin(struct batch *batch, struct cobble_error *err) {
    struct cobble_load *load = &batch->tiler->load;
    load->kind = COBBLE_KIND_TILES;
    load->resources.give_way = cobble_catalogue_is_served(load->catalogue);
    batch->tiling.earliest = COBBLE_AFTER_ALL;
    batch->tiling.newest = COBBLE_BEFORE_ALL;
    batch->delivery = (struct cobble_delivery){COBBLE_TILER, .tiling = &batch->tiling};
    int rc = cobble_transaction_begin(&batch->transaction, load, &batch->delivery, err);
    if (rc) return rc;

    COBBLE_ASSERT(batch->transaction.table); /* The static analyser cannot tell. */
    const struct cobble_version *live = &batch->transaction.table->versions[COBBLE_LIVE];
    batch->tiler->commit = batch->transaction.table->commit;
    batch->delivery.version = live->number;
    batch->delivery.feed.revision = live->feed.revision;
    batch->tiling.latest_deletion = cobble_deletions_latest(&live->feed);
    batch->sink.ledger.live = live->feed;
    batch->tiling.may_lose_events = load->force;
    return COBBLE_OK;
}

static int tile_events(struct batch *batch, struct cobble_error *err) {
    struct cobble_tiler *tiler = batch->tiler;
    struct cobble_event_sink *sink = &batch->sink;
    sink->add = add_event;
    sink->form = &batch->form;
    sink->period = tiler->period;
    sink->force = tiler->load.force && !tiler->load.replace;
    sink->clock = batch->transaction.output.env->clock;
    sink->takes_bad_events = batch->source->is_stream || tiler->rejects;
    sink->rejects = tiler->rejects;
    sink->log = tiler->load.log;
    batch->rows = (struct cobble_rows){pour_events, make_tiles};
    batch->transaction.output.features = &batch->features;

    struct cobble_sort_counts counts;
    int rc = cobble_event_form_init(&batch->form, &batch->features, false, err);
    if (!rc)
        rc = cobble_sort(&batch->transaction.output, &batch->rows, &batch->transaction.commit.run,
                         &counts, err);
    if (rc) return rc;
    batch->tiling.feature_count = batch->features.count;
    batch->tiling.set_aside = sink->counts.bad;
    batch->tiling.shortfalls = (const void *)sink->ledger.shortfalls.data;
    batch->tiling.shortfall_count = sink->ledger.shortfalls.size / sizeof(struct cobble_shortfall);
    cobble_event_form_unseen(&batch->form, batch->tiling.unseen_columns);
    return cobble_ledger_deliver(&sink->ledger, &batch->delivery, err);
}

/* A rebuild has all its events before it, so it need not replace a good version to find out. */
static int check_columns(const struct batch *batch, struct cobble_error *err) {
    const char *absent = cobble_event_form_absent(&batch->form, 0);
    if (!absent || batch->tiler->load.force) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID,
                       "no event has the field \"%s\"; if that is right, add --force", absent);
}

/* A stream may yet bring a rare column. Each is named at the tiler's first events, or at the
 * feature's. */
static void log_unseen_columns(const struct batch *batch) {
    for (size_t f = 0; batch->sink.counts.counted && f < batch->features.count; f++) {
        const struct cobble_feature *feature = &batch->features.items[f];
        if (batch->tiler->counts.counted && feature->earliest != COBBLE_AFTER_ALL) continue;
        uint64_t unseen = feature->unseen_columns & batch->tiling.unseen_columns[f];
        for (size_t bit = 0; bit <= feature->condition_count; bit++)
            if (unseen >> bit & 1)
                cobble_log(batch->tiler->load.log,
                           "no event has had the field \"%s\", so feature \"%s\" is partial until "
                           "one does, if only as null",
                           bit ? feature->conditions[bit - 1].column : feature->column,
                           feature->name);
    }
}

/* Bad events go first, so that a crash may repeat them but cannot lose them. */
static int commit(struct batch *batch, struct cobble_error *err) {
    struct cobble_load_result result = {0};
    int rc = cobble_event_sink_set_aside(&batch->sink, err);
    if (!rc && !(rc = cobble_transaction_commit(&batch->transaction, &result, err)))
        batch->tiler->commit = result.commit;
    return rc;
}

static void note_metrics(const struct batch *batch) {
    cobble_count(COBBLE_COUNTED_EVENTS, batch->sink.counts.counted);
    cobble_count(COBBLE_SET_ASIDE_EVENTS, batch->sink.counts.bad);
    if (batch->features.newest != COBBLE_BEFORE_ALL)
        cobble_gauge_set(COBBLE_NEWEST_EVENT_MS, batch->features.newest / 1000);
}

static int end(struct batch *batch, int rc) {
    struct cobble_event_counts *total = &batch->tiler->counts, *more = &batch->sink.counts;
    if (!rc)
        *total = (struct cobble_event_counts){
            total->counted + more->counted, total->repeated + more->repeated,
            total->outside + more->outside, total->bad + more->bad, total->erased + more->erased};
    if (!rc) note_metrics(batch);
    cobble_transaction_end(&batch->transaction);
    cobble_event_form_free(&batch->form);
    cobble_ledger_free(&batch->sink.ledger);
    cobble_buffer_free(&batch->sink.bad_events);
    return rc;
}

int cobble_tiler_batch(struct cobble_tiler *tiler, struct cobble_event_source *source,
                       struct cobble_error *err) {
    struct batch batch = {tiler, source};
    int rc = begin(&batch, err);
    if (rc) return end(&batch, rc);
    const struct cobble_version *live = &batch.transaction.table->versions[COBBLE_LIVE];
    if (!live->number)
        return end(&batch, cobble_fail(err, COBBLE_NOT_FOUND, "table \"%s\" is still being created",
                                       tiler->load.table));

    batch.features = live->features;
    batch.sink.ledger.committed = live->feed;
    rc = tile_events(&batch, err);
    if (!rc && (batch.delivery.feed.checkpoint_count || batch.tiling.shortfall_count))
        rc = commit(&batch, err);
    if (!rc) log_unseen_columns(&batch);
    return end(&batch, rc);
}

int cobble_tiler_define(struct cobble_tiler *tiler, const struct cobble_features *features,
                        struct cobble_event_source *source, struct cobble_error *err) {
    struct batch batch = {tiler, source, *features, .tiling.defined = features};
    bool differ = true;
    tiler->load.create = true;
    int rc = begin(&batch, err);
    if (!rc && !tiler->load.replace)
        rc = cobble_features_compare(&batch.transaction.table->versions[COBBLE_LIVE].features,
                                     features, &differ, err);
    if (!rc) rc = cobble_transaction_start(&batch.transaction, err);
    if (!rc && source) rc = tile_events(&batch, err);
    if (!rc && source) rc = check_columns(&batch, err);
    return end(&batch, rc || !differ ? rc : commit(&batch, err));
}
