/* batches.c: runs batches on the model, parks them while they cannot go on, and returns them.
 *
 * A batch notes the last commit that its results depend on, and leaves once the journal has settled that
 * far. That one rule makes an acknowledgement mean "on disk".
 *
 * While a batch is parked, others run. There are two exceptions, in which a batch is *exclusive*: a
 * transaction that has begun, and an operation whose data keeps being evicted before it can use it. Other
 * batches then wait, but the actor's thread is still never blocked. */
#include "base/log.h"
#include "queue/merge.h"
#include "queue/session.h"
#include "store/local/state.h"

enum { RESULTS_PER_CHAIN = 4 * OP_REPLY_MAX, LIMIT_LOG_MS = 10000 };

void batch_accept(struct local_store *local, struct batch *batch)
{
    batch->required_commit = batch->reply_used = 0;
    batch->pending = NULL;
    LIST_INSERT_HEAD(&local->active, batch, set_link);
    STAILQ_INSERT_TAIL(&local->runnable, batch, link);
}

static void send_back(struct batch *batch)
{
    LIST_REMOVE(batch, set_link);
    batch_return(batch);
}

/* One put can wake thousands of waiters. Their replies go out some at a time, or every other client of the
 * worker would wait until all were sent. */
static void return_when_settled(struct local_store *local, struct batch *batch)
{
    if (batch->required_commit > local->marks->settled) {
        STAILQ_INSERT_TAIL(&local->awaiting_commit, batch, link);
    } else if (batch->has_waited && (!local->wakes_left || !STAILQ_EMPTY(&local->woken))) {
        STAILQ_INSERT_TAIL(&local->woken, batch, link);
    } else {
        local->wakes_left -= batch->has_waited;
        send_back(batch);
    }
}

void batches_return_woken(struct local_store *local, size_t most)
{
    for (struct batch *batch; most && (batch = STAILQ_FIRST(&local->woken)); most--) {
        STAILQ_REMOVE_HEAD(&local->woken, link);
        send_back(batch);
    }
}

void batches_release(struct local_store *local)
{
    struct batch *batch = STAILQ_FIRST(&local->awaiting_commit);
    STAILQ_INIT(&local->awaiting_commit);
    for (struct batch *next; batch; batch = next) {
        next = STAILQ_NEXT(batch, link);
        return_when_settled(local, batch);
    }
}

static COLD void log_limit(struct local_store *local, const struct op *op)
{
    if (local->model->now < local->next_limit_log) return;
    local->next_limit_log = local->model->now + LIMIT_LOG_MS;
    log_warn("refused a request on queue '%.*s': %s", SLICE_ARGS(op->queue), op_cause(op));
}

void batch_finish_ops(struct local_store *local, struct batch *batch, uint32_t count, bool independent)
{
    if (batch->ops[batch->done].status == OP_LIMIT) log_limit(local, &batch->ops[batch->done]);
    model_count_requests(local->model, &batch->ops[batch->done], count);
    batch->done += count;
    batch->required_commit =
        MAX(batch->required_commit, independent ? local->marks->barrier : local->marks->appended);
    batch->pending = NULL;
}

static struct step new_step(const struct local_store *local, const struct batch *batch)
{
    size_t left = local->transaction.is_open ? 0 : batch_limit_left(batch, batch->reply_used);
    return (struct step){.model = local->model, .reply_limit = left};
}

enum outcome batch_try(struct local_store *local, struct execution *exec, struct step *step)
{
    struct batch *batch = CONTAINER_OF(exec->arena, struct batch, arena);
    uint64_t records = local->marks->records;
    *step = new_step(local, batch);
    enum outcome outcome = model_run(exec, step);
    exec->has_written |= records != local->marks->records;
    exec->independent &= !exec->has_written;
    if (outcome == OUTCOME_DONE) batch->reply_used += step->reply_bytes;
    return outcome;
}

static void set_exclusive(struct local_store *local, struct batch *batch)
{
    local->exclusive = batch;
    local->exclusive_may_go_on = false;
    local->model->eviction_paused = batch != NULL;
}

/* The state of the batch's next operation: that of its last try, or else `fresh`, set up for a first.
 * Messages that were set aside for it become ready, so try it at once. */
static inline struct execution *begin_try(struct local_store *local, struct batch *batch,
                                          struct execution *fresh, bool chained)
{
    if (batch->pending) {
        wait_withdraw_offer(local, batch->pending);
        return &((struct waiter *)batch->pending)->exec;
    }
    *fresh = (struct execution){.op = &batch->ops[batch->done],
                                .arena = &batch->arena,
                                .session = &batch->session,
                                .chained = chained};
    return fresh;
}

static struct waiter *make_pending(struct batch *batch, const struct execution *exec)
{
    /* A wait may last, so it gets a block of just its size. */
    size_t size = sizeof(struct waiter) + sizeof(struct waiter_link);
    if (!batch->arena.blocks && !arena_add_block(&batch->arena, size)) return NULL;
    struct waiter *waiter = batch->pending ? batch->pending : arena_alloc(&batch->arena, sizeof *waiter);
    if (!waiter) return NULL;
    waiter->exec = *exec;
    waiter->offer = NULL;
    return batch->pending = waiter;
}

static enum progress refuse(struct local_store *local, struct batch *batch, uint32_t end,
                            enum op_status status)
{
    while (batch->done < end) {
        op_refuse(&batch->ops[batch->done], status, NULL);
        batch_finish_ops(local, batch, 1, false);
    }
    return BATCH_GOES_ON;
}

/* Has the batch wait for what the step lacks. Out of memory, it refuses the operations up to `end`. */
static enum progress park(struct local_store *local, struct batch *batch, const struct execution *exec,
                          const struct step *step, uint32_t end)
{
    bool has_waited = batch->pending && op_is_delivery(exec->op) && !exec->chained && exec->wait_until;
    if (step->obstacle == OBSTACLE_REPLY_MEMORY && has_waited && !local->draining && !batch->impatient) {
        wait_make_offer(local, batch->pending);
        return BATCH_PARKED;
    }
    if (step->obstacle == OBSTACLE_REPLY_MEMORY) {
        batch->reply_wanted = step->reply_bytes;
        return BATCH_GOES_BACK;
    }
    if (!make_pending(batch, exec) || local->model->failed) {
        /* Half of a transaction must not be stored, nor a long flush or a session's end left half done. */
        bool must_finish =
            exec->op->kind == OP_END_SESSION || (exec->op->kind == OP_FLUSH && exec->flush_number);
        model_check(local->model, !local->transaction.is_open && !must_finish);
        set_exclusive(local, NULL);
        return refuse(local, batch, end, OP_UNAVAILABLE);
    }
    if (has_waited && step->obstacle == OBSTACLE_READ) wait_keep_messages(local, batch->pending);
    if (local->exclusive) return BATCH_PARKED;
    if (!step_waits_for_read(step)) {
        STAILQ_INSERT_TAIL(&local->stalled, batch, link);
        return BATCH_PARKED;
    }
    /* Long work goes on after the others that wait there, or it would always get the queue's next read. */
    struct disk_task *read = step->queue->reading;
    STAILQ_INSERT_TAIL(step->work ? &read->parked_last : &read->parked, batch, link);
    return BATCH_PARKED;
}

static enum progress run_op(struct local_store *local, struct batch *batch)
{
    struct execution fresh, *exec = begin_try(local, batch, &fresh, local->transaction.is_chain);
    struct step step;
    enum outcome outcome = batch_try(local, exec, &step);
    if (!local->transaction.is_open && (local->exclusive || outcome == OUTCOME_STOPPED)) {
        bool is_stuck = outcome == OUTCOME_STOPPED && step.obstacle == OBSTACLE_READ && !step.work &&
                        (local->exclusive || execution_is_thrashing(exec));
        set_exclusive(local, is_stuck ? batch : NULL);
    }
    if (outcome == OUTCOME_STOPPED) return park(local, batch, exec, &step, batch->done + 1);
    if (outcome == OUTCOME_WAIT) {
        bool may_wait = !local->draining && !batch->impatient;
        if (may_wait ? batch->done > batch->first : batch->relayed) return BATCH_GOES_BACK;
        if (may_wait && !make_pending(batch, exec))
            return refuse(local, batch, batch->done + 1, OP_UNAVAILABLE);
        if (may_wait && wait_begin(local, batch->pending)) return BATCH_PARKED;
    }
    batch_finish_ops(local, batch, 1, exec->independent);
    return BATCH_GOES_ON;
}

/* A transaction lands whole, so it needs all of its room at once. */
static enum room reserve_transaction(struct local_store *local, const struct op *first, const struct op *end)
{
    size_t cost = 0, of_takes = 0;
    enum purpose purpose = FOR_DROPPING;
    for (const struct op *op = first; op < end; op++) {
        size_t own_cost = model_cost(local->model, op);
        *(op->kind == OP_TAKE ? &of_takes : &cost) += own_cost;
        if (own_cost) purpose = MIN(purpose, model_purpose(local->model, op));
    }
    /* Each take is costed as if it got every message that it asks for, so their sum is capped. */
    return journal_begin_transaction(local->journal, cost + MIN(of_takes, RESULTS_PER_CHAIN), purpose);
}

static enum progress refuse_long_chain(struct local_store *local, struct batch *batch, uint32_t end)
{
    struct op *op = &batch->ops[batch->done];
    enum progress progress = refuse(local, batch, end, OP_TOO_LARGE);
    for (; op < &batch->ops[end]; op++)
        op->cause = "a transaction may list or flush at most 5,000 queues: send that command by itself";
    return progress;
}

static enum progress begin_transaction(struct local_store *local, struct batch *batch)
{
    const struct op *first = &batch->ops[batch->done];
    uint32_t end = batch->done + 1;
    while (end < batch->count && batch->ops[end - 1].flags & OP_CHAINED) end++;
    if (first->flags & OP_CHAINED && model_chain_is_long(local->model, first, &batch->ops[end]))
        return refuse_long_chain(local, batch, end);
    struct execution fresh, *prefetch = begin_try(local, batch, &fresh, first->flags & OP_CHAINED);
    struct step step = new_step(local, batch);
    if (model_prefetch(prefetch, end - batch->done, &step) == OUTCOME_STOPPED)
        return park(local, batch, prefetch, &step, end);

    enum room room = reserve_transaction(local, first, &batch->ops[end]);
    if (room == ROOM_NONE) return refuse(local, batch, end, OP_DISK_FULL);
    if (room == ROOM_NO_MEMORY) return refuse(local, batch, end, OP_UNAVAILABLE);
    if (room == ROOM_SOON)
        return park(local, batch, prefetch, &(struct step){.obstacle = OBSTACLE_ROOM}, end);
    batch->pending = NULL;
    set_exclusive(local, batch);
    local->transaction = (struct transaction){.is_open = true,
                                              .is_chain = first->flags & OP_CHAINED,
                                              .end = end,
                                              .arena_limit = batch->arena.used + RESULTS_PER_CHAIN};
    return BATCH_GOES_ON;
}

static enum progress run_in_transaction(struct local_store *local, struct batch *batch)
{
    const struct op *op = &batch->ops[batch->done];
    bool overflows = batch->arena.used > local->transaction.arena_limit && op->kind != OP_END_SESSION &&
                     (op_is_delivery(op) || model_cost(local->model, op) == 0);
    enum progress progress =
        overflows ? refuse(local, batch, batch->done + 1, OP_TOO_LARGE) : run_op(local, batch);
    if (batch->done < local->transaction.end) return progress;
    local->transaction = (struct transaction){0};
    journal_end_transaction(local->journal);
    set_exclusive(local, NULL);
    return progress;
}

/* Returns where merging is next worth trying. Whatever is not served here runs by itself, and so gets its own
 * refusal, wait or read. */
static uint32_t run_merged(struct local_store *local, struct batch *batch)
{
    struct op *ops = &batch->ops[batch->done];
    struct merged merged;
    if (!merge_ops(local->model, ops, batch->count - batch->done, &merged)) return batch->done + 1;
    uint32_t end = batch->done + merged.op.count;
    struct execution exec = {
        .op = &merged.op, .arena = &batch->arena, .session = &batch->session, .merged = true};
    struct step step;
    uint32_t served = batch_try(local, &exec, &step) == OUTCOME_DONE ? merge_share_results(&merged, ops) : 0;
    if (served) batch_finish_ops(local, batch, served, exec.independent);
    return served > 1 ? batch->done : end;
}

static bool begins_transaction(const struct local_store *local, const struct batch *batch)
{
    const struct op *op = &batch->ops[batch->done];
    return op_begins_transaction(local->model, op) &&
           !(op->kind == OP_END_SESSION && session_end_is_long(batch->session));
}

void batch_run(struct local_store *local, struct batch *batch)
{
    /* A batch that goes on after a read or a wait gets no new allowance. */
    size_t arena_limit = (batch->done == batch->first ? batch->arena.used : 0) + RESULTS_PER_ROUND;
    enum progress progress = BATCH_GOES_ON;
    uint32_t merge_from = batch->done + (batch->pending != NULL);
    while (progress == BATCH_GOES_ON && batch->done < batch->count &&
           (batch->arena.used < arena_limit || batch->pending || local->transaction.is_open)) {
        const struct op *op = &batch->ops[batch->done];
        if (local->transaction.is_open)
            progress = run_in_transaction(local, batch);
        else if (begins_transaction(local, batch))
            progress = begin_transaction(local, batch);
        else if (batch->done >= merge_from && may_merge(op, batch->count - batch->done))
            merge_from = run_merged(local, batch);
        else
            progress = run_op(local, batch);
        if (local->model->failed) return;
        if (!local->exclusive) serve_waiters_and_settle(local);
    }
    if (progress == BATCH_PARKED) return;
    /* Another node may own the journal by now. Only a commit that succeeds shows that none does. */
    struct disk *disk = local->options.disk;
    if (disk->is_remote && !disk->is_leased(disk))
        batch->required_commit = journal_ask_for_commit(local->journal);
    return_when_settled(local, batch);
}

static void tick(struct local_store *local)
{
    /* A queue has one read at a time. Requests that have waited for one get the next, or they would starve
     * while timers keep falling due. */
    enum tick_result result = model_tick(local->model, STAILQ_EMPTY(&local->runnable));
    local->tick_due = result != TICK_DONE;
    local->tick_stalled = result == TICK_NEEDS_ROOM;
}

void batches_run(struct local_store *local)
{
    struct model *model = local->model;
    if (local->exclusive && local->exclusive_may_go_on && !journal_failure(local->journal)) {
        local->exclusive_may_go_on = false;
        batch_run(local, local->exclusive);
    }
    if (local->exclusive) return;
    /* A closing store waits for the log to be synced, which a redrive in the background would keep putting
     * off. */
    if ((local->tick_due || model_next_tick(model) < model->now) && !local->closing) tick(local);
    serve_waiters_and_settle(local);
    while (!local->exclusive && !journal_failure(local->journal)) {
        struct waiter *ended = waiter_next_ended(model);
        struct batch *batch = STAILQ_FIRST(&local->runnable);
        if (ended) {
            wait_end(local, ended, false);
            serve_waiters_and_settle(local);
        } else if (batch) {
            STAILQ_REMOVE_HEAD(&local->runnable, link);
            batch_run(local, batch);
        } else {
            return;
        }
    }
}

void batches_abandon(struct local_store *local)
{
    batches_return_woken(local, SIZE_MAX);
    waits_end_all(local);
    for (struct batch *batch; (batch = LIST_FIRST(&local->active));) {
        LIST_REMOVE(batch, set_link);
        batch_return_unserved(batch);
    }
}
