#include "format/manifest.h"

#include "format/decoder.h"
#include "format/notes.h"
#include "format/vector.h"

#include <stdlib.h>

/* The fewest bytes that each item takes. They bound a count before memory is spent on it. */
enum {
    RUN_BYTES = 20,
    PARTITION_BYTES = 8,
    RECEIPT_BYTES = 33,
    CHECKPOINT_BYTES = 21,
    TABLE_BYTES = 67
};

static void encode_segments(const struct cobble_run *run, struct cobble_buffer *out) {
    cobble_buffer_append_le(out, run->segment_count, 4);
    for (size_t i = 0; i < run->segment_count; i++)
        cobble_summary_encode(&run->segments[i].summary, out);
}

static void encode_partition(const struct cobble_partition *partition, unsigned bits,
                             struct cobble_buffer *out) {
    cobble_buffer_append_le(out, cobble_partition_of(partition->hashes.first, bits), 4);
    cobble_buffer_append_le(out, partition->run_count, 4);
    for (size_t i = 0; i < partition->run_count; i++) {
        cobble_buffer_append_le(out, partition->runs[i].first_commit, 8);
        cobble_buffer_append_le(out, partition->runs[i].last_commit, 8);
        encode_segments(&partition->runs[i], out);
    }
}

static void encode_models(const struct cobble_models *models, struct cobble_buffer *out) {
    cobble_buffer_append_le(out, models->count, 4);
    for (size_t i = 0; i < models->count; i++) {
        cobble_encode_text(out, models->items[i].name);
        cobble_buffer_append_le(out, models->items[i].dimension, 4);
    }
}

static void cut(const struct cobble_buffer *out, struct cobble_buffer *cuts) {
    if (cuts) cobble_buffer_append(cuts, (struct cobble_slice){&out->size, sizeof out->size});
}

static void encode_checkpoint(const struct cobble_checkpoint *checkpoint,
                              struct cobble_buffer *out) {
    cobble_encode_text(out, checkpoint->stream);
    cobble_buffer_append_le(out, checkpoint->position, 8);
    cobble_buffer_append_le(out, checkpoint->mark, 8);
    cobble_buffer_append_le(out, checkpoint->detail.size, 4);
    cobble_buffer_append(out, checkpoint->detail);
}

/* The notes of deletes sort first. They may be large and seldom change, so they are a fragment.
 * It is there even if empty, or the first note would renumber all that follow. */
static void encode_feed(const struct cobble_feed *feed, struct cobble_buffer *out,
                        struct cobble_buffer *cuts) {
    cobble_buffer_append_id(out, feed->source);
    if (!cobble_is_fed(feed)) return;
    cobble_encode_text(out, feed->name);
    cobble_buffer_append_le(out, feed->revision, 8);
    cobble_buffer_append_le(out, feed->waiting, 8);
    cobble_buffer_append_le(out, feed->complete_at_ms, 8);
    cobble_buffer_append_le(out, feed->checkpoint_count, 4);
    size_t i = 0, count = feed->checkpoint_count;
    cut(out, cuts);
    while (i < count && cobble_stream_is(&feed->checkpoints[i], COBBLE_DELETED_STREAM))
        encode_checkpoint(&feed->checkpoints[i++], out);
    cut(out, cuts);
    while (i < count) encode_checkpoint(&feed->checkpoints[i++], out);
}

static void encode_table(const struct cobble_table *table, struct cobble_buffer *out,
                         struct cobble_buffer *cuts) {
    cobble_encode_text(out, table->name);
    cobble_buffer_append_le(out, table->kind, 1);
    cobble_buffer_append_le(out, table->compression, 1);
    if (table->kind == COBBLE_KIND_PAGES) cobble_buffer_append_le(out, table->precision, 1);
    cobble_buffer_append_le(out, table->partition_bits, 1);
    cobble_buffer_append_le(out, table->replicas, 1);
    cobble_buffer_append_le(out, table->commit, 8);
    cobble_buffer_append_le(out, table->stamp, 8);
    cobble_buffer_append_le(out, table->versions_begun, 8);
    cobble_buffer_append_le(out, table->staged, 1);

    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++) {
        const struct cobble_version *version = &table->versions[v];
        cobble_buffer_append_le(out, version->number, 8);
        if (!version->number) continue;
        cobble_buffer_append_id(out, version->made_by);
        cobble_buffer_append_le(out, version->partition_count, 4);
        cut(out, cuts);
        for (size_t p = 0; p < version->partition_count; p++) {
            encode_partition(&version->partitions[p], table->partition_bits, out);
            cut(out, cuts);
        }
        if (table->kind == COBBLE_KIND_PAGES) encode_models(&version->models, out);
        if (table->kind == COBBLE_KIND_TILES) cobble_features_encode(&version->features, out);
        if (table->kind != COBBLE_KIND_BYTES) encode_feed(&version->feed, out, cuts);
    }

    cut(out, cuts);
    cobble_buffer_append_le(out, table->receipt_horizon_ms, 8);
    cobble_buffer_append_le(out, table->receipt_count, 4);
    for (size_t i = 0; i < table->receipt_count; i++) {
        const struct cobble_receipt *receipt = &table->receipts[i];
        cobble_buffer_append_id(out, receipt->batch);
        cobble_buffer_append_le(out, receipt->built_at_ms, 8);
        cobble_buffer_append_le(out, receipt->commit, 8);
        cobble_buffer_append_le(out, receipt->replaced, 1);
    }
}

void cobble_manifest_encode_fragments(const struct cobble_manifest *manifest,
                                      struct cobble_buffer *out, struct cobble_buffer *cuts) {
    size_t start = out->size;
    cobble_buffer_append_id(out, manifest->store);
    cobble_buffer_append_id(out, manifest->backup_of);
    cobble_buffer_append_le(out, manifest->table_count, 4);
    for (size_t i = 0; i < manifest->table_count; i++)
        encode_table(&manifest->tables[i], out, cuts);
    cut(out, cuts);
    cobble_seal_append(&cobble_manifest_seal, out, start);
}

void cobble_manifest_encode(const struct cobble_manifest *manifest, struct cobble_buffer *out) {
    cobble_manifest_encode_fragments(manifest, out, NULL);
}

void cobble_batch_encode(const struct cobble_batch *batch, struct cobble_buffer *out) {
    size_t start = out->size;
    cobble_buffer_append_id(out, batch->id);
    cobble_buffer_append_le(out, batch->built_at_ms, 8);
    cobble_buffer_append_le(out, batch->kind, 1);
    cobble_buffer_append_le(out, batch->compression, 1);
    if (batch->kind == COBBLE_KIND_PAGES) cobble_buffer_append_le(out, batch->precision, 1);
    encode_segments(&batch->run, out);
    if (batch->kind == COBBLE_KIND_PAGES) encode_models(&batch->models, out);
    cobble_seal_append(&cobble_batch_seal, out, start);
}

static void decode_settings(struct cobble_decoder *decoder, enum cobble_kind *kind,
                            enum cobble_compression *compression,
                            enum cobble_precision *precision) {
    *kind = (enum cobble_kind)cobble_take_le(&decoder->cursor, 1);
    *compression = (enum cobble_compression)cobble_take_le(&decoder->cursor, 1);
    if (*kind == COBBLE_KIND_PAGES)
        *precision = (enum cobble_precision)cobble_decode_at_most(decoder, 1, COBBLE_I8);
    if (decoder->cursor.overrun) return;
    if (cobble_kind_name(*kind) && cobble_compression_name(*compression)) return;
    decoder->rc = cobble_fail(decoder->err, COBBLE_UNSUPPORTED,
                              "\"%s\" names an unknown kind of table (%u) or compression (%u); "
                              "upgrade CobbleDB",
                              decoder->path, *kind, *compression);
    decoder->cursor.overrun = true;
}

static void decode_segments(struct cobble_decoder *decoder, struct cobble_range within,
                            struct cobble_run *run) {
    run->segments = cobble_decode_list(decoder, COBBLE_SUMMARY_SIZE, sizeof *run->segments,
                                       &run->segment_count);
    for (size_t i = 0; i < run->segment_count; i++) {
        struct cobble_segment_summary *segment = &run->segments[i].summary;
        cobble_expect(decoder, cobble_summary_decode(&decoder->cursor, segment),
                      "a segment's numbers are impossible");
        cobble_expect(decoder, cobble_ranges_overlap(segment->hashes, within),
                      "a segment lies outside its partition");
        cobble_expect(decoder,
                      i == 0 || run->segments[i - 1].summary.hashes.last < segment->hashes.first,
                      "a run's segments overlap");
    }
}

static void decode_partition(struct cobble_decoder *decoder, const struct cobble_table *table,
                             struct cobble_partition *partition) {
    size_t number = cobble_take_le(&decoder->cursor, 4);
    cobble_expect(decoder, number >> table->partition_bits == 0,
                  "a partition's number is too high");
    partition->hashes = cobble_partition_hashes(number, table->partition_bits);

    partition->runs =
        cobble_decode_list(decoder, RUN_BYTES, sizeof *partition->runs, &partition->run_count);
    uint64_t covered = 0;
    for (size_t i = 0; i < partition->run_count; i++) {
        struct cobble_run *run = &partition->runs[i];
        run->first_commit = cobble_take_le(&decoder->cursor, 8);
        run->last_commit = cobble_take_le(&decoder->cursor, 8);
        cobble_expect(decoder,
                      (i == 0 || covered < run->first_commit) &&
                          run->first_commit <= run->last_commit &&
                          run->last_commit <= table->commit,
                      "a partition's runs are out of order");
        covered = run->last_commit;
        decode_segments(decoder, partition->hashes, run);
    }
}

static void decode_models(struct cobble_decoder *decoder, struct cobble_models *models) {
    struct cobble_error ignored;
    for (size_t left = cobble_decode_at_most(decoder, 4, COBBLE_MAX_MODELS); left > 0; left--) {
        const char *name = cobble_decode_text(decoder);
        size_t dimension = cobble_take_le(&decoder->cursor, 4);
        cobble_expect(decoder,
                      (!models->count || strcmp(models->items[models->count - 1].name, name) < 0) &&
                          !cobble_name_check("model", cobble_text(name), &ignored) &&
                          !cobble_dimension_check(dimension, &ignored) &&
                          !cobble_models_add(models, name, dimension, &ignored),
                      "a model is not valid");
    }
}

static void check_notes(struct cobble_decoder *decoder, struct cobble_slice notes) {
    const uint8_t *bytes = notes.data;
    cobble_expect(decoder, notes.size % COBBLE_NOTE_SIZE == 0, "a note of a delete is cut short");
    for (size_t at = COBBLE_NOTE_SIZE; at + COBBLE_NOTE_SIZE <= notes.size; at += COBBLE_NOTE_SIZE)
        cobble_expect(decoder, cobble_note_compare(bytes + at - COBBLE_NOTE_SIZE, bytes + at) <= 0,
                      "the notes of deletes are out of order");
}

static void decode_feed(struct cobble_decoder *decoder, struct cobble_feed *feed) {
    feed->source = cobble_take_id(&decoder->cursor);
    if (!cobble_is_fed(feed)) return;
    feed->name = cobble_decode_table_name(decoder);
    feed->revision = cobble_take_le(&decoder->cursor, 8);
    feed->waiting = cobble_take_le(&decoder->cursor, 8);
    feed->complete_at_ms = cobble_take_le(&decoder->cursor, 8);
    struct cobble_checkpoint *checkpoints = feed->checkpoints =
        cobble_decode_list(decoder, CHECKPOINT_BYTES, sizeof *checkpoints, &feed->checkpoint_count);
    for (size_t i = 0; i < feed->checkpoint_count; i++) {
        checkpoints[i].stream = cobble_decode_text(decoder);
        checkpoints[i].position = cobble_take_le(&decoder->cursor, 8);
        checkpoints[i].mark = cobble_take_le(&decoder->cursor, 8);
        uint8_t *detail = cobble_decode_list(decoder, 1, 1, &checkpoints[i].detail.size);
        if (detail)
            cobble_slice_copy(detail, cobble_take(&decoder->cursor, checkpoints[i].detail.size));
        checkpoints[i].detail.data = detail;
        if (cobble_stream_is(&checkpoints[i], COBBLE_DELETED_STREAM))
            check_notes(decoder, checkpoints[i].detail);
        cobble_expect(decoder,
                      i == 0 || strcmp(checkpoints[i - 1].stream, checkpoints[i].stream) < 0,
                      "the checkpoints are out of order");
    }
}

static void decode_version(struct cobble_decoder *decoder, const struct cobble_table *table,
                           struct cobble_version *version) {
    if (!(version->number = cobble_take_le(&decoder->cursor, 8))) return;
    cobble_expect(decoder, version->number <= table->versions_begun,
                  "a version's number is too high");
    version->made_by = cobble_take_id(&decoder->cursor);
    struct cobble_partition *partitions = version->partitions =
        cobble_decode_list(decoder, PARTITION_BYTES, sizeof *partitions, &version->partition_count);
    for (size_t i = 0; i < version->partition_count; i++) {
        decode_partition(decoder, table, &partitions[i]);
        cobble_expect(decoder, i == 0 || partitions[i - 1].hashes.last < partitions[i].hashes.first,
                      "a version's partitions overlap");
        /* Commit 0 is the place of a rebuild's own rows, and staging needs it free. */
        if (version == &table->versions[COBBLE_BUILDING] && !table->staged)
            cobble_expect(decoder, !partitions[i].run_count || partitions[i].runs[0].first_commit,
                          "a rebuild has rows before it was staged");
    }
    if (table->kind == COBBLE_KIND_PAGES) decode_models(decoder, &version->models);
    if (table->kind == COBBLE_KIND_TILES) cobble_features_decode(decoder, &version->features);
    if (table->kind != COBBLE_KIND_BYTES) decode_feed(decoder, &version->feed);
    cobble_expect(decoder,
                  table->kind != COBBLE_KIND_TILES || version->features.count ||
                      (version == &table->versions[COBBLE_BUILDING] && !table->staged),
                  "a version of tiles has no features");
}

static void decode_table(struct cobble_decoder *decoder, struct cobble_table *table) {
    table->name = cobble_decode_table_name(decoder);
    decode_settings(decoder, &table->kind, &table->compression, &table->precision);
    table->partition_bits = (unsigned)cobble_decode_at_most(decoder, 1, COBBLE_MAX_PARTITION_BITS);
    table->replicas = (unsigned)cobble_decode_at_most(decoder, 1, COBBLE_MAX_REPLICAS);
    table->commit = cobble_decode_at_most(decoder, 8, INT64_MAX);
    table->stamp = cobble_take_le(&decoder->cursor, 8);
    table->versions_begun = cobble_decode_at_most(decoder, 8, INT64_MAX);
    table->staged = cobble_decode_at_most(decoder, 1, 1);

    struct cobble_version *versions = table->versions;
    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++) decode_version(decoder, table, &versions[v]);
    cobble_expect(decoder,
                  !table->commit == !versions[COBBLE_LIVE].number &&
                      (table->commit || !versions[COBBLE_PREVIOUS].number) &&
                      (!table->staged || versions[COBBLE_BUILDING].number),
                  "a table's versions do not fit its state");

    for (size_t v = 0; v < COBBLE_MAX_VERSIONS; v++)
        cobble_expect(decoder,
                      !versions[v].number ||
                          versions[v].number != versions[(v + 1) % COBBLE_MAX_VERSIONS].number,
                      "two of a table's versions have one number");

    table->receipt_horizon_ms = cobble_take_le(&decoder->cursor, 8);
    table->receipts =
        cobble_decode_list(decoder, RECEIPT_BYTES, sizeof *table->receipts, &table->receipt_count);
    for (size_t i = 0; i < table->receipt_count; i++) {
        struct cobble_receipt *receipt = &table->receipts[i];
        receipt->batch = cobble_take_id(&decoder->cursor);
        receipt->built_at_ms = cobble_take_le(&decoder->cursor, 8);
        receipt->commit = cobble_take_le(&decoder->cursor, 8);
        uint64_t replaced = cobble_take_le(&decoder->cursor, 1);
        cobble_expect(decoder, replaced <= 1 && receipt->commit <= table->commit,
                      "a receipt is not valid");
        receipt->replaced = replaced;
    }
}

int cobble_manifest_decode(struct cobble_slice bytes, const char *path,
                           struct cobble_manifest *manifest, struct cobble_error *err) {
    *manifest = (struct cobble_manifest){0};
    struct cobble_decoder decoder =
        cobble_decode_begin(&cobble_manifest_seal, bytes, path, &manifest->arena, err);
    manifest->store = cobble_take_id(&decoder.cursor);
    manifest->backup_of = cobble_take_id(&decoder.cursor);
    struct cobble_table *tables = manifest->tables =
        cobble_decode_list(&decoder, TABLE_BYTES, sizeof *tables, &manifest->table_count);
    for (size_t i = 0; i < manifest->table_count && !decoder.rc; i++) {
        decode_table(&decoder, &tables[i]);
        if (i > 0 && !decoder.rc)
            cobble_expect(&decoder, strcmp(tables[i - 1].name, tables[i].name) < 0,
                          "the tables are out of order");
    }
    return cobble_decode_end(&decoder);
}

int cobble_batch_decode(struct cobble_slice bytes, const char *path, struct cobble_batch *batch,
                        struct cobble_error *err) {
    *batch = (struct cobble_batch){0};
    struct cobble_decoder decoder =
        cobble_decode_begin(&cobble_batch_seal, bytes, path, &batch->arena, err);
    batch->id = cobble_take_id(&decoder.cursor);
    batch->built_at_ms = cobble_take_le(&decoder.cursor, 8);
    decode_settings(&decoder, &batch->kind, &batch->compression, &batch->precision);
    decode_segments(&decoder, COBBLE_ALL_HASHES, &batch->run);
    if (batch->kind == COBBLE_KIND_PAGES) decode_models(&decoder, &batch->models);
    return cobble_decode_end(&decoder);
}

uint64_t cobble_manifest_commits(const struct cobble_manifest *manifest) {
    uint64_t commits = 0;
    for (size_t t = 0; t < manifest->table_count; t++) commits += manifest->tables[t].commit;
    return commits;
}

static int compare_name_to_table(const void *name, const void *table) {
    return cobble_slice_compare(*(const struct cobble_slice *)name,
                                cobble_text(((const struct cobble_table *)table)->name));
}

struct cobble_table *cobble_manifest_entry(const struct cobble_manifest *manifest,
                                           struct cobble_slice name) {
    if (!manifest->table_count) return NULL;
    return bsearch(&name, manifest->tables, manifest->table_count, sizeof *manifest->tables,
                   compare_name_to_table);
}

int cobble_manifest_find(const struct cobble_manifest *manifest, struct cobble_slice name,
                         struct cobble_table **table, struct cobble_error *err) {
    *table = cobble_manifest_entry(manifest, name);
    if (*table && (*table)->commit) return COBBLE_OK;
    int rc = cobble_table_name_check(name, err);
    if (rc) return rc;
    return cobble_fail(err, COBBLE_NOT_FOUND, "there is no table named \"%.*s\"", (int)name.size,
                       (const char *)name.data);
}
