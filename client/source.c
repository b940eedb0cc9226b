/* Opening a source, and the blocking read. */
#include "client/source.h"

#include "base/scheme.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Each queue holds a connection or a share of the machine's asynchronous reads. So threads take
 * turns, and those that may sit waiting for a commit leave some for the rest. */
enum { TURNS_FOR_MIN_COMMIT = COBBLE_TURNS * 3 / 4 };

static const struct cobble_options default_options;

static int resolve_servers(const char *list, struct cobble_servers *servers,
                           struct cobble_error *err) {
    struct cobble_buffer addresses = {0};
    int rc;
    for (;; list++) {
        struct cobble_slice one = {list, strcspn(list, ",")};
        list += one.size;
        if (one.size && list[-1] == '/') one.size--;
        rc = cobble_address_resolve(one, &addresses, err);
        if (rc == COBBLE_INVALID || rc == COBBLE_NO_MEMORY || !*list) break;
    }
    servers->addresses = (const void *)addresses.data;
    servers->count = addresses.size / sizeof *servers->addresses;
    /* A name that no longer resolves is one more server that is down. */
    return rc == COBBLE_UNAVAILABLE && servers->count ? COBBLE_OK : rc;
}

static int new_source(const struct cobble_env *env, const struct cobble_options *options,
                      struct cobble_source **source, struct cobble_error *err) {
    char *zone = options->zone ? strdup(options->zone) : NULL;
    if ((options->zone && !zone) || !(*source = malloc(sizeof **source))) {
        free(zone);
        *source = NULL;
        return cobble_fail_memory(err);
    }
    **source = (struct cobble_source){.env = env,
                                      .zone = zone,
                                      .flags = options->flags,
                                      .mutex = PTHREAD_MUTEX_INITIALIZER,
                                      .returned = PTHREAD_COND_INITIALIZER};
    sem_init(&(*source)->turns, 0, COBBLE_TURNS);
    sem_init(&(*source)->turns_for_min_commit, 0, TURNS_FOR_MIN_COMMIT);
    return COBBLE_OK;
}

int cobble_source_route(struct cobble_source *source, struct cobble_error *err) {
    struct cobble_atlas *made = NULL, *none = NULL;
    if (source->atlas) return COBBLE_OK;
    int rc = cobble_atlas_open(source->env, &source->credentials, source->servers.addresses,
                               source->servers.count, source->zone, source->flags, &made, err);
    if (!rc && !atomic_compare_exchange_strong(&source->atlas, &none, made))
        cobble_atlas_close(made);
    return rc;
}

int cobble_source_open_routed(const struct cobble_env *env, const struct cobble_options *options,
                              struct cobble_source **source, struct cobble_error *err) {
    int rc = new_source(env, options, source, err);
    if (!rc && (rc = cobble_source_route(*source, err))) {
        cobble_close(*source);
        *source = NULL;
    }
    return rc;
}

int cobble_source_open_over(const struct cobble_env *env, struct cobble_store *store,
                            struct cobble_source **source, struct cobble_error *err) {
    int rc = new_source(env, &default_options, source, err);
    if (rc) return rc;
    (*source)->store = store;
    (*source)->borrows_store = true;
    return COBBLE_OK;
}

static int open_servers(struct cobble_source *source, const char *list, bool tls,
                        const struct cobble_options *options, struct cobble_error *err) {
    int rc = cobble_credentials_set(&source->credentials, tls, options, err);
    return rc ? rc : resolve_servers(list, &source->servers, err);
}

int cobble_open(const char *address, const struct cobble_options *options,
                struct cobble_source **source, struct cobble_error *err) {
    if (!options) options = &default_options;
    int rc = new_source(&cobble_system_env, options, source, err);
    if (rc) return rc;

    struct cobble_source *opened = *source;
    size_t cache_bytes = options->cache_bytes ? options->cache_bytes : COBBLE_DEFAULT_CACHE_BYTES;
    const char *servers = cobble_after_scheme(address);
    if (servers)
        rc = open_servers(opened, servers, cobble_has_tls_scheme(address), options, err);
    else if (!*address || strstr(address, "://")) /* Not echoed: a URL may hold a password. */
        rc = cobble_fail(err, COBBLE_INVALID,
                         "a source is a directory or " COBBLE_SCHEME "HOST:PORT");
    else
        rc = cobble_store_open(opened->env, address, cache_bytes, NULL, &opened->store, err);
    size_t row_cache_bytes =
        options->row_cache_bytes ? options->row_cache_bytes : COBBLE_DEFAULT_ROW_CACHE_BYTES;
    if (opened->store && !(opened->flags & COBBLE_NO_ROW_CACHE))
        rc = cobble_store_cache_rows(opened->store, row_cache_bytes, err);
    if (rc == COBBLE_NOT_FOUND && strchr(address, ':') && !strchr(address, '/'))
        cobble_error_set(err, COBBLE_NOT_FOUND,
                         "there is no store at \"%s\"; for a server, write " COBBLE_SCHEME "%s",
                         address, address);

    if (rc) {
        cobble_close(opened);
        *source = NULL;
    }
    return rc;
}

void cobble_close(struct cobble_source *source) {
    if (!source) return;
    while (source->idle) {
        struct cobble_queue *queue = source->idle;
        source->idle = queue->next_idle;
        cobble_queue_close(queue);
    }
    if (!source->borrows_store) cobble_store_close(source->store);
    cobble_atlas_close(source->atlas);
    cobble_credentials_free(&source->credentials);
    free(source->zone);
    free((void *)source->servers.addresses);
    free(source);
}

/* Time spent waiting for a turn or a queue, which is taken off the request's timeout. */
struct delay {
    uint32_t timeout_ms;
    uint64_t deadline;
};

static struct delay begin_delay(const struct cobble_request *request) {
    uint32_t timeout_ms = request->timeout_ms ? request->timeout_ms : COBBLE_DEFAULT_TIMEOUT_MS;
    return (struct delay){timeout_ms,
                          cobble_now(&cobble_system_env) + timeout_ms * COBBLE_NS_PER_MS};
}

static void end_delay(const struct delay *delay, struct cobble_request *request) {
    int left_ms = cobble_wait_ms(cobble_now(&cobble_system_env), delay->deadline);
    request->timeout_ms = left_ms > 0 ? (uint32_t)left_ms : 1;
}

static int await_turn(sem_t *turns, struct cobble_request *request, struct cobble_error *err) {
    if (sem_trywait(turns) == 0) return COBBLE_OK;
    struct delay delay = begin_delay(request);
    struct timespec until = cobble_timespec(delay.deadline);
    if (TEMP_FAILURE_RETRY(sem_clockwait(turns, CLOCK_MONOTONIC, &until)))
        return cobble_fail(err, COBBLE_DEADLINE,
                           "no answer came within %u ms, as too many other reads were waiting",
                           delay.timeout_ms);
    end_delay(&delay, request);
    return COBBLE_OK;
}

static struct cobble_queue *take_idle(struct cobble_source *source) {
    struct cobble_queue *queue = source->idle;
    if (queue) source->idle = queue->next_idle;
    return queue;
}

/* All of a machine's programs draw on one allowance of asynchronous reads. When that is spent, the
 * threads share the queues that there are. */
static int borrow_queue(struct cobble_source *source, struct cobble_request *request,
                        struct cobble_queue **queue, struct cobble_error *err) {
    pthread_mutex_lock(&source->mutex);
    *queue = take_idle(source);
    pthread_mutex_unlock(&source->mutex);
    if (*queue) return COBBLE_OK;

    int rc = cobble_queue_make(source, false, queue, err);
    pthread_mutex_lock(&source->mutex);
    source->pooled += !rc;
    if (rc && source->pooled) {
        struct delay delay = begin_delay(request);
        struct timespec until = cobble_timespec(delay.deadline);
        while (!source->idle &&
               !pthread_cond_clockwait(&source->returned, &source->mutex, CLOCK_MONOTONIC, &until))
            continue;
        if ((*queue = take_idle(source))) rc = COBBLE_OK;
        end_delay(&delay, request);
    }
    pthread_mutex_unlock(&source->mutex);
    return rc;
}

static void return_queue(struct cobble_source *source, struct cobble_queue *queue) {
    pthread_mutex_lock(&source->mutex);
    queue->next_idle = source->idle;
    source->idle = queue;
    pthread_cond_signal(&source->returned);
    pthread_mutex_unlock(&source->mutex);
}

static int get_in_turn(struct cobble_source *source, struct cobble_request *request,
                       struct cobble_listener *listener, struct cobble_reply **reply,
                       struct cobble_error *err) {
    struct cobble_queue *queue;
    int rc = borrow_queue(source, request, &queue, err);
    if (rc) return rc;

    if (!(rc = cobble_queue_submit_for(queue, request, listener, NULL, err))) {
        struct cobble_completion completion;
        int finished = cobble_queue_next(queue, -1, &completion);
        COBBLE_ASSERT(finished);
        *reply = completion.reply;
        if (completion.error.code) rc = cobble_fail_with(err, &completion.error);
    }
    return_queue(source, queue);
    return rc;
}

int cobble_get_for(struct cobble_source *source, const struct cobble_request *request,
                   struct cobble_listener *listener, struct cobble_reply **reply,
                   struct cobble_error *err) {
    struct cobble_request timed = *request;
    *reply = NULL;
    if (timed.min_commit && await_turn(&source->turns_for_min_commit, &timed, err))
        return cobble_failure(err);
    int rc = await_turn(&source->turns, &timed, err);
    if (!rc) {
        rc = get_in_turn(source, &timed, listener, reply, err);
        sem_post(&source->turns);
    }
    if (timed.min_commit) sem_post(&source->turns_for_min_commit);
    return rc;
}

int cobble_get(struct cobble_source *source, const struct cobble_request *request,
               struct cobble_reply **reply, struct cobble_error *err) {
    return cobble_get_for(source, request, NULL, reply, err);
}

int cobble_reply_continues(const struct cobble_reply *reply, uint64_t *version,
                           struct cobble_error *err) {
    if (!*version) *version = reply->version;
    if (!reply->version || reply->version == *version) return COBBLE_OK;
    return cobble_fail(err, COBBLE_BEHIND,
                       "the table's version changed while the keys were being read; ask again");
}
