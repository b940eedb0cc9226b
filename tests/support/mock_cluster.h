/* Mock nodes, and a client that routes among them, all on the test's own thread and on a clock of
 * their own. That moves a millisecond whenever nobody has anything to do, so a test sees the same
 * delays however busy the machine is. */
#ifndef COBBLE_TESTS_SUPPORT_MOCK_CLUSTER_H
#define COBBLE_TESTS_SUPPORT_MOCK_CLUSTER_H

#include "tests/support/cluster.h"

#define MOCK_HUNG UINT32_MAX
#define MOCK_TIMEOUT_MS 3000

struct mock_node {
    uint64_t version, commit;
    uint32_t delay_ms;    /* For reads. Routes come at once. */
    unsigned lacks;       /* A bit for each partition that it does not hold. */
    enum cobble_code rot; /* If not OK, what it answers for every key. */
    bool foreign;         /* It belongs to another store. */
    bool overloaded;      /* It refuses every read. */
    size_t requests;
    int listener;
};

/* A test may change any of this between requests. */
extern struct mock_cluster {
    struct test_layout layout; /* What nodes say when they are asked for the routes. */
    struct mock_node nodes[TEST_MAX_NODES];
    uint64_t min_commit;     /* For the requests from now on. */
    void (*each_tick)(void); /* May be NULL. */

    /* Of the last request. */
    uint64_t elapsed_ms;
    struct mock_answer {
        enum cobble_code code;
        size_t partition;
        size_t node; /* These three if it is OK. */
        uint64_t version, commit;
    } answers[200];
} mock;

/* Every node holds everything as of commit 1 of version 1, and answers in a millisecond. */
void mock_start(size_t node_count);
void mock_stop(void);

/* Gives the client the first node's address, and returns once it has learnt the routes. */
void mock_connect(struct cobble_options options);

/* Makes the client ask for the routes now, and not when it next sees fit. */
void mock_announce(void);

/* Refuses connections from now on. */
void mock_kill(size_t node);

/* Gives a node a new address. `successor`, which the routes do not list, takes over the old. */
void mock_move(size_t node, size_t successor);

/* Asks for `count` keys from number `first`, all of which have values. Checks that no answer is
 * `missing` or another key's, and that all are of one version. Returns the request's code. */
int mock_get(size_t first, size_t count);

/* The same, and every key must get its value. Returns a bit for each node that gave one. */
unsigned mock_get_all(size_t first, size_t count);

/* Asks for one key, and does not wait. It must not finish before the test's last request. */
void mock_leave_waiting(size_t key);

/* The client's source, for a test that wants more queues. */
struct cobble_source *mock_source(void);

/* Moves the clock on. The nodes work, and the client does not. */
void mock_sleep(uint64_t ms);

/* The reads that all nodes have received since the last call. */
size_t mock_count_requests(void);

#endif
