/* Deletes what writers leave behind. Only names that CobbleDB gives are touched. No sweep fails:
 * what cannot be deleted now is tried again by the next writer. */
#ifndef COBBLE_META_SWEEP_H
#define COBBLE_META_SWEEP_H

#include "format/manifest.h"

/* Removes every segment in `path`, but for those `kept`. */
void cobble_sweep_files(struct cobble_fs *fs, const char *path, struct cobble_ref_list kept);

/* Removes every segment, and then the directory if that leaves it empty. */
void cobble_sweep_directory(struct cobble_fs *fs, const char *path);

bool cobble_intent_is_claimed(struct cobble_fs *fs, const char *work, struct cobble_id id);

/* A download in the work directory removes its own name as soon as it is open, so a sweep may
 * remove any file whose name starts with this. */
#define COBBLE_DOWNLOAD_PREFIX "download-"

/* These two need the store's lock. */
void cobble_sweep_intents(struct cobble_fs *fs, const char *work);
void cobble_sweep_segments(struct cobble_fs *fs, const char *root, const char *segments);

/* A turn is a locked file among the intents. Its holder removes it, or a sweep if that has died.
 * Errors: CONFLICT if another has it. After any, `turn` is closed. */
#define COBBLE_TURN_PREFIX "turn-"
int cobble_turn_take(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                     struct cobble_file *turn, struct cobble_error *err);
void cobble_turn_end(struct cobble_file *turn); /* Accepts a closed one. */

#endif
