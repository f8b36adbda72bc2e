/* maintenance.c: runs checkpoints, compactions and surveys in steps, and paces them.
 *
 * A step runs on the store actor, so it has a budget, which keeps it to a few milliseconds however many
 * queues and pages there are. Every commit brings at least one small step.
 *
 * That alone would let a large index fall behind a busy log, and the disk would fill with dead segments.
 * So every byte that requests append during a checkpoint or a compaction adds to the work that is due. The
 * rate rises with the *lag*, the bytes appended since it began: a small job stays unobtrusive, and the
 * largest ends within a few segments. While work is due, steps are larger and do not wait for the last
 * commit. If it still piles up, puts are throttled to a few kilobytes a commit, much as in RocksDB's write
 * stalls. That holds back the clients that cause the load, and lets a light one through. */
#include "journal/internal.h"

enum {
    SMALLEST_STEP = 256 << 10,
    LARGEST_STEP = 4 << 20,
    MOST_STEPS_UNWRITTEN = 4,
    RATE_RISE_PER_SEGMENT = 8, /* For each segment of lag, a byte appended brings this much more work. */
    /* Puts are throttled when both the work due and the lag have reached these. */
    THROTTLE_STEPS_DUE = 2,
    THROTTLE_LAG_SEGMENTS = 2,
};

static int64_t smallest_step(const struct journal *journal)
{
    return MIN(SMALLEST_STEP, journal->options.segment_size / 4);
}

static int64_t largest_step(const struct journal *journal)
{
    return MIN(LARGEST_STEP, journal->options.segment_size);
}

static int64_t bytes_appended(const struct journal *journal)
{
    return journal->bytes_sealed + (int64_t)journal->open->bytes.size;
}

void maintenance_begin(struct journal *journal, enum maintenance maintenance)
{
    journal->maintenance = maintenance;
    journal->maintenance_waits = false;
    journal->cursor_slot = 0;
    journal->cursor_id = INT64_MIN;
    journal->pacing.lag = journal->pacing.work_due = 0;
    journal->pacing.appended = bytes_appended(journal);
}

struct page *cursor_page(const struct journal *journal)
{
    const struct queue *queue = model_slot(journal->model, journal->cursor_slot);
    size_t at = queue ? index_page_at(queue, journal->cursor_id) : 0;
    return queue && at < queue->pages.size ? queue_page(queue, at) : NULL;
}

void cursor_pass_page(struct journal *journal, const struct page *page)
{
    journal->cursor_id = page->last_id + 1;
    maintenance_charge(journal, PAGE_VISIT_COST + USAGE_COST * (int64_t)page->usage_count);
}

void cursor_pass_queue(struct journal *journal)
{
    journal->cursor_slot++;
    journal->cursor_id = INT64_MIN;
    maintenance_charge(journal, QUEUE_VISIT_COST);
}

struct page *cursor_take_page(struct journal *journal, void (*visit_keys)(struct journal *, struct queue *))
{
    while (maintenance_has_budget(journal) && !cursor_is_at_end(journal)) {
        struct page *page = cursor_page(journal);
        if (!page) {
            struct queue *queue = model_slot(journal->model, journal->cursor_slot);
            if (queue) visit_keys(journal, queue);
            cursor_pass_queue(journal);
            continue;
        }
        if (!page->usage_current) maintenance_charge(journal, entries_cost(page));
        if (!page_survey(page, journal->scratch)) break;
        cursor_pass_page(journal, page);
        return page;
    }
    return NULL;
}

/* Whether it is going through the queues. In its other states it only waits for syncs. */
static bool is_scanning(const struct journal *journal)
{
    return journal->maintenance == MAINTENANCE_SNAPSHOT || journal->maintenance == MAINTENANCE_COMPACT ||
           journal->maintenance == MAINTENANCE_SURVEY;
}

bool maintenance_can_step(const struct journal *journal)
{
    if (journal->closing || journal->maintenance_waits) return false;
    if (journal->in_flight_count == 0 ||
        (commit_may_start(journal) && journal->open->bytes.size > COMMIT_HEADER_SIZE))
        return journal->maintenance == MAINTENANCE_IDLE ? checkpoint_is_due(journal) : is_scanning(journal);
    /* What a step appends stays in memory until it is written, so steps must not run far ahead of the disk.
     */
    int64_t unwritten = bytes_appended(journal) - journal->model->totals.bytes_written;
    return is_scanning(journal) && journal->pacing.work_due >= smallest_step(journal) &&
           unwritten < MOST_STEPS_UNWRITTEN * largest_step(journal);
}

static void add_work_due(struct journal *journal)
{
    struct pacing *pacing = &journal->pacing;
    int64_t bytes = bytes_appended(journal) - pacing->appended;
    pacing->lag += bytes;
    int64_t rate = 1 + RATE_RISE_PER_SEGMENT * pacing->lag / journal->options.segment_size;
    pacing->work_due += rate * bytes;
}

static void run_step(struct journal *journal)
{
    struct pacing *pacing = &journal->pacing;
    /* On a full disk requests wait for maintenance, so it goes as fast as it may. */
    bool is_awaited =
        journal->reclaiming || journal->maintenance == MAINTENANCE_SURVEY || disk_is_full(journal);
    pacing->step_budget = is_awaited
                              ? largest_step(journal)
                              : MIN(MAX(pacing->work_due, smallest_step(journal)), largest_step(journal));
    pacing->step_work = 0;
    if (journal->maintenance == MAINTENANCE_COMPACT)
        compaction_step(journal);
    else if (journal->maintenance == MAINTENANCE_SURVEY)
        survey_step(journal);
    else
        checkpoint_step(journal);
    model_settle(journal->model);
    pacing->work_due = is_scanning(journal) ? MAX(pacing->work_due - pacing->step_work, 0) : 0;
}

/* On a full disk puts are refused instead. */
static bool should_throttle(const struct journal *journal)
{
    return is_scanning(journal) && !journal->closing && !disk_is_full(journal) &&
           journal->pacing.work_due >= THROTTLE_STEPS_DUE * largest_step(journal) &&
           journal->pacing.lag >= THROTTLE_LAG_SEGMENTS * journal->options.segment_size;
}

bool throttle_allows(const struct journal *journal, size_t bytes)
{
    return bytes_appended(journal) - journal->pacing.appended + (int64_t)bytes <= smallest_step(journal) / 16;
}

void maintenance_run(struct journal *journal)
{
    bool was_scanning = is_scanning(journal), was_throttled = journal->pacing.throttles_puts;
    if (was_scanning) add_work_due(journal);
    if (maintenance_can_step(journal)) run_step(journal);
    journal->pacing.appended = bytes_appended(journal);
    journal->pacing.throttles_puts = should_throttle(journal);
    /* Requests that wait for room are tried again when a task ends, and this step may have caused none. */
    if ((was_scanning && journal->maintenance == MAINTENANCE_IDLE) ||
        (was_throttled && !journal->pacing.throttles_puts))
        read_start_empty(journal);
}
