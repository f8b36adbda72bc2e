#include "queue/expiry.h"

#include <inttypes.h>

#include "queue/rules.h"

#define NEVER_DELIVERED "the message could never be delivered from queue '%.*s': "

NOINLINE bool expiry_check_draft(struct execution *exec, const struct queue *target,
                                 const struct draft_options *options)
{
    static const struct draft_options none = {.delay = OP_FROM_SETTINGS};
    if (!options) options = &none;
    /* In memcache, an expiry in the past is the way to ask for a message that has expired already. */
    if (options->ttl < 0 || options->may_be_undeliverable) return true;
    int64_t max_age = target->settings->max_age, delay = draft_delay(target, options);
    bool ttl_is_first = options->ttl && (!max_age || options->ttl <= max_age);
    int64_t lifetime = ttl_is_first ? options->ttl : max_age;
    if (!lifetime || delay < lifetime) return true;
    const char *wait = options->at                          ? "the wait for its time"
                       : options->delay == OP_FROM_SETTINGS ? "the queue's delay"
                                                            : "its delay";
    refuse_printf(exec, OP_UNDELIVERABLE,
                  NEVER_DELIVERED "%s of %" PRId64 " ms is not shorter than %s of %" PRId64 " ms",
                  SLICE_ARGS(target->name), wait, delay, ttl_is_first ? "its ttl" : "the queue's max_age",
                  lifetime);
    return false;
}

bool expiry_check_delay(struct execution *exec, const struct queue *queue, const struct entry *entry,
                        int64_t delay)
{
    int64_t expiry = entry_expiry(queue, entry), now = queue->model->now;
    if (!delay || now + delay < expiry) return true;
    refuse_printf(exec, OP_UNDELIVERABLE,
                  NEVER_DELIVERED "it would be due in %" PRId64 " ms, but %s ends in %" PRId64 " ms",
                  SLICE_ARGS(queue->name), delay,
                  expiry == entry->expires_at ? "its ttl" : "the queue's max_age", MAX(expiry - now, 0));
    return false;
}
