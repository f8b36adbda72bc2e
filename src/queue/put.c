/* put.c: a put: its options, its duplicates, and the queues that get a copy. */
#include <inttypes.h>
#include <stdlib.h>

#include "queue/envelope.h"
#include "queue/expiry.h"
#include "queue/groups.h"
#include "queue/operations.h"

const char *draft_fault(const struct queue *queue, const struct draft_options *options)
{
    const char *fault = draft_options_fault(options);
    if (fault) return fault;
    if (options->at > queue->model->now - queue->model->clock_offset + OP_TIME_MAX)
        return "at is at most 366 days away";
    return NULL;
}

static bool has_key(const struct draft *draft)
{
    return draft->options && draft->options->dedupe_key.size;
}

/* Adds up the drafts that are not known duplicates. */
static bool add_up_drafts(struct queue *queue, struct op *op, struct incoming *incoming)
{
    struct model *model = queue->model;
    int64_t new_keys = 0;
    for (const struct draft *draft = op->put.drafts; draft < op->put.drafts + op->count; draft++) {
        const char *fault = draft->options ? draft_fault(queue, draft->options) : NULL;
        if (fault) {
            op_refuse(op, OP_INVALID, fault);
            return false;
        }
        if (draft->options && draft->options->key_from_content && !queue->settings->content_dedupe) {
            op_refuse(op, OP_NO_DEDUPE_KEY, NULL);
            return false;
        }
        if (draft->options && draft->options->ttl) incoming->has_ttl = true;
        if (has_key(draft)) {
            struct dedupe_key key = dedupe_key_for(queue, draft->options);
            if (dedupe_find(model, &key)) continue;
            new_keys++;
        }
        incoming_add(incoming, draft->body.size);
    }
    if (new_keys == 0 || dedupe_has_space(queue, new_keys)) return true;
    model->totals.dedupe_refusals++;
    op_refuse(op, OP_LIMIT,
              "the server has reached its limit of dedupe keys: try again once some have expired");
    return false;
}

static void add_target(struct queue *queue)
{
    struct model *model = queue->model;
    if (queue->last_put == model->put_number) return;
    queue->last_put = model->put_number;
    model_check(model, deque_push(&model->targets, (union item){.pointer = queue}));
}

static void add_with_subscribers(struct queue *queue)
{
    if (!queue->settings->fanout_only) add_target(queue);
    struct queue *child;
    TAILQ_FOREACH (child, &queue->children, sibling) add_target(child);
}

/* A few bytes of requests can make a great many copies, so others get a turn between such puts. */
static bool pause_after_many_copies(const struct execution *exec, const struct plan *plan, struct step *step)
{
    struct model *model = plan->model;
    if (model->copies_since_pause < WORK_PER_TURN || exec->work || exec->chained || exec->merged) {
        model->copies_since_pause += plan->incoming.count * (int64_t)plan->target_count;
        return false;
    }
    model->copies_since_pause = 0;
    step->work++;
    step_pause(step, plan->queue);
    return true;
}

/* Finds the queues that get a copy of the put, each once. */
static bool find_targets(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct queue *queue = plan->queue;
    struct model *model = queue->model;
    bool alias = is_named(queue->settings->alias_for);
    model->put_number++;
    if (!alias && !queue->child_count && !queue->settings->fanout_only) {
        queue->last_put = model->put_number;
        plan->only_target.pointer = queue;
        plan->targets = &plan->only_target;
        plan->target_count = 1;
        return true;
    }
    model->targets.size = 0;
    if (!alias) add_with_subscribers(queue);
    for (struct slice names = slice_of(queue->settings->alias_for); names.size;) {
        struct queue *target = queue_admit(model, op, slice_cut(&names, ','));
        if (!target) return false;
        queue_keep(target);
        add_with_subscribers(target);
    }
    plan->targets = model->targets.items;
    plan->target_count = model->targets.size;
    return !model->failed && !pause_after_many_copies(exec, plan, step);
}

static int by_value(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static bool priorities_fit(struct queue *target, const struct op *op)
{
    size_t in_use = priorities_in_use(&target->priorities), count = 0;
    if (in_use + op->count <= PRIORITIES_IN_USE_MAX) return true;
    struct buffer *scratch = &target->model->scratch;
    scratch->size = 0;
    for (const struct draft *draft = op->put.drafts; draft < op->put.drafts + op->count; draft++) {
        int64_t priority = draft->options ? draft->options->priority : 0;
        if (!priority || priority_is_in_use(&target->priorities, priority)) continue;
        buffer_add(scratch, (struct slice){(const char *)&priority, sizeof priority});
        count++;
    }
    if (count == 0 || !model_check(target->model, !scratch->failed)) return true;
    int64_t *new_ones = (int64_t *)(void *)scratch->data;
    qsort(new_ones, count, sizeof *new_ones, by_value);
    for (size_t i = 0; i < count; i++) in_use += i == 0 || new_ones[i] != new_ones[i - 1];
    return in_use <= PRIORITIES_IN_USE_MAX;
}

static bool drafts_are_deliverable(struct execution *exec, const struct queue *target)
{
    const struct op *op = exec->op;
    for (const struct draft *draft = op->put.drafts; draft < op->put.drafts + op->count; draft++)
        if ((draft->options || target->settings->delay) && !expiry_check_draft(exec, target, draft->options))
            return false;
    return true;
}

static bool check_target(struct execution *exec, struct queue *target, const struct incoming *incoming,
                         int64_t *memory_only, struct step *step)
{
    const struct settings *settings = target->settings;
    if ((incoming->has_ttl || settings->max_age) && !drafts_are_deliverable(exec, target)) return false;
    if (!incoming_fits(target, incoming)) expire_head(target, step);
    if (step_is_stopped(step)) return false;
    if (!settings->journal) *memory_only += incoming->bytes + incoming->count * (int64_t)sizeof(struct entry);
    enum op_status status = incoming_check(target, incoming);
    if (status == OP_TOO_LARGE)
        refuse_printf(exec, status,
                      "a message of %" PRId64 " bytes is over the limit of %" PRId64 " on queue '%.*s'",
                      incoming->largest, settings->max_item_size, SLICE_ARGS(target->name));
    else if (status == OP_FULL)
        refuse_printf(exec, status, "queue '%.*s' is full", SLICE_ARGS(target->name));
    else if (status != OP_OK)
        refuse_printf(exec, status, ALIAS_FOR_ALIAS, SLICE_ARGS(target->name));
    else if (!priorities_fit(target, exec->op))
        op_refuse(exec->op, OP_LIMIT, TOO_MANY_PRIORITIES);
    else if (!settings->journal && *memory_only > target->model->book->limits.memory_only)
        op_refuse(exec->op, OP_FULL, "the memory for queues without a journal is full");
    return exec->op->status == OP_OK;
}

struct slice pack_envelope(struct model *model, const struct draft_options *options, struct entry *entry)
{
    if (options->group.size) entry->group = group_key(model, options->group, options->is_tenant);
    entry->priority = options->priority;
    struct buffer *envelope = &model->scratch;
    envelope->size = 0;
    envelope_write(envelope, &(struct envelope){options->failures, options->group, options->dedupe_key,
                                                options->attributes});
    model_check(model, !envelope->failed);
    entry->envelope_size = (uint32_t)envelope->size;
    entry->checksum = payload_checksum(entry->checksum, buffer_slice(envelope));
    return buffer_slice(envelope);
}

static struct slice apply_options(struct model *model, const struct draft_options *options,
                                  struct entry *entry)
{
    if (options->ttl) entry->expires_at = model->now + MAX(MIN(options->ttl, INT64_MAX / 4), -1);
    struct queue *source = options->source.size ? queue_find(model, options->source) : NULL;
    if (source && queue_exists(source)) {
        queue_keep(source);
        entry->source = source->key;
    }
    return pack_envelope(model, options, entry);
}

int64_t draft_delay(const struct queue *target, const struct draft_options *options)
{
    if (options->at) return MAX(MAX(options->at, 0) + target->model->clock_offset - target->model->now, 0);
    return options->delay == OP_FROM_SETTINGS ? target->settings->delay : options->delay;
}

static void count_run(const struct plan *plan, int64_t count, int64_t bytes)
{
    for (size_t at = 0; at < plan->target_count; at++) {
        struct queue *target = plan->targets[at].pointer;
        target->counters.puts += count;
        target->counters.put_bytes += bytes;
        plan->model->totals.stored += count;
    }
    if (plan->queue->last_put == plan->model->put_number) return; /* It was one of the targets. */
    plan->queue->counters.passed_on += count;
    plan->queue->counters.passed_on_bytes += bytes;
}

/* A draft with options comes alone. */
static void store_run(const struct plan *plan, struct draft *drafts, size_t count, enum list_end end)
{
    struct model *model = plan->model;
    struct entry entries[RUN_MAX];
    struct arrival arrival = {.entries = entries, .count = count, .drafts = drafts};
    for (size_t i = 0; i < count; i++) {
        entries[i] = blank_entry;
        entries[i].put_at = model->now;
        entries[i].size = (uint32_t)drafts[i].body.size;
        entries[i].checksum = drafts[i].checksum;
    }
    const struct draft_options *options = drafts->options;
    if (options) arrival.envelope = apply_options(model, options, entries);
    for (size_t at = 0; at < plan->target_count && !model->failed; at++) {
        struct queue *target = plan->targets[at].pointer;
        int64_t delay = options ? draft_delay(target, options) : target->settings->delay;
        for (size_t i = 0; i < count && (delay || entries[i].until); i++) {
            entries[i].state = delay ? ENTRY_DELAYED : ENTRY_READY;
            entries[i].until = entries[i].history.ready_at = delay ? model->now + delay : 0;
        }
        queue_receive(target, &arrival, end);
        for (size_t i = 0; i < count && at == 0; i++) drafts[i].id = entries[i].id;
    }
    count_run(plan, (int64_t)count, run_bytes(entries, count));
}

static void store_unless_duplicate(const struct plan *plan, struct draft *draft, enum list_end end)
{
    struct queue *queue = plan->queue;
    struct model *model = queue->model;
    struct dedupe_key key = dedupe_key_for(queue, draft->options);
    const struct dedupe_key *known = dedupe_find(model, &key);
    if (known) {
        draft->duplicate = true;
        draft->id = known->id;
        return;
    }
    store_run(plan, draft, 1, end);
    key.id = draft->id;
    key.expires_at = model->now + queue->settings->dedupe_window;
    dedupe_add(queue, &key, false);
    if (!queue->described) queue_describe(queue);
    if (queue->settings->journal) model->storage->key_added(model->storage, queue, &key);
    schedule_sweep(queue);
}

static void store_drafts(const struct plan *plan, struct op *op)
{
    struct draft *end = op->put.drafts + op->count;
    for (struct draft *first = op->put.drafts, *next = first; first < end; first = next) {
        do {
            next->id = 0;
            next->duplicate = false;
        } while (++next < end && next < first + RUN_MAX && !first->options && !next->options);
        if (has_key(first))
            store_unless_duplicate(plan, first, op->put.end);
        else
            store_run(plan, first, (size_t)(next - first), op->put.end);
    }
}

bool prepare_put(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    bool needs_ready = op->flags & OP_IF_READY;
    plan->queue = queue_for(plan->model, op, op->queue, !needs_ready);
    if (needs_ready && op->status == OP_OK && !(plan->queue && queue_waiting(plan->queue))) {
        op_refuse(op, OP_EMPTY, NULL);
        return false;
    }
    plan->incoming = (struct incoming){0};
    if (!plan->queue || !add_up_drafts(plan->queue, op, &plan->incoming) || !find_targets(exec, plan, step))
        return false;
    int64_t memory_only = plan->model->memory_only_bytes;
    for (size_t i = 0; i < plan->target_count; i++)
        if (!check_target(exec, plan->targets[i].pointer, &plan->incoming, &memory_only, step)) return false;
    for (size_t i = 0; i < plan->target_count; i++)
        if (!prepare_discards(plan->targets[i].pointer, &plan->incoming, &plan->cost, step)) return false;
    return true;
}

enum next_step apply_put(struct execution *exec, const struct plan *plan)
{
    struct op *op = exec->op;
    struct queue *queue = plan->queue;
    for (size_t i = 0; i < plan->target_count; i++) discard_oldest(plan->targets[i].pointer, &plan->incoming);
    store_drafts(plan, op);
    if (queue->last_put != plan->model->put_number) queue->used_at = plan->model->now; /* It kept none. */
    op->number = queue_waiting(queue);
    op->position = queue->position;
    /* A duplicate's original may have gone to a queue that has a journal. */
    exec->independent = !queue->settings->journal && plan->incoming.count == op->count;
    return FINISHED;
}
