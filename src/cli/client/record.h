/* record.h: a message on its way to a queue, with all that a put can carry. It borrows everything. */
#ifndef CLI_CLIENT_RECORD_H
#define CLI_CLIENT_RECORD_H

#include "base/json_tree.h"

/* Zero is "none" for all but the body. Text other than the body is UTF-8. */
struct record {
    struct slice body, group, dedupe_key, source;
    int64_t delay_ms, at, ttl_ms, priority;
    bool is_tenant;
    const struct json_tree *attributes, *failures;
};

/* Reads a message of the API's, or a draft, leaving the three times at 0. The body may be decoded into
 * `scratch`. False if there is no well-formed body. */
MUST_CHECK bool record_read(struct record *record, const struct json_tree *object, struct buffer *scratch);
/* Adds the members of a draft to an object that is open in `out`. */
void record_add_members(struct buffer *out, const struct record *record);

/* The time to live until a deadline. A deadline that has passed gives 1 ms, because 0 would mean no expiry,
 * and the queue's settings should decide what becomes of an expired message. */
static inline int64_t ttl_until(int64_t deadline, int64_t now)
{
    return deadline == 0 ? 0 : deadline > now ? deadline - now : 1;
}

#endif
