/* schedule_spec.h: what a schedule is to put, and when. Operations, nodes and the journal all carry it packed
 * into one run of bytes, its *definition*. */
#ifndef QUEUE_SCHEDULE_SPEC_H
#define QUEUE_SCHEDULE_SPEC_H

#include "base/cron.h"
#include "queue/op.h"

#define SCHEDULED_FOR "saker.scheduled_for" /* The attribute that gives a message's tick. */
#define SCHEDULE_CRON_RULE "cron must be a line such as \"0 3 * * *\""
#define SCHEDULE_PERIOD_RULE "every must be a duration from 100ms to 366d, with its unit, such as \"90s\""
#define SCHEDULE_ZONE_RULE "time_zone must be a name such as \"Europe/Berlin\""

struct schedule_spec {
    struct slice cron, time_zone;
    int64_t every; /* In place of those two; else 0. */
    bool skip_if_pending;
    struct slice body;
    struct draft_options options;
};

void schedule_spec_pack(struct buffer *definition, const struct schedule_spec *spec);
/* The result points into the definition. For one that is malformed it is all zeros, which fails the check. */
struct schedule_spec schedule_spec_of(struct slice definition);
/* Checks all but the zone, and parses the cron line if there is one. */
MUST_CHECK bool schedule_spec_check(const struct schedule_spec *spec, struct cron *cron, struct error *error);

#endif
