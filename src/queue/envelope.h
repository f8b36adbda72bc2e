/* envelope.h: the part of a message's payload that follows its body. Most messages have none. */
#ifndef QUEUE_ENVELOPE_H
#define QUEUE_ENVELOPE_H

#include "base/buffer.h"

struct envelope {
    struct slice failures; /* See failures.h. */
    struct slice group, dedupe_key;
    struct slice attributes; /* See attributes.h. */
};

struct envelope envelope_read(struct slice bytes);
/* Adds nothing if every part is empty. */
void envelope_write(struct buffer *out, const struct envelope *envelope);

#endif
