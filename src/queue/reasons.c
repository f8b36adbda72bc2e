/* reasons.c: keeping the reason that a consumer gives for a failure. It goes in the message's envelope, so
 * the payload is stored anew, as by a put. The index stays small however long the reasons are. */
#include <stdlib.h>

#include "queue/envelope.h"
#include "queue/failures.h"
#include "queue/operations.h"

/* In the scratch buffer. False when out of memory. */
static bool build_payload(struct model *model, const struct entry *entry, struct slice reason)
{
    const char *old = payload_in_memory(model, entry);
    struct envelope envelope = envelope_read((struct slice){old + entry->size, entry->envelope_size});
    struct buffer failures = {0}, *payload = &model->scratch;
    failures_add_latest(&failures, envelope.failures, &entry->history, model->clock_offset,
                        FAILURES_KEPT - 1);
    failures_add(&failures, (struct failure){model->now - model->clock_offset, reason});
    envelope.failures = buffer_slice(&failures);
    payload->size = 0;
    buffer_add(payload, (struct slice){old, entry->size});
    envelope_write(payload, &envelope);
    bool built = !failures.failed && !payload->failed;
    buffer_free(&failures);
    payload->failed = false;
    return built;
}

bool prepare_reason(struct plan *plan, struct slice reason, struct step *step)
{
    struct model *model = plan->model;
    const struct entry *entry = plan->ref.entry;
    if (!payload_load(plan->ref, 0, step)) return false;
    if (!build_payload(model, entry, reason.size ? reason : SLICE("failed, with no reason given"))) {
        step->obstacle = OBSTACLE_NO_MEMORY;
        return false;
    }
    if (!entry->location && !plan->target)
        return model->memory_only_bytes + (int64_t)reason.size <= model->book->limits.memory_only;
    size_t cost = plan->cost + model->scratch.size + move_cost(plan->ref, QUEUE_NAME_MAX);
    if (!step_try_reserve(step, cost, FOR_PUT)) return false;
    plan->cost = cost;
    return true;
}

static void rewrite_in_memory(struct queue *queue, struct entry *entry, struct slice payload)
{
    char *grown = model_need(queue->model, realloc(entry->payload, payload.size));
    if (!grown) return;
    entry->payload = memcpy(grown, payload.data, payload.size);
    queue->model->memory_only_bytes += (int64_t)payload.size - (int64_t)entry_payload_size(entry);
    queue->largest_in_memory = MAX(queue->largest_in_memory, payload.size);
}

void apply_reason(const struct plan *plan)
{
    struct model *model = plan->model;
    struct queue *queue = plan->ref.page->queue;
    struct entry *entry = plan->ref.entry;
    struct slice payload = buffer_slice(&model->scratch), envelope = slice_skip(payload, entry->size);
    /* The envelope has the setbacks now. */
    memset(index_edit_history(plan->ref)->setbacks, 0, sizeof entry->history.setbacks);
    if (!entry->location) rewrite_in_memory(queue, entry, payload);
    index_set_envelope(plan->ref, (uint32_t)envelope.size,
                       payload_checksum(body_checksum(slice_prefix(payload, entry->size)), envelope));
    if (!entry->location) return;
    model->storage->rewritten(model->storage, queue, entry, payload);
    entry->cached = cache_add(&model->cache, payload, (struct slice){0});
}
