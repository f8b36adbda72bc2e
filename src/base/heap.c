#include "base/heap.h"

#include <stdlib.h>

static void place(struct heap *heap, struct heap_slot item, uint32_t slot)
{
    heap->slots[slot] = item;
    item.node->slot = slot;
}

static bool is_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return a->rank == b->rank ? a->key < b->key : a->rank < b->rank;
}

static void sift(struct heap *heap, struct heap_slot item, uint32_t slot)
{
    for (; slot > 1 && is_before(&item, &heap->slots[slot / 2]); slot /= 2)
        place(heap, heap->slots[slot / 2], slot);
    for (uint32_t child; (child = slot * 2) <= heap->size; slot = child) {
        if (child < heap->size && is_before(&heap->slots[child + 1], &heap->slots[child])) child++;
        if (!is_before(&heap->slots[child], &item)) break;
        place(heap, heap->slots[child], slot);
    }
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
