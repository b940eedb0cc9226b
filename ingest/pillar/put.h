/* What users hand to Pillar. Each queues all of it or, if any is bad, none; but a stream is queued
 * as it comes, up to its first bad row. */
#ifndef COBBLE_INGEST_PILLAR_PUT_H
#define COBBLE_INGEST_PILLAR_PUT_H

#include "base/log.h"
#include "ingest/pillar/intake.h"
#include "ingest/rows.h"

struct cobble_put {
    enum cobble_item_part part;
    const char *chunker;
    bool is_new_chunker;              /* Otherwise one that Pillar does not know is refused. */
    struct cobble_progress *progress; /* May be NULL. */
    struct cobble_log *log;
    bool is_stream;
    int (*announce)(uint64_t queued, struct cobble_error *err); /* After each commit. */
    uint64_t queued, deletes; /* Rows so far, and the takedowns among them. */
};

int cobble_pillar_put(struct cobble_pillar *pillar, struct cobble_put *put,
                      struct cobble_file_rows *files, struct cobble_error *err);

int cobble_pillar_delete(struct cobble_pillar *pillar, struct cobble_delete_rows *deletes,
                         uint64_t *queued, struct cobble_error *err);

#endif
