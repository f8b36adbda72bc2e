/* run_queue.h: the runnable, which is the unit of scheduling, and the queue from which workers take and steal
 * runnables. A runnable is an actor's turn, a stage's next task or a forked task. */
#ifndef SAKER_RUNTIME_RUN_QUEUE_H
#define SAKER_RUNTIME_RUN_QUEUE_H

#include "common.h"

#include <sys/queue.h>

struct runnable {
    TAILQ_ENTRY(runnable) link;
    void (*run)(saker_runtime *rt, struct runnable *runnable);
};

TAILQ_HEAD(runnable_list, runnable);

/* A run queue has one list for each kind of runnable. Its worker takes woken actors oldest first, for
 * fairness. It takes new actors and forks newest first, so that a tree of them is walked depth-first and is
 * never all in memory at once. A thief always takes the oldest, which is the largest subtree. */
enum run_kind { RUN_WOKEN, RUN_SPAWNED, RUN_FORKED, RUN_KINDS };

struct run_queue {
    spinlock lock;
    _Atomic size_t count; /* Written under the lock. Read without it, it is only a hint. */
    struct runnable_list lists[RUN_KINDS];
};

static inline void run_queue_init(struct run_queue *queue)
{
    for (unsigned kind = 0; kind < RUN_KINDS; kind++) TAILQ_INIT(&queue->lists[kind]);
}

static inline void run_queue_push(struct run_queue *queue, enum run_kind kind, struct runnable *runnable)
{
    spin_lock(&queue->lock);
    TAILQ_INSERT_TAIL(&queue->lists[kind], runnable, link);
    STORE_RELAXED(queue->count, LOAD_RELAXED(queue->count) + 1);
    spin_unlock(&queue->lock);
}

/* Pops from the first list that is not empty, trying `kinds` lists in rotation from `first`. */
static inline struct runnable *run_queue_pop(struct run_queue *queue, unsigned first, unsigned kinds,
                                             bool oldest)
{
    if (LOAD_RELAXED(queue->count) == 0) return NULL;
    struct runnable *runnable = NULL;
    spin_lock(&queue->lock);
    for (unsigned i = 0; i < kinds && runnable == NULL; i++) {
        unsigned kind = (first + i) % RUN_KINDS;
        struct runnable_list *list = &queue->lists[kind];
        if (TAILQ_EMPTY(list)) continue;
        runnable = oldest || kind == RUN_WOKEN ? TAILQ_FIRST(list) : TAILQ_LAST(list, runnable_list);
        TAILQ_REMOVE(list, runnable, link);
        STORE_RELAXED(queue->count, LOAD_RELAXED(queue->count) - 1);
    }
    spin_unlock(&queue->lock);
    return runnable;
}

/* This takes the lock, so that a worker about to sleep cannot miss a push: either it sees the runnable, or
 * the pusher sees that the worker is a sleeper. */
static inline bool run_queue_has_work(struct run_queue *queue)
{
    spin_lock(&queue->lock);
    bool has_work = LOAD_RELAXED(queue->count) > 0;
    spin_unlock(&queue->lock);
    return has_work;
}

#endif
