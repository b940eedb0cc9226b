/* The commands that make tables of features, and training sets. */
#include "cli/commands/commands.h"
#include "cli/files.h"
#include "cli/output.h"
#include "cli/process.h"
#include "ingest/features/definitions.h"
#include "ingest/features/history.h"
#include "ingest/features/kafka.h"

#include <stdlib.h>

struct tiling {
    struct cobble_tiler tiler;
    struct cobble_file rejects;
    struct cobble_kafka *kafka; /* If the events are a topic's. */
};

static bool is_topic(const char *operand) {
    return strncmp(operand, COBBLE_KAFKA_SCHEME, strlen(COBBLE_KAFKA_SCHEME)) == 0;
}

static bool is_stream(const char *operand) {
    return is_topic(operand) || cobble_path_is_pipe(operand);
}

/* The events are the operands from `first` on. */
static int open_tiling(struct cli_arguments *arguments, size_t first, bool create,
                       struct tiling *tiling, struct cobble_error *err) {
    struct cobble_input_options *input = &arguments->input;
    *tiling = (struct tiling){{arguments->load, arguments->features.period}};
    tiling->tiler.load.table = arguments->operands[1];
    input->paths = arguments->operands + first;
    input->path_count = arguments->operand_count - first;
    if (tiling->tiler.period.from >= tiling->tiler.period.until)
        cli_misuse("--from must be before --until");
    for (size_t i = 0; i < input->path_count; i++)
        if (is_topic(input->paths[i]) && input->path_count > 1)
            cli_misuse("a Kafka topic takes no files beside it");

    int rc = arguments->rejects ? cli_open_rejects(arguments, &tiling->rejects, err) : COBBLE_OK;
    if (arguments->rejects) tiling->tiler.rejects = &tiling->rejects;
    if (!rc && input->path_count && is_topic(*input->paths)) {
        tiling->tiler.load.log = &cobble_stderr_log;
        rc = cobble_kafka_open(*input->paths, arguments->features.kafka_settings,
                               &cobble_stderr_log, &tiling->kafka, err);
    }
    if (rc) return rc;
    return cobble_catalogue_open(&cobble_system_env, arguments->operands[0], create,
                                 &tiling->tiler.load.catalogue, err);
}

static void summarise(struct cobble_event_counts counts, const char *rejects) {
    cli_say("counted %s", cli_count(counts.counted, "event").text);
    if (counts.repeated)
        cli_say("skipped %s counted before", cli_count(counts.repeated, "event").text);
    if (counts.erased)
        cli_say("skipped %s of deleted entities", cli_count(counts.erased, "event").text);
    if (counts.outside)
        cli_say("skipped %s outside --from and --until", cli_count(counts.outside, "event").text);
    if (counts.bad)
        cli_say("set aside %s: see %s", cli_count(counts.bad, "bad event").text,
                rejects ? rejects : "above");
}

static int close_tiling(struct cli_arguments *arguments, struct tiling *tiling, int rc,
                        struct cobble_error *err) {
    struct cobble_tiler *tiler = &tiling->tiler;
    /* A stream that fails may have committed batches before. */
    if (rc ? tiler->counts.counted : arguments->input.path_count)
        summarise(tiler->counts, arguments->rejects);
    if (!rc) rc = cli_announce(&tiler->load, tiler->commit, err);
    cobble_kafka_close(tiling->kafka);
    cobble_catalogue_close(tiler->load.catalogue);
    cobble_file_close(&tiling->rejects);
    return rc;
}

static int run_define(struct cli_arguments *arguments, struct cobble_error *err) {
    if (arguments->operand_count > 3 && !arguments->load.replace)
        cli_misuse(
            "events are for --replace; `cobble features ingest` adds them to the table as it is");
    struct cobble_arena arena = {0};
    struct cobble_features features;
    struct tiling tiling = {0};
    int rc = cobble_definitions_read(arguments->operands[2], &arena, &features, err);
    if (!rc) rc = open_tiling(arguments, 3, true, &tiling, err);
    struct cobble_event_files files = cobble_event_files(&arguments->input, cli_progress());
    struct cobble_event_source *source = tiling.kafka ? cobble_kafka_whole(tiling.kafka)
                                         : arguments->input.path_count ? &files.source
                                                                       : NULL;
    if (!rc) rc = cobble_tiler_define(&tiling.tiler, &features, source, err);
    rc = close_tiling(arguments, &tiling, rc, err);
    cobble_arena_free(&arena);
    return rc;
}

const struct cli_command cli_features_define = {
    "features define", "STORE TABLE DEFINITIONS [EVENTS...]",
    "Make a table of features, or add features to one.\n"
    "Any other change needs --replace, which builds a new version from the EVENTS: files, or "
    "kafka://BROKERS/TOPIC.\v"
    "DEFINITIONS is a file such as:\n"
    "  {\"entity\": \"movie_id\", \"time\": \"timestamp\", \"features\": [\n"
    "    {\"name\": \"ratings\", \"aggregate\": \"count\", \"windows\": [\"1h\", \"7d\"]},\n"
    "    {\"name\": \"stars\", \"aggregate\": \"avg\", \"column\": \"rating\",\n"
    "     \"where\": {\"source\": \"app\"}, \"windows\": [\"30d\"]}]}\n\n"
    "Examples:\n"
    "  cobble features define store movies movies.json\n"
    "  cobble features define store movies changed.json --replace ratings.csv.zst",
    CLI_EVENTS | CLI_TILER | CLI_DEFINE | CLI_SHAPE | CLI_RESOURCES, run_define};

static int ingest(struct cli_arguments *arguments, struct tiling *tiling,
                  struct cobble_merge_task *merger, struct cobble_error *err) {
    const struct cobble_input_options *input = &arguments->input;
    struct cobble_tiler *tiler = &tiling->tiler;
    struct cobble_manifest manifest;
    const struct cobble_version *live;
    int rc = cobble_tiler_read(tiler, &manifest, &live, err);
    cobble_arena_free(&manifest.arena);
    if (rc) return rc;

    bool streams = input->path_count == 1 && is_stream(*input->paths);
    if (streams) {
        tiler->load.log = &cobble_stderr_log;
        tiler->load.resources.progress = NULL;
    }
    if ((rc = cobble_merge_task_start(merger, arguments->operands[0], &tiler->load, true, err)))
        return rc;

    cobble_gauge_set(COBBLE_HAS_STARTED, true);
    struct cobble_streaming streaming = {arguments->features.batch_age_ms, merger,
                                         cli_stop_signals};
    struct cobble_event_files files = cobble_event_files(input, cli_progress());
    if (tiling->kafka)
        return cobble_tile_kafka(tiler, tiling->kafka, arguments->features.once, &streaming, err);
    return streams ? cobble_tile_pipe(tiler, input, &streaming, err)
                   : cobble_tile_files(tiler, &files, err);
}

static int run_ingest(struct cli_arguments *arguments, struct cobble_error *err) {
    struct tiling tiling;
    struct cobble_merge_task merger = {0};
    int rc = open_tiling(arguments, 2, false, &tiling, err);
    if (!rc) rc = ingest(arguments, &tiling, &merger, err);
    cobble_merge_task_end(&merger);
    return close_tiling(arguments, &tiling, rc, err);
}

const struct cli_command cli_features_ingest = {
    "features ingest", "STORE TABLE FILE...",
    "Add events to a table of features, each once.\n"
    "Files are all or nothing, and are known by their content: sent again, only new rows count. A "
    "pipe or kafka://BROKERS/TOPIC is committed as it comes, and its bad events are set aside.\v"
    "Examples:\n"
    "  cobble features ingest store movies ratings.csv.zst --until 2026-03-01\n"
    "  cobble features ingest store movies kafka://broker:9092/ratings --from 2026-03-01\n"
    "  tail -F -n +1 events.jsonl | cobble features ingest store movies -",
    CLI_EVENTS | CLI_TILER | CLI_STREAM | CLI_RESOURCES | CLI_MONITOR, run_ingest};

static int run_history(struct cli_arguments *arguments, struct cobble_error *err) {
    const char *directory = getenv("TMPDIR");
    if (!arguments->features.rows) cli_misuse("--rows is missing");
    struct cobble_input_options rows = arguments->input;
    rows.paths = &arguments->features.rows;
    rows.path_count = 1;
    arguments->input.paths = arguments->operands + 1;
    arguments->input.path_count = arguments->operand_count - 1;
    for (size_t i = 0; i < arguments->input.path_count; i++)
        if (strcmp(arguments->input.paths[i], "-") == 0 && strcmp(*rows.paths, "-") == 0)
            cli_misuse("the events and --rows cannot both be standard input");
    if (cobble_format_by_name(*rows.paths))
        rows.format = COBBLE_INPUT_BY_NAME; /* --format is for the events. */

    struct cobble_arena arena = {0};
    struct cobble_features features;
    struct cobble_file rejects = {0};
    struct cobble_history history = {&features,
                                     &arguments->input,
                                     &rows,
                                     arguments->rejects ? &rejects : NULL,
                                     arguments->load.force,
                                     arguments->load.resources,
                                     directory && *directory ? directory : "/var/tmp",
                                     cli_print,
                                     cli_notes()};
    int rc = cobble_definitions_read(arguments->operands[0], &arena, &features, err);
    if (!rc && arguments->rejects) rc = cli_open_rejects(arguments, &rejects, err);
    if (!rc && !(rc = cobble_history_run(&history, err))) {
        summarise(history.counts, arguments->rejects);
        cli_say("answered %s; the entities of %s had never been seen by then",
                cli_count(history.row_count, "row").text,
                cli_count(history.unseen_count, NULL).text);
    }
    cobble_file_close(&rejects);
    cobble_arena_free(&arena);
    return rc;
}

const struct cli_command cli_features_history = {
    "features history", "DEFINITIONS EVENTS...",
    "Make a training set: each row's features as they were at its time.\n"
    "A row sees only events before it. It needs no store, and spills to TMPDIR what does not fit "
    "in --memory.\v"
    "Example:\n"
    "  cobble features history movies.json ratings.csv.zst --rows labels.csv",
    CLI_EVENTS | CLI_HISTORY | CLI_RESOURCES, run_history};
