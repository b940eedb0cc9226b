#include "ingest/features/feeding.h"

#include "base/metrics.h"
#include "base/thread.h"

enum { MOST_CHUNKS = 64, LOOK_UP_MS = 50, RETRY_MS = 1000 };

static int pour_files(struct cobble_event_source *source, struct cobble_event_sink *sink,
                      uint64_t version, struct cobble_error *err) {
    (void)version;
    const struct cobble_event_files *files =
        COBBLE_CONTAINER_OF(source, struct cobble_event_files, source);
    return cobble_events_take_files(sink, files->options, files->progress, err);
}

struct cobble_event_files cobble_event_files(const struct cobble_input_options *options,
                                             struct cobble_progress *progress) {
    return (struct cobble_event_files){{pour_files}, options, progress};
}

int cobble_tile_files(struct cobble_tiler *tiler, struct cobble_event_files *files,
                      struct cobble_error *err) {
    bool can_be_read_again = true;
    for (size_t i = 0; i < files->options->path_count; i++)
        can_be_read_again &= strcmp(files->options->paths[i], "-") != 0 &&
                             !cobble_path_is_pipe(files->options->paths[i]);
    for (;;) {
        int rc = cobble_tiler_batch(tiler, &files->source, err);
        if (rc != COBBLE_CONFLICT || !can_be_read_again) return rc;
        cobble_log(tiler->load.log, "starting again: %s", err->message);
    }
}

/* A batch's rows are kept as text until it is committed, so that it can be done again after a
 * conflict or an outage, even for other definitions. */
struct piping {
    struct cobble_event_source source;
    struct cobble_chunker chunker;
    struct cobble_chunk chunks[MOST_CHUNKS];
    size_t chunk_count;
    bool ended;
    int stop_fd;

    struct cobble_recognition committed, reached;
    uint64_t committed_version, reached_version;
};

static int pour_pipe(struct cobble_event_source *source, struct cobble_event_sink *sink,
                     uint64_t version, struct cobble_error *err) {
    struct piping *piping = COBBLE_CONTAINER_OF(source, struct piping, source);
    struct cobble_recognition *file = &piping->reached;
    *file = piping->committed;
    piping->reached_version = version;
    if (version != piping->committed_version) cobble_recognition_change_version(file);

    int rc = cobble_chunker_want(&piping->chunker, sink->form->wanted, err);
    for (size_t i = 0; !rc && i < piping->chunk_count; i++)
        rc = cobble_events_take_chunk(sink, file, &piping->chunks[i], err);
    return rc ? rc : cobble_recognition_record(file, &sink->ledger, err);
}

static int gather(struct piping *piping, const struct cobble_streaming *streaming,
                  struct cobble_error *err) {
    uint64_t close_at = COBBLE_NEVER;
    uint64_t rows = 0;
    cobble_queue_note(0, 0);
    for (piping->chunk_count = 0; piping->chunk_count < MOST_CHUNKS && !piping->ended;) {
        uint64_t now = cobble_now(&cobble_system_env);
        if (now >= close_at || cobble_wait_readable(piping->stop_fd, 0)) break;
        struct cobble_chunk *chunk = &piping->chunks[piping->chunk_count];
        piping->chunker.deadline = now + LOOK_UP_MS * COBBLE_NS_PER_MS;
        int rc = cobble_chunker_next(&piping->chunker, chunk, &piping->ended, err);
        if (!rc && piping->stop_fd < 0) rc = streaming->catch_stop(&piping->stop_fd, err);
        if (rc) return rc;
        piping->ended = cobble_chunker_is_between_files(&piping->chunker);
        if (!chunk->row_count) continue;
        rows += chunk->row_count;
        cobble_queue_note(rows, cobble_queue_lag_ms());
        if (piping->chunk_count++ == 0) close_at = now + streaming->batch_age_ms * COBBLE_NS_PER_MS;
    }
    return COBBLE_OK;
}

/* A commit in doubt is safe to try again: if it was made, its rows are recognised. */
static int commit_gathered(struct cobble_tiler *tiler, struct piping *piping,
                           struct cobble_error *err) {
    struct cobble_error last = {0};
    for (;;) {
        int rc = cobble_tiler_batch(tiler, &piping->source, err);
        if (rc == COBBLE_CONFLICT) continue;
        bool may_pass = rc == COBBLE_UNAVAILABLE || rc == COBBLE_IO ||
                        (rc == COBBLE_IN_DOUBT && !tiler->load.force);
        if (rc && !may_pass) return rc;
        cobble_log_outcome(tiler->load.log, "committing events", rc, err, &last);
        if (!rc || cobble_wait_readable(piping->stop_fd, RETRY_MS)) return rc;
    }
}

static int follow(struct cobble_tiler *tiler, struct piping *piping,
                  const struct cobble_streaming *streaming, struct cobble_error *err) {
    while (!piping->ended && !cobble_wait_readable(piping->stop_fd, 0)) {
        struct cobble_error fault; /* What came before it still counts. */
        int faulted = gather(piping, streaming, &fault);
        int rc = piping->chunk_count ? commit_gathered(tiler, piping, err) : COBBLE_OK;
        if (rc || faulted) return rc ? rc : cobble_fail_with(err, &fault);
        if (!piping->chunk_count) continue;
        piping->committed = piping->reached;
        piping->committed_version = piping->reached_version;
        cobble_merge_task_wake(streaming->merger);
    }
    if (!piping->ended || !cobble_recognition_end(&piping->committed, err)) return COBBLE_OK;
    return cobble_wrap(err, "%s", piping->chunker.files->name);
}

int cobble_tile_pipe(struct cobble_tiler *tiler, const struct cobble_input_options *options,
                     const struct cobble_streaming *streaming, struct cobble_error *err) {
    struct piping piping = {
        {pour_pipe, .is_stream = true},
        .stop_fd = -1,
        .committed = {.mine.period = tiler->period, .force = tiler->load.force}};
    struct cobble_manifest manifest;
    const struct cobble_version *live;
    struct cobble_event_form form = {0}; /* Its columns show which line is the header. */
    int rc = cobble_tiler_read(tiler, &manifest, &live, err);
    if (!rc) rc = cobble_event_form_init(&form, &live->features, false, err);
    if (!rc) rc = cobble_chunker_open(&piping.chunker, options, form.wanted, err);
    if (!rc) rc = follow(tiler, &piping, streaming, err);

    for (size_t i = 0; i < MOST_CHUNKS; i++) cobble_chunk_free(&piping.chunks[i]);
    cobble_chunker_close(&piping.chunker);
    cobble_event_form_free(&form);
    cobble_arena_free(&manifest.arena);
    return rc;
}
