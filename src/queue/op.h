/* op.h: everything that can be asked of a queue, as data. Protocols fill operations in; a store runs them.
 *
 * Zero the operation, then set what its kind needs: zero is the default of every field unless a comment
 * says otherwise. What an operation points to is borrowed until it comes back. Results live in the arena
 * of its batch. Times are milliseconds; points in time count from 1970. */
#ifndef QUEUE_OP_H
#define QUEUE_OP_H

#include "base/buffer.h"
#include "base/clock.h"
#include "base/slice.h"
#include "queue/history.h"
#include "queue/names.h"

enum {
    MESSAGE_KEY_MAX = 256,            /* A group's name or a dedupe key. */
    MESSAGE_ATTRIBUTES_MAX = 1 << 20, /* Encoded. */
    OP_COUNT_MAX = 1 << 20,           /* Messages in one operation. */
    OP_REPLY_MAX = 32 << 20,          /* Bytes in one operation's messages, unless there is just one. */
    QUEUES_AT_ONCE = 5000,            /* That a request may wait on, or a transaction list or flush. */
    TIMED_READS_MAX = 100000,         /* Of one connection on one queue. */
    REDRIVE_IDS_MAX = 100,
    REDRIVES_KEPT = 10, /* A queue's tasks, running or ended. */
};
#define OP_TIME_MAX (366 * DAY_MS)      /* The longest delay or lease. */
#define PRIORITY_MAX (INT64_C(1) << 32) /* The lowest is its negative. */
#define OP_FROM_SETTINGS INT64_C(-1)    /* In place of a duration: use the queue's setting. */
#define OP_WAIT_FOREVER INT64_MAX

enum op_kind {
    /* Stores `count` drafts, all or none. number: ready messages afterwards. */
    OP_PUT,

    /* These five deliver up to `count` messages (0 means 1) into `messages`, or end in OP_EMPTY. */
    OP_TAKE,  /* For good. */
    OP_LEASE, /* Until a deadline; each message carries a receipt. */
    OP_OPEN,  /* Until this connection confirms, releases or ends. number: how many it now has open there. */
    OP_PEEK,  /* Leaves them. */
    OP_MOVE,  /* To the queue `fetch.target`, atomically. */

    /* By receipt. */
    OP_CONFIRM,
    OP_RELEASE, /* After `lease.ms`, or with OP_FROM_SETTINGS the queue's back-off. May report a failure. */
    OP_EXTEND,  /* To `lease.ms` from now, or OP_FROM_SETTINGS. */

    /* This connection's oldest `count` open reads on the queue (0 means 1). With fewer: OP_NO_LEASE. */
    OP_CLOSE,
    OP_ABORT,

    OP_BROWSE,       /* Up to `count` messages in the given states, in order, and within OP_REPLY_MAX. */
    OP_RANGE,        /* Ready messages by index, as Redis's LRANGE counts and orders them. */
    OP_REMOVE,       /* One message in any state, by id. */
    OP_REMOVE_EQUAL, /* Ready messages with this body, as Redis's LREM. number: how many. */
    OP_REDRIVE, /* Up to `count` ready messages (0 means all that are there now) go back to the queue they
                   came from, or to `redrive.target`, which only OP_CREATE creates. number: how many, also if
                   it ends in an error because some could not go. */
    OP_EXPIRE,  /* Clears expired messages off the head. number: how many. */
    OP_FLUSH,   /* Drops ready and delayed messages. number: how many. */
    OP_DELETE,  /* Drops the queue, its leases and API settings; waiters end in OP_EMPTY. number: ready
                   messages it had. position: those in any state. */
    OP_COUNT,   /* number: ready messages; or with a condition in `matching`, the ready and delayed ones that
                   meet it. */

    OP_STATS, /* One entry in `queues`. */
    OP_LIST,  /* Up to `count` entries (0 means all) in `queues`, in no set order, and `totals`. `queue` is a
                 name prefix. number: the cursor to go on from, 0 at the end. A queue that exists
                 throughout a scan is listed once. */
    OP_CONFIGURE, /* Applies `count` pairs, all or none, creating the queue. With none it only reads and
                     creates nothing, unless OP_CREATE is set. `settings`: every value in effect, then the
                     labels. number: 1 if it stored the pairs. */
    OP_MODE,      /* Sets the server's mode unless `mode` is MODE_UNCHANGED. number: the mode. */

    /* Each but the last gives its schedules in `schedules`. */
    OP_SET_SCHEDULE, /* Adds or replaces one, creating the queue. number: 1 if it is new. */
    OP_GET_SCHEDULE,
    OP_LIST_SCHEDULES, /* Up to `count`, in order, after `schedule.name`. number: how many more there are. */
    OP_DELETE_SCHEDULE,

    OP_RESCHEDULE,  /* Changes the time or priority of a message that is not out. number: its id. */
    OP_SET_GROUP,   /* Changes a group's own rules, creating the queue. `groups`: its name and rules. */
    OP_LIST_GROUPS, /* Up to `count` entries in `groups`, those with the most ready messages first. number and
                       position: the `ready` and `key` to go on from; position is 0 at the end. */
    OP_FLUSH_GROUP, /* As OP_FLUSH, for one group, or else for the dead letters of `group.source`. It may be
                       stored in parts. */

    OP_GET_MESSAGE, /* One message in any state, by `id`. */
    OP_SEARCH, /* As OP_BROWSE, but it looks through a bounded part of the queue, and gives the messages that
                  may meet `browse.terms`: see search_terms.h. position: the id to go on after, or 0 at the
                  end. */

    /* These give their tasks in `redrives`, and need the queue to exist. */
    OP_START_REDRIVE,  /* As OP_REDRIVE, but by a task that runs in the background and outlasts a restart. */
    OP_LIST_REDRIVES,  /* Up to `count` (0 means all), the newest first. */
    OP_CANCEL_REDRIVE, /* By `id`. OP_CONFLICT if it has ended. */

    OP_TRIM,       /* Drops the ready messages outside `range`, as Redis's LTRIM. number: how many. */
    OP_FIND_EQUAL, /* Where the ready messages with this body are, in `indexes`, as Redis's LPOS. number: how
                      many messages it compared. */

    /* For clients that know a message by its first id, and count it as its queue's while it lies dead. Their
     * arguments are in `one`. A *timed read* is an open read that ends at the message's time limit
     * (time_limit.h), and that is settled by id, in any order. That reorders the connection's reads on the
     * queue, so it should not use OP_CLOSE or OP_ABORT there too. */
    OP_LOCATE,     /* The message with that locator (locator.h), in `queue` or else in any. Its `source` is
                      the queue that it belongs to. number: its time limit. */
    OP_OPEN_ONE,   /* A timed read of a message that is ready, delayed or dead. number: its time limit. */
    OP_CLOSE_ONE,  /* Confirms this connection's read, or removes a message that is not out. */
    OP_ABORT_ONE,  /* Returns this connection's read with `priority`: after `ms`, or buried if `is_final`. */
    OP_EXTEND_ONE, /* This connection's read now ends in `ms`. */
    OP_MAKE_READY, /* A dead or delayed message, in its old place. With no id, up to `most` dead ones, or if
                      there are none, delayed ones. number: how many, also if it ends in an error. */
    OP_PEEK_DELAYED, /* The message that is due first, or OP_NO_MESSAGE. */
    OP_PEEK_DEAD,    /* Likewise the one that has lain dead the longest. */
    OP_PAUSE,        /* Delivers nothing for `ms`, in place of any such pause before. */

    OP_END_SESSION, /* Returns the connection's open reads. Its last operation, needed if it has a session. */
};

enum op_flag {
    /* This and the next operation run with nothing between them, never wait, and are stored together or
     * not at all. One failing does not undo the others. */
    OP_CHAINED = 1 << 0,
    /* A put creates its queue and other operations do not, unless one of the next three is set. */
    OP_CREATE = 1 << 1,     /* Create it. */
    OP_MUST_EXIST = 1 << 2, /* End in OP_NO_QUEUE rather than create it or wait on it. */
    OP_TRANSIENT = 1 << 3,  /* If this creates it, it is freed once empty, unless it is given settings. */
    OP_SUBSCRIBE = 1 << 4,  /* A queue `a+b` named here gets a copy of each later put to `a`. */
    OP_ALL_QUEUES = 1 << 5, /* OP_FLUSH, OP_EXPIRE: every queue, in place of `queue`. */
    OP_LEASED_TOO = 1 << 6, /* A flush of one queue or group: drop leased messages as well. */
    OP_LAPSED_TOO = 1 << 7, /* Accept a receipt whose lease has ended, if nobody has had the message since. A
                               confirm then finds it as a dead letter too. */
    OP_NOTHING_OPEN = 1 << 8, /* OP_TAKE: end in OP_TOO_MANY_OPEN if this connection has an open read
                                 there. */
    OP_ALL_OR_NONE = 1 << 9,  /* Deliveries: end in OP_TOO_LARGE rather than give fewer to keep to
                                 OP_REPLY_MAX. */
    OP_IF_NEW = 1 << 10,   /* OP_CONFIGURE: if the queue exists, change nothing, and end in OP_CONFLICT should
                              any of the pairs, labels aside, differ from what is in effect. position: that
                              setting's row in setting_table. */
    OP_IF_READY = 1 << 11, /* OP_FLUSH, OP_PUT: do nothing unless the queue has a ready message. Such a put
                              ends in OP_EMPTY. */
    OP_NO_TOTALS = 1 << 12,   /* OP_LIST: do not go over all queues to add them up for a first page. */
    OP_HOLDERS_TOO = 1 << 13, /* OP_LIST: with `sources_of`, also those whose dead letters lie there, whatever
                                 their settings say now. */
};

enum op_status {
    OP_OK,
    OP_EMPTY,         /* No message to give: also from a paused or missing queue, and when a wait ends. */
    OP_NO_QUEUE,      /* From OP_STATS and OP_CONFIGURE, with OP_MUST_EXIST, and for a redrive's target. */
    OP_NO_MESSAGE,    /* The id or receipt names a message that is gone. */
    OP_NO_LEASE,      /* The message is there, but this receipt's lease has ended. */
    OP_SUPERSEDED,    /* The message has been delivered again since this receipt. */
    OP_FULL,          /* The queue, or one that it feeds, is at its limit. */
    OP_TOO_LARGE,     /* A message or a reply. */
    OP_TOO_MANY_OPEN, /* Open reads. */
    OP_UNBLOCKED,     /* Another client ended its wait, and asked for an error. */
    OP_BAD_NAME,
    OP_INVALID,
    OP_CONFLICT,
    OP_BARRED, /* By the server's mode. */
    OP_LIMIT,  /* A server-wide limit: queues, waiters, dedupe keys. */
    OP_DISK_FULL,
    OP_UNAVAILABLE, /* Passing trouble in the store: try again. */
    OP_NO_SCHEDULE,
    OP_UNDELIVERABLE, /* The message would expire before it falls due. */
    OP_NO_REDRIVE,
    OP_FORBIDDEN,     /* A redrive has left messages whose queue is outside `redrive.scope`. */
    OP_NO_DEDUPE_KEY, /* The message has only a key from its content, which the queue does not accept. */
    OP_UNSUPPORTED,   /* By this store. */
};

/* Redis's ends of a list. Other protocols leave them at END_ANY. */
enum list_end { END_ANY, END_LEFT, END_RIGHT };

enum server_mode { MODE_UNCHANGED, MODE_UP, MODE_WRITE_AVOID, MODE_READ_ONLY, MODE_QUIESCENT };

/* A set of these selects what OP_BROWSE shows. A message held up by its group counts as ready. */
enum message_state {
    MESSAGE_READY = 1,
    MESSAGE_DELAYED = 2,
    MESSAGE_LEASED = 4,
    MESSAGE_DEAD = 8, /* Only from OP_LOCATE. */
};

struct draft_options {
    int64_t delay;    /* Or OP_FROM_SETTINGS, as for a draft with no options. */
    int64_t ttl;      /* 0 never expires; below 0 has expired already. */
    int64_t at;       /* When it becomes ready, in place of `delay`; 0 for none. It may be in the past. */
    int64_t priority; /* The highest is delivered first. */
    struct slice group;
    bool is_tenant; /* Its group takes fair turns whatever the settings, and has no order or cap. */
    struct slice dedupe_key;
    bool may_be_undeliverable; /* It is stored even so, as an import needs. */
    bool key_from_content;     /* The key is a digest of the body, which needs `content_dedupe`. */
    struct slice attributes;   /* Built with attributes_add. */
    struct slice failures;     /* For a message from another server: built with failures_add. */
    struct slice source; /* For a dead letter made by a client: the queue to redrive it to, if that exists. */
};

/* A message to be put. */
struct draft {
    struct slice body;
    const struct draft_options *options; /* Or NULL. */
    uint32_t checksum;                   /* Set by store_submit. */
    bool duplicate;                      /* Result: not stored, as its dedupe key is known. */
    int64_t id;                          /* Result: for a duplicate, the original's. */
};

/* Names one delivery of one message in one store. */
struct receipt {
    int64_t id;
    uint32_t delivery;
    uint32_t store;   /* The store's tag XOR the entry's lease mark. */
    int64_t first_id; /* The id that its producer was given. A move gives it another. */
};

/* Why a consumer gives a message back. */
struct failure_report {
    struct slice reason;
    bool is_final;                  /* The message is dead at once. */
    struct slice dead_letter_queue; /* If so: where it goes, in place of the queue's own. */
};

/* A message as delivered. Fields that do not apply are 0 or empty. */
struct message {
    /* `receipt.id` is the message's id: never 0, never reused, rising along the queue, and negative for one
     * put at the head. `receipt.delivery` counts its deliveries, this one included. */
    struct receipt receipt;
    struct slice body, group, dedupe_key, attributes;
    struct slice failures; /* The latest: see failures.h. */
    struct slice source;   /* The queue that it was dead-lettered or expired from, while that exists. */
    int64_t put_at, first_delivered_at, expires_at;
    int64_t until;    /* When its delay or lease ends. */
    int64_t ready_at; /* When it last became ready, unless that was at its put or it is delayed. */
    int64_t priority;
    uint8_t state; /* enum message_state */
    bool is_tenant;
    struct history_counts counts;
};

/* Added up over all queues, `puts` counts a message once however it travels, and so do `takes`, `confirms`
 * and `removed` between them. Each fanout copy is a message of its own. */
struct queue_counters {
    int64_t puts, put_bytes; /* Stored here by a put. */
    int64_t takes, leases, confirms, releases, expired, discarded, dead_lettered, flushes;
    int64_t removed;                    /* By id or by body. */
    int64_t moved_in, moved_out;        /* Between queues: moves, dead letters, expired messages, redrives. */
    int64_t passed_on, passed_on_bytes; /* Put to this alias or fanout-only queue, which stores none. */
    int64_t recovered;                  /* Held at the start. */
};

struct queue_stats {
    struct slice name;
    int64_t ready, delayed, leased, waiters;
    int64_t dead;                       /* Its messages that lie in `dead_letter_queue`. */
    int64_t from_others;                /* Its messages that are dead letters of other queues. */
    int64_t urgent;                     /* Ready messages with a priority above 0. */
    int64_t pause_length, pause_left;   /* Of a pause that ends by itself, while that lasts. */
    int64_t ready_bytes, bytes;         /* Of bodies: those ready, and all. */
    int64_t memory_items, memory_bytes; /* Ready messages whose index is in memory, and their bodies' size. */
    int64_t oldest_age;                 /* How long its oldest ready message has been ready. */
    int64_t last_wait;                  /* How long the last message delivered had waited. */
    int64_t created_at, configured_at;
    int64_t position; /* Messages put since it was created or last flushed. Survives a restart. */
    int64_t max_items;
    int64_t rate; /* Its setting: deliveries an hour, or 0. */
    int64_t schedules;
    struct queue_counters counters; /* Since the server started. */
    bool paused, alias;
    bool full;   /* At max_items or max_size. */
    bool capped; /* At max_leased. */
    bool in_settings_file;
    bool fed_others;                /* It has, or has had, subscribers or alias targets. */
    struct slice children;          /* Their names, joined by commas. */
    struct slice dead_letter_queue; /* Empty if no setting asks for one, and it has no dead letters. */
};

/* One group's own rules, in place of the queue's settings. */
struct group_rules {
    int64_t rate;        /* Deliveries an hour, with 0 for no limit; or OP_FROM_SETTINGS. */
    int64_t concurrency; /* Or OP_FROM_SETTINGS. */
    bool paused;
};

#define NO_GROUP_RULES ((struct group_rules){OP_FROM_SETTINGS, OP_FROM_SETTINGS, false})
enum { GROUPS_WITH_RULES_MAX = 10000 }; /* In one queue. */

struct group_stats {
    struct slice name;
    int64_t ready, delayed, leased;
    int64_t oldest_age;      /* Of its ready messages. */
    int64_t tenant_messages; /* Of those in any state. No cap applies to them. */
    struct group_rules rules;
    bool capped; /* Its concurrency lets no more go out for now. */
};

/* Server-wide. Counts are since the server started. */
struct store_totals {
    int64_t queues, ready, ready_bytes, waiters;
    int64_t stored;   /* By puts. Each fanout copy counts, and no move does. */
    int64_t finished; /* Taken for good, confirmed, or removed by id or body. */
    int64_t lapses;
    int64_t put_requests, fetch_requests, peek_requests, hits, misses;
    int64_t ready_queues; /* Those that have a ready message. */
    int64_t queues_created, queues_deleted, queues_expired;
    int64_t dedupe_keys, dedupe_refusals;
    int64_t memory_bytes, memory_budget;
    int64_t disk_bytes, segments, commits, syncs, bytes_written, checkpoints, bytes_compacted, cold_reads,
        damaged;
    bool disk_full;
};

/* A queue setting by its name in settings.h, or a label: free text kept with the queue, named
 * SETTING_LABEL_PREFIX and a key. In a request, a value whose `data` is NULL removes what an API set.
 * In a result, numbers are plain decimals (bytes, milliseconds) and switches "true" or "false". */
struct setting_pair {
    struct slice name, value;
    bool from_api; /* Result. */
};

/* A schedule as it stands. Its times are the wall clock's. */
struct schedule_info {
    struct slice name, definition; /* See schedule_spec.h. */
    int64_t last_at, last_id;      /* The last tick that put a message, and that message; or 0. */
    int64_t next_at;
    enum op_status refusal; /* Why the next tick is overdue, or OP_OK. */
    bool lacks_zone;
};

struct redrive_options {
    struct slice source; /* Only the messages that came from this queue. */
    const int64_t *ids;  /* OP_REDRIVE: only these, unless there are none. */
    uint32_t id_count;
    int64_t rate; /* OP_START_REDRIVE: moves an hour; 0 is no limit. */
};

/* The numbers are stored. */
enum redrive_state { REDRIVE_RUNNING, REDRIVE_COMPLETED, REDRIVE_CANCELLED, REDRIVE_FAILED };

/* A redrive task as it stands. Its times are the wall clock's. */
struct redrive_info {
    int64_t id, moved;
    int64_t total; /* An estimate from its start, and never below `moved`. */
    int64_t rate, started_at, ended_at;
    enum redrive_state state;
    enum op_status refusal; /* Why it is held up, has failed or has passed over a message; or OP_OK. */
    struct slice cause;     /* The same in words. */
    struct slice target, source;
};

struct op {
    uint8_t kind;   /* enum op_kind */
    uint8_t status; /* Result: enum op_status */
    uint16_t flags; /* enum op_flag */
    uint32_t count;
    struct slice queue;
    union {
        struct {
            struct draft *drafts;
            enum list_end end;
        } put;
        struct {
            int64_t wait;     /* If there is nothing to give: ms, OP_FROM_SETTINGS or OP_WAIT_FOREVER. */
            int64_t lease_ms; /* OP_LEASE: or OP_FROM_SETTINGS. 0 counts a delivery and hides nothing. */
            /* Further queues, tried in order after `queue`. When one delivers, `queue` becomes its name. */
            const struct slice *others;
            uint32_t other_count;
            uint8_t end, target_end; /* enum list_end */
            bool most_urgent; /* Of all the queues' next messages, it gives that with the highest priority. */
            bool is_timed;    /* OP_OPEN: a timed read. `number` is then the message's time limit. */
            struct slice target;
        } fetch;
        struct {
            struct receipt receipt;
            int64_t ms;
            const struct failure_report *failure; /* OP_RELEASE: or NULL. */
            bool refunds_try; /* OP_RELEASE with no failure: the job was not attempted, so this delivery does
                                 not count. */
            /* As on SQS's standard queues, a receipt from any delivery of the message will do. */
            bool accepts_earlier;
        } lease;
        struct {
            int64_t after;                    /* An id; 0 starts at the head. */
            unsigned states;                  /* 0 means all. */
            const struct search_terms *terms; /* OP_SEARCH */
        } browse;
        struct {
            int64_t start, stop;
        } range;
        struct {
            struct slice body;
            int64_t limit;         /* From the left if above 0, from the right if below, all if 0. */
            int64_t most_compared; /* OP_FIND_EQUAL; 0 for all. */
        } equal;
        struct {
            int64_t id;
            int64_t at, delay, priority; /* As in draft_options. */
            bool sets_time, sets_priority;
        } reschedule;
        struct { /* OP_SET_GROUP; and the name or the source alone for OP_FLUSH_GROUP. */
            struct slice name;
            union {
                struct group_rules rules;
                struct slice source;
            };
            bool sets_rate, sets_concurrency, sets_paused;
        } group;
        struct {
            int64_t ready, key; /* Where the last page ended; a key of 0 starts at the top. */
            bool own_rules_only;
        } list_groups;
        struct { /* OP_LIST */
            int64_t cursor;
            struct slice sources_of;     /* If set, only the queues that have this dead-letter queue. */
            struct slice asked_prefix;   /* The access check's, when it gives the store another. */
            struct store_totals *totals; /* Result. */
        };
        struct {
            struct slice name;
            struct slice definition; /* OP_SET_SCHEDULE: see schedule_spec.h. */
            const struct zone *zone; /* The one that it names, which the sender loads, as a store cannot. */
        } schedule;
        struct {
            struct slice target;
            const struct redrive_options *options; /* Or NULL. */
            struct slice scope; /* The access check's: the queues that messages may go back to. */
        } redrive;
        int64_t id; /* OP_REMOVE, OP_GET_MESSAGE, OP_CANCEL_REDRIVE */
        struct {    /* OP_CONFIGURE */
            const struct setting_pair *pairs;
            bool is_dry_run; /* Checks the pairs and gives the settings that would result, but changes
                                nothing. */
        };
        struct {                /* OP_COUNT. A condition of 0 is none. */
            int64_t older_than; /* Since their put, as max_age reckons. */
            int64_t min_deliveries;
        } matching;
        struct {
            int64_t first_id, ms, priority, most;
            uint64_t locator;
            bool is_final;
            bool without_payload; /* OP_LOCATE: the body and the envelope come back empty, unread. */
        } one;
        enum server_mode mode;
    };

    /* Results. */
    uint32_t found; /* The length of the array below. */
    int64_t number;
    /* After a put or a delivery: that of the last message, in the count that queue_stats.position keeps. */
    int64_t position;
    union {
        struct message *messages;
        struct receipt *set_aside; /* Inside a store: the messages of an offer. */
        int64_t *indexes;          /* From the left, in the order found. */
        struct queue_stats *queues;
        struct setting_pair *settings;
        struct schedule_info *schedules;
        struct group_stats *groups;
        struct redrive_info *redrives;
        const char *cause; /* With a status other than OP_OK: read it through op_cause. */
    };
};

/* Every pipelined request and every waiting connection has one. */
_Static_assert(sizeof(struct op) <= 104, "put large arguments behind a pointer");

static inline bool op_is_delivery(const struct op *op)
{
    return op->kind >= OP_TAKE && op->kind <= OP_MOVE;
}

static inline bool op_has_receipt(const struct op *op)
{
    return op->kind >= OP_CONFIRM && op->kind <= OP_EXTEND;
}

/* Whether its arguments are in `one`. */
static inline bool op_has_one(const struct op *op)
{
    return op->kind >= OP_LOCATE && op->kind <= OP_PAUSE;
}

static inline bool op_is_on_schedules(const struct op *op)
{
    return op->kind >= OP_SET_SCHEDULE && op->kind <= OP_DELETE_SCHEDULE;
}

static inline bool op_is_redrive(const struct op *op)
{
    return op->kind == OP_REDRIVE || op->kind == OP_START_REDRIVE;
}

static inline bool op_is_on_redrive_tasks(const struct op *op)
{
    return op->kind >= OP_START_REDRIVE && op->kind <= OP_CANCEL_REDRIVE;
}

static inline const struct redrive_options *redrive_options_of(const struct op *op)
{
    static const struct redrive_options none;
    return op->redrive.options ? op->redrive.options : &none;
}

/* For stores: ends it with no results. A NULL cause stands for the status's own words. */
static inline void op_refuse(struct op *op, enum op_status status, const char *cause)
{
    op->status = status;
    op->found = 0;
    op->cause = cause;
}

/* Why the operation failed, in words for the user. It may quote a client's text. */
const char *op_cause(const struct op *op);
/* The status as one snake_case word, such as "queue_full". */
const char *op_status_name(enum op_status status);

/* As the native API names it. */
const char *server_mode_name(enum server_mode mode);

#define PRIORITY_RULE "a whole number from -4294967296 to 4294967296, such as 10"
static inline bool priority_valid(int64_t priority)
{
    return priority >= -PRIORITY_MAX && priority <= PRIORITY_MAX;
}

/* A user's time as `at`, where 0 would mean none. */
static inline int64_t draft_time(int64_t ms)
{
    return ms > 0 ? ms : 1;
}

/* What is wrong with the options on any queue, or NULL. */
const char *draft_options_fault(const struct draft_options *options);

#endif
