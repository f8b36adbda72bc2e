#include "queue/fifo.h"

#include "queue/rules.h"

/* Nearly empty pages would otherwise make the look ahead open one for each message. */
enum { LOOK_AHEAD_PAGES = 32 };

static bool waits_in_line_with(const struct entry *entry, const struct entry *chosen)
{
    return entry->group == chosen->group && entry_is_waiting(entry) && !entry->chosen &&
           entry->priority == chosen->priority;
}

struct entry_ref fifo_next_of_group(struct entry_ref chosen, struct step *step)
{
    struct queue *queue = chosen.page->queue;
    if (!queue_name_is_fifo(queue->name)) return NO_ENTRY;
    const struct entry last = *chosen.entry; /* Opening its page may move it. */
    size_t at = index_page_at(queue, last.id), end = MIN(at + LOOK_AHEAD_PAGES, queue->pages.size);
    for (int left = FIFO_LOOK_AHEAD; at < end && left; at++) {
        struct page *page = queue_page(queue, at);
        if (count_in(&page->counts, STATES_ALL) == 0) continue;
        if (!index_open_page(page, STATES_WAITING, step)) break;
        if (page->overdue) end_due_timers(page, step);
        if (step_is_stopped(step)) break;
        struct entry *entry = page->entries + page_search(page, last.id + 1);
        for (; entry < page->entries + page->end && left; left -= entry++->state != ENTRY_GONE) {
            if (!waits_in_line_with(entry, &last)) continue;
            struct entry_ref next = {page, entry};
            if (entry->state == ENTRY_HELD) index_update(next, ENTRY_READY, 0, entry->deliveries);
            return next;
        }
    }
    return NO_ENTRY;
}

/* One that waits longer than the queue's delay was given a delay of its own, and one that has been delivered
 * waits to be retried. */
static bool waits_out_queue_delay(const struct queue *queue, const struct entry *entry)
{
    return entry->group & GROUP_IS_ORDERED && !entry_was_delivered(entry) &&
           entry->until - entry->put_at <= queue->settings->delay;
}

bool fifo_shorten_delays(struct execution *exec, struct queue *queue, int64_t delay, struct step *step)
{
    if (delay >= queue->settings->delay || !queue_name_is_fifo(queue->name)) return true;
    struct walk walk = {.queue = queue,
                        .states = STATE_BIT(ENTRY_DELAYED),
                        .from = exec->cursor ? exec->cursor + 1 : INT64_MIN};
    for (struct entry_ref ref; (ref = walk_next_paced(&walk, step)).entry;) {
        int64_t until = ref.entry->put_at + delay;
        if (until < ref.entry->until && waits_out_queue_delay(queue, ref.entry)) {
            if (!step_reserve_side_effect(step, queue, ENTRY_OVERHEAD)) break;
            bool is_due = delay == 0 || until < queue->model->now;
            history_set_ready_at(index_edit_history(ref), MAX(until, queue->model->now));
            update_entry(ref, is_due ? ENTRY_READY : ENTRY_DELAYED, is_due ? 0 : until, 0);
            queue_notify(queue);
        }
        exec->cursor = ref.entry->id;
    }
    return !step_is_stopped(step);
}
