/* compaction.c: copies the live messages out of mostly dead segments (the *victims*), so that one old
 * message does not keep a whole segment on disk.
 *
 * It changes only where index entries point, and logs no record of that. Until the next checkpoint, a
 * restart finds the messages in their old places, which are still there. That checkpoint stores the new
 * places and frees the victims. They are chosen here after each checkpoint, or by reclaim.c when the disk
 * is full. */
#include <stdlib.h>

#include "journal/internal.h"

enum {
    SEGMENTS_COPIED_PER_PASS = 4,
    /* One is not enough: the segment at a queue's head is often mostly dead, and will soon be all dead. */
    LEAST_SEGMENTS_GAINED = 2,
    BYTES_PER_STEP = 512 << 10,
    PAGES_PER_STEP = 4096,
    PAGES_OPENED_PER_STEP = 32,
};

int64_t compaction_pass_limit(const struct journal *journal)
{
    return MAX(SEGMENTS_COPIED_PER_PASS * journal->options.segment_size, 4 * journal->last_checkpoint_bytes);
}

void compaction_begin(struct journal *journal)
{
    journal->maintenance = MAINTENANCE_COMPACT;
    journal->maintenance_waits = false;
    journal->cursor_slot = 0;
    journal->pass_bytes = 0;
    journal->cursor_id = INT64_MIN;
}

/* Compacting the segments that are under half live keeps disk use below twice the live bytes. In an engine
 * a segment takes up to a quarter more memory than its size, so the threshold is higher there. */
static bool is_sparse(const struct journal *journal, const struct segment *segment)
{
    return segment->live < (journal->disk->is_remote ? segment->size / 3 * 2 : segment->size / 2);
}

void compaction_begin_if_worthwhile(struct journal *journal, uint32_t before)
{
    int64_t budget = compaction_pass_limit(journal), gain = 0;
    size_t count = 0;
    struct segment **segments = segments_by_live_bytes(journal, before, &count);
    for (size_t at = 0; at < count && segments[at]->live <= budget; at++) {
        struct segment *segment = segments[at];
        if (!is_sparse(journal, segment)) continue;
        segment->victim = true;
        budget -= segment->live;
        gain += segment->size - segment->live;
    }
    free(segments);
    /* The pass must be followed by a checkpoint, so it has to free more than that writes. */
    if (gain >= LEAST_SEGMENTS_GAINED * journal->options.segment_size + 2 * journal->last_checkpoint_bytes)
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

/* Starts reading the page's payloads that lie in victims, from journal.cursor_id on, and moves the cursor
 * past them. */
static void read_live_payloads(struct journal *journal, struct page *page)
{
    struct read_item items[PAGE_ENTRIES];
    size_t count = 0, bytes = 0, at = page_search(page, journal->cursor_id);
    if (page->stored.size && is_in_victim(journal, segment_of(page->stored.location))) page_invalidate(page);
    for (; at < page->end && bytes < BYTES_PER_STEP; at++) {
        const struct entry *entry = &page->entries[at];
        if (entry->state == ENTRY_GONE || !is_in_victim(journal, segment_of(entry->location))) continue;
        items[count++] = payload_item(entry);
        bytes += entry_payload_size(entry);
    }
    journal->cursor_id = at < page->end ? page->entries[at].id : page->last_id + 1;
    struct read_task *task = count ? read_start(journal, page->queue, items, count) : NULL;
    if (task) journal->relocating = task->relocates = true;
}

static void end_pass(struct journal *journal)
{
    journal->maintenance = MAINTENANCE_IDLE;
    model_pin_page(journal->model, NULL);
    keys_leave_victims(journal);
    journal->wants_checkpoint = true;
}

/* Gives up without a checkpoint, which would free nothing as no victim is empty yet. The messages already
 * copied keep their new places. */
static void abandon_pass(struct journal *journal)
{
    journal->maintenance = MAINTENANCE_IDLE;
    model_pin_page(journal->model, NULL);
    journal->reclaiming = journal->active->victim = false;
}

/* Reserves room to copy a payload, and abandons the pass if there is none. An ordinary pass was not
 * planned to fit the room that is left, so it is refused whenever a put would be. A round of reclaim.c was
 * planned to fit, but large messages may pack worse than expected, so it stops before it would use the
 * room of its checkpoint. */
static bool try_reserve_for_copy(struct journal *journal, size_t bytes)
{
    bool may_copy = journal->reclaiming
                        ? room_after(journal, (int64_t)bytes) >= journal->survey.checkpoint_bytes
                        : !disk_is_full(journal);
    enum room room = may_copy
                         ? journal_reserve(journal, bytes, journal->reclaiming ? FOR_MAINTENANCE : FOR_PUT)
                         : ROOM_NONE;
    journal->maintenance_waits = room == ROOM_SOON;
    if (room == ROOM_NONE) abandon_pass(journal);
    return room == ROOM_READY;
}

/* Pins the page, so that it stays in memory until its payloads have been copied. */
static bool try_open_page(struct journal *journal, struct page *page, struct step *step)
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
    /* No checkpoint can run during a pass, so a long one is cut short to bound the replay. The messages
     * already copied keep their new places, and the next pass does the rest. */
    if (!journal->reclaiming &&
        journal->replay_cost >= 3 * checkpoint_interval(journal) + journal->pass_bytes) {
        end_pass(journal);
        return;
    }
    if (!try_reserve_for_copy(journal, 0)) return;
    struct step step = {.model = model};
    for (size_t visited = 0; visited < PAGES_PER_STEP && step.pages < PAGES_OPENED_PER_STEP &&
                             !journal->relocating && !step_is_stopped(&step);
         visited++) {
        if (journal->cursor_slot == model->slots.size) {
            end_pass(journal);
            return;
        }
        struct queue *queue = model_slot(model, journal->cursor_slot);
        size_t at = queue ? index_page_at(queue, journal->cursor_id) : 0;
        if (!queue || at == queue->pages.size) {
            journal->cursor_slot++;
            journal->cursor_id = INT64_MIN;
            continue;
        }
        struct page *page = queue_page(queue, at);
        if (!may_need_moving(journal, page))
            journal->cursor_id = page->last_id + 1;
        else if (try_open_page(journal, page, &step))
            read_live_payloads(journal, page);
        else
            return;
    }
}

void compaction_relocate(struct journal *journal, struct queue *queue, const struct read_task *task)
{
    journal->relocating = false;
    if (journal->in_transaction) {
        journal->cursor_id = task->pieces->item.id; /* Read them again when the transaction has ended. */
        return;
    }
    /* The page was pinned, so it is gone only if its messages are. */
    struct page *page = queue ? journal->model->pinned_page : NULL;
    for (const struct piece *piece = task->pieces; page && piece < task->pieces + task->count; piece++) {
        struct entry_ref ref =
            piece->item.id >= page->first_id ? index_find(queue, piece->item.id, NULL) : NO_ENTRY;
        if (!ref.entry || ref.entry->location != piece->item.extent.location) continue;
        if (piece->result != READ_OK) {
            /* The damage is reported when a client asks for the message. Until then, keep later passes
             * from trying this segment again. */
            struct segment *segment = segment_find(journal, segment_of(ref.entry->location));
            if (segment) segment->unreadable = true;
            continue;
        }
        if (!try_reserve_for_copy(journal, piece->item.extent.size)) {
            journal->cursor_id = piece->item.id;
            return;
        }
        ref.entry->location = append_blob(journal, piece_bytes(task, piece), 1);
        page_invalidate(ref.page);
        journal->pass_bytes += piece->item.extent.size;
        journal->model->totals.bytes_compacted += piece->item.extent.size;
    }
}
