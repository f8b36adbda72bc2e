/* entry.h: what a queue's index knows of one message, which is all that the rules need, and its packed form.
 * The message's payload (its body, then its envelope: see envelope.h) lies elsewhere. */
#ifndef QUEUE_ENTRY_H
#define QUEUE_ENTRY_H

#include "queue/history.h"

/* The numbers are stored. */
enum entry_state {
    ENTRY_READY,
    ENTRY_DELAYED,
    ENTRY_LEASED,
    ENTRY_OPEN, /* Leased to a connection. It is ready again after a restart. */
    ENTRY_HELD, /* Waiting in a sub-queue. Clients see it as ready, and so it is after a restart. */
    ENTRY_GONE, /* A hole in a page. */
};

#define STATE_BIT(state) (1U << (state))
enum {
    STATES_WAITING = STATE_BIT(ENTRY_READY) | STATE_BIT(ENTRY_HELD),
    STATES_OUT = STATE_BIT(ENTRY_LEASED) | STATE_BIT(ENTRY_OPEN),
    STATES_TIMED = STATES_OUT | STATE_BIT(ENTRY_DELAYED),
    STATES_ALL = STATES_WAITING | STATES_TIMED,
};

/* The lowest bit of a group's key. Without it the group is a tenant, which has no order or cap. */
enum { GROUP_IS_ORDERED = 1 };

static inline bool is_tenant_key(uint64_t group)
{
    return group && !(group & GROUP_IS_ORDERED);
}

struct entry {
    int64_t id;
    uint64_t location; /* Of the payload in the journal; 0 for a message kept in memory only. */
    union {
        uint64_t cached; /* With a location: the payload's ticket in the cache, or 0. */
        char *payload;   /* Without: owned. */
    };
    int64_t put_at;
    uint32_t size, envelope_size, checksum, deliveries;
    enum entry_state state;
    bool patched;         /* It differs from its page's stored form: see patch.h. */
    bool history_patched; /* Its history does too. */
    bool chosen;          /* See index_set_chosen. */

    /* Zero unless used. */
    int64_t until, expires_at, delivery_stamp, origin, priority;
    uint64_t group, source; /* Keys made from the group's and the source queue's names. */
    struct history history;
};

static inline bool entry_is_waiting(const struct entry *entry)
{
    return STATE_BIT(entry->state) & STATES_WAITING;
}

static inline bool entry_is_out(const struct entry *entry)
{
    return STATE_BIT(entry->state) & STATES_OUT;
}

static inline int64_t entry_ready_at(const struct entry *entry)
{
    return entry->history.ready_at ? entry->history.ready_at : entry->put_at;
}

static inline int64_t entry_first_id(const struct entry *entry)
{
    return entry->origin ? entry->origin : entry->id;
}

/* A delivery that was not counted leaves only its stamp. */
static inline bool entry_was_delivered(const struct entry *entry)
{
    return entry->deliveries || entry->delivery_stamp;
}

/* A delivery stamp's low bits are the time of the first delivery. A later lease puts the model's lease_mark
 * in the bits above. */
enum { STAMP_TIME_BITS = 44 };

static inline int64_t entry_first_delivered_at(const struct entry *entry)
{
    return entry->delivery_stamp & ((INT64_C(1) << STAMP_TIME_BITS) - 1);
}

static inline void entry_set_lease_mark(struct entry *entry, uint16_t mark)
{
    entry->delivery_stamp = entry_first_delivered_at(entry) | (int64_t)mark << STAMP_TIME_BITS;
}

/* Tells its latest lease from another with the same count of deliveries, as after a refunded try or in a copy
 * of the folder. A first lease is told by its time, which takes no more room. Never 0. */
static inline uint16_t entry_lease_mark(const struct entry *entry)
{
    int64_t mark = entry->delivery_stamp >> STAMP_TIME_BITS;
    return (uint16_t)(mark ? mark : 1 + entry->delivery_stamp % UINT16_MAX);
}

/* Copying this is quicker than clearing one. */
static const struct entry blank_entry;

static inline size_t entry_payload_size(const struct entry *entry)
{
    return (size_t)entry->size + entry->envelope_size;
}

/* A new field would otherwise be neither stored nor noticed by the fast paths. */
_Static_assert(sizeof(struct entry) == 136, "add the new field to entry_is_plain and to entry.c");

/* Ready, and with nothing that a rule would have to look at. */
static inline bool entry_is_plain(const struct entry *entry)
{
    return !((uint64_t)(entry->until | entry->expires_at | entry->delivery_stamp | entry->origin |
                        entry->priority) |
             entry->group | entry->source | entry->state | entry->deliveries | entry->envelope_size);
}

/* A run is neighbouring entries that are added or removed as one, which spreads the cost of the bookkeeping.
 * It is any one entry, or several with no group that differ only in id, put time, size and payload. */
enum { RUN_MAX = 64 }; /* For adding. */

static inline int64_t run_bytes(const struct entry *run, size_t count)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += run[i].size;
    return bytes;
}

/* Whether it counts towards its group's cap: it is out, or waits to be retried. */
static inline bool entry_locks_group(const struct entry *entry)
{
    return entry->group & GROUP_IS_ORDERED &&
           (entry_is_out(entry) || (entry->state == ENTRY_DELAYED && entry_was_delivered(entry)));
}

uint32_t body_checksum(struct slice body);
uint32_t payload_checksum(uint32_t of_body, struct slice envelope);

/* Packed entries are differences from the one before. Start from zeros. */
struct entry_base {
    int64_t id, put_at;
    uint64_t location;
};

enum { ENTRY_PACKED_MAX = 16 * WIRE_NUMBER_MAX + HISTORY_PACKED_MAX };

/* Differences wrap rather than overflow, so that no stored number can cause undefined behaviour. */
static inline char *put_difference(char *at, int64_t value, int64_t base)
{
    return wire_put(at, wire_zigzag((int64_t)((uint64_t)value - (uint64_t)base)));
}

static inline int64_t get_difference(struct wire *in, int64_t base)
{
    return (int64_t)((uint64_t)base + (uint64_t)wire_get_signed(in));
}

/* For entry_pack: which of the optional fields an entry has, and those fields. */
unsigned entry_optionals(const struct entry *entry);
char *entry_pack_optionals(char *at, const struct entry *entry, unsigned has);

/* `has` is entry_optionals, which is the same for a whole run. */
static ALWAYS_INLINE char *entry_pack(char *restrict at, const struct entry *entry, unsigned has,
                                      struct entry_base *base)
{
    at = wire_put(at, has);
    at = put_difference(at, entry->id, base->id);
    at = put_difference(at, entry->put_at, base->put_at);
    at = put_difference(at, (int64_t)entry->location, (int64_t)base->location);
    at = wire_put_32(wire_put(at, entry->size), entry->checksum);
    *base = (struct entry_base){entry->id, entry->put_at, entry->location};
    return has ? entry_pack_optionals(at, entry, has) : at;
}

void entry_unpack(struct wire *in, struct entry *entry, struct entry_base *base);

/* Messages counted by state. */
struct entry_counts {
    int64_t count[ENTRY_GONE];
    int64_t bytes, waiting_bytes, delayed_bytes;
    int64_t group_locks;
    int64_t urgent; /* Waiting, with a priority above 0. */
};

/* Adds `count` entries like this one, with bodies of `bytes` in all. Both are negative to take them away. */
static inline void counts_add(struct entry_counts *counts, const struct entry *entry, int64_t count,
                              int64_t bytes)
{
    counts->count[entry->state] += count;
    counts->bytes += bytes;
    if (entry_is_waiting(entry)) counts->waiting_bytes += bytes;
    if (entry->priority > 0 && entry_is_waiting(entry)) counts->urgent += count;
    if (entry->state == ENTRY_DELAYED) counts->delayed_bytes += bytes;
    if (entry_locks_group(entry)) counts->group_locks += count;
}

void counts_merge(struct entry_counts *counts, const struct entry_counts *other, int64_t sign);

static inline int64_t count_in(const struct entry_counts *counts, unsigned states)
{
    int64_t sum = 0;
#pragma GCC unroll 8 /* A constant set of states then leaves only the additions. */
    for (unsigned state = 0; state < ENTRY_GONE; state++)
        if (states & STATE_BIT(state)) sum += counts->count[state];
    return sum;
}

/* Makes an open or held entry ready, as a restart does. */
void entry_forget_connections(struct entry *entry);

#endif
