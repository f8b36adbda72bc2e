/* remove.c: dropping messages unread: by id, by body, or with their queue. */
#include "queue/operations.h"

enum { FEWEST_MATCHES = 8 };

void remove_run(struct entry_ref first, size_t count)
{
    struct queue *queue = first.page->queue;
    struct storage *storage = queue->model->storage;
    if (first.entry->location) storage->removed(storage, queue, first.entry->id, first.entry[count - 1].id);
    index_remove(first, count);
}

bool find_by_id(struct op *op, int64_t id, struct plan *plan, struct step *step)
{
    plan->queue = queue_for(plan->model, op, op->queue, false);
    plan->ref = plan->queue ? index_find(plan->queue, id, step) : NO_ENTRY;
    if (!plan->ref.entry && op->status == OP_OK && !step_is_stopped(step)) op_refuse(op, OP_NO_MESSAGE, NULL);
    return plan->ref.entry != NULL;
}

bool prepare_remove(struct execution *exec, struct plan *plan, struct step *step)
{
    return find_by_id(exec->op, exec->op->id, plan, step);
}

enum next_step apply_remove(struct execution *exec, const struct plan *plan)
{
    (void)exec;
    remove_entry(plan->ref);
    plan->queue->counters.removed++;
    plan->model->totals.finished++;
    schedule_sweep(plan->queue);
    return FINISHED;
}

static bool note_match(struct execution *exec, int64_t id)
{
    size_t count = exec->match_count;
    if (count == OP_COUNT_MAX) {
        op_refuse(exec->op, OP_TOO_LARGE, "over 1,048,576 messages match: remove them in parts");
        return false;
    }
    if (count == 0 || (count >= FEWEST_MATCHES && (count & (count - 1)) == 0)) {
        int64_t *grown = arena_alloc(exec->arena, MAX(2 * count, FEWEST_MATCHES) * sizeof id);
        if (!grown) {
            op_refuse(exec->op, OP_UNAVAILABLE, OUT_OF_MEMORY);
            return false;
        }
        exec->matches = count ? memcpy(grown, exec->matches, count * sizeof id) : grown;
    }
    exec->matches[exec->match_count++] = id;
    return true;
}

/* If the payload must be read, so are `ahead` more. */
static bool has_body(struct entry_ref ref, struct slice body, int64_t ahead, struct step *step)
{
    struct selection selection;
    selection_begin(&selection, ref.page->queue);
    return selection_add(&selection, ref, 1, step) &&
           selection_load(&selection, STATES_WAITING, ahead, step) &&
           slice_equal((struct slice){payload_in_memory(step->model, ref.entry), body.size}, body);
}

/* The search may take many turns. The matches go together at its end, so the request lands whole. */
static bool find_matches(struct execution *exec, struct queue *queue, struct step *step)
{
    struct slice body = exec->op->equal.body;
    int64_t limit = exec->op->equal.limit;
    size_t most = limit == 0 ? SIZE_MAX : limit < 0 ? -(size_t)limit : (size_t)limit;
    if (!exec->end_id) {
        bool backward = limit != 0 && (limit < 0) != (queue->consuming_end == END_RIGHT);
        exec->cursor = backward ? INT64_MAX : INT64_MIN;
        exec->end_id = backward ? INT64_MIN : INT64_MAX;
    }
    uint32_t checksum = body_checksum(body);
    struct walk walk = {
        .queue = queue, .states = STATES_WAITING, .backward = exec->end_id < 0, .from = exec->cursor};
    for (struct entry_ref ref; exec->match_count < most && (ref = walk_next(&walk, step)).entry;
         step->work++) {
        const struct entry *entry = ref.entry;
        bool matches = !step_pause_if_due(step, queue) && entry->size == body.size &&
                       (entry->envelope_size || entry->checksum == checksum) &&
                       has_body(ref, body, (int64_t)MIN(most, PAGE_ENTRIES) - 1, step);
        if (step_is_stopped(step) || (matches && !note_match(exec, entry->id))) return false;
        exec->cursor = walk.from;
    }
    return !step_is_stopped(step);
}

/* In order of id, whichever way the search went. */
static int64_t match_at(const struct execution *exec, size_t index)
{
    return exec->matches[exec->end_id < 0 ? exec->match_count - 1 - index : index];
}

bool prepare_remove_equal(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct queue *queue = plan->queue = queue_for(plan->model, op, op->queue, false);
    if (!queue) return false;
    if (exec->chained && queue_waiting(queue) > OP_COUNT_MAX / 8) {
        op_refuse(op, OP_TOO_LARGE, "a transaction cannot search a queue of over 131,072 messages");
        return false;
    }
    if (!find_matches(exec, queue, step)) return false;
    for (size_t i = 0; i < exec->match_count; i++) {
        size_t at = index_page_at(queue, match_at(exec, i));
        if (at < queue->pages.size && !index_open_page(queue_page(queue, at), STATES_WAITING, step))
            return false;
    }
    return true;
}

enum next_step apply_remove_equal(struct execution *exec, const struct plan *plan)
{
    for (size_t i = 0; i < exec->match_count; i++) {
        struct entry_ref ref = index_find(plan->queue, match_at(exec, i), NULL);
        if (!ref.entry || !(STATE_BIT(ref.entry->state) & STATES_WAITING)) continue;
        remove_entry(ref);
        plan->queue->counters.removed++;
        plan->model->totals.finished++;
        exec->op->number++;
    }
    schedule_sweep(plan->queue);
    return FINISHED;
}

bool prepare_delete(struct execution *exec, struct plan *plan, struct step *step)
{
    return (plan->queue = queue_for(step->model, exec->op, exec->op->queue, false)) != NULL;
}

enum next_step apply_delete(struct execution *exec, const struct plan *plan)
{
    exec->op->number = queue_waiting(plan->queue);
    exec->op->position = count_in(&plan->queue->counts, STATES_ALL);
    queue_delete(plan->queue);
    return FINISHED;
}
