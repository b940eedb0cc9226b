/* Sorts any number of rows into one run, in a fixed amount of memory.
 *
 * Threads add rows to lanes of their own. When the lanes are full, everything in them is spilled
 * as an ordinary run; at the end the spills are merged like any other runs. Each spill holds rows
 * that came after those of the one before, so "the newer run wins" is "the later row wins". */
#ifndef COBBLE_INGEST_SORTER_H
#define COBBLE_INGEST_SORTER_H

#include "ingest/input/input.h"
#include "ingest/run_writer.h"

struct cobble_sorter;

struct cobble_sorted {
    uint64_t order;
    const uint8_t *value;
    int32_t note; /* For `reduce` to use. */
};

struct cobble_sort_counts {
    uint64_t rows;
    uint64_t superseded; /* Rows that lost to a later one with the same key. */
};

/* Something that has rows to sort. */
struct cobble_rows {
    int (*pour)(struct cobble_rows *rows, struct cobble_sorter *sorter, struct cobble_error *err);
    /* Optional. Appends one value for all the rows of a key that are in memory, which come with the
     * highest order first. Any thread may call it. Without it, the first of them wins. */
    int (*reduce)(const struct cobble_rows *rows, struct cobble_sorted *items, size_t count,
                  struct cobble_buffer *value, struct cobble_error *err);
    /* Optional. Has the last word, once all are sorted. */
    int (*review)(const struct cobble_rows *rows, struct cobble_sort_counts counts,
                  struct cobble_error *err);
};

/* After an error, some segments may be left in the directory. */
int cobble_sort(const struct cobble_output *output, struct cobble_rows *rows,
                struct cobble_run *run, struct cobble_sort_counts *counts,
                struct cobble_error *err);

/* The rest is for `pour`. */

const struct cobble_output *cobble_sorter_output(const struct cobble_sorter *sorter);

/* There is a lane for each of cobble_resources_threads(). Of two rows with one key, the higher
 * `order` wins, and within a lane the later. */
int cobble_sorter_add(struct cobble_sorter *sorter, size_t lane, uint64_t order,
                      const struct cobble_row *row, struct cobble_error *err);

bool cobble_sorter_is_full(const struct cobble_sorter *sorter, size_t lane);

/* No thread may be adding. Rows added afterwards win over all before. */
int cobble_sorter_spill(struct cobble_sorter *sorter, struct cobble_error *err);

/* For a `pour` with one thread: adds a row that wins over all before, and spills if need be. */
int cobble_sorter_append(struct cobble_sorter *sorter, const struct cobble_row *row,
                         struct cobble_error *err);

#endif
