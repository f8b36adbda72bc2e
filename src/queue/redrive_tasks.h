/* redrive_tasks.h: redrives that run in the background. redrive_tasks.c keeps them, redrive_ticks.c runs
 * them, and redrive_task_ops.c serves the requests about them.
 *
 * A task is stored with its queue, and so is its progress, in the same commit as each move. After a crash or
 * a change of owner it goes on where it was, and its count is exact. */
#ifndef QUEUE_REDRIVE_TASKS_H
#define QUEUE_REDRIVE_TASKS_H

#include "queue/redrive.h"

enum {
    REDRIVES_RUNNING_MAX = 1000, /* On one server. */
    REDRIVE_SCOPE_MAX = 4 << 10,
    /* About what the storage spends on a task besides its three texts, and on a report of its progress. */
    REDRIVE_OVERHEAD = 120,
    REDRIVE_PROGRESS_BYTES = 60,
};

/* Stored once. */
struct redrive_spec {
    int64_t id; /* From the counter of message ids: the messages that it may move have lower ones. */
    struct slice target, source, scope;
    int64_t rate;       /* An hour, or 0. */
    int64_t limit;      /* The most that it moves, or 0. */
    int64_t total;      /* About how many it had to move. */
    int64_t started_at; /* By the wall clock. */
};

/* Stored at each change. */
struct redrive_progress {
    enum redrive_state state;
    enum redrive_fault fault; /* The first for which a message was passed over, or the one that ended it. */
    int64_t moved, cursor;
    int64_t paid_until; /* See rates.h. */
    int64_t ended_at;   /* By the wall clock. */
};

struct redrive_task {
    struct queue *queue;
    struct redrive_spec spec;
    struct redrive_progress progress;
    enum redrive_fault waits_for; /* What held up its last turn. */
    uint64_t forbidden_queue;     /* As in its pass. It is not stored, so it is 0 after a restart. */
    struct heap_node due;         /* In `model.redrives.due` for as long as it runs. */
};

static inline struct redrive_task *queue_redrive(const struct queue *queue, size_t index)
{
    return deque_at(&queue->redrives, index)->pointer;
}

/* redrive_tasks.c. These apply no rule and report no change. */
struct redrive_task *redrive_task_find(const struct queue *queue, int64_t id);
/* Adds a running task that is due at once. A queue that has REDRIVES_KEPT forgets the oldest that has ended.
 * NULL when out of memory. */
struct redrive_task *redrive_task_add(struct queue *queue, const struct redrive_spec *spec);
void redrive_task_set_progress(struct redrive_task *task, const struct redrive_progress *progress);
/* Gives a running task its next turn once this time has passed. */
void redrive_task_wake_at(struct redrive_task *task, int64_t time);
void redrive_tasks_remove_all(struct queue *queue);

/* redrive_ticks.c */
/* Ends a running task, and reports that. */
void redrive_task_end(struct redrive_task *task, enum redrive_state state);
/* Call it when `redrives.alarm` is due. It does a bounded amount, and sets the alarm again. */
void redrive_tasks_tick(struct model *model);

#endif
