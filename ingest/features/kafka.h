/* Feeds the tiler from a Kafka topic whose messages are JSON objects. It joins no consumer group:
 * the offsets are the table's checkpoints. */
#ifndef COBBLE_INGEST_FEATURES_KAFKA_H
#define COBBLE_INGEST_FEATURES_KAFKA_H

#include "ingest/features/feeding.h"

#define COBBLE_KAFKA_SCHEME "kafka://"

struct cobble_kafka;

/* `url` is kafka://BROKERS/TOPIC. `settings` is a file of librdkafka's NAME=VALUE lines, or NULL.
 */
int cobble_kafka_open(const char *url, const char *settings, struct cobble_log *log,
                      struct cobble_kafka **kafka, struct cobble_error *err);
void cobble_kafka_close(struct cobble_kafka *kafka); /* Accepts NULL. */

/* One batch, of everything up to the topic's end. */
struct cobble_event_source *cobble_kafka_whole(struct cobble_kafka *kafka);

/* Until it is time to stop, through any outage; or with `once`, to the topic's end. A partition
 * ends at its first event after the tiler's period, so that a later run can go on from there.
 * Errors: INVALID if the topic no longer matches a checkpoint, or may hold events of deleted
 * entities that cannot be told from the rest. */
int cobble_tile_kafka(struct cobble_tiler *tiler, struct cobble_kafka *kafka, bool once,
                      const struct cobble_streaming *streaming, struct cobble_error *err);

#endif
