/* disk_read.c: reads from the engine's disk. The newest segments are in memory. A small read of an older one
 * fetches and caches a whole block, like the kernel's page cache, since a round trip costs as much as
 * thousands of bytes. */
#include <errno.h>
#include <stdlib.h>

#include "store/engine/engine_disk.h"

enum { BLOCK_SIZE = 32 << 10, BLOCK_COUNT = 128, NOT_IN_MEMORY = -1 };

struct block {
    uint64_t position;
    size_t size;
    char bytes[BLOCK_SIZE];
};

static uint64_t block_start(uint64_t position)
{
    return position / BLOCK_SIZE * BLOCK_SIZE;
}

static struct block *block_for(const struct engine_disk *disk, uint64_t position)
{
    return disk->blocks
               ? &disk->blocks[(offset_of(position) / BLOCK_SIZE + 41 * (size_t)segment_of(position)) %
                               BLOCK_COUNT]
               : NULL;
}

/* Returns how much it read, which stops at the end of a block. */
static int64_t read_memory(struct engine_disk *disk, uint64_t position, char *into, size_t size)
{
    pthread_mutex_lock(&disk->lock);
    const struct segment_key *segment = segment_key_find(disk, segment_of(position));
    const struct block *block = block_for(disk, position);
    size_t offset = offset_of(position);
    struct slice bytes = {0};
    if (!segment) {
        bytes = SLICE("");
    } else if (segment->length == SEGMENT_HEADER_SIZE || offset < SEGMENT_HEADER_SIZE) {
        bytes = (struct slice){disk->header, SEGMENT_HEADER_SIZE};
    } else if (segment->retained.size) {
        bytes = buffer_slice(&segment->retained);
    } else if (block && block->position == block_start(position)) {
        bytes = (struct slice){block->bytes, block->size};
        offset %= BLOCK_SIZE;
    }
    bytes = slice_prefix(slice_skip(bytes, MIN(offset, bytes.size)), size);
    put_slice(into, bytes);
    pthread_mutex_unlock(&disk->lock);
    return bytes.data ? (int64_t)bytes.size : NOT_IN_MEMORY;
}

static void keep_block(struct engine_disk *disk, uint64_t position, struct slice bytes)
{
    pthread_mutex_lock(&disk->lock);
    if (!disk->blocks) disk->blocks = calloc(BLOCK_COUNT, sizeof *disk->blocks);
    struct block *block = block_for(disk, position);
    if (block) {
        block->position = position;
        block->size = (size_t)(put_slice(block->bytes, bytes) - block->bytes);
    }
    pthread_mutex_unlock(&disk->lock);
}

static int64_t read_engine(struct engine_disk *disk, uint64_t position, char *into, size_t size)
{
    struct segment_key segment = segment_key_copy(disk, segment_of(position));
    bool is_small = size < BLOCK_SIZE;
    uint64_t start = is_small ? block_start(position) : position;
    size_t wanted = is_small ? BLOCK_SIZE : size;
    if (disk->failed) return -EIO;
    struct error error;
    SCOPED_REPLY reply = ENGINE_CALL(disk->engine, segment.tag, ENGINE_READ, &error, SLICE("GETRANGE"),
                                     slice_of(segment_key_name(disk, &segment).text),
                                     NUMBER(offset_of(start)), NUMBER(offset_of(start) + wanted - 1));
    struct slice bytes = slice_prefix(reply_text(reply), wanted);
    /* A block may be short because the segment ends there, or because a failover has yet to be repaired. */
    bool is_whole = bytes.size >= MIN(wanted, position - start + size);
    if (!reply || (!is_whole && !engine_disk_verify_owner(disk))) return -EIO;
    if (is_small && (bytes.size == wanted || disk->repaired_at == disk->engine->disruptions))
        keep_block(disk, start, bytes);
    bytes = slice_prefix(slice_skip(bytes, MIN(position - start, bytes.size)), size);
    put_slice(into, bytes);
    return (int64_t)bytes.size;
}

static int64_t read_from(struct engine_disk *disk, uint64_t position, char *into, size_t size, bool may_block)
{
    size_t done = 0;
    for (int64_t got = 1; got && done < size; done += (size_t)got) {
        got = read_memory(disk, position + done, into + done, size - done);
        if (got == NOT_IN_MEMORY && may_block)
            got = read_engine(disk, position + done, into + done, size - done);
        if (got < 0) return got;
    }
    return (int64_t)done;
}

int64_t engine_disk_read(struct disk *base, int file, char *into, size_t size, int64_t offset)
{
    return read_from(disk_of(base), position_at((uint32_t)file, (uint64_t)offset), into, size, true);
}

bool engine_disk_read_cached(struct disk *base, const char *name, char *into, size_t size, int64_t offset)
{
    return read_from(disk_of(base), position_at(segment_number(name), (uint64_t)offset), into, size, false) ==
           (int64_t)size;
}
