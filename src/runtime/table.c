#include "table.h"

#include <stdlib.h>

enum { LOAD = 4 }; /* The mean chain length at which a table grows, by the same factor. */

static struct table_entry **bucket_of(struct entry_table *table, uint64_t key)
{
    return table->mask == 0 ? &table->only : &table->buckets[mix64(key) & table->mask];
}

static void insert(struct table_entry *entry, void *arg)
{
    struct entry_table *table = arg;
    struct table_entry **bucket = bucket_of(table, entry->key);
    entry->next = *bucket;
    *bucket = entry;
    table->count++;
}

static void grow(struct entry_table *table)
{
    size_t size = ((size_t)table->mask + 1) * LOAD;
    struct entry_table bigger = {.buckets = calloc(size, sizeof(struct table_entry *)),
                                 .mask = (uint32_t)size - 1};
    if (bigger.buckets == NULL) return;
    saker__table_drain(table, insert, &bigger);
    *table = bigger;
}

void saker__table_add(struct entry_table *table, struct table_entry *entry)
{
    if (table->count / LOAD > table->mask) grow(table);
    insert(entry, table);
}

void saker__table_remove(struct entry_table *table, struct table_entry *entry)
{
    struct table_entry **link = bucket_of(table, entry->key);
    while (*link != entry) link = &(*link)->next;
    *link = entry->next;
    if (--table->count == 0 && table->mask != 0) {
        free(table->buckets);
        *table = (struct entry_table){0};
    }
}

static struct table_entry *search(struct table_entry *entry, uint64_t key)
{
    while (entry != NULL && entry->key != key) entry = entry->next;
    return entry;
}

struct table_entry *saker__table_find(struct entry_table *table, uint64_t key)
{
    return search(*bucket_of(table, key), key);
}

struct table_entry *saker__table_find_next(struct table_entry *entry)
{
    return search(entry->next, entry->key);
}

void saker__table_drain(struct entry_table *table, void (*visit)(struct table_entry *entry, void *arg),
                        void *arg)
{
    struct entry_table old = *table;
    *table = (struct entry_table){0};
    for (size_t i = 0; i <= old.mask; i++) {
        struct table_entry *entry = old.mask == 0 ? old.only : old.buckets[i];
        while (entry != NULL) {
            struct table_entry *next = entry->next;
            visit(entry, arg);
            entry = next;
        }
    }
    if (old.mask != 0) free(old.buckets);
}
