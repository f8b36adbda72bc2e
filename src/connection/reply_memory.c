#include "connection/reply_memory.h"

/* A transaction's estimate can be any size, but the store stops giving it results at about this. */
enum { LARGEST_RESULTS = 4 * OP_REPLY_MAX };

/* Results of up to a round are encoded a piece at a time, in the worker's own buffer. Larger ones exist
 * twice for a moment, as results and as output, so twice their size is reserved. */
static size_t reservation_for(size_t results)
{
    return results > RESULTS_PER_ROUND ? 2 * MIN(results, LARGEST_RESULTS) : results;
}

static bool op_may_wait(const struct op *op)
{
    return op_is_delivery(op) && op->fetch.wait && !(op->flags & OP_CHAINED);
}

bool reply_memory_reserve(struct connection *connection)
{
    const struct batch *batch = &connection->pipeline.client.batch;
    const struct op *next = &batch->ops[batch->done];
    size_t wanted = batch->reply_wanted, expected = (size_t)connection->expected_results * FREE_RESULTS;
    bool is_last = batch->done + 1 == batch->count;
    if (connection->reserved) return true;
    reply_memory_end_overdraft(connection);
    if (!wanted) {
        if (expected && next->kind != OP_PUT && !connection->found_nothing && (is_last || !op_may_wait(next)))
            reservation_try_spare(connection, expected);
        return true;
    }
    /* Each round costs a sync, so the operations behind this one should have room too. */
    if (!is_last && !op_may_wait(next) && wanted < RESULTS_PER_ROUND &&
        reservation_try_spare(connection, RESULTS_PER_ROUND))
        return true;
    if (reservation_request(connection, BUDGET_REPLY, reservation_for(wanted))) return true;
    if (!connection->suspended) pipeline_cut_short(&connection->pipeline);
    return false;
}

/* A wait for a message can last for ever, so it must not hold a reservation. Only a round's first operation
 * can wait. If that one might, it is first tried alone and without its wait.
 *
 * If it finds nothing, it waits with room for one message, which is counted only once it has come. With just
 * FREE_RESULTS, each large message would send every waiter on the queue back to ask for memory, and all but
 * one in vain. A peek gets no such room, as one message serves all that wait. */
void reply_memory_apply(struct connection *connection)
{
    struct client *client = &connection->pipeline.client;
    struct batch *batch = &client->batch;
    struct op *next = &batch->ops[batch->done];
    batch->reply_limit += MAX(batch->reply_wanted, MIN(connection->reserved, RESULTS_PER_ROUND));
    if (connection->found_nothing) {
        connection->found_nothing = false;
        if (next->kind != OP_PEEK) batch->reply_limit += MIN(client_largest_body(client), RESULTS_PER_ROUND);
    } else if (op_may_wait(next) && (connection->reserved || batch->done + 1 == batch->count)) {
        connection->deferred_wait = next->fetch.wait;
        next->fetch.wait = 0;
        batch->count = batch->done + 1;
    }
}

/* Gives the operation that was tried alone its wait back. If it found nothing, it is to run again. */
static void resume_wait(struct connection *connection)
{
    struct batch *batch = &connection->pipeline.client.batch;
    struct op *tried = &batch->ops[batch->count - 1];
    tried->fetch.wait = connection->deferred_wait;
    connection->deferred_wait = 0;
    if (batch->done == batch->count && tried->status == OP_EMPTY) {
        tried->status = OP_OK;
        batch->done--;
        connection->found_nothing = true;
    }
    batch->count = pipeline_op_count(&connection->pipeline);
}

/* The store times a wait from when it gets the operation, so one that comes back unfinished is shortened by
 * the time that has passed. For this, `since_ns` marks the start of each round of a batch that may wait. */
static void shorten_wait(struct connection *connection)
{
    const struct batch *batch = &connection->pipeline.client.batch;
    struct op *op = &batch->ops[batch->done];
    if (batch->done == batch->first && batch->done < batch->count && op_may_wait(op) && op->fetch.wait > 0 &&
        op->fetch.wait != OP_WAIT_FOREVER)
        op->fetch.wait = MAX(op->fetch.wait - elapsed_ms(connection), 1);
    connection->since_ns = clock_monotonic_ns();
}

void reply_memory_on_return(struct connection *connection)
{
    const struct batch *batch = &connection->pipeline.client.batch;
    size_t results = batch->arena.used;
    if (connection->reserved) reservation_release(connection);
    if (connection->deferred_wait) resume_wait(connection);
    if (batch->reply_wanted) connection->has_large_replies = true;
    bool may_go_on = batch->done < batch->count || connection->pipeline.client.barrier;
    if (connection->may_wait && may_go_on) shorten_wait(connection);
    if (!results) return;
    connection->expected_results = (uint8_t)(MIN(2 * results, RESULTS_PER_ROUND) / FREE_RESULTS);
    pipeline_count_results(&connection->pipeline);
}
