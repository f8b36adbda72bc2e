/* wheel.h: a hierarchical timer wheel with ticks of 1 ms. An alarm is one entry in it. Each worker advances
 * its own wheel; any thread may add or remove alarms.
 *
 * A level has 64 slots, each as wide as the whole level below. An alarm sits at the level of the highest
 * base-64 digit in which its due time differs from the wheel's time, and cascades down as it comes due.
 * Adding, removing and finding the next due slot take constant time, so an idle wheel needs no periodic
 * tick. */
#ifndef SAKER_RUNTIME_WHEEL_H
#define SAKER_RUNTIME_WHEEL_H

#include "common.h"

#include <sys/queue.h>

enum { WHEEL_BITS = 6, WHEEL_SLOTS = 1 << WHEEL_BITS, WHEEL_LEVELS = 8 };

#define WHEEL_LAST_MS ((UINT64_C(1) << (WHEEL_BITS * WHEEL_LEVELS)) - 1)

struct alarm {
    TAILQ_ENTRY(alarm) link;
    void (*fire)(saker_runtime *rt, struct alarm *alarm); /* Called with no lock held. */
    uint64_t due_ms;                                      /* At most WHEEL_LAST_MS. */
    uint16_t slot;                                        /* Guarded by the wheel, as is waiting. */
    bool waiting;
    uint8_t worker; /* Whose wheel it was last put on. */
};

TAILQ_HEAD(alarm_list, alarm);

struct wheel {
    spinlock lock;
    uint64_t now_ms;
    _Atomic uint64_t next_ms; /* No alarm is due before this. NEVER when empty. */
    uint64_t occupied[WHEEL_LEVELS];
    struct alarm_list slots[WHEEL_LEVELS * WHEEL_SLOTS];
};

void saker__wheel_init(struct wheel *wheel, uint64_t now_ms);
void saker__wheel_add(struct wheel *wheel, struct alarm *alarm);

/* False if the alarm has fired, or is about to. */
bool saker__wheel_remove(struct wheel *wheel, struct alarm *alarm);

/* Fires every alarm that is due by now_ms, the earliest first. */
void saker__wheel_advance(struct wheel *wheel, saker_runtime *rt, uint64_t now_ms);

#endif
