/* send.c: messages, and the sender's side of a mailbox.
 *
 * A send is one compare-and-swap, which also tells the sender whether to schedule the actor. If the actor was
 * idle, the sender owns it for a moment and puts the message straight into its private queue. A handler that
 * sends to one actor in a loop publishes a batch at a time, so that senders do not fight over its mailbox. */
#include "cell.h"

#include <string.h>

enum { BURST_AFTER = 16, BURST_BATCH = 128 };

const saker_msg saker__mailbox_marks[2];

HOT_INLINE void *msg_new(saker_runtime *rt, uint16_t type, size_t size)
{
    enum size_class class = class_of(&rt->memory, size);
    saker_msg *msg = block_alloc(rt, class, size);
    if (likely(msg != NULL)) *msg = (saker_msg){.type = type, .flags = (uint8_t) class};
    return msg;
}

void *saker_msg_new(saker_runtime *rt, uint16_t type, size_t size)
{
    return msg_new(rt, type, larger(size, sizeof(saker_msg)));
}

void *saker_msg_copy(saker_runtime *rt, const saker_msg *msg, size_t size)
{
    saker_msg *copy = saker_msg_new(rt, msg->type, size);
    if (copy == NULL) return NULL;
    copy->sender = msg->sender;
    copy->priority = msg->priority;
    if (size > sizeof *msg) memcpy(copy + 1, msg + 1, size - sizeof *msg);
    return copy;
}

void saker_msg_free(saker_runtime *rt, saker_msg *msg)
{
    if (msg == NULL || (msg->flags & MSG_LENT)) return;
    take_ownership(msg);
    msg_release(rt, msg);
}

void saker_keep(saker_actor *self)
{
    (void)self;
    saker__current.msg = NULL;
}

/* Pushes the messages linked from newest to oldest. False if the mailbox is closed. */
HOT_INLINE bool enqueue(saker_runtime *rt, saker_actor *actor, saker_msg *newest, saker_msg *oldest)
{
    /* Acquire ordering, because a sender that finds the mailbox closed may free a message that the actor
     * wrote to. */
    saker_msg *top = atomic_load_explicit(&actor->mailbox, memory_order_acquire);
    for (;;) {
        if (top == MAILBOX_IDLE) {
            if (likely(atomic_compare_exchange_weak(&actor->mailbox, &top, NULL))) break;
            continue;
        }
        if (unlikely(top == MAILBOX_CLOSED)) return false;
        oldest->next = top;
        if (atomic_compare_exchange_weak(&actor->mailbox, &top, newest)) return true;
    }
    if (likely(newest == oldest && actor->phase == PHASE_RUNNING && !(actor->flags & ACTOR_PRIORITY))) {
        fifo_push(&actor->mail, newest);
    } else {
        top = NULL;
        do {
            oldest->next = top;
        } while (!atomic_compare_exchange_weak(&actor->mailbox, &top, newest));
    }
    schedule_actor(rt, actor, RUN_WOKEN);
    return true;
}

void saker__flush_burst(saker_runtime *rt)
{
    struct burst burst = saker__current.burst;
    if (burst.newest == NULL) return;
    saker__current.burst.newest = NULL;
    saker_actor *actor = cell_find(rt, burst.to);
    if (actor != NULL && enqueue(rt, actor, burst.newest, burst.oldest)) return;

    bool may_burst = saker__current.may_burst;
    saker__current.may_burst = false; /* Destructors may send. */
    burst.oldest->next = NULL;
    for (saker_msg *msg = burst.newest, *older = NULL; msg != NULL; msg = older) {
        older = msg->next;
        saker__dead_letter(rt, burst.to, msg, SAKER_DEAD_STOPPED);
    }
    saker__current.may_burst = may_burst;
}

/* Returns true if msg was added to the current burst, which is pushed onto the mailbox later. */
HOT_INLINE bool try_add_to_burst(saker_runtime *rt, saker_ref to, saker_msg *msg)
{
    struct burst *burst = &saker__current.burst;
    if (burst->to.id != to.id) {
        if (unlikely(burst->newest != NULL)) saker__flush_burst(rt);
        burst->to = to;
        burst->sends = 0;
        return false;
    }
    if (++burst->sends < BURST_AFTER) return false;
    if (burst->newest == NULL) burst->oldest = msg;
    msg->next = burst->newest;
    burst->newest = msg;
    if (burst->sends % BURST_BATCH == 0) saker__flush_burst(rt);
    return true;
}

static saker_status post_limited(saker_runtime *rt, saker_actor *actor, saker_ref to, saker_msg *msg)
{
    if (saker__current.rt == rt) saker__flush_burst(rt);
    uint32_t limit = LOAD_RELAXED(actor->limit);
    if (limit == LIMIT_ROUTER) {
        saker_status status = saker__route(rt, to, msg);
        if (status != SAKER_UNHANDLED) return status;
    }
    uint32_t counted = LOAD_RELAXED(actor->counted);
    do {
        if (counted >= limit) return limit == 0 ? SAKER_EGONE : SAKER_EFULL;
    } while (!atomic_compare_exchange_weak(&actor->counted, &counted, counted + 1));
    msg->flags |= MSG_COUNTED;
    if (enqueue(rt, actor, msg, msg)) return SAKER_OK;
    saker__uncount(actor, msg);
    return SAKER_EGONE;
}

HOT_INLINE saker_status post(saker_runtime *rt, saker_ref to, saker_msg *msg)
{
    saker_actor *actor = cell_find(rt, to);
    if (unlikely(actor == NULL)) return SAKER_EGONE;
    msg->generation = generation_of(to);
    if (unlikely(LOAD_RELAXED(actor->limit) != 0)) return post_limited(rt, actor, to, msg);
    if (saker__current.may_burst && likely(saker__current.rt == rt) && try_add_to_burst(rt, to, msg))
        return SAKER_OK;
    return enqueue(rt, actor, msg, msg) ? SAKER_OK : SAKER_EGONE;
}

saker_status saker__post(saker_runtime *rt, saker_ref to, saker_msg *msg)
{
    return post(rt, to, msg);
}

void saker__post_lent(saker_runtime *rt, saker_ref to, saker_msg *msg)
{
    saker_actor *actor = cell_find(rt, to);
    msg->generation = generation_of(to);
    if (actor == NULL || !enqueue(rt, actor, msg, msg)) msg->destroy(msg);
}

HOT_INLINE saker_ref current_sender(const saker_runtime *rt)
{
    return likely(saker__current.rt == rt) ? saker__current.self : NOBODY;
}

HOT_INLINE saker_status send_as(saker_runtime *rt, saker_ref to, saker_msg *msg, saker_ref sender)
{
    if (unlikely(msg->flags & MSG_LENT)) return SAKER_EINVAL;
    take_ownership(msg);
    msg->sender = sender;
    msg->trace = saker__current.trace;
    saker_status status = post(rt, to, msg);
    if (unlikely(status != SAKER_OK)) {
        saker_dead_reason reason = status == SAKER_EFULL   ? SAKER_DEAD_FULL
                                   : status == SAKER_EGONE ? SAKER_DEAD_STOPPED
                                                           : SAKER_DEAD_NO_ROUTE;
        saker__dead_letter(rt, to, msg, to.id == 0 ? SAKER_DEAD_NOBODY : reason);
    }
    return status;
}

saker_status saker_send(saker_runtime *rt, saker_ref to, saker_msg *msg)
{
    return send_as(rt, to, msg, current_sender(rt));
}

saker_status saker_forward(saker_runtime *rt, saker_ref to, saker_msg *msg)
{
    return send_as(rt, to, msg, msg->sender);
}

saker_status saker_tell(saker_runtime *rt, saker_ref to, uint16_t type, int64_t number)
{
    saker_value *value = msg_new(rt, type, sizeof *value);
    if (unlikely(value == NULL)) return SAKER_ENOMEM;
    value->number = number;
    return send_as(rt, to, &value->msg, current_sender(rt));
}

saker_status saker_try_send(saker_runtime *rt, saker_ref to, saker_msg *msg)
{
    if (msg->flags & MSG_LENT) return SAKER_EINVAL;
    saker_ref earlier_sender = msg->sender;
    saker_msg *handled = saker__current.msg;
    take_ownership(msg);
    msg->sender = current_sender(rt);
    msg->trace = saker__current.trace;
    saker_status status = post(rt, to, msg);
    if (status != SAKER_OK) {
        msg->sender = earlier_sender;
        saker__current.msg = handled;
    }
    return status;
}

void saker__schedule_if_idle(saker_runtime *rt, saker_actor *actor)
{
    saker_msg *idle = MAILBOX_IDLE;
    if (atomic_compare_exchange_strong(&actor->mailbox, &idle, NULL)) schedule_actor(rt, actor, RUN_WOKEN);
}

void saker__signal(saker_runtime *rt, saker_ref to, unsigned set, unsigned clear)
{
    saker_actor *actor = cell_find(rt, to);
    if (actor == NULL) return;
    uint64_t signals = LOAD_RELAXED(actor->signals);
    do {
        if (signals >> 32 != generation_of(to)) return;
    } while (!atomic_compare_exchange_weak(&actor->signals, &signals, (signals & ~(uint64_t)clear) | set));
    if (set & SIGNALS) saker__schedule_if_idle(rt, actor);
}

void saker_stop(saker_runtime *rt, saker_ref actor)
{
    saker__signal(rt, actor, SIGNAL_STOP | MARK_STOPPING, 0);
}

bool saker_alive(saker_runtime *rt, saker_ref actor)
{
    return cell_find(rt, actor) != NULL;
}
