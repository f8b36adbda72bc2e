/* held.h: the jobs that one connection has reserved, by id and by deadline. It may hold a great many, so no
 * command may scan them.
 *
 * The store decides who holds a job. This is for DEADLINE_SOON, and saves locating the job. So one that has
 * timed out may be forgotten at any time. */
#ifndef PROTOCOL_BEANSTALK_HELD_H
#define PROTOCOL_BEANSTALK_HELD_H

#include "protocol/beanstalk/tubes.h"

struct held_job {
    uint64_t id;
    struct tube *tube;
    int64_t first_id;
    int64_t time_to_run, deadline; /* Milliseconds, on the monotonic clock. */
    uint32_t slot;                 /* Its place in `slots`. */
};

/* All zeros is empty. A pointer to a job lasts until the next change. */
struct held_jobs {
    struct held_job *heap; /* The earliest deadline is first. */
    uint32_t *slots;       /* A hash table by id, in the same block: 1 + a place in the heap, or 0. */
    uint32_t count, capacity;
};

enum {
    HELD_SLOTS_PER_JOB = 2,
    HELD_BYTES_PER_JOB = sizeof(struct held_job) + HELD_SLOTS_PER_JOB * sizeof(uint32_t)
};

/* NULL if it is not held. */
struct held_job *held_find(const struct held_jobs *held, uint64_t id);
/* There must be room, and no job with that id. It adds a reference to the job's tube. */
void held_add(struct held_jobs *held, struct held_job job);
void held_remove(struct held_jobs *held, struct held_job *job);
void held_set_deadline(struct held_jobs *held, struct held_job *job, int64_t deadline);
/* Forgets the jobs that have timed out. Returns the earliest deadline of the rest, or INT64_MAX. */
int64_t held_forget_lapsed(struct held_jobs *held, int64_t now);
/* To a larger power of two. False when out of memory. */
MUST_CHECK bool held_grow(struct held_jobs *held, uint32_t capacity);
void held_free(struct held_jobs *held);

#endif
