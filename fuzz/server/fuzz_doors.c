/* Whole requests, answered from the fixtures' store: the bodies of the HTTP door's routes, and a
 * conversation in Redis's protocol. Replies must be well formed, and no refusal may be our fault.
 */
#include "client/source.h"
#include "fuzz/group.h"
#include "server/doors/dynamodb/operations.h"
#include "server/doors/http/feast.h"
#include "server/doors/http/json_reads.h"
#include "server/doors/resp/commands.h"
#include "server/doors/resp/parser.h"

#include <errno.h>
#include <libaio.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { BUDGET = 8 * COBBLE_MIB };

static struct cobble_error err;
static struct cobble_desk desk = {{BUDGET}, BUDGET};

/* Time passes only when it is looked at, so a request that waits for a commit soon gives up. */
static uint64_t hurried_ns(struct cobble_clock *clock) {
    static uint64_t now;
    (void)clock;
    return now += 50 * COBBLE_NS_PER_MS;
}

/* So that a read is done as soon as it is submitted. */
static uint32_t stay_buffered(struct cobble_file *file) {
    (void)file;
    return 1;
}

/* Stands in for libaio's, in which a request also sleeps until its commit comes. */
int io_getevents(io_context_t ctx, long min_nr, long nr, struct io_event *events,
                 struct timespec *timeout) {
    (void)min_nr, (void)timeout;
    long count = syscall(SYS_io_getevents, ctx, 0L, nr, events, NULL);
    return count < 0 ? -errno : (int)count;
}

/* Only the kernel points at a read that has outlived its request, which looks like a leak. A
 * request that waits in vain collects those meanwhile. */
static void collect_late_reads(void) {
    struct cobble_request request = {"plain", .min_commit = 1000, .timeout_ms = 1000};
    struct cobble_reply *reply;
    COBBLE_ASSERT(cobble_get(desk.source, &request, &reply, &err) == COBBLE_BEHIND);
}

static void open_desk(void) {
    static struct cobble_fs fs;
    static struct cobble_clock clock;
    static struct cobble_env env, store_env;
    fs = cobble_system_fs;
    fs.go_direct = stay_buffered;
    clock = (struct cobble_clock){hurried_ns, cobble_system_env.clock->unix_ms};
    store_env = (struct cobble_env){&fs, cobble_system_env.clock, cobble_system_env.random};
    env = (struct cobble_env){&fs, &clock, cobble_system_env.random};
    desk.env = &env;
    COBBLE_ASSERT(!cobble_guard_open(&(struct cobble_guard_options){0}, NULL, &desk.guard, &err));
    struct cobble_store *store;
    COBBLE_ASSERT(!cobble_store_open(&store_env, FIXTURE_STORE, BUDGET, NULL, &store, &err));
    COBBLE_ASSERT(!cobble_source_open_over(&env, store, &desk.source, &err));
}

static void check_outcome(int rc, struct cobble_buffer *reply, struct cobble_visit *visit) {
    static struct cobble_document document;
    const struct cobble_json_node *root;
    COBBLE_ASSERT(rc != COBBLE_CORRUPT && rc != COBBLE_IO && rc != COBBLE_MISSING);
    COBBLE_ASSERT(rc || !cobble_document_parse(&document, cobble_buffer_slice(reply), &root, &err));
    cobble_buffer_free(reply);
    cobble_visit_settle(visit, 0);
}

static void try_json(struct cobble_slice text) {
    static int (*const routes[])(struct cobble_http_call *, struct cobble_error *) = {
        cobble_json_get, cobble_json_select, cobble_feast_get};
    for (size_t i = 0; i < COBBLE_COUNT_OF(routes); i++) {
        struct cobble_http_call call = {cobble_visit_begin(&desk, COBBLE_HTTP_DOOR)};
        cobble_buffer_append(&call.body, text);
        check_outcome(routes[i](&call, &err), &call.reply, &call.visit);
        cobble_buffer_free(&call.body);
    }
}

static void try_dynamodb(struct cobble_slice text) {
    static int (*const operations[])(struct cobble_dynamo_call *, const struct cobble_json_node *,
                                     struct cobble_error *) = {
        cobble_dynamo_get_item, cobble_dynamo_batch_get_item, cobble_dynamo_describe_table};
    static struct cobble_document document;
    const struct cobble_json_node *body;
    if (cobble_document_parse(&document, text, &body, &err)) return;
    for (size_t i = 0; i < COBBLE_COUNT_OF(operations); i++) {
        struct cobble_visit visit = cobble_visit_begin(&desk, COBBLE_DYNAMODB_DOOR);
        struct cobble_buffer reply = {0};
        struct cobble_dynamo_call call = {&visit, &reply};
        int rc = operations[i](&call, body, &err);
        cobble_dynamo_call_free(&call);
        check_outcome(rc, &reply, &visit);
    }
}

static struct cobble_buffer sent;

/* Stands in for the C library's: the door's socket leads to `sent`, and always has room. */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    (void)fd, (void)flags;
    size_t before = sent.size;
    for (const struct iovec *part = message->msg_iov; part < message->msg_iov + message->msg_iovlen;
         part++)
        cobble_buffer_append(&sent, (struct cobble_slice){part->iov_base, part->iov_len});
    return (ssize_t)(sent.size - before);
}

static void take_reply(struct cobble_cursor *replies) {
    for (long owed = 1; owed > 0; owed--) {
        const char *line = (const char *)replies->next, *end = memchr(line, '\n', replies->left);
        COBBLE_ASSERT(end && end > line && end[-1] == '\r' && strchr("+-:_$=*%", *line));
        cobble_take(replies, (size_t)(end + 1 - line));
        long size = strchr("$=*%", *line) ? strtol(line + 1, NULL, 10) : -1;
        if (size < 0) continue;
        if (*line == '*' || *line == '%') {
            owed += *line == '*' ? size : 2 * size;
        } else {
            cobble_take(replies, (size_t)size);
            COBBLE_ASSERT(cobble_slice_equal(cobble_take(replies, 2), cobble_text("\r\n")));
        }
    }
}

/* Each command must get exactly one reply, or the client would pair keys with wrong values. */
static void try_redis(struct cobble_slice text) {
    static struct cobble_resp_session session;
    struct cobble_doorway doorway = {&desk, .acceptor.stop_fd = -1};
    struct cobble_resp_parser parser = {100, 4096};
    for (struct cobble_cursor input = cobble_cursor_over(text); input.left;)
        if (cobble_resp_parse(&parser, &input, &err)) break;
    struct cobble_slice commands = {parser.commands.data, parser.whole};

    struct cobble_stream stream = {-1};
    memset(&session, 0, sizeof session);
    sent.size = 0;
    cobble_resp_link_open(&session.link, &doorway, &stream);
    cobble_resp_run(&session, commands);
    cobble_resp_link_close(&session.link);

    struct cobble_cursor asked = cobble_cursor_over(commands);
    struct cobble_cursor replies = cobble_cursor_over(cobble_buffer_slice(&sent));
    while (asked.left && replies.left) {
        cobble_resp_take_command(&asked);
        take_reply(&replies);
    }
    COBBLE_ASSERT(!replies.left && (!asked.left || session.quitting));
    cobble_buffer_free(&session.multi.commands);
    cobble_resp_parser_free(&parser);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct fuzz_member members[] = {
        {'j', try_json}, {'d', try_dynamodb}, {'r', try_redis}, {0}};
    if (!desk.source) open_desk();
    fuzz_group(members, data, size);
    collect_late_reads();
    COBBLE_ASSERT(cobble_budget_free(&desk.budget) == BUDGET);
    return 0;
}
