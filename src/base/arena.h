/* arena.h: a bump allocator whose memory is freed all at once, with the request that needed it. All zeros is
 * an empty arena. Allocations never move. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/slice.h"
#include "base/util.h"

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left;
    size_t used; /* Bytes handed out since the last reset. */
};

enum { ARENA_ALIGNMENT = 8 };

static inline size_t arena_round(size_t size)
{
    return (size + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
}

MUST_CHECK bool arena_grow(struct arena *arena, size_t size);
/* Starts a new block of exactly `size` bytes, from which the next allocations come. */
MUST_CHECK bool arena_add_block(struct arena *arena, size_t size);

/* Uninitialised memory, or NULL. */
static inline void *arena_alloc(struct arena *arena, size_t size)
{
    size = arena_round(MAX(size, 1)); /* An empty arena has no address to give. */
    if (size > arena->left && !arena_grow(arena, size)) return NULL;
    char *start = arena->next;
    arena->next += size;
    arena->left -= size;
    arena->used += size;
    return start;
}

/* The copy's `data` is NULL when out of memory. */
static inline struct slice arena_copy(struct arena *arena, struct slice bytes)
{
    char *copy = arena_alloc(arena, bytes.size);
    if (copy && bytes.size) memcpy(copy, bytes.data, bytes.size);
    return (struct slice){copy, copy ? bytes.size : 0};
}

/* Frees every allocation, but keeps one small block for the next request. */
void arena_reset(struct arena *arena);
/* Frees all blocks but the one in use. */
void arena_free_older(struct arena *arena);
void arena_free(struct arena *arena);

#endif
