/* `cobble features get`. */
#include "base/time_text.h"
#include "cli/commands/commands.h"
#include "cli/commands/reading.h"
#include "cli/output.h"
#include "ingest/features/feature_print.h"
#include "ingest/input/json_print.h"
#include "ingest/input/row_print.h"

enum { KEYS_ASKED_FOR_NAMES = 64 };

struct names {
    const char *items[COBBLE_MAX_FEATURE_COLUMNS];
    size_t count;
};

static int split_names(struct cobble_slice list, struct cobble_arena *arena, struct names *names,
                       struct cobble_error *err) {
    char *rest = cobble_arena_copy(arena, list, 1);
    if (!rest) return cobble_fail_memory(err);
    while (rest && names->count < COBBLE_MAX_FEATURE_COLUMNS)
        names->items[names->count++] = strsep(&rest, ",");
    if (!rest) return COBBLE_OK;
    return cobble_fail(err, COBBLE_LIMIT, "the features are over the limit of %d",
                       COBBLE_MAX_FEATURE_COLUMNS);
}

/* A query with no names gets the table's features as each key's answer. Several keys are sent,
 * since some nodes may be down or behind. */
static int ask_for_names(struct cli_reading *reading, struct names *names,
                         struct cobble_error *err) {
    struct cobble_request request = reading->request;
    struct cobble_reply *reply;
    request.key_count = cobble_min(request.key_count, KEYS_ASKED_FOR_NAMES);
    request.features = &(struct cobble_feature_query){0};
    int rc = cli_get_patiently(reading->source, &request, &reply, err);
    if (rc) return rc;

    const struct cobble_answer *best = NULL;
    for (const struct cobble_answer *answer = reply->answers;
         answer < reply->answers + reply->count; answer++)
        if (!best || answer->commit > best->commit) best = answer;
    if (best && best->code) rc = cobble_fail_with_answer(err, best);
    if (best && !rc) {
        reading->request.min_commit = best->commit;
        rc = split_names(best->value, &reading->arena, names, err);
    }
    cobble_reply_free(reply);
    return rc;
}

static void format_row(struct cobble_buffer *line, const struct cobble_request *request,
                       const struct cobble_reply *reply, size_t index) {
    const struct cobble_answer *answer = &reply->answers[index];
    const struct cobble_matrix *matrix = reply->matrix;
    if (answer->code <= COBBLE_MISSING) {
        struct cobble_feature_row row = {request->keys[index], request->features->names,
                                         matrix->f64 + index * matrix->column_count,
                                         matrix->partial, matrix->column_count};
        cobble_feature_row_print(line, &row);
        return;
    }
    cobble_buffer_append(line, cobble_text("{"));
    cobble_field_print(line, "entity", request->keys[index]);
    cobble_buffer_append(line, cobble_text(","));
    cobble_field_print(line, "error", cobble_text(cobble_message_as_utf8(answer->value).text));
    cobble_buffer_append(line, cobble_text("}\n"));
}

static void summarise(const struct cobble_reply *reply, size_t failed) {
    const struct cobble_matrix *matrix = reply->matrix;
    size_t unseen = 0;
    for (size_t i = 0; i < reply->count; i++) unseen += reply->answers[i].code == COBBLE_MISSING;
    if (unseen)
        cli_say("%s of the %s asked for %s never seen; entities are exact text",
                cli_count(unseen, NULL).text, cli_count(reply->count, NULL).text,
                unseen == 1 ? "was" : "were");
    if (matrix->windows_reach_it || failed == reply->count) return;
    if (matrix->newest_event_us == INT64_MIN)
        cli_say("the table has no events yet");
    else
        cli_say(
            "the newest event, at %s, is older than every window; --at latest reads just after it",
            cobble_time_text(matrix->newest_event_us).text);
}

static int print_rows(const struct cli_reading *reading, struct cobble_error *err) {
    struct cobble_reply *reply;
    struct cobble_buffer line = {0};
    struct cli_failures failures = {0};
    int rc = cli_get_patiently(reading->source, &reading->request, &reply, err);
    for (size_t i = 0; !rc && i < reply->count; i++) {
        cli_note_failure(&failures, &reply->answers[i]);
        format_row(&line, &reading->request, reply, i);
        rc = cli_print(&line, err);
    }
    if (!rc) summarise(reply, failures.count);
    cobble_reply_free(reply);
    cobble_buffer_free(&line);
    return rc ? rc : cli_report_failures(&failures, err);
}

static int run_features_get(struct cli_arguments *arguments, struct cobble_error *err) {
    struct cobble_feature_query *query = &arguments->features.query;
    const char *listed = arguments->features.names;
    struct names names = {0};
    struct cli_reading reading;
    int rc = cli_reading_open(arguments, &reading, err);
    if (!rc)
        rc = listed ? split_names(cobble_text(listed), &reading.arena, &names, err)
                    : ask_for_names(&reading, &names, err);
    query->names = names.items;
    query->count = names.count;
    reading.request.features = query;
    if (!rc && names.count) rc = print_rows(&reading, err);
    cli_reading_close(&reading);
    return rc;
}

const struct cli_command cli_features_get = {
    "features get", "SOURCE TABLE [KEY...]",
    "Read the features of a batch of entities.\n"
    "Each KEY is an entity. A feature is listed under \"partial\" while its window starts before "
    "its events do, or no event has had a column that it uses.\v"
    "Examples:\n"
    "  cobble features get store movies 0104257 --at latest\n"
    "  cobble features get cobble://127.0.0.1:7400 ads '[\"men\",\"13\"]' --features clicks_1h",
    CLI_KEYS | CLI_REQUEST | CLI_FEATURES, run_features_get};
