/* slow_disk.c: a disk image in memory that behaves as a network volume does. Every write takes a while,
 * writes overlap, and together they move at most 500 MB a second. Reads and flushes are not slowed.
 *
 *     bench_slow_disk MOUNT_POINT GIB MICROSECONDS
 *
 * It shows one file, "image", through FUSE, and ends when that is unmounted. slow_disk.py puts a loop device
 * and ext4 on it, so it slows a server however that writes and syncs, and the file system's journal too. */
#define FUSE_USE_VERSION 312
#include <err.h>
#include <errno.h>
#include <fuse3/fuse.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"

enum { BYTES_PER_US = 500, MOST_IN_FLIGHT = 128 };

static char *image;
static off_t image_size;
static int64_t write_us;

static void *configure(struct fuse_conn_info *connection, struct fuse_config *config)
{
    connection->max_background = connection->congestion_threshold = MOST_IN_FLIGHT;
    config->direct_io = 1;
    config->attr_timeout = config->entry_timeout = 3600;
    return NULL;
}

static int describe(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    bool is_image = strcmp(path, "/image") == 0;
    if (!is_image && strcmp(path, "/") != 0) return -ENOENT;
    *status = (struct stat){
        .st_mode = is_image ? S_IFREG | 0600 : S_IFDIR | 0700, .st_nlink = 1, .st_size = image_size};
    return 0;
}

static int read_image(const char *path, char *into, size_t size, off_t at, struct fuse_file_info *file)
{
    (void)path, (void)file;
    if (at >= image_size) return 0;
    if ((off_t)size > image_size - at) size = (size_t)(image_size - at);
    memcpy(into, image + at, size);
    return (int)size;
}

/* Queues the bytes on the link that all writes share. Returns the microseconds until they have crossed it. */
static int64_t reserve_link(size_t size)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t free_at_us;
    int64_t now_us = clock_monotonic_ns() / 1000;
    pthread_mutex_lock(&lock);
    if (free_at_us < now_us) free_at_us = now_us;
    free_at_us += (int64_t)size / BYTES_PER_US;
    int64_t wait_us = free_at_us - now_us;
    pthread_mutex_unlock(&lock);
    return wait_us;
}

static int write_image(const char *path, const char *from, size_t size, off_t at, struct fuse_file_info *file)
{
    (void)path, (void)file;
    if ((off_t)size > image_size - at) return -ENOSPC;
    usleep((useconds_t)(reserve_link(size) + write_us));
    memcpy(image + at, from, size);
    return (int)size;
}

int main(int argc, char **argv)
{
    if (argc != 4) errx(2, "usage: bench_slow_disk MOUNT_POINT GIB MICROSECONDS");
    image_size = (off_t)strtoul(argv[2], NULL, 10) << 30;
    write_us = strtol(argv[3], NULL, 10);
    image = mmap(NULL, (size_t)image_size, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (image == MAP_FAILED) err(1, "mmap");
    prctl(PR_SET_TIMERSLACK, 1); /* Or each write could take 50 microseconds longer. */

    static const struct fuse_operations operations = {
        .init = configure, .getattr = describe, .read = read_image, .write = write_image};
    char in_foreground[] = "-f", threads[] = "-omax_threads=64,max_idle_threads=64";
    char *arguments[] = {argv[0], argv[1], in_foreground, threads};
    return fuse_main(sizeof arguments / sizeof *arguments, arguments, &operations, NULL);
}
