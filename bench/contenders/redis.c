/* A redis-server of our own with persistence off, read by MGET through hiredis. */
#include "bench/contenders/redis.h"

#include "bench/contenders/contenders.h"
#include "bench/contenders/loopback.h"
#include "format/compress.h"

#include <stdio.h>
#include <unistd.h>

struct redis {
    struct contender contender;
    struct child server;
    redisContext *connection;
    redisReply *reply;

    /* Redis does not compress, so its users do: here by CobbleDB's rule, and with its code. */
    struct cobble_codec codec;
    uint8_t *decoded;
};

redisReply *redis_reply(redisContext *connection, int type) {
    void *received = NULL;
    if (redisGetReply(connection, &received) != REDIS_OK)
        errx(EXIT_FAILURE, "Redis: %s", connection->errstr);
    redisReply *reply = received;
    if (reply->type != type)
        errx(EXIT_FAILURE, "Redis: %s", reply->str ? reply->str : "a reply of the wrong type");
    return reply;
}

static struct cobble_slice encode(struct redis *self, struct cobble_slice value) {
    struct cobble_record record = {.value = value};
    struct cobble_error error;
    if (cobble_record_compress(&self->codec, &record, &error))
        errx(EXIT_FAILURE, "Redis: %s", error.message);
    return record.value;
}

/* A value that encode() left alone is known by its size. */
static void decode(struct redis *self, struct cobble_slice *values, size_t count) {
    size_t size = self->contender.data->value_size;
    for (size_t i = 0; i < count; i++) {
        if (values[i].size == size) continue;
        struct cobble_error error;
        if (cobble_expand(&self->codec, values[i], self->decoded + i * size, size, &error))
            errx(EXIT_FAILURE, "Redis: %s", error.message);
        values[i] = (struct cobble_slice){self->decoded + i * size, size};
    }
}

static void read_batch(struct contender *contender, const struct batch *batch,
                       struct cobble_slice *values) {
    struct redis *self = COBBLE_CONTAINER_OF(contender, struct redis, contender);
    const char *words[1 + MAX_BATCH] = {"MGET"};
    size_t sizes[1 + MAX_BATCH] = {strlen("MGET")};
    for (size_t i = 0; i < batch->count; i++) {
        words[1 + i] = batch->keys[i].data;
        sizes[1 + i] = batch->keys[i].size;
    }

    freeReplyObject(self->reply);
    if (redisAppendCommandArgv(self->connection, 1 + (int)batch->count, words, sizes) != REDIS_OK)
        errx(EXIT_FAILURE, "Redis: %s", self->connection->errstr);
    self->reply = redis_reply(self->connection, REDIS_REPLY_ARRAY);
    for (size_t i = 0; i < batch->count && i < self->reply->elements; i++) {
        const redisReply *element = self->reply->element[i];
        values[i] = (struct cobble_slice){element->str, element->len};
    }
    if (self->decoded) decode(self, values, batch->count);
}

static void close_contender(struct contender *contender) {
    struct redis *self = COBBLE_CONTAINER_OF(contender, struct redis, contender);
    freeReplyObject(self->reply);
    redisFree(self->connection);
    child_stop(&self->server);
    cobble_codec_free(&self->codec);
    free(self->decoded);
    free(self);
}

redisContext *redis_start(const struct settings *settings, struct child *server) {
    /* Redis cannot choose a port. If another program takes this one meanwhile, Redis fails to
     * start and we connect to nobody. */
    struct sockaddr_in address;
    close(listen_on_loopback(&address));
    char port[8];
    snprintf(port, sizeof port, "%d", ntohs(address.sin_port));

    const char *argv[] = {"redis-server", "--bind", "127.0.0.1",    "--port", port,
                          "--save",       "",       "--appendonly", "no",     NULL};
    *server = child_start(argv, &settings->server_cpu);
    free(child_await_line(server, "Ready to accept connections"));

    redisContext *connection = redisConnect("127.0.0.1", ntohs(address.sin_port));
    if (!connection) errx(EXIT_FAILURE, "out of memory");
    if (connection->err) errx(EXIT_FAILURE, "Redis: %s", connection->errstr);
    connection->reader->maxbuf = 0; /* Or a buffer over 16 KiB is freed whenever it empties. */
    return connection;
}

/* Takes the values from `origin`, unless it is NULL. */
static void load(struct redis *self, const struct dataset *data, struct contender *origin) {
    for (uint32_t number = 0; number < data->count;) {
        struct batch batch = {0};
        struct cobble_slice values[MAX_BATCH] = {0};
        while (number < data->count && batch.count < MAX_BATCH) batch_add(&batch, number++);
        if (origin) origin->read(origin, &batch, values);

        for (size_t i = 0; i < batch.count; i++) {
            struct cobble_slice value = origin ? values[i] : dataset_value(data, batch.numbers[i]);
            if (data->compressed) value = encode(self, value);
            if (redisAppendCommand(self->connection, "SET %b %b", batch.keys[i].data,
                                   batch.keys[i].size, value.data, value.size) != REDIS_OK)
                errx(EXIT_FAILURE, "Redis: %s", self->connection->errstr);
        }
        while (batch.count--) freeReplyObject(redis_reply(self->connection, REDIS_REPLY_STATUS));
    }
}

static struct contender *open_loaded(const struct settings *settings, const struct dataset *data,
                                     struct contender *origin) {
    struct redis *self = must_allocate(sizeof *self);
    self->connection = redis_start(settings, &self->server);
    load(self, data, origin);
    if (data->compressed) self->decoded = must_allocate(MAX_BATCH * data->value_size);
    self->contender =
        (struct contender){"Redis", data, self->server.pid, read_batch, close_contender};
    return &self->contender;
}

struct contender *open_redis(const struct settings *settings, const struct dataset *data) {
    return open_loaded(settings, data, NULL);
}

struct contender *open_redis_copy(const struct settings *settings, struct contender *origin) {
    return open_loaded(settings, origin->data, origin);
}

int redis_socket(struct contender *contender) {
    return COBBLE_CONTAINER_OF(contender, struct redis, contender)->connection->fd;
}

void describe_redis(const struct settings *settings) {
    const char *argv[] = {"redis-server", "--version", NULL};
    struct child child = child_start(argv, &settings->all_cpus);
    char *output = child_finish(&child);
    char version[32] = "of unknown version";
    sscanf(output, "%*s server v=%31s", version);
    free(output);
    printf("- Redis %s, through hiredis %d.%d.%d.\n", version, HIREDIS_MAJOR, HIREDIS_MINOR,
           HIREDIS_PATCH);
}
