/* list_ends.h: which of Redis's two ends is a queue's head, where the other protocols read.
 *
 * A Redis client gets the end that it names either way. The direction is set by the first push since the
 * queue was empty. That push is normally a producer's, so the head is the opposite end. But it may be a
 * worker handing a job back, at the end that it pops from. To tell them apart, each list has a *balance*: its
 * pops at the left less those at the right. A push at the end that the balance favours is a *put-back*, and
 * takes one off it. So put-backs cannot outnumber pops, and one stray pop at the producers' end is soon
 * forgotten.
 *
 * A list is freed once empty, just when its balance matters, so balances are kept apart in a cache of fixed
 * size. The smallest makes way for a new one, which keeps throwaway lists from pushing out busy ones. */
#ifndef QUEUE_LIST_ENDS_H
#define QUEUE_LIST_ENDS_H

#include "queue/op.h"

struct queue;

/* A list in steady use stays at the maximum, so its pops store nothing more. */
enum { BALANCE_MAX = 256 };
enum { BALANCE_CELLS = 8192, BALANCE_WAYS = 4 }; /* The cache is set-associative. */

struct list_balances {
    int64_t used; /* Cells that have held a balance. */
    struct list_balance {
        uint64_t queue_key;
        int64_t balance;
    } cells[BALANCE_CELLS];
};

/* For the replay. */
void list_restore_balance(struct list_balances *balances, uint64_t queue_key, int64_t balance);

void list_count_pops(struct queue *queue, enum list_end end, int64_t count);
/* Counts messages that are about to arrive at this end, which may be END_ANY. Returns the queue's
 * `consuming_end` from then on. */
enum list_end list_count_pushes(struct queue *queue, enum list_end end, int64_t count);
void list_forget_balance(struct queue *queue);

#endif
