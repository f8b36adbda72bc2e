/* events.c: the event stream and dead letters. Subscribers that have stopped are removed when next met. */
#include "cell.h"

enum { LOGGED_IN_A_ROW = 10, LOG_PAUSE_MS = 5 * 60 * 1000 };

struct subscription {
    struct table_entry entry; /* By message type. */
    saker_ref actor;
};

static void remove_subscription(saker_runtime *rt, struct subscription *subscription)
{
    saker__table_remove(&rt->subscribers, &subscription->entry);
    STORE_RELAXED(rt->subscriber_count, rt->subscribers.count);
    free(subscription);
}

/* The first live subscription from *cursor on, which moves past it. */
static struct subscription *next_subscription(saker_runtime *rt, struct table_entry **cursor)
{
    while (*cursor != NULL) {
        struct subscription *subscription = SAKER_CONTAINER(*cursor, struct subscription, entry);
        *cursor = saker__table_find_next(*cursor);
        if (saker_alive(rt, subscription->actor)) return subscription;
        remove_subscription(rt, subscription);
    }
    return NULL;
}

static struct subscription *find(saker_runtime *rt, saker_ref actor, uint16_t type)
{
    struct table_entry *cursor = saker__table_find(&rt->subscribers, type);
    struct subscription *subscription = next_subscription(rt, &cursor);
    while (subscription != NULL && subscription->actor.id != actor.id)
        subscription = next_subscription(rt, &cursor);
    return subscription;
}

saker_status saker_subscribe(saker_runtime *rt, saker_ref actor, uint16_t type)
{
    pthread_mutex_lock(&rt->lock);
    struct subscription *subscription = find(rt, actor, type);
    if (subscription == NULL && (subscription = malloc(sizeof *subscription)) != NULL) {
        *subscription = (struct subscription){.entry.key = type, .actor = actor};
        saker__table_add(&rt->subscribers, &subscription->entry);
        STORE_RELAXED(rt->subscriber_count, rt->subscribers.count);
    }
    pthread_mutex_unlock(&rt->lock);
    return subscription != NULL ? SAKER_OK : SAKER_ENOMEM;
}

void saker_unsubscribe(saker_runtime *rt, saker_ref actor, uint16_t type)
{
    pthread_mutex_lock(&rt->lock);
    struct subscription *subscription = find(rt, actor, type);
    if (subscription != NULL) remove_subscription(rt, subscription);
    pthread_mutex_unlock(&rt->lock);
}

saker_status saker_publish(saker_runtime *rt, const saker_msg *msg, size_t size)
{
    if (LOAD_RELAXED(rt->subscriber_count) == 0) return SAKER_OK;
    saker_status status = SAKER_OK;
    struct fifo copies = {NULL};
    saker_msg *copy = NULL;

    pthread_mutex_lock(&rt->lock);
    struct table_entry *cursor = saker__table_find(&rt->subscribers, msg->type);
    for (const struct subscription *each = NULL; (each = next_subscription(rt, &cursor)) != NULL;) {
        if ((copy = saker_msg_copy(rt, msg, size)) == NULL) {
            status = SAKER_ENOMEM;
            break;
        }
        copy->sender = each->actor; /* Borrowed to hold the recipient until the send below. */
        fifo_push(&copies, copy);
    }
    pthread_mutex_unlock(&rt->lock);

    /* With no lock held, since a send to a router runs the program's code. */
    while ((copy = fifo_pop(&copies)) != NULL) {
        if (saker_try_send(rt, copy->sender, copy) != SAKER_OK) msg_release(rt, copy);
    }
    return status;
}

static void log_undelivered(saker_runtime *rt, const saker_undelivered *fate)
{
    static const char *const reasons[SAKER_DEAD_REASONS] = {
        [SAKER_DEAD_STOPPED] = "the actor has stopped",
        [SAKER_DEAD_NOBODY] = "it had no recipient",
        [SAKER_DEAD_FULL] = "the mailbox is full",
        [SAKER_DEAD_NO_ROUTE] = "the router has no place for it",
        [SAKER_DEAD_UNHANDLED] = "the handler passed it over",
    };
    uint64_t now_ms = saker_now_ms(rt);
    if (LOAD_RELAXED(rt->stopping) || now_ms < LOAD_RELAXED(rt->dead_letters_quiet_until_ms)) return;
    bool last = atomic_fetch_add(&rt->dead_letters_logged, 1) % LOGGED_IN_A_ROW == LOGGED_IN_A_ROW - 1;
    if (last) STORE_RELAXED(rt->dead_letters_quiet_until_ms, now_ms + LOG_PAUSE_MS);
    char from[LOGGED_PATH_SIZE];
    char to[LOGGED_PATH_SIZE];
    saker__log(rt, SAKER_LOG_INFO, "a message of type %u from %s to %s was not handled: %s%s", fate->type,
               saker__describe(rt, fate->from, from), saker__describe(rt, fate->to, to),
               reasons[fate->reason], last ? "; no more are logged for 5 minutes" : "");
}

void saker__undelivered(saker_runtime *rt, const saker_undelivered *fate)
{
    /* Publishing a dead letter about a dead letter could go on for ever. */
    if (fate->type == SAKER_MSG_DEAD_LETTER || fate->type == SAKER_MSG_UNHANDLED) return;
    atomic_fetch_add_explicit(&rt->dead_letters[fate->reason], 1, memory_order_relaxed);
    log_undelivered(rt, fate);
    saker_undelivered event = *fate;
    event.msg.type = fate->reason == SAKER_DEAD_UNHANDLED ? SAKER_MSG_UNHANDLED : SAKER_MSG_DEAD_LETTER;
    saker_publish(rt, &event.msg, sizeof event);
}

void saker__dead_letter(saker_runtime *rt, saker_ref to, saker_msg *msg, saker_dead_reason reason)
{
    saker__undelivered(
        rt, &(saker_undelivered){.from = msg->sender, .to = to, .type = msg->type, .reason = reason});
    msg_release(rt, msg);
}

uint64_t saker_dead_letters(const saker_runtime *rt, saker_dead_reason reason)
{
    return reason < SAKER_DEAD_REASONS ? LOAD_RELAXED(rt->dead_letters[reason]) : 0;
}

static void free_subscription(struct table_entry *entry, void *arg)
{
    (void)arg;
    free(SAKER_CONTAINER(entry, struct subscription, entry));
}

void saker__events_destroy(saker_runtime *rt)
{
    saker__table_drain(&rt->subscribers, free_subscription, NULL);
}
