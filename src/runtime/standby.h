/* standby.h: keeps a worker running while its thread is stuck in a blocking task.
 *
 * saker_stage_run_after_turn runs a blocking task on the worker's own thread, which saves two hand-overs
 * between threads. If the task stalls, the worker's sockets, timers and pinned actors would stall with it. So
 * the thread releases the worker for the length of the task, and a second thread, the standby, takes over a
 * worker that stays released for too long. Go's sysmon does the same for a thread in a slow system call.
 *
 * Unlike in Go, the first thread gets its worker back when the task ends. That keeps the worker's allocations
 * in one malloc arena, and means that a worker never needs more than one standby. */
#ifndef SAKER_RUNTIME_STANDBY_H
#define SAKER_RUNTIME_STANDBY_H

#include "common.h"

#include <pthread.h>
#include <semaphore.h>

struct worker;

/* Zero until its thread is started. */
struct standby {
    /* Odd while the worker is released. Whichever thread makes it even again has the worker. */
    _Atomic uint64_t sequence;
    atomic_bool parked;      /* The standby is waiting on `unpark`, or about to. */
    atomic_bool wanted_back; /* The worker's own thread is waiting on `given_back`. */
    sem_t unpark, given_back;
    pthread_t thread;
    bool started, has_worker; /* Used only by the thread that has the worker. */
};

/* Starts the standby on first use. Returns whether the calling thread may release the worker, which it may
 * not if no thread could be started, or if it is the standby itself. */
bool saker__standby_prepare(struct worker *worker);

/* Call these around a blocking task, between turns. In between, the calling thread is not a worker. If the
 * standby has taken over, reclaiming blocks until it hands the worker back. */
uint64_t saker__worker_release(struct worker *worker);
void saker__worker_reclaim(struct worker *worker, uint64_t released);

/* Call it once the runtime is quitting and the worker's own thread has ended. */
void saker__standby_join(struct worker *worker);

#endif
