/* watchdog.h: a small child process that kills the running jobs when the worker dies. It also kills a job
 * whose lease has run out, which covers a worker that is stopped or stuck. */
#ifndef CLI_WORK_WATCHDOG_H
#define CLI_WORK_WATCHDOG_H

#include <stdatomic.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"

/* One job, in memory that both processes share. */
struct watched_job {
    _Atomic pid_t group;         /* 0 while no job runs. */
    _Atomic int64_t deadline_ms; /* By boot_clock_ms. Set it before the group. */
};

struct watchdog {
    struct watched_job *jobs;
    size_t count;
    pid_t pid;
    /* The write end of a pipe. End of file on it tells the watchdog that the worker is gone. */
    int worker_pipe;
};

/* CLOCK_BOOTTIME keeps counting while this machine is suspended, as the server's clock does. */
static inline int64_t boot_clock_ms(void)
{
    return clock_read_ns(CLOCK_BOOTTIME) / NS_PER_MS;
}

/* Call it before any thread is started. The watchdog checks the deadlines every `period_ms`. */
MUST_CHECK bool watchdog_start(struct watchdog *watchdog, size_t count, int period_ms, struct error *error);
void watchdog_stop(struct watchdog *watchdog);

#endif
