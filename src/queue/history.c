#include "queue/history.h"

#include "queue/entry.h"

void history_set_ready_at(struct history *history, int64_t time)
{
    for (size_t i = 0; i < FAILURES_KEPT && history->setbacks[i]; i++) {
        int64_t before = MAX(time - history_setback_at(history, i), 0);
        bool fits = before <= UINT32_MAX / SETBACK_KINDS;
        history->setbacks[i] = fits ? (uint32_t)before * SETBACK_KINDS + history_setback(history, i) : 0;
    }
    history->ready_at = time;
}

void history_add_setback(struct history *history, enum setback setback, int64_t time)
{
    history_set_ready_at(history, time);
    memmove(history->setbacks + 1, history->setbacks, (FAILURES_KEPT - 1) * sizeof *history->setbacks);
    history->setbacks[0] = setback;
}

char *history_pack(char *at, const struct history *history, int64_t base)
{
    const struct history_counts *counts = &history->counts;
    at = put_difference(at, history->ready_at, base);
    at = wire_put(at, counts->lapses | counts->releases << 8 | counts->deaths << 16 |
                          (uint32_t)counts->revivals << 24);
    for (size_t i = 0; i < FAILURES_KEPT && (i == 0 || history->setbacks[i - 1]); i++)
        at = wire_put(at, history->setbacks[i]);
    return at;
}

struct history history_unpack(struct wire *in, int64_t base)
{
    struct history history = {.ready_at = get_difference(in, base)};
    in->failed |= !history_can_hold(history.ready_at);
    uint64_t counts = wire_get(in);
    history.counts = (struct history_counts){(uint8_t)counts, (uint8_t)(counts >> 8), (uint8_t)(counts >> 16),
                                             (uint8_t)(counts >> 24)};
    for (size_t i = 0; i < FAILURES_KEPT && (i == 0 || history.setbacks[i - 1]); i++)
        history.setbacks[i] = (uint32_t)wire_get(in);
    return history;
}
