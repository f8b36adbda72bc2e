/* dice.h: seeded random numbers, so that a failure can be replayed. */
#ifndef SUPPORT_DICE_H
#define SUPPORT_DICE_H

#include "base/hash.h"

struct dice {
    uint64_t seed, throws;
};

/* From 0 to sides - 1. */
static inline uint32_t dice_roll(struct dice *dice, uint32_t sides)
{
    dice->throws++;
    return (
        uint32_t)(hash_bytes((struct slice){(const char *)&dice->throws, sizeof dice->throws}, dice->seed) %
                  sides);
}

static inline bool dice_one_in(struct dice *dice, uint32_t chances)
{
    return dice_roll(dice, chances) == 0;
}

/* As that, for a fault that 0 turns off. */
static inline bool dice_strikes(struct dice *dice, uint32_t chances)
{
    return chances && dice_one_in(dice, chances);
}

#endif
