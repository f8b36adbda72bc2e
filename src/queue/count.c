/* count.c: how many messages wait in a queue, or how many of those meet a condition. The second goes through
 * the index, in paced steps, and reads no body. */
#include "queue/operations.h"

static bool matches(const struct op *op, const struct entry *entry, int64_t now)
{
    return (!op->matching.older_than || now - entry->put_at > op->matching.older_than) &&
           entry->deliveries >= op->matching.min_deliveries;
}

/* Messages that arrive meanwhile are left out, so that a fast producer cannot keep it from ending. */
static void count_matching(struct execution *exec, struct queue *queue, struct step *step)
{
    if (!exec->end_id) {
        exec->end_id = step->model->next_id;
        exec->cursor = INT64_MIN;
    }
    struct walk walk = {.queue = queue, .states = STATES_ALL & ~STATES_OUT, .from = exec->cursor};
    for (struct entry_ref ref; (ref = walk_next_paced(&walk, step)).entry && ref.entry->id < exec->end_id;) {
        exec->op->number += matches(exec->op, ref.entry, step->model->now);
        exec->cursor = walk.from;
    }
}

bool prepare_count(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!(plan->queue = queue_for(step->model, op, op->queue, false))) return false;
    if (op->matching.older_than || op->matching.min_deliveries)
        count_matching(exec, plan->queue, step);
    else
        op->number = queue_waiting(plan->queue);
    return false;
}
