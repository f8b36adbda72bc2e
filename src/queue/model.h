/* model.h: every queue and every rule, as a state machine with no I/O, threads or clock.
 *
 * Its owner sets `now`, runs requests, and after each serves the waiters that it woke and calls
 * model_settle. If memory runs out in the middle of a change, `failed` is set: the model can then only be
 * destroyed, and the changes reported since it last settled must not be kept. */
#ifndef QUEUE_MODEL_H
#define QUEUE_MODEL_H

#include "base/arena.h"
#include "base/deque.h"
#include "queue/backing.h"
#include "queue/cache.h"
#include "queue/op.h"
#include "queue/rulebook.h"

struct dedupe_key {
    UT_hash_handle hh;
    uint64_t digest[2];
    int64_t id, expires_at;
    TAILQ_ENTRY(dedupe_key) link;
};

struct queue {
    UT_hash_handle hh;
    uint64_t key; /* A seeded hash of the name. */
    struct slice name;
    struct model *model;
    const struct settings *settings; /* In effect: the model's defaults, or an overlay of its own. */

    /* Its messages. */
    struct deque pages; /* In order of id. */
    struct heap line;   /* The pages that can give a message, foremost first. */
    struct tally tally;
    int64_t cold_waiting, cold_bytes; /* The part of its waiting messages whose pages are cold. */
    struct page *appendable;          /* The last page, if its packed form can be added to. */
    struct entry_base append_base;
    size_t largest_in_memory; /* Of the payloads that it has kept in memory only. */
    struct group *groups;
    TAILQ_HEAD(, dedupe_key) keys; /* Oldest first. */

    /* Stored when it is described. */
    bool kept;       /* Otherwise it exists only while it has messages. */
    bool subscribed; /* By its name, `parent+child`. */
    bool may_expire; /* A message with its own expiry has come since it was last empty. */
    enum list_end consuming_end;
    int64_t created_at, position;
    bool described;
    bool has_plus; /* Its name could subscribe it. */

    /* Stored when it is configured: what APIs set, packed like attributes. */
    struct buffer configuration;
    int64_t configured_at;
    struct settings *api; /* Parsed from it. */
    bool in_rulebook;

    struct queue *parent;
    TAILQ_HEAD(, queue) children;
    TAILQ_ENTRY(queue) sibling;
    uint32_t child_count;
    bool fed_others;

    TAILQ_HEAD(, waiter_link) waiters;
    int64_t waiter_count;
    STAILQ_ENTRY(queue) stirred_link;
    bool stirred;

    struct heap_node sweep;
    unsigned sweep_attempts; /* In a row that had to wait for a read. */
    int64_t used_at, last_wait;
    struct queue_counters counters;
    uint64_t stamp; /* The last request that counted it as a target. */
    uint32_t slot;

    void *reading; /* The backing's, while it reads for this queue. */
    struct {
        int64_t mark; /* Delivering this id starts the next read; 0 for none. */
        int64_t next, delivered_at_loss;
        uint32_t window;
    } ahead;
    uint64_t snapshot_at; /* The journal's. */
};

/* Why a request could not go on. */
enum obstacle { OBSTACLE_NONE, OBSTACLE_LATER, OBSTACLE_UNREADABLE, OBSTACLE_NO_ROOM };

struct model {
    struct backing *backing;
    uint64_t seed;
    int64_t now;
    int64_t clock_offset; /* `now` less the wall clock, which may step while `now` does not. */
    bool failed;
    bool replaying; /* No rule applies yet, and nothing is reported. */

    int64_t next_id;
    int64_t reserved_id; /* Ids below this may have gone to messages kept in memory only. */
    int64_t durable_id;  /* Set by the owner: the puts of ids below this are durable. */
    enum server_mode mode;

    struct rulebook *book;
    struct settings defaults;
    int64_t largest_body;
    bool has_fanout; /* Some queue has, or has had, a subscriber or alias targets. */

    struct queue *table, *recent;
    struct deque slots, free_slots; /* A queue keeps its slot for life, which gives scans a cursor. */
    STAILQ_HEAD(, queue) stirred;

    struct cache cache;
    size_t bytes_being_read; /* Counted by the backing. */
    struct shelf open_pages, packed_pages, emptied_pages;
    struct shelf pinned_pages; /* Packed, and never to go cold. */
    int64_t memory_only_bytes, blocked, timed;
    int64_t page_count, description_bytes; /* The latter: every queue's name and configuration. */
    int64_t freed_bytes;                   /* A running sum of what has become dead in the journal. */
    int64_t outdated_bytes;                /* Likewise of stored pages that have changed since. */

    struct heap alarms, overdue, sweeps, deadlines;
    unsigned wake_attempts; /* In a row that had to wait for a read. */
    struct dedupe_key *keys;
    struct dedupe_key *key_cursor; /* The journal's; moved on when its key is dropped. */
    struct holding *holdings;
    LIST_HEAD(, session) sessions;
    struct store_totals totals;

    /* The request being run. */
    uint64_t stamp;
    bool patient;   /* It has changed nothing that a second try would repeat, and may wait for a read. */
    bool divisible; /* It may stop between one message and the next. */
    enum obstacle obstacle;
    struct queue *obstacle_queue;
    unsigned pages_opened;
    uint64_t progress;
    struct deque targets;
    struct buffer scratch, wanted;
};

struct request {
    struct op *op;
    struct arena *arena;
    struct session **session;
    bool chained;     /* It must finish now. */
    bool merged;      /* It stands for several, and may serve only the first few of them. */
    bool reserves;    /* A delivery only sets aside what it would give, until model_unreserve. */
    bool independent; /* Result: its reply depends on no change that is not yet durable. */

    /* Kept from try to try; zero at first. */
    uint8_t attempts;
    bool started;
    union {
        enum op_status first_refusal; /* OP_REDRIVE */
        uint32_t match_count;         /* OP_REMOVE_EQUAL */
    };
    int64_t *matches;
    int64_t wait_until;
    int64_t cursor, last_id;
};

enum outcome {
    OUTCOME_DONE,
    OUTCOME_WAIT,  /* It has ended in OP_EMPTY, but would rather wait until request.wait_until. */
    OUTCOME_LATER, /* Run it again when the read for model.obstacle_queue has ended. */
};

/* Takes the rulebook over, whatever the outcome. It starts out replaying. */
struct model *model_create(struct backing *backing, struct rulebook *book, int64_t memory);
void model_destroy(struct model *model);
/* Ends the replay. False if a page that it needs cannot be read, or memory ran out. */
MUST_CHECK bool model_start(struct model *model);
void model_set_rulebook(struct model *model, struct rulebook *book);

/* About the most that the operation will add to a journal. */
size_t model_cost(struct model *model, const struct op *op);
/* Whether it is a lease or a move that leaves another page to be stored, and may empty none. */
bool model_grows_index(struct model *model, const struct op *op);
enum outcome model_run(struct model *model, struct request *request);
/* Makes ready again, in their places, the messages that this delivery has reserved. */
void model_unreserve(struct model *model, const struct op *op);
/* Counts operations like this one that have had their last try. */
void model_finish(struct model *model, const struct op *op, uint32_t count);
/* Frees what has emptied, and brings memory back within the budget. */
void model_tidy(struct model *model);

static inline void model_settle(struct model *model)
{
    if (!TAILQ_EMPTY(&model->emptied_pages.pages) || model->open_pages.bytes > model->open_pages.budget ||
        model->packed_pages.bytes > model->packed_pages.budget)
        model_tidy(model);
}

/* model_tick has work once `now` is past this. */
static inline int64_t model_next_tick(const struct model *model)
{
    return MIN(heap_least(&model->alarms), heap_least(&model->sweeps));
}

/* Ends delays and leases, expires messages, keys and idle queues. It does a bounded amount, and returns
 * true if it should be called again soon even though no time has passed. */
bool model_tick(struct model *model);

/* The end of a read_later: each piece that was read intact, then the queue itself. */
void model_loaded(struct queue *queue, const struct wanted *wanted, struct slice bytes);
void model_resume(struct queue *queue);

/* The registry of queues. Finding gives NULL for an unknown name, and obtaining when out of memory. */
struct queue *queue_find(struct model *model, struct slice name);
struct queue *queue_find_by_key(const struct model *model, uint64_t key);
struct queue *queue_obtain(struct model *model, struct slice name);
/* Drops its messages, keys and API settings. It is freed once nothing refers to it. */
void queue_erase(struct queue *queue);
/* Replaces what APIs have set. On failure nothing changes. */
MUST_CHECK bool queue_set_configuration(struct queue *queue, struct slice packed, struct error *error);
void queue_remember_key(struct queue *queue, const struct dedupe_key *key);

static inline struct page *queue_page(const struct queue *queue, size_t index)
{
    return deque_at(&queue->pages, index)->pointer;
}

/* NULL for a free slot. */
static inline struct queue *model_slot(const struct model *model, size_t slot)
{
    return deque_at(&model->slots, slot)->pointer;
}

/* What receipts carry, so that one from another data folder names nothing here. */
static inline uint32_t model_tag(const struct model *model)
{
    return (uint32_t)(model->seed ^ model->seed >> 32);
}

static inline bool model_check(struct model *model, bool had_memory)
{
    if (!had_memory) model->failed = true;
    return had_memory;
}

static inline void *model_need(struct model *model, void *allocated)
{
    model_check(model, allocated != NULL);
    return allocated;
}

/* Frees the payload of an entry kept in memory only. */
void payload_release(struct model *model, struct entry *entry);

#endif
