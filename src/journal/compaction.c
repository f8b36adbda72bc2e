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
    PATIENT_ATTEMPTS = 3,
};

int64_t compaction_allowance(const struct journal *journal)
{
    return MAX(SEGMENTS_COPIED_PER_PASS * journal->options.segment_size, 4 * journal->checkpoint_cost);
}

void compaction_begin(struct journal *journal)
{
    journal->upkeep = UPKEEP_COMPACT;
    journal->upkeep_waits = false;
    journal->slot = journal->attempts = 0;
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
    struct wanted wanted[PAGE_ENTRIES];
    size_t count = 0, bytes = 0, at = page_search(page, journal->next_id);
    if (page->stored.size && is_in_victim(journal, segment_of(page->stored.location))) page_changed(page);
    for (; at < page->end && bytes < BYTES_PER_STEP; at++) {
        const struct entry *entry = &page->entries[at];
        if (entry->state == ENTRY_GONE || !is_in_victim(journal, segment_of(entry->location))) continue;
        wanted[count++] = wanted_payload(entry);
        bytes += entry_payload_size(entry);
    }
    journal->next_id = at < page->end ? page->entries[at].id : page->last_id + 1;
    struct read_job *job = count ? read_start(journal, page->queue, wanted, count) : NULL;
    if (job) journal->relocating = job->relocates = true;
}

static void end_pass(struct journal *journal)
{
    journal->upkeep = UPKEEP_IDLE;
    journal->wants_checkpoint = true;
}

/* No victim is empty yet, so a checkpoint would free nothing. What has been moved stays moved. */
static void abandon_pass(struct journal *journal)
{
    journal->upkeep = UPKEEP_IDLE;
    journal->reclaiming = journal->active->victim = false;
}

/* An ordinary pass has not reckoned with the room that is left, so it gives way like a put. A round of
 * reclaiming has, but large messages may pack worse than it expects: it spares its checkpoint's room. */
static bool room_to_copy(struct journal *journal, size_t bytes)
{
    bool may_copy = journal->reclaiming
                        ? room_after(journal, (int64_t)bytes) >= journal->survey.checkpoint_bytes
                        : !room_is_tight(journal);
    enum room room =
        may_copy ? journal_room(journal, bytes, journal->reclaiming ? FOR_UPKEEP : FOR_PUT) : ROOM_NONE;
    journal->upkeep_waits = room == ROOM_SOON;
    if (room == ROOM_NONE) abandon_pass(journal);
    return room == ROOM_READY;
}

void compaction_step(struct journal *journal)
{
    struct model *model = journal->model;
    /* A long pass must not let the replay grow. What it has moved stays moved, and the next goes on from
     * there. */
    if (!journal->reclaiming && journal->debt >= 3 * checkpoint_interval(journal) + journal->pass_bytes) {
        end_pass(journal);
        return;
    }
    if (!room_to_copy(journal, 0)) return;
    model_begin(model, journal->attempts < PATIENT_ATTEMPTS);
    for (size_t looked = 0; looked < PAGES_PER_STEP && !journal->relocating && !model->failed; looked++) {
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
        if (!may_need_moving(journal, page)) {
            journal->next_id = page->last_id + 1;
        } else if (index_reach(page, 0)) {
            read_survivors(journal, page);
            journal->attempts = 0;
            model->patient = true;
        } else {
            journal->attempts++;
            journal->upkeep_waits = model->obstacle == OBSTACLE_LATER;
            if (!journal->upkeep_waits) abandon_pass(journal);
            return;
        }
    }
}

void compaction_relocate(struct journal *journal, struct queue *queue, const struct read_job *job)
{
    journal->relocating = false;
    model_begin(journal->model, false);
    for (const struct piece *piece = job->pieces; queue && piece < job->pieces + job->count; piece++) {
        struct spot spot = index_find(queue, piece->wanted.id);
        if (!spot.entry || spot.entry->location != piece->wanted.extent.location) continue;
        if (!piece->intact) {
            /* It is reported when somebody asks for the message. Until then, do not try it at every pass. */
            struct segment *segment = segment_find(journal, segment_of(spot.entry->location));
            if (segment) segment->unreadable = true;
            continue;
        }
        if (!room_to_copy(journal, piece->wanted.extent.size)) {
            journal->next_id = piece->wanted.id;
            return;
        }
        spot.entry->location = append_blob(journal, piece_bytes(job, piece), 1);
        page_changed(spot.page);
        journal->pass_bytes += piece->wanted.extent.size;
        journal->model->totals.bytes_compacted += piece->wanted.extent.size;
    }
}
