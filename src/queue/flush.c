/* flush.c: clearing a queue, or every queue: of its waiting and delayed messages, or of its expired ones.
 *
 * A flush of all queues is one transaction while they are few. Otherwise it is a *long flush*, which goes
 * from queue to queue while other requests run. It still lands whole through a crash: the storage is told
 * when it begins and ends, and meanwhile each queue's description says whether it has been passed. A restart
 * that finds no end flushes the others before it serves. */
#include "queue/fifo.h"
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
    return op->flags & OP_LEASED_TOO && !(op->flags & OP_ALL_QUEUES) ? 0 : STATES_OUT;
}

bool page_is_cut_through(const struct page *page, unsigned kept)
{
    return count_in(&page->counts, kept) && count_in(&page->counts, STATES_ALL & ~kept);
}

static bool open_cut_pages(struct queue *queue, unsigned kept, struct step *step)
{
    for (size_t at = 0; at < queue->pages.size && count_in(&queue->counts, kept); at++)
        if (page_is_cut_through(queue_page(queue, at), kept) &&
            !index_open_page(queue_page(queue, at), kept, step))
            return false;
    return true;
}

bool open_pages_to_flush(const struct op *op, struct queue *queue, struct step *step)
{
    return open_cut_pages(queue, kept_states(op), step);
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
    if (!gap->queue->model->replaying) storage->removed(storage, gap->queue, gap->first_id, last_id);
    index_remove_range(gap->queue, gap->first_id, last_id, NULL);
}

static void keep_ids(struct gap *gap, int64_t first_id, int64_t last_id)
{
    drop_gap(gap, first_id - 1);
    *gap = (struct gap){gap->queue, last_id + 1, false};
}

static void flush_page(struct gap *gap, struct page *page, struct id_range ids, unsigned kept)
{
    if (count_in(&page->counts, kept) == 0) {
        gap->has_messages |= count_in(&page->counts, STATES_ALL) > 0;
    } else if (!page_is_cut_through(page, kept)) {
        keep_ids(gap, page->first_id, page->last_id);
    } else {
        for (const struct entry *entry = page->entries + page->start; entry < page->entries + page->end;
             entry++) {
            if (entry->id < ids.first_id || entry->id > ids.last_id) continue;
            if (STATE_BIT(entry->state) & kept)
                keep_ids(gap, entry->id, entry->id);
            else
                gap->has_messages |= entry->state != ENTRY_GONE;
        }
    }
}

void drop_id_range(struct queue *queue, struct id_range ids, unsigned kept)
{
    struct gap gap = {queue, ids.first_id, false};
    for (size_t at = index_page_at(queue, ids.first_id);
         at < queue->pages.size && queue_page(queue, at)->first_id <= ids.last_id; at++)
        flush_page(&gap, queue_page(queue, at), ids, kept);
    drop_gap(&gap, ids.last_id);
}

static void drop_messages(struct queue *queue, unsigned kept)
{
    groups_forget_held(queue);
    drop_id_range(queue, (struct id_range){INT64_MIN, INT64_MAX}, kept);
    queue->position = 0;
}

static void flush_queue(struct op *op, struct queue *queue)
{
    int64_t before = count_in(&queue->counts, STATES_ALL);
    drop_messages(queue, kept_states(op));
    /* As in SQS. A job that is sent again after the purge would otherwise be dropped as its own duplicate. */
    if (kept_states(op) == 0 && queue->key_count && queue_name_is_fifo(queue->name)) {
        dedupe_delete_keys(queue);
        queue->model->storage->keys_forgotten(queue->model->storage, queue);
    }
    queue->counters.flushes++;
    queue_describe(queue);
    schedule_sweep(queue);
    op->number += before - count_in(&queue->counts, STATES_ALL);
}

enum next_step apply_flush(struct execution *exec, const struct plan *plan)
{
    flush_queue(exec->op, plan->queue);
    exec->cursor++;
    return GOES_ON;
}

static bool is_still_to_flush(const struct queue *queue)
{
    return queue && queue->flush_number != queue->model->flush.number;
}

void flush_replay(struct queue *queue, struct step *step)
{
    if (is_still_to_flush(queue) && open_cut_pages(queue, STATES_OUT, step)) drop_messages(queue, STATES_OUT);
}

static void set_flush_state(struct model *model, enum flush_state state)
{
    model->flush.state = state;
    model->storage->flush_changed(model->storage);
}

/* False at an obstacle. */
static bool pass_queue(struct op *op, struct queue *queue, struct step *step)
{
    enum { WORK_TO_FLUSH = 8 };
    if (step_pause_if_due(step, queue) || !open_pages_to_flush(op, queue, step) ||
        !step_reserve(step, queue_flush_cost(queue, op), FOR_DROPPING))
        return false;
    step->work += WORK_TO_FLUSH + queue->pages.size;
    queue->flush_number = queue->model->flush.number;
    queue->described = false;
    if (queue_exists(queue)) flush_queue(op, queue);
    return !queue->model->failed;
}

/* Takes the flush that is under way to its end, or to an obstacle. It is given up at one that will not pass:
 * or a restart, however much later, would drop what had been put since. */
static bool finish_long_flush(struct op *op, struct step *step)
{
    struct model *model = step->model;
    struct long_flush *flush = &model->flush;
    for (; flush->slot < model->slots.size; flush->slot++) {
        struct queue *queue = model_slot(model, flush->slot);
        if (!is_still_to_flush(queue) || pass_queue(op, queue, step)) continue;
        if (step->obstacle >= OBSTACLE_UNREADABLE) set_flush_state(model, FLUSH_ENDED);
        return false;
    }
    flush->last_completed = flush->number;
    set_flush_state(model, FLUSH_ENDED);
    return true;
}

/* The request needs a flush that begins after it came. So it first helps
 * to finish any that is under way, and requests that come meanwhile share the next. */
static void run_long_flush(struct execution *exec, struct step *step)
{
    struct long_flush *flush = &step->model->flush;
    if (!exec->flush_number) exec->flush_number = flush->number + 1;
    while (flush->last_completed < exec->flush_number) {
        if (flush->state != FLUSH_UNDER_WAY) {
            if (!step_reserve(step, ENTRY_OVERHEAD, FOR_DROPPING)) return;
            flush->number++;
            flush->slot = 0;
            set_flush_state(step->model, FLUSH_UNDER_WAY);
        }
        if (!finish_long_flush(exec->op, step)) return;
    }
}

bool prepare_flush(struct execution *exec, struct plan *plan, struct step *step)
{
    if (exec->op->flags & OP_ALL_QUEUES && !exec->chained && model_flush_is_long(plan->model)) {
        run_long_flush(exec, step);
        return false;
    }
    for (; (plan->queue = next_queue(plan->model, exec)); exec->cursor++)
        if (queue_waiting(plan->queue) || !(exec->op->flags & OP_IF_READY))
            return open_pages_to_flush(exec->op, plan->queue, step);
    return false;
}
