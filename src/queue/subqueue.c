#include "queue/subqueue.h"

enum { BLOCK_IDS = 512 };

/* Rounds down, also for the negative ids of messages put at the head. */
static int64_t block_of(int64_t id)
{
    return (id - (id & (BLOCK_IDS - 1))) / BLOCK_IDS;
}

void subqueue_clear(struct subqueue *subqueue)
{
    buffer_free(&subqueue->gaps);
    subqueue->gaps_start = 0;
    subqueue->has_blocks = false;
}

static struct wire read_gaps(const struct subqueue *subqueue)
{
    return (struct wire){.rest = slice_skip(buffer_slice(&subqueue->gaps), subqueue->gaps_start)};
}

/* Replaces `old_size` bytes of the gaps by one gap, or by two if the second is not 0. */
static void replace_gaps(struct buffer *gaps, size_t at, size_t old_size, int64_t gap, int64_t second)
{
    char bytes[2 * WIRE_NUMBER_MAX], *end = wire_put(bytes, (uint64_t)gap);
    if (second) end = wire_put(end, (uint64_t)second);
    size_t size = (size_t)(end - bytes);
    if (!buffer_reserve(gaps, size)) return;
    memmove(gaps->data + at + size, gaps->data + at + old_size, gaps->size - at - old_size);
    memcpy(gaps->data + at, bytes, size);
    gaps->size += size - old_size;
}

static void add_inner_block(struct subqueue *subqueue, int64_t block)
{
    struct wire in = read_gaps(subqueue);
    for (int64_t before = subqueue->first_block, after; before < block; before = after) {
        size_t left = in.rest.size;
        after = before + (int64_t)wire_get(&in);
        if (after > block)
            replace_gaps(&subqueue->gaps, subqueue->gaps.size - left, left - in.rest.size, block - before,
                         after - block);
    }
}

static void add_block(struct subqueue *subqueue, int64_t block)
{
    if (!subqueue->has_blocks) {
        subqueue->has_blocks = true;
        subqueue->first_block = subqueue->last_block = block;
    } else if (block > subqueue->last_block) {
        wire_add(&subqueue->gaps, (uint64_t)(block - subqueue->last_block));
        subqueue->last_block = block;
    } else if (block < subqueue->first_block) {
        replace_gaps(&subqueue->gaps, subqueue->gaps_start, 0, subqueue->first_block - block, 0);
        subqueue->first_block = block;
    } else if (block < subqueue->last_block) {
        add_inner_block(subqueue, block);
    }
}

static void drop_first_block(struct subqueue *subqueue)
{
    struct wire in = read_gaps(subqueue);
    if (in.rest.size == 0) {
        subqueue_clear(subqueue);
        return;
    }
    subqueue->first_block += (int64_t)wire_get(&in);
    subqueue->lowest_id = MAX(subqueue->lowest_id, subqueue->first_block * BLOCK_IDS);
    subqueue->gaps_start = subqueue->gaps.size - in.rest.size;
    if (subqueue->gaps_start <= in.rest.size) return;
    buffer_consume(&subqueue->gaps, subqueue->gaps_start);
    subqueue->gaps_start = 0;
}

/* The next page, from position `*at` on, that overlaps the first block and has held entries of any kind. */
static struct page *next_page(const struct subqueue *subqueue, const struct queue *queue, size_t *at)
{
    while (*at < queue->pages.size && block_of(queue_page(queue, *at)->first_id) <= subqueue->first_block) {
        struct page *page = queue_page(queue, (*at)++);
        if (page->counts.count[ENTRY_HELD]) return page;
    }
    return NULL;
}

void subqueue_add(struct subqueue *subqueue, struct entry_ref ref)
{
    struct queue *queue = ref.page->queue;
    int64_t id = ref.entry->id;
    /* A full queue that discards its oldest messages would otherwise leave their blocks here without end. */
    if (subqueue->has_blocks && block_of(id) > subqueue->last_block) {
        size_t at = index_page_at(queue, subqueue->lowest_id);
        if (!next_page(subqueue, queue, &at)) drop_first_block(subqueue);
    }
    subqueue->lowest_id = subqueue->has_blocks ? MIN(subqueue->lowest_id, id) : id;
    add_block(subqueue, block_of(id));
    if (model_check(queue->model, !subqueue->gaps.failed))
        index_update(ref, ENTRY_HELD, 0, ref.entry->deliveries);
}

static struct entry *find_in_page(const struct subqueue *subqueue, struct page *page)
{
    for (struct entry *entry = page->entries + page_search(page, subqueue->lowest_id);
         entry < page->entries + page->end && block_of(entry->id) <= subqueue->first_block; entry++)
        if (entry->group == subqueue->group && entry->state == ENTRY_HELD &&
            entry->priority == subqueue->priority)
            return entry;
    return NULL;
}

struct entry_ref subqueue_first(struct subqueue *subqueue, struct queue *queue, struct step *step)
{
    while (subqueue->has_blocks && !step_pause_if_due(step, queue)) {
        size_t at = index_page_at(queue, subqueue->lowest_id);
        for (struct page *page; (page = next_page(subqueue, queue, &at));) {
            if (!index_reach_page(page, 0, step)) return NO_ENTRY;
            struct entry *entry = find_in_page(subqueue, page);
            if (!entry && page->excerpt) {
                if (!page_open(page)) return NO_ENTRY;
                entry = find_in_page(subqueue, page);
            }
            if (!entry) continue;
            subqueue->lowest_id = entry->id;
            return (struct entry_ref){page, entry};
        }
        drop_first_block(subqueue);
        step_count_repeatable(step);
    }
    return NO_ENTRY;
}

void subqueue_release(struct subqueue *subqueue, struct entry_ref first)
{
    subqueue->lowest_id = first.entry->id + 1;
    index_update(first, ENTRY_READY, 0, first.entry->deliveries);
}
