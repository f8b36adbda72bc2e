/* stats.c: figures about queues. They come from the pages' counts, so asking changes nothing. Only dead
 * letters may need a read to be counted: see moved.h. */
#include "queue/arrive.h"
#include "queue/dead_letters.h"
#include "queue/moved.h"
#include "queue/operations.h"

/* The first messages may have been delayed or retried, and so have waited less than those behind them. */
static int64_t oldest_age(const struct queue *queue)
{
    enum { PAGES_COMPARED = 4 };
    int64_t since = queue->model->now, left = queue_waiting(queue);
    size_t at = left ? index_page_at(queue, index_lowest_id(queue, STATES_WAITING)) : 0;
    for (int compared = 0; left > 0 && compared < PAGES_COMPARED && at < queue->pages.size; at++) {
        const struct page *page = queue_page(queue, at);
        int64_t waiting = count_in(&page->counts, STATES_WAITING);
        if (waiting == 0) continue;
        since = MIN(since, page_ready_since(page));
        left -= waiting;
        compared++;
    }
    return queue->model->now - since;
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

/* The dead-letter queue that its settings give it, if any. The result may lie in `room`. */
static struct slice target_by_settings(const struct queue *queue, char room[QUEUE_NAME_MAX])
{
    const char *named = queue->settings->dead_letter_queue;
    return !is_named(named) && queue->settings->max_deliveries ? dead_letter_name(queue, room)
                                                               : slice_of(named);
}

/* False at an obstacle. */
static bool measure(struct queue *queue, struct arena *arena, struct queue_stats *stats, struct step *step)
{
    struct dead_letters dead = count_dead_letters(queue, step);
    /* The other figures are wanted most when the disk is failing. */
    if (step->obstacle == OBSTACLE_UNREADABLE) step_forget_obstacle(step);
    if (step_is_stopped(step)) return false;
    char room[QUEUE_NAME_MAX];
    struct model *model = queue->model;
    const struct settings *settings = queue->settings;
    *stats = (struct queue_stats){
        .name = arena_copy(arena, queue->name),
        .ready = queue_waiting(queue),
        .delayed = queue->counts.count[ENTRY_DELAYED],
        .leased = count_in(&queue->counts, STATES_OUT),
        .dead = dead.count,
        .waiters = queue->waiter_count,
        .ready_bytes = queue->counts.waiting_bytes,
        .bytes = queue->counts.bytes,
        .memory_items = queue_waiting(queue) - queue->cold_waiting,
        .memory_bytes = queue->counts.waiting_bytes - queue->cold_bytes,
        .oldest_age = oldest_age(queue),
        .last_wait = queue->last_wait,
        .created_at = queue->created_at - model->clock_offset,
        .configured_at = MAX(queue->configured_at, queue->created_at) - model->clock_offset,
        .position = queue->position,
        .max_items = settings->max_items,
        .rate = settings->rate,
        .schedules = (int64_t)queue->schedules.size,
        .counters = queue->counters,
        .urgent = queue->counts.urgent,
        .from_others = queue->sources.count,
        .pause_length = queue->paused_until > model->now ? queue->pause_length : 0,
        .pause_left = MAX(queue->paused_until - 1 - model->now, 0),
        .paused = queue_is_paused(queue),
        .alias = is_named(settings->alias_for),
        .full = !incoming_fits(queue, &(struct incoming){.count = 1}),
        .capped = settings->max_leased && count_in(&queue->counts, STATES_OUT) >= settings->max_leased,
        .in_settings_file = queue->in_rulebook,
        .fed_others = queue->fed_others || is_named(settings->alias_for),
        .children = children_of(queue, arena),
        .dead_letter_queue =
            arena_copy(arena, dead.holder ? dead.holder->name : target_by_settings(queue, room)),
    };
    if (!stats->name.data || !stats->children.data || !stats->dead_letter_queue.data || model->scratch.failed)
        step->obstacle = OBSTACLE_NO_MEMORY;
    model->scratch.failed = false;
    return !step->obstacle;
}

bool prepare_stats(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!(plan->queue = queue_or_refuse(step->model, op))) return false;
    if ((op->queues = arena_alloc(exec->arena, sizeof *op->queues)))
        op->found = measure(plan->queue, exec->arena, op->queues, step);
    else
        step->obstacle = OBSTACLE_NO_MEMORY;
    return false;
}

/* A listing, from try to try. */
struct scan {
    size_t slot, end; /* Queues made in later slots are left out, so `capacity` is enough. */
    size_t next_page; /* The slot of the first queue that did not fit, or 0. */
    uint32_t found, capacity;
    bool adds_up;
    int64_t queue_count, ready_queues, ready, ready_bytes;
    struct store_totals totals;
    struct queue_stats queues[];
};

static bool has_dead_letters_in(const struct queue *queue, struct slice name, struct step *step)
{
    struct queue *holders[DEAD_LETTER_HOLDERS];
    find_holders(queue, holders);
    for (size_t i = 0; i < COUNT_OF(holders); i++)
        if (holders[i] && slice_equal(holders[i]->name, name))
            return count_from_source(holders[i], queue->key, step) > 0;
    return false;
}

/* The answer means nothing at an obstacle. */
static bool is_listed(const struct queue *queue, const struct op *op, struct step *step)
{
    char room[QUEUE_NAME_MAX];
    return slice_starts_with(queue->name, op->queue) &&
           (!op->sources_of.size || slice_equal(target_by_settings(queue, room), op->sources_of) ||
            (op->flags & OP_HOLDERS_TOO && has_dead_letters_in(queue, op->sources_of, step)));
}

static struct scan *begin_scan(struct execution *exec, struct step *step)
{
    struct op *op = exec->op;
    size_t end = step->model->slots.size, first = op->cursor < 0 ? end : MIN((size_t)op->cursor, end);
    size_t capacity = op->count ? MIN(op->count, end - first) : end - first;
    if (!step_limit_reply(step, capacity * sizeof(struct queue_stats))) return NULL;
    struct scan *scan = arena_alloc(exec->arena, sizeof *scan + step->reply_bytes);
    if (scan)
        *scan = (struct scan){.slot = first,
                              .end = end,
                              .capacity = (uint32_t)capacity,
                              .adds_up = first == 0 && !(op->flags & OP_NO_TOTALS)};
    else
        op_refuse(op, OP_UNAVAILABLE, OUT_OF_MEMORY);
    return scan;
}

/* False at an obstacle, when it must be called again. */
static bool scan_queue(struct execution *exec, struct queue *queue, struct step *step)
{
    enum { WORK_TO_MEASURE = 5 };
    struct scan *scan = exec->scan;
    bool is_wanted = !scan->next_page && is_listed(queue, exec->op, step);
    if (step->obstacle == OBSTACLE_UNREADABLE) step_forget_obstacle(step);
    if (step_is_stopped(step)) return false;
    if (is_wanted && scan->found == scan->capacity) {
        scan->next_page = queue->slot;
    } else if (is_wanted) {
        if (!measure(queue, exec->arena, &scan->queues[scan->found], step)) return false;
        scan->found++;
        step->work += WORK_TO_MEASURE + queue->child_count;
    }
    scan->queue_count++;
    scan->ready_queues += queue_waiting(queue) > 0;
    scan->ready += queue_waiting(queue);
    scan->ready_bytes += queue->counts.waiting_bytes;
    return true;
}

static void end_scan(const struct model *model, struct scan *scan, struct op *op)
{
    struct store_totals *totals = &scan->totals;
    *totals = model->totals;
    if (scan->adds_up) {
        totals->queues = scan->queue_count;
        totals->ready_queues = scan->ready_queues;
        totals->ready = scan->ready;
        totals->ready_bytes = scan->ready_bytes;
    }
    size_t cached = MIN(model->cache.next - 2 * model->cache.size, model->cache.size);
    totals->memory_bytes =
        (int64_t)cached + model->open_pages.bytes + model->packed_pages.bytes + model->memory_only_bytes;
    totals->dedupe_keys = model->keys.count;
    op->queues = scan->queues;
    op->found = scan->found;
    op->totals = totals;
    op->number = (int64_t)scan->next_page;
}

bool prepare_list(struct execution *exec, struct plan *plan, struct step *step)
{
    if (!exec->scan && !(exec->scan = begin_scan(exec, step))) return false;
    struct scan *scan = exec->scan;
    step->reply_bytes = scan->capacity * sizeof(struct queue_stats);
    struct queue *last = NULL;
    for (; scan->slot < scan->end && (scan->adds_up || !scan->next_page); scan->slot++) {
        struct queue *queue = model_slot(plan->model, scan->slot);
        if (!queue) continue;
        if (step_pause_if_due(step, queue)) return false;
        if (queue_exists(queue) && !scan_queue(exec, queue, step)) return false;
        step->work++;
        last = queue;
    }
    /* Writing the reply takes longer still, and more listings may follow, so others go first. */
    if (step->work >= WORK_PER_TURN / 16 && last && !exec->chained)
        step_pause(step, last);
    else
        end_scan(plan->model, scan, exec->op);
    return false;
}
