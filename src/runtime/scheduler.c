/* scheduler.c: which queue a runnable goes to, and which worker is woken for it.
 *
 * Waking a thread costs microseconds, and running something next on the same thread costs nanoseconds. So a
 * sleeping worker is woken only for an actor pinned to it, or to steal work that would otherwise wait. As in
 * Go's scheduler, only one worker at a time is being woken to steal; once it has found work, it wakes the
 * next if more is left.
 *
 * No wake-up is lost: a worker sets its bit in `sleepers` and then checks every queue, while a producer
 * pushes and then checks `sleepers`. A queue's lock, or sequential consistency, orders the two. */
#include "cell.h"

#include <sys/eventfd.h>

bool saker__wake(saker_runtime *rt, unsigned index)
{
    uint64_t bit = UINT64_C(1) << index;
    if (!(atomic_load(&rt->sleepers) & bit) || !(atomic_fetch_and(&rt->sleepers, ~bit) & bit)) return false;
    eventfd_write(rt->workers[index].wake_fd, 1);
    return true;
}

void saker__wake_thief(saker_runtime *rt)
{
    uint64_t sleepers = 0;
    while ((sleepers = atomic_load(&rt->sleepers)) != 0 && atomic_load(&rt->waking) == 0) {
        unsigned index = (unsigned)__builtin_ctzll(sleepers);
        unsigned expected = 0;
        if (!atomic_compare_exchange_strong(&rt->waking, &expected, index + 1)) return;
        if (saker__wake(rt, index)) return;
        /* That worker woke by itself, and may not have seen its index in `waking`. Try another. */
        expected = index + 1;
        atomic_compare_exchange_strong(&rt->waking, &expected, 0);
    }
}

/* A blocking task usually ends by waking an actor. That actor should run next on the task's own worker, which
 * its thread is about to reclaim, so no other worker is woken for it. The standby is, if it has taken over.
 */
static void schedule_on_released(struct worker *worker, enum run_kind kind, struct runnable *runnable)
{
    bool is_surplus = kind == RUN_FORKED || LOAD_RELAXED(worker->queue.count) > 0;
    run_queue_push(&worker->queue, kind, runnable);
    if (!saker__wake(worker->rt, worker->index) && is_surplus) saker__wake_thief(worker->rt);
}

void saker__schedule_shared(saker_runtime *rt, enum run_kind kind, struct runnable *runnable)
{
    struct worker *worker = local_worker(rt);
    if (unlikely(rt->options.simulated)) {
        run_queue_push(&rt->injected, kind == RUN_FORKED ? RUN_FORKED : RUN_WOKEN, runnable);
        return;
    }
    if (unlikely(worker == NULL && released_worker(rt) != NULL)) {
        schedule_on_released(released_worker(rt), kind, runnable);
        return;
    }
    run_queue_push(worker != NULL ? &worker->queue : &rt->injected, kind, runnable);
    saker__wake_thief(rt);
}

void saker__yield(saker_runtime *rt, struct runnable *runnable)
{
    struct worker *worker = local_worker(rt);
    if (worker == NULL || rt->options.simulated || worker->run_next != NULL ||
        LOAD_RELAXED(worker->queue.count) > 0) {
        saker__schedule_shared(rt, RUN_WOKEN, runnable);
    } else {
        run_queue_push(&worker->queue, RUN_WOKEN, runnable);
    }
}

void saker__schedule_pinned(saker_runtime *rt, unsigned index, struct runnable *runnable)
{
    struct worker *worker = local_worker(rt);
    struct worker *home = &rt->workers[index];
    if (worker == home) {
        TAILQ_INSERT_TAIL(&home->pinned, runnable, link);
        return;
    }
    struct runnable *top = LOAD_RELAXED(home->pinned_inbox);
    do {
        TAILQ_NEXT(runnable, link) = top;
    } while (!atomic_compare_exchange_weak(&home->pinned_inbox, &top, runnable));
    if (worker != NULL) {
        worker->pending_wakeups |= UINT64_C(1) << index; /* One wake-up for all that this turn sends. */
    } else {
        saker__wake(rt, index);
    }
}

void saker__flush_wakeups(struct worker *worker)
{
    for (; worker->pending_wakeups != 0; worker->pending_wakeups &= worker->pending_wakeups - 1) {
        saker__wake(worker->rt, (unsigned)__builtin_ctzll(worker->pending_wakeups));
    }
}

bool saker__has_stealable_work(saker_runtime *rt)
{
    for (unsigned i = 0; i < rt->worker_count; i++) {
        if (run_queue_has_work(&rt->workers[i].queue)) return true;
    }
    return run_queue_has_work(&rt->injected);
}

struct runnable *saker__steal(struct worker *thief, unsigned first_kind, unsigned kinds)
{
    saker_runtime *rt = thief->rt;
    struct runnable *runnable = run_queue_pop(&rt->injected, first_kind, kinds, true);
    for (unsigned i = 1; runnable == NULL && i < rt->worker_count; i++) {
        runnable =
            run_queue_pop(&rt->workers[(thief->index + i) % rt->worker_count].queue, first_kind, kinds, true);
    }
    return runnable;
}

void saker_offer_work(saker_runtime *rt)
{
    struct worker *worker = local_worker(rt);
    if (released_worker(rt) != NULL) saker__wake_thief(rt);
    if (worker == NULL) return;
    saker__flush_burst(rt);
    saker__flush_wakeups(worker);
    if (worker->run_next != NULL) {
        run_queue_push(&worker->queue, RUN_WOKEN, worker->run_next);
        worker->run_next = NULL;
    }
    if (LOAD_RELAXED(worker->queue.count) > 0) saker__wake_thief(rt);
}
