#include "wheel.h"

void saker__wheel_init(struct wheel *wheel, uint64_t now_ms)
{
    wheel->now_ms = now_ms;
    STORE_RELAXED(wheel->next_ms, NEVER);
    for (unsigned slot = 0; slot < WHEEL_LEVELS * WHEEL_SLOTS; slot++) TAILQ_INIT(&wheel->slots[slot]);
}

static void place(struct wheel *wheel, struct alarm *alarm)
{
    uint64_t due = larger(alarm->due_ms, wheel->now_ms);
    unsigned level = (63 - (unsigned)__builtin_clzll((due ^ wheel->now_ms) | 1)) / WHEEL_BITS;
    unsigned digit = (due >> (level * WHEEL_BITS)) % WHEEL_SLOTS;
    alarm->slot = (uint16_t)(level * WHEEL_SLOTS + digit);
    alarm->waiting = true;
    wheel->occupied[level] |= UINT64_C(1) << digit;
    TAILQ_INSERT_TAIL(&wheel->slots[alarm->slot], alarm, link);
}

static void unplace(struct wheel *wheel, struct alarm *alarm)
{
    struct alarm_list *list = &wheel->slots[alarm->slot];
    TAILQ_REMOVE(list, alarm, link);
    alarm->waiting = false;
    if (TAILQ_EMPTY(list)) {
        wheel->occupied[alarm->slot / WHEEL_SLOTS] &= ~(UINT64_C(1) << (alarm->slot % WHEEL_SLOTS));
    }
}

/* When the earliest occupied slot begins, or NEVER. */
static uint64_t first_slot(const struct wheel *wheel, unsigned *slot)
{
    for (unsigned level = 0; level < WHEEL_LEVELS; level++) {
        if (wheel->occupied[level] == 0) continue;
        unsigned digit = (unsigned)__builtin_ctzll(wheel->occupied[level]);
        unsigned shift = level * WHEEL_BITS;
        *slot = level * WHEEL_SLOTS + digit;
        return ((wheel->now_ms >> shift >> WHEEL_BITS << WHEEL_BITS) | digit) << shift;
    }
    return NEVER;
}

static void publish_and_unlock(struct wheel *wheel)
{
    unsigned slot = 0;
    uint64_t next_ms = first_slot(wheel, &slot);
    /* Sequentially consistent, to pair with a worker that announces sleep and then reads this. */
    if (next_ms != LOAD_RELAXED(wheel->next_ms)) atomic_store(&wheel->next_ms, next_ms);
    spin_unlock(&wheel->lock);
}

void saker__wheel_add(struct wheel *wheel, struct alarm *alarm)
{
    spin_lock(&wheel->lock);
    place(wheel, alarm);
    publish_and_unlock(wheel);
}

bool saker__wheel_remove(struct wheel *wheel, struct alarm *alarm)
{
    spin_lock(&wheel->lock);
    bool waiting = alarm->waiting;
    if (waiting) unplace(wheel, alarm);
    publish_and_unlock(wheel);
    return waiting;
}

void saker__wheel_advance(struct wheel *wheel, saker_runtime *rt, uint64_t now_ms)
{
    struct alarm_list due = TAILQ_HEAD_INITIALIZER(due);
    struct alarm *alarm = NULL;
    unsigned slot = 0;
    uint64_t start_ms = 0;

    spin_lock(&wheel->lock);
    while ((start_ms = first_slot(wheel, &slot)) <= now_ms) {
        wheel->now_ms = start_ms;
        while ((alarm = TAILQ_FIRST(&wheel->slots[slot])) != NULL) {
            unplace(wheel, alarm);
            if (alarm->due_ms > start_ms) {
                place(wheel, alarm);
            } else {
                TAILQ_INSERT_TAIL(&due, alarm, link);
            }
        }
    }
    wheel->now_ms = larger(wheel->now_ms, now_ms);
    publish_and_unlock(wheel);

    for (struct alarm *next = TAILQ_FIRST(&due); (alarm = next) != NULL;) {
        next = TAILQ_NEXT(alarm, link);
        alarm->fire(rt, alarm);
    }
}
