/* attributes.h: a message's named values, packed into one run of bytes that a store keeps unread. */
#ifndef QUEUE_ATTRIBUTES_H
#define QUEUE_ATTRIBUTES_H

#include "base/buffer.h"

struct attribute {
    struct slice name;
    struct slice type; /* As SQS names them; empty for plain text. */
    struct slice value;
};

void attributes_add(struct buffer *packed, const struct attribute *attribute);
/* Takes the first attribute off `packed`. False at the end. */
bool attributes_next(struct slice *packed, struct attribute *attribute);
/* The value of the first attribute with this name. Its `data` is NULL if there is none. */
struct slice attributes_find(struct slice packed, struct slice name);

#endif
