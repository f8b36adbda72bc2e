/* locator.h: one number that finds a message without its queue's name, for clients that keep only a number.
 *
 * Its low bits are a tag made from the queue's name, so a search looks at one queue in 256. The rest is the
 * message's first id, folded so that the whole stays below 2^53, where JavaScript's numbers are exact. Ids
 * skip ahead with the clock at each start, and so the folded id wraps every 99 days. Should two messages then
 * share a locator, it finds the newer. None of this may change, since clients store locators. */
#ifndef QUEUE_LOCATOR_H
#define QUEUE_LOCATOR_H

#include "base/hash.h"

enum { LOCATOR_BITS = 53, LOCATOR_TAG_BITS = 8, LOCATOR_TAGS = 1 << LOCATOR_TAG_BITS };
/* The ids fall into laps of this length. Each lap is turned a little further than the last, because the
 * partitions of an engine count side by side in different laps. */
#define LOCATOR_LAP (UINT64_C(1) << (LOCATOR_BITS - LOCATOR_TAG_BITS))
#define LOCATOR_TURN (LOCATOR_LAP / LOCATOR_TAGS)

static inline uint8_t locator_tag(struct slice queue)
{
    return (uint8_t)hash_bytes(queue, 0);
}

/* An id and its negative are never both given out. */
static inline uint64_t locator_of(int64_t first_id, uint8_t tag)
{
    uint64_t id = first_id < 0 ? -(uint64_t)first_id : (uint64_t)first_id;
    return (id + id / LOCATOR_LAP * LOCATOR_TURN) % LOCATOR_LAP << LOCATOR_TAG_BITS | tag;
}

/* The positive id in that lap which has this locator. */
static inline int64_t locator_id(uint64_t locator, uint64_t lap)
{
    return (int64_t)(lap * LOCATOR_LAP + ((locator >> LOCATOR_TAG_BITS) - lap * LOCATOR_TURN) % LOCATOR_LAP);
}

#endif
