#include "server/doors/resp/spelling.h"

#include "ingest/input/json_print.h"
#include "ingest/input/text.h"

enum { LONGEST_QUOTE = 64 };

void cobble_resp_put_raw(struct cobble_resp_link *link, const char *text) {
    cobble_resp_put(link, cobble_text(text));
}

void cobble_resp_put_ok(struct cobble_resp_link *link) {
    cobble_resp_put_raw(link, "+OK\r\n");
}

void cobble_resp_put_number(struct cobble_resp_link *link, char mark, size_t number) {
    char text[32], *end = text + sizeof text, *at = end;
    *--at = '\n';
    *--at = '\r';
    do *--at = (char)('0' + number % 10);
    while (number /= 10);
    *--at = mark;
    cobble_resp_put(link, (struct cobble_slice){at, (size_t)(end - at)});
}

void cobble_resp_put_map(struct cobble_resp_link *link, size_t pairs) {
    if (link->version == 2)
        cobble_resp_put_number(link, '*', 2 * pairs);
    else
        cobble_resp_put_number(link, '%', pairs);
}

void cobble_resp_put_nil(struct cobble_resp_link *link) {
    cobble_resp_put_raw(link, link->version == 2 ? "$-1\r\n" : "_\r\n");
}

void cobble_resp_put_string(struct cobble_resp_link *link, struct cobble_slice bytes) {
    cobble_resp_put_number(link, '$', bytes.size);
    cobble_resp_put(link, bytes);
    cobble_resp_put_raw(link, "\r\n");
}

void cobble_resp_put_text(struct cobble_resp_link *link, const char *text) {
    cobble_resp_put_string(link, cobble_text(text));
}

void cobble_resp_lend_string(struct cobble_resp_link *link, struct cobble_slice bytes) {
    cobble_resp_put_number(link, '$', bytes.size);
    cobble_resp_lend(link, bytes);
    cobble_resp_put_raw(link, "\r\n");
}

void cobble_resp_put_error(struct cobble_resp_link *link, const char *kind,
                           struct cobble_slice message) {
    struct cobble_utf8_message line = cobble_message_as_utf8(message);
    for (char *byte = line.text; *byte; byte++)
        if ((unsigned char)*byte < ' ') *byte = ' ';
    const char *const parts[] = {"-", kind, " ", line.text, "\r\n"};
    for (size_t i = 0; i < COBBLE_COUNT_OF(parts); i++) cobble_resp_put_raw(link, parts[i]);
}

void cobble_resp_refuse(struct cobble_resp_link *link, const char *kind, const char *message) {
    cobble_resp_put_error(link, kind, cobble_text(message));
}

void cobble_resp_refuse_word(struct cobble_resp_link *link, const char *before,
                             struct cobble_slice word, const char *after) {
    struct cobble_error err;
    cobble_error_set(&err, COBBLE_INVALID, "%s '%.*s'%s", before,
                     COBBLE_QUOTED_UP_TO(word, LONGEST_QUOTE), after);
    cobble_resp_refuse(link, "ERR", err.message);
}

void cobble_resp_refuse_subcommand(struct cobble_resp_link *link, struct cobble_slice word) {
    cobble_resp_refuse_word(link, "unknown subcommand or wrong number of arguments for", word, "");
}

const char *cobble_resp_kind_of(enum cobble_code code) {
    switch (code) {
    case COBBLE_DENIED: return "NOPERM";
    case COBBLE_NO_MEMORY:
    case COBBLE_UNAVAILABLE:
    case COBBLE_OVERLOADED:
    case COBBLE_DEADLINE:
    case COBBLE_BEHIND: return "TRYAGAIN";
    default: return "ERR";
    }
}
