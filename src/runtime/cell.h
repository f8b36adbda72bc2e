/* cell.h: the cell, which is the runtime's record of one actor (Akka's ActorCell), and the functions on it.
 *
 * Ownership. A cell has at most one owner. The thread that changes the mailbox from idle to non-idle becomes
 * the owner and must schedule the actor. Ownership then passes to the actor's turn, and ends when the turn
 * makes the mailbox idle again. Only the owner may touch the fields that are not marked as shared.
 *
 * Generations. Cells are reused, so a reference is a cell's index plus its generation, a counter that is odd
 * while an actor lives in the cell. A sender can check the generation just before the actor stops and the
 * cell is reused. Each message is therefore stamped with the generation that it was sent to, and the owner
 * turns a message with an old stamp into a dead letter. */
#ifndef SAKER_RUNTIME_CELL_H
#define SAKER_RUNTIME_CELL_H

#include "scheduler.h"

/* The `mailbox` field holds MAILBOX_IDLE (the cell has no owner), MAILBOX_CLOSED (the actor has stopped),
 * NULL (owned, with no new mail), or the top of a stack of new messages (owned). */
#define MAILBOX_IDLE ((saker_msg *)&saker__mailbox_marks[0])
#define MAILBOX_CLOSED ((saker_msg *)&saker__mailbox_marks[1])
extern const saker_msg saker__mailbox_marks[2];

/* Bits of saker_msg.flags. The low three bits hold the message's size class. */
enum {
    /* The message is embedded in a timer, a death watch or a descriptor watch, so a handler only borrows it.
     * Its `destroy` is called only if it is dropped without being handled. */
    MSG_LENT = 8,
    MSG_COUNTED = 16, /* Counts against the limit of the mailbox it is in. */
};

/* System messages (stop, resume, restart) are bits in the word that also holds the generation. Sending one is
 * a compare-and-swap, so it needs no memory and cannot reach the cell's next actor. */
enum signal {
    SIGNAL_STOP = 1 << 0,
    SIGNAL_RESUME = 1 << 1,
    /* The supervisor ordered a restart, so its restart limit and back-off apply. */
    SIGNAL_RESTART = 1 << 2,
    SIGNAL_PARENT_RESTARTED = 1 << 3, /* Restart along with the parent. */
    SIGNAL_BACKOFF_OVER = 1 << 4,
    SIGNAL_FAMILY = 1 << 5, /* A child has failed or gone, or MARK_SUSPENDED has changed. */
    SIGNALS = (1 << 6) - 1,

    /* A signal is consumed when it is handled. A mark is state, and stays until it is cleared. */
    MARK_SUSPENDED = 1 << 6, /* An ancestor is suspended. */
    MARK_STOPPING = 1 << 7,  /* Asked to stop. */
    MARK_REPORTED = 1 << 8,  /* Has failed, and the parent has not yet chosen a directive. */
    MARK_IN_START = 1 << 9,  /* That failure was in the start hook. */
    /* The parent escalated this failure, so the child resumes or restarts when the parent does. */
    MARK_ESCALATED = 1 << 10
};

enum phase {
    PHASE_RUNNING, /* The only one in which mail is handled. */
    PHASE_NEW,
    PHASE_SUSPENDED,
    PHASE_FAILED,
    PHASE_RESTARTING, /* Waiting for the children that were asked to stop. */
    PHASE_BACKOFF,
    PHASE_STOPPING /* Waiting for all the children. */
};

enum actor_flag {
    ACTOR_STARTED = 1 << 0, /* Its start succeeded, so its stop hook must run. */
    ACTOR_PINNED = 1 << 1,
    ACTOR_BLOCKING = 1 << 2,
    ACTOR_NAMED = 1 << 3,
    ACTOR_PRIORITY = 1 << 4,
    ACTOR_TURN_LIMIT = 1 << 5,
    ACTOR_RECEIVE_TIMEOUT = 1 << 6,
    /* A copy of the initial state, for restarts, follows the state in memory. */
    ACTOR_FIRST_STATE = 1 << 7,
    ACTOR_COUNTS_RESTART = 1 << 8,
};

enum family_flag { FAMILY_CLOSED = 1, FAMILY_SUSPENDED = 2, FAMILY_AWAITED = 4 };

/* Where an actor runs. A `home` below SAKER_MAX_WORKERS is the index of the worker that it is pinned to. */
enum { HOME_ANY = SAKER_MAX_WORKERS, HOME_POOL };

#define NO_CELL UINT32_MAX
/* A `limit` that marks a router: sends skip its mailbox and go to a routee. */
#define LIMIT_ROUTER UINT32_MAX

enum { LOGGED_PATH_SIZE = 200 };

struct restarts {
    uint64_t window_opened_ms, started_ms;
    uint32_t in_window, backoffs;
    uint32_t held_mail;
};

/* Fields that few actors need, such as a stash or restart counts. Allocated on first use. */
struct rare {
    struct thread_pool *pool;
    struct priority_queue *priorities;
    struct pushed_handler *handlers;
    struct timer *receive_timer;
    saker_msg *failed_msg;
    struct fifo stash;
    uint32_t stashed, stash_limit, turn_limit_us;
    struct restarts restarts;
};

/* An actor's timers and watches, allocated on first use. `rare` is a separate allocation because a server has
 * a timer and a socket for each client, and should not pay for the rest. */
struct extras {
    struct entry_table timers, watches;
    LIST_HEAD(, saker_io) ios;
    struct rare *rare;
};

struct saker_actor {
    struct runnable runnable;
    struct fifo mail; /* Taken from the mailbox, oldest first. */
    saker_receive_fn receive;
    void *state;
    const saker_behavior *behavior;
    uint32_t index;
    uint16_t throughput;
    uint16_t flags;

    /* Shared. */
    _Atomic(saker_msg *) mailbox;
    _Atomic uint64_t signals; /* The generation is the high half. */
    _Atomic uint32_t limit;
    /* The number of queued messages that count against `limit`. A sender with a stale reference may still
     * change it, so it is not reset when the cell is reused. */
    _Atomic uint32_t counted;
    _Atomic saker_status cause;
    uint32_t parent;                     /* The parent's cell. Never changes. */
    uint32_t next_sibling, prev_sibling; /* A circular list, guarded by the parent's lock. */
    LIST_HEAD(, watch) watchers;         /* Guarded by lock, as are the next two. */
    uint32_t first_child;
    uint8_t family;
    spinlock lock; /* The generation does not change while it is held. */

    uint8_t home;
    uint8_t phase;
    struct extras *extras;
};

_Static_assert(sizeof(saker_actor) <= (size_t)2 * CACHE_LINE, "an actor is two cache lines");

HOT_INLINE uint32_t generation_of(saker_ref ref)
{
    return (uint32_t)(ref.id >> 32);
}

HOT_INLINE saker_ref ref_of(const saker_actor *actor)
{
    return (saker_ref){LOAD_RELAXED(actor->signals) >> 32 << 32 | actor->index};
}

static inline saker_actor *cell_at(saker_runtime *rt, uint32_t index)
{
    return &LOAD_RELAXED(rt->memory.chunks[index / CELLS_PER_CHUNK])[index % CELLS_PER_CHUNK];
}

/* The cell of a live actor, or NULL. The actor may stop at any moment. */
HOT_INLINE saker_actor *cell_find(saker_runtime *rt, saker_ref ref)
{
    uint32_t index = (uint32_t)ref.id;
    if (unlikely(index / CELLS_PER_CHUNK >= MAX_CHUNKS || generation_of(ref) % 2 == 0)) return NULL;
    saker_actor *chunk =
        atomic_load_explicit(&rt->memory.chunks[index / CELLS_PER_CHUNK], memory_order_acquire);
    if (unlikely(chunk == NULL)) return NULL;
    saker_actor *actor = &chunk[index % CELLS_PER_CHUNK];
    uint64_t signals = atomic_load_explicit(&actor->signals, memory_order_acquire);
    return likely(signals >> 32 == generation_of(ref)) ? actor : NULL;
}

/* As cell_find, but locks the cell. The actor cannot finish stopping until you unlock it. */
static inline saker_actor *cell_lock(saker_runtime *rt, saker_ref ref)
{
    saker_actor *actor = cell_find(rt, ref);
    if (actor == NULL) return NULL;
    spin_lock(&actor->lock);
    if (ref_of(actor).id == ref.id) return actor;
    spin_unlock(&actor->lock);
    return NULL;
}

/* NULL if the actor has none. */
static inline struct rare *rare_of(const saker_actor *actor)
{
    return actor->extras != NULL ? actor->extras->rare : NULL;
}

/* If msg is the message being handled, the caller takes it over, and the runtime no longer releases it when
 * the handler returns. */
HOT_INLINE void take_ownership(const saker_msg *msg)
{
    if (saker__current.msg == msg) saker__current.msg = NULL;
}

HOT_INLINE void msg_release(saker_runtime *rt, saker_msg *msg)
{
    enum size_class class = msg->flags & CLASS_MASK;
    if (unlikely(msg->destroy != NULL)) msg->destroy(msg);
    if (class != CLASS_FOREIGN) block_free(rt, class, msg);
}

HOT_INLINE void schedule_actor(saker_runtime *rt, saker_actor *actor, enum run_kind kind)
{
    if (likely(actor->home == HOME_ANY)) {
        schedule_nearby(rt, kind, &actor->runnable);
    } else if (actor->home == HOME_POOL) {
        saker__pool_push(actor->extras->rare->pool, &actor->runnable);
    } else {
        saker__schedule_pinned(rt, actor->home, &actor->runnable);
    }
}

/* send.c */
/* Sends msg without setting its sender or trace. On refusal it is still the caller's. */
saker_status saker__post(saker_runtime *rt, saker_ref to, saker_msg *msg);
/* Sends a lent message, ignoring any mailbox limit or router. Drops it if the actor has stopped. */
void saker__post_lent(saker_runtime *rt, saker_ref to, saker_msg *msg);
void saker__flush_burst(saker_runtime *rt);
/* Sets and clears signals and marks, and schedules the actor for the signals. */
void saker__signal(saker_runtime *rt, saker_ref to, unsigned set, unsigned clear);
void saker__schedule_if_idle(saker_runtime *rt, saker_actor *actor);

/* A task can run inline inside an actor's handler, but has its own trace context, and its messages have no
 * sender. This saves the handler's context meanwhile. */
struct outer_context {
    saker_ref self;
    uint64_t trace;
    bool may_burst;
};

static inline struct outer_context enter_task(uint64_t trace)
{
    if (saker__current.burst.newest != NULL) saker__flush_burst(saker__current.rt);
    struct outer_context outer = {saker__current.self, saker__current.trace, saker__current.may_burst};
    saker__current.self = NOBODY;
    saker__current.trace = trace;
    saker__current.may_burst = false;
    saker__current.nesting++;
    return outer;
}

static inline void leave_task(struct outer_context outer)
{
    saker__current.self = outer.self;
    saker__current.trace = outer.trace;
    saker__current.may_burst = outer.may_burst;
    saker__current.nesting--;
}

/* mailbox.c: the owner's side. */
struct priority_queue *saker__priority_queue_create(void);
/* Moves newly arrived messages from the shared mailbox to the owner's private queue. */
void saker__collect(saker_runtime *rt, saker_actor *actor);
saker_msg *saker__priority_queue_pop(struct priority_queue *queue);
bool saker__priority_queue_empty(const struct priority_queue *queue);
void saker__uncount(saker_actor *actor, saker_msg *msg);
/* Disposes of a message that was in the actor's mailbox and will not be handled. */
void saker__discard(saker_runtime *rt, saker_actor *actor, saker_msg *msg, saker_dead_reason reason);
void saker__close_mailbox(saker_runtime *rt, saker_actor *actor);

/* Makes the mailbox idle, which gives up ownership of the cell. Fails if a message has arrived. */
HOT_INLINE bool try_idle(saker_runtime *rt, saker_actor *actor)
{
    saker_msg *empty = NULL;
    if (!atomic_compare_exchange_strong(&actor->mailbox, &empty, MAILBOX_IDLE)) return false;
    /* A signal sent just before this found the cell owned, and so did not schedule it. Scheduling it here is
     * safe even if the cell has been reused since. */
    if (unlikely(atomic_load(&actor->signals) & SIGNALS)) saker__schedule_if_idle(rt, actor);
    return true;
}

/* turn.c */
void saker__run_turn(saker_runtime *rt, struct runnable *runnable);
/* Gives a message to the actor's handler, acts on the result, and releases the message. */
void saker__handle(saker_runtime *rt, saker_actor *actor, saker_msg *msg);
void saker__reset_handlers(saker_actor *actor);

/* spawn.c. The first two allocate on first use, and return NULL if out of memory. */
struct extras *saker__extras(saker_actor *actor);
struct rare *saker__rare(saker_actor *actor);
/* With no parent, the actor is the root. With `router`, sends are routed from the moment that the reference
 * exists. */
saker_status saker__spawn(saker_runtime *rt, const saker_behavior *behavior,
                          const saker_spawn_options *options, bool router, saker_ref *out);
void saker__reset_state(saker_actor *actor);
/* Frees an actor whose stop hook has run, and notifies its watchers. The caller no longer owns the cell
 * afterwards. */
void saker__free_actor(saker_runtime *rt, saker_actor *actor);

/* lifecycle.c */
/* Handles pending signals and advances the actor's phase. False if the actor has stopped. */
bool saker__handle_signals(saker_runtime *rt, saker_actor *actor);
/* Acts on SAKER_STOP or a failure from a handler or hook. */
void saker__stop_or_fail(saker_runtime *rt, saker_actor *actor, saker_status result);

/* family.c */
bool saker__adopt(saker_runtime *rt, saker_ref parent, saker_actor *child);
void saker__leave_parent(saker_runtime *rt, saker_actor *child);
/* Adds `family` to the parent's flags, then signals every child. Returns whether it has any children. */
bool saker__signal_children(saker_runtime *rt, saker_actor *parent, unsigned family, unsigned signals);
void saker__set_children_suspended(saker_runtime *rt, saker_actor *parent, bool suspended);
/* Returns whether a child with those marks remains. If so, the parent will get SIGNAL_FAMILY as children
 * stop. It does not block. */
bool saker__await_children(saker_runtime *rt, saker_actor *parent, unsigned marks);
void saker__report(saker_runtime *rt, saker_actor *child, bool in_start);
void saker__withdraw_report(saker_runtime *rt, saker_actor *child);
bool saker__take_report(saker_runtime *rt, saker_actor *parent, saker_failure *failure);
void saker__restart_children(saker_runtime *rt, saker_actor *parent, unsigned signal, saker_status cause);

/* supervision.c */
/* Chooses and applies a directive for each child that has reported a failure. */
void saker__supervise(saker_runtime *rt, saker_actor *parent);
/* Counts a restart against the supervisor's limit. Returns false if the limit is exceeded; under all_for_one
 * it then stops the siblings too. */
bool saker__permit_restart(saker_runtime *rt, saker_actor *child);
/* Starts the back-off timer. Returns true if the restart must wait for SIGNAL_BACKOFF_OVER. */
bool saker__begin_backoff(saker_runtime *rt, saker_actor *child);

/* timer.c, watch.c and io.c: delivering their lent messages, and cleaning up after an actor. */
void saker__timer_deliver(saker_runtime *rt, saker_actor *actor, saker_msg *msg);
void saker__timers_cancel(saker_runtime *rt, saker_actor *actor);
void saker__receive_timeout_restart(saker_runtime *rt, saker_actor *actor);
void saker__watch_deliver(saker_runtime *rt, saker_actor *actor, saker_msg *msg);
void saker__unwatch_all(saker_runtime *rt, saker_actor *actor, bool children_only);
void saker__notify_watchers(saker_runtime *rt, struct watch *first);
void saker__io_deliver(saker_runtime *rt, saker_actor *actor, saker_msg *msg);
void saker__ios_close(saker_actor *actor);

/* path.c */
saker_status saker__name_claim(saker_runtime *rt, saker_ref parent, const char *text, saker_ref actor);
void saker__name_release(saker_runtime *rt, saker_ref actor);
/* For the log: the actor's path, or a few words if it has stopped. */
const char *saker__describe(saker_runtime *rt, saker_ref actor, char buffer[LOGGED_PATH_SIZE]);

/* events.c */
/* Both count, log and publish a message that was not handled. The second also releases it. */
void saker__undelivered(saker_runtime *rt, const saker_undelivered *fate);
void saker__dead_letter(saker_runtime *rt, saker_ref to, saker_msg *msg, saker_dead_reason reason);
void saker__events_destroy(saker_runtime *rt);

/* router.c: SAKER_UNHANDLED if the message is for the router's own mailbox. */
saker_status saker__route(saker_runtime *rt, saker_ref ref, saker_msg *msg);

#endif
