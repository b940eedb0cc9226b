/* The same measures at two sizes, and how much each has grown. */
#ifndef COBBLE_BENCH_GROWTH_H
#define COBBLE_BENCH_GROWTH_H

#include "bench/harness/table.h"

#define GROWTH_HEADINGS "measure|smaller|larger|growth"

/* All zeros is an empty one. */
struct growth {
    struct growth_row {
        char name[80];
        double smaller, larger;
    } rows[40];
    size_t count;
};

/* The first figure of a name is that of the smaller size, and the second that of the larger. */
void growth_note(struct growth *growth, double figure, const char *format, ...) COBBLE_PRINTF(3);

void growth_tabulate(const struct growth *growth, struct table *table);

#endif
