/* trim.c: dropping waiting messages off both ends of a list, as Redis's LTRIM. Delayed and leased ones stay.
 *
 * As in a flush, whole pages go unread. Only the two at the cuts are opened, and those in which messages that
 * stay are mixed with messages that go. */
#include "queue/operations.h"

/* They must all be in memory at once. */
enum { MIXED_PAGES_MAX = 256 };

/* How many messages go from each end. */
struct trim {
    int64_t from_head, from_tail;
};

static struct trim trim_of(const struct op *op, const struct queue *queue)
{
    struct places kept = range_places(op, queue);
    int64_t length = queue_waiting(queue);
    return kept.count ? (struct trim){kept.first, length - kept.first - kept.count}
                      : (struct trim){length, 0};
}

/* One record drops all the messages between two that stay. */
size_t trim_cost(const struct queue *queue, const struct op *op)
{
    if (!queue) return 0;
    struct trim trim = trim_of(op, queue);
    int64_t gaps = MIN(trim.from_head + trim.from_tail, count_in(&queue->counts, STATES_TIMED));
    return RANGE_BYTES * (size_t)MIN(gaps, (int64_t)MIXED_PAGES_MAX * PAGE_ENTRIES);
}

/* 0 at an obstacle. */
static int64_t id_at_place(struct queue *queue, int64_t place, struct step *step)
{
    struct walk walk = walk_from_place(queue, place);
    struct entry_ref ref = walk_next(&walk, step);
    return ref.entry ? ref.entry->id : 0;
}

/* Returns how many ranges of ids there are to drop. */
static size_t find_cuts(struct queue *queue, struct trim trim, struct id_range cuts[2], struct step *step)
{
    size_t count = 0;
    if (trim.from_head)
        cuts[count++] = (struct id_range){INT64_MIN, id_at_place(queue, trim.from_head - 1, step)};
    if (trim.from_tail)
        cuts[count++] =
            (struct id_range){id_at_place(queue, queue_waiting(queue) - trim.from_tail, step), INT64_MAX};
    return count;
}

bool open_pages_to_trim(struct op *op, struct queue *queue, struct step *step)
{
    struct id_range cuts[2];
    size_t cut_count = find_cuts(queue, trim_of(op, queue), cuts, step), mixed = 0;
    if (step_is_stopped(step)) return false;
    for (const struct id_range *cut = cuts; cut < cuts + cut_count; cut++) {
        for (size_t at = index_page_at(queue, cut->first_id);
             at < queue->pages.size && queue_page(queue, at)->first_id <= cut->last_id; at++) {
            if (!page_is_cut_through(queue_page(queue, at), STATES_TIMED)) continue;
            if (++mixed > MIXED_PAGES_MAX) {
                op_refuse(
                    op, OP_TOO_LARGE,
                    "the messages to trim are spread among too many delayed or leased ones: trim in parts");
                return false;
            }
            if (!index_open_page(queue_page(queue, at), STATES_TIMED, step)) return false;
        }
    }
    return cut_count > 0;
}

bool prepare_trim(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    plan->queue = queue_for(plan->model, op, op->queue, false);
    return plan->queue && open_pages_to_trim(op, plan->queue, step);
}

enum next_step apply_trim(struct execution *exec, const struct plan *plan)
{
    struct queue *queue = plan->queue;
    struct trim trim = trim_of(exec->op, queue);
    struct id_range cuts[2];
    size_t cut_count = find_cuts(queue, trim, cuts, NULL);
    for (size_t i = 0; i < cut_count; i++) drop_id_range(queue, cuts[i], STATES_TIMED);
    /* A consumer that reads a batch and trims it off has popped it. A trim at the tail only caps the list. */
    if (trim.from_head)
        list_count_pops(queue, queue->consuming_end == END_RIGHT ? END_RIGHT : END_LEFT, trim.from_head);
    exec->op->number = trim.from_head + trim.from_tail;
    count_removed(queue, exec->op->number);
    schedule_sweep(queue);
    return FINISHED;
}
