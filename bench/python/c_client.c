/* The C side of compare.py. Reads a turn's keys from standard input, gets them in batches,
 * and writes each batch's nanoseconds, until the input ends. */
#include "base/env.h"
#include "cobble.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURN = 100, BATCH = 12, KEY_SIZE = 16, VALUE_SIZE = 50000 };

/* A value is its key, many times over. */
static void check(const struct cobble_reply *reply, const struct cobble_slice *keys) {
    for (size_t i = 0; i < BATCH; i++) {
        const char *value = reply->answers[i].value.data;
        if (reply->answers[i].code || reply->answers[i].value.size != VALUE_SIZE ||
            memcmp(value, keys[i].data, KEY_SIZE) != 0 ||
            memcmp(value, value + KEY_SIZE, VALUE_SIZE - KEY_SIZE) != 0)
            errx(EXIT_FAILURE, "key %.*s has a wrong value", KEY_SIZE, (const char *)keys[i].data);
    }
}

int main(int argc, char **argv) {
    if (argc != 4) errx(EXIT_FAILURE, "usage: SOURCE TABLE CACHE_BYTES");
    struct cobble_options options = {.cache_bytes = strtoull(argv[3], NULL, 10)};
    struct cobble_source *source;
    struct cobble_reply *reply = NULL;
    struct cobble_error error;
    if (cobble_open(argv[1], &options, &source, &error)) errx(EXIT_FAILURE, "%s", error.message);

    static char turn[TURN][BATCH][KEY_SIZE];
    while (fread(turn, sizeof turn, 1, stdin)) {
        uint64_t times[TURN];
        for (size_t b = 0; b < TURN; b++) {
            struct cobble_slice keys[BATCH];
            for (size_t i = 0; i < BATCH; i++)
                keys[i] = (struct cobble_slice){turn[b][i], KEY_SIZE};
            uint64_t began = cobble_now(&cobble_system_env);
            cobble_reply_free(reply);
            if (cobble_get(source, &(struct cobble_request){argv[2], keys, BATCH}, &reply, &error))
                errx(EXIT_FAILURE, "%s", error.message);
            times[b] = cobble_now(&cobble_system_env) - began;
            check(reply, keys);
        }
        if (!fwrite(times, sizeof times, 1, stdout) || fflush(stdout)) err(EXIT_FAILURE, "write");
    }
    cobble_reply_free(reply);
    cobble_close(source);
    return EXIT_SUCCESS;
}
