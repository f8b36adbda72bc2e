/* worker.c: a worker's event loop. It runs runnables, and polls its descriptors and timers between them. With
 * nothing to run it tries to steal, and then sleeps in the poll. It never spins. */
#include "cell.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MAX_STREAK = 3,      /* Or two actors that wake each other would starve the rest. */
    RUNS_PER_CHECK = 32, /* Spreads the cost of reading the clock. */
    OLDEST_EVERY = 1021, /* Or a list that is popped newest first would starve its oldest entry. */
    MAX_IDLE_POLLS = 4,
};

#define BUSY_POLL_INTERVAL_NS NS_PER_MS

static void on_wake(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    eventfd_t count = 0;
    eventfd_read(SAKER_CONTAINER(poll, struct worker, wake_poll)->wake_fd, &count);
}

static void on_timer(uv_timer_t *timer)
{
    SAKER_CONTAINER(timer, struct worker, timer)->timer_due_ms = NEVER;
    uv_stop(timer->loop); /* A timer may fire before the poll, which must then not block. */
}

saker_status saker__worker_init(struct worker *worker)
{
    TAILQ_INIT(&worker->pinned);
    run_queue_init(&worker->queue);
    saker__wheel_init(&worker->wheel, saker_now_ms(worker->rt));
    worker->until_check = RUNS_PER_CHECK;
    worker->timer_due_ms = NEVER;
    worker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (worker->wake_fd < 0) return -errno;
    saker_status status = uv_loop_init(&worker->loop);
    if (status != SAKER_OK) goto close_fd;
    status = uv_poll_init(&worker->loop, &worker->wake_poll, worker->wake_fd);
    if (status != SAKER_OK) goto close_loop;
    uv_poll_start(&worker->wake_poll, UV_READABLE, on_wake);
    uv_timer_init(&worker->loop, &worker->timer);
    return SAKER_OK;
close_loop:
    uv_loop_close(&worker->loop);
close_fd:
    close(worker->wake_fd);
    return status;
}

void saker__worker_destroy(struct worker *worker)
{
    /* Fire what is left: an alarm whose actor has stopped frees itself that way. */
    saker__wheel_advance(&worker->wheel, worker->rt, WHEEL_LAST_MS);
    uv_close((uv_handle_t *)&worker->wake_poll, NULL);
    uv_close((uv_handle_t *)&worker->timer, NULL);
    uv_run(&worker->loop, UV_RUN_DEFAULT);
    uv_loop_close(&worker->loop);
    close(worker->wake_fd);
}

static void collect_pinned(struct worker *worker)
{
    struct runnable_list arrived = TAILQ_HEAD_INITIALIZER(arrived);
    struct runnable *runnable = atomic_exchange(&worker->pinned_inbox, NULL);
    while (runnable != NULL) {
        struct runnable *older = TAILQ_NEXT(runnable, link);
        TAILQ_INSERT_HEAD(&arrived, runnable, link);
        runnable = older;
    }
    TAILQ_CONCAT(&worker->pinned, &arrived, link);
}

HOT_INLINE bool has_queued_work(struct worker *worker)
{
    return !TAILQ_EMPTY(&worker->pinned) || LOAD_RELAXED(worker->queue.count) > 0 ||
           LOAD_RELAXED(worker->pinned_inbox) != NULL;
}

/* Alternates between the pinned actors and the run queue, and rotates among the run queue's lists. */
static struct runnable *take_queued(struct worker *worker)
{
    if (LOAD_RELAXED(worker->pinned_inbox) != NULL) collect_pinned(worker);
    unsigned pick = ++worker->picks;
    struct runnable *runnable = NULL;
    if (pick % 2 == 0 || TAILQ_EMPTY(&worker->pinned)) {
        runnable = run_queue_pop(&worker->queue, pick / 2 % RUN_KINDS, RUN_KINDS, pick % OLDEST_EVERY == 0);
    }
    if (runnable == NULL && (runnable = TAILQ_FIRST(&worker->pinned)) != NULL) {
        TAILQ_REMOVE(&worker->pinned, runnable, link);
        if (worker->unhandled_events > 0) worker->unhandled_events--;
    }
    return runnable;
}

HOT_INLINE struct runnable *take_local(struct worker *worker)
{
    struct runnable *runnable = worker->run_next;
    if (runnable == NULL || (worker->streak >= MAX_STREAK && has_queued_work(worker))) {
        worker->streak = 0;
        struct runnable *queued = take_queued(worker);
        if (queued != NULL || runnable == NULL) return queued;
    }
    worker->streak++;
    worker->run_next = NULL;
    return runnable;
}

static void fire_alarms(struct worker *worker)
{
    uint64_t next_ms = LOAD_RELAXED(worker->wheel.next_ms);
    if (next_ms == NEVER) return;
    uint64_t now_ms = saker_now_ms(worker->rt);
    if (next_ms > now_ms) return;
    saker__wheel_advance(&worker->wheel, worker->rt, now_ms);
    saker__flush_wakeups(worker);
}

static void run_loop(struct worker *worker, uv_run_mode mode)
{
    worker->unhandled_events = 0;
    uv_run(&worker->loop, mode);
}

void saker__worker_poll(struct worker *worker)
{
    if (worker->io_count > 0) run_loop(worker, UV_RUN_NOWAIT);
    fire_alarms(worker);
}

void saker_send_when_idle(saker_actor *self, saker_msg *msg)
{
    struct worker *worker = saker__current.worker;
    if (worker == NULL || (msg->flags & MSG_LENT)) {
        saker_send(saker__current.rt, saker_self(self), msg);
        return;
    }
    take_ownership(msg);
    msg->sender = saker_self(self);
    msg->trace = saker__current.trace;
    fifo_push(&worker->idle_mail, msg);
}

void saker__worker_send_idle_mail(struct worker *worker)
{
    worker->idle_polls = 0;
    for (saker_msg *msg = NULL; (msg = fifo_pop(&worker->idle_mail)) != NULL;) {
        saker__current.trace = msg->trace;
        saker_forward(worker->rt, msg->sender, msg);
    }
    saker__flush_wakeups(worker);
}

static void run_timed(struct worker *worker, struct runnable *runnable)
{
    saker_runtime *rt = worker->rt;
    bool is_actor = runnable->run == saker__run_turn;
    saker_ref actor = is_actor ? ref_of(SAKER_CONTAINER(runnable, saker_actor, runnable)) : NOBODY;
    uint64_t start_ns = saker_now_ns(rt);
    runnable->run(rt, runnable);
    uint64_t took_ms = (saker_now_ns(rt) - start_ns) / NS_PER_MS;
    if (took_ms <= rt->options.slow_turn_ms) return;
    char path[LOGGED_PATH_SIZE];
    saker__log(rt, SAKER_LOG_WARNING, "%s held a worker for %" PRIu64 " ms",
               is_actor ? saker__describe(rt, actor, path) : "a task", took_ms);
}

HOT_INLINE void run(struct worker *worker, struct runnable *runnable)
{
    if (unlikely(worker->rt->options.slow_turn_ms != 0)) {
        run_timed(worker, runnable);
    } else {
        runnable->run(worker->rt, runnable);
    }
    if (unlikely(worker->after_turn.first != NULL)) saker__run_after_turn_tasks(worker);
    if (unlikely(worker->pending_wakeups != 0)) saker__flush_wakeups(worker);
}

void saker__worker_run(struct worker *worker, struct runnable *runnable)
{
    run(worker, runnable);
}

/* A worker that never runs out of work must still take injected runnables, poll its descriptors, fire its
 * timers and send its idle mail. */
static void check_while_busy(struct worker *worker)
{
    saker_runtime *rt = worker->rt;
    worker->until_check = RUNS_PER_CHECK;
    struct runnable *injected = run_queue_pop(&rt->injected, worker->picks++ % RUN_KINDS, RUN_KINDS, true);
    if (injected != NULL) run(worker, injected);

    bool has_idle_mail = worker->idle_mail.newest != NULL;
    if (worker->io_count == 0 && !has_idle_mail && LOAD_RELAXED(worker->wheel.next_ms) == NEVER) return;
    uint64_t now_ns = saker_now_ns(rt);
    if (worker->polled_ns == 0) worker->polled_ns = now_ns;
    if (now_ns < worker->polled_ns + BUSY_POLL_INTERVAL_NS) return;
    /* While events from the last poll are still queued, skip the poll: it would only report those descriptors
     * again. */
    if (worker->unhandled_events > 0 && !TAILQ_EMPTY(&worker->pinned)) {
        fire_alarms(worker);
    } else {
        saker__worker_poll(worker);
    }
    worker->polled_ns = now_ns;
    if (has_idle_mail && ++worker->idle_polls >= MAX_IDLE_POLLS) saker__worker_send_idle_mail(worker);
}

static void poll_for_idle_mail(struct worker *worker)
{
    worker->polled_ns = 0; /* Saves reading the clock here: check_while_busy sets it. */
    saker__worker_poll(worker);
    bool brought_work = worker->run_next != NULL || has_queued_work(worker);
    if (!brought_work || ++worker->idle_polls >= MAX_IDLE_POLLS) saker__worker_send_idle_mail(worker);
}

static void set_timer(struct worker *worker)
{
    uint64_t due_ms = atomic_load(&worker->wheel.next_ms);
    if (due_ms == worker->timer_due_ms) return;
    worker->timer_due_ms = due_ms;
    if (due_ms == NEVER) {
        uv_timer_stop(&worker->timer);
        return;
    }
    uv_update_time(&worker->loop);
    uv_timer_start(&worker->timer, on_timer, due_ms - smaller(due_ms, saker_now_ms(worker->rt)), 0);
}

static bool must_leave(const struct worker *worker)
{
    return atomic_load(&worker->rt->quitting) || atomic_load(&worker->standby.wanted_back);
}

static void sleep_until_needed(struct worker *worker)
{
    saker_runtime *rt = worker->rt;
    uint64_t bit = UINT64_C(1) << worker->index;
    atomic_fetch_or(&rt->sleepers, bit);
    if (atomic_load(&worker->pinned_inbox) == NULL && !must_leave(worker) && !saker__has_stealable_work(rt)) {
        set_timer(worker);
        run_loop(worker, UV_RUN_ONCE);
        worker->polled_ns = 0;
    }
    atomic_fetch_and(&rt->sleepers, ~bit);
    unsigned me = worker->index + 1;
    worker->woken_to_steal =
        atomic_load(&rt->waking) == me && atomic_compare_exchange_strong(&rt->waking, &me, 0);
    fire_alarms(worker);
}

/* NULL when this thread is to stop running the worker. */
static struct runnable *find_runnable(struct worker *worker)
{
    saker_runtime *rt = worker->rt;
    struct runnable *runnable = NULL;
    while (runnable == NULL) {
        if (worker->idle_mail.newest != NULL) {
            poll_for_idle_mail(worker);
        } else if ((runnable = saker__steal(worker, worker->picks % RUN_KINDS, RUN_KINDS)) != NULL) {
            break;
        } else if (must_leave(worker)) {
            return NULL;
        } else {
            sleep_until_needed(worker);
        }
        runnable = take_local(worker);
    }
    /* While this worker was being woken, producers woke no other. Pass the wake-up on if work is left. */
    if (worker->woken_to_steal && saker__has_stealable_work(rt)) saker__wake_thief(rt);
    worker->woken_to_steal = false;
    return runnable;
}

void *saker__worker_main(void *arg)
{
    struct worker *worker = arg;
    saker__current = (struct context){.rt = worker->rt, .worker = worker};
    for (;;) {
        struct runnable *runnable = take_local(worker);
        if (unlikely(runnable == NULL) && (runnable = find_runnable(worker)) == NULL) return NULL;
        run(worker, runnable);
        if (likely(--worker->until_check != 0)) continue;
        check_while_busy(worker);
        if (LOAD_RELAXED(worker->standby.wanted_back)) return NULL;
    }
}
