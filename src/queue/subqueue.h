/* subqueue.h: the messages of one queue that are held back for the same reason, in order of id.
 *
 * A held message stays in its page, in the state ENTRY_HELD, and goes to disk with that page. So finding a
 * message by id, browsing and flushing need not know of sub-queues. A sub-queue remembers only which blocks
 * of 512 ids have any of its messages, in a byte or two for each block. Nothing of it is stored: after a
 * restart the messages are ready, and are held again when a delivery reaches them. */
#ifndef QUEUE_SUBQUEUE_H
#define QUEUE_SUBQUEUE_H

#include "queue/index.h"

/* Set `group` and `priority`; the rest starts as zeros. */
struct subqueue {
    uint64_t group; /* Its entries have these two. */
    int64_t priority;
    int64_t lowest_id; /* None of its entries is below this. */
    /* The blocks' numbers, unless it is empty: the first, the last, and the gaps between them as varints. */
    bool has_blocks;
    int64_t first_block, last_block;
    struct buffer gaps;
    size_t gaps_start;
};

/* It may seem to have entries that have since been removed, until subqueue_first finds otherwise. */
static inline bool subqueue_is_empty(const struct subqueue *subqueue)
{
    return !subqueue->has_blocks;
}

/* Holds back a ready entry. */
void subqueue_add(struct subqueue *subqueue, struct entry_ref ref);
/* Its entry with the lowest id, to which it raises `lowest_id`. */
struct entry_ref subqueue_first(struct subqueue *subqueue, struct queue *queue, struct step *step);
/* Makes that entry ready again. */
void subqueue_release(struct subqueue *subqueue, struct entry_ref first);
void subqueue_clear(struct subqueue *subqueue);

#endif
