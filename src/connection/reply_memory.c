#include "connection/reply_memory.h"

/* A transaction's estimate can be any size, but the store stops giving it results at about this. */
enum { LARGEST_RESULTS = 4 * OP_REPLY_MAX };

/* Results of up to a round are encoded a piece at a time, in the worker's own buffer. Larger ones exist
 * twice for a moment, as results and as output, so twice their size is reserved. */
static size_t reservation_for(size_t results)
{
    return results > RESULTS_PER_ROUND ? 2 * MIN(results, LARGEST_RESULTS) : results;
}

bool reply_memory_reserve(struct connection *connection)
{
    const struct batch *batch = &connection->pipeline.client.batch;
    const struct op *next = &batch->ops[batch->done];
    size_t wanted = batch->reply_wanted, expected = (size_t)connection->expected_results * FREE_RESULTS;
    if (connection->reserved) return true;
    reply_memory_end_overdraft(connection);
    if (!wanted) {
        if (expected && next->kind != OP_PUT) reservation_try_spare(connection, expected);
        return true;
    }
    /* Each round costs a sync, so the operations behind this one should have room too. */
    if (batch->done + 1 < batch->count && wanted < RESULTS_PER_ROUND &&
        reservation_try_spare(connection, RESULTS_PER_ROUND))
        return true;
    if (reservation_request(connection, BUDGET_REPLY, reservation_for(wanted))) return true;
    if (!connection->suspended) pipeline_cut_short(&connection->pipeline);
    return false;
}

void reply_memory_apply(struct connection *connection)
{
    struct batch *batch = &connection->pipeline.client.batch;
    batch->reply_limit += MAX(batch->reply_wanted, MIN(connection->reserved, RESULTS_PER_ROUND));
}

static void accept_offer(struct connection *connection)
{
    store_accept_offer(connection_frontend(connection)->service.store, &connection->pipeline.client.batch);
}

void reply_memory_on_offer(struct connection *connection)
{
    struct batch *batch = &connection->pipeline.client.batch;
    if (connection->ticket) return; /* A new owner has repeated the offer. One answer serves both. */
    reservation_release(connection);
    connection->has_large_replies = true;
    if (reservation_request(connection, BUDGET_REPLY, reservation_for(batch->reply_offered)))
        accept_offer(connection);
    else if (connection->ticket)
        connection->offer = OFFER_OPEN;
    else
        store_stop_waiting(connection_frontend(connection)->service.store, batch);
}

void reply_memory_on_reserved(struct connection *connection)
{
    bool granted = reservation_accept(connection);
    if (connection->offer == OFFER_NONE && !granted) pipeline_cut_short(&connection->pipeline);
    if (connection->offer == OFFER_LAPSED) reservation_release(connection);
    if (connection->offer == OFFER_OPEN) {
        connection->suspended = true; /* The store still has the batch. */
        if (granted) accept_offer(connection);
    }
    connection->offer = OFFER_NONE;
}

void reply_memory_on_return(struct connection *connection)
{
    const struct batch *batch = &connection->pipeline.client.batch;
    size_t results = batch->arena.used;
    if (connection->reserved) reservation_release(connection);
    if (connection->ticket) {
        connection->offer = OFFER_LAPSED;
        connection->suspended = true;
        reservation_cancel(connection);
    }
    if (batch->reply_wanted) connection->has_large_replies = true;
    if (!results) return;
    connection->expected_results = (uint8_t)(MIN(2 * results, RESULTS_PER_ROUND) / FREE_RESULTS);
    pipeline_count_results(&connection->pipeline);
}
