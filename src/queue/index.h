/* index.h: finding, adding and removing a queue's entries. It applies no rule and reports no change.
 *
 * A function that takes a step may need a page that is on disk. It then notes that obstacle in the step and
 * finds nothing. The step may be NULL where the pages are known to be in memory, as when applying what has
 * just been prepared. */
#ifndef QUEUE_INDEX_H
#define QUEUE_INDEX_H

#include "queue/step.h"

/* An entry in an open page. It stays valid until the queue gains an entry or the model settles. */
struct entry_ref {
    struct page *page;
    struct entry *entry;
};

#define NO_ENTRY ((struct entry_ref){0})

/* Opens a page of any form. If it must be read, so are the next few that have entries in `states`. */
MUST_CHECK bool index_open_page(struct page *page, unsigned states, struct step *step);
/* For a step that `takes_excerpts`, it counts an excerpt as good enough. */
MUST_CHECK bool index_reach_page(struct page *page, unsigned states, struct step *step);
/* The position of the first page that could hold this id or a higher one. */
size_t index_page_at(const struct queue *queue, int64_t id);
struct entry_ref index_find(struct queue *queue, int64_t id, struct step *step);
/* As index_find, but the entry may be in an excerpt (excerpt.h), and then lasts until its page is opened. */
struct entry_ref index_find_alone(struct queue *queue, int64_t id, struct step *step);
/* The ready entry, not yet chosen, with the highest priority and then the lowest id. If an overdue page comes
 * first, that page with no entry. If the step `takes_excerpts`, the entry may be in one. It then outlasts the
 * opening of its page only in the selection, once it is marked as chosen. */
struct entry_ref index_first_ready(struct queue *queue, struct step *step);
/* Marks or unmarks a run of ready entries as chosen, so that a delivery can look for the one behind them. No
 * mark outlasts the prepare phase that set it. */
void index_set_chosen(struct entry_ref first, size_t count, bool chosen);

/* Makes an open page's top priority exact. */
void index_find_top_priority(struct page *page);

/* No entry in these states has a lower id. It saves passing over pages of delayed or leased messages. */
int64_t index_lowest_id(const struct queue *queue, unsigned states);

/* An iterator over the entries in given states, from either end. */
struct walk {
    struct queue *queue;
    unsigned states;
    bool backward;
    int64_t from; /* The first id to consider. It follows the walk, so a later walk can go on from it. */
    int64_t skip; /* Entries to pass over first. */

    struct page *page;
    size_t page_index, index;
};

static inline struct walk walk_from_tail(struct queue *queue, unsigned states)
{
    return (struct walk){.queue = queue, .states = states, .backward = true, .from = INT64_MAX};
}

/* Entries may be updated and removed on the way. */
struct entry_ref walk_next(struct walk *walk, struct step *step);
/* For a scan that will go on from where it stopped: counts the work, and pauses the step when that is due. */
struct entry_ref walk_next_paced(struct walk *walk, struct step *step);

/* Whether a new entry would go into an open page, so that its payload is worth caching. */
bool index_is_warm(const struct queue *queue);
/* The ids rise from above all others, or fall from below. It takes over a payload kept in memory only. */
void index_insert(struct queue *queue, const struct entry *run, size_t count);
/* Adds a cold page that a checkpoint lists. */
void index_adopt(struct page *page, int64_t alarm_at);
void index_adopt_priorities(struct page *page, uint16_t prioritised, uint16_t urgent, int64_t top_priority);
void index_update(struct entry_ref ref, enum entry_state state, int64_t until, uint32_t deliveries);
/* The entry's history, to be changed. Call index_update afterwards. */
static inline struct history *index_edit_history(struct entry_ref ref)
{
    ref.entry->history_patched = true;
    return &ref.entry->history;
}

/* For a payload that is being stored anew. The caller then sets its location. */
void index_set_envelope(struct entry_ref ref, uint32_t envelope_size, uint32_t checksum);
void index_set_priority(struct entry_ref ref, int64_t priority);
/* Removes the run that starts at `first`. */
void index_remove(struct entry_ref first, size_t count);
/* Pages that lie wholly in the range are dropped unread. After an obstacle, call it again. */
void index_remove_range(struct queue *queue, int64_t first_id, int64_t last_id, struct step *step);
/* Drops everything, without unlocking groups. */
void index_clear(struct queue *queue);

/* Sets when the page's earliest delay or lease ends; INT64_MAX for never. */
void index_set_alarm(struct page *page, int64_t at);
void index_mark_overdue(struct page *page);

/* For reinsert.c. The first makes an empty page at that position, or gives NULL. */
struct page *index_add_page(struct queue *queue, size_t at);
void index_count_added(struct page *page, const struct entry *entry);
/* Once another page of the queue has counted it. */
void index_count_handed_on(struct page *page, const struct entry *entry);
/* The heap of ready pages orders a page by the last id that it had when it was filed there. Call this to file
 * it anew before another page is added beside it. */
void index_reorder_page(struct page *page);

/* Frees the pages that have been emptied. */
void index_free_emptied(struct model *model);
/* The same for one queue, from which the step in hand has removed nothing. */
void index_free_emptied_in(struct queue *queue);

#endif
