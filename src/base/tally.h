/* tally.h: counts by key, in a sorted array. A key whose count reaches 0 is dropped. All zeros is empty. */
#ifndef BASE_TALLY_H
#define BASE_TALLY_H

#include "base/deque.h"

struct tally {
    struct deque pairs; /* A key, then its count. */
};

static inline size_t tally_size(const struct tally *tally)
{
    return tally->pairs.size / 2;
}

int64_t tally_get(const struct tally *tally, int64_t key);
/* `count` may be negative. False when out of memory. */
MUST_CHECK bool tally_add(struct tally *tally, int64_t key, int64_t count);

static inline void tally_free(struct tally *tally)
{
    deque_free(&tally->pairs);
}

#endif
