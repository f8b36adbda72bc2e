#include "queue/patch.h"

/* Added to a state: the delivery fields follow, rather than being zero; the history follows, rather than
 * being as it was stored. */
enum { HAS_FIELDS = 1 << 3, HAS_HISTORY = 1 << 4 };
enum { CHANGE_MAX = 6 * WIRE_NUMBER_MAX + HISTORY_PACKED_MAX };

static bool has_history(const struct entry *entry)
{
    return entry->state != ENTRY_GONE && entry->history_patched;
}

static bool has_fields(const struct entry *entry)
{
    return entry->state != ENTRY_GONE && (entry->deliveries || entry->until || entry->delivery_stamp);
}

static bool have_same_change(const struct entry *a, const struct entry *b)
{
    return a->state == b->state && has_history(a) == has_history(b) &&
           (!has_history(a) || memcmp(&a->history, &b->history, sizeof a->history) == 0) &&
           (a->state == ENTRY_GONE || (a->deliveries == b->deliveries && a->until == b->until &&
                                       a->delivery_stamp == b->delivery_stamp));
}

/* Whether the stored page has this entry. It lacks older holes, and messages kept in memory only. */
static bool is_stored(const struct entry *entry)
{
    return entry->location && (entry->patched || entry->state != ENTRY_GONE);
}

/* The last of the neighbours that one change can cover. */
static const struct entry *end_of_change(const struct entry *first, const struct entry *end)
{
    const struct entry *last = first;
    for (const struct entry *entry = first + 1; entry < end; entry++) {
        if (!is_stored(entry)) continue;
        if (!entry->patched || !have_same_change(entry, first)) break;
        last = entry;
    }
    return last;
}

bool patch_write(const struct entry *entries, size_t count, size_t limit, char patch[PATCH_MAX], size_t *size)
{
    int64_t previous_id = 0;
    *size = 0;
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (!entry->patched || !entry->location) continue;
        char change[CHANGE_MAX], *at = put_difference(change, entry->id, previous_id);
        const struct entry *last = end_of_change(entry, entries + count);
        at = put_difference(at, last->id, entry->id);
        at = wire_put(at, entry->state | (has_fields(entry) ? HAS_FIELDS : 0) |
                              (has_history(entry) ? HAS_HISTORY : 0));
        if (has_fields(entry)) {
            at = put_difference(wire_put(at, entry->deliveries), entry->until, 0);
            at = put_difference(at, entry->delivery_stamp, 0);
        }
        if (has_history(entry)) at = history_pack(at, &entry->history, entry->until);
        size_t length = (size_t)(at - change);
        if (*size + length > limit) return false;
        memcpy(patch + *size, change, length);
        *size += length;
        previous_id = last->id;
        entry = last;
    }
    return true;
}

void patch_apply(struct slice patch, struct entry *entries, size_t count)
{
    struct wire in = {.rest = patch};
    struct entry *entry = entries, *end = entries + count;
    for (int64_t last_id = 0; in.rest.size && !in.failed;) {
        int64_t first_id = get_difference(&in, last_id);
        last_id = get_difference(&in, first_id);
        uint64_t kind = wire_get(&in);
        uint32_t deliveries = kind & HAS_FIELDS ? (uint32_t)wire_get(&in) : 0;
        int64_t until = kind & HAS_FIELDS ? wire_get_signed(&in) : 0;
        int64_t delivery_stamp = kind & HAS_FIELDS ? wire_get_signed(&in) : 0;
        struct history history = kind & HAS_HISTORY ? history_unpack(&in, until) : (struct history){0};
        for (; entry < end && entry->id <= last_id; entry++) {
            if (entry->id < first_id) continue;
            entry->state = (enum entry_state)MIN(kind % HAS_FIELDS, ENTRY_GONE);
            entry->deliveries = deliveries;
            entry->until = until;
            entry->delivery_stamp = delivery_stamp;
            entry->patched = true;
            if ((entry->history_patched = kind & HAS_HISTORY)) entry->history = history;
        }
    }
}
