/* replay.c: applies stored records to the model's index. A record about a message that is not there is
 * passed over: a checkpoint may have gone past it, or damage may have cost its put. */
#include <inttypes.h>
#include <stdlib.h>

#include "journal/internal.h"
#include "queue/groups.h"
#include "queue/moved.h"
#include "queue/patch.h"
#include "queue/rates.h"
#include "queue/redrive_tasks.h"
#include "queue/reinsert.h"
#include "queue/schedules.h"

/* Far beyond any real id or time, and far enough from overflow. */
#define LARGEST_NUMBER (INT64_MAX / 2)
/* Far beyond the largest body with its envelope. A read allocates as much as the entry claims. */
#define LARGEST_PAYLOAD (2 * (size_t)MESSAGE_SIZE_CEILING)

struct replay {
    struct journal *journal;
    struct model *model;
    struct step step;
    struct wire in;
    const char *start;
    uint64_t position; /* The log position of `start`; 0 in a checkpoint. */
    struct slice name;
    struct entry_base base;
    int64_t id_base;
    uint64_t record_at;
    uint32_t missing_segment;
};

struct extent read_extent(struct wire *in)
{
    struct extent extent = {.location = wire_get(in)};
    extent.size = (uint32_t)wire_get(in);
    extent.checksum = (uint32_t)wire_get(in);
    return extent;
}

static uint64_t current_position(const struct replay *replay)
{
    return replay->position + (uint64_t)(replay->in.rest.data - replay->start);
}

static bool is_in_range(int64_t number)
{
    return number > -LARGEST_NUMBER && number < LARGEST_NUMBER;
}

static int64_t read_number(struct replay *replay)
{
    int64_t number = wire_get_signed(&replay->in);
    replay->in.failed |= !is_in_range(number);
    return replay->in.failed ? 0 : number;
}

static uint64_t read_at_most(struct replay *replay, uint64_t most)
{
    uint64_t number = wire_get(&replay->in);
    replay->in.failed |= number > most;
    return replay->in.failed ? 0 : number;
}

/* Finds or creates the queue that the record applies to. NULL if the record is malformed, or if the
 * queue's snapshot already includes it. */
static struct queue *resolve_queue(struct replay *replay, bool create)
{
    replay->in.failed |= replay->name.size == 0;
    if (replay->in.failed) return NULL;
    struct queue *queue =
        create ? queue_obtain(replay->model, replay->name) : queue_find(replay->model, replay->name);
    return queue && (!replay->position || replay->record_at >= queue->snapshot_at) ? queue : NULL;
}

static bool is_outside(const struct queue *queue, int64_t id)
{
    return queue->pages.size == 0 || id < queue_page(queue, 0)->first_id ||
           id > queue_page(queue, queue->pages.size - 1)->last_id;
}

static bool is_plausible(const struct entry *entry)
{
    return entry->location && entry->id && is_in_range(entry->id) && is_in_range(entry->put_at) &&
           history_can_hold(entry->until) && history_can_hold(entry->history.ready_at) &&
           entry->state <= ENTRY_DELAYED && entry_payload_size(entry) <= LARGEST_PAYLOAD;
}

static struct entry read_entry(struct replay *replay, bool with_payload)
{
    struct entry entry;
    entry_unpack(&replay->in, &entry, &replay->base);
    if (with_payload && !replay->in.failed) {
        entry.location = current_position(replay);
        wire_get_bytes(&replay->in, entry_payload_size(&entry));
    }
    replay->in.failed |= !is_plausible(&entry);
    if (!replay->in.failed)
        replay->model->next_id = MAX(replay->model->next_id, MAX(entry.id, -entry.id) + 1);
    return entry;
}

static void replay_arrival(struct replay *replay, bool with_payload)
{
    struct entry entry = read_entry(replay, with_payload);
    struct queue *queue = resolve_queue(replay, true);
    if (!queue) return;
    if (is_outside(queue, entry.id))
        index_insert(queue, &entry, 1);
    else
        queue->position++; /* It arrived while the checkpoint was listing the queue's pages, which show it. */
}

static struct entry_ref find_in(struct replay *replay, struct queue *queue, int64_t id)
{
    struct entry_ref ref;
    do ref = index_find(queue, id, &replay->step);
    while (journal_read_for_step(replay->journal, &replay->step));
    return ref;
}

static struct entry_ref find_entry(struct replay *replay)
{
    struct queue *queue = resolve_queue(replay, false);
    return queue ? find_in(replay, queue, replay->id_base) : NO_ENTRY;
}

static void replay_restore(struct replay *replay)
{
    struct entry entry = read_entry(replay, false);
    replay->in.failed |= entry.state != ENTRY_READY;
    struct queue *queue = resolve_queue(replay, true);
    if (!queue) return;
    if (find_in(replay, queue, entry.id).entry)
        queue->position++; /* As for an arrival. */
    else if (!step_is_stopped(&replay->step))
        index_reinsert(queue, &entry);
}

static void read_id(struct replay *replay)
{
    replay->id_base += read_number(replay);
    replay->in.failed |= !is_in_range(replay->id_base);
}

static void replay_update(struct replay *replay)
{
    read_id(replay);
    uint64_t kind = read_at_most(replay, UPDATE_HAS_HISTORY + ENTRY_LEASED);
    enum entry_state state = (enum entry_state)(kind % UPDATE_HAS_HISTORY);
    replay->in.failed |= state > ENTRY_LEASED;
    uint32_t deliveries = (uint32_t)wire_get(&replay->in);
    int64_t until = read_number(replay), delivery_stamp = read_number(replay);
    replay->in.failed |= !history_can_hold(until);
    struct history history = {.ready_at = state == ENTRY_DELAYED ? until : 0};
    if (kind & UPDATE_HAS_HISTORY) history = history_unpack(&replay->in, until);
    struct entry_ref ref = find_entry(replay);
    if (!ref.entry) return;
    /* The end of a delay has no record. It is ended here before the stamp changes, as the stamp says whether
     * a delayed entry counts as locking its group. */
    if (ref.entry->state == ENTRY_DELAYED) index_update(ref, ENTRY_READY, 0, ref.entry->deliveries);
    ref.entry->delivery_stamp = delivery_stamp;
    if (history.ready_at && memcmp(&history, &ref.entry->history, sizeof history) != 0)
        *index_edit_history(ref) = history;
    index_update(ref, state, until, deliveries);
}

static void replay_rewrite(struct replay *replay)
{
    read_id(replay);
    uint32_t checksum = (uint32_t)read_at_most(replay, UINT32_MAX);
    size_t size = read_at_most(replay, UINT32_MAX);
    uint64_t location = current_position(replay);
    wire_get_bytes(&replay->in, size);
    struct entry_ref ref = find_entry(replay);
    if (!ref.entry || (replay->in.failed |= size < ref.entry->size)) return;
    index_set_envelope(ref, (uint32_t)size - ref.entry->size, checksum);
    ref.entry->location = location;
}

static void replay_remove(struct replay *replay)
{
    read_id(replay);
    struct entry_ref ref = find_entry(replay);
    if (ref.entry) index_remove(ref, 1);
}

static void replay_remove_range(struct replay *replay)
{
    int64_t first_id = wire_get_signed(&replay->in), last_id = wire_get_signed(&replay->in);
    struct queue *queue = resolve_queue(replay, false);
    if (!queue) return;
    do index_remove_range(queue, first_id, last_id, &replay->step);
    while (journal_read_for_step(replay->journal, &replay->step));
}

static void replay_description(struct replay *replay)
{
    uint64_t flags = read_at_most(replay, DESCRIBED_ALL);
    enum list_end consuming_end = (enum list_end)read_at_most(replay, END_RIGHT);
    int64_t created_at = read_number(replay), position = read_number(replay);
    uint32_t flush_number = flags & DESCRIBED_FLUSH_NUMBER ? (uint32_t)read_at_most(replay, UINT32_MAX) : 0;
    uint64_t other_dead_letter_queue = flags & DESCRIBED_OTHER_HOLDER ? wire_get(&replay->in) : 0;
    struct queue *queue = resolve_queue(replay, true);
    if (!queue) return;
    queue->other_dead_letter_queue = other_dead_letter_queue;
    if (flags & DESCRIBED_FLUSH_NUMBER) queue->flush_number = flush_number;
    queue->kept = flags & DESCRIBED_KEPT;
    queue->subscribed = flags & DESCRIBED_SUBSCRIBED;
    queue->may_expire = flags & DESCRIBED_MAY_EXPIRE;
    queue->consuming_end = consuming_end;
    queue->created_at = created_at;
    queue->position = position;
    queue->described = true;
}

static void replay_configuration(struct replay *replay)
{
    int64_t configured_at = read_number(replay);
    struct slice packed = wire_get_slice(&replay->in);
    struct queue *queue = resolve_queue(replay, true);
    struct error error;
    if (!queue) return;
    queue->configured_at = configured_at;
    replay->in.failed |= !queue_set_configuration(queue, packed, &error);
}

static void replay_forget_keys(struct replay *replay)
{
    struct queue *queue = resolve_queue(replay, false);
    if (queue) dedupe_delete_keys(queue);
}

static void replay_key(struct replay *replay)
{
    struct dedupe_key key = {0};
    key.digest = wire_get_64(&replay->in);
    key.more_digest = (uint32_t)wire_get_64(&replay->in);
    key.id = read_number(replay);
    key.expires_at = read_number(replay);
    struct queue *queue = key.expires_at >= replay->model->now ? resolve_queue(replay, true) : NULL;
    if (queue) dedupe_add(queue, &key, false);
}

static void replay_schedule(struct replay *replay)
{
    struct slice name = wire_get_slice(&replay->in), definition = wire_get_slice(&replay->in);
    struct queue *queue = resolve_queue(replay, definition.size > 0);
    if (!queue) return;
    struct schedule *old = schedule_find(queue, name);
    if (definition.size) {
        queue->kept = true; /* Even if damage has cost its description. */
        replay->in.failed |= !schedule_define(queue, name, definition);
    } else if (old) {
        schedule_remove(old);
    }
}

static void replay_schedule_progress(struct replay *replay)
{
    struct slice name = wire_get_slice(&replay->in);
    struct schedule_progress progress = {.done_until = read_number(replay)};
    progress.last_at = read_number(replay);
    progress.last_id = read_number(replay);
    progress.utc_offset = read_number(replay);
    replay->in.failed |= llabs(progress.utc_offset) >= DAY_MS;
    struct queue *queue = resolve_queue(replay, false);
    struct schedule *schedule = queue ? schedule_find(queue, name) : NULL;
    if (schedule) schedule->progress = progress;
}

static void replay_server(struct replay *replay)
{
    enum server_mode mode = (enum server_mode)read_at_most(replay, MODE_QUIESCENT);
    int64_t reserved_id = read_number(replay);
    replay->model->mode = MAX(mode, MODE_UP);
    replay->model->next_id = MAX(replay->model->next_id, reserved_id);
}

bool flush_remaining_queues(struct journal *journal, struct step *step)
{
    struct model *model = journal->model;
    for (size_t slot = 0; slot < model->slots.size && !step_is_stopped(step); slot++) {
        *step = (struct step){.model = model};
        do flush_replay(model_slot(model, slot), step);
        while (journal_read_for_step(journal, step));
        journal_release_read(journal);
        model_settle(model);
    }
    return !step_is_stopped(step);
}

static void replay_flush(struct replay *replay)
{
    struct long_flush *flush = &replay->model->flush;
    flush->number = (uint32_t)read_at_most(replay, UINT32_MAX);
    flush->state = (enum flush_state)read_at_most(replay, FLUSH_ENDED_AT_START);
    if (flush->state != FLUSH_ENDED_AT_START) return;
    flush_remaining_queues(replay->journal, &replay->step);
    flush->state = FLUSH_ENDED;
}

static void replay_erasure(struct replay *replay, bool snapshot)
{
    uint64_t snapshot_at = snapshot ? wire_get(&replay->in) : 0;
    struct queue *queue = resolve_queue(replay, snapshot);
    if (queue) queue_erase(queue);
    if (queue && snapshot) queue->snapshot_at = snapshot_at;
}

static void require_segment(struct replay *replay, uint32_t number)
{
    if (!replay->in.failed && !segment_find(replay->journal, number)) replay->missing_segment = number;
}

static void read_page(struct replay *replay, struct page *page)
{
    struct entry_counts *counts = &page->counts;
    page->first_id = read_number(replay);
    page->last_id = page->first_id + read_number(replay);
    page->ready_since = read_number(replay);
    page->packed_count = (uint16_t)read_at_most(replay, PAGE_ENTRIES);
    page->stored = read_extent(&replay->in);
    replay->in.failed |= page->stored.size == 0 || page->stored.size > PAGE_ENTRIES * ENTRY_PACKED_MAX;
    require_segment(replay, segment_of(page->stored.location));
    for (size_t state = 0; state <= ENTRY_LEASED; state++)
        counts->count[state] = (int64_t)read_at_most(replay, PAGE_ENTRIES);
    counts->bytes = read_number(replay);
    counts->waiting_bytes = read_number(replay);
    counts->delayed_bytes = read_number(replay);
    counts->group_locks = read_number(replay);
    page->usage_count = (uint32_t)read_at_most(replay, PAGE_ENTRIES);
    page->usage = model_need(replay->model, malloc(page->usage_count * sizeof *page->usage + 1));
    for (size_t i = 0; page->usage && i < page->usage_count; i++) {
        page->usage[i].segment = (uint32_t)wire_get(&replay->in);
        page->usage[i].bytes = (uint32_t)wire_get(&replay->in);
        require_segment(replay, page->usage[i].segment);
    }
    page->usage_current = page->from_earlier_run = true;
}

static void replay_page(struct replay *replay)
{
    int64_t alarm_at = read_number(replay);
    struct queue *queue = resolve_queue(replay, true);
    struct page *page = queue ? page_create(queue) : NULL;
    if (!page) return;
    read_page(replay, page);
    if (replay->in.failed || replay->model->failed) {
        page_destroy(page);
        return;
    }
    moved_adopt(page, MOVED_UNKNOWN); /* In format 1 no record follows to say more. */
    index_adopt(page, alarm_at ? alarm_at : INT64_MAX);
}

/* The page that the checkpoint has just listed, for a record that adds to it. */
static struct page *last_page(struct replay *replay)
{
    struct queue *queue = resolve_queue(replay, false);
    replay->in.failed |= !queue || queue->pages.size == 0;
    return replay->in.failed ? NULL : queue_page(queue, queue->pages.size - 1);
}

static void replay_patch(struct replay *replay)
{
    struct slice patch = wire_get_slice(&replay->in);
    replay->in.failed |= patch.size > PATCH_MAX;
    struct page *page = last_page(replay);
    if (page) page_set_patch(page, patch);
}

static int64_t read_between(struct replay *replay, int64_t least, int64_t most)
{
    int64_t number = wire_get_signed(&replay->in);
    replay->in.failed |= number < least || number > most;
    return replay->in.failed ? 0 : number;
}

static void replay_page_priorities(struct replay *replay)
{
    uint16_t prioritised = (uint16_t)read_at_most(replay, PAGE_ENTRIES);
    int64_t top_priority = read_between(replay, -PRIORITY_MAX - 1, PRIORITY_MAX);
    uint16_t urgent = (uint16_t)read_at_most(replay, prioritised);
    struct page *page = last_page(replay);
    if (page) index_adopt_priorities(page, prioritised, urgent, top_priority);
}

static void replay_page_moved(struct replay *replay)
{
    struct moved_entries moved = {.least_first_id = wire_get_signed(&replay->in)};
    if (moved.least_first_id) moved.most_first_id = wire_get_signed(&replay->in);
    moved.sourced = (uint16_t)read_at_most(replay, PAGE_ENTRIES);
    if (moved.sourced) moved.source = wire_get(&replay->in);
    struct page *page = last_page(replay);
    if (page) moved_adopt(page, moved);
}

static void replay_priority(struct replay *replay)
{
    read_id(replay);
    int64_t priority = read_between(replay, -PRIORITY_MAX, PRIORITY_MAX);
    struct entry_ref ref = find_entry(replay);
    if (ref.entry) index_set_priority(ref, priority);
}

static void replay_group_rules(struct replay *replay)
{
    struct slice name = wire_get_slice(&replay->in);
    struct group_rules rules = {.rate = read_between(replay, OP_FROM_SETTINGS, RATE_MAX)};
    rules.concurrency = read_between(replay, OP_FROM_SETTINGS, INT32_MAX);
    rules.paused = read_at_most(replay, 1);
    struct queue *queue = resolve_queue(replay, true);
    if (queue) group_set_rules(queue, name, rules);
}

static int64_t read_paid_until(struct replay *replay)
{
    return read_between(replay, 0, INT64_MAX / 8 * 7);
}

static void replay_rate(struct replay *replay)
{
    uint64_t group = wire_get_64(&replay->in);
    int64_t paid_until = read_paid_until(replay);
    struct queue *queue = paid_until / NS_PER_MS >= replay->model->now ? resolve_queue(replay, true) : NULL;
    if (queue && group) group_restore_rate(queue, group, paid_until);
    if (queue && !group) queue->paid_until = paid_until;
}

static void replay_redrive(struct replay *replay)
{
    struct redrive_spec spec = {.id = read_between(replay, 1, LARGEST_NUMBER)};
    spec.rate = read_between(replay, 0, RATE_MAX);
    spec.limit = read_number(replay);
    spec.total = read_number(replay);
    spec.started_at = read_number(replay);
    spec.target = wire_get_slice(&replay->in);
    spec.source = wire_get_slice(&replay->in);
    spec.scope = wire_get_slice(&replay->in);
    replay->in.failed |= !scope_valid(spec.scope);
    replay->model->next_id = MAX(replay->model->next_id, spec.id + 1);
    struct queue *queue = resolve_queue(replay, true);
    if (!queue) return;
    queue->kept = true; /* Even if damage has cost its description. */
    redrive_task_add(queue, &spec);
}

static void replay_redrive_progress(struct replay *replay)
{
    int64_t id = read_number(replay);
    struct redrive_progress progress = {.state = (enum redrive_state)read_between(replay, 0, REDRIVE_FAILED)};
    progress.fault = (enum redrive_fault)read_between(replay, 0, REDRIVE_FAULTS - 1);
    progress.moved = read_number(replay);
    progress.cursor = read_number(replay);
    progress.paid_until = read_paid_until(replay);
    progress.ended_at = read_number(replay);
    struct queue *queue = resolve_queue(replay, false);
    struct redrive_task *task = queue ? redrive_task_find(queue, id) : NULL;
    if (task) redrive_task_set_progress(task, &progress);
}

static void replay_balance(struct replay *replay)
{
    uint64_t queue_key = wire_get_64(&replay->in);
    int64_t balance = read_between(replay, -BALANCE_MAX, BALANCE_MAX);
    if (!replay->in.failed) list_restore_balance(&replay->model->balances, queue_key, balance);
}

static void replay_key_chunk(struct replay *replay)
{
    struct extent extent = read_extent(&replay->in);
    struct queue *queue = resolve_queue(replay, true);
    require_segment(replay, segment_of(extent.location));
    if (queue && !replay->missing_segment && !keys_load(replay->journal, queue, extent))
        replay->step.obstacle = OBSTACLE_UNREADABLE;
}

static void replay_record(struct replay *replay)
{
    replay->record_at = current_position(replay);
    uint64_t type = wire_get(&replay->in);
    if (replay->position && record_is_only_in_checkpoints(type)) type = 0;
    switch (type) {
    case RECORD_SELECT:
        replay->name = wire_get_slice(&replay->in);
        replay->in.failed |= !queue_name_valid(replay->name);
        break;
    case RECORD_PUT:
    case RECORD_ADD: replay_arrival(replay, type == RECORD_PUT); break;
    case RECORD_RESTORE: replay_restore(replay); break;
    case RECORD_UPDATE: replay_update(replay); break;
    case RECORD_REWRITE: replay_rewrite(replay); break;
    case RECORD_REMOVE: replay_remove(replay); break;
    case RECORD_REMOVE_RANGE: replay_remove_range(replay); break;
    case RECORD_DESCRIBE: replay_description(replay); break;
    case RECORD_CONFIGURE: replay_configuration(replay); break;
    case RECORD_DELETE:
    case RECORD_SNAPSHOT: replay_erasure(replay, type == RECORD_SNAPSHOT); break;
    case RECORD_KEY: replay_key(replay); break;
    case RECORD_FORGET_KEYS: replay_forget_keys(replay); break;
    case RECORD_SERVER: replay_server(replay); break;
    case RECORD_FLUSH: replay_flush(replay); break;
    case RECORD_BLOB: wire_get_slice(&replay->in); break;
    case RECORD_PAGE: replay_page(replay); break;
    case RECORD_KEY_CHUNK: replay_key_chunk(replay); break;
    case RECORD_PAGE_PRIORITIES: replay_page_priorities(replay); break;
    case RECORD_PAGE_MOVED: replay_page_moved(replay); break;
    case RECORD_PRIORITY: replay_priority(replay); break;
    case RECORD_GROUP_RULES: replay_group_rules(replay); break;
    case RECORD_BALANCE: replay_balance(replay); break;
    case RECORD_RATE: replay_rate(replay); break;
    case RECORD_PATCH: replay_patch(replay); break;
    case RECORD_SCHEDULE: replay_schedule(replay); break;
    case RECORD_SCHEDULE_PROGRESS: replay_schedule_progress(replay); break;
    case RECORD_REDRIVE: replay_redrive(replay); break;
    case RECORD_REDRIVE_PROGRESS: replay_redrive_progress(replay); break;
    default: replay->in.failed = true;
    }
}

bool replay_records(struct journal *journal, struct slice records, uint64_t position, struct error *error)
{
    struct model *model = journal->model;
    struct replay replay = {.journal = journal,
                            .model = model,
                            .step.model = model,
                            .in = {.rest = records},
                            .start = records.data,
                            .position = position};
    while (replay.in.rest.size && !replay.in.failed && !step_is_stopped(&replay.step) &&
           !replay.missing_segment) {
        replay.step = (struct step){.model = model};
        replay_record(&replay);
        journal_release_read(journal);
        if (model->open_pages.bytes > model->open_pages.budget) model_settle(model);
    }
    model_settle(model);
    if (model->failed) return error_set(error, "out of memory");
    if (replay.step.obstacle) return error_set(error, "cannot read an index page in %s", journal->disk->name);
    if (replay.missing_segment) return fail_for_missing_segment(journal, replay.missing_segment, error);
    return !replay.in.failed ||
           error_set(error, "%s has a record that this saker cannot read, at position %" PRIx64,
                     journal->disk->name, replay.record_at);
}
