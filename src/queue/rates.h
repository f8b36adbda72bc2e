/* rates.h: spacing deliveries evenly, by the generic cell rate algorithm.
 *
 * A queue or a group keeps one number, `paid_until`: the time, in nanoseconds, at which its deliveries so far
 * would have ended had each taken one interval. It may run ahead of the clock by `burst` intervals. */
#ifndef QUEUE_RATES_H
#define QUEUE_RATES_H

#include "base/clock.h"
#include "base/util.h"

enum { DEFAULT_BURST_MS = 10 };

struct rate {
    int64_t interval, burst; /* The interval is in nanoseconds. */
};

/* `per_hour` is above 0. A `burst` of 0 is the default. */
static inline struct rate rate_of(int64_t per_hour, int64_t burst)
{
    return (struct rate){(HOUR_MS * NS_PER_MS + per_hour - 1) / per_hour,
                         burst ? burst : MAX(per_hour * DEFAULT_BURST_MS / HOUR_MS, 1)};
}

/* How many deliveries may be made now. It can be below 0 after the rate has been changed. */
static inline int64_t rate_allowance(struct rate rate, int64_t paid_until, int64_t now)
{
    return (rate.burst * rate.interval - MAX(paid_until - now * NS_PER_MS, 0)) / rate.interval;
}

/* Returns the new `paid_until`. */
static inline int64_t rate_spend(struct rate rate, int64_t paid_until, int64_t now, int64_t count)
{
    return MAX(paid_until, now * NS_PER_MS) + count * rate.interval;
}

static inline int64_t round_up_to_ms(int64_t ns)
{
    return (ns + NS_PER_MS - 1) / NS_PER_MS;
}

/* When the next delivery may be made. */
static inline int64_t rate_next_allowed(struct rate rate, int64_t paid_until)
{
    return round_up_to_ms(paid_until - (rate.burst - 1) * rate.interval);
}

/* Returns `paid_until`, less what a slower rate had added, so that a faster one takes effect at once. */
static inline int64_t rate_clamp(int64_t per_hour, int64_t burst, int64_t paid_until, int64_t now)
{
    if (!per_hour) return 0;
    struct rate rate = rate_of(per_hour, burst);
    return MIN(paid_until, rate_spend(rate, 0, now, rate.burst));
}

#endif
