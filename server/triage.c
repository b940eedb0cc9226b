#include "server/triage.h"

enum {
    LONG_LINE = 64,    /* Connections. It is more than a round serves, even of the cheapest. */
    OLDEST_A_ROUND = 2 /* So that a client that only waits is answered too. */
};

/* The list is in the order of the latest input. Of those heard in one round, the one that has been
 * put off for longest comes last, and so is read first. */
void cobble_triage_put_off(struct cobble_connection *connection) {
    struct cobble_lane *lane = connection->lane;
    cobble_connection_end_put_off(connection);
    connection->is_put_off = true;
    connection->heard_at = lane->now;
    connection->unread_since =
        cobble_min(connection->unread_since, cobble_connection_clock(connection));

    struct cobble_connection *before = TAILQ_LAST(&lane->put_off, cobble_connection_list);
    while (before && before->heard_at == lane->now &&
           before->unread_since < connection->unread_since)
        before = TAILQ_PREV(before, cobble_connection_list, in_put_off);
    if (before)
        TAILQ_INSERT_AFTER(&lane->put_off, before, connection, in_put_off);
    else
        TAILQ_INSERT_HEAD(&lane->put_off, connection, in_put_off);
}

void cobble_triage_take_in(struct cobble_lane *lane) {
    for (size_t i = 0; !TAILQ_EMPTY(&lane->put_off); i++) {
        if (i < OLDEST_A_ROUND || !cobble_triage_is_on(lane))
            cobble_connection_take_in(TAILQ_FIRST(&lane->put_off));
        else if (lane->line_length < LONG_LINE || !cobble_lane_has_room(lane)) /* CPU to spare. */
            cobble_connection_take_in(TAILQ_LAST(&lane->put_off, cobble_connection_list));
        else
            break;
    }
}
