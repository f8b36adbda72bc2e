/* partitions.h: which journal an operation belongs to, when there are several. A queue lives wholly in one.
 * What concerns every queue visits each in turn; anything else that spans two is refused. */
#ifndef STORE_ENGINE_PARTITIONS_H
#define STORE_ENGINE_PARTITIONS_H

#include "base/arena.h"
#include "queue/op.h"
#include "queue/rulebook.h"

#define SPANS_PARTITIONS "these queues are in different partitions: give their names the same {tag}"

enum { ROUTE_EVERYWHERE = -1, ROUTE_REFUSED = -2 };

/* Only what precedes a `+` counts, so that a subscriber is beside its parent, and of that only a {tag} if it
 * has one, as in a Redis key. Stored queues depend on this. */
int partition_of(struct slice queue, unsigned partitions);
/* The partition of the first operations, or one of the above. Cuts `count` to those that go together. */
int route_ops(const struct op *ops, uint32_t *count, unsigned partitions);
MUST_CHECK bool partitions_suit(const struct rulebook *book, unsigned partitions, struct error *error);

/* An operation on its way through all partitions. */
struct sweep {
    unsigned partition;
    struct op part; /* To be run there. */
    size_t capacity;
    bool is_page_full;
};

void sweep_begin(struct sweep *sweep, struct op *op, unsigned partitions);
/* Adds the part's results to the operation's. True if there is a further part to run. */
bool sweep_advance(struct sweep *sweep, struct op *op, unsigned partitions, struct arena *arena);

#endif
