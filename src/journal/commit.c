/* commit.c: group commit. Records that arrive during one sync share the next.
 * A commit never spans segments, and a segment is synced before the next is written to, so only the last
 * segment can have a torn tail. */
#include <stdlib.h>

#include "journal/internal.h"

enum {
    LARGEST_POOLED = 4 << 20,
    /* A commit of this size takes several times as long as a handoff to another thread, so it is not run
     * inline. Writing over prewritten blocks is about four times as fast. */
    LONG_COMMIT_ON_NEW_BLOCKS = 80 << 10,
    LONG_COMMIT_ON_WRITTEN_BLOCKS = 320 << 10,
};

bool commit_begin(struct journal *journal, uint64_t position, uint64_t sequence)
{
    struct commit *commit = STAILQ_FIRST(&journal->pool);
    if (commit)
        STAILQ_REMOVE_HEAD(&journal->pool, link);
    else if (!(commit = model_need(journal->model, calloc(1, sizeof *commit))))
        return false;
    commit->bytes.size = 0;
    if (!model_need(journal->model, buffer_reserve(&commit->bytes, COMMIT_HEADER_SIZE))) {
        STAILQ_INSERT_HEAD(&journal->pool, commit, link);
        return false;
    }
    commit->bytes.size = COMMIT_HEADER_SIZE;
    commit->header = (struct commit_header){.position = position, .sequence = sequence};
    journal->open = commit;
    journal->selected = NULL;
    journal->entry_base = (struct entry_base){0};
    journal->id_base = 0;
    return true;
}

static bool has_records(const struct journal *journal)
{
    return journal->open->bytes.size > COMMIT_HEADER_SIZE;
}

static void seal(struct journal *journal)
{
    static const char padding[COMMIT_ALIGNMENT];
    struct commit *commit = journal->open;
    size_t size = commit->bytes.size;
    commit->header.size = (uint32_t)size;
    commit->header.checkpoint = journal->published_root;
    commit->header.time = journal->model->now;
    commit->header.clock_offset = journal->clock_offset;
    buffer_add(&commit->bytes, (struct slice){padding, commit_align(size) - size});
    journal->bytes_sealed += (int64_t)commit->bytes.size;
    if (model_check(journal->model, !commit->bytes.failed) &&
        commit_begin(journal, journal_tail(journal), commit->header.sequence + 1))
        STAILQ_INSERT_TAIL(&journal->sealed, commit, link);
}

void commit_close(struct journal *journal)
{
    if (has_records(journal)) seal(journal);
}

void commit_move_to(struct journal *journal, uint32_t segment)
{
    /* Recovery looks for the last segment that begins with a commit, so a segment that would be left empty
     * gets an empty commit. */
    if (has_records(journal) || offset_of(journal->open->header.position) == SEGMENT_HEADER_SIZE)
        seal(journal);
    journal->open->header.position = position_at(segment, SEGMENT_HEADER_SIZE);
}

static const char *peek_in(const struct commit *commit, struct extent extent)
{
    uint64_t offset = extent.location - commit->header.position;
    return extent.location >= commit->header.position && offset + extent.size <= commit->bytes.size
               ? commit->bytes.data + offset
               : NULL;
}

const char *commit_peek(const struct journal *journal, struct extent extent)
{
    const struct commit_list *lists[] = {&journal->writer.commits, &journal->sealed};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const struct commit *commit;
        STAILQ_FOREACH (commit, lists[i], link)
            if (peek_in(commit, extent)) return peek_in(commit, extent);
    }
    return journal->open ? peek_in(journal->open, extent) : NULL;
}

static bool record_status(struct commit_task *task, int status, const char *verb)
{
    task->failed = status < 0;
    return status >= 0 || error_set_errno(&task->error, -status, "cannot %s %s/%s", verb, task->disk->name,
                                          segment_name(task->file_number).text);
}

static bool sync_written(struct commit_task *task)
{
    if (task->synced == task->written) return true;
    if (!record_status(task, task->disk->sync(task->disk, task->file), "sync")) return false;
    task->synced = task->written;
    task->sync_count++;
    return true;
}

static bool write_commit(struct commit_task *task, struct commit *commit)
{
    struct disk *disk = task->disk;
    uint32_t number = segment_of(commit->header.position);
    if (number != task->file_number) {
        if (!sync_written(task)) return false;
        if (task->file >= 0) disk->close(disk, task->file);
        task->file_number = number;
        task->file = disk->open(disk, segment_name(number).text, DISK_WRITE);
        if (!record_status(task, task->file, "open")) return false;
    }
    commit->header.synced = task->synced;
    commit_seal(commit->bytes.data, &commit->header, task->seed);
    task->written = commit->header.sequence;
    return record_status(
        task, disk->write(disk, task->file, buffer_slice(&commit->bytes), offset_of(commit->header.position)),
        "write to");
}

static void commit_work(struct disk_task *base)
{
    struct commit_task *task = CONTAINER_OF(base, struct commit_task, base);
    struct commit *commit;
    STAILQ_FOREACH (commit, &task->commits, link)
        if (!write_commit(task, commit)) return;
    if (base->syncs) sync_written(task);
}

bool journal_wants_commit(const struct journal *journal)
{
    if (journal->in_transaction) return false;
    bool has_work = has_records(journal) || !STAILQ_EMPTY(&journal->sealed) || journal->wants_commit ||
                    journal->wants_sync;
    return (has_work && !journal->writer.running) || maintenance_can_step(journal);
}

static bool is_long(const struct journal *journal, size_t bytes)
{
    return bytes >= (journal->active->prewritten ? LONG_COMMIT_ON_WRITTEN_BLOCKS : LONG_COMMIT_ON_NEW_BLOCKS);
}

bool journal_has_long_commit(const struct journal *journal)
{
    return is_long(journal, journal->open->bytes.size);
}

struct disk_task *journal_commit(struct journal *journal)
{
    struct commit_task *writer = &journal->writer;
    if (journal->in_transaction) return NULL;
    maintenance_run(journal);
    if (writer->running) return NULL;
    if (has_records(journal) || journal->wants_commit) seal(journal);
    if (journal_failure(journal) || (STAILQ_EMPTY(&journal->sealed) && !journal->wants_sync)) return NULL;

    STAILQ_CONCAT(&writer->commits, &journal->sealed);
    writer->base.work = commit_work;
    writer->base.syncs = journal->options.sync_always || journal->wants_sync;
    writer->bytes = 0;
    const struct commit *commit;
    STAILQ_FOREACH (commit, &writer->commits, link) writer->bytes += commit->bytes.size;
    writer->base.is_long = is_long(journal, writer->bytes);
    writer->next_id = journal->model->next_id;
    writer->running = true;
    journal->wants_sync = journal->wants_commit = false;
    return &writer->base;
}

static void free_commit(struct commit *commit)
{
    if (commit) buffer_free(&commit->bytes);
    free(commit);
}

void commit_done(struct journal *journal)
{
    struct commit_task *writer = &journal->writer;
    struct store_totals *totals = &journal->model->totals;
    writer->running = false;
    if (writer->failed) {
        journal->failed = true;
        journal->error = writer->error;
        return;
    }
    for (struct commit *commit; (commit = STAILQ_FIRST(&writer->commits));) {
        STAILQ_REMOVE_HEAD(&writer->commits, link);
        totals->commits++;
        if (STAILQ_EMPTY(&journal->pool) && commit->bytes.capacity <= LARGEST_POOLED)
            STAILQ_INSERT_HEAD(&journal->pool, commit, link);
        else
            free_commit(commit);
    }
    totals->bytes_written += (int64_t)writer->bytes;
    totals->syncs = writer->sync_count;
    journal->replay_cost += (int64_t)writer->bytes;
    journal->average_commit_bytes += ((int64_t)writer->bytes - journal->average_commit_bytes) / 8;
    journal->marks.settled = writer->written;
    journal->model->durable_id = writer->next_id;
    journal->synced = writer->synced;
    checkpoint_synced(journal);
}

uint64_t journal_ask_for_commit(struct journal *journal)
{
    /* A refusal is ignored: an empty commit is only a header, which fits in the segment's slack. */
    journal_reserve(journal, 0, FOR_CHANGE);
    journal->wants_commit = true;
    return journal->open->header.sequence;
}

void journal_record_clock_offset(struct journal *journal)
{
    journal->clock_offset = journal->model->clock_offset;
    journal_ask_for_commit(journal);
}

void journal_request_sync(struct journal *journal, bool last)
{
    if (last) journal->closing = journal->wants_commit = true;
    journal->wants_sync |= !journal_is_synced(journal);
}

bool journal_is_synced(const struct journal *journal)
{
    return !has_records(journal) && !journal->wants_commit &&
           journal->synced + 1 == journal->open->header.sequence;
}

void commits_free(struct journal *journal)
{
    STAILQ_CONCAT(&journal->pool, &journal->sealed);
    STAILQ_CONCAT(&journal->pool, &journal->writer.commits);
    for (struct commit *commit = STAILQ_FIRST(&journal->pool), *next; commit; commit = next) {
        next = STAILQ_NEXT(commit, link);
        free_commit(commit);
    }
    free_commit(journal->open);
    if (journal->writer.file >= 0) journal->disk->close(journal->disk, journal->writer.file);
}
