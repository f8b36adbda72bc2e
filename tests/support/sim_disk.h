/* sim_disk.h: a disk in memory that does the worst that the fault model in docs/storage.md allows.
 * It is for one thread, as in a simulated runtime. */
#ifndef SUPPORT_SIM_DISK_H
#define SUPPORT_SIM_DISK_H

#include "base/buffer.h"
#include "journal/disk.h"
#include "support/dice.h"

/* The journal's syncs, by what they are for. The disk can ignore one kind, to show that the tests notice. */
enum sync_site {
    SYNC_NO_SITE,
    SYNC_COMMIT,
    SYNC_BEFORE_NEXT_SEGMENT,
    SYNC_NEW_SEGMENT,
    SYNC_NEW_NAME,
    SYNC_RECYCLED_NAME,
    SYNC_RECOVERED_TAIL,
    SYNC_RECOVERED_NAMES,
    SYNC_SITE_COUNT,
};

enum { SIM_FILES = 1024, SIM_HANDLES = 32, SIM_SECTOR = 512 };

struct sim_name {
    char text[32];
    struct sim_file *file; /* NULL for a free slot. */
};

struct sim_disk {
    struct disk disk;
    struct dice dice;
    int64_t capacity;          /* 0 is no limit. */
    int64_t sync_ns, clock_ns; /* How long a sync takes, by a clock that only the disk has. */
    int64_t calls, bytes_read, bytes_written, direct_writes;
    int64_t fail_at;          /* This call fails with EIO; 0 for none. */
    int64_t die_at;           /* This call and all later ones fail, until the next restart. */
    bool dies_at_folder_sync; /* Between a rename and its sync, which chance seldom hits twice running. */
    bool recovering;          /* Set by the test while the store opens. */
    bool has_reader;
    enum sync_site ignored;
    /* Optional. Called before a write or a sync takes effect, to do what other threads would meanwhile. */
    void (*meanwhile)(void *context);
    void *context;

    struct sim_name names[SIM_FILES], durable_names[SIM_FILES];
    struct buffer name_changes; /* Since the folder was synced. */
    struct sim_file *files, *deferred;
    struct sim_handle {
        struct sim_file *file;
        bool created;
        int64_t failed_syncs; /* Those of the file that it has been told of, or that came before it. */
    } handles[SIM_HANDLES];
    bool renamed_new;
    bool cache_misses; /* Every other time, so that tests take both ways. */
};

struct sim_disk *sim_disk_create(uint64_t seed);
bool sim_disk_is_dead(const struct sim_disk *sim);
/* After a crash of the process the page cache is still there; after a power cut, anything unsynced is kept,
 * dropped or torn, sector by sector and in any order. A tear harms only bytes that were being changed. */
void sim_disk_restart(struct sim_disk *sim, bool power_cut);
/* Call it between steps of the simulation. */
void sim_disk_end_step(struct sim_disk *sim);
int64_t sim_disk_used(const struct sim_disk *sim);
/* A file's bytes, to look at or to damage while no store has the disk; NULL if there is none. */
struct buffer *sim_disk_file(struct sim_disk *sim, const char *text);
/* Every file of `from`, as cached. */
void sim_disk_copy(struct sim_disk *sim, const struct sim_disk *from);

#endif
