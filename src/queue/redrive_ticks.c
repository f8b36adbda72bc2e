/* redrive_ticks.c: gives the running redrive tasks their turns.
 *
 * The tasks wait in a heap of their own, and one alarm among the queues' sweeps stands for the earliest. It
 * rings at most once a millisecond, and all the tasks that are due then share a fraction of a turn's work. So
 * however many there are, they hold up no request for long. */
#include "queue/rates.h"
#include "queue/redrive_tasks.h"

enum {
    WORK_PER_TICK = WORK_PER_TURN / 4,
    WORK_PER_TASK = 16,
    RETRY_AFTER_OBSTACLE_MS = 1,
    RETRY_AFTER_FAULT_MS = 1000,
};

static void report_progress(struct redrive_task *task)
{
    struct storage *storage = task->queue->model->storage;
    storage->redrive_advanced(storage, task);
}

void redrive_task_end(struct redrive_task *task, enum redrive_state state)
{
    struct model *model = task->queue->model;
    struct redrive_progress progress = task->progress;
    progress.state = state;
    progress.ended_at = model->now - model->clock_offset;
    task->waits_for = REDRIVE_NO_FAULT;
    redrive_task_set_progress(task, &progress);
    report_progress(task);
}

static struct redrive_pass pass_of(const struct redrive_task *task)
{
    struct model *model = task->queue->model;
    const struct redrive_spec *spec = &task->spec;
    struct redrive_pass pass = {.queue = task->queue,
                                .target = spec->target.size ? queue_find(model, spec->target) : NULL,
                                .source = spec->source.size ? queue_key(model, spec->source) : 0,
                                .scope = spec->scope,
                                .cursor = task->progress.cursor,
                                .end_id = spec->id,
                                .skipped = task->progress.fault,
                                .forbidden_queue = task->forbidden_queue};
    if (model->mode >= MODE_READ_ONLY)
        pass.stopped = REDRIVE_BARRED;
    else if (spec->target.size && !(pass.target && queue_exists(pass.target)))
        pass.stopped = REDRIVE_NO_TARGET;
    return pass;
}

static bool is_throttled(const struct redrive_task *task)
{
    return task->spec.rate && rate_allowance(rate_of(task->spec.rate, 0), task->progress.paid_until,
                                             task->queue->model->now) <= 0;
}

/* Moves what it may. True if its rate holds the next message back. */
static bool move_some(struct redrive_task *task, struct redrive_pass *pass, struct step *step)
{
    struct redrive_progress *progress = &task->progress;
    struct plan plan = {.model = step->model};
    while (!task->spec.limit || progress->moved < task->spec.limit) {
        /* The rate is asked only once there is a message, so that a slow task ends with its last move. */
        bool found = redrive_find_next(pass, &plan, task->queue->name.size + REDRIVE_PROGRESS_BYTES, step);
        progress->cursor = pass->cursor;
        progress->fault = pass->skipped;
        task->forbidden_queue = pass->forbidden_queue;
        if (!found || is_throttled(task)) return found;
        progress->cursor = pass->cursor = redrive_move(&plan);
        progress->moved++;
        if (task->spec.rate)
            progress->paid_until =
                rate_spend(rate_of(task->spec.rate, 0), progress->paid_until, step->model->now, 1);
        report_progress(task);
    }
    return false;
}

static void try_to_end(struct redrive_task *task, enum redrive_fault fault, struct step *step)
{
    if (!step_reserve(step, task->queue->name.size + REDRIVE_PROGRESS_BYTES, FOR_CHANGE)) return;
    if (fault) task->progress.fault = fault;
    redrive_task_end(task, task->progress.fault ? REDRIVE_FAILED : REDRIVE_COMPLETED);
}

static void take_turn(struct redrive_task *task, struct step *step)
{
    int64_t now = step->model->now;
    struct redrive_pass pass = pass_of(task);
    task->waits_for = REDRIVE_NO_FAULT;
    if (!pass.stopped && move_some(task, &pass, step)) {
        redrive_task_wake_at(task,
                             rate_next_allowed(rate_of(task->spec.rate, 0), task->progress.paid_until) - 1);
        return;
    }
    if (redrive_fault_is_passing(pass.stopped))
        task->waits_for = pass.stopped;
    else if (!step_is_stopped(step))
        try_to_end(task, pass.stopped, step);
    if (task->progress.state != REDRIVE_RUNNING) return;

    if (step->obstacle == OBSTACLE_READ) step_start_waiting(step);
    if (step->obstacle >= OBSTACLE_UNREADABLE)
        task->waits_for = step->obstacle == OBSTACLE_NO_ROOM ? REDRIVE_DISK_FULL : REDRIVE_UNAVAILABLE;
    redrive_task_wake_at(task, task->waits_for                    ? now + RETRY_AFTER_FAULT_MS
                               : step->obstacle == OBSTACLE_PAUSE ? now
                                                                  : now + RETRY_AFTER_OBSTACLE_MS);
}

void redrive_tasks_tick(struct model *model)
{
    struct heap *due = &model->redrives.due;
    /* A step pauses at WORK_PER_TURN, so these start with the rest already counted. */
    unsigned work = WORK_PER_TURN - WORK_PER_TICK;
    while (work < WORK_PER_TURN && !model->failed && heap_least(due) < model->now) {
        struct step step = {.model = model, .work = work};
        take_turn(CONTAINER_OF(heap_top(due), struct redrive_task, due), &step);
        work = step.work + WORK_PER_TASK;
    }
    if (due->size)
        model_check(model,
                    heap_set(&model->sweeps, &model->redrives.alarm, MAX(heap_least(due), model->now)));
    else
        heap_remove(&model->sweeps, &model->redrives.alarm);
}
