/* compaction.c: copies the few survivors out of mostly dead segments, so that an old message pins nothing.
 *
 * It changes only where entries point, and appends no record: until the next checkpoint says otherwise, a
 * restart finds the messages in their old places, which stay. That checkpoint then frees those segments.
 * The victims are chosen here after each checkpoint, or by reclaim.c when the disk is tight. */
#include <stdlib.h>

#include "journal/internal.h"

enum {
    SEGMENTS_COPIED_PER_PASS = 4,
    LEAST_SEGMENTS_GAINED =
        2, /* One is not worth it: the segment at a queue's head is about to die anyway. */
    BYTES_PER_STEP = 512 << 10,
    PAGES_PER_STEP = 4096,
    PAGES_OPENED_PER_STEP = 32,
};

int64_t compaction_allowance(const struct journal *journal)
{
    return MAX(SEGMENTS_COPIED_PER_PASS * journal->options.segment_size, 4 * journal->checkpoint_cost);
}

void compaction_begin(struct journal *journal)
{
    journal->maintenance = MAINTENANCE_COMPACT;
    journal->maintenance_waits = false;
    journal->slot = 0;
    journal->pass_bytes = 0;
    journal->next_id = INT64_MIN;
}

/* Space is kept below twice the live bytes. In an engine a segment takes up to a quarter more than its size.
 */
static bool is_sparse(const struct journal *journal, const struct segment *segment)
{
    return segment->live < (journal->disk->is_remote ? segment->size / 3 * 2 : segment->size / 2);
}

void compaction_consider(struct journal *journal, uint32_t before)
{
    int64_t allowed = compaction_allowance(journal), gain = 0;
    size_t count = 0;
    struct segment **segments = segments_by_live_bytes(journal, before, &count);
    for (size_t at = 0; at < count && segments[at]->live <= allowed; at++) {
        struct segment *segment = segments[at];
        if (!is_sparse(journal, segment)) continue;
        segment->victim = true;
        allowed -= segment->live;
        gain += segment->size - segment->live;
    }
    free(segments);
    /* The pass ends in a checkpoint, so it must win back more than that writes. */
    if (gain >= LEAST_SEGMENTS_GAINED * journal->options.segment_size + 2 * journal->checkpoint_cost)
        compaction_begin(journal);
}

static bool is_in_victim(const struct journal *journal, uint32_t number)
{
    const struct segment *segment = segment_find(journal, number);
    return segment && segment->victim;
}

static bool may_need_moving(const struct journal *journal, const struct page *page)
{
    if (!page->usage_current ||
        (page->stored.size && is_in_victim(journal, segment_of(page->stored.location))))
        return true;
    for (size_t i = 0; i < page->usage_count; i++)
        if (is_in_victim(journal, page->usage[i].segment)) return true;
    return false;
}

/* Starts reading the page's survivors from journal.next_id on, and moves that past them. */
static void read_survivors(struct journal *journal, struct page *page)
{
    struct read_item items[PAGE_ENTRIES];
    size_t count = 0, bytes = 0, at = page_search(page, journal->next_id);
    if (page->stored.size && is_in_victim(journal, segment_of(page->stored.location))) page_invalidate(page);
    for (; at < page->end && bytes < BYTES_PER_STEP; at++) {
        const struct entry *entry = &page->entries[at];
        if (entry->state == ENTRY_GONE || !is_in_victim(journal, segment_of(entry->location))) continue;
        items[count++] = payload_item(entry);
        bytes += entry_payload_size(entry);
    }
    journal->next_id = at < page->end ? page->entries[at].id : page->last_id + 1;
    struct read_task *task = count ? read_start(journal, page->queue, items, count) : NULL;
    if (task) journal->relocating = task->relocates = true;
}

static void end_pass(struct journal *journal)
{
    journal->maintenance = MAINTENANCE_IDLE;
    model_pin_page(journal->model, NULL);
    journal->wants_checkpoint = true;
}

/* No victim is empty yet, so a checkpoint would free nothing. What has been moved stays moved. */
static void abandon_pass(struct journal *journal)
{
    journal->maintenance = MAINTENANCE_IDLE;
    model_pin_page(journal->model, NULL);
    journal->reclaiming = journal->active->victim = false;
}

/* An ordinary pass has not reckoned with the room that is left, so it gives way like a put. A round of
 * reclaiming has, but large messages may pack worse than it expects: it spares its checkpoint's room. */
static bool room_to_copy(struct journal *journal, size_t bytes)
{
    bool may_copy = journal->reclaiming
                        ? room_after(journal, (int64_t)bytes) >= journal->survey.checkpoint_bytes
                        : !room_is_tight(journal);
    enum room room = may_copy
                         ? journal_reserve(journal, bytes, journal->reclaiming ? FOR_MAINTENANCE : FOR_PUT)
                         : ROOM_NONE;
    journal->maintenance_waits = room == ROOM_SOON;
    if (room == ROOM_NONE) abandon_pass(journal);
    return room == ROOM_READY;
}

/* The page stays in memory until its survivors have been moved. */
static bool open_page(struct journal *journal, struct page *page, struct step *step)
{
    journal->page_was_read &= page == journal->model->pinned_page;
    model_pin_page(journal->model, page);
    if (index_open_page(page, 0, step)) return true;
    if (step->obstacle != OBSTACLE_READ || (journal->page_was_read && !page->queue->reading)) {
        step_forget_obstacle(step);
        abandon_pass(journal); /* It cannot be read. */
        return false;
    }
    step_start_waiting(step);
    journal->page_was_read |= step->started_read;
    journal->maintenance_waits = true;
    return false;
}

void compaction_step(struct journal *journal)
{
    struct model *model = journal->model;
    /* A long pass must not let the replay grow. What it has moved stays moved, and the next goes on from
     * there. */
    if (!journal->reclaiming &&
        journal->replay_cost >= 3 * checkpoint_interval(journal) + journal->pass_bytes) {
        end_pass(journal);
        return;
    }
    if (!room_to_copy(journal, 0)) return;
    struct step step = {.model = model};
    for (size_t looked = 0; looked < PAGES_PER_STEP && step.pages < PAGES_OPENED_PER_STEP &&
                            !journal->relocating && !step_is_stopped(&step);
         looked++) {
        if (journal->slot == model->slots.size) {
            end_pass(journal);
            return;
        }
        struct queue *queue = model_slot(model, journal->slot);
        size_t at = queue ? index_page_at(queue, journal->next_id) : 0;
        if (!queue || at == queue->pages.size) {
            journal->slot++;
            journal->next_id = INT64_MIN;
            continue;
        }
        struct page *page = queue_page(queue, at);
        if (!may_need_moving(journal, page))
            journal->next_id = page->last_id + 1;
        else if (open_page(journal, page, &step))
            read_survivors(journal, page);
        else
            return;
    }
}

void compaction_relocate(struct journal *journal, struct queue *queue, const struct read_task *task)
{
    journal->relocating = false;
    if (journal->in_transaction) {
        journal->next_id = task->pieces->item.id; /* They are read again once it has ended. */
        return;
    }
    /* The page was pinned, so it is gone only if its messages are. */
    struct page *page = queue ? journal->model->pinned_page : NULL;
    for (const struct piece *piece = task->pieces; page && piece < task->pieces + task->count; piece++) {
        struct entry_ref ref =
            piece->item.id >= page->first_id ? index_find(queue, piece->item.id, NULL) : NO_ENTRY;
        if (!ref.entry || ref.entry->location != piece->item.extent.location) continue;
        if (piece->result != READ_OK) {
            /* It is reported when somebody asks for the message. Until then, do not try it at every pass. */
            struct segment *segment = segment_find(journal, segment_of(ref.entry->location));
            if (segment) segment->unreadable = true;
            continue;
        }
        if (!room_to_copy(journal, piece->item.extent.size)) {
            journal->next_id = piece->item.id;
            return;
        }
        ref.entry->location = append_blob(journal, piece_bytes(task, piece), 1);
        page_invalidate(ref.page);
        journal->pass_bytes += piece->item.extent.size;
        journal->model->totals.bytes_compacted += piece->item.extent.size;
    }
}
