/* eviction.c: keeps the index within its memory budget. The least recently used open pages are packed, and
 * the least recently used packed pages are left on disk. */
#include "queue/excerpt.h"
#include "queue/rules.h"

/* Whether some work that waits for a read will need the page when it goes on. */
static bool is_pinned(const struct page *page)
{
    const struct queue *queue = page->queue;
    return page->pinned || (queue->reading && page->last_id >= queue->pinned.first_id &&
                            page->first_id <= queue->pinned.last_id);
}

static void unpin(struct page *page)
{
    if (page->list == &page->queue->model->pinned_pages) page_list_as_packed(page);
}

void queue_unpin_pages(struct queue *queue)
{
    for (size_t at = index_page_at(queue, queue->pinned.first_id);
         at < queue->pages.size && queue_page(queue, at)->first_id <= queue->pinned.last_id; at++)
        unpin(queue_page(queue, at));
}

void page_set_pinned(struct page *page, bool pinned)
{
    page->pinned = pinned;
    if (!pinned) unpin(page);
}

void page_evict_if_stored(struct page *page)
{
    struct model *model = page->queue->model;
    if (page->list == &model->packed_pages && !page->excerpt && !model->eviction_paused && !is_pinned(page) &&
        page_is_stored(page) && page->usage_current)
        page_make_cold(page);
}

/* A top priority that is too high would have the page read back for nothing. */
static void settle_top_priority(struct page *page)
{
    if (page->prioritised) index_find_top_priority(page);
}

/* Returns whether the page may then be evicted. */
static bool drop_excerpt(struct page *page)
{
    if (!page_open(page)) return false;
    settle_top_priority(page);
    page_close(page);
    return page->list == &page->queue->model->packed_pages;
}

/* The least recently used page. But one that has just been opened because its excerpt ran out goes first, so
 * that it makes a new excerpt while it is in the CPU's cache. */
static struct page *page_to_close(struct page_list *open)
{
    struct page *newest = TAILQ_LAST(&open->pages, page_queue);
    return newest->had_excerpt ? newest : TAILQ_FIRST(&open->pages);
}

static void evict_pages(struct model *model)
{
    while (!model->failed && model->open_pages.bytes > model->open_pages.budget) {
        struct page *page = page_to_close(&model->open_pages);
        settle_top_priority(page);
        excerpt_close_page(page);
    }
    while (!model->failed && !model->replaying && !model->eviction_paused &&
           model->packed_pages.bytes > model->packed_pages.budget) {
        struct page *page = TAILQ_FIRST(&model->packed_pages.pages);
        if (page->excerpt && !drop_excerpt(page)) continue;
        if (is_pinned(page))
            page_move_to(page, &model->pinned_pages);
        else if (model->storage->store_page(model->storage, page))
            page_make_cold(page);
        else
            return;
    }
}

void model_tidy(struct model *model)
{
    /* One large request should not keep these large for ever. */
    struct buffer *buffers[] = {&model->scratch, &model->runs, &model->read_items, &model->undo_log};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (buffers[i]->capacity > MIB) buffer_free(buffers[i]);
    index_free_emptied(model);
    /* Closing a page forgets where its payloads are, and those that were just read have yet to be used. */
    if (!model->cache.loan.data) evict_pages(model);
}
