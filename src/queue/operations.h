/* operations.h: the two phases of each kind of operation, as step.h describes them. execute.c has the table
 * that pairs them up.
 *
 * A prepare function returns true if there is something to apply. It returns false if the step has met an
 * obstacle, or if the operation is complete: refused, or answered without a change. */
#ifndef QUEUE_OPERATIONS_H
#define QUEUE_OPERATIONS_H

#include "queue/arrive.h"
#include "queue/selection.h"

/* What the prepare phase hands to the apply phase. Each kind sets only the fields that it needs. */
struct plan {
    struct model *model;
    /* The room for the change. These two start as cost.c gives them. */
    size_t cost;
    enum purpose purpose;

    struct queue *queue;
    struct entry_ref ref;
    struct queue *target; /* Where the entry or the selection is moved to, or NULL. */
    struct selection selection;
    struct incoming incoming;
    struct slice name;      /* A delivery's: the queue's, as the request spells it. */
    union item only_target; /* A put's: what `targets` points to when there is no fanout. */
    const union item *targets;
    size_t target_count;
    struct open_reads *reads;
    int64_t expected_moves; /* A redrive task's. */
    bool stores;            /* Whether the change is reported to the storage. */
};

/* What an apply function returns. Long work is a series of steps. */
enum next_step { FINISHED, GOES_ON };

typedef bool prepare_fn(struct execution *exec, struct plan *plan, struct step *step);
typedef enum next_step apply_fn(struct execution *exec, const struct plan *plan);

/* put.c */
prepare_fn prepare_put;
apply_fn apply_put;

/* deliver.c */
prepare_fn prepare_delivery;
apply_fn apply_delivery;
/* Begins the lease or the read that the operation asks for. `message` is its copy in the reply. */
void lease_or_open_entry(struct execution *exec, struct entry_ref ref, struct message *message);

/* by_first_id.c */
prepare_fn prepare_locate;
apply_fn apply_locate;

/* timed_reads.c */
prepare_fn prepare_open_one, prepare_close_one, prepare_abort_one, prepare_extend_one;
apply_fn apply_open_one, apply_close_one, apply_abort_one, apply_extend_one;

/* revive.c */
prepare_fn prepare_make_ready, prepare_peek_unready;
apply_fn apply_make_ready;

/* pause.c */
prepare_fn prepare_pause;
apply_fn apply_pause;

/* lease.c */
prepare_fn prepare_by_receipt;
apply_fn apply_by_receipt;

/* reasons.c */
/* For plan.ref, and after plan.target has been prepared. False, with no obstacle, if there is no room. */
bool prepare_reason(struct plan *plan, struct slice reason, struct step *step);
void apply_reason(const struct plan *plan);

/* redrive.c */
prepare_fn prepare_redrive;
apply_fn apply_redrive;

/* redrive_task_ops.c */
prepare_fn prepare_start_redrive, prepare_list_redrives, prepare_cancel_redrive;
apply_fn apply_start_redrive, apply_cancel_redrive;

/* session.c */
prepare_fn prepare_close_or_abort, prepare_end_session;
apply_fn apply_close, apply_abort, apply_end_session;

/* browse.c */
prepare_fn prepare_browse, prepare_get_message;
apply_fn apply_browse;
/* Over the entries that a browse or a search may show. */
struct walk browse_walk(const struct op *op, struct queue *queue);
/* Selects the plan's entry for the reply, with its payload. */
bool select_one(struct execution *exec, struct plan *plan, struct step *step);
/* Selects and loads what a peek, a browse or a range shows. False if that is nothing. */
bool select_shown(struct op *op, struct queue *queue, struct selection *selection, struct step *step);

/* Neighbouring waiting messages. The one at the head has place 0. */
struct places {
    int64_t first, count;
};
/* Those that `op->range` names. */
struct places range_places(const struct op *op, const struct queue *queue);
/* A walk over the waiting messages from this place on. It counts to there from the nearer end. */
struct walk walk_from_place(struct queue *queue, int64_t place);

/* search.c */
prepare_fn prepare_search;

/* trim.c */
prepare_fn prepare_trim;
apply_fn apply_trim;
/* Opens the pages that the trim will cut through, or refuses it if they are too many. */
bool open_pages_to_trim(struct op *op, struct queue *queue, struct step *step);
/* Of its records. */
size_t trim_cost(const struct queue *queue, const struct op *op);

/* equal.c */
prepare_fn prepare_matches, prepare_find_equal;
apply_fn apply_remove_equal;

static inline size_t most_matches(const struct op *op)
{
    int64_t limit = op->equal.limit;
    return limit == 0 ? SIZE_MAX : limit < 0 ? -(size_t)limit : (size_t)limit;
}

/* remove.c */
prepare_fn prepare_remove, prepare_delete;
apply_fn apply_remove, apply_delete;
/* Whether the plan has an entry. If a search has ended without one, it refuses the operation. */
bool check_found(struct op *op, const struct plan *plan, const struct step *step);
/* Sets the plan's queue and entry, or refuses the operation. */
bool find_by_id(struct op *op, int64_t id, struct plan *plan, struct step *step);

/* flush.c */
prepare_fn prepare_flush, prepare_expire;
apply_fn apply_flush;
/* Whether the page has both messages in the `kept` states and others. */
bool page_is_cut_through(const struct page *page, unsigned kept);
/* Drops the messages with these ids, but for those in the `kept` states. The pages that this cuts through,
 * or that reach past the ids, must be open. */
void drop_id_range(struct queue *queue, struct id_range ids, unsigned kept);
/* Opens the pages that the flush will cut through. */
bool open_pages_to_flush(const struct op *op, struct queue *queue, struct step *step);

/* reschedule.c */
prepare_fn prepare_reschedule;
apply_fn apply_reschedule;

/* group_rules.c */
prepare_fn prepare_set_group;
apply_fn apply_set_group;
/* False once it has refused the operation for its `group.name`. */
bool check_group_name(struct op *op);

/* group_flush.c */
prepare_fn prepare_flush_group;
apply_fn apply_flush_group;

/* group_listing.c */
prepare_fn prepare_list_groups;

/* configure.c */
prepare_fn prepare_configure;
apply_fn apply_configure;

/* schedule_ops.c */
prepare_fn prepare_set_schedule, prepare_get_schedule, prepare_list_schedules, prepare_delete_schedule;
apply_fn apply_set_schedule, apply_delete_schedule;

/* count.c */
prepare_fn prepare_count;

/* stats.c */
prepare_fn prepare_stats, prepare_list;

/* cost.c */
/* Whether it may deliver fewer messages than are ready when room is short. */
static inline bool may_give_fewer(const struct op *op)
{
    return (op->kind == OP_TAKE || op->kind == OP_LEASE) && !(op->flags & OP_ALL_OR_NONE);
}

/* Of such a delivery, for this many messages in this many runs. */
size_t delivery_cost(const struct model *model, const struct op *op, size_t count, size_t runs);
size_t queue_flush_cost(const struct queue *queue, const struct op *op);

/* execute.c */
/* Ends a try: starts what the step waits for, or turns an obstacle that will not pass into a refusal. */
enum outcome end_try(struct execution *exec, struct step *step);

#endif
