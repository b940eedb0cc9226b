#include "server/doors/resp/commands.h"

#include "ingest/input/text.h"
#include "server/doors/resp/reads.h"
#include "server/doors/resp/spelling.h"

#include <fnmatch.h>

#define ANY SIZE_MAX

enum { LONGEST_PATTERN = 64 };

struct call {
    struct cobble_resp_session *session;
    struct cobble_resp_link *link;
    struct cobble_resp_command command;
    struct cobble_cursor *rest;
};

static struct cobble_slice next_argument(struct call *call) {
    return cobble_resp_take_argument(&call->command);
}

/* Reads */

static void run_get(struct call *call) {
    cobble_resp_get(call->link, call->command, call->rest);
}

static void run_mget(struct call *call) {
    cobble_resp_mget(call->link, call->command);
}

static void run_exists(struct call *call) {
    cobble_resp_exists(call->link, call->command);
}

/* Transactions, which can only gather reads. */

static void end_multi(struct cobble_resp_session *session) {
    cobble_account_give(&session->link.visit.account, session->multi.commands.size);
    cobble_buffer_free(&session->multi.commands);
    memset(&session->multi, 0, sizeof session->multi);
}

static bool queue(struct call *call) {
    struct cobble_buffer *queued = &call->session->multi.commands;
    struct cobble_slice bytes = call->command.bytes;
    struct cobble_error err;
    int rc = cobble_buffer_reserve(queued, bytes.size)
                 ? cobble_visit_afford(&call->link->visit, bytes.size, &err)
                 : cobble_fail_memory(&err);
    if (rc) {
        cobble_resp_refuse(call->link, cobble_resp_kind_of(err.code), err.message);
        return false;
    }
    cobble_buffer_append(queued, bytes);
    call->session->multi.count++;
    cobble_resp_put_raw(call->link, "+QUEUED\r\n");
    return true;
}

static void run_multi(struct call *call) {
    if (call->session->multi.open)
        cobble_resp_refuse(call->link, "ERR", "MULTI calls can not be nested");
    else
        cobble_resp_put_ok(call->link);
    call->session->multi.open = true;
}

static void run_exec(struct call *call) {
    struct cobble_resp_session *session = call->session;
    if (!session->multi.open) {
        cobble_resp_refuse(call->link, "ERR", "EXEC without MULTI");
    } else if (session->multi.spoilt) {
        cobble_resp_refuse(call->link, "EXECABORT",
                           "the transaction is dropped, since a command in it was refused");
    } else {
        session->multi.open = false;
        cobble_resp_put_number(call->link, '*', session->multi.count);
        cobble_resp_run(session, cobble_buffer_slice(&session->multi.commands));
    }
    end_multi(session);
}

static void run_discard(struct call *call) {
    if (call->session->multi.open)
        cobble_resp_put_ok(call->link);
    else
        cobble_resp_refuse(call->link, "ERR", "DISCARD without MULTI");
    end_multi(call->session);
}

/* The connection */

static void run_auth(struct call *call) {
    cobble_resp_auth(call->session, call->command);
}

static void run_hello(struct call *call) {
    cobble_resp_hello(call->session, call->command);
}

static void run_client(struct call *call) {
    cobble_resp_client(call->session, call->command);
}

static void run_reset(struct call *call) {
    end_multi(call->session);
    *call->session->name = '\0';
    call->link->version = 2;
    call->link->visit.pass = (struct cobble_pass){0};
    cobble_resp_put_raw(call->link, "+RESET\r\n");
}

static void run_quit(struct call *call) {
    cobble_resp_put_ok(call->link);
    call->session->quitting = true;
}

static void run_echo(struct call *call) {
    cobble_resp_put_string(call->link, next_argument(call));
}

static void run_ping(struct call *call) {
    if (call->command.count)
        run_echo(call);
    else
        cobble_resp_put_raw(call->link, "+PONG\r\n");
}

static void run_select(struct call *call) {
    if (cobble_resp_word_is(next_argument(call), "0"))
        cobble_resp_put_ok(call->link);
    else
        cobble_resp_refuse(call->link, "ERR",
                           "DB index is out of range; there is only 0, and keys are TABLE:KEY");
}

/* The server */

static void run_info(struct call *call) {
    cobble_resp_put_text(call->link,
                         "# Server\r\nredis_version:" COBBLE_RESP_REDIS_VERSION
                         "\r\ncobbledb_version:" COBBLE_VERSION
                         "\r\nredis_mode:standalone\r\n\r\n# Persistence\r\nloading:0\r\n\r\n"
                         "# Replication\r\nrole:master\r\n\r\n# Cluster\r\ncluster_enabled:0\r\n");
}

static bool is_asked_for(struct cobble_resp_command patterns, const char *setting) {
    char pattern[LONGEST_PATTERN];
    while (patterns.count) {
        struct cobble_slice word = cobble_resp_take_argument(&patterns);
        if (word.size >= sizeof pattern) continue;
        *cobble_slice_copy(pattern, word) = '\0';
        if (fnmatch(pattern, setting, FNM_CASEFOLD) == 0) return true;
    }
    return false;
}

static void run_config(struct call *call) {
    static const char *const settings[][2] = {
        {"save", ""}, {"appendonly", "no"}, {"databases", "1"}, {"timeout", "0"}};
    struct cobble_slice what = next_argument(call);
    if (!cobble_resp_word_is(what, "get") || !call->command.count) {
        cobble_resp_refuse_subcommand(call->link, what);
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < COBBLE_COUNT_OF(settings); i++)
        count += is_asked_for(call->command, settings[i][0]);
    cobble_resp_put_map(call->link, count);
    for (size_t i = 0; i < COBBLE_COUNT_OF(settings); i++) {
        if (!is_asked_for(call->command, settings[i][0])) continue;
        cobble_resp_put_text(call->link, settings[i][0]);
        cobble_resp_put_text(call->link, settings[i][1]);
    }
}

static void run_command(struct call *call);

enum { READS = 1, FOR_STRANGERS = 2, NOT_QUEUED = 4, NOT_IN_MULTI = 8 };

static const struct verb {
    const char *name;
    void (*run)(struct call *call);
    size_t fewest, most; /* Arguments. */
    unsigned flags;
} verbs[] = {
    {"get", run_get, 1, 1, READS},
    {"mget", run_mget, 1, ANY, READS},
    {"exists", run_exists, 1, ANY, READS},
    {"ping", run_ping, 0, 1},
    {"echo", run_echo, 1, 1},
    {"multi", run_multi, 0, 0, NOT_QUEUED},
    {"exec", run_exec, 0, 0, NOT_QUEUED},
    {"discard", run_discard, 0, 0, NOT_QUEUED},
    {"auth", run_auth, 1, 2, FOR_STRANGERS | NOT_IN_MULTI},
    {"hello", run_hello, 0, ANY, FOR_STRANGERS | NOT_IN_MULTI},
    {"reset", run_reset, 0, 0, FOR_STRANGERS | NOT_QUEUED},
    {"quit", run_quit, 0, ANY, FOR_STRANGERS | NOT_QUEUED},
    {"select", run_select, 1, 1},
    {"client", run_client, 1, ANY},
    {"info", run_info, 0, ANY},
    {"config", run_config, 1, ANY},
    {"command", run_command, 0, ANY},
};

static const struct verb *find_verb(struct cobble_slice name) {
    for (size_t i = 0; i < COBBLE_COUNT_OF(verbs); i++)
        if (cobble_resp_word_is(name, verbs[i].name)) return &verbs[i];
    return NULL;
}

/* Its name, its number of words (negative for "at least"), its flags, and where its keys are. */
static void describe(struct call *call, const struct verb *verb) {
    bool reads = verb->flags & READS, varies = verb->fewest < verb->most;
    cobble_resp_put_number(call->link, '*', 10);
    cobble_resp_put_text(call->link, verb->name);
    if (varies) cobble_resp_put_raw(call->link, ":"); /* With the '-' below, a negative number. */
    cobble_resp_put_number(call->link, varies ? '-' : ':', verb->fewest + 1);
    cobble_resp_put_raw(call->link, !reads   ? "*0\r\n:0\r\n:0\r\n:0\r\n"
                                    : varies ? "*1\r\n+readonly\r\n:1\r\n:-1\r\n:1\r\n"
                                             : "*1\r\n+readonly\r\n:1\r\n:1\r\n:1\r\n");
    cobble_resp_put_raw(call->link, "*0\r\n*0\r\n*0\r\n*0\r\n");
}

static void run_command(struct call *call) {
    bool all = !call->command.count;
    struct cobble_slice what = next_argument(call);
    if (all || cobble_resp_word_is(what, "count")) {
        cobble_resp_put_number(call->link, all ? '*' : ':', COBBLE_COUNT_OF(verbs));
        for (size_t i = 0; all && i < COBBLE_COUNT_OF(verbs); i++) describe(call, &verbs[i]);
    } else if (cobble_resp_word_is(what, "docs")) {
        cobble_resp_put_map(call->link, 0);
    } else {
        cobble_resp_refuse_subcommand(call->link, what);
    }
}

static bool is_a_write(struct cobble_slice name) {
    static const char writes[] =
        "append bitfield bitop blmove blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin copy "
        "decr decrby del expire expireat flushall flushdb geoadd getdel getex getset hdel hincrby "
        "hincrbyfloat hmset hset hsetnx incr incrby incrbyfloat linsert lmove lmpop lpop lpush "
        "lpushx lrem lset ltrim migrate move mset msetnx persist pexpire pexpireat pfadd pfmerge "
        "psetex rename renamenx restore rpop rpoplpush rpush rpushx sadd sdiffstore set setbit "
        "setex setnx setrange sinterstore smove spop srem sunionstore swapdb unlink xack xadd xdel "
        "xtrim zadd zdiffstore zincrby zinterstore zmpop zpopmax zpopmin zrangestore zrem "
        "zremrangebylex zremrangebyrank zremrangebyscore zunionstore ";
    for (const char *at = writes, *end; (end = strchr(at, ' ')); at = end + 1)
        if (cobble_text_resembles(name, (struct cobble_slice){at, (size_t)(end - at)})) return true;
    return false;
}

/* False if it was refused before it could run. */
static bool dispatch(struct call *call) {
    struct cobble_slice name = call->command.name;
    const struct verb *verb = find_verb(name);
    bool in_multi = call->session->multi.open;
    if (!verb && (cobble_resp_word_is(name, "post") || cobble_resp_word_is(name, "host:"))) {
        cobble_resp_refuse(call->link, "ERR", "this port speaks Redis's protocol, not HTTP");
        call->session->quitting = true; /* A web page must not get its body run as commands. */
        return false;
    }
    if (!(verb && verb->flags & FOR_STRANGERS) && !cobble_resp_check_admitted(call->session)) {
        if (in_multi) end_multi(call->session); /* Or it could not show a new token. */
        return false;
    }

    if (!verb && is_a_write(name)) {
        cobble_resp_refuse(call->link, "READONLY",
                           "this port cannot change data; `cobble load` does");
    } else if (!verb) {
        cobble_resp_refuse_word(call->link, "unknown command", name,
                                "; CobbleDB reads with GET, MGET and EXISTS");
    } else if (call->command.count < verb->fewest || call->command.count > verb->most) {
        cobble_resp_refuse_word(call->link, "wrong number of arguments for",
                                cobble_text(verb->name), " command");
    } else if (in_multi && verb->flags & NOT_IN_MULTI) {
        cobble_resp_refuse_word(call->link, "MULTI cannot hold", cobble_text(verb->name), "");
    } else if (in_multi && !(verb->flags & NOT_QUEUED)) {
        return queue(call);
    } else {
        verb->run(call);
        return true;
    }
    return false;
}

void cobble_resp_run(struct cobble_resp_session *session, struct cobble_slice commands) {
    struct cobble_cursor rest = cobble_cursor_over(commands);
    while (rest.left && !session->quitting && !session->link.broken) {
        struct call call = {session, &session->link, cobble_resp_take_command(&rest), &rest};
        if (!dispatch(&call)) session->multi.spoilt = session->multi.open;
    }
}
