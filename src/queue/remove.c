/* remove.c: dropping messages unread: by id, or with their queue. */
#include "queue/operations.h"

void remove_run(struct entry_ref first, size_t count)
{
    struct queue *queue = first.page->queue;
    struct storage *storage = queue->model->storage;
    if (first.entry->location) storage->removed(storage, queue, first.entry->id, first.entry[count - 1].id);
    index_remove(first, count);
}

bool check_found(struct op *op, const struct plan *plan, const struct step *step)
{
    if (!plan->ref.entry && op->status == OP_OK && !step_is_stopped(step)) op_refuse(op, OP_NO_MESSAGE, NULL);
    return plan->ref.entry != NULL;
}

bool find_by_id(struct op *op, int64_t id, struct plan *plan, struct step *step)
{
    plan->queue = queue_for(plan->model, op, op->queue, false);
    plan->ref = plan->queue ? index_find(plan->queue, id, step) : NO_ENTRY;
    return check_found(op, plan, step);
}

bool prepare_remove(struct execution *exec, struct plan *plan, struct step *step)
{
    return find_by_id(exec->op, exec->op->id, plan, step);
}

void count_removed(struct queue *queue, int64_t count)
{
    queue->counters.removed += count;
    queue->model->totals.finished += count;
}

void remove_unread(struct entry_ref ref)
{
    struct queue *queue = ref.page->queue;
    remove_entry(ref);
    count_removed(queue, 1);
    schedule_sweep(queue);
}

enum next_step apply_remove(struct execution *exec, const struct plan *plan)
{
    (void)exec;
    remove_unread(plan->ref);
    return FINISHED;
}

bool prepare_delete(struct execution *exec, struct plan *plan, struct step *step)
{
    return (plan->queue = queue_for(step->model, exec->op, exec->op->queue, false)) != NULL;
}

enum next_step apply_delete(struct execution *exec, const struct plan *plan)
{
    exec->op->number = queue_waiting(plan->queue);
    exec->op->position = count_in(&plan->queue->counts, STATES_ALL);
    queue_delete(plan->queue);
    return FINISHED;
}
