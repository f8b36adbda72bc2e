/* walk.c: going through a queue's entries in given states, passing over pages that have none. */
#include "queue/rules.h"

/* Moves to the next page that has a wanted entry, and opens it. Indexes run past either end by wrapping. */
static bool walk_enter_page(struct walk *walk, struct step *step)
{
    struct queue *queue = walk->queue;
    size_t stride = walk->backward ? SIZE_MAX : 1;
    if (walk->page) {
        walk->page_index += stride;
    } else {
        if (count_in(&queue->counts, walk->states) == 0) return false;
        if (!walk->backward) walk->from = MAX(walk->from, index_lowest_id(queue, walk->states));
        walk->page_index = index_page_at(queue, walk->from);
        if (walk->backward && walk->page_index == queue->pages.size) walk->page_index--;
    }
    for (; walk->page_index < queue->pages.size; walk->page_index += stride) {
        struct page *page = queue_page(queue, walk->page_index);
        int64_t count = count_in(&page->counts, walk->states);
        if (count <= walk->skip) {
            walk->skip -= count;
            continue;
        }
        if (!index_open_page(page, walk->backward ? 0 : walk->states, step)) {
            if (walk->backward && page_is_cold(page)) read_pages_behind(page, walk->states, step);
            return false;
        }
        walk->page = page;
        if (!walk->backward)
            walk->index = page_search(page, walk->from);
        else
            walk->index = (walk->from == INT64_MAX ? page->end : page_search(page, walk->from + 1)) - 1;
        return true;
    }
    return false;
}

struct entry_ref walk_next(struct walk *walk, struct step *step)
{
    for (;;) {
        struct page *page = walk->page;
        /* Removals may have moved either end of the page. */
        if (page && !walk->backward) walk->index = MAX(walk->index, page->start);
        if (page && walk->backward) walk->index = MIN(walk->index + 1, page->end) - 1;
        while (page && walk->index >= page->start && walk->index < page->end) {
            struct entry *entry = &page->entries[walk->index];
            walk->index += walk->backward ? SIZE_MAX : 1;
            walk->from = entry->id + (walk->backward ? -1 : 1);
            if (!(STATE_BIT(entry->state) & walk->states)) continue;
            if (walk->skip == 0) return (struct entry_ref){page, entry};
            walk->skip--;
        }
        if (!walk_enter_page(walk, step)) return NO_ENTRY;
    }
}

struct entry_ref walk_next_paced(struct walk *walk, struct step *step)
{
    /* A page is unpacked whole, however few of its entries are wanted. */
    enum { WORK_PER_PAGE = PAGE_ENTRIES / 2 };
    if (step_pause_if_due(step, walk->queue)) return NO_ENTRY;
    const struct page *before = walk->page;
    struct entry_ref ref = walk_next(walk, step);
    /* The first entry is not counted, as an earlier try may have stopped at it. */
    if (ref.entry && before) step->work += ref.page == before ? 1 : WORK_PER_PAGE;
    return ref;
}
