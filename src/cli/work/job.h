/* job.h: one run of the user's command. It has a session of its own, so Ctrl-C does not reach it and a signal
 * to its process group reaches all that it started. */
#ifndef CLI_WORK_JOB_H
#define CLI_WORK_JOB_H

#include "base/slice.h"
#include "cli/work/watchdog.h"

struct job_plan {
    const char *program; /* From job_find_program. */
    char *const *arguments;
    char *const *environment;
    struct slice input;
    int output, errors;
};

struct job_process {
    pid_t pid;
    int ended; /* A pidfd, readable once the job has ended. */
    struct watched_job *watched;
};

/* The file that a shell would run for this name, for the caller to free, or NULL. */
char *job_find_program(const char *name, struct error *error);

/* Registers the job with the watchdog before any of the user's code runs. The calling thread must outlive the
 * job. */
MUST_CHECK bool job_start(struct job_process *job, const struct job_plan *plan, struct watched_job *watched,
                          struct error *error);
/* Blocks for up to timeout_ms. True once the job has ended. */
bool job_wait(const struct job_process *job, int timeout_ms);
void job_signal(const struct job_process *job, int number);
/* Reaps a job that has ended, and returns its status as waitpid gives it. If it failed or was cut short, its
 * remaining processes are killed, so that two tries never overlap. */
int job_finish(struct job_process *job, bool was_cut_short);

#endif
