/* future.c: futures. The producer supplies the outcome and the consumer a continuation, and whichever of them
 * comes second runs the continuation. One atomic flag decides that, so there is no lock. A future embeds its
 * own outcome message, so piping it to an actor needs no memory. */
#include "cell.h"

enum { HAS_OUTCOME = 1, HAS_CONSUMER = 2 };

struct saker_future {
    saker_outcome outcome;
    saker_runtime *rt;
    atomic_uint progress;
    void (*resume)(saker_future *future); /* Owns the future. */
    void *arg;
    union {
        saker_ref pipe_to;
        saker_then_fn then;
    };
    saker_promise *next;
};

/* A type of its own, so that the two ends cannot be confused. */
struct saker_promise {
    saker_future future;
};

struct future_waiter {
    struct condvar condvar;
    bool done;
};

struct combination {
    saker_replies all;
    saker_runtime *rt;
    _Atomic(saker_promise *) promise; /* Until it is completed. */
    atomic_size_t outstanding;
    saker_msg *replies[];
};

struct ask {
    saker_promise *promise;
    uint64_t timeout_ms;
};

/* Continuations that complete further futures are queued, so that a long chain takes no deep stack. */
static _Thread_local struct fifo ready;
static _Thread_local bool resuming;

static void free_outcome(saker_msg *msg)
{
    saker_future *future = SAKER_CONTAINER(msg, saker_future, outcome.msg);
    saker_msg_free(future->rt, future->outcome.reply);
    free(future);
}

static void discard(saker_future *future)
{
    free_outcome(&future->outcome.msg);
}

static saker_msg *take_reply(saker_future *future)
{
    saker_msg *reply = future->outcome.reply;
    future->outcome.reply = NULL;
    return reply;
}

static void arrive(saker_future *future, unsigned part)
{
    if (atomic_fetch_or(&future->progress, part) == 0) return;
    fifo_push(&ready, &future->outcome.msg);
    if (resuming) return;
    resuming = true;
    uint64_t outer_trace = saker__current.trace;
    for (saker_msg *msg = NULL; (msg = fifo_pop(&ready)) != NULL;) {
        future = SAKER_CONTAINER(msg, saker_future, outcome.msg);
        saker__current.trace = msg->trace;
        future->resume(future);
    }
    saker__current.trace = outer_trace;
    resuming = false;
}

static void consume(saker_future *future, void (*resume)(saker_future *future), void *arg)
{
    future->resume = resume;
    future->arg = arg;
    arrive(future, HAS_CONSUMER);
}

saker_status saker_promise_new(saker_runtime *rt, saker_promise **promise, saker_future **future)
{
    saker_promise *made = calloc(1, sizeof *made);
    if (made == NULL) return SAKER_ENOMEM;
    saker_msg_init(&made->future.outcome.msg, SAKER_MSG_OUTCOME, free_outcome);
    made->future.outcome.msg.trace = saker__current.trace;
    made->future.rt = rt;
    *promise = made;
    *future = &made->future;
    return SAKER_OK;
}

void saker_promise_complete(saker_promise *promise, saker_status status, saker_msg *reply)
{
    take_ownership(reply);
    promise->future.outcome.status = status;
    promise->future.outcome.reply = reply;
    arrive(&promise->future, HAS_OUTCOME);
}

void saker_future_drop(saker_future *future)
{
    if (future != NULL) consume(future, discard, NULL);
}

static void resume_follower(saker_future *future)
{
    saker_promise_complete(future->arg, future->outcome.status, take_reply(future));
    discard(future);
}

void saker_promise_follow(saker_promise *promise, saker_future *future)
{
    consume(future, resume_follower, promise);
}

static void resume_pipe(saker_future *future)
{
    const saker_msg *reply = future->outcome.reply;
    future->outcome.msg.sender = reply != NULL ? reply->sender : NOBODY;
    saker_forward(future->rt, future->pipe_to, &future->outcome.msg);
}

void saker_future_pipe(saker_future *future, saker_ref to, uint64_t tag)
{
    future->outcome.tag = tag;
    future->pipe_to = to;
    consume(future, resume_pipe, NULL);
}

static void resume_then(saker_future *future)
{
    future->then(future->arg, future->outcome.status, take_reply(future), future->next);
    discard(future);
}

saker_status saker_future_then(saker_future *future, saker_then_fn then, void *arg, saker_future **out)
{
    saker_status status = saker_promise_new(future->rt, &future->next, out);
    future->then = then;
    consume(future, status == SAKER_OK ? resume_then : discard, arg);
    return status;
}

static void resume_waiter(saker_future *future)
{
    struct future_waiter *waiter = future->arg;
    pthread_mutex_lock(&waiter->condvar.lock);
    waiter->done = true;
    pthread_cond_signal(&waiter->condvar.changed);
    pthread_mutex_unlock(&waiter->condvar.lock);
}

/* False if the time ran out, which leaves the future with no consumer. */
static bool await(saker_future *future, uint64_t deadline_ns)
{
    struct future_waiter waiter = {.done = false};
    bool withdrawn = false;
    saker__condvar_init(&waiter.condvar);
    consume(future, resume_waiter, &waiter);
    pthread_mutex_lock(&waiter.condvar.lock);
    while (!waiter.done && !withdrawn) {
        if (saker__condvar_wait(future->rt, &waiter.condvar, deadline_ns)) continue;
        unsigned only_consumer = HAS_CONSUMER;
        withdrawn = atomic_compare_exchange_strong(&future->progress, &only_consumer, 0);
        /* If the withdrawal failed, the producer is about to signal the waiter, which must outlive that. */
        deadline_ns = NEVER;
    }
    pthread_mutex_unlock(&waiter.condvar.lock);
    saker__condvar_destroy(&waiter.condvar);
    return !withdrawn;
}

saker_status saker_future_wait(saker_future *future, uint64_t timeout_ms, saker_msg **reply)
{
    if (reply != NULL) *reply = NULL;
    bool allowed = may_wait() && !resuming;
    if (!allowed || !await(future, saker__deadline_ns(future->rt, timeout_ms))) {
        saker_future_drop(future);
        return allowed ? SAKER_ETIMEOUT : SAKER_ETHREAD;
    }
    saker_status status = future->outcome.status;
    if (reply != NULL) *reply = take_reply(future);
    discard(future);
    return status;
}

static void free_combination(saker_msg *msg)
{
    struct combination *combination = SAKER_CONTAINER(msg, struct combination, all.msg);
    for (size_t i = 0; i < combination->all.count; i++)
        saker_msg_free(combination->rt, combination->replies[i]);
    free(combination);
}

/* Passes on this part's outcome if it decides the whole. Returns whether it is the last part. */
static bool settle_part(struct combination *combination, saker_future *part, bool decides)
{
    saker_promise *promise = decides ? atomic_exchange(&combination->promise, NULL) : NULL;
    if (promise != NULL) saker_promise_complete(promise, part->outcome.status, take_reply(part));
    combination->replies[part->outcome.tag] = take_reply(part);
    discard(part);
    return atomic_fetch_sub(&combination->outstanding, 1) == 1;
}

static void resume_all(saker_future *part)
{
    struct combination *combination = part->arg;
    if (!settle_part(combination, part, part->outcome.status != SAKER_OK)) return;
    saker_promise *promise = LOAD_RELAXED(combination->promise);
    if (promise != NULL) {
        saker_promise_complete(promise, SAKER_OK, &combination->all.msg);
    } else {
        free_combination(&combination->all.msg);
    }
}

static void resume_any(saker_future *part)
{
    struct combination *combination = part->arg;
    saker_status status = part->outcome.status;
    if (!settle_part(combination, part, status == SAKER_OK)) return;
    saker_promise *promise = LOAD_RELAXED(combination->promise);
    if (promise != NULL) saker_promise_complete(promise, status, NULL);
    free_combination(&combination->all.msg);
}

static saker_status combine(saker_future **parts, size_t count, void (*resume)(saker_future *part),
                            saker_future **out)
{
    if (count == 0) return SAKER_EINVAL;
    saker_future *whole = NULL;
    saker_promise *promise = NULL;
    struct combination *combination = calloc(1, sizeof *combination + count * sizeof(saker_msg *));
    if (combination == NULL || saker_promise_new(parts[0]->rt, &promise, &whole) != SAKER_OK) {
        free(combination);
        for (size_t i = 0; i < count; i++) saker_future_drop(parts[i]);
        return SAKER_ENOMEM;
    }
    saker_msg_init(&combination->all.msg, SAKER_MSG_REPLIES, free_combination);
    combination->all.count = count;
    combination->all.replies = combination->replies;
    combination->rt = parts[0]->rt;
    STORE_RELAXED(combination->promise, promise);
    STORE_RELAXED(combination->outstanding, count);
    for (size_t i = 0; i < count; i++) {
        parts[i]->outcome.tag = i;
        consume(parts[i], resume, combination);
    }
    *out = whole; /* Last, as out may be one of the parts. */
    return SAKER_OK;
}

saker_status saker_future_all(saker_future **futures, size_t count, saker_future **out)
{
    return combine(futures, count, resume_all, out);
}

saker_status saker_future_any(saker_future **futures, size_t count, saker_future **out)
{
    return combine(futures, count, resume_any, out);
}

static saker_status answer(struct ask *ask, saker_status status, saker_msg *reply)
{
    saker_promise_complete(ask->promise, status, reply);
    ask->promise = NULL;
    return SAKER_STOP;
}

static saker_status ask_start(saker_actor *self, void *state)
{
    struct ask *ask = state;
    saker_status status = saker_timer_start(self, 0, ask->timeout_ms, SAKER_TIMER_ONCE);
    return status == SAKER_OK ? SAKER_OK : answer(ask, status, NULL);
}

static saker_status ask_receive(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    if (msg->type == SAKER_MSG_TIMER) return answer(state, SAKER_ETIMEOUT, NULL);
    if (msg->type != SAKER_MSG_FAILURE) return answer(state, SAKER_OK, msg);
    return answer(state, saker_number(msg) < 0 ? (saker_status)saker_number(msg) : SAKER_EFAILED, NULL);
}

static void ask_release(void *state)
{
    struct ask *ask = state;
    if (ask->promise != NULL) answer(ask, SAKER_EGONE, NULL);
}

saker_status saker_ask(saker_runtime *rt, saker_ref to, saker_msg *msg, uint64_t timeout_ms,
                       saker_future **out)
{
    static const saker_behavior asker = {
        .receive = ask_receive, .start = ask_start, .release = ask_release, .state_size = sizeof(struct ask)};
    if (msg->flags & MSG_LENT) return SAKER_EINVAL;
    struct ask ask = {.timeout_ms = timeout_ms};
    saker_future *future = NULL;
    saker_ref address = NOBODY;
    saker_status status = timeout_ms > 0 ? saker_promise_new(rt, &ask.promise, &future) : SAKER_EINVAL;
    if (status == SAKER_OK) {
        status =
            saker_spawn(rt, &asker, &(saker_spawn_options){.state = &ask, .parent = rt->system}, &address);
    }
    if (status != SAKER_OK) {
        free(ask.promise);
        saker_msg_free(rt, msg);
        return status;
    }
    msg->sender = address;
    status = saker_forward(rt, to, msg);
    if (status != SAKER_OK) {
        saker_stop(rt, address);
        saker_future_drop(future);
        return status;
    }
    *out = future;
    return SAKER_OK;
}
