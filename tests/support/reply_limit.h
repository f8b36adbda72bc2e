/* reply_limit.h: the part of a connection that finds memory for replies, for clients that always have it. */
#ifndef SUPPORT_REPLY_LIMIT_H
#define SUPPORT_REPLY_LIMIT_H

#include "store/store.h"

struct reply_limit {
    size_t bytes; /* Each batch's `reply_limit` at first. With 0, batches keep their own. */
    int64_t offers;
};

static inline void reply_limit_apply(const struct reply_limit *limit, struct batch *batch)
{
    if (limit->bytes) batch->reply_limit = limit->bytes + batch->reply_wanted;
}

/* Accepts an offer, or sends again a batch that wants memory. False if the message is for the client itself.
 */
static inline bool reply_limit_handle(struct reply_limit *limit, struct batch *batch, const saker_msg *msg)
{
    if (!limit->bytes) return msg->type == STORE_OFFER; /* It is left open. */
    if (msg->type == STORE_OFFER) {
        limit->offers++;
        store_accept_offer(batch->store, batch);
    }
    if (msg->type != STORE_BATCH_DONE) return true;
    if (!batch->reply_wanted || batch->done == batch->count) return false;
    reply_limit_apply(limit, batch);
    if (!store_submit(batch->store, batch)) batch_return_unserved(batch);
    return true;
}

#endif
