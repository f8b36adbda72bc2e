/* deliver.c: handing out the messages at the head of a queue: take, lease, open, peek and move. */
#include "queue/rules.h"

struct spot queue_head(struct queue *queue)
{
    struct spot head;
    while ((head = index_front(queue)).page && !head.entry) {
        wake_page(head.page);
        if (is_hindered(queue->model)) return (struct spot){0};
    }
    return head;
}

/* Clears the way: whatever has expired, run out of deliveries or must wait for its group leaves the head. */
static struct spot next_to_give(struct queue *queue)
{
    struct spot head;
    while (!queue->model->failed && (head = expire_head(queue)).entry) {
        /* One that was diverted here gets a delivery first, so that two queues cannot bounce it for ever. */
        if (!head.entry->deliveries || head.entry->source || !retire_entry(head)) {
            enum group_verdict verdict = head.entry->group ? group_admit(head) : GROUP_FREE;
            if (verdict == GROUP_FREE) return head;
            if (verdict == GROUP_AT_LIMIT) break;
        }
        if (must_pause(queue)) break;
    }
    return (struct spot){0};
}

static int64_t lease_length(const struct op *op, const struct queue *queue)
{
    return op->fetch.lease_ms == OP_FROM_SETTINGS ? queue->settings->lease : op->fetch.lease_ms;
}

/* `count` is the length of a run, which only a take hands over as one. */
static void hand_over(struct request *request, struct spot spot, struct message *message, size_t count,
                      struct queue *target)
{
    struct op *op = request->op;
    struct queue *queue = spot.page->queue;
    struct model *model = queue->model;
    struct entry *entry = spot.entry;
    if (request->reserves) {
        for (size_t i = 0; i < count; i++, spot.entry++)
            index_update(spot, ENTRY_OPEN, 0, spot.entry->deliveries);
        return;
    }
    queue->last_wait = model->now - entry[count - 1].put_at;
    if (op->kind == OP_TAKE || op->kind == OP_MOVE) {
        for (size_t i = 0; i < count; i++) message[i].receipt.delivery++;
        queue->counters.takes += (int64_t)count;
        if (target)
            move_entry(spot, target, *entry, op->fetch.target_end);
        else
            remove_run(spot, count);
        return;
    }
    if (!entry->first_delivered_at) entry->first_delivered_at = model->now;
    queue->counters.leases++;
    if (op->kind == OP_LEASE) {
        int64_t length = lease_length(op, queue);
        update_entry(spot, ENTRY_LEASED, model->now + (length ? length : -1), entry->deliveries + 1);
    } else {
        /* An open read is not stored, so it need only wait for the put. Anything with a history waits for
         * all. */
        if (entry->deliveries || entry->group || entry->until ||
            MAX(entry->id, -entry->id) >= model->durable_id)
            request->independent &= !entry->location;
        int64_t timeout = queue->settings->open_read_timeout;
        index_update(spot, ENTRY_OPEN, timeout ? model->now + timeout : 0, entry->deliveries + 1);
        session_hold(request, queue, entry);
    }
    message_describe(model, entry, message);
    if (op->kind == OP_LEASE) message->receipt.store = model_tag(model);
}

void model_unreserve(struct model *model, const struct op *op)
{
    struct queue *queue = op->found ? queue_find(model, op->queue) : NULL;
    model_begin(model, false);
    for (size_t i = 0; queue && i < op->found; i++) {
        struct spot spot = index_find_now(queue, op->messages[i].receipt.id);
        if (!spot.entry || spot.entry->state != ENTRY_OPEN ||
            spot.entry->deliveries != op->messages[i].receipt.delivery)
            continue;
        index_update(spot, ENTRY_READY, 0, spot.entry->deliveries);
        queue_stir(queue);
    }
}

static struct queue *find_move_target(struct request *request, struct spot head)
{
    struct op *op = request->op;
    struct queue *queue = head.page->queue, *target = queue_for(queue->model, op, op->fetch.target, true);
    enum op_status status = target && target != queue ? move_check(target, head.entry) : OP_OK;
    if (status == OP_OK) return target;
    if (op->found == 0)
        op_refuse(op, status, status == OP_INVALID ? "a message cannot be moved to an alias" : NULL);
    return NULL;
}

/* How many messages the request may have from this queue, once they are all at hand. */
static uint32_t allowance(struct request *request, struct spot head)
{
    struct op *op = request->op;
    struct queue *queue = head.page->queue;
    int64_t count = MAX(op->count, 1);
    if (op->kind == OP_OPEN) count = MIN(count, queue->settings->max_open_reads - op->number);
    if (count == 1 || request->merged)
        return payload_reach(head, STATE_BIT(ENTRY_READY), count) ? (uint32_t)count : 0;
    bool cut = false;
    struct walk walk = {.queue = queue, .states = STATE_BIT(ENTRY_READY), .from = head.entry->id};
    uint32_t fitting = payloads_reach(walk, count, &cut);
    if (cut && op->flags & OP_ALL_OR_NONE) {
        op_refuse(op, OP_TOO_LARGE, REPLY_TOO_LARGE);
        return 0;
    }
    /* Freeing a group, or an overdue page, can bring forward entries that the walk did not count. */
    int64_t possible = tally_count(&queue->tally, STATES_ALL);
    return fitting && !cut ? (uint32_t)MIN(MIN(count, possible), fitting + (int64_t)PAGE_ENTRIES) : fitting;
}

/* How many to give next, from the head on; 0 when the reply is complete. */
static size_t next_run(const struct request *request, struct spot head, size_t most, size_t bytes)
{
    const struct op *op = request->op;
    size_t limit = request->merged ? MERGED_BYTES_MAX : OP_REPLY_MAX;
    if (op->found && bytes + entry_payload_size(head.entry) > limit) return 0;
    bool in_runs = op->kind == OP_TAKE && most > 1 && !head.page->queue->settings->max_age;
    size_t run = in_runs ? plain_run_at(head, most, limit - bytes) : 0;
    if (run) return run;
    /* Merged requests have asked for no payload but the first. The rest run by themselves, and so wait for
     * theirs. */
    return !request->merged || !op->found || payload_is_at_hand(head);
}

static bool read_run(struct request *request, struct spot spot, struct message *messages, size_t count,
                     size_t *bytes)
{
    for (size_t i = 0; i < count; i++, spot.entry++) {
        if (!message_read(spot, request->arena, &messages[i])) return false;
        *bytes += entry_payload_size(spot.entry);
    }
    return true;
}

/* Each page that a lease changes must be stored again, which a full disk grants a page at a time. */
static bool must_stop_short(struct model *model, const struct op *op, bool on_further_page)
{
    if (!model->divisible) return false;
    if (op->kind == OP_LEASE && on_further_page && model->totals.disk_full &&
        (op->found >= PAGE_ENTRIES || model->backing->is_full(model->backing)))
        return true;
    return model->backing->is_crowded(model->backing);
}

static void give_from(struct request *request, struct queue *queue)
{
    struct op *op = request->op;
    struct model *model = queue->model;
    struct spot head = next_to_give(queue);
    uint32_t allowed = head.entry ? allowance(request, head) : 0;
    struct message *messages = allowed ? arena_alloc(request->arena, allowed * sizeof *messages) : NULL;
    if (!allowed || !model_need(model, messages)) return;

    /* If a long run of messages must be cleared away to reach the next, it makes do with those that it has.
     * Merged requests stop at a cold page too, as those that are left can wait for it. */
    model->patient &= request->merged;
    model->divisible &= !(op->flags & OP_ALL_OR_NONE);
    model->pages_opened = 0;
    const struct page *first_page = head.page;
    for (size_t bytes = 0, run; head.entry && (run = next_run(request, head, allowed - op->found, bytes));
         head = next_to_give(queue)) {
        if (op->found && must_stop_short(model, op, head.page != first_page)) break;
        struct queue *target = op->kind == OP_MOVE ? find_move_target(request, head) : NULL;
        if (op->kind == OP_MOVE && !target) break;
        if (!read_run(request, head, &messages[op->found], run, &bytes)) {
            if (is_hindered(model)) break;
            continue;
        }
        hand_over(request, head, &messages[op->found], run, target);
        op->found += (uint32_t)run;
        if (op->found == allowed) break;
    }
    if (op->found == 0) return;
    op->messages = messages;
    op->position = queue->position - queue_waiting(queue) - queue->tally.count[ENTRY_DELAYED];
    if (op->kind == OP_OPEN) op->number += op->found;
    if (queue->ahead.mark && messages[op->found - 1].receipt.id >= queue->ahead.mark)
        keep_reading_ahead(queue);
    schedule_sweep(queue);
}

static bool may_fetch(struct request *request, struct queue *queue)
{
    struct op *op = request->op;
    /* With one message the two ends are the same. */
    if (op->fetch.end != END_ANY && queue->consuming_end != END_ANY &&
        op->fetch.end != queue->consuming_end && queue_waiting(queue) > 1) {
        op_refuse(op, OP_WRONG_END, NULL);
    } else if (op->kind == OP_OPEN) {
        op->number = session_open_count(*request->session, queue, queue->settings->max_open_reads);
        if (op->number >= queue->settings->max_open_reads) op_refuse(op, OP_TOO_MANY_OPEN, NULL);
    } else if (op->flags & OP_NOTHING_OPEN && session_open_count(*request->session, queue, 1)) {
        op_refuse(op, OP_TOO_MANY_OPEN, NULL);
    }
    return op->status == OP_OK && !queue->settings->paused && !is_named(queue->settings->alias_for);
}

static void fetch_from(struct request *request, struct queue *queue)
{
    struct op *op = request->op;
    queue->used_at = queue->model->now;
    if (op->kind == OP_PEEK) {
        if (is_named(queue->settings->alias_for)) return;
        expire_head(queue);
        struct walk walk = {.queue = queue, .states = STATES_WAITING, .from = INT64_MIN};
        if (!is_hindered(queue->model)) collect_messages(request, walk, MAX(op->count, 1), false);
    } else if (may_fetch(request, queue)) {
        request->independent = op->kind == OP_OPEN || !queue->settings->journal;
        give_from(request, queue);
        request->independent &= op->found > 0;
    }
}

static void plan_wait(struct model *model, struct request *request, const struct queue *queue)
{
    const struct settings *settings = queue ? queue->settings : &model->defaults;
    int64_t wait = request->op->fetch.wait == OP_FROM_SETTINGS ? settings->wait : request->op->fetch.wait;
    if (!request->wait_until && wait > 0 && !request->chained && !is_named(settings->alias_for))
        request->wait_until = model->now + MIN(wait, INT64_MAX / 2);
}

void run_delivery(struct model *model, struct request *request)
{
    struct op *op = request->op;
    if (op->kind == OP_LEASE && (op->fetch.lease_ms > OP_TIME_MAX || op->fetch.lease_ms < OP_FROM_SETTINGS))
        op_refuse(op, OP_INVALID, "a lease lasts from 0 to 366 days");
    if (op->kind == OP_MOVE && !queue_name_valid(op->fetch.target)) op_refuse(op, OP_BAD_NAME, NULL);
    struct queue *queue = NULL;
    for (size_t i = 0; i <= op->fetch.other_count && op->status == OP_OK && !is_hindered(model); i++) {
        struct slice name = i ? op->fetch.others[i - 1] : op->queue;
        if (!(queue = queue_for(model, op, name, false))) continue;
        fetch_from(request, queue);
        if (op->found == 0) continue;
        op->queue = name;
        return;
    }
    if (op->status != OP_OK || is_hindered(model)) return;
    op_refuse(op, OP_EMPTY, NULL);
    plan_wait(model, request, queue);
}
