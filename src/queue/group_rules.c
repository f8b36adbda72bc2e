/* group_rules.c: setting one group's own rules. groups.c applies them. */
#include "queue/groups.h"
#include "queue/operations.h"

bool check_group_name(struct op *op)
{
    struct slice name = op->group.name;
    if (name.size == 0 || name.size > MESSAGE_KEY_MAX || !slice_is_utf8(name))
        op_refuse(op, OP_INVALID, "group must be a name of 1 to 256 bytes of UTF-8, such as customer-7");
    return op->status == OP_OK;
}

static bool check_rules(struct op *op)
{
    const struct group_rules *rules = &op->group.rules;
    if (rules->rate < OP_FROM_SETTINGS || rules->rate > RATE_MAX)
        op_refuse(op, OP_INVALID, "rate must be at most 1000000/s, such as 50/s");
    else if (rules->concurrency < OP_FROM_SETTINGS || rules->concurrency > INT32_MAX)
        op_refuse(op, OP_INVALID, "concurrency must be from 0 to 2147483647, such as 4");
    return op->status == OP_OK;
}

static struct group_rules present_rules(const struct queue *queue, struct slice name)
{
    return group_own_rules(group_find(queue, group_key(queue->model, name, false)));
}

static struct group_rules changed_rules(const struct op *op, struct group_rules rules)
{
    if (op->group.sets_rate) rules.rate = op->group.rules.rate;
    if (op->group.sets_concurrency) rules.concurrency = op->group.rules.concurrency;
    if (op->group.sets_paused) rules.paused = op->group.rules.paused;
    return rules;
}

bool prepare_set_group(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!check_group_name(op) || !check_rules(op) ||
        !(plan->queue = queue_for(step->model, op, op->queue, true)))
        return false;
    struct group_rules before = present_rules(plan->queue, op->group.name), after = changed_rules(op, before);
    if (plan->queue->own_rules_count >= GROUPS_WITH_RULES_MAX && !group_rules_are_set(before) &&
        group_rules_are_set(after))
        op_refuse(op, OP_LIMIT,
                  "a queue may have 10,000 groups with rules of their own: undo some with null, or use the "
                  "settings group_rate and group_concurrency");
    else if (!(op->groups = arena_alloc(exec->arena, sizeof *op->groups)))
        op_refuse(op, OP_UNAVAILABLE, OUT_OF_MEMORY);
    else
        *op->groups = (struct group_stats){.name = op->group.name, .rules = after};
    return op->status == OP_OK;
}

enum next_step apply_set_group(struct execution *exec, const struct plan *plan)
{
    struct op *op = exec->op;
    queue_keep(plan->queue);
    group_set_rules(plan->queue, op->group.name, op->groups->rules);
    op->found = 1;
    return FINISHED;
}
