#include "journal/disk_speed.h"

#include "journal/disk.h"

enum {
    /* Waking another thread and being woken by it costs this much at most, on a busy machine. It says nothing
     * of the disk. */
    HANDOVER = 100000,
    HANDOVERS_TO_PAY = 4,
    HANDOVERS_UNNOTICED = 40,
    SMALL_WRITE = 16 << 10, /* Its bytes take no time beside any disk's latency. */
    MEMORY_PER_KIB = 250,   /* No disk takes bytes faster than the kernel copies them. */
    WRITES_FOR_NEW_BLOCKS = 3,
    SMALLEST_DIRECT = 2 * DISK_BLOCK, /* In less, too much of the log would be padding. */
};

static void move_towards(int64_t *estimate, int64_t sample, int64_t steps)
{
    *estimate += *estimate ? (sample - *estimate) / steps : sample;
}

/* Of one write to the device. 0 if nothing has been written to such blocks. */
static int64_t device_latency(const struct disk_speed *speed, enum blocks blocks)
{
    return speed->on[blocks].latency / (blocks == BLOCKS_NEW ? WRITES_FOR_NEW_BLOCKS : 1);
}

void disk_speed_note_write(struct disk_speed *speed, struct disk_sample sample)
{
    int64_t *latency = &speed->on[sample.blocks].latency;
    /* A large write would make a poor first estimate, and a segment's header is a small one. */
    if (!*latency && sample.bytes > SMALL_WRITE) *latency = device_latency(speed, BLOCKS_NEW);
    /* Any write shows that the latency is no longer. Only a small one shows that it has grown, and one stall
     * should not. */
    if (!*latency || sample.time < *latency)
        move_towards(latency, sample.time, 4);
    else if (sample.bytes + sample.other_bytes <= SMALL_WRITE)
        move_towards(latency, MIN(sample.time, 2 * *latency), 32);
    if (sample.bytes > SMALL_WRITE)
        move_towards(&speed->on[sample.blocks].per_kib, MAX(sample.time - *latency, 0) * KIB / sample.bytes,
                     8);
}

void disk_speed_note_commit(struct disk_speed *speed, struct disk_sample sample)
{
    disk_speed_note_write(speed, sample);
    move_towards(&speed->recent_time, sample.time, 16);
    move_towards(&speed->recent_bytes, sample.bytes - sample.padding + sample.other_bytes, 8);
}

static int64_t transfer_time(const struct disk_speed *speed, enum blocks blocks, size_t bytes)
{
    return MAX(speed->on[blocks].per_kib, MEMORY_PER_KIB) * (int64_t)bytes / KIB;
}

enum commit_length commit_length(const struct disk_speed *speed, enum blocks blocks, size_t bytes)
{
    int64_t expected = speed->on[blocks].latency + transfer_time(speed, blocks, bytes);
    int64_t handovers = MAX(expected, speed->recent_time) / HANDOVER;
    return handovers < HANDOVERS_TO_PAY      ? COMMIT_SHORT
           : handovers < HANDOVERS_UNNOTICED ? COMMIT_LONG
                                             : COMMIT_VERY_LONG;
}

/* Writes of a few times SMALL_WRITE put their jitter down to their bytes. Cutting commits short for that
 * would only make more of them. */
bool is_large_commit(const struct disk_speed *speed, enum blocks blocks, size_t bytes)
{
    return bytes >= 4 * (size_t)SMALL_WRITE &&
           transfer_time(speed, blocks, bytes) >= HANDOVERS_TO_PAY * HANDOVER;
}

unsigned commits_worth_overlapping(const struct disk_speed *speed, enum blocks blocks, unsigned most)
{
    /* In new blocks each would wait for the file system's own log. */
    if (blocks == BLOCKS_NEW) return 1;
    return (unsigned)MIN(MAX(speed->on[blocks].latency / (2 * HANDOVER), 1), most);
}

/* Long commits show a disk that has slowed, or has no bandwidth left for reading. */
bool is_worth_writing_direct(const struct disk_speed *speed, enum blocks blocks, size_t bytes)
{
    int64_t latency = device_latency(speed, blocks);
    return latency && latency < HANDOVERS_TO_PAY * HANDOVER &&
           speed->recent_time < HANDOVERS_UNNOTICED * HANDOVER &&
           MAX((int64_t)bytes, speed->recent_bytes) >= SMALLEST_DIRECT;
}

/* With a latency L and a time t for its bytes, a commit takes 3L + t in new blocks, and L + 2t while written
 * ones are being made. The two are equal at 5L, so one test serves whichever is being done. Zeros also take
 * the CPU's time, which on the fastest disks is the tighter bound. */
bool is_worth_prewriting(const struct disk_speed *speed)
{
    int64_t latency = device_latency(speed, BLOCKS_NEW),
            cpu_time = MEMORY_PER_KIB * speed->recent_bytes / KIB;
    return !latency ||
           (speed->recent_time <= (2 * WRITES_FOR_NEW_BLOCKS - 1) * latency && cpu_time <= latency / 2);
}
