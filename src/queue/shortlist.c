#include "queue/shortlist.h"

#include <stdlib.h>

#include "queue/model.h"

static int64_t priority_of(int64_t key)
{
    return PRIORITY_MAX - key / PAGE_ENTRIES;
}

static int64_t key_of(const struct page *page, const struct entry *entry)
{
    return (PRIORITY_MAX - entry->priority) * PAGE_ENTRIES + (entry - page->entries);
}

/* The key is below the cutoff. If the list is full, its highest key becomes the cutoff. */
static void insert(struct shortlist *list, int64_t key)
{
    if (list->end == SHORTLIST_ROOM) {
        list->end -= list->start;
        memmove(list->keys, list->keys + list->start, list->end * sizeof key);
        list->start = 0;
    }
    int64_t *at = list->keys + list->end++;
    for (const int64_t *first = list->keys + list->start; at > first && at[-1] < key; at--) *at = at[-1];
    *at = key;
    if (list->end - list->start > SHORTLIST_MAX) list->cutoff = list->keys[list->start++];
}

void shortlist_offer(struct page *page, const struct entry *first, size_t count)
{
    for (const struct entry *entry = first; entry < first + count; entry++)
        if (key_of(page, entry) < page->shortlist->cutoff) insert(page->shortlist, key_of(page, entry));
}

/* Lists the first of the entries that have at least this priority. Going backwards, each of equal priority is
 * better than the last, and so is the quickest to insert. */
static void list_from(struct page *page, int64_t priority)
{
    struct shortlist *list = page->shortlist;
    list->cutoff = (PRIORITY_MAX - priority + 1) * PAGE_ENTRIES;
    list->start = list->end = 0;
    for (const struct entry *first = page->entries + page->start, *entry = page->entries + page->end;
         entry > first;) {
        if ((--entry)->priority < priority) continue;
        if (entry_can_be_chosen(entry) && key_of(page, entry) < list->cutoff)
            insert(list, key_of(page, entry));
    }
}

/* Where many entries share the top priority, the others need not be sorted. */
static void refill(struct page *page, int64_t top_priority)
{
    list_from(page, top_priority);
    if (top_priority > -PRIORITY_MAX && page->shortlist->end < SHORTLIST_MAX / 2)
        list_from(page, -PRIORITY_MAX);
}

NOINLINE struct entry *shortlist_first(struct page *page, int64_t *priority)
{
    /* A new list's cutoff of 0 says that any entry may be missing from it. */
    if (!page->shortlist)
        page->shortlist = model_need(page->queue->model, calloc(1, sizeof *page->shortlist));
    for (struct shortlist *list = page->shortlist; list; list->end--) {
        if (list->start == list->end && priority_of(list->cutoff) >= *priority) refill(page, *priority);
        int64_t key = list->start == list->end ? list->cutoff : list->keys[list->end - 1];
        if (priority_of(key) < *priority) {
            *priority = priority_of(key);
            break;
        }
        struct entry *entry = &page->entries[key % PAGE_ENTRIES];
        if (entry_can_be_chosen(entry) && key_of(page, entry) == key) return entry;
    }
    return NULL;
}

static bool lists_several_priorities(const struct shortlist *list)
{
    return priority_of(list->keys[list->start]) != priority_of(list->keys[list->end - 1]);
}

bool shortlist_is_mixed(struct page *page)
{
    if (!shortlist_first(page, &(int64_t){-PRIORITY_MAX})) return false;
    if (!lists_several_priorities(page->shortlist)) list_from(page, -PRIORITY_MAX);
    return lists_several_priorities(page->shortlist);
}

bool shortlist_has(const struct page *page, const struct entry *entry)
{
    return page->shortlist && key_of(page, entry) < page->shortlist->cutoff;
}

void shortlist_forget(struct page *page)
{
    free(page->shortlist);
    page->shortlist = NULL;
}
