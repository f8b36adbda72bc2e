/* turn.c: an actor's turn, in which it handles up to `throughput` messages. Signals are handled first, and
 * between any two messages. */
#include "cell.h"

struct pushed_handler {
    struct pushed_handler *below;
    saker_receive_fn covered;
};

static void handle_result(saker_runtime *rt, saker_actor *actor, saker_status result, uint16_t type,
                          saker_ref sender)
{
    if (result != SAKER_UNHANDLED) {
        saker__stop_or_fail(rt, actor, result);
    } else if (type == SAKER_MSG_TERMINATED) {
        saker__stop_or_fail(rt, actor, SAKER_EPACT);
    } else {
        saker_undelivered fate = {
            .from = sender, .to = ref_of(actor), .type = type, .reason = SAKER_DEAD_UNHANDLED};
        saker__undelivered(rt, &fate);
    }
}

static bool keep_for_pre_restart(saker_actor *actor, saker_msg *msg)
{
    struct rare *rare = actor->behavior->pre_restart != NULL ? saker__rare(actor) : NULL;
    if (rare != NULL) rare->failed_msg = msg;
    return rare != NULL;
}

HOT_INLINE void handle(saker_runtime *rt, saker_actor *actor, saker_msg *msg, bool reserved)
{
    /* Read now: a message that the runtime need not release may be gone when the handler returns. */
    bool release =
        ((msg->flags & CLASS_MASK) || msg->destroy != NULL) && !(reserved && (msg->flags & MSG_LENT));
    uint16_t type = msg->type;
    saker_ref sender = msg->sender;
    saker_status result = SAKER_OK;

    saker__current.trace = msg->trace;
    saker__current.msg = msg;
    if (reserved && type == SAKER_MSG_POISON) {
        result = SAKER_STOP;
    } else if (reserved && type == SAKER_MSG_KILL) {
        result = SAKER_EKILLED;
    } else {
        saker__current.burst.to = NOBODY;
        saker__current.may_burst = saker__current.worker != NULL && !saker__current.may_block;
        result = actor->receive(actor, actor->state, msg);
        saker__current.may_burst = false;
        if (unlikely(saker__current.burst.newest != NULL)) saker__flush_burst(rt);
    }
    release = release && saker__current.msg != NULL;
    saker__current.msg = NULL;

    if (unlikely(actor->flags & ACTOR_RECEIVE_TIMEOUT)) saker__receive_timeout_restart(rt, actor);
    if (unlikely(result != SAKER_OK)) {
        if (result < 0 && release) release = !keep_for_pre_restart(actor, msg);
        handle_result(rt, actor, result, type, sender);
    }
    if (release) msg_release(rt, msg);
}

void saker__handle(saker_runtime *rt, saker_actor *actor, saker_msg *msg)
{
    handle(rt, actor, msg, true);
}

static void deliver_unusual(saker_runtime *rt, saker_actor *actor, saker_msg *msg)
{
    if (msg->flags & MSG_COUNTED) saker__uncount(actor, msg);
    if (msg->generation != generation_of(saker__current.self)) {
        saker__discard(rt, actor, msg, SAKER_DEAD_STOPPED);
    } else if (!(msg->flags & MSG_LENT)) {
        saker__handle(rt, actor, msg);
    } else if (msg->type == SAKER_MSG_IO) {
        saker__io_deliver(rt, actor, msg);
    } else if (msg->type == SAKER_MSG_TERMINATED) {
        saker__watch_deliver(rt, actor, msg);
    } else {
        saker__timer_deliver(rt, actor, msg);
    }
}

HOT_INLINE bool has_mail(saker_actor *actor)
{
    if (actor->mail.newest != NULL || LOAD_RELAXED(actor->mailbox) != NULL) return true;
    return unlikely(actor->flags & ACTOR_PRIORITY) &&
           !saker__priority_queue_empty(actor->extras->rare->priorities);
}

/* Call only if has_mail. */
HOT_INLINE saker_msg *next_message(saker_runtime *rt, saker_actor *actor)
{
    if (actor->mail.newest == NULL) {
        saker__collect(rt, actor);
        if (unlikely(actor->flags & ACTOR_PRIORITY))
            return saker__priority_queue_pop(actor->extras->rare->priorities);
    }
    return fifo_pop(&actor->mail);
}

static void yield(saker_runtime *rt, saker_actor *actor)
{
    if (actor->home == HOME_ANY) {
        saker__yield(rt, &actor->runnable);
    } else {
        schedule_actor(rt, actor, RUN_WOKEN);
    }
}

/* For a simulation, or an actor with a time limit. Returns the turn's deadline. */
static uint64_t begin_unusual_turn(saker_runtime *rt, saker_actor *actor)
{
    if (rt->options.simulated) {
        /* One-message turns produce the interleavings that real threads would. */
        if (saker__random(rt) % 2 == 0) saker__current.budget = 1;
        saker__current.may_block = actor->flags & ACTOR_BLOCKING;
    }
    if (!(actor->flags & ACTOR_TURN_LIMIT)) return NEVER;
    return saker_now_ns(rt) + actor->extras->rare->turn_limit_us * NS_PER_US;
}

void saker__run_turn(saker_runtime *rt, struct runnable *runnable)
{
    saker_actor *actor = SAKER_CONTAINER(runnable, saker_actor, runnable);
    saker_ref self = ref_of(actor);
    uint64_t ends_ns = NEVER;
    saker__current.self = self;
    saker__current.budget = actor->throughput;
    if (unlikely(rt->options.simulated || (actor->flags & ACTOR_TURN_LIMIT))) {
        ends_ns = begin_unusual_turn(rt, actor);
    }

    for (;;) {
        if (unlikely(actor->phase != PHASE_RUNNING || (LOAD_RELAXED(actor->signals) & SIGNALS))) {
            if (!saker__handle_signals(rt, actor)) break;
            if (actor->phase != PHASE_RUNNING) {
                saker__collect(rt, actor);
                if (!try_idle(rt, actor)) yield(rt, actor);
                break;
            }
        }
        if (!has_mail(actor) && likely(try_idle(rt, actor))) break;
        if (unlikely(saker__current.budget == 0)) {
            yield(rt, actor);
            break;
        }
        saker__current.budget--;
        saker_msg *msg = next_message(rt, actor);
        if (likely(msg->generation == generation_of(self) && msg->type < SAKER_MSG_RESERVED &&
                   !(msg->flags & MSG_COUNTED))) {
            handle(rt, actor, msg, false);
        } else {
            deliver_unusual(rt, actor, msg);
        }
        if (unlikely(ends_ns != NEVER) && saker_now_ns(rt) >= ends_ns) saker__current.budget = 0;
    }
    saker__current.self = NOBODY;
}

saker_ref saker_self(const saker_actor *self)
{
    return ref_of(self);
}

saker_ref saker_parent(const saker_actor *self)
{
    return self->parent == NO_CELL ? NOBODY : ref_of(cell_at(saker__current.rt, self->parent));
}

saker_runtime *saker_runtime_of(const saker_actor *self)
{
    (void)self;
    return saker__current.rt;
}

void saker_become(saker_actor *self, saker_receive_fn receive)
{
    self->receive = receive;
}

saker_status saker_become_push(saker_actor *self, saker_receive_fn receive)
{
    struct rare *rare = saker__rare(self);
    struct pushed_handler *pushed = rare != NULL ? malloc(sizeof *pushed) : NULL;
    if (pushed == NULL) return SAKER_ENOMEM;
    *pushed = (struct pushed_handler){.below = rare->handlers, .covered = self->receive};
    rare->handlers = pushed;
    self->receive = receive;
    return SAKER_OK;
}

void saker_unbecome(saker_actor *self)
{
    struct rare *rare = rare_of(self);
    struct pushed_handler *pushed = rare != NULL ? rare->handlers : NULL;
    if (pushed == NULL) {
        self->receive = self->behavior->receive;
        return;
    }
    self->receive = pushed->covered;
    rare->handlers = pushed->below;
    free(pushed);
}

void saker__reset_handlers(saker_actor *actor)
{
    const struct rare *rare = rare_of(actor);
    while (rare != NULL && rare->handlers != NULL) saker_unbecome(actor);
    actor->receive = actor->behavior->receive;
}
