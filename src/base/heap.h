/* heap.h: an intrusive min-heap. A zeroed heap is empty, and a zeroed node is in no heap. */
#ifndef BASE_HEAP_H
#define BASE_HEAP_H

#include <stdbool.h>

#include "base/util.h"

/* Nodes are in order of rank, and then of key. Most heaps leave every rank at 0. */
struct heap_node {
    int64_t key;
    int64_t rank : 34;
    uint64_t slot : 30; /* Counts from 1. */
};

struct heap {
    /* A slot repeats its node's order, as each look at a node would be a cache miss in a large heap. */
    struct heap_slot {
        int64_t rank, key;
        struct heap_node *node;
    } * slots;
    uint32_t size, capacity;
};

static inline struct heap_node *heap_top(const struct heap *heap)
{
    return heap->size ? heap->slots[1].node : NULL;
}

static inline int64_t heap_least(const struct heap *heap)
{
    return heap->size ? heap->slots[1].key : INT64_MAX;
}

/* Adds the node, or moves it if it is in the heap already. Only adding can fail. */
MUST_CHECK bool heap_set(struct heap *heap, struct heap_node *node, int64_t key);

MUST_CHECK static inline bool heap_set_ranked(struct heap *heap, struct heap_node *node, int64_t rank,
                                              int64_t key)
{
    node->rank = rank;
    return heap_set(heap, node, key);
}

/* Harmless on a node that is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);
void heap_free(struct heap *heap);

#endif
