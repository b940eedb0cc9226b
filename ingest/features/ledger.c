#include "ingest/features/ledger.h"

static struct cobble_feed moved_of(const struct cobble_ledger *ledger) {
    return (struct cobble_feed){.checkpoints = (void *)ledger->moved.data,
                                .checkpoint_count =
                                    ledger->moved.size / sizeof(struct cobble_checkpoint)};
}

struct cobble_checkpoint cobble_ledger_find(const struct cobble_ledger *ledger,
                                            const char *stream) {
    struct cobble_feed moved = moved_of(ledger);
    const struct cobble_checkpoint *found = cobble_feed_find(&moved, stream);
    if (!found) found = cobble_feed_find(&ledger->committed, stream);
    return found ? *found : (struct cobble_checkpoint){stream};
}

int cobble_ledger_move(struct cobble_ledger *ledger, struct cobble_checkpoint checkpoint,
                       struct cobble_error *err) {
    checkpoint.stream = cobble_arena_copy(&ledger->arena, cobble_text(checkpoint.stream), 1);
    checkpoint.detail.data = cobble_arena_copy(&ledger->arena, checkpoint.detail, 0);
    if (!checkpoint.stream || !checkpoint.detail.data ||
        !cobble_buffer_reserve(&ledger->moved, sizeof checkpoint))
        return cobble_fail_memory(err);

    struct cobble_feed moved = moved_of(ledger);
    struct cobble_checkpoint *at =
        (struct cobble_checkpoint *)cobble_feed_find(&moved, checkpoint.stream);
    if (!at) {
        ledger->moved.size += sizeof checkpoint;
        for (at = moved.checkpoints + moved.checkpoint_count;
             at > moved.checkpoints && strcmp(at[-1].stream, checkpoint.stream) > 0; at--)
            *at = at[-1];
    }
    *at = checkpoint;
    return COBBLE_OK;
}

int cobble_ledger_add_shortfall(struct cobble_ledger *ledger, struct cobble_shortfall shortfall,
                                struct cobble_error *err) {
    shortfall.stream = cobble_arena_copy(&ledger->arena, cobble_text(shortfall.stream), 1);
    if (!shortfall.stream || !cobble_buffer_reserve(&ledger->shortfalls, sizeof shortfall))
        return cobble_fail_memory(err);
    cobble_buffer_append(&ledger->shortfalls, (struct cobble_slice){&shortfall, sizeof shortfall});
    return COBBLE_OK;
}

int cobble_ledger_deliver(struct cobble_ledger *ledger, struct cobble_delivery *delivery,
                          struct cobble_error *err) {
    struct cobble_feed moved = moved_of(ledger);
    uint64_t *from = cobble_arena_alloc(&ledger->arena, moved.checkpoint_count, sizeof *from);
    if (!from) return cobble_fail_memory(err);
    for (size_t i = 0; i < moved.checkpoint_count; i++) {
        const struct cobble_checkpoint *was =
            cobble_feed_find(&ledger->committed, moved.checkpoints[i].stream);
        from[i] = was ? was->position : 0;
    }
    delivery->feed.checkpoints = moved.checkpoints;
    delivery->feed.checkpoint_count = moved.checkpoint_count;
    delivery->from = from;
    return COBBLE_OK;
}

void cobble_ledger_free(struct cobble_ledger *ledger) {
    cobble_arena_free(&ledger->arena);
    cobble_buffer_free(&ledger->moved);
    cobble_buffer_free(&ledger->shortfalls);
    cobble_buffer_free(&ledger->landmarks.items);
}
