#include "store/store.h"

#include "queue/entry.h"

bool batch_has_hung_up(struct batch *batch)
{
    if (!batch->impatient && batch->is_abandoned && batch->is_abandoned(batch)) batch->impatient = true;
    return batch->impatient;
}

static bool tell_sender(const struct batch *batch, enum store_message_type type)
{
    return saker_tell(batch->store->runtime, batch->reply_to, type, batch_id(batch)) != SAKER_ENOMEM;
}

/* Out of memory, the wait runs its course. */
static void tell_to_stop_waiting(struct store *store, const struct batch *batch)
{
    saker_tell(store->runtime, store->actor, STORE_STOP_WAITING, batch_id(batch));
}

bool batch_begin_wait(struct batch *batch)
{
    if (!batch->has_waited) batch->store->waiting_batches++;
    atomic_store_explicit(&batch->has_waited, true, memory_order_release);
    /* It was out of the line when it was asked to stop, as while its message was being read. */
    if (batch_is_to_unblock(batch)) tell_to_stop_waiting(batch->store, batch);
    bool holds_memory = batch->reply_limit > FREE_RESULTS;
    if (holds_memory) batch->reply_limit = FREE_RESULTS;
    return !(holds_memory || batch->relayed) || tell_sender(batch, STORE_WAIT_BEGUN);
}

bool batch_offer(struct batch *batch, size_t bytes)
{
    batch->reply_offered = bytes;
    return tell_sender(batch, STORE_OFFER);
}

void batch_end_wait(struct batch *batch)
{
    enum unblocking asked = batch->unblocking;
    if (asked == UNBLOCK_AS_ERROR) op_refuse(&batch->ops[batch->done - 1], OP_UNBLOCKED, NULL);
    if (asked != UNBLOCK_NONE) batch->unblocking = UNBLOCK_DONE;
    batch->cut_short = batch->impatient;
    if (batch->cut_short) batch->count = batch->done;
}

void batch_return(struct batch *batch)
{
    if (batch->has_waited) {
        batch->store->waiting_batches--;
        atomic_store_explicit(&batch->has_waited, false, memory_order_release);
    }
    saker_msg_init(&batch->msg, STORE_BATCH_DONE, NULL);
    saker_send(batch->store->runtime, batch->reply_to, &batch->msg);
}

void batch_return_unserved(struct batch *batch)
{
    for (struct op *op = batch->ops + batch->first; op < batch->ops + batch->count; op++)
        op_refuse(op, OP_UNAVAILABLE, NULL);
    batch->done = batch->count;
    batch_return(batch);
}

static void on_batch_undelivered(saker_msg *msg)
{
    batch_return_unserved(CONTAINER_OF(msg, struct batch, msg));
}

bool store_submit(struct store *store, struct batch *batch)
{
    for (const struct op *op = batch->ops + batch->done; op < batch->ops + batch->count; op++)
        for (size_t i = 0; op->kind == OP_PUT && i < op->count; i++)
            op->put.drafts[i].checksum = body_checksum(op->put.drafts[i].body);
    return store_send(store, batch);
}

bool store_send(struct store *store, struct batch *batch)
{
    batch->store = store;
    batch->first = batch->done;
    batch->cut_short = false;
    batch->reply_wanted = 0;
    saker_msg_init(&batch->msg, STORE_BATCH, on_batch_undelivered);
    return saker_try_send(store->runtime, store->actor, &batch->msg) == SAKER_OK;
}

/* Even if the store cannot be told, `is_abandoned` keeps messages from the wait. */
void store_stop_waiting(struct store *store, struct batch *batch)
{
    batch->impatient = true;
    tell_to_stop_waiting(store, batch);
}

void store_unblock(struct store *store, struct batch *batch, bool as_error)
{
    batch->unblocking = as_error ? UNBLOCK_AS_ERROR : UNBLOCK_AS_EMPTY;
    tell_to_stop_waiting(store, batch);
}

void store_accept_offer(struct store *store, struct batch *batch)
{
    if (saker_tell(store->runtime, store->actor, STORE_ACCEPT_OFFER, batch_id(batch)) == SAKER_ENOMEM)
        store_stop_waiting(store, batch);
}

static void free_rulebook(saker_msg *msg)
{
    rulebook_free(CONTAINER_OF(msg, struct rulebook_message, msg)->book);
}

bool store_set_rulebook(struct store *store, struct rulebook *book)
{
    struct rulebook_message *message = saker_msg_new(store->runtime, STORE_RULEBOOK, sizeof *message);
    if (!message) {
        rulebook_free(book);
        return false;
    }
    message->msg.destroy = free_rulebook;
    message->book = book;
    return saker_send(store->runtime, store->actor, &message->msg) == SAKER_OK;
}

/* With no memory for the message, stopping outright still ends the waits and loses nothing acknowledged. */
static void order(struct store *store, enum store_message_type type)
{
    if (saker_tell(store->runtime, store->actor, type, 0) != SAKER_ENOMEM) return;
    store->failed = true;
    saker_stop(store->runtime, store->actor);
}

void store_drain(struct store *store)
{
    order(store, STORE_DRAIN);
}

void store_close(struct store *store)
{
    order(store, STORE_CLOSE);
}

void store_destroy(struct store *store)
{
    if (store) store->destroy(store);
}
