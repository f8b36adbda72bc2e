/* journal.c: opening and closing the journal, and passing its tasks to and from its owner. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "journal/internal.h"
#include "queue/schedules.h"

/* One bad segment can hold thousands of messages, so the logging of damage is rate-limited. */
enum { DAMAGE_LOGGED_IN_FULL = 100, DAMAGE_LOGGED_EVERY = 1000 };

void report_damage(struct journal *journal, uint32_t number, const char *format, ...)
{
    struct segment *segment = segment_find(journal, number);
    if (segment) segment->damaged = true;
    int64_t count = ++journal->model->totals.damaged;
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct inspection *inspection = journal->inspection;
    if (inspection) inspection->damaged = count;
    if (inspection && inspection->on_damage)
        inspection->on_damage(inspection, segment_name(number).text, text);
    if (!inspection && (count <= DAMAGE_LOGGED_IN_FULL || count % DAMAGE_LOGGED_EVERY == 0))
        log_error("%s/%s: %s", journal->disk->name, segment_name(number).text, text);
}

bool journal_note_loss(struct journal *journal)
{
    uint32_t number = journal->disk->is_remote ? journal->disk->take_loss(journal->disk) : 0;
    if (number)
        report_damage(journal, number, "acknowledged commits are gone, and their changes may be lost");
    journal->wants_checkpoint |= number != 0;
    return number != 0;
}

struct journal *journal_create(struct disk *disk, const struct journal_options *options,
                               struct rulebook *book)
{
    struct journal *journal = calloc(1, sizeof *journal);
    if (!journal) {
        rulebook_free(book);
        return NULL;
    }
    journal->disk = journal->segment_task.disk = disk;
    journal->options = *options;
    journal->borrow_floor = INT64_MAX;
    journal->survey.net_room = INT64_MIN;
    journal->segment_task.base.kind = DISK_TASK_HOUSEKEEPING;
    journal->segment_task.base.work = segment_task_work;
    STAILQ_INIT(&journal->sealed);
    STAILQ_INIT(&journal->pool);
    STAILQ_INIT(&journal->unstarted);
    records_attach(&journal->storage);
    reads_attach(&journal->storage);
    room_attach(&journal->storage);
    journal->storage.store_page = store_page;
    if ((journal->model = model_create(&journal->storage, book, options->memory))) return journal;
    free(journal);
    return NULL;
}

static bool start_folder(struct journal *journal, struct recovered *recovered, struct error *error)
{
    int status = segment_task_run_now(journal, SEGMENT_CREATE, NULL);
    if (status == 0 && journal->options.sync_always && !journal->disk->is_remote)
        status = segment_task_run_now(journal, SEGMENT_PREWRITE, segment_at(journal, 0));
    recovered->end = position_at(1, SEGMENT_HEADER_SIZE);
    return status == 0 ||
           error_set_errno(error, -status, "cannot create a segment in %s", journal->disk->name);
}

/* Writes the unsynced end of the log again, and syncs it. An fsync alone is not enough: after a failed one
 * the kernel marks pages clean that never reached the disk. Any commits after a torn one are zeroed, or a
 * later recovery could take them to follow the commit that replaces it. */
static bool rewrite_tail(struct journal *journal, const struct recovered *recovered, struct error *error)
{
    struct disk *disk = journal->disk;
    struct segment *segment = segment_find(journal, segment_of(recovered->end));
    struct buffer bytes = {0};
    bool loaded = segment_read(journal, segment, offset_of(recovered->stale_end), &bytes, error);
    size_t first = MIN(offset_of(recovered->unsynced), bytes.size),
           end = MIN(offset_of(recovered->end), bytes.size);
    int file = loaded ? disk->open(disk, segment_name(segment->number).text, DISK_WRITE) : -ENOMEM,
        status = file;
    if (file >= 0) {
        memset(bytes.data + end, 0, bytes.size - end);
        status = disk->write(disk, file, slice_skip(buffer_slice(&bytes), first), (int64_t)first);
        if (status == 0) status = disk->sync(disk, file);
        if (status == 0) status = disk->sync_folder(disk);
        disk->close(disk, file);
    }
    buffer_free(&bytes);
    return loaded && (status == 0 || error_set_errno(error, -status, "cannot sync %s/%s", disk->name,
                                                     segment_name(segment->number).text));
}

/* Once any header names this format, an earlier saker refuses the folder. Every segment gets one, as any of
 * them may be the last to remain. */
static bool upgrade_headers(struct journal *journal, struct error *error)
{
    bool has_logged = false;
    for (size_t at = journal->segments.size; at-- > 0;) {
        struct segment *segment = segment_at(journal, at);
        if (!segment->has_old_header) continue;
        if (!has_logged) log_info("upgrading %s to format %d", journal->disk->name, FORMAT_VERSION);
        has_logged = true;
        int status = segment_task_run_now(journal, SEGMENT_UPGRADE, segment);
        if (status < 0)
            return error_set_errno(error, -status, "cannot upgrade %s/%s", journal->disk->name,
                                   segment_name(segment->number).text);
    }
    return true;
}

/* Groups are not stored, so their locks are counted from the pages that have any. */
static bool restore_group_locks(struct journal *journal)
{
    struct model *model = journal->model;
    for (size_t slot = 0; slot < model->slots.size; slot++) {
        const struct queue *queue = model_slot(model, slot);
        for (size_t at = 0; queue && queue->counts.group_locks && at < queue->pages.size; at++) {
            struct page *page = queue_page(queue, at);
            if (page->counts.group_locks == 0) continue;
            if (!open_page_now(journal, page)) return false;
            groups_restore_locks(page);
        }
    }
    journal_release_read(journal);
    return !model->failed;
}

/* One record stands for all that this drops, as a later replay does the same when it comes to that record.
 * After damage nothing is dropped: the flush may have ended in a commit that was lost. */
static bool end_interrupted_flush(struct journal *journal)
{
    struct model *model = journal->model;
    if (model->flush.state != FLUSH_UNDER_WAY) return true;
    bool finishes = !model->totals.damaged;
    if (finishes && !flush_remaining_queues(journal, &(struct step){.model = model})) return false;
    model->flush.state = finishes ? FLUSH_ENDED_AT_START : FLUSH_ENDED;
    journal->storage.flush_changed(&journal->storage);
    model->flush.state = FLUSH_ENDED;
    return true;
}

/* Blocks. Only the first failure is logged, as thousands of schedules may share it. */
static void load_zones(struct model *model)
{
    bool has_warned = false;
    struct schedule *schedule;
    LIST_FOREACH (schedule, &model->schedules.all, link) {
        struct error error;
        schedule->zone = zone_load(schedule_spec_of(schedule->definition).time_zone, &error);
        if (schedule->zone || has_warned) continue;
        has_warned = true;
        log_warn(
            "schedule '%.*s' of queue '%.*s', and any other without its zone, keeps its last offset from "
            "UTC: %s",
            SLICE_ARGS(schedule->name), SLICE_ARGS(schedule->queue->name), error.text);
    }
}

static bool resume_writing(struct journal *journal, struct recovered *recovered, struct error *error)
{
    bool fresh = journal->is_new = recovered->end == 0;
    if (fresh) journal->model->seed = journal->options.fresh_seed;
    journal->segment_task.seed = journal->model->seed;
    if (!(fresh ? start_folder(journal, recovered, error) : rewrite_tail(journal, recovered, error)) ||
        !upgrade_headers(journal, error))
        return false;

    journal->active = segment_find(journal, segment_of(recovered->end));
    journal->spares = 0;
    for (size_t at = journal->segments.size; at-- > 0;) {
        struct segment *segment = segment_at(journal, at);
        int status = segment->has_header ? 0 : segment_task_run_now(journal, SEGMENT_GROW_SPARE, segment);
        if (status < 0)
            return error_set_errno(error, -status, "cannot repair %s/%s", journal->disk->name,
                                   segment_name(segment->number).text);
        if (segment == journal->active) break;
        journal->spares++;
    }
    journal->synced = recovered->next_sequence - 1;
    journal->marks.appended = journal->marks.settled = journal->synced;
    journal->wants_checkpoint = journal->segments.size > journal->spares + 1;
    load_zones(journal->model);
    bool may_start =
        commit_begin(journal, recovered->end, recovered->next_sequence) && end_interrupted_flush(journal);
    if (may_start) model_start(journal->model);
    if (!may_start || journal->model->failed || !restore_group_locks(journal))
        return error_set(error, journal->model->failed ? "out of memory" : "cannot read an index page");
    checkpoint_correct_estimate(journal,
                                journal->model->open_pages.bytes + journal->model->packed_pages.bytes);
    /* Recovery skips ids after damage. Log that, so that the next restart does not give them out. */
    if (journal->model->totals.damaged) {
        journal->model->reserved_id = journal->model->next_id;
        journal->storage.server_changed(&journal->storage);
    }
    return true;
}

struct journal *journal_open(struct disk *disk, const struct journal_options *options, struct rulebook *book,
                             struct error *error)
{
    struct journal *journal = journal_create(disk, options, book);
    struct recovered recovered;
    if (!journal)
        error_set(error, "out of memory");
    else if (recover(journal, &recovered, error) && resume_writing(journal, &recovered, error))
        return journal;
    journal_destroy(journal);
    return NULL;
}

static void free_segments(struct deque *segments)
{
    for (size_t at = 0; at < segments->size; at++) free(deque_at(segments, at)->pointer);
    deque_free(segments);
}

void journal_destroy(struct journal *journal)
{
    if (!journal) return;
    for (struct read_task *task = LIST_FIRST(&journal->reads), *next; task; task = next) {
        next = LIST_NEXT(task, all);
        read_free(journal, task);
    }
    commits_free(journal);
    model_destroy(journal->model);
    free_segments(&journal->segments);
    free_segments(&journal->retired);
    buffer_free(&journal->checkpoint.manifest);
    buffer_free(&journal->checkpoint.root);
    buffer_free(&journal->compaction.batch);
    free(journal);
}

struct model *journal_model(const struct journal *journal)
{
    return journal->model;
}

bool journal_is_new(const struct journal *journal)
{
    return journal->is_new;
}

const char *journal_failure(const struct journal *journal)
{
    if (!(journal->failed | journal->model->failed)) return NULL;
    return journal->failed ? journal->error.text : "out of memory";
}

const struct journal_marks *journal_marks(const struct journal *journal)
{
    return &journal->marks;
}

bool journal_needs_attention(const struct journal *journal)
{
    return journal_failure(journal) || !STAILQ_EMPTY(&journal->unstarted) || journal->active_size_wanted;
}

struct disk_task *journal_next_task(struct journal *journal)
{
    struct disk_task *task = STAILQ_FIRST(&journal->unstarted);
    if (!task) {
        task = journal->segments_need_nothing ? NULL : segment_task_next(journal);
        journal->segments_need_nothing = !task && !journal->segment_task.running;
        return task;
    }
    STAILQ_REMOVE_HEAD(&journal->unstarted, link);
    return task;
}

void journal_task_done(struct journal *journal, struct disk_task *task)
{
    if (task->kind == DISK_TASK_COMMIT) {
        commit_done(journal, CONTAINER_OF(task, struct commit_task, base));
        return;
    }
    journal->maintenance_waits = journal->segments_need_nothing = false;
    if (task->kind == DISK_TASK_READ)
        read_done(journal, CONTAINER_OF(task, struct read_task, base));
    else
        segment_task_done(journal);
}
