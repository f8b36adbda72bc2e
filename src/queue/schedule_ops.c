/* schedule_ops.c: setting, reading, listing and deleting schedules. */
#include <inttypes.h>

#include "queue/expiry.h"
#include "queue/operations.h"
#include "queue/schedules.h"

enum { LISTING_SIZE_MAX = 1 << 20 }; /* Of one page's names and definitions. */

static size_t size_of(const struct schedule *schedule)
{
    return schedule ? schedule->name.size + schedule->definition.size : 0;
}

static void report(struct execution *exec, const struct queue *queue, size_t first, size_t count)
{
    struct model *model = queue->model;
    struct schedule_info *infos = arena_alloc(exec->arena, count * sizeof *infos);
    bool has_memory = infos;
    for (size_t i = 0; i < count && has_memory; i++) {
        const struct schedule *schedule = queue_schedule(queue, first + i);
        infos[i] = (struct schedule_info){.name = arena_copy(exec->arena, schedule->name),
                                          .definition = arena_copy(exec->arena, schedule->definition),
                                          .last_at = schedule->progress.last_at,
                                          .last_id = schedule->progress.last_id,
                                          .next_at = schedule->next + schedule_clock_offset(schedule) -
                                                     model->clock_offset,
                                          .refusal = schedule->refusal,
                                          .lacks_zone = !schedule->zone};
        has_memory = infos[i].name.data && infos[i].definition.data;
    }
    exec->op->schedules = infos;
    exec->op->found = (uint32_t)count;
    if (!has_memory) op_refuse(exec->op, OP_UNAVAILABLE, OUT_OF_MEMORY);
}

static bool check_definition(struct execution *exec)
{
    struct op *op = exec->op;
    struct schedule_spec spec = schedule_spec_of(op->schedule.definition);
    struct cron cron;
    struct error error;
    if (!queue_name_valid(op->schedule.name))
        op_refuse(op, OP_INVALID, "a schedule's name is 1 to 200 bytes of UTF-8 without control characters");
    else if (op->schedule.definition.size > SCHEDULE_SIZE_MAX)
        op_refuse(op, OP_TOO_LARGE, "a schedule, with its message, may take at most 64 KiB");
    else if (!schedule_spec_check(&spec, &cron, &error))
        refuse_printf(exec, OP_INVALID, "%s", error.text);
    else if (!op->schedule.zone)
        op_refuse(op, OP_INVALID, SCHEDULE_ZONE_RULE ": the node that owns the queue does not know this one");
    return op->status == OP_OK;
}

static bool check_limits(struct execution *exec, struct model *model)
{
    struct op *op = exec->op;
    const struct queue *queue = queue_find(model, op->queue);
    const struct schedule *old = queue ? schedule_find(queue, op->schedule.name) : NULL;
    int64_t growth = (int64_t)(op->schedule.name.size + op->schedule.definition.size) - (int64_t)size_of(old);
    int64_t largest = (queue ? queue->settings : &model->defaults)->max_item_size;
    if (!old && model->schedules.count >= SCHEDULES_MAX)
        op_refuse(op, OP_LIMIT, "the server has reached its limit of 100,000 schedules");
    else if (model->schedules.size + growth > SCHEDULES_SIZE_MAX)
        op_refuse(op, OP_LIMIT,
                  "the server has reached its limit of 16 MiB for schedules and their messages");
    else if ((int64_t)schedule_spec_of(op->schedule.definition).body.size > largest)
        refuse_printf(exec, OP_TOO_LARGE, "the body is over the queue's max_item_size of %" PRId64, largest);
    return op->status == OP_OK;
}

static bool check_copies(struct execution *exec, struct model *model, struct slice name)
{
    struct draft_options options = schedule_spec_of(exec->op->schedule.definition).options;
    const struct queue to_be_made = {.name = name, .model = model, .settings = &model->defaults};
    const struct queue *queue = queue_find(model, name), *child;
    if (!queue) queue = &to_be_made;
    TAILQ_FOREACH (child, &queue->children, sibling)
        if (!expiry_check_draft(exec, child, &options)) return false;
    return queue->settings->fanout_only || expiry_check_draft(exec, queue, &options);
}

/* Each tick's put is checked too, as settings may change. */
static bool check_deliverable(struct execution *exec, struct model *model)
{
    const struct queue *queue = queue_find(model, exec->op->queue);
    if (!queue || !is_named(queue->settings->alias_for)) return check_copies(exec, model, exec->op->queue);
    for (struct slice names = slice_of(queue->settings->alias_for); names.size;)
        if (!check_copies(exec, model, slice_cut(&names, ','))) return false;
    return true;
}

bool prepare_set_schedule(struct execution *exec, struct plan *plan, struct step *step)
{
    return check_definition(exec) && check_limits(exec, step->model) &&
           check_deliverable(exec, step->model) &&
           (plan->queue = queue_for(step->model, exec->op, exec->op->queue, true));
}

static bool has_same_ticks(const struct schedule *old, const struct op *op)
{
    struct schedule_spec a = schedule_spec_of(old->definition), b = schedule_spec_of(op->schedule.definition);
    /* UTC has its name and none, and a zone that was missing at the start has only its name. */
    bool same_zone = old->zone == op->schedule.zone || slice_equal(a.time_zone, b.time_zone);
    return a.every == b.every && slice_equal(a.cron, b.cron) && same_zone;
}

enum next_step apply_set_schedule(struct execution *exec, const struct plan *plan)
{
    struct op *op = exec->op;
    struct model *model = plan->model;
    struct queue *queue = plan->queue;
    const struct schedule *old = schedule_find(queue, op->schedule.name);
    /* Setting it again, as each deployment may, neither puts off a tick nor repeats one. */
    bool goes_on = old && has_same_ticks(old, op);
    op->number = !old;
    queue_keep(queue);
    struct schedule *schedule = schedule_define(queue, op->schedule.name, op->schedule.definition);
    if (!schedule) return FINISHED;
    schedule->zone = op->schedule.zone;
    model->storage->schedule_defined(model->storage, queue, schedule->name, schedule->definition);
    schedule_advance(schedule,
                     goes_on ? schedule->progress.done_until : model->now - schedule_clock_offset(schedule));
    report(exec, queue, schedule_index(queue, schedule->name), 1);
    return FINISHED;
}

static bool find_named(struct op *op, struct plan *plan)
{
    plan->queue = queue_for(plan->model, op, op->queue, false);
    if (op->status == OP_OK && !(plan->queue && schedule_find(plan->queue, op->schedule.name)))
        op_refuse(op, OP_NO_SCHEDULE, NULL);
    return op->status == OP_OK;
}

bool prepare_get_schedule(struct execution *exec, struct plan *plan, struct step *step)
{
    if (!find_named(exec->op, plan)) return false;
    size_t at = schedule_index(plan->queue, exec->op->schedule.name);
    if (step_limit_reply(step, size_of(queue_schedule(plan->queue, at)))) report(exec, plan->queue, at, 1);
    return false;
}

bool prepare_list_schedules(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    const struct queue *queue = queue_or_refuse(plan->model, op);
    if (!queue) return false;
    size_t first = schedule_index(queue, op->schedule.name) + !!schedule_find(queue, op->schedule.name);
    size_t end = first, size = 0;
    while (end < queue->schedules.size && end - first < MAX(op->count, 1) && size < LISTING_SIZE_MAX)
        size += sizeof(struct schedule_info) + size_of(queue_schedule(queue, end++));
    op->number = (int64_t)(queue->schedules.size - end);
    if (step_limit_reply(step, size)) report(exec, queue, first, end - first);
    return false;
}

bool prepare_delete_schedule(struct execution *exec, struct plan *plan, struct step *step)
{
    (void)step;
    return find_named(exec->op, plan);
}

enum next_step apply_delete_schedule(struct execution *exec, const struct plan *plan)
{
    struct storage *storage = plan->model->storage;
    storage->schedule_defined(storage, plan->queue, exec->op->schedule.name, (struct slice){0});
    schedule_remove(schedule_find(plan->queue, exec->op->schedule.name));
    schedule_sweep(plan->queue); /* It may now count as idle. */
    return FINISHED;
}
