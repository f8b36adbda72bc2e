/* fifo.h: what sets apart a FIFO queue, which as in SQS is one whose name ends in .fifo.
 *
 * Groups are in order on any queue. Here a lease also fills up from one group before it locks another, and a
 * shorter delay applies to the messages that already wait. A flush of every message, leased ones included,
 * forgets the dedupe keys too (flush.c). */
#ifndef QUEUE_FIFO_H
#define QUEUE_FIFO_H

#include "base/slice.h"

struct entry_ref;
struct execution;
struct queue;
struct step;

#define FIFO_SUFFIX SLICE(".fifo")

/* How many messages a lease looks past for the next of the same group. It keeps the cost of a lease constant,
 * and where groups are more thinly spread than this there are enough of them for every consumer. */
enum { FIFO_LOOK_AHEAD = 500 };

static inline bool queue_name_is_fifo(struct slice name)
{
    return name.size > FIFO_SUFFIX.size &&
           slice_equal(slice_skip(name, name.size - FIFO_SUFFIX.size), FIFO_SUFFIX);
}

/* The next waiting entry with the group and priority of one that a lease has just chosen, made ready if it
 * was held. No entry if there is none near, or on any other kind of queue. */
struct entry_ref fifo_next_of_group(struct entry_ref chosen, struct step *step);

/* Call it before the queue's delay becomes `delay`, or later messages would overtake those of their group
 * that still wait out the old one. It goes from the oldest, so order is kept wherever it stops. False at an
 * obstacle. It keeps its place in the execution's `cursor`. */
bool fifo_shorten_delays(struct execution *exec, struct queue *queue, int64_t delay, struct step *step);

#endif
