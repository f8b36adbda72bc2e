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

void failures_add_latest(struct buffer *out, struct slice packed, const struct history *history,
                         int64_t clock_offset, size_t most)
{
    static const char *const reasons[SETBACK_KINDS] = {
        [SETBACK_LAPSE] = "its lease lapsed",
        [SETBACK_DISCONNECT] = "its consumer's connection ended",
        [SETBACK_RELEASE] = "released, with no reason given",
    };
    struct failure all[2 * FAILURES_KEPT];
    size_t count = 0;
    while (count < FAILURES_KEPT && failures_next(&packed, &all[count])) count++;
    for (size_t i = FAILURES_KEPT; i-- > 0;)
        if (history_setback(history, i))
            all[count++] = (struct failure){history_setback_at(history, i) - clock_offset,
                                            slice_of(reasons[history_setback(history, i)])};
    for (size_t i = count - MIN(count, most); i < count; i++) failures_add(out, all[i]);
}
