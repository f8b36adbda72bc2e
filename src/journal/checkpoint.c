/* checkpoint.c: bounds what a restart must replay, and finds the segments that are no longer needed.
 *
 * A checkpoint holds no message: it lists each queue's index pages, which are stored as they change. It is
 * taken a few queues at a time while work goes on, so each queue's snapshot notes where the log then stood,
 * and a replay passes over that queue's earlier records. Adding up what the snapshots refer to tells each
 * segment's live bytes, so no count has to be kept right as messages come and go. */
#include <stdlib.h>

#include "journal/internal.h"

enum {
    WORK_PER_STEP = 256 << 10, /* In bytes written, or their equivalent. */
    LOOK_COST = 16,
    QUEUE_COST = 256,
    SEGMENTS_BETWEEN = 2,
    /* Pages are mostly written once in any case. The list of them is written every time, and is kept to a
     * fraction of the log. */
    COST_RATIO = 3,
};

/* Saving memory is never worth the reserve: the page may well change again. */
static bool room_to_evict(struct journal *journal, size_t bytes)
{
    return room_is_free(journal, (int64_t)bytes) && journal_reserve(journal, bytes, FOR_CHANGE) == ROOM_READY;
}

static bool save_page(struct journal *journal, struct page *page, bool (*find_room)(struct journal *, size_t))
{
    if (!page_survey(page, journal->scratch)) return false;
    if (page_is_stored(page) || page->usage_count == 0) return true;
    if (!page_pack(page)) return false;
    if (page->stored.size) return true; /* Its patch says it all. */
    if (!find_room(journal, 2 * page->packed.size)) return false;
    page->stored = append_twice(journal, buffer_slice(&page->packed));
    return true;
}

bool store_page(struct storage *storage, struct page *page)
{
    return save_page(journal_of(storage), page, room_to_evict);
}

int64_t listing_estimate(const struct model *model)
{
    enum { PER_QUEUE = 40, PER_PAGE = 48, PER_KEY = 28 };
    return model->description_bytes + PER_QUEUE * (int64_t)HASH_COUNT(model->table) +
           PER_PAGE * model->page_count + model->patch_bytes + PER_KEY * (int64_t)HASH_COUNT(model->keys);
}

/* A running sum of the index bytes that have come to need storing. A record adds about an entry to a page,
 * and the least change to a stored page means storing all of it again. */
static int64_t churn(const struct journal *journal)
{
    enum { PER_RECORD = 16 };
    return PER_RECORD * (int64_t)journal->marks.records + journal->model->outdated_bytes;
}

static int64_t estimate_with(const struct journal *journal, int64_t more_unstored)
{
    const struct model *model = journal->model;
    int64_t unstored = churn(journal) - journal->churn_stored + more_unstored;
    int64_t in_memory = model->packed_pages.bytes + model->pinned_pages.bytes + model->open_pages.bytes / 2;
    return 2 * (listing_estimate(model) + MIN(unstored, in_memory));
}

int64_t checkpoint_estimate(const struct journal *journal)
{
    return estimate_with(journal, 0);
}

int64_t checkpoint_forecast(const struct journal *journal)
{
    enum { PER_TIMED_ENTRY = 28 };
    return estimate_with(journal, PER_TIMED_ENTRY * journal->model->timed);
}

void checkpoint_correct_estimate(struct journal *journal, int64_t unstored)
{
    journal->churn_stored = churn(journal) - unstored;
}

int64_t checkpoint_interval(const struct journal *journal)
{
    return MAX(SEGMENTS_BETWEEN * journal->options.segment_size,
               journal->checkpoint_cost + COST_RATIO * journal->listing_cost);
}

bool checkpoint_is_due(const struct journal *journal)
{
    int64_t freed = journal->model->freed_bytes - journal->freed_at_checkpoint;
    if (journal->wants_checkpoint || MAX(journal->replay_cost, freed) >= checkpoint_interval(journal))
        return true;
    /* The interval goes by the last one, which says little once a backlog has been drained. */
    return freed >= SEGMENTS_BETWEEN * journal->options.segment_size &&
           freed >= (1 + COST_RATIO) * checkpoint_estimate(journal);
}

static void reset_due(struct journal *journal)
{
    journal->replay_cost = 0;
    journal->freed_at_checkpoint = journal->model->freed_bytes;
    journal->wants_checkpoint = false;
}

void forget_what_is_live(struct journal *journal)
{
    for (size_t at = 0; at < journal->segments.size; at++) {
        struct segment *segment = segment_at(journal, at);
        segment->live = segment->index_bytes = 0;
        segment->victim = false;
    }
    journal->live_index_bytes = 0;
}

void count_page_as_live(struct journal *journal, const struct page *page)
{
    int64_t stored = 2 * (int64_t)page->stored.size;
    struct segment *home = stored ? segment_find(journal, segment_of(page->stored.location)) : NULL;
    if (home) home->live += stored;
    journal->live_index_bytes += stored;
    for (const struct usage *usage = page->usage; usage < page->usage + page->usage_count; usage++) {
        struct segment *segment = segment_find(journal, usage->segment);
        if (segment) segment->live += usage->bytes;
        if (segment && segment != home) segment->index_bytes += stored;
    }
}

/* One that is merely due may free nothing, so it needs as much room as a put. On a tight disk a survey takes
 * its place. */
static bool may_begin(struct journal *journal)
{
    if (journal->reclaiming) return maintenance_room(journal, 0);
    if (!room_is_tight(journal)) {
        journal->maintenance_waits = journal_reserve(journal, 0, FOR_PUT) != ROOM_READY;
        return !journal->maintenance_waits;
    }
    /* Segments on their way to reuse may yet make room. */
    journal->maintenance_waits = journal->retired.size && !journal->held_up;
    if (journal->maintenance_waits) return false;
    reset_due(journal);
    reclaim_begin(journal, false);
    return false;
}

static void begin(struct journal *journal)
{
    struct checkpoint *checkpoint = &journal->checkpoint;
    if (!may_begin(journal)) return;
    commit_close(journal);
    checkpoint->begin = journal->open->header.position;
    checkpoint->root.size = 0;
    wire_add(&checkpoint->root, checkpoint->begin);
    wire_add(&checkpoint->root, journal->open->header.sequence);
    checkpoint->cost = checkpoint->listing_cost = 0;
    checkpoint->churn = churn(journal);
    write_server(&checkpoint->stream, journal->model, journal->model->next_id);
    forget_what_is_live(journal);
    journal->maintenance = MAINTENANCE_SNAPSHOT;
    journal->slot = 0;
    journal->next_id = INT64_MIN;
    reset_due(journal);
}

/* The page's counts as a restart will find it. */
static struct entry_counts counts_after_restart(struct journal *journal, const struct page *page)
{
    struct entry_counts counts = page->counts;
    counts.count[ENTRY_READY] += counts.count[ENTRY_HELD];
    if (!page->in_memory_only && !counts.count[ENTRY_OPEN]) return counts;
    counts = (struct entry_counts){0};
    size_t count;
    const struct entry *entries = page_view(page, journal->scratch, &count);
    for (size_t i = 0; i < count; i++) {
        struct entry entry = entries[i];
        entry_forget_connections(&entry);
        if (entry.state != ENTRY_GONE && entry.location) counts_add(&counts, &entry, 1, entry.size);
    }
    return counts;
}

static void write_page(struct journal *journal, struct buffer *out, const struct page *page)
{
    struct entry_counts counts = counts_after_restart(journal, page);
    wire_add(out, RECORD_PAGE);
    wire_add_signed(out, page->overdue ? 1 : page->alarm.slot ? page->alarm.key : 0);
    wire_add_signed(out, page->first_id);
    wire_add_signed(out, page->last_id - page->first_id);
    wire_add_signed(out, page->entries ? page->entries[page->start].put_at : page->oldest_put_at);
    wire_add(out, page->packed_count);
    write_extent(out, page->stored);
    for (size_t state = 0; state <= ENTRY_LEASED; state++) wire_add(out, (uint64_t)counts.count[state]);
    wire_add_signed(out, counts.bytes);
    wire_add_signed(out, counts.waiting_bytes);
    wire_add_signed(out, counts.delayed_bytes);
    wire_add_signed(out, counts.group_locks);
    wire_add(out, page->usage_count);
    for (const struct usage *usage = page->usage; usage < page->usage + page->usage_count; usage++) {
        wire_add(out, usage->segment);
        wire_add(out, usage->bytes);
    }
    if (page->patch_size) {
        wire_add(out, RECORD_PATCH);
        wire_add_slice(out, (struct slice){page->patch, page->patch_size});
    }
    count_page_as_live(journal, page);
}

/* Stores changed pages from journal.next_id on. False if it ran out of work allowed, or of room. */
static bool save_pages(struct journal *journal, struct queue *queue, int64_t *allowed)
{
    for (size_t at = index_page_at(queue, journal->next_id); at < queue->pages.size; at++) {
        struct page *page = queue_page(queue, at);
        journal->next_id = page->first_id;
        if (page_is_stored(page) && page->usage_current) continue;
        uint64_t was_at = page->stored.size ? page->stored.location : 0;
        if (*allowed <= 0 || !save_page(journal, page, maintenance_room)) return false;
        if (page->stored.location != was_at) journal->checkpoint.cost += 2 * (int64_t)page->stored.size;
        *allowed -= LOOK_COST + 2 * (int64_t)page->stored.size;
    }
    journal->next_id = INT64_MIN;
    return true;
}

static bool snapshot_queue(struct journal *journal, struct queue *queue, int64_t *allowed)
{
    /* The first pass may take many steps. The second has only what changed meanwhile, and takes one. */
    int64_t unlimited = INT64_MAX;
    if (!save_pages(journal, queue, allowed) || !save_pages(journal, queue, &unlimited)) return false;
    struct buffer *out = &journal->checkpoint.stream;
    write_select(out, queue);
    wire_add(out, RECORD_SNAPSHOT);
    wire_add(out, journal_tail(journal));
    write_description(out, queue);
    if (queue->configured_at) write_configuration(out, queue);
    for (size_t at = 0; at < queue->pages.size; at++)
        if (queue_page(queue, at)->usage_count) write_page(journal, out, queue_page(queue, at));
    *allowed -= QUEUE_COST + LOOK_COST * (int64_t)queue->pages.size;
    if (queue->settings->journal) journal->model->key_cursor = TAILQ_FIRST(&queue->keys);
    return true;
}

/* Keys may follow their queue's snapshot at leisure, as remembering one twice does no harm. */
static void snapshot_keys(struct journal *journal, int64_t *allowed)
{
    struct model *model = journal->model;
    for (; model->key_cursor && *allowed > 0; *allowed -= 4 * (int64_t)LOOK_COST) {
        write_key(&journal->checkpoint.stream, model->key_cursor);
        model->key_cursor = TAILQ_NEXT(model->key_cursor, link);
    }
}

/* Appends up to one part of the stream. */
static void send_part(struct journal *journal, size_t part_size)
{
    struct checkpoint *checkpoint = &journal->checkpoint;
    struct slice part =
        slice_prefix(slice_skip(buffer_slice(&checkpoint->stream), checkpoint->stream_sent), part_size);
    if (!maintenance_room(journal, 2 * part.size)) return;
    write_extent(&checkpoint->root, append_twice(journal, part));
    checkpoint->cost += 2 * (int64_t)part.size;
    checkpoint->listing_cost += 2 * (int64_t)part.size;
    checkpoint->stream_sent += part.size;
    if (checkpoint->stream_sent < checkpoint->stream.size) return;
    buffer_free(&checkpoint->stream);
    checkpoint->stream_sent = 0;
}

static void await_sync(struct journal *journal, enum maintenance maintenance)
{
    journal->maintenance = maintenance;
    journal->maintenance_sequence = journal->open->header.sequence;
    journal->wants_commit = journal->wants_sync = true;
}

static bool has_nothing_to_keep(const struct queue *queue)
{
    return !queue || (!queue->kept && queue->pages.size == 0 && TAILQ_EMPTY(&queue->keys));
}

void checkpoint_step(struct journal *journal)
{
    struct model *model = journal->model;
    struct checkpoint *checkpoint = &journal->checkpoint;
    if (journal->maintenance == MAINTENANCE_IDLE) begin(journal);
    if (journal->maintenance != MAINTENANCE_SNAPSHOT) return;

    size_t part_size = (size_t)MIN(WORK_PER_STEP, journal->options.segment_size / 4) / 2;
    int64_t allowed = checkpoint->stream.size < part_size ? 2 * (int64_t)part_size : 0;
    for (snapshot_keys(journal, &allowed); allowed > 0 && journal->slot < model->slots.size;
         journal->slot++) {
        struct queue *queue = model_slot(model, journal->slot);
        if (has_nothing_to_keep(queue)) {
            /* Its description is about to be left behind, so the next message must bring another. */
            if (queue) queue->described = false;
            continue;
        }
        if (!snapshot_queue(journal, queue, &allowed)) break;
        snapshot_keys(journal, &allowed);
    }
    bool all_seen = journal->slot == model->slots.size && !model->key_cursor;
    if (!model_check(model, !checkpoint->stream.failed) || journal->maintenance_waits) return;
    if (checkpoint->stream.size >= (all_seen ? 1 : part_size)) send_part(journal, part_size);
    if (!all_seen || checkpoint->stream.size || !model_check(model, !checkpoint->root.failed) ||
        !maintenance_room(journal, 2 * checkpoint->root.size))
        return;
    checkpoint->root_extent = append_twice(journal, buffer_slice(&checkpoint->root));
    journal->churn_stored = checkpoint->churn;
    await_sync(journal, MAINTENANCE_SYNC_ROOT);
}

void checkpoint_synced(struct journal *journal)
{
    if (journal->synced < journal->maintenance_sequence) return;
    if (journal->maintenance == MAINTENANCE_SYNC_ROOT) {
        journal->published = journal->checkpoint.root_extent;
        await_sync(journal, MAINTENANCE_PUBLISH);
    } else if (journal->maintenance == MAINTENANCE_PUBLISH) {
        await_sync(journal, MAINTENANCE_CONFIRM);
    } else if (journal->maintenance == MAINTENANCE_CONFIRM) {
        uint32_t first_replayed = segment_of(journal->checkpoint.begin);
        journal->checkpoint_cost = journal->checkpoint.cost;
        journal->listing_cost = journal->checkpoint.listing_cost;
        journal->model->totals.checkpoints++;
        segments_retire(journal, first_replayed);
        journal->maintenance = MAINTENANCE_IDLE;
        journal->reclaiming = false;
        if (room_is_tight(journal))
            journal->wants_checkpoint = true;
        else
            compaction_consider(journal, first_replayed);
    }
}
