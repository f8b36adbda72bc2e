/* page.h: up to PAGE_ENTRIES neighbouring entries of a queue's index.
 *
 * A page is open (an array of entries), packed (a dozen bytes an entry) or cold (only in the journal).
 * Whatever its form, its counts say what it holds, so most questions need not open it. Pages that go unused
 * are packed and then left on disk, which keeps memory within a budget however long the queues are.
 * A packed page may keep a few entries open: see excerpt.h. */
#ifndef QUEUE_PAGE_H
#define QUEUE_PAGE_H

#include <sys/queue.h>

#include "base/heap.h"
#include "queue/entry.h"

enum { PAGE_ENTRIES = 512 };

/* Below every priority. */
#define NO_PRIORITY (-PRIORITY_MAX - 1)

/* Bytes in the journal. */
struct extent {
    uint64_t location;
    uint32_t size, checksum;
};

/* The part of the journal that a location lies in. Space is given back a segment at a time. */
static inline uint32_t segment_of(uint64_t location)
{
    return (uint32_t)(location >> 32);
}

/* Payload bytes that a page has in one segment. */
struct usage {
    uint32_t segment, bytes;
};

/* Pages in one form, least recently used first. */
struct page_list {
    TAILQ_HEAD(page_queue, page) pages;
    int64_t bytes, budget;
};

/* What a page knows of its entries that came from other queues: see moved.h. */
struct moved_entries {
    int64_t least_first_id, most_first_id; /* No first id lies outside these. Zeros if none has one. */
    uint64_t source;                       /* That of all the entries that have one, or MIXED_SOURCES. */
    uint16_t sourced;                      /* How many have one, at most. */
    uint32_t tally_round;                  /* The queue's tally includes them while this is its round. */
};
enum { MIXED_SOURCES = 1 };

struct page {
    struct queue *queue;
    int64_t first_id, last_id; /* Packed entries below first_id are gone: taking the head rewrites nothing. */
    struct entry_counts counts;
    int64_t top_priority; /* No ready entry has a higher one. */
    uint16_t prioritised; /* How many entries have a priority other than 0. */
    int64_t ready_since;  /* Of its waiting entries, unless it is open: see page_ready_since. */
    int64_t delay_floor;  /* No delay in it ends sooner. 0 until a search for the soonest raises it. */
    struct moved_entries moved;

    struct entry *entries; /* When it is open, or has an excerpt. Those in use are [start, end). */
    struct excerpt *excerpt;
    struct shortlist *shortlist; /* Or NULL. */
    uint32_t deliveries;         /* How many it has served since it was last cold. */
    uint16_t start, end, capacity;
    uint16_t ready_from;     /* No entry before this one can be chosen. */
    uint16_t last_updated;   /* A hint for page_search. */
    uint16_t chosen;         /* How many are chosen. */
    uint16_t in_memory_only; /* Such entries keep the page open. */

    /* The packed bytes, with the patch applied, give the entries. */
    uint16_t packed_count, patch_size;
    struct buffer packed; /* Empty when the page is cold, or must be packed afresh. */
    struct extent stored; /* Where the journal has the same bytes; size 0 if it has not. */
    char *patch;
    bool patch_is_stale;   /* An entry has changed since the patch was written. */
    bool from_earlier_run; /* The packed bytes and the patch predate a restart. */
    bool had_excerpt;      /* It had one when it was last opened. */
    bool has_grown_down;   /* By a put at the head, since a checkpoint last listed it. */
    bool pinned;           /* See page_set_pinned. */
    bool overdue;          /* A delay or lease in it has ended, and its entries do not show that yet. */

    /* Which segments the payloads lie in, so that a cold page can say what it needs kept. */
    bool usage_current;
    uint32_t usage_count;
    struct usage *usage;

    struct heap_node ready_node; /* In queue.ready_pages while it is overdue or has a ready entry. */
    struct heap_node alarm;      /* In model.alarms by its earliest `until`, or in model.overdue. */
    TAILQ_ENTRY(page) link;
    struct page_list *list; /* NULL when it is cold, or must stay open. */
    uint32_t listed_bytes;
};

static inline bool entry_can_be_chosen(const struct entry *entry)
{
    return entry->state == ENTRY_READY && !entry->chosen;
}

static inline bool page_is_open(const struct page *page)
{
    return page->entries && !page->excerpt;
}

static inline bool page_is_cold(const struct page *page)
{
    return !page->entries && page->packed.size == 0;
}

/* Whether a checkpoint can list it as it is. */
static inline bool page_is_stored(const struct page *page)
{
    return page->stored.size && !page->patch_is_stale;
}

/* The earliest time at which one of its waiting entries became ready. */
int64_t page_ready_since(const struct page *page);

/* An empty page, or NULL. */
struct page *page_create(struct queue *queue);
void page_destroy(struct page *page);
/* Frees those of its messages that are kept in memory only. */
void page_release_payloads(struct page *page);

/* Makes a page that is not cold open, and marks it used. False if memory ran out. */
MUST_CHECK bool page_open(struct page *page);
/* Gives a cold page its packed form back. */
void page_load(struct page *page, struct slice packed);
/* These entries' states or delivery fields have changed. */
void page_note_change(struct page *page, struct entry *first, size_t count);
/* Its entries have changed in a way that no patch can say, so it must be packed and stored afresh. */
void page_invalidate(struct page *page);
void page_set_patch(struct page *page, struct slice patch);
/* Makes the packed bytes and the patch of a page that is not cold current. Entries kept in memory only are
 * left out. */
MUST_CHECK bool page_pack(struct page *page);
/* The entries of a page that is not cold, holes included, without opening it. */
struct entry *page_view(const struct page *page, struct entry scratch[PAGE_ENTRIES], size_t *count);
/* Makes `usage` current. */
MUST_CHECK bool page_survey(struct page *page, struct entry scratch[PAGE_ENTRIES]);

/* These add as much of a run as the page has room for, which is at least one entry, and return how much: 0
 * when out of memory. The counts are the caller's to keep. */
MUST_CHECK size_t page_prepend(struct page *page, const struct entry *entry);
MUST_CHECK size_t page_append(struct page *page, const struct entry *run, size_t count);
MUST_CHECK size_t page_append_packed(struct page *page, const struct entry *run, size_t count);
/* Adds an entry in order of id to an open page that is not full. NULL when out of memory. */
MUST_CHECK struct entry *page_insert(struct page *page, const struct entry *entry);
/* The index of the first entry, or hole, of an open page whose id is at least this one. */
size_t page_search(const struct page *page, int64_t id);

/* Among `entries`. NULL if it is not there, or is a hole. */
struct entry *page_find(const struct page *page, int64_t id);

void page_move_to(struct page *page, struct page_list *list);
/* Puts a packed page on the list of those that may be evicted, or of those that may not. */
void page_list_as_packed(struct page *page);
/* The storage pins the pages that it works on. They are not evicted until they are unpinned or emptied. */
void page_set_pinned(struct page *page, bool pinned);
/* Packs an open page, and frees its entries. */
void page_close(struct page *page);
/* Adds a cold page to its queue's count of those, or with a `sign` of -1 takes it off. */
void page_count_cold(const struct page *page, int64_t sign);
/* For a packed page that has been stored. */
void page_make_cold(struct page *page);

#endif
