/* excerpt.h: the few entries that a packed page keeps open, because deliveries will want them next.
 *
 * A page is *scattered* if the order of delivery will keep leaving it and coming back, as when priorities are
 * mixed or groups take turns. A long queue's pages cannot all stay open, and opening one for each message
 * costs ten times what the rest of a lease does. So a scattered page that is closed keeps an excerpt in
 * `page->entries`: its shortlist, the first held entries of each group, and those that are out.
 *
 * The excerpt's entries can be changed and removed as usual, and override the packed ones. Only deliveries
 * and receipts use them. Everything else opens the page, which merges the two. Two facts let a delivery
 * trust what it finds:
 *
 *   - No ready entry that was left out goes before `next_priority` and `next_id`.
 *   - No held entry that was left out lies before an entry of its own group that was kept. */
#ifndef QUEUE_EXCERPT_H
#define QUEUE_EXCERPT_H

#include "queue/page.h"

/* What is known of the entries that were left out. */
struct excerpt {
    int64_t first_id;               /* INT64_MAX if there are none. */
    int64_t next_priority, next_id; /* NO_PRIORITY if none is ready. */
};

/* The entries that an excerpt would keep, in order of id. */
struct picks {
    size_t count;
    struct entry *entries[PAGE_ENTRIES];
};

/* For a page that is open or has an excerpt. False if it is not scattered. */
bool excerpt_pick(struct page *page, struct picks *picks);
/* Closes an open page, and keeps an excerpt if that is worthwhile and there is memory for it. */
void excerpt_close_page(struct page *page);

/* Whether a ready entry that was left out goes first. `entry` is the first that was kept and has the page's
 * top priority, or NULL. */
bool excerpt_lacks_next(const struct page *page, const struct entry *entry);
/* The page's lowest id. */
int64_t excerpt_first_id(const struct page *page);

/* For page.c. The first copies the excerpt over the page's unpacked entries. The second makes the page stop
 * counting as having an excerpt, and leaves `page->entries` to the caller. */
void excerpt_apply(const struct page *page, struct entry *entries, size_t count);
void excerpt_end(struct page *page);

#endif
