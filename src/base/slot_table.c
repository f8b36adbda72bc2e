#include "base/slot_table.h"

#include <stdlib.h>

bool slot_table_grow(struct slot_table *table)
{
    if (table->size == table->capacity) {
        uint32_t capacity = MAX(2 * table->capacity, 16);
        struct slot_cell *cells = reallocarray(table->cells, capacity, sizeof *cells);
        if (!cells) return false;
        table->cells = cells;
        table->capacity = capacity;
    }
    uint32_t added = table->size++;
    table->cells[added] = (struct slot_cell){.first = NO_SLOT};
    if (added > table->mask) table->mask = 2 * table->mask + 1;

    struct slot_cell *split = &table->cells[added & table->mask >> 1];
    uint32_t slot = split->first;
    split->first = NO_SLOT;
    split->marks = 0;
    /* Buckets are split in order, so the chain of one that comes soon can be fetched now. */
    const struct slot_cell *soon = &table->cells[(added + 4) & table->mask >> 1];
    if (soon->first != NO_SLOT) __builtin_prefetch(&table->cells[soon->first]);
    for (uint32_t next; slot != NO_SLOT; slot = next) {
        next = table->cells[slot].next;
        slot_table_add(table, slot, table->cells[slot].hash);
    }
    return true;
}

void slot_table_add(struct slot_table *table, uint32_t slot, uint32_t hash)
{
    struct slot_cell *bucket = slot_table_bucket(table, hash);
    table->cells[slot].hash = hash;
    table->cells[slot].next = bucket->first;
    bucket->first = slot;
    bucket->marks |= slot_table_mark(hash);
}

void slot_table_remove(struct slot_table *table, uint32_t slot)
{
    struct slot_cell *bucket = slot_table_bucket(table, table->cells[slot].hash);
    uint32_t *link = &bucket->first;
    while (*link != slot) link = &table->cells[*link].next;
    *link = table->cells[slot].next;
    if (bucket->first == NO_SLOT) bucket->marks = 0;
}

void slot_table_free(struct slot_table *table)
{
    free(table->cells);
    *table = (struct slot_table){0};
}
