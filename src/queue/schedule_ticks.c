/* schedule_ticks.c: puts a schedule's message when its time comes.
 *
 * A tick is an ordinary put, and then a report of the schedule's progress. No room is reserved between the
 * two, so they are stored together or not at all: that is what makes it one message a tick through any crash.
 * A tick whose put is refused stays owed, and is tried again.
 *
 * The schedules wait in a heap of their own, and one alarm among the queues' sweeps stands for the earliest.
 * So neither a request nor an idle server does anything for them. */
#include "base/calendar.h"
#include "queue/attributes.h"
#include "queue/rules.h"
#include "queue/schedules.h"

enum { RETRY_AFTER_OBSTACLE_MS = 10, RETRY_AFTER_REFUSAL_MS = 1000 };

int64_t schedule_clock_offset(const struct schedule *schedule)
{
    return schedule->every ? 0 : schedule->queue->model->clock_offset;
}

static int64_t tick_after(const struct schedule *schedule, int64_t time)
{
    const struct schedule_progress *progress = &schedule->progress;
    if (schedule->every)
        return progress->done_until + time_round_down(time - progress->done_until, schedule->every) +
               schedule->every;
    if (schedule->zone) return cron_next(&schedule->cron, schedule->zone, time);
    return cron_next(&schedule->cron, &zone_utc, time + progress->utc_offset) - progress->utc_offset;
}

/* The last of the ticks that are owed, which stands for them all. */
static int64_t latest_tick(const struct schedule *schedule)
{
    int64_t now = schedule->queue->model->now - schedule_clock_offset(schedule);
    int64_t latest = schedule->latest, bound = now;
    /* The answer is from `latest` to `bound`. The first probe settles the usual case, with one tick owed. */
    for (int64_t probe = latest; latest < bound; probe = latest + (bound - latest) / 2) {
        int64_t tick = tick_after(schedule, probe);
        if (tick < now)
            latest = tick;
        else
            bound = probe;
    }
    return latest;
}

static void set_alarm(struct model *model)
{
    if (model->schedules.due.size)
        model_check(model,
                    heap_set(&model->sweeps, &model->schedules.alarm, heap_least(&model->schedules.due)));
    else
        heap_remove(&model->sweeps, &model->schedules.alarm);
}

static void try_at(struct schedule *schedule, int64_t at)
{
    struct model *model = schedule->queue->model;
    model_check(model, heap_set(&model->schedules.due, &schedule->due, at));
    set_alarm(model);
}

static void wait_for_next(struct schedule *schedule)
{
    if (!schedule->next) schedule->next = tick_after(schedule, schedule->progress.done_until);
    schedule->latest = schedule->next;
    try_at(schedule, schedule->next + schedule_clock_offset(schedule));
}

void schedule_advance(struct schedule *schedule, int64_t done_until)
{
    struct storage *storage = schedule->queue->model->storage;
    schedule->progress.done_until = done_until;
    if (schedule->zone) schedule->progress.utc_offset = zone_offset(schedule->zone, done_until);
    storage->schedule_advanced(storage, schedule);
    schedule->refusal = OP_OK;
    schedule->next = 0;
    wait_for_next(schedule);
}

void schedules_follow_clock(struct model *model)
{
    struct schedule *schedule;
    LIST_FOREACH (schedule, &model->schedules.all, link) wait_for_next(schedule);
}

/* The result means nothing if the step has been stopped. */
static enum op_status put_message(struct schedule *schedule, struct schedule_spec spec, int64_t wall_time,
                                  struct step *step)
{
    struct buffer attributes = {0};
    struct time_text time = time_text_of(wall_time);
    buffer_add(&attributes, spec.options.attributes);
    attributes_add(&attributes,
                   &(struct attribute){.name = SLICE(SCHEDULED_FOR), .value = slice_of(time.text)});
    spec.options.attributes = buffer_slice(&attributes);
    struct draft draft = {.body = spec.body, .options = &spec.options, .checksum = body_checksum(spec.body)};
    struct op op = {.kind = OP_PUT, .queue = schedule->queue->name, .count = 1, .put.drafts = &draft};
    struct arena arena = {0};
    if (model_check(step->model, !attributes.failed))
        model_run(&(struct execution){.op = &op, .arena = &arena}, step);
    arena_free(&arena);
    buffer_free(&attributes);
    if (op.status != OP_OK || step_is_stopped(step)) return op.status;
    schedule->progress.last_at = wall_time;
    schedule->progress.last_id = draft.id;
    return OP_OK;
}

static void try_tick(struct schedule *schedule)
{
    struct queue *queue = schedule->queue;
    struct model *model = queue->model;
    struct schedule_spec spec = schedule_spec_of(schedule->definition);
    struct step step = {.model = model};
    int64_t tick = schedule->latest = latest_tick(schedule), last_id = schedule->progress.last_id;
    enum op_status status = OP_OK;
    if (spec.skip_if_pending && last_id && index_find(queue, last_id, &step).entry)
        step_reserve(&step, queue->name.size + schedule->name.size + SCHEDULE_OVERHEAD, FOR_PUT);
    else if (step_is_stopped(&step))
        step_start_waiting(&step);
    else
        status =
            put_message(schedule, spec, tick + schedule_clock_offset(schedule) - model->clock_offset, &step);

    if (step.obstacle >= OBSTACLE_UNREADABLE)
        status = step.obstacle == OBSTACLE_NO_ROOM ? OP_DISK_FULL : OP_UNAVAILABLE;
    if (status != OP_OK) {
        schedule->refusal = status;
        try_at(schedule, model->now + RETRY_AFTER_REFUSAL_MS);
    } else if (step_is_stopped(&step)) {
        try_at(schedule, model->now + RETRY_AFTER_OBSTACLE_MS);
    } else {
        schedule_advance(schedule, tick);
    }
}

void schedules_tick(struct model *model)
{
    /* The alarm is left as it is when a schedule is removed, so it can be early. */
    if (heap_least(&model->schedules.due) < model->now)
        try_tick(CONTAINER_OF(heap_top(&model->schedules.due), struct schedule, due));
    else
        set_alarm(model);
}
