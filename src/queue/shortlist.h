/* shortlist.h: a page's next few ready entries, in order of priority and then of id.
 *
 * Where priorities are mixed, a page's next entry can be anywhere in it. One scan of the page therefore finds
 * the next SHORTLIST_MAX. An entry that stops being ready stays listed until it reaches the front. */
#ifndef QUEUE_SHORTLIST_H
#define QUEUE_SHORTLIST_H

#include "queue/page.h"

enum { SHORTLIST_MAX = 32, SHORTLIST_ROOM = SHORTLIST_MAX * 3 / 2 };

/* A key is made of an entry's priority and its index in the page. The lowest is delivered first. */
struct shortlist {
    int64_t cutoff; /* Every entry that can be chosen, and whose key is below this, is listed. */
    uint32_t start, end;
    int64_t keys[SHORTLIST_ROOM]; /* Those in use are [start, end), and fall. Some may be repeated. */
};

/* The next of `page->entries` that can be chosen, if it has at least `*priority`. Otherwise NULL, and
 * `*priority` is lowered to the most that it may have. Running out of memory gives NULL too. */
struct entry *shortlist_first(struct page *page, int64_t *priority);
/* Whether the page's next entries differ in priority. They are then listed. */
bool shortlist_is_mixed(struct page *page);
/* Whether a ready entry is listed. */
bool shortlist_has(const struct page *page, const struct entry *entry);
/* For a page that has a shortlist, as these neighbouring entries become ready or stop being chosen. */
void shortlist_offer(struct page *page, const struct entry *first, size_t count);
/* Call it when the page's entries move. */
void shortlist_forget(struct page *page);

#endif
