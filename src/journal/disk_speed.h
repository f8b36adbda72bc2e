/* disk_speed.h: what the journal has measured of its disk, from its own writes, and what follows from that.
 *
 * A commit takes a *latency*, plus a time for each byte. The latency is about three times as long in new
 * blocks, where the file system must also log that they now hold data. Times are nanoseconds. All zeros knows
 * nothing. */
#ifndef JOURNAL_DISK_SPEED_H
#define JOURNAL_DISK_SPEED_H

#include <stdbool.h>

#include "base/util.h"

enum blocks { BLOCKS_UNKNOWN /* They are from before the start. */, BLOCKS_NEW, BLOCKS_WRITTEN, BLOCK_KINDS };

struct disk_speed {
    struct {
        int64_t latency, per_kib;
    } on[BLOCK_KINDS];
    int64_t recent_time;  /* Of a commit. */
    int64_t recent_bytes; /* In flight at once. */
};

/* A write and its sync. */
struct disk_sample {
    enum blocks blocks;
    int64_t bytes, time;
    int64_t other_bytes; /* That were in flight beside it. */
    int64_t padding;     /* Of its bytes. It is no part of the load, or it would keep up its own cause. */
};

/* For a write that is no commit, and so says nothing of the load. */
void disk_speed_note_write(struct disk_speed *speed, struct disk_sample sample);
void disk_speed_note_commit(struct disk_speed *speed, struct disk_sample sample);

/* Beside the time that it takes to hand a commit to another thread and back. */
enum commit_length {
    COMMIT_SHORT,    /* A hand-over would cost more than going on meanwhile could gain. */
    COMMIT_LONG,     /* It pays if there is anything to go on with. */
    COMMIT_VERY_LONG /* It would not be noticed. */
};

enum commit_length commit_length(const struct disk_speed *speed, enum blocks blocks, size_t bytes);
/* Whether its bytes alone make a commit long, so that it should not wait for more. */
bool is_large_commit(const struct disk_speed *speed, enum blocks blocks, size_t bytes);
/* How many commits to keep in flight, of at most `most`. */
unsigned commits_worth_overlapping(const struct disk_speed *speed, enum blocks blocks, unsigned most);
/* Whether a commit should go past the kernel's cache. Filling that takes longer than a fast disk's write, and
 * such a disk is also quick to read back from. On a slow one it is the other way round. */
bool is_worth_writing_direct(const struct disk_speed *speed, enum blocks blocks, size_t bytes);
/* Whether writing each block twice takes less time than it saves. It does not where bandwidth is the bound.
 */
bool is_worth_prewriting(const struct disk_speed *speed);

#endif
