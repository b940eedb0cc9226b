/* The commands that move pages through Pillar. Their first operand is PILLAR. */
#include "base/thread.h"
#include "cli/commands/commands.h"
#include "cli/files.h"
#include "cli/output.h"
#include "cli/process.h"
#include "ingest/pillar/put.h"
#include "ingest/pillar/reprocess.h"
#include "ingest/pillar/settle.h"
#include "ingest/pillar/worker.h"

#include <inttypes.h>
#include <signal.h>

enum { RETRY_MS = 500 };

int cli_open_pillar(struct cli_arguments *arguments, bool until_stopped,
                    struct cobble_pillar **pillar, struct cobble_error *err) {
    int stop_fd = -1;
    *pillar = &arguments->opened_pillar;
    if (until_stopped && cli_stop_signals(&stop_fd, err)) return cobble_failure(err);

    bool waits = until_stopped && !arguments->pillar.once;
    for (struct cobble_error last = {0};;) {
        int rc =
            cobble_pillar_open(*pillar, &cobble_system_env, arguments->operands[0], stop_fd, err);
        if (rc && (rc != COBBLE_UNAVAILABLE || !waits)) return rc;
        cobble_log_outcome(&cobble_stderr_log, "opening Pillar", rc, err, &last);
        if (!rc) return COBBLE_OK;
        cobble_pillar_close(*pillar);
        if (cobble_wait_readable(stop_fd, RETRY_MS)) exit(EXIT_SUCCESS);
    }
}

static int run_init(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_pillar *pillar;
    int rc = cobble_pillar_init(&cobble_system_env, arguments->operands[0],
                                &arguments->pillar.shape, err);
    if (rc || (rc = cli_open_pillar(arguments, false, &pillar, err))) return rc;
    return cli_print_json(json_pack("{ss si si}", "pillar", cobble_id_text(pillar->id).text,
                                    "shards", (int)pillar->shard_count, "databases",
                                    (int)pillar->database_count),
                          err);
}

const struct cli_command cli_pillar_init = {
    "pillar init", "PILLAR",
    "Make a Pillar, the durable store of pages.\n"
    "PILLAR is the postgresql:// URL of its home database, which may be a cluster's too. It is "
    "safe to repeat.\v"
    "Example:\n"
    "  cobble pillar init postgresql://db1/pages --shards 64 --database postgresql://db2/pages",
    CLI_PILLAR_INIT, run_init};

static int print_queued(uint64_t count, struct cobble_error *err) {
    return cli_print_json(json_pack("{sI}", "queued", (json_int_t)count), err);
}

static int run_put(struct cli_arguments *arguments, struct cobble_error *err) {
    const struct cli_pillar_arguments *given = &arguments->pillar;
    struct cobble_put put = {
        given->part,           given->chunker ? given->chunker : COBBLE_DEFAULT_CHUNKER,
        given->is_new_chunker, cli_progress(),
        cli_notes(),           given->is_stream,
        print_queued};
    struct cobble_pillar *pillar;
    struct cli_files files;
    int rc = cli_files_open(arguments, 1, &files, err);
    if (!rc) rc = cli_open_pillar(arguments, false, &pillar, err);
    if (!rc) rc = cobble_pillar_put(pillar, &put, &files.source, err);
    if (!rc) {
        cli_say("queued %s, with %s", cli_count(put.queued, "row").text,
                cli_count(put.deletes, "takedown").text);
        cli_summarise_rejects(&files);
    }
    cli_files_close(&files);
    if (!rc || !put.queued) return rc;
    return cobble_wrap(err, "stopped after queueing %s", cli_count(put.queued, "row").text);
}

const struct cli_command cli_pillar_put = {
    "pillar put", "PILLAR FILE...",
    "Queue pages, or parts of pages, all or nothing.\n"
    "It reads what `cobble load --kind pages` reads. Of two crawls of a page, that with the later "
    "\"crawled_at\" wins; a row without one is the newest so far.\v"
    "Examples:\n"
    "  cobble pillar put $PILLAR crawl.jsonl.zst --model mini\n"
    "  cobble pillar put $PILLAR ranks.jsonl --part metadata\n"
    "  crawler | cobble pillar put $PILLAR - --stream --rejects bad.jsonl",
    CLI_INPUT | CLI_PUT, run_put};

static int run_delete(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_key_list *keys = NULL;
    struct cobble_pillar *pillar;
    uint64_t queued;
    arguments->keys.keys = arguments->operands + 1;
    arguments->keys.key_count = arguments->operand_count - 1;

    int rc = cobble_key_list_open(&arguments->keys, &keys, err);
    struct cobble_delete_rows deletes = cobble_delete_rows(keys);
    if (!rc) rc = cli_open_pillar(arguments, false, &pillar, err);
    if (!rc) rc = cobble_pillar_delete(pillar, &deletes, &queued, err);
    if (!rc) cli_warn_of_suspicious_keys(&deletes);
    cobble_key_list_close(keys);
    return rc ? rc : print_queued(queued, err);
}

const struct cli_command cli_pillar_delete = {
    "pillar delete", "PILLAR [KEY...]",
    "Take pages down, from Pillar and from every destination.\n"
    "Each KEY is a page's URL. An older crawl that arrives later does not bring it back.\v"
    "Example:\n"
    "  cobble pillar delete $PILLAR https://example.com/gone",
    CLI_KEYS, run_delete};

static int run_worker(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_pillar *pillar;
    bool once = arguments->pillar.once;
    int rc = cli_open_pillar(arguments, !once, &pillar, err);
    if (!rc && !once) cobble_log(&cobble_stderr_log, "working on %zu shards", pillar->shard_count);
    return rc ? rc : cobble_pillar_run(pillar, once, &cobble_stderr_log, err);
}

const struct cli_command cli_pillar_run = {
    "pillar run", "PILLAR",
    "Run a worker, which applies input and queues exports.\n"
    "It also ages pages out of subsets and follows changed definitions. Any number may run.\v"
    "Example:\n"
    "  cobble pillar run $PILLAR &",
    CLI_RUN | CLI_MONITOR, run_worker};

static int run_wait(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_pillar *pillar;
    int rc = cli_open_pillar(arguments, false, &pillar, err);
    return rc ? rc : cobble_pillar_settle(pillar, arguments->pillar.timeout_ms, cli_notes(), err);
}

const struct cli_command cli_pillar_wait = {
    "pillar wait", "PILLAR",
    "Wait until all that is queued or defined can be read from the tables.\v"
    "Example:\n"
    "  cobble pillar put $PILLAR crawl.jsonl && cobble pillar wait $PILLAR",
    CLI_WAIT, run_wait};

static int run_reprocess(struct cli_arguments *arguments, struct cobble_error *err) {
    const struct cli_pillar_arguments *given = &arguments->pillar;
    struct cobble_reprocess reprocess = {arguments->operands + 1,
                                         given->model ? given->model : COBBLE_DEFAULT_MODEL,
                                         given->chunker ? given->chunker : COBBLE_DEFAULT_CHUNKER,
                                         given->from,
                                         cobble_max(given->jobs, 1),
                                         cli_notes()};
    if (given->from ? strcmp(given->from, reprocess.chunker) == 0 : !given->model)
        cli_misuse("give --model NAME to embed, or --from OLD --chunker NEW to cut passages anew");

    signal(SIGPIPE, SIG_IGN);
    int rc = cobble_pillar_reprocess(&cobble_system_env, arguments->operands[0], &reprocess, err);
    uint64_t done = reprocess.done, failed = reprocess.failed,
             left = reprocess.shards_left_to_others;
    if (rc && done)
        return cobble_wrap(err, "stopped after %s, which a second run will skip",
                           cli_count(done, "page").text);
    if (!rc && left) cli_say("another reprocess is doing %s", cli_count(left, "shard").text);
    if (!rc)
        rc = cli_print_json(
            json_pack("{sI sI}", "queued", (json_int_t)done, "failed", (json_int_t)failed), err);
    if (rc || !failed) return rc;
    return cobble_fail(err, COBBLE_INVALID, "%s got no good answer; a second run tries only those",
                       cli_count(failed, "page").text);
}

const struct cli_command cli_pillar_reprocess = {
    "pillar reprocess", "PILLAR PROGRAM...",
    "Make new embeddings or passages of the stored pages.\n"
    "The program reads a page on each line of its input, and prints that page with the new ones. "
    "It gets only the pages that lack them, so running this again resumes it.\v"
    "Examples:\n"
    "  cobble pillar reprocess $PILLAR --model large --jobs 4 -- ./embed --large\n"
    "  cobble pillar reprocess $PILLAR --from default --chunker short -- ./cut",
    CLI_REPROCESS, run_reprocess};

static int run_export(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_export *export = &arguments->pillar.export;
    struct cobble_pillar *pillar;
    export->destination = arguments->operands[1];
    export->log = cli_notes();
    export->print = cli_print;
    int rc = cli_open_pillar(arguments, false, &pillar, err);
    return rc ? rc : cobble_pillar_export(pillar, export, err);
}

const struct cli_command cli_pillar_export = {
    "pillar export", "PILLAR DESTINATION",
    "Print the changes that a search index has yet to take.\n"
    "A line is a page or {\"url\":U,\"delete\":true}; the last is {\"cursor\":C,\"more\":B}. They "
    "are printed again until that cursor is given to --after.\v"
    "Example:\n"
    "  cobble pillar export $PILLAR search --after \"$cursor\"",
    CLI_EXPORT, run_export};

static int run_lorry(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_lorry_options *options = &arguments->pillar.lorry;
    struct cobble_load *load = &arguments->load;
    options->store = arguments->operands[1];
    load->table = arguments->operands[2];
    options->once = arguments->pillar.once;
    if (!options->destination) options->destination = load->table;
    if (!options->once) {
        load->log = &cobble_stderr_log;
        load->resources.progress = NULL;
    }

    struct cobble_pillar *pillar;
    uint64_t commit;
    int rc = cli_open_pillar(arguments, true, &pillar, err);
    if (!rc) rc = cobble_lorry_run(pillar, options, *load, &commit, err);
    return rc || !options->once ? rc : cli_print_commit(commit, err);
}

const struct cli_command cli_lorry = {
    "lorry", "PILLAR STORE TABLE",
    "Deliver one of Pillar's destinations to a table.\n"
    "Creates the store and the table. It keeps no state, and any number may run.\v"
    "Examples:\n"
    "  cobble lorry $PILLAR store pages &\n"
    "  cobble lorry $PILLAR store pages --rebuild",
    CLI_LORRY | CLI_COMPRESS | CLI_SHAPE | CLI_RESOURCES | CLI_MONITOR, run_lorry};
