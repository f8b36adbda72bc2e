/* failures.h: when and why a message's latest deliveries failed, packed into bytes, oldest first. */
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
/* Adds the latest `most` of the packed failures and the history's setbacks, all of which came after those. */
void failures_add_latest(struct buffer *out, struct slice packed, const struct history *history,
                         int64_t clock_offset, size_t most);

#endif
