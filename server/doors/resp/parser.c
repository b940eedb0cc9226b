#include "server/doors/resp/parser.h"

#include "ingest/input/text.h"

#include <ctype.h>
#include <stdlib.h>

enum { NUMBER_WIDTH = 4, LONGEST_HEADER = 20, TLS_HANDSHAKE = 0x16 };

static int fail_over(size_t limit, const char *unit, struct cobble_error *err) {
    return cobble_fail(err, COBBLE_LIMIT, "the command is over the limit of %zu %s", limit, unit);
}

/* Arrays of strings, which is what libraries send. */

/* The line is a mark, a number, CR and LF. */
static int read_header(struct cobble_slice line, size_t *number, struct cobble_error *err) {
    const char *text = line.data;
    size_t end = 1;
    for (*number = 0; isdigit((unsigned char)text[end]); end++)
        *number = *number * 10 + (size_t)(text[end] - '0');
    if (end > 1 && text[end] == '\r' && end + 2 == line.size) return COBBLE_OK;
    return cobble_fail(err, COBBLE_INVALID, "a length must follow '%c', and then CR and LF", *text);
}

static int begin_array(struct cobble_resp_parser *parser, struct cobble_slice line,
                       struct cobble_error *err) {
    size_t count;
    if (read_header(line, &count, err)) return cobble_failure(err);
    if (count > parser->most_words) return fail_over(parser->most_words - 1, "arguments", err);
    if (count) cobble_buffer_append_le(&parser->commands, count, NUMBER_WIDTH);
    parser->words_left = count;
    parser->bytes_seen = 0;
    return COBBLE_OK;
}

static int begin_word(struct cobble_resp_parser *parser, struct cobble_slice line,
                      struct cobble_error *err) {
    size_t size;
    if (read_header(line, &size, err)) return cobble_failure(err);
    if ((parser->bytes_seen += size) > parser->most_bytes)
        return fail_over(parser->most_bytes, "bytes", err);
    cobble_buffer_append_le(&parser->commands, size, NUMBER_WIDTH);
    parser->word_left = size + 2;
    return COBBLE_OK;
}

static int continue_word(struct cobble_resp_parser *parser, struct cobble_cursor *input,
                         struct cobble_error *err) {
    if (parser->word_left > 2) {
        size_t size = cobble_min(parser->word_left - 2, input->left);
        cobble_buffer_append(&parser->commands, cobble_take(input, size));
        parser->word_left -= size;
        return COBBLE_OK;
    }
    if (cobble_take_le(input, 1) != (parser->word_left == 2 ? '\r' : '\n'))
        return cobble_fail(err, COBBLE_INVALID, "a string does not end where its length says");
    if (--parser->word_left == 0) parser->words_left--;
    return COBBLE_OK;
}

/* Lines of words, which is what people type. Each line ends with LF, which stops every scan. */

/* `*at` is just after a backslash. */
static char take_escape(const char **at) {
    static const char letters[] = "nrtba", bytes[] = "\n\r\t\b\a";
    const char *text = (*at)++, *letter = *text ? strchr(letters, *text) : NULL;
    if (*text != 'x' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
        return *(letter ? &bytes[letter - letters] : text);
    *at += 2;
    return (char)strtoul((char[]){text[1], text[2], 0}, NULL, 16);
}

/* False if its quotes do not close at its end. */
static bool take_typed_word(const char **at, struct cobble_buffer *out) {
    char quote = 0;
    while (**at != '\n' && (quote || !cobble_is_space(**at))) {
        char byte = *(*at)++;
        if (quote && byte == quote) return cobble_is_space(**at);
        if (!quote && (byte == '"' || byte == '\'')) {
            quote = byte;
            continue;
        }
        if (byte == '\\' && (quote == '"' ? **at != '\n' : quote && **at == quote))
            byte = take_escape(at);
        cobble_buffer_append_le(out, (uint8_t)byte, 1);
    }
    return !quote;
}

static int read_typed(struct cobble_resp_parser *parser, const char *at, struct cobble_error *err) {
    struct cobble_buffer *out = &parser->commands;
    for (size_t count = 0;;) {
        while (*at != '\n' && cobble_is_space(*at)) at++;
        if (*at == '\n') return COBBLE_OK;
        if (++count > parser->most_words)
            return fail_over(parser->most_words - 1, "arguments", err);

        cobble_buffer_extend(out, count == 1 ? 2 * NUMBER_WIDTH : NUMBER_WIDTH);
        size_t start = out->size;
        if (!take_typed_word(&at, out))
            return cobble_fail(err, COBBLE_INVALID, "the quotes do not match");
        if (out->failed) return cobble_fail_memory(err);
        cobble_store_le(out->data + start - NUMBER_WIDTH, out->size - start, NUMBER_WIDTH);
        cobble_store_le(out->data + parser->whole, count, NUMBER_WIDTH);
    }
}

static int continue_line(struct cobble_resp_parser *parser, struct cobble_cursor *input,
                         struct cobble_error *err) {
    uint8_t mark = parser->line.size ? *parser->line.data : *input->next;
    const uint8_t *end = memchr(input->next, '\n', input->left);
    struct cobble_slice line =
        cobble_take(input, end ? (size_t)(end + 1 - input->next) : input->left);
    bool typed = !parser->words_left && mark != '*';
    size_t size = parser->line.size + line.size,
           longest_typed = cobble_min(COBBLE_RESP_MAX_INLINE, parser->most_bytes);
    if (parser->words_left && mark != '$')
        return cobble_fail(err, COBBLE_INVALID, "each argument must begin with '$'");
    if (mark == TLS_HANDSHAKE) return cobble_fail(err, COBBLE_INVALID, "this port has no TLS");
    if (typed && size > longest_typed) return fail_over(longest_typed, "bytes on a line", err);
    if (!typed && size > LONGEST_HEADER)
        return cobble_fail(err, COBBLE_INVALID, "the length after '%c' does not end", mark);

    if (!end || parser->line.size) {
        cobble_buffer_append(&parser->line, line);
        if (parser->line.failed) return cobble_fail_memory(err);
        if (!end) return COBBLE_OK;
        line = cobble_buffer_slice(&parser->line);
    }
    int rc = typed                ? read_typed(parser, line.data, err)
             : parser->words_left ? begin_word(parser, line, err)
                                  : begin_array(parser, line, err);
    if (parser->line.data) cobble_buffer_free(&parser->line);
    return rc;
}

int cobble_resp_parse(struct cobble_resp_parser *parser, struct cobble_cursor *input,
                      struct cobble_error *err) {
    while (input->left) {
        int rc = parser->word_left ? continue_word(parser, input, err)
                                   : continue_line(parser, input, err);
        if (rc) return rc;
        if (parser->commands.failed) return cobble_fail_memory(err);
        if (parser->words_left || parser->commands.size == parser->whole) continue;
        parser->whole = parser->commands.size;
        break;
    }
    return COBBLE_OK;
}

/* An idle client keeps no room for the largest command that it ever sent. */
void cobble_resp_parser_forget_whole(struct cobble_resp_parser *parser) {
    if (!parser->whole) return;
    struct cobble_buffer rest = {0};
    if (parser->whole < parser->commands.size)
        cobble_buffer_append(
            &rest, cobble_text_from(cobble_buffer_slice(&parser->commands), parser->whole));
    cobble_buffer_free(&parser->commands);
    parser->commands = rest;
    parser->whole = 0;
}

void cobble_resp_parser_free(struct cobble_resp_parser *parser) {
    cobble_buffer_free(&parser->commands);
    cobble_buffer_free(&parser->line);
}

static struct cobble_slice take_word(struct cobble_cursor *words) {
    return cobble_take(words, cobble_take_le(words, NUMBER_WIDTH));
}

struct cobble_resp_command cobble_resp_take_command(struct cobble_cursor *commands) {
    struct cobble_resp_command command = {{commands->next, commands->left}};
    command.count = cobble_take_le(commands, NUMBER_WIDTH) - 1;
    command.name = take_word(commands);
    command.arguments = *commands;
    for (size_t i = 0; i < command.count; i++) take_word(commands);
    command.bytes.size -= commands->left;
    return command;
}

struct cobble_slice cobble_resp_take_argument(struct cobble_resp_command *command) {
    if (!command->count) return cobble_text("");
    command->count--;
    return take_word(&command->arguments);
}

bool cobble_resp_word_is(struct cobble_slice word, const char *name) {
    return cobble_text_resembles(word, cobble_text(name));
}
