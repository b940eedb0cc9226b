/* What a connection remembers between commands, and the commands that say who its client is. */
#ifndef COBBLE_SERVER_DOORS_RESP_SESSION_H
#define COBBLE_SERVER_DOORS_RESP_SESSION_H

#include "server/doors/resp/link.h"
#include "server/doors/resp/parser.h"

/* Clients choose what to send by this. */
#define COBBLE_RESP_REDIS_VERSION "7.0.0"

/* Open the link, and zero the rest. */
struct cobble_resp_session {
    bool quitting;
    char name[256];
    struct {
        bool open, spoilt;
        size_t count;
        struct cobble_buffer commands;
    } multi;
    struct cobble_resp_link link;
};

/* Judges its token anew. A stranger's time starts when it is first found to be one. */
bool cobble_resp_is_admitted(struct cobble_resp_session *session);

/* The same, and a stranger is told so. */
bool cobble_resp_check_admitted(struct cobble_resp_session *session);

void cobble_resp_auth(struct cobble_resp_session *session, struct cobble_resp_command command);
void cobble_resp_hello(struct cobble_resp_session *session, struct cobble_resp_command command);
void cobble_resp_client(struct cobble_resp_session *session, struct cobble_resp_command command);

#endif
