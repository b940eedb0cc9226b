/* What each of Redis's commands does here. */
#ifndef COBBLE_SERVER_DOORS_RESP_COMMANDS_H
#define COBBLE_SERVER_DOORS_RESP_COMMANDS_H

#include "server/doors/resp/session.h"

/* `commands` are whole ones from the parser. */
void cobble_resp_run(struct cobble_resp_session *session, struct cobble_slice commands);

#endif
