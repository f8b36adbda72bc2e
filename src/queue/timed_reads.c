/* timed_reads.c: beginning and ending the open read of one message that is named by its first id. */
#include "queue/by_first_id.h"
#include "queue/dead_letters.h"
#include "queue/restore.h"
#include "queue/time_limit.h"

bool prepare_open_one(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!find_by_first_id(exec, plan, step)) return false;
    if (entry_is_out(plan->ref.entry))
        op_refuse(op, OP_CONFLICT, "the message is leased");
    else if (plan->ref.entry->group & GROUP_IS_ORDERED)
        op_refuse(op, OP_CONFLICT, "the message has to wait its turn in its group");
    else if (timed_reads_left(*exec->session, plan->queue) <= 0)
        op_refuse(op, OP_TOO_MANY_OPEN, NULL);
    return op->status == OP_OK && (!plan_found_dead(plan) || prepare_restore(op, plan, step)) &&
           select_one(exec, plan, step);
}

enum next_step apply_open_one(struct execution *exec, const struct plan *plan)
{
    selection_copy(&plan->selection, exec);
    struct entry_ref ref = plan->ref;
    if (plan_found_dead(plan)) {
        exec->op->messages->source = (struct slice){0};
        ref = restore_entry(ref, plan->queue);
    }
    if (plan->model->failed) return FINISHED;
    plan->queue->used_at = plan->model->now;
    lease_or_open_entry(exec, ref, exec->op->messages);
    return FINISHED;
}

bool prepare_close_one(struct execution *exec, struct plan *plan, struct step *step)
{
    if (!find_by_first_id(exec, plan, step)) return false;
    if (entry_is_out(plan->ref.entry) && !session_has_read(*exec->session, plan->ref))
        op_refuse(exec->op, OP_NO_LEASE, NULL);
    return exec->op->status == OP_OK;
}

enum next_step apply_close_one(struct execution *exec, const struct plan *plan)
{
    exec->independent = !plan->ref.entry->location;
    if (!entry_is_out(plan->ref.entry)) {
        remove_unread(plan->ref);
        return FINISHED;
    }
    session_drop_read(*exec->session, plan->ref);
    confirm_entry(plan->queue, plan->ref);
    return FINISHED;
}

static bool find_own_read(struct execution *exec, struct plan *plan, struct step *step)
{
    if (find_by_first_id(exec, plan, step) &&
        (plan_found_dead(plan) || !session_has_read(*exec->session, plan->ref)))
        op_refuse(exec->op, OP_NO_LEASE, NULL);
    return plan->ref.entry && exec->op->status == OP_OK;
}

bool prepare_abort_one(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!find_own_read(exec, plan, step)) return false;
    const char *fault =
        draft_options_fault(&(struct draft_options){.delay = op->one.ms, .priority = op->one.priority});
    if (fault)
        op_refuse(op, OP_INVALID, fault);
    else if (!priority_fits(&plan->queue->priorities, op->one.priority))
        op_refuse(op, OP_LIMIT, TOO_MANY_PRIORITIES);
    else if (op->one.is_final)
        plan->target = prepare_death(plan->ref, (struct slice){0}, op, step);
    else
        plan->target = prepare_death_if_exhausted(plan->ref, step);
    if (op->status != OP_OK || step_is_stopped(step)) return false;
    plan->stores = op->one.is_final && prepare_reason(plan, SLICE("buried by its consumer"), step);
    return true;
}

enum next_step apply_abort_one(struct execution *exec, const struct plan *plan)
{
    const struct op *op = exec->op;
    session_drop_read(*exec->session, plan->ref);
    if (plan->stores) apply_reason(plan);
    set_priority(plan->ref, op->one.priority);
    return_entry(plan->ref, plan->target, plan->stores ? SETBACK_NONE : SETBACK_RELEASE, op->one.ms);
    return FINISHED;
}

bool prepare_extend_one(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (find_own_read(exec, plan, step) && (op->one.ms <= 0 || op->one.ms > TIME_LIMIT_MAX))
        op_refuse(op, OP_INVALID, "a time limit is from 1 ms to 4,294,967,295 seconds");
    return plan->ref.entry && op->status == OP_OK;
}

/* Like the read itself, this is not stored. */
enum next_step apply_extend_one(struct execution *exec, const struct plan *plan)
{
    exec->independent = true;
    index_update(plan->ref, ENTRY_OPEN, plan->model->now + exec->op->one.ms, plan->ref.entry->deliveries);
    return FINISHED;
}
