/* table.h: uthash, set to report a failed allocation rather than exit, and to hash with a seed that
 * clients cannot guess. After an add, table_added says whether it worked. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include "base/hash.h"

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, size, out) ((out) = table_hash((struct slice){(const char *)(key), (size)}))
#include <uthash.h>

#define table_added(item) ((item)->hh.tbl != NULL)

/* uthash lets a chain reach ten items, and in a large table each is a cache miss. Call this after an add to
 * keep one bucket for each item. */
static inline void table_spread(UT_hash_table *table)
{
    int out_of_memory = 0; /* It then stays as it is. */
    if (table->num_items > table->num_buckets) HASH_EXPAND_BUCKETS(hh, table, out_of_memory);
    (void)out_of_memory;
}

unsigned table_hash(struct slice key);

#endif
