/* execute.c: runs an operation: the checks that all kinds share, then its steps. */
#include <stdarg.h>
#include <stdio.h>

#include "queue/operations.h"

static bool prepare_mode(struct execution *exec, struct plan *plan, struct step *step)
{
    (void)plan;
    enum server_mode mode = exec->op->mode;
    exec->op->number = step->model->mode;
    return mode != MODE_UNCHANGED && mode != step->model->mode;
}

static enum next_step apply_mode(struct execution *exec, const struct plan *plan)
{
    exec->op->number = plan->model->mode = exec->op->mode;
    plan->model->storage->server_changed(plan->model->storage);
    return FINISHED;
}

static const struct kind {
    prepare_fn *prepare;
    apply_fn *apply;
    enum server_mode barred_from; /* This mode and the stricter ones refuse it. */
} kinds[] = {
    [OP_PUT] = {prepare_put, apply_put, MODE_READ_ONLY},
    [OP_TAKE] = {prepare_delivery, apply_delivery, MODE_QUIESCENT},
    [OP_LEASE] = {prepare_delivery, apply_delivery, MODE_QUIESCENT},
    [OP_OPEN] = {prepare_delivery, apply_delivery, MODE_QUIESCENT},
    [OP_PEEK] = {prepare_delivery, apply_delivery, MODE_QUIESCENT},
    [OP_MOVE] = {prepare_delivery, apply_delivery, MODE_QUIESCENT},
    [OP_CONFIRM] = {.prepare = prepare_by_receipt, apply_by_receipt},
    [OP_RELEASE] = {.prepare = prepare_by_receipt, apply_by_receipt},
    [OP_EXTEND] = {.prepare = prepare_by_receipt, apply_by_receipt},
    [OP_CLOSE] = {.prepare = prepare_close_or_abort, apply_close},
    [OP_ABORT] = {.prepare = prepare_close_or_abort, apply_abort},
    [OP_BROWSE] = {.prepare = prepare_browse, apply_browse},
    [OP_RANGE] = {.prepare = prepare_browse, apply_browse},
    [OP_REMOVE] = {.prepare = prepare_remove, apply_remove},
    [OP_REMOVE_EQUAL] = {.prepare = prepare_matches, apply_remove_equal},
    [OP_REDRIVE] = {prepare_redrive, apply_redrive, MODE_READ_ONLY},
    [OP_EXPIRE] = {prepare_expire, NULL, MODE_READ_ONLY},
    [OP_FLUSH] = {prepare_flush, apply_flush, MODE_READ_ONLY},
    [OP_DELETE] = {prepare_delete, apply_delete, MODE_READ_ONLY},
    [OP_COUNT] = {.prepare = prepare_count},
    [OP_STATS] = {.prepare = prepare_stats},
    [OP_LIST] = {.prepare = prepare_list},
    [OP_CONFIGURE] = {.prepare = prepare_configure, apply_configure},
    [OP_MODE] = {.prepare = prepare_mode, apply_mode},
    [OP_SET_SCHEDULE] = {.prepare = prepare_set_schedule, apply_set_schedule},
    [OP_GET_SCHEDULE] = {.prepare = prepare_get_schedule},
    [OP_LIST_SCHEDULES] = {.prepare = prepare_list_schedules},
    [OP_DELETE_SCHEDULE] = {.prepare = prepare_delete_schedule, apply_delete_schedule},
    [OP_RESCHEDULE] = {.prepare = prepare_reschedule, apply_reschedule},
    [OP_SET_GROUP] = {.prepare = prepare_set_group, apply_set_group},
    [OP_LIST_GROUPS] = {.prepare = prepare_list_groups},
    [OP_FLUSH_GROUP] = {prepare_flush_group, apply_flush_group, MODE_READ_ONLY},
    [OP_GET_MESSAGE] = {.prepare = prepare_get_message, apply_browse},
    [OP_SEARCH] = {.prepare = prepare_search},
    [OP_START_REDRIVE] = {prepare_start_redrive, apply_start_redrive, MODE_READ_ONLY},
    [OP_LIST_REDRIVES] = {.prepare = prepare_list_redrives},
    [OP_CANCEL_REDRIVE] = {.prepare = prepare_cancel_redrive, apply_cancel_redrive},
    [OP_TRIM] = {.prepare = prepare_trim, apply_trim},
    [OP_FIND_EQUAL] = {.prepare = prepare_find_equal},
    [OP_LOCATE] = {.prepare = prepare_locate, apply_locate},
    [OP_OPEN_ONE] = {prepare_open_one, apply_open_one, MODE_QUIESCENT},
    [OP_CLOSE_ONE] = {.prepare = prepare_close_one, apply_close_one},
    [OP_ABORT_ONE] = {.prepare = prepare_abort_one, apply_abort_one},
    [OP_EXTEND_ONE] = {.prepare = prepare_extend_one, apply_extend_one},
    [OP_MAKE_READY] = {prepare_make_ready, apply_make_ready, MODE_READ_ONLY},
    [OP_PEEK_DELAYED] = {.prepare = prepare_peek_unready, apply_browse},
    [OP_PEEK_DEAD] = {.prepare = prepare_peek_unready, apply_browse},
    [OP_PAUSE] = {.prepare = prepare_pause, apply_pause},
    [OP_END_SESSION] = {.prepare = prepare_end_session, apply_end_session},
};

void refuse_printf(struct execution *exec, enum op_status status, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    op_refuse(exec->op, status, arena_copy(exec->arena, (struct slice){text, strlen(text) + 1}).data);
}

static bool is_barred(const struct model *model, const struct execution *exec)
{
    const struct op *op = exec->op;
    enum server_mode barred_from = kinds[op->kind].barred_from;
    if (!barred_from || model->mode < barred_from) return false;
    /* A long flush that has been let in goes on to its end. */
    return !(op->flags & OP_ALL_QUEUES && (op->kind == OP_EXPIRE || exec->end_id));
}

static bool ensure_room(const struct plan *plan, struct step *step)
{
    return step->has_room || plan->cost == 0 || step_reserve(step, plan->cost, plan->purpose);
}

static void run_steps(struct execution *exec, struct step *step)
{
    const struct op *op = exec->op;
    const struct kind *kind = &kinds[op->kind];
    struct plan plan;
    plan.model = step->model;
    plan.cost = may_give_fewer(op) ? delivery_cost(step->model, op, 1, 1) : model_cost(step->model, op);
    plan.purpose = model_purpose(step->model, op);
    /* Room comes first, as naming a queue can create it. It is found again if side effects have used it. */
    if (!ensure_room(&plan, step)) return;
    while (kind->prepare(exec, &plan, step) && !step_is_stopped(step) && ensure_room(&plan, step) &&
           kind->apply(exec, &plan) == GOES_ON)
        step->has_room = false;
}

enum outcome end_try(struct execution *exec, struct step *step)
{
    step_start_waiting(step);
    if (step->obstacle == OBSTACLE_UNREADABLE)
        op_refuse(exec->op, OP_UNAVAILABLE, "the journal could not be read");
    if (step->obstacle == OBSTACLE_NO_MEMORY) op_refuse(exec->op, OP_UNAVAILABLE, OUT_OF_MEMORY);
    if (step->obstacle == OBSTACLE_NO_ROOM) op_refuse(exec->op, OP_DISK_FULL, NULL);
    if (step->obstacle >= OBSTACLE_UNREADABLE) return OUTCOME_DONE;
    bool has_advanced = step->work || step->pages > exec->pages;
    exec->futile_reads = has_advanced ? 0 : (uint8_t)MIN(exec->futile_reads + step->started_read, UINT8_MAX);
    exec->pages = step->work ? step->pages : MAX(exec->pages, step->pages);
    exec->work = MIN(exec->work + step->work, WORK_PER_TURN);
    return OUTCOME_STOPPED;
}

enum outcome model_run(struct execution *exec, struct step *step)
{
    struct model *model = step->model;
    struct op *op = exec->op;
    op_refuse(op, OP_OK, NULL);
    exec->independent = false;
    if (!exec->started) op->number = 0;
    exec->started = true;
    if (is_barred(model, exec))
        op_refuse(op, OP_BARRED, NULL);
    else if (op->count > OP_COUNT_MAX)
        op_refuse(op, OP_TOO_LARGE, "a request may carry or ask for at most 1,048,576 messages");
    else
        run_steps(exec, step);
    if (step->obstacle) return end_try(exec, step);
    if (op->status != OP_EMPTY || exec->wait_until < model->now) return OUTCOME_DONE;
    exec->futile_reads = exec->pages = exec->work = 0;
    return OUTCOME_WAIT;
}

void model_count_requests(struct model *model, const struct op *op, uint32_t count)
{
    struct store_totals *totals = &model->totals;
    if (op->kind == OP_PUT) totals->put_requests += count;
    if (!op_is_delivery(op)) return;
    *(op->kind == OP_PEEK ? &totals->peek_requests : &totals->fetch_requests) += count;
    *(op->found ? &totals->hits : &totals->misses) += count;
}
