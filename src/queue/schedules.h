/* schedules.h: recurring puts. schedules.c keeps them, schedule_ticks.c fires them, and schedule_ops.c serves
 * the requests about them.
 *
 * A schedule has its own clock: the wall clock if it has a cron line, and the model's if it has a period. So
 * a step of the wall clock moves only the first kind. */
#ifndef QUEUE_SCHEDULES_H
#define QUEUE_SCHEDULES_H

#include "queue/model.h"
#include "queue/schedule_spec.h"

/* Schedules stay in memory, and every checkpoint holds them all. The sizes are of names and definitions. */
enum { SCHEDULES_MAX = 100000, SCHEDULE_SIZE_MAX = 64 << 10, SCHEDULES_SIZE_MAX = 16 << 20 };
/* About what the storage spends on a schedule besides that, and its name once more. */
enum { SCHEDULE_OVERHEAD = 40 };

/* Stored at each tick. */
struct schedule_progress {
    int64_t done_until; /* By its own clock: no tick is owed up to this time. */
    int64_t last_at;    /* By the wall clock: the last tick that put a message, or 0. */
    int64_t last_id;    /* That message's. */
    int64_t utc_offset; /* Its zone's at `done_until`. It stands in for the zone, should that go missing. */
};

struct schedule {
    struct queue *queue;
    LIST_ENTRY(schedule) link;
    struct slice name, definition;
    struct schedule_progress progress;
    int64_t every; /* If this is 0, `cron` and `zone` apply. */
    struct cron cron;
    const struct zone *zone; /* NULL if it is missing. After a replay, the storage sets it. */
    int64_t next;            /* Its first tick after `done_until`. */
    int64_t latest;          /* The last tick known to be owed, or else `next`. Retries search on from it. */
    struct heap_node due;    /* When to try that tick, by the model's clock. */
    enum op_status refusal;  /* Of the last try, if that failed. */
};

static inline struct schedule *queue_schedule(const struct queue *queue, size_t index)
{
    return deque_at(&queue->schedules, index)->pointer;
}

/* schedules.c. These apply no rule and report no change. */
/* The index of the first whose name is not below this one. */
size_t schedule_index(const struct queue *queue, struct slice name);
struct schedule *schedule_find(const struct queue *queue, struct slice name);
/* Adds one, or replaces one and keeps its progress. NULL if the definition is bad, or out of memory. */
struct schedule *schedule_define(struct queue *queue, struct slice name, struct slice definition);
void schedule_remove(struct schedule *schedule);
void schedules_remove_all(struct queue *queue);

/* schedule_ticks.c */
/* The model's time less that of the schedule's own clock. */
int64_t schedule_clock_offset(const struct schedule *schedule);
/* Notes that no tick is owed up to this time, reports its progress, and has it wait for the next. */
void schedule_advance(struct schedule *schedule, int64_t done_until);
/* Has every schedule wait for its next tick. Call it at the start, and when `clock_offset` has changed. */
void schedules_follow_clock(struct model *model);
/* Call it when `schedules.alarm` is due. It tries one tick at most, and sets the alarm again. */
void schedules_tick(struct model *model);

#endif
