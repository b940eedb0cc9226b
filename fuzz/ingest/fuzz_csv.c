/* Rows must end where libcsv ends them, however the text arrives, and no file may break a load. */
#include "ingest/input/cells.h"
#include "ingest/input/input.h"
#include "ingest/input/json.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void note_cell(void *bytes, size_t size, void *notes) {
    cobble_buffer_append_le(notes, size, 4);
    cobble_buffer_append(notes, (struct cobble_slice){bytes, size});
}

static void note_row_end(int terminator, void *notes) {
    (void)terminator;
    cobble_buffer_append_le(notes, UINT32_MAX, 4);
}

static int never(unsigned char byte) {
    (void)byte;
    return 0;
}

static void compare_with_libcsv(struct cobble_slice text) {
    static const struct cobble_syntax syntax = {COBBLE_QUOTING_STRICT, ','};
    struct cobble_buffer ours = {0}, theirs = {0};
    struct cobble_cells cells = {0};
    struct cobble_row_scan scan = {text, 1, true};
    struct cobble_text_row row;
    struct cobble_error err;

    size_t sound_size = 0;
    while (cobble_scan_row(&scan, &syntax, &row) && !row.fault) {
        COBBLE_ASSERT(cobble_cells_split(&cells, row.text, &syntax, false, &err) == COBBLE_OK);
        if (cells.count > COBBLE_MAX_COLUMNS) break;
        for (size_t i = 0; i < cells.count; i++)
            note_cell((void *)cells.items[i].data, cells.items[i].size, &ours);
        note_row_end(0, &ours);
        sound_size = text.size - scan.rest.size;
    }

    struct csv_parser csv;
    csv_init(&csv, 0);
    csv_set_space_func(&csv, never);
    csv_parse(&csv, text.data, sound_size, note_cell, note_row_end, &theirs);
    csv_fini(&csv, note_cell, note_row_end, &theirs);
    COBBLE_ASSERT(cobble_slice_equal(cobble_buffer_slice(&ours), cobble_buffer_slice(&theirs)));

    csv_free(&csv);
    cobble_cells_free(&cells);
    cobble_buffer_free(&ours);
    cobble_buffer_free(&theirs);
}

static void compare_with_first_half(struct cobble_slice text, struct cobble_syntax syntax) {
    struct cobble_row_scan whole = {text, 1, true}, half = {{text.data, text.size / 2}, 1, false};
    struct cobble_text_row early, row;
    while (cobble_scan_row(&half, &syntax, &early)) {
        COBBLE_ASSERT(cobble_scan_row(&whole, &syntax, &row));
        COBBLE_ASSERT(row.text.size == early.text.size && row.fault == early.fault);
        COBBLE_ASSERT(whole.rest.data == half.rest.data && whole.line == half.line);
    }
}

static int check_row(struct cobble_row_sink *sink, const struct cobble_row *row,
                     struct cobble_error *err) {
    (void)sink, (void)err;
    COBBLE_ASSERT(row->key.size > 0 && row->key.size <= COBBLE_MAX_KEY_SIZE);
    COBBLE_ASSERT(!row->deleted || !row->value.size);
    return COBBLE_OK;
}

static void load(const char *path, enum cobble_input_format format, size_t key_field_count) {
    struct cobble_input_options options = {&path, 1, format, (const char *[]){"key"},
                                           key_field_count};
    struct cobble_buffer rejects = {0};
    struct cobble_row_sink sink = {check_row, &rejects};
    struct cobble_input *input;
    struct cobble_parser *parser;
    struct cobble_error err;
    bool ended;

    COBBLE_ASSERT(cobble_input_open(&options, &input, &err) == COBBLE_OK);
    COBBLE_ASSERT(cobble_parser_open(input, &parser, &err) == COBBLE_OK);
    int rc = COBBLE_OK;
    while (!rc && cobble_parser_fill(parser, &ended, &err) == COBBLE_OK && !ended)
        rc = cobble_parser_run(parser, &sink, &err);
    /* No other row may stop a load that sets bad rows aside. */
    COBBLE_ASSERT(!rc || strstr(err.message, "this is the header again"));
    COBBLE_ASSERT(cobble_is_utf8(cobble_buffer_slice(&rejects)));

    cobble_parser_close(parser);
    cobble_input_close(input);
    cobble_buffer_free(&rejects);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct cobble_slice text = {data, size};
    compare_with_libcsv(text);
    compare_with_first_half(text,
                            (struct cobble_syntax){COBBLE_QUOTING_STRICT, ',', .spaced = true});
    compare_with_first_half(text, (struct cobble_syntax){COBBLE_QUOTING_LOOSE, '\t'});

    /* Behind a byte-order mark, so that no input is taken for zstd with a 2 GiB window. */
    int fd = memfd_create("table", 0);
    COBBLE_ASSERT(write(fd, "\xef\xbb\xbf", 3) == 3 && write(fd, data, size) == (ssize_t)size);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fd);
    load(path, COBBLE_INPUT_CSV, size % 2);
    load(path, COBBLE_INPUT_TSV, size % 2);
    load(path, COBBLE_INPUT_BY_NAME, size % 2);
    close(fd);
    return 0;
}
