/* budget.h: buffer_memory, the limit on what all connections together hold in input, results and output.
 *
 * Memory is counted in three size classes. A connection reserves before it makes a large allocation, and if
 * that does not fit, waits in its class's line, first come first served. Small and medium allocations each
 * have a guaranteed share, which they may use even when the budget is full, so they never wait behind large
 * ones.
 *
 * Waiting alone could deadlock: a reservation may be larger than the whole budget, or the budget may be full
 * of half-read requests that each need more. So one connection at a time may overdraw it for input, and one
 * for a reply. The overdraft goes to the reservation that has waited longest. Any thread may call. */
#ifndef CONNECTION_BUDGET_H
#define CONNECTION_BUDGET_H

#include <pthread.h>
#include <saker/saker.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum budget_class { BUDGET_SMALL, BUDGET_MEDIUM, BUDGET_LARGE, BUDGET_CLASSES };
enum budget_use { BUDGET_INPUT, BUDGET_REPLY, BUDGET_USES };

enum {
    BUDGET_SMALL_MAX = 256 << 10,
    BUDGET_MEDIUM_MAX = 2 << 20, /* A message of the default max_item_size fits. */
};

/* One worker's allocations and frees that have yet to be added to the budget's totals. Gathering them means
 * that most need no atomic operation. */
struct budget_changes {
    int64_t bytes[BUDGET_CLASSES];
};

/* A reservation. The caller owns it, and fills in `msg`, `to`, `use` and `size`. */
struct budget_ticket {
    saker_msg msg;
    saker_ref to;
    enum budget_use use;
    size_t size;       /* Set to 0 if it is cancelled. */
    bool is_overdraft; /* Result: the holder must call budget_end_overdraft. */

    bool in_line;
    uint64_t sequence;
    TAILQ_ENTRY(budget_ticket) link;
};

struct budget {
    _Atomic int64_t limit, used, used_by[BUDGET_CLASSES];
    _Atomic int64_t waiting; /* Tickets in all lines. */
    saker_runtime *runtime;
    pthread_mutex_t lock; /* Guards the rest. */
    TAILQ_HEAD(budget_line, budget_ticket) lines[BUDGET_USES][BUDGET_CLASSES];
    bool overdrawn[BUDGET_USES];
    uint64_t next_sequence;
};

void budget_init(struct budget *budget);
/* Call before the first reservation, and whenever the limit changes. */
void budget_configure(struct budget *budget, saker_runtime *runtime, int64_t limit);

static inline enum budget_class budget_class_of(size_t size)
{
    return size <= BUDGET_SMALL_MAX ? BUDGET_SMALL : size <= BUDGET_MEDIUM_MAX ? BUDGET_MEDIUM : BUDGET_LARGE;
}

/* Notes that an allocation has changed its size. It is 0 before it is made, and after it is freed. */
static inline void budget_note(struct budget_changes *changes, size_t old_size, size_t new_size)
{
    changes->bytes[budget_class_of(old_size)] -= (int64_t)old_size;
    changes->bytes[budget_class_of(new_size)] += (int64_t)new_size;
}

/* Adds the changes to the totals and zeroes them. Then grants the reservations that now fit. */
void budget_apply(struct budget *budget, struct budget_changes *changes);

/* Counts `size` bytes as allocated, if they fit and nobody is waiting in their line. Give them back with
 * budget_note. */
bool budget_try_reserve(struct budget *budget, enum budget_use use, size_t size);
/* Joins the line. The ticket is sent to `to`, exactly once, when its size has been counted as allocated. */
void budget_enqueue(struct budget *budget, struct budget_ticket *ticket);
/* Sends the ticket at once with nothing reserved, unless it has been sent already. */
void budget_cancel(struct budget *budget, struct budget_ticket *ticket);
void budget_end_overdraft(struct budget *budget, enum budget_use use);

/* Connections then keep to small reads and small batches. */
static inline bool budget_is_full(const struct budget *budget)
{
    return budget->used >= budget->limit;
}

/* Whether holding memory now costs other clients time. */
static inline bool budget_is_contended(const struct budget *budget)
{
    return budget->waiting || budget_is_full(budget);
}

#endif
