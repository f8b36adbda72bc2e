/* read_results.c: taking in the pages and payloads that the storage has read. The queue may have changed
 * while they were read, so each is used only if the index still points to where it came from. */
#include "queue/rules.h"

void model_read_lend(struct model *model, struct slice buffer)
{
    cache_set_loan(&model->cache, buffer);
    model->unreadable_queue = NULL;
}

void model_read_take_back(struct model *model)
{
    model_read_lend(model, (struct slice){0});
    model_settle(model);
}

static void take_page(struct page *page, const struct read_item *item, enum read_result result,
                      struct slice bytes)
{
    struct queue *queue = page->queue;
    struct storage *storage = queue->model->storage;
    if (!page_is_cold(page) || !page->stored.size || page->stored.location != item->extent.location) return;
    if (result == READ_OK) {
        page_load(page, bytes);
        return;
    }
    storage->lost(storage, queue, item);
    if (!queue->model->replaying) storage->removed(storage, queue, page->first_id, page->last_id);
    index_remove_range(queue, page->first_id, page->last_id, NULL);
}

/* One read may fill half of the ring, or it could overwrite its own payloads. The rest are used in place. */
static uint64_t ticket_for(struct cache *cache, struct slice payload)
{
    bool fits = cache->next - cache->next_at_loan + payload.size <= cache->size / 2 &&
                cache_admits(cache, payload.size);
    return fits ? cache_add(cache, payload, (struct slice){0}) : cache_loan_ticket(cache, payload.data);
}

static void take_payload(struct page *page, const struct read_item *item, enum read_result result,
                         struct slice bytes)
{
    if (page_is_cold(page) || count_in(&page->counts, STATES_ALL) == 0) return;
    struct entry *entry = page->excerpt ? page_find(page, item->id) : NULL;
    if (!entry && page_open(page)) entry = page_find(page, item->id);
    if (!entry || entry->location != item->extent.location) return;
    struct cache *cache = &page->queue->model->cache;
    uint64_t *ticket = &entry->cached;
    if (result != READ_OK)
        *ticket = TICKET_DAMAGED;
    else if (!item->is_uncached)
        *ticket = ticket_for(cache, bytes);
    else if (!cache_find(cache, *ticket))
        *ticket = cache_loan_ticket(cache, bytes.data);
}

void model_read_item(struct queue *queue, const struct read_item *item, enum read_result result,
                     struct slice bytes)
{
    size_t at = index_page_at(queue, item->id);
    if (result == READ_FAILED)
        queue->model->unreadable_queue = queue;
    else if (at < queue->pages.size)
        (item->is_page ? take_page : take_payload)(queue_page(queue, at), item, result, bytes);
}

void model_read_end(struct queue *queue)
{
    queue->reading = NULL;
    queue_unpin_pages(queue);
    queue_notify(queue);
    waiters_notify_other_queues(queue);
    sweep_without_delay(queue);
}
