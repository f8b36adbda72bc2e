#include "journal/inspect.h"

#include <inttypes.h>

#include "journal/internal.h"

#define INSPECTION_MEMORY (16 * MIB)

static void report_progress(struct inspection *inspection, int64_t bytes)
{
    if (inspection->on_progress) inspection->on_progress(inspection, bytes);
}

/* Recovers the folder without writing to it, and fills in the inspection's counts. */
static struct journal *open_to_read(struct disk *disk, struct inspection *inspection,
                                    struct recovered *recovered, struct error *error)
{
    struct journal_options options = {.memory = INSPECTION_MEMORY, .wall_now = clock_wall_ms()};
    struct rulebook *book = rulebook_create();
    struct journal *journal = book ? journal_create(disk, &options, book) : NULL;
    if (!journal) {
        error_set(error, "out of memory");
        return NULL;
    }
    journal->inspection = inspection;
    if (!recover(journal, recovered, error) ||
        (!recovered->end && !error_set(error, "%s is not a data folder: it has no segments", disk->name))) {
        journal_destroy(journal);
        return NULL;
    }
    for (size_t at = 0; at < journal->segments.size; at++) {
        struct segment *segment = segment_at(journal, at);
        if (segment->number > segment_of(recovered->end)) break;
        if (segment->number == segment_of(recovered->end))
            segment->size = MIN(segment->size, offset_of(recovered->end));
        inspection->segments++;
        inspection->total_bytes += segment->size;
    }
    for (size_t slot = 0; slot < journal->model->slots.size; slot++) {
        const struct queue *queue = model_slot(journal->model, slot);
        int64_t messages = count_in(&queue->counts, STATES_ALL);
        inspection->queues += queue->kept || messages;
        inspection->messages += messages;
        inspection->message_bytes += queue->counts.bytes;
    }
    return journal;
}

/* Verifies the commits from before the last checkpoint. Recovery has already verified the later ones. */
static bool check_old_commits(struct journal *journal, uint64_t replayed_from, struct error *error)
{
    struct buffer bytes = {0};
    struct commit_header commit, previous = {0};
    bool readable = true;
    for (size_t at = 0; readable && at < (size_t)journal->inspection->segments; at++) {
        const struct segment *segment = segment_at(journal, at);
        uint64_t position = position_at(segment->number, SEGMENT_HEADER_SIZE);
        readable = segment_read(journal, segment, position <= replayed_from ? INT64_MAX : 0, &bytes, error);
        while (commit_find(buffer_slice(&bytes), position, journal->model->seed, &commit) &&
               commit.position <= replayed_from) {
            bool follows = previous.sequence && segment_of(previous.position) + 1 >= segment->number;
            bool is_next = follows && commit.sequence == previous.sequence + 1; /* So any gap is padding. */
            if (commit.position != position && !is_next)
                report_damage(journal, segment->number,
                              "the commits from offset %" PRIu32 " to %" PRIu32 " are damaged",
                              offset_of(position), offset_of(commit.position));
            else if (follows && !is_next)
                report_damage(journal, segment_of(previous.position), "its last commits are damaged");
            previous = commit;
            position = commit.position + commit_align(commit.size);
        }
        report_progress(journal->inspection, segment->size);
    }
    buffer_free(&bytes);
    return readable;
}

static bool check_payloads(struct journal *journal, const struct queue *queue, const struct read_item *items,
                           size_t count)
{
    struct read_task *task = model_need(journal->model, read_start(journal, items, count));
    if (!task) return false;
    STAILQ_REMOVE_HEAD(&journal->unstarted, link);
    task->base.work(&task->base);
    read_report_errors(journal, task);
    for (const struct piece *piece = task->pieces; piece < task->pieces + count; piece++)
        if (piece->result == READ_DAMAGED) journal->storage.lost(&journal->storage, queue, &piece->item);
    bool readable = !task->error;
    read_free(journal, task);
    return readable;
}

static bool check_page(struct journal *journal, struct page *page)
{
    enum { BYTES_AT_ONCE = 4 << 20 };
    struct read_item items[PAGE_ENTRIES];
    bool was_cold = page_is_cold(page);
    report_progress(journal->inspection, page->counts.bytes);
    if (!open_page_now(journal, page)) return false;
    for (size_t at = page->start; at < page->end;) {
        size_t count = 0;
        for (size_t bytes = 0; at < page->end && bytes < BYTES_AT_ONCE; at++) {
            if (page->entries[at].state == ENTRY_GONE) continue;
            items[count++] = payload_item(&page->entries[at]);
            bytes += entry_payload_size(&page->entries[at]);
        }
        if (!check_payloads(journal, page->queue, items, count)) return false;
    }
    if (page->start == page->end) return true;
    page_close(page);
    if (was_cold && !page->entries) page_make_cold(page);
    return true;
}

static bool check_messages(struct journal *journal, struct error *error)
{
    for (size_t slot = 0; slot < journal->model->slots.size; slot++) {
        const struct queue *queue = model_slot(journal->model, slot);
        for (size_t at = 0; at < queue->pages.size; at++)
            if (!check_page(journal, queue_page(queue, at)))
                return error_set(error, "%s",
                                 journal->model->failed ? "out of memory" : "a segment could not be read");
    }
    return true;
}

bool journal_check(struct disk *disk, struct inspection *inspection, struct error *error)
{
    struct recovered recovered;
    struct journal *journal = open_to_read(disk, inspection, &recovered, error);
    if (!journal) return false;
    inspection->total_bytes += inspection->message_bytes;
    bool checked = check_old_commits(journal, recovered.begin, error) && check_messages(journal, error);
    journal_destroy(journal);
    return checked;
}

static int write_file(struct disk *disk, const char *name, struct slice bytes)
{
    int file = disk->open(disk, UNFINISHED_SEGMENT, DISK_CREATE);
    if (file < 0) return file;
    int status = disk->write(disk, file, bytes, 0);
    if (status == 0) status = disk->sync(disk, file);
    disk->close(disk, file);
    if (status == 0) status = disk->rename(disk, UNFINISHED_SEGMENT, name);
    return status < 0 ? status : disk->sync_folder(disk);
}

static void note_any_file(void *found, const char *name, int64_t size)
{
    /* Empty files are ignored, because opening the folder created its lock files. */
    *(bool *)found |=
        size > 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, "lost+found") != 0;
}

bool journal_backup(struct disk *from, struct disk *to, struct inspection *inspection, struct error *error)
{
    bool occupied = false;
    int status = to->list(to, note_any_file, &occupied);
    if (status < 0) return error_set_errno(error, -status, "cannot list %s", to->name);
    if (occupied) return error_set(error, "%s is not empty: a backup needs a new folder", to->name);
    struct recovered recovered;
    struct journal *journal = open_to_read(from, inspection, &recovered, error);
    struct buffer bytes = {0};
    bool copied = journal != NULL;
    for (size_t at = (size_t)inspection->segments; copied && at-- > 0;) {
        const struct segment *segment = segment_at(journal, at);
        struct file_name name = segment_name(segment->number);
        copied = segment_read(journal, segment, INT64_MAX, &bytes, error);
        if (copied && (status = write_file(to, name.text, buffer_slice(&bytes))) < 0)
            copied = error_set_errno(error, -status, "cannot write %s/%s", to->name, name.text);
        report_progress(inspection, segment->size);
    }
    buffer_free(&bytes);
    journal_destroy(journal);
    return copied;
}
