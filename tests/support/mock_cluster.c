#include "tests/support/mock_cluster.h"

#include "client/routing/fanout.h"
#include "client/source.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SOCKETS = 512, MAX_REPLIES = 1024 };

struct mock_cluster mock;

static struct pollfd sockets[MAX_SOCKETS];
static size_t node_at[MAX_SOCKETS], socket_count;

static struct reply {
    int fd;
    uint64_t due_ms;
    struct cobble_buffer frame;
} replies[MAX_REPLIES];
static size_t reply_count;

static struct cobble_source *source;
static struct cobble_queue *queue;
static _Atomic uint64_t now_ms = 1000000;

static uint64_t read_clock(struct cobble_clock *clock) {
    (void)clock;
    return now_ms * COBBLE_NS_PER_MS;
}

static struct cobble_clock mock_clock = {read_clock};
static const struct cobble_env env = {&cobble_system_fs, &mock_clock};

/* Nodes */

static void add_socket(int fd, size_t node) {
    COBBLE_ASSERT(fd >= 0 && socket_count < MAX_SOCKETS);
    node_at[socket_count] = node;
    sockets[socket_count++] = (struct pollfd){fd, POLLIN, 0};
}

static void drop_reply(size_t i) {
    cobble_buffer_free(&replies[i].frame);
    memmove(replies + i, replies + i + 1, (--reply_count - i) * sizeof *replies);
}

static void drop_socket(size_t i) {
    for (size_t r = reply_count; r-- > 0;)
        if (replies[r].fd == sockets[i].fd) drop_reply(r);
    close(sockets[i].fd);
    sockets[i] = sockets[--socket_count];
    node_at[i] = node_at[socket_count];
}

static void append_error(struct cobble_buffer *out, uint64_t id, enum cobble_code code) {
    uint8_t frame[COBBLE_MAX_ERROR_FRAME];
    size_t size = cobble_error_encode(frame, id, &(struct cobble_error){code, "refused"});
    cobble_buffer_append(out, (struct cobble_slice){frame, size});
}

static void append_routes(struct cobble_buffer *out, uint64_t id, const struct mock_node *node) {
    struct test_layout layout = mock.layout;
    if (node->foreign) layout = (struct test_layout){{"another store"}};
    cobble_buffer_extend(out, COBBLE_FRAME_HEADER);
    cobble_buffer_append_le(out, 0, 4);
    test_encode_routes(&layout, out);
    cobble_frame_encode(out->data, COBBLE_FRAME_ROUTES, out->size - COBBLE_FRAME_HEADER, id);
}

/* A value is the number of the node, the version, and then the key. */
static void append_answers(struct cobble_buffer *out, uint64_t id, const struct mock_node *node,
                           struct cobble_get get) {
    size_t head_size = cobble_answers_head_size(get.key_count);
    cobble_buffer_extend(out, head_size);
    for (size_t i = 0; i < get.key_count; i++) {
        struct cobble_slice key = cobble_take_key(&get.keys);
        struct cobble_wire_answer answer = {
            {node->lacks >> test_partition_of(key) & 1 ? COBBLE_UNAVAILABLE : node->rot}};
        if (answer.answer.code == COBBLE_OK) {
            answer.answer = (struct cobble_answer){COBBLE_OK, {NULL, 2 + key.size}, node->commit};
            cobble_buffer_append_le(out, (uint64_t)(node - mock.nodes) | node->version << 8, 2);
            cobble_buffer_append(out, key);
        }
        cobble_answer_encode(out->data + cobble_answers_head_size(i), &answer);
    }
    struct cobble_answers answers = {0, get.key_count, node->version};
    cobble_answers_encode(out->data, id, &answers, out->size - head_size);
}

static void respond(int fd, struct mock_node *node, struct cobble_frame frame,
                    struct cobble_slice body) {
    COBBLE_ASSERT(reply_count < MAX_REPLIES);
    struct reply *reply = &replies[reply_count++];
    *reply = (struct reply){fd, now_ms};
    if (frame.type == COBBLE_FRAME_GET_ROUTES) append_routes(&reply->frame, frame.id, node);
    if (frame.type == COBBLE_FRAME_GET) append_error(&reply->frame, frame.id, COBBLE_REDIRECT);
    if (frame.type != COBBLE_FRAME_GET_HELD) return;

    struct cobble_get get;
    body.size -= sizeof(struct cobble_id);
    assert_ok(cobble_get_decode(body, &get, &test_error));
    node->requests++;
    reply->due_ms += node->delay_ms;
    if (node->overloaded)
        append_error(&reply->frame, frame.id, COBBLE_OVERLOADED);
    else if (node->foreign || node->commit < get.min_commit)
        append_error(&reply->frame, frame.id, node->foreign ? COBBLE_UNAVAILABLE : COBBLE_BEHIND);
    else
        append_answers(&reply->frame, frame.id, node, get);
}

static void handle_socket(size_t i) {
    int fd = sockets[i].fd;
    struct mock_node *node = &mock.nodes[node_at[i]];
    struct cobble_frame frame;
    struct cobble_buffer body = {0};
    if (fd == node->listener)
        add_socket(accept(fd, NULL, NULL), node_at[i]);
    else if (serving_receive(fd, &frame, &body))
        respond(fd, node, frame, cobble_buffer_slice(&body));
    else
        drop_socket(i);
    cobble_buffer_free(&body);
}

/* Returns false if they had nothing to do. */
static bool let_nodes_work(int wait_ms) {
    bool worked = poll(sockets, socket_count, wait_ms) > 0;
    for (size_t i = socket_count; i-- > 0;)
        if (sockets[i].revents) handle_socket(i);
    for (size_t r = reply_count; r-- > 0;) {
        if (replies[r].due_ms > now_ms) continue;
        serving_send(replies[r].fd, cobble_buffer_slice(&replies[r].frame));
        drop_reply(r);
        worked = true;
    }
    return worked;
}

static void listen_at_a_new_address(size_t node) {
    int fd = mock.nodes[node].listener = serving_dead_address(&mock.layout.nodes[node].address);
    ck_assert_int_eq(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), 0);
    ck_assert_int_eq(listen(fd, SOMAXCONN), 0);
    add_socket(fd, node);
}

void mock_start(size_t node_count) {
    mock = (struct mock_cluster){test_full_layout(node_count)};
    for (size_t n = 0; n < TEST_MAX_NODES; n++) mock.nodes[n] = (struct mock_node){1, 1, 1};
    for (size_t n = 0; n < node_count; n++) listen_at_a_new_address(n);
}

/* Its port stays bound, so that nothing else on the machine can get it. */
void mock_kill(size_t node) {
    int listener = mock.nodes[node].listener;
    for (size_t i = socket_count; i-- > 0;) {
        if (sockets[i].fd == listener) {
            shutdown(listener, SHUT_RD);
            sockets[i].fd = -1;
        } else if (node_at[i] == node) {
            drop_socket(i);
        }
    }
}

void mock_move(size_t node, size_t successor) {
    for (size_t i = 0; i < socket_count; i++)
        if (node_at[i] == node) node_at[i] = successor;
    mock.nodes[successor].listener = mock.nodes[node].listener;
    listen_at_a_new_address(node);
}

size_t mock_count_requests(void) {
    size_t count = 0;
    for (struct mock_node *node = mock.nodes; node < mock.nodes + TEST_MAX_NODES; node++) {
        count += node->requests;
        node->requests = 0;
    }
    return count;
}

/* The client */

/* Routes are fetched by a thread of the library's, for which the clock must wait. */
static bool is_waiting_for_routes(void) {
    const struct cobble_call *call = TAILQ_FIRST(&queue->calls.active);
    return call && call->fanout && call->fanout->enquired_at &&
           !cobble_atlas_has_enquired(source->atlas, call->fanout->enquired_at);
}

static void note_answers(const struct cobble_request *request, const struct cobble_reply *reply) {
    uint64_t version = 0;
    for (size_t i = 0; i < reply->count; i++) {
        const struct cobble_answer *answer = &reply->answers[i];
        struct mock_answer *noted = &mock.answers[i];
        *noted = (struct mock_answer){answer->code, test_partition_of(request->keys[i])};
        assert_that(answer->code != COBBLE_MISSING, "key %zu reads as missing", i);
        if (answer->code != COBBLE_OK) continue;

        struct cobble_cursor value = cobble_cursor_over(answer->value);
        noted->node = cobble_take_le(&value, 1);
        noted->version = cobble_take_le(&value, 1);
        noted->commit = answer->commit;
        assert_that(cobble_slice_equal(cobble_take(&value, value.left), request->keys[i]),
                    "key %zu has another's value", i);
        assert_that(!version || noted->version == version, "one reply has two versions");
        assert_that(answer->commit >= request->min_commit, "key %zu is too old", i);
        version = noted->version;
    }
}

int mock_get(size_t first, size_t count) {
    COBBLE_ASSERT(count <= COBBLE_COUNT_OF(mock.answers));
    struct cobble_request *request = serving_request(first, count);
    request->min_commit = mock.min_commit;
    request->timeout_ms = MOCK_TIMEOUT_MS;
    now_ms++;
    mock.elapsed_ms = 0;
    assert_ok(cobble_queue_submit(queue, request, NULL, &test_error));

    struct cobble_completion done;
    while (!cobble_queue_next(queue, 0, &done)) {
        bool waiting = is_waiting_for_routes();
        if (let_nodes_work(waiting) || waiting) continue;
        now_ms++;
        mock.elapsed_ms++;
        if (mock.each_tick) mock.each_tick();
        let_nodes_work(0);
    }
    if (done.reply) note_answers(request, done.reply);
    cobble_reply_free(done.reply);
    free(request);
    test_error = done.error;
    return (int)done.error.code;
}

unsigned mock_get_all(size_t first, size_t count) {
    unsigned nodes = 0;
    assert_ok(mock_get(first, count));
    for (size_t i = 0; i < count; i++) {
        assert_that(!mock.answers[i].code, "key %zu has code %d", i, mock.answers[i].code);
        nodes |= 1U << mock.answers[i].node;
    }
    return nodes;
}

void mock_leave_waiting(size_t key) {
    serving_submit(queue, serving_request(key, 1), NULL);
    let_nodes_work(0);
}

void mock_connect(struct cobble_options options) {
    struct cobble_path address = cobble_path("cobble://%s", mock.layout.nodes[0].address.text);
    assert_ok(cobble_open(address.text, &options, &source, &test_error));
    source->env = &env;
    queue = serving_queue(source);
    assert_ok(mock_get(0, 0));
    mock_count_requests();
}

struct cobble_source *mock_source(void) {
    return source;
}

void mock_sleep(uint64_t ms) {
    while (let_nodes_work(0)) continue;
    now_ms += ms;
    while (let_nodes_work(0)) continue;
}

void mock_announce(void) {
    uint64_t since = ++now_ms * COBBLE_NS_PER_MS;
    cobble_atlas_hurry(source->atlas);
    while (!cobble_atlas_has_enquired(source->atlas, since)) let_nodes_work(1);
}

void mock_stop(void) {
    cobble_queue_close(queue);
    cobble_close(source);
    while (socket_count) drop_socket(0);
}
