#include "queue/step.h"

void step_pause(struct step *step, struct queue *queue)
{
    step->obstacle = OBSTACLE_PAUSE;
    step->queue = queue;
}

bool step_pause_if_due(struct step *step, struct queue *queue)
{
    if (step->work >= WORK_PER_TURN) step_pause(step, queue);
    return step->work >= WORK_PER_TURN;
}

bool step_reserve_side_effect(struct step *step, struct queue *queue, size_t bytes)
{
    if (step_pause_if_due(step, queue) || !step_reserve(step, queue->name.size + bytes, FOR_SIDE_EFFECT))
        return false;
    step->work++;
    step->has_room = false;
    return true;
}

bool step_limit_reply(struct step *step, size_t bytes)
{
    step->reply_bytes = bytes;
    if (!step->reply_limit || bytes <= step->reply_limit) return true;
    step->obstacle = OBSTACLE_REPLY_MEMORY;
    return false;
}

bool step_try_reserve(struct step *step, size_t bytes, enum purpose purpose)
{
    bool reserved = step_reserve(step, bytes, purpose);
    if (step->obstacle == OBSTACLE_NO_ROOM) step->obstacle = OBSTACLE_NONE;
    step->has_room = false;
    return reserved;
}

bool step_wait_for_read(struct step *step, struct queue *queue)
{
    step->obstacle = queue == step->model->unreadable_queue ? OBSTACLE_UNREADABLE : OBSTACLE_READ;
    step->queue = queue;
    return step->obstacle == OBSTACLE_READ && !queue->reading;
}

void step_want(struct step *step, struct read_item item)
{
    buffer_add(&step->model->read_items, (struct slice){(const char *)&item, sizeof item});
}

void step_forget_obstacle(struct step *step)
{
    step->obstacle = OBSTACLE_NONE;
    step->model->read_items.size = 0;
    step->model->read_items.failed = false;
}

static void pin_id(struct queue *queue, int64_t id)
{
    queue->pinned.first_id = MIN(queue->pinned.first_id, id);
    queue->pinned.last_id = MAX(queue->pinned.last_id, id);
}

void step_start_waiting(struct step *step)
{
    struct model *model = step->model;
    struct queue *queue = step->queue;
    if (!step_waits_for_read(step) || queue->reading) return;
    /* The step will go over the same pages again, so they stay in memory until the read has ended. */
    queue->pinned = (struct id_range){INT64_MAX, INT64_MIN};
    if (step->first_page && step->first_page->queue == queue) {
        pin_id(queue, step->first_page->first_id);
        pin_id(queue, step->last_page->last_id);
    }
    struct buffer *items = &model->read_items;
    if (!items->failed)
        model->storage->start_read(model->storage, queue, (const struct read_item *)(void *)items->data,
                                   items->size / sizeof(struct read_item));
    step->started_read = queue->reading != NULL;
    /* A pause takes only a few bytes, and may come in the middle of work that must be finished. */
    if (!step->started_read && model_check(model, step->obstacle == OBSTACLE_READ))
        step->obstacle = OBSTACLE_NO_MEMORY;
    items->size = 0;
    items->failed = false;
}
