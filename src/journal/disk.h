/* disk.h: all that the journal does to its folder, which may also be keys in an engine, or simulated.
 * Calls may come from several threads at once, and block. A failure is a negated errno. */
#ifndef JOURNAL_DISK_H
#define JOURNAL_DISK_H

#include "base/error.h"
#include "base/slice.h"

enum disk_mode { DISK_READ, DISK_WRITE, DISK_CREATE /* Empties a file that exists. */ };

/* The unit in which the kernel writes a file back. */
enum { DISK_BLOCK = 4096 };

struct disk {
    const char *name; /* For messages. */
    int (*list)(struct disk *disk, void (*found)(void *context, const char *name, int64_t size),
                void *context);
    /* Returns a handle. */
    int (*open)(struct disk *disk, const char *name, enum disk_mode mode);
    void (*close)(struct disk *disk, int file);
    /* Returns how much it read, which is less than `size` only at the end of the file. */
    int64_t (*read)(struct disk *disk, int file, char *into, size_t size, int64_t offset);
    /* Never blocks: it fails unless all of those bytes are in the kernel's cache. */
    bool (*read_cached)(struct disk *disk, const char *name, char *into, size_t size, int64_t offset);
    int (*write)(struct disk *disk, int file, struct slice bytes, int64_t offset);
    /* The same, but past the kernel's cache where the file system allows. The address, the size and the
     * offset are whole blocks, and no other write to the file may be under way. A disk lacks it unless later
     * reads are sure to see what it wrote. */
    int (*write_direct)(struct disk *disk, int file, struct slice bytes, int64_t offset);
    /* Makes the file at least this long, with space set aside for all of it. */
    int (*allocate)(struct disk *disk, int file, int64_t size);
    /* Writes zeros, without passing them through the kernel's cache where that can be helped. The offset and
     * the size are whole blocks. A remote disk lacks it. */
    int (*write_zeros)(struct disk *disk, int file, int64_t offset, int64_t size);
    int (*sync)(struct disk *disk, int file);
    int (*rename)(struct disk *disk, const char *from, const char *to);
    int (*remove)(struct disk *disk, const char *name);
    /* Makes the creations, renames and removals so far durable. */
    int (*sync_folder)(struct disk *disk);
    /* Takes or releases the lock that must be held around a rename or removal. Taking it fails with
     * -EWOULDBLOCK while a backup or a check is reading the folder. */
    int (*exclude_readers)(struct disk *disk, bool take);
    void (*destroy)(struct disk *disk);
    /* For timing the calls above. It never blocks. */
    int64_t (*clock_ns)(struct disk *disk);
    /* May be NULL. Whether writing over the file's bytes takes new space, so that it can hit ENOSPC. */
    bool (*is_copy_on_write)(struct disk *disk, const char *name);

    /* Set for a disk that is reached over a network, and that servers take turns to own. Only such a disk
     * has the three calls below, none of which blocks. Its segments are not prewritten. */
    bool is_remote;
    /* Whether this server still holds the lease, so that no other can have begun to serve. Each write
     * renews the lease. */
    bool (*is_leased)(struct disk *disk);
    /* The time that its owners agree on. */
    int64_t (*wall_clock)(struct disk *disk);
    /* The number of a segment that has lost synced bytes since the last call, or 0. */
    uint32_t (*take_loss)(struct disk *disk);
};

enum folder_use {
    FOLDER_OWN, /* Made if missing. Refused if another process owns it. */
    FOLDER_READ /* May be used while a server owns it. That server then renames and removes nothing. */
};

struct disk *folder_disk_open(const char *path, enum folder_use use, struct error *error);

#endif
