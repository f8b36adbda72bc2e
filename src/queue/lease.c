/* lease.c: how a lease begins and ends: confirmed, extended or returned. */
#include "queue/operations.h"

enum { LONGEST_DOUBLING = 40 };

void update_entry(struct entry_ref ref, enum entry_state state, int64_t until, uint32_t deliveries)
{
    struct queue *queue = ref.page->queue;
    index_update(ref, state, until, deliveries);
    if (ref.entry->location) queue->model->storage->updated(queue->model->storage, queue, ref.entry);
}

void lease_entry(struct entry_ref ref, int64_t length, uint32_t deliveries)
{
    const struct queue *queue = ref.page->queue;
    if (length == OP_FROM_SETTINGS) length = queue->settings->lease;
    /* A lease of no length has ended already. */
    update_entry(ref, ENTRY_LEASED, queue->model->now + (length ? length : -1), deliveries);
}

void confirm_entry(struct entry_ref ref)
{
    struct queue *queue = ref.page->queue;
    queue->counters.confirms++;
    queue->model->totals.finished++;
    queue->used_at = queue->model->now;
    remove_entry(ref);
    schedule_sweep(queue);
}

static int64_t back_off(const struct settings *settings, uint32_t deliveries)
{
    int64_t delay = settings->retry_backoff;
    for (uint32_t i = 1; i < MIN(deliveries, LONGEST_DOUBLING) && delay < settings->retry_backoff_max; i++)
        delay *= 2;
    return MIN(delay, MAX(settings->retry_backoff_max, settings->retry_backoff));
}

void return_entry(struct entry_ref ref, struct queue *dead_letter_queue, int64_t since, int64_t delay)
{
    struct queue *queue = ref.page->queue;
    queue->counters.releases++;
    if (dead_letter_queue) {
        dead_letter_entry(ref, dead_letter_queue);
        return;
    }
    if (delay == OP_FROM_SETTINGS) delay = back_off(queue->settings, ref.entry->deliveries);
    bool delayed = delay > 0 && since + delay >= queue->model->now;
    update_entry(ref, delayed ? ENTRY_DELAYED : ENTRY_READY, delayed ? since + delay : 0,
                 ref.entry->deliveries);
    queue_notify(queue);
    schedule_sweep(queue);
}

static enum op_status check_receipt(const struct model *model, const struct op *op, const struct entry *entry)
{
    const struct receipt *receipt = &op->lease.receipt;
    uint32_t mark = receipt->store ^ model_tag(model); /* 0 in a receipt from version 0.1.0. */
    if (!entry || mark > UINT16_MAX || receipt->delivery == 0) return OP_NO_MESSAGE;
    if (receipt->delivery != entry->deliveries || (mark && mark != entry_lease_mark(entry)) ||
        entry->state == ENTRY_OPEN)
        return OP_SUPERSEDED;
    if (entry->state == ENTRY_LEASED && entry->until >= model->now) return OP_OK;
    /* Leasing it anew could give its group a second holder. */
    return op->flags & OP_LAPSED_TOO && !(entry->group & GROUP_IS_ORDERED && op->kind == OP_EXTEND)
               ? OP_OK
               : OP_NO_LEASE;
}

bool prepare_by_receipt(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (op->kind != OP_CONFIRM && (op->lease.ms > OP_TIME_MAX || op->lease.ms < OP_FROM_SETTINGS)) {
        op_refuse(op, OP_INVALID, "a lease or a delay lasts from 0 to 366 days");
        return false;
    }
    struct queue *queue = queue_for(plan->model, op, op->queue, false);
    plan->ref = queue ? index_find(queue, op->lease.receipt.id, step) : NO_ENTRY;
    if (op->status != OP_OK || step_is_stopped(step)) return false;
    if ((op->status = check_receipt(plan->model, op, plan->ref.entry)) != OP_OK) return false;
    plan->target = op->kind == OP_RELEASE ? prepare_dead_letter(plan->ref, step) : NULL;
    return true;
}

enum next_step apply_by_receipt(struct execution *exec, const struct plan *plan)
{
    const struct op *op = exec->op;
    exec->independent = !plan->ref.entry->location;
    if (op->kind == OP_CONFIRM)
        confirm_entry(plan->ref);
    else if (op->kind == OP_RELEASE)
        return_entry(plan->ref, plan->target, plan->model->now, op->lease.ms);
    else
        lease_entry(plan->ref, op->lease.ms, plan->ref.entry->deliveries);
    return FINISHED;
}
