/* sim.c: the deterministic scheduler for tests. Every runnable waits in one queue, and each step picks one at
 * random from the seed. The rest of the runtime is the code that runs on real threads, with the caller acting
 * as the only worker. */
#include "scheduler.h"

enum {
    /* Pick among this many of the oldest, so that a step takes constant time and nothing starves. */
    PICK_WINDOW = 64,
    STEPS_PER_POLL = 256,
};

static struct runnable *pick_at_random(saker_runtime *rt)
{
    struct run_queue *queue = &rt->injected;
    struct runnable_list *list = &queue->lists[RUN_WOKEN];
    if (TAILQ_EMPTY(list) || saker__random(rt) % 2 == 0) {
        struct runnable *fork = run_queue_pop(queue, RUN_FORKED, 1, true);
        if (fork != NULL || TAILQ_EMPTY(list)) return fork;
    }
    struct runnable *runnable = TAILQ_FIRST(list);
    uint64_t skip = saker__random(rt) % smaller(LOAD_RELAXED(queue->count), PICK_WINDOW);
    for (; skip > 0 && TAILQ_NEXT(runnable, link) != NULL; skip--) runnable = TAILQ_NEXT(runnable, link);
    TAILQ_REMOVE(list, runnable, link);
    STORE_RELAXED(queue->count, LOAD_RELAXED(queue->count) - 1);
    return runnable;
}

bool saker_sim_step(saker_runtime *rt)
{
    if (!rt->options.simulated) return false;
    struct worker *worker = &rt->workers[0];
    struct context outer = saker__current;
    saker__current = (struct context){.rt = rt, .worker = worker};

    bool overdue = ++worker->picks % STEPS_PER_POLL == 0;
    bool alarm_due = LOAD_RELAXED(worker->wheel.next_ms) <= saker_now_ms(rt);
    if (overdue || alarm_due || LOAD_RELAXED(rt->injected.count) == 0) saker__worker_poll(worker);
    if (overdue || LOAD_RELAXED(rt->injected.count) == 0) saker__worker_send_idle_mail(worker);
    struct runnable *runnable = pick_at_random(rt);
    if (runnable != NULL) saker__worker_run(worker, runnable);

    saker__current = outer;
    return runnable != NULL;
}

uint64_t saker_sim_run(saker_runtime *rt)
{
    uint64_t steps = 0;
    while (saker_sim_step(rt)) steps++;
    return steps;
}

bool saker__sim_wait(saker_runtime *rt, uint64_t deadline_ns)
{
    if (saker_now_ns(rt) > deadline_ns) return false;
    if (saker_sim_step(rt)) return true;
    uint64_t next_ms = LOAD_RELAXED(rt->workers[0].wheel.next_ms);
    uint64_t until_ns = smaller(next_ms >= NEVER / NS_PER_MS ? NEVER : next_ms * NS_PER_MS, deadline_ns);
    if (until_ns == NEVER || until_ns <= saker_now_ns(rt)) return false;
    STORE_RELAXED(rt->virtual_ns, until_ns);
    return true;
}

void saker_sim_advance(saker_runtime *rt, uint64_t ms)
{
    if (!rt->options.simulated) return;
    uint64_t deadline_ns = saker__deadline_ns(rt, ms);
    while (saker__sim_wait(rt, deadline_ns)) continue;
}

void saker_sim_spend(saker_runtime *rt, uint64_t ns)
{
    if (rt->options.simulated) STORE_RELAXED(rt->virtual_ns, LOAD_RELAXED(rt->virtual_ns) + ns);
}
