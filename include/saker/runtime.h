/* runtime.h: a set of worker threads with their actors and stages. A process may have several.
 *
 * The runtime installs no signal handler and never exits. Its threads block all asynchronous signals.
 * A crash in a handler ends the process, as memory can no longer be trusted: supervision deals with the
 * failures that handlers return. */
#ifndef SAKER_RUNTIME_H
#define SAKER_RUNTIME_H

#include <saker/core.h>

enum { SAKER_MAX_WORKERS = 64 };

typedef enum saker_log_level { SAKER_LOG_INFO, SAKER_LOG_WARNING, SAKER_LOG_ERROR } saker_log_level;

/* Zero is the default for every field. */
typedef struct saker_runtime_options {
    unsigned workers;          /* Default: one for each core that the process may use. */
    unsigned blocking_threads; /* The most threads for SAKER_ON_BLOCKING actors. Default: 16. */
    unsigned slow_turn_ms;     /* Log each turn on a worker that takes longer. Default: off. */
    int phase_timeout_ms;      /* For each phase of shutdown; negative for none. Default: 5000. */
    bool no_pools;             /* Give each message its own malloc, for Valgrind. ASan implies it. */
    bool simulated;            /* Start no thread and use a virtual clock: see sim.h. */
    uint64_t seed;             /* Decides a simulation's schedule, back-off jitter and random routing. */
    const struct saker_supervision *supervision; /* Of the actors directly under /user. */
    /* Called on any thread. Default: warnings and errors go to stderr. */
    void (*log)(void *arg, saker_log_level level, const char *line);
    void *log_arg;
} saker_runtime_options;

/* Starts the workers. options may be NULL.
 * Threads: any.
 * Errors:  SAKER_EINVAL (too many workers), SAKER_ENOMEM, a negated errno. */
SAKER_API SAKER_MUST_CHECK saker_status saker_runtime_create(const saker_runtime_options *options,
                                                             saker_runtime **out);

/* Begins shutdown and returns: the shutdown phases run, then the actors stop as a tree, children first,
 * without draining their mailboxes. Further calls do nothing.
 * Threads: any. */
SAKER_API void saker_runtime_stop(saker_runtime *rt);

typedef enum saker_shutdown_phase {
    SAKER_PHASE_STOP_ACCEPTING,
    SAKER_PHASE_FINISH_REQUESTS,
    SAKER_PHASE_STOP_SERVICES,
    SAKER_PHASES
} saker_shutdown_phase;

/* In that phase of shutdown, sends the actor a saker_value of the given type. The next phase begins when all
 * those told have replied to its sender or stopped, or after phase_timeout_ms. The message needs no memory,
 * and sending it back is a reply that needs none either.
 * Threads: any.
 * Errors:  SAKER_ENOMEM, SAKER_EINVAL, SAKER_EGONE (shutdown has begun). */
SAKER_API SAKER_MUST_CHECK saker_status saker_on_shutdown(saker_runtime *rt, saker_shutdown_phase phase,
                                                          saker_ref actor, uint16_t type);

/* Waits until shutdown has stopped every actor. Returns SAKER_OK, or the cause of the failure that was
 * escalated out of /user and so ended the runtime.
 * Threads: outside. */
SAKER_API saker_status saker_runtime_wait(saker_runtime *rt);

/* Stops and waits, cancels queued tasks, lets running ones end, joins every thread and frees every byte.
 * Threads:   outside, once no other outside thread uses rt.
 * Ownership: free your pooled messages, futures and inboxes first. */
SAKER_API void saker_runtime_destroy(saker_runtime *rt);

/* The number of workers, and the index of the calling one (-1 on any other thread).
 * Threads: any. */
SAKER_API unsigned saker_worker_count(const saker_runtime *rt);
SAKER_API int saker_worker_index(const saker_runtime *rt);

/* Lets other workers take what the caller has made runnable, which otherwise waits for it to return. Call it
 * between a send and a long computation.
 * Threads: any; it does nothing off the workers. */
SAKER_API void saker_offer_work(saker_runtime *rt);

/* The monotonic clock that timers follow. It is virtual in a simulation.
 * Threads: any. */
SAKER_API uint64_t saker_now_ns(const saker_runtime *rt);
SAKER_API uint64_t saker_now_ms(const saker_runtime *rt);

/* The calling thread's trace context: a value of your choice, or zero. Sends, timers and submissions
 * capture it, and it is in force while their handler or task runs. Setting it lasts to the end of that.
 * Threads: any. */
SAKER_API uint64_t saker_trace(void);
SAKER_API void saker_trace_set(uint64_t trace);

#endif
