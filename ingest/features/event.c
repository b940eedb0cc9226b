#include "ingest/features/event.h"

#include "base/time_text.h"
#include "ingest/input/splitter.h"
#include "ingest/input/text.h"
#include "ingest/input/time.h"

#define FURTHEST_AHEAD (5 * COBBLE_US_PER_MINUTE)
#define LARGEST_NUMBER 1e100 /* So that no sum of squares overflows. */
#define LARGEST_EXACT_INTEGER 0x1p53

/* What is known so far of a field of this row, which several features may need. */
struct cobble_cell {
    bool is_parsed;
    double number; /* NaN if it is not one. */
};

struct cobble_target {
    struct cobble_slice text;
    double number;
};

static size_t want(struct cobble_event_form *form, const char *column) {
    const char **names = (const char **)form->wanted.names;
    for (size_t i = 0; i < form->wanted.count; i++)
        if (strcmp(names[i], column) == 0) return i;
    names[form->wanted.count] = column;
    return form->wanted.count++;
}

int cobble_event_form_init(struct cobble_event_form *form, const struct cobble_features *features,
                           bool keys_only, struct cobble_error *err) {
    *form = (struct cobble_event_form){.features = features};
    size_t uses = 0, key_count = features->entity_count + 1;
    for (size_t f = 0; f < features->count; f++) uses += 1 + features->items[f].condition_count;
    const char **names = cobble_arena_alloc(&form->arena, key_count + uses, sizeof *names);
    form->columns = cobble_arena_alloc(&form->arena, uses, sizeof *form->columns);
    form->targets = cobble_arena_alloc(&form->arena, uses, sizeof *form->targets);
    form->cells = cobble_arena_alloc(&form->arena, key_count + uses, sizeof *form->cells);
    form->values = cobble_arena_alloc(&form->arena, features->count, sizeof *form->values);
    form->seen_at = cobble_arena_alloc(&form->arena, key_count + uses, sizeof *form->seen_at);
    if (!names || !form->columns || !form->targets || !form->cells || !form->values ||
        !form->seen_at)
        return cobble_fail_memory(err);

    memcpy(names, features->entity, features->entity_count * sizeof *names);
    names[features->entity_count] = features->time;
    form->wanted = (struct cobble_wanted){names, key_count};
    for (size_t f = 0, use = 0; !keys_only && f < features->count; f++) {
        const struct cobble_feature *feature = &features->items[f];
        form->columns[use++] = *feature->column ? want(form, feature->column) : COBBLE_NO_COLUMN;
        for (size_t c = 0; c < feature->condition_count; c++) {
            struct cobble_slice text = cobble_text(feature->conditions[c].text);
            form->targets[use] = (struct cobble_target){text, cobble_number_parse(text)};
            form->columns[use++] = want(form, feature->conditions[c].column);
        }
    }
    form->fields.wanted = form->wanted;
    return COBBLE_OK;
}

void cobble_event_form_free(struct cobble_event_form *form) {
    cobble_fields_release(&form->fields);
    cobble_row_scratch_free(&form->scratch);
    cobble_arena_free(&form->arena);
}

int cobble_event_form_check(const struct cobble_event_form *form,
                            const struct cobble_file_format *file, struct cobble_error *err) {
    const struct cobble_header *header = &file->header;
    for (size_t i = 0; header->line && i < form->wanted.count; i++) {
        if (header->wanted_columns[i] != COBBLE_NO_COLUMN) continue;
        cobble_error_set(
            err, COBBLE_INVALID, "there is no column \"%s\", only %s", form->wanted.names[i],
            cobble_list_names((struct cobble_field_list){header->columns, header->column_count})
                .text);
        return cobble_wrap_line(err, file->name, header->line);
    }
    return COBBLE_OK;
}

int cobble_event_read_key(struct cobble_event_form *form, const struct cobble_file_format *file,
                          const struct cobble_text_row *row, struct cobble_event *event,
                          struct cobble_error *err) {
    struct cobble_fields *fields = &form->fields;
    size_t entity_count = form->features->entity_count;
    bool skip;
    *event = (struct cobble_event){.values = form->values};
    int rc = cobble_fields_read(fields, file, row, &skip, err);
    if (rc || skip) return rc;

    for (size_t i = 0; i <= entity_count; i++)
        if (fields->found[i].type == COBBLE_FIELD_ABSENT)
            return cobble_fail(err, COBBLE_INVALID, "the row has no field \"%s\" (it has %s)",
                               form->wanted.names[i], cobble_list_names(fields->all).text);
    if (cobble_time_parse(fields->found[entity_count].text, &event->time, err))
        return cobble_wrap(err, "\"%s\"", form->features->time);
    rc = cobble_key_make((struct cobble_field_list){fields->found, entity_count}, &form->scratch,
                         &event->entity, err);
    return rc ? rc : cobble_key_check(event->entity, err);
}

static bool is_empty(const struct cobble_field *field) {
    return field->type == COBBLE_FIELD_NULL || !cobble_text_trim(field->text).size;
}

static double number_in(struct cobble_event_form *form, size_t column) {
    struct cobble_cell *cell = &form->cells[column];
    if (!cell->is_parsed)
        *cell = (struct cobble_cell){true, cobble_number_parse(form->fields.found[column].text)};
    return cell->number;
}

static int fail_number(const struct cobble_field *field, const char *cause,
                       struct cobble_error *err) {
    return cobble_fail(err, COBBLE_INVALID, "\"%.*s\" holds \"%.*s\", which is %s",
                       (int)field->name.size, (const char *)field->name.data,
                       COBBLE_QUOTED_UP_TO(field->text, 60), cause);
}

static bool has_only(struct cobble_slice text, const char *allowed) {
    for (const char *at = text.data; at < (const char *)text.data + text.size; at++)
        if (!*at || !strchr(allowed, *at)) return false;
    return true;
}

#define NOT_A_NUMBER "not a number; write one with a point and nothing else, such as 1234.5"

/* Words simply do not equal the number, but "10,0" may be meant to, so that is an error. Integers
 * too long for a double are compared by their digits. */
static int equals_number(struct cobble_event_form *form, size_t use, const char *written,
                         bool *holds, struct cobble_error *err) {
    const struct cobble_field *field = &form->fields.found[form->columns[use]];
    struct cobble_slice text = cobble_text_trim(field->text);
    double number = number_in(form, form->columns[use]);
    if (isnan(number) && cobble_text_has(text, ',') && has_only(text, "0123456789+-., "))
        return fail_number(field, NOT_A_NUMBER, err);
    *holds = number == form->targets[use].number;
    if (*holds && fabs(number) >= LARGEST_EXACT_INTEGER && has_only(text, "0123456789-") &&
        has_only(cobble_text(written), "0123456789-"))
        *holds = cobble_slice_equal(text, cobble_text(written));
    return COBBLE_OK;
}

static int test(struct cobble_event_form *form, size_t use,
                const struct cobble_condition *condition, bool *holds, struct cobble_error *err) {
    const struct cobble_field *field = &form->fields.found[form->columns[use]];
    struct cobble_slice wanted = form->targets[use].text;
    switch (condition->test) {
    case COBBLE_IS_NUMBER: return equals_number(form, use, condition->text, holds, err);
    case COBBLE_IS_TEXT:
        *holds = field->type != COBBLE_FIELD_NULL && cobble_slice_equal(field->text, wanted);
        break;
    case COBBLE_IS_BOOLEAN:
        *holds = cobble_text_resembles(cobble_text_trim(field->text), wanted);
        break;
    case COBBLE_IS_EMPTY: *holds = is_empty(field); break;
    }
    return COBBLE_OK;
}

/* A column need hold numbers only in the events that a feature takes. */
static int read_value(struct cobble_event_form *form, const struct cobble_feature *feature,
                      size_t use, double *value, struct cobble_error *err) {
    bool holds = true;
    *value = NAN;
    for (size_t c = 0; holds && c < feature->condition_count; c++)
        if (test(form, use + 1 + c, &feature->conditions[c], &holds, err))
            return cobble_failure(err);
    size_t column = form->columns[use];
    const struct cobble_field *field =
        column == COBBLE_NO_COLUMN ? NULL : &form->fields.found[column];
    if (!holds || (field && is_empty(field))) return COBBLE_OK;

    *value = !field || feature->aggregate == COBBLE_COUNT ? 0 : number_in(form, column);
    if (!field || fabs(*value) <= LARGEST_NUMBER) return COBBLE_OK;
    return fail_number(field, isnan(*value) ? NOT_A_NUMBER : "beyond the limit of 1e100", err);
}

int cobble_event_read(struct cobble_event_form *form, const struct cobble_file_format *file,
                      const struct cobble_text_row *row, int64_t now, struct cobble_event *event,
                      struct cobble_error *err) {
    int rc = cobble_event_read_key(form, file, row, event, err);
    if (rc || !event->entity.size) return rc;
    /* An event from the future would move every window of the table. */
    if (event->time > now + FURTHEST_AHEAD)
        return cobble_fail(err, COBBLE_INVALID,
                           "the event's time, %s, is more than five minutes ahead of the clock",
                           cobble_time_text(event->time).text);

    const struct cobble_features *features = form->features;
    memset(form->cells, 0, form->wanted.count * sizeof *form->cells);
    for (size_t f = 0, use = 0; !rc && f < features->count;
         use += 1 + features->items[f++].condition_count)
        rc = read_value(form, &features->items[f], use, &form->values[f], err);
    if (rc) return rc;

    form->event_count++;
    for (size_t i = 0; i < form->wanted.count; i++)
        if (form->fields.found[i].type != COBBLE_FIELD_ABSENT) form->seen_at[i] = form->event_count;
    return COBBLE_OK;
}

const char *cobble_event_form_absent(const struct cobble_event_form *form, uint64_t since) {
    for (size_t i = 0; form->event_count > since && i < form->wanted.count; i++)
        if (form->seen_at[i] <= since) return form->wanted.names[i];
    return NULL;
}

void cobble_event_form_unseen(const struct cobble_event_form *form, uint64_t *unseen_columns) {
    const size_t *column = form->columns;
    for (size_t f = 0; f < form->features->count; f++) {
        unseen_columns[f] = 0;
        for (size_t bit = 0; bit <= form->features->items[f].condition_count; bit++, column++)
            if (*column != COBBLE_NO_COLUMN && !form->seen_at[*column])
                unseen_columns[f] |= UINT64_C(1) << bit;
    }
}
