/* stage.c: stages, which are SEDA's bounded task queues. A permit is the right to run one task or batch, and
 * a stage has as many as its concurrency limit.
 *
 * A stage is one runnable, which is scheduled whenever there is both a queued task and a free permit. The
 * thread that runs it takes one of each, and schedules the stage again if more of both remain. So threads
 * join in one at a time, and a busy stage shares the workers fairly with actors. */
#include "cell.h"

#include <string.h>

enum { MAX_BATCH = 256, MAX_NESTING = 8 };

struct saker_stage {
    struct runnable runnable;
    saker_runtime *rt;
    saker_stage *next;        /* Guarded by the runtime's lock. */
    struct thread_pool *pool; /* For a blocking stage, outside a simulation. */
    saker_status (*run_batch)(saker_task **tasks, size_t count);
    unsigned max_batch;
    bool adapt_batch, blocking;

    struct condvar condvar; /* Guards the rest. */
    struct task_list queue;
    unsigned permits_out;
    unsigned waiters;
    bool scheduled, closed;
    saker_stage_metrics metrics;
    saker_thread_control thread_control;
    saker_batch_control batch_control;
    saker_response_control response_control;
    char name[];
};

struct deferred {
    struct runnable runnable;
    saker_task *task;
};

static void list_push(struct task_list *list, saker_task *task)
{
    task->next = NULL;
    *(list->first != NULL ? &list->last->next : &list->first) = task;
    list->last = task;
}

static saker_task *list_pop(struct task_list *list)
{
    saker_task *task = list->first;
    if (task != NULL) list->first = task->next;
    return task;
}

static void lock(saker_stage *stage)
{
    pthread_mutex_lock(&stage->condvar.lock);
}

static void unlock(saker_stage *stage)
{
    pthread_mutex_unlock(&stage->condvar.lock);
}

static void wake_waiters(saker_stage *stage)
{
    if (stage->waiters > 0) pthread_cond_broadcast(&stage->condvar.changed);
}

static bool wait_for_change(saker_stage *stage, uint64_t deadline_ns)
{
    stage->waiters++;
    bool in_time = saker__condvar_wait(stage->rt, &stage->condvar, deadline_ns);
    stage->waiters--;
    return in_time;
}

static bool has_permit(const saker_stage *stage)
{
    return stage->permits_out < stage->metrics.limits.concurrency;
}

enum urgency {
    NEARBY,    /* The caller will soon be free to run it. */
    IN_TURN,   /* Behind the other work on this worker. */
    ELSEWHERE, /* The caller is about to run a task itself. */
};

/* Unlocks the stage, and schedules it if it has a queued task and a free permit. */
static void schedule_and_unlock(saker_stage *stage, enum urgency urgency)
{
    bool schedule = !stage->scheduled && stage->queue.first != NULL && has_permit(stage);
    stage->scheduled |= schedule;
    unlock(stage);
    if (!schedule) return;
    if (stage->pool != NULL) {
        saker__pool_push(stage->pool, &stage->runnable);
    } else if (urgency == NEARBY) {
        schedule_nearby(stage->rt, RUN_WOKEN, &stage->runnable);
    } else if (urgency == IN_TURN) {
        saker__yield(stage->rt, &stage->runnable);
    } else {
        saker__schedule_shared(stage->rt, RUN_WOKEN, &stage->runnable);
    }
}

static void control_threads(saker_stage *stage, uint64_t now_ns)
{
    saker_stage_limits *limits = &stage->metrics.limits;
    if (limits->max_concurrency == 0) return;
    /* Threads read the clock before they take the lock, so their times may arrive out of order. */
    now_ns = larger(now_ns, stage->thread_control.busy_ns);
    limits->concurrency =
        saker_control_threads(&stage->thread_control, now_ns, limits->concurrency, limits->max_concurrency,
                              stage->permits_out, stage->metrics.pending);
}

static saker_status invoke(saker_stage *stage, saker_task **tasks, size_t count)
{
    saker_runtime *rt = stage->rt;
    struct outer_context outer = enter_task(tasks[0]->trace);
    saker_status result = stage->run_batch != NULL ? stage->run_batch(tasks, count) : tasks[0]->run(tasks[0]);
    leave_task(outer);
    /* The task may have been long, and the worker's timers and descriptors have waited. */
    if (local_worker(rt) != NULL) local_worker(rt)->until_check = 1;
    if (result < 0) {
        saker__log(rt, SAKER_LOG_WARNING, "a task of stage %s failed: %s (%d)", stage->name,
                   saker_strerror(result), result);
    }
    return result;
}

/* Runs a batch of tasks under one permit, records their times, and returns the permit. Returns with the stage
 * locked. */
static void run_and_lock(saker_stage *stage, saker_task **tasks, size_t count)
{
    uint64_t queued_ns[MAX_BATCH];
    for (size_t i = 0; i < count; i++) queued_ns[i] = tasks[i]->queued_ns;
    uint64_t began_ns = saker_now_ns(stage->rt);
    saker_status result = invoke(stage, tasks, count);

    lock(stage);
    uint64_t ended_ns = saker_now_ns(stage->rt);
    saker_stage_metrics *metrics = &stage->metrics;
    uint64_t target_ns = metrics->limits.target_p90_us * NS_PER_US;
    for (size_t i = 0; i < count; i++) {
        saker_histogram_record(&metrics->waiting, began_ns - queued_ns[i]);
        saker_histogram_record(&metrics->running, ended_ns - began_ns);
        if (target_ns != 0) {
            saker_control_response(&stage->response_control, ended_ns, ended_ns - queued_ns[i], target_ns);
        }
    }
    metrics->active -= count;
    metrics->completed += count;
    if (result < 0) metrics->failed += count;
    if (stage->adapt_batch) {
        metrics->batch = saker_control_batch(&stage->batch_control, ended_ns, count, stage->max_batch);
    }
    control_threads(stage, ended_ns);
    stage->permits_out--;
    wake_waiters(stage);
}

static void run_stage(saker_runtime *rt, struct runnable *runnable)
{
    saker_stage *stage = SAKER_CONTAINER(runnable, saker_stage, runnable);
    saker_task *tasks[MAX_BATCH];
    if (rt->options.simulated) saker__current.may_block = stage->blocking;
    lock(stage);
    stage->scheduled = false;
    while (stage->queue.first != NULL && has_permit(stage)) {
        size_t count = 0;
        do {
            tasks[count++] = list_pop(&stage->queue);
        } while (count < stage->metrics.batch && stage->queue.first != NULL);
        stage->permits_out++;
        stage->metrics.pending -= count;
        stage->metrics.active += count;
        wake_waiters(stage);
        schedule_and_unlock(stage, ELSEWHERE);
        run_and_lock(stage, tasks, count);
        if (stage->pool == NULL) break; /* A worker runs one batch, and then goes back to its other work. */
    }
    schedule_and_unlock(stage, IN_TURN);
}

static void stamp_task(saker_stage *stage, saker_task *task)
{
    task->stage = stage;
    task->trace = saker__current.trace;
    task->queued_ns = saker_now_ns(stage->rt);
}

static bool try_admit(saker_stage *stage)
{
    const saker_stage_metrics *metrics = &stage->metrics;
    if (metrics->limits.queue_limit != 0 && metrics->pending >= metrics->limits.queue_limit) return false;
    /* Always let one task wait for each permit, so that the controller never idles a thread. */
    return metrics->limits.target_p90_us == 0 || metrics->pending < metrics->limits.concurrency ||
           saker_control_admit(&stage->response_control, metrics->pending);
}

static saker_status queue_and_unlock(saker_stage *stage, saker_task *task, saker_status if_full)
{
    control_threads(stage, task->queued_ns);
    saker_status status = stage->closed ? SAKER_EGONE : try_admit(stage) ? SAKER_OK : if_full;
    if (status == SAKER_OK && stage->pool != NULL) status = saker__pool_prepare(stage->pool);
    if (status == SAKER_OK) {
        list_push(&stage->queue, task);
        stage->metrics.pending++;
    } else {
        stage->metrics.refused++;
    }
    schedule_and_unlock(stage, stage->metrics.pending > 1 ? ELSEWHERE : NEARBY);
    return status;
}

saker_status saker_stage_submit(saker_stage *stage, saker_task *task)
{
    stamp_task(stage, task);
    lock(stage);
    return queue_and_unlock(stage, task, SAKER_EFULL);
}

saker_status saker_stage_submit_wait(saker_stage *stage, saker_task *task, uint64_t timeout_ms)
{
    if (!may_wait()) return SAKER_ETHREAD;
    uint64_t deadline_ns = saker__deadline_ns(stage->rt, timeout_ms);
    lock(stage);
    if (!stage->closed && !try_admit(stage)) {
        stage->metrics.blocked_total++;
        stage->metrics.blocked++;
        while (wait_for_change(stage, deadline_ns) && !stage->closed && !try_admit(stage)) continue;
        stage->metrics.blocked--;
    }
    stamp_task(stage, task);
    return queue_and_unlock(stage, task, SAKER_ETIMEOUT);
}

/* If a permit is free and no task is queued, takes the permit and returns true. Otherwise returns false, with
 * the stage locked. */
static bool claim_inline(saker_stage *stage, saker_task *task, bool allowed)
{
    stamp_task(stage, task);
    lock(stage);
    if (!allowed || stage->closed || stage->queue.first != NULL || !has_permit(stage)) return false;
    stage->permits_out++;
    stage->metrics.active++;
    unlock(stage);
    return true;
}

static void run_claimed(saker_stage *stage, saker_task *task)
{
    run_and_lock(stage, &task, 1);
    schedule_and_unlock(stage, ELSEWHERE);
}

saker_status saker_stage_run_now(saker_stage *stage, saker_task *task)
{
    if (!claim_inline(stage, task, saker__current.nesting < MAX_NESTING)) {
        return queue_and_unlock(stage, task, SAKER_EFULL);
    }
    if (stage->blocking) saker_offer_work(stage->rt);
    run_claimed(stage, task);
    return SAKER_OK;
}

/* Whether it is a blocking stage on real threads. */
static bool needs_standby(const saker_stage *stage)
{
    return stage->pool != NULL;
}

saker_status saker_stage_run_after_turn(saker_stage *stage, saker_task *task)
{
    struct worker *worker = local_worker(stage->rt);
    /* Only an actor may run a task inline. A task that resubmitted itself this way would never give the
     * worker back. */
    bool in_turn = worker != NULL && !saker__current.may_block && saker__current.self.id != 0;
    bool allowed = in_turn && (!needs_standby(stage) || saker__standby_prepare(worker));
    if (!claim_inline(stage, task, allowed)) return queue_and_unlock(stage, task, SAKER_EFULL);
    list_push(&worker->after_turn, task);
    saker__current.budget = 0;
    return SAKER_OK;
}

static void run_simulated_after_turn(saker_runtime *rt, struct runnable *runnable)
{
    (void)rt;
    struct deferred *deferred = SAKER_CONTAINER(runnable, struct deferred, runnable);
    saker_task *task = deferred->task;
    free(deferred);
    run_claimed(task->stage, task);
}

/* With real threads, other workers keep running while the task does. To model that, a simulation queues the
 * task as a step, so that other steps can come first. */
static bool defer_in_simulation(saker_runtime *rt, saker_task *task)
{
    struct deferred *deferred = rt->options.simulated ? malloc(sizeof *deferred) : NULL;
    if (deferred == NULL) return false;
    *deferred = (struct deferred){.runnable.run = run_simulated_after_turn, .task = task};
    saker__schedule_shared(rt, RUN_WOKEN, &deferred->runnable);
    return true;
}

static void run_with_worker_released(struct worker *worker, saker_task *task)
{
    saker_offer_work(worker->rt);
    uint64_t released = saker__worker_release(worker);
    run_claimed(task->stage, task);
    saker__worker_reclaim(worker, released);
}

void saker__run_after_turn_tasks(struct worker *worker)
{
    /* Detach the list, because a standby that takes over uses the worker's own. */
    struct task_list tasks = worker->after_turn;
    worker->after_turn.first = NULL;
    for (saker_task *task = NULL; (task = list_pop(&tasks)) != NULL;) {
        saker__flush_wakeups(worker);
        if (needs_standby(task->stage)) {
            run_with_worker_released(worker, task);
        } else if (!defer_in_simulation(worker->rt, task)) {
            run_claimed(task->stage, task);
        }
    }
}

void saker_stage_set_limits(saker_stage *stage, const saker_stage_limits *limits)
{
    lock(stage);
    saker_stage_limits *own = &stage->metrics.limits;
    if (limits->target_p90_us != own->target_p90_us) stage->response_control = (saker_response_control){0};
    *own = *limits;
    if (own->concurrency == 0) own->concurrency = stage->rt->worker_count;
    if (own->max_concurrency != 0) own->concurrency = smaller(own->concurrency, own->max_concurrency);
    if (stage->pool != NULL)
        saker__pool_set_limit(stage->pool, larger(own->concurrency, own->max_concurrency));
    wake_waiters(stage);
    schedule_and_unlock(stage, ELSEWHERE);
}

void saker_stage_close(saker_stage *stage, bool drain)
{
    struct task_list cancelled = {0};
    lock(stage);
    stage->closed = true;
    if (!drain) {
        cancelled = stage->queue;
        stage->queue.first = NULL;
        stage->metrics.cancelled += stage->metrics.pending;
        stage->metrics.pending = 0;
    }
    wake_waiters(stage);
    unlock(stage);
    for (saker_task *task = NULL; (task = list_pop(&cancelled)) != NULL;) {
        if (task->cancel != NULL) task->cancel(task);
    }
}

saker_status saker_stage_wait(saker_stage *stage, uint64_t timeout_ms)
{
    if (!may_wait()) return SAKER_ETHREAD;
    uint64_t deadline_ns = saker__deadline_ns(stage->rt, timeout_ms);
    const saker_stage_metrics *metrics = &stage->metrics;
    lock(stage);
    while (metrics->active + metrics->pending > 0 && wait_for_change(stage, deadline_ns)) continue;
    bool idle = metrics->active + metrics->pending == 0;
    unlock(stage);
    return idle ? SAKER_OK : SAKER_ETIMEOUT;
}

void saker_stage_read(saker_stage *stage, saker_stage_metrics *out)
{
    lock(stage);
    *out = stage->metrics;
    out->admission_limit = stage->response_control.limit;
    unlock(stage);
}

static void stage_free(saker_stage *stage)
{
    saker__condvar_destroy(&stage->condvar);
    free(stage);
}

/* The link that holds the stage of that name, or the empty one at the end. */
static saker_stage **link_of(saker_runtime *rt, const char *name)
{
    saker_stage **link = &rt->stages;
    while (*link != NULL && strcmp((*link)->name, name) != 0) link = &(*link)->next;
    return link;
}

static saker_status register_stage(saker_runtime *rt, saker_stage *stage, const saker_stage_limits *limits)
{
    if (stage->blocking && !rt->options.simulated) {
        stage->pool = saker__pool_create(rt, stage->name, 1);
        if (stage->pool == NULL) return SAKER_ENOMEM;
    }
    saker_stage_set_limits(stage, limits);
    pthread_mutex_lock(&rt->lock);
    saker_stage **link = link_of(rt, stage->name);
    bool taken = *link != NULL;
    if (!taken) *link = stage;
    pthread_mutex_unlock(&rt->lock);
    if (taken && stage->pool != NULL) saker__pool_retire(stage->pool);
    return taken ? SAKER_EEXIST : SAKER_OK;
}

saker_status saker_stage_create(saker_runtime *rt, const saker_stage_options *options, saker_stage **out)
{
    if (options->name == NULL || options->name[0] == '\0') return SAKER_EINVAL;
    size_t name_size = strlen(options->name) + 1;
    saker_stage *stage = calloc(1, sizeof *stage + name_size);
    if (stage == NULL) return SAKER_ENOMEM;
    memcpy(stage->name, options->name, name_size);
    stage->runnable.run = run_stage;
    stage->rt = rt;
    stage->run_batch = options->run_batch;
    stage->max_batch = options->max_batch != 0 ? smaller(options->max_batch, MAX_BATCH) : MAX_BATCH;
    if (options->run_batch == NULL) stage->max_batch = 1;
    stage->adapt_batch = options->adapt_batch;
    stage->blocking = stage->metrics.blocking = options->blocking;
    stage->metrics.name = stage->name;
    stage->metrics.batch = stage->max_batch;
    saker__condvar_init(&stage->condvar);

    saker_status status = register_stage(rt, stage, &options->limits);
    if (status != SAKER_OK) {
        stage_free(stage);
        return status;
    }
    *out = stage;
    return SAKER_OK;
}

saker_stage *saker_stage_find(saker_runtime *rt, const char *name)
{
    pthread_mutex_lock(&rt->lock);
    saker_stage *stage = *link_of(rt, name);
    pthread_mutex_unlock(&rt->lock);
    return stage;
}

saker_stage *saker_stage_next(saker_runtime *rt, saker_stage *after)
{
    pthread_mutex_lock(&rt->lock);
    saker_stage *stage = after != NULL ? after->next : rt->stages;
    pthread_mutex_unlock(&rt->lock);
    return stage;
}

void saker__stages_close(saker_runtime *rt)
{
    saker_stage *stage = NULL;
    while ((stage = saker_stage_next(rt, stage)) != NULL) saker_stage_close(stage, false);
    while ((stage = saker_stage_next(rt, stage)) != NULL) saker_stage_wait(stage, NEVER);
}

void saker__stages_destroy(saker_runtime *rt)
{
    while (rt->stages != NULL) {
        saker_stage *stage = rt->stages;
        rt->stages = stage->next;
        stage_free(stage);
    }
}
