/* redrive.c: the rules of a redrive, and the one that a request waits for. A step moves one message. */
#include "queue/redrive.h"

enum { WORK_PER_MOVE = 8, SCOPE_BYTES_PER_WORK = 4 };

static const struct {
    enum op_status status;
    const char *cause;
} faults[REDRIVE_FAULTS] = {
    [REDRIVE_NO_SOURCE] = {OP_NO_QUEUE, "some messages have no queue to go back to: name a target"},
    [REDRIVE_OUT_OF_SCOPE] = {OP_FORBIDDEN,
                              "some messages would go back to a queue that the token may not use"},
    [REDRIVE_TOO_LARGE] = {OP_TOO_LARGE, "some messages are over the target's max_item_size"},
    [REDRIVE_TO_ALIAS] = {OP_INVALID, "the target is an alias, which holds no messages: name another"},
    [REDRIVE_NO_MESSAGE] = {OP_NO_MESSAGE, "an id names no such message in the queue"},
    [REDRIVE_NOT_READY] = {OP_CONFLICT, "an id names a message that is leased or delayed"},
    [REDRIVE_NO_TARGET] = {OP_NO_QUEUE, "the target does not exist"},
    [REDRIVE_TARGET_FULL] = {OP_FULL, "the target is full"},
    [REDRIVE_DISK_FULL] = {OP_DISK_FULL, "the disk is full: take messages or free some space"},
    [REDRIVE_BARRED] = {OP_BARRED, "the server's mode does not allow a redrive"},
    [REDRIVE_UNAVAILABLE] = {OP_UNAVAILABLE, "the journal could not be read, or memory ran out"},
};

enum op_status redrive_fault_status(enum redrive_fault fault)
{
    return faults[fault].status;
}

const char *redrive_fault_cause(enum redrive_fault fault)
{
    return faults[fault].cause;
}

static void refuse_for(struct op *op, enum redrive_fault fault)
{
    op_refuse(op, faults[fault].status, faults[fault].cause);
}

static bool check_arguments(struct op *op, const struct redrive_options *options)
{
    if (slice_equal(op->queue, op->redrive.target))
        op_refuse(op, OP_INVALID, "a queue cannot be redriven into itself");
    else if (options->source.size && !queue_name_valid(options->source))
        op_refuse(op, OP_BAD_NAME, NULL);
    else if (options->id_count > REDRIVE_IDS_MAX)
        op_refuse(op, OP_TOO_LARGE, "a redrive may name at most 100 ids");
    else if (options->id_count && op->kind == OP_START_REDRIVE)
        op_refuse(op, OP_INVALID, "messages that are named by id move at once, not in the background");
    else if (options->rate < 0 || options->rate > RATE_MAX)
        op_refuse(op, OP_INVALID, "a rate is at most 1000000/s");
    return op->status == OP_OK;
}

static struct queue *find_target(struct model *model, struct op *op)
{
    struct op lookup = {.flags = op->flags & OP_CREATE ? 0 : OP_MUST_EXIST};
    struct queue *target = queue_for(model, &lookup, op->redrive.target, true);
    if (lookup.status == OP_NO_QUEUE)
        refuse_for(op, REDRIVE_NO_TARGET);
    else if (!target)
        op_refuse(op, lookup.status, lookup.cause);
    else if (is_named(target->settings->alias_for))
        refuse_for(op, REDRIVE_TO_ALIAS);
    else
        queue_keep(target);
    return op->status == OP_OK ? target : NULL;
}

bool redrive_begin(struct model *model, struct op *op, struct redrive_pass *pass)
{
    const struct redrive_options *options = redrive_options_of(op);
    if (!check_arguments(op, options)) return false;
    struct op lookup = {.flags = op->flags & OP_MUST_EXIST};
    *pass = (struct redrive_pass){.queue = queue_for(model, &lookup, op->queue, false),
                                  .source = options->source.size ? queue_key(model, options->source) : 0,
                                  .scope = op->redrive.scope,
                                  .ids = options->ids,
                                  .id_count = options->id_count};
    if (pass->queue) return !op->redrive.target.size || (pass->target = find_target(model, op));
    if (lookup.status == OP_OK && options->id_count)
        refuse_for(op, REDRIVE_NO_MESSAGE);
    else
        op_refuse(op, lookup.status, NULL);
    return false;
}

static void note_skipped(struct redrive_pass *pass, enum redrive_fault fault)
{
    if (!pass->skipped) pass->skipped = fault;
}

static bool is_from_source(const struct redrive_pass *pass, const struct entry *entry)
{
    return !pass->source || entry->source == pass->source;
}

/* These two find the next candidate, and leave the cursor no further on than its id. */

static struct entry_ref next_in_order(struct redrive_pass *pass, struct walk *walk, struct step *step)
{
    for (struct entry_ref ref; (ref = walk_next_paced(walk, step)).entry && ref.entry->id < pass->end_id;) {
        if (is_from_source(pass, ref.entry)) return ref;
        pass->cursor = walk->from;
    }
    return NO_ENTRY;
}

/* The ids go in the queue's order, and one that is repeated goes once. */
static struct entry_ref next_named(struct redrive_pass *pass, struct step *step)
{
    while (pass->cursor != INT64_MAX) {
        const int64_t *next = NULL;
        for (const int64_t *id = pass->ids; id < pass->ids + pass->id_count; id++)
            if (*id >= pass->cursor && (!next || *id < *next)) next = id;
        if (!next) break;
        struct entry_ref ref = index_find(pass->queue, *next, step);
        if (step_is_stopped(step)) break;
        bool is_there = ref.entry && is_from_source(pass, ref.entry);
        if (is_there && entry_is_waiting(ref.entry)) return ref;
        note_skipped(pass, is_there ? REDRIVE_NOT_READY : REDRIVE_NO_MESSAGE);
        pass->cursor = MIN(*next, INT64_MAX - 1) + 1;
        step->work++;
    }
    return NO_ENTRY;
}

/* Sets plan.target, or says why the message has to stay. The result means nothing at an obstacle. */
static enum redrive_fault prepare_one(const struct redrive_pass *pass, struct plan *plan, size_t more_bytes,
                                      struct step *step)
{
    uint64_t source = plan->ref.entry->source;
    plan->target = pass->target ? pass->target : source ? queue_find_by_key(plan->model, source) : NULL;
    if (!plan->target || !queue_exists(plan->target) || plan->target == pass->queue) return REDRIVE_NO_SOURCE;
    if (!queue_name_in_scope(plan->target->name, pass->scope)) return REDRIVE_OUT_OF_SCOPE;
    size_t cost = move_cost(plan->ref, plan->target->name.size) + more_bytes;
    if (!step_try_reserve(step, cost, FOR_OPTIONAL)) return REDRIVE_DISK_FULL;
    switch (prepare_move(plan->ref, plan->target, cost, step)) {
    case OP_OK: return REDRIVE_NO_FAULT;
    case OP_FULL: return REDRIVE_TARGET_FULL;
    case OP_TOO_LARGE: return REDRIVE_TOO_LARGE;
    case OP_INVALID: return REDRIVE_TO_ALIAS;
    default: return REDRIVE_UNAVAILABLE;
    }
}

bool redrive_find_next(struct redrive_pass *pass, struct plan *plan, size_t more_bytes, struct step *step)
{
    struct walk walk = {.queue = pass->queue, .states = STATES_WAITING, .from = pass->cursor};
    while ((plan->ref = pass->id_count ? next_named(pass, step) : next_in_order(pass, &walk, step)).entry) {
        enum redrive_fault fault = prepare_one(pass, plan, more_bytes, step);
        if (step_is_stopped(step)) return false;
        step->work += WORK_PER_MOVE + (unsigned)(pass->scope.size / SCOPE_BYTES_PER_WORK);
        if (!fault) return true;
        if (redrive_fault_is_passing(fault)) {
            pass->stopped = fault;
            return false;
        }
        if (fault == REDRIVE_OUT_OF_SCOPE && !pass->skipped) pass->forbidden_queue = plan->target->key;
        note_skipped(pass, fault);
        pass->cursor = plan->ref.entry->id + 1;
    }
    return false;
}

int64_t redrive_move(const struct plan *plan)
{
    struct entry moved = *plan->ref.entry;
    history_count(&moved.history.counts.revivals);
    moved.source = moved.deliveries = 0;
    moved.delivery_stamp = 0;
    moved.put_at = plan->model->now;
    move_one(plan->ref, plan->target, moved);
    return moved.id + 1;
}

void redrive_explain_scope(struct model *model, uint64_t forbidden_queue, struct error *cause)
{
    const struct queue *queue = queue_find_by_key(model, forbidden_queue);
    if (queue)
        error_set(cause, "some messages would go back to queue '%.*s'", SLICE_ARGS(queue->name));
    else
        error_set(cause, "%s", faults[REDRIVE_OUT_OF_SCOPE].cause);
}

static void end_request(struct execution *exec, struct model *model, enum redrive_fault fault)
{
    if (fault != REDRIVE_OUT_OF_SCOPE) {
        refuse_for(exec->op, fault);
        return;
    }
    struct error cause;
    redrive_explain_scope(model, exec->forbidden_queue, &cause);
    refuse_printf(exec, OP_FORBIDDEN, "%s", cause.text);
}

bool prepare_redrive(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct redrive_pass pass;
    if (!redrive_begin(plan->model, op, &pass)) return false;
    if (!exec->end_id) {
        exec->cursor = INT64_MIN;
        exec->end_id = plan->model->next_id;
    }
    pass.cursor = exec->cursor;
    pass.end_id = exec->end_id;
    pass.skipped = exec->redrive_fault;
    pass.forbidden_queue = exec->forbidden_queue;
    bool found = (!op->count || op->number < op->count) && redrive_find_next(&pass, plan, 0, step);
    exec->cursor = pass.cursor;
    exec->redrive_fault = pass.skipped;
    exec->forbidden_queue = pass.forbidden_queue;
    if (!found && !step_is_stopped(step))
        end_request(exec, plan->model, pass.stopped ? pass.stopped : pass.skipped);
    return found;
}

enum next_step apply_redrive(struct execution *exec, const struct plan *plan)
{
    exec->cursor = redrive_move(plan);
    exec->op->number++;
    return GOES_ON;
}
