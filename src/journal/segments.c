/* segments.c: the list of segments and the supply of spares. It chooses the next segment task, and applies
 * its result. When a segment cannot be created, no other is tried until journal_retry, and room.c shares
 * out the room that is left. */
#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/search.h"
#include "journal/internal.h"

enum {
    SPARES_AHEAD = 2, /* Spares created beyond the headroom, to be ready for a burst. */
    SPARES_KEPT = 4,  /* Up to this many beyond the headroom, a retired segment is recycled, not removed. */
    /* Surplus spares are removed only while the index has at most this many pages. With a backlog the
     * headroom rises and falls with each checkpoint, so they would soon be created again. */
    MOST_PAGES_TO_TRIM = 16,
};

static int64_t number_at(const void *journal, size_t index)
{
    return segment_at(journal, index)->number;
}

static size_t index_of(const struct journal *journal, uint32_t number)
{
    return search_first(journal, 0, journal->segments.size, number, number_at);
}

struct segment *segment_find(const struct journal *journal, uint32_t number)
{
    size_t at = index_of(journal, number);
    return at < journal->segments.size && segment_at(journal, at)->number == number ? segment_at(journal, at)
                                                                                    : NULL;
}

static void count_segment(struct journal *journal, const struct segment *segment, int64_t sign)
{
    journal->model->totals.segments += sign;
    journal->model->totals.disk_bytes += sign * segment->size;
}

struct segment *segment_add(struct journal *journal, uint32_t number, int64_t size)
{
    struct segment *segment = malloc(sizeof *segment);
    if (!segment ||
        !deque_insert(&journal->segments, index_of(journal, number), (union item){.pointer = segment})) {
        journal->model->failed = true;
        free(segment);
        return NULL;
    }
    *segment = (struct segment){.number = number, .size = size};
    count_segment(journal, segment, 1);
    return segment;
}

void segments_retire(struct journal *journal, uint32_t before)
{
    journal->segments_need_nothing = false;
    size_t kept = 0, end = index_of(journal, before);
    for (size_t at = 0; at < end; at++) {
        union item item = *deque_at(&journal->segments, at);
        if (segment_at(journal, at)->live || !deque_push(&journal->retired, item))
            *deque_at(&journal->segments, kept++) = item;
    }
    deque_remove(&journal->segments, kept, end - kept);
}

static int by_live_bytes(const void *a, const void *b)
{
    const struct segment *first = *(struct segment *const *)a, *second = *(struct segment *const *)b;
    return (first->live > second->live) - (first->live < second->live);
}

struct segment **segments_by_live_bytes(const struct journal *journal, uint32_t before, size_t *count)
{
    struct segment **sorted = malloc(journal->segments.size * sizeof(struct segment *));
    *count = 0;
    for (size_t at = 0, end = index_of(journal, before); sorted && at < end; at++)
        if (!segment_at(journal, at)->unreadable) sorted[(*count)++] = segment_at(journal, at);
    if (*count) qsort(sorted, *count, sizeof(struct segment *), by_live_bytes);
    return sorted;
}

static struct segment *first_spare(const struct journal *journal)
{
    return journal->spares ? segment_at(journal, journal->segments.size - journal->spares) : NULL;
}

enum room segments_advance(struct journal *journal, int64_t bytes)
{
    struct segment *next = first_spare(journal);
    int64_t needed = bytes + SEGMENT_HEADER_SIZE + COMMIT_HEADER_SIZE;
    if (next->size < needed) {
        /* Some extra, so that a request that pauses and is tried again still fits. */
        needed += room_slack(journal);
        if (needed > INT32_MAX || (journal->size_refused && needed >= journal->size_refused))
            return ROOM_NONE;
        journal->spare_size_wanted = MAX(journal->spare_size_wanted, needed);
        return ROOM_SOON;
    }
    if (journal->segment_task.running && journal->segment_task.segment == next) return ROOM_SOON;
    /* The rest of the old segment is dead space, which counts towards the next checkpoint. It can be most
     * of the segment, after a request that reserved much and wrote little. */
    journal->model->freed_bytes += room_in_active(journal);
    journal->active->written = offset_of(journal_tail(journal));
    commit_move_to(journal, next->number);
    journal->active = next;
    journal->spares--;
    if (journal->allocation_failed) room_note_allocation(journal, true);
    return ROOM_READY;
}

enum room segments_grow_active(struct journal *journal, int64_t size)
{
    if (journal->allocation_failed || journal->size_refused || journal->closing || size > INT32_MAX)
        return ROOM_NONE;
    journal->segments_need_nothing = false;
    journal->active_size_wanted = MAX(journal->active_size_wanted, size);
    return ROOM_SOON;
}

static struct disk_task *prepare_task(struct journal *journal, enum segment_action action,
                                      struct segment *segment)
{
    struct segment_task *task = &journal->segment_task;
    task->action = action;
    task->segment = segment;
    task->old_number = segment ? segment->number : 0;
    task->number = journal->segments.size ? segment_at(journal, journal->segments.size - 1)->number + 1 : 1;
    task->size = segment && action == SEGMENT_GROW_SPARE ? MAX(journal->spare_size_wanted, segment->size) : 0;
    task->size = action == SEGMENT_GROW_ACTIVE ? journal->active_size_wanted
                                               : MAX(task->size, journal->options.segment_size);
    task->running = true;
    task->prewritten = DISK_BLOCK; /* The header's. */
    task->chunk = action != SEGMENT_PREWRITE ? 0
                  : journal->open            ? prewrite_chunk(journal, segment, 0)
                                             : task->size;
    task->sample = (struct disk_sample){.blocks = BLOCKS_NEW, .bytes = SEGMENT_HEADER_SIZE};
    return &task->base;
}

void segment_task_keep_pace(struct journal *journal)
{
    struct segment_task *task = &journal->segment_task;
    if (task->running && task->chunk) task->chunk = prewrite_chunk(journal, task->segment, task->prewritten);
}

struct disk_task *segment_task_next(struct journal *journal)
{
    if (journal->segment_task.running || journal->closing) return NULL;
    if (journal->active_size_wanted) return prepare_task(journal, SEGMENT_GROW_ACTIVE, journal->active);
    size_t headroom = spares_to_keep(journal, FOR_PUT);
    bool short_of_spares = journal->spares < headroom + SPARES_AHEAD || journal->waits_for_spare;
    bool may_retire = journal->retired.size && !journal->retire_blocked;
    /* Allocating and retiring take turns. A grown segment is never recycled, so a stream of large requests
     * would otherwise keep the task busy allocating, and none would be removed. */
    enum segment_action last = journal->segment_task.action;
    bool must_retire = may_retire && (last == SEGMENT_GROW_SPARE || last == SEGMENT_CREATE);
    if (journal->spare_size_wanted && journal->spares && !must_retire)
        return prepare_task(journal, SEGMENT_GROW_SPARE, first_spare(journal));
    if (may_retire) {
        struct segment *old = deque_at(&journal->retired, 0)->pointer;
        bool reusable =
            old->size == journal->options.segment_size && journal->spares < headroom + SPARES_KEPT;
        if (old->damaged) return prepare_task(journal, SEGMENT_QUARANTINE, old);
        if (reusable || must_retire || !short_of_spares || journal->allocation_failed)
            return prepare_task(journal, reusable ? SEGMENT_RECYCLE : SEGMENT_REMOVE, old);
    }
    if (short_of_spares && !journal->allocation_failed) return prepare_task(journal, SEGMENT_CREATE, NULL);
    if (journal->spares > headroom + SPARES_KEPT && journal->model->page_count <= MOST_PAGES_TO_TRIM &&
        !journal->retire_blocked)
        return prepare_task(journal, SEGMENT_REMOVE_SPARE, segment_at(journal, journal->segments.size - 1));
    struct segment *unwritten = segment_to_prewrite(journal);
    return unwritten ? prepare_task(journal, SEGMENT_PREWRITE, unwritten) : NULL;
}

static void add_spare(struct journal *journal, bool is_new)
{
    struct segment *segment = segment_add(journal, journal->segment_task.number, journal->segment_task.size);
    if (!segment) return;
    segment->is_new = is_new;
    segment->prewritten = is_new ? 0 : segment->size;
    segment->has_header = true;
    journal->spares++;
    journal->waits_for_spare = false;
    room_note_allocation(journal, journal->allocation_failed && disk_is_full(journal));
}

static void creation_done(struct journal *journal)
{
    struct segment_task *task = &journal->segment_task;
    journal->allocation_errno = -task->status;
    if (task->status < 0) {
        room_note_allocation(journal, true);
        return;
    }
    task->sample.other_bytes = journal->speed.recent_bytes;
    disk_speed_note_write(&journal->speed, task->sample);
    add_spare(journal, true);
}

static void retirement_done(struct journal *journal)
{
    const struct segment_task *task = &journal->segment_task;
    if (task->status < 0) {
        if (task->status != -EWOULDBLOCK)
            log_warn("cannot reuse or remove %s/%s: %s", journal->disk->name,
                     segment_name(task->segment->number).text, strerror(-task->status));
        journal->retire_blocked = true;
        return;
    }
    count_segment(journal, task->segment, -1);
    if (task->action == SEGMENT_REMOVE_SPARE) {
        deque_remove(&journal->segments, journal->segments.size - 1, 1);
        journal->spares--;
    } else {
        deque_pop(&journal->retired);
    }
    free(task->segment);
    if (task->action == SEGMENT_RECYCLE) add_spare(journal, false);
    if (task->action == SEGMENT_REMOVE) journal->allocation_failed = false;
}

static void growth_done(struct journal *journal)
{
    struct segment_task *task = &journal->segment_task;
    int64_t *wanted =
        task->action == SEGMENT_GROW_ACTIVE ? &journal->active_size_wanted : &journal->spare_size_wanted;
    if (task->status < 0 || *wanted <= task->size) *wanted = 0;
    if (task->status < 0) {
        journal->size_refused = task->size;
        return;
    }
    journal->model->totals.disk_bytes += task->size - task->segment->size;
    task->segment->size = task->size;
    task->segment->has_header = true;
}

void segment_task_done(struct journal *journal)
{
    struct segment_task *task = &journal->segment_task;
    task->running = false;
    if (task->fatal) {
        journal->failed = true;
        error_set_errno(&journal->error, -task->status, "cannot sync in %s", journal->disk->name);
    } else if (task->action == SEGMENT_CREATE) {
        creation_done(journal);
    } else if (task->action == SEGMENT_GROW_SPARE || task->action == SEGMENT_GROW_ACTIVE) {
        growth_done(journal);
    } else if (task->action == SEGMENT_UPGRADE) {
        task->segment->has_old_header = false;
    } else if (task->action == SEGMENT_PREWRITE) {
        task->segment->prewritten = task->prewritten;
    } else {
        retirement_done(journal);
    }
}

int segment_task_run_now(struct journal *journal, enum segment_action action, struct segment *segment)
{
    segment_task_work(prepare_task(journal, action, segment));
    segment_task_done(journal);
    return journal->model->failed ? -ENOMEM : journal->segment_task.status;
}

bool journal_wants_retry(const struct journal *journal)
{
    return journal->allocation_failed || journal->retire_blocked || journal->size_refused;
}

void journal_retry(struct journal *journal)
{
    if (disk_is_full(journal)) journal->wants_survey = true;
    journal->allocation_failed = journal->retire_blocked = journal->maintenance_waits = false;
    journal->size_refused = 0;
    journal->segments_need_nothing = false;
}
