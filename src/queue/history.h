/* history.h: what has befallen a message since its put, as far as its index entry keeps that.
 *
 * A failure that has no words of its own is a *setback*, and is kept here, as a timer must be able to note
 * one without reading the message. A reason that a client gives goes in the envelope: see failures.h. */
#ifndef QUEUE_HISTORY_H
#define QUEUE_HISTORY_H

#include "base/wire.h"

enum { FAILURES_KEPT = 3 };

/* The numbers are stored. */
enum setback { SETBACK_NONE, SETBACK_LAPSE, SETBACK_DISCONNECT, SETBACK_RELEASE };
enum { SETBACK_KINDS = 4 };

/* Each stops at 255. A death is a move to a dead-letter queue. A revival is a redrive or an OP_MAKE_READY. */
struct history_counts {
    uint8_t lapses, releases, deaths, revivals;
};

/* All zeros until `ready_at` is set. */
struct history {
    int64_t ready_at; /* When it last became ready, or will. */
    /* The newest first: how long before `ready_at`, times SETBACK_KINDS, plus the kind. One that is too old
     * for that, at over 12 days, is forgotten. */
    uint32_t setbacks[FAILURES_KEPT];
    struct history_counts counts;
};

/* What history_unpack accepts as `ready_at`. A deadline becomes that when it passes, so it must suit too. */
static inline bool history_can_hold(int64_t time)
{
    return time >= 0 && time <= INT64_MAX / 2;
}

static inline void history_count(uint8_t *count)
{
    *count += *count < UINT8_MAX;
}

static inline enum setback history_setback(const struct history *history, size_t index)
{
    return (enum setback)(history->setbacks[index] % SETBACK_KINDS);
}

static inline int64_t history_setback_at(const struct history *history, size_t index)
{
    return history->ready_at - history->setbacks[index] / SETBACK_KINDS;
}

/* Whether it holds more than `ready_at`. */
static inline bool history_has_events(const struct history *history)
{
    const struct history_counts *counts = &history->counts;
    return history->setbacks[0] | counts->lapses | counts->releases | counts->deaths | counts->revivals;
}

void history_set_ready_at(struct history *history, int64_t time);
/* Also sets `ready_at` to that time. */
void history_add_setback(struct history *history, enum setback setback, int64_t time);

enum { HISTORY_PACKED_MAX = 5 * WIRE_NUMBER_MAX };

/* `ready_at` is stored as a difference from `base`. */
char *history_pack(char *at, const struct history *history, int64_t base);
struct history history_unpack(struct wire *in, int64_t base);

#endif
