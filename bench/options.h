/* The command line of cobble-bench. */
#ifndef COBBLE_BENCH_OPTIONS_H
#define COBBLE_BENCH_OPTIONS_H

#include "bench/suites/suites.h"

enum { MAX_SUITES = 32 };

struct options {
    struct settings settings;
    const struct suite *suites[MAX_SUITES]; /* Those chosen, in the order that they must run. */
    size_t suite_count;
    unsigned peers; /* Of them all. */
};

/* Exits on --help and on wrong usage. */
struct options options_parse(int argc, char **argv);

#endif
