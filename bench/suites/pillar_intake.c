/* How fast Pillar takes pages in, beside PostgreSQL storing the same lines unread. */
#include "bench/harness/measure.h"
#include "bench/harness/must.h"
#include "bench/pillar/pipeline.h"
#include "bench/suites/suites.h"

#define PLAIN_TABLE "plain_lines"

static const struct input {
    uint32_t passages;
    enum spelling spelling;
    enum entrance entrance;
} inputs[] = {
    {PAGE_PASSAGES, AS_NUMBERS, BY_COMMAND}, {SMALL_PAGE_PASSAGES, AS_NUMBERS, BY_COMMAND},
    {PAGE_PASSAGES, AS_BASE64, BY_COMMAND},  {SMALL_PAGE_PASSAGES, AS_BASE64, BY_COMMAND},
    {PAGE_PASSAGES, AS_BASE64, BY_SQL},
};

enum span { COPIED, DURABLE, APPLIED, SPAN_COUNT };

struct trials {
    struct pipeline pipeline;
    const struct input *input;
    double us[SPAN_COUNT][MAX_ROUNDS];
};

static void time_copy(struct trials *trials, size_t round, const struct crawl *crawl) {
    double started = pipeline_start_trial(&trials->pipeline);
    database_copy_lines(trials->pipeline.database, PLAIN_TABLE, crawl);
    trials->us[COPIED][round] = now_us() - started;
}

static void time_put(struct trials *trials, size_t round, const struct crawl *crawl) {
    double started = pipeline_start_trial(&trials->pipeline);
    pipeline_put(&trials->pipeline, trials->input->entrance, crawl);
    trials->us[DURABLE][round] = now_us() - started;
    pipeline_await_applied(&trials->pipeline);
    trials->us[APPLIED][round] = now_us() - started;
}

static void add_row(struct trials *trials, size_t rounds, uint32_t pages, double bytes,
                    struct table *table) {
    const struct input *input = trials->input;
    double copied = median(trials->us[COPIED], rounds);
    double durable = median(trials->us[DURABLE], rounds);
    double applied = median(trials->us[APPLIED], rounds);
    table_row(table, "%s|%s|%.0f|%.0f|%.0f|%.0f|%.0f|%.0f|%.0f|%.2f|%.2f",
              entrance_names[input->entrance], input->spelling == AS_BASE64 ? "base64" : "numbers",
              (double)stored_page_bytes(input->passages) / 1e3, bytes / pages / 1e3, bytes / copied,
              bytes / durable, bytes / applied, pages * 1e6 / copied, pages * 1e6 / applied,
              copied / durable, copied / applied);
}

static void compare(struct cluster *cluster, const struct input *input, struct table *table) {
    size_t rounds = cluster->settings->rounds, bytes = 0;
    uint32_t pages = pages_in_trial(cluster->settings, input->passages);
    struct trials trials = {pipeline_open(cluster, "pages"), input};
    PGconn *database = trials.pipeline.database;
    database_run(database, "CREATE TABLE " PLAIN_TABLE " (line text); "
                           "ALTER TABLE " PLAIN_TABLE " ALTER line SET STORAGE EXTERNAL");

    for (uint32_t round = 0; round < rounds; round++) {
        struct page_range range = {round * pages, pages, input->passages};
        struct crawl crawl = crawl_create(range, input->spelling);
        if (round % 2 == 0) time_copy(&trials, round, &crawl);
        time_put(&trials, round, &crawl);
        if (round % 2 == 1) time_copy(&trials, round, &crawl);
        bytes += crawl.text.size;
        crawl_destroy(&crawl);
    }

    if (database_number(database, "SELECT sum(octet_length(line) + 1) FROM " PLAIN_TABLE) != bytes)
        errx(EXIT_FAILURE, "COPY did not store the bytes that it was given");
    pipeline_check_count(&trials.pipeline, (uint32_t)rounds * pages);
    database_run(database, "DROP TABLE " PLAIN_TABLE);
    pipeline_close(&trials.pipeline);
    add_row(&trials, rounds, pages, (double)bytes / (double)rounds, table);
}

static void run_intake(const struct settings *settings, struct cluster *cluster,
                       struct table *table) {
    for (size_t i = 0; i < COBBLE_COUNT_OF(inputs); i++)
        if (inputs[i].passages == PAGE_PASSAGES || settings->small_pages_too)
            compare(cluster, &inputs[i], table);
}

const struct suite pillar_intake_suite = {
    .name = "pillar",
    .title = "Pillar's intake",
    .legend = "The same JSON Lines go into Pillar, and by binary `COPY` into one text column. MB "
              "are of JSON. A put is\n`durable` when it returns, and `applied` when one worker has "
              "queued its last export. The target for\nboth ratios is 0.5 or more.",
    .headings = "by|embeddings|stored KB|JSON KB|COPY MB/s|durable MB/s|applied MB/s|COPY pages/s|"
                "applied pages/s|durable / COPY|applied / COPY",
    .peers = PEER_CLUSTER,
    .run_once = run_intake,
};
