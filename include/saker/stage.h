/* stage.h: named queues of tasks, each with a concurrency limit and a queue limit.
 *
 * Tasks start in order and may end in any order; a concurrency of 1 makes a stage serial. Each accepted
 * task is run or cancelled exactly once. A task reports back by sending a message. */
#ifndef SAKER_STAGE_H
#define SAKER_STAGE_H

#include <saker/histogram.h>

typedef struct saker_stage saker_stage;
typedef struct saker_task saker_task;

/* Embed it in your own struct and set run. The runtime does not touch it once run or cancel has begun,
 * so those may free it, send it away or submit it again. */
struct saker_task {
    saker_status (*run)(saker_task *task); /* A negative result is logged and counted. */
    void (*cancel)(saker_task *task);      /* Optional. Runs instead if the stage closes first. */
    saker_task *next;                      /* Private, as are those below. */
    saker_stage *stage;
    uint64_t trace;
    uint64_t queued_ns;
};

/* The settings that can change while a stage runs. Zero is the default for every field. */
typedef struct saker_stage_limits {
    unsigned concurrency; /* Tasks running at once. Default: the number of workers. */
    size_t queue_limit;   /* Tasks waiting. Default: none. */
    /* The thread controller moves concurrency between 1 and this, by the tasks waiting. Default: off. */
    unsigned max_concurrency;
    /* The response-time controller refuses tasks so as to keep the 90th percentile of waiting plus
     * running time under this. Default: off. */
    uint64_t target_p90_us;
} saker_stage_limits;

typedef struct saker_stage_options {
    const char *name; /* Required, unique; copied. */
    saker_stage_limits limits;
    bool blocking; /* Run on threads of its own, started on first use, rather than on the workers. */
    /* Optional. Runs up to max_batch queued tasks in one call, in place of each one's run. It never waits
     * for a batch to fill. With adapt_batch, a controller seeks the smallest batch that keeps throughput. */
    saker_status (*run_batch)(saker_task **tasks, size_t count);
    unsigned max_batch; /* Default and most: 256. */
    bool adapt_batch;
} saker_stage_options;

typedef struct saker_stage_metrics {
    const char *name; /* Valid as long as the runtime. */
    saker_stage_limits limits;
    bool blocking;
    unsigned batch;
    uint64_t admission_limit; /* Tasks that the response-time controller lets wait; 0 for any number. */
    uint64_t active, pending;
    uint64_t completed, failed; /* The completed include the failed. */
    uint64_t refused, cancelled;
    uint64_t blocked, blocked_total; /* Producers in saker_stage_submit_wait. */
    saker_histogram waiting, running;
} saker_stage_metrics;

/* Threads:   any.
 * Ownership: the stage lives as long as the runtime.
 * Errors:    SAKER_EINVAL (no name), SAKER_EEXIST, SAKER_ENOMEM. */
SAKER_API SAKER_MUST_CHECK saker_status saker_stage_create(saker_runtime *rt,
                                                           const saker_stage_options *options,
                                                           saker_stage **out);

/* Queues a task.
 * Threads:   any; never blocks.
 * Ownership: on SAKER_OK the stage has the task until run or cancel; on refusal it is still yours.
 * Errors:    SAKER_EFULL (queue limit or controller), SAKER_EGONE (closed), a negated errno (no thread). */
SAKER_API SAKER_MUST_CHECK saker_status saker_stage_submit(saker_stage *stage, saker_task *task);

/* As saker_stage_submit, but waits for room in the queue.
 * Threads: any but a worker (SAKER_ETHREAD).
 * Errors:  also SAKER_ETIMEOUT. */
SAKER_API SAKER_MUST_CHECK saker_status saker_stage_submit_wait(saker_stage *stage, saker_task *task,
                                                                uint64_t timeout_ms);

/* Runs the task inside this call if a permit is free and nothing is queued. Otherwise, or when such calls
 * are nested deeply, it is saker_stage_submit. A task that blocks here holds up the calling worker. */
SAKER_API SAKER_MUST_CHECK saker_status saker_stage_run_now(saker_stage *stage, saker_task *task);

/* Takes a permit now, and runs the task on this worker as soon as the current message's handler has
 * returned and its actor is free to run elsewhere. Nobody is woken for it. With no free permit, with tasks
 * queued, or anywhere but in an actor on a worker, it is saker_stage_submit.
 *
 * On a blocking stage, other work waiting on this worker is first offered to the rest, and the thread does
 * not count as a worker while it runs the task. If the task lasts 10 to 20 ms, a standby thread runs the
 * worker until the task ends. On that thread, this call is saker_stage_submit for a blocking stage. */
SAKER_API SAKER_MUST_CHECK saker_status saker_stage_run_after_turn(saker_stage *stage, saker_task *task);

/* Replaces the limits. Tasks already running or queued are not affected by lower ones.
 * Threads: any. */
SAKER_API void saker_stage_set_limits(saker_stage *stage, const saker_stage_limits *limits);

/* Refuses further tasks. Those queued still run if drain is set, and are otherwise cancelled in this call.
 * Threads: any. */
SAKER_API void saker_stage_close(saker_stage *stage, bool drain);

/* Waits until no task is queued or running.
 * Threads: any but a worker (SAKER_ETHREAD).
 * Errors:  SAKER_ETIMEOUT. */
SAKER_API saker_status saker_stage_wait(saker_stage *stage, uint64_t timeout_ms);

/* One consistent reading.
 * Threads: any. */
SAKER_API void saker_stage_read(saker_stage *stage, saker_stage_metrics *out);

/* The stage of that name, and the one created after a stage (the first for NULL). NULL if there is none.
 * Threads: any. */
SAKER_API saker_stage *saker_stage_find(saker_runtime *rt, const char *name);
SAKER_API saker_stage *saker_stage_next(saker_runtime *rt, saker_stage *after);

#endif
