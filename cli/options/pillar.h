/* The options of `cobble pillar` and `cobble lorry`. */
#ifndef COBBLE_CLI_OPTIONS_PILLAR_H
#define COBBLE_CLI_OPTIONS_PILLAR_H

#include "cli/options/values.h"
#include "ingest/lorry.h"
#include "ingest/pillar/definitions.h"
#include "ingest/pillar/export.h"
#include "ingest/pillar/item.h"
#include "ingest/pillar/schema.h"

/* Names with commas between. */
struct cli_names {
    char text[4096];
};

struct cli_pillar_arguments {
    struct cobble_pillar_shape shape;
    enum cobble_item_part part;
    const char *model, *chunker, *from;
    bool is_new_chunker;
    size_t jobs;
    struct cobble_subset_change subset;
    struct cobble_destination_change destination;
    struct cli_names subsets, models;
    struct cobble_pruning_change pruning;
    struct cobble_export export;
    struct cobble_lorry_options lorry;
    uint64_t timeout_ms;
    bool is_stream, once, remove, set_aside, forget;
};

extern const struct cli_option cli_pillar_options[]; /* The last has no name. */

error_t cli_parse_pillar_option(int key, const char *text, struct argp_state *state,
                                struct cli_pillar_arguments *to);

#endif
