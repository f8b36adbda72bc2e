/* schedules.c: each queue's schedules, in order of name. */
#include "queue/schedules.h"

#include <stdlib.h>

size_t schedule_index(const struct queue *queue, struct slice name)
{
    size_t low = 0, high = queue->schedules.size;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(queue_schedule(queue, middle)->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct schedule *schedule_find(const struct queue *queue, struct slice name)
{
    size_t at = schedule_index(queue, name);
    struct schedule *schedule = at < queue->schedules.size ? queue_schedule(queue, at) : NULL;
    return schedule && slice_equal(schedule->name, name) ? schedule : NULL;
}

static void count_schedule(const struct schedule *schedule, int sign)
{
    struct model *model = schedule->queue->model;
    int64_t size = (int64_t)(schedule->name.size + schedule->definition.size);
    model->schedules.count += sign;
    model->schedules.size += sign * size;
    model->description_bytes += sign * (size + (int64_t)schedule->name.size + SCHEDULE_OVERHEAD);
}

static void destroy(struct schedule *schedule)
{
    count_schedule(schedule, -1);
    heap_remove(&schedule->queue->model->schedules.due, &schedule->due);
    LIST_REMOVE(schedule, link);
    free(schedule);
}

struct schedule *schedule_define(struct queue *queue, struct slice name, struct slice definition)
{
    struct model *model = queue->model;
    struct schedule_spec spec = schedule_spec_of(definition);
    struct cron cron = {0};
    struct error unused;
    if (!schedule_spec_check(&spec, &cron, &unused)) return NULL;
    struct schedule *old = schedule_find(queue, name);
    struct schedule *schedule = model_need(model, malloc(sizeof *schedule + name.size + definition.size));
    size_t at = schedule_index(queue, name);
    if (!schedule || (!old && !model_check(model, deque_insert(&queue->schedules, at, (union item){0})))) {
        free(schedule);
        return NULL;
    }
    char *name_at = (char *)(schedule + 1), *definition_at = put_slice(name_at, name);
    put_slice(definition_at, definition);
    *schedule = (struct schedule){.queue = queue,
                                  .name = {name_at, name.size},
                                  .definition = {definition_at, definition.size},
                                  .every = spec.every,
                                  .cron = cron};
    deque_at(&queue->schedules, at)->pointer = schedule;
    LIST_INSERT_HEAD(&model->schedules.all, schedule, link);
    count_schedule(schedule, 1);
    if (!old) return schedule;
    schedule->progress = old->progress;
    destroy(old);
    return schedule;
}

void schedule_remove(struct schedule *schedule)
{
    struct queue *queue = schedule->queue;
    deque_remove(&queue->schedules, schedule_index(queue, schedule->name), 1);
    destroy(schedule);
}

void schedules_remove_all(struct queue *queue)
{
    for (size_t at = 0; at < queue->schedules.size; at++) destroy(queue_schedule(queue, at));
    deque_free(&queue->schedules);
}
