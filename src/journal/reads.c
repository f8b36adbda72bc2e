/* reads.c: reading payloads and index pages back. Nothing is passed on unless its checksum holds, so a
 * read that races with the recycling of its segment is harmless. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "journal/internal.h"

/* Pieces are fetched in one call when less than WIDEST_GAP lies between them, up to LONGEST_RUN a call. */
enum { WIDEST_GAP = 4 << 10, LONGEST_RUN = 256 << 10, MOST_GAPS = 8 << 20 /* Bytes of gaps in one task. */ };
/* Up to these limits, reading from the kernel's page cache costs less than a handoff to another thread and
 * back. */
enum { MOST_INSTANT_RUNS = 8, MOST_INSTANT_BYTES = 64 << 10 };

/* Keeps a segment open from one read to the next. */
struct reader {
    struct disk *disk;
    uint32_t number;
    int file;
    int error; /* Of the last read that failed. */
};

static void reader_close(struct reader *reader)
{
    if (reader->number && reader->file >= 0) reader->disk->close(reader->disk, reader->file);
    reader->number = 0;
}

/* Returns how much it read. A segment that is gone reads as empty. */
static int64_t reader_read(struct reader *reader, uint64_t location, char *into, size_t size)
{
    struct disk *disk = reader->disk;
    if (segment_of(location) != reader->number) {
        reader_close(reader);
        reader->number = segment_of(location);
        reader->file = disk->open(disk, segment_name(reader->number).text, DISK_READ);
    }
    if (reader->file < 0) return reader->file == -ENOENT ? 0 : reader->file;
    return disk->read(disk, reader->file, into, size, offset_of(location));
}

static bool is_intact(const struct read_item *item, const char *bytes)
{
    size_t body = item->extent.size - item->envelope_size;
    uint32_t checksum = body_checksum((struct slice){bytes, body});
    return payload_checksum(checksum, (struct slice){bytes + body, item->envelope_size}) ==
           item->extent.checksum;
}

static enum read_result read_copy(struct reader *reader, const struct read_item *item, uint64_t location,
                                  char *into)
{
    int64_t got = reader_read(reader, location, into, item->extent.size);
    if (got < 0) reader->error = (int)-got;
    return got < 0 ? READ_FAILED : got == item->extent.size && is_intact(item, into) ? READ_OK : READ_DAMAGED;
}

/* Reads one piece by itself. An index page falls back on its second copy. */
static void read_piece(struct reader *reader, struct piece *piece, char *into)
{
    struct extent extent = piece->item.extent;
    piece->result = read_copy(reader, &piece->item, extent.location, into);
    if (piece->result == READ_OK || !piece->item.is_page) return;
    enum read_result second = read_copy(reader, &piece->item, extent.location + extent.size, into);
    piece->used_second_copy = second == READ_OK && piece->result == READ_DAMAGED;
    if (second != READ_DAMAGED) piece->result = second;
}

static void report_piece(struct journal *journal, const struct piece *piece, int error)
{
    uint64_t location = piece->item.extent.location;
    if (piece->used_second_copy)
        report_damage(journal, segment_of(location),
                      "an index at offset %" PRIu32 " is damaged; its copy is whole", offset_of(location));
    if (piece->result == READ_FAILED)
        log_error("cannot read %s/%s: %s", journal->disk->name, segment_name(segment_of(location)).text,
                  strerror(error));
}

void read_report_errors(struct journal *journal, const struct read_task *task)
{
    for (const struct piece *piece = task->pieces; piece < task->pieces + task->count; piece++) {
        report_piece(journal, piece, task->error);
        if (piece->result == READ_FAILED) return;
    }
}

enum read_result read_stored_twice(struct journal *journal, struct extent extent, char *into)
{
    struct reader reader = {.disk = journal->disk, .file = -ENOENT};
    struct piece piece = {.item = {.extent = extent, .is_page = true}};
    read_piece(&reader, &piece, into);
    reader_close(&reader);
    report_piece(journal, &piece, reader.error);
    return piece.result;
}

static void on_lost(struct storage *storage, const struct queue *queue, const struct read_item *item)
{
    report_damage(journal_of(storage), segment_of(item->extent.location),
                  "%s %" PRId64 " of queue '%.*s', at offset %" PRIu32 ", is damaged and lost",
                  item->is_page ? "the index of a run of messages up to" : "message", item->id,
                  SLICE_ARGS(queue->name), offset_of(item->extent.location));
}

static bool is_done(const struct piece *piece)
{
    return piece->result == READ_OK;
}

static uint64_t end_of(const struct piece *piece)
{
    return piece->item.extent.location + piece->item.extent.size;
}

/* Whether two pieces in a row are best fetched together, gap and all. */
static bool can_coalesce(const struct piece *before, const struct piece *piece, uint64_t run_start)
{
    uint64_t location = piece->item.extent.location;
    return !is_done(before) && !is_done(piece) && location >= end_of(before) &&
           location - end_of(before) < WIDEST_GAP && end_of(piece) - run_start < LONGEST_RUN;
}

static struct piece *end_of_run(struct read_task *task, struct piece *first)
{
    struct piece *end = first + 1;
    while (end < task->pieces + task->count && !end->starts_run) end++;
    return end;
}

static size_t run_size(const struct piece *first, const struct piece *end)
{
    return end_of(end - 1) - first->item.extent.location;
}

/* Marks the pieces of a run whose checksums hold as read. `got` is how many of its bytes were read. */
static void verify_run(const struct read_task *task, struct piece *first, const struct piece *end,
                       int64_t got)
{
    for (struct piece *piece = first; piece < end; piece++)
        if (got >= (int64_t)run_size(first, piece + 1) &&
            is_intact(&piece->item, task->bytes + piece->offset))
            piece->result = READ_OK;
}

/* A piece that is not intact in its run is read again by itself, to learn whether it is damaged. After one
 * read has failed, the rest are not tried: each may take long. */
static void read_work(struct disk_task *base)
{
    struct read_task *task = CONTAINER_OF(base, struct read_task, base);
    struct reader reader = {.disk = task->disk, .file = -ENOENT};
    for (struct piece *first = task->pieces, *end; first < task->pieces + task->count && !task->error;
         first = end) {
        end = end_of_run(task, first);
        if (end > first + 1 && !is_done(first))
            verify_run(task, first, end,
                       reader_read(&reader, first->item.extent.location, task->bytes + first->offset,
                                   run_size(first, end)));
        for (struct piece *piece = first; piece < end && !task->error; piece++) {
            if (!is_done(piece)) read_piece(&reader, piece, task->bytes + piece->offset);
            if (piece->result == READ_FAILED) task->error = reader.error;
        }
    }
    reader_close(&reader);
}

/* Reads what it can from the kernel's page cache, without blocking. True if that was everything. */
static bool try_read_from_cache(struct read_task *task)
{
    size_t runs = 0;
    for (size_t i = 0; i < task->count; i++) runs += task->pieces[i].starts_run;
    if (runs == 0 || runs > MOST_INSTANT_RUNS || task->size > MOST_INSTANT_BYTES) return false;
    for (struct piece *first = task->pieces, *end; first < task->pieces + task->count; first = end) {
        end = end_of_run(task, first);
        uint64_t start = first->item.extent.location;
        size_t size = run_size(first, end);
        if (!is_done(first) && task->disk->read_cached(task->disk, segment_name(segment_of(start)).text,
                                                       task->bytes + first->offset, size, offset_of(start)))
            verify_run(task, first, end, (int64_t)size);
        for (const struct piece *piece = first; piece < end; piece++)
            if (!is_done(piece)) return false;
    }
    return true;
}

/* Groups the pieces into runs, gives each its offset in the task's buffer, and returns the buffer's size.
 * Within a run the buffer mirrors the disk, gaps included. */
static size_t lay_out(const struct journal *journal, struct read_task *task, const struct read_item *item)
{
    size_t size = 0, gaps = 0;
    uint64_t run_start = 0;
    for (struct piece *piece = task->pieces; piece < task->pieces + task->count; piece++) {
        *piece = (struct piece){.item = *item++, .result = READ_FAILED};
        if (commit_peek(journal, piece->item.extent)) piece->result = READ_OK;
        piece->starts_run =
            piece == task->pieces || gaps > MOST_GAPS || !can_coalesce(piece - 1, piece, run_start);
        size_t gap = piece->starts_run ? 0 : piece->item.extent.location - end_of(piece - 1);
        if (piece->starts_run) run_start = piece->item.extent.location;
        gaps += gap;
        size += gap;
        piece->offset = size;
        size += piece->item.extent.size;
    }
    return size;
}

struct read_task *read_start(struct journal *journal, const struct read_item *item, size_t count)
{
    struct read_task *task = malloc(sizeof *task + count * sizeof(struct piece));
    if (!task) return NULL;
    *task = (struct read_task){
        .base = {.kind = DISK_TASK_READ, .work = read_work}, .disk = journal->disk, .count = count};
    STAILQ_INIT(&task->base.parked);
    STAILQ_INIT(&task->base.parked_last);
    LIST_INSERT_HEAD(&journal->reads, task, all);
    task->size = lay_out(journal, task, item);
    journal->model->bytes_being_read += task->size;
    if (!(task->bytes = malloc(task->size + 1))) {
        read_free(journal, task);
        return NULL;
    }
    for (struct piece *piece = task->pieces; piece < task->pieces + count; piece++) {
        const char *unwritten = is_done(piece) ? commit_peek(journal, piece->item.extent) : NULL;
        if (unwritten) memcpy(task->bytes + piece->offset, unwritten, piece->item.extent.size);
    }
    journal->model->totals.cold_reads += count > 0;
    STAILQ_INSERT_TAIL(&journal->unstarted, &task->base, link);
    return task;
}

void read_start_empty(struct journal *journal)
{
    struct read_task *task = model_need(journal->model, read_start(journal, NULL, 0));
    if (task) task->base.instant = true;
}

static void on_start_read(struct storage *storage, struct queue *queue, const struct read_item *item,
                          size_t count)
{
    struct read_task *task = read_start(journal_of(storage), item, count);
    queue->reading = task ? &task->base : NULL;
    if (!task) return;
    task->queue_key = queue->key;
    task->base.instant = try_read_from_cache(task);
    task->base.is_pause = count == 0;
}

void reads_attach(struct storage *storage)
{
    storage->lost = on_lost;
    storage->start_read = on_start_read;
}

void read_free(struct journal *journal, struct read_task *task)
{
    journal->model->bytes_being_read -= task->size;
    LIST_REMOVE(task, all);
    free(task->bytes);
    free(task);
}

void journal_release_read(struct journal *journal)
{
    if (!journal->lent_read) return;
    read_free(journal, journal->lent_read);
    journal->lent_read = NULL;
    model_read_take_back(journal->model);
}

void read_done(struct journal *journal, struct read_task *task)
{
    struct queue *queue = queue_find_by_key(journal->model, task->queue_key);
    read_report_errors(journal, task);
    task->has_ended = true;
    if (task == journal->compaction.read) return; /* Its next step uses it. */
    if (!queue || queue->reading != &task->base) {
        read_free(journal, task);
        return;
    }
    if (journal->lent_read) read_free(journal, journal->lent_read);
    journal->lent_read = task;
    model_read_lend(journal->model, (struct slice){task->bytes, task->size});
    for (const struct piece *piece = task->pieces; piece < task->pieces + task->count; piece++)
        model_read_item(queue, &piece->item, piece->result, piece_bytes(task, piece));
    model_read_end(queue);
}

bool journal_read_for_step(struct journal *journal, struct step *step)
{
    if (step->obstacle != OBSTACLE_READ) return false;
    step_start_waiting(step);
    model_check(journal->model, step->obstacle != OBSTACLE_NO_MEMORY);
    for (struct disk_task *task; !journal->model->failed && (task = STAILQ_FIRST(&journal->unstarted));) {
        STAILQ_REMOVE_HEAD(&journal->unstarted, link);
        task->work(task);
        journal_task_done(journal, task);
    }
    *step = (struct step){.model = step->model};
    return !journal->model->failed;
}

bool open_page_now(struct journal *journal, struct page *page)
{
    struct step step = {.model = journal->model};
    bool opened;
    while (!(opened = index_open_page(page, 0, &step)) && journal_read_for_step(journal, &step)) continue;
    return opened;
}
