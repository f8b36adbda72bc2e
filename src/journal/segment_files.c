/* segment_files.c: the file operations of a segment task. They block, so they run on the housekeeping
 * stage. A new segment gets its final name only when it is complete, and is used only when that name is
 * durable. */
#include <errno.h>

#include "journal/internal.h"

static int fatal_if_failed(struct segment_task *task, int status)
{
    task->fatal |= status < 0;
    return status;
}

static int write_header(struct segment_task *task, int file)
{
    char header[SEGMENT_HEADER_SIZE];
    segment_header_write(header, task->seed, FORMAT_VERSION);
    int64_t began = task->disk->clock_ns(task->disk);
    int status = task->disk->write(task->disk, file, (struct slice){header, sizeof header}, 0);
    if (status == 0) status = task->disk->sync(task->disk, file);
    task->sample.time = task->disk->clock_ns(task->disk) - began;
    return status;
}

static int allocate(struct segment_task *task, int file)
{
    return task->disk->allocate(task->disk, file, task->size);
}

static int allocate_with_header(struct segment_task *task, int file)
{
    int status = allocate(task, file);
    return status < 0 ? status : write_header(task, file);
}

static int with_file(struct segment_task *task, const char *name, enum disk_mode mode,
                     int (*work)(struct segment_task *, int))
{
    int file = task->disk->open(task->disk, name, mode);
    if (file < 0) return file;
    int status = work(task, file);
    task->disk->close(task->disk, file);
    return status;
}

static int rename_to_newest(struct segment_task *task, const char *name)
{
    int status = task->disk->rename(task->disk, name, segment_name(task->number).text);
    return status < 0 ? status : fatal_if_failed(task, task->disk->sync_folder(task->disk));
}

static int create(struct segment_task *task)
{
    int status = with_file(task, UNFINISHED_SEGMENT, DISK_CREATE, allocate_with_header);
    if (status == 0) status = rename_to_newest(task, UNFINISHED_SEGMENT);
    /* If this fails, the next attempt truncates the file. */
    if (status < 0) task->disk->remove(task->disk, UNFINISHED_SEGMENT);
    return status;
}

/* Space that is allocated to such a file is good for one write, so it is neither prewritten nor recycled. On
 * btrfs that is a segment from an earlier saker, or one that was copied into the folder. */
static bool is_copy_on_write(const struct segment_task *task, const char *name)
{
    return task->disk->is_copy_on_write && task->disk->is_copy_on_write(task->disk, name);
}

/* The sync logs that the blocks are written, which would otherwise be left to the first commit there. */
static int write_zeros(struct segment_task *task, int file)
{
    int64_t end = task->size / DISK_BLOCK * DISK_BLOCK;
    for (int64_t chunk; (chunk = task->chunk) && task->prewritten < end; task->prewritten += chunk) {
        chunk = MIN(chunk, end - task->prewritten);
        if (task->disk->write_zeros(task->disk, file, task->prewritten, chunk) < 0) break;
    }
    return task->disk->sync(task->disk, file);
}

/* Nothing rests on the zeros, so a failure only leaves the segment slower. */
static void prewrite(struct segment_task *task, const char *name)
{
    if (!is_copy_on_write(task, name)) with_file(task, name, DISK_WRITE, write_zeros);
    task->status = 0;
}

/* A removal need not be durable: a file that comes back is retired again. */
static int retire(struct segment_task *task, const char *name)
{
    struct disk *disk = task->disk;
    int status = disk->exclude_readers(disk, true);
    if (status < 0) return status;
    if (task->action == SEGMENT_RECYCLE && is_copy_on_write(task, name)) task->action = SEGMENT_REMOVE;
    if (task->action == SEGMENT_RECYCLE)
        status = rename_to_newest(task, name);
    else if (task->action == SEGMENT_QUARANTINE)
        status = disk->rename(disk, name, damaged_segment_name(task->old_number).text);
    else
        status = disk->remove(disk, name);
    disk->exclude_readers(disk, false);
    if (status != -ENOENT) return status;
    task->action = SEGMENT_REMOVE; /* The file is already gone, so there is nothing to recycle. */
    return 0;
}

/* Removes the newest spare. The removal is synced, or after a power cut removing the next could leave a
 * gap in the numbers. */
static int remove_spare(struct segment_task *task, const char *name)
{
    int status = retire(task, name);
    task->action = SEGMENT_REMOVE_SPARE;
    return status < 0 ? status : fatal_if_failed(task, task->disk->sync_folder(task->disk));
}

void segment_task_work(struct disk_task *base)
{
    struct segment_task *task = CONTAINER_OF(base, struct segment_task, base);
    struct file_name name = segment_name(task->old_number);
    switch (task->action) {
    case SEGMENT_CREATE: task->status = create(task); break;
    case SEGMENT_GROW_SPARE:
        task->status = with_file(task, name.text, DISK_WRITE, allocate_with_header);
        break;
    case SEGMENT_GROW_ACTIVE: task->status = with_file(task, name.text, DISK_WRITE, allocate); break;
    case SEGMENT_UPGRADE: task->status = with_file(task, name.text, DISK_WRITE, write_header); break;
    case SEGMENT_PREWRITE: prewrite(task, name.text); break;
    case SEGMENT_REMOVE_SPARE: task->status = remove_spare(task, name.text); break;
    default: task->status = retire(task, name.text);
    }
}
