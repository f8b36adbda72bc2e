/* failures.h: when and why a message's latest deliveries failed, packed into one run of bytes, oldest first.
 */
#ifndef QUEUE_FAILURES_H
#define QUEUE_FAILURES_H

#include "base/buffer.h"
#include "queue/history.h"

enum { FAILURE_REASON_MAX = 4096 };
/* Packed. */
enum { FAILURES_SIZE_MAX = FAILURES_KEPT * (FAILURE_REASON_MAX + 2 * WIRE_NUMBER_MAX) };

struct failure {
    int64_t at; /* By the wall clock. */
    struct slice reason;
};

void failures_add(struct buffer *packed, struct failure failure);
/* Takes the first failure off `packed`. False at the end. */
bool failures_next(struct slice *packed, struct failure *failure);
/* All but the oldest, so that at most `count` are left. */
struct slice failures_latest(struct slice packed, size_t count);
/* Adds the latest of the packed failures and the history's setbacks together. */
void failures_merge(struct buffer *out, struct slice packed, const struct history *history,
                    int64_t clock_offset);

#endif
