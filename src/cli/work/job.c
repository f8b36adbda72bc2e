#include "cli/work/job.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/output.h"

static bool is_program(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

char *job_find_program(const char *name, struct error *error)
{
    const char *folders = getenv("PATH");
    struct slice rest = slice_of(folders ? folders : "/bin:/usr/bin");
    bool is_path = strchr(name, '/');
    do {
        struct slice folder = slice_cut(&rest, ':');
        if (folder.size == 0) folder = SLICE(".");
        char *path = NULL;
        if ((is_path ? asprintf(&path, "%s", name) : asprintf(&path, "%.*s/%s", SLICE_ARGS(folder), name)) <
            0)
            break;
        if (is_program(path)) return path;
        free(path);
    } while (rest.size && !is_path);
    error_set(error, "cannot run '%s': %s", name,
              strchr(name, ' ') ? "to run a line of shell, write -- sh -c 'LINE'"
              : is_path         ? "there is no such file, or it is not executable"
                                : "it is not in PATH");
    return NULL;
}

/* A file, unlike a pipe, gives the whole body however the job reads it and whatever becomes of the worker. */
static int make_input(struct slice bytes)
{
    int fd = memfd_create("message", MFD_CLOEXEC);
    if (fd < 0 || (write_fully(fd, bytes) && lseek(fd, 0, SEEK_SET) == 0)) return fd;
    close(fd);
    return -1;
}

/* It runs in the worker's memory, beside the other threads, so it makes only system calls. */
static _Noreturn void become_job(const struct job_plan *plan, struct watched_job *watched, int input,
                                 int report)
{
    sigset_t none;
    sigemptyset(&none);
    setsid();
    watched->group = getpid();
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* In case the watchdog is killed along with the worker. */
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC); /* libcurl's sockets are not marked. */
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(plan->output, STDOUT_FILENO) >= 0 &&
        dup2(plan->errors, STDERR_FILENO) >= 0)
        execvpe(plan->program, plan->arguments, plan->environment);
    int failure = errno;
    _exit(write(report, &failure, sizeof failure) < 0 ? 126 : 127);
}

/* Returns 0, or why the command is not running. */
static int launch(struct job_process *job, const struct job_plan *plan, int input)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0) return errno;
    /* vfork, because with all the libraries that libcurl maps, a fork costs more than a short job.
     * posix_spawn could not register the job with the watchdog before it runs. */
    pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (pid == 0) become_job(plan, job->watched, input, report[1]); // NOLINT(clang-analyzer-unix.Vfork)
    job->pid = pid;
    int failure = job->pid < 0 ? errno : 0;
    close(report[1]);
    if (!failure && read(report[0], &failure, sizeof failure) < 0) failure = errno;
    close(report[0]);
    if (!failure && (job->ended = (int)syscall(SYS_pidfd_open, job->pid, 0)) < 0) failure = errno;
    return failure;
}

bool job_start(struct job_process *job, const struct job_plan *plan, struct watched_job *watched,
               struct error *error)
{
    *job = (struct job_process){.ended = -1, .watched = watched};
    int input = make_input(plan->input);
    int failure = input < 0 ? errno : launch(job, plan, input);
    if (input >= 0) close(input);
    if (!failure) return true;
    if (job->pid > 0) {
        job_signal(job, SIGKILL);
        job_finish(job, true);
    }
    return error_set_errno(error, failure, "cannot run '%s'%s", plan->program,
                           failure == ENOENT ? ", or the interpreter that its first line names" : "");
}

bool job_wait(const struct job_process *job, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = job->ended, .events = POLLIN}, 1, timeout_ms) > 0;
}

void job_signal(const struct job_process *job, int number)
{
    kill(-job->pid, number);
}

int job_finish(struct job_process *job, bool was_cut_short)
{
    /* Until the job is reaped, no other process can be given its group's number. */
    siginfo_t end = {0};
    waitid(P_PID, (id_t)job->pid, &end, WEXITED | WNOWAIT);
    if (was_cut_short || end.si_status != 0) job_signal(job, SIGKILL);
    job->watched->group = 0;
    int status = W_EXITCODE(EXIT_FAILURE, 0);
    waitpid(job->pid, &status, 0);
    if (job->ended >= 0) close(job->ended);
    return status;
}
