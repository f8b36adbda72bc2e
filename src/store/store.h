/* store.h: the one way to reach queues, whatever keeps them.
 *
 * An actor sends a batch of operations and later gets the same batch back, as a message of type
 * STORE_BATCH_DONE. The operations run in order, and the batch returns only when everything that their
 * results depend on is durable. A connection has one batch out at a time, which keeps its requests in order.
 */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include <inttypes.h>
#include <saker/saker.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/arena.h"
#include "queue/op.h"
#include "queue/rulebook.h"

enum store_message_type {
    /* To a store. */
    STORE_BATCH = 0x5300,
    STORE_STOP_WAITING,
    STORE_ACCEPT_OFFER,
    STORE_WAKE, /* Its disk has news. */
    STORE_RULEBOOK,
    STORE_DRAIN,
    STORE_CLOSE,
    /* From a store. */
    STORE_BATCH_DONE,
    STORE_WAIT_BEGUN, /* For a batch that is `relayed`, or whose `reply_limit` was above FREE_RESULTS. */
    STORE_OFFER,      /* See `reply_offered`. */
    STORE_MESSAGE_END /* A store's own types start here. */
};

enum {
    FREE_RESULTS = 64 << 10,     /* Bytes of results that a batch may have without reserving memory. */
    RESULTS_PER_ROUND = 4 << 20, /* Past this a batch goes back, for its replies to be sent. */
};

/* Whether another client has asked for a batch's wait to end, and in what. */
enum unblocking { UNBLOCK_NONE, UNBLOCK_AS_EMPTY, UNBLOCK_AS_ERROR, UNBLOCK_DONE };

struct batch {
    saker_msg msg;
    saker_ref reply_to; /* It must not stop, nor touch the batch, until the batch is back. */
    struct op *ops;
    uint32_t count;
    /* The store runs from ops[done] and advances it. It stops early, never inside a chain, so that replies
     * can leave before an operation waits or once the results are large. Send the batch again for the rest.
     */
    uint32_t done;
    /* Results are added here; it may hold the operations' own data too. */
    struct arena arena;
    /* The most bytes of messages that this round may add to the arena; 0 is no limit. The batch comes back
     * early, with `reply_wanted` set, if the next operation needs more than is left. Send it again with a
     * limit of at least that. A chain is held to an estimate, before it starts. */
    size_t reply_limit, reply_wanted;
    /* A wait can last for ever, so when one begins the limit drops to FREE_RESULTS. If larger messages then
     * come, the batch does not come back: they are set aside for it, and its sender gets STORE_OFFER. The
     * sender reads their size here, and calls store_accept_offer once it has the memory. */
    _Atomic size_t reply_offered;
    /* What the store keeps for this connection: NULL at first, then carried from batch to batch.
     * While it is not NULL, the connection owes an OP_END_SESSION. */
    struct session *session;
    /* Optional. Called from the store's thread just before a waiting operation is given a message, so that
     * none goes to a client that has hung up unnoticed. */
    bool (*is_abandoned)(const struct batch *batch);
    _Atomic bool impatient;     /* Set once the client is known to have hung up, and never cleared. */
    _Atomic bool has_waited;    /* From when a wait begins until the batch is sent back. */
    _Atomic uint8_t unblocking; /* enum unblocking. The sender clears it once the batch is back. */
    /* Result: the connection is to close, as when it hung up during a wait. The operations from `done` on
     * have not run, and `count` is `done`. */
    bool cut_short : 1;
    /* It is sent for a client of another store, which can send it elsewhere. That one hears when a wait
     * begins, and a wait that is given up comes back as not yet run. */
    bool relayed : 1;
    /* Moreover, its client is on another node, where `is_abandoned` cannot be asked at once. So a wait gets
     * an offer whatever the size of its messages. */
    bool distant : 1;

    /* The store's, while it has the batch. */
    uint32_t first; /* `done`, as it was sent. */
    struct store *store;
    STAILQ_ENTRY(batch) link;
    LIST_ENTRY(batch) set_link;
    uint64_t required_commit; /* The last commit that its results depend on. */
    size_t reply_used;
    void *pending;
};

/* Who owns one partition of a store that nodes share. */
struct store_owner {
    _Atomic uint64_t node; /* 0 while none is known. */
    _Atomic int64_t epoch;
    _Atomic int64_t replicas; /* That stand behind an acknowledgement. */
};

#define NODE_ID_FORMAT "%016" PRIx64

/* What another thread may read of a store at any time. */
struct store {
    saker_runtime *runtime;
    saker_ref actor;
    _Atomic bool ready;  /* It can serve requests now. */
    _Atomic bool failed; /* It met an error that it cannot go on from, logged it, and stops. */
    _Atomic int64_t
        largest_body;     /* The highest max_item_size in effect on any queue: read no more than this. */
    _Atomic uint32_t tag; /* Tells this store from any other; receipts carry it. Valid once it is ready. */
    _Atomic int64_t waiting_batches; /* Those whose `has_waited` is set. */
    uint64_t node;                   /* This node's id, if the store is shared. */
    struct store_owner *owners;
    unsigned partitions; /* The length of `owners`: 0 unless it is shared. */
    void (*destroy)(struct store *store);
};

/* Checksums the drafts on the caller's thread, and sends the batch. False if the store has stopped.
 * If it stops later, the batch comes back with its remaining operations OP_UNAVAILABLE. */
MUST_CHECK bool store_submit(struct store *store, struct batch *batch);
/* For a client that has hung up: a wait in this batch, now or later, ends in OP_EMPTY. */
void store_stop_waiting(struct store *store, struct batch *batch);
/* Ends the batch's present wait alone, in OP_EMPTY or OP_UNBLOCKED. The batch comes back with UNBLOCK_DONE,
 * unless it was served first. */
void store_unblock(struct store *store, struct batch *batch, bool as_error);
/* Lets the wait go on, with the `reply_limit` that was offered. It does nothing if the wait has ended. */
void store_accept_offer(struct store *store, struct batch *batch);
/* The store takes the rulebook over, whatever the outcome. Batches sent afterwards see it. */
MUST_CHECK bool store_set_rulebook(struct store *store, struct rulebook *book);
/* Ends every wait, now and from now on. */
void store_drain(struct store *store);
/* The store makes everything durable and stops its actor. Watch the actor to learn when; then read `failed`.
 */
void store_close(struct store *store);
/* Once its actor has stopped after store_close or a failure, or the runtime has been destroyed. */
void store_destroy(struct store *store);

/* For stores. The messages about waits and offers are saker_values that hold a batch_id. */
static inline int64_t batch_id(const struct batch *batch)
{
    return (int64_t)(intptr_t)batch;
}

/* As store_submit, for drafts that have their checksums. */
MUST_CHECK bool store_send(struct store *store, struct batch *batch);

struct rulebook_message {
    saker_msg msg;
    struct rulebook *book; /* Freed with the message, unless set to NULL. */
};

/* These two send STORE_WAIT_BEGUN, if it is due, and STORE_OFFER. They return false when out of memory. */
MUST_CHECK bool batch_begin_wait(struct batch *batch);
MUST_CHECK bool batch_offer(struct batch *batch, size_t bytes);

/* The `reply_limit` once its offer has been accepted. */
static inline size_t batch_offered_limit(const struct batch *batch)
{
    size_t offered = batch->reply_offered;
    return batch->reply_limit ? MAX(offered, FREE_RESULTS) : 0;
}

/* What is left of `reply_limit`, as a limit: 0 only if there is none. */
static inline size_t batch_limit_left(const struct batch *batch, size_t used)
{
    return batch->reply_limit ? batch->reply_limit - MIN(used, batch->reply_limit - 1) : 0;
}

static inline bool batch_is_to_unblock(const struct batch *batch)
{
    return batch->unblocking == UNBLOCK_AS_EMPTY || batch->unblocking == UNBLOCK_AS_ERROR;
}

/* What STORE_STOP_WAITING asks a store to check, as it may come late. */
static inline bool batch_must_stop_waiting(const struct batch *batch)
{
    return batch->impatient || batch_is_to_unblock(batch);
}

/* Ask before giving a waiting operation a message. */
bool batch_has_hung_up(struct batch *batch);
/* Call once a wait has ended with nothing and `done` has passed it. If the client has hung up, this ends the
 * batch there: a take that was queued behind the wait would hand its message to nobody. */
void batch_end_wait(struct batch *batch);
void batch_return(struct batch *batch);
/* Returns it with every operation of this round OP_UNAVAILABLE, run or not: none is known to be durable. */
void batch_return_unserved(struct batch *batch);

#endif
