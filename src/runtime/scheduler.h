/* scheduler.h: the runtime, its workers, and what each thread is doing. */
#ifndef SAKER_RUNTIME_SCHEDULER_H
#define SAKER_RUNTIME_SCHEDULER_H

#include "memory.h"
#include "run_queue.h"
#include "standby.h"
#include "table.h"
#include "threads.h"
#include "wheel.h"

#include <stdlib.h>
#include <uv.h>

/* A FIFO of a stage's tasks. Zero is empty. */
struct task_list {
    saker_task *first, *last;
};

struct worker {
    /* Used only by the thread that runs this worker. */
    _Alignas(CACHE_LINE) struct runnable *run_next;
    struct runnable_list pinned;
    struct task_list after_turn;
    struct fifo idle_mail;     /* From saker_send_when_idle. Each message goes to its own `sender`. */
    uint64_t pending_wakeups;  /* A bit for each worker to wake when this turn ends. */
    unsigned streak;           /* Runnables taken from run_next in a row. */
    unsigned picks;            /* Runnables taken from the queues. It rotates among them. */
    unsigned until_check;      /* Runnables to run before the next check_while_busy. */
    unsigned idle_polls;       /* Polls that idle_mail has waited through. */
    unsigned unhandled_events; /* Events from the last poll that are not yet handled. */
    unsigned io_count;
    unsigned index;
    bool woken_to_steal; /* It was woken to steal work, and has not found any yet. */
    struct block_cache caches[CLASS_HEAP];
    saker_runtime *rt;
    uint64_t polled_ns;
    uint64_t timer_due_ms;
    uv_loop_t loop;
    uv_poll_t wake_poll;
    uv_timer_t timer;
    pthread_t thread;

    /* Shared. */
    _Alignas(CACHE_LINE) struct run_queue queue;
    /* Pinned actors that other threads have scheduled: a lock-free stack. */
    _Alignas(CACHE_LINE) _Atomic(struct runnable *) pinned_inbox;
    int wake_fd;
    _Alignas(CACHE_LINE) struct standby standby;
    _Alignas(CACHE_LINE) struct wheel wheel;
};

/* A condition variable with its mutex. Waits on it follow the runtime's clock, real or virtual. */
struct condvar {
    pthread_mutex_t lock;
    pthread_cond_t changed;
};

struct saker_runtime {
    /* Fixed once the runtime is created. */
    saker_runtime_options options;
    struct worker *workers;
    unsigned worker_count, threads_started;
    struct thread_pool *blocking_pool;
    struct guardians *guardians;
    saker_ref root, user, system;
    void *allocation;

    _Alignas(CACHE_LINE) _Atomic uint64_t sleepers; /* A bit for each worker. */
    /* 1 + the index of the worker being woken to steal, or 0. */
    atomic_uint waking;
    atomic_bool stopping, quitting;
    /* Runnables from threads that are not workers. In a simulation, all runnables. */
    _Alignas(CACHE_LINE) struct run_queue injected;

    _Alignas(CACHE_LINE) _Atomic uint64_t virtual_ns;
    _Atomic uint64_t random_state;
    atomic_uint next_pin;
    _Atomic uint64_t dead_letters[SAKER_DEAD_REASONS];
    _Atomic uint64_t dead_letters_quiet_until_ms;
    atomic_uint dead_letters_logged;
    atomic_size_t subscriber_count;
    struct condvar joins;

    pthread_mutex_t lock; /* Guards the fields from here to memory. */
    struct thread_pool *pools;
    saker_stage *stages;
    struct entry_table names_by_path, names_by_ref, subscribers;

    struct memory memory;
};

/* A burst is a run of sends from one handler to one actor. They are collected here and pushed onto its
 * mailbox in batches, to save atomic operations. */
struct burst {
    saker_ref to;
    saker_msg *newest, *oldest;
    unsigned sends;
};

/* What the calling thread is doing. All but trace are zero outside the runtime. */
struct context {
    saker_runtime *rt;
    struct worker *worker;
    saker_ref self;
    saker_msg *msg; /* Being handled, until the handler takes it over. */
    uint64_t trace;
    struct burst burst;
    unsigned budget; /* Messages left in this turn. */
    unsigned nesting;
    struct worker *released; /* In place of `worker`, while this thread runs a blocking task for it. */
    bool may_burst;
    bool may_block; /* In a simulation: this step stands for one on a blocking thread. */
    bool ignore_for_timeout;
};

extern _Thread_local struct context saker__current __attribute__((tls_model("initial-exec")));

HOT_INLINE struct worker *local_worker(const saker_runtime *rt)
{
    return likely(saker__current.rt == rt) ? saker__current.worker : NULL;
}

static inline struct worker *released_worker(const saker_runtime *rt)
{
    return saker__current.rt == rt ? saker__current.released : NULL;
}

static inline bool may_wait(void)
{
    return saker__current.worker == NULL || saker__current.may_block;
}

HOT_INLINE void *block_alloc(saker_runtime *rt, enum size_class class, size_t size)
{
    if (unlikely(class == CLASS_HEAP)) return malloc(size);
    struct worker *worker = local_worker(rt);
    struct block_cache *cache = worker != NULL ? &worker->caches[class] : NULL;
    if (likely(cache != NULL && cache->free != NULL)) return cache_pop(cache);
    return saker__take_slow(&rt->memory, cache, class);
}

HOT_INLINE void block_free(saker_runtime *rt, enum size_class class, void *block)
{
    if (unlikely(class == CLASS_HEAP)) {
        free(block);
        return;
    }
    struct worker *worker = local_worker(rt);
    struct block_cache *cache = worker != NULL ? &worker->caches[class] : NULL;
    if (likely(cache != NULL && cache->count < BLOCKS_PER_BATCH)) {
        cache_push(cache, block);
    } else {
        saker__give_slow(&rt->memory, cache, class, block);
    }
}

/* scheduler.c: which queue a runnable goes to, and which worker is woken for it. */

/* Queues a runnable that any worker may run, and wakes a sleeping worker to steal it. */
void saker__schedule_shared(saker_runtime *rt, enum run_kind kind, struct runnable *runnable);
/* Requeues a runnable that has used up its turn. Wakes another worker only if this one has other work too. */
void saker__yield(saker_runtime *rt, struct runnable *runnable);
void saker__schedule_pinned(saker_runtime *rt, unsigned index, struct runnable *runnable);
void saker__wake_thief(saker_runtime *rt);
void saker__flush_wakeups(struct worker *worker);
/* Wakes a worker if it sleeps, and says whether it did. */
bool saker__wake(saker_runtime *rt, unsigned index);
bool saker__has_stealable_work(saker_runtime *rt);
struct runnable *saker__steal(struct worker *thief, unsigned first_kind, unsigned kinds);

/* Puts the runnable in this worker's run-next slot if that is free, which takes no lock and wakes no
 * thread. */
HOT_INLINE void schedule_nearby(saker_runtime *rt, enum run_kind kind, struct runnable *runnable)
{
    struct worker *worker = local_worker(rt);
    if (likely(worker != NULL && worker->run_next == NULL && !rt->options.simulated)) {
        worker->run_next = runnable;
    } else {
        saker__schedule_shared(rt, kind, runnable);
    }
}

/* worker.c */
saker_status saker__worker_init(struct worker *worker);
void saker__worker_destroy(struct worker *worker);
/* Runs the worker on the calling thread, until the runtime quits or the standby must hand it back. */
void *saker__worker_main(void *arg);
void saker__worker_run(struct worker *worker, struct runnable *runnable);
void saker__worker_poll(struct worker *worker);
void saker__worker_send_idle_mail(struct worker *worker);

/* clock.c */
void saker__condvar_init(struct condvar *condvar);
void saker__condvar_destroy(struct condvar *condvar);
/* Waits, with the lock held, for a change. False once the deadline has passed. */
bool saker__condvar_wait(saker_runtime *rt, struct condvar *condvar, uint64_t deadline_ns);
uint64_t saker__deadline_ns(const saker_runtime *rt, uint64_t timeout_ms);
/* The first tick of the timer wheel that is at least delay_ms away. */
uint64_t saker__due_ms(const saker_runtime *rt, uint64_t delay_ms);
void saker__alarm_set(saker_runtime *rt, struct alarm *alarm, uint64_t due_ms);
bool saker__alarm_cancel(saker_runtime *rt, struct alarm *alarm);

/* sim.c: runs one step or, if there is none, moves the clock to the next timer or the deadline. False when
 * there is nothing more to wait for. */
bool saker__sim_wait(saker_runtime *rt, uint64_t deadline_ns);

/* stage.c */
void saker__run_after_turn_tasks(struct worker *worker);
void saker__stages_close(saker_runtime *rt);
void saker__stages_destroy(saker_runtime *rt);

/* guardians.c */
saker_status saker__guardians_start(saker_runtime *rt);
void saker__guardians_destroy(saker_runtime *rt);

/* runtime.c */
__attribute__((format(printf, 3, 4))) void saker__log(saker_runtime *rt, saker_log_level level,
                                                      const char *format, ...);
uint64_t saker__random(saker_runtime *rt);

#endif
