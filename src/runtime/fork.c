/* fork.c: fork/join. Forks have their own list in each run queue, so that a worker waiting in saker_join can
 * run other forks without starting an actor's turn in the middle of a handler. */
#include "cell.h"

enum fork_state { FORK_PENDING, FORK_AWAITED, FORK_DONE };

enum {
    MAX_STOLEN_NESTING = 64, /* Bounds the joiner's stack, on which stolen forks run. */
    YIELDS_BEFORE_NAP = 16,
};

#define NAP_NS (200 * NS_PER_US)

struct fork {
    void (*run)(saker_forked *forked);
    struct runnable runnable;
    uint64_t trace;
    atomic_uint state;
};

_Static_assert(sizeof(struct fork) <= sizeof(saker_forked), "the private part fits the space kept for it");

static void run_fork(saker_runtime *rt, struct runnable *runnable)
{
    struct fork *fork = SAKER_CONTAINER(runnable, struct fork, runnable);
    saker_forked *forked = (saker_forked *)fork;
    struct outer_context outer = enter_task(fork->trace);
    forked->run(forked);
    leave_task(outer);
    if (atomic_exchange(&fork->state, FORK_DONE) != FORK_AWAITED) return;
    pthread_mutex_lock(&rt->joins.lock);
    pthread_cond_broadcast(&rt->joins.changed);
    pthread_mutex_unlock(&rt->joins.lock);
}

void saker_fork(saker_runtime *rt, saker_forked *forked)
{
    struct fork *fork = (struct fork *)forked;
    fork->runnable.run = run_fork;
    fork->trace = saker__current.trace;
    STORE_RELAXED(fork->state, FORK_PENDING);
    saker__schedule_shared(rt, RUN_FORKED, &fork->runnable);
}

static bool run_another_fork(struct worker *worker)
{
    struct runnable *runnable = run_queue_pop(&worker->queue, RUN_FORKED, 1, false);
    if (runnable == NULL && worker->rt->options.simulated) {
        runnable = run_queue_pop(&worker->rt->injected, RUN_FORKED, 1, false);
    }
    if (runnable == NULL && saker__current.nesting < MAX_STOLEN_NESTING)
        runnable = saker__steal(worker, RUN_FORKED, 1);
    if (runnable != NULL) runnable->run(worker->rt, runnable);
    return runnable != NULL;
}

static void wait_for_fork(saker_runtime *rt, struct fork *fork, uint64_t deadline_ns)
{
    unsigned state = FORK_PENDING;
    pthread_mutex_lock(&rt->joins.lock);
    atomic_compare_exchange_strong(&fork->state, &state, FORK_AWAITED);
    if (state != FORK_DONE) saker__condvar_wait(rt, &rt->joins, deadline_ns);
    pthread_mutex_unlock(&rt->joins.lock);
}

void saker_join(saker_runtime *rt, saker_forked *forked)
{
    struct fork *fork = (struct fork *)forked;
    struct worker *worker = local_worker(rt);
    unsigned failed_tries = 0;
    while (atomic_load_explicit(&fork->state, memory_order_acquire) != FORK_DONE) {
        if (worker == NULL) {
            wait_for_fork(rt, fork, NEVER);
        } else if (run_another_fork(worker)) {
            failed_tries = 0;
        } else if (++failed_tries < YIELDS_BEFORE_NAP) {
            sched_yield();
        } else {
            /* Sleep only briefly: the worker that runs the task may fork subtasks that this one could run. */
            saker_offer_work(rt);
            wait_for_fork(rt, fork, saker_now_ns(rt) + NAP_NS);
        }
    }
}
