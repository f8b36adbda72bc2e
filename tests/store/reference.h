/* reference.h: the queue rules written as plainly as they can be: an array for each queue, searched from the
 * front. It shares no code with src/queue, and knows only the queues that reference_rulebook sets up. */
#ifndef STORE_REFERENCE_H
#define STORE_REFERENCE_H

#include "queue/op.h"
#include "queue/rulebook.h"

enum queue_index {
    PLAIN,
    JOBS, /* Backs off, and dead-letters into DEAD. */
    DEAD,
    BRIEF,  /* Short, discards its oldest, and has messages that expire. */
    TOPIC,  /* Feeds COPY. */
    COPY,   /* Short, and refuses when full. */
    LIST,   /* Pushed to and popped at both ends. */
    MEMORY, /* Has no journal. */
    RANKED, /* Has priorities and tenants. So do the next three. */
    FIFO,   /* A lease fills up from one group. */
    FAIR,   /* Its groups take turns, and it and they have caps. */
    PACED,  /* It and its groups have rates. */
    QUEUE_COUNT,
    NO_QUEUE = QUEUE_COUNT,
};

enum {
    MOST_MESSAGES = 3000,
    SESSIONS = 3,
    MOST_OPEN = 8,
    MAX_DELIVERIES = 3, /* In JOBS. */
    KEY_COUNT = 8,
    GROUPS = 5,
    TENANTS = 2, /* They are numbered after the groups. */
    MOST_DRAFTS = 700,
    MOST_FETCHED = 600
};

extern const char *const queue_names[QUEUE_COUNT];

struct plain_message {
    uint32_t serial, size;
    uint32_t handle;       /* Tells one stay in a queue from any other. */
    int64_t id;            /* The store's, once it has been seen. */
    uint32_t first_handle; /* Of its first stay. */
    int64_t first_id;
    bool is_restored;
    enum message_state state;
    int64_t until, expires_at, priority;
    uint32_t deliveries, group;
    enum queue_index source;
    int64_t ready_at;                 /* 0 if that is its put, and -1 if it is whenever a timer ran. */
    uint32_t failures[FAILURES_KEPT]; /* The newest first: an enum setback, or a higher number as a reason. */
    uint32_t lease;                   /* Tells its latest delivery from any other; 0 if it has had none. */
    uint32_t lease_before;            /* What a crash may leave in place of an open read's. */
    bool open, in_memory;
    bool count_unsure; /* It was open at a crash, so that delivery may not have been counted. */
};

struct plain_queue {
    struct plain_message messages[MOST_MESSAGES + MOST_DRAFTS];
    size_t count;
    enum list_end consuming_end;
    int64_t balance; /* Pops at the left less those at the right, less those put back. */
    bool paused;
    int64_t key_expiry[KEY_COUNT];
    int64_t paid_until;
    struct plain_group {
        uint32_t served_at; /* On the clock of handles. */
        bool paused;
        int64_t paid_until;
    } groups[1 + GROUPS + TENANTS];
    struct open_read {
        uint32_t handle, delivery;
    } open[SESSIONS][MOST_OPEN];
    size_t open_count[SESSIONS];
};

struct reference {
    struct plain_queue queues[QUEUE_COUNT];
    int64_t now;
    uint32_t handles, leases;
};

struct plain_draft {
    uint32_t serial, size, group;
    int key; /* -1 for none. */
    int64_t delay, ttl, priority;
};

struct action {
    enum op_kind kind;
    enum queue_index queue, target; /* OP_REDRIVE: the only source, or NO_QUEUE. */
    size_t session, count;
    bool chained;
    bool on; /* OP_CONFIGURE, OP_SET_GROUP: paused. Flushes: leased too. By receipt: lapsed too. OP_REDRIVE:
                the subject alone. OP_MAKE_READY: likewise. */
    bool accepts_earlier; /* By receipt, and not on JOBS. */
    enum list_end end;
    int64_t start, stop; /* OP_TRIM: what stays, counted from the left. */
    int64_t ms;
    struct plain_message subject; /* The message that it names. */
    const struct plain_draft *drafts;
    uint32_t group;                /* OP_SET_GROUP, OP_FLUSH_GROUP, OP_SEARCH; otherwise 0. */
    bool sets_time, sets_priority; /* OP_RESCHEDULE: to `ms` from now, and to `priority`. */
    int64_t priority;
    uint32_t reason; /* OP_RELEASE: a failure's, or 0. */
    bool is_final, refunds_try;
};

struct expected {
    enum op_status status;
    int64_t number; /* -1 when it is not checked. */
    size_t found;
    struct plain_message messages[MOST_FETCHED];
    bool duplicates[MOST_DRAFTS];
};

struct rulebook *reference_rulebook(void);
void reference_apply(struct reference *reference, const struct action *action, struct expected *expected);
/* When something next happens by itself, or INT64_MAX. */
int64_t reference_next_event(const struct reference *reference);
void reference_advance(struct reference *reference, int64_t now);
void reference_restart(struct reference *reference);

#endif
