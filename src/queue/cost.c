/* cost.c: how much an operation may add to the storage, and what for, so that room can be reserved before it
 * starts. Its side effects, such as expiring the messages in its way, have no useful bound, and reserve their
 * own room one at a time. */
#include "queue/operations.h"
#include "queue/redrive_tasks.h"
#include "queue/schedules.h"

enum {
    MOVE_BYTES = 2 * ENTRY_OVERHEAD,
    FEW = 64, /* Not worth looking up whether the queue has that many. */
};

static size_t put_cost(struct model *model, const struct op *op)
{
    size_t cost = op->queue.size + ((size_t)op->count + 1) * ENTRY_OVERHEAD;
    const struct queue *queue = model->has_fanout ? queue_find(model, op->queue) : NULL;
    if (queue)
        cost += (cost + QUEUE_NAME_MAX) *
                (queue->child_count + (slice_of(queue->settings->alias_for).size + 1) / 2);
    for (const struct draft *draft = op->put.drafts; draft < op->put.drafts + op->count; draft++) {
        const struct draft_options *options = draft->options;
        cost += draft->body.size;
        if (options)
            cost += options->group.size + options->dedupe_key.size + options->attributes.size +
                    options->failures.size + ENTRY_OVERHEAD + (options->dedupe_key.size ? ENTRY_OVERHEAD : 0);
    }
    return cost;
}

static size_t messages_in(struct model *model, struct slice name)
{
    const struct queue *queue = queue_find(model, name);
    return queue ? (size_t)count_in(&queue->counts, STATES_ALL) : 0;
}

/* Any that a chain puts there first have been paid for by their put. */
static size_t most_delivered(struct model *model, const struct op *op)
{
    if (op->count <= FEW) return MAX(op->count, 1);
    size_t most = messages_in(model, op->queue);
    for (size_t i = 0; i < op->fetch.other_count; i++)
        most = MAX(most, messages_in(model, op->fetch.others[i]));
    return MIN(op->count, most);
}

static size_t rates_cost(const struct model *model, size_t count)
{
    return model->has_group_rates ? RATE_BYTES * count : 0;
}

static size_t moves_cost(struct model *model, const struct op *op)
{
    size_t count = most_delivered(model, op);
    size_t cost = rates_cost(model, count) + count * (MOVE_BYTES + op->queue.size + op->fetch.target.size);
    /* Payloads that were kept in memory only may now have to be stored. */
    const struct queue *queue = model->memory_only_bytes ? queue_find(model, op->queue) : NULL;
    return cost + (queue ? MIN((size_t)model->memory_only_bytes, count * queue->largest_in_memory) : 0);
}

static size_t most_closed(struct model *model, const struct op *op)
{
    if (op->count <= FEW) return op->count;
    const struct queue *queue = queue_find(model, op->queue);
    return queue ? (size_t)MIN(op->count, queue->counts.count[ENTRY_OPEN]) : 0;
}

static size_t remove_equal_cost(struct model *model, const struct op *op)
{
    size_t most = most_matches(op);
    return REMOVAL_BYTES * (most <= FEW ? most : MIN(MIN(most, OP_COUNT_MAX), messages_in(model, op->queue)));
}

/* A flush drops the ranges between the messages that are out. */
size_t queue_flush_cost(const struct queue *queue, const struct op *op)
{
    if (!queue) return 0;
    int64_t out = op->flags & OP_LEASED_TOO ? 0 : count_in(&queue->counts, STATES_OUT);
    int64_t dropped = count_in(&queue->counts, STATES_ALL) - out;
    return queue->name.size + ENTRY_OVERHEAD + RANGE_BYTES * (size_t)MIN(out, dropped);
}

static size_t flush_cost(struct model *model, const struct op *op)
{
    if (!(op->flags & OP_ALL_QUEUES)) return queue_flush_cost(queue_find(model, op->queue), op);
    size_t cost = 0;
    for (size_t slot = 0; slot < model->slots.size; slot++)
        cost += queue_flush_cost(model_slot(model, slot), op);
    return cost;
}

/* The whole configuration is stored again. */
static size_t configure_cost(struct model *model, const struct op *op)
{
    const struct queue *queue = op->count ? queue_find(model, op->queue) : NULL;
    size_t cost = queue ? queue->configuration.size : 0;
    for (size_t i = 0; i < op->count; i++)
        cost += ENTRY_OVERHEAD + op->pairs[i].name.size + op->pairs[i].value.size;
    return MIN(cost, CONFIGURATION_MAX);
}

static size_t schedule_cost(const struct op *op)
{
    return SCHEDULE_OVERHEAD + MIN(2 * op->schedule.name.size + op->schedule.definition.size,
                                   2 * QUEUE_NAME_MAX + SCHEDULE_SIZE_MAX);
}

static size_t least_cost(const struct op *op)
{
    return op->queue.size + ENTRY_OVERHEAD;
}

size_t delivery_cost(const struct model *model, const struct op *op, size_t count, size_t runs)
{
    return least_cost(op) + rates_cost(model, count) +
           (op->kind == OP_LEASE ? ENTRY_OVERHEAD * count : MIN(REMOVAL_BYTES * count, RANGE_BYTES * runs));
}

size_t model_cost(struct model *model, const struct op *op)
{
    size_t least = least_cost(op);
    switch (op->kind) {
    case OP_PUT: return put_cost(model, op);
    case OP_TAKE:
    case OP_LEASE: return delivery_cost(model, op, most_delivered(model, op), OP_COUNT_MAX);
    case OP_MOVE: return least + moves_cost(model, op);
    case OP_OPEN: return least + (model->has_group_rates ? rates_cost(model, most_delivered(model, op)) : 0);
    case OP_CLOSE: return least + REMOVAL_BYTES * most_closed(model, op);
    case OP_ABORT: return least + ENTRY_OVERHEAD * most_closed(model, op);
    case OP_CONFIGURE: return least + configure_cost(model, op);
    case OP_TRIM: return least + (size_t)2 * RANGE_BYTES + trim_cost(queue_find(model, op->queue), op);
    case OP_REMOVE_EQUAL: return least + remove_equal_cost(model, op);
    case OP_FLUSH: /* A long one finds room for each queue as it comes to it. */
        return op->flags & OP_ALL_QUEUES && model_flush_is_long(model) ? 0 : least + flush_cost(model, op);
    case OP_CLOSE_ONE: return least + QUEUE_NAME_MAX; /* It may lie in another queue. */
    case OP_ABORT_ONE:
    case OP_MAKE_READY: /* For each step. */
    case OP_RESCHEDULE: return least + ENTRY_OVERHEAD;
    case OP_SET_GROUP: return least + ENTRY_OVERHEAD + MIN(op->group.name.size, MESSAGE_KEY_MAX);
    case OP_FLUSH_GROUP: return least + (size_t)REMOVAL_BYTES * PAGE_ENTRIES; /* For each step. */
    case OP_MODE: return op->mode == MODE_UNCHANGED ? 0 : least;
    case OP_SET_SCHEDULE:
    case OP_DELETE_SCHEDULE: return least + schedule_cost(op);
    case OP_START_REDRIVE:
        return least + REDRIVE_OVERHEAD + 3 * (size_t)QUEUE_NAME_MAX +
               MIN(op->redrive.scope.size, REDRIVE_SCOPE_MAX);
    case OP_CANCEL_REDRIVE: return least + REDRIVE_PROGRESS_BYTES;
    case OP_LIST_REDRIVES:
    case OP_GET_SCHEDULE:
    case OP_LIST_SCHEDULES:
    case OP_BROWSE:
    case OP_GET_MESSAGE:
    case OP_SEARCH:
    case OP_RANGE:
    case OP_FIND_EQUAL:
    case OP_COUNT:
    case OP_STATS:
    case OP_LIST:
    case OP_LIST_GROUPS:
    case OP_LOCATE:
    case OP_EXTEND_ONE:
    case OP_PEEK_DELAYED:
    case OP_PEEK_DEAD:
    case OP_PAUSE:
    case OP_END_SESSION: return 0; /* The last cannot be refused. */
    default: return least;
    }
}

bool model_chain_is_long(const struct model *model, const struct op *first, const struct op *end)
{
    size_t all = model_queue_count(model), visits = 0;
    for (const struct op *op = first; op < end; op++) {
        if (op->kind == OP_LIST)
            visits += op->count && !op->queue.size && op->flags & OP_NO_TOTALS ? MIN(op->count, all) : all;
        else if (op->flags & OP_ALL_QUEUES)
            visits += model_flush_is_long(model) ? QUEUES_AT_ONCE + 1 : all;
    }
    return visits > QUEUES_AT_ONCE;
}

/* Whether a lease or a move changes a page that is stored, and may leave it unemptied. A consumer that
 * confirms what it leases stays on the first page, and empties it. */
static bool grows_index(const struct queue *queue, const struct op *op)
{
    if (!queue || !queue->ready_pages.size) return false;
    const struct page *head = CONTAINER_OF(heap_top(&queue->ready_pages), struct page, ready_node);
    return page_is_stored(head) && (op->kind == OP_MOVE || head != queue_page(queue, 0));
}

enum purpose model_purpose(struct model *model, const struct op *op)
{
    switch (op->kind) {
    case OP_SET_SCHEDULE:
    case OP_PUT: return FOR_PUT;
    case OP_START_REDRIVE: return FOR_OPTIONAL;
    case OP_MAKE_READY:
    case OP_RESCHEDULE: return FOR_GROWTH;
    case OP_LEASE:
    case OP_MOVE: return grows_index(queue_find(model, op->queue), op) ? FOR_GROWTH : FOR_CHANGE;
    case OP_FLUSH:
    case OP_DELETE_SCHEDULE:
    case OP_CANCEL_REDRIVE:
    case OP_DELETE: return FOR_DROPPING;
    default: return FOR_CHANGE;
    }
}
