/* clients.c: the batches of this node's own connections, and what they notice of a change of owner.
 *
 * A call that has not run, or was only waiting, goes on to the next owner. Open reads do not: they come back.
 * A close that was meant for one of them must not confirm a later read. So a connection that had some gets an
 * error when it next uses its session, and is closed, as it would have been by a lone server's restart. */
#include "store/engine/node.h"

static bool is_abandoned(const struct batch *batch)
{
    return batch_has_hung_up(CONTAINER_OF(batch, struct call, batch)->client);
}

static struct partition_session *session_in(struct call *call, const struct partition *partition)
{
    struct partition_session *own = &call->sessions[partition->number];
    if (own->generation != partition->generation)
        *own = (struct partition_session){partition->generation, NULL, own->open_reads, own->open_reads > 0};
    return own;
}

static void give_back(struct node *node, struct call *call)
{
    struct batch *client = call->client;
    client->arena = call->batch.arena;
    call->batch.arena = (struct arena){0};
    client->session = NULL;
    for (size_t i = 0; i < node->store.partitions; i++)
        if (call->sessions[i].session || call->sessions[i].open_reads) client->session = SOME_SESSION(call);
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
        client_refuse(call);
    } else {
        call_hold(partition, call);
        /* Not left to the pump, which could come after the commit that it should join. */
        if (partition->store) calls_dispatch(partition);
    }
}

/* Sends the client's next operations, as many as go to one partition. */
static void route_next(struct node *node, struct call *call)
{
    struct batch *client = call->client;
    struct op *ops = client->ops + client->done;
    uint32_t count = client->count - client->done;
    int route = count ? route_ops(ops, &count, node->store.partitions) : ROUTE_REFUSED;
    if (route == ROUTE_REFUSED) {
        for (; count--; client->done++) op_refuse(ops++, OP_UNSUPPORTED, SPANS_PARTITIONS);
        give_back(node, call);
        return;
    }
    call->wait_until = 0;
    if ((call->is_sweeping = route == ROUTE_EVERYWHERE)) {
        sweep_begin(&call->sweep, ops, node->store.partitions);
        route = (int)call->sweep.partition;
        ops = &call->sweep.part;
    }
    send_to(&node->partitions[route], call, ops, count);
}

void client_accept(struct node *node, struct batch *client)
{
    struct call *call = call_obtain(&node->calls, batch_id(client), node->store.partitions);
    if (!call) {
        batch_return_unserved(client);
        return;
    }
    call->client = client;
    call->batch.arena = client->arena;
    call->batch.is_abandoned = is_abandoned;
    client->arena = (struct arena){0};
    route_next(node, call);
}

static bool is_impatient(const struct call *call)
{
    return call->client->impatient || call->partition->node->draining;
}

static bool uses_session(const struct op *op)
{
    return op->kind == OP_OPEN || op->kind == OP_CLOSE || op->kind == OP_ABORT;
}

static void close_connection(struct call *call)
{
    struct batch *client = call->client;
    while (client->done < client->count) op_refuse(&client->ops[client->done++], OP_UNAVAILABLE, NULL);
    client->cut_short = true;
    give_back(call->partition->node, call);
}

bool client_prepare(struct call *call)
{
    struct batch *batch = &call->batch;
    const struct partition_session *own = session_in(call, call->partition);
    for (uint32_t i = 0; own->has_lost_reads && i < batch->count; i++)
        if (uses_session(&batch->ops[i])) batch->count = i;
    if (batch->count == 0) {
        close_connection(call);
        return false;
    }
    batch->session = own->session;
    batch->impatient = is_impatient(call);
    if (call->wait_until > 0) batch->ops->fetch.wait = MAX(call->wait_until - call->partition->node->now, 1);
    return true;
}

static void count_reads(struct partition_session *own, const struct op *op)
{
    if (op->kind == OP_END_SESSION) *own = (struct partition_session){0};
    if (op->status == OP_OK && uses_session(op))
        own->open_reads += op->kind == OP_OPEN ? op->found : -(int64_t)MAX(op->count, 1);
}

static void finish(struct call *call, bool ends_wait)
{
    struct node *node = call->partition->node;
    struct batch *batch = &call->batch, *client = call->client;
    struct partition_session *own = session_in(call, call->partition);
    for (uint32_t i = 0; i < batch->done; i++) count_reads(own, &batch->ops[i]);
    if (call->is_sweeping &&
        sweep_advance(&call->sweep, &client->ops[client->done], node->store.partitions, &batch->arena)) {
        send_to(&node->partitions[call->sweep.partition], call, &call->sweep.part, 1);
        return;
    }
    client->done += batch->done;
    if (ends_wait) batch_end_wait(client);
    /* Replies leave before a wait, once they are large, and after trouble. */
    const struct op *next = &client->ops[client->done];
    bool goes_on = client->done < client->count && batch->done == batch->count &&
                   next[-1].status != OP_UNAVAILABLE && next->kind != OP_END_SESSION &&
                   !(op_is_delivery(next) && next->fetch.wait) && batch->arena.used < RESULTS_PER_ROUND;
    (goes_on ? route_next : give_back)(node, call);
}

void client_refuse(struct call *call)
{
    struct batch *batch = &call->batch;
    call_unlist(call);
    for (batch->done = 0; batch->done < batch->count; batch->done++)
        op_refuse(&batch->ops[batch->done], OP_UNAVAILABLE, NULL);
    finish(call, false);
}

/* Ends it with nothing, if it has not run and begins with a wait that is over. */
static bool end_wait(struct call *call)
{
    const struct node *node = call->partition->node;
    struct op *op = call->batch.ops;
    int64_t until =
        call->wait_until == OP_FROM_SETTINGS ? call->held_at + node->engine->url->timeout : call->wait_until;
    bool is_over = is_impatient(call) || (until && node->now > until && call->state == CALL_HELD);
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
        if (partition->node->closing || (partition->has_given_up && !call->wait_until)) client_refuse(call);
    }
}
