#include "queue/failures.h"

void failures_add(struct buffer *packed, struct failure failure)
{
    wire_add_signed(packed, failure.at);
    wire_add_slice(packed, failure.reason);
}

bool failures_next(struct slice *packed, struct failure *failure)
{
    struct wire in = {.rest = *packed};
    failure->at = wire_get_signed(&in);
    failure->reason = wire_get_slice(&in);
    *packed = in.rest;
    return !in.failed;
}

static size_t count_of(struct slice packed)
{
    size_t count = 0;
    for (struct failure unused; failures_next(&packed, &unused);) count++;
    return count;
}

struct slice failures_latest(struct slice packed, size_t count)
{
    struct failure unused;
    for (size_t left = count_of(packed); left > count; left--) failures_next(&packed, &unused);
    return packed;
}

void failures_merge(struct buffer *out, struct slice packed, const struct history *history,
                    int64_t clock_offset)
{
    static const char *const reasons[SETBACK_KINDS] = {
        [SETBACK_LAPSE] = "its lease lapsed",
        [SETBACK_DISCONNECT] = "its consumer's connection ended",
        [SETBACK_RELEASE] = "released, with no reason given",
    };
    size_t setbacks = 0;
    while (setbacks < FAILURES_KEPT && history->setbacks[setbacks]) setbacks++;
    for (size_t left = setbacks + count_of(packed); left > 0; left--) {
        struct slice rest = packed;
        struct failure oldest;
        int64_t setback_at = setbacks ? history_setback_at(history, setbacks - 1) - clock_offset : INT64_MAX;
        if (failures_next(&rest, &oldest) && oldest.at <= setback_at)
            packed = rest;
        else
            oldest = (struct failure){setback_at, slice_of(reasons[history_setback(history, --setbacks)])};
        if (left <= FAILURES_KEPT) failures_add(out, oldest);
    }
}
