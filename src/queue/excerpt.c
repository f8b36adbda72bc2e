#include "queue/excerpt.h"

#include <stdlib.h>

#include "queue/model.h"
#include "queue/shortlist.h"

/* A page that would keep more serves so many deliveries at a visit that it can afford to be opened. */
enum { EXCERPT_MAX = SHORTLIST_MAX * 3 / 2 };

/* Picking. */

static bool is_scattered(struct page *page)
{
    const int64_t *count = page->counts.count;
    if (!page->prioritised && !count[ENTRY_HELD]) return false;
    bool is_mixed = count[ENTRY_READY] && shortlist_is_mixed(page);
    return is_mixed || (count[ENTRY_HELD] && count[ENTRY_READY] < SHORTLIST_MAX);
}

/* Finds how many held entries of its own group lie before each entry. Returns how many groups hold any. */
static size_t count_held_before(const struct page *page, uint16_t held_before[PAGE_ENTRIES])
{
    enum { SLOTS = 2 * PAGE_ENTRIES };
    const struct entry *latest_held[SLOTS] = {0}; /* A hash table, by group. */
    size_t groups = 0;
    for (size_t i = page->start; i < page->end; i++) {
        const struct entry *entry = &page->entries[i];
        size_t slot = (entry->group >> 1) % SLOTS;
        while (latest_held[slot] && latest_held[slot]->group != entry->group) slot = (slot + 1) % SLOTS;
        held_before[i] = latest_held[slot] ? held_before[latest_held[slot] - page->entries] + 1 : 0;
        if (entry->state != ENTRY_HELD) continue;
        groups += !latest_held[slot];
        latest_held[slot] = entry;
    }
    return groups;
}

NOINLINE bool excerpt_pick(struct page *page, struct picks *picks)
{
    if (!is_scattered(page) && !page->excerpt) return false;
    uint16_t held_before[PAGE_ENTRIES] = {0};
    size_t groups = page->counts.count[ENTRY_HELD] ? count_held_before(page, held_before) : 0;
    size_t held_share = MAX(SHORTLIST_MAX / MAX(groups, 1), 1);
    bool keeps_out = count_in(&page->counts, STATES_OUT) <= EXCERPT_MAX - SHORTLIST_MAX;
    picks->count = 0;
    for (size_t i = page->start; i < page->end; i++) {
        struct entry *entry = &page->entries[i];
        bool is_wanted = entry->state == ENTRY_READY  ? shortlist_has(page, entry)
                         : entry->state == ENTRY_HELD ? held_before[i] < held_share
                                                      : keeps_out && entry_is_out(entry);
        if (is_wanted && held_before[i] <= held_share) picks->entries[picks->count++] = entry;
    }
    return picks->count > 0;
}

/* Keeping. */

/* Excerpts are listed with the packed pages, but their memory comes out of the budget for open ones. */
static void move_budget(struct page *page, int64_t sign)
{
    struct model *model = page->queue->model;
    int64_t bytes = sign * page->capacity * (int64_t)sizeof(struct entry);
    model->excerpt_bytes += bytes;
    model->packed_pages.budget += bytes;
    model->open_pages.budget -= bytes;
}

/* They may have three quarters of it. */
static bool has_budget(const struct model *model)
{
    int64_t largest = EXCERPT_MAX * sizeof(struct entry);
    return model->excerpt_bytes + largest <= (model->excerpt_bytes + model->open_pages.budget) / 4 * 3;
}

static struct excerpt describe_left_out(const struct page *page)
{
    struct excerpt excerpt = {.first_id = INT64_MAX, .next_priority = NO_PRIORITY};
    for (const struct entry *entry = page->entries + page->start; entry < page->entries + page->end;
         entry++) {
        if (entry->state != ENTRY_GONE) excerpt.first_id = MIN(excerpt.first_id, entry->id);
        if (entry->state != ENTRY_READY || entry->priority <= excerpt.next_priority) continue;
        excerpt.next_priority = entry->priority;
        excerpt.next_id = entry->id;
    }
    return excerpt;
}

/* False if there is no memory for it, which is no failure. */
static bool close_with_excerpt(struct page *page, const struct picks *picks)
{
    struct excerpt *excerpt = malloc(sizeof *excerpt);
    struct entry *kept = malloc(picks->count * sizeof *kept);
    if (!excerpt || !kept || !page_pack(page)) {
        free(excerpt);
        free(kept);
        return false;
    }
    /* The page has been packed, so the holes that this leaves go with its array. */
    for (size_t i = 0; i < picks->count; i++) {
        kept[i] = *picks->entries[i];
        picks->entries[i]->state = ENTRY_GONE;
    }
    *excerpt = describe_left_out(page);
    page_close(page);
    buffer_trim(&page->packed);
    page->excerpt = excerpt;
    page->entries = kept;
    page->end = page->capacity = (uint16_t)picks->count;
    move_budget(page, 1);
    page_list_as_packed(page);
    return true;
}

void excerpt_close_page(struct page *page)
{
    struct picks picks;
    /* Where the index is so large that pages go cold between visits, an excerpt would never be used. */
    bool is_worthwhile = page->deliveries > 1 && !page->in_memory_only && has_budget(page->queue->model) &&
                         excerpt_pick(page, &picks) && picks.count <= EXCERPT_MAX;
    if (!is_worthwhile || !close_with_excerpt(page, &picks)) page_close(page);
}

/* Using. */

bool excerpt_lacks_next(const struct page *page, const struct entry *entry)
{
    const struct excerpt *excerpt = page->excerpt;
    return excerpt->next_priority >= page->top_priority && (!entry || excerpt->next_id < entry->id);
}

int64_t excerpt_first_id(const struct page *page)
{
    for (const struct entry *entry = page->entries; entry < page->entries + page->end; entry++)
        if (entry->state != ENTRY_GONE) return MIN(entry->id, page->excerpt->first_id);
    return page->excerpt->first_id;
}

void excerpt_apply(const struct page *page, struct entry *entries, size_t count)
{
    const struct entry *kept = page->entries + page_search(page, page->first_id);
    for (size_t i = 0; i < count && kept < page->entries + page->end; i++)
        if (entries[i].id == kept->id) entries[i] = *kept++;
}

void excerpt_end(struct page *page)
{
    move_budget(page, -1);
    free(page->excerpt);
    page->excerpt = NULL;
}
