/* priorities.h: the priorities other than 0 that a queue's messages have, counted so that their number can be
 * limited: each costs a sub-queue in every group that holds a message with it.
 *
 * The counts are not stored, so they leave out the pages that a restart found on disk. A page that is dropped
 * unread leaves its counts behind. They go when the queue next has no message with a priority. */
#ifndef QUEUE_PRIORITIES_H
#define QUEUE_PRIORITIES_H

#include "base/tally.h"

enum { PRIORITIES_IN_USE_MAX = 10000 };
#define TOO_MANY_PRIORITIES "a queue may have 10,000 different priorities in use: use fewer, such as 0 to 9"

struct priorities {
    int64_t messages; /* That have one. */
    struct tally in_use;
};

/* Adds to `messages`, or takes from it. */
static inline void priorities_count_messages(struct priorities *priorities, int64_t count)
{
    if ((priorities->messages += count) == 0) tally_free(&priorities->in_use);
}

static inline size_t priorities_in_use(const struct priorities *priorities)
{
    return tally_size(&priorities->in_use);
}

static inline bool priority_is_in_use(const struct priorities *priorities, int64_t priority)
{
    return tally_get(&priorities->in_use, priority) > 0;
}

#endif
