/* group_changes.c: the operations that change one group: setting its own rules, and dropping its messages.
 * The dead letters of one source are dropped in the same way. */
#include "queue/groups.h"
#include "queue/operations.h"

static bool check_name(struct op *op)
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
    if (!check_name(op) || !check_rules(op) || !(plan->queue = queue_for(step->model, op, op->queue, true)))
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

/* A group's messages may lie anywhere, so its flush goes through the queue, and each step clears one page. It
 * leaves the messages that arrive meanwhile. */

struct target {
    uint64_t key; /* A group's, or a source queue's. */
    bool is_source;
    unsigned states;
    int64_t end_id;
};

static struct target target_of(const struct execution *exec, const struct model *model)
{
    const struct op *op = exec->op;
    bool is_source = op->group.source.size;
    return (struct target){
        is_source ? queue_key(model, op->group.source) : group_key(model, op->group.name, false), is_source,
        op->flags & OP_LEASED_TOO ? STATES_ALL : STATES_ALL & ~STATES_OUT, exec->end_id};
}

static bool is_target(const struct target *target, const struct entry *entry)
{
    uint64_t key = target->is_source ? entry->source : entry->group | GROUP_IS_ORDERED;
    return key == target->key && STATE_BIT(entry->state) & target->states && entry->id < target->end_id;
}

bool prepare_flush_group(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!op->group.source.size && !check_name(op)) return false;
    if (!(plan->queue = queue_for(plan->model, op, op->queue, false))) return false;
    if (!exec->end_id) {
        exec->end_id = plan->model->next_id;
        exec->cursor = 1 - exec->end_id;
        plan->queue->counters.flushes++;
    }
    struct target target = target_of(exec, plan->model);
    struct walk walk = {.queue = plan->queue, .states = target.states, .from = exec->cursor};
    while ((plan->ref = walk_next_paced(&walk, step)).entry && plan->ref.entry->id < exec->end_id) {
        if (is_target(&target, plan->ref.entry)) {
            step->work += PAGE_ENTRIES;
            return true;
        }
        exec->cursor = walk.from;
    }
    return false;
}

/* Drops the targets from `entry` up to the next message that stays, with one record. Returns where it ended.
 */
static struct entry *drop_neighbours(const struct target *target, struct page *page, struct entry *entry,
                                     int64_t *dropped)
{
    struct id_range stored = {0};
    for (; entry < page->entries + page->end; entry++) {
        if (entry->state == ENTRY_GONE) continue;
        if (!is_target(target, entry)) break;
        if (entry->location)
            stored = (struct id_range){stored.first_id ? stored.first_id : entry->id, entry->id};
        index_remove((struct entry_ref){page, entry}, 1);
        ++*dropped;
    }
    struct storage *storage = page->queue->model->storage;
    if (stored.first_id) storage->removed(storage, page->queue, stored.first_id, stored.last_id);
    return entry;
}

enum next_step apply_flush_group(struct execution *exec, const struct plan *plan)
{
    struct target target = target_of(exec, plan->model);
    struct page *page = plan->ref.page;
    exec->cursor = page->last_id + 1;
    for (struct entry *entry = plan->ref.entry; entry < page->entries + page->end;)
        entry =
            is_target(&target, entry) ? drop_neighbours(&target, page, entry, &exec->op->number) : entry + 1;
    schedule_sweep(plan->queue);
    return GOES_ON;
}
