/* seeds.h: lets the environment ask a random test for a longer run, or for the one seed that failed. */
#ifndef SUPPORT_SEEDS_H
#define SUPPORT_SEEDS_H

#include <stdlib.h>

#include "base/slice.h"

struct seeds {
    uint64_t first, end; /* `end` is not one of them. */
};

static inline int64_t number_from_environment(const char *variable, int64_t otherwise)
{
    int64_t number;
    return slice_to_int(slice_of(getenv(variable)), &number) ? number : otherwise;
}

/* As many as the variable says, from SAKER_FIRST_SEED on. */
static inline struct seeds seeds_from_environment(const char *count_variable, int64_t default_count)
{
    uint64_t first = (uint64_t)number_from_environment("SAKER_FIRST_SEED", 1);
    return (struct seeds){first, first + (uint64_t)number_from_environment(count_variable, default_count)};
}

#endif
