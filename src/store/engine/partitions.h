/* partitions.h: which journal an operation belongs to, when there are several. A queue lives wholly in one.
 * What concerns every queue visits each in turn; anything else that spans two is refused. */
#ifndef STORE_ENGINE_PARTITIONS_H
#define STORE_ENGINE_PARTITIONS_H

#include "base/arena.h"
#include "queue/op.h"
#include "queue/rulebook.h"

#define SPANS_PARTITIONS "these queues are in different partitions: give their names the same {tag}"

enum { ROUTE_EVERYWHERE = -1, ROUTE_REFUSED = -2 };

/* Hashes a queue's name to a partition. Only the part before a `+` counts, which keeps a fanout subscriber
 * with its parent. If that part has a {tag}, only the tag counts, as in a Redis key. Otherwise only its stem
 * does, which keeps NAME-dead with NAME. This may not change, since stored queues depend on it. */
int partition_of(struct slice queue, unsigned partitions);
/* Returns the partition of the first operation, or one of the above. Reduces `count` to the leading
 * operations that go to the same place. */
int route_ops(const struct op *ops, uint32_t *count, unsigned partitions);
MUST_CHECK bool partitions_suit(const struct rulebook *book, unsigned partitions, struct error *error);

/* The state of an operation, such as a listing, that visits every partition in turn. */
struct partition_walk {
    unsigned partition;
    struct op part; /* To be run there. */
    size_t capacity;
    bool is_page_full;
};

void partition_walk_begin(struct partition_walk *walk, struct op *op, unsigned partitions);
/* Adds the part's results to the operation's. True if there is a further part to run. */
bool partition_walk_advance(struct partition_walk *walk, struct op *op, unsigned partitions,
                            struct arena *arena);

#endif
