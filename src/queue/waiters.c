#include "queue/waiters.h"

#include "queue/rules.h"

bool waiter_add(struct model *model, struct waiter *waiter)
{
    struct op *op = waiter->exec.op;
    size_t count = 1 + (size_t)op->fetch.other_count;
    if (count > QUEUES_AT_ONCE) {
        op_refuse(op, OP_TOO_LARGE, "a request may wait on at most 5,000 queues");
        return false;
    }
    if (model->totals.waiters + (int64_t)count > model->book->limits.waiters) {
        op_refuse(op, OP_LIMIT, "the server has reached its limit of waiting requests");
        return false;
    }
    waiter->link_count = 0;
    waiter->deadline = (struct heap_node){0};
    waiter->links = arena_alloc(waiter->exec.arena, count * sizeof *waiter->links);
    if (!waiter->links || !heap_set(&model->deadlines, &waiter->deadline, waiter->exec.wait_until)) {
        op_refuse(op, OP_UNAVAILABLE, OUT_OF_MEMORY);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct queue *queue = queue_admit(model, op, i ? op->fetch.others[i - 1] : op->queue);
        if (!queue) {
            waiter_remove(model, waiter);
            return false;
        }
        struct waiter_link *link = &waiter->links[waiter->link_count++];
        *link = (struct waiter_link){.queue = queue, .waiter = waiter};
        TAILQ_INSERT_TAIL(&queue->waiters, link, link);
        queue->waiter_count++;
        model->totals.waiters++;
    }
    return true;
}

void waiter_remove(struct model *model, struct waiter *waiter)
{
    for (struct waiter_link *link = waiter->links; link < waiter->links + waiter->link_count; link++) {
        TAILQ_REMOVE(&link->queue->waiters, link, link);
        link->queue->waiter_count--;
        link->queue->used_at = model->now;
        model->totals.waiters--;
        queue_notify(link->queue);
        schedule_sweep(link->queue);
    }
    waiter->link_count = 0;
    heap_remove(&model->deadlines, &waiter->deadline);
}

struct waiter *waiter_next_woken(struct model *model)
{
    for (struct queue *queue; !model->failed && (queue = STAILQ_FIRST(&model->notified));) {
        STAILQ_REMOVE_HEAD(&model->notified, notified_link);
        queue->notified = false;
        struct waiter_link *first = TAILQ_FIRST(&queue->waiters);
        if (!first)
            queue_free_if_unused(queue);
        else if (queue_may_deliver(queue))
            return first->waiter;
    }
    return NULL;
}

struct waiter *waiter_next_ended(const struct model *model)
{
    if (heap_least(&model->deadlines) >= model->now) return NULL;
    return CONTAINER_OF(heap_top(&model->deadlines), struct waiter, deadline);
}

void waiters_notify_other_queues(struct queue *queue)
{
    const struct waiter_link *link;
    TAILQ_FOREACH (link, &queue->waiters, link)
        for (size_t i = 0; i < link->waiter->link_count; i++) queue_notify(link->waiter->links[i].queue);
}

/* Those that wait on other queues too, or in Redis's way, do not notice a deletion. */
void waiters_dismiss(struct queue *queue)
{
    struct waiter_link *link;
    int64_t order = INT64_MIN;
    TAILQ_FOREACH (link, &queue->waiters, link) {
        struct waiter *waiter = link->waiter;
        if (waiter->link_count == 1 && waiter->exec.op->fetch.end == END_ANY)
            model_check(queue->model, heap_set(&queue->model->deadlines, &waiter->deadline, order++));
    }
}
