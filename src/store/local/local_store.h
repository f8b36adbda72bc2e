/* local_store.h: the store that runs the queue model in this process, over a journal. */
#ifndef STORE_LOCAL_LOCAL_STORE_H
#define STORE_LOCAL_LOCAL_STORE_H

#include "base/error.h"
#include "store/store.h"

#define SYNC_ALWAYS INT64_C(0)
#define SYNC_NONE INT64_C(-1)
/* It opens no more files than this at once. Keep that many descriptors from the connections. */
enum { LOCAL_STORE_DESCRIPTORS = 12 };

struct local_store_options {
    const char *folder;   /* Made if missing. */
    int64_t sync_ms;      /* SYNC_ALWAYS, SYNC_NONE, or the longest that a written change stays unsynced. */
    int64_t memory;       /* For messages and their index; at least 64 KiB. */
    int64_t segment_size; /* 64 KiB to 1 GiB. */
    struct disk *disk;    /* Optional, in place of `folder`. It stays the caller's. */
    unsigned stores;      /* If the process has others, or opens this one again: how many run at once. */
    unsigned partition;   /* Which of those it is. Each has a range of ids of its own. */
    int64_t (*wall_clock)(void); /* For tests; NULL is clock_wall_ms. */
    uint64_t seed;               /* For tests: in place of a random seed. */
};

/* Recovers the folder on the caller's thread, then starts the store's actor. It takes the rulebook over,
 * whatever the outcome. NULL on failure, as when another server has the folder. */
struct store *local_store_open(saker_runtime *runtime, const struct local_store_options *options,
                               struct rulebook *book, struct error *error);

#endif
