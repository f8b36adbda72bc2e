/* put.c: a put: its options, its duplicates, and the queues that get a copy.
 * Everything is checked before anything changes. */
#include <inttypes.h>

#include "queue/arrive.h"

static const char *fault_of(const struct queue *queue, const struct draft_options *options)
{
    const char *fault = draft_options_fault(options);
    if (fault) return fault;
    if (options->key_from_content && !queue->settings->content_dedupe)
        return "the message needs a dedupe key, as the queue does not dedupe by content";
    return NULL;
}

static bool has_key(const struct draft *draft)
{
    return draft->options && draft->options->dedupe_key.size;
}

/* Adds up the drafts that are not known duplicates. */
static bool weigh_drafts(struct queue *queue, struct op *op, struct load *load)
{
    struct model *model = queue->model;
    int64_t new_keys = 0;
    for (const struct draft *draft = op->put.drafts; draft < op->put.drafts + op->count; draft++) {
        const char *fault = draft->options ? fault_of(queue, draft->options) : NULL;
        if (fault) {
            op_refuse(op, OP_INVALID, fault);
            return false;
        }
        if (has_key(draft)) {
            struct dedupe_key key = dedupe_key_for(queue, draft->options);
            if (dedupe_find(model, &key)) continue;
            new_keys++;
        }
        load_add(load, draft->body.size);
    }
    if (new_keys == 0 || HASH_COUNT(model->keys) + new_keys <= model->book->limits.dedupe_keys) return true;
    op_refuse(op, OP_LIMIT, "the server has reached its limit of dedupe keys");
    return false;
}

static void add_target(struct queue *queue)
{
    struct model *model = queue->model;
    if (queue->stamp == model->stamp) return;
    queue->stamp = model->stamp;
    model_check(model, deque_push(&model->targets, (union item){.pointer = queue}));
}

static void add_with_subscribers(struct queue *queue)
{
    if (!queue->settings->fanout_only) add_target(queue);
    struct queue *child;
    TAILQ_FOREACH (child, &queue->children, sibling) add_target(child);
}

/* The queues that get a copy of a put, each once. */
struct targets {
    const union item *items;
    size_t count;
};

/* `named` holds the queue that the request names. */
static bool find_targets(const union item *named, struct op *op, struct targets *targets)
{
    struct queue *queue = named->pointer;
    struct model *model = queue->model;
    bool alias = is_named(queue->settings->alias_for);
    if (!alias && !queue->child_count && !queue->settings->fanout_only) {
        queue->stamp = model->stamp;
        *targets = (struct targets){named, 1};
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
    *targets = (struct targets){model->targets.items, model->targets.size};
    return !model->failed;
}

static bool check_target(struct request *request, struct queue *target, const struct load *load,
                         int64_t *memory_only)
{
    const struct settings *settings = target->settings;
    if (!load_fits(target, load)) expire_head(target);
    if (is_hindered(target->model)) return false;
    if (!settings->journal) *memory_only += load->bytes + load->count * (int64_t)sizeof(struct entry);
    enum op_status status = load_check(target, load);
    if (status == OP_TOO_LARGE)
        request_refuse(request, status,
                       "a message of %" PRId64 " bytes is over the limit of %" PRId64 " on queue '%.*s'",
                       load->largest, settings->max_item_size, SLICE_ARGS(target->name));
    else if (status == OP_FULL)
        request_refuse(request, status, "queue '%.*s' is full", SLICE_ARGS(target->name));
    else if (status != OP_OK)
        request_refuse(request, status, ALIAS_FOR_ALIAS, SLICE_ARGS(target->name));
    else if (!settings->journal && *memory_only > target->model->book->limits.memory_only)
        op_refuse(request->op, OP_FULL, "the memory for queues without a journal is full");
    return request->op->status == OP_OK;
}

struct slice pack_envelope(struct model *model, const struct draft_options *options, struct entry *entry)
{
    if (options->group.size) entry->group = hash_bytes(options->group, model->seed) | 1;
    struct buffer *envelope = &model->scratch;
    envelope->size = 0;
    if (options->group.size || options->dedupe_key.size || options->attributes.size) {
        wire_add_slice(envelope, options->group);
        wire_add_slice(envelope, options->dedupe_key);
        buffer_add(envelope, options->attributes);
    }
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

/* A draft with options comes alone. */
static void store_run(struct model *model, struct targets targets, struct draft *drafts, size_t count,
                      enum list_end end)
{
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
    for (size_t at = 0; at < targets.count && !model->failed; at++) {
        struct queue *target = targets.items[at].pointer;
        int64_t delay =
            options && options->delay != OP_FROM_SETTINGS ? options->delay : target->settings->delay;
        for (size_t i = 0; i < count && (delay || entries[i].until); i++) {
            entries[i].state = delay ? ENTRY_DELAYED : ENTRY_READY;
            entries[i].until = delay ? model->now + delay : 0;
        }
        queue_receive(target, &arrival, end);
        for (size_t i = 0; i < count && at == 0; i++) drafts[i].id = entries[i].id;
    }
}

static void store_unless_duplicate(struct queue *queue, struct targets targets, struct draft *draft,
                                   enum list_end end)
{
    struct model *model = queue->model;
    struct dedupe_key key = dedupe_key_for(queue, draft->options);
    const struct dedupe_key *known = dedupe_find(model, &key);
    if (known) {
        draft->duplicate = true;
        draft->id = known->id;
        return;
    }
    store_run(model, targets, draft, 1, end);
    key.id = draft->id;
    key.expires_at = model->now + queue->settings->dedupe_window;
    queue_remember_key(queue, &key);
    if (!queue->described) queue_describe(queue);
    if (queue->settings->journal) model->backing->key_added(model->backing, queue, &key);
    schedule_sweep(queue);
}

static void store_drafts(struct queue *queue, struct targets targets, struct op *op)
{
    struct draft *end = op->put.drafts + op->count;
    for (struct draft *first = op->put.drafts, *next = first; first < end; first = next) {
        do {
            next->id = 0;
            next->duplicate = false;
        } while (++next < end && next < first + RUN_MAX && !first->options && !next->options);
        if (has_key(first))
            store_unless_duplicate(queue, targets, first, op->put.end);
        else
            store_run(queue->model, targets, first, (size_t)(next - first), op->put.end);
    }
}

void run_put(struct model *model, struct request *request)
{
    struct op *op = request->op;
    struct queue *queue = queue_for(model, op, op->queue, true);
    union item named = {.pointer = queue};
    struct targets targets;
    struct load load = {0};
    if (!queue || !weigh_drafts(queue, op, &load) || !find_targets(&named, op, &targets)) return;
    int64_t memory_only = model->memory_only_bytes;
    for (size_t i = 0; i < targets.count; i++)
        if (!check_target(request, targets.items[i].pointer, &load, &memory_only)) return;

    model->patient = false;
    for (size_t i = 0; i < targets.count; i++) load_make_room(targets.items[i].pointer, &load);
    if (is_hindered(model)) return;
    store_drafts(queue, targets, op);
    if (queue->stamp != model->stamp) {
        /* It passed the messages on and kept none. */
        queue->counters.puts += load.count;
        queue->counters.put_bytes += load.bytes;
        queue->used_at = model->now;
    }
    op->number = queue_waiting(queue);
    op->position = queue->position;
    /* A duplicate's original may have gone to a queue that has a journal. */
    request->independent = !queue->settings->journal && load.count == op->count;
}
