/* The input is a file of events, and a Kafka message. An event that is accepted must be fit to
 * tile, and a file that is sent again must add none. Whatever its checkpoint then holds, reading
 * it once more must be safe. */
#include "ingest/features/definitions.h"
#include "ingest/features/event_file.h"
#include "ingest/input/json.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define NOW (30000000 * COBBLE_US_PER_MINUTE)

static const char definitions[] = "{\"entity\": \"e\", \"time\": \"t\", \"features\": ["
                                  "{\"name\": \"a\", \"aggregate\": \"sum\", \"column\": \"v\", "
                                  "\"windows\": \"1h\", \"where\": {\"w\": \"x\"}},"
                                  "{\"name\": \"b\", \"aggregate\": \"count\", \"windows\": "
                                  "\"1h\", \"where\": {\"w\": true, \"v\": null}},"
                                  "{\"name\": \"c\", \"aggregate\": \"count\", \"windows\": "
                                  "\"1h\", \"where\": {\"w\": 9007199254740993}}]}";

static struct cobble_error err;
static struct cobble_features features;

static uint64_t tell_now(struct cobble_clock *clock) {
    (void)clock;
    return NOW / 1000;
}

static struct cobble_clock stopped_clock = {.unix_ms = tell_now};

static int check_event(struct cobble_event_sink *sink, const struct cobble_event *event,
                       struct cobble_error *unused) {
    (void)sink, (void)unused;
    COBBLE_ASSERT(event->entity.size > 0 && event->entity.size <= COBBLE_MAX_KEY_SIZE);
    COBBLE_ASSERT(event->time >= -COBBLE_FURTHEST_TIME &&
                  event->time <= NOW + 5 * COBBLE_US_PER_MINUTE);
    for (size_t f = 0; f < features.count; f++)
        COBBLE_ASSERT(isnan(event->values[f]) || fabs(event->values[f]) <= 1e100);
    return COBBLE_OK;
}

/* Takes the file's one checkpoint for committed, with the input's last bytes as changes to it. */
static void read_after_other_files(struct cobble_event_sink *sink,
                                   const struct cobble_input_options *options,
                                   struct cobble_slice input) {
    struct cobble_ledger first = sink->ledger;
    struct cobble_checkpoint checkpoint = *(struct cobble_checkpoint *)(void *)first.moved.data;
    struct cobble_buffer detail = {0};
    const uint8_t *changes = (const uint8_t *)input.data + input.size;
    for (size_t copies = 1 + input.size % 11; copies > 0; copies--)
        cobble_buffer_append(&detail, checkpoint.detail);
    for (size_t left = cobble_min(input.size / 2, 1 + input.size % 5); left > 0;
         left--, changes -= 2)
        detail.data[changes[-2] % detail.size] ^= changes[-1];
    checkpoint.detail = (struct cobble_slice){detail.data, detail.size - (input.size % 7 == 0)};

    sink->ledger = (struct cobble_ledger){{.checkpoints = &checkpoint, .checkpoint_count = 1}};
    int rc = cobble_events_take_files(sink, options, NULL, &err);
    COBBLE_ASSERT(rc == COBBLE_OK || rc == COBBLE_INVALID);
    cobble_ledger_free(&first);
    cobble_buffer_free(&detail);
}

static void read_twice(struct cobble_event_form *form, const char *path,
                       enum cobble_input_format format, struct cobble_slice input) {
    struct cobble_input_options options = {&path, 1, format};
    struct cobble_event_sink sink = {check_event,
                                     form,
                                     {COBBLE_BEFORE_ALL, COBBLE_AFTER_ALL},
                                     .clock = &stopped_clock,
                                     .takes_bad_events = true};
    if (cobble_events_take_files(&sink, &options, NULL, &err) == COBBLE_OK) {
        uint64_t counted = sink.counts.counted;
        COBBLE_ASSERT(cobble_events_take_files(&sink, &options, NULL, &err) == COBBLE_OK);
        COBBLE_ASSERT(sink.counts.counted == counted && sink.counts.repeated == counted);
        if (sink.ledger.moved.size) read_after_other_files(&sink, &options, input);
    }
    COBBLE_ASSERT(cobble_is_utf8(cobble_buffer_slice(&sink.bad_events)));
    cobble_ledger_free(&sink.ledger);
    cobble_buffer_free(&sink.bad_events);
}

static void read_as_a_message(struct cobble_event_form *form, struct cobble_slice message) {
    static const struct cobble_file_format json = {.is_message = true};
    struct cobble_buffer room = {0};
    struct cobble_text_row row;
    struct cobble_event event;
    COBBLE_ASSERT(cobble_row_of_line(message, &room, &row, &err) == COBBLE_OK);
    if (!cobble_event_read(form, &json, &row, NOW, &event, &err) && event.entity.size)
        check_event(NULL, &event, &err);
    cobble_buffer_free(&room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct cobble_arena arena;
    struct cobble_event_form form;
    if (!features.count)
        COBBLE_ASSERT(!cobble_definitions_parse(cobble_text(definitions), &arena, &features, &err));
    COBBLE_ASSERT(cobble_event_form_init(&form, &features, false, &err) == COBBLE_OK);
    read_as_a_message(&form, (struct cobble_slice){data, size});

    /* Behind a byte-order mark, so that no input is taken for zstd with a 2 GiB window. */
    int fd = memfd_create("events", 0);
    COBBLE_ASSERT(write(fd, "\xef\xbb\xbf", 3) == 3 && write(fd, data, size) == (ssize_t)size);
    struct cobble_path path = cobble_path("/dev/fd/%d", fd);
    read_twice(&form, path.text, COBBLE_INPUT_CSV, (struct cobble_slice){data, size});
    read_twice(&form, path.text, COBBLE_INPUT_JSONL, (struct cobble_slice){data, size});
    close(fd);
    cobble_event_form_free(&form);
    return 0;
}
