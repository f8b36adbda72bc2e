/* pool.h: the state that the threads of `saker work` share. Each slot is a thread with its own connection,
 * which leases one message at a time, runs its job and settles it. The main thread handles signals and shows
 * progress. */
#ifndef CLI_WORK_POOL_H
#define CLI_WORK_POOL_H

#include <pthread.h>

#include "cli/client/api.h"
#include "cli/progress.h"
#include "cli/work/relay.h"
#include "cli/work/watchdog.h"
#include "queue/op.h"

enum {
    RETRY_MS = 250,      /* Between tries at a server that is out of reach. */
    SIGNAL_STATUS = 128, /* A shell reports a signal as this plus its number. */
};

enum pool_phase {
    POOL_WORKING,
    POOL_FINISHING, /* No new job starts. */
    POOL_ABORTING,  /* Running jobs are ended too. */
};

/* A queue that the worker serves, with its rules for failures. */
struct worked_queue {
    /* Fixed before the slots start. */
    const char *name;
    char dead_letter_queue[QUEUE_NAME_MAX + 1];
    int64_t tries, backoff_ms, longest_backoff_ms;

    _Atomic bool has_failures;
    bool told_of_pause; /* The main thread's. */
};

struct slot_pool {
    /* Fixed before the slots start. */
    struct worked_queue *queues; /* In the order in which they are tried. */
    size_t queue_count;
    const char *program;
    char *const *arguments;
    int64_t timeout_ms, lease_ms;
    bool until_empty;
    const char *dead_letter_queue; /* For all its queues, or NULL for each one's own. */
    bool is_final_status[UINT8_MAX + 1];
    int job_output;
    int wake_fd; /* An eventfd that wakes the main thread. */

    _Atomic int phase;       /* enum pool_phase. It only rises. */
    _Atomic int exit_status; /* From pool_give_up, or 0. */
    _Atomic int slots_running;
    _Atomic int64_t succeeded, failed;
    _Atomic bool server_unreachable;

    pthread_mutex_t screen; /* Guards standard error and the next two. */
    struct progress progress;
    bool mid_line; /* What a job last printed there has no line end yet. */
};

struct slot {
    struct slot_pool *pool;
    struct watched_job *watched;
    struct api api;
    struct relay errors; /* Its jobs' standard error. */
    pthread_t thread;
};

/* A thread's body, given its slot. */
void *slot_run(void *context);

/* Any thread may call these. */

/* Tells the main thread that the work may be over. */
void pool_wake_main(struct slot_pool *pool);
void pool_advance(struct slot_pool *pool, enum pool_phase phase);
PRINTF_LIKE(2, 3) void pool_say(struct slot_pool *pool, const char *format, ...);
/* Lets running jobs finish, and then exits with this status. Only the first cause is told. */
void pool_give_up(struct slot_pool *pool, int exit_status, const char *cause);
/* Logs when the server becomes unreachable and when it answers again, once each however many threads notice.
 * Returns `succeeded`. */
bool pool_note_contact(struct slot_pool *pool, const struct api *api, bool succeeded);

#endif
