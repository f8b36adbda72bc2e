/* cache.h: payloads that will soon be wanted, in one ring of fixed size. The newest overwrite the oldest,
 * so nothing is ever freed and nothing fragments. An entry keeps a ticket, which finds its payload until that
 * has been overwritten.
 *
 * A read may bring more than the ring can hold. So the storage also lends the read's own buffer to the cache,
 * for just as long as it takes to run the requests that waited for it. */
#ifndef QUEUE_CACHE_H
#define QUEUE_CACHE_H

#include "base/slice.h"

/* In place of a ticket. */
enum { TICKET_NONE, TICKET_DAMAGED };

struct cache {
    char *ring;
    size_t size;
    uint64_t lap; /* The ticket of the ring's first byte on this pass. */
    uint64_t
        next; /* Tickets rise for ever, and start above the size so that small numbers are never valid. */
    struct slice loan;
    uint64_t loan_ticket;  /* Of its first byte. These rise too, far above the ring's. */
    uint64_t next_at_loan; /* `next`, as the loan began. */
};

static inline void cache_init(struct cache *cache, char *ring, size_t size)
{
    *cache = (struct cache){
        .ring = ring, .size = size, .lap = 2 * size, .next = 2 * size, .loan_ticket = UINT64_C(1) << 63};
}

/* Ends the last loan, and begins another unless `bytes.data` is NULL. */
static inline void cache_set_loan(struct cache *cache, struct slice bytes)
{
    cache->loan_ticket += cache->loan.size;
    cache->loan = bytes;
    cache->next_at_loan = cache->next;
}

static inline uint64_t cache_loan_ticket(const struct cache *cache, const char *payload)
{
    return cache->loan_ticket + (uint64_t)(payload - cache->loan.data);
}

/* One payload may not push out most of the others. */
static inline bool cache_admits(const struct cache *cache, size_t size)
{
    return size <= cache->size / 4;
}

/* Returns the ticket, or 0 for a payload that is not admitted. */
static inline uint64_t cache_add(struct cache *cache, struct slice first, struct slice second)
{
    size_t size = first.size + second.size;
    if (!cache_admits(cache, size)) return 0;
    if (cache->next + size > cache->lap + cache->size) cache->next = cache->lap += cache->size;
    uint64_t ticket = cache->next;
    char *at = cache->ring + (ticket - cache->lap);
    if (first.size) memcpy(at, first.data, first.size);
    if (second.size) memcpy(at + first.size, second.data, second.size);
    cache->next += size;
    return ticket;
}

/* NULL once it has been overwritten. */
static inline const char *cache_find(const struct cache *cache, uint64_t ticket)
{
    if (cache->next - ticket > cache->size)
        return ticket - cache->loan_ticket < cache->loan.size
                   ? cache->loan.data + (ticket - cache->loan_ticket)
                   : NULL;
    return cache->ring + (ticket >= cache->lap ? ticket - cache->lap : ticket + cache->size - cache->lap);
}

#endif
