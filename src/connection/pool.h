/* pool.h: one worker's free lists of buffers and arenas. Connections borrow from it for the length of a
 * batch, so the steady state needs no malloc and an idle connection holds no buffer. It has no locks. */
#ifndef CONNECTION_POOL_H
#define CONNECTION_POOL_H

#include "base/arena.h"
#include "connection/budget.h"

enum {
    POOL_CLASSES = 73,
    POOL_ARENAS = 64,
    /* Blocks up to this size do not count against buffer_memory: max_connections bounds their total. */
    POOL_UNCOUNTED = 32 << 10,
};

/* All zeros is an empty pool. */
struct pool {
    struct budget_changes unreported;
    struct {
        struct spare_block *first;
        size_t bytes;
    } classes[POOL_CLASSES];
    struct arena arenas[POOL_ARENAS];
    size_t arena_count;
};

/* How large a block of at least `size` bytes really is. */
size_t pool_capacity(size_t size);
/* NULL when out of memory. */
void *pool_get(struct pool *pool, size_t size);
/* `size` is anything from what was asked for to the capacity. */
void pool_put(struct pool *pool, void *block, size_t size);

/* An empty arena, with a block to start on if one is spare. */
struct arena pool_get_arena(struct pool *pool);
/* For one that has a block. Leaves `arena` all zeros. */
void pool_put_arena(struct pool *pool, struct arena *arena);

void pool_free(struct pool *pool);

#endif
