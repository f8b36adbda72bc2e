#include "queue/by_first_id.h"

#include "queue/dead_letters.h"
#include "queue/locator.h"
#include "queue/moved.h"
#include "queue/time_limit.h"

/* The first ids that a message may have: the one given, or each that has its locator, the newest first. */
struct candidates {
    int64_t first_id;
    uint64_t locator;
    int64_t count;
};

static int64_t candidate_at(const struct candidates *candidates, int64_t index)
{
    if (candidates->first_id) return candidates->first_id;
    int64_t id = locator_id(candidates->locator, (uint64_t)(candidates->count - 1 - index) / 2);
    return index % 2 ? -id : id;
}

static struct entry_ref find_unmoved(struct queue *queue, int64_t id, struct step *step)
{
    struct entry_ref ref = index_find(queue, id, step);
    return ref.entry && !ref.entry->origin ? ref : NO_ENTRY;
}

/* The whole search goes from the newest page, and may open many if the messages died in no order. Clients
 * that clear dead letters name the oldest one after another, so that page is tried first. */
static struct entry_ref find_in_oldest_page(struct queue *holder, uint64_t source, int64_t id,
                                            struct step *step)
{
    if (holder->pages.size == 0) return NO_ENTRY;
    return find_moved(holder, id, source, &(int64_t){queue_page(holder, 0)->last_id}, step);
}

/* A dead letter that a client put there has never moved. One that is out or delayed in its holder is being
 * worked on there, and does not count. */
static struct entry_ref find_dead(struct queue *holder, uint64_t source, int64_t id, int64_t *cursor,
                                  struct step *step)
{
    struct entry_ref ref = *cursor ? NO_ENTRY : find_unmoved(holder, id, step);
    if (!ref.entry && !*cursor && !step_is_stopped(step)) ref = find_in_oldest_page(holder, source, id, step);
    if (!ref.entry && !step_is_stopped(step)) ref = find_moved(holder, id, source, cursor, step);
    bool lies_dead = ref.entry && ref.entry->source == source && entry_is_waiting(ref.entry);
    return lies_dead ? ref : NO_ENTRY;
}

/* Looks for each candidate under its own id, then among the messages that were moved into the queue, then in
 * its holders. The last two may pause, so `searches_done` counts them. The first is made at every try, as the
 * message may have been restored meanwhile. */
static struct entry_ref search_queue(struct execution *exec, struct queue *queue,
                                     const struct candidates *candidates, struct step *step)
{
    struct entry_ref ref = NO_ENTRY;
    for (int64_t i = 0; i < candidates->count; i++)
        if ((ref = find_unmoved(queue, candidate_at(candidates, i), step)).entry || step_is_stopped(step))
            return ref;
    struct queue *places[1 + DEAD_LETTER_HOLDERS] = {queue};
    find_holders(queue, places + 1);
    for (; exec->searches_done < (int64_t)COUNT_OF(places) * candidates->count;
         exec->searches_done++, exec->cursor = 0) {
        struct queue *place = places[exec->searches_done / candidates->count];
        int64_t id = candidate_at(candidates, exec->searches_done % candidates->count);
        if (!place) continue;
        ref = place == queue ? find_moved(queue, id, 0, &exec->cursor, step)
                             : find_dead(place, queue->key, id, &exec->cursor, step);
        if (ref.entry || step_is_stopped(step)) break;
    }
    return ref;
}

bool find_by_first_id(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct candidates only = {.first_id = op->one.first_id, .count = op->one.first_id != 0};
    plan->queue = queue_for(plan->model, op, op->queue, false);
    plan->ref = plan->queue ? search_queue(exec, plan->queue, &only, step) : NO_ENTRY;
    return check_found(op, plan, step);
}

/* Goes through the queues that have the locator's tag, from the one where the last try stopped. */
static void search_tagged(struct execution *exec, struct plan *plan, const struct candidates *candidates,
                          struct step *step)
{
    struct model *model = plan->model;
    struct queue *queue = exec->searched_queue ? queue_find_by_key(model, exec->searched_queue) : NULL;
    if (!queue) queue = LIST_FIRST(&model->queues_by_tag[candidates->locator % LOCATOR_TAGS]);
    for (; queue; queue = LIST_NEXT(queue, same_tag)) {
        if (queue->key != exec->searched_queue) exec->searches_done = exec->cursor = 0;
        exec->searched_queue = queue->key;
        if (step_pause_if_due(step, queue)) return;
        plan->ref = search_queue(exec, plan->queue = queue, candidates, step);
        if (plan->ref.entry || step_is_stopped(step)) return;
        step->work += (unsigned)candidates->count;
    }
}

bool prepare_locate(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    uint64_t locator = op->one.locator, laps = (uint64_t)plan->model->next_id / LOCATOR_LAP + 1;
    struct candidates candidates = {.locator = locator,
                                    .count = locator >> LOCATOR_BITS ? 0 : 2 * (int64_t)laps};
    plan->ref = NO_ENTRY;
    if (!op->queue.size)
        search_tagged(exec, plan, &candidates, step);
    else if ((plan->queue = queue_for(plan->model, op, op->queue, false)) &&
             locator_tag(op->queue) == locator % LOCATOR_TAGS)
        plan->ref = search_queue(exec, plan->queue, &candidates, step);
    if (!check_found(op, plan, step)) return false;
    if (!op->one.without_payload) return select_one(exec, plan, step);
    plan->selection = (struct selection){.bytes = sizeof(struct message)};
    return selection_allocate(&plan->selection, exec);
}

enum next_step apply_locate(struct execution *exec, const struct plan *plan)
{
    struct op *op = exec->op;
    if (op->one.without_payload) {
        op->messages = memset(plan->selection.messages, 0, sizeof *op->messages);
        op->found = 1;
        message_describe(plan->model, plan->ref.entry, op->messages);
    } else {
        selection_copy(&plan->selection, exec);
    }
    if (plan_found_dead(plan)) op->messages->state = MESSAGE_DEAD;
    op->messages->source = arena_copy(exec->arena, plan->queue->name);
    model_check(plan->model, op->messages->source.data != NULL);
    op->number = time_limit_of(op->messages->attributes, plan->queue->settings->lease);
    return FINISHED;
}
