/* moved.h: finding and counting the messages that were moved into a queue, without a scan.
 *
 * A move gives a message a new id, so each page notes the range of its entries' first ids. It also notes how
 * many of them have a source, and which source if they share one. A queue adds those up by source. A page
 * with several sources, as in a shared dead-letter queue, is read once after a restart to be added up, which
 * keeps a page's note the same size whatever it holds. */
#ifndef QUEUE_MOVED_H
#define QUEUE_MOVED_H

#include "queue/index.h"

/* Pages are passed over this much faster than entries are searched. */
enum { PAGES_PER_WORK = 4 };

static inline bool page_may_have_source(const struct page *page, uint64_t source)
{
    return page->moved.sourced && (page->moved.source == source || page->moved.source == MIXED_SOURCES);
}

static inline bool page_may_have_origin(const struct page *page, int64_t first_id)
{
    return first_id >= page->moved.least_first_id && first_id <= page->moved.most_first_id;
}

/* For index.c, as entries that have an origin or a source come and go. */
void moved_count(struct page *page, const struct entry *entry, int64_t count);
/* Likewise as a page is dropped whole. */
void moved_forget_page(struct page *page);
/* Gives a page from a checkpoint its note. */
void moved_adopt(struct page *page, struct moved_entries moved);
/* The note of a page that may hold anything, as one from format 1 may. */
#define MOVED_UNKNOWN ((struct moved_entries){INT64_MIN, INT64_MAX, MIXED_SOURCES, PAGE_ENTRIES, 0})

/* How many of the queue's messages came from that source. It is too low if the step has met an obstacle. */
int64_t count_from_source(struct queue *queue, uint64_t source, struct step *step);

/* The newest message that was moved here and first had that id, and that came from `source` unless that is 0.
 * `cursor` starts as 0, and keeps its place from try to try. */
struct entry_ref find_moved(struct queue *queue, int64_t first_id, uint64_t source, int64_t *cursor,
                            struct step *step);

#endif
