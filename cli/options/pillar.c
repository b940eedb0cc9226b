#include "cli/options/arguments.h"

#include "format/vector.h"

enum option_key {
    SHARDS = 1024,
    DATABASE,
    PART,
    STREAM,
    MODEL,
    CHUNKER,
    NEW_CHUNKER,
    FROM,
    JOBS,
    WHERE,
    MAX_AGE,
    AGE_OF,
    KIND,
    SUBSET,
    ALL_PAGES,
    MODELS,
    NO_EMBEDDINGS,
    PRECISION,
    AFRESH,
    REMOVE,
    KEEP,
    CANCEL,
    AFTER,
    LIMIT,
    SET_ASIDE,
    FORGET,
    TIMEOUT,
    ONCE,
    DESTINATION,
    BATCH_SIZE,
    BATCH_AGE,
    REBUILD,
};

const struct cli_option cli_pillar_options[] = {
    {CLI_PILLAR_INIT, SHARDS, "shards", "N", "A power of two, fixed from then on (default: 16)"},
    {CLI_PILLAR_INIT, DATABASE, "database", "URL",
     "Another database to spread the shards over; repeat it for more"},
    {CLI_PUT, PART, "part", "PART",
     "What each row is: page, metadata, chunks or embeddings (default: page)"},
    {CLI_PUT, STREAM, "stream", NULL, "Queue rows as they come, for a pipe that stays open"},
    {CLI_PUT, CHUNKER, "chunker", "NAME", "The way that the passages were cut (default: default)"},
    {CLI_DESTINATION, CHUNKER, "chunker", "NAME",
     "Take this chunker's passages (default: Pillar's only one, or default)"},
    {CLI_PUT, NEW_CHUNKER, "new-chunker", "NAME",
     "As --chunker, for one that Pillar does not have yet"},
    {CLI_REPROCESS, MODEL, "model", "NAME", "The model whose embeddings the program makes"},
    {CLI_REPROCESS, CHUNKER, "chunker", "NAME",
     "The passages to embed or, with --from, to make (default: default)"},
    {CLI_REPROCESS, FROM, "from", "CHUNKER", "Cut this chunker's passages anew"},
    {CLI_REPROCESS, JOBS, "jobs", "N", "Copies of the program to run (default: 1)"},
    {CLI_SUBSET, WHERE, "where", "CONDITION",
     "Only pages whose metadata satisfies this SQL/JSON path"},
    {CLI_SUBSET, MAX_AGE, "max-age", "TIME", "Only pages crawled within this long, such as 7d"},
    {CLI_SUBSET, AGE_OF, "age-of", "FIELD", "Take the age from this field, not from the crawl"},
    {CLI_DESTINATION, KIND, "kind", "KIND", "table, for Lorry, or index (default: table)"},
    {CLI_DESTINATION, SUBSET, "subset", "NAME",
     "Take the pages in this subset; repeat it to take several"},
    {CLI_DESTINATION, ALL_PAGES, "all-pages", NULL, "Take every page (the default)"},
    {CLI_DESTINATION, MODELS, "model", "NAME",
     "Take this model's embeddings; repeat it to take several (default: for a table, Pillar's only "
     "model)"},
    {CLI_DESTINATION, NO_EMBEDDINGS, "no-embeddings", NULL, "Take none (the default for an index)"},
    {CLI_DESTINATION, PRECISION, "precision", "TYPE", "f32, f16 or i8 (default: f32)"},
    {CLI_DESTINATION, AFRESH, "afresh", NULL, "Export every page again"},
    {CLI_SUBSET | CLI_DESTINATION, REMOVE, "remove", NULL, "Remove the definition"},
    {CLI_PRUNE, KEEP, "keep", "N", "Crawls to keep of each page (at first: 2)"},
    {CLI_PRUNE, MODEL, "model", "NAME", "Retire this model, and erase its embeddings"},
    {CLI_PRUNE, CHUNKER, "chunker", "NAME", "Retire this chunker, and erase its passages"},
    {CLI_PRUNE, CANCEL, "cancel", NULL, "Let the --model or --chunker be used again"},
    {CLI_EXPORT, AFTER, "after", "CURSOR", "All that came before this cursor is safe in the index"},
    {CLI_EXPORT, LIMIT, "limit", "N", "At most this many pages (default: 10000)"},
    {CLI_SHOW, SET_ASIDE, "set-aside", NULL, "List the inputs that could not be applied, and why"},
    {CLI_SHOW, FORGET, "forget", NULL, "List the inputs that were set aside, and drop them"},
    {CLI_WAIT, TIMEOUT, "timeout", "TIME", "Fail after this long, such as 90s (default: never)"},
    {CLI_RUN | CLI_LORRY, ONCE, "once", NULL, "Exit when nothing is left to do"},
    {CLI_LORRY, DESTINATION, "destination", "NAME",
     "Which to deliver (default: the one named as the table)"},
    {CLI_LORRY, BATCH_SIZE, "batch-size", "SIZE", "Close a batch at this size (default: 64M)"},
    {CLI_LORRY, BATCH_AGE, "batch-age", "TIME",
     "Close a batch when its first page has waited this long (default: 250ms)"},
    {CLI_LORRY, REBUILD, "rebuild", NULL,
     "Make a new version of the table from Pillar alone, and exit"},
    {0},
};

/* An empty `name` stands for the option that asks for no list. */
static void add_name(struct argp_state *state, const char *option, struct cli_names *names,
                     const char **list, const char *name) {
    size_t used = strlen(names->text);
    if (*list && (!used || !*name)) argp_error(state, "%s contradicts an earlier option", option);
    if (used + 1 + strlen(name) >= sizeof names->text)
        argp_error(state, "%s is given too often", option);
    snprintf(names->text + used, sizeof names->text - used, "%s%s", used ? "," : "", name);
    *list = names->text;
}

error_t cli_parse_pillar_option(int key, const char *text, struct argp_state *state,
                                struct cli_pillar_arguments *to) {
    struct cobble_destination_change *destination = &to->destination;
    switch (key) {
    case SHARDS:
        to->shape.shard_count = cli_parse_power_of_two(state, "--shards", text, COBBLE_MAX_SHARDS);
        break;
    case DATABASE:
        if (to->shape.other_count == COBBLE_COUNT_OF(to->shape.other_urls))
            argp_error(state, "a Pillar has at most %d databases", COBBLE_MAX_DATABASES);
        to->shape.other_urls[to->shape.other_count++] = text;
        break;
    case PART:
        to->part = cli_parse_choice(state, "--part", text, "page|metadata|chunks|embeddings");
        break;
    case STREAM: to->is_stream = true; break;
    case MODEL:
        cli_set_once(state, "--model", &to->model, cli_parse_name(state, "model", text));
        break;
    case CHUNKER:
    case NEW_CHUNKER:
        to->is_new_chunker = key == NEW_CHUNKER;
        cli_set_once(state, "--chunker", &to->chunker, cli_parse_name(state, "chunker", text));
        break;
    case FROM:
        cli_set_once(state, "--from", &to->from, cli_parse_name(state, "chunker", text));
        break;
    case JOBS: to->jobs = cli_parse_number(state, "--jobs", text, 1, 256); break;
    case WHERE: cli_set_once(state, "--where", &to->subset.condition, text); break;
    case MAX_AGE: to->subset.max_age_ms = cli_parse_duration_ms(state, "--max-age", text, 1); break;
    case AGE_OF: cli_set_once(state, "--age-of", &to->subset.age_of, text); break;
    case KIND:
        destination->kind =
            cli_parse_choice(state, "--kind", text, "table|index") ? "index" : "table";
        break;
    case SUBSET:
        add_name(state, "--subset", &to->subsets, &destination->subsets,
                 cli_parse_name(state, "subset", text));
        break;
    case ALL_PAGES: add_name(state, "--all-pages", &to->subsets, &destination->subsets, ""); break;
    case MODELS:
        add_name(state, "--model", &to->models, &destination->models,
                 cli_parse_name(state, "model", text));
        break;
    case NO_EMBEDDINGS:
        add_name(state, "--no-embeddings", &to->models, &destination->models, "");
        break;
    case PRECISION:
        destination->precision =
            cobble_precision_name(cli_parse_choice(state, "--precision", text, "f32|f16|i8"));
        break;
    case AFRESH: destination->afresh = true; break;
    case REMOVE: to->remove = true; break;
    case KEEP: to->pruning.keep = (unsigned)cli_parse_number(state, "--keep", text, 1, 1000); break;
    case CANCEL: to->pruning.cancel = true; break;
    case AFTER: to->export.after = *text ? text : NULL; break;
    case LIMIT: to->export.limit = cli_parse_number(state, "--limit", text, 0, INT64_MAX); break;
    case SET_ASIDE: to->set_aside = true; break;
    case FORGET: to->set_aside = to->forget = true; break;
    case TIMEOUT: to->timeout_ms = cli_parse_duration_ms(state, "--timeout", text, 1); break;
    case ONCE: to->once = true; break;
    case DESTINATION: cli_set_once(state, "--destination", &to->lorry.destination, text); break;
    case BATCH_SIZE: to->lorry.batch_bytes = cli_parse_size(state, "--batch-size", text, 1); break;
    case BATCH_AGE:
        to->lorry.batch_age_ms = cli_parse_duration_ms(state, "--batch-age", text, 0);
        break;
    case REBUILD: to->lorry.rebuild = to->once = true; break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}
