/* reschedule.c: changing when a message becomes ready, or its priority. It keeps its id, and so its place. */
#include "queue/expiry.h"
#include "queue/operations.h"

static struct draft_options options_of(const struct op *op)
{
    return (struct draft_options){
        .at = op->reschedule.at, .delay = op->reschedule.delay, .priority = op->reschedule.priority};
}

bool priority_fits(const struct priorities *priorities, int64_t priority)
{
    return !priority || priorities_in_use(priorities) < PRIORITIES_IN_USE_MAX ||
           priority_is_in_use(priorities, priority);
}

bool prepare_reschedule(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!find_by_id(op, op->reschedule.id, plan, step)) return false;
    struct draft_options options = options_of(op);
    const char *fault = draft_fault(plan->queue, &options);
    if (fault)
        op_refuse(op, OP_INVALID, fault);
    else if (entry_is_out(plan->ref.entry))
        op_refuse(op, OP_CONFLICT, "the message is leased: only a ready or delayed one can be changed");
    else if (op->reschedule.sets_priority && !priority_fits(&plan->queue->priorities, options.priority))
        op_refuse(op, OP_LIMIT, TOO_MANY_PRIORITIES);
    else if (op->reschedule.sets_time)
        return expiry_check_delay(exec, plan->queue, plan->ref.entry, draft_delay(plan->queue, &options));
    return op->status == OP_OK;
}

void set_priority(struct entry_ref ref, int64_t priority)
{
    if (priority == ref.entry->priority) return;
    struct queue *queue = ref.page->queue;
    index_set_priority(ref, priority);
    if (ref.entry->location) queue->model->storage->priority_set(queue->model->storage, queue, ref.entry);
}

void set_delay(struct entry_ref ref, int64_t delay)
{
    int64_t due = ref.page->queue->model->now + delay;
    if (delay || ref.entry->state == ENTRY_DELAYED) history_set_ready_at(index_edit_history(ref), due);
    update_entry(ref, delay ? ENTRY_DELAYED : ENTRY_READY, delay ? due : 0, ref.entry->deliveries);
}

enum next_step apply_reschedule(struct execution *exec, const struct plan *plan)
{
    struct op *op = exec->op;
    struct draft_options options = options_of(op);
    if (op->reschedule.sets_priority) set_priority(plan->ref, options.priority);
    if (op->reschedule.sets_time) set_delay(plan->ref, draft_delay(plan->queue, &options));
    queue_notify(plan->queue);
    schedule_sweep(plan->queue);
    op->number = op->reschedule.id;
    return FINISHED;
}
