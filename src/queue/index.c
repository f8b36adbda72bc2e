#include "queue/index.h"

#include <assert.h>
#include <stdlib.h>

#include "base/search.h"
#include "queue/excerpt.h"
#include "queue/groups.h"
#include "queue/moved.h"
#include "queue/rules.h"
#include "queue/shortlist.h"

static bool is_empty(const struct page *page)
{
    return count_in(&page->counts, STATES_ALL) == 0;
}

static void update_ready_heap(struct page *page)
{
    struct queue *queue = page->queue;
    struct heap_node *node = &page->ready_node;
    if (!page->overdue && page->counts.count[ENTRY_READY] == page->chosen) {
        if (node->slot) heap_remove(&queue->ready_pages, node);
        return;
    }
    /* What has fallen due in an overdue page may have any priority. */
    int64_t rank = !page->prioritised ? 0 : page->overdue ? -PRIORITY_MAX : -page->top_priority;
    if (!node->slot || node->rank != rank)
        model_check(queue->model, heap_set_ranked(&queue->ready_pages, node, rank, page->last_id));
}

/* Call it as an entry becomes ready, and before it is counted as such. */
static void raise_top_priority(struct page *page, int64_t priority)
{
    if (priority > page->top_priority || page->counts.count[ENTRY_READY] == page->chosen)
        page->top_priority = priority;
}

static void count_priority(struct page *page, int64_t priority, int64_t count)
{
    struct queue *queue = page->queue;
    page->prioritised += (uint16_t)count;
    model_check(queue->model, tally_add(&queue->priorities.in_use, priority, count));
    priorities_count_messages(&queue->priorities, count);
}

void index_set_alarm(struct page *page, int64_t at)
{
    struct model *model = page->queue->model;
    if (page->overdue || at == INT64_MAX)
        heap_remove(page->overdue ? &model->overdue : &model->alarms, &page->alarm);
    page->overdue = false;
    if (at != INT64_MAX) model_check(model, heap_set(&model->alarms, &page->alarm, at));
    update_ready_heap(page);
}

void index_mark_overdue(struct page *page)
{
    struct model *model = page->queue->model;
    heap_remove(&model->alarms, &page->alarm);
    page->overdue = true;
    model_check(model, heap_set(&model->overdue, &page->alarm, page->first_id));
    update_ready_heap(page);
}

/* As counts_add. */
static void count_entries(struct page *page, const struct entry *entry, int64_t count, int64_t bytes)
{
    counts_add(&page->counts, entry, count, bytes);
    counts_add(&page->queue->counts, entry, count, bytes);
    if (STATE_BIT(entry->state) & STATES_TIMED) page->queue->model->timed += count;
    if (count > 0 && entry->state == ENTRY_DELAYED) page->delay_floor = MIN(page->delay_floor, entry->until);
    if (count > 0 && entry->until && !page->overdue && (!page->alarm.slot || entry->until < page->alarm.key))
        index_set_alarm(page, entry->until);
}

static void count_dropped(struct model *model, const struct entry_counts *counts)
{
    model->freed_bytes += counts->bytes + count_in(counts, STATES_ALL) * ENTRY_OVERHEAD;
    model->timed -= count_in(counts, STATES_TIMED);
}

/* The page itself goes when the model settles, so that no walk is left holding it. */
static void empty_page(struct page *page)
{
    struct model *model = page->queue->model;
    page_release_payloads(page);
    if (page_is_cold(page)) page_count_cold(page, -1);
    count_dropped(model, &page->counts);
    counts_merge(&page->queue->counts, &page->counts, -1);
    if (page->prioritised) priorities_count_messages(&page->queue->priorities, -page->prioritised);
    page->top_priority = page->prioritised = 0;
    moved_forget_page(page);
    page->counts = (struct entry_counts){0};
    page->start = page->end = page->ready_from = page->in_memory_only = 0;
    page->pinned = false;
    if (page->excerpt) excerpt_end(page);
    shortlist_forget(page);
    page_invalidate(page);
    index_set_alarm(page, INT64_MAX);
    page_move_to(page, &model->emptied_pages);
    queue_notify(page->queue);
}

static void note_page(struct step *step, struct page *page)
{
    if (!step->first_page || step->first_page->queue != page->queue) step->first_page = page;
    step->last_page = page;
    step->pages++;
}

bool index_open_page(struct page *page, unsigned states, struct step *step)
{
    if (is_empty(page)) return true; /* The step must not note it, as a restore may free it. */
    if (step && step->last_page != page) note_page(step, page);
    if (!page_is_cold(page)) return page_open(page);
    assert(step);
    read_pages(page, states, step);
    return false;
}

static void use_excerpt(struct page *page, struct step *step)
{
    if (step->last_page != page) note_page(step, page);
    page_list_as_packed(page);
}

bool index_reach_page(struct page *page, unsigned states, struct step *step)
{
    if (!page->excerpt || !step->takes_excerpts || page->overdue) return index_open_page(page, states, step);
    use_excerpt(page, step);
    return true;
}

static int64_t last_id_at(const void *queue, size_t index)
{
    return queue_page(queue, index)->last_id;
}

/* The id lies past the first page. Each step of a binary search is a cache miss, so it starts with the pages
 * around where the id would be if all had as many. */
static NOINLINE size_t search_pages(const struct queue *queue, int64_t id)
{
    size_t last = queue->pages.size - 1;
    int64_t first_id = last_id_at(queue, 0), last_id = last_id_at(queue, last);
    if (id > last_id) return last + 1;
    uint64_t distance = (uint64_t)id - (uint64_t)first_id, span = (uint64_t)last_id - (uint64_t)first_id;
    size_t guess = (size_t)((double)distance / (double)span * (double)last);
    size_t low = last_id_at(queue, guess) < id ? guess + 1 : 1;
    size_t high = MIN(guess + 2, last);
    return search_first(queue, low, last_id_at(queue, high) >= id ? high : last, id, last_id_at);
}

size_t index_page_at(const struct queue *queue, int64_t id)
{
    return queue->pages.size == 0 || last_id_at(queue, 0) >= id ? 0 : search_pages(queue, id);
}

/* NULL if no page can hold it. */
static struct page *page_for(const struct queue *queue, int64_t id)
{
    size_t at = index_page_at(queue, id);
    return at < queue->pages.size && id >= queue_page(queue, at)->first_id ? queue_page(queue, at) : NULL;
}

static struct entry_ref find_in(struct page *page, int64_t id, struct step *step)
{
    struct entry *entry = page && index_open_page(page, 0, step) ? page_find(page, id) : NULL;
    return entry ? (struct entry_ref){page, entry} : NO_ENTRY;
}

struct entry_ref index_find(struct queue *queue, int64_t id, struct step *step)
{
    return find_in(page_for(queue, id), id, step);
}

struct entry_ref index_find_alone(struct queue *queue, int64_t id, struct step *step)
{
    struct page *page = page_for(queue, id);
    struct entry *entry = page && page->excerpt ? page_find(page, id) : NULL;
    if (!entry) return find_in(page, id, step);
    use_excerpt(page, step);
    return (struct entry_ref){page, entry};
}

static void set_top_priority(struct page *page, int64_t priority)
{
    page->top_priority = page->excerpt ? MAX(priority, page->excerpt->next_priority) : priority;
    update_ready_heap(page);
}

void index_find_top_priority(struct page *page)
{
    const struct entry *first = shortlist_first(page, &(int64_t){-PRIORITY_MAX});
    set_top_priority(page, first ? first->priority : NO_PRIORITY);
}

/* NULL if it has had to open the page or lower its top priority, so that the caller must look again. */
static NOINLINE struct entry *first_by_priority(struct page *page)
{
    int64_t priority = page->top_priority;
    struct entry *first = shortlist_first(page, &priority);
    if (page->excerpt && excerpt_lacks_next(page, first)) {
        model_check(page->queue->model, page_open(page));
        return NULL;
    }
    if (!first) set_top_priority(page, priority);
    return first;
}

/* For an open page that has an entry to choose, and no priorities. */
static struct entry *first_by_id(struct page *page)
{
    while (!entry_can_be_chosen(&page->entries[page->ready_from])) page->ready_from++;
    return &page->entries[page->ready_from];
}

struct entry_ref index_first_ready(struct queue *queue, struct step *step)
{
    for (struct heap_node *top; (top = heap_top(&queue->ready_pages));) {
        struct page *page = CONTAINER_OF(top, struct page, ready_node);
        if (!index_reach_page(page, STATE_BIT(ENTRY_READY), step)) break;
        if (page->overdue) return (struct entry_ref){.page = page};
        struct entry *first =
            page->prioritised || page->excerpt ? first_by_priority(page) : first_by_id(page);
        if (first) return (struct entry_ref){page, first};
        if (queue->model->failed) break;
    }
    return NO_ENTRY;
}

static void note_ready(struct entry_ref first, size_t count)
{
    struct page *page = first.page;
    raise_top_priority(page, first.entry->priority);
    page->ready_from = MIN(page->ready_from, (uint16_t)(first.entry - page->entries));
    if (page->shortlist) shortlist_offer(page, first.entry, count);
}

void index_set_chosen(struct entry_ref first, size_t count, bool chosen)
{
    if (!chosen) note_ready(first, count);
    for (size_t i = 0; i < count; i++) first.entry[i].chosen = chosen;
    first.page->chosen += (uint16_t)(chosen ? count : -count);
    update_ready_heap(first.page);
}

int64_t index_lowest_id(const struct queue *queue, unsigned states)
{
    bool only_ready =
        !queue->priorities.messages && count_in(&queue->counts, states & ~STATE_BIT(ENTRY_READY)) == 0;
    const struct heap_node *first = only_ready ? heap_top(&queue->ready_pages) : NULL;
    return first ? CONTAINER_OF(first, struct page, ready_node)->first_id : INT64_MIN;
}

/* Whether the whole queue is small enough to deserve a share of memory. */
static bool is_short(const struct queue *queue)
{
    const struct model *model = queue->model;
    int64_t index_bytes = count_in(&queue->counts, STATES_ALL) * (int64_t)sizeof(struct entry);
    return queue->counts.bytes < (int64_t)model->cache.size / 2 && index_bytes < model->open_pages.budget / 2;
}

static bool takes_open(const struct page *page)
{
    return page_is_open(page) && page->end - page->start < PAGE_ENTRIES &&
           (page->end < PAGE_ENTRIES || page->start > PAGE_ENTRIES / 2);
}

static bool takes_packed(const struct page *page)
{
    return !page->entries && page == page->queue->appendable && page->packed_count < PAGE_ENTRIES;
}

bool index_is_warm(const struct queue *queue)
{
    return is_short(queue) && !(queue->pages.size && takes_packed(queue_page(queue, queue->pages.size - 1)));
}

struct page *index_add_page(struct queue *queue, size_t at)
{
    struct page *page = page_create(queue);
    if (!page) return NULL;
    if (model_check(queue->model, deque_insert(&queue->pages, at, (union item){.pointer = page})))
        return page;
    page_destroy(page);
    return NULL;
}

static struct page *page_in_front(struct queue *queue)
{
    struct page *page = queue_page(queue, 0);
    return !page_is_open(page) || page->end - page->start == PAGE_ENTRIES ? index_add_page(queue, 0) : page;
}

/* A backlog's new entries go straight into packed form: they will not be looked at for a long time. */
static struct page *page_at_back(struct queue *queue, const struct entry *entry)
{
    struct page *page = queue->pages.size ? queue_page(queue, queue->pages.size - 1) : NULL;
    if (page && (takes_open(page) || (entry->location && takes_packed(page)))) return page;
    if (!(page = index_add_page(queue, queue->pages.size))) return NULL;
    queue->appendable = entry->location && (queue->model->replaying || !is_short(queue)) ? page : NULL;
    queue->append_base = (struct entry_base){0};
    return page;
}

static ALWAYS_INLINE void count_added(struct page *page, const struct entry *run, size_t count)
{
    if (run->state == ENTRY_READY && count_in(&page->counts, STATES_WAITING) == 0)
        page->ready_since = entry_ready_at(run);
    if ((uint64_t)run->origin | run->source) moved_count(page, run, (int64_t)count);
    if (run->priority) count_priority(page, run->priority, (int64_t)count);
    if (run->state == ENTRY_READY) raise_top_priority(page, run->priority);
    count_entries(page, run, (int64_t)count, run_bytes(run, count));
    update_ready_heap(page);
}

void index_count_added(struct page *page, const struct entry *entry)
{
    count_added(page, entry, 1);
}

void index_count_handed_on(struct page *page, const struct entry *entry)
{
    if (entry->priority) count_priority(page, entry->priority, -1);
    if (entry->source) moved_count(page, entry, -1);
    count_entries(page, entry, -1, -(int64_t)entry->size);
}

void index_reorder_page(struct page *page)
{
    heap_remove(&page->queue->ready_pages, &page->ready_node);
    update_ready_heap(page);
}

/* Returns how many went into one page: 0 when out of memory. */
static size_t insert_some(struct queue *queue, const struct entry *run, size_t count)
{
    bool in_front = queue->pages.size && run->id < queue_page(queue, 0)->first_id;
    struct page *page = in_front ? page_in_front(queue) : page_at_back(queue, run);
    if (!page) return 0;
    if (run->id < 0) count = 1; /* Their ids fall. */
    count = in_front             ? page_prepend(page, run)
            : takes_packed(page) ? page_append_packed(page, run, count)
                                 : page_append(page, run, count);
    if (count == 0) return 0;
    if (in_front || is_empty(page)) page->first_id = run->id;
    if (!in_front || is_empty(page)) page->last_id = run[count - 1].id;
    count_added(page, run, count);
    queue->position += (int64_t)count;
    return count;
}

void index_insert(struct queue *queue, const struct entry *run, size_t count)
{
    const struct entry *end = run + count;
    for (size_t added = 1; run < end && added; run += added)
        added = insert_some(queue, run, (size_t)(end - run));
    for (; run < end && !run->location; run++) free(run->payload);
}

void index_adopt(struct page *page, int64_t alarm_at)
{
    struct queue *queue = page->queue;
    if (!model_check(queue->model, deque_push(&queue->pages, (union item){.pointer = page}))) {
        page_destroy(page);
        return;
    }
    counts_merge(&queue->counts, &page->counts, 1);
    page_count_cold(page, 1);
    queue->model->timed += count_in(&page->counts, STATES_TIMED);
    index_set_alarm(page, alarm_at);
}

void index_update(struct entry_ref ref, enum entry_state state, int64_t until, uint32_t deliveries)
{
    struct page *page = ref.page;
    struct entry *entry = ref.entry;
    enum entry_state old_state = entry->state;
    bool had_lock = entry_locks_group(entry);
    count_entries(page, entry, -1, -(int64_t)entry->size);
    if (state == ENTRY_READY) note_ready(ref, 1);
    page->last_updated = (uint16_t)(entry - page->entries);
    entry->state = state;
    entry->until = until;
    entry->deliveries = deliveries;
    count_entries(page, entry, 1, entry->size);
    page_note_change(page, entry, 1);
    update_ready_heap(page);
    if (entry_locks_group(entry)) group_count_lock(page->queue, entry->group, state, 1);
    if (had_lock) group_count_lock(page->queue, entry->group, old_state, -1);
}

void index_set_envelope(struct entry_ref ref, uint32_t envelope_size, uint32_t checksum)
{
    if (ref.entry->location) ref.page->queue->model->freed_bytes += (int64_t)entry_payload_size(ref.entry);
    ref.entry->envelope_size = envelope_size;
    ref.entry->checksum = checksum;
    page_invalidate(ref.page);
}

void index_set_priority(struct entry_ref ref, int64_t priority)
{
    struct entry *entry = ref.entry;
    if (priority) count_priority(ref.page, priority, 1);
    if (entry->priority) count_priority(ref.page, entry->priority, -1);
    count_entries(ref.page, entry, -1, -(int64_t)entry->size);
    entry->priority = priority;
    count_entries(ref.page, entry, 1, entry->size);
    page_invalidate(ref.page);
    /* A held entry is in the sub-queue of its old priority. */
    if (entry_is_waiting(entry)) index_update(ref, ENTRY_READY, 0, entry->deliveries);
    update_ready_heap(ref.page);
}

void index_adopt_priorities(struct page *page, uint16_t prioritised, uint16_t urgent, int64_t top_priority)
{
    page->counts.urgent = urgent;
    page->queue->counts.urgent += urgent;
    page->prioritised = prioritised;
    page->top_priority = top_priority;
    priorities_count_messages(&page->queue->priorities, prioritised);
    update_ready_heap(page);
}

/* Drops the holes at either end. A stored page keeps those at its tail, which its patch must name. */
static void trim_holes(struct page *page)
{
    while (!page->stored.size && page->start < page->end && page->entries[page->end - 1].state == ENTRY_GONE)
        page->end--;
    while (page->start < page->end && page->entries[page->start].state == ENTRY_GONE) page->start++;
}

/* Once a run has become holes. */
static void close_up(struct page *page, struct entry *first, size_t count)
{
    if (first != &page->entries[page->start]) page_note_change(page, first, count);
    trim_holes(page);
    if (page->start == page->end) {
        empty_page(page);
        return;
    }
    page->first_id = page->entries[page->start].id;
    page->ready_from = MIN(MAX(page->ready_from, page->start), page->end);
    update_ready_heap(page);
}

/* An excerpt keeps its holes, which hide the packed entries. */
static NOINLINE void close_up_excerpt(struct page *page, struct entry *hole)
{
    page_note_change(page, hole, 1);
    if (is_empty(page)) {
        empty_page(page);
        return;
    }
    if (hole->id == page->first_id) page->first_id = excerpt_first_id(page);
    update_ready_heap(page);
}

void index_remove(struct entry_ref first, size_t count)
{
    struct page *page = first.page;
    struct entry *entry = first.entry;
    struct model *model = page->queue->model;
    enum entry_state state = entry->state;
    bool had_lock = entry_locks_group(entry);
    if (entry->priority) count_priority(page, entry->priority, -(int64_t)count);
    if (entry->source) moved_count(page, entry, -(int64_t)count);
    if (STATE_BIT(state) & STATES_OUT && page->queue->waiter_count)
        queue_notify(page->queue); /* A cap may lift. */
    int64_t bytes = run_bytes(entry, count);
    count_entries(page, entry, -(int64_t)count, -bytes);
    for (size_t i = 0; i < count; i++) entry[i].state = ENTRY_GONE;
    if (entry->location) {
        model->freed_bytes += bytes + (int64_t)count * ((int64_t)entry->envelope_size + ENTRY_OVERHEAD);
    } else {
        for (size_t i = 0; i < count; i++) payload_release(model, &entry[i]);
        page->in_memory_only -= (uint16_t)count;
    }
    page->usage_current = false;
    if (page->excerpt)
        close_up_excerpt(page, entry);
    else
        close_up(page, entry, count);
    if (had_lock) group_count_lock(page->queue, entry->group, state, -1);
}

void index_remove_range(struct queue *queue, int64_t first_id, int64_t last_id, struct step *step)
{
    for (size_t at = index_page_at(queue, first_id); at < queue->pages.size; at++) {
        struct page *page = queue_page(queue, at);
        if (page->first_id > last_id) return;
        if (page->first_id >= first_id && page->last_id <= last_id &&
            (queue->model->replaying || page->counts.group_locks == 0 || page_is_cold(page))) {
            empty_page(page);
            continue;
        }
        if (!index_open_page(page, 0, step)) return;
        for (size_t i = page_search(page, first_id); i < page->end && page->entries[i].id <= last_id; i++)
            if (page->entries[i].state != ENTRY_GONE)
                index_remove((struct entry_ref){page, &page->entries[i]}, 1);
    }
}

void index_clear(struct queue *queue)
{
    count_dropped(queue->model, &queue->counts);
    for (size_t at = 0; at < queue->pages.size; at++) page_destroy(queue_page(queue, at));
    deque_free(&queue->pages);
    heap_free(&queue->ready_pages);
    tally_free(&queue->sources.tally);
    queue->sources.count = queue->sources.unknown_pages = 0;
    priorities_count_messages(&queue->priorities, -queue->priorities.messages);
    queue->counts = (struct entry_counts){0};
    queue->cold_waiting = queue->cold_bytes = 0;
}

/* Takes the page's emptied neighbours with it, so that a flush costs one pass rather than one a page. */
static void free_emptied(struct page *page)
{
    struct queue *queue = page->queue;
    size_t first = index_page_at(queue, page->last_id), end = first;
    while (first > 0 && is_empty(queue_page(queue, first - 1))) first--;
    while (end < queue->pages.size && is_empty(queue_page(queue, end))) end++;
    for (size_t at = first; at < end; at++) page_destroy(queue_page(queue, at));
    deque_remove(&queue->pages, first, end - first);
}

void index_free_emptied(struct model *model)
{
    for (struct page *page; !model->failed && (page = TAILQ_FIRST(&model->emptied_pages.pages));)
        free_emptied(page);
}

void index_free_emptied_in(struct queue *queue)
{
    struct page_list *emptied = &queue->model->emptied_pages;
    for (struct page *page = TAILQ_FIRST(&emptied->pages); page;) {
        bool is_own = page->queue == queue;
        if (is_own) free_emptied(page);
        page = is_own ? TAILQ_FIRST(&emptied->pages) : TAILQ_NEXT(page, link);
    }
}
