/* slot_table.h: a hash index of things that their owner keeps in numbered slots. All zeros is empty.
 *
 * It grows by linear hashing, splitting one bucket for each new slot, so nothing ever waits for a rehash. The
 * chains and the hashes are all in one small array, so neither a miss nor a split touches the things
 * themselves, which would each be a cache miss. */
#ifndef BASE_SLOT_TABLE_H
#define BASE_SLOT_TABLE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/util.h"

#define NO_SLOT UINT32_MAX

struct slot_table {
    /* There are as many buckets as slots, so each cell serves as one of both. */
    struct slot_cell {
        uint32_t first, marks; /* The bucket's. Each hash added sets a bit, so most misses stop here. */
        uint32_t next, hash;   /* The slot's. */
    } * cells;
    uint32_t size, capacity;
    uint32_t mask; /* The lowest run of 1 bits that covers every bucket's number. */
};

/* The highest bit of the mask is ignored until the bucket that it would name has been split off. */
static inline struct slot_cell *slot_table_bucket(const struct slot_table *table, uint32_t hash)
{
    uint32_t index = hash & table->mask;
    return &table->cells[index < table->size ? index : index & table->mask >> 1];
}

static inline uint32_t slot_table_mark(uint32_t hash)
{
    return UINT32_C(1) << (hash >> 27);
}

/* The start of a chain that holds every slot with this hash, among others. It ends in NO_SLOT. */
static inline uint32_t slot_table_first(const struct slot_table *table, uint32_t hash)
{
    if (!table->size) return NO_SLOT;
    const struct slot_cell *bucket = slot_table_bucket(table, hash);
    return bucket->marks & slot_table_mark(hash) ? bucket->first : NO_SLOT;
}

/* Makes room for one more slot. */
MUST_CHECK bool slot_table_grow(struct slot_table *table);
void slot_table_add(struct slot_table *table, uint32_t slot, uint32_t hash);
void slot_table_remove(struct slot_table *table, uint32_t slot);
void slot_table_free(struct slot_table *table);

#endif
