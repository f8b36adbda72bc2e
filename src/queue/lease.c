/* lease.c: how a lease begins and ends: confirmed, extended, returned or failed. */
#include "queue/dead_letters.h"
#include "queue/failures.h"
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

void confirm_entry(struct queue *queue, struct entry_ref ref)
{
    queue->counters.confirms++;
    queue->model->totals.finished++;
    queue->used_at = queue->model->now;
    remove_entry(ref);
    schedule_sweep(ref.page->queue);
}

static int64_t back_off(const struct settings *settings, uint32_t deliveries)
{
    int64_t delay = settings->retry_backoff;
    for (uint32_t i = 1; i < MIN(deliveries, LONGEST_DOUBLING) && delay < settings->retry_backoff_max; i++)
        delay *= 2;
    return MIN(delay, MAX(settings->retry_backoff_max, settings->retry_backoff));
}

static void note_setback(struct history *history, enum setback setback, int64_t time, bool dies)
{
    if (setback == SETBACK_LAPSE)
        history_count(&history->counts.lapses);
    else if (setback != SETBACK_DISCONNECT && !dies)
        history_count(&history->counts.releases);
    /* A release is often no failure, so it pushes out an earlier reason only if the message dies of it. */
    if (setback && (setback != SETBACK_RELEASE || dies)) history_add_setback(history, setback, time);
}

void return_entry(struct entry_ref ref, struct queue *dead_letter_queue, enum setback setback, int64_t delay)
{
    struct queue *queue = ref.page->queue;
    struct history *history = index_edit_history(ref);
    int64_t since = setback == SETBACK_LAPSE ? ref.entry->until : queue->model->now;
    queue->counters.releases++;
    queue->model->totals.lapses += setback == SETBACK_LAPSE;
    note_setback(history, setback, since, dead_letter_queue != NULL);
    if (dead_letter_queue) {
        dead_letter_entry(ref, dead_letter_queue);
        return;
    }
    if (delay == OP_FROM_SETTINGS) delay = back_off(queue->settings, ref.entry->deliveries);
    bool delayed = delay > 0 && since + delay >= queue->model->now;
    history_set_ready_at(history, since + delay);
    update_entry(ref, delayed ? ENTRY_DELAYED : ENTRY_READY, delayed ? since + delay : 0,
                 ref.entry->deliveries);
    queue_notify(queue);
    schedule_sweep(queue);
}

/* Whether the request may act on a later delivery than its own. A finished job is finished whoever has it
 * now, but nobody may cut short an open read, or give an ordered group a second holder. */
static bool overrides_later_delivery(const struct op *op, const struct entry *entry)
{
    if (!op->lease.accepts_earlier || op->kind == OP_CONFIRM) return op->lease.accepts_earlier;
    return entry->deliveries && entry->state != ENTRY_OPEN && !(entry->group & GROUP_IS_ORDERED);
}

static enum op_status check_receipt(const struct model *model, const struct op *op, const struct entry *entry)
{
    const struct receipt *receipt = &op->lease.receipt;
    uint32_t mark = receipt->store ^ model_tag(model); /* 0 in a receipt from version 0.1.0. */
    if (!entry || mark > UINT16_MAX || receipt->delivery == 0) return OP_NO_MESSAGE;
    if (overrides_later_delivery(op, entry)) return OP_OK;
    if (receipt->delivery != entry->deliveries || (mark && mark != entry_lease_mark(entry)) ||
        entry->state == ENTRY_OPEN)
        return OP_SUPERSEDED;
    if (entry->state == ENTRY_LEASED && entry->until >= model->now) return OP_OK;
    /* Leasing it anew could give its group a second holder. */
    return op->flags & OP_LAPSED_TOO && !(entry->group & GROUP_IS_ORDERED && op->kind == OP_EXTEND)
               ? OP_OK
               : OP_NO_LEASE;
}

/* For a confirm whose message has left the queue, and may lie dead. The job was finished after all, so the
 * dead letter is removed, unless it has been delivered since: with `accepts_earlier`, unless it is out now.
 * Without OP_LAPSED_TOO the confirm ends in OP_NO_LEASE. */
static NOINLINE bool prepare_late_confirm(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    plan->ref = find_dead_letter(plan->queue, op->lease.receipt.first_id, exec, step);
    if (step_is_stopped(step)) return false;
    enum op_status status = check_receipt(plan->model, op, plan->ref.entry);
    bool is_taken = status == OP_SUPERSEDED || (status == OP_OK && entry_is_out(plan->ref.entry));
    op_refuse(op, is_taken ? OP_NO_MESSAGE : status, NULL);
    plan->cost += QUEUE_NAME_MAX;
    step->has_room = false;
    return op->status == OP_OK;
}

/* Sets plan.target if the message is to die, and plan.stores if the reason is to be kept. A reason for which
 * there is no room is left out, as the lease should end all the same. */
static NOINLINE bool prepare_release(struct op *op, struct plan *plan, struct step *step)
{
    const struct failure_report *failure = op->lease.failure;
    if (failure && failure->is_final)
        plan->target = prepare_death(plan->ref, failure->dead_letter_queue, op, step);
    else
        plan->target = op->lease.refunds_try ? NULL : prepare_death_if_exhausted(plan->ref, step);
    if (op->status != OP_OK || step_is_stopped(step)) return false;
    plan->stores = failure && prepare_reason(plan, failure->reason, step);
    return true;
}

static bool check_request(struct op *op)
{
    if (op->kind != OP_CONFIRM && (op->lease.ms > OP_TIME_MAX || op->lease.ms < OP_FROM_SETTINGS))
        op_refuse(op, OP_INVALID, "a lease or a delay lasts from 0 to 366 days");
    else if (op->lease.failure && op->lease.failure->reason.size > FAILURE_REASON_MAX)
        op_refuse(op, OP_TOO_LARGE, "the reason for a failure is at most 4,096 bytes");
    return op->status == OP_OK;
}

bool prepare_by_receipt(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!check_request(op)) return false;
    plan->queue = queue_for(plan->model, op, op->queue, false);
    plan->ref = plan->queue ? index_find_alone(plan->queue, op->lease.receipt.id, step) : NO_ENTRY;
    if (op->status != OP_OK || step_is_stopped(step)) return false;
    if (!plan->ref.entry && plan->queue && op->kind == OP_CONFIRM)
        return prepare_late_confirm(exec, plan, step);
    if ((op->status = check_receipt(plan->model, op, plan->ref.entry)) != OP_OK) return false;
    return op->kind != OP_RELEASE || prepare_release(op, plan, step);
}

void change_lease_mark(struct model *model, const struct entry *entry)
{
    do model->lease_mark++;
    while (model->lease_mark == 0 || model->lease_mark == entry_lease_mark(entry));
}

static NOINLINE void apply_release(const struct op *op, const struct plan *plan)
{
    if (plan->stores) apply_reason(plan);
    if (op->lease.refunds_try) {
        plan->ref.entry->deliveries--;
        change_lease_mark(plan->model, plan->ref.entry);
        entry_set_lease_mark(plan->ref.entry,
                             plan->model->lease_mark); /* An open read would leave the old one. */
    }
    return_entry(plan->ref, plan->target, plan->stores ? SETBACK_NONE : SETBACK_RELEASE, op->lease.ms);
}

enum next_step apply_by_receipt(struct execution *exec, const struct plan *plan)
{
    const struct op *op = exec->op;
    exec->independent = !plan->ref.entry->location && !(op->kind == OP_RELEASE && plan->target);
    if (op->kind == OP_CONFIRM)
        confirm_entry(plan->queue, plan->ref);
    else if (op->kind == OP_RELEASE)
        apply_release(op, plan);
    else
        lease_entry(plan->ref, op->lease.ms, plan->ref.entry->deliveries);
    return FINISHED;
}
