/* commit.c: group commit. Records that arrive during one sync share the next.
 *
 * On a slow disk a commit need not wait for the one before. They settle in order all the same, and each one's
 * header says which had been synced when it began, so recovery ends the log at a gap above that.
 *
 * A commit never spans segments, and a segment is synced before the next is written to, so only the last
 * segment can have a torn tail. */
#include <stdlib.h>

#include "journal/internal.h"

enum {
    LARGEST_POOLED = 4 << 20,
    /* Commits are aligned for this many after the last that could have overlapped another. */
    COMMITS_ALIGNED = 16,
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

/* Only then does the disk's speed decide how a commit is written. */
static bool waits_for_device(const struct journal *journal)
{
    return journal->options.sync_always && !journal->disk->is_remote;
}

static unsigned most_in_flight(const struct journal *journal)
{
    return waits_for_device(journal)
               ? commits_worth_overlapping(&journal->speed, blocks_at_tail(journal), COMMITS_IN_FLIGHT_MAX)
               : 1;
}

static bool wants_direct(const struct journal *journal, size_t bytes)
{
    return waits_for_device(journal) && journal->disk->write_direct &&
           is_worth_writing_direct(&journal->speed, blocks_at_tail(journal), bytes);
}

/* The kernel does not write a block again until its last write has ended. So commits overlap only if they
 * share no block. A direct write takes whole blocks too. Other commits, such as a lone client's, are packed.
 */
static size_t padding_for(const struct journal *journal)
{
    size_t end = offset_of(journal_tail(journal));
    bool may_overlap = journal->commits_since_overlap < COMMITS_ALIGNED && most_in_flight(journal) > 1;
    bool ends_block = (may_overlap || wants_direct(journal, journal->open->bytes.size)) &&
                      room_in_active(journal) >= DISK_BLOCK && !journal->model->totals.disk_full;
    return -end % (ends_block ? DISK_BLOCK : COMMIT_ALIGNMENT);
}

/* Before it takes part of a block that it has not cached, the kernel reads the rest from the disk. So the
 * first commit to reach a block writes zeros to its end. The next goes over them. */
static size_t filler_for(const struct journal *journal)
{
    uint64_t start = offset_of(journal->open->header.position), end = offset_of(journal_tail(journal));
    size_t filler = -end % DISK_BLOCK;
    bool reaches_new_block = end + filler - start >= DISK_BLOCK;
    return reaches_new_block && !journal->disk->is_remote && (int64_t)(end + filler) <= journal->active->size
               ? filler
               : 0;
}

static void seal(struct journal *journal)
{
    static const char padding[DISK_BLOCK];
    struct commit *commit = journal->open;
    size_t size = commit->bytes.size;
    commit->header.size = (uint32_t)size;
    commit->header.checkpoint = journal->published_root;
    commit->header.time = journal->model->now;
    commit->header.clock_offset = journal->clock_offset;
    buffer_add(&commit->bytes, (struct slice){padding, padding_for(journal)});
    commit->filler = filler_for(journal);
    buffer_add(&commit->bytes, (struct slice){padding, commit->filler});
    if (wants_direct(journal, size)) buffer_align(&commit->bytes, DISK_BLOCK);
    if (!commit->bytes.failed) commit->bytes.size -= commit->filler;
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

static const char *peek_in_list(const struct commit_list *list, struct extent extent)
{
    const struct commit *commit;
    STAILQ_FOREACH (commit, list, link)
        if (peek_in(commit, extent)) return peek_in(commit, extent);
    return NULL;
}

const char *commit_peek(const struct journal *journal, struct extent extent)
{
    const char *found = peek_in_list(&journal->sealed, extent);
    for (size_t i = 0; i < journal->in_flight_count && !found; i++)
        found = peek_in_list(&journal->in_flight[i]->commits, extent);
    return found || !journal->open ? found : peek_in(journal->open, extent);
}

static bool moves_to_new_segment(const struct journal *journal)
{
    return journal->active->number != journal->last_segment_written;
}

bool commit_may_start(const struct journal *journal)
{
    if (journal->in_flight_count == 0) return true;
    const struct commit *next =
        STAILQ_EMPTY(&journal->sealed) ? journal->open : STAILQ_FIRST(&journal->sealed);
    unsigned most = most_in_flight(journal);
    return journal->in_flight_count < most && !journal->closing && !moves_to_new_segment(journal) &&
           !journal->in_flight[0]->all && !journal->in_flight[0]->is_direct &&
           offset_of(next->header.position) % DISK_BLOCK == 0;
}

static bool has_something_to_write(const struct journal *journal)
{
    return has_records(journal) || !STAILQ_EMPTY(&journal->sealed) || journal->wants_commit ||
           (journal->wants_sync && journal->in_flight_count == 0);
}

bool journal_wants_commit(const struct journal *journal)
{
    if (journal->in_transaction) return false;
    return (has_something_to_write(journal) && commit_may_start(journal)) || maintenance_can_step(journal);
}

bool journal_has_long_commit(const struct journal *journal)
{
    return !STAILQ_EMPTY(&journal->sealed) ||
           is_large_commit(&journal->speed, blocks_at_tail(journal), journal->open->bytes.size);
}

/* The first is used whenever it is free, so a fast disk needs only one descriptor. */
static struct commit_task *begin_task(struct journal *journal, enum blocks blocks)
{
    struct commit_task *task = journal->writers;
    while (task->in_use) task++;
    task->base.kind = DISK_TASK_COMMIT;
    task->base.work = commit_task_work;
    task->disk = journal->disk;
    task->seed = journal->model->seed;
    task->written = journal->marks.settled;
    task->synced = journal->synced;
    task->has_unsynced = task->synced < task->written;
    task->next_id = journal->model->next_id;
    task->sync_count = 0;
    task->in_use = true;
    task->has_ended = false;
    STAILQ_INIT(&task->commits);
    STAILQ_CONCAT(&task->commits, &journal->sealed);
    task->all = moves_to_new_segment(journal) ? journal->writers : NULL;
    task->sample = (struct disk_sample){.blocks = blocks, .other_bytes = journal->bytes_in_flight};
    const struct commit *commit;
    STAILQ_FOREACH (commit, &task->commits, link) {
        task->sample.bytes += (int64_t)commit->bytes.size;
        task->sample.padding += (int64_t)(commit->bytes.size - commit->header.size);
        journal->last_segment_written = segment_of(commit->header.position);
    }
    task->is_direct = journal->in_flight_count == 0 && wants_direct(journal, (size_t)task->sample.bytes);
    journal->bytes_in_flight += task->sample.bytes;
    return journal->in_flight[journal->in_flight_count++] = task;
}

struct disk_task *journal_commit(struct journal *journal)
{
    if (journal->in_transaction) return NULL;
    maintenance_run(journal);
    if (!has_something_to_write(journal) || !commit_may_start(journal)) return NULL;
    enum blocks blocks = blocks_at_tail(journal);
    if (has_records(journal) || journal->wants_commit) seal(journal);
    if (journal_failure(journal)) return NULL;

    struct commit_task *task = begin_task(journal, blocks);
    task->base.syncs = journal->options.sync_always || journal->wants_sync;
    task->base.length = journal->in_flight_count > 1
                            ? COMMIT_VERY_LONG
                            : commit_length(&journal->speed, blocks, (size_t)task->sample.bytes);
    journal->wants_sync = journal->wants_commit = false;
    return &task->base;
}

static void free_commit(struct commit *commit)
{
    if (commit) buffer_free(&commit->bytes);
    free(commit);
}

/* One is kept for each that may be in flight. */
static void pool_or_free(struct journal *journal, struct commit *commit)
{
    unsigned pooled = 0;
    const struct commit *other;
    STAILQ_FOREACH (other, &journal->pool, link) pooled++;
    if (commit->bytes.capacity <= LARGEST_POOLED / (pooled + 1) / (pooled + 1) &&
        pooled < most_in_flight(journal))
        STAILQ_INSERT_HEAD(&journal->pool, commit, link);
    else
        free_commit(commit);
}

static void settle(struct journal *journal, struct commit_task *task)
{
    struct store_totals *totals = &journal->model->totals;
    for (struct commit *commit; (commit = STAILQ_FIRST(&task->commits));) {
        STAILQ_REMOVE_HEAD(&task->commits, link);
        totals->commits++;
        pool_or_free(journal, commit);
    }
    totals->bytes_written += task->sample.bytes;
    totals->syncs += task->sync_count;
    journal->bytes_in_flight -= task->sample.bytes;
    journal->replay_cost += task->sample.bytes;
    journal->marks.settled = task->written;
    journal->model->durable_id = task->next_id;
    journal->synced = task->synced;
    task->in_use = false;
}

void commit_done(struct journal *journal, struct commit_task *task)
{
    if (task->failed) {
        journal->failed = true;
        journal->error = task->error;
        return;
    }
    task->has_ended = true;
    bool had_company = journal->in_flight_count > 1 || has_records(journal);
    journal->commits_since_overlap =
        had_company ? 0 : MIN(journal->commits_since_overlap + 1, COMMITS_ALIGNED);
    /* An occasional sync of much that was written earlier says nothing of the next commit. */
    if (task->base.syncs == journal->options.sync_always)
        disk_speed_note_commit(&journal->speed, task->sample);
    segment_task_keep_pace(journal);
    unsigned ended = 0;
    for (; ended < journal->in_flight_count && journal->in_flight[ended]->has_ended; ended++)
        settle(journal, journal->in_flight[ended]);
    journal->in_flight_count -= ended;
    for (unsigned i = 0; i < journal->in_flight_count; i++)
        journal->in_flight[i] = journal->in_flight[i + ended];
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
    if (last) journal->segment_task.chunk = 0;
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
    for (size_t i = 0; i < journal->in_flight_count; i++)
        STAILQ_CONCAT(&journal->pool, &journal->in_flight[i]->commits);
    for (struct commit *commit = STAILQ_FIRST(&journal->pool), *next; commit; commit = next) {
        next = STAILQ_NEXT(commit, link);
        free_commit(commit);
    }
    free_commit(journal->open);
    for (size_t i = 0; i < COMMITS_IN_FLIGHT_MAX; i++) commit_task_close(&journal->writers[i]);
}
