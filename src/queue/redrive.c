/* redrive.c: sending dead letters back, one message a step. */
#include "queue/operations.h"

enum { WORK_PER_MOVE = 8 };

/* Sets plan.target, or says why the message has to stay. */
static enum op_status prepare_one(struct plan *plan, struct queue *named, struct step *step)
{
    uint64_t source = plan->ref.entry->source;
    plan->target = named ? named : source ? queue_find_by_key(plan->model, source) : NULL;
    if (!plan->target || !queue_exists(plan->target) || plan->target == plan->queue) return OP_NO_QUEUE;
    size_t cost = move_cost(plan->ref, plan->target->name.size);
    return step_try_reserve(step, cost, FOR_OPTIONAL) ? prepare_move(plan->ref, plan->target, cost, step)
                                                      : OP_DISK_FULL;
}

/* Finds the next message that can go. It notes the first that cannot, and passes over it. */
static bool find_next(struct execution *exec, struct plan *plan, struct queue *named, struct step *step)
{
    struct walk walk = {.queue = plan->queue, .states = STATES_WAITING, .from = exec->cursor};
    while ((plan->ref = walk_next(&walk, step)).entry && plan->ref.entry->id < exec->end_id &&
           !step_pause_if_due(step, plan->queue)) {
        enum op_status status = prepare_one(plan, named, step);
        if (step_is_stopped(step)) return false;
        step->work += WORK_PER_MOVE;
        if (status == OP_OK) return true;
        if (exec->first_refusal == OP_OK) exec->first_refusal = status;
        /* Going past a full target could put its messages out of order. */
        if (status == OP_FULL || status == OP_DISK_FULL) return false;
        exec->cursor = walk.from;
    }
    return false;
}

bool prepare_redrive(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct model *model = plan->model;
    if (slice_equal(op->queue, op->fetch.target))
        op_refuse(op, OP_INVALID, "a queue cannot be redriven into itself");
    plan->queue = op->status == OP_OK ? queue_for(model, op, op->queue, false) : NULL;
    struct queue *named =
        plan->queue && op->fetch.target.size ? queue_for(model, op, op->fetch.target, true) : NULL;
    if (!plan->queue || op->status != OP_OK) return false;
    if (named) queue_keep(named);
    if (!exec->end_id) {
        exec->cursor = INT64_MIN;
        exec->end_id = model->next_id;
    }
    if ((!op->count || op->number < op->count) && find_next(exec, plan, named, step)) return true;
    if (!step_is_stopped(step) && exec->first_refusal != OP_OK)
        op_refuse(op, exec->first_refusal,
                  exec->first_refusal == OP_NO_QUEUE
                      ? "some messages have no queue to go back to: name a target"
                      : NULL);
    return false;
}

enum next_step apply_redrive(struct execution *exec, const struct plan *plan)
{
    struct entry moved = *plan->ref.entry;
    exec->cursor = moved.id + 1;
    exec->op->number++;
    moved.source = moved.deliveries = 0;
    moved.delivery_stamp = 0;
    moved.put_at = plan->model->now;
    move_one(plan->ref, plan->target, moved);
    return GOES_ON;
}
