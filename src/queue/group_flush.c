/* group_flush.c: dropping one group's messages, or the dead letters of one source.
 *
 * They may lie anywhere, so the flush goes through the queue, and each step clears one page. It leaves the
 * messages that arrive meanwhile. */
#include "queue/groups.h"
#include "queue/operations.h"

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
    if (!op->group.source.size && !check_group_name(op)) return false;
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

/* Drops the targets from `entry` up to the next message that stays, with one record. Returns that one. */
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
