/* limits.c: the rules that limit a queue as a whole: its pause, its cap and its rate. Also the timer that
 * wakes a queue's waiters when a limit lifts with time. */
#include "queue/groups.h"
#include "queue/rates.h"
#include "queue/rules.h"

enum { THROTTLED_GROUPS_MAX = 250000 };

static struct rate queue_rate(const struct queue *queue)
{
    return rate_of(queue->settings->rate, queue->settings->burst);
}

int64_t delivery_limit(const struct queue *queue, bool will_be_out)
{
    const struct settings *settings = queue->settings;
    int64_t most = queue_is_paused(queue) || is_named(settings->alias_for) ? 0 : INT64_MAX;
    if (settings->max_leased) {
        /* A take leaves nothing out, so it needs just one free place. */
        int64_t free_places = settings->max_leased - count_in(&queue->counts, STATES_OUT);
        if (will_be_out || free_places <= 0) most = MIN(most, free_places);
    }
    if (settings->rate)
        most = MIN(most,
                   rate_allowance(queue_rate(queue), queue->paid_until, queue->model->now) - queue->offered);
    /* Each group that waits for its rate takes memory, so at this many no other may start. */
    return queue->throttled_groups.size >= THROTTLED_GROUPS_MAX ? 0 : most;
}

void limits_wake_by(struct queue *queue, int64_t time)
{
    /* A timer is due once `now` is past its key. */
    if (!queue->limit_timer.slot || time - 1 < queue->limit_timer.key)
        model_check(queue->model, heap_set(&queue->model->limit_timers, &queue->limit_timer, time - 1));
}

/* The timer also keeps an empty queue from being freed, and its rate forgotten, until that has been paid. */
static void set_timer(struct queue *queue)
{
    /* A reload may have removed the rate, and not have come to this queue yet. */
    int64_t now = queue->model->now,
            paid_until = queue->settings->rate ? round_up_to_ms(queue->paid_until) : 0;
    int64_t next = paid_until > now ? rate_next_allowed(queue_rate(queue), queue->paid_until) : 0;
    if (paid_until > now) limits_wake_by(queue, next > now ? next : paid_until);
    if (queue->throttled_groups.size) limits_wake_by(queue, heap_least(&queue->throttled_groups));
    if (queue->paused_until > now) limits_wake_by(queue, queue->paused_until);
}

void limits_pause(struct queue *queue, int64_t length)
{
    /* The extra millisecond keeps rounding from making it short. */
    queue->paused_until = length ? queue->model->now + length + 1 : 0;
    queue->pause_length = length;
    heap_remove(&queue->model->limit_timers, &queue->limit_timer);
    set_timer(queue);
    queue_notify(queue);
}

void limits_count_delivered(struct queue *queue, int64_t count)
{
    if (!queue->settings->rate) return;
    struct model *model = queue->model;
    queue->paid_until = rate_spend(queue_rate(queue), queue->paid_until, model->now, count);
    if (queue->settings->journal) model->storage->rate_spent(model->storage, queue, 0, queue->paid_until);
    set_timer(queue);
}

void limits_reconsider(struct queue *queue)
{
    const struct settings *settings = queue->settings;
    queue->model->has_group_rates |= settings->group_rate != 0;
    queue->paid_until = rate_clamp(settings->rate, settings->burst, queue->paid_until, queue->model->now);
    groups_reconsider(queue);
    set_timer(queue);
}

void limits_tick(struct model *model)
{
    while (!model->failed && heap_least(&model->limit_timers) < model->now) {
        struct queue *queue = CONTAINER_OF(heap_top(&model->limit_timers), struct queue, limit_timer);
        heap_remove(&model->limit_timers, &queue->limit_timer);
        groups_end_throttling(queue);
        set_timer(queue);
        queue_notify(queue);
    }
}
