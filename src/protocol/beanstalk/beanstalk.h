/* beanstalk.h: beanstalkd's protocol. A tube is a queue, a job's id is its message's locator, a reserved job
 * is a timed read, and a buried one is a dead letter. */
#ifndef PROTOCOL_BEANSTALK_BEANSTALK_H
#define PROTOCOL_BEANSTALK_BEANSTALK_H

#include "connection/protocol.h"

extern const struct protocol beanstalk_protocol;

/* beanstalkd's usual priority, which is saker's 0. There the lowest number goes first. */
enum { BEANSTALK_USUAL_PRIORITY = 1024 };

static inline int64_t priority_from_beanstalk(int64_t theirs)
{
    return BEANSTALK_USUAL_PRIORITY - theirs;
}

static inline int64_t priority_to_beanstalk(int64_t ours)
{
    return MIN(MAX(BEANSTALK_USUAL_PRIORITY - ours, 0), UINT32_MAX);
}

#endif
