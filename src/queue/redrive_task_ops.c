/* redrive_task_ops.c: starting, listing and cancelling redrive tasks. */
#include <inttypes.h>

#include "queue/moved.h"
#include "queue/redrive_tasks.h"

/* A task keeps its token's patterns, but not its name. The data is NULL when out of memory. */
static struct slice cause_of(struct arena *arena, const struct redrive_task *task, enum redrive_fault fault)
{
    if (fault != REDRIVE_OUT_OF_SCOPE) return slice_of(fault ? redrive_fault_cause(fault) : "");
    struct error detail, cause;
    redrive_explain_scope(task->queue->model, task->forbidden_queue, &detail);
    error_set(&cause, "the token that began it lacks the right 'admin' outside its patterns: %s",
              detail.text);
    return arena_copy(arena, slice_of(cause.text));
}

/* Gives the operation `count` tasks, from this one back towards the oldest. */
static void report(struct execution *exec, const struct queue *queue, size_t newest, size_t count)
{
    struct redrive_info *infos = arena_alloc(exec->arena, count * sizeof *infos);
    bool has_memory = infos;
    for (size_t i = 0; i < count && has_memory; i++) {
        const struct redrive_task *task = queue_redrive(queue, newest - i);
        enum redrive_fault fault = task->waits_for ? task->waits_for : task->progress.fault;
        infos[i] = (struct redrive_info){.id = task->spec.id,
                                         .moved = task->progress.moved,
                                         .total = MAX(task->spec.total, task->progress.moved),
                                         .rate = task->spec.rate,
                                         .started_at = task->spec.started_at,
                                         .ended_at = task->progress.ended_at,
                                         .state = task->progress.state,
                                         .refusal = redrive_fault_status(fault),
                                         .target = arena_copy(exec->arena, task->spec.target),
                                         .source = arena_copy(exec->arena, task->spec.source),
                                         .cause = cause_of(exec->arena, task, fault)};
        has_memory = infos[i].target.data && infos[i].source.data && infos[i].cause.data;
    }
    exec->op->redrives = infos;
    exec->op->found = (uint32_t)count;
    if (!has_memory) op_refuse(exec->op, OP_UNAVAILABLE, OUT_OF_MEMORY);
}

static struct queue *existing_queue(struct model *model, struct op *op)
{
    struct op lookup = {.flags = OP_MUST_EXIST};
    struct queue *queue = queue_for(model, &lookup, op->queue, false);
    if (!queue) op_refuse(op, lookup.status, NULL);
    return queue;
}

/* Two tasks on the same messages would add up their rates, as when a request is sent twice. */
static bool check_other_tasks(struct execution *exec, const struct queue *queue)
{
    struct slice source = redrive_options_of(exec->op)->source;
    size_t running = 0;
    for (size_t at = 0; at < queue->redrives.size; at++) {
        const struct redrive_task *other = queue_redrive(queue, at);
        if (other->progress.state != REDRIVE_RUNNING) continue;
        running++;
        if (source.size && other->spec.source.size && !slice_equal(source, other->spec.source)) continue;
        refuse_printf(exec, OP_CONFLICT,
                      "redrive %" PRId64 " is already moving these messages: cancel it first",
                      other->spec.id);
        return false;
    }
    if (running >= REDRIVES_KEPT)
        op_refuse(exec->op, OP_LIMIT, "a queue may have at most 10 redrives running");
    else if (queue->model->redrives.due.size >= REDRIVES_RUNNING_MAX)
        op_refuse(exec->op, OP_LIMIT, "the server has reached its limit of 1,000 running redrives");
    else if (exec->op->redrive.scope.size > REDRIVE_SCOPE_MAX)
        op_refuse(exec->op, OP_TOO_LARGE, "the token's patterns take over 4 KiB: name a source or a target");
    return exec->op->status == OP_OK;
}

bool prepare_start_redrive(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct redrive_pass pass;
    struct queue *queue = plan->queue = existing_queue(step->model, op);
    if (!queue || !check_other_tasks(exec, queue) || !redrive_begin(step->model, op, &pass)) return false;
    plan->expected_moves = MIN(queue_waiting(queue), op->count ? op->count : INT64_MAX);
    int64_t from_source = pass.source ? count_from_source(queue, pass.source, step) : INT64_MAX;
    plan->expected_moves = MIN(plan->expected_moves, from_source);
    return true;
}

enum next_step apply_start_redrive(struct execution *exec, const struct plan *plan)
{
    const struct op *op = exec->op;
    const struct redrive_options *options = redrive_options_of(op);
    struct model *model = plan->model;
    struct queue *queue = plan->queue;
    struct redrive_spec spec = {.id = model->next_id++,
                                .target = op->redrive.target,
                                .source = options->source,
                                .scope = op->redrive.scope,
                                .rate = options->rate,
                                .limit = op->count,
                                .total = plan->expected_moves,
                                .started_at = model->now - model->clock_offset};
    queue_keep(queue); /* The task is still listed once it has emptied the queue. */
    const struct redrive_task *task = redrive_task_add(queue, &spec);
    if (!task) return FINISHED;
    model->storage->redrive_started(model->storage, task);
    report(exec, queue, queue->redrives.size - 1, 1);
    return FINISHED;
}

bool prepare_list_redrives(struct execution *exec, struct plan *plan, struct step *step)
{
    (void)plan;
    const struct queue *queue = existing_queue(step->model, exec->op);
    size_t count = queue ? queue->redrives.size : 0;
    if (count) report(exec, queue, count - 1, exec->op->count ? MIN(exec->op->count, count) : count);
    return false;
}

bool prepare_cancel_redrive(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    if (!(plan->queue = existing_queue(step->model, op))) return false;
    const struct redrive_task *task = redrive_task_find(plan->queue, op->id);
    if (!task)
        op_refuse(op, OP_NO_REDRIVE, NULL);
    else if (task->progress.state != REDRIVE_RUNNING)
        op_refuse(op, OP_CONFLICT, "the redrive has already ended");
    return op->status == OP_OK;
}

enum next_step apply_cancel_redrive(struct execution *exec, const struct plan *plan)
{
    size_t at = 0;
    while (queue_redrive(plan->queue, at)->spec.id != exec->op->id) at++;
    redrive_task_end(queue_redrive(plan->queue, at), REDRIVE_CANCELLED);
    report(exec, plan->queue, at, 1);
    return FINISHED;
}
