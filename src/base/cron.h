/* cron.h: cron lines, and the times that they name. */
#ifndef BASE_CRON_H
#define BASE_CRON_H

#include "base/zone.h"

enum cron_field { CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_FIELDS };

struct cron {
    uint64_t allowed[CRON_FIELDS]; /* A bit for each value. */
    /* As in Vixie cron: if neither the day nor the weekday begins with `*`, one of them is enough. */
    bool either_day;
};

/* Reads five fields, or a word such as "@daily". A line that could never fire is refused. */
MUST_CHECK bool cron_parse(struct slice line, struct cron *cron, struct error *error);
/* The first tick that is later than `after`. A local time that the zone skips has its tick as the gap ends,
 * and one that it repeats has only the first. */
int64_t cron_next(const struct cron *cron, const struct zone *zone, int64_t after);

#endif
