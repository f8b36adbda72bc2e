/* commit_task.c: writing and syncing commits. It blocks, and several tasks may run at once.
 *
 * Each task has a descriptor of its own, because the kernel reports a failed write-back once to each. With a
 * shared one, another task's sync could take the report, and this one's would succeed. */
#include "journal/internal.h"

static bool record_status(struct commit_task *task, int status, const char *verb)
{
    task->failed = status < 0;
    return status >= 0 || error_set_errno(&task->error, -status, "cannot %s %s/%s", verb, task->disk->name,
                                          segment_name(task->file_number).text);
}

static bool sync_written(struct commit_task *task)
{
    if (!task->has_unsynced) return true;
    if (!record_status(task, task->disk->sync(task->disk, task->file), "sync")) return false;
    task->has_unsynced = false;
    task->synced = task->written;
    task->sync_count++;
    return true;
}

void commit_task_close(struct commit_task *task)
{
    if (task->file_number && task->file >= 0) task->disk->close(task->disk, task->file);
    task->file_number = 0;
}

static bool open_segment(struct commit_task *task, uint32_t number)
{
    if (!sync_written(task)) return false;
    /* An idle task's descriptor would keep the old segment's space from being freed. */
    for (size_t i = 0; task->all && i < COMMITS_IN_FLIGHT_MAX; i++) commit_task_close(&task->all[i]);
    commit_task_close(task);
    task->file_number = number;
    task->file = task->disk->open(task->disk, segment_name(number).text, DISK_WRITE);
    return record_status(task, task->file, "open");
}

static bool write_commit(struct commit_task *task, struct commit *commit)
{
    uint64_t position = commit->header.position;
    if (segment_of(position) != task->file_number && !open_segment(task, segment_of(position))) return false;
    commit->header.synced = task->synced;
    commit_seal(commit->bytes.data, &commit->header, task->seed);
    task->written = commit->header.sequence;
    task->has_unsynced = true;
    struct slice bytes = {commit->bytes.data, commit->bytes.size + commit->filler};
    bool is_direct = task->is_direct && ((uintptr_t)bytes.data | bytes.size | position) % DISK_BLOCK == 0;
    struct disk *disk = task->disk;
    int status = (is_direct ? disk->write_direct : disk->write)(disk, task->file, bytes, offset_of(position));
    return record_status(task, status, "write to");
}

void commit_task_work(struct disk_task *base)
{
    struct commit_task *task = CONTAINER_OF(base, struct commit_task, base);
    int64_t began = task->disk->clock_ns(task->disk);
    struct commit *commit;
    STAILQ_FOREACH (commit, &task->commits, link)
        if (!write_commit(task, commit)) return;
    if (base->syncs) sync_written(task);
    task->sample.time = task->disk->clock_ns(task->disk) - began;
}
