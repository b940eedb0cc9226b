#include "ingest/features/sighting.h"

#include "ingest/input/text.h"
#include "meta/tiling.h"

#include <inttypes.h>
#include <stdio.h>

enum { SIGHTING_SIZE = 8 * 8 + COBBLE_EARLY_ROWS * 4, OLDER_COPIES_KEPT = 8 };

#define FORCE_ADVICE "if all its events are new, ingest it alone, with --force"

static void encode(const struct cobble_sighting *sighting, struct cobble_buffer *out) {
    const uint64_t words[] = {sighting->first,
                              sighting->rows,
                              sighting->hash,
                              (uint64_t)sighting->period.from,
                              (uint64_t)sighting->period.until,
                              sighting->head,
                              sighting->tail};
    for (size_t i = 0; i < COBBLE_COUNT_OF(words); i++) cobble_buffer_append_le(out, words[i], 8);
    cobble_buffer_append_le(out, sighting->unended_size, 4);
    cobble_buffer_append_le(out, sighting->unended_counted, 4);
    for (size_t i = 0; i < COBBLE_EARLY_ROWS; i++)
        cobble_buffer_append_le(out, sighting->early[i], 4);
}

static bool take(struct cobble_cursor *cursor, struct cobble_sighting *sighting) {
    if (cursor->left < SIGHTING_SIZE) return false;
    sighting->first = cobble_take_le(cursor, 8);
    sighting->rows = cobble_take_le(cursor, 8);
    sighting->hash = cobble_take_le(cursor, 8);
    sighting->period.from = (int64_t)cobble_take_le(cursor, 8);
    sighting->period.until = (int64_t)cobble_take_le(cursor, 8);
    sighting->head = cobble_take_le(cursor, 8);
    sighting->tail = cobble_take_le(cursor, 8);
    sighting->unended_size = (uint32_t)cobble_take_le(cursor, 4);
    sighting->unended_counted = (uint32_t)cobble_take_le(cursor, 4);
    for (size_t i = 0; i < COBBLE_EARLY_ROWS; i++)
        sighting->early[i] = (uint32_t)cobble_take_le(cursor, 4);
    return true;
}

/* The next sighting that the file has been like so far, and that reaches row number `row`. */
static bool take_alike(const struct cobble_recognition *file, uint64_t row,
                       struct cobble_cursor *cursor, struct cobble_sighting *other) {
    while (!file->force && take(cursor, other)) {
        size_t compared = cobble_min(file->early_count, other->rows - !!other->unended_size);
        if (other->rows >= row &&
            memcmp(other->early, file->mine.early, compared * sizeof *other->early) == 0)
            return true;
    }
    return false;
}

/* Line endings, blank lines and compression do not make another file. */
static bool hash_row(uint64_t *hash, struct cobble_slice row) {
    row = cobble_text_trim(row);
    if (row.size) *hash = cobble_checksum(row, *hash);
    return row.size > 0;
}

static int fail_unlike(uint64_t rows, struct cobble_error *err) {
    return cobble_fail(
        err, COBBLE_INVALID,
        "it begins like a file that was ingested before, but differs within its first "
        "%" PRIu64 " rows, so some events could count twice; " FORCE_ADVICE,
        rows);
}

static void add_landmarks(struct cobble_landmarks *landmarks, const struct cobble_sighting *of) {
    struct cobble_landmark landmark = {of->head, of->early[0], of->period};
    if (landmark.hash && !of->first) cobble_landmarks_add(landmarks, landmark);
    if ((landmark.hash = of->tail)) cobble_landmarks_add(landmarks, landmark);
}

static void collect_landmarks(struct cobble_ledger *ledger) {
    struct cobble_sighting other;
    for (size_t i = 0; i < ledger->committed.checkpoint_count; i++) {
        struct cobble_checkpoint checkpoint = ledger->committed.checkpoints[i];
        if (!cobble_text_starts(cobble_text(checkpoint.stream), COBBLE_FILE_STREAM)) continue;
        for (struct cobble_cursor cursor = cobble_cursor_over(checkpoint.detail);
             take(&cursor, &other);)
            add_landmarks(&ledger->landmarks, &other);
    }
    cobble_landmarks_sort(&ledger->landmarks);
}

/* If that version has a sighting equal to the one recorded, it is another reader's and must stay.
 */
void cobble_recognition_change_version(struct cobble_recognition *file) {
    file->mine.first = file->mine.rows;
    file->recorded = (struct cobble_sighting){0};
    file->is_on_trust = false;
}

int cobble_recognition_begin(struct cobble_recognition *file, struct cobble_ledger *ledger,
                             const struct cobble_chunk *chunk, struct cobble_error *err) {
    if (!ledger->landmarks.is_sorted) collect_landmarks(ledger);
    if (ledger->landmarks.items.failed) return cobble_fail_memory(err);
    file->landmarks = &ledger->landmarks;

    uint64_t hash = file->mine.hash;
    for (size_t i = 0; i < chunk->row_count && file->early_count < COBBLE_EARLY_ROWS; i++) {
        if (!hash_row(&hash, chunk->rows[i].text)) continue;
        if (!file->early_count) {
            snprintf(file->stream, sizeof file->stream, COBBLE_FILE_STREAM "%016" PRIx64, hash);
            file->newest = COBBLE_BEFORE_ALL;
        }
        file->mine.early[file->early_count++] = (uint32_t)hash;
    }
    file->sightings = cobble_ledger_find(ledger, file->stream).detail;

    struct cobble_cursor cursor = cobble_cursor_over(file->sightings);
    struct cobble_sighting other;
    if (!file->is_on_trust || take_alike(file, file->mine.rows, &cursor, &other)) return COBBLE_OK;
    return fail_unlike(file->early_count, err);
}

/* `before` is the hash of the rows before this one. */
static bool completes(const struct cobble_sighting *other, struct cobble_slice row,
                      uint64_t before) {
    struct cobble_slice start = {row.data, other->unended_size};
    return start.size && start.size < row.size && cobble_checksum(start, before) == other->hash;
}

/* Of several sightings that it is like, one may be of another file. That matters only if no other
 * is left to answer for the rows that were skipped. */
int cobble_recognition_pass(struct cobble_recognition *file, struct cobble_slice row,
                            bool is_unended, struct cobble_error *err) {
    struct cobble_sighting *mine = &file->mine, other;
    uint64_t before = mine->hash;
    row = cobble_text_trim(row);
    mine->rows += hash_row(&mine->hash, row);
    mine->unended_size = is_unended ? (uint32_t)row.size : 0;
    file->row_hash = cobble_checksum(row, 0);
    file->counted_size = 0;
    bool may_be_confirmed = false;
    for (struct cobble_cursor cursor = cobble_cursor_over(file->sightings);
         take_alike(file, mine->rows, &cursor, &other);) {
        may_be_confirmed |= other.rows > mine->rows;
        if (other.rows == mine->rows &&
            (other.hash == mine->hash || completes(&other, row, before)))
            file->confirmed_rows = mine->rows;
    }
    if (file->confirmed_rows == mine->rows) file->is_on_trust = false;
    file->is_unlike_all = !may_be_confirmed && file->confirmed_rows != mine->rows;
    return file->is_on_trust && file->is_unlike_all ? fail_unlike(mine->rows, err) : COBBLE_OK;
}

static void extend_trail(struct cobble_recognition *file) {
    cobble_trail_add(&file->trail, file->row_hash);
    if (file->trail.count == COBBLE_LANDMARK_EVENTS) file->mine.head = file->trail.landmark;
    if (file->trail.count > COBBLE_LANDMARK_EVENTS) file->mine.tail = file->trail.landmark;
}

bool cobble_recognition_takes(struct cobble_recognition *file, const int64_t *time) {
    struct cobble_sighting other;
    uint64_t row = file->mine.rows;
    if (time) extend_trail(file);
    if (time && !cobble_period_has(file->mine.period, *time)) return false;
    file->mine.unended_counted = time && file->mine.unended_size;
    for (struct cobble_cursor cursor = cobble_cursor_over(file->sightings);
         !file->is_unlike_all && take_alike(file, row, &cursor, &other);)
        if (other.first < row && (!time || cobble_period_has(other.period, *time))) {
            bool was_cut_short =
                other.rows == row && other.hash != file->mine.hash && other.unended_size;
            if (was_cut_short && (!time || !other.unended_counted)) continue;
            if (was_cut_short) file->counted_size = other.unended_size;
            /* A bad row has no event to lose, and may be a greeting that every stream has. */
            file->is_on_trust |= time && file->confirmed_rows != row;
            return false;
        }
    file->has_counted = true;
    if (time && *time > file->newest) file->newest = *time;
    return true;
}

int cobble_recognition_check_new(const struct cobble_recognition *file, int64_t time,
                                 struct cobble_error *err) {
    const struct cobble_sighting *mine = &file->mine;
    struct cobble_sighting other;
    uint64_t row = mine->rows;
    if (file->force) return COBBLE_OK;
    for (struct cobble_cursor cursor = cobble_cursor_over(file->sightings);
         row <= COBBLE_EARLY_ROWS && take(&cursor, &other);)
        if (other.first < row && row <= other.rows && cobble_period_has(other.period, time) &&
            other.early[row - 1] == mine->early[row - 1])
            return fail_unlike(file->early_count, err);

    if (!cobble_landmarks_meet(file->landmarks, &file->trail, mine->early[0], mine->period))
        return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID,
                       "the %d events up to here are in another file that was ingested before, so "
                       "some events would count twice; " FORCE_ADVICE,
                       COBBLE_LANDMARK_EVENTS);
}

/* A file that is sent whenever it has grown must not make every row slower. */
static bool is_older_copy(const struct cobble_recognition *file,
                          const struct cobble_sighting *other) {
    const struct cobble_sighting *mine = &file->mine;
    return other->rows <= file->confirmed_rows && other->first >= mine->first &&
           other->period.from >= mine->period.from && other->period.until <= mine->period.until &&
           memcmp(other->early, mine->early,
                  cobble_min(other->rows, COBBLE_EARLY_ROWS) * sizeof *other->early) == 0;
}

int cobble_recognition_record(struct cobble_recognition *file, struct cobble_ledger *ledger,
                              struct cobble_error *err) {
    if (!file->has_counted) return COBBLE_OK;
    struct cobble_checkpoint checkpoint = cobble_ledger_find(ledger, file->stream);
    struct cobble_buffer sightings = {0};
    struct cobble_sighting other;
    for (struct cobble_cursor cursor = cobble_cursor_over(checkpoint.detail);
         take(&cursor, &other);) {
        bool is_long_past =
            cursor.left >= (size_t)OLDER_COPIES_KEPT * SIGHTING_SIZE && is_older_copy(file, &other);
        if (!is_long_past && memcmp(&other, &file->recorded, sizeof other) != 0)
            encode(&other, &sightings);
    }
    encode(&file->mine, &sightings);
    add_landmarks(&ledger->landmarks, &file->mine);

    if (!checkpoint.position++ || file->newest > (int64_t)checkpoint.mark)
        checkpoint.mark = (uint64_t)file->newest;
    checkpoint.detail = cobble_buffer_slice(&sightings);
    int rc =
        sightings.failed ? cobble_fail_memory(err) : cobble_ledger_move(ledger, checkpoint, err);
    cobble_buffer_free(&sightings);
    file->recorded = file->mine;
    file->has_counted = false;
    return rc;
}

int cobble_recognition_end(const struct cobble_recognition *file, struct cobble_error *err) {
    if (!file->is_on_trust || file->mine.rows <= COBBLE_EARLY_ROWS) return COBBLE_OK;
    return cobble_fail(
        err, COBBLE_INVALID,
        "it begins like a longer file that was ingested before, so its events may have "
        "been counted; " FORCE_ADVICE);
}
