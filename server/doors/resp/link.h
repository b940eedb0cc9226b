/* The bytes to and from one Redis client.
 *
 * Many clients send a whole pipeline before they read anything. So while a reply waits for room,
 * the link goes on reading, into a backlog that is charged to the visit. */
#ifndef COBBLE_SERVER_DOORS_RESP_LINK_H
#define COBBLE_SERVER_DOORS_RESP_LINK_H

#include "server/doors/doorway.h"

#include <sys/queue.h>

enum { COBBLE_RESP_PIECE = 16 * 1024, COBBLE_RESP_PARTS = 64 };

struct cobble_resp_link {
    struct cobble_doorway *doorway;
    struct cobble_stream *stream;
    struct cobble_visit visit;
    int version;        /* Of the protocol: 2 or 3. */
    uint64_t admit_by;  /* COBBLE_NEVER unless the client is a stranger, who gets no backlog. */
    uint64_t stop_by;   /* COBBLE_NEVER until the door is seen to be closing. */
    uint64_t next_look; /* When next to check for that. */
    bool ended;         /* Nothing more will come. */
    bool broken;        /* Nothing more can be sent. */
    bool borrows;       /* Some of the parts are not in `output`. */
    size_t part_count, output_size;
    STAILQ_HEAD(, cobble_resp_piece) backlog;
    struct iovec parts[COBBLE_RESP_PARTS];
    uint8_t input[COBBLE_RESP_PIECE], output[COBBLE_RESP_PIECE];
};

void cobble_resp_link_open(struct cobble_resp_link *link, struct cobble_doorway *doorway,
                           struct cobble_stream *stream);

/* Sends what is owed, and settles the visit. */
void cobble_resp_link_close(struct cobble_resp_link *link);

/* Sends what is owed, and waits for more bytes, which last until the next call. None is the end. */
struct cobble_slice cobble_resp_receive(struct cobble_resp_link *link);

/* False once the door has been closing for a few seconds. */
bool cobble_resp_has_time(struct cobble_resp_link *link);

/* None of the rest can fail, except by setting `broken`. */

void cobble_resp_put(struct cobble_resp_link *link, struct cobble_slice bytes);

/* The same, but a long slice is not copied, so it must last until cobble_resp_reclaim(). */
void cobble_resp_lend(struct cobble_resp_link *link, struct cobble_slice bytes);
void cobble_resp_reclaim(struct cobble_resp_link *link);

#endif
