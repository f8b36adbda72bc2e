/* mailbox.c: the receiving side of a mailbox. The owner takes the senders' whole stack in one exchange, and
 * reverses it into a private FIFO. A priority mailbox has one FIFO for each priority instead. */
#include "cell.h"

enum { PRIORITIES = 256, PRIORITY_WORDS = PRIORITIES / 64, MAIL_HELD_IN_BACKOFF = 1000 };

struct priority_queue {
    uint64_t occupied[PRIORITY_WORDS];
    struct fifo levels[PRIORITIES];
};

struct priority_queue *saker__priority_queue_create(void)
{
    return calloc(1, sizeof(struct priority_queue));
}

static void priority_push(struct priority_queue *queue, saker_msg *msg)
{
    unsigned level = (unsigned)(msg->priority - INT8_MIN);
    queue->occupied[level / 64] |= UINT64_C(1) << level % 64;
    fifo_push(&queue->levels[level], msg);
}

static unsigned first_level(const struct priority_queue *queue)
{
    for (unsigned word = 0; word < PRIORITY_WORDS; word++) {
        if (queue->occupied[word] != 0) return word * 64 + (unsigned)__builtin_ctzll(queue->occupied[word]);
    }
    return PRIORITIES;
}

bool saker__priority_queue_empty(const struct priority_queue *queue)
{
    return first_level(queue) == PRIORITIES;
}

saker_msg *saker__priority_queue_pop(struct priority_queue *queue)
{
    unsigned level = first_level(queue);
    if (level == PRIORITIES) return NULL;
    saker_msg *msg = fifo_pop(&queue->levels[level]);
    if (queue->levels[level].newest == NULL) queue->occupied[level / 64] &= ~(UINT64_C(1) << level % 64);
    return msg;
}

static struct fifo reverse(saker_msg *newest)
{
    struct fifo fifo = {NULL};
    if (newest == NULL) return fifo;
    saker_msg *oldest = NULL;
    for (saker_msg *msg = newest, *older = NULL; msg != NULL; msg = older) {
        older = msg->next;
        msg->next = oldest;
        oldest = msg;
    }
    fifo_push_chain(&fifo, oldest, newest);
    return fifo;
}

static void sort_arrivals(saker_runtime *rt, saker_actor *actor, struct fifo *arrived)
{
    struct rare *rare = rare_of(actor);
    for (saker_msg *msg = NULL; (msg = fifo_pop(arrived)) != NULL;) {
        if (actor->phase == PHASE_BACKOFF && !(msg->flags & MSG_LENT)) {
            if (rare->restarts.held_mail == MAIL_HELD_IN_BACKOFF) {
                saker__discard(rt, actor, msg, SAKER_DEAD_FULL);
                continue;
            }
            rare->restarts.held_mail++;
        }
        if (actor->flags & ACTOR_PRIORITY) {
            priority_push(rare->priorities, msg);
        } else {
            fifo_push(&actor->mail, msg);
        }
    }
}

void saker__collect(saker_runtime *rt, saker_actor *actor)
{
    if (LOAD_RELAXED(actor->mailbox) == NULL) return;
    struct fifo arrived = reverse(atomic_exchange(&actor->mailbox, NULL));
    if (unlikely((actor->flags & ACTOR_PRIORITY) || actor->phase == PHASE_BACKOFF)) {
        sort_arrivals(rt, actor, &arrived);
    } else {
        fifo_move(&actor->mail, &arrived);
    }
}

void saker__uncount(saker_actor *actor, saker_msg *msg)
{
    msg->flags &= (uint8_t)~MSG_COUNTED;
    atomic_fetch_sub(&actor->counted, 1);
}

void saker__discard(saker_runtime *rt, saker_actor *actor, saker_msg *msg, saker_dead_reason reason)
{
    if (msg->flags & MSG_COUNTED) saker__uncount(actor, msg);
    if (msg->flags & MSG_LENT) {
        msg->destroy(msg);
    } else {
        saker__dead_letter(rt, (saker_ref){(uint64_t)msg->generation << 32 | actor->index}, msg, reason);
    }
}

void saker__close_mailbox(saker_runtime *rt, saker_actor *actor)
{
    struct fifo arrived = reverse(atomic_exchange(&actor->mailbox, MAILBOX_CLOSED));
    saker_msg *msg = NULL;
    saker_unstash_all(actor);
    if (actor->flags & ACTOR_PRIORITY) {
        while ((msg = saker__priority_queue_pop(actor->extras->rare->priorities)) != NULL)
            fifo_push(&actor->mail, msg);
    }
    fifo_move(&actor->mail, &arrived);
    while ((msg = fifo_pop(&actor->mail)) != NULL) saker__discard(rt, actor, msg, SAKER_DEAD_STOPPED);
}

saker_status saker_stash(saker_actor *self)
{
    saker_msg *msg = saker__current.msg;
    if (msg == NULL || (msg->flags & MSG_LENT)) return SAKER_EINVAL;
    struct rare *rare = saker__rare(self);
    if (rare == NULL) return SAKER_ENOMEM;
    if (rare->stash_limit != 0 && rare->stashed == rare->stash_limit) return SAKER_EFULL;
    take_ownership(msg);
    msg->generation = generation_of(ref_of(self)); /* A timer's or a watch's message was never sent. */
    fifo_push(&rare->stash, msg);
    rare->stashed++;
    return SAKER_OK;
}

void saker_unstash_all(saker_actor *self)
{
    struct rare *rare = rare_of(self);
    if (rare == NULL) return;
    fifo_move(&rare->stash, &self->mail);
    fifo_move(&self->mail, &rare->stash);
    rare->stashed = 0;
}
