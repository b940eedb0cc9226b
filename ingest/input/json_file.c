#include "ingest/input/json_file.h"

#include "ingest/input/splitter.h"

#define LARGEST_FILE COBBLE_MIB

int cobble_json_file_parse(struct cobble_slice text, struct cobble_json_reader reader,
                           struct cobble_error *err) {
    if (text.size > LARGEST_FILE)
        return cobble_fail(err, COBBLE_LIMIT, "it is over the limit of 1 MiB");
    json_error_t fault;
    json_t *document = json_loadb(text.size ? text.data : "", text.size,
                                  JSON_REJECT_DUPLICATES | reader.flags, &fault);
    if (!document)
        return cobble_fail(err, COBBLE_INVALID, "line %d, column %d: invalid JSON: %s", fault.line,
                           fault.column, fault.text);
    int rc = reader.read(reader.context, document, err);
    json_decref(document);
    return rc;
}

int cobble_json_file_read(const char *path, struct cobble_json_reader reader,
                          struct cobble_error *err) {
    struct cobble_splitter file;
    int rc = cobble_splitter_open(&file, path, NULL, err);
    if (!rc) rc = cobble_splitter_read_ahead(&file, LARGEST_FILE + 1, err);
    if (!rc && cobble_json_file_parse(file.scan.rest, reader, err))
        rc = cobble_wrap(err, "%s", file.name);
    cobble_splitter_close(&file);
    return rc;
}
