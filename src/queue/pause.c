/* pause.c: a pause that ends by itself. Unlike the setting `paused`, it does not outlast a restart. */
#include "queue/operations.h"
#include "queue/time_limit.h"

bool prepare_pause(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (op->one.ms < 0 || op->one.ms > TIME_LIMIT_MAX) {
        op_refuse(op, OP_INVALID, "a pause lasts from 0 to 4,294,967,295 seconds");
        return false;
    }
    return (plan->queue = queue_admit(step->model, op, op->queue)) != NULL;
}

enum next_step apply_pause(struct execution *exec, const struct plan *plan)
{
    limits_pause(plan->queue, exec->op->one.ms);
    return FINISHED;
}
