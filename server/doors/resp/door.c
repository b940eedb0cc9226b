#include "server/doors/resp/door.h"

#include "server/doors/resp/commands.h"
#include "server/doors/resp/parser.h"
#include "server/doors/resp/spelling.h"

#include <stdlib.h>

/* A stranger is a client that has yet to show a token that is needed. */
enum { STRANGER_WORDS = 16, STRANGER_BYTES = 2048 }; /* Enough for HELLO with a token. */

struct conversation {
    struct cobble_resp_parser parser;
    size_t charged; /* For the parser. */
    struct cobble_resp_session session;
};

static int charge_for_parser(struct conversation *talk, struct cobble_error *err) {
    struct cobble_visit *visit = &talk->session.link.visit;
    size_t size = talk->parser.commands.size + talk->parser.line.size;
    if (size < talk->charged) cobble_account_give(&visit->account, talk->charged - size);
    if (size > talk->charged && cobble_visit_afford(visit, size - talk->charged, err))
        return cobble_failure(err);
    talk->charged = size;
    return COBBLE_OK;
}

/* A stranger's commands are run one at a time, since each may lift the limits on the next. */
static int take_turn(struct conversation *talk, struct cobble_cursor *input,
                     struct cobble_error *err) {
    struct cobble_resp_parser *parser = &talk->parser;
    bool admitted = cobble_resp_is_admitted(&talk->session);
    parser->most_words = admitted ? 1 + COBBLE_MAX_REQUEST_KEYS : STRANGER_WORDS;
    parser->most_bytes = admitted ? COBBLE_MAX_REQUEST_KEY_BYTES : STRANGER_BYTES;
    int rc;
    do rc = cobble_resp_parse(parser, input, err);
    while (!rc && admitted && input->left);
    if (rc == COBBLE_LIMIT && !admitted)
        rc = cobble_fail(err, COBBLE_DENIED, "Authentication required: send a token with AUTH");
    if (rc == COBBLE_INVALID) rc = cobble_wrap(err, "Protocol error");
    if (charge_for_parser(talk, err)) return cobble_failure(err);

    cobble_resp_run(&talk->session, (struct cobble_slice){parser->commands.data, parser->whole});
    cobble_resp_parser_forget_whole(parser);
    return rc ? rc : charge_for_parser(talk, err);
}

static void serve(struct cobble_doorway *doorway, struct cobble_stream *stream) {
    struct conversation *talk = malloc(sizeof *talk);
    if (!talk) return;
    struct cobble_resp_session *session = &talk->session;
    struct cobble_resp_link *link = &session->link;
    memset(talk, 0, offsetof(struct conversation, session.link)); /* The link clears itself. */
    cobble_resp_link_open(link, doorway, stream);

    struct cobble_cursor input = {0};
    struct cobble_error err;
    int rc = COBBLE_OK;
    while (!rc && !session->quitting) {
        cobble_resp_is_admitted(session); /* So that a silent stranger's time runs. */
        if (!input.left) input = cobble_cursor_over(cobble_resp_receive(link));
        if (!input.left) break;
        rc = take_turn(talk, &input, &err);
    }
    if (rc && !session->quitting)
        cobble_resp_refuse(link, rc == COBBLE_DENIED ? "NOAUTH" : cobble_resp_kind_of(err.code),
                           err.message);
    cobble_resp_parser_free(&talk->parser);
    cobble_buffer_free(&session->multi.commands);
    cobble_resp_link_close(link);
    free(talk);
}

int cobble_resp_open(struct cobble_desk *desk, const char *address, struct cobble_doorway *doorway,
                     struct cobble_error *err) {
    COBBLE_ASSERT(desk->source);
    *doorway = (struct cobble_doorway){desk, serve, "-ERR max number of clients reached\r\n",
                                       "-ERR this port needs TLS; use rediss://\r\n"};
    int rc = cobble_doorway_open(doorway, address, err);
    if (!rc)
        cobble_log(desk->log, "answering Redis's protocol on redis%s://%s",
                   cobble_guard_has_tls(desk->guard) ? "s" : "",
                   cobble_address_text(&doorway->port.address).text);
    return rc;
}
