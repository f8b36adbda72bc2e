/* equal.c: searching a queue's waiting messages for a body, to remove them or to say where they are: Redis's
 * LREM and LPOS. A body is read only if its size and checksum match. */
#include "queue/operations.h"

enum { FEWEST_MATCHES = 8, SEARCHED_IN_CHAIN_MAX = OP_COUNT_MAX / 8 };

static bool note_match(struct execution *exec, int64_t id)
{
    size_t count = exec->match_count;
    if (count == OP_COUNT_MAX) {
        op_refuse(exec->op, OP_TOO_LARGE, "over 1,048,576 messages match: give a count");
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
static bool has_body(struct entry_ref ref, struct slice body, int64_t ahead, bool backward, struct step *step)
{
    struct selection selection;
    selection_begin(&selection, ref.page->queue);
    selection.backward = backward;
    return selection_add(&selection, ref, 1, step) &&
           selection_load(&selection, STATES_WAITING, ahead, step) &&
           slice_equal((struct slice){payload_in_memory(step->model, ref.entry), body.size}, body);
}

static bool has_compared_enough(const struct op *op)
{
    return op->equal.most_compared && op->number == op->equal.most_compared;
}

/* The search may take many turns. Its matches are all dealt with at its end, so the request lands whole. */
static bool find_matches(struct execution *exec, struct queue *queue, struct step *step)
{
    struct slice body = exec->op->equal.body;
    int64_t limit = exec->op->equal.limit;
    size_t most = most_matches(exec->op);
    if (!exec->end_id) {
        bool backward = limit != 0 && (limit < 0) != (queue->consuming_end == END_RIGHT);
        exec->cursor = backward ? INT64_MAX : INT64_MIN;
        exec->end_id = backward ? INT64_MIN : INT64_MAX;
    }
    uint32_t checksum = body_checksum(body);
    struct walk walk = {
        .queue = queue, .states = STATES_WAITING, .backward = exec->end_id < 0, .from = exec->cursor};
    for (struct entry_ref ref;
         exec->match_count < most && !has_compared_enough(exec->op) && (ref = walk_next(&walk, step)).entry;
         step->work++) {
        const struct entry *entry = ref.entry;
        bool matches = !step_pause_if_due(step, queue) && entry->size == body.size &&
                       (entry->envelope_size || entry->checksum == checksum) &&
                       has_body(ref, body, (int64_t)MIN(most, PAGE_ENTRIES) - 1, walk.backward, step);
        if (step_is_stopped(step) || (matches && !note_match(exec, entry->id))) return false;
        exec->cursor = walk.from;
        if (exec->op->kind == OP_FIND_EQUAL) exec->op->number++;
    }
    return !step_is_stopped(step);
}

/* In order of id, whichever way the search went. */
static int64_t *match_at(const struct execution *exec, size_t index)
{
    return &exec->matches[exec->end_id < 0 ? exec->match_count - 1 - index : index];
}

/* Finds the matches, and opens their pages. */
bool prepare_matches(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct queue *queue = plan->queue = queue_for(plan->model, op, op->queue, false);
    if (!queue) return false;
    int64_t most_compared = op->equal.most_compared ? op->equal.most_compared : INT64_MAX;
    if (exec->chained && MIN(queue_waiting(queue), most_compared) > SEARCHED_IN_CHAIN_MAX) {
        op_refuse(op, OP_TOO_LARGE, "a transaction cannot search a queue of over 131,072 messages");
        return false;
    }
    if (!find_matches(exec, queue, step)) return false;
    for (size_t i = 0; i < exec->match_count; i++) {
        size_t at = index_page_at(queue, *match_at(exec, i));
        if (at < queue->pages.size && !index_open_page(queue_page(queue, at), STATES_WAITING, step))
            return false;
    }
    return true;
}

enum next_step apply_remove_equal(struct execution *exec, const struct plan *plan)
{
    for (size_t i = 0; i < exec->match_count; i++) {
        struct entry_ref ref = index_find(plan->queue, *match_at(exec, i), NULL);
        if (!ref.entry || !entry_is_waiting(ref.entry)) continue;
        remove_entry(ref);
        count_removed(plan->queue, 1);
        exec->op->number++;
    }
    schedule_sweep(plan->queue);
    return FINISHED;
}

enum { NO_PLACE = -1 };

/* Replaces each match's id by its place among the waiting messages, or by NO_PLACE if it has left since. */
static void turn_ids_into_places(const struct execution *exec, const struct queue *queue)
{
    size_t next = 0;
    int64_t before = 0;
    for (size_t at = 0; at < queue->pages.size && next < exec->match_count; at++) {
        const struct page *page = queue_page(queue, at);
        size_t i = page->start;
        for (int64_t place = before; next < exec->match_count && *match_at(exec, next) <= page->last_id;
             next++) {
            int64_t *match = match_at(exec, next);
            for (; i < page->end && page->entries[i].id < *match; i++)
                place += entry_is_waiting(&page->entries[i]);
            bool is_waiting =
                i < page->end && page->entries[i].id == *match && entry_is_waiting(&page->entries[i]);
            *match = is_waiting ? place : NO_PLACE;
        }
        before += count_in(&page->counts, STATES_WAITING);
    }
    while (next < exec->match_count) *match_at(exec, next++) = NO_PLACE;
}

bool prepare_find_equal(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!prepare_matches(exec, plan, step) ||
        !step_limit_reply(step, exec->match_count * sizeof *op->indexes))
        return false;
    turn_ids_into_places(exec, plan->queue);
    bool left_is_tail = plan->queue->consuming_end == END_RIGHT;
    op->indexes = exec->matches;
    for (size_t i = 0; i < exec->match_count; i++) {
        int64_t place = exec->matches[i];
        if (place != NO_PLACE)
            op->indexes[op->found++] = left_is_tail ? queue_waiting(plan->queue) - 1 - place : place;
    }
    return false;
}
