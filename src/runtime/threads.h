/* threads.h: starting threads, and pools of them for work that blocks. */
#ifndef SAKER_RUNTIME_THREADS_H
#define SAKER_RUNTIME_THREADS_H

#include "run_queue.h"

#include <pthread.h>

struct thread_pool;

/* Starts a thread with the asynchronous signals blocked. */
saker_status saker__thread_start(pthread_t *thread, const char *name, void *(*main)(void *), void *arg);

/* A pool starts threads as runnables need them, up to its limit. The runtime frees it. NULL if out of memory.
 */
struct thread_pool *saker__pool_create(saker_runtime *rt, const char *name, unsigned limit);
void saker__pool_set_limit(struct thread_pool *pool, unsigned limit);

/* Starts the pool's first thread, if it has none. Call it before the first push, so that a push cannot
 * fail. */
saker_status saker__pool_prepare(struct thread_pool *pool);
void saker__pool_push(struct thread_pool *pool, struct runnable *runnable);

/* Lets the threads end once they have run out of runnables. One of them may call it. */
void saker__pool_retire(struct thread_pool *pool);

/* Retires and frees every pool. */
void saker__pools_destroy(saker_runtime *rt);

#endif
