#include "queue/reinsert.h"

#include "queue/shortlist.h"

static bool has_space(const struct page *page)
{
    return page_is_open(page) && count_in(&page->counts, STATES_ALL) < PAGE_ENTRIES;
}

/* Moves the first half of a full page to a new one before it. Pins go by a page's last id, so they stay. */
static bool split(struct page *page, size_t at)
{
    struct page *lower = index_add_page(page->queue, at);
    if (!lower) return false;
    page_invalidate(page);
    shortlist_forget(page);
    lower->first_id = page->first_id;
    lower->has_grown_down = page->has_grown_down;
    for (size_t i = 0; i < PAGE_ENTRIES / 2; i++) {
        const struct entry *entry = &page->entries[page->start];
        if (!page_append(lower, entry, 1)) return false;
        lower->last_id = entry->id;
        index_count_added(lower, entry);
        index_count_handed_on(page, entry);
        page->in_memory_only -= !entry->location;
        page->ready_from = ++page->start;
    }
    page->first_id = page->entries[page->start].id;
    return true;
}

/* The open page with space that is to take the id. `at` is that of the first page with a higher last id. */
static struct page *page_to_take(struct queue *queue, size_t at, int64_t id)
{
    struct page *next = at < queue->pages.size ? queue_page(queue, at) : NULL;
    if (next && next->first_id <= id && !has_space(next)) {
        if (!split(next, at)) return NULL;
        at += queue_page(queue, at)->last_id < id;
    }
    if (next) index_reorder_page(next);
    if (next && queue_page(queue, at)->first_id <= id) return queue_page(queue, at);
    if (at > 0 && has_space(queue_page(queue, at - 1))) return queue_page(queue, at - 1);
    struct page *page = index_add_page(queue, at);
    if (page) page->first_id = page->last_id = id;
    if (!next) queue->appendable = NULL;
    return page;
}

struct entry_ref index_reinsert(struct queue *queue, const struct entry *entry)
{
    index_free_emptied_in(queue);
    struct page *page = page_to_take(queue, index_page_at(queue, entry->id), entry->id);
    struct entry *placed = page ? page_insert(page, entry) : NULL;
    if (!placed) return NO_ENTRY;
    page->last_id = MAX(page->last_id, entry->id);
    index_count_added(page, entry);
    queue->position++;
    return (struct entry_ref){page, placed};
}
