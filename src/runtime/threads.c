#include "scheduler.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREAD_NAME_SIZE = 16 }; /* The kernel's limit. */

struct pool_thread {
    struct pool_thread *next;
    pthread_t id;
};

struct thread_pool {
    struct thread_pool *next;
    saker_runtime *rt;
    char name[THREAD_NAME_SIZE];
    pthread_mutex_t lock;
    pthread_cond_t work;
    struct runnable_list runnables;
    struct pool_thread *threads;
    unsigned limit, running, idle;
    size_t queued;
    bool retired;
};

saker_status saker__thread_start(pthread_t *thread, const char *name, void *(*main)(void *), void *arg)
{
    static const int let_through[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof let_through / sizeof *let_through; i++) sigdelset(&blocked, let_through[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int error = pthread_create(thread, NULL, main, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == 0) pthread_setname_np(*thread, name);
    return -error;
}

static void *pool_main(void *arg)
{
    struct thread_pool *pool = arg;
    saker__current.rt = pool->rt;
    pthread_mutex_lock(&pool->lock);
    while (!pool->retired || pool->queued > 0) {
        struct runnable *runnable = TAILQ_FIRST(&pool->runnables);
        if (runnable == NULL) {
            pool->idle++;
            pthread_cond_wait(&pool->work, &pool->lock);
            pool->idle--;
            continue;
        }
        TAILQ_REMOVE(&pool->runnables, runnable, link);
        pool->queued--;
        pthread_mutex_unlock(&pool->lock);
        runnable->run(pool->rt, runnable);
        pthread_mutex_lock(&pool->lock);
    }
    pool->running--;
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static saker_status add_thread(struct thread_pool *pool)
{
    struct pool_thread *thread = malloc(sizeof *thread);
    if (thread == NULL) return SAKER_ENOMEM;
    saker_status status = saker__thread_start(&thread->id, pool->name, pool_main, pool);
    if (status != SAKER_OK) {
        free(thread);
        return status;
    }
    thread->next = pool->threads;
    pool->threads = thread;
    pool->running++;
    return SAKER_OK;
}

static void pool_free(struct thread_pool *pool)
{
    while (pool->threads != NULL) {
        struct pool_thread *thread = pool->threads;
        pool->threads = thread->next;
        pthread_join(thread->id, NULL);
        free(thread);
    }
    pthread_cond_destroy(&pool->work);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* A thread cannot join itself, so the pools of actors that have stopped are freed when the next is made. */
static void free_finished_pools(saker_runtime *rt)
{
    for (struct thread_pool **link = &rt->pools; *link != NULL;) {
        struct thread_pool *pool = *link;
        pthread_mutex_lock(&pool->lock);
        bool finished = pool->retired && pool->running == 0;
        pthread_mutex_unlock(&pool->lock);
        if (finished) {
            *link = pool->next;
            pool_free(pool);
        } else {
            link = &pool->next;
        }
    }
}

struct thread_pool *saker__pool_create(saker_runtime *rt, const char *name, unsigned limit)
{
    struct thread_pool *pool = malloc(sizeof *pool);
    if (pool == NULL) return NULL;
    *pool = (struct thread_pool){.rt = rt, .limit = limit};
    (void)snprintf(pool->name, sizeof pool->name, "%s", name);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    TAILQ_INIT(&pool->runnables);

    pthread_mutex_lock(&rt->lock);
    free_finished_pools(rt);
    pool->next = rt->pools;
    rt->pools = pool;
    pthread_mutex_unlock(&rt->lock);
    return pool;
}

void saker__pool_set_limit(struct thread_pool *pool, unsigned limit)
{
    pthread_mutex_lock(&pool->lock);
    pool->limit = limit;
    pthread_mutex_unlock(&pool->lock);
}

saker_status saker__pool_prepare(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    saker_status status = pool->running > 0 ? SAKER_OK : add_thread(pool);
    pthread_mutex_unlock(&pool->lock);
    return status;
}

void saker__pool_push(struct thread_pool *pool, struct runnable *runnable)
{
    pthread_mutex_lock(&pool->lock);
    TAILQ_INSERT_TAIL(&pool->runnables, runnable, link);
    /* If no thread can be added, the runnable waits for one of those there are. */
    if (++pool->queued > pool->idle && pool->running < pool->limit && !pool->retired) (void)add_thread(pool);
    pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

void saker__pool_retire(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->retired = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

void saker__pools_destroy(saker_runtime *rt)
{
    while (rt->pools != NULL) {
        struct thread_pool *pool = rt->pools;
        rt->pools = pool->next;
        saker__pool_retire(pool);
        pool_free(pool);
    }
}
