/* revive.c: a queue's dead and delayed messages: showing the first in line, and making them ready. */
#include "queue/by_first_id.h"
#include "queue/dead_letters.h"
#include "queue/moved.h"
#include "queue/restore.h"

enum { WORK_PER_REVIVAL = 16 };

/* The holder's next waiting message from that source. `cursor` keeps the place, from 0. */
static struct entry_ref next_from_source(struct queue *holder, uint64_t source, int64_t *cursor,
                                         struct step *step)
{
    for (size_t at = *cursor ? index_page_at(holder, *cursor) : 0; at < holder->pages.size; at++) {
        struct page *page = queue_page(holder, at);
        if (step_pause_if_due(step, holder)) break;
        if (page_may_have_source(page, source) && count_in(&page->counts, STATES_WAITING)) {
            if (!index_open_page(page, STATES_WAITING, step)) break;
            for (size_t i = *cursor ? page_search(page, *cursor) : page->start; i < page->end; i++) {
                struct entry *entry = &page->entries[i];
                if (entry->source != source || !entry_is_waiting(entry)) continue;
                *cursor = entry->id;
                return (struct entry_ref){page, entry};
            }
            step->work += PAGE_ENTRIES;
        }
        step->work += at % PAGES_PER_WORK == 0;
        *cursor = page->last_id == -1 ? 1 : page->last_id + 1;
    }
    return NO_ENTRY;
}

/* The one that has lain dead the longest. `holders_done` and `cursor` keep the place. */
static struct entry_ref next_dead(struct execution *exec, struct queue *queue, struct step *step)
{
    struct queue *holders[DEAD_LETTER_HOLDERS];
    find_holders(queue, holders);
    for (; exec->holders_done < COUNT_OF(holders); exec->holders_done++, exec->cursor = 0) {
        struct queue *holder = holders[exec->holders_done];
        struct entry_ref ref = holder && count_from_source(holder, queue->key, step)
                                   ? next_from_source(holder, queue->key, &exec->cursor, step)
                                   : NO_ENTRY;
        if (ref.entry || step_is_stopped(step)) return ref;
    }
    return NO_ENTRY;
}

/* No delay in the page ends sooner than this. Its alarm alone may be far too early: it may be that of a
 * lease, or of an entry that has gone. */
static int64_t earliest_end(const struct page *page)
{
    if (!page->counts.count[ENTRY_DELAYED]) return INT64_MAX;
    return page->overdue ? page->delay_floor : MAX(page->delay_floor, page->alarm.key);
}

/* For an open page that has a delayed entry. */
static struct entry *soonest_in(struct page *page)
{
    struct entry *soonest = NULL;
    for (struct entry *entry = page->entries + page->start; entry < page->entries + page->end; entry++)
        if (entry->state == ENTRY_DELAYED && (!soonest || entry->until < soonest->until)) soonest = entry;
    return soonest;
}

static struct page *page_with_earliest_end(const struct queue *queue)
{
    struct page *first = queue_page(queue, 0);
    for (size_t at = 1; at < queue->pages.size; at++)
        if (earliest_end(queue_page(queue, at)) < earliest_end(first)) first = queue_page(queue, at);
    return first;
}

/* The delayed message that is due first. It searches the page that could have the earliest, until one has.
 * Each page that has not gets a higher floor, so a try after a pause does not open it again. */
static struct entry_ref soonest_delayed(struct queue *queue, struct step *step)
{
    while (queue->counts.count[ENTRY_DELAYED] && !step_pause_if_due(step, queue)) {
        struct page *page = page_with_earliest_end(queue);
        if (!index_open_page(page, 0, step)) break;
        struct entry *soonest = soonest_in(page);
        if (soonest->until <= earliest_end(page)) return (struct entry_ref){page, soonest};
        page->delay_floor = soonest->until;
        step->work += PAGE_ENTRIES + queue->pages.size / PAGES_PER_WORK;
    }
    return NO_ENTRY;
}

bool prepare_peek_unready(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    plan->queue = queue_for(plan->model, op, op->queue, false);
    plan->ref = !plan->queue                  ? NO_ENTRY
                : op->kind == OP_PEEK_DELAYED ? soonest_delayed(plan->queue, step)
                                              : next_dead(exec, plan->queue, step);
    return check_found(op, plan, step) && select_one(exec, plan, step);
}

static struct entry_ref next_delayed(struct execution *exec, struct queue *queue, struct step *step)
{
    const struct op *op = exec->op;
    if (op->one.most - op->number < queue->counts.count[ENTRY_DELAYED]) {
        struct entry_ref soonest = soonest_delayed(queue, step);
        if (soonest.entry) step->work += queue->pages.size / PAGES_PER_WORK;
        return soonest;
    }
    /* All of them are to be made ready, so the order does not matter. */
    struct walk walk = {
        .queue = queue, .states = STATE_BIT(ENTRY_DELAYED), .from = exec->cursor ? exec->cursor : INT64_MIN};
    struct entry_ref ref = walk_next(&walk, step);
    if (ref.entry) exec->cursor = ref.entry->id;
    return ref;
}

/* It makes ready no more than there were at first, so that workers who fail each at once cannot keep it
 * going. `most_revived` is that count: of dead letters, or if negative of delayed messages. */
static struct entry_ref next_to_revive(struct execution *exec, struct queue *queue, struct step *step)
{
    const struct op *op = exec->op;
    if (!exec->most_revived) {
        int64_t dead = next_dead(exec, queue, step).entry ? count_dead_letters(queue, step).count : 0;
        if (step_is_stopped(step)) return NO_ENTRY;
        exec->most_revived = dead ? dead : -queue->counts.count[ENTRY_DELAYED];
    }
    if (op->number >= MIN(op->one.most, MAX(exec->most_revived, -exec->most_revived)) ||
        step_pause_if_due(step, queue))
        return NO_ENTRY;
    return exec->most_revived > 0 ? next_dead(exec, queue, step) : next_delayed(exec, queue, step);
}

bool prepare_make_ready(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (op->one.first_id) {
        if (!find_by_first_id(exec, plan, step)) return false;
    } else {
        plan->queue = queue_for(plan->model, op, op->queue, false);
        if (!plan->queue || !(plan->ref = next_to_revive(exec, plan->queue, step)).entry) return false;
    }
    if (plan_found_dead(plan)) {
        if (!prepare_restore(op, plan, step)) return false;
    } else if (plan->ref.entry->state != ENTRY_DELAYED) {
        op_refuse(op, OP_CONFLICT, "the message is neither dead nor delayed");
        return false;
    }
    step->work += WORK_PER_REVIVAL;
    return true;
}

enum next_step apply_make_ready(struct execution *exec, const struct plan *plan)
{
    if (plan_found_dead(plan)) {
        history_count(&plan->ref.entry->history.counts.revivals);
        restore_entry(plan->ref, plan->queue);
    } else {
        history_count(&index_edit_history(plan->ref)->counts.revivals);
        set_delay(plan->ref, 0);
        queue_notify(plan->queue);
        schedule_sweep(plan->queue);
    }
    exec->op->number++;
    return exec->op->one.first_id ? FINISHED : GOES_ON;
}
