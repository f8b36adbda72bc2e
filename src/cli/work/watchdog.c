#include "cli/work/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void watchdog_main(const struct watchdog *watchdog, int worker_pipe, int period_ms)
{
    /* Leave the worker's process group, so that signals to that group miss the watchdog, and close the
     * worker's pipes. */
    setsid();
    prctl(PR_SET_NAME, "saker-warden");
    dup2(worker_pipe, STDIN_FILENO);
    close(watchdog->worker_pipe);
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    for (bool orphaned = false; !orphaned;) {
        orphaned = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, period_ms) > 0;
        int64_t now = boot_clock_ms();
        for (struct watched_job *watched = watchdog->jobs; watched < watchdog->jobs + watchdog->count;
             watched++) {
            pid_t group = watched->group;
            if (group && (orphaned || now >= watched->deadline_ms)) kill(-group, SIGKILL);
        }
    }
    _exit(EXIT_SUCCESS);
}

bool watchdog_start(struct watchdog *watchdog, size_t count, int period_ms, struct error *error)
{
    void *shared = mmap(NULL, count * sizeof(struct watched_job), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2] = {-1, -1};
    bool prepared = shared != MAP_FAILED && pipe2(ends, O_CLOEXEC) == 0;
    *watchdog = (struct watchdog){.jobs = shared, .count = count, .worker_pipe = ends[1]};
    watchdog->pid = prepared ? fork() : -1;
    if (watchdog->pid == 0) watchdog_main(watchdog, ends[0], period_ms);
    if (watchdog->pid < 0) error_set_errno(error, errno, "cannot start the process that watches over jobs");
    if (prepared) close(ends[0]);
    if (watchdog->pid < 0) watchdog_stop(watchdog);
    return watchdog->pid > 0;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (watchdog->worker_pipe >= 0) close(watchdog->worker_pipe);
    if (watchdog->pid > 0) waitpid(watchdog->pid, NULL, 0);
    if (watchdog->jobs != MAP_FAILED) munmap(watchdog->jobs, watchdog->count * sizeof(struct watched_job));
}
