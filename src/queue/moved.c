#include "queue/moved.h"

static bool is_tallied(const struct page *page)
{
    return page->moved.tally_round == page->queue->sources.round;
}

static bool is_unknown(const struct page *page)
{
    return page->moved.least_first_id == INT64_MIN;
}

/* Adds the page's note to the queue's sums, or with a `sign` of -1 takes it off. */
static void sum_up(const struct page *page, int64_t sign)
{
    if (is_unknown(page))
        page->queue->sources.unknown_pages += sign;
    else
        page->queue->sources.count += sign * page->moved.sourced;
}

static void tally_source(struct queue *queue, uint64_t source, int64_t count)
{
    model_check(queue->model, tally_add(&queue->sources.tally, (int64_t)source, count));
}

static void note_entry(struct moved_entries *moved, const struct entry *entry, int64_t count)
{
    if (entry->origin) {
        bool is_first = !moved->least_first_id;
        if (is_first || entry->origin < moved->least_first_id) moved->least_first_id = entry->origin;
        if (is_first || entry->origin > moved->most_first_id) moved->most_first_id = entry->origin;
    }
    if (!entry->source) return;
    moved->source = !moved->sourced || moved->source == entry->source ? entry->source : MIXED_SOURCES;
    moved->sourced = (uint16_t)MIN(moved->sourced + count, PAGE_ENTRIES);
}

/* A queue's range only widens, until the queue is empty. It spares most searches a pass over the pages. */
static void widen_queue_range(const struct page *page)
{
    struct queue *queue = page->queue;
    struct id_range *range = &queue->moved_ids;
    const struct moved_entries *moved = &page->moved;
    if (!moved->least_first_id || is_unknown(page)) return;
    bool is_first = !range->first_id || (queue->pages.size == 1 && count_in(&queue->counts, STATES_ALL) == 0);
    range->first_id = is_first ? moved->least_first_id : MIN(range->first_id, moved->least_first_id);
    range->last_id = is_first ? moved->most_first_id : MAX(range->last_id, moved->most_first_id);
}

NOINLINE void moved_count(struct page *page, const struct entry *entry, int64_t count)
{
    struct moved_entries *moved = &page->moved;
    if (!moved->sourced) moved->tally_round = page->queue->sources.round;
    sum_up(page, -1);
    if (count > 0)
        note_entry(moved, entry, count);
    else if (entry->source)
        moved->sourced = (uint16_t)MAX(moved->sourced + count, 0);
    sum_up(page, 1);
    widen_queue_range(page);
    if (entry->source && is_tallied(page)) tally_source(page->queue, entry->source, count);
}

static void start_tally_again(struct queue *queue)
{
    tally_free(&queue->sources.tally);
    queue->sources.round++;
    queue->sources.untallied_from = INT64_MIN;
}

NOINLINE void moved_forget_page(struct page *page)
{
    if (page->moved.sourced && is_tallied(page)) {
        if (page->moved.source == MIXED_SOURCES)
            start_tally_again(page->queue);
        else
            tally_source(page->queue, page->moved.source, -page->moved.sourced);
    }
    sum_up(page, -1);
    page->moved = (struct moved_entries){0};
}

void moved_adopt(struct page *page, struct moved_entries moved)
{
    sum_up(page, -1);
    page->moved = moved;
    sum_up(page, 1);
    page->moved.tally_round = page->queue->sources.round;
    widen_queue_range(page);
    if (moved.sourced) start_tally_again(page->queue);
}

/* Makes an open page's note exact, and tallies it if that has yet to be done. */
static void survey_page(struct page *page, struct step *step)
{
    bool was_tallied = is_tallied(page);
    sum_up(page, -1);
    page->moved = (struct moved_entries){.tally_round = page->queue->sources.round};
    for (const struct entry *entry = page->entries + page->start; entry < page->entries + page->end;
         entry++) {
        if (entry->state == ENTRY_GONE) continue;
        note_entry(&page->moved, entry, 1);
        if (entry->source && !was_tallied) tally_source(page->queue, entry->source, 1);
    }
    sum_up(page, 1);
    widen_queue_range(page);
    step->work += PAGE_ENTRIES;
}

static bool tally_page(struct page *page, struct step *step)
{
    if (!page->moved.sourced || is_tallied(page)) return true;
    if (page->moved.source != MIXED_SOURCES) {
        tally_source(page->queue, page->moved.source, page->moved.sourced);
        page->moved.tally_round = page->queue->sources.round;
        return true;
    }
    step->first_page = NULL; /* Those that are done need not stay in memory. */
    if (step_pause_if_due(step, page->queue) || !index_open_page(page, STATES_ALL, step)) return false;
    survey_page(page, step);
    return true;
}

int64_t count_from_source(struct queue *queue, uint64_t source, struct step *step)
{
    int64_t *from = &queue->sources.untallied_from;
    for (size_t at = *from ? index_page_at(queue, *from) : SIZE_MAX; at < queue->pages.size; at++) {
        *from = queue_page(queue, at)->first_id;
        if (!tally_page(queue_page(queue, at), step)) return 0;
    }
    *from = 0;
    return tally_get(&queue->sources.tally, (int64_t)source);
}

static struct entry_ref find_in_page(struct page *page, int64_t first_id, uint64_t source)
{
    for (struct entry *entry = page->entries + page->end; entry-- > page->entries + page->start;)
        if (entry->origin == first_id && entry->state != ENTRY_GONE && (!source || entry->source == source))
            return (struct entry_ref){page, entry};
    return NO_ENTRY;
}

NOINLINE struct entry_ref find_moved(struct queue *queue, int64_t first_id, uint64_t source, int64_t *cursor,
                                     struct step *step)
{
    bool is_in_range = first_id >= queue->moved_ids.first_id && first_id <= queue->moved_ids.last_id;
    if (!is_in_range && !queue->sources.unknown_pages) return NO_ENTRY;
    size_t at = *cursor ? MIN(index_page_at(queue, *cursor) + 1, queue->pages.size) : queue->pages.size;
    while (first_id && at-- > 0) {
        struct page *page = queue_page(queue, at);
        *cursor = page->last_id;
        if (step_pause_if_due(step, queue)) break;
        if (!page_may_have_origin(page, first_id) || (source && !page_may_have_source(page, source))) {
            step->work += at % PAGES_PER_WORK == 0;
            continue;
        }
        step->first_page = NULL;
        if (!index_open_page(page, 0, step)) break;
        struct entry_ref ref = find_in_page(page, first_id, source);
        if (ref.entry) return ref;
        survey_page(page, step); /* Its range may have been wider than it need be. */
    }
    return NO_ENTRY;
}
