/* batches.c: runs batches on the model, parks them while they cannot go on, and returns them.
 * A batch notes the last commit that its results depend on, and leaves once the journal has settled that
 * far. That one rule makes an acknowledgement mean "on disk". */
#include "queue/merge.h"
#include "queue/waiters.h"
#include "store/local/state.h"

enum { RESULTS_PER_CHAIN = 4 * OP_REPLY_MAX };

/* An operation that cannot finish at once is kept as a waiter in its batch's arena, at `batch->pending`. */
static struct batch *batch_of(const struct waiter *waiter)
{
    return CONTAINER_OF(waiter->request.arena, struct batch, arena);
}

static struct batch_set *waiting_bucket(struct local_store *local, int64_t id)
{
    return &local->waiting[hash_bytes((struct slice){(const char *)&id, sizeof id}, 0) % WAITING_BUCKETS];
}

static void tell_of_wait(struct local_store *local, const struct batch *batch, enum store_message_type type)
{
    if (!batch->relayed) return;
    saker_status status = saker_tell(local->store.runtime, batch->reply_to, type, batch_id(batch));
    model_check(local->model, status != SAKER_ENOMEM);
}

static void move_batch(struct batch *batch, struct batch_set *to)
{
    LIST_REMOVE(batch, held);
    LIST_INSERT_HEAD(to, batch, held);
}

void batch_accept(struct local_store *local, struct batch *batch)
{
    batch->needs = 0;
    batch->pending = NULL;
    LIST_INSERT_HEAD(&local->held, batch, held);
    STAILQ_INSERT_TAIL(&local->runnable, batch, link);
}

static void return_when_settled(struct local_store *local, struct batch *batch)
{
    if (batch->needs > local->marks->settled) {
        STAILQ_INSERT_TAIL(&local->settling, batch, link);
        return;
    }
    LIST_REMOVE(batch, held);
    batch_return(batch);
}

void batches_release(struct local_store *local)
{
    struct batch *batch = STAILQ_FIRST(&local->settling);
    STAILQ_INIT(&local->settling);
    for (struct batch *next; batch; batch = next) {
        next = STAILQ_NEXT(batch, link);
        return_when_settled(local, batch);
    }
}

static void finish_ops(struct local_store *local, struct batch *batch, uint32_t count, bool independent)
{
    model_finish(local->model, &batch->ops[batch->done], count);
    batch->done += count;
    batch->needs = MAX(batch->needs, independent ? local->marks->barrier : local->marks->appended);
    batch->pending = NULL;
}

static enum outcome attempt(struct local_store *local, struct request *request)
{
    uint64_t records = local->marks->records;
    enum outcome outcome = model_run(local->model, request);
    request->independent &= records == local->marks->records;
    return outcome;
}

static void leave_line(struct local_store *local, struct waiter *waiter)
{
    struct batch *batch = batch_of(waiter);
    waiter_remove(local->model, waiter);
    /* Its node still takes it for waiting, so nothing behind the wait may run. */
    if (batch->distant) batch->count = batch->done + 1;
    move_batch(batch, &local->held);
    STAILQ_INSERT_TAIL(&local->runnable, batch, link);
}

static void end_wait(struct local_store *local, struct waiter *waiter, bool served)
{
    if (!served) op_refuse(waiter->request.op, OP_EMPTY, NULL);
    leave_line(local, waiter);
    finish_ops(local, batch_of(waiter), 1, served && waiter->request.independent);
    if (!served) batch_end_wait(batch_of(waiter));
}

static void withdraw_offer(struct local_store *local, struct waiter *waiter)
{
    if (waiter->offer) model_unreserve(local->model, waiter->offer);
    waiter->offer = NULL;
}

static void give_up_wait(struct local_store *local, struct batch *batch)
{
    if (!batch->relayed) {
        end_wait(local, batch->pending, false);
        return;
    }
    withdraw_offer(local, batch->pending);
    waiter_remove(local->model, batch->pending);
    LIST_REMOVE(batch, held);
    batch_return(batch);
}

static enum purpose purpose_of(struct model *model, const struct op *op)
{
    if (op->kind == OP_PUT) return FOR_PUT;
    if (model->totals.disk_full && model_grows_index(model, op)) return FOR_GROWTH;
    return op->kind == OP_FLUSH || op->kind == OP_DELETE ? FOR_DROPPING : FOR_CHANGE;
}

/* Asks for the room of an operation that is in no chain. A delivery of many can make do with less than it
 * might use, as it stops short when that runs out. */
static enum room room_for(struct local_store *local, const struct op *op)
{
    size_t cost = model_cost(local->model, op);
    bool divisible = (op->kind == OP_TAKE || op->kind == OP_LEASE) && !(op->flags & OP_ALL_OR_NONE);
    if (divisible)
        cost = local->model->totals.disk_full ? 0 : MIN(cost, (size_t)local->options.segment_size / 4);
    return journal_room(local->journal, cost, purpose_of(local->model, op));
}

/* Tries a copy of its operation, which only reserves. Unless that would still wait, the waiter leaves the
 * line and keeps what it has reserved until its node answers. */
static void make_offer(struct local_store *local, struct waiter *waiter)
{
    struct batch *batch = batch_of(waiter);
    struct request trial = waiter->request;
    struct op copy = *trial.op;
    trial.op = &copy;
    trial.reserves = true;
    if (room_for(local, &copy) == ROOM_READY && attempt(local, &trial) != OUTCOME_DONE) {
        waiter->request.attempts = trial.attempts;
        return;
    }
    waiter_remove(local->model, waiter);
    if ((waiter->offer = model_need(local->model, arena_alloc(&batch->arena, sizeof copy))))
        *waiter->offer = copy;
    tell_of_wait(local, batch, STORE_OFFER);
}

/* Runs after each request, so that nobody who comes later can overtake a waiter. */
static void serve_waiters(struct local_store *local)
{
    for (struct waiter *waiter;
         !STAILQ_EMPTY(&local->model->stirred) && (waiter = waiter_next_woken(local->model));) {
        if (batch_has_hung_up(batch_of(waiter))) {
            give_up_wait(local, batch_of(waiter));
            continue;
        }
        if (batch_of(waiter)->distant && waiter->request.op->kind != OP_PEEK)
            make_offer(local, waiter);
        else if (room_for(local, waiter->request.op) != ROOM_READY)
            leave_line(local, waiter); /* It waits for room like any other request. */
        else if (attempt(local, &waiter->request) == OUTCOME_DONE)
            end_wait(local, waiter, true);
    }
    model_settle(local->model);
}

static struct waiter *make_pending(struct batch *batch, const struct request *request)
{
    /* A wait may last, so it gets a block of just its size. */
    size_t size = sizeof(struct waiter) + sizeof(struct waiter_link);
    if (!batch->arena.blocks && !arena_add_block(&batch->arena, size)) return NULL;
    struct waiter *waiter = batch->pending ? batch->pending : arena_alloc(&batch->arena, sizeof *waiter);
    if (!waiter) return NULL;
    waiter->request = *request;
    waiter->offer = NULL;
    return batch->pending = waiter;
}

enum progress { GOES_ON, PARKED, GOES_BACK };

static enum progress run_op(struct local_store *local, struct batch *batch, bool chained)
{
    struct op *op = &batch->ops[batch->done];
    struct request fresh = {.op = op, .arena = &batch->arena, .session = &batch->session, .chained = chained};
    struct request *request = batch->pending ? &((struct waiter *)batch->pending)->request : &fresh;
    enum outcome outcome = attempt(local, request);
    if (outcome == OUTCOME_WAIT && (local->draining || batch->impatient)) {
        if (batch->relayed) return GOES_BACK;
        outcome = OUTCOME_DONE;
    }
    if (outcome == OUTCOME_WAIT && batch->done > batch->first) return GOES_BACK;
    if (outcome != OUTCOME_DONE) {
        struct waiter *pending = make_pending(batch, request);
        struct job *reading = outcome == OUTCOME_LATER ? local->model->obstacle_queue->reading : NULL;
        if (!pending || (outcome == OUTCOME_LATER && !reading)) {
            op_refuse(op, OP_UNAVAILABLE, NULL);
        } else if (reading) {
            STAILQ_INSERT_TAIL(&reading->parked, batch, link);
            return PARKED;
        } else if (waiter_add(local->model, pending)) {
            move_batch(batch, waiting_bucket(local, batch_id(batch)));
            tell_of_wait(local, batch, STORE_WAIT_BEGUN);
            return PARKED;
        }
    }
    finish_ops(local, batch, 1, request->independent);
    return GOES_ON;
}

/* These go ahead on a full disk: they store nothing, or cannot be put off. */
static bool needs_no_room(const struct op *op)
{
    switch (op->kind) {
    case OP_BROWSE:
    case OP_RANGE:
    case OP_COUNT:
    case OP_STATS:
    case OP_LIST:
    case OP_END_SESSION: return true;
    case OP_MODE: return op->mode == MODE_UNCHANGED;
    default: return false;
    }
}

/* A chain lands whole, so it needs all of its room at once. */
static enum room room_for_chain(struct local_store *local, const struct op *first, const struct op *end)
{
    size_t cost = 0, of_takes = 0;
    enum purpose purpose = FOR_UPKEEP;
    for (const struct op *op = first; op < end; op++) {
        if (needs_no_room(op)) continue;
        *(op->kind == OP_TAKE ? &of_takes : &cost) += model_cost(local->model, op);
        purpose = MIN(purpose, purpose_of(local->model, op));
    }
    /* Each take counts on a full queue, but together they store far less than they can return. */
    cost += MIN(of_takes, RESULTS_PER_CHAIN);
    return cost ? journal_room(local->journal, cost, purpose) : ROOM_READY;
}

/* Asks for the room of the operation or chain that comes next, and finds its end. */
static enum room reserve(struct local_store *local, const struct batch *batch, uint32_t *end)
{
    const struct op *op = &batch->ops[batch->done];
    for (*end = batch->done + 1; *end < batch->count && batch->ops[*end - 1].flags & OP_CHAINED;) ++*end;
    if (op->flags & OP_CHAINED) return room_for_chain(local, op, &batch->ops[*end]);
    return needs_no_room(op) ? ROOM_READY : room_for(local, op);
}

static enum progress run_chain(struct local_store *local, struct batch *batch)
{
    uint32_t end;
    enum room room = reserve(local, batch, &end);
    if (room == ROOM_SOON) {
        STAILQ_INSERT_TAIL(&local->stalled, batch, link);
        return PARKED;
    }
    bool chained = end - batch->done > 1 || batch->ops[batch->done].flags & OP_CHAINED;
    size_t arena_limit = batch->arena.used + RESULTS_PER_CHAIN;
    enum progress progress = GOES_ON;
    while (progress == GOES_ON && batch->done < end && !local->model->failed) {
        struct op *op = &batch->ops[batch->done];
        bool overflows = batch->arena.used > arena_limit && (op_is_delivery(op) || needs_no_room(op));
        if (room == ROOM_READY && !overflows) {
            progress = run_op(local, batch, chained);
            continue;
        }
        op_refuse(op, overflows ? OP_TOO_LARGE : OP_DISK_FULL, NULL);
        finish_ops(local, batch, 1, false);
    }
    serve_waiters(local);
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
    if (room_for(local, &merged.op) != ROOM_READY) return end;
    struct request request = {
        .op = &merged.op, .arena = &batch->arena, .session = &batch->session, .merged = true};
    uint32_t served = attempt(local, &request) == OUTCOME_DONE ? merge_share_results(&merged, ops) : 0;
    if (served) finish_ops(local, batch, served, request.independent);
    serve_waiters(local);
    return served > 1 ? batch->done : end;
}

static void tick(struct local_store *local)
{
    /* What time does is stored like any change, and so waits for room. */
    local->tick_stalled = journal_room(local->journal, 0, FOR_CHANGE) != ROOM_READY;
    local->tick_due = local->tick_stalled || model_tick(local->model);
    serve_waiters(local);
}

static void run_batch(struct local_store *local, struct batch *batch)
{
    /* A batch that goes on after a read or a wait gets no new allowance. */
    size_t arena_limit = (batch->done == batch->first ? batch->arena.used : 0) + RESULTS_PER_ROUND;
    enum progress progress = GOES_ON;
    uint32_t merge_from = batch->done + (batch->pending != NULL);
    while (progress == GOES_ON && batch->done < batch->count && batch->arena.used < arena_limit) {
        if (batch->done >= merge_from && may_merge(&batch->ops[batch->done], batch->count - batch->done))
            merge_from = run_merged(local, batch);
        else
            progress = run_chain(local, batch);
        if (local->model->failed) return;
    }
    if (progress == PARKED) return;
    /* Another node may own the journal by now. Only a commit that succeeds shows that none does. */
    struct disk *disk = local->options.disk;
    if (disk->is_remote && !disk->is_leased(disk)) batch->needs = journal_ask_for_commit(local->journal);
    return_when_settled(local, batch);
}

void batches_run(struct local_store *local)
{
    struct model *model = local->model;
    if (local->tick_due || model_next_tick(model) < model->now) tick(local);
    serve_waiters(local);
    while (!journal_failure(local->journal)) {
        struct waiter *ended = waiter_next_ended(model);
        struct batch *batch = STAILQ_FIRST(&local->runnable);
        if (ended) {
            end_wait(local, ended, false);
            serve_waiters(local);
        } else if (batch) {
            STAILQ_REMOVE_HEAD(&local->runnable, link);
            run_batch(local, batch);
        } else {
            return;
        }
    }
}

static struct batch *find_waiting(struct local_store *local, int64_t id)
{
    struct batch *batch = LIST_FIRST(waiting_bucket(local, id));
    while (batch && batch_id(batch) != id) batch = LIST_NEXT(batch, held);
    return batch;
}

void batches_stop_waiting(struct local_store *local, int64_t id)
{
    struct batch *batch = find_waiting(local, id);
    if (batch && batch->impatient) give_up_wait(local, batch);
}

/* It runs at once, before another waiter can have the messages. */
void batches_accept_offer(struct local_store *local, int64_t id)
{
    struct batch *batch = find_waiting(local, id);
    if (!batch || !((struct waiter *)batch->pending)->offer) return;
    withdraw_offer(local, batch->pending);
    move_batch(batch, &local->held);
    run_batch(local, batch);
}

void batches_end_waits(struct local_store *local)
{
    for (size_t i = 0; i < WAITING_BUCKETS; i++)
        for (struct batch *batch; (batch = LIST_FIRST(&local->waiting[i]));) give_up_wait(local, batch);
}

void batches_abandon(struct local_store *local)
{
    batches_end_waits(local);
    for (struct batch *batch; (batch = LIST_FIRST(&local->held));) {
        LIST_REMOVE(batch, held);
        batch_return_unserved(batch);
    }
}
