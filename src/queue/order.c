/* order.c: which of a queue's messages is next, and whether it may go out.
 *
 * Every take, lease, open read and move, through every protocol, gets its messages from next_deliverable: the
 * highest priority first, and within that by id, or by turn where groups take turns. Only a Redis client can
 * ask for the other end, which is last_deliverable. A rule that keeps some messages from being delivered is a
 * row of `delivery_rules`. One that limits a queue as a whole is in limits.c. */
#include "queue/fifo.h"
#include "queue/groups.h"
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
    hold_for_group,
};

bool queue_head_is_overdue(const struct queue *queue)
{
    const struct heap_node *top = heap_top(&queue->ready_pages);
    return top && CONTAINER_OF(top, struct page, ready_node)->overdue;
}

bool queue_may_deliver(const struct queue *queue)
{
    /* Ending a lapsed lease may lift a cap. */
    return (queue->ready_pages.size || queue->open_groups.size) &&
           (delivery_limit(queue, false) > 0 || queue_head_is_overdue(queue));
}

struct entry_ref queue_first_ready(struct queue *queue, struct step *step)
{
    while (!step_is_stopped(step)) {
        struct entry_ref first = index_first_ready(queue, step);
        if (step_is_stopped(step)) break;
        if (first.page && !first.entry)
            end_due_timers(first.page, step);
        else if (!queue->open_groups.size || !groups_release_next(queue, first.entry, step))
            return first;
    }
    return NO_ENTRY;
}

static inline bool skips_rules(struct entry_ref ref)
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
    step->is_held_up = false;
    while ((ref = queue_first_ready(queue, step)).entry && !skips_rules(ref) && !passes_rules(ref, step))
        if (step_is_stopped(step) || step->is_held_up) return NO_ENTRY;
    return ref;
}

NOINLINE struct entry_ref next_deliverable_after(struct entry_ref chosen, struct step *step)
{
    struct entry_ref next = fifo_next_of_group(chosen, step);
    return next.entry && passes_rules(next, step) ? next : next_deliverable(chosen.page->queue, step);
}

NOINLINE struct entry_ref last_deliverable(struct walk *walk, struct step *step)
{
    step->is_held_up = false;
    while (walk->states && !step_is_stopped(step)) {
        struct entry_ref ref = walk_next(walk, step);
        if (!ref.entry || ref.entry->group || ref.entry->state == ENTRY_HELD)
            walk->states = 0;
        else if (skips_rules(ref) || passes_rules(ref, step))
            return ref;
        else if (step->is_held_up)
            return NO_ENTRY;
    }
    return next_deliverable(walk->queue, step);
}

uint32_t deliverable_run(struct entry_ref first, uint32_t most, size_t most_bytes)
{
    /* An open group may hold a message that lies among these, and an excerpt may have left one out. */
    if (!skips_rules(first) || first.page->queue->open_groups.size || first.page->excerpt) return 1;
    const struct entry *entry = first.entry + 1, *page_end = first.page->entries + first.page->end;
    const struct entry *end = first.entry + MIN(most, (size_t)(page_end - first.entry));
    for (size_t bytes = reply_size(first.entry); entry < end && first.entry->location; entry++)
        if (!entry_is_plain(entry) || !entry->location || (bytes += reply_size(entry)) > most_bytes) break;
    return (uint32_t)(entry - first.entry);
}
