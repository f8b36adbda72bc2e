#include "base/tally.h"

#include "base/search.h"

static int64_t key_at(const void *pairs, size_t index)
{
    return deque_at(pairs, 2 * index)->number;
}

static size_t place_of(const struct tally *tally, int64_t key)
{
    return search_first(&tally->pairs, 0, tally_size(tally), key, key_at);
}

static bool is_at(const struct tally *tally, size_t place, int64_t key)
{
    return place < tally_size(tally) && key_at(&tally->pairs, place) == key;
}

int64_t tally_get(const struct tally *tally, int64_t key)
{
    size_t place = place_of(tally, key);
    return is_at(tally, place, key) ? deque_at(&tally->pairs, 2 * place + 1)->number : 0;
}

bool tally_add(struct tally *tally, int64_t key, int64_t count)
{
    struct deque *pairs = &tally->pairs;
    size_t place = place_of(tally, key);
    if (!is_at(tally, place, key))
        return count <= 0 || (deque_insert(pairs, 2 * place, (union item){.number = count}) &&
                              deque_insert(pairs, 2 * place, (union item){.number = key}));
    if ((deque_at(pairs, 2 * place + 1)->number += count) <= 0) deque_remove(pairs, 2 * place, 2);
    return true;
}
