#include "ops/cost/prices.h"

#include "base/bytes.h"
#include "ingest/input/json_file.h"

#include <ctype.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>

const char cobble_default_prices[] = {
#include "prices.inc"
};

struct range {
    double low, high;
    bool whole;
};

static const struct range amount = {0, 1e9}, capacity = {0.001, 1e9}, factor = {1, 1000},
                          share = {0, 1}, target = {0.01, 1}, count = {0, 1e9, true},
                          some = {1, 1e9, true}, zone_count = {1, 7, true};

struct number {
    const char *name;
    const struct range *range;
    double *to;
};

enum { MOST_NUMBERS = 8 };

/* Each list ends at its first NULL name. */
struct form {
    const char *others[4];
    struct number numbers[MOST_NUMBERS + 1];
};

#define NUMBER(owner, field, range) \
    { #field, &(range), &(owner).field }
#define invalid(err, ...) cobble_fail(err, COBBLE_INVALID, __VA_ARGS__)

static bool form_has(const struct form *form, const char *name) {
    for (const char *const *other = form->others; *other; other++)
        if (strcmp(*other, name) == 0) return true;
    for (const struct number *number = form->numbers; number->name; number++)
        if (strcmp(number->name, name) == 0) return true;
    return false;
}

static int read_number(json_t *object, const struct number *number, struct cobble_error *err) {
    const struct range *range = number->range;
    json_t *value = json_object_get(object, number->name);
    if (!value) return invalid(err, "\"%s\" is missing", number->name);
    if (!json_is_number(value))
        return invalid(err, "\"%s\" must be a number, without quotes or units", number->name);
    double given = *number->to = json_number_value(value);
    if (given >= range->low && given <= range->high && (!range->whole || given == floor(given)))
        return COBBLE_OK;
    return invalid(err, "\"%s\" must be a %snumber from %.10g to %.10g, not %.10g", number->name,
                   range->whole ? "whole " : "", range->low, range->high, given);
}

/* A setting that we passed over would leave its writer believing that it counted. */
static int read_form(json_t *object, const struct form *form, struct cobble_error *err) {
    if (!json_is_object(object))
        return invalid(err, "it %s", object ? "must be an object" : "is missing");
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!form_has(form, json_object_iter_key(at)))
            return invalid(err, "there is no setting \"%.80s\"", json_object_iter_key(at));
    int rc = COBBLE_OK;
    for (const struct number *number = form->numbers; !rc && number->name; number++)
        rc = read_number(object, number, err);
    return rc;
}

static int read_machine(json_t *object, struct cobble_machine *to, struct cobble_error *err) {
    const struct form form = {
        {"name"},
        {NUMBER(to->rent, on_demand_per_hour, amount), NUMBER(to->rent, reserved_per_year, amount),
         NUMBER(*to, cores, capacity), NUMBER(*to, network_mbit, capacity),
         NUMBER(*to, disk_gib, capacity), NUMBER(*to, disk_reads_per_second, capacity),
         NUMBER(*to, disk_read_mb, capacity), NUMBER(*to, disk_write_mb, capacity)}};
    if (read_form(object, &form, err)) return cobble_failure(err);

    const char *name = json_string_value(json_object_get(object, "name"));
    size_t size = 0;
    while (name && isascii(name[size]) && isprint(name[size])) size++;
    if (!size || name[size] || size >= sizeof to->name)
        return invalid(err, "\"name\" must be 1 to %zu printable ASCII characters",
                       sizeof to->name - 1);
    memcpy(to->name, name, size + 1);
    return COBBLE_OK;
}

static int read_machines(json_t *types, struct cobble_prices *to, struct cobble_error *err) {
    to->machine_count = json_array_size(types);
    if (!to->machine_count || to->machine_count > COBBLE_MAX_MACHINE_TYPES)
        return invalid(err, "\"types\" must be a list of 1 to %d machines",
                       COBBLE_MAX_MACHINE_TYPES);
    for (size_t i = 0; i < to->machine_count; i++)
        if (read_machine(json_array_get(types, i), &to->machines[i], err))
            return cobble_wrap(err, "type %zu", i + 1);
    return COBBLE_OK;
}

struct section {
    const char *name;
    struct form form;
};

static int read_section(json_t *object, const struct section *section, struct cobble_prices *to,
                        struct cobble_error *err) {
    if (read_form(object, &section->form, err)) return cobble_failure(err);
    json_t *source = json_object_get(object, "source"), *date = json_object_get(object, "date");
    if (!json_string_length(json_is_array(source) ? json_array_get(source, 0) : source))
        return invalid(err, "\"source\" must say where its numbers are from");
    if (form_has(&section->form, "date") && !json_string_length(date) && !json_is_null(date))
        return invalid(err, "\"date\" must be text, such as \"2026-03\", or null if it is unknown");
    if (json_is_null(date)) {
        size_t used = strlen(to->undated);
        snprintf(to->undated + used, sizeof to->undated - used, "%s%s", used ? ", " : "",
                 section->name);
    }
    if (!form_has(&section->form, "types")) return COBBLE_OK;
    return read_machines(json_object_get(object, "types"), to, err);
}

static int read_document(void *prices, json_t *document, struct cobble_error *err) {
    struct cobble_prices *to = prices;
    /* clang-format off */
    const struct section sections[] = {
        {"machines", {{"source", "date", "types"}}},
        {"workers", {{"source", "date"}, {
            NUMBER(to->workers.rent, on_demand_per_hour, amount),
            NUMBER(to->workers.rent, reserved_per_year, amount),
            NUMBER(to->workers, ingest_mb, capacity),
            NUMBER(to->workers, at_least, count)}}},
        {"postgresql", {{"source", "date"}, {
            NUMBER(to->postgresql, per_hour, amount),
            NUMBER(to->postgresql, for_nodes, some)}}},
        {"s3_storage", {{"source", "date"}, {
            NUMBER(to->s3, per_gb_month, amount)}}},
        {"s3_requests", {{"source", "date"}, {
            NUMBER(to->s3, per_thousand_puts, amount),
            NUMBER(to->s3, per_thousand_gets, amount)}}},
        {"cross_zone", {{"source", "date"}, {
            NUMBER(to->cross_zone, per_gb, amount)}}},
        {"dynamodb_on_demand", {{"source", "date"}, {
            NUMBER(to->dynamodb, per_million_read_units, amount),
            NUMBER(to->dynamodb, per_million_write_units, amount)}}},
        {"dynamodb_provisioned", {{"source", "date"}, {
            NUMBER(to->dynamodb, per_read_unit_hour, amount),
            NUMBER(to->dynamodb, per_write_unit_hour, amount),
            NUMBER(to->dynamodb, free_units, count)}}},
        {"dynamodb_reserved", {{"source", "date"}, {
            NUMBER(to->dynamodb, discount_1_year, share),
            NUMBER(to->dynamodb, discount_3_years, share),
            NUMBER(to->dynamodb, block_units, some)}}},
        {"dynamodb_storage", {{"source", "date"}, {
            NUMBER(to->dynamodb, per_gb_month, amount),
            NUMBER(to->dynamodb, free_gb, amount)}}},
        {"cpu", {{"source"}, {
            NUMBER(to->cpu, request_us, amount),
            NUMBER(to->cpu, key_us, amount),
            NUMBER(to->cpu, sent_kib_us, amount),
            NUMBER(to->cpu, disk_read_us, amount),
            NUMBER(to->cpu, disk_kib_us, amount),
            NUMBER(to->cpu, selected_kib_us, amount)}}},
        {"sizing", {{"source"}, {
            NUMBER(to->sizing, zones, zone_count),
            NUMBER(to->sizing, utilisation, target),
            NUMBER(to->sizing, versions, factor),
            NUMBER(to->sizing, write_amplification, factor),
            NUMBER(to->sizing, cross_zone_share, share),
            NUMBER(to->sizing, dynamodb_utilisation, target)}}},
    };
    /* clang-format on */
    if (!json_is_object(document))
        return invalid(err, "it must be an object, as `cobble cost --print-prices` prints");
    json_object_del(document, "about");
    for (size_t i = 0; i < COBBLE_COUNT_OF(sections); i++) {
        if (read_section(json_object_get(document, sections[i].name), &sections[i], to, err))
            return cobble_wrap(err, "section \"%s\"", sections[i].name);
        json_object_del(document, sections[i].name);
    }
    void *left = json_object_iter(document);
    if (left) return invalid(err, "there is no section \"%.80s\"", json_object_iter_key(left));
    return COBBLE_OK;
}

int cobble_prices_read(const char *path, struct cobble_prices *prices, struct cobble_error *err) {
    struct cobble_json_reader reader = {read_document, prices, JSON_DECODE_INT_AS_REAL};
    *prices = (struct cobble_prices){0};
    return path ? cobble_json_file_read(path, reader, err)
                : cobble_json_file_parse(cobble_text(cobble_default_prices), reader, err);
}
