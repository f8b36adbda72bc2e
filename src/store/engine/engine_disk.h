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

/* After a write began, its owner may answer from its own state for this long. Its successor waits longer. */
enum { LEASE_MS = 250, SUCCESSOR_WAITS_MS = 300 };
enum { SECRET_SIZE = 32 };
/* Small, as the journal keeps about a dozen beyond its live data, and here they take memory. */
#define LARGEST_SEGMENT (4 * MIB)

struct segment_key {
    uint32_t number;
    unsigned tag;
    int64_t epoch, serial;  /* Together they name the key, so that no two owners ever make the same. */
    int64_t size;           /* Allocated, which in the engine is only a promise. */
    int64_t length;         /* Acknowledged; 0 if this owner has not looked. */
    int64_t measured;       /* Its length in the engine, while mending. */
    struct buffer retained; /* All of it, for the active segment and the one before. */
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
    bool ignores_limit; /* Of the engine's memory. */
    struct segment_key unfinished;

    /* Never held while waiting. Holding `writing` is enough to read all but `header` and the sizes. */
    pthread_mutex_t lock;
    struct deque segments; /* By number. */
    struct block *blocks;  /* Of reading.c; NULL until it needs them. */
    char header[SEGMENT_HEADER_SIZE];

    _Atomic bool failed, catalog_changed;
    _Atomic uint64_t mended_at; /* The engine's disruptions when the log was last known to be whole. */
    _Atomic uint64_t end;       /* The position up to which the log is known to be stored. */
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
/* For those who hold no lock. Its number is 0 if there is none. */
struct segment_key segment_key_copy(struct engine_disk *disk, uint32_t number);
struct segment_key *segment_key_add(struct engine_disk *disk, struct segment_key segment);
void segment_key_drop(struct engine_disk *disk, struct segment_key *segment);
struct word segment_key_name(const struct engine_disk *disk, const struct segment_key *segment);
/* Drops what it knows of the segments. */
void engine_disk_forget(struct disk *base);

/* reading.c */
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

/* Reads the catalog, or makes it, and sets the clock by the engine's. The owner also mends the log if need
 * be. */
MUST_CHECK bool engine_disk_probe(struct engine_disk *disk, struct catalog *catalog, struct error *error);
/* Takes the journal from the owner that the probe found, who can write no more once this has succeeded. The
 * error is EBUSY if another node was quicker. */
MUST_CHECK bool engine_disk_claim(struct engine_disk *disk, const struct catalog *catalog,
                                  struct error *error);
MUST_CHECK bool engine_disk_note_conversion(struct engine_disk *disk, const struct old_tags *old_tags);
/* For an owner that has stopped serving: its successor need not wait. */
void engine_disk_release(struct engine_disk *disk);

/* Logs it, and leaves it for the journal to count. It does not block. */
void engine_disk_note_loss(struct engine_disk *disk, uint32_t number);

/* For engine_disk.c, with `writing` held. On failure they log why, and set `failed`. */
bool fenced_append(struct engine_disk *disk, const struct segment_key *segment, struct slice bytes,
                   int64_t offset);
bool fenced_create(struct engine_disk *disk, const struct segment_key *segment);
bool fenced_remove(struct engine_disk *disk, const struct segment_key *segment);
bool fenced_save_catalog(struct engine_disk *disk);
bool engine_disk_fail(struct engine_disk *disk, const char *why);
/* Without `writing`: whether what this owner finds missing from the engine is really lost. */
bool engine_disk_is_current(struct engine_disk *disk);

#endif
