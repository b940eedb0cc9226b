#include "ops/backup.h"
#include "cli/commands/commands.h"
#include "cli/output.h"

static int print_table(struct cobble_copy *copy, const struct cobble_table *table, uint64_t bytes,
                       struct cobble_error *err) {
    int rc = cli_print_json(json_pack("{ss sI sI}", "table", table->name, "commit",
                                      (json_int_t)table->commit, "bytes_copied", (json_int_t)bytes),
                            err);
    return rc ? rc : cli_await_readers(copy->to, table->name, table->commit, err);
}

static int copy_store(int (*how)(struct cobble_copy *, struct cobble_error *),
                      struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_copy copy = {.resources = arguments->load.resources, .copied = print_table};
    struct cobble_manifest source = {0};
    int rc =
        cobble_catalogue_open(&cobble_system_env, arguments->operands[0], false, &copy.from, err);
    /* Before anything is created for it. */
    if (!rc) rc = cobble_catalogue_read(copy.from, NULL, false, &source, NULL, err);
    if (!rc)
        rc = cobble_catalogue_open(&cobble_system_env, arguments->operands[1], true, &copy.to, err);
    if (!rc) rc = how(&copy, err);
    cobble_arena_free(&source.arena);
    cobble_catalogue_close(copy.to);
    cobble_catalogue_close(copy.from);
    return rc;
}

static int run_backup(struct cli_arguments *arguments, struct cobble_error *err) {
    return copy_store(cobble_backup, arguments, err);
}

const struct cli_command cli_backup = {
    "backup", "STORE DEST",
    "Copy a live store into a directory, each table at one commit.\n"
    "DEST is itself a store, which you can read and serve. Backing up to it again checks all that "
    "it has, and copies only what is new or damaged.\v"
    "Example:\n"
    "  cobble backup postgresql://cobble@db/cobble /backups/cobble",
    0, run_backup};

static int run_restore(struct cli_arguments *arguments, struct cobble_error *err) {
    return copy_store(cobble_restore, arguments, err);
}

const struct cli_command cli_restore = {
    "restore", "BACKUP STORE",
    "Copy a backup's tables into a new store.\n"
    "Commit numbers and the versions kept for rollback come too. It overwrites nothing, and if it "
    "is interrupted it can be run again.\v"
    "Example:\n"
    "  cobble cluster init postgresql://cobble@db2/cobble --objects s3://bucket/cobble\n"
    "  cobble restore /backups/cobble postgresql://cobble@db2/cobble",
    CLI_RESOURCES, run_restore};
