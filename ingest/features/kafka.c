#include "ingest/features/kafka.h"

#include "base/metrics.h"
#include "base/thread.h"
#include "ingest/features/topic.h"
#include "meta/deletions.h"
#include "meta/tiling.h"

#include <stdio.h>
#include <stdlib.h>

enum { POLL_MS = 50, LOOK_WAIT_MS = 3000, RETRY_MS = 1000, CLOCK_EVERY = 64 };
#define LOOK_EVERY (5 * COBBLE_NS_PER_SECOND)
#define LONGEST_SILENCE (30 * COBBLE_NS_PER_SECOND) /* When it is only to reach the end. */

struct partition {
    int64_t end; /* As first heard, if above 0. A busy one is never caught up with. */
    bool is_at_end;
    bool has_stopped; /* At an event after the period. */
};

struct cobble_kafka {
    struct cobble_event_source source;
    struct cobble_topic topic;
    uint64_t batch_ns; /* COBBLE_NEVER for all there is. */
    bool once;         /* Stop at the topic's end. */
    struct cobble_buffer text;

    size_t count; /* Of the partitions being read. */
    struct cobble_bookmark places[COBBLE_MOST_KAFKA_PARTITIONS];
    struct partition partitions[COBBLE_MOST_KAFKA_PARTITIONS];
    struct cobble_deletions deletions[COBBLE_MOST_KAFKA_PARTITIONS]; /* For this batch alone. */
    size_t finished;
    bool has_fallen_short; /* In the last batch, which may have failed, so the next asks again. */
    struct cobble_message waiting; /* It has been received, but is in no batch yet. */
    bool has_heard;                /* Since the clock was last read. */
    uint64_t heard_at;
};

struct stream_name {
    char text[UINT8_MAX + 1];
};

static struct stream_name stream_name(const struct cobble_kafka *kafka, size_t partition) {
    struct stream_name name;
    snprintf(name.text, sizeof name.text, COBBLE_KAFKA_STREAM "%s/%u", kafka->topic.name,
             (unsigned)(partition % COBBLE_MOST_KAFKA_PARTITIONS));
    return name;
}

static struct cobble_bookmark bookmark_of(struct cobble_checkpoint checkpoint) {
    struct cobble_cursor detail = cobble_cursor_over(checkpoint.detail);
    struct cobble_bookmark bookmark = {(int64_t)checkpoint.position};
    bookmark.behind = (int64_t)cobble_min(cobble_take_le(&detail, 8), checkpoint.position);
    bookmark.hash = cobble_take_le(&detail, 8);
    return bookmark;
}

static uint64_t reached_in(const struct cobble_kafka *kafka, const struct cobble_ledger *ledger,
                           size_t partition) {
    return cobble_deletions_in(&ledger->live, stream_name(kafka, partition).text,
                               kafka->topic.cluster)
        .reached;
}

/* The ledger is older than `end`, so only a topic that has lost its offsets can fall short of it.
 * If it falls short of the version's own checkpoint too, no lower fence would help. */
static int check_end(struct cobble_kafka *kafka, struct cobble_ledger *ledger, size_t partition,
                     int64_t end, struct cobble_error *err) {
    struct stream_name name = stream_name(kafka, partition);
    struct cobble_shortfall shortfall = {name.text, kafka->topic.cluster,
                                         reached_in(kafka, ledger, partition), (uint64_t)end};
    if (shortfall.end >= shortfall.reached ||
        shortfall.end < cobble_ledger_find(ledger, name.text).position)
        return COBBLE_OK;
    kafka->has_fallen_short = true;
    return cobble_ledger_add_shortfall(ledger, shortfall, err);
}

/* Asks about the partitions that have no place yet, or that the table has been further in. */
static int survey(struct cobble_kafka *kafka, struct cobble_ledger *ledger, size_t count,
                  bool is_first, struct cobble_error *err) {
    int rc = COBBLE_OK;
    kafka->has_fallen_short = false;
    for (size_t p = 0; !rc && p < count; p++) {
        int64_t start, end;
        if (!is_first && reached_in(kafka, ledger, p) <= (uint64_t)kafka->places[p].next) continue;
        if ((rc = cobble_topic_find_bounds(&kafka->topic, p, &start, &end, err))) break;
        if (is_first) kafka->places[p] = (struct cobble_bookmark){start};
        rc = check_end(kafka, ledger, p, end, err);
    }
    if (rc || !is_first) return rc;

    /* A topic may be made again with fewer partitions. But `count` may also be out of date. */
    size_t known = COBBLE_MOST_KAFKA_PARTITIONS;
    while (known > count && !reached_in(kafka, ledger, known - 1)) known--;
    if (known > count) rc = cobble_topic_look(&kafka->topic, LOOK_WAIT_MS, err);
    for (size_t p = kafka->topic.partition_count; !rc && p < known; p++)
        rc = check_end(kafka, ledger, p, 0, err);
    return rc;
}

/* Seeks only if the table is not where the last batch left it. Its first batch starts wherever the
 * topic does; from then on a partition with no checkpoint is owed from offset 0. */
static int go_to_checkpoints(struct cobble_kafka *kafka, struct cobble_ledger *ledger,
                             struct cobble_error *err) {
    size_t count = kafka->topic.partition_count;
    bool is_there = count == kafka->count && !kafka->has_fallen_short, is_first = true;
    if (count > COBBLE_MOST_KAFKA_PARTITIONS)
        return cobble_fail(err, COBBLE_LIMIT, "the topic is over the limit of %d partitions",
                           COBBLE_MOST_KAFKA_PARTITIONS);
    for (size_t p = 0; p < count; p++) {
        struct cobble_checkpoint at = cobble_ledger_find(ledger, stream_name(kafka, p).text);
        if (at.position && at.mark != kafka->topic.cluster)
            return cobble_fail(
                err, COBBLE_INVALID,
                "the table's checkpoints in topic \"%s\" are of another Kafka cluster; "
                "`cobble features define --replace` rebuilds the table",
                kafka->topic.name);
        is_first &= !at.position;
        is_there &= kafka->places[p].next == (int64_t)at.position;
        kafka->places[p] = bookmark_of(at);
    }
    if (is_there) return COBBLE_OK;

    memset(kafka->partitions, 0, count * sizeof *kafka->partitions);
    kafka->finished = 0;
    kafka->waiting.kind = COBBLE_NO_MESSAGE;
    int rc = survey(kafka, ledger, count, is_first, err);
    if (!rc) rc = cobble_topic_seek(&kafka->topic, kafka->places, count, err);
    kafka->count = rc ? 0 : count;
    kafka->heard_at = cobble_now(&cobble_system_env);
    return rc;
}

static int check_attached(const struct cobble_kafka *kafka, const struct cobble_ledger *ledger,
                          struct cobble_error *err) {
    struct stream_name name;
    snprintf(name.text, sizeof name.text, COBBLE_DETACHED_STREAM "%s", kafka->topic.name);
    if (!cobble_feed_find(&ledger->committed, name.text)) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID,
                       "the table was detached from topic \"%s\", and no longer knows what it has "
                       "counted; `cobble features define --replace` rebuilds it",
                       kafka->topic.name);
}

static int find_deletions(struct cobble_kafka *kafka, const struct cobble_event_sink *sink,
                          struct cobble_error *err) {
    for (size_t p = 0; p < kafka->count; p++) {
        kafka->deletions[p] = cobble_deletions_in(&sink->ledger.committed,
                                                  stream_name(kafka, p).text, kafka->topic.cluster);
        if ((uint64_t)kafka->places[p].next < kafka->deletions[p].unknown_before && !sink->force)
            return cobble_fail(
                err, COBBLE_INVALID,
                "catching up could bring back entities that were deleted while this version of the "
                "table was behind in the topic: they were too many to note, or the topic has been "
                "truncated or made again. Run `cobble features ingest --once --force`, and then "
                "delete them again");
    }
    return COBBLE_OK;
}

static void finish_partition(struct cobble_kafka *kafka, struct partition *partition) {
    kafka->finished += !partition->is_at_end;
    partition->is_at_end = true;
}

/* Leaves `waiting` with no message if none comes in time. */
static int receive(struct cobble_kafka *kafka, int wait_ms, struct cobble_error *err) {
    struct cobble_message *message = &kafka->waiting;
    int rc = message->kind ? COBBLE_OK : cobble_topic_next(&kafka->topic, wait_ms, message, err);
    if (rc || !message->kind) return rc;
    kafka->has_heard = true;
    struct partition *partition = &kafka->partitions[message->partition];
    if (partition->end <= 0) partition->end = cobble_topic_end(&kafka->topic, message->partition);
    if (message->kind == COBBLE_PARTITION_END ||
        (partition->end > 0 && message->after.next >= partition->end))
        finish_partition(kafka, partition);
    if (partition->has_stopped || message->after.next == kafka->places[message->partition].next)
        message->kind = COBBLE_NO_MESSAGE;
    return COBBLE_OK;
}

static int check_silence(struct cobble_kafka *kafka, uint64_t now, struct cobble_error *err) {
    if (kafka->has_heard) kafka->heard_at = now;
    kafka->has_heard = false;
    if (now - cobble_min(now, kafka->heard_at) < LONGEST_SILENCE) return COBBLE_OK;
    return cobble_fail(err, COBBLE_UNAVAILABLE, "Kafka has not answered for 30 seconds");
}

static int set_aside(const struct cobble_kafka *kafka, struct cobble_event_sink *sink,
                     struct cobble_message message, struct cobble_error *err) {
    struct stream_name name = stream_name(kafka, message.partition);
    struct cobble_text_row row = {message.value, (uint64_t)message.after.next - 1};
    int rc = cobble_event_sink_refuse(sink, &(struct cobble_file_format){name.text, name.text},
                                      &row, err);
    /* A rebuild takes the whole topic as one batch. */
    return rc || sink->bad_events.size < COBBLE_MIB ? rc : cobble_event_sink_set_aside(sink, err);
}

static int take_message(struct cobble_kafka *kafka, struct cobble_event_sink *sink,
                        struct cobble_error *err) {
    static const struct cobble_file_format json = {.is_message = true};
    struct cobble_message message = kafka->waiting;
    struct partition *partition = &kafka->partitions[message.partition];
    struct cobble_text_row row;
    struct cobble_event event;
    kafka->waiting.kind = COBBLE_NO_MESSAGE;
    if (message.kind == COBBLE_PARTITION_END) {
        kafka->places[message.partition] = message.after;
        return COBBLE_OK;
    }
    int rc = cobble_row_of_line(message.value, &kafka->text, &row, err);
    if (rc) return rc;

    if (cobble_event_read(sink->form, &json, &row, sink->now, &event, err)) {
        rc = set_aside(kafka, sink, message, err);
    } else if (event.entity.size && event.time >= sink->period.until) {
        partition->has_stopped = true;
        finish_partition(kafka, partition);
        return COBBLE_OK;
    } else if (event.entity.size && event.time < sink->period.from) {
        sink->counts.outside++;
    } else if (event.entity.size &&
               cobble_deletions_cover(&kafka->deletions[message.partition], event.entity,
                                      (uint64_t)message.after.next - 1)) {
        sink->counts.erased++;
    } else if (event.entity.size) {
        sink->counts.counted++;
        rc = sink->add(sink, &event, err);
    }
    kafka->places[message.partition] = message.after;
    return rc;
}

static int move_checkpoints(const struct cobble_kafka *kafka, struct cobble_ledger *ledger,
                            struct cobble_error *err) {
    int rc = COBBLE_OK;
    for (size_t p = 0; !rc && p < kafka->count; p++) {
        struct stream_name name = stream_name(kafka, p);
        struct cobble_bookmark place = kafka->places[p];
        uint8_t detail[16];
        cobble_store_le(cobble_store_le(detail, (uint64_t)place.behind, 8), place.hash, 8);
        struct cobble_checkpoint reached = {
            name.text, (uint64_t)place.next, kafka->topic.cluster, {detail, sizeof detail}};
        if (reached.position != cobble_ledger_find(ledger, name.text).position)
            rc = cobble_ledger_move(ledger, reached, err);
    }
    return rc;
}

static bool is_done(const struct cobble_kafka *kafka) {
    return kafka->once && kafka->count && kafka->finished == kafka->count;
}

static int pour_messages(struct cobble_event_source *source, struct cobble_event_sink *sink,
                         uint64_t version, struct cobble_error *err) {
    (void)version;
    struct cobble_kafka *kafka = COBBLE_CONTAINER_OF(source, struct cobble_kafka, source);
    const struct cobble_env *env = &cobble_system_env;
    uint64_t began = cobble_now(env), now = began;
    int rc = check_attached(kafka, &sink->ledger, err);
    if (!rc) rc = go_to_checkpoints(kafka, &sink->ledger, err);
    /* Lower fences are a batch of their own, so that they stand even if they stop the next. A
     * rebuild has only the one batch, and no notes to go by. */
    if (rc || (kafka->has_fallen_short && kafka->batch_ns != COBBLE_NEVER)) return rc;

    rc = find_deletions(kafka, sink, err);
    bool is_empty = true;
    cobble_event_sink_read_clock(sink);
    for (size_t taken = 0; !rc && !is_done(kafka) && (!taken || now - began < kafka->batch_ns);
         taken++) {
        rc = receive(kafka, POLL_MS, err);
        bool is_idle = !kafka->waiting.kind;
        if (is_empty && !is_idle)
            cobble_topic_note_backlog(&kafka->topic, kafka->places, kafka->count);
        is_empty &= is_idle;
        if (!rc && !is_idle) rc = take_message(kafka, sink, err);
        if (rc || (!is_idle && taken % CLOCK_EVERY)) continue;
        now = cobble_now(env);
        cobble_event_sink_read_clock(sink);
        if (kafka->once) rc = check_silence(kafka, now, err);
    }
    return rc ? rc : move_checkpoints(kafka, &sink->ledger, err);
}

int cobble_kafka_open(const char *url, const char *settings, struct cobble_log *log,
                      struct cobble_kafka **kafka, struct cobble_error *err) {
    if (!(*kafka = calloc(1, sizeof **kafka))) return cobble_fail_memory(err);
    (*kafka)->source = (struct cobble_event_source){pour_messages, .is_stream = true};
    return cobble_topic_open(&(*kafka)->topic, url, settings, log, err);
}

void cobble_kafka_close(struct cobble_kafka *kafka) {
    if (!kafka) return;
    cobble_topic_close(&kafka->topic);
    cobble_buffer_free(&kafka->text);
    free(kafka);
}

struct cobble_event_source *cobble_kafka_whole(struct cobble_kafka *kafka) {
    kafka->batch_ns = COBBLE_NEVER;
    kafka->once = true;
    return &kafka->source;
}

/* Now and then a batch begins even with no message, to notice new partitions or a rollback. */
static int await_message(struct cobble_kafka *kafka, int stop_fd, uint64_t *look_at,
                         struct cobble_error *err) {
    int rc = COBBLE_OK;
    while (!rc && !cobble_wait_readable(stop_fd, 0)) {
        uint64_t now = cobble_now(&cobble_system_env);
        if (now >= *look_at) {
            struct cobble_error ignored;
            cobble_topic_look(&kafka->topic, LOOK_WAIT_MS, &ignored);
            *look_at = cobble_now(&cobble_system_env) + LOOK_EVERY;
            break;
        }
        if (!(rc = receive(kafka, POLL_MS, err)) && kafka->waiting.kind) break;
        cobble_queue_note(0, 0);
    }
    if (kafka->waiting.kind) cobble_topic_note_backlog(&kafka->topic, kafka->places, kafka->count);
    return rc;
}

int cobble_tile_kafka(struct cobble_tiler *tiler, struct cobble_kafka *kafka, bool once,
                      const struct cobble_streaming *streaming, struct cobble_error *err) {
    struct cobble_error last = {0};
    uint64_t look_at = cobble_now(&cobble_system_env) + LOOK_EVERY;
    int stop_fd, rc = streaming->catch_stop(&stop_fd, err);
    kafka->once = once || tiler->period.until != COBBLE_AFTER_ALL;
    kafka->batch_ns = streaming->batch_age_ms * COBBLE_NS_PER_MS;

    while (!rc && !cobble_wait_readable(stop_fd, 0)) {
        uint64_t before = tiler->commit;
        rc = cobble_tiler_batch(tiler, &kafka->source, err);
        if (tiler->commit != before) cobble_merge_task_wake(streaming->merger);
        if (rc == COBBLE_CONFLICT) {
            rc = COBBLE_OK;
            continue;
        }
        bool may_pass = rc == COBBLE_UNAVAILABLE || rc == COBBLE_IO || rc == COBBLE_IN_DOUBT;
        if (rc ? kafka->once || !may_pass : is_done(kafka)) return rc;

        cobble_log_outcome(tiler->load.log, "committing events", rc, err, &last);
        if (rc) cobble_wait_readable(stop_fd, RETRY_MS);
        rc = rc || kafka->once ? COBBLE_OK : await_message(kafka, stop_fd, &look_at, err);
    }
    return rc || !kafka->once
               ? rc
               : cobble_fail(err, COBBLE_UNAVAILABLE, "stopped before the topic's end");
}
