/* redrive_tasks.c: each queue's recent redrive tasks, oldest first. */
#include "queue/redrive_tasks.h"

#include <stdlib.h>

struct redrive_task *redrive_task_find(const struct queue *queue, int64_t id)
{
    for (size_t at = 0; at < queue->redrives.size; at++)
        if (queue_redrive(queue, at)->spec.id == id) return queue_redrive(queue, at);
    return NULL;
}

static size_t text_size(const struct redrive_spec *spec)
{
    return spec->target.size + spec->source.size + spec->scope.size;
}

static void destroy(struct redrive_task *task)
{
    struct model *model = task->queue->model;
    model->description_bytes -= (int64_t)text_size(&task->spec) + REDRIVE_OVERHEAD;
    heap_remove(&model->redrives.due, &task->due);
    free(task);
}

static void forget_oldest_ended(struct queue *queue)
{
    for (size_t at = 0; at < queue->redrives.size; at++) {
        if (queue_redrive(queue, at)->progress.state == REDRIVE_RUNNING) continue;
        destroy(queue_redrive(queue, at));
        deque_remove(&queue->redrives, at, 1);
        return;
    }
}

struct redrive_task *redrive_task_add(struct queue *queue, const struct redrive_spec *spec)
{
    struct model *model = queue->model;
    if (queue->redrives.size >= REDRIVES_KEPT) forget_oldest_ended(queue);
    struct redrive_task *task = model_need(model, malloc(sizeof *task + text_size(spec)));
    if (!task || !model_check(model, deque_push(&queue->redrives, (union item){.pointer = task}))) {
        free(task);
        return NULL;
    }
    *task = (struct redrive_task){.queue = queue, .spec = *spec, .progress.cursor = -spec->id};
    struct slice *texts[] = {&task->spec.target, &task->spec.source, &task->spec.scope};
    char *at = (char *)(task + 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct slice given = *texts[i];
        texts[i]->data = at;
        at = put_slice(at, given);
    }
    model->description_bytes += (int64_t)text_size(spec) + REDRIVE_OVERHEAD;
    redrive_task_wake_at(task, model->now);
    return task;
}

void redrive_task_set_progress(struct redrive_task *task, const struct redrive_progress *progress)
{
    task->progress = *progress;
    if (progress->state != REDRIVE_RUNNING) heap_remove(&task->queue->model->redrives.due, &task->due);
}

void redrive_task_wake_at(struct redrive_task *task, int64_t time)
{
    struct model *model = task->queue->model;
    struct heap_node *alarm = &model->redrives.alarm;
    model_check(model, heap_set(&model->redrives.due, &task->due, time));
    if (!alarm->slot || alarm->key > time) model_check(model, heap_set(&model->sweeps, alarm, time));
}

void redrive_tasks_remove_all(struct queue *queue)
{
    for (size_t at = 0; at < queue->redrives.size; at++) destroy(queue_redrive(queue, at));
    deque_free(&queue->redrives);
}
