/* waiters.h: requests that wait for a message, first come first served. */
#ifndef QUEUE_WAITERS_H
#define QUEUE_WAITERS_H

#include "queue/model.h"

struct waiter_link {
    TAILQ_ENTRY(waiter_link) link;
    struct queue *queue;
    struct waiter *waiter;
};

/* The owner's memory; its links are in the request's arena. */
struct waiter {
    struct execution exec;
    struct heap_node deadline;
    struct waiter_link *links;
    size_t link_count;
    struct op *offer; /* The owner's: what it has been offered, while it is not among the waiters. */
};

/* For a request whose outcome was OUTCOME_WAIT. On failure the operation says why. */
MUST_CHECK bool waiter_add(struct model *model, struct waiter *waiter);
void waiter_remove(struct model *model, struct waiter *waiter);
/* A waiter worth running again, or NULL. Once it is done, removing it gives the next one its turn. */
struct waiter *waiter_next_woken(struct model *model);
/* A waiter whose time is up or whose queue was deleted, or NULL. */
struct waiter *waiter_next_ended(const struct model *model);

#endif
