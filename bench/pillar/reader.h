/* Reads what Lorry has delivered, through the public header. A wrong page ends the run. */
#ifndef COBBLE_BENCH_READER_H
#define COBBLE_BENCH_READER_H

#include "bench/harness/page_lines.h"

/* False if any is missing. */
bool reader_finds(struct cobble_source *source, const char *table, struct page_range pages);

#endif
