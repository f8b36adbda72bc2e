/* names.h: queues' names: which are valid, which a token may use, and those that are made from others. */
#ifndef QUEUE_NAMES_H
#define QUEUE_NAMES_H

#include "base/slice.h"

enum { QUEUE_NAME_MAX = 200 };

#define QUEUE_NAME_RULE "a queue name is 1 to 200 bytes of UTF-8 without control characters"
/* Stores check this themselves. */
bool queue_name_valid(struct slice name);
/* Where a queue's dead letters go, given its `dead_letter_queue`. If that is empty or the queue itself, it is
 * NAME-dead, in `room`. A name that is too long for that is shortened, and keeps a digest. */
struct slice dead_letter_name_for(struct slice name, struct slice setting, char room[QUEUE_NAME_MAX]);
/* The start of a name, which is the same for NAME and NAME-dead. Stored queues' partitions depend on it. */
struct slice queue_name_stem(struct slice name);
/* A scope is a series of shell patterns, each ending in NUL. An empty one has every queue. */
bool queue_name_in_scope(struct slice name, struct slice scope);

static inline bool scope_valid(struct slice scope)
{
    return !scope.size || scope.data[scope.size - 1] == '\0';
}

#endif
