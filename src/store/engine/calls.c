/* calls.c: a call's way to a partition's store, whoever it is for. One that is held has surely not run. */
#include <stdlib.h>

#include "store/engine/node.h"

#define ENGINE_FULL "the store has reached its maxmemory: puts resume once messages are taken"

struct call *call_find(struct call *table, int64_t id)
{
    struct call *call;
    HASH_FIND(hh, table, &id, sizeof id, call);
    return call;
}

struct call *call_obtain(struct call **table, int64_t id, size_t sessions)
{
    struct call *call = call_find(*table, id);
    if (call || !(call = calloc(1, sizeof *call + sessions * sizeof *call->sessions))) return call;
    call->id = id;
    HASH_ADD(hh, *table, id, sizeof id, call);
    if (table_added(call)) return call;
    free(call);
    return NULL;
}

void call_free(struct call **table, struct call *call)
{
    call_unlist(call);
    if (table) HASH_DELETE(hh, *table, call);
    arena_free(&call->batch.arena);
    free(call);
}

void call_hold(struct partition *partition, struct call *call)
{
    call->partition = partition;
    call->state = CALL_HELD;
    call->held_at = partition->node->now;
    call->batch.first = call->batch.done;
    TAILQ_INSERT_TAIL(&partition->held, call, link);
}

static void set_waiting(struct call *call, bool is_waiting)
{
    call->partition->under_way -= (size_t)(is_waiting - call->is_waiting);
    call->is_waiting = is_waiting;
}

void call_unlist(struct call *call)
{
    if (call->state == CALL_HELD) TAILQ_REMOVE(&call->partition->held, call, link);
    if (call->state == CALL_AWAY) {
        set_waiting(call, false);
        call->partition->under_way--;
        TAILQ_REMOVE(&call->partition->away, call, link);
    }
    call->state = CALL_IDLE;
}

void call_note_wait(struct call *call, bool is_waiting)
{
    set_waiting(call, is_waiting);
    if (call->peer) stream_tell(&call->peer->stream, is_waiting ? STREAM_WAITING : STREAM_OFFER, call->id);
    if (!call->client || !is_waiting || call->wait_until) return;
    int64_t wait = call->batch.ops[call->batch.first].fetch.wait;
    call->wait_until =
        wait == OP_FROM_SETTINGS ? wait : call->partition->node->now + MIN(wait, INT64_MAX / 2);
}

void call_cancel(struct call *call)
{
    struct partition *partition = call->partition;
    if (call->state != CALL_AWAY || call->batch.impatient) {
        call->batch.impatient = true;
    } else if (partition->store) {
        store_stop_waiting(partition->store, &call->batch);
    } else {
        call->batch.impatient = true;
        stream_tell(&partition->uplink, STREAM_CANCEL, call->id);
    }
}

void call_returned(struct call *call)
{
    struct batch *batch = &call->batch;
    call_unlist(call);
    for (struct op *op = batch->ops + batch->first; op < batch->ops + batch->done; op++)
        if (op->status == OP_DISK_FULL) op->cause = ENGINE_FULL;
    if (call->partition->store) node_allow_body(call->partition->node, call->partition->store->largest_body);
    if (call->client)
        client_returned(call);
    else
        peer_call_returned(call);
}

/* Receipts from before a conversion carry the tags that the store had then. */
static void translate_receipts(const struct partition *partition, struct batch *batch)
{
    for (struct op *op = batch->ops + batch->done; op < batch->ops + batch->count; op++) {
        if (op->kind < OP_CONFIRM || op->kind > OP_EXTEND) continue;
        struct wire tags = {.rest = {partition->catalog.old_tags.bytes, partition->catalog.old_tags.size}};
        while (tags.rest.size && op->lease.receipt.store != partition->store->tag)
            if (wire_get_32(&tags) == op->lease.receipt.store)
                op->lease.receipt.store = partition->store->tag;
    }
}

static void launch(struct partition *partition, struct call *call)
{
    call->state = CALL_AWAY;
    partition->under_way++;
    TAILQ_INSERT_TAIL(&partition->away, call, link);
    if (!partition->store) {
        uplink_send(call);
        return;
    }
    if (partition->catalog.old_tags.size) translate_receipts(partition, &call->batch);
    call->batch.relayed = true;
    call->batch.distant = !call->client;
    call->batch.reply_to = saker_self(partition->node->actor);
    if (!store_send(partition->store, &call->batch)) call_returned(call);
}

void calls_dispatch(struct partition *partition)
{
    for (struct call *call; (call = TAILQ_FIRST(&partition->held)) && partition_is_open(partition);) {
        call_unlist(call);
        if (!call->client || client_prepare(call)) launch(partition, call);
    }
}
