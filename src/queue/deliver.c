/* deliver.c: handing out a queue's next messages: take, lease, open, peek and move. order.c says which
 * messages those are. */
#include "queue/groups.h"
#include "queue/operations.h"
#include "queue/time_limit.h"

/* All the pages of a delivery must be in memory at once. So where the ready messages lie far apart, as after
 * delays to random times, it stops at this many pages, plus one page for every this many messages. */
enum { PAGES_PER_DELIVERY = 64 };

/* Whether the target can take this message too. It refuses the operation if it can take none. */
static bool add_to_move(struct op *op, struct plan *plan, const struct entry *entry)
{
    if (!(plan->target = queue_for(plan->model, op, op->fetch.target, true))) return false;
    struct incoming incoming = plan->incoming;
    incoming_add(&incoming, entry->size);
    bool is_rotation = plan->target == plan->queue;
    enum op_status status = is_rotation ? OP_OK : incoming_check(plan->target, &incoming);
    if (status == OP_OK) plan->incoming = incoming;
    if (status != OP_OK && plan->selection.count == 0)
        op_refuse(op, status, status == OP_INVALID ? "a message cannot be moved to an alias" : NULL);
    /* Adding to a queue ends the references to its entries, so a queue is rotated one message at a time. */
    return status == OP_OK && !(is_rotation && plan->selection.count);
}

static bool leaves_them_out(const struct op *op)
{
    return op->kind == OP_LEASE || op->kind == OP_OPEN;
}

static void unmark_chosen(const struct selection *selection, size_t runs)
{
    /* The last goes back first, so that each is then the best of its page's shortlist. */
    for (const struct run *first = selection_runs(selection); runs-- > 0;)
        index_set_chosen(first[runs].first, first[runs].count, false);
}

static struct entry_ref next_to_choose(const struct op *op, struct queue *queue, struct entry_ref last,
                                       struct step *step)
{
    bool locks_group = last.entry && last.entry->group & GROUP_IS_ORDERED && leaves_them_out(op);
    return locks_group ? next_deliverable_after(last, step) : next_deliverable(queue, step);
}

/* Selects up to `most` messages, from the head unless it is given a walk from the tail. False if the reply's
 * size has cut that short. */
static ALWAYS_INLINE bool choose(struct execution *exec, struct plan *plan, uint32_t most,
                                 struct walk *from_tail, struct step *step)
{
    struct selection *selection = &plan->selection;
    size_t limit = exec->merged ? MERGED_BYTES_MAX : OP_REPLY_MAX, chosen_runs = 0, pages = 0;
    bool is_move = exec->op->kind == OP_MOVE, has_space = true;
    step->repeated_work = 2 * most;
    step->takes_excerpts = !from_tail;
    for (struct entry_ref ref = NO_ENTRY;; chosen_runs++) {
        ref =
            from_tail ? last_deliverable(from_tail, step) : next_to_choose(exec->op, plan->queue, ref, step);
        if (!ref.entry) break;
        if (!(has_space = selection_has_space(selection, ref.entry, limit))) break;
        if (is_move && !add_to_move(exec->op, plan, ref.entry)) break;
        uint32_t left = most - selection->count;
        uint32_t count =
            left == 1 || is_move || from_tail ? 1 : deliverable_run(ref, left, limit - selection->bytes);
        if (!selection_add(selection, ref, count, step) || count == left) break;
        pages += !ref.page->chosen;
        if (pages > PAGES_PER_DELIVERY + selection->count / PAGES_PER_DELIVERY &&
            !(exec->op->flags & OP_ALL_OR_NONE))
            break;
        index_set_chosen(ref, count, true);
        groups_count_chosen(plan->queue, ref.entry, leaves_them_out(exec->op));
    }
    step->takes_excerpts = false;
    unmark_chosen(selection, chosen_runs);
    if (chosen_runs) groups_uncount_chosen(plan->queue);
    return has_space;
}

static NOINLINE bool choose_at_tail(struct execution *exec, struct plan *plan, uint32_t most,
                                    struct step *step)
{
    struct walk from_tail = walk_from_tail(plan->queue, STATES_WAITING);
    plan->selection.backward = true;
    return choose(exec, plan, most, &from_tail, step);
}

/* Whether to give the messages chosen so far rather than wait for more. A request waits for a read, but not
 * while a long line of messages is cleared out of its way. Merged requests that are left can wait singly. */
static bool accepts_partial_result(const struct execution *exec, const struct step *step)
{
    return !(exec->op->flags & OP_ALL_OR_NONE) && step->obstacle != OBSTACLE_NO_MEMORY &&
           (exec->merged || step->obstacle >= OBSTACLE_UNREADABLE ||
            exec->work + step->work >= WORK_PER_TURN);
}

/* When room is short, it halves the selection until that fits. Each page that a lease changes may have to be
 * stored again, so a lease that reaches beyond one page is optional. */
static bool reserve_for_some(const struct op *op, struct plan *plan, struct step *step)
{
    struct selection *selection = &plan->selection;
    for (;;) {
        const struct run *runs = selection_runs(selection);
        size_t run_count = selection_run_count(selection);
        bool is_optional = op->kind == OP_LEASE && runs->first.page != runs[run_count - 1].first.page;
        if (step_reserve(step, delivery_cost(plan->model, op, selection->count, run_count),
                         is_optional ? FOR_OPTIONAL : plan->purpose))
            return true;
        if (step->obstacle != OBSTACLE_NO_ROOM || selection->count == 1) return false;
        step_forget_obstacle(step);
        selection_truncate(selection, selection->count / 2);
    }
}

static bool reserve_for_selection(const struct op *op, struct plan *plan, struct step *step)
{
    if (plan->target && plan->target != plan->queue &&
        !prepare_discards(plan->target, &plan->incoming, &plan->cost, step))
        return false;
    if (may_give_fewer(op) && plan->selection.count > 1) return reserve_for_some(op, plan, step);
    return step->has_room || step_reserve(step, plan->cost, plan->purpose);
}

/* How many messages the request may have from this queue. It refuses one that may not ask. */
static int64_t most_to_give(struct execution *exec, struct queue *queue)
{
    struct op *op = exec->op;
    int64_t most = MIN(MAX(op->count, 1), delivery_limit(queue, leaves_them_out(op)));
    if (op->kind == OP_OPEN && op->fetch.is_timed) {
        int64_t left = timed_reads_left(*exec->session, queue);
        if (left <= 0) op_refuse(op, OP_TOO_MANY_OPEN, NULL);
        most = MIN(most, left);
    } else if (op->kind == OP_OPEN) {
        op->number = prune_and_count_reads(*exec->session, queue, queue->settings->max_open_reads);
        if (op->number >= queue->settings->max_open_reads) op_refuse(op, OP_TOO_MANY_OPEN, NULL);
        most = MIN(most, queue->settings->max_open_reads - op->number);
    } else if (op->flags & OP_NOTHING_OPEN && prune_and_count_reads(*exec->session, queue, 1)) {
        op_refuse(op, OP_TOO_MANY_OPEN, NULL);
    }
    return op->status == OP_OK ? most : 0;
}

static bool select_to_give(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct selection *selection = &plan->selection;
    /* Lapsed leases count towards a cap until they have been ended. */
    if (plan->queue->settings->max_leased && queue_head_is_overdue(plan->queue))
        queue_first_ready(plan->queue, step);
    int64_t most = step_is_stopped(step) ? 0 : most_to_give(exec, plan->queue);
    if (most <= 0) return false;
    selection_begin(selection, plan->queue);
    plan->incoming = (struct incoming){0};
    bool at_tail = is_tail(plan->queue, op->fetch.end) && !queue_is_reordered(plan->queue);
    bool fits = at_tail ? choose_at_tail(exec, plan, (uint32_t)most, step)
                        : choose(exec, plan, (uint32_t)most, NULL, step);
    if (!fits && op->flags & OP_ALL_OR_NONE) {
        op_refuse(op, OP_TOO_LARGE, REPLY_TOO_LARGE);
        return false;
    }
    if (selection->count == 0) return false;
    if (step->obstacle && accepts_partial_result(exec, step)) step_forget_obstacle(step);
    if (step_is_stopped(step)) return false;
    if (exec->is_offer) { /* It reads no payload, and its results are only receipts. */
        step->reply_bytes = selection->bytes;
        selection->bytes = selection->count * sizeof(struct receipt);
        return true;
    }
    return step_limit_reply(step, selection->bytes) &&
           selection_load(selection, STATE_BIT(ENTRY_READY), 0, step) &&
           reserve_for_selection(op, plan, step);
}

/* Where messages do not go out in order of id, a peek shows those that a take would be given. */
static NOINLINE bool select_to_peek(struct execution *exec, struct plan *plan, struct step *step)
{
    struct queue *queue = plan->queue;
    struct selection *selection = &plan->selection;
    if (is_named(queue->settings->alias_for)) return false;
    if (!queue_is_reordered(queue)) {
        expire_head(queue, step);
        return !step_is_stopped(step) && select_shown(exec->op, queue, selection, step);
    }
    selection_begin(selection, queue);
    choose(exec, plan, MAX(exec->op->count, 1), NULL, step);
    return selection->count && !step_is_stopped(step) && step_limit_reply(step, selection->bytes) &&
           selection_load(selection, STATES_WAITING, 0, step);
}

static void plan_wait(struct model *model, struct execution *exec, const struct queue *queue)
{
    const struct settings *settings = queue ? queue->settings : &model->defaults;
    int64_t wait = exec->op->fetch.wait == OP_FROM_SETTINGS ? settings->wait : exec->op->fetch.wait;
    if (!exec->wait_until && wait > 0 && !exec->chained && !is_named(settings->alias_for))
        exec->wait_until = model->now + MIN(wait, INT64_MAX / 2);
}

static struct slice name_at(const struct op *op, size_t index)
{
    return index ? op->fetch.others[index - 1] : op->queue;
}

/* The index of the queue whose next message has the highest priority, and then the lowest id. If none has a
 * message to give, that of the last. */
static NOINLINE size_t most_urgent_queue(struct op *op, struct step *step)
{
    size_t best = op->fetch.other_count;
    int64_t best_priority = INT64_MIN, best_id = 0;
    for (size_t i = 0; i <= op->fetch.other_count && op->status == OP_OK && !step_is_stopped(step); i++) {
        struct queue *queue = queue_for(step->model, op, name_at(op, i), false);
        if (!queue) continue;
        queue->used_at = step->model->now;
        const struct entry *next = queue_may_deliver(queue) ? next_deliverable(queue, step).entry : NULL;
        if (!next || delivery_limit(queue, leaves_them_out(op)) <= 0 || next->priority < best_priority ||
            (next->priority == best_priority && next->id > best_id))
            continue;
        best = i;
        best_priority = next->priority;
        best_id = next->id;
    }
    return best;
}

HOT bool prepare_delivery(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (op->kind == OP_LEASE && (op->fetch.lease_ms > OP_TIME_MAX || op->fetch.lease_ms < OP_FROM_SETTINGS))
        op_refuse(op, OP_INVALID, "a lease lasts from 0 to 366 days");
    if (op->kind == OP_MOVE && !queue_name_valid(op->fetch.target)) op_refuse(op, OP_BAD_NAME, NULL);
    plan->target = NULL;
    size_t first = op->fetch.other_count && op->fetch.most_urgent ? most_urgent_queue(op, step) : 0;
    for (size_t i = first; op->status == OP_OK && !step_is_stopped(step); i++) {
        if (i > op->fetch.other_count) {
            op_refuse(op, OP_EMPTY, NULL);
            plan_wait(plan->model, exec, plan->queue);
            break;
        }
        plan->name = name_at(op, i);
        if (!(plan->queue = queue_for(plan->model, op, plan->name, false))) continue;
        plan->queue->used_at = plan->model->now;
        if (op->kind == OP_PEEK ? select_to_peek(exec, plan, step) : select_to_give(exec, plan, step))
            return selection_allocate(&plan->selection, exec);
    }
    return false;
}

static void take_run(const struct op *op, const struct plan *plan, struct run run, struct message *messages)
{
    for (size_t i = 0; i < run.count; i++) messages[i].receipt.delivery++;
    if (plan->target) {
        move_entry(run.first, plan->target, *run.first.entry, op->fetch.target_end);
        return;
    }
    plan->queue->counters.takes += run.count;
    plan->model->totals.finished += run.count;
    remove_run(run.first, run.count);
}

/* An open read is not stored, so its reply need only wait for the put to be durable. A message that has been
 * delivered, delayed, moved or held may depend on any later change. */
static bool opens_independently(const struct model *model, const struct entry *entry)
{
    bool has_past = entry_was_delivered(entry) || entry->group || entry->until || entry->history.ready_at;
    return !entry->location || (!has_past && MAX(entry->id, -entry->id) < model->durable_id);
}

static void open_entry(struct execution *exec, struct entry_ref ref, const struct message *message)
{
    struct queue *queue = ref.page->queue;
    struct model *model = queue->model;
    const struct entry *entry = ref.entry;
    int64_t timeout = queue->settings->open_read_timeout;
    if (exec->op->kind == OP_OPEN_ONE || exec->op->fetch.is_timed)
        exec->op->number = timeout = time_limit_of(message->attributes, queue->settings->lease);
    index_update(ref, ENTRY_OPEN, timeout ? model->now + timeout : 0, entry->deliveries + 1);
    session_add_read(exec, queue, entry);
}

void lease_or_open_entry(struct execution *exec, struct entry_ref ref, struct message *message)
{
    const struct op *op = exec->op;
    struct queue *queue = ref.page->queue;
    if (op->kind != OP_LEASE) exec->independent &= opens_independently(queue->model, ref.entry);
    if (!ref.entry->delivery_stamp)
        ref.entry->delivery_stamp = queue->model->now;
    else if (op->kind == OP_LEASE)
        entry_set_lease_mark(ref.entry, queue->model->lease_mark);
    queue->counters.leases++;
    if (op->kind == OP_LEASE)
        lease_entry(ref, op->fetch.lease_ms, ref.entry->deliveries + 1);
    else
        open_entry(exec, ref, message);
    message_describe(queue->model, ref.entry, message);
    if (op->kind == OP_LEASE) message->receipt.store = model_tag(queue->model) ^ entry_lease_mark(ref.entry);
}

static void give_run(struct execution *exec, const struct plan *plan, struct run run,
                     struct message *messages)
{
    plan->queue->last_wait = plan->model->now - entry_ready_at(&run.first.entry[run.count - 1]);
    run.first.page->deliveries++;
    if (run.first.entry->group || plan->queue->settings->fair)
        groups_count_delivered(plan->queue, run.first.entry);
    if (exec->op->kind == OP_TAKE || exec->op->kind == OP_MOVE) {
        take_run(exec->op, plan, run, messages);
        return;
    }
    for (struct entry_ref ref = run.first; ref.entry < run.first.entry + run.count; ref.entry++)
        lease_or_open_entry(exec, ref, messages++);
}

static COLD enum next_step apply_offer(struct op *op, const struct selection *selection)
{
    op->set_aside = (struct receipt *)(void *)selection->messages;
    for (const struct run *run = selection_runs(selection); op->found < selection->count; run++) {
        for (struct entry_ref ref = run->first; ref.entry < run->first.entry + run->count; ref.entry++) {
            op->set_aside[op->found++] =
                (struct receipt){.id = ref.entry->id, .delivery = ref.entry->deliveries};
            index_update(ref, ENTRY_OPEN, UNTIL_OFFER_ENDS, ref.entry->deliveries);
        }
    }
    selection->queue->offered += op->found;
    return FINISHED;
}

HOT enum next_step apply_delivery(struct execution *exec, const struct plan *plan)
{
    struct op *op = exec->op;
    struct queue *queue = plan->queue;
    op->queue = plan->name;
    if (exec->is_offer) return op->kind == OP_PEEK ? FINISHED : apply_offer(op, &plan->selection);
    selection_copy(&plan->selection, exec);
    if (op->kind == OP_PEEK) return FINISHED;

    exec->independent = op->kind == OP_OPEN || !queue->settings->journal;
    if (op->fetch.end != END_ANY) list_count_pops(queue, op->fetch.end, op->found);
    if (plan->target && plan->target != queue) discard_oldest(plan->target, &plan->incoming);
    const struct run *run = selection_runs(&plan->selection);
    for (uint32_t given = 0; given < op->found && !plan->model->failed; given += run++->count)
        give_run(exec, plan, *run, &op->messages[given]);
    limits_count_delivered(queue, op->found);
    if (queue->idle_group_count) groups_forget_idle(queue);
    op->position = queue->position - queue_waiting(queue) - queue->counts.count[ENTRY_DELAYED];
    if (op->kind == OP_OPEN && !op->fetch.is_timed) op->number += op->found;
    if (queue->ahead.mark && !plan->selection.backward &&
        op->messages[op->found - 1].receipt.id >= queue->ahead.mark)
        keep_reading_ahead(queue);
    schedule_sweep(queue);
    return FINISHED;
}

void model_withdraw_offer(struct model *model, const struct op *op)
{
    struct queue *queue = op->found ? queue_find(model, op->queue) : NULL;
    if (!queue) return;
    queue->offered -= MIN(op->found, queue->offered);
    queue_notify(queue);
    for (size_t i = 0; i < op->found; i++) {
        struct entry_ref ref = find_open_entry(queue, op->set_aside[i].id, op->set_aside[i].delivery);
        if (ref.entry && ref.entry->until == UNTIL_OFFER_ENDS)
            index_update(ref, ENTRY_READY, 0, ref.entry->deliveries);
    }
}
