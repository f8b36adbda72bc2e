/* timers.c: what time does: it ends delays and leases, and expires messages, dedupe keys and idle queues.
 *
 * Alarms are set on pages, not messages, so a delayed message costs no more memory than any other.
 * Something is due once `now` is past its time, so that rounding to milliseconds can never make it early. */
#include "queue/dead_letters.h"
#include "queue/expiry.h"
#include "queue/redrive_tasks.h"
#include "queue/rules.h"
#include "queue/schedules.h"

enum {
    SWEEP_DELAY_MS = 250,
    STUCK_RETRY_MS = 1000,
    ALARMS_PER_TICK = 2048,
    WORK_PER_TICK = 64,
    KEYS_PER_SWEEP = 2048
};

/* False at an obstacle. */
static bool end_timer(struct entry_ref ref, struct step *step)
{
    struct queue *queue = ref.page->queue;
    if (ref.entry->state == ENTRY_DELAYED) {
        if (step_pause_if_due(step, queue)) return false;
        step->work++;
        /* The end of a delay is not reported: a replay sees the time, and comes to the same result. */
        index_update(ref, ENTRY_READY, 0, ref.entry->deliveries);
        return true;
    }
    struct queue *target = prepare_death_if_exhausted(ref, step);
    if (step_is_stopped(step) ||
        (!target && !step_reserve_side_effect(step, queue, ENTRY_OVERHEAD + HISTORY_OVERHEAD)))
        return false;
    return_entry(ref, target, SETBACK_LAPSE, OP_FROM_SETTINGS);
    return true;
}

NOINLINE void end_due_timers(struct page *page, struct step *step)
{
    struct queue *queue = page->queue;
    int64_t now = queue->model->now, next = INT64_MAX;
    index_set_alarm(page, INT64_MAX);
    for (size_t i = page->start; i < page->end && !queue->model->failed; i++) {
        struct entry *entry = &page->entries[i];
        if (entry->state == ENTRY_GONE || !entry->until) continue;
        if (entry->until < now && !end_timer((struct entry_ref){page, entry}, step)) {
            index_mark_overdue(page);
            return;
        }
        if (entry->state != ENTRY_GONE && entry->until) next = MIN(next, entry->until);
    }
    index_set_alarm(page, next);
    queue_notify(queue);
    schedule_sweep(queue);
}

static bool has_expired(struct entry_ref ref)
{
    return entry_expiry(ref.page->queue, ref.entry) < ref.page->queue->model->now;
}

/* False at an obstacle, or if the message is to be moved and cannot be. */
static bool clear_expired(struct entry_ref ref, enum purpose purpose, struct step *step)
{
    struct queue *queue = ref.page->queue;
    if (is_named(queue->settings->move_expired_to)) {
        struct queue *target =
            prepare_divert(ref, slice_of(queue->settings->move_expired_to), purpose, NULL, step);
        if (!target) return false;
        divert_entry(ref, target, true);
    } else {
        if (!step_reserve_side_effect(step, queue, REMOVAL_BYTES)) return false;
        remove_entry(ref);
    }
    queue->counters.expired++;
    return true;
}

NOINLINE bool drop_if_expired(struct entry_ref ref, struct step *step)
{
    if (!has_expired(ref)) return false;
    if (clear_expired(ref, FOR_GROWTH, step)) return true;
    if (step_is_stopped(step)) return false;
    postpone_divert(ref, step);
    return true;
}

struct entry_ref expire_head(struct queue *queue, struct step *step)
{
    struct entry_ref head;
    while ((head = queue_first_ready(queue, step)).entry && has_expired(head) &&
           clear_expired(head, FOR_OPTIONAL, step))
        continue;
    return step_is_stopped(step) ? NO_ENTRY : head;
}

static void sweep_at(struct queue *queue, int64_t at)
{
    model_check(queue->model, heap_set(&queue->model->sweeps, &queue->sweep, at));
}

void schedule_sweep(struct queue *queue)
{
    const struct settings *settings = queue->settings;
    if (!queue->may_expire && !settings->max_age && !settings->max_queue_age && !queue->key_count) return;
    int64_t soon = queue->model->now + SWEEP_DELAY_MS;
    if (!queue->sweep.slot || queue->sweep.key > soon) sweep_at(queue, soon);
}

/* When it will have been idle for too long; INT64_MAX while it is in use. */
static int64_t idle_deadline(const struct queue *queue)
{
    bool idle = queue->kept && !queue->in_rulebook && !queue->waiter_count && !queue->schedules.size &&
                !count_in(&queue->counts, STATES_ALL);
    return idle && queue->settings->max_queue_age ? queue->used_at + queue->settings->max_queue_age
                                                  : INT64_MAX;
}

/* Returns when to look again. */
static int64_t sweep_head(struct queue *queue, struct step *step)
{
    int64_t now = queue->model->now;
    struct entry_ref head = expire_head(queue, step);
    if (step->obstacle == OBSTACLE_READ) step_start_waiting(step);
    if (step->obstacle) return step->obstacle >= OBSTACLE_UNREADABLE ? now + STUCK_RETRY_MS : now;
    int64_t next = head.entry ? entry_expiry(queue, head.entry) : INT64_MAX;
    /* An expired message is left only if its target cannot take it. */
    return next < now ? now + STUCK_RETRY_MS : next;
}

static void sweep(struct queue *queue, struct step *step)
{
    struct model *model = queue->model;
    int64_t next = INT64_MAX;
    if (queue->may_expire || queue->settings->max_age) {
        next = sweep_head(queue, step);
        if (count_in(&queue->counts, STATES_ALL) == 0 && queue->may_expire) {
            queue->may_expire = false;
            queue->described = false;
        }
    }
    dedupe_expire(queue, KEYS_PER_SWEEP);
    int64_t expiry = dedupe_next_expiry(queue);
    if (queue->key_count) next = MIN(next, expiry < model->now ? model->now : expiry + SWEEP_DELAY_MS);
    if (idle_deadline(queue) < model->now) {
        model->totals.queues_expired++;
        queue_delete(queue);
    }
    next = MIN(next, idle_deadline(queue));
    /* A message behind the head may expire, and the store watches the clock only while a tick is to come. */
    if (queue->may_expire) next = MIN(next, model->now + DAY_MS);
    if (next == INT64_MAX)
        heap_remove(&model->sweeps, &queue->sweep);
    else
        sweep_at(queue, next);
    queue_notify(queue);
}

void sweep_without_delay(struct queue *queue)
{
    if (queue->sweep.slot && queue->sweep.key == queue->model->now) sweep_at(queue, queue->model->now - 1);
}

/* Ending timers changes pages. When room is scarce that is left to deliveries, which end only those in their
 * way. A read that is under way brings a tick when it ends. */
static enum tick_result end_overdue_timers(struct model *model, bool may_read)
{
    struct step step = {.model = model};
    if (!step_try_reserve(&step, 0, FOR_OPTIONAL)) return step.obstacle ? TICK_NEEDS_ROOM : TICK_DONE;
    for (int work = 0; work < WORK_PER_TICK && model->overdue.size && !step_is_stopped(&step); work++) {
        struct page *page = CONTAINER_OF(heap_top(&model->overdue), struct page, alarm);
        step.first_page = step.last_page = NULL;
        if (index_open_page(page, STATES_TIMED, &step)) end_due_timers(page, &step);
        if (step.obstacle == OBSTACLE_UNREADABLE) index_set_alarm(page, model->now + STUCK_RETRY_MS);
    }
    if (step.obstacle == OBSTACLE_ROOM || step.obstacle == OBSTACLE_NO_ROOM) return TICK_NEEDS_ROOM;
    if (step.obstacle != OBSTACLE_READ) return model->overdue.size ? TICK_AGAIN : TICK_DONE;
    if (!may_read && !step.queue->reading) {
        step_forget_obstacle(&step);
        return TICK_AGAIN;
    }
    step_start_waiting(&step);
    if (step.obstacle == OBSTACLE_NO_MEMORY)
        index_set_alarm(CONTAINER_OF(heap_top(&model->overdue), struct page, alarm),
                        model->now + STUCK_RETRY_MS);
    return TICK_DONE;
}

enum tick_result model_tick(struct model *model, bool may_read)
{
    bool is_reloading = reload_go_on(model);
    for (int rung = 0; rung < ALARMS_PER_TICK && !model->failed && heap_least(&model->alarms) < model->now;
         rung++) {
        struct page *page = CONTAINER_OF(heap_top(&model->alarms), struct page, alarm);
        index_mark_overdue(page);
        queue_notify(page->queue);
    }
    limits_tick(model);
    enum tick_result result = model->overdue.size ? end_overdue_timers(model, may_read) : TICK_DONE;
    for (int work = 0; work < WORK_PER_TICK && !model->failed && heap_least(&model->sweeps) < model->now;
         work++) {
        if (heap_top(&model->sweeps) == &model->schedules.alarm) {
            schedules_tick(model);
            continue;
        }
        if (heap_top(&model->sweeps) == &model->redrives.alarm) {
            redrive_tasks_tick(model);
            continue;
        }
        struct queue *queue = CONTAINER_OF(heap_top(&model->sweeps), struct queue, sweep);
        struct step step = {.model = model};
        /* This room is for deleting the queue, should it have been idle for too long. */
        if (!step_reserve_side_effect(&step, queue, 0)) return TICK_NEEDS_ROOM;
        sweep(queue, &step);
    }
    return result == TICK_DONE && (is_reloading || model_next_tick(model) < model->now) ? TICK_AGAIN : result;
}
