/* prefetch.c: reads ahead for a transaction, while other requests can still run.
 *
 * Once a transaction has begun, nothing else runs until it ends. Its later operations depend on the earlier
 * ones, so they cannot be prepared beforehand. This guesses what each will need from the queues as they are
 * now. A wrong guess affects only speed. */
#include "queue/operations.h"

/* Adds up the deliveries in a row from one end of one queue, and returns the operation after them. */
static const struct op *count_deliveries(const struct op *first, const struct op *end, int64_t *count)
{
    const struct op *op = first;
    for (; op < end && op_is_delivery(op) && slice_equal(op->queue, first->queue) &&
           op->fetch.end == first->fetch.end;
         op++)
        *count += MAX(op->count, 1);
    return op;
}

/* Returns the size of the reply. */
static size_t prefetch_op(struct op op, struct queue *queue, int64_t deliveries, struct step *step)
{
    struct selection selection = {0};
    struct walk ready = {.queue = queue, .states = STATE_BIT(ENTRY_READY), .from = INT64_MIN};
    if (deliveries && (queue->priorities.messages || queue->groups)) {
        index_first_ready(queue, step); /* The rest are not in order of id. */
    } else if (deliveries) {
        if (is_tail(queue, op.fetch.end)) ready = walk_from_tail(queue, ready.states);
        selection_walk(&selection, ready, deliveries, step);
        selection.backward = ready.backward;
        if (!step_is_stopped(step) && step_limit_reply(step, selection.bytes))
            selection_load(&selection, ready.states, 0, step);
    } else if (op.kind == OP_BROWSE || op.kind == OP_RANGE) {
        select_shown(&op, queue, &selection, step);
    } else if (op.kind == OP_TRIM) {
        open_pages_to_trim(&op, queue, step);
    } else if (op.kind == OP_FLUSH) {
        open_pages_to_flush(&op, queue, step);
    } else if (op.kind == OP_REMOVE || op_has_receipt(&op)) {
        index_find(queue, op.kind == OP_REMOVE ? op.id : op.lease.receipt.id, step);
    }
    return selection.bytes;
}

enum outcome model_prefetch(struct execution *exec, size_t count, struct step *step)
{
    for (const struct op *op = exec->op + exec->cursor, *next; op < exec->op + count; op = next) {
        int64_t deliveries = 0;
        next = op_is_delivery(op) ? count_deliveries(op, exec->op + count, &deliveries) : op + 1;
        struct queue *queue = op->kind == OP_PUT ? NULL : queue_find(step->model, op->queue);
        /* A reply that passes the limit by itself is not read, but counts towards the sum. */
        size_t bytes = queue && !execution_is_thrashing(exec) ? prefetch_op(*op, queue, deliveries, step) : 0;
        if (step_waits_for_read(step)) return end_try(exec, step);
        step_forget_obstacle(step);
        exec->reply_bytes += bytes;
        exec->cursor = next - exec->op;
        exec->futile_reads = exec->pages = 0;
    }
    return step_limit_reply(step, exec->reply_bytes) ? OUTCOME_DONE : OUTCOME_STOPPED;
}
