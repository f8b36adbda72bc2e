/* flush.c: clearing a queue, or every queue: of its waiting and delayed messages, or of its expired ones. */
#include "queue/groups.h"
#include "queue/operations.h"

/* The queue that the operation names, or with OP_ALL_QUEUES the next from the cursor on. */
static struct queue *next_queue(struct model *model, struct execution *exec)
{
    if (!(exec->op->flags & OP_ALL_QUEUES))
        return exec->cursor ? NULL : queue_for(model, exec->op, exec->op->queue, false);
    for (; exec->cursor < model->slots.size; exec->cursor++) {
        struct queue *queue = model_slot(model, (size_t)exec->cursor);
        if (queue && queue_exists(queue)) return queue;
    }
    return NULL;
}

bool prepare_expire(struct execution *exec, struct plan *plan, struct step *step)
{
    for (struct queue *queue; (queue = next_queue(plan->model, exec)) && !step_pause_if_due(step, queue);
         exec->cursor++, step->work++) {
        int64_t before = queue->counters.expired;
        expire_head(queue, step);
        exec->op->number += queue->counters.expired - before;
        if (step_is_stopped(step)) break;
    }
    return false;
}

/* The states that the flush leaves alone. */
static unsigned kept_states(const struct op *op)
{
    return op->flags & OP_LEASED_TOO ? 0 : STATES_OUT;
}

static bool is_cut_through(const struct page *page, unsigned kept)
{
    return count_in(&page->counts, kept) && count_in(&page->counts, STATES_ALL & ~kept);
}

bool open_pages_to_flush(const struct op *op, struct queue *queue, struct step *step)
{
    unsigned kept = kept_states(op);
    for (size_t at = 0; at < queue->pages.size && count_in(&queue->counts, kept); at++)
        if (is_cut_through(queue_page(queue, at), kept) &&
            !index_open_page(queue_page(queue, at), kept, step))
            return false;
    return true;
}

bool prepare_flush(struct execution *exec, struct plan *plan, struct step *step)
{
    for (; (plan->queue = next_queue(plan->model, exec)); exec->cursor++)
        if (queue_waiting(plan->queue) || !(exec->op->flags & OP_IF_READY))
            return open_pages_to_flush(exec->op, plan->queue, step);
    return false;
}

/* The ids between two messages that are kept. One record drops all the messages there. */
struct gap {
    struct queue *queue;
    int64_t first_id;
    bool has_messages;
};

static void drop_gap(const struct gap *gap, int64_t last_id)
{
    if (!gap->has_messages) return;
    struct storage *storage = gap->queue->model->storage;
    storage->removed(storage, gap->queue, gap->first_id, last_id);
    index_remove_range(gap->queue, gap->first_id, last_id, NULL);
}

static void keep_ids(struct gap *gap, int64_t first_id, int64_t last_id)
{
    drop_gap(gap, first_id - 1);
    *gap = (struct gap){gap->queue, last_id + 1, false};
}

static void flush_page(struct gap *gap, struct page *page, unsigned kept)
{
    if (count_in(&page->counts, kept) == 0) {
        gap->has_messages |= count_in(&page->counts, STATES_ALL) > 0;
    } else if (!is_cut_through(page, kept)) {
        keep_ids(gap, page->first_id, page->last_id);
    } else {
        for (const struct entry *entry = page->entries + page->start; entry < page->entries + page->end;
             entry++) {
            if (STATE_BIT(entry->state) & kept)
                keep_ids(gap, entry->id, entry->id);
            else
                gap->has_messages |= entry->state != ENTRY_GONE;
        }
    }
}

enum next_step apply_flush(struct execution *exec, const struct plan *plan)
{
    struct queue *queue = plan->queue;
    int64_t before = count_in(&queue->counts, STATES_ALL);
    struct gap gap = {queue, INT64_MIN, false};
    groups_forget_held(queue);
    for (size_t at = 0; at < queue->pages.size; at++)
        flush_page(&gap, queue_page(queue, at), kept_states(exec->op));
    drop_gap(&gap, INT64_MAX);
    queue->position = 0;
    queue->counters.flushes++;
    queue_describe(queue);
    schedule_sweep(queue);
    exec->op->number += before - count_in(&queue->counts, STATES_ALL);
    exec->cursor++;
    return GOES_ON;
}
