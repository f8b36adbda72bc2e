/* own_clients.c: the batches of this node's own connections, and how a change of owner affects them.
 *
 * A batch that has not run, or was only waiting for a message, is sent to the next owner. Open reads do not
 * survive: their messages return to their queues. A close meant for one of those must not confirm a later
 * read. So a connection that had open reads gets an error when it next uses its session, and is closed, as a
 * restart of a lone server would have closed it. */
#include "store/engine/node.h"

static bool is_abandoned(const struct batch *batch)
{
    return batch_has_hung_up(CONTAINER_OF(batch, struct routed_batch, batch)->client);
}

static struct partition_session *refresh_session(struct routed_batch *routed,
                                                 const struct partition *partition)
{
    struct partition_session *own = &routed->sessions[partition->number];
    if (own->generation != partition->generation)
        *own = (struct partition_session){partition->generation, NULL, own->open_reads, own->open_reads > 0};
    return own;
}

static void return_to_client(struct node *node, struct routed_batch *routed)
{
    struct batch *client = routed->client;
    client->arena = routed->batch.arena;
    routed->batch.arena = (struct arena){0};
    client->session = NULL;
    for (size_t i = 0; i < node->store.partitions; i++)
        if (routed->sessions[i].session || routed->sessions[i].open_reads)
            client->session = SOME_SESSION(routed);
    if (!client->session) routed_free(&node->batches, routed);
    batch_return(client);
}

static void send_to(struct partition *partition, struct routed_batch *routed, struct op *ops, uint32_t count)
{
    routed->batch.ops = ops;
    routed->batch.count = count;
    routed->batch.done = routed->batch.first = 0;
    routed->batch.session = NULL;
    routed->batch.reply_wanted = 0;
    routed->partition = partition;
    if (ops->kind == OP_END_SESSION && !refresh_session(routed, partition)->session) {
        op_refuse(&ops[routed->batch.done++], OP_OK, NULL);
        own_client_returned(routed);
    } else if (partition->has_given_up || partition->node->closing) {
        own_client_refuse(routed);
    } else {
        routed_hold(partition, routed);
        /* Dispatch now rather than in on_idle, which could run after the commit that this batch should
         * join. */
        if (partition->store) routed_dispatch_held(partition);
    }
}

/* Sends the client's next operations, as many as go to one partition. */
static void route_next(struct node *node, struct routed_batch *routed)
{
    struct batch *client = routed->client;
    struct op *ops = client->ops + client->done;
    uint32_t count = client->count - client->done;
    int route = count ? route_ops(ops, &count, node->store.partitions) : ROUTE_REFUSED;
    if (route == ROUTE_REFUSED) {
        for (; count--; client->done++) op_refuse(ops++, OP_UNSUPPORTED, SPANS_PARTITIONS);
        return_to_client(node, routed);
        return;
    }
    routed->wait_until = 0;
    if ((routed->is_walking = route == ROUTE_EVERYWHERE)) {
        partition_walk_begin(&routed->walk, ops, node->store.partitions);
        route = (int)routed->walk.partition;
        ops = &routed->walk.part;
    }
    send_to(&node->partitions[route], routed, ops, count);
}

void own_client_accept(struct node *node, struct batch *client)
{
    struct routed_batch *routed =
        routed_find_or_add(&node->batches, batch_id(client), node->store.partitions);
    if (!routed) {
        batch_return_unserved(client);
        return;
    }
    routed->client = client;
    client->reply_used = client->arena.used; /* What the arena held before this round. */
    routed->batch.arena = client->arena;
    routed->batch.is_abandoned = is_abandoned;
    client->arena = (struct arena){0};
    route_next(node, routed);
}

static bool must_not_wait(const struct routed_batch *routed)
{
    return batch_must_stop_waiting(routed->client) || routed->partition->node->draining;
}

/* Timed reads do not count: they are settled by id, so one that was lost is never taken for another. */
static bool uses_session(const struct op *op)
{
    return (op->kind == OP_OPEN && !op->fetch.is_timed) || op->kind == OP_CLOSE || op->kind == OP_ABORT;
}

static void close_connection(struct routed_batch *routed)
{
    struct batch *client = routed->client;
    while (client->done < client->count) op_refuse(&client->ops[client->done++], OP_UNAVAILABLE, NULL);
    client->cut_short = true;
    return_to_client(routed->partition->node, routed);
}

static size_t results_so_far(const struct routed_batch *routed)
{
    return routed->batch.arena.used - routed->client->reply_used;
}

bool own_client_prepare(struct routed_batch *routed)
{
    struct batch *batch = &routed->batch;
    const struct partition_session *own = refresh_session(routed, routed->partition);
    for (uint32_t i = 0; own->has_lost_reads && i < batch->count; i++)
        if (uses_session(&batch->ops[i])) batch->count = i;
    if (batch->count == 0) {
        close_connection(routed);
        return false;
    }
    batch->session = own->session;
    batch->impatient = must_not_wait(routed);
    batch->reply_limit = batch_limit_left(routed->client, results_so_far(routed));
    if (routed->wait_until > 0)
        batch->ops->fetch.wait = MAX(routed->wait_until - routed->partition->node->now, 1);
    return true;
}

void own_client_on_wait(struct routed_batch *routed)
{
    int64_t wait = routed->batch.ops->fetch.wait;
    if (!routed->wait_until)
        routed->wait_until =
            wait == OP_FROM_SETTINGS ? wait : routed->partition->node->now + MIN(wait, INT64_MAX / 2);
    if (!batch_begin_wait(routed->client)) routed_cancel(routed);
}

/* Messages are delivered only once this node accepts, so until then the wait has taken nothing, whatever
 * becomes of the owner. The client is asked only if they need more memory than it has. */
void own_client_on_offer(struct routed_batch *routed, size_t bytes)
{
    struct batch *client = routed->client;
    bool fits = !client->reply_limit || bytes <= client->reply_limit;
    routed->is_offered = !fits;
    if (routed->batch.impatient || (fits ? batch_has_hung_up(client) : !batch_offer(client, bytes)))
        routed_cancel(routed);
    else if (fits)
        routed_accept_offer(routed);
}

void own_client_accept_offer(struct routed_batch *routed)
{
    struct batch *client = routed->client;
    bool is_open = routed->is_offered; /* It is not if the owner has changed meanwhile. */
    routed->is_offered = false;
    client->reply_limit = batch_offered_limit(client);
    if (batch_has_hung_up(client) || (!is_open && !batch_begin_wait(client)))
        routed_cancel(routed);
    else if (is_open)
        routed_accept_offer(routed);
}

static void count_reads(struct partition_session *own, const struct op *op)
{
    if (op->kind == OP_END_SESSION) *own = (struct partition_session){0};
    if (op->status == OP_OK && uses_session(op))
        own->open_reads += op->kind == OP_OPEN ? op->found : -(int64_t)MAX(op->count, 1);
}

static void finish(struct routed_batch *routed, bool ends_wait)
{
    struct node *node = routed->partition->node;
    struct batch *batch = &routed->batch, *client = routed->client;
    struct partition_session *own = refresh_session(routed, routed->partition);
    for (uint32_t i = 0; i < batch->done; i++) count_reads(own, &batch->ops[i]);
    client->reply_wanted = batch->reply_wanted;
    if (routed->is_walking && batch->reply_wanted) {
        /* The walk will start again, so it needs room for the partitions before this one and after it. */
        client->reply_wanted = 2 * (results_so_far(routed) + batch->reply_wanted);
    } else if (routed->is_walking && partition_walk_advance(&routed->walk, &client->ops[client->done],
                                                            node->store.partitions, &batch->arena)) {
        send_to(&node->partitions[routed->walk.partition], routed, &routed->walk.part, 1);
        return;
    }
    client->done += batch->done;
    if (ends_wait) batch_end_wait(client);
    /* Return the results so far if the next operation may wait, if they are large, or after an error. */
    const struct op *next = &client->ops[client->done];
    bool goes_on = client->done < client->count && batch->done == batch->count &&
                   next[-1].status != OP_UNAVAILABLE && next->kind != OP_END_SESSION &&
                   !(op_is_delivery(next) && next->fetch.wait) && batch->arena.used < RESULTS_PER_ROUND;
    (goes_on ? route_next : return_to_client)(node, routed);
}

void own_client_refuse(struct routed_batch *routed)
{
    struct batch *batch = &routed->batch;
    routed_unlist(routed);
    batch->reply_wanted = 0;
    for (batch->done = 0; batch->done < batch->count; batch->done++)
        op_refuse(&batch->ops[batch->done], OP_UNAVAILABLE, NULL);
    finish(routed, false);
}

/* If the batch has not run and begins with a wait whose time is up, answers that wait as empty. */
static bool end_wait(struct routed_batch *routed)
{
    const struct node *node = routed->partition->node;
    struct op *op = routed->batch.ops;
    int64_t until = routed->wait_until == OP_FROM_SETTINGS ? routed->held_at + node->engine->url->timeout
                                                           : routed->wait_until;
    bool is_over = must_not_wait(routed) || (until && node->now > until && routed->state == ROUTED_HELD);
    if (!is_over || !op_is_delivery(op) || !op->fetch.wait || op->flags & OP_CHAINED) return false;
    routed_unlist(routed);
    op_refuse(op, OP_EMPTY, NULL);
    routed->batch.done = 1;
    finish(routed, true);
    return true;
}

void own_client_returned(struct routed_batch *routed)
{
    struct partition_session *own = refresh_session(routed, routed->partition);
    own->session = routed->batch.session;
    if (routed->batch.done || routed->batch.reply_wanted)
        finish(routed, false);
    else if (!end_wait(routed))
        routed_hold(routed->partition, routed);
}

void own_clients_expire(struct partition *partition)
{
    for (struct routed_batch *routed = TAILQ_FIRST(&partition->held), *next; routed; routed = next) {
        next = TAILQ_NEXT(routed, link);
        if (!routed->client || end_wait(routed)) continue;
        if (partition->node->closing || (partition->has_given_up && !routed->wait_until))
            own_client_refuse(routed);
    }
}
