/* clock.c: time, real or virtual, and the two ways to wait for it: alarms and condition variables. */
#include "scheduler.h"

#include <errno.h>
#include <time.h>

uint64_t saker_now_ns(const saker_runtime *rt)
{
    if (rt->options.simulated) return LOAD_RELAXED(rt->virtual_ns);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t saker_now_ms(const saker_runtime *rt)
{
    return saker_now_ns(rt) / NS_PER_MS;
}

uint64_t saker__deadline_ns(const saker_runtime *rt, uint64_t timeout_ms)
{
    uint64_t now_ns = saker_now_ns(rt);
    return timeout_ms >= (NEVER - now_ns) / NS_PER_MS ? NEVER : now_ns + timeout_ms * NS_PER_MS;
}

uint64_t saker__due_ms(const saker_runtime *rt, uint64_t delay_ms)
{
    uint64_t next_step_ms = (saker_now_ns(rt) + NS_PER_MS - 1) / NS_PER_MS;
    return next_step_ms + smaller(delay_ms, WHEEL_LAST_MS - next_step_ms);
}

void saker__alarm_set(saker_runtime *rt, struct alarm *alarm, uint64_t due_ms)
{
    struct worker *local = local_worker(rt);
    struct worker *worker = local != NULL ? local : &rt->workers[0];
    alarm->due_ms = due_ms;
    alarm->worker = (uint8_t)worker->index;
    saker__wheel_add(&worker->wheel, alarm);
    if (local == NULL) saker__wake(rt, worker->index);
}

bool saker__alarm_cancel(saker_runtime *rt, struct alarm *alarm)
{
    return saker__wheel_remove(&rt->workers[alarm->worker].wheel, alarm);
}

void saker__condvar_init(struct condvar *condvar)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condvar->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&condvar->lock, NULL);
}

void saker__condvar_destroy(struct condvar *condvar)
{
    pthread_cond_destroy(&condvar->changed);
    pthread_mutex_destroy(&condvar->lock);
}

bool saker__condvar_wait(saker_runtime *rt, struct condvar *condvar, uint64_t deadline_ns)
{
    if (rt->options.simulated) {
        pthread_mutex_unlock(&condvar->lock);
        bool in_time = saker__sim_wait(rt, deadline_ns);
        pthread_mutex_lock(&condvar->lock);
        return in_time;
    }
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_SECOND), (long)(deadline_ns % NS_PER_SECOND)};
    return pthread_cond_timedwait(&condvar->changed, &condvar->lock, &deadline) != ETIMEDOUT;
}
