#include "cli/options/arguments.h"

#include "base/thread.h"
#include "cli/options/operands.h"
#include "cli/output.h"
#include "ops/local/local_cluster.h"

enum { MOST_OPTIONS = 48 }; /* Of one command. */

/* Each file in this folder numbers its options from a different start. */
enum option_key {
    KEY = 256,
    VALUE,
    FORMAT,
    DELIMITER,
    ENCODING,
    REJECTS,
    KIND,
    COMPRESS,
    REPLACE,
    FORCE,
    MEMORY,
    THREADS,
    PARTITIONS,
    KEYS,
    BASE64,
    MIN_COMMIT,
    TIMEOUT,
    CACHE,
    ROW_CACHE,
    JSON,
    EXACT,
    REPLICAS,
    ZONE,
    ADVERTISE,
    FETCH_RATE,
    SCRUB_RATE,
    STATE,
    NO_HEDGING,
    NODES,
    PORT,
    OBJECTS,
    LEASE,
    GRACE,
    LOST_AFTER,
    CANCEL,
    ADOPT,
    MODEL,
    PRECISION,
    ONLY,
    VECTOR,
    TOP,
    METRIC,
};

static const struct cli_option options[] = {
    {CLI_INPUT, KEY, "key", "FIELD",
     "The field or column that is the key; repeat it for a key of several"},
    {CLI_VALUES, VALUE, "value", "FIELD",
     "The field that is the value (default: the whole row, as JSON)"},
    {CLI_INPUT, FORMAT, "format", "FORMAT",
     "jsonl, csv, tsv, or dynamodb for its exports (default: by the file's name)"},
    {CLI_EVENTS, FORMAT, "format", "FORMAT", "jsonl, csv or tsv (default: by the file's name)"},
    {CLI_VALUES | CLI_EVENTS, DELIMITER, "delimiter", "CHAR",
     "CSV's separator, or \"tab\" (default: as in the header)"},
    {CLI_INPUT | CLI_EVENTS, ENCODING, "encoding", "NAME",
     "The files' encoding, such as utf-16 or cp1252 (default: utf-8)"},
    {CLI_INPUT | CLI_EVENTS, REJECTS, "rejects", "FILE",
     "Collect bad rows here instead of failing"},
    {CLI_VALUES | CLI_GATHER, KIND, "kind", "KIND",
     "bytes or pages (default: the table's, or bytes)"},
    {CLI_INPUT, MODEL, "model", "NAME",
     "The model of each passage's \"embedding\" (default: default)"},
    {CLI_VALUES | CLI_GATHER, PRECISION, "precision", "TYPE",
     "Store embeddings as f32, f16 or i8; a table remembers it (default: f32)"},
    {CLI_COMPRESS, COMPRESS, "compress", "HOW",
     "zstd or none; a table remembers it (default: none)"},
    {CLI_REPLACE, REPLACE, "replace", NULL, "Make a new version that holds only this data"},
    {CLI_REPLACE | CLI_LORRY, FORCE, "force", NULL, "Let the new version be empty"},
    {CLI_DEFINE, REPLACE, "replace", NULL,
     "Make a new version of these definitions, from the EVENTS"},
    {CLI_DEFINE, FORCE, "force", NULL,
     "Let the new version be empty, lack a column, or lack files that were ingested meanwhile"},
    {CLI_STREAM | CLI_HISTORY, FORCE, "force", NULL,
     "Count every event, even of a file that was seen before"},
    {CLI_PARTITIONS, PARTITIONS, "partitions", "N",
     "Cut segments for N partitions, a power of two (default: 1)"},
    {CLI_RESOURCES, MEMORY, "memory", "SIZE", "Memory for sorting and merging (default: 256M)"},
    {CLI_RESOURCES | CLI_LISTEN, THREADS, "threads", "N",
     "Threads to use (default: one for each core)"},
    {CLI_KEYS, KEYS, "keys", "FILE", "Read keys from FILE, one a line; - is standard input"},
    {CLI_KEYS, BASE64, "base64", NULL, "The keys are given in base64"},
    {CLI_PARTS, ONLY, "only", "PARTS",
     "Read only these of a page: metadata, text or embeddings, with commas between"},
    {CLI_PARTS, MODEL, "model", "NAME", "Read only this model's embeddings"},
    {CLI_SELECT, VECTOR, "vector", "FILE", "The query, as a JSON array; - is standard input"},
    {CLI_SELECT, TOP, "top", "N", "How many passages of each page (default: 3)"},
    {CLI_SELECT, METRIC, "metric", "METRIC", "dot or cosine (default: dot)"},
    {CLI_SELECT, MODEL, "model", "NAME", "The vector's model; needed if the table has several"},
    {CLI_REQUEST, MIN_COMMIT, "min-commit", "N", "Wait until the table has reached commit N"},
    {CLI_REQUEST, TIMEOUT, "timeout", "MS",
     "Give up after this many milliseconds (default: 10000)"},
    {CLI_CACHE, CACHE, "cache", "SIZE", "Memory for cached values (default: 256M)"},
    {CLI_CACHE, ROW_CACHE, "row-cache", "SIZE",
     "Memory for finished rows of features, if any are read (default: 256M)"},
    {CLI_STATUS, JSON, "json", NULL, "Print a line of JSON for each table"},
    {CLI_STATUS, EXACT, "exact", NULL, "Count keys exactly, however much must be read"},
    {CLI_SHAPE, PARTITIONS, "partitions", "N",
     "For a new table, a power of two (default: 16 in a cluster, else 1)"},
    {CLI_SHAPE, REPLICAS, "replicas", "N",
     "Copies of each partition in a cluster; a table remembers it (default: 3)"},
    {CLI_SPLIT, PARTITIONS, "partitions", "N",
     "How many to have, a power of two (default: twice as many)"},
    {CLI_ZONE | CLI_REQUEST, ZONE, "zone", "Z", "The zone that this process is in"},
    {CLI_NODE, ADVERTISE, "advertise", "ADDR",
     "The address that clients should use (default: as --listen)"},
    {CLI_NODE, FETCH_RATE, "fetch-rate", "SIZE",
     "Bytes a second for large downloads (default: 200M)"},
    {CLI_NODE, SCRUB_RATE, "scrub-rate", "SIZE",
     "Bytes a second for checking the disk; 0 for none (default: 8M)"},
    {CLI_ROUTER, STATE, "state", "DIR", "Keep the routes here, to start while PostgreSQL is down"},
    {CLI_ROUTER, NO_HEDGING, "no-hedging", NULL, "Never send a slow request to a second replica"},
    {CLI_UP, NODES, "nodes", "N", "How many nodes (default: 3)"},
    {CLI_UP, PORT, "port", "N", "The router's port; 0 takes a free one (default: 7400)"},
    {CLI_UP | CLI_INIT, OBJECTS, "objects", "URL",
     "Where segments are kept: file:///DIR or s3://BUCKET/PREFIX"},
    {CLI_INIT, LEASE, "lease", "SECONDS",
     "Give up on a writer that is silent for this long (default: 60)"},
    {CLI_INIT, GRACE, "grace", "SECONDS", "Keep an unused object for this long (default: 600)"},
    {CLI_INIT, LOST_AFTER, "lost-after", "SECONDS",
     "Replace a node that is down for this long (default: 300)"},
    {CLI_INIT, ADOPT, "adopt", NULL,
     "The catalogue has moved to this database, and the old one is out of use"},
    {CLI_DRAIN, CANCEL, "cancel", NULL, "Let the node have replicas again"},
    {0},
};

struct parse {
    const struct cli_command *command;
    struct cli_arguments *arguments;
};

static error_t parse_option(int key, char *text, struct argp_state *state) {
    const struct parse *parse = state->input;
    struct cli_arguments *to = parse->arguments;
    switch (key) {
    case KEY:
        if (to->input.key_field_count == CLI_MAX_KEY_FIELDS)
            argp_error(state, "a key has at most %d fields", CLI_MAX_KEY_FIELDS);
        to->key_fields[to->input.key_field_count++] = text;
        break;
    case VALUE: cli_set_once(state, "--value", &to->input.value_field, text); break;
    case FORMAT:
        to->input.format = COBBLE_INPUT_JSONL + cli_parse_choice(state, "--format", text,
                                                                 parse->command->groups & CLI_INPUT
                                                                     ? "jsonl|csv|tsv|dynamodb"
                                                                     : "jsonl|csv|tsv");
        break;
    case DELIMITER: to->input.delimiter = cli_parse_delimiter(state, text); break;
    case ENCODING: to->input.encoding = text; break;
    case REJECTS: cli_set_once(state, "--rejects", &to->rejects, text); break;
    case KIND:
        to->load.kind = COBBLE_KIND_BYTES + cli_parse_choice(state, "--kind", text, "bytes|pages");
        break;
    case MODEL:
        cli_set_once(state, "--model", &to->request.model, cli_parse_name(state, "model", text));
        break;
    case PRECISION:
        to->load.precision = cli_parse_choice(state, "--precision", text, "f32|f16|i8");
        to->load.set_precision = true;
        break;
    case ONLY:
        do
            to->request.parts |= 1U << cli_parse_choice(state, "--only", strsep(&text, ","),
                                                        "metadata|text|embeddings");
        while (text);
        break;
    case VECTOR: cli_set_once(state, "--vector", &to->vector, text); break;
    case TOP:
        to->selection.top = (uint32_t)cli_parse_number(state, "--top", text, 1, UINT32_MAX);
        break;
    case METRIC:
        to->selection.metric = cli_parse_choice(state, "--metric", text, "dot|cosine");
        break;
    case COMPRESS:
        to->load.compression = cli_parse_choice(state, "--compress", text, "none|zstd");
        to->load.set_compression = true;
        break;
    case REPLACE: to->load.replace = true; break;
    case FORCE: to->load.force = true; break;
    case PARTITIONS:
        to->load.partitions =
            cli_parse_power_of_two(state, "--partitions", text, COBBLE_MAX_PARTITIONS);
        break;
    case MEMORY:
        to->load.resources.memory =
            cli_parse_size(state, "--memory", text, COBBLE_MEMORY_PER_THREAD);
        break;
    case THREADS:
        to->load.resources.threads = to->server.threads =
            cli_parse_number(state, "--threads", text, 1, COBBLE_MAX_THREADS);
        break;
    case KEYS: cli_set_once(state, "--keys", &to->keys.path, text); break;
    case BASE64: to->keys.base64 = true; break;
    case MIN_COMMIT:
        to->request.min_commit = cli_parse_number(state, "--min-commit", text, 0, INT64_MAX);
        break;
    case TIMEOUT:
        to->request.timeout_ms = (uint32_t)cli_parse_number(state, "--timeout", text, 1, INT32_MAX);
        break;
    case CACHE: to->cache_bytes = cli_parse_size(state, "--cache", text, 0); break;
    case ROW_CACHE: to->row_cache_bytes = cli_parse_size(state, "--row-cache", text, 0); break;
    case JSON: to->json = true; break;
    case EXACT: to->exact = true; break;
    case REPLICAS:
        to->load.replicas =
            (unsigned)cli_parse_number(state, "--replicas", text, 1, COBBLE_MAX_REPLICAS);
        break;
    case ZONE: to->routing.zone = cli_parse_label(state, "--zone", text, 63); break;
    case ADVERTISE: to->role.advertise = cli_parse_label(state, "--advertise", text, 255); break;
    case FETCH_RATE:
        to->role.fetch_rate = cli_parse_size(state, "--fetch-rate", text, 64 * COBBLE_KIB);
        break;
    case SCRUB_RATE: to->role.scrub_rate = cli_parse_size(state, "--scrub-rate", text, 0); break;
    case STATE: to->role.directory = text; break;
    case NO_HEDGING: to->routing.flags |= COBBLE_NO_HEDGING; break;
    case NODES:
        to->node_count = cli_parse_number(state, "--nodes", text, 1, COBBLE_LOCAL_MAX_NODES);
        break;
    case PORT: to->port = (unsigned)cli_parse_number(state, "--port", text, 0, UINT16_MAX); break;
    case OBJECTS: to->cluster.objects = text; break;
    case LEASE: to->cluster.lease_ms = cli_parse_seconds_as_ms(state, "--lease", text); break;
    case GRACE: to->cluster.grace_ms = cli_parse_seconds_as_ms(state, "--grace", text); break;
    case LOST_AFTER:
        to->cluster.lost_after_ms = cli_parse_seconds_as_ms(state, "--lost-after", text);
        break;
    case ADOPT: to->cluster.adopt = true; break;
    case CANCEL: to->cancel = true; break;
    case ARGP_KEY_ARGS:
        to->operands = (const char *const *)state->argv + state->next;
        to->operand_count = (size_t)(state->argc - state->next);
        break;
    case ARGP_KEY_SUCCESS:
        cli_check_operands(state, parse->command, to);
        cli_check_serving_options(state, &to->server);
        break;
    default:
        if (cli_parse_cost_option(key, text, state, &to->cost) == 0) break;
        if (cli_parse_pillar_option(key, text, state, &to->pillar) == 0) break;
        if (cli_parse_serving_option(key, text, state, &to->server) == 0) break;
        return cli_parse_feature_option(key, text, state, &to->features);
    }
    return 0;
}

bool cli_parse(const struct cli_command *command, int argc, char **argv,
               struct cli_arguments *arguments) {
    struct argp_option taken[MOST_OPTIONS + 1] = {0}, *next = taken;
    const struct cli_option *const lists[] = {options, cli_serving_options, cli_pillar_options,
                                              cli_feature_options, cli_cost_options};
    for (size_t i = 0; i < COBBLE_COUNT_OF(lists); i++)
        for (const struct cli_option *option = lists[i]; option->name; option++) {
            COBBLE_ASSERT(next < taken + MOST_OPTIONS);
            if (option->groups & command->groups)
                *next++ = (struct argp_option){option->name, option->key, option->argument, 0,
                                               option->help};
        }

    size_t cores = cobble_core_count();
    *arguments = (struct cli_arguments){
        .input.key_fields = arguments->key_fields,
        .load = {.resources = {cores, COBBLE_DEFAULT_MEMORY, cli_progress()}, .log = cli_notes()},
        .server = {.listen = "127.0.0.1:" COBBLE_DEFAULT_PORT,
                   .threads = cores,
                   .buffer_bytes = COBBLE_DEFAULT_BUFFER_BYTES,
                   .log = &cobble_stderr_log},
        .cache_bytes = COBBLE_DEFAULT_CACHE_BYTES,
        .row_cache_bytes = COBBLE_DEFAULT_ROW_CACHE_BYTES,
        .features = {{COBBLE_BEFORE_ALL, COBBLE_AFTER_ALL}, COBBLE_DEFAULT_TILE_AGE_MS},
        .role = {.fetch_rate = COBBLE_DEFAULT_FETCH_RATE, .scrub_rate = COBBLE_DEFAULT_SCRUB_RATE},
        .node_count = 3,
        .port = 7400,
        .pillar = {.export.limit = COBBLE_DEFAULT_EXPORT_LIMIT,
                   .lorry = {.batch_bytes = COBBLE_DEFAULT_BATCH_BYTES,
                             .batch_age_ms = COBBLE_DEFAULT_BATCH_AGE_MS}},
    };
    struct parse parse = {command, arguments};
    /* Given an empty list of options, glibc leaks as it prints the help. */
    struct argp argp = {next > taken ? taken : NULL, parse_option, command->operands,
                        command->help};
    return argp_parse(&argp, argc, argv, 0, NULL, &parse) == 0;
}
