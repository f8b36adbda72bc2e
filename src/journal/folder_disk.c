/* folder_disk.c: the disk interface on a real folder.
 *
 * The owner takes two exclusive flocks. One is on the folder itself: it cannot be lost by deleting a file,
 * and it is the one that version 0.1.0 takes. On NFS a lock on a directory reaches no other machine, so the
 * second is on owner.lock. A reader, such as a backup, holds a shared flock on readers.lock, which the owner
 * locks exclusively around each rename and removal. All end with their process, so none can go stale. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "journal/disk.h"

#ifndef FALLOC_FL_WRITE_ZEROES
#define FALLOC_FL_WRITE_ZEROES 0x80 /* Linux 6.17. */
#endif

#define OWNER_LOCK "owner.lock"
#define READERS_LOCK "readers.lock"

struct folder {
    struct disk disk;
    int fd, owner, readers;
    bool is_btrfs;
    char path[];
};

static struct folder *folder_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct folder, disk);
}

static int result(int returned)
{
    return returned < 0 ? -errno : returned;
}

static int folder_list(struct disk *disk, void (*found)(void *context, const char *name, int64_t size),
                       void *context)
{
    struct dirent **names;
    int count = result(scandirat(folder_of(disk)->fd, ".", &names, NULL, NULL)), status = 0;
    if (count < 0) return count;
    for (int i = 0; i < count; i++) {
        struct stat about;
        if (fstatat(folder_of(disk)->fd, names[i]->d_name, &about, 0) == 0)
            found(context, names[i]->d_name, about.st_size);
        else if (errno != ENOENT)
            status = -errno;
        free(names[i]);
    }
    free(names);
    return status;
}

/* btrfs normally writes every change to new blocks, so on a full disk even an overwrite fails. This is
 * `chattr +C`, which turns that off, and works only on an empty file. If it fails, the file is not recycled.
 */
static void disable_copy_on_write(int file)
{
    int attributes;
    if (ioctl(file, FS_IOC_GETFLAGS, &attributes) != 0) return;
    attributes = (attributes | FS_NOCOW_FL) & ~(FS_COMPR_FL | FS_NOCOMP_FL); /* These exclude it. */
    ioctl(file, FS_IOC_SETFLAGS, &attributes);
}

static int folder_open(struct disk *disk, const char *name, enum disk_mode mode)
{
    /* Never O_WRONLY: where there is no fallocate, posix_fallocate may need to read the file. */
    static const int flags[] = {
        [DISK_READ] = O_RDONLY, [DISK_WRITE] = O_RDWR, [DISK_CREATE] = O_RDWR | O_CREAT | O_TRUNC};
    int file = result(openat(folder_of(disk)->fd, name, flags[mode] | O_CLOEXEC, 0600));
    if (file >= 0 && mode == DISK_CREATE && folder_of(disk)->is_btrfs) disable_copy_on_write(file);
    return file;
}

static bool folder_is_copy_on_write(struct disk *disk, const char *name)
{
    int attributes, file = folder_of(disk)->is_btrfs ? folder_open(disk, name, DISK_READ) : -1;
    if (file < 0) return false;
    bool is_known = ioctl(file, FS_IOC_GETFLAGS, &attributes) == 0;
    close(file);
    return is_known && !(attributes & FS_NOCOW_FL);
}

static void folder_close(struct disk *disk, int file)
{
    (void)disk;
    close(file);
}

static int64_t folder_read(struct disk *disk, int file, char *into, size_t size, int64_t offset)
{
    (void)disk;
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(file, into + done, size - done, offset + (int64_t)done);
        if (got == 0) break;
        if (got < 0 && errno != EINTR) return -errno;
        done += (size_t)MAX(got, 0);
    }
    return (int64_t)done;
}

static bool folder_read_cached(struct disk *disk, const char *name, char *into, size_t size, int64_t offset)
{
    struct open_how how = {.flags = O_RDONLY | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    int file = (int)syscall(SYS_openat2, folder_of(disk)->fd, name, &how, sizeof how);
    if (file < 0) return false;
    ssize_t got = preadv2(file, &(struct iovec){into, size}, 1, offset, RWF_NOWAIT);
    close(file);
    return got == (ssize_t)size;
}

static int folder_write(struct disk *disk, int file, struct slice bytes, int64_t offset)
{
    (void)disk;
    for (size_t done = 0; done < bytes.size;) {
        ssize_t put = pwrite(file, bytes.data + done, bytes.size - done, offset + (int64_t)done);
        if (put < 0 && errno != EINTR) return -errno;
        done += (size_t)MAX(put, 0);
    }
    return 0;
}

/* Some file systems have no direct writes, and some devices need them to be larger. A write that fails may
 * still have landed, and the kernel then keeps what it had read ahead, which would mislead the next recovery.
 */
static int folder_write_direct(struct disk *disk, int file, struct slice bytes, int64_t offset)
{
    int status = result(fcntl(file, F_SETFL, O_DIRECT));
    if (status == 0) status = folder_write(disk, file, bytes, offset);
    if (status != 0) (void)posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    if (fcntl(file, F_SETFL, 0) != 0) return -errno;
    return status == -EINVAL ? folder_write(disk, file, bytes, offset) : status;
}

/* Where the file system has no fallocate, as with NFS before 4.2, posix_fallocate writes a zero byte into
 * each block. Within the file it first reads that byte, and so could undo a commit that another thread writes
 * between the two calls. It is therefore given only the part past the end of the file. */
static int folder_allocate(struct disk *disk, int file, int64_t size)
{
    (void)disk;
    int status = result(fallocate(file, 0, 0, size));
    if (status != -EOPNOTSUPP) return status;
    struct stat about;
    if (fstat(file, &about) != 0) return -errno;
    return size > about.st_size ? -posix_fallocate(file, about.st_size, size - about.st_size) : 0;
}

/* Some devices zero blocks without being sent anything. */
static int folder_write_zeros(struct disk *disk, int file, int64_t offset, int64_t size)
{
    /* Not const, which would put it in the program's file. */
    static _Alignas(DISK_BLOCK) char zeros[2 * MIB];
    if (fallocate(file, FALLOC_FL_WRITE_ZEROES, offset, size) == 0) return 0;
    int status = 0;
    for (int64_t end = offset + size; offset < end && status == 0; offset += (int64_t)sizeof zeros)
        status = folder_write_direct(
            disk, file, slice_prefix((struct slice){zeros, sizeof zeros}, (size_t)(end - offset)), offset);
    return status;
}

static int64_t folder_clock_ns(struct disk *disk)
{
    (void)disk;
    return clock_monotonic_ns();
}

static int folder_sync_file(struct disk *disk, int file)
{
    (void)disk;
    return result(fdatasync(file));
}

static int folder_rename(struct disk *disk, const char *from, const char *to)
{
    return result(renameat(folder_of(disk)->fd, from, folder_of(disk)->fd, to));
}

static int folder_remove(struct disk *disk, const char *name)
{
    return result(unlinkat(folder_of(disk)->fd, name, 0));
}

static int folder_sync(struct disk *disk)
{
    return result(fsync(folder_of(disk)->fd));
}

static int folder_exclude_readers(struct disk *disk, bool take)
{
    struct folder *folder = folder_of(disk);
    return result(flock(folder->readers, take ? LOCK_EX | LOCK_NB : LOCK_UN));
}

static void folder_destroy(struct disk *disk)
{
    struct folder *folder = folder_of(disk);
    if (folder->fd >= 0) close(folder->fd);
    if (folder->owner >= 0) close(folder->owner);
    if (folder->readers >= 0) close(folder->readers);
    free(folder);
}

/* Each new folder's name is synced in its parent, or a power cut could take all that is in it. */
static bool make_folders(struct folder *folder, struct error *error)
{
    folder->fd = open(folder->path[0] == '/' ? "/" : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (struct slice rest = slice_of(folder->path); rest.size && folder->fd >= 0;) {
        char name[NAME_MAX + 2];
        struct slice part = slice_cut(&rest, '/');
        if (part.size == 0) continue;
        snprintf(name, sizeof name, "%.*s", SLICE_ARGS(part));
        int parent = folder->fd;
        bool made = mkdirat(parent, name, 0700) == 0;
        if (made ? fsync(parent) != 0 : errno != EEXIST)
            return error_set_errno(error, errno, "cannot create the data folder %s", folder->path);
        folder->fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        int cause = errno;
        close(parent);
        errno = cause;
    }
    return true;
}

/* On NFS an exclusive flock needs a file that is open for writing. */
static int open_lock_file(const struct folder *folder, const char *name)
{
    return openat(folder->fd, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

/* These two set errno on failure. */

static bool lock_as_owner(struct folder *folder)
{
    /* EBADF comes from a file system that cannot lock a directory, as that cannot be opened for writing. */
    if (flock(folder->fd, LOCK_EX | LOCK_NB) != 0 && errno != EBADF) return false;
    folder->owner = open_lock_file(folder, OWNER_LOCK);
    if (folder->owner < 0 || flock(folder->owner, LOCK_EX | LOCK_NB) != 0) return false;
    folder->readers = open_lock_file(folder, READERS_LOCK);
    return folder->readers >= 0;
}

static bool lock_as_reader(struct folder *folder)
{
    /* Without the file, no server is using the folder. */
    folder->readers = openat(folder->fd, READERS_LOCK, O_RDONLY | O_CLOEXEC);
    return folder->readers < 0 ? errno == ENOENT : flock(folder->readers, LOCK_SH) == 0;
}

/* ext4 and XFS drop what was read ahead during a direct write. btrfs before Linux 6.14 may keep it, and then
 * fails the next sync. */
static void note_file_system(struct folder *folder)
{
    struct statfs about;
    if (fstatfs(folder->fd, &about) != 0) return;
    folder->is_btrfs = about.f_type == BTRFS_SUPER_MAGIC;
    if (about.f_type == EXT4_SUPER_MAGIC || about.f_type == XFS_SUPER_MAGIC)
        folder->disk.write_direct = folder_write_direct;
}

static bool open_and_lock(struct folder *folder, enum folder_use use, struct error *error)
{
    folder->fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->fd < 0 && errno == ENOENT && use == FOLDER_OWN && folder->path[0] &&
        !make_folders(folder, error))
        return false;
    if (folder->fd < 0) return error_set_errno(error, errno, "cannot open the data folder %s", folder->path);
    note_file_system(folder);
    if (use == FOLDER_OWN ? lock_as_owner(folder) : lock_as_reader(folder)) return true;
    if (errno == EWOULDBLOCK)
        return error_set(error, "the data folder %s is in use by another saker", folder->path);
    return error_set_errno(error, errno, "cannot lock the data folder %s", folder->path);
}

struct disk *folder_disk_open(const char *path, enum folder_use use, struct error *error)
{
    size_t size = strlen(path) + 1;
    struct folder *folder = malloc(sizeof *folder + size);
    if (!folder) {
        error_set(error, "out of memory");
        return NULL;
    }
    folder->fd = folder->owner = folder->readers = -1;
    folder->is_btrfs = false;
    folder->disk = (struct disk){.name = memcpy(folder->path, path, size),
                                 .list = folder_list,
                                 .open = folder_open,
                                 .close = folder_close,
                                 .read = folder_read,
                                 .read_cached = folder_read_cached,
                                 .write = folder_write,
                                 .allocate = folder_allocate,
                                 .write_zeros = folder_write_zeros,
                                 .clock_ns = folder_clock_ns,
                                 .sync = folder_sync_file,
                                 .rename = folder_rename,
                                 .remove = folder_remove,
                                 .sync_folder = folder_sync,
                                 .exclude_readers = folder_exclude_readers,
                                 .is_copy_on_write = folder_is_copy_on_write,
                                 .destroy = folder_destroy};
    if (open_and_lock(folder, use, error)) return &folder->disk;
    folder_destroy(&folder->disk);
    return NULL;
}
