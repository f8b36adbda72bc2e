/* prewrite.c: when to fill a spare with zeros, so that commits go over written blocks, and how fast. The log
 * never waits for this: if it catches up, it goes on in new blocks. */
#include "journal/internal.h"

enum {
    SMALLEST_CHUNK = 64 << 10,
    LARGEST_CHUNK = 2 << 20,
    MARGIN = 2, /* Zeros are written this many times as fast as they must be. */
    SPARES_PREWRITTEN = 2,
};

enum blocks blocks_at_tail(const struct journal *journal)
{
    const struct segment *active = journal->active;
    if (offset_of(journal_tail(journal)) < active->prewritten) return BLOCKS_WRITTEN;
    return active->is_new ? BLOCKS_NEW : BLOCKS_UNKNOWN;
}

/* The room that the log has before it comes to the spare. */
static int64_t room_before(const struct journal *journal, const struct segment *spare)
{
    return room_in_active(journal) +
           (spare->number - journal->active->number - 1) * journal->options.segment_size;
}

/* A chunk takes about as long as a commit, in which time the log grows by what is in flight. Commits queue
 * behind it in the device, so it is no larger than it must be. */
int64_t prewrite_chunk(const struct journal *journal, const struct segment *spare, int64_t done)
{
    int64_t chunk =
        MARGIN * journal->speed.recent_bytes * (spare->size - done) / MAX(room_before(journal, spare), 1);
    return MIN(MAX(chunk, SMALLEST_CHUNK), LARGEST_CHUNK) / DISK_BLOCK * DISK_BLOCK;
}

/* A quiet server starts late, and so seldom has to: by then a retired segment may have taken the spare's
 * place. */
struct segment *segment_to_prewrite(const struct journal *journal)
{
    if (!journal->options.sync_always || journal->disk->is_remote || !is_worth_prewriting(&journal->speed))
        return NULL;
    int64_t size = journal->options.segment_size;
    int64_t needed = size / 8 + MARGIN * (size / SMALLEST_CHUNK) * journal->speed.recent_bytes;
    for (size_t i = 0; i < MIN(journal->spares, SPARES_PREWRITTEN); i++) {
        struct segment *spare = segment_at(journal, journal->segments.size - journal->spares + i);
        int64_t room = room_before(journal, spare);
        if (!spare->prewritten && room > size / 16 && room < needed) return spare;
    }
    return NULL;
}
