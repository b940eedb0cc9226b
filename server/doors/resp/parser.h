/* Turns what a Redis client sends, in pieces of any size, into commands. */
#ifndef COBBLE_SERVER_DOORS_RESP_PARSER_H
#define COBBLE_SERVER_DOORS_RESP_PARSER_H

#include "base/buffer.h"
#include "base/error.h"

#define COBBLE_RESP_MAX_INLINE (64 * COBBLE_KIB)

/* Set the limits of one command, and zero the rest. */
struct cobble_resp_parser {
    size_t most_words, most_bytes;

    /* Each is a count of words and then the words, with a size before each. Only the first `whole`
     * bytes are finished commands. */
    struct cobble_buffer commands;
    size_t whole;

    struct cobble_buffer line;
    size_t words_left, bytes_seen;
    size_t word_left; /* With its CR and LF. */
};

/* Takes bytes until they run out or a command is finished. After an error the stream is lost.
 * Errors: INVALID, LIMIT, NO_MEMORY. */
int cobble_resp_parse(struct cobble_resp_parser *parser, struct cobble_cursor *input,
                      struct cobble_error *err);

void cobble_resp_parser_forget_whole(struct cobble_resp_parser *parser);
void cobble_resp_parser_free(struct cobble_resp_parser *parser);

struct cobble_resp_command {
    struct cobble_slice bytes; /* All of it, as the parser left it. */
    struct cobble_slice name;
    size_t count; /* Of the arguments that are left. */
    struct cobble_cursor arguments;
};

struct cobble_resp_command cobble_resp_take_command(struct cobble_cursor *commands);

/* Empty if none is left. */
struct cobble_slice cobble_resp_take_argument(struct cobble_resp_command *command);

/* Whatever its case. */
bool cobble_resp_word_is(struct cobble_slice word, const char *name);

#endif
