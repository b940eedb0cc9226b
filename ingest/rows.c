#include "ingest/rows.h"

#include "base/thread.h"
#include "format/entity.h"

/* So many bad rows and no good one is a wrong option or a wrong file, not some bad data. */
enum { ALL_BAD_LIMIT = 10 };

/* Threads take chunks in turn, parse them side by side, and retire them in the order taken. So
 * the error reported, and the order of the rejects, are those of reading the files from the top. */
struct pouring {
    struct cobble_file_rows *files;
    struct cobble_sorter *sorter;
    struct cobble_parser *parsers[COBBLE_MAX_THREADS];

    pthread_mutex_t input_mutex;
    uint64_t taken;
    bool ended;

    pthread_mutex_t retire_mutex;
    pthread_cond_t chunk_retired;
    uint64_t retired;
    bool any_good;
    struct cobble_error first_error;
};

struct lane_sink {
    struct cobble_row_sink sink;
    struct cobble_sorter *sorter;
    size_t lane;
    uint64_t chunk;
    bool any_good;
    struct pouring *pouring;
    struct cobble_models models; /* As they were when this lane last looked. */
};

static int add_row(struct cobble_row_sink *sink, const struct cobble_row *row,
                   struct cobble_error *err) {
    struct lane_sink *to = COBBLE_CONTAINER_OF(sink, struct lane_sink, sink);
    to->any_good = true;
    return cobble_sorter_add(to->sorter, to->lane, to->chunk, row, err);
}

/* Returns with the lock, once every earlier chunk has been retired. */
static void await_turn(struct pouring *pouring, uint64_t chunk) {
    pthread_mutex_lock(&pouring->retire_mutex);
    while (pouring->retired != chunk)
        pthread_cond_wait(&pouring->chunk_retired, &pouring->retire_mutex);
}

/* A model has the dimension of the first row that has it, whichever thread gets there first. */
static int vet_models(struct cobble_row_sink *sink, const struct cobble_row *row,
                      struct cobble_error *err) {
    struct lane_sink *to = COBBLE_CONTAINER_OF(sink, struct lane_sink, sink);
    if (!row->page || cobble_models_cover(&to->models, row->page)) return COBBLE_OK;
    const struct cobble_output *output = cobble_sorter_output(to->sorter);
    struct cobble_models all =
        output->table_models ? *output->table_models : (struct cobble_models){0};
    await_turn(to->pouring, to->chunk);
    int rc = cobble_models_join(&all, output->models, err);
    if (!rc) rc = cobble_models_admit(&all, row->page, err);
    if (!rc) rc = cobble_models_admit(output->models, row->page, err);
    to->models = *output->models;
    pthread_mutex_unlock(&to->pouring->retire_mutex);
    return rc;
}

static void report_reading(const struct pouring *pouring) {
    struct cobble_progress *progress = cobble_sorter_output(pouring->sorter)->resources.progress;
    uint64_t done, total;
    cobble_input_progress(pouring->files->input, &done, &total);
    if (progress) progress->report(progress, "reading", done, total);
}

/* Returns false at the end of the input. A chunk that could not be read still has its turn. */
static bool take_chunk(struct pouring *pouring, struct lane_sink *to, struct cobble_error *err) {
    pthread_mutex_lock(&pouring->input_mutex);
    bool ended = pouring->ended;
    int rc = ended ? COBBLE_OK : cobble_parser_fill(pouring->parsers[to->lane], &ended, err);
    if (!rc) err->code = COBBLE_OK;
    pouring->ended = ended || rc;
    if (rc || !ended) to->chunk = pouring->taken++;
    report_reading(pouring);
    pthread_mutex_unlock(&pouring->input_mutex);
    return rc || !ended;
}

int cobble_file_rows_save_rejects(struct cobble_file_rows *files, struct cobble_row_sink *sink,
                                  struct cobble_error *err) {
    if (!sink->rejected) return COBBLE_OK;
    if (sink->rejects->failed) return cobble_fail_memory(err);
    files->rejected += sink->rejected;
    int rc = files->rejects->fs->append(files->rejects, cobble_buffer_slice(sink->rejects), err);
    cobble_buffer_free(sink->rejects);
    sink->rejected = 0;
    return rc;
}

/* Returns false once any chunk up to this one has failed. */
static bool retire_chunk(struct pouring *pouring, struct lane_sink *to, int rc,
                         struct cobble_error *err) {
    await_turn(pouring, to->chunk);
    if (!pouring->first_error.code &&
        (rc || cobble_file_rows_save_rejects(pouring->files, &to->sink, err)))
        pouring->first_error = *err;
    bool healthy = !pouring->first_error.code;
    pouring->any_good |= to->any_good;
    pouring->retired++;
    pthread_cond_broadcast(&pouring->chunk_retired);
    pthread_mutex_unlock(&pouring->retire_mutex);
    return healthy;
}

static int fill_lane(void *context, size_t lane, struct cobble_error *err) {
    struct pouring *pouring = context;
    struct cobble_buffer rejects = {0};
    struct lane_sink to = {{add_row, pouring->files->rejects ? &rejects : NULL, .vet = vet_models},
                           pouring->sorter,
                           lane,
                           .pouring = pouring};
    while (!cobble_sorter_is_full(pouring->sorter, lane) && take_chunk(pouring, &to, err)) {
        int rc =
            err->code ? (int)err->code : cobble_parser_run(pouring->parsers[lane], &to.sink, err);
        if (!retire_chunk(pouring, &to, rc, err)) break;
    }
    cobble_buffer_free(&rejects);
    return COBBLE_OK;
}

static int expect_kind(const struct cobble_file_rows *files, const struct cobble_output *output,
                       struct cobble_error *err) {
    struct cobble_page_options options = {files->model, output->precision};
    if (output->kind == COBBLE_KIND_PAGES)
        return cobble_input_expect_pages(files->input, options, err);
    if (output->kind == COBBLE_KIND_TILES)
        return cobble_fail(err, COBBLE_INVALID,
                           "the table holds features; `cobble features ingest` adds events to it");
    if (!files->model && !output->precision) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID, "--model and --precision are for --kind pages");
}

static int pour_files(struct cobble_rows *rows, struct cobble_sorter *sorter,
                      struct cobble_error *err) {
    struct pouring pouring = {
        .files = COBBLE_CONTAINER_OF(rows, struct cobble_file_rows, rows),
        .sorter = sorter,
        .input_mutex = PTHREAD_MUTEX_INITIALIZER,
        .retire_mutex = PTHREAD_MUTEX_INITIALIZER,
        .chunk_retired = PTHREAD_COND_INITIALIZER,
    };
    size_t lanes = cobble_resources_threads(&cobble_sorter_output(sorter)->resources);
    int rc = expect_kind(pouring.files, cobble_sorter_output(sorter), err);
    for (size_t i = 0; !rc && i < lanes; i++)
        rc = cobble_parser_open(pouring.files->input, &pouring.parsers[i], err);

    while (!rc && !pouring.ended) {
        rc = cobble_parallel(lanes, fill_lane, &pouring, err);
        if (!rc && pouring.first_error.code) rc = cobble_fail_with(err, &pouring.first_error);
        if (!rc && !pouring.ended) rc = cobble_sorter_spill(sorter, err);
    }
    for (size_t i = 0; i < lanes; i++) cobble_parser_close(pouring.parsers[i]);
    return rc ? rc : cobble_file_rows_judge(pouring.files, pouring.any_good, err);
}

int cobble_file_rows_judge(const struct cobble_file_rows *files, bool any_good,
                           struct cobble_error *err) {
    if (any_good || files->rejected < ALL_BAD_LIMIT) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID, "every row is bad; \"%s\" says why",
                       files->rejects->path);
}

static int review_files(const struct cobble_rows *rows, struct cobble_sort_counts counts,
                        struct cobble_error *err) {
    const struct cobble_file_rows *files = COBBLE_CONTAINER_OF(rows, struct cobble_file_rows, rows);
    return cobble_input_check_duplicates(files->input, counts.superseded, err);
}

struct cobble_file_rows cobble_file_rows(struct cobble_input *input, struct cobble_file *rejects) {
    return (struct cobble_file_rows){{pour_files, .review = review_files}, input, rejects};
}

static bool is_wrapping(char c) {
    return c == ' ' || c == '\t' || c == '"';
}

int cobble_delete_rows_next(struct cobble_delete_rows *deletes, struct cobble_slice *key,
                            bool *ended, struct cobble_error *err) {
    int rc = cobble_key_list_next(deletes->keys, key, ended, err);
    if (rc || *ended) return rc;
    const char *text = key->data;
    deletes->suspicious += is_wrapping(text[0]) || is_wrapping(text[key->size - 1]);
    return COBBLE_OK;
}

static int pour_deletes(struct cobble_rows *rows, struct cobble_sorter *sorter,
                        struct cobble_error *err) {
    struct cobble_delete_rows *deletes = COBBLE_CONTAINER_OF(rows, struct cobble_delete_rows, rows);
    for (;;) {
        struct cobble_row row = {.deleted = true};
        bool ended;
        int rc = cobble_delete_rows_next(deletes, &row.key, &ended, err);
        if (rc || ended) return rc;
        if (!cobble_entity_is_well_formed(cobble_sorter_output(sorter)->entity_columns, row.key))
            return cobble_fail(err, COBBLE_INVALID, "%.*s is no entity: " COBBLE_ENTITY_RULE,
                               (int)cobble_min(row.key.size, 200), (const char *)row.key.data);
        if ((rc = cobble_sorter_append(sorter, &row, err))) return rc;
    }
}

struct cobble_delete_rows cobble_delete_rows(struct cobble_key_list *keys) {
    return (struct cobble_delete_rows){{pour_deletes}, keys};
}
