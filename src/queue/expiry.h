/* expiry.h: when a message expires, and the rule that it must fall due before then. */
#ifndef QUEUE_EXPIRY_H
#define QUEUE_EXPIRY_H

#include "queue/model.h"

/* INT64_MAX for never. */
static inline int64_t entry_expiry(const struct queue *queue, const struct entry *entry)
{
    int64_t own = entry->expires_at ? entry->expires_at : INT64_MAX, max_age = queue->settings->max_age;
    return max_age ? MIN(own, entry->put_at + max_age) : own;
}

/* Each returns false once it has refused the operation as OP_UNDELIVERABLE. */

/* For a message that is to be put. `options` may be NULL. */
bool expiry_check_draft(struct execution *exec, const struct queue *target,
                        const struct draft_options *options);
/* For one that is there, and is to be delayed from now. */
bool expiry_check_delay(struct execution *exec, const struct queue *queue, const struct entry *entry,
                        int64_t delay);

#endif
