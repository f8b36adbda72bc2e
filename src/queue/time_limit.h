/* time_limit.h: how long one message may be worked on, which bounds a timed read of it. No rule needs that
 * until the message is delivered, so it is an attribute, in whole seconds, and not in the index. */
#ifndef QUEUE_TIME_LIMIT_H
#define QUEUE_TIME_LIMIT_H

#include "base/buffer.h"
#include "base/clock.h"

#define TIME_LIMIT_ATTRIBUTE "saker.ttr"
#define TIME_LIMIT_MAX (UINT32_MAX * SECOND_MS)

enum { TIME_LIMIT_PACKED_MAX = sizeof TIME_LIMIT_ATTRIBUTE + 2 + DECIMAL_ROOM };

/* Packed attributes that hold this one alone. */
struct slice time_limit_pack(char room[TIME_LIMIT_PACKED_MAX], uint32_t seconds);
/* In milliseconds, and never 0; `otherwise` if the attributes give none that is valid. */
int64_t time_limit_of(struct slice attributes, int64_t otherwise);

#endif
