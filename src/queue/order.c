/* order.c: which of a queue's messages is next, and whether it may go out.
 *
 * Every kind of delivery, through every protocol, gets its messages from next_deliverable. A rule that
 * keeps some messages from being delivered is a row of `delivery_rules`. A rule that limits a queue as a
 * whole is a line in delivery_limit. */
#include "queue/rules.h"

/* A rule is shown the ready entry that is next in line. It returns false to let it pass. Otherwise it has
 * taken the entry out of the way, by dropping, moving or holding it, as a side effect of the step. It also
 * returns false if it has met an obstacle.
 *
 * Plain entries skip these rules when they are delivered in runs. So a rule must depend on a field that
 * entry_is_plain looks at, or on a setting whose row does not list FAST_RUNS. */
static bool (*const delivery_rules[])(struct entry_ref ref, struct step *step) = {
    drop_if_expired,
    dead_letter_if_exhausted,
    hold_if_group_is_locked,
};

int64_t delivery_limit(const struct queue *queue)
{
    return queue->settings->paused || is_named(queue->settings->alias_for) ? 0 : INT64_MAX;
}

bool queue_may_deliver(const struct queue *queue)
{
    return (queue->ready_pages.size || queue->unlocked.size) && delivery_limit(queue) > 0;
}

struct entry_ref queue_first_ready(struct queue *queue, struct step *step)
{
    for (;;) {
        struct entry_ref first = index_first_ready(queue, step);
        int64_t id = first.entry ? first.entry->id : INT64_MAX;
        if (step_is_stopped(step)) return NO_ENTRY;
        if (first.page && !first.entry)
            end_due_timers(first.page, step);
        else if (queue->unlocked.size && heap_least(&queue->unlocked) < id)
            groups_release_next(queue, id, step);
        else
            return first;
        if (step_is_stopped(step)) return NO_ENTRY;
    }
}

static bool skips_rules(struct entry_ref ref)
{
    return entry_is_plain(ref.entry) && ref.page->queue->settings->fast_paths & FAST_RUNS;
}

static bool passes_rules(struct entry_ref ref, struct step *step)
{
    for (size_t i = 0; i < COUNT_OF(delivery_rules); i++)
        if (delivery_rules[i](ref, step) || step_is_stopped(step)) return false;
    return true;
}

struct entry_ref next_deliverable(struct queue *queue, struct step *step)
{
    struct entry_ref ref;
    while ((ref = queue_first_ready(queue, step)).entry && !skips_rules(ref) && !passes_rules(ref, step))
        if (step_is_stopped(step)) return NO_ENTRY;
    return ref;
}

uint32_t deliverable_run(struct entry_ref first, uint32_t most, size_t most_bytes)
{
    /* A group that has been unlocked may hold a message that lies among these. */
    if (!skips_rules(first) || first.page->queue->unlocked.size) return 1;
    const struct entry *entry = first.entry + 1, *page_end = first.page->entries + first.page->end;
    const struct entry *end = first.entry + MIN(most, (size_t)(page_end - first.entry));
    for (size_t bytes = reply_size(first.entry); entry < end && first.entry->location; entry++)
        if (!entry_is_plain(entry) || !entry->location || (bytes += reply_size(entry)) > most_bytes) break;
    return (uint32_t)(entry - first.entry);
}
