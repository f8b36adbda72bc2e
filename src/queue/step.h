/* step.h: how work finds what it needs without blocking.
 *
 * All work on the model is done in steps, and a step has two phases:
 *
 *   prepare  Checks the request, and finds what it needs: index pages and payloads in memory, room in the
 *            storage, memory for the reply. If something is missing it notes an obstacle in the step and
 *            returns. The owner waits for that thing, and then prepares again from the start.
 *   apply    Makes the change. It cannot wait or be refused.
 *
 * Every function that can meet an obstacle takes a `struct step`, and an apply function is not given one. So
 * it cannot wait. Where it goes over pages that prepare has opened, it passes NULL.
 *
 * Preparing may clear things out of the way, for instance by dropping expired messages. Each such side effect
 * is a small step of its own, which stays valid if the request then fails. It starts with
 * step_reserve_side_effect. */
#ifndef QUEUE_STEP_H
#define QUEUE_STEP_H

#include "queue/model.h"

/* The side effects, or entries searched, after which a step pauses so that other requests get a turn. */
enum { WORK_PER_TURN = 32 * PAGE_ENTRIES };

enum obstacle {
    OBSTACLE_NONE,
    /* These pass. */
    OBSTACLE_READ,         /* Try again when `queue->reading` has ended. */
    OBSTACLE_PAUSE,        /* Likewise, but nothing is missing: the step has had its turn. */
    OBSTACLE_ROOM,         /* Try again when the storage has finished some work of its own. */
    OBSTACLE_REPLY_MEMORY, /* Try again with a `reply_limit` of at least `reply_bytes`. */
    /* These fail the request. */
    OBSTACLE_UNREADABLE,
    OBSTACLE_NO_MEMORY,
    OBSTACLE_NO_ROOM,
};

/* Set `model`, and `reply_limit` if there is one. The rest starts as zeros. */
struct step {
    struct model *model;
    size_t reply_limit;

    enum obstacle obstacle;
    bool has_room;       /* For the operation itself. A side effect uses that room up. */
    bool is_held_up;     /* A delivery rule could neither pass the next message nor move it out of the way. */
    bool started_read;   /* The read that it waits for is its own. */
    bool takes_excerpts; /* It is choosing a delivery's messages: see index_first_ready. */
    struct queue *queue; /* Whose read it waits for. */
    size_t reply_bytes;
    unsigned work; /* Count only what a later try will not have to do again. */
    /* A delivery that is tried again may have to hold again each message that it had chosen, and to pass its
     * block of ids again. That is neither progress nor a reason to pause. */
    unsigned repeated_work;
    unsigned pages; /* How many it has reached; the first in the latest queue, and the last. */
    struct page *first_page, *last_page;
    int64_t released_id; /* Of the last entry that has left a sub-queue, because its turn has come. */
};

static inline bool step_is_stopped(const struct step *step)
{
    return step->obstacle != OBSTACLE_NONE || step->model->failed;
}

/* For work that an earlier try of a delivery may have done too. */
static inline void step_count_repeatable(struct step *step)
{
    if (step->repeated_work)
        step->repeated_work--;
    else
        step->work++;
}

/* Whether it is to be tried again when `queue->reading` has ended. */
static inline bool step_waits_for_read(const struct step *step)
{
    return step->obstacle == OBSTACLE_READ || step->obstacle == OBSTACLE_PAUSE;
}

/* Each of these three returns false after noting an obstacle. */

/* Room for the operation's own change. */
static inline bool step_reserve(struct step *step, size_t bytes, enum purpose purpose)
{
    enum room room = step->model->storage->reserve(step->model->storage, bytes, purpose);
    if (room != ROOM_READY)
        step->obstacle = room == ROOM_SOON   ? OBSTACLE_ROOM
                         : room == ROOM_NONE ? OBSTACLE_NO_ROOM
                                             : OBSTACLE_NO_MEMORY;
    return step->has_room = room == ROOM_READY;
}

/* Counts a side effect on this queue, and finds room for it. */
bool step_reserve_side_effect(struct step *step, struct queue *queue, size_t bytes);
bool step_limit_reply(struct step *step, size_t bytes);

/* Room for a side effect that can be left undone, so a refusal is no obstacle. */
bool step_try_reserve(struct step *step, size_t bytes, enum purpose purpose);

void step_pause(struct step *step, struct queue *queue);
/* Pauses it, and returns true, if it has had its turn. */
bool step_pause_if_due(struct step *step, struct queue *queue);
/* Notes that the step needs a read on this queue. True if the caller should now name the items with
 * step_want; false if a read is already under way there, or has just failed. */
bool step_wait_for_read(struct step *step, struct queue *queue);
void step_want(struct step *step, struct read_item item);
/* Goes on without what the step was going to wait for. */
void step_forget_obstacle(struct step *step);
/* Starts the read or the pause that the step waits for, if any. Call it when preparing has stopped.
 * If there is no memory for the read, the obstacle becomes OBSTACLE_NO_MEMORY. */
void step_start_waiting(struct step *step);

#endif
