/* engine_disk.h: the journal's disk as keys in the engine, for one partition.
 *
 * A segment is a string, which may be on any shard. A hash, the catalog, names the owner and lists the
 * segments. A write is synced by the time that it returns. Once one has failed, all do until the next claim.
 */
#ifndef STORE_ENGINE_ENGINE_DISK_H
#define STORE_ENGINE_ENGINE_DISK_H

#include <pthread.h>

#include "base/deque.h"
#include "journal/disk.h"
#include "journal/format.h"
#include "store/engine/convert.h"

/* The owner's lease: for LEASE_MS after a successful write began, it may answer from its own state without
 * asking the engine. A new owner waits longer than that before it serves, so the two never overlap. */
enum { LEASE_MS = 250, SUCCESSOR_WAITS_MS = 300 };
enum { SECRET_SIZE = 32 };
/* Segments are small because the journal keeps about a dozen beyond its live data, and in an engine they take
 * memory. */
#define LARGEST_SEGMENT (4 * MIB)

struct segment_key {
    uint32_t number;
    unsigned tag;
    int64_t epoch, serial; /* Together they name the key, so that no two owners ever make the same. */
    /* The size allocated. The engine reserves nothing, so this is only accounting. */
    int64_t size;
    int64_t length;   /* The bytes acknowledged. 0 if this owner has not measured it. */
    int64_t measured; /* Its length in the engine, during a repair. */
    /* A copy of its bytes, for the active segment and the one before. Repairs are made from it. */
    struct buffer retained;
};

struct engine_disk {
    struct disk disk;
    struct engine *engine;
    saker_runtime *runtime;
    unsigned partition, tag;
    uint64_t node;
    struct word catalog; /* Its key. */

    /* Held for whatever changes the engine, and taken before `lock`. */
    pthread_mutex_t writing;
    int64_t epoch, opened_epoch, version, serial;
    bool ignores_limit; /* Allocate even past the engine's maxmemory. */
    struct segment_key unfinished;

    /* Guards the next three, and is never held across a call to the engine. A holder of `writing` may read
     * them without it, except for `header` and the segments' sizes. */
    pthread_mutex_t lock;
    struct deque segments; /* By number. */
    struct block *blocks;  /* The read cache of disk_read.c. NULL until first used. */
    char header[SEGMENT_HEADER_SIZE];

    _Atomic bool failed, catalog_changed;
    /* The value of engine->disruptions when the log was last known to be complete. */
    _Atomic uint64_t repaired_at;
    _Atomic uint64_t end; /* The position up to which the log is known to be stored. */
    _Atomic uint32_t loss;
    _Atomic int64_t leased_until, clock_skew;
};

static inline struct engine_disk *disk_of(struct disk *base)
{
    return CONTAINER_OF(base, struct engine_disk, disk);
}

static inline struct segment_key *segment_key_at(const struct engine_disk *disk, size_t index)
{
    return deque_at(&disk->segments, index)->pointer;
}

/* engine_disk.c */
void engine_disk_init(struct engine_disk *disk, struct engine *engine, saker_runtime *runtime,
                      unsigned partition, uint64_t node);
struct segment_key *segment_key_find(const struct engine_disk *disk, uint32_t number);
/* A copy, for callers that hold no lock. Its number is 0 if there is no such segment. */
struct segment_key segment_key_copy(struct engine_disk *disk, uint32_t number);
struct segment_key *segment_key_add(struct engine_disk *disk, struct segment_key segment);
struct word segment_key_name(const struct engine_disk *disk, const struct segment_key *segment);
/* Drops what it knows of the segments. */
void engine_disk_forget(struct disk *base);

/* disk_read.c */
int64_t engine_disk_read(struct disk *base, int file, char *into, size_t size, int64_t offset);
bool engine_disk_read_cached(struct disk *base, const char *name, char *into, size_t size, int64_t offset);

/* fencing.c. All of these block. */
struct catalog {
    struct word token; /* The owner's, as stored. */
    int64_t epoch;
    uint64_t owner; /* 0 if there is none. */
    char secret[SECRET_SIZE];
    bool is_converted;
    struct old_tags old_tags;
};

/* Reads the catalog, creating it if need be, and synchronises the clock with the engine's. On the owner it
 * also repairs the log after a disruption. */
MUST_CHECK bool engine_disk_probe(struct engine_disk *disk, struct catalog *catalog, struct error *error);
/* Takes the journal from the owner that the probe found, who can write no more once this has succeeded. The
 * error is EBUSY if another node was quicker. */
MUST_CHECK bool engine_disk_claim(struct engine_disk *disk, const struct catalog *catalog,
                                  struct error *error);
MUST_CHECK bool engine_disk_note_conversion(struct engine_disk *disk, const struct old_tags *old_tags);
/* For an owner that has stopped serving: its successor need not wait. */
void engine_disk_release(struct engine_disk *disk);

/* Logs that acknowledged commits are lost, and records it for the journal to count. It does not block. */
void engine_disk_note_loss(struct engine_disk *disk, uint32_t number);

/* For engine_disk.c, with `writing` held. On failure they log why, and set `failed`. */
bool fenced_append(struct engine_disk *disk, const struct segment_key *segment, struct slice bytes,
                   int64_t offset);
bool fenced_create(struct engine_disk *disk, const struct segment_key *segment);
bool fenced_remove(struct engine_disk *disk, const struct segment_key *segment);
bool fenced_save_catalog(struct engine_disk *disk);
bool engine_disk_fail(struct engine_disk *disk, const char *why);
/* Asks the engine whether this node still owns the journal, with no repair outstanding. If so, bytes that a
 * read found missing are really lost. Call it without `writing`. */
bool engine_disk_verify_owner(struct engine_disk *disk);

#endif
