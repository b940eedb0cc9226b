/* Carries lookups through their disk reads. A reader belongs to one thread at a time. */
#ifndef COBBLE_ENGINE_READER_H
#define COBBLE_ENGINE_READER_H

#include "engine/lookup.h"

/* Lookups that finish together. Embed it in whatever is waiting for them. */
struct cobble_lookup_group {
    size_t unfinished;
    bool is_cancelled;
    /* Called from the reader's submit, collect or cancel. It must not call the reader. */
    void (*finished)(struct cobble_lookup_group *group);
};

struct cobble_reader;

/* Each finished read signals `event_fd`, unless that is -1. */
int cobble_reader_open(struct cobble_store *store, int event_fd, struct cobble_reader **reader,
                       struct cobble_error *err);

/* Waits for the groups that are unfinished. Accepts NULL. */
void cobble_reader_close(struct cobble_reader *reader);

/* Starts planned lookups. Returns true if all have their results already, and then `finished` is
 * not called. Otherwise their reads wait for cobble_reader_submit(). */
bool cobble_reader_start(struct cobble_reader *reader, struct cobble_lookup_group *group,
                         struct cobble_lookup *lookups, size_t count);

/* For an unfinished group: starts no more reads for it, and has no more use for its view. It
 * finishes, with no further results, once the kernel has ended the reads that it has. Those
 * cannot be checked without the view, and so are not cached. */
void cobble_reader_cancel(struct cobble_reader *reader, struct cobble_lookup_group *group);

/* Hands the waiting reads to the kernel, in one system call. */
void cobble_reader_submit(struct cobble_reader *reader);

/* Works on the reads that have finished, waiting up to `wait_ms` (negative: no limit) for the
 * first, and submits any that follow from them. */
void cobble_reader_collect(struct cobble_reader *reader, int wait_ms);

#endif
