/* stats.c: figures about queues. They come from the pages' counts, so asking reads and changes nothing. */
#include "queue/operations.h"

static int64_t oldest_age(const struct queue *queue)
{
    if (queue_waiting(queue) == 0) return 0;
    for (size_t at = index_page_at(queue, index_lowest_id(queue, STATES_WAITING)); at < queue->pages.size;
         at++) {
        const struct page *page = queue_page(queue, at);
        if (count_in(&page->counts, STATES_WAITING) == 0) continue;
        if (!page->entries) return queue->model->now - page->oldest_put_at;
        const struct entry *entry = page->entries + page->start;
        while (!(STATE_BIT(entry->state) & STATES_WAITING)) entry++;
        return queue->model->now - entry->put_at;
    }
    return 0;
}

static struct slice children_of(const struct queue *queue, struct arena *arena)
{
    struct buffer *names = &queue->model->scratch;
    names->size = 0;
    buffer_add(names, slice_of(queue->settings->alias_for));
    const struct queue *child;
    TAILQ_FOREACH (child, &queue->children, sibling) {
        if (names->size) buffer_add_char(names, ',');
        buffer_add(names, child->name);
    }
    return arena_copy(arena, buffer_slice(names));
}

static void measure(const struct queue *queue, struct arena *arena, struct queue_stats *stats)
{
    struct model *model = queue->model;
    const struct settings *settings = queue->settings;
    *stats = (struct queue_stats){
        .name = arena_copy(arena, queue->name),
        .ready = queue_waiting(queue),
        .delayed = queue->counts.count[ENTRY_DELAYED],
        .leased = count_in(&queue->counts, STATES_OUT),
        .waiters = queue->waiter_count,
        .ready_bytes = queue->counts.waiting_bytes,
        .bytes = queue->counts.bytes,
        .memory_items = queue_waiting(queue) - queue->cold_waiting,
        .memory_bytes = queue->counts.waiting_bytes - queue->cold_bytes,
        .oldest_age = MAX(oldest_age(queue), 0),
        .last_wait = queue->last_wait,
        .created_at = queue->created_at - model->clock_offset,
        .configured_at = MAX(queue->configured_at, queue->created_at) - model->clock_offset,
        .position = queue->position,
        .max_items = settings->max_items,
        .counters = queue->counters,
        .paused = settings->paused,
        .alias = is_named(settings->alias_for),
        .fed_others = queue->fed_others || is_named(settings->alias_for),
        .children = children_of(queue, arena),
        .dead_letter_queue = arena_copy(arena, slice_of(settings->dead_letter_queue)),
    };
    model_check(model, stats->name.data && stats->children.data && stats->dead_letter_queue.data &&
                           !model->scratch.failed);
}

bool prepare_count(struct execution *exec, struct plan *plan, struct step *step)
{
    plan->queue = queue_for(step->model, exec->op, exec->op->queue, false);
    if (plan->queue) exec->op->number = queue_waiting(plan->queue);
    return false;
}

bool prepare_stats(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!(plan->queue = queue_for(step->model, op, op->queue, false))) {
        if (op->status == OP_OK) op_refuse(op, OP_NO_QUEUE, NULL);
    } else if ((op->queues = model_need(step->model, arena_alloc(exec->arena, sizeof *op->queues)))) {
        measure(plan->queue, exec->arena, op->queues);
        op->found = 1;
    }
    return false;
}

static bool is_listed(const struct queue *queue, struct slice prefix)
{
    return queue && queue_exists(queue) && slice_starts_with(queue->name, prefix);
}

/* A walk over every queue, which a scan does only on its first step. */
static void add_up(const struct model *model, struct store_totals *totals)
{
    for (size_t slot = 0; slot < model->slots.size; slot++) {
        const struct queue *queue = model_slot(model, slot);
        if (!is_listed(queue, (struct slice){0})) continue;
        totals->queues++;
        totals->ready += queue_waiting(queue);
        totals->ready_bytes += queue->counts.waiting_bytes;
    }
}

bool prepare_list(struct execution *exec, struct plan *plan, struct step *step)
{
    struct model *model = plan->model;
    struct op *op = exec->op;
    size_t first = op->cursor < 0 ? SIZE_MAX : (size_t)op->cursor, end = first, count = 0;
    for (; end < model->slots.size && (!op->count || count < op->count); end++)
        count += is_listed(model_slot(model, end), op->queue);
    if (!step_limit_reply(step, count * sizeof(struct queue_stats))) return false;
    struct queue_stats *queues = arena_alloc(exec->arena, count * sizeof *queues);
    struct store_totals *totals = arena_alloc(exec->arena, sizeof *totals);
    if (!queues || !totals) {
        op_refuse(op, OP_UNAVAILABLE, OUT_OF_MEMORY);
        return false;
    }
    for (size_t slot = first; slot < end; slot++)
        if (is_listed(model_slot(model, slot), op->queue))
            measure(model_slot(model, slot), exec->arena, &queues[op->found++]);
    *totals = model->totals;
    if (first == 0) add_up(model, totals);
    size_t cached = MIN(model->cache.next - 2 * model->cache.size, model->cache.size);
    totals->memory_bytes =
        (int64_t)cached + model->open_pages.bytes + model->packed_pages.bytes + model->memory_only_bytes;
    totals->dedupe_keys = model->keys.count;
    op->queues = queues;
    op->totals = totals;
    op->number = end < model->slots.size ? (int64_t)end : 0;
    return false;
}
