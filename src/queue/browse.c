/* browse.c: looking at messages without taking them. */
#include "queue/operations.h"

struct walk browse_walk(const struct op *op, struct queue *queue)
{
    unsigned shown = op->browse.states;
    unsigned states = (shown & MESSAGE_READY ? STATES_WAITING : 0) |
                      (shown & MESSAGE_LEASED ? STATES_OUT : 0) |
                      (shown & MESSAGE_DELAYED ? STATE_BIT(ENTRY_DELAYED) : 0);
    return (struct walk){.queue = queue,
                         .states = states ? states : STATES_ALL,
                         .from = op->browse.after ? MIN(op->browse.after, INT64_MAX - 1) + 1 : INT64_MIN};
}

static void reverse(struct message *messages, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        struct message swapped = messages[i];
        messages[i] = messages[count - 1 - i];
        messages[count - 1 - i] = swapped;
    }
}

struct walk walk_from_place(struct queue *queue, int64_t place)
{
    int64_t length = queue_waiting(queue);
    bool from_tail = place > length / 2;
    int64_t rest = from_tail ? length - 1 - place : place;
    for (size_t passed = 0;; passed++) {
        const struct page *page = queue_page(queue, from_tail ? queue->pages.size - 1 - passed : passed);
        int64_t count = count_in(&page->counts, STATES_WAITING);
        if (rest < count)
            return (struct walk){.queue = queue,
                                 .states = STATES_WAITING,
                                 .from = page->first_id,
                                 .skip = from_tail ? count - 1 - rest : rest};
        rest -= count;
    }
}

/* Redis counts from the left, which may be the tail. */
struct places range_places(const struct op *op, const struct queue *queue)
{
    int64_t length = queue_waiting(queue), start = op->range.start, stop = op->range.stop;
    if (start < 0) start = MAX(start + length, 0);
    if (stop < 0) stop += length;
    stop = MIN(stop, length - 1);
    if (start > stop) return (struct places){0};
    return (struct places){queue->consuming_end == END_RIGHT ? length - 1 - stop : start, stop - start + 1};
}

/* Returns how many messages the range has. */
static int64_t range_walk(const struct op *op, struct queue *queue, struct walk *walk)
{
    struct places places = range_places(op, queue);
    if (places.count) *walk = walk_from_place(queue, places.first);
    return places.count;
}

bool select_shown(struct op *op, struct queue *queue, struct selection *selection, struct step *step)
{
    struct walk walk = {.queue = queue, .states = STATES_WAITING, .from = INT64_MIN};
    if (op->kind == OP_BROWSE) walk = browse_walk(op, queue);
    bool is_range = op->kind == OP_RANGE;
    int64_t count = is_range ? range_walk(op, queue, &walk) : MAX(op->count, 1);
    bool fits = !(is_range && count > OP_REPLY_MAX / (int64_t)sizeof(struct message)) &&
                selection_walk(selection, walk, count, step);
    if (is_range && !fits) {
        op_refuse(op, OP_TOO_LARGE, REPLY_TOO_LARGE);
        return false;
    }
    return selection->count && !step_is_stopped(step) && step_limit_reply(step, selection->bytes) &&
           selection_load(selection, walk.states, 0, step);
}

bool prepare_browse(struct execution *exec, struct plan *plan, struct step *step)
{
    plan->queue = queue_for(plan->model, exec->op, exec->op->queue, false);
    return plan->queue && select_shown(exec->op, plan->queue, &plan->selection, step) &&
           selection_allocate(&plan->selection, exec);
}

bool select_one(struct execution *exec, struct plan *plan, struct step *step)
{
    struct selection *selection = &plan->selection;
    selection_begin(selection, plan->ref.page->queue);
    return selection_add(selection, plan->ref, 1, step) && step_limit_reply(step, selection->bytes) &&
           selection_load(selection, STATES_ALL, 0, step) && selection_allocate(selection, exec);
}

bool prepare_get_message(struct execution *exec, struct plan *plan, struct step *step)
{
    return find_by_id(exec->op, exec->op->id, plan, step) && select_one(exec, plan, step);
}

enum next_step apply_browse(struct execution *exec, const struct plan *plan)
{
    selection_copy(&plan->selection, exec);
    if (exec->op->kind == OP_RANGE && plan->queue->consuming_end == END_RIGHT)
        reverse(exec->op->messages, exec->op->found);
    return FINISHED;
}
