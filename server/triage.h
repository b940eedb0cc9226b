/* Which sockets an overloaded loop reads.
 *
 * To read a lone request and refuse it takes two system calls. With cheap requests on many
 * connections, those calls alone would fill the CPU. So while a loop is refusing requests, it reads
 * only enough sockets to keep its line going, and picks those that have just been written to. Their
 * newest request is worth serving, and its reply carries the refusals of the older ones. */
#ifndef COBBLE_SERVER_TRIAGE_H
#define COBBLE_SERVER_TRIAGE_H

#include "server/connection.h"

static inline bool cobble_triage_is_on(const struct cobble_lane *lane) {
    return lane->now < lane->triage_until;
}

/* Notes that input has come, and leaves it in the socket. */
void cobble_triage_put_off(struct cobble_connection *connection);

/* Reads some of the connections that were put off, or all once the overload is over. */
void cobble_triage_take_in(struct cobble_lane *lane);

#endif
