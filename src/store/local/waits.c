/* waits.c: batches that wait for a message: serving them when one comes, and ending their waits.
 *
 * A waiter that cannot be served at once gets an *offer*, because its reply needs memory or its client is on
 * another node. Its messages are set aside and it leaves the line, so those behind it are not disturbed. The
 * messages are made ready again only just before each try, so nobody else can take them. */
#include "store/local/state.h"

static struct batch_set *waiting_bucket(struct local_store *local, int64_t id)
{
    return &local->waiting[hash_bytes((struct slice){(const char *)&id, sizeof id}, 0) % WAITING_BUCKETS];
}

static void move_batch(struct batch *batch, struct batch_set *to)
{
    LIST_REMOVE(batch, set_link);
    LIST_INSERT_HEAD(to, batch, set_link);
}

bool wait_begin(struct local_store *local, struct waiter *waiter)
{
    struct batch *batch = batch_of(waiter);
    if (!waiter_add(local->model, waiter)) return false;
    move_batch(batch, waiting_bucket(local, batch_id(batch)));
    model_check(local->model, batch_begin_wait(batch));
    return true;
}

static void make_runnable(struct local_store *local, struct waiter *waiter)
{
    struct batch *batch = batch_of(waiter);
    waiter_remove(local->model, waiter);
    /* Its node still believes that it waits, so nothing behind the wait may run. */
    if (batch->distant) batch->count = batch->done + 1;
    move_batch(batch, &local->active);
    STAILQ_INSERT_TAIL(&local->runnable, batch, link);
}

void wait_end(struct local_store *local, struct waiter *waiter, bool served)
{
    if (!served) op_refuse(waiter->exec.op, OP_EMPTY, NULL);
    make_runnable(local, waiter);
    batch_finish_ops(local, batch_of(waiter), 1, served && waiter->exec.independent);
    if (!served) batch_end_wait(batch_of(waiter));
}

void wait_withdraw_offer(struct local_store *local, struct waiter *waiter)
{
    if (waiter->offer) model_withdraw_offer(local->model, waiter->offer);
    waiter->offer = NULL;
}

static void give_up(struct local_store *local, struct batch *batch)
{
    wait_withdraw_offer(local, batch->pending);
    if (!batch->relayed) {
        wait_end(local, batch->pending, false);
        return;
    }
    waiter_remove(local->model, batch->pending);
    LIST_REMOVE(batch, set_link);
    batch_return(batch);
}

/* A waiter keeps its place during a read on one of its own queues, as the end of that wakes it. For anything
 * else it waits like any other request. */
static bool keeps_waiting(enum outcome outcome, const struct waiter *waiter, const struct step *step)
{
    if (outcome != OUTCOME_STOPPED) return outcome == OUTCOME_WAIT;
    if (!step_waits_for_read(step) || execution_is_thrashing(&waiter->exec)) return false;
    for (size_t i = 0; i < waiter->link_count; i++)
        if (waiter->links[i].queue == step->queue) return true;
    return false;
}

/* Tries a copy of the operation, which only sets messages aside, and keeps that as the waiter's offer. It
 * keeps none if the waiter is still in line, and should stay there. */
static struct step set_aside(struct local_store *local, struct waiter *waiter)
{
    struct op *op = waiter->exec.op, copy = *op;
    struct step step;
    waiter->exec.op = &copy;
    waiter->exec.is_offer = true;
    enum outcome outcome = batch_try(local, &waiter->exec, &step);
    waiter->exec.op = op;
    waiter->exec.is_offer = false;
    batch_of(waiter)->reply_used = 0;
    if (waiter->link_count && keeps_waiting(outcome, waiter, &step)) return step;
    if ((waiter->offer = model_need(local->model, arena_alloc(waiter->exec.arena, sizeof copy))))
        *waiter->offer = copy;
    return step;
}

void wait_keep_messages(struct local_store *local, struct waiter *waiter)
{
    if (waiter->exec.op->kind != OP_PEEK) set_aside(local, waiter);
}

void wait_make_offer(struct local_store *local, struct waiter *waiter)
{
    struct batch *batch = batch_of(waiter);
    size_t bytes = set_aside(local, waiter).reply_bytes;
    if (!waiter->offer) return;
    waiter_remove(local->model, waiter);
    move_batch(batch, waiting_bucket(local, batch_id(batch)));
    model_check(local->model, batch_offer(batch, bytes));
}

static void serve(struct local_store *local, struct waiter *waiter)
{
    struct step step;
    enum outcome outcome = batch_try(local, &waiter->exec, &step);
    if (outcome == OUTCOME_DONE)
        wait_end(local, waiter, true);
    else if (step.obstacle == OBSTACLE_REPLY_MEMORY)
        wait_make_offer(local, waiter);
    else if (!keeps_waiting(outcome, waiter, &step))
        make_runnable(local, waiter);
}

void waits_serve_woken(struct local_store *local)
{
    for (struct waiter *waiter; (waiter = waiter_next_woken(local->model));) {
        if (batch_has_hung_up(batch_of(waiter)))
            give_up(local, batch_of(waiter));
        else if (batch_of(waiter)->distant && waiter->exec.op->kind != OP_PEEK)
            wait_make_offer(local, waiter);
        else
            serve(local, waiter);
    }
}

static struct batch *find_waiting(struct local_store *local, int64_t id)
{
    struct batch *batch = LIST_FIRST(waiting_bucket(local, id));
    while (batch && batch_id(batch) != id) batch = LIST_NEXT(batch, set_link);
    return batch;
}

void waits_stop(struct local_store *local, int64_t id)
{
    struct batch *batch = find_waiting(local, id);
    if (batch && batch_must_stop_waiting(batch)) give_up(local, batch);
}

void waits_accept_offer(struct local_store *local, int64_t id)
{
    struct batch *batch = find_waiting(local, id);
    if (!batch || !((struct waiter *)batch->pending)->offer) return;
    if (batch_has_hung_up(batch)) {
        give_up(local, batch);
        return;
    }
    batch->reply_limit = batch_offered_limit(batch);
    move_batch(batch, &local->active);
    batch_run(local, batch);
}

void waits_end_all(struct local_store *local)
{
    for (size_t i = 0; i < WAITING_BUCKETS; i++)
        for (struct batch *batch; (batch = LIST_FIRST(&local->waiting[i]));) give_up(local, batch);
}
