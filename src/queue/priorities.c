#include "queue/priorities.h"

#include "base/search.h"

static int64_t priority_at(const void *pairs, size_t index)
{
    return deque_at(pairs, 2 * index)->number;
}

static size_t place_of(const struct priorities *priorities, int64_t priority)
{
    return search_first(&priorities->pairs, 0, priorities_in_use(priorities), priority, priority_at);
}

static bool is_at(const struct priorities *priorities, size_t place, int64_t priority)
{
    return place < priorities_in_use(priorities) && priority_at(&priorities->pairs, place) == priority;
}

bool priority_is_in_use(const struct priorities *priorities, int64_t priority)
{
    return is_at(priorities, place_of(priorities, priority), priority);
}

bool priorities_count(struct priorities *priorities, int64_t priority, int64_t count)
{
    struct deque *pairs = &priorities->pairs;
    size_t place = place_of(priorities, priority);
    if (!is_at(priorities, place, priority))
        return count <= 0 || (deque_insert(pairs, 2 * place, (union item){.number = count}) &&
                              deque_insert(pairs, 2 * place, (union item){.number = priority}));
    if ((deque_at(pairs, 2 * place + 1)->number += count) <= 0) deque_remove(pairs, 2 * place, 2);
    return true;
}

void priorities_count_messages(struct priorities *priorities, int64_t count)
{
    if ((priorities->messages += count) == 0) deque_free(&priorities->pairs);
}
