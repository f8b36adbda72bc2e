/* routed_batch.c: holds a batch until its partition is open, sends it to the store or the uplink, and takes
 * it back. A held batch is certain not to have run, so it can go to any later owner. */
#include <stdlib.h>

#include "store/engine/node.h"

#define ENGINE_FULL "the store has reached its maxmemory: puts resume once messages are taken"

struct routed_batch *routed_find(struct routed_batch *table, int64_t id)
{
    struct routed_batch *routed;
    HASH_FIND(hh, table, &id, sizeof id, routed);
    return routed;
}

struct routed_batch *routed_find_or_add(struct routed_batch **table, int64_t id, size_t sessions)
{
    struct routed_batch *routed = routed_find(*table, id);
    if (routed || !(routed = calloc(1, sizeof *routed + sessions * sizeof *routed->sessions))) return routed;
    routed->id = id;
    HASH_ADD(hh, *table, id, sizeof id, routed);
    if (table_added(routed)) return routed;
    free(routed);
    return NULL;
}

void routed_free(struct routed_batch **table, struct routed_batch *routed)
{
    routed_unlist(routed);
    if (table) HASH_DELETE(hh, *table, routed);
    arena_free(&routed->batch.arena);
    free(routed);
}

void routed_hold(struct partition *partition, struct routed_batch *routed)
{
    routed->partition = partition;
    routed->state = ROUTED_HELD;
    routed->held_at = partition->node->now;
    routed->batch.first = routed->batch.done;
    TAILQ_INSERT_TAIL(&partition->held, routed, link);
}

static void set_waiting(struct routed_batch *routed, bool is_waiting)
{
    routed->partition->in_progress -= (size_t)(is_waiting - routed->is_waiting);
    routed->is_waiting = is_waiting;
}

void routed_unlist(struct routed_batch *routed)
{
    if (routed->state == ROUTED_HELD) TAILQ_REMOVE(&routed->partition->held, routed, link);
    if (routed->state == ROUTED_IN_FLIGHT) {
        set_waiting(routed, false);
        routed->is_offered = false;
        routed->partition->in_progress--;
        TAILQ_REMOVE(&routed->partition->in_flight, routed, link);
    }
    routed->state = ROUTED_IDLE;
}

void routed_on_wait(struct routed_batch *routed)
{
    set_waiting(routed, true);
    if (routed->client) own_client_on_wait(routed);
    if (routed->peer) peer_batch_on_wait(routed);
}

void routed_on_offer(struct routed_batch *routed, size_t bytes)
{
    set_waiting(routed, true);
    if (routed->client) own_client_on_offer(routed, bytes);
    if (routed->peer) peer_batch_on_offer(routed, bytes);
}

void routed_accept_offer(struct routed_batch *routed)
{
    struct partition *partition = routed->partition;
    set_waiting(routed, false);
    if (partition->store)
        store_accept_offer(partition->store, &routed->batch);
    else
        tunnel_send(&partition->uplink, TUNNEL_ACCEPT, routed->id);
}

void routed_cancel(struct routed_batch *routed)
{
    struct partition *partition = routed->partition;
    if (routed->state != ROUTED_IN_FLIGHT || routed->batch.impatient) {
        routed->batch.impatient = true;
    } else if (partition->store) {
        store_stop_waiting(partition->store, &routed->batch);
    } else {
        routed->batch.impatient = true;
        tunnel_send(&partition->uplink, TUNNEL_CANCEL, routed->id);
    }
}

void routed_returned(struct routed_batch *routed)
{
    struct batch *batch = &routed->batch;
    routed_unlist(routed);
    for (struct op *op = batch->ops + batch->first; op < batch->ops + batch->done; op++)
        if (op->status == OP_DISK_FULL) op->cause = ENGINE_FULL;
    if (routed->partition->store)
        node_allow_body(routed->partition->node, routed->partition->store->largest_body);
    if (routed->client)
        own_client_returned(routed);
    else
        peer_batch_returned(routed);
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

static void send_to_owner(struct partition *partition, struct routed_batch *routed)
{
    routed->state = ROUTED_IN_FLIGHT;
    partition->in_progress++;
    TAILQ_INSERT_TAIL(&partition->in_flight, routed, link);
    if (!partition->store) {
        uplink_send(routed);
        return;
    }
    if (partition->catalog.old_tags.size) translate_receipts(partition, &routed->batch);
    routed->batch.relayed = true;
    routed->batch.distant = !routed->client;
    routed->batch.reply_to = saker_self(partition->node->actor);
    if (!store_send(partition->store, &routed->batch)) routed_returned(routed);
}

void routed_dispatch_held(struct partition *partition)
{
    for (struct routed_batch *routed;
         (routed = TAILQ_FIRST(&partition->held)) && partition_is_open(partition);) {
        routed_unlist(routed);
        if (!routed->client || own_client_prepare(routed)) send_to_owner(partition, routed);
    }
}
