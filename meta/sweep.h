/* Deletes what writers leave behind. Only names that CobbleDB gives are touched. What cannot be
 * deleted now is no error: the next writer tries again. */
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

/* The caller holds the lock under which intents are made. */
void cobble_sweep_intents(struct cobble_fs *fs, const char *work);

/* Sweeps the intents, and the segments that the manifest does not name, under the store's lock.
 * If it cannot read the manifest it fails and touches nothing, since the directory may be a later
 * release's, or no store at all. */
int cobble_sweep_store(struct cobble_fs *fs, const char *root, const char *work,
                       const char *segments, struct cobble_error *err);

/* A turn is a locked file among the intents. Its holder removes it, or a sweep if that has died.
 * Take it under the store's lock, or a sweep that is trying it would pass for a holder.
 * Errors: CONFLICT if another has it. After any, `turn` is closed. */
#define COBBLE_TURN_PREFIX "turn-"
int cobble_turn_take(struct cobble_fs *fs, const char *path, enum cobble_open_mode mode,
                     struct cobble_file *turn, struct cobble_error *err);
void cobble_turn_end(struct cobble_file *turn); /* Accepts a closed one. */

#endif
