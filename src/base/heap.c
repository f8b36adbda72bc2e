#include "base/heap.h"

#include <stdlib.h>

/* Each level that a node passes costs a write to another node, so the tree is wide. */
enum { CHILDREN = 4 };

static uint32_t parent_of(uint32_t slot)
{
    return (slot - 2) / CHILDREN + 1;
}

static void place(struct heap *heap, struct heap_slot item, uint32_t slot)
{
    heap->slots[slot] = item;
    item.node->slot = slot;
}

static bool is_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return a->rank == b->rank ? a->key < b->key : a->rank < b->rank;
}

/* 0 if it has none. */
static uint32_t least_child(const struct heap *heap, uint32_t slot)
{
    uint32_t first = (slot - 1) * CHILDREN + 2, least = first;
    if (first > heap->size) return 0;
    for (uint32_t child = first + 1; child < first + CHILDREN && child <= heap->size; child++)
        if (is_before(&heap->slots[child], &heap->slots[least])) least = child;
    return least;
}

static void sift(struct heap *heap, struct heap_slot item, uint32_t slot)
{
    for (; slot > 1 && is_before(&item, &heap->slots[parent_of(slot)]); slot = parent_of(slot))
        place(heap, heap->slots[parent_of(slot)], slot);
    for (uint32_t child; (child = least_child(heap, slot)) && is_before(&heap->slots[child], &item);
         slot = child)
        place(heap, heap->slots[child], slot);
    place(heap, item, slot);
}

bool heap_set(struct heap *heap, struct heap_node *node, int64_t key)
{
    if (!node->slot && heap->size + 1 >= heap->capacity) {
        uint32_t capacity = MAX(heap->capacity * 2, 3);
        struct heap_slot *slots = reallocarray(heap->slots, capacity, sizeof *slots);
        if (!slots) return false;
        heap->slots = slots;
        heap->capacity = capacity;
    }
    node->key = key;
    sift(heap, (struct heap_slot){node->rank, key, node}, node->slot ? node->slot : ++heap->size);
    return true;
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (!node->slot) return;
    struct heap_slot last = heap->slots[heap->size--];
    if (last.node != node) sift(heap, last, node->slot);
    node->slot = 0;
}

void heap_free(struct heap *heap)
{
    free(heap->slots);
    *heap = (struct heap){0};
}
