/* checkpoint.c: bounds what a restart must replay, and finds the segments that are no longer needed.
 *
 * A checkpoint holds no message. It stores the index pages that have changed, and a manifest that lists
 * every queue's pages. It is fuzzy: it takes a few pages at a time while requests go on. So each queue's
 * snapshot records the log's position when it began, and a replay skips that queue's earlier records. A
 * page that is listed in a later step may already show some of the records that are replayed over it. That
 * does no harm, as a record gives a result, and applying it twice is the same as applying it once.
 *
 * Adding up what the snapshots refer to gives each segment's live bytes. So no counter has to be kept
 * exact as messages come and go. */
#include "journal/internal.h"
#include "queue/moved.h"

enum {
    LARGEST_PART = 128 << 10, /* Of the manifest. */
    MIN_SEGMENTS_BETWEEN = 2,
    /* A page is usually written once, however often checkpoints come, but the whole manifest is written
     * every time. So checkpoints are spaced by at least this many times the manifest's size. */
    LOG_TO_MANIFEST_RATIO = 3,
};

/* Eviction never uses the headroom: it only saves memory, and the page may soon have to be written again. */
static bool try_reserve_for_eviction(struct journal *journal, size_t bytes)
{
    if (!has_room_outside_headroom(journal, (int64_t)bytes) ||
        journal_reserve(journal, bytes, FOR_CHANGE) != ROOM_READY)
        return false;
    journal->bytes_evicted += (int64_t)bytes;
    return true;
}

static bool save_page(struct journal *journal, struct page *page,
                      bool (*try_reserve)(struct journal *, size_t))
{
    if (!page_survey(page, journal->scratch)) return false;
    if (page_is_stored(page) || page->usage_count == 0) return true;
    if (!page_pack(page)) return false;
    if (page->stored.size) return true; /* The stored copy and its patch are up to date. */
    if (!try_reserve(journal, 2 * page->packed.size)) return false;
    page->stored = append_twice(journal, buffer_slice(&page->packed));
    return true;
}

bool store_page(struct storage *storage, struct page *page)
{
    return save_page(journal_of(storage), page, try_reserve_for_eviction);
}

int64_t manifest_estimate(const struct model *model)
{
    enum { PER_QUEUE = 40, PER_PAGE = 52, PER_KEY = 28, PER_KEY_CHUNK = 16, PER_RATE = 20, PER_BALANCE = 11 };
    return model->description_bytes + (model->has_group_rates ? PER_RATE * model->group_count : 0) +
           PER_QUEUE * (int64_t)model_queue_count(model) + PER_PAGE * model->page_count + model->patch_bytes +
           PER_KEY * model->keys.unstored_count + PER_BALANCE * model->balances.used +
           PER_KEY_CHUNK * (int64_t)(model->keys.chunks.size - model->keys.free_numbers.size);
}

/* A running total of the index bytes that have become dirty. A record adds about one entry to a page, and
 * any change to a stored page may mean storing all of it again. */
static int64_t dirtied_bytes(const struct journal *journal)
{
    enum { PER_RECORD = 16 };
    return PER_RECORD * (int64_t)journal->marks.records + journal->model->outdated_bytes;
}

static int64_t estimate_with(const struct journal *journal, int64_t more_unstored)
{
    const struct model *model = journal->model;
    int64_t unstored = dirtied_bytes(journal) - journal->dirtied_bytes_stored + more_unstored;
    int64_t in_memory = model->packed_pages.bytes + model->pinned_pages.bytes + model->open_pages.bytes / 2;
    return 2 * (manifest_estimate(model) + MIN(unstored, in_memory));
}

int64_t checkpoint_estimate(const struct journal *journal)
{
    return estimate_with(journal, 0);
}

int64_t checkpoint_estimate_after_timers(const struct journal *journal)
{
    enum { PER_TIMED_ENTRY = 28 };
    return estimate_with(journal, PER_TIMED_ENTRY * journal->model->timed);
}

void checkpoint_correct_estimate(struct journal *journal, int64_t unstored)
{
    journal->dirtied_bytes_stored = dirtied_bytes(journal) - unstored;
}

int64_t checkpoint_interval(const struct journal *journal)
{
    return MAX(MIN_SEGMENTS_BETWEEN * journal->options.segment_size,
               journal->last_checkpoint_bytes + LOG_TO_MANIFEST_RATIO * journal->last_manifest_bytes);
}

bool checkpoint_is_due(const struct journal *journal)
{
    int64_t freed = journal->model->freed_bytes - journal->freed_at_checkpoint;
    if (journal->wants_checkpoint || (journal->wants_survey && disk_is_full(journal)) ||
        MAX(journal->replay_cost, freed) >= checkpoint_interval(journal))
        return true;
    /* The interval is based on the size of the last checkpoint. Once a backlog has been drained that is
     * far too long, so also go by the size of the next. */
    return freed >= MIN_SEGMENTS_BETWEEN * journal->options.segment_size &&
           freed >= (1 + LOG_TO_MANIFEST_RATIO) * checkpoint_estimate(journal);
}

static void reset_triggers(struct journal *journal)
{
    journal->replay_cost = 0;
    journal->freed_at_checkpoint = journal->model->freed_bytes;
    journal->wants_checkpoint = journal->wants_survey = false;
}

void live_bytes_reset(struct journal *journal)
{
    for (size_t at = 0; at < journal->segments.size; at++) {
        struct segment *segment = segment_at(journal, at);
        segment->live = segment->index_bytes = 0;
        segment->victim = false;
    }
    journal->live_index_bytes = 0;
}

void live_bytes_add_page(struct journal *journal, const struct page *page)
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

/* Finds the room for a checkpoint to begin, and returns false if it cannot begin now. An ordinary
 * checkpoint may free nothing, so like a put it must leave the headroom alone. On a full disk it is
 * skipped, and reclaim.c decides whether a round is worthwhile instead. */
static bool try_reserve_to_begin(struct journal *journal)
{
    if (journal->reclaiming) return try_reserve_for_maintenance(journal, 0);
    if (!disk_is_full(journal)) {
        journal->maintenance_waits = journal_reserve(journal, 0, FOR_PUT) != ROOM_READY;
        return !journal->maintenance_waits;
    }
    /* Wait for the retired segments to be recycled, as that may end the shortage. */
    journal->maintenance_waits = journal->retired.size && !journal->retire_blocked;
    if (journal->maintenance_waits) return false;
    reset_triggers(journal);
    survey_try_begin(journal, false);
    return false;
}

static void begin(struct journal *journal)
{
    struct checkpoint *checkpoint = &journal->checkpoint;
    if (!try_reserve_to_begin(journal)) return;
    commit_close(journal);
    checkpoint->begin = journal->open->header.position;
    checkpoint->root.size = 0;
    wire_add(&checkpoint->root, checkpoint->begin);
    wire_add(&checkpoint->root, journal->open->header.sequence);
    checkpoint->bytes = checkpoint->manifest_bytes = 0;
    checkpoint->dirtied_bytes = dirtied_bytes(journal);
    write_server(&checkpoint->manifest, journal->model, journal->model->next_id);
    if (journal->model->flush.number) write_flush(&checkpoint->manifest, &journal->model->flush);
    write_balances(&checkpoint->manifest, &journal->model->balances);
    checkpoint->next_id = journal->model->next_id;
    journal->bytes_evicted = 0;
    live_bytes_reset(journal);
    maintenance_begin(journal, MAINTENANCE_SNAPSHOT);
    reset_triggers(journal);
}

/* The page's counts as a restart will find it. */
static struct entry_counts counts_after_restart(struct journal *journal, const struct page *page)
{
    struct entry_counts counts = page->counts;
    counts.count[ENTRY_READY] += counts.count[ENTRY_HELD];
    if (!page->in_memory_only && !counts.count[ENTRY_OPEN]) return counts;
    counts = (struct entry_counts){0};
    maintenance_charge(journal, entries_cost(page));
    size_t count;
    const struct entry *entries = page_view(page, journal->scratch, &count);
    for (size_t i = 0; i < count; i++) {
        struct entry entry = entries[i];
        entry_forget_connections(&entry);
        if (entry.state != ENTRY_GONE && entry.location) counts_add(&counts, &entry, 1, entry.size);
    }
    return counts;
}

static void write_moved(struct buffer *out, const struct moved_entries *moved)
{
    wire_add(out, RECORD_PAGE_MOVED);
    wire_add_signed(out, moved->least_first_id);
    if (moved->least_first_id) wire_add_signed(out, moved->most_first_id);
    wire_add(out, moved->sourced);
    if (moved->sourced) wire_add(out, moved->source);
}

static void write_page(struct journal *journal, struct buffer *out, const struct page *page)
{
    struct entry_counts counts = counts_after_restart(journal, page);
    wire_add(out, RECORD_PAGE);
    wire_add_signed(out, page->overdue ? 1 : page->alarm.slot ? page->alarm.key : 0);
    wire_add_signed(out, page->first_id);
    wire_add_signed(out, page->last_id - page->first_id);
    int64_t ready_since = page_ready_since(page);
    /* A restart makes its open entries ready. */
    wire_add_signed(out,
                    page->counts.count[ENTRY_OPEN] ? MIN(ready_since, journal->model->now) : ready_since);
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
    /* Entries that are kept in memory only will be missing, so a restart must count for itself. */
    write_moved(out, page->in_memory_only && page->moved.sourced ? &MOVED_UNKNOWN : &page->moved);
    if (page->prioritised) {
        /* A restart makes held and open entries ready, and they may have any priority. */
        bool is_known = !page->counts.count[ENTRY_HELD] && !page->counts.count[ENTRY_OPEN];
        wire_add(out, RECORD_PAGE_PRIORITIES);
        wire_add(out, page->prioritised);
        wire_add_signed(out, is_known ? page->top_priority : PRIORITY_MAX);
        wire_add(out, (uint64_t)counts.urgent);
    }
    if (page->patch_size) {
        wire_add(out, RECORD_PATCH);
        wire_add_slice(out, (struct slice){page->patch, page->patch_size});
    }
    live_bytes_add_page(journal, page);
}

/* For a page or a part of the manifest, which is written twice. */
static void count_written(struct journal *journal, struct extent extent)
{
    journal->checkpoint.bytes += 2 * (int64_t)extent.size;
    maintenance_charge(journal, 2 * (int64_t)extent.size);
}

/* Stores the page if it has changed, and lists it. If it has to wait for room, the cursor stays on it. */
static void snapshot_page(struct journal *journal, struct page *page)
{
    bool is_clean = page_is_stored(page) && page->usage_current;
    uint64_t was_at = page->stored.size ? page->stored.location : 0;
    if (!is_clean) maintenance_charge(journal, entries_cost(page));
    if (!save_page(journal, page, try_reserve_for_maintenance)) return;
    if (page->stored.size && page->stored.location != was_at) count_written(journal, page->stored);
    if (page->usage_count) write_page(journal, &journal->checkpoint.manifest, page);
    page->has_grown_down = false;
    cursor_pass_page(journal, page);
}

/* A replay erases the queue at RECORD_SNAPSHOT, so this also cancels an unfinished snapshot of it. */
static void begin_snapshot(struct journal *journal, struct queue *queue)
{
    struct checkpoint *checkpoint = &journal->checkpoint;
    struct buffer *out = &checkpoint->manifest;
    checkpoint->queue_key = 0;
    if (!keys_save(journal, queue)) return;
    write_select(out, queue);
    wire_add(out, RECORD_SNAPSHOT);
    wire_add(out, journal_tail(journal));
    write_description(out, queue);
    if (queue->configured_at) write_configuration(out, queue);
    size_t size = out->size;
    write_scheduling(out, queue);
    write_schedules(out, queue);
    write_redrives(out, queue);
    maintenance_charge(journal, (int64_t)(out->size - size));
    keys_write(journal, out, queue);
    checkpoint->queue_key = queue->key;
    checkpoint->end_id = journal->model->next_id;
    journal->cursor_id = INT64_MIN;
}

static void end_snapshot(struct journal *journal)
{
    journal->checkpoint.queue_key = 0;
    cursor_pass_queue(journal);
}

/* The manifest must list pages in order of id. But between two steps, a page may have come to span the
 * cursor, in one of three ways:
 *
 * - All the pages that were listed have been drained, and a put at the head went into the next one. The
 *   snapshot then starts again. That put may have left since, with dead letters restored behind it.
 * - All the pages that were not listed have gone, and a put went into the last listed one. Whatever lies past
 *   the cursor is then newer than the snapshot and will be replayed, so the snapshot is complete.
 * - A dead letter was restored into the last listed page, past the cursor. That too will be replayed, but
 *   older pages may follow. */
static void continue_snapshot(struct journal *journal, struct queue *queue)
{
    struct page *page = cursor_page(journal);
    if (page && page->first_id >= journal->cursor_id)
        snapshot_page(journal, page);
    else if (page && page->has_grown_down)
        begin_snapshot(journal, queue);
    else if (page && page->last_id < journal->checkpoint.end_id)
        journal->cursor_id = page->last_id + 1;
    else
        end_snapshot(journal);
}

static bool has_nothing_to_keep(const struct queue *queue)
{
    return !queue ||
           (!queue->kept && queue->pages.size == 0 && !queue->key_count && !queue->limit_timer.slot);
}

/* Adds the next queue or page to the manifest. */
static void extend_manifest(struct journal *journal)
{
    struct queue *queue = model_slot(journal->model, journal->cursor_slot);
    if (queue && queue->key == journal->checkpoint.queue_key) {
        continue_snapshot(journal, queue);
    } else if (has_nothing_to_keep(queue)) {
        /* This checkpoint leaves the queue out, so its next put must log its description again. */
        if (queue) queue->described = false;
        end_snapshot(journal);
    } else {
        begin_snapshot(journal, queue);
    }
}

/* Appends the next part of the manifest to the log, and lists that part in the root. */
static void append_manifest_part(struct journal *journal, size_t part_size)
{
    struct checkpoint *checkpoint = &journal->checkpoint;
    struct slice part = slice_prefix(buffer_slice(&checkpoint->manifest), part_size);
    if (!try_reserve_for_maintenance(journal, 2 * part.size)) return;
    struct extent extent = append_twice(journal, part);
    write_extent(&checkpoint->root, extent);
    count_written(journal, extent);
    checkpoint->manifest_bytes += 2 * (int64_t)part.size;
    buffer_consume(&checkpoint->manifest, part.size);
}

static void await_sync(struct journal *journal, enum maintenance maintenance)
{
    journal->maintenance = maintenance;
    journal->maintenance_sequence = journal->open->header.sequence;
    journal->wants_commit = journal->wants_sync = true;
}

static void append_root(struct journal *journal)
{
    struct checkpoint *checkpoint = &journal->checkpoint;
    if (!try_reserve_for_maintenance(journal, 2 * checkpoint->root.size)) return;
    checkpoint->root_extent = append_twice(journal, buffer_slice(&checkpoint->root));
    buffer_free(&checkpoint->manifest);
    journal->dirtied_bytes_stored = checkpoint->dirtied_bytes;
    await_sync(journal, MAINTENANCE_SYNC_ROOT);
}

void checkpoint_step(struct journal *journal)
{
    struct checkpoint *checkpoint = &journal->checkpoint;
    size_t part_size = (size_t)MIN(LARGEST_PART, journal->options.segment_size / 8);
    if (journal->maintenance == MAINTENANCE_IDLE) begin(journal);
    while (journal->maintenance == MAINTENANCE_SNAPSHOT && !journal->maintenance_waits &&
           model_check(journal->model, !checkpoint->manifest.failed && !checkpoint->root.failed) &&
           maintenance_has_budget(journal)) {
        bool is_complete = cursor_is_at_end(journal);
        if (checkpoint->manifest.size >= (is_complete ? 1 : part_size))
            append_manifest_part(journal, part_size);
        else if (is_complete)
            append_root(journal);
        else
            extend_manifest(journal);
    }
}

void checkpoint_synced(struct journal *journal)
{
    if (journal->synced < journal->maintenance_sequence) return;
    if (journal->maintenance == MAINTENANCE_SYNC_ROOT) {
        journal->published_root = journal->checkpoint.root_extent;
        await_sync(journal, MAINTENANCE_PUBLISH);
    } else if (journal->maintenance == MAINTENANCE_PUBLISH) {
        await_sync(journal, MAINTENANCE_CONFIRM);
    } else if (journal->maintenance == MAINTENANCE_CONFIRM) {
        uint32_t first_replayed = segment_of(journal->checkpoint.begin);
        journal->last_checkpoint_bytes = journal->checkpoint.bytes;
        journal->last_manifest_bytes = journal->checkpoint.manifest_bytes;
        journal->model->totals.checkpoints++;
        segments_retire(journal, first_replayed);
        journal->maintenance = MAINTENANCE_IDLE;
        journal->reclaiming = false;
        if (disk_is_full(journal))
            journal->wants_survey = true;
        else
            compaction_begin_if_worthwhile(journal, first_replayed);
    }
}
