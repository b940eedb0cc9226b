#include "engine/reader.h"

#include "base/metrics.h"

#include <errno.h>
#include <inttypes.h>
#include <libaio.h>
#include <stdlib.h>

/* Enough for a search request's 120 keys at once. The machine's fs.aio-max-nr, 65,536 by default,
 * is shared out in these units. */
enum { DEPTH = 128 };

enum { BURST = 32 }; /* Lookups whose waits for memory overlap. */

struct cobble_reader {
    struct cobble_cache *cache;
    io_context_t context;
    int event_fd;
    size_t in_flight;
    struct cobble_lookup *waiting, **waiting_end; /* A queue of those that need a read. */
};

int cobble_reader_open(struct cobble_store *store, int event_fd, struct cobble_reader **reader,
                       struct cobble_error *err) {
    struct cobble_reader *opened = *reader = malloc(sizeof *opened);
    if (!opened) return cobble_fail_memory(err);
    *opened = (struct cobble_reader){
        .cache = cobble_store_cache(store), .event_fd = event_fd, .waiting_end = &opened->waiting};

    int failure = -io_setup(DEPTH, &opened->context); /* libaio returns -errno. */
    if (!failure) return COBBLE_OK;
    free(opened);
    *reader = NULL;
    errno = failure;
    return cobble_fail_errno(err, "cannot set up asynchronous reads%s",
                             failure == EAGAIN ? " (raise the sysctl fs.aio-max-nr)" : "");
}

void cobble_reader_close(struct cobble_reader *reader) {
    if (!reader) return;
    while (reader->in_flight || reader->waiting) cobble_reader_collect(reader, -1);
    io_destroy(reader->context);
    free(reader);
}

static void wait_for_read(struct cobble_reader *reader, struct cobble_lookup *lookup) {
    lookup->next = NULL;
    *reader->waiting_end = lookup;
    reader->waiting_end = &lookup->next;
}

static void finish(struct cobble_lookup *lookup) {
    struct cobble_lookup_group *group = lookup->group;
    lookup->group = NULL;
    if (--group->unfinished == 0) group->finished(group);
}

static void fail(struct cobble_lookup *lookup, const struct cobble_error *err) {
    cobble_lookup_fail(lookup, err);
    finish(lookup);
}

static struct cobble_read_plan plan_read(struct cobble_span span, uint32_t alignment) {
    return (struct cobble_read_plan){alignment, span.offset & (alignment - 1), span.size};
}

static void prefetch_slot(struct cobble_cache *cache, struct cobble_place place) {
    cobble_cache_prefetch(cache, cobble_block_name(place.segment), place.block);
}

static void prefetch_block(struct cobble_cache *cache, struct cobble_place place) {
    if (place.segment->damage) return; /* A damaged one has no index. */
    struct cobble_span span = cobble_block_span(place.segment, place.block);
    cobble_cache_prefetch_block(cache, span.name, place.block,
                                plan_read(span, place.segment->alignment));
}

/* Takes each lookup past one place, and returns how many are left in `burst` to go on. Each stage
 * asks for the memory that the next one will read. */
static size_t step_together(struct cobble_reader *reader, struct cobble_lookup_group *group,
                            struct cobble_lookup **burst, size_t count) {
    struct cobble_cache *cache = reader->cache;
    for (size_t i = 0; i < count; i++) prefetch_slot(cache, burst[i]->place);
    for (size_t i = 0; i < count; i++) prefetch_block(cache, burst[i]->place);
    for (size_t i = 0; i < count; i++) cobble_lookup_approach(burst[i], cache);

    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        enum cobble_step progress = cobble_lookup_step(burst[i], cache);
        if (progress == COBBLE_MOVED_ON) burst[left++] = burst[i];
        if (progress != COBBLE_NEEDS_READ) continue;
        burst[i]->group = group;
        group->unfinished++;
        wait_for_read(reader, burst[i]);
    }
    return left;
}

bool cobble_reader_start(struct cobble_reader *reader, struct cobble_lookup_group *group,
                         struct cobble_lookup *lookups, size_t count) {
    group->unfinished = 0;
    group->is_cancelled = false;
    struct cobble_lookup *burst[BURST];
    size_t active = 0, with_blocks = 0;
    for (size_t i = 0; i < count; i++) {
        if (!lookups[i].place.segment) { /* The filters or the row cache have answered it. */
            cobble_lookup_step(&lookups[i], reader->cache);
            continue;
        }
        with_blocks++;
        burst[active++] = &lookups[i];
        while (active == BURST) active = step_together(reader, group, burst, active);
    }
    while (active) active = step_together(reader, group, burst, active);
    cobble_count(COBBLE_BLOCK_HITS, with_blocks - group->unfinished);
    cobble_count(COBBLE_BLOCK_MISSES, group->unfinished);
    return group->unfinished == 0;
}

static void abandon(struct cobble_lookup *lookup) {
    cobble_lookup_release(lookup);
    finish(lookup);
}

void cobble_reader_cancel(struct cobble_reader *reader, struct cobble_lookup_group *group) {
    group->is_cancelled = true;
    size_t left = group->unfinished; /* Finishing may free the group. */
    for (struct cobble_lookup **link = &reader->waiting, *lookup; left && (lookup = *link);) {
        if (lookup->group != group) {
            link = &lookup->next;
            continue;
        }
        if (!(*link = lookup->next)) reader->waiting_end = link;
        left--;
        abandon(lookup);
    }
}

/* `result` is the bytes read, or -errno. A read that crosses the end of the file comes back short,
 * which is fine as long as the span is whole. */
static int check_read(const struct cobble_lookup *lookup, long result, struct cobble_error *err) {
    struct cobble_span span = cobble_lookup_span(lookup);
    struct cobble_read_plan plan = plan_read(span, lookup->place.segment->alignment);
    struct cobble_origin origin = {lookup->place.segment->file.path, span.offset};
    if (result < 0) {
        errno = (int)-result;
        return cobble_fail_errno(err, "cannot read \"%s\" at offset %" PRIu64, origin.path,
                                 origin.offset);
    }
    if (result < plan.skip + plan.size)
        return cobble_fail_damaged(err, origin, "the file is cut short");
    return COBBLE_OK;
}

static void complete_read(struct cobble_reader *reader, struct cobble_lookup *lookup, long result) {
    struct cobble_error err;
    if (lookup->group->is_cancelled) {
        abandon(lookup);
    } else if (check_read(lookup, result, &err)) {
        if (result != -EAGAIN && result != -ENOMEM) lookup->place.segment->suspect = true;
        fail(lookup, &err);
    } else if (cobble_lookup_resume(lookup, reader->cache)) {
        finish(lookup);
    } else {
        wait_for_read(reader, lookup);
    }
}

static bool prepare_read(struct cobble_reader *reader, struct cobble_lookup *lookup,
                         struct iocb *request) {
    struct cobble_place place = lookup->place;
    struct cobble_span span = cobble_lookup_span(lookup);
    struct cobble_read_plan plan = plan_read(span, place.segment->alignment);
    void *target;
    lookup->block = cobble_cache_reserve(reader->cache, span.name, place.block, plan, &target);
    if (!lookup->block) {
        struct cobble_error err;
        (void)cobble_fail_memory(&err);
        fail(lookup, &err);
        return false;
    }
    io_prep_pread(request, place.segment->file.fd, target, cobble_read_length(plan),
                  span.offset - plan.skip);
    if (reader->event_fd >= 0) io_set_eventfd(request, reader->event_fd);
    request->data = lookup;
    return true;
}

/* The kernel copies the requests as it takes them, so they can live on the stack. */
static void submit_some(struct cobble_reader *reader) {
    struct iocb requests[DEPTH], *list[DEPTH];
    size_t count = 0;
    while (reader->waiting && reader->in_flight + count < DEPTH) {
        struct cobble_lookup *lookup = reader->waiting;
        if (!(reader->waiting = lookup->next)) reader->waiting_end = &reader->waiting;
        list[count] = &requests[count];
        count += prepare_read(reader, lookup, &requests[count]);
    }
    cobble_count(COBBLE_DISK_READS, count);

    /* io_submit() stops at a request that it refuses, and says why only if that is the first. */
    for (size_t done = 0; done < count;) {
        int taken = io_submit(reader->context, (long)(count - done), list + done);
        if (taken > 0) {
            reader->in_flight += (size_t)taken;
            done += (size_t)taken;
        } else {
            complete_read(reader, requests[done++].data, taken ? taken : -EAGAIN);
        }
    }
}

void cobble_reader_submit(struct cobble_reader *reader) {
    while (reader->waiting && reader->in_flight < DEPTH) submit_some(reader);
}

void cobble_reader_collect(struct cobble_reader *reader, int wait_ms) {
    if (reader->in_flight || wait_ms > 0) {
        struct io_event events[DEPTH];
        struct timespec wait = {wait_ms / 1000, wait_ms % 1000 * 1000000L};
        int count = io_getevents(reader->context, 1, DEPTH, events, wait_ms < 0 ? NULL : &wait);
        COBBLE_ASSERT(count >= 0 || count == -EINTR);
        for (int i = 0; i < count; i++) {
            reader->in_flight--;
            complete_read(reader, events[i].data, (long)events[i].res);
        }
    }
    cobble_reader_submit(reader);
}
