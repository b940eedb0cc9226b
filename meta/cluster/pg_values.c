/* Turns values into the parameters of a statement, and the cells of its result into values. */
#include "meta/cluster/pg.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct cobble_pg_value cobble_pg_of_text(const char *text) {
    return (struct cobble_pg_value){.text = text, .is_null = !text};
}

struct cobble_pg_value cobble_pg_of_blob(struct cobble_slice bytes) {
    return (struct cobble_pg_value){.blob = bytes};
}

struct cobble_pg_value cobble_pg_of_number(uint64_t number) {
    struct cobble_pg_value value = {0};
    snprintf(value.small, sizeof value.small, "%" PRId64, (int64_t)number);
    return value;
}

struct cobble_pg_value cobble_pg_of_id(struct cobble_id id) {
    struct cobble_pg_value value = {0};
    memcpy(value.small, cobble_id_text(id).text, COBBLE_ID_DIGITS);
    return value;
}

void cobble_pg_array_add(struct cobble_buffer *array, struct cobble_pg_value item) {
    cobble_buffer_append(array, cobble_text(array->size ? "," : "{"));
    cobble_buffer_append(array, cobble_text(item.small));
}

const char *cobble_pg_array_end(struct cobble_buffer *array) {
    uint8_t *end = cobble_buffer_reserve(array, 2);
    if (!end) return NULL;
    memcpy(end, "}", 2);
    return array->size ? (const char *)array->data : "{}";
}

const char *cobble_pg_text(const struct cobble_pg *pg, size_t row, int column) {
    return cobble_pg_bytes(pg, row, column).data;
}

uint64_t cobble_pg_number(const struct cobble_pg *pg, size_t row, int column) {
    return (uint64_t)strtoll(cobble_pg_text(pg, row, column), NULL, 10);
}

bool cobble_pg_flag(const struct cobble_pg *pg, size_t row, int column) {
    return *cobble_pg_text(pg, row, column) == 't';
}

struct cobble_id cobble_pg_id(const struct cobble_pg *pg, size_t row, int column) {
    struct cobble_id_text digits = {0};
    struct cobble_id id = {0};
    size_t used = 0;
    for (const char *c = cobble_pg_text(pg, row, column); *c && used < COBBLE_ID_DIGITS; c++)
        if (*c != '-') digits.text[used++] = *c;
    cobble_id_parse(digits.text, "", &id);
    return id;
}
