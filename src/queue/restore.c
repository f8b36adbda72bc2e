#include "queue/restore.h"

#include "queue/reinsert.h"

bool prepare_restore(struct op *op, struct plan *plan, struct step *step)
{
    struct incoming incoming = incoming_of(plan->ref.entry);
    index_find(plan->queue, entry_first_id(plan->ref.entry), step);
    if (step_is_stopped(step)) return false;
    if (!incoming_fits(plan->queue, &incoming) || is_named(plan->queue->settings->alias_for))
        op_refuse(op, OP_FULL, NULL);
    return op->status == OP_OK &&
           step_reserve(step, move_cost(plan->ref, plan->queue->name.size) + ENTRY_OVERHEAD, FOR_OPTIONAL);
}

struct entry_ref restore_entry(struct entry_ref dead, struct queue *home)
{
    struct model *model = home->model;
    struct entry entry = *dead.entry;
    entry.source = 0;
    if (!entry.location) {
        /* It may have to be stored, which only an arrival does. */
        move_entry(dead, home, entry, END_ANY);
        return model->failed ? NO_ENTRY : index_find(home, model->next_id - 1, NULL);
    }
    entry.id = entry_first_id(&entry);
    entry.origin = entry.until = 0;
    entry.state = ENTRY_READY;
    history_set_ready_at(&entry.history, model->now);
    dead.page->queue->counters.moved_out++;
    home->counters.moved_in++;
    schedule_sweep(dead.page->queue);
    remove_entry(dead);
    if (entry.expires_at && !home->may_expire) {
        home->may_expire = true;
        home->described = false;
    }
    if (!home->described) queue_describe(home);
    model->storage->restored(model->storage, home, &entry);
    queue_notify(home);
    schedule_sweep(home);
    return index_reinsert(home, &entry);
}
