#include "cell.h"

#include <stdlib.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define UNDER_ASAN 1
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(UNDER_ASAN)
#define UNDER_ASAN 1
#endif
#ifndef UNDER_ASAN
#define UNDER_ASAN 0
#endif

static const size_t block_sizes[CLASS_HEAP] = {
    [CLASS_48] = 48,   [CLASS_64] = 64,   [CLASS_128] = 128,
    [CLASS_256] = 256, [CLASS_512] = 512, [CLASS_CELL] = sizeof(saker_actor),
};

void saker__memory_init(struct memory *memory, bool pooled)
{
    memory->pooled = pooled && !UNDER_ASAN;
    pthread_mutex_init(&memory->depot_lock, NULL);
}

void saker__memory_destroy(struct memory *memory)
{
    while (memory->allocations != NULL) {
        struct free_block *allocation = memory->allocations;
        memory->allocations = allocation->next;
        free(allocation);
    }
    pthread_mutex_destroy(&memory->depot_lock);
}

/* Zeroed memory that starts on a cache line, and lasts as long as the runtime. */
static void *allocate(struct memory *memory, size_t size)
{
    struct free_block *allocation = calloc(1, size + sizeof *allocation + CACHE_LINE);
    if (allocation == NULL) return NULL;
    allocation->next = memory->allocations;
    memory->allocations = allocation;
    return align_to_cache_line(allocation + 1);
}

static void *carve_cells(struct memory *memory)
{
    uint32_t first = memory->cell_count;
    if (first / CELLS_PER_CHUNK == MAX_CHUNKS) return NULL;
    saker_actor *chunk = LOAD_RELAXED(memory->chunks[first / CELLS_PER_CHUNK]);
    if (chunk == NULL) {
        chunk = allocate(memory, CELLS_PER_CHUNK * sizeof *chunk);
        if (chunk == NULL) return NULL;
        atomic_store_explicit(&memory->chunks[first / CELLS_PER_CHUNK], chunk, memory_order_release);
    }
    saker_actor *cells = &chunk[first % CELLS_PER_CHUNK];
    for (uint32_t i = 0; i < BLOCKS_PER_BATCH; i++) cells[i].index = first + i;
    memory->cell_count += BLOCKS_PER_BATCH;
    return cells;
}

static struct free_block *carve_batch(struct memory *memory, enum size_class class)
{
    size_t size = block_sizes[class];
    char *bytes = class == CLASS_CELL ? carve_cells(memory) : allocate(memory, BLOCKS_PER_BATCH * size);
    if (bytes == NULL) return NULL;
    struct free_block *first = NULL;
    for (size_t i = BLOCKS_PER_BATCH; i-- > 0;) {
        struct free_block *block = (void *)(bytes + i * size);
        block->next = first;
        first = block;
    }
    return first;
}

static void *take(struct memory *memory, struct block_cache *cache, enum size_class class)
{
    if (cache->free != NULL) return cache_pop(cache);
    struct free_block *batch = cache->spare;
    cache->spare = NULL;
    if (batch == NULL) {
        pthread_mutex_lock(&memory->depot_lock);
        batch = memory->depot[class];
        if (batch != NULL) {
            memory->depot[class] = batch->next_batch;
        } else {
            batch = carve_batch(memory, class);
        }
        pthread_mutex_unlock(&memory->depot_lock);
        if (batch == NULL) return NULL;
    }
    cache->free = batch;
    cache->count = BLOCKS_PER_BATCH;
    return cache_pop(cache);
}

static void give(struct memory *memory, struct block_cache *cache, enum size_class class, void *pointer)
{
    if (cache->count == BLOCKS_PER_BATCH) {
        if (cache->spare != NULL) {
            pthread_mutex_lock(&memory->depot_lock);
            cache->spare->next_batch = memory->depot[class];
            memory->depot[class] = cache->spare;
            pthread_mutex_unlock(&memory->depot_lock);
        }
        *cache = (struct block_cache){.spare = cache->free};
    }
    cache_push(cache, pointer);
}

void *saker__take_slow(struct memory *memory, struct block_cache *cache, enum size_class class)
{
    if (cache != NULL) return take(memory, cache, class);
    spin_lock(&memory->shared_lock);
    void *block = take(memory, &memory->shared[class], class);
    spin_unlock(&memory->shared_lock);
    return block;
}

void saker__give_slow(struct memory *memory, struct block_cache *cache, enum size_class class, void *pointer)
{
    if (cache != NULL) {
        give(memory, cache, class, pointer);
        return;
    }
    spin_lock(&memory->shared_lock);
    give(memory, &memory->shared[class], class, pointer);
    spin_unlock(&memory->shared_lock);
}
