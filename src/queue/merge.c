#include "queue/merge.h"

#include "queue/rules.h"

/* Whether the message is sure to be stored, and to be ready until it is delivered. */
static bool adds_one_ready(const struct draft_options *options)
{
    return !options || (options->delay <= 0 && !options->at && !options->ttl && !options->dedupe_key.size &&
                        !options->attributes.size);
}

/* One message, and nothing that the request's neighbours could not share. */
static bool is_simple(const struct op *op)
{
    if (op->kind == OP_PUT) return op->count == 1 && adds_one_ready(op->put.drafts->options);
    return op->count <= 1 && op->fetch.other_count == 0;
}

static bool is_like(const struct op *op, const struct op *first)
{
    if (op->kind != first->kind || op->flags != first->flags || !is_simple(op) ||
        !slice_equal(op->queue, first->queue))
        return false;
    if (op->kind == OP_PUT) return op->put.end == first->put.end;
    return op->fetch.end == first->fetch.end && op->fetch.target_end == first->fetch.target_end &&
           slice_equal(op->fetch.target, first->fetch.target);
}

/* Merging is right if each request changes the ready count by just one, so that its results follow from the
 * last's. Besides settings, that is upset by waiters, subscribers, and messages with their own expiry. */
static bool may_merge_on(const struct queue *queue, enum op_kind kind)
{
    bool is_put = kind == OP_PUT;
    return queue->settings->fast_paths & (is_put ? FAST_MERGED_PUTS : FAST_MERGED_TAKES) &&
           !queue->waiter_count && !(is_put ? queue->child_count : queue->may_expire);
}

bool merge_ops(struct model *model, const struct op *ops, size_t available, struct merged *merged)
{
    if (ops->flags & OP_CHAINED || !is_simple(ops) || !is_like(&ops[1], ops)) return false;
    const struct queue *queue = queue_find(model, ops->queue);
    if (!queue || !may_merge_on(queue, ops->kind)) return false;
    /* The last message with a priority may go part way, and the rest would then come from the tail. */
    if (ops->kind != OP_PUT && is_tail(queue, ops->fetch.end) && queue_is_reordered(queue)) return false;
    const struct queue *target = ops->kind == OP_MOVE ? queue_find(model, ops->fetch.target) : NULL;
    if (target && (target == queue || !may_merge_on(target, OP_PUT))) return false;
    size_t most = MIN(available, RUN_MAX), count = 0, bytes = 0;
    if (ops->kind != OP_PUT) most = MIN(most, (size_t)queue_waiting(queue));
    for (; count < most && is_like(&ops[count], ops); count++) {
        if (ops->kind != OP_PUT) continue;
        if ((bytes += ops[count].put.drafts->body.size) > MERGED_BYTES_MAX) break;
        merged->drafts[count] = *ops[count].put.drafts;
    }
    merged->op = *ops;
    merged->op.count = (uint32_t)count;
    if (ops->kind == OP_PUT) merged->op.put.drafts = merged->drafts;
    return count > 1;
}

uint32_t merge_share_results(const struct merged *merged, struct op *ops)
{
    const struct op *all = &merged->op;
    bool puts = all->kind == OP_PUT;
    uint32_t served = all->status != OP_OK ? 0 : puts ? all->count : all->found;
    for (uint32_t i = 0; i < served; i++) {
        struct op *op = &ops[i];
        int64_t behind = served - 1 - i;
        op->status = OP_OK;
        op->found = !puts;
        op->number = puts ? all->number - behind : 0;
        op->position = all->position - behind;
        op->messages = puts ? NULL : &all->messages[i];
        if (!puts) continue;
        op->put.drafts->id = merged->drafts[i].id;
        op->put.drafts->duplicate = false;
    }
    return served;
}
