/* The commands that change a store. Their first operands are STORE and TABLE. */
#include "cli/commands/commands.h"
#include "cli/files.h"
#include "cli/output.h"
#include "ingest/alter.h"
#include "ingest/merger.h"

#include <inttypes.h>

int cli_open_store(struct cli_arguments *arguments, bool create, struct cobble_error *err) {
    arguments->load.table = arguments->operands[1];
    arguments->load.create = create;
    int rc = cobble_catalogue_open(&cobble_system_env, arguments->operands[0], create,
                                   &arguments->load.catalogue, err);
    if (!rc)
        arguments->load.resources.give_way = cobble_catalogue_is_served(arguments->load.catalogue);
    return rc;
}

static int merge(const struct cobble_load *load, bool fully, uint64_t *commit,
                 struct cobble_error *err) {
    struct cobble_merger merger = {load->catalogue, load->table, load->resources, load->log};
    return cobble_merge_table(&merger, fully, commit, err);
}

int cli_await_readers(struct cobble_catalogue *catalogue, const char *table, uint64_t commit,
                      struct cobble_error *err) {
    if (!cobble_catalogue_await(catalogue, table, commit, 0, err)) return COBBLE_OK;
    return cobble_wrap(err, "commit %" PRIu64 " is made and safe, but cannot be read yet", commit);
}

int cli_announce(const struct cobble_load *load, uint64_t commit, struct cobble_error *err) {
    int rc = cli_print_commit(commit, err);
    return rc ? rc : cli_await_readers(load->catalogue, load->table, commit, err);
}

/* The commit stands even if the merge after it fails, so that must not fail the command: a script
 * would take it to mean that nothing had changed. A cluster has mergers of its own. */
int cli_announce_and_merge(const struct cobble_load *load, uint64_t commit,
                           struct cobble_error *err) {
    int rc = cli_announce(load, commit, err);
    struct cobble_error trouble;
    if (!cobble_catalogue_is_cluster(load->catalogue) && merge(load, false, &commit, &trouble))
        cli_say("cobble: the commit is made, but merging will have to wait for the next: %s",
                trouble.message);
    return rc;
}

static int run_load(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cli_files files;
    struct cobble_load_result result;
    int rc = cli_files_open(arguments, 2, &files, err);
    if (!rc) rc = cli_open_store(arguments, true, err);
    if (!rc) rc = cobble_load(&arguments->load, &files.source.rows, &result, err);
    if (!rc) cli_summarise("loaded", &result, &files);
    cli_files_close(&files);
    if (!rc) rc = cli_announce_and_merge(&arguments->load, result.commit, err);
    cobble_catalogue_close(arguments->load.catalogue);
    return rc;
}

const struct cli_command cli_load = {
    "load", "STORE TABLE FILE...",
    "Add rows from files to a table, all or nothing.\n"
    "Creates the store and the table. A FILE is JSON Lines, CSV or TSV, plain, gzip or zstd; - is "
    "standard input. Of two rows with one key, the later wins.\v"
    "Without --key, a row is {\"key\":K,\"value\":V}, {\"key\":K,\"value_base64\":B} or "
    "{\"key\":K,\"delete\":true}. With --kind pages, it is "
    "{\"url\":U,\"title\":T,\"passages\":[{\"text\":S,\"embedding\":[...]}]}.\n\n"
    "Examples:\n"
    "  cobble load store pages pages.jsonl.zst --kind pages\n"
    "  cobble load store titles movies.csv --key movie_id --value title\n"
    "  cobble dump old titles | cobble load store titles - --replace",
    CLI_INPUT | CLI_VALUES | CLI_COMPRESS | CLI_REPLACE | CLI_SHAPE | CLI_RESOURCES, run_load};

static int run_delete(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_key_list *keys = NULL;
    struct cobble_load_result result;
    arguments->keys.keys = arguments->operands + 2;
    arguments->keys.key_count = arguments->operand_count - 2;

    int rc = cobble_key_list_open(&arguments->keys, &keys, err);
    struct cobble_delete_rows deletes = cobble_delete_rows(keys);
    if (!rc) rc = cli_open_store(arguments, false, err);
    if (!rc) rc = cobble_load(&arguments->load, &deletes.rows, &result, err);
    if (!rc) cli_say("marked %s as deleted", cli_count(result.written.tombstones, "key").text);
    if (!rc) cli_warn_of_suspicious_keys(&deletes);
    if (!rc) rc = cli_announce_and_merge(&arguments->load, result.commit, err);
    cobble_key_list_close(keys);
    cobble_catalogue_close(arguments->load.catalogue);
    return rc;
}

const struct cli_command cli_delete = {"delete", "STORE TABLE [KEY...]",
                                       "Delete keys, from the version kept for rollback too.\v"
                                       "Examples:\n"
                                       "  cobble delete store pages https://example.com/gone\n"
                                       "  cobble delete store pages --keys taken-down.txt",
                                       CLI_KEYS | CLI_RESOURCES, run_delete};

static int run_publish(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_load_result result;
    size_t count = arguments->operand_count - 2;
    int rc = cli_open_store(arguments, true, err);
    if (!rc) rc = cobble_publish(&arguments->load, arguments->operands + 2, count, &result, err);
    if (!rc && result.batches_skipped == count)
        cli_say("already published, so nothing has changed, whatever has been done to the table "
                "since; to publish the same rows anew, build them again");
    else if (!rc && result.batches_skipped)
        cli_say("skipped %zu of the batches as already published", result.batches_skipped);
    if (!rc && result.batches_skipped < count) cli_summarise("published", &result, NULL);
    if (!rc) rc = cli_announce_and_merge(&arguments->load, result.commit, err);
    cobble_catalogue_close(arguments->load.catalogue);
    return rc;
}

const struct cli_command cli_publish = {
    "publish", "STORE TABLE OUT_DIR...",
    "Commit batches that cobble-build made.\n"
    "One commit covers them all, and where they share a key the later wins. It is safe to repeat: "
    "a batch that was published before changes nothing.\v"
    "Example:\n"
    "  cobble-build monday pages.jsonl --key url\n"
    "  cobble publish store pages monday",
    CLI_REPLACE | CLI_SHAPE | CLI_RESOURCES, run_publish};

static int alter(struct cli_arguments *arguments,
                 int (*change)(const struct cobble_load *load, uint64_t *commit,
                               struct cobble_error *err),
                 struct cobble_error *err) {
    uint64_t commit;
    int rc = cli_open_store(arguments, false, err);
    if (!rc) rc = change(&arguments->load, &commit, err);
    if (!rc) rc = cli_announce(&arguments->load, commit, err);
    cobble_catalogue_close(arguments->load.catalogue);
    return rc;
}

static int run_rollback(struct cli_arguments *arguments, struct cobble_error *err) {
    return alter(arguments, cobble_rollback, err);
}

const struct cli_command cli_rollback = {"rollback", "STORE TABLE",
                                         "Return to the version before the last --replace.\n"
                                         "The version that was live is dropped, with whatever was "
                                         "loaded into it. Keys that were deleted stay deleted.\v"
                                         "Example:\n"
                                         "  cobble rollback store pages",
                                         0, run_rollback};

static int run_abort(struct cli_arguments *arguments, struct cobble_error *err) {
    return alter(arguments, cobble_abort, err);
}

const struct cli_command cli_abort = {
    "abort", "STORE TABLE",
    "Stop a --replace that is running from going live.\n"
    "Either this fails or the --replace does, never both and never neither.\v"
    "Example:\n"
    "  cobble abort store pages",
    0, run_abort};

static int run_detach(struct cli_arguments *arguments, struct cobble_error *err) {
    arguments->load.topic = arguments->operand_count > 2 ? arguments->operands[2] : "";
    return alter(arguments, cobble_detach, err);
}

const struct cli_command cli_detach = {
    "detach", "STORE TABLE [TOPIC]",
    "Stop a table being fed by Lorry, or from a Kafka topic.\n"
    "A table of pages takes `load` and `delete` again, and a table of features stops noting "
    "deletes for TOPIC. Either keeps its contents. Its Lorries, or its tilers on TOPIC, stop, and "
    "are refused until it is rebuilt. Pillar and Kafka need not be up.\v"
    "Examples:\n"
    "  cobble detach store pages\n"
    "  cobble detach store posts clicks",
    0, run_detach};

static int run_split(struct cli_arguments *arguments, struct cobble_error *err) {
    return alter(arguments, cobble_split, err);
}

const struct cli_command cli_split = {
    "split", "STORE TABLE",
    "Give a table more partitions, to spread it over more nodes.\n"
    "Nothing is reloaded or copied: the parts share their segments until they are next merged.\v"
    "Example:\n"
    "  cobble split postgresql://cobble@db/cobble pages --partitions 256",
    CLI_SPLIT, run_split};

static int run_replicas(struct cli_arguments *arguments, struct cobble_error *err) {
    arguments->load.replicas =
        cli_operand_number("COUNT", arguments->operands[2], 1, COBBLE_MAX_REPLICAS);
    return alter(arguments, cobble_set_replicas, err);
}

const struct cli_command cli_replicas = {
    "replicas", "STORE TABLE COUNT",
    "Set how many copies of each partition a cluster keeps.\n"
    "The controller then adds or drops them; `cobble status` shows how far it has got.\v"
    "Example:\n"
    "  cobble replicas postgresql://cobble@db/cobble pages 5",
    0, run_replicas};

static int merge_fully(const struct cobble_load *load, uint64_t *commit, struct cobble_error *err) {
    return merge(load, true, commit, err);
}

static int run_merge(struct cli_arguments *arguments, struct cobble_error *err) {
    return alter(arguments, merge_fully, err);
}

const struct cli_command cli_merge = {
    "merge", "STORE TABLE",
    "Take deleted and overwritten values off the disk now.\n"
    "Rewrites each kept version as one run. No answer changes. Loads and deletes merge as much as "
    "reads need, so this is never required.\v"
    "Example:\n"
    "  cobble merge store pages",
    CLI_RESOURCES, run_merge};
