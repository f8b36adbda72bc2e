/* standby.c: the standby samples the worker's sequence number on a timer, so a task that ends in time costs
 * its thread two atomic operations and no system call. Once no tasks are being run, the standby parks, and an
 * idle runtime has no periodic wake-up. */
#include "scheduler.h"

#include <time.h>

/* A stall is noticed after one to two ticks. */
#define TICK_NS (10 * NS_PER_MS)

/* Unparking costs the worker a system call, so the standby stays awake through short gaps between tasks. */
enum { QUIET_TICKS_BEFORE_PARKING = 10 };

static void semaphore_wait(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) continue; /* Only a signal can make it fail. */
}

/* Sleeps until the worker is next released. This sets `parked` and then reads `sequence`, and a release does
 * the reverse, so at least one of them sees the other. */
static void park(struct standby *standby, uint64_t seen)
{
    atomic_store(&standby->parked, true);
    if (atomic_load(&standby->sequence) != seen && atomic_exchange(&standby->parked, false)) return;
    semaphore_wait(&standby->unpark);
}

/* Blocks until one task has lasted a whole tick, and takes the worker. False if the runtime is quitting. */
static bool take_stalled_worker(struct worker *worker)
{
    struct standby *standby = &worker->standby;
    for (unsigned quiet_ticks = 0; !atomic_load(&worker->rt->quitting);) {
        uint64_t seen = atomic_load(&standby->sequence);
        nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
        if (atomic_load(&standby->sequence) != seen) {
            quiet_ticks = 0;
        } else if (seen % 2 == 1) {
            if (atomic_compare_exchange_strong(&standby->sequence, &seen, seen + 1)) return true;
        } else if (++quiet_ticks == QUIET_TICKS_BEFORE_PARKING) {
            park(standby, seen);
            quiet_ticks = 0;
        }
    }
    return false;
}

static void *standby_main(void *arg)
{
    struct worker *worker = arg;
    while (take_stalled_worker(worker)) {
        worker->standby.has_worker = true;
        saker__worker_main(worker);
        worker->standby.has_worker = false;
        sem_post(&worker->standby.given_back);
    }
    return NULL;
}

bool saker__standby_prepare(struct worker *worker)
{
    struct standby *standby = &worker->standby;
    if (standby->started) return !standby->has_worker;
    sem_init(&standby->unpark, 0, 0);
    sem_init(&standby->given_back, 0, 0);
    standby->started =
        saker__thread_start(&standby->thread, "saker-standby", standby_main, worker) == SAKER_OK;
    if (standby->started) return true;
    sem_destroy(&standby->unpark);
    sem_destroy(&standby->given_back);
    return false;
}

uint64_t saker__worker_release(struct worker *worker)
{
    struct standby *standby = &worker->standby;
    /* The task may be long, so whichever thread goes on with the worker polls its descriptors first. */
    worker->until_check = 1;
    saker__current.worker = NULL;
    saker__current.released = worker;
    uint64_t released = atomic_fetch_add(&standby->sequence, 1) + 1;
    if (atomic_load(&standby->parked) && atomic_exchange(&standby->parked, false)) sem_post(&standby->unpark);
    return released;
}

void saker__worker_reclaim(struct worker *worker, uint64_t released)
{
    struct standby *standby = &worker->standby;
    if (!atomic_compare_exchange_strong(&standby->sequence, &released, released + 1)) {
        atomic_store(&standby->wanted_back, true);
        saker__wake(worker->rt, worker->index);
        semaphore_wait(&standby->given_back);
        atomic_store(&standby->wanted_back, false);
    }
    saker__current.released = NULL;
    saker__current.worker = worker;
}

void saker__standby_join(struct worker *worker)
{
    struct standby *standby = &worker->standby;
    if (!standby->started) return;
    sem_post(&standby->unpark);
    pthread_join(standby->thread, NULL);
    sem_destroy(&standby->unpark);
    sem_destroy(&standby->given_back);
}
