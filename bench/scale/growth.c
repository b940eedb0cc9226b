#include "bench/scale/growth.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void growth_note(struct growth *growth, double figure, const char *format, ...) {
    struct growth_row row = {.smaller = figure, .larger = NAN};
    va_list args;
    va_start(args, format);
    vsnprintf(row.name, sizeof row.name, format, args);
    va_end(args);

    for (size_t i = 0; i < growth->count; i++) {
        if (strcmp(growth->rows[i].name, row.name) != 0) continue;
        growth->rows[i].larger = figure;
        return;
    }
    COBBLE_ASSERT(growth->count < COBBLE_COUNT_OF(growth->rows));
    growth->rows[growth->count++] = row;
}

static int decimals_for(double figure) {
    return figure >= 100 || figure == floor(figure) ? 0 : figure >= 10 ? 1 : 2;
}

void growth_tabulate(const struct growth *growth, struct table *table) {
    for (const struct growth_row *row = growth->rows; row < growth->rows + growth->count; row++) {
        char ratio[32] = "-";
        if (row->smaller > 0) snprintf(ratio, sizeof ratio, "%.2f", row->larger / row->smaller);
        table_row(table, "%s|%.*f|%.*f|%s", row->name, decimals_for(row->smaller), row->smaller,
                  decimals_for(row->larger), row->larger, ratio);
    }
}
