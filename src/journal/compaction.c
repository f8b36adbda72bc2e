/* compaction.c: copies the live messages out of mostly dead segments (the *victims*), so that one old
 * message does not keep a whole segment on disk.
 *
 * It changes only where index entries point, and logs no record of that. Until the next checkpoint, a
 * restart finds the messages in their old places, which are still there. That checkpoint stores the new
 * places and frees the victims. They are chosen here after each checkpoint, or by reclaim.c when the disk
 * is full.
 *
 * A pass works on a *batch* of index pages at a time, from any number of queues. It pins them in memory,
 * reads those that are cold, reads their payloads in the order in which they lie on disk, and appends
 * those in the order of the queues. So its reads and syncs follow the bytes moved, not the number of
 * queues. */
#include <stdlib.h>

#include "journal/internal.h"

enum {
    SEGMENTS_COPIED_PER_PASS = 4,
    /* One is not enough: the segment at a queue's head is often mostly dead, and will soon be all dead. */
    LEAST_SEGMENTS_GAINED = 2,
    PACKED_ENTRY_BYTES = 24, /* About. */
};

/* Requests run between steps and may free the page, so it is named by its ids rather than by a pointer. */
struct batch_page {
    uint64_t queue_key;
    struct id_range ids; /* Those that have yet to be looked at. */
};

int64_t compaction_pass_limit(const struct journal *journal)
{
    return MAX(SEGMENTS_COPIED_PER_PASS * journal->options.segment_size, 4 * journal->last_checkpoint_bytes);
}

void compaction_begin(struct journal *journal)
{
    maintenance_begin(journal, MAINTENANCE_COMPACT);
    journal->compaction.bytes_copied = 0;
}

/* Compacting the segments that are under half live keeps disk use below twice the live bytes. In an engine
 * a segment takes up to a quarter more memory than its size, so the threshold is higher there. */
static bool is_sparse(const struct journal *journal, const struct segment *segment)
{
    int64_t enough = journal->disk->is_remote ? segment->size / 3 * 2 : segment->size / 2;
    /* Large items may leave a segment that empty when nothing in it has died. Their copies would too, and be
     * copied again for ever. */
    bool is_packed = segment->written >= segment->size - enough - 2 * room_slack(journal) &&
                     segment->live >= segment->written - room_slack(journal);
    return segment->live < enough && !is_packed;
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

static bool is_stored_in_victim(const struct journal *journal, const struct page *page)
{
    return page->stored.size && is_in_victim(journal, segment_of(page->stored.location));
}

static bool must_move(const struct journal *journal, const struct entry *entry)
{
    return entry->state != ENTRY_GONE && is_in_victim(journal, segment_of(entry->location));
}

static int64_t payload_bytes_in_victims(const struct journal *journal, const struct page *page)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < page->usage_count; i++)
        if (is_in_victim(journal, page->usage[i].segment)) bytes += page->usage[i].bytes;
    return bytes;
}

static size_t batch_size(const struct journal *journal)
{
    return journal->compaction.batch.size / sizeof(struct batch_page);
}

static struct batch_page *batch_at(const struct journal *journal, size_t index)
{
    return (struct batch_page *)(void *)journal->compaction.batch.data + index;
}

/* NULL if it has been emptied since it joined the batch. */
static struct page *find_page(const struct journal *journal, const struct batch_page *wanted)
{
    const struct queue *queue = queue_find_by_key(journal->model, wanted->queue_key);
    size_t at = queue ? index_page_at(queue, wanted->ids.last_id) : 0;
    return queue && at < queue->pages.size && queue_page(queue, at)->pinned ? queue_page(queue, at) : NULL;
}

/* Takes pages from the cursor on, until they are a step's worth of work or of payloads, or fill their share
 * of memory. */
static void fill_batch(struct journal *journal)
{
    int64_t payload_bytes = 0, entries = 0;
    int64_t most_entries = journal->model->packed_pages.budget / 4 / PACKED_ENTRY_BYTES;
    for (struct page *page; payload_bytes < journal->pacing.step_budget && entries <= most_entries &&
                            (page = cursor_take_page(journal, keys_leave_victims));) {
        int64_t bytes = payload_bytes_in_victims(journal, page);
        if (bytes == 0 && !is_stored_in_victim(journal, page)) continue;
        struct batch_page added = {page->queue->key, {page->first_id, page->last_id}};
        buffer_add(&journal->compaction.batch, (struct slice){(const char *)&added, sizeof added});
        if (!model_check(journal->model, !journal->compaction.batch.failed)) return;
        page_set_pinned(page, true);
        payload_bytes += bytes;
        entries += count_in(&page->counts, STATES_ALL);
        /* Later steps unpack it to list its payloads and again to move them, and then pack it. */
        maintenance_charge(journal, READ_COST + 3 * entries_cost(page));
    }
}

static void release_read(struct journal *journal)
{
    if (journal->compaction.read) read_free(journal, journal->compaction.read);
    journal->compaction.read = NULL;
}

static void release_batch(struct journal *journal)
{
    for (size_t at = 0; at < batch_size(journal); at++) {
        struct page *page = find_page(journal, batch_at(journal, at));
        if (page) page_set_pinned(page, false);
    }
    buffer_free(&journal->compaction.batch);
    journal->compaction.pages_done = 0;
    release_read(journal);
}

static void end_pass(struct journal *journal)
{
    release_batch(journal);
    journal->maintenance = MAINTENANCE_IDLE;
    journal->wants_checkpoint = true;
}

/* Gives up without a checkpoint, which would free nothing as no victim is empty yet. The messages already
 * copied keep their new places. */
static void abandon_pass(struct journal *journal)
{
    release_batch(journal);
    journal->maintenance = MAINTENANCE_IDLE;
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
    if (room >= ROOM_NONE) abandon_pass(journal);
    return room == ROOM_READY;
}

static void add_item(struct buffer *items, struct read_item item)
{
    buffer_add(items, (struct slice){(const char *)&item, sizeof item});
}

/* Compares two read items, or two pieces, which begin with one. */
static int by_location(const void *a, const void *b)
{
    uint64_t first = ((const struct read_item *)a)->extent.location;
    uint64_t second = ((const struct read_item *)b)->extent.location;
    return (first > second) - (first < second);
}

/* Starts a read in place of the last one, and frees the list of items. */
static void start_read(struct journal *journal, struct buffer *items)
{
    size_t count = items->size / sizeof(struct read_item);
    release_read(journal);
    if (!items->failed) {
        qsort(items->data, count, sizeof(struct read_item), by_location);
        journal->compaction.read = read_start(journal, (const struct read_item *)(void *)items->data, count);
    }
    buffer_free(items);
    journal->maintenance_waits = journal->compaction.read != NULL;
    if (!journal->compaction.read) abandon_pass(journal); /* Out of memory. */
}

static void read_cold_pages(struct journal *journal)
{
    struct buffer items = {0};
    for (size_t at = journal->compaction.pages_done; at < batch_size(journal); at++) {
        const struct page *page = find_page(journal, batch_at(journal, at));
        if (page && page_is_cold(page)) add_item(&items, page_item(page));
    }
    start_read(journal, &items);
}

/* Reads a step's worth of the batch's next payloads, up to its next cold page. */
static void read_payloads_to_move(struct journal *journal)
{
    struct buffer items = {0};
    int64_t work = 0, budget = journal->pacing.step_budget;
    for (size_t at = journal->compaction.pages_done; at < batch_size(journal) && work < budget; at++) {
        const struct batch_page *next = batch_at(journal, at);
        const struct page *page = find_page(journal, next);
        if (page && page_is_cold(page)) break;
        size_t count = 0;
        const struct entry *entries = page ? page_view(page, journal->scratch, &count) : NULL;
        for (size_t i = 0; i < count && entries[i].id <= next->ids.last_id && work < budget; i++) {
            if (entries[i].id < next->ids.first_id || !must_move(journal, &entries[i])) continue;
            add_item(&items, payload_item(&entries[i]));
            work += READ_COST + (int64_t)entry_payload_size(&entries[i]);
        }
    }
    maintenance_charge(journal, work);
    start_read(journal, &items);
}

/* What the latest read found at this location. NULL if it did not include it, or failed to read it. */
static const struct piece *find_piece(const struct journal *journal, uint64_t location)
{
    const struct read_task *read = journal->compaction.read;
    struct piece wanted = {.item.extent.location = location};
    const struct piece *piece =
        read ? bsearch(&wanted, read->pieces, read->count, sizeof wanted, by_location) : NULL;
    return piece && piece->result != READ_FAILED ? piece : NULL;
}

/* Hands the pages that have been read to the model. False if the step must end. */
static bool load_cold_pages(struct journal *journal)
{
    for (size_t at = journal->compaction.pages_done; at < batch_size(journal); at++) {
        struct page *page = find_page(journal, batch_at(journal, at));
        if (!page || !page_is_cold(page)) continue;
        const struct piece *piece = find_piece(journal, page->stored.location);
        if (!piece) {
            abandon_pass(journal); /* It cannot be read. */
            return false;
        }
        /* The model drops a damaged page, and logs the removal. */
        if (piece->result == READ_DAMAGED && !try_reserve_for_copy(journal, page->queue->name.size))
            return false;
        model_read_item(page->queue, &piece->item, piece->result,
                        piece_bytes(journal->compaction.read, piece));
    }
    return !journal->model->failed;
}

/* Keeps later passes from trying the segment again. The trouble is reported to whoever asks for the message.
 */
static struct segment *mark_unreadable(struct journal *journal, const struct piece *piece)
{
    struct segment *segment = segment_find(journal, segment_of(piece->item.extent.location));
    segment->unreadable = true;
    return segment;
}

/* A read stops at its first failure. That segment is given up, and the pieces after it will be read again. */
static void drop_failed_victim(struct journal *journal)
{
    const struct piece *piece = journal->compaction.read->pieces;
    while (piece->result != READ_FAILED) piece++;
    mark_unreadable(journal, piece)->victim = false;
}

enum move_result { MOVED_ALL, MOVE_NEEDS_READ, MOVE_LACKS_ROOM };

/* Appends those payloads of an open page that the latest read has fetched. */
static enum move_result move_payloads(struct journal *journal, struct page *page, struct id_range *ids)
{
    if (is_stored_in_victim(journal, page)) page_invalidate(page);
    for (size_t at = page_search(page, ids->first_id); at < page->end && page->entries[at].id <= ids->last_id;
         at++) {
        struct entry *entry = &page->entries[at];
        if (!must_move(journal, entry)) continue;
        ids->first_id = entry->id;
        const struct piece *piece = find_piece(journal, entry->location);
        if (!piece) return MOVE_NEEDS_READ;
        if (piece->result == READ_DAMAGED) {
            mark_unreadable(journal, piece);
            continue;
        }
        if (!try_reserve_for_copy(journal, piece->item.extent.size)) return MOVE_LACKS_ROOM;
        entry->location = append_blob(journal, piece_bytes(journal->compaction.read, piece), 1);
        page_invalidate(page);
        journal->compaction.bytes_copied += piece->item.extent.size;
        journal->model->totals.bytes_compacted += piece->item.extent.size;
    }
    return MOVED_ALL;
}

/* Goes through the batch as far as the latest read allows, and then starts the next. True when it is done. */
static bool move_batch(struct journal *journal)
{
    for (size_t *done = &journal->compaction.pages_done; *done < batch_size(journal); ++*done) {
        struct batch_page *next = batch_at(journal, *done);
        struct page *page = find_page(journal, next);
        if (!page) continue;
        if (page_is_cold(page)) {
            read_cold_pages(journal);
            return false;
        }
        /* A page that was packed is packed again at once, or it would push out the ones that are in use. */
        bool was_open = page_is_open(page);
        if (!was_open && !page_open(page)) return false;
        enum move_result result = move_payloads(journal, page, &next->ids);
        if (!was_open) page_close(page);
        if (result == MOVE_NEEDS_READ) read_payloads_to_move(journal);
        if (result != MOVED_ALL) return false;
    }
    return true;
}

void compaction_step(struct journal *journal)
{
    const struct read_task *read = journal->compaction.read;
    journal->maintenance_waits = read && !read->has_ended;
    if (journal->maintenance_waits) return;
    /* No checkpoint can run during a pass, so a long one is cut short to bound the replay. The messages
     * already copied keep their new places, and the next pass does the rest. */
    if (!journal->reclaiming &&
        journal->replay_cost >= 3 * checkpoint_interval(journal) + journal->compaction.bytes_copied) {
        end_pass(journal);
        return;
    }
    if (!try_reserve_for_copy(journal, 0)) return;
    if (read && read->pieces->item.is_page) {
        if (!load_cold_pages(journal)) return;
    } else if (read && read->error) {
        drop_failed_victim(journal);
    }
    while (move_batch(journal)) {
        release_batch(journal);
        if (cursor_is_at_end(journal)) {
            end_pass(journal);
            return;
        }
        if (!maintenance_has_budget(journal)) return;
        fill_batch(journal);
    }
}
