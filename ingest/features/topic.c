#include "ingest/features/topic.h"

#include "base/checksum.h"
#include "base/file.h"
#include "base/metrics.h"
#include "base/thread.h"
#include "ingest/features/kafka.h"
#include "ingest/input/splitter.h"
#include "ingest/input/text.h"

#include <librdkafka/rdkafka.h>
#include <stdio.h>

enum { FIRST_WAIT_MS = 10000, CLOSING_SECONDS = 3, LONGEST_SETTING = 4000 };

/* What counting each event once depends on, and so no file may change. */
static const char *const fixed_settings[][2] = {
    {"enable.auto.commit", "false"},
    {"enable.auto.offset.store", "false"},
    {"auto.offset.reset", "error"},
    {"enable.partition.eof", "true"},
    {"isolation.level", "read_committed"},
    {"allow.auto.create.topics", "false"},
    {"fetch.wait.max.ms", "100"}, /* A look for new partitions queues behind a fetch. */
    {"log_level", "0"},
};

static const char *const default_settings[][2] = {
    {"group.id", "cobble"},
    {"client.id", "cobble"},
    {"check.crcs", "true"},
    {"queued.min.messages", "1000000"},
};

/* Its complaint may quote the value, which may be a password. */
static int set(rd_kafka_conf_t *conf, const char *name, const char *value,
               struct cobble_error *err) {
    char complaint[256];
    rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, value, complaint, sizeof complaint);
    if (result == RD_KAFKA_CONF_OK) return COBBLE_OK;
    if (result == RD_KAFKA_CONF_UNKNOWN)
        return cobble_fail(err, COBBLE_INVALID, "librdkafka has no such setting");
    return cobble_fail(err, COBBLE_INVALID, "librdkafka refuses this value of \"%s\"", name);
}

static int set_line(rd_kafka_conf_t *conf, struct cobble_slice line, struct cobble_error *err) {
    line = cobble_text_trim(line);
    if (!line.size || cobble_text_starts(line, "#")) return COBBLE_OK;
    const char *equals = memchr(line.data, '=', line.size);
    if (!equals) return cobble_fail(err, COBBLE_INVALID, "a setting is NAME=VALUE");
    size_t name_size = (size_t)(equals - (const char *)line.data);
    char name[LONGEST_SETTING + 1] = {0}, value[LONGEST_SETTING + 1] = {0};
    cobble_slice_copy(name, cobble_text_trim((struct cobble_slice){line.data, name_size}));
    cobble_slice_copy(value, cobble_text_trim(cobble_text_from(line, name_size + 1)));
    return set(conf, name, value, err);
}

static int read_settings(rd_kafka_conf_t *conf, const char *path, struct cobble_error *err) {
    struct cobble_splitter file;
    struct cobble_text_row row;
    bool ended = false;
    int rc = cobble_splitter_open(&file, path, NULL, err);
    while (!rc &&
           !(rc = cobble_splitter_next(&file, &(struct cobble_syntax){0}, LONGEST_SETTING, &row,
                                       &ended, err)) &&
           !ended)
        if (set_line(conf, row.text, err)) rc = cobble_wrap_line(err, file.name, row.line);
    cobble_splitter_close(&file);
    return rc;
}

static void note_trouble(struct cobble_topic *topic, const char *message) {
    struct cobble_error trouble;
    cobble_error_set(&trouble, COBBLE_UNAVAILABLE, "%s", message);
    if (topic->trouble.code) return; /* An outage is told once. */
    cobble_log_outcome(topic->log, "reading from Kafka", COBBLE_UNAVAILABLE, &trouble,
                       &topic->trouble);
}

/* One broker's faults are routine, and matter only as the reason why none is left. */
static void note_broker_fault(rd_kafka_t *consumer, int fault, const char *reason, void *opaque) {
    (void)consumer;
    struct cobble_topic *topic = opaque;
    topic->was_out_of_sight = true;
    if (fault != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        snprintf(topic->broker_fault, sizeof topic->broker_fault, "%s", reason);
    else if (topic->partition_count)
        note_trouble(topic, *topic->broker_fault ? topic->broker_fault : reason);
}

static int connect_to(struct cobble_topic *topic, const char *brokers, const char *settings,
                      struct cobble_error *err) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, topic);
    rd_kafka_conf_set_error_cb(conf, note_broker_fault);
    int rc = COBBLE_OK;
    for (size_t i = 0; !rc && i < COBBLE_COUNT_OF(default_settings); i++)
        rc = set(conf, default_settings[i][0], default_settings[i][1], err);
    if (!rc && settings) rc = read_settings(conf, settings, err);
    for (size_t i = 0; !rc && i < COBBLE_COUNT_OF(fixed_settings); i++)
        rc = set(conf, fixed_settings[i][0], fixed_settings[i][1], err);
    if (!rc) rc = set(conf, "bootstrap.servers", brokers, err);

    char complaint[256];
    if (!rc &&
        !(topic->consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, complaint, sizeof complaint)))
        rc = cobble_fail(err, COBBLE_INVALID, "Kafka: %s", complaint);
    if (rc) {
        rd_kafka_conf_destroy(conf);
        return rc;
    }
    rd_kafka_poll_set_consumer(topic->consumer);
    topic->handle = rd_kafka_topic_new(topic->consumer, topic->name, NULL);
    return topic->handle ? COBBLE_OK : cobble_fail_memory(err);
}

/* Polling is what delivers the brokers' faults, such as a refused password. */
static int explain_silence(struct cobble_topic *topic, struct cobble_error *err) {
    struct cobble_message none;
    struct cobble_error ignored;
    cobble_topic_next(topic, 0, &none, &ignored);
    if (!*topic->broker_fault) return cobble_failure(err);
    return cobble_fail(err, COBBLE_UNAVAILABLE, "no Kafka broker answers: %s", topic->broker_fault);
}

int cobble_topic_open(struct cobble_topic *topic, const char *url, const char *settings,
                      struct cobble_log *log, struct cobble_error *err) {
    *topic = (struct cobble_topic){.log = log};
    const char *brokers = url + strlen(COBBLE_KAFKA_SCHEME), *slash = strchr(brokers, '/');
    if (!slash || slash == brokers || !slash[1] || strpbrk(slash + 1, "/?") || strchr(url, '@'))
        return cobble_fail(err, COBBLE_INVALID,
                           "a topic is " COBBLE_KAFKA_SCHEME
                           "HOST:PORT[,HOST:PORT...]/TOPIC; passwords and "
                           "other settings go in --kafka-settings FILE");
    if (strlen(slash + 1) > COBBLE_LONGEST_TOPIC_NAME)
        return cobble_fail(err, COBBLE_LIMIT, "the topic's name is %zu bytes, over the limit of %d",
                           strlen(slash + 1), COBBLE_LONGEST_TOPIC_NAME);
    snprintf(topic->name, sizeof topic->name, "%s", slash + 1);
    int rc =
        connect_to(topic, cobble_path("%.*s", (int)(slash - brokers), brokers).text, settings, err);
    if (!rc) rc = cobble_topic_look(topic, FIRST_WAIT_MS, err);
    if (rc) return rc == COBBLE_UNAVAILABLE && topic->handle ? explain_silence(topic, err) : rc;

    char *id = rd_kafka_clusterid(topic->consumer, FIRST_WAIT_MS);
    if (!id) return cobble_fail(err, COBBLE_UNAVAILABLE, "Kafka does not say which cluster it is");
    topic->cluster = cobble_checksum(cobble_text(id), 0);
    rd_kafka_mem_free(topic->consumer, id);
    return COBBLE_OK;
}

static void drop_message(struct cobble_topic *topic) {
    if (topic->message) rd_kafka_message_destroy(topic->message);
    topic->message = NULL;
}

static void *destroy(void *consumer) {
    rd_kafka_destroy_flags(consumer, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE); /* No callbacks. */
    return NULL;
}

/* librdkafka may never finish once the topic has been deleted, and nothing depends on it. */
void cobble_topic_close(struct cobble_topic *topic) {
    drop_message(topic);
    if (topic->handle) rd_kafka_topic_destroy(topic->handle);
    pthread_t thread;
    struct cobble_error ignored;
    if (!topic->consumer ||
        cobble_thread_start(&thread, "closing", destroy, topic->consumer, &ignored))
        return;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += CLOSING_SECONDS;
    if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until)) pthread_detach(thread);
}

int cobble_topic_look(struct cobble_topic *topic, int wait_ms, struct cobble_error *err) {
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t fault =
        rd_kafka_metadata(topic->consumer, 0, topic->handle, &metadata, wait_ms);
    if (fault == RD_KAFKA_RESP_ERR__TRANSPORT && topic->partition_count)
        note_trouble(topic, "no broker answers");
    if (fault)
        return cobble_fail(err, COBBLE_UNAVAILABLE, "no Kafka broker answers: %s",
                           rd_kafka_err2str(fault));
    fault = metadata->topic_cnt == 1 ? metadata->topics->err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
    if (!fault) topic->partition_count = (size_t)metadata->topics->partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    if (!fault && topic->trouble.code) /* A quiet topic would never show that it is over. */
        cobble_log_outcome(topic->log, "reading from Kafka", COBBLE_OK, err, &topic->trouble);
    if (!fault) return COBBLE_OK;
    cobble_error_set(err, COBBLE_NOT_FOUND, "Kafka topic \"%s\": %s", topic->name,
                     rd_kafka_err2str(fault));
    if (topic->partition_count) note_trouble(topic, err->message); /* librdkafka would not say. */
    topic->was_out_of_sight = true;
    return cobble_failure(err);
}

int cobble_topic_find_bounds(struct cobble_topic *topic, size_t partition, int64_t *start,
                             int64_t *end, struct cobble_error *err) {
    rd_kafka_assign(topic->consumer, NULL); /* Or the question would queue behind a fetch. */
    rd_kafka_resp_err_t fault = rd_kafka_query_watermark_offsets(
        topic->consumer, topic->name, (int32_t)partition, start, end, FIRST_WAIT_MS);
    if (!fault) return COBBLE_OK;
    return cobble_fail(err, COBBLE_UNAVAILABLE, "partition %zu of Kafka topic \"%s\": %s",
                       partition, topic->name, rd_kafka_err2str(fault));
}

static int read_from_bookmarks(struct cobble_topic *topic, struct cobble_error *err) {
    rd_kafka_topic_partition_list_t *list =
        rd_kafka_topic_partition_list_new((int)topic->reading_count);
    for (size_t p = 0; p < topic->reading_count; p++)
        rd_kafka_topic_partition_list_add(list, topic->name, (int32_t)p)->offset =
            topic->received[p].next - topic->received[p].behind;
    topic->was_out_of_sight = false;
    rd_kafka_resp_err_t fault = rd_kafka_assign(topic->consumer, list);
    rd_kafka_topic_partition_list_destroy(list);
    return fault ? cobble_fail(err, COBBLE_IO, "Kafka: %s", rd_kafka_err2str(fault)) : COBBLE_OK;
}

int cobble_topic_seek(struct cobble_topic *topic, const struct cobble_bookmark *places,
                      size_t count, struct cobble_error *err) {
    drop_message(topic);
    memcpy(topic->received, places, count * sizeof *places);
    topic->reading_count = count;
    return read_from_bookmarks(topic, err);
}

/* The last message may simply have expired. The broker will say if the next offset is gone too. */
static int read_without_check(struct cobble_topic *topic, int32_t partition,
                              struct cobble_error *err) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic->name, partition)->offset =
        topic->received[partition].next;
    rd_kafka_error_t *fault = rd_kafka_incremental_unassign(topic->consumer, list);
    if (!fault) fault = rd_kafka_incremental_assign(topic->consumer, list);
    rd_kafka_topic_partition_list_destroy(list);
    if (!fault) return COBBLE_OK;
    cobble_error_set(err, COBBLE_INVALID, "Kafka: %s", rd_kafka_error_string(fault));
    rd_kafka_error_destroy(fault);
    return cobble_failure(err);
}

static int fail_bookmark(const struct cobble_topic *topic, const char *what,
                         struct cobble_error *err) {
    return cobble_fail(err, COBBLE_INVALID,
                       "partition %d of topic \"%s\" %s, so events would be missed; "
                       "`cobble features define --replace` rebuilds the table",
                       topic->message->partition, topic->name, what);
}

/* Such news may be left over from before a seek. */
static bool is_before_bookmark(const struct cobble_topic *topic) {
    const rd_kafka_message_t *got = topic->message;
    return (size_t)got->partition < topic->reading_count && got->offset >= 0 &&
           got->offset < topic->received[got->partition].next;
}

/* A batch of messages that it cannot decode, librdkafka would skip. */
static int judge_fault(struct cobble_topic *topic, struct cobble_error *err) {
    const rd_kafka_message_t *message = topic->message;
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
    case RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE:
        if (is_before_bookmark(topic)) return read_without_check(topic, message->partition, err);
        return fail_bookmark(topic, "no longer reaches the table's checkpoint", err);
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
    case RD_KAFKA_RESP_ERR__FATAL:
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return cobble_fail(err, COBBLE_INVALID, "Kafka topic \"%s\": %s", topic->name,
                           rd_kafka_message_errstr(message));
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART: topic->was_out_of_sight = true; break;
    default: break;
    }
    note_trouble(topic, rd_kafka_message_errstr(message));
    return COBBLE_OK;
}

static uint64_t hash_of(const rd_kafka_message_t *message) {
    return cobble_checksum((struct cobble_slice){message->payload, message->len},
                           (uint64_t)rd_kafka_message_timestamp(message, NULL));
}

static int check_bookmark(struct cobble_topic *topic, struct cobble_error *err) {
    const rd_kafka_message_t *got = topic->message;
    struct cobble_bookmark at = topic->received[got->partition];
    if (got->err) return read_without_check(topic, got->partition, err); /* It ends too soon. */
    if (got->offset == at.next - at.behind && hash_of(got) == at.hash) return COBBLE_OK;
    return fail_bookmark(topic, "has been truncated or made again since the table read it", err);
}

/* A partition may end beyond its last message, after a transaction's marker or an aborted one. A
 * bookmark left before those would seem to have missed messages once the topic dropped them. */
static struct cobble_bookmark bookmark_after(struct cobble_bookmark at,
                                             const rd_kafka_message_t *got) {
    if (!got->err) return (struct cobble_bookmark){got->offset + 1, 1, hash_of(got)};
    if (at.behind) at.behind += got->offset - at.next;
    at.next = got->offset;
    return at;
}

int cobble_topic_next(struct cobble_topic *topic, int wait_ms, struct cobble_message *message,
                      struct cobble_error *err) {
    drop_message(topic);
    const rd_kafka_message_t *got = topic->message =
        rd_kafka_consumer_poll(topic->consumer, wait_ms);
    *message = (struct cobble_message){COBBLE_NO_MESSAGE};
    if (!got) return COBBLE_OK;
    if (got->err && got->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) return judge_fault(topic, err);

    if (topic->trouble.code)
        cobble_log_outcome(topic->log, "reading from Kafka", COBBLE_OK, err, &topic->trouble);
    if (topic->was_out_of_sight) return read_from_bookmarks(topic, err);
    if ((size_t)got->partition >= topic->reading_count) return COBBLE_OK;
    if (is_before_bookmark(topic)) return check_bookmark(topic, err);

    struct cobble_bookmark *at = &topic->received[got->partition];
    *at = bookmark_after(*at, got);
    *message = (struct cobble_message){got->err ? COBBLE_PARTITION_END : COBBLE_MESSAGE,
                                       (size_t)got->partition,
                                       *at,
                                       {got->payload, got->len}};
    return COBBLE_OK;
}

int64_t cobble_topic_end(const struct cobble_topic *topic, size_t partition) {
    int64_t first, end = RD_KAFKA_OFFSET_INVALID;
    rd_kafka_get_watermark_offsets(topic->consumer, topic->name, (int32_t)partition, &first, &end);
    return end;
}

void cobble_topic_note_backlog(const struct cobble_topic *topic,
                               const struct cobble_bookmark *places, size_t count) {
    int64_t waiting = 0;
    for (size_t p = 0; p < count; p++) {
        int64_t end = cobble_topic_end(topic, p);
        if (end > places[p].next) waiting += end - places[p].next;
    }
    struct cobble_clock *clock = cobble_system_env.clock;
    int64_t sent_ms = rd_kafka_message_timestamp(topic->message, NULL);
    uint64_t now_ms = clock->unix_ms(clock);
    cobble_queue_note(cobble_max((uint64_t)waiting, 1),
                      sent_ms < 0 ? 0 : now_ms - cobble_min(now_ms, (uint64_t)sent_ms));
}
