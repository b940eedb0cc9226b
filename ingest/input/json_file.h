/* A small file that people write by hand, and that is one JSON document. */
#ifndef COBBLE_INGEST_INPUT_JSON_FILE_H
#define COBBLE_INGEST_INPUT_JSON_FILE_H

#include "base/error.h"

#include <jansson.h>

struct cobble_json_reader {
    /* The document lasts only for the call. */
    int (*read)(void *context, json_t *document, struct cobble_error *err);
    void *context;
    size_t flags; /* For json_loadb(). A repeated name is always refused. */
};

/* "-" is standard input. Every error names the file. Errors: INVALID, LIMIT, and the reader's. */
int cobble_json_file_read(const char *path, struct cobble_json_reader reader,
                          struct cobble_error *err);

/* The same for such a file's text. */
int cobble_json_file_parse(struct cobble_slice text, struct cobble_json_reader reader,
                           struct cobble_error *err);

#endif
