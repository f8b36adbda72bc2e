/* storage.h: what the model needs from whatever stores it. The model does no I/O, and none of these calls
 * blocks.
 *
 * The model reports each change as it happens. A report gives the result for one queue, with no rule left to
 * apply, so replaying the reports through index.h rebuilds the queues whatever the settings and the time are
 * by then. */
#ifndef QUEUE_STORAGE_H
#define QUEUE_STORAGE_H

#include "queue/op.h"
#include "queue/page.h"

struct dedupe_key;
struct list_balance;
struct redrive_task;
struct schedule;

enum read_result { READ_OK, READ_DAMAGED, READ_FAILED };

/* A payload or an index page that is to be read back. A page is named by any id in it. */
struct read_item {
    struct extent extent;
    uint32_t envelope_size;
    bool is_page;
    bool is_uncached; /* The payload is used once, in the read's own buffer. */
    int64_t id;
};

static inline struct read_item payload_item(const struct entry *entry)
{
    return (struct read_item){
        .extent = {entry->location, (uint32_t)entry_payload_size(entry), entry->checksum},
        .envelope_size = entry->envelope_size,
        .id = entry->id};
}

static inline struct read_item page_item(const struct page *page)
{
    return (struct read_item){.extent = page->stored, .is_page = true, .id = page->last_id};
}

/* A run of messages on its way into a queue. */
struct arrival {
    struct entry *entries;
    size_t count;
    const struct draft *drafts; /* Their bodies, or NULL if those are stored already. */
    struct slice envelope;
};

/* What some room is wanted for. The model says only that; the storage decides who gets room when it is
 * scarce, and refuses these roughly from the first to the last. */
enum purpose {
    FOR_PUT,
    FOR_OPTIONAL,    /* Work that can be left undone, such as moving a message that could also stay. */
    FOR_GROWTH,      /* A change that leaves more of the index to be stored, and frees nothing. */
    FOR_SIDE_EFFECT, /* A change that no operation asked for, such as dropping an expired message. */
    FOR_CHANGE,
    FOR_DROPPING,    /* A flush or a deletion. */
    FOR_MAINTENANCE, /* The storage's own. */
};

enum room { ROOM_READY, ROOM_SOON /* Ask again later. */, ROOM_NONE, ROOM_NO_MEMORY };

struct storage {
    /* Asks for room for reports of about this many bytes, which will then be stored together or not at all.
     * It lasts until the next call. */
    enum room (*reserve)(struct storage *storage, size_t bytes, enum purpose purpose);

    /* Stores the payloads too, and sets the entries' locations. */
    void (*put)(struct storage *storage, struct queue *queue, const struct arrival *arrival);
    /* For an entry whose payload is stored already. */
    void (*added)(struct storage *storage, struct queue *queue, const struct entry *entry);
    /* Likewise, but under an id that it has had before, which may lie among the others. */
    void (*restored)(struct storage *storage, struct queue *queue, const struct entry *entry);
    void (*updated)(struct storage *storage, struct queue *queue, const struct entry *entry);
    /* Stores a new payload for the entry, and sets its location. */
    void (*rewritten)(struct storage *storage, struct queue *queue, struct entry *entry,
                      struct slice payload);
    void (*priority_set)(struct storage *storage, struct queue *queue, const struct entry *entry);
    void (*removed)(struct storage *storage, struct queue *queue, int64_t first_id, int64_t last_id);
    /* The queue's metadata: whether it is kept, its list direction, and so on. */
    void (*described)(struct storage *storage, struct queue *queue);
    void (*configured)(struct storage *storage, struct queue *queue);
    void (*deleted)(struct storage *storage, struct queue *queue);
    void (*key_added)(struct storage *storage, struct queue *queue, const struct dedupe_key *key);
    void (*keys_forgotten)(struct storage *storage, struct queue *queue);
    void (*group_rules_set)(struct storage *storage, struct queue *queue, struct slice name,
                            const struct group_rules *rules);
    /* By a group, or by the queue itself if `group` is 0. */
    void (*rate_spent)(struct storage *storage, struct queue *queue, uint64_t group, int64_t paid_until);
    void (*balance_changed)(struct storage *storage, const struct list_balance *list);
    /* An empty definition removes the schedule. */
    void (*schedule_defined)(struct storage *storage, struct queue *queue, struct slice name,
                             struct slice definition);
    void (*schedule_advanced)(struct storage *storage, const struct schedule *schedule);
    void (*redrive_started)(struct storage *storage, const struct redrive_task *task);
    void (*redrive_advanced)(struct storage *storage, const struct redrive_task *task);
    /* The mode, or the ids reserved. */
    void (*server_changed)(struct storage *storage);
    /* A long flush has begun or ended. */
    void (*flush_changed)(struct storage *storage);
    /* The model is about to drop this item, because it was read back damaged. */
    void (*lost)(struct storage *storage, const struct queue *queue, const struct read_item *item);

    /* Sets queue->reading, reads in the background, and then calls the model_read_ functions. A read of no
     * items serves as a pause: other work gets a turn before it ends. Out of memory, it leaves queue->reading
     * NULL. */
    void (*start_read)(struct storage *storage, struct queue *queue, const struct read_item *items,
                       size_t count);
    /* Makes the page's `stored` and `usage` current, so that it can be evicted. False if it cannot be now. */
    bool (*store_page)(struct storage *storage, struct page *page);
};

#endif
