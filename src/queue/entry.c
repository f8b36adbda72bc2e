#include "queue/entry.h"

#include "base/hash.h"
#include "queue/op.h"

/* The fields that a packed entry holds only when they are not zero, in their stored order. */
enum optional {
    HAS_STATE = 1 << 0,
    HAS_DELIVERIES = 1 << 1,
    HAS_ENVELOPE = 1 << 2,
    HAS_UNTIL = 1 << 3,
    HAS_EXPIRY = 1 << 4,
    HAS_GROUP = 1 << 5,
    HAS_FIRST_DELIVERY = 1 << 6,
    HAS_ORIGIN = 1 << 7,
    HAS_SOURCE = 1 << 8,
    HAS_PRIORITY = 1 << 9,
    HAS_READY_AT = 1 << 10, /* In place of a history that holds nothing else. */
    HAS_HISTORY = 1 << 11,
    FIRST_UNKNOWN = 1 << 12,
};

uint32_t body_checksum(struct slice body)
{
    return (uint32_t)hash_bytes(body, 0);
}

uint32_t payload_checksum(uint32_t of_body, struct slice envelope)
{
    return envelope.size ? (uint32_t)hash_bytes(envelope, of_body) : of_body;
}

/* A delayed entry will be ready at its deadline, which need not be stored twice. */
static unsigned history_optional(const struct entry *entry)
{
    if (history_has_events(&entry->history)) return HAS_HISTORY;
    return entry->history.ready_at && entry->state != ENTRY_DELAYED ? HAS_READY_AT : 0;
}

unsigned entry_optionals(const struct entry *entry)
{
    if (entry_is_plain(entry) && !entry->history.ready_at) return 0;
    return history_optional(entry) | (entry->state ? HAS_STATE : 0) |
           (entry->deliveries ? HAS_DELIVERIES : 0) | (entry->envelope_size ? HAS_ENVELOPE : 0) |
           (entry->until ? HAS_UNTIL : 0) | (entry->expires_at ? HAS_EXPIRY : 0) |
           (entry->group ? HAS_GROUP : 0) | (entry->delivery_stamp ? HAS_FIRST_DELIVERY : 0) |
           (entry->origin ? HAS_ORIGIN : 0) | (entry->source ? HAS_SOURCE : 0) |
           (entry->priority ? HAS_PRIORITY : 0);
}

char *entry_pack_optionals(char *at, const struct entry *entry, unsigned has)
{
    if (has & HAS_STATE) at = wire_put(at, entry->state);
    if (has & HAS_DELIVERIES) at = wire_put(at, entry->deliveries);
    if (has & HAS_ENVELOPE) at = wire_put(at, entry->envelope_size);
    if (has & HAS_UNTIL) at = put_difference(at, entry->until, entry->put_at);
    if (has & HAS_EXPIRY) at = put_difference(at, entry->expires_at, entry->put_at);
    if (has & HAS_GROUP) at = wire_put_64(at, entry->group);
    if (has & HAS_FIRST_DELIVERY) at = put_difference(at, entry->delivery_stamp, entry->put_at);
    if (has & HAS_ORIGIN) at = put_difference(at, entry->origin, entry->id);
    if (has & HAS_SOURCE) at = wire_put_64(at, entry->source);
    if (has & HAS_PRIORITY) at = put_difference(at, entry->priority, 0);
    if (has & HAS_READY_AT) at = put_difference(at, entry->history.ready_at, entry->put_at);
    if (has & HAS_HISTORY) at = history_pack(at, &entry->history, entry->put_at);
    return at;
}

HOT void entry_unpack(struct wire *restrict in, struct entry *restrict entry,
                      struct entry_base *restrict base)
{
    uint64_t has = wire_get(in);
    *entry = blank_entry;
    entry->id = base->id = get_difference(in, base->id);
    entry->put_at = base->put_at = get_difference(in, base->put_at);
    entry->location = base->location = (uint64_t)get_difference(in, (int64_t)base->location);
    entry->size = (uint32_t)wire_get(in);
    entry->checksum = wire_get_32(in);
    if (!has) return;
    uint64_t state = has & HAS_STATE ? wire_get(in) : ENTRY_READY;
    in->failed |= state >= ENTRY_GONE || has >= FIRST_UNKNOWN;
    entry->state = in->failed ? ENTRY_READY : (enum entry_state)state;
    if (has & HAS_DELIVERIES) entry->deliveries = (uint32_t)wire_get(in);
    if (has & HAS_ENVELOPE) entry->envelope_size = (uint32_t)wire_get(in);
    if (has & HAS_UNTIL) entry->until = get_difference(in, entry->put_at);
    if (has & HAS_EXPIRY) entry->expires_at = get_difference(in, entry->put_at);
    if (has & HAS_GROUP) entry->group = wire_get_64(in);
    if (has & HAS_FIRST_DELIVERY) entry->delivery_stamp = get_difference(in, entry->put_at);
    if (has & HAS_ORIGIN) entry->origin = get_difference(in, entry->id);
    if (has & HAS_SOURCE) entry->source = wire_get_64(in);
    if (has & HAS_PRIORITY) entry->priority = wire_get_signed(in);
    if (entry->state == ENTRY_DELAYED) entry->history.ready_at = entry->until;
    if (has & HAS_READY_AT) entry->history.ready_at = get_difference(in, entry->put_at);
    if (has & HAS_HISTORY) entry->history = history_unpack(in, entry->put_at);
    in->failed |= entry->priority > PRIORITY_MAX || entry->priority < -PRIORITY_MAX;
}

void counts_merge(struct entry_counts *counts, const struct entry_counts *other, int64_t sign)
{
    for (size_t state = 0; state < ENTRY_GONE; state++) counts->count[state] += sign * other->count[state];
    counts->bytes += sign * other->bytes;
    counts->waiting_bytes += sign * other->waiting_bytes;
    counts->delayed_bytes += sign * other->delayed_bytes;
    counts->group_locks += sign * other->group_locks;
    counts->urgent += sign * other->urgent;
}

void entry_forget_connections(struct entry *entry)
{
    if (entry->state != ENTRY_OPEN && entry->state != ENTRY_HELD) return;
    entry->state = ENTRY_READY;
    entry->until = 0;
    entry->patched = true;
}
