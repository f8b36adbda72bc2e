/* format.h: segments and commits as they lie on disk. docs/storage.md gives the layout. */
#ifndef JOURNAL_FORMAT_H
#define JOURNAL_FORMAT_H

#include "queue/page.h"

/* Each format only adds to the one before, so all are read by the same code. */
enum { FORMAT_VERSION = 2, SEGMENT_HEADER_SIZE = 64, COMMIT_HEADER_SIZE = 64, COMMIT_ALIGNMENT = 8 };

/* A position is a segment's number and an offset in it. Numbers start at 1 and are never used twice. */
static inline uint64_t position_at(uint32_t segment, uint64_t offset)
{
    return (uint64_t)segment << 32 | offset;
}

static inline uint32_t offset_of(uint64_t position)
{
    return (uint32_t)position;
}

static inline uint64_t commit_align(uint64_t size)
{
    return (size + COMMIT_ALIGNMENT - 1) & ~(uint64_t)(COMMIT_ALIGNMENT - 1);
}

#define UNFINISHED_SEGMENT "segment.tmp"

struct file_name {
    char text[32];
};

struct file_name segment_name(uint32_t number);
/* What a damaged segment is renamed to once nothing needs it. */
struct file_name damaged_segment_name(uint32_t number);
/* 0 for a file that is not a segment. */
uint32_t segment_number(const char *name);

enum header_status { HEADER_VALID, HEADER_DAMAGED, HEADER_LATER_VERSION };

void segment_header_write(char header[SEGMENT_HEADER_SIZE], uint64_t seed, uint32_t version);
enum header_status segment_header_read(struct slice bytes, uint64_t *seed, uint32_t *version);

struct commit_header {
    uint64_t position, sequence;
    uint64_t synced; /* Every commit up to this sequence number was synced before this was written. */
    struct extent checkpoint;   /* The root of the newest synced checkpoint; size 0 if there is none. */
    int64_t time, clock_offset; /* The model's. The time is 0 in format 1. */
    uint32_t size;              /* Header and records, without the padding that follows. */
};

/* Fills in the first COMMIT_HEADER_SIZE bytes of a commit whose records are in place. */
void commit_seal(char *commit, const struct commit_header *header, uint64_t seed);
/* Whether a commit, whole or not, begins at this position in a segment's bytes. */
bool commit_starts_at(struct slice segment, uint64_t position, uint64_t seed);
/* The first valid commit in a segment's bytes at or after this position. */
bool commit_find(struct slice segment, uint64_t position, uint64_t seed, struct commit_header *header);

/* The numbers are stored. Most apply to the queue last selected. */
enum record_type {
    RECORD_SELECT = 1,
    RECORD_PUT,
    RECORD_ADD,
    RECORD_UPDATE,
    RECORD_REMOVE,
    RECORD_REMOVE_RANGE,
    RECORD_DESCRIBE,
    RECORD_CONFIGURE,
    RECORD_DELETE,
    RECORD_KEY,
    RECORD_SERVER,
    RECORD_BLOB,
    RECORD_SNAPSHOT,
    RECORD_PAGE,
    RECORD_PATCH, /* This and the rest are new in format 2. */
    RECORD_KEY_CHUNK,
    RECORD_PAGE_PRIORITIES,
    RECORD_PRIORITY,
    RECORD_GROUP_RULES,
    RECORD_RATE,
    RECORD_FLUSH,
    RECORD_SCHEDULE,
    RECORD_SCHEDULE_PROGRESS,
    RECORD_PAGE_MOVED,
    RECORD_REWRITE,
    RECORD_RESTORE,
    RECORD_FORGET_KEYS,
    RECORD_REDRIVE,
    RECORD_REDRIVE_PROGRESS,
    RECORD_BALANCE,
};

enum { UPDATE_HAS_HISTORY = 8 }; /* Added to the state in a RECORD_UPDATE. */

/* The flags of a RECORD_DESCRIBE. Each of the last two adds a field. */
enum {
    DESCRIBED_KEPT = 1 << 0,
    DESCRIBED_SUBSCRIBED = 1 << 1,
    DESCRIBED_MAY_EXPIRE = 1 << 2,
    DESCRIBED_FLUSH_NUMBER = 1 << 3,
    DESCRIBED_OTHER_HOLDER = 1 << 4,
    DESCRIBED_ALL = (1 << 5) - 1,
};

static inline bool record_is_only_in_checkpoints(uint64_t type)
{
    return (type >= RECORD_SNAPSHOT && type <= RECORD_PAGE_PRIORITIES) || type == RECORD_PAGE_MOVED;
}

#endif
