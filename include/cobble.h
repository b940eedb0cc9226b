/* libcobble: batch reads from a CobbleDB server or a store's directory.
 *
 * Open a source once and share it between threads. cobble_get() waits for its reply; a queue does
 * the same reads without waiting. docs/library.md has a complete program for each. */
#ifndef COBBLE_H
#define COBBLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COBBLE_API __attribute__((visibility("default")))

#define COBBLE_VERSION "0.1.0"

#define COBBLE_MAX_TABLE_NAME 255
#define COBBLE_MAX_KEY_SIZE 16384
#define COBBLE_MAX_VALUE_SIZE 67108864
#define COBBLE_MAX_REQUEST_KEYS 16384
#define COBBLE_MAX_REQUEST_KEY_BYTES 16777216 /* All the keys of one request together. */
#define COBBLE_MAX_PASSAGES 1000000           /* Of one page. */
#define COBBLE_MAX_DIMENSION 16384
#define COBBLE_MAX_MODELS 16 /* Of one table. */
#define COBBLE_MAX_MODEL_NAME 64
#define COBBLE_MAX_FEATURE_COLUMNS 1024 /* Features times windows, of a table or a request. */

/* These numbers travel on the wire, so they never change. */
enum cobble_code {
    COBBLE_OK = 0,
    COBBLE_MISSING = 1,     /* The key has no value. An answer, never the result of a call. */
    COBBLE_NOT_FOUND = 2,   /* No such table, store or file. */
    COBBLE_INVALID = 3,     /* A wrong argument or bad input. */
    COBBLE_LIMIT = 4,       /* Past a stated limit. */
    COBBLE_CORRUPT = 5,     /* Stored or received bytes are damaged. */
    COBBLE_UNSUPPORTED = 6, /* Written by a newer CobbleDB. */
    COBBLE_IO = 7,          /* The system refused; a retry may pass. */
    COBBLE_NO_MEMORY = 8,   /* Memory or descriptors have run out. */
    COBBLE_UNAVAILABLE = 9, /* No server answered, or the source does not hold that key. */
    COBBLE_DEADLINE = 10,   /* The request's time ran out. */
    COBBLE_BEHIND = 11,     /* The table did not reach `min_commit` in time. */
    COBBLE_CONFLICT = 12,   /* Writers only: another writer got there first. */
    COBBLE_IN_DOUBT = 13,   /* Writers only: the commit may or may not survive a crash. */
    COBBLE_REDIRECT = 14,   /* On the wire only: this is a node of a cluster, so ask for routes. */
    COBBLE_DENIED = 15,     /* A token or a certificate was refused. */
    COBBLE_OVERLOADED = 16, /* Refused, because it would have waited too long to be started. */
};

/* Programs branch on `code`; people read `message`. */
struct cobble_error {
    enum cobble_code code;
    char message[1024];
};

/* Borrowed bytes. They may contain NUL, and none follows them. */
struct cobble_slice {
    const void *data;
    size_t size;
};

#define COBBLE_NO_HEDGING 1U      /* Never send a slow request to a second replica. */
#define COBBLE_NO_AFFINITY 2U     /* Pick among equal replicas at random, not by the key. */
#define COBBLE_NO_ROW_CACHE 4U    /* Compute a directory's features anew for each request. */
#define COBBLE_TRUSTED_NETWORK 8U /* Send the token even without TLS, beyond this machine. */

/* In the structs that a program fills, a field left zero takes its default. */
struct cobble_options {
    size_t cache_bytes; /* A directory's block cache. Default 256 MiB. */

    /* For a cluster, when the address is that of a node and the library routes by itself. */
    const char *zone; /* Prefer replicas in this zone. */
    unsigned flags;   /* Of those above. */

    size_t row_cache_bytes; /* For a directory's finished rows of features. Default 256 MiB. */

    const char *token; /* For servers that ask for one. */
    const char
        *ca_file; /* For cobbles://, the authorities to trust, in PEM. Default: the system's. */
};

enum cobble_part { COBBLE_METADATA = 1, COBBLE_TEXT = 2, COBBLE_EMBEDDINGS = 4 };
enum cobble_metric { COBBLE_DOT = 0, COBBLE_COSINE = 1 };
enum cobble_precision { COBBLE_F32 = 0, COBBLE_F16 = 1, COBBLE_I8 = 2 };

/* Asks for the passages of each page that score highest against a vector. */
struct cobble_selection {
    const float *vector;
    size_t dimension;
    uint32_t top; /* How many of each page. Default 3. */
    enum cobble_metric metric;
};

/* The time that windows end at. It is always after the table's newest event. */
enum cobble_when {
    COBBLE_NOW = 0,    /* By this machine's clock, or just after that event if that is later. */
    COBBLE_AT = 1,     /* `at_us`; the request fails if that is too early. */
    COBBLE_LATEST = 2, /* Just after that event. */
};

/* Asks for a row of features for each key. With no names, each key's value is instead the names of
 * all the table's features, with commas between. */
struct cobble_feature_query {
    const char *const *names; /* Such as "likes_1h". */
    size_t count;
    enum cobble_when when;
    int64_t at_us; /* Unix time. */
    int f32;       /* Rather than f64. */
    /* With no names: the value names the entity's columns instead, with a NUL after each. */
    int entity_columns;
};

struct cobble_request {
    const char *table;
    const struct cobble_slice *keys;
    size_t key_count;
    uint64_t min_commit; /* Wait until the table has reached this commit. */
    uint32_t timeout_ms; /* Default 10 seconds. */
    /* Once the reply holds this much, the remaining keys are answered COBBLE_LIMIT. A small value
     * counts as the whole block that it is read in. Default 1 GiB. */
    uint64_t max_reply_bytes;

    /* For a table of pages: either `parts` or `select`, or neither for whole pages. */
    unsigned parts; /* Some of `enum cobble_part`, joined with |. */
    const struct cobble_selection *select;
    const char
        *model; /* Default: for `parts` every model, and for `select` the table's only one. */

    const struct cobble_feature_query *features; /* For a table of features. */
};

struct cobble_passage {
    uint32_t index; /* In its page, from 0. */
    float score;    /* If it was selected. */
    struct cobble_slice text;
    struct cobble_slice fields; /* Its other fields as a JSON object; empty if it has none. */
};

/* One model's vectors for all of a page's passages. cobble_embedding() reads one. */
struct cobble_embeddings {
    char model[COBBLE_MAX_MODEL_NAME + 1];
    enum cobble_precision precision;
    uint32_t dimension;
    struct cobble_slice rows; /* As docs/formats.md has them, and not aligned. */
};

/* What was not asked for is empty or NULL. A selection has only passages, best first. */
struct cobble_page {
    struct cobble_slice metadata; /* A JSON object of all its fields but `url` and `passages`. */
    const struct cobble_passage *passages;
    size_t passage_count;
    const struct cobble_embeddings *embeddings; /* Sorted by model. */
    size_t model_count;
};

struct cobble_answer {
    enum cobble_code code;     /* COBBLE_OK, COBBLE_MISSING, or why this key has no answer. */
    struct cobble_slice value; /* The value if OK; the error's message if neither OK nor MISSING. */
    uint64_t commit;           /* OK and MISSING are true as of this commit. */
    const struct cobble_page
        *page; /* If OK and the table holds pages; `value` is then its bytes. */
};

/* A row for each key and a column for each feature, in the order asked, with NaN for null. A key's
 * answer is its row's status: OK; MISSING for an entity that was never seen, whose row has the
 * values for no events; or an error, and then the row is all NaN. */
struct cobble_matrix {
    const double *f64; /* One of these two is NULL. */
    const float *f32;
    size_t column_count;
    /* For each column, 1 if its window starts before its events do, or if its feature uses a field
     * that no event has had. */
    const uint8_t *partial;
    int64_t newest_event_us; /* INT64_MIN if the table has none. */
    int windows_reach_it;    /* If not, every window is empty: the events have stopped coming. */
};

struct cobble_reply {
    const struct cobble_answer *answers; /* One for each key, in the order asked. */
    size_t count;
    const struct cobble_matrix *matrix; /* If features were asked for. */
    uint64_t
        version; /* Of the table, as `cobble status` numbers it. May be 0 if every key failed. */
};

struct cobble_source;

/* Opens `address`: a store's directory, "cobble://HOST:PORT[,HOST:PORT...]", or for TLS the same
 * with "cobbles://". `options` may be NULL. A directory is followed, so later commits become
 * visible by themselves. Host names are resolved here, but connections are made when a request
 * needs one. Threads: any number may share the source. It does not survive fork(). */
COBBLE_API int cobble_open(const char *address, const struct cobble_options *options,
                           struct cobble_source **source, struct cobble_error *err);

/* Close the source's queues and free its replies first. Accepts NULL. */
COBBLE_API void cobble_close(struct cobble_source *source);

/* Reads a batch of keys, all from one version of the table, and from one server all as of one
 * commit. Ownership: borrows `request`; on success the caller frees `*reply`. Errors: a failure of
 * the whole request leaves `*reply` NULL. A failure of one key is in its answer, and the call
 * returns COBBLE_OK. */
COBBLE_API int cobble_get(struct cobble_source *source, const struct cobble_request *request,
                          struct cobble_reply **reply, struct cobble_error *err);

/* Writes one passage's embedding to `vector`, which has room for its dimension. */
COBBLE_API void cobble_embedding(const struct cobble_embeddings *embeddings, size_t passage,
                                 float *vector);

/* Ends the life of the reply's values. Any thread may call it. Accepts NULL. */
COBBLE_API void cobble_reply_free(struct cobble_reply *reply);

/* A queue has many requests in flight and hands them back as they finish, in any order.
 * Threads: one at a time; give each thread its own. */
struct cobble_queue;

struct cobble_completion {
    void *tag;                  /* As given to cobble_queue_submit(). */
    struct cobble_reply *reply; /* The caller's to free; NULL if the whole request failed, */
    struct cobble_error error;  /* and then this says why. */
};

COBBLE_API int cobble_queue_open(struct cobble_source *source, struct cobble_queue **queue,
                                 struct cobble_error *err);

/* Abandons the requests still in flight. Accepts NULL. */
COBBLE_API void cobble_queue_close(struct cobble_queue *queue);

/* Starts a request, which it copies. On success exactly one completion follows. */
COBBLE_API int cobble_queue_submit(struct cobble_queue *queue, const struct cobble_request *request,
                                   void *tag, struct cobble_error *err);

/* Returns 1 and fills `completion` if a request finishes within `wait_ms` (0: do not wait;
 * negative: no limit). Returns 0 otherwise, and at once if nothing is in flight. */
COBBLE_API int cobble_queue_next(struct cobble_queue *queue, int wait_ms,
                                 struct cobble_completion *completion);

/* A descriptor for poll() or level-triggered epoll. When it is readable, call cobble_queue_next()
 * with no wait until it returns 0. It belongs to the queue and stays the same for the
 * queue's life. */
COBBLE_API int cobble_queue_fd(const struct cobble_queue *queue);

#ifdef __cplusplus
}
#endif

#endif
