/* One Kafka topic, through librdkafka: its partitions, and their messages from given offsets. */
#ifndef COBBLE_INGEST_FEATURES_TOPIC_H
#define COBBLE_INGEST_FEATURES_TOPIC_H

#include "base/bytes.h"
#include "base/log.h"

#define COBBLE_MOST_KAFKA_PARTITIONS 4096
#define COBBLE_LONGEST_TOPIC_NAME 224 /* So that its fences' names fit in 255. */

/* A place in a partition. An offset alone would not do: a topic that is made again or truncated
 * uses its offsets anew. So the last message is read once more, and must be the same. */
struct cobble_bookmark {
    int64_t next;   /* The offset to go on from. */
    int64_t behind; /* How far before that the last message is, or 0 if none is known. */
    uint64_t hash;  /* Of that message. */
};

struct cobble_topic {
    char name[COBBLE_LONGEST_TOPIC_NAME + 1];
    uint64_t cluster; /* A hash of its id. */
    size_t partition_count;

    size_t reading_count;
    struct cobble_bookmark received[COBBLE_MOST_KAFKA_PARTITIONS];
    bool was_out_of_sight; /* Since the bookmarks were last checked. */

    struct cobble_log *log;
    struct cobble_error trouble; /* The last that librdkafka is dealing with by itself. */
    char broker_fault[512];      /* The last of any one broker. */
    struct rd_kafka_s *consumer;
    struct rd_kafka_topic_s *handle;
    struct rd_kafka_message_s *message;
};

/* It must stay where it is. Close it afterwards, whatever the result. */
int cobble_topic_open(struct cobble_topic *topic, const char *url, const char *settings,
                      struct cobble_log *log, struct cobble_error *err);
void cobble_topic_close(struct cobble_topic *topic);

/* Brings `partition_count` up to date. */
int cobble_topic_look(struct cobble_topic *topic, int wait_ms, struct cobble_error *err);

/* Asks where a partition starts and ends now. It stops the reading. */
int cobble_topic_find_bounds(struct cobble_topic *topic, size_t partition, int64_t *start,
                             int64_t *end, struct cobble_error *err);

/* Reads on from these places, one for each of `count` partitions. */
int cobble_topic_seek(struct cobble_topic *topic, const struct cobble_bookmark *places,
                      size_t count, struct cobble_error *err);

struct cobble_message {
    enum { COBBLE_NO_MESSAGE, COBBLE_MESSAGE, COBBLE_PARTITION_END } kind;
    size_t partition;
    struct cobble_bookmark after;
    struct cobble_slice value; /* Lasts until the next. */
};

/* Errors: INVALID if a partition no longer matches its bookmark, or for any other fault that
 * waiting will not cure. */
int cobble_topic_next(struct cobble_topic *topic, int wait_ms, struct cobble_message *message,
                      struct cobble_error *err);

/* Where a partition ended when it was last heard from; negative if that is unknown. */
int64_t cobble_topic_end(const struct cobble_topic *topic, size_t partition);

/* Tells the metrics what lies beyond these places, and the age of the message just received. */
void cobble_topic_note_backlog(const struct cobble_topic *topic,
                               const struct cobble_bookmark *places, size_t count);

#endif
