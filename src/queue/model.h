/* model.h: every queue and every rule, as a state machine with no I/O, threads or clock.
 *
 * Its owner sets `now` and runs operations. After each it serves the waiters that were woken, and calls
 * model_settle. Nothing here blocks: an operation that lacks something stops, and says what it waits for
 * (step.h). If memory runs out in the middle of a change, `failed` is set. The model can then only be
 * destroyed, and the changes reported since it last settled must not be kept. */
#ifndef QUEUE_MODEL_H
#define QUEUE_MODEL_H

#include "base/arena.h"
#include "base/deque.h"
#include "base/slot_table.h"
#include "queue/cache.h"
#include "queue/dedupe.h"
#include "queue/list_ends.h"
#include "queue/locator.h"
#include "queue/op.h"
#include "queue/priorities.h"
#include "queue/rulebook.h"
#include "queue/storage.h"

struct step;

struct id_range {
    int64_t first_id, last_id;
};

struct queue {
    uint64_t key; /* A seeded hash of the name. */
    struct slice name;
    struct model *model;
    const struct settings *settings; /* In effect: the model's defaults, or an overlay of its own. */

    /* Its messages. */
    struct deque pages;      /* In order of id. */
    struct heap ready_pages; /* Those that may have a message to give, by priority and then by id. */
    struct entry_counts counts;
    int64_t cold_waiting, cold_bytes; /* The part of its waiting messages whose pages are cold. */
    struct page *appendable;          /* The last page, if its packed form can be added to. */
    struct entry_base append_base;
    size_t largest_in_memory; /* Of the payloads that it has kept in memory only. */
    struct priorities priorities;
    struct {
        int64_t count;          /* Its messages that have a source, apart from those in unknown pages. */
        int64_t unknown_pages;  /* Those whose note is MOVED_UNKNOWN. */
        struct tally tally;     /* Its messages by their source. */
        int64_t untallied_from; /* Pages from this id on may be missing from the tally; 0 if none is. */
        uint32_t round;         /* Rises each time that the tally is begun again. */
    } sources;                  /* See moved.h. */
    struct id_range moved_ids;  /* Covers the first ids of the messages that were moved here. */
    TAILQ_HEAD(key_chunks, key_chunk) key_chunks; /* Oldest first. */
    int64_t key_count;

    /* See groups.h and limits.c. */
    struct group *groups;
    struct heap open_groups, throttled_groups;
    TAILQ_HEAD(, group) idle_groups;
    LIST_HEAD(, named_rules) own_rules;
    int32_t idle_group_count, own_rules_count;
    int64_t paid_until; /* See rates.h. */
    int64_t offered;    /* Messages that are on offer, and will count towards the rate if they are taken. */
    int64_t paused_until, pause_length; /* See pause.c. */
    struct heap_node limit_timer;
    struct postponed {
        int64_t until, count;
    } postponed; /* See postpone_divert. */

    /* Stored when it is described. */
    bool kept;                   /* Otherwise it exists only while it has messages. */
    bool subscribed;             /* By its name, `parent+child`. */
    bool may_expire;             /* A message with its own expiry has come since it was last empty. */
    enum list_end consuming_end; /* Its head, or END_ANY if no Redis push has named one: see list_ends.h. */
    int64_t created_at, position;
    uint64_t other_dead_letter_queue; /* The key of the last one that a consumer named, or 0. */
    bool described;                   /* The storage has these fields as they are. */
    bool has_plus;                    /* Its name could subscribe it. */

    /* Stored when it is configured: what APIs set, packed like attributes. */
    struct buffer configuration;
    int64_t configured_at;
    int64_t settings_since; /* When those in effect were last worked out. Not stored. */
    struct settings *api;   /* Parsed from it. */
    bool in_rulebook;

    struct queue *parent;
    TAILQ_HEAD(, queue) children;
    TAILQ_ENTRY(queue) sibling;
    uint32_t child_count;
    bool fed_others;

    TAILQ_HEAD(, waiter_link) waiters;
    int64_t waiter_count;
    STAILQ_ENTRY(queue) notified_link;
    bool notified;

    struct heap_node sweep;
    int64_t used_at, last_wait;
    struct queue_counters counters;
    uint64_t last_put; /* The number of the last put that counted it as a target. */
    LIST_ENTRY(queue) same_tag;
    uint32_t slot;
    uint32_t flush_number; /* Of the last long flush that has passed it, or that began before it was made. */

    void *reading;          /* The storage's, while it reads for this queue. There is one read at a time. */
    struct id_range pinned; /* The pages that stay in memory meanwhile. */
    struct {
        int64_t mark; /* Delivering this id starts the next read; 0 for none. */
        int64_t next, priority, delivered_at_loss;
        uint32_t window;
    } ahead;              /* See read_ahead.c. */
    uint64_t snapshot_at; /* The journal's. */

    struct deque schedules; /* In order of name. */
    struct deque redrives;  /* Its tasks, oldest first. */
};

/* The numbers are stored. */
enum flush_state { FLUSH_ENDED, FLUSH_UNDER_WAY, FLUSH_ENDED_AT_START };

/* A flush of more queues than a transaction may go over: see flush.c. */
struct long_flush {
    enum flush_state state;
    uint32_t number, last_completed;
    size_t slot;
};

/* Passes a new rulebook on to the queues, some at a time: see reload.c. */
struct reload {
    struct deque old_books; /* Empty unless it is under way. */
    size_t slot;
    int64_t last_turn_at, largest_body;
};

struct model {
    struct storage *storage;
    uint64_t seed;
    int64_t now;
    int64_t clock_offset; /* `now` less the wall clock, which may step while `now` does not. */
    bool failed;
    bool replaying; /* No rule applies yet, and nothing is reported. */

    int64_t next_id;
    int64_t reserved_id; /* Ids below this may have gone to messages kept in memory only. */
    int64_t durable_id;  /* Set by the owner: the puts of ids below this are durable. */
    uint16_t lease_mark; /* Set by the owner, at random at each start, and not to 0. See entry_lease_mark. */
    enum server_mode mode;

    struct rulebook *book;
    struct settings defaults;
    int64_t largest_body;
    bool has_group_rates; /* Some group has, or has had, a rate. */
    bool has_fanout;      /* Some queue has, or has had, a subscriber or alias targets. */

    struct reload reload;
    struct long_flush flush;

    struct slot_table table; /* Of queues, by key. */
    struct queue *recent;
    struct group *recent_groups[1024]; /* See groups.c. */
    struct deque slots, free_slots;    /* A queue keeps its slot for life, which gives scans a cursor. */
    STAILQ_HEAD(, queue) notified;

    struct cache cache;
    size_t bytes_being_read; /* Counted by the storage. */
    struct page_list open_pages, packed_pages, emptied_pages;
    int64_t excerpt_bytes;                /* Moved from the budget for open pages to that for packed ones. */
    struct page_list pinned_pages;        /* Packed, and not to be evicted. */
    bool eviction_paused;                 /* Set by the owner: no page goes cold. */
    const struct queue *unreadable_queue; /* Its read has just failed, so it is not to be tried at once. */
    int64_t memory_only_bytes;
    int64_t timed; /* Messages that are delayed or out. */
    int64_t page_count, patch_bytes, group_count;
    int64_t description_bytes; /* Every queue's name, configuration, groups' rules, schedules and tasks. */
    int64_t freed_bytes;       /* A running sum of what has become dead in the storage. */
    int64_t outdated_bytes;    /* Likewise of stored pages that have changed since. */

    struct heap alarms, overdue; /* Of pages: those with a delay or lease that will end, or has ended. */
    struct heap sweeps;          /* Of queues, by when to look for what has expired. */
    struct heap limit_timers;    /* Of queues, by when a rate or a pause lifts. */
    struct heap deadlines;       /* Of waiters. */
    struct key_table keys;
    struct open_reads *open_reads;
    LIST_HEAD(, session) sessions;
    struct store_totals totals;

    /* Working memory, reused by each step. */
    uint64_t put_number;
    int64_t copies_since_pause; /* Made by fanout. */
    struct deque targets;
    struct buffer scratch, runs, read_items, undo_log;

    struct {
        LIST_HEAD(, schedule) all;
        int64_t count, size;
        struct heap due;
        struct heap_node alarm; /* In `sweeps`, for the top of `due`. */
    } schedules;

    LIST_HEAD(, queue) queues_by_tag[LOCATOR_TAGS];
    struct {
        struct heap due;        /* The tasks that are running. */
        struct heap_node alarm; /* In `sweeps`, for the top of `due`. */
    } redrives;

    struct list_balances balances;
};

/* An operation while it runs, which may take several tries. Set the first six fields, and zero the rest. */
struct execution {
    struct op *op;
    struct arena *arena; /* For its results. */
    struct session **session;
    bool chained;  /* It is part of a chain, and so does not wait for a message. */
    bool merged;   /* It stands for several, and may serve only the first few of them. */
    bool is_offer; /* A delivery only sets aside what it would give, until model_withdraw_offer. */

    bool independent; /* Result: its reply depends on no change that is not yet durable. */
    bool has_written; /* The owner's. */

    /* Kept from try to try. */
    bool started;
    uint8_t futile_reads; /* In a row, after which it got no further. */
    uint32_t pages, work; /* How far it has got, as a step counts. */
    union {
        uint32_t redrive_fault; /* OP_REDRIVE: why it has passed over a message. */
        uint32_t match_count;   /* Searches by body */
        uint32_t holders_done;  /* Searches for the first dead letter */
        struct {
            uint16_t closed, cold;
        } page_forms; /* OP_SEARCH */
    };
    union {
        int64_t wait_until;            /* Deliveries */
        int64_t *matches;              /* Searches by body */
        struct group_listing *listing; /* OP_LIST_GROUPS */
        size_t reply_bytes;            /* model_prefetch */
        struct scan *scan;             /* OP_LIST */
        uint64_t searched_queue;       /* OP_LOCATE */
        uint64_t forbidden_queue;      /* OP_REDRIVE */
    };
    int64_t cursor;
    union {
        int64_t end_id;        /* Where a walk ends. */
        int64_t flush_number;  /* A long flush */
        int64_t other_cursor;  /* A late confirm: in the second holder of dead letters. */
        int64_t searches_done; /* Searches by first id */
        int64_t most_revived;  /* OP_MAKE_READY with no id */
        bool has_paused;       /* OP_SEARCH */
    };
};

/* Whether what it waits for keeps being evicted or taken by others before it can be used. It is sure to get
 * further only if nothing else runs, and eviction is paused. */
static inline bool execution_is_thrashing(const struct execution *exec)
{
    return exec->futile_reads >= 4;
}

enum outcome {
    OUTCOME_DONE,
    OUTCOME_WAIT,    /* It has ended in OP_EMPTY, but would rather wait until `wait_until`. */
    OUTCOME_STOPPED, /* Run it again, with a new step, once the step's obstacle has passed. */
};

/* Takes the rulebook over, whatever the outcome. It starts out replaying. */
struct model *model_create(struct storage *storage, struct rulebook *book, int64_t memory);
void model_destroy(struct model *model);
/* Ends the replay. Then open each page that has `group_locks`, and pass it to groups_restore_locks. */
void model_start(struct model *model);
void groups_restore_locks(struct page *page);
/* While replaying: does to the queue what the long flush has yet to do. After an obstacle, call it again. */
void flush_replay(struct queue *queue, struct step *step);
void model_set_rulebook(struct model *model, struct rulebook *book);

enum outcome model_run(struct execution *exec, struct step *step);
/* Makes ready again, in their places, the messages that an offer has set aside. */
void model_withdraw_offer(struct model *model, const struct op *op);
/* Counts operations like this one that have had their last try. */
void model_count_requests(struct model *model, const struct op *op, uint32_t count);

static inline size_t model_queue_count(const struct model *model)
{
    return model->slots.size - model->free_slots.size;
}

/* Whether a flush of all queues has to let other requests run meanwhile. */
static inline bool model_flush_is_long(const struct model *model)
{
    return model_queue_count(model) > QUEUES_AT_ONCE || model->flush.state == FLUSH_UNDER_WAY;
}

/* A transaction is work of several steps that must be stored whole: a chain, or one of a few operations. The
 * owner reserves its room beforehand, and lets nothing else run until it ends. */
static inline bool op_begins_transaction(const struct model *model, const struct op *op)
{
    return op->flags & OP_CHAINED || op->kind == OP_END_SESSION || (op->kind == OP_ABORT && op->count > 1) ||
           (op->kind == OP_FLUSH && op->flags & OP_ALL_QUEUES && !model_flush_is_long(model));
}

/* Whether the chain would go over too many queues for the others to wait for it. */
bool model_chain_is_long(const struct model *model, const struct op *first, const struct op *end);

/* Reads what the `count` operations from `exec->op` on are likely to need. It never waits for a message. */
enum outcome model_prefetch(struct execution *exec, size_t count, struct step *step);
/* About the most that the operation will report to the storage; 0 if it is to go ahead without room. */
size_t model_cost(struct model *model, const struct op *op);
enum purpose model_purpose(struct model *model, const struct op *op);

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
    int64_t next = MIN(heap_least(&model->alarms), heap_least(&model->sweeps));
    return MIN(next, heap_least(&model->limit_timers));
}

enum tick_result { TICK_DONE, TICK_AGAIN /* Even if no time passes. */, TICK_NEEDS_ROOM };

/* Ends delays and leases, expires messages, keys and idle queues, and runs schedules and redrive tasks. It
 * does a bounded amount. Without `may_read`, timers in pages that are on disk are left for a later tick. */
enum tick_result model_tick(struct model *model, bool may_read);

/* The storage ends a read with these three. It first lends the read's buffer to the cache, then passes on
 * each item, and then ends the read. `bytes` lie in that buffer. */
void model_read_lend(struct model *model, struct slice buffer);
void model_read_item(struct queue *queue, const struct read_item *item, enum read_result result,
                     struct slice bytes);
void model_read_end(struct queue *queue);
/* Once the work that waited for the read has been tried again. */
void model_read_take_back(struct model *model);

/* The registry of queues. Finding gives NULL for an unknown name, and obtaining when out of memory. */
struct queue *queue_find(struct model *model, struct slice name);
struct queue *queue_find_by_key(const struct model *model, uint64_t key);
struct queue *queue_obtain(struct model *model, struct slice name);
/* Drops its messages, keys, schedules, tasks and API settings. It is freed once nothing refers to it. */
void queue_erase(struct queue *queue);
/* Replaces what APIs have set. On failure nothing changes. */
MUST_CHECK bool queue_set_configuration(struct queue *queue, struct slice packed, struct error *error);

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
