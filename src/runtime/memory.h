/* memory.h: pools of small blocks, and of the cells that hold actors.
 *
 * This is a magazine allocator. Each worker allocates from its own cache, with no lock. Caches exchange whole
 * batches of blocks with a shared depot, so that blocks freed by a consumer get back to the producer. Threads
 * that are not workers share one cache under a lock.
 *
 * Pooled memory is returned to the system only when the runtime is destroyed. That makes a stale reference
 * safe to use: its cell still exists, so its generation can be compared. */
#ifndef SAKER_RUNTIME_MEMORY_H
#define SAKER_RUNTIME_MEMORY_H

#include "common.h"

#include <pthread.h>

/* Fits the low bits of a message's flags. */
enum size_class {
    CLASS_FOREIGN, /* Not the runtime's memory. */
    CLASS_48,
    CLASS_64,
    CLASS_128,
    CLASS_256,
    CLASS_512,
    CLASS_CELL,
    CLASS_HEAP,
    CLASS_MASK = CLASS_HEAP
};

enum {
    BLOCKS_PER_BATCH = 128,
    CELLS_PER_CHUNK = 4096,
    MAX_CHUNKS = 16384, /* Room for 67 million actors. */
};

struct free_block {
    struct free_block *next;
    struct free_block *next_batch; /* In the depot, in the first block of each batch. */
};

struct block_cache {
    struct free_block *free;
    struct free_block
        *spare;     /* A full batch or NULL. It stops a cache at the edge from trading on every call. */
    unsigned count; /* Of free. */
};

struct memory {
    bool pooled;
    spinlock shared_lock;
    struct block_cache shared[CLASS_HEAP];
    pthread_mutex_t depot_lock; /* Guards the rest. */
    struct free_block *depot[CLASS_HEAP];
    struct free_block *allocations;
    uint32_t cell_count;
    _Alignas(CACHE_LINE) _Atomic(saker_actor *) chunks[MAX_CHUNKS];
};

void saker__memory_init(struct memory *memory, bool pooled);
void saker__memory_destroy(struct memory *memory);

/* cache is the calling worker's for that class, or NULL. */
void *saker__take_slow(struct memory *memory, struct block_cache *cache, enum size_class class);
void saker__give_slow(struct memory *memory, struct block_cache *cache, enum size_class class, void *pointer);

HOT_INLINE enum size_class class_of(const struct memory *memory, size_t size)
{
    if (unlikely(!memory->pooled)) return CLASS_HEAP;
    if (size <= 48) return CLASS_48;
    if (size <= 64) return CLASS_64;
    if (size <= 128) return CLASS_128;
    if (size <= 256) return CLASS_256;
    return size <= 512 ? CLASS_512 : CLASS_HEAP;
}

HOT_INLINE void *cache_pop(struct block_cache *cache)
{
    struct free_block *block = cache->free;
    cache->free = block->next;
    cache->count--;
    return block;
}

HOT_INLINE void cache_push(struct block_cache *cache, void *pointer)
{
    struct free_block *block = pointer;
    block->next = cache->free;
    cache->free = block;
    cache->count++;
}

#endif
