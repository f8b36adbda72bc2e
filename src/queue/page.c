#include "queue/page.h"

#include <assert.h>
#include <stdlib.h>

#include "base/search.h"
#include "queue/excerpt.h"
#include "queue/patch.h"
#include "queue/selection.h"
#include "queue/shortlist.h"

enum { FEWEST_ENTRIES = 4, SHORT_TAIL_BYTES = 1024 };
/* Every checkpoint repeats a patch, so a page that is not this many times larger is rewritten instead. */
enum { PAGE_TO_PATCH_RATIO = 16 };

struct page *page_create(struct queue *queue)
{
    static const struct page blank;
    struct page *page = model_need(queue->model, malloc(sizeof *page));
    if (!page) return NULL;
    *page = blank;
    page->queue = queue;
    page->usage_current = true;
    queue->model->page_count++;
    return page;
}

void page_move_to(struct page *page, struct page_list *list)
{
    if (page->list) {
        TAILQ_REMOVE(&page->list->pages, page, link);
        page->list->bytes -= page->listed_bytes;
    }
    page->list = list;
    if (!list) return;
    page->listed_bytes = (uint32_t)(page->capacity * sizeof(struct entry) + page->packed.capacity +
                                    (page->shortlist ? sizeof *page->shortlist : 0));
    list->bytes += page->listed_bytes;
    TAILQ_INSERT_TAIL(&list->pages, page, link);
}

void payload_release(struct model *model, struct entry *entry)
{
    if (entry->location) return;
    model->memory_only_bytes -= (int64_t)(entry_payload_size(entry) + sizeof *entry);
    free(entry->payload);
    entry->payload = NULL;
}

void page_release_payloads(struct page *page)
{
    for (size_t i = page->start; page->in_memory_only && i < page->end; i++)
        if (page->entries[i].state != ENTRY_GONE) payload_release(page->queue->model, &page->entries[i]);
}

void page_destroy(struct page *page)
{
    struct queue *queue = page->queue;
    struct model *model = queue->model;
    page_release_payloads(page);
    if (queue->appendable == page) queue->appendable = NULL;
    if (page->patch) page_set_patch(page, (struct slice){0});
    heap_remove(&queue->ready_pages, &page->ready_node);
    heap_remove(page->overdue ? &model->overdue : &model->alarms, &page->alarm);
    page_move_to(page, NULL);
    buffer_free(&page->packed);
    if (page->excerpt) excerpt_end(page);
    shortlist_forget(page);
    free(page->entries);
    model->page_count--;
    free(page->usage);
    free(page);
}

/* Some pages never go cold. Open reads must be found without waiting when their connection ends, and a page
 * that was lost to damage would leave its groups locked. A queue's last page stays while it is short: the
 * next put would start another, which costs more memory than evicting this one frees. A page with an excerpt
 * can still change, so it is judged when it loses that. */
void page_list_as_packed(struct page *page)
{
    bool pinned = page->counts.count[ENTRY_OPEN] || page->counts.group_locks;
    bool short_tail = page == page->queue->appendable && page->packed.capacity <= SHORT_TAIL_BYTES;
    struct model *model = page->queue->model;
    page_move_to(page,
                 (pinned || short_tail) && !page->excerpt ? &model->pinned_pages : &model->packed_pages);
}

static NOINLINE size_t unpack(const struct page *page, struct entry *entries)
{
    struct wire in = {.rest = buffer_slice(&page->packed)};
    struct entry_base base = {0};
    size_t count = 0;
    for (size_t i = 0; i < page->packed_count; i++) {
        entry_unpack(&in, &entries[count], &base);
        count += entries[count].id >= page->first_id;
    }
    patch_apply((struct slice){page->patch, page->patch_size}, entries, count);
    for (size_t i = 0; page->from_earlier_run && i < count; i++) entry_forget_connections(&entries[i]);
    if (page->excerpt) excerpt_apply(page, entries, count);
    return count;
}

static void forget_all_but_entries(struct page *page);

static NOINLINE bool open_entries(struct page *page)
{
    assert(!page_is_cold(page));
    struct entry *entries = model_need(page->queue->model, malloc(page->packed_count * sizeof *entries));
    if (!entries) return false;
    struct entry *excerpted = page->entries;
    page->end = (uint16_t)unpack(page, entries);
    if (excerpted) excerpt_end(page);
    page->entries = entries;
    page->capacity = page->packed_count;
    page->start = page->ready_from = 0;
    page->had_excerpt = excerpted != NULL;
    if (!excerpted) return true;

    shortlist_forget(page);
    if (page->chosen) selection_follow_entries(page);
    free(excerpted);
    /* Unless a patch can say how the excerpt has changed, the packed bytes are out of date. */
    if (!page->stored.size) forget_all_but_entries(page);
    return true;
}

bool page_open(struct page *page)
{
    struct page_list *list = &page->queue->model->open_pages;
    if (!page_is_open(page) && !open_entries(page)) return false;
    if (page->list != list || TAILQ_NEXT(page, link)) page_move_to(page, list);
    return true;
}

struct entry *page_view(const struct page *page, struct entry scratch[PAGE_ENTRIES], size_t *count)
{
    *count = page_is_open(page) ? (size_t)(page->end - page->start) : unpack(page, scratch);
    return page_is_open(page) ? page->entries + page->start : scratch;
}

void page_count_cold(const struct page *page, int64_t sign)
{
    page->queue->cold_waiting += sign * count_in(&page->counts, STATES_WAITING);
    page->queue->cold_bytes += sign * page->counts.waiting_bytes;
}

void page_load(struct page *page, struct slice packed)
{
    page_count_cold(page, -1);
    buffer_add(&page->packed, packed);
    if (model_need(page->queue->model, page->packed.data)) page_list_as_packed(page);
}

/* For one entry, or a run that was put as one. An empty payload counts as a byte, so that its segment is
 * still kept. */
static bool add_usage(struct page *page, const struct entry *entry, size_t count)
{
    size_t at = page->usage_count;
    while (at > 0 && page->usage[at - 1].segment != segment_of(entry->location)) at--;
    if (at == 0) {
        struct usage *grown = reallocarray(page->usage, page->usage_count + 1, sizeof *grown);
        if (!model_need(page->queue->model, grown)) return false;
        page->usage = grown;
        grown[page->usage_count] = (struct usage){.segment = segment_of(entry->location)};
        at = ++page->usage_count;
    }
    struct usage *usage = &page->usage[at - 1];
    size_t bytes = (size_t)run_bytes(entry, count) + count * (entry->envelope_size + (size_t)1);
    usage->bytes = (uint32_t)MIN(usage->bytes + bytes, UINT32_MAX);
    return true;
}

bool page_survey(struct page *page, struct entry scratch[PAGE_ENTRIES])
{
    if (page->usage_current) return true;
    size_t count;
    const struct entry *entries = page_view(page, scratch, &count);
    page->usage_count = 0;
    for (const struct entry *entry = entries; entry < entries + count; entry++)
        if (entry->state != ENTRY_GONE && entry->location && !add_usage(page, entry, 1)) return false;
    return page->usage_current = true;
}

static void forget_packed(struct page *page)
{
    buffer_free(&page->packed);
    if (page->queue->appendable == page) page->queue->appendable = NULL;
}

/* Tells the storage that it may have to store the page again. */
static void count_as_outdated(const struct page *page)
{
    if (!page->patch_is_stale) page->queue->model->outdated_bytes += page->stored.size;
}

static void forget_stored(struct page *page)
{
    count_as_outdated(page);
    page->stored.size = 0;
    page->patch_is_stale = false;
}

void page_set_patch(struct page *page, struct slice patch)
{
    struct model *model = page->queue->model;
    free(page->patch);
    page->patch = patch.size ? model_need(model, malloc(patch.size)) : NULL;
    model->patch_bytes -= page->patch_size;
    page->patch_size = page->patch ? (uint16_t)patch.size : 0;
    model->patch_bytes += page->patch_size;
    if (page->patch) memcpy(page->patch, patch.data, patch.size);
}

static void forget_all_but_entries(struct page *page)
{
    forget_stored(page);
    if (page->excerpt) return; /* Its other entries are nowhere else. */
    forget_packed(page);
    page_set_patch(page, (struct slice){0});
}

void page_invalidate(struct page *page)
{
    page->usage_current = false;
    if (page->packed.size || page->stored.size) forget_all_but_entries(page);
}

void page_note_change(struct page *page, struct entry *first, size_t count)
{
    if (!page->stored.size) {
        page_invalidate(page);
        return;
    }
    count_as_outdated(page);
    page->patch_is_stale = true;
    for (size_t i = 0; i < count; i++) first[i].patched = true;
}

static void update_patch(struct page *page)
{
    char patch[PATCH_MAX];
    size_t size, limit = MIN(page->stored.size / PAGE_TO_PATCH_RATIO, PATCH_MAX);
    if (patch_write(page->entries + page->start, page->end - page->start, limit, patch, &size))
        page_set_patch(page, (struct slice){patch, size});
    else
        forget_all_but_entries(page);
    page->patch_is_stale = page->from_earlier_run = false;
}

static bool pack_run(struct page *page, const struct entry *run, size_t count, struct entry_base *base)
{
    char packed[RUN_MAX * ENTRY_PACKED_MAX], *at = packed;
    struct entry_base last = *base;
    unsigned has = entry_optionals(run);
    for (size_t i = 0; i < count; i++) at = entry_pack(at, &run[i], has, &last);
    *base = last;
    buffer_add(&page->packed, (struct slice){packed, (size_t)(at - packed)});
    page->packed_count += (uint16_t)count;
    return model_check(page->queue->model, !page->packed.failed);
}

bool page_pack(struct page *page)
{
    if (page->excerpt) {
        if (!page_is_stored(page) && page_open(page)) excerpt_close_page(page);
        return !page->queue->model->failed;
    }
    if (page->patch_is_stale) update_patch(page);
    if (page->packed.size) return !page->queue->model->failed;
    struct queue *queue = page->queue;
    struct entry_base base = {0};
    page->packed_count = 0;
    page->from_earlier_run = false;
    for (struct entry *entry = page->entries + page->start; entry < page->entries + page->end; entry++) {
        entry->patched = entry->history_patched = false;
        if (entry->state != ENTRY_GONE && entry->location && !pack_run(page, entry, 1, &base)) return false;
    }
    if (page->packed.size && page == queue_page(queue, queue->pages.size - 1)) {
        queue->appendable = page;
        queue->append_base = base;
    }
    page_move_to(page, page->list);
    return true;
}

size_t page_append_packed(struct page *page, const struct entry *run, size_t count)
{
    size_t capacity = page->packed.capacity;
    count = MIN(count, (size_t)PAGE_ENTRIES - page->packed_count);
    if (!pack_run(page, run, count, &page->queue->append_base)) return 0;
    forget_stored(page);
    if (page->packed.capacity != capacity) page_list_as_packed(page);
    return !page->usage_current || add_usage(page, run, count) ? count : 0;
}

/* Makes room at the end for at least one of `count` entries. */
static bool grow(struct page *page, size_t count)
{
    if (page->start > page->capacity / 2 || page->capacity == PAGE_ENTRIES) {
        page->end -= page->start;
        memmove(page->entries, page->entries + page->start, page->end * sizeof *page->entries);
        page->start = page->ready_from = 0;
        shortlist_forget(page);
        return true;
    }
    size_t capacity =
        MIN(MAX(MAX(page->capacity * (size_t)2, page->end + count), FEWEST_ENTRIES), PAGE_ENTRIES);
    struct entry *entries =
        model_need(page->queue->model, realloc(page->entries, capacity * sizeof *entries));
    if (!entries) return false;
    page->entries = entries;
    page->capacity = (uint16_t)capacity;
    page_move_to(page, &page->queue->model->open_pages);
    return true;
}

static ALWAYS_INLINE size_t place(struct page *page, size_t at, const struct entry *run, size_t count)
{
    memcpy(page->entries + at, run, count * sizeof *run);
    if (!run->location) page->in_memory_only += (uint16_t)count;
    if (page->shortlist && run->state == ENTRY_READY) shortlist_offer(page, page->entries + at, count);
    page_invalidate(page);
    return page_open(page) ? count : 0;
}

size_t page_prepend(struct page *page, const struct entry *entry)
{
    if (page->start == 0) {
        if (page->end == page->capacity && !grow(page, 1)) return 0;
        /* All the spare room goes in front, where the next put at the head will want it. */
        page->start = page->capacity - page->end;
        memmove(page->entries + page->start, page->entries, page->end * sizeof *entry);
        page->end = page->capacity;
        shortlist_forget(page);
    }
    page->ready_from = --page->start;
    page->has_grown_down = true;
    return place(page, page->start, entry, 1);
}

size_t page_append(struct page *page, const struct entry *run, size_t count)
{
    if (page->end == page->capacity && !grow(page, count)) return 0;
    count = MIN(count, (size_t)(page->capacity - page->end));
    page->end += (uint16_t)count;
    return place(page, page->end - count, run, count);
}

struct entry *page_insert(struct page *page, const struct entry *entry)
{
    page_invalidate(page); /* So it has no patch, and needs no holes. */
    shortlist_forget(page);
    size_t kept = 0;
    for (size_t i = page->start; i < page->end; i++)
        if (page->entries[i].state != ENTRY_GONE) page->entries[kept++] = page->entries[i];
    page->start = page->ready_from = 0;
    page->end = (uint16_t)kept;
    if (page->end == page->capacity && !grow(page, 1)) return NULL;
    size_t at = page_search(page, entry->id);
    memmove(page->entries + at + 1, page->entries + at, (page->end++ - at) * sizeof *entry);
    return place(page, at, entry, 1) ? page->entries + at : NULL;
}

static int64_t id_at(const void *entries, size_t index)
{
    return ((const struct entry *)entries)[index].id;
}

static bool is_first_from(const struct page *page, uint64_t at, int64_t id)
{
    return at > page->start && at < page->end && page->entries[at].id >= id &&
           (page->entries[at].id == id || page->entries[at - 1].id < id);
}

/* Each step of a binary search is a cache miss, so it first tries the likely places. */
size_t page_search(const struct page *page, int64_t id)
{
    if (is_first_from(page, page->last_updated, id)) return page->last_updated;
    if (is_first_from(page, page->last_updated + 1, id)) return page->last_updated + 1;
    if (page->start == page->end || page->entries[page->start].id >= id) return page->start;
    uint64_t without_gaps = page->start + ((uint64_t)id - (uint64_t)page->entries[page->start].id);
    if (is_first_from(page, without_gaps, id)) return without_gaps;
    return search_first(page->entries, page->start, page->end, id, id_at);
}

struct entry *page_find(const struct page *page, int64_t id)
{
    size_t at = page_search(page, id);
    bool is_there = at < page->end && page->entries[at].id == id && page->entries[at].state != ENTRY_GONE;
    return is_there ? &page->entries[at] : NULL;
}

int64_t page_ready_since(const struct page *page)
{
    if (!page->entries) return page->ready_since;
    int64_t since = page->excerpt ? page->ready_since : INT64_MAX / 4;
    for (const struct entry *entry = page->entries + page->start; entry < page->entries + page->end;
         entry++) {
        if (!entry_is_waiting(entry)) continue;
        since = MIN(since, entry_ready_at(entry));
        /* It has been ready since it came, and all that lie behind it came later. */
        if (!entry->history.ready_at && entry->id > 0) break;
    }
    return since;
}

void page_close(struct page *page)
{
    assert(!page->excerpt);
    page_move_to(page, NULL);
    if (page->in_memory_only || !page_pack(page)) return;
    page->ready_since = page_ready_since(page);
    free(page->entries);
    shortlist_forget(page);
    page->entries = NULL;
    page->start = page->end = page->ready_from = page->capacity = 0;
    page_list_as_packed(page);
}

void page_make_cold(struct page *page)
{
    assert(!page->entries && page_is_stored(page) && page->usage_current);
    page_move_to(page, NULL);
    forget_packed(page);
    page_count_cold(page, 1);
    page->deliveries = 0;
}
