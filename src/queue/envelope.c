#include "queue/envelope.h"

#include "base/wire.h"
#include "queue/op.h"

/* Stands first, where the size of the group's name would be, if failures come before that. It is stored. */
enum { FAILURES_FOLLOW = 1000 };
_Static_assert((int)FAILURES_FOLLOW > MESSAGE_KEY_MAX, "it must be no name's size");

struct envelope envelope_read(struct slice bytes)
{
    struct envelope envelope = {0};
    struct wire in = {.rest = bytes};
    if (wire_get(&in) == FAILURES_FOLLOW)
        envelope.failures = wire_get_slice(&in);
    else
        in.rest = bytes;
    envelope.group = wire_get_slice(&in);
    envelope.dedupe_key = wire_get_slice(&in);
    envelope.attributes = in.rest;
    return envelope;
}

void envelope_write(struct buffer *out, const struct envelope *envelope)
{
    if (envelope->failures.size) {
        wire_add(out, FAILURES_FOLLOW);
        wire_add_slice(out, envelope->failures);
    } else if (!envelope->group.size && !envelope->dedupe_key.size && !envelope->attributes.size) {
        return;
    }
    wire_add_slice(out, envelope->group);
    wire_add_slice(out, envelope->dedupe_key);
    buffer_add(out, envelope->attributes);
}
