#include "connection/pool.h"

#include <stdlib.h>

/* Size classes. Small ones match malloc's own, so that the blocks of waiting connections waste nothing.
 * Larger ones are powers of two. */
enum {
    STEP = 16,
    HEADER = 8,
    STEPPED_BITS = 10,
    STEPPED = (1 << STEPPED_BITS) - HEADER,
    LARGEST = 512 << 10
};
enum { SPARE_BYTES = 2 << 20, SPARE_STEPPED_BYTES = 128 << 10 }; /* The most kept free in each class. */

struct spare_block {
    struct spare_block *next;
};

size_t pool_capacity(size_t size)
{
    if (size <= STEPPED) return MAX((size + HEADER + STEP - 1) / STEP, 2) * STEP - HEADER;
    return size > LARGEST ? size : (size_t)2 << (63 - __builtin_clzll(size - 1));
}

static size_t class_of(size_t capacity)
{
    if (capacity <= STEPPED) return capacity / STEP - 1;
    return STEPPED / STEP + (size_t)__builtin_ctzll(capacity) - STEPPED_BITS;
}

static bool is_kept(size_t capacity)
{
#ifdef __SANITIZE_ADDRESS__
    return capacity == 0; /* Reuse would hide a use after release. */
#else
    return capacity <= LARGEST;
#endif
}

void *pool_get(struct pool *pool, size_t size)
{
    size = pool_capacity(size);
    struct spare_block *block = is_kept(size) ? pool->classes[class_of(size)].first : NULL;
    if (block) {
        pool->classes[class_of(size)].first = block->next;
        pool->classes[class_of(size)].bytes -= size;
    } else {
        block = malloc(size);
    }
    if (block && size > POOL_UNCOUNTED) budget_note(&pool->unreported, 0, size);
    return block;
}

void pool_put(struct pool *pool, void *block, size_t size)
{
    size = pool_capacity(size);
    if (size > POOL_UNCOUNTED) budget_note(&pool->unreported, size, 0);
    size_t most = size <= STEPPED ? SPARE_STEPPED_BYTES : SPARE_BYTES;
    if (!is_kept(size) || pool->classes[class_of(size)].bytes >= most) {
        free(block);
        return;
    }
    struct spare_block *next = pool->classes[class_of(size)].first;
    pool->classes[class_of(size)].first = block;
    pool->classes[class_of(size)].bytes += size;
    ((struct spare_block *)block)->next = next;
}

struct arena pool_get_arena(struct pool *pool)
{
    return pool->arena_count ? pool->arenas[--pool->arena_count] : (struct arena){0};
}

void pool_put_arena(struct pool *pool, struct arena *arena)
{
    if (pool->arena_count < POOL_ARENAS && is_kept(STEP)) {
        arena_reset(arena);
        pool->arenas[pool->arena_count++] = *arena;
    } else {
        arena_free(arena);
    }
    *arena = (struct arena){0};
}

void pool_free(struct pool *pool)
{
    for (size_t i = 0; i < POOL_CLASSES; i++) {
        for (struct spare_block *block = pool->classes[i].first, *next; block; block = next) {
            next = block->next;
            free(block);
        }
    }
    while (pool->arena_count) arena_free(&pool->arenas[--pool->arena_count]);
    *pool = (struct pool){0};
}
