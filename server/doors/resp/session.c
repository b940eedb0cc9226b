#include "server/doors/resp/session.h"

#include "server/doors/resp/spelling.h"

#include <unistd.h>

enum { ADMIT_WITHIN_MS = 10000 };

bool cobble_resp_is_admitted(struct cobble_resp_session *session) {
    struct cobble_resp_link *link = &session->link;
    const struct cobble_desk *desk = link->visit.desk;
    struct cobble_error ignored;
    if (!cobble_guard_admit(desk->guard, &link->visit.pass, &ignored))
        link->admit_by = COBBLE_NEVER;
    else if (link->admit_by == COBBLE_NEVER)
        link->admit_by = cobble_now(desk->env) + ADMIT_WITHIN_MS * COBBLE_NS_PER_MS;
    return link->admit_by == COBBLE_NEVER;
}

bool cobble_resp_check_admitted(struct cobble_resp_session *session) {
    struct cobble_resp_link *link = &session->link;
    if (cobble_resp_is_admitted(session)) return true;
    cobble_visit_count_denial(&link->visit);
    cobble_resp_refuse(link, "NOAUTH",
                       link->visit.pass.shown ? "the token has been withdrawn"
                                              : "Authentication required: send a token with AUTH");
    return false;
}

static bool show_token(struct cobble_resp_session *session, struct cobble_slice token) {
    struct cobble_resp_link *link = &session->link;
    struct cobble_pass pass = cobble_pass_of(token);
    struct cobble_error err;
    if (cobble_guard_admit(link->visit.desk->guard, &pass, &err)) {
        cobble_visit_count_denial(&link->visit);
        cobble_resp_refuse(link, "WRONGPASS", err.message);
        return false;
    }
    link->visit.pass = pass;
    link->admit_by = COBBLE_NEVER;
    return true;
}

/* The token says who the user is. */
void cobble_resp_auth(struct cobble_resp_session *session, struct cobble_resp_command command) {
    if (command.count == 2) cobble_resp_take_argument(&command);
    if (show_token(session, cobble_resp_take_argument(&command)))
        cobble_resp_put_ok(&session->link);
}

static bool set_name(struct cobble_resp_session *session, struct cobble_slice name) {
    bool fits = name.size < sizeof session->name;
    if (fits)
        *cobble_slice_copy(session->name, name) = '\0';
    else
        cobble_resp_refuse(&session->link, "ERR", "a client's name has at most 255 bytes");
    return fits;
}

static void say_hello(struct cobble_resp_link *link) {
    static const char *const facts[] = {
        "server", "cobbledb",   "version", COBBLE_RESP_REDIS_VERSION,
        "mode",   "standalone", "role",    "master"};
    cobble_resp_put_map(link, COBBLE_COUNT_OF(facts) / 2 + 3);
    for (size_t i = 0; i < COBBLE_COUNT_OF(facts); i++) cobble_resp_put_text(link, facts[i]);
    cobble_resp_put_text(link, "proto");
    cobble_resp_put_number(link, ':', (size_t)link->version);
    cobble_resp_put_text(link, "id");
    cobble_resp_put_number(link, ':', (size_t)gettid());
    cobble_resp_put_text(link, "modules");
    cobble_resp_put_number(link, '*', 0);
}

void cobble_resp_hello(struct cobble_resp_session *session, struct cobble_resp_command command) {
    struct cobble_resp_link *link = &session->link;
    int version = link->version;
    if (command.count) {
        struct cobble_slice asked = cobble_resp_take_argument(&command);
        version = cobble_resp_word_is(asked, "2") ? 2 : cobble_resp_word_is(asked, "3") ? 3 : 0;
    }
    if (!version) {
        cobble_resp_refuse(link, "NOPROTO", "the protocol's version must be 2 or 3");
        return;
    }
    struct cobble_slice token = {0}, name = {0};
    while (command.count) {
        struct cobble_slice option = cobble_resp_take_argument(&command);
        if (cobble_resp_word_is(option, "auth") && command.count >= 2) {
            cobble_resp_take_argument(&command);
            token = cobble_resp_take_argument(&command);
        } else if (cobble_resp_word_is(option, "setname") && command.count) {
            name = cobble_resp_take_argument(&command);
        } else { /* Not quoted: it may be a token in the wrong place. */
            cobble_resp_refuse(link, "ERR", "write HELLO VERSION [AUTH USER TOKEN] [SETNAME NAME]");
            return;
        }
    }
    if (!(token.data ? show_token(session, token) : cobble_resp_check_admitted(session))) return;
    if (name.data && !set_name(session, name)) return;
    link->version = version;
    say_hello(link);
}

void cobble_resp_client(struct cobble_resp_session *session, struct cobble_resp_command command) {
    struct cobble_resp_link *link = &session->link;
    struct cobble_slice what = cobble_resp_take_argument(&command);
    size_t count = command.count;
    if (cobble_resp_word_is(what, "setname") && count == 1) {
        if (set_name(session, cobble_resp_take_argument(&command))) cobble_resp_put_ok(link);
    } else if (cobble_resp_word_is(what, "getname") && !count) {
        if (*session->name)
            cobble_resp_put_text(link, session->name);
        else
            cobble_resp_put_nil(link);
    } else if (cobble_resp_word_is(what, "id") && !count) {
        cobble_resp_put_number(link, ':', (size_t)gettid());
    } else if (cobble_resp_word_is(what, "setinfo") && count == 2) {
        cobble_resp_put_ok(link);
    } else {
        cobble_resp_refuse_subcommand(link, what);
    }
}
