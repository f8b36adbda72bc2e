/* clients.c: the batches of this node's own connections, and what they notice of a change of owner.
 *
 * A call that has not run, or was only waiting, goes on to the next owner. Open reads do not: they come back.
 * A close that was meant for one must not confirm another, so their connection is refused further reads until
 * it has tried to close them all. */
#include "store/engine/node.h"

#define READS_LOST                                                                                           \
    "this connection's open reads came back when the store changed owner: close them, or connect again"

static bool is_abandoned(const struct batch *batch)
{
    return batch_has_hung_up(CONTAINER_OF(batch, struct call, batch)->client);
}

static struct partition_session *session_in(struct call *call, const struct partition *partition)
{
    struct partition_session *own = &call->sessions[partition->number];
    if (own->generation != partition->generation)
        *own = (struct partition_session){partition->generation, NULL, own->reads, own->reads != 0};
    return own;
}

static void give_back(struct node *node, struct call *call)
{
    struct batch *client = call->client;
    client->arena = call->batch.arena;
    call->batch.arena = (struct arena){0};
    client->session = NULL;
    for (size_t i = 0; i < node->store.partitions; i++)
        if (call->sessions[i].session || call->sessions[i].reads)
            client->session = (struct session *)(void *)call;
    if (!client->session) call_free(&node->calls, call);
    batch_return(client);
}

static void send_to(struct partition *partition, struct call *call, struct op *ops, uint32_t count)
{
    call->batch.ops = ops;
    call->batch.count = count;
    call->batch.done = call->batch.first = 0;
    call->batch.session = NULL;
    call->partition = partition;
    if (ops->kind == OP_END_SESSION && !session_in(call, partition)->session) {
        op_refuse(&ops[call->batch.done++], OP_OK, NULL);
        client_returned(call);
    } else if (partition->has_given_up || partition->node->closing) {
        client_refuse(call, NULL);
    } else {
        call_hold(partition, call);
    }
}

void client_accept(struct node *node, struct batch *client)
{
    struct op *ops = client->ops + client->done;
    uint32_t count = client->count - client->done;
    int route = count ? route_ops(ops, &count, node->store.partitions) : ROUTE_REFUSED;
    struct call *call =
        route == ROUTE_REFUSED ? NULL : call_obtain(&node->calls, batch_id(client), node->store.partitions);
    if (!call) {
        for (; count--; client->done++)
            op_refuse(ops++, route == ROUTE_REFUSED ? OP_UNSUPPORTED : OP_UNAVAILABLE,
                      route == ROUTE_REFUSED ? SPANS_PARTITIONS : NULL);
        batch_return(client);
        return;
    }
    call->client = client;
    call->wait_until = 0;
    call->batch.arena = client->arena;
    call->batch.is_abandoned = is_abandoned;
    client->arena = (struct arena){0};
    if ((call->is_touring = route == ROUTE_EVERYWHERE)) {
        tour_begin(&call->tour, ops, node->store.partitions);
        route = (int)call->tour.partition;
        ops = &call->tour.part;
    }
    send_to(&node->partitions[route], call, ops, count);
}

static bool is_impatient(const struct call *call)
{
    return call->client->impatient || call->partition->node->draining;
}

static bool uses_session(const struct op *op)
{
    return op->kind == OP_OPEN || op->kind == OP_CLOSE || op->kind == OP_ABORT;
}

bool client_prepare(struct call *call)
{
    struct batch *batch = &call->batch;
    const struct partition_session *own = session_in(call, call->partition);
    for (uint32_t i = 0; own->is_lost && i < batch->count; i++)
        if (uses_session(&batch->ops[i])) return client_refuse(call, READS_LOST), false;
    batch->session = own->session;
    batch->impatient = is_impatient(call);
    if (call->wait_until > 0) batch->ops->fetch.wait = MAX(call->wait_until - call->partition->node->now, 1);
    return true;
}

static void count_reads(struct partition_session *own, const struct op *op)
{
    if (op->kind == OP_END_SESSION) *own = (struct partition_session){0};
    if (!uses_session(op) || (op->status != OP_OK && op->status != OP_UNAVAILABLE)) return;
    uint64_t each = hash_bytes(op->queue, 0) | 1;
    if (op->kind == OP_OPEN)
        own->reads += each * op->found;
    else if (own->reads)
        own->reads -= each * MAX(op->count, 1);
    own->is_lost &= own->reads != 0;
}

static void finish(struct call *call, bool ends_wait)
{
    struct node *node = call->partition->node;
    struct batch *batch = &call->batch, *client = call->client;
    struct partition_session *own = session_in(call, call->partition);
    for (uint32_t i = 0; i < batch->done; i++) count_reads(own, &batch->ops[i]);
    if (call->is_touring &&
        tour_advance(&call->tour, &client->ops[client->done], node->store.partitions, &batch->arena)) {
        send_to(&node->partitions[call->tour.partition], call, &call->tour.part, 1);
        return;
    }
    client->done += batch->done;
    if (ends_wait) batch_end_wait(client);
    give_back(node, call);
}

void client_refuse(struct call *call, const char *cause)
{
    struct batch *batch = &call->batch;
    call_unlist(call);
    for (batch->done = 0; batch->done < batch->count; batch->done++)
        op_refuse(&batch->ops[batch->done], OP_UNAVAILABLE, cause);
    finish(call, false);
}

/* Ends it with nothing, if it has not run and begins with a wait that is over. */
static bool end_wait(struct call *call)
{
    const struct node *node = call->partition->node;
    struct op *op = call->batch.ops;
    int64_t until =
        call->wait_until == OP_FROM_SETTINGS ? call->held_at + node->engine->url->timeout : call->wait_until;
    bool is_over = is_impatient(call) || (until && node->now > until && call->stage == CALL_HELD);
    if (!is_over || !op_is_delivery(op) || !op->fetch.wait || op->flags & OP_CHAINED) return false;
    call_unlist(call);
    op_refuse(op, OP_EMPTY, NULL);
    call->batch.done = 1;
    finish(call, true);
    return true;
}

void client_returned(struct call *call)
{
    struct partition_session *own = session_in(call, call->partition);
    own->session = call->batch.session;
    if (call->batch.done)
        finish(call, false);
    else if (!end_wait(call))
        call_hold(call->partition, call);
}

void clients_expire(struct partition *partition)
{
    for (struct call *call = TAILQ_FIRST(&partition->held), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (!call->client || end_wait(call)) continue;
        if (partition->node->closing || (partition->has_given_up && !call->wait_until))
            client_refuse(call, NULL);
    }
}
