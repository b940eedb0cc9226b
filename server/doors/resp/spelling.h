/* Replies, as the link's version of the protocol spells them. */
#ifndef COBBLE_SERVER_DOORS_RESP_SPELLING_H
#define COBBLE_SERVER_DOORS_RESP_SPELLING_H

#include "server/doors/resp/link.h"

void cobble_resp_put_raw(struct cobble_resp_link *link, const char *text);
void cobble_resp_put_ok(struct cobble_resp_link *link);
void cobble_resp_put_number(struct cobble_resp_link *link, char mark, size_t number);
void cobble_resp_put_map(struct cobble_resp_link *link, size_t pairs);
void cobble_resp_put_nil(struct cobble_resp_link *link);
void cobble_resp_put_string(struct cobble_resp_link *link, struct cobble_slice bytes);
void cobble_resp_put_text(struct cobble_resp_link *link, const char *text); /* As a string. */

/* A string whose bytes must last until cobble_resp_reclaim(). */
void cobble_resp_lend_string(struct cobble_resp_link *link, struct cobble_slice bytes);

/* `kind` is a word such as "ERR". Whatever the message quotes, the reply is one line of UTF-8. */
void cobble_resp_put_error(struct cobble_resp_link *link, const char *kind,
                           struct cobble_slice message);
void cobble_resp_refuse(struct cobble_resp_link *link, const char *kind, const char *message);
const char *cobble_resp_kind_of(enum cobble_code code);

/* Errors that quote the start of a word of the client's. */
void cobble_resp_refuse_word(struct cobble_resp_link *link, const char *before,
                             struct cobble_slice word, const char *after);
void cobble_resp_refuse_subcommand(struct cobble_resp_link *link, struct cobble_slice word);

#endif
