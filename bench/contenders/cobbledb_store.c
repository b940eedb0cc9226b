#include "bench/contenders/cobbledb_store.h"

#include "bench/harness/must.h"
#include "bench/harness/page_lines.h"
#include "bench/harness/random.h"

#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <resolv.h>
#include <stdio.h>
#include <unistd.h>

#define PORT_MARKER "cobble://127.0.0.1:"
#define COMMIT_MARKER "{\"commit\":"

const char *cobble_program(void) {
    static char path[PATH_MAX];
    char self[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        err(EXIT_FAILURE, "could not find this program's directory");
    snprintf(path, sizeof path, "%s/cobble", dirname(self));
    return path;
}

/* Frees `output`. */
static uint64_t number_after(const char *marker, char *output) {
    const char *found = strstr(output, marker);
    if (!found) errx(EXIT_FAILURE, "cobble never said %s\n%s", marker, output);
    uint64_t number = strtoull(found + strlen(marker), NULL, 10);
    free(output);
    return number;
}

uint16_t cobble_await_port(const struct child *server) {
    return (uint16_t)number_after(PORT_MARKER, child_await_line(server, PORT_MARKER));
}

uint64_t cobble_await_commit(const struct child *loader) {
    return number_after(COMMIT_MARKER, child_await_line(loader, COMMIT_MARKER));
}

/* Closes `file`. Returns whether all was written. `order` is optional. */
static bool write_json_lines(const struct dataset *data, uint32_t first, uint32_t count,
                             const uint32_t *order, FILE *file) {
    if (!file) return false;
    size_t capacity = (data->value_size + 2) / 3 * 4 + 1;
    char *base64 = must_allocate(capacity);
    bool written = true;
    for (uint32_t i = first; written && i < first + count; i++) {
        uint32_t number = order ? order[i] : i;
        char key[KEY_SIZE];
        dataset_key(number, key);
        struct cobble_slice value = dataset_value(data, number);
        written = b64_ntop(value.data, value.size, base64, capacity) >= 0 &&
                  fprintf(file, "{\"key\":\"%.*s\",\"value_base64\":\"%s\"}\n", KEY_SIZE, key,
                          base64) > 0;
    }
    free(base64);
    return fclose(file) == 0 && written;
}

bool store_write_records(const struct dataset *data, FILE *file) {
    return write_json_lines(data, 0, data->count, NULL, file);
}

static bool write_pages(const struct dataset *data, FILE *file) {
    return write_page_lines((struct page_range){0, data->count, PAGE_PASSAGES}, AS_BASE64, file);
}

/* Runs a load on what `write_input` writes, which also closes its file. Returns the commit. */
static uint64_t load_from_pipe(const struct settings *settings, const char *const *argv,
                               const struct dataset *data,
                               bool (*write_input)(const struct dataset *data, FILE *file)) {
    FILE *input;
    struct child loader = child_start_piped(argv, &settings->all_cpus, &input);
    bool written = write_input(data, input);
    char *output = child_finish(&loader); /* If it gave up, its reason is the better one. */
    if (!written) errx(EXIT_FAILURE, "could not give cobble load all its input");
    return number_after(COMMIT_MARKER, output);
}

uint64_t store_replace(const struct settings *settings, const struct store *store,
                       const struct dataset *data) {
    const char *argv[] = {cobble_program(),
                          "load",
                          store->path,
                          STORE_TABLE,
                          "-",
                          "--replace",
                          "--compress",
                          data->compressed ? "zstd" : "none",
                          NULL};
    return load_from_pipe(settings, argv, data, store_write_records);
}

struct store store_of(const struct dataset *data) {
    struct store store;
    snprintf(store.path, sizeof store.path, "%s/cobbledb", data->directory);
    return store;
}

void store_load_pages(const struct settings *settings, const struct dataset *data,
                      const struct page_form *form) {
    struct store store = store_of(data);
    const char *argv[] = {cobble_program(),  "load",  store.path,    STORE_TABLE,     "-",
                          "--kind",          "pages", "--precision", form->precision, "--compress",
                          form->compression, NULL};
    load_from_pipe(settings, argv, data, write_pages);
}

struct store store_prepare(const struct settings *settings, const struct dataset *data) {
    struct store store = store_of(data);
    if (access(store.path, F_OK) != 0) store_replace(settings, &store, data);
    return store;
}

void store_write_input(const struct dataset *data, uint32_t first, uint32_t count,
                       const char *path) {
    if (!write_json_lines(data, first, count, NULL, fopen(path, "we")))
        err(EXIT_FAILURE, "could not write %s", path);
}

void store_write_shuffled_input(const struct dataset *data, const char *path) {
    uint32_t *order = must_allocate(data->count * sizeof *order);
    uint64_t random = 0;
    for (uint32_t i = 0; i < data->count; i++) {
        size_t other = next_random(&random) % (i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    if (!write_json_lines(data, 0, data->count, order, fopen(path, "we")))
        err(EXIT_FAILURE, "could not write %s", path);
    free(order);
}

struct child store_start_load(const struct settings *settings, const struct store *store,
                              const char *table, const char *input_path) {
    const char *argv[] = {cobble_program(), "load", store->path, table, input_path, NULL};
    return child_start(argv, &settings->all_cpus);
}

struct child store_serve(const struct settings *settings, const struct store *store,
                         size_t cache_bytes) {
    char cache[32];
    snprintf(cache, sizeof cache, "%zu", cache_bytes);
    const char *argv[] = {cobble_program(), "serve", store->path, "--listen", "127.0.0.1:0",
                          "--cache",        cache,   "--threads", "1",        NULL};
    return child_start(argv, &settings->server_cpu);
}

struct store_status store_status(const struct settings *settings, const struct store *store) {
    const char *argv[] = {cobble_program(), "status", store->path, "--json", NULL};
    struct child child = child_start(argv, &settings->all_cpus);
    char *output = child_finish(&child);

    struct store_status total = {0};
    for (char *rest = output, *line; (line = strsep(&rest, "\n"));) {
        if (line[0] != '{') continue; /* Its stderr is mixed in. */
        struct store_status table;
        json_t *json = json_loads(line, 0, NULL);
        if (json_unpack(json, "{s:F,s:F}", "keys", &table.keys, "index_bytes", &table.index_bytes))
            errx(EXIT_FAILURE, "cobble status gave no keys and index_bytes in: %s", line);
        json_decref(json);
        total.keys += table.keys;
        total.index_bytes += table.index_bytes;
    }
    free(output);
    return total;
}
