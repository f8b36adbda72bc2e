/* records.c: appends the model's changes to the open commit. replay.c reads them back. Each commit names
 * its queues again and restarts its delta encoding from zero, so it can be decoded by itself, and damage
 * to one commit loses no other. */
#include <inttypes.h>

#include "base/log.h"
#include "journal/internal.h"
#include "queue/groups.h"
#include "queue/redrive_tasks.h"
#include "queue/schedules.h"

/* What replaying a record costs beyond its bytes, so that a log of tiny records is checkpointed in time. */
enum { RECORD_REPLAY_COST = 64, QUEUE_REPLAY_COST = 512 };

void write_select(struct buffer *out, const struct queue *queue)
{
    wire_add(out, RECORD_SELECT);
    wire_add_slice(out, queue->name);
}

void write_description(struct buffer *out, const struct queue *queue)
{
    bool is_flushing = queue->model->flush.state == FLUSH_UNDER_WAY;
    wire_add(out, RECORD_DESCRIBE);
    wire_add(out, (queue->kept ? DESCRIBED_KEPT : 0) | (queue->subscribed ? DESCRIBED_SUBSCRIBED : 0) |
                      (queue->may_expire ? DESCRIBED_MAY_EXPIRE : 0) |
                      (is_flushing ? DESCRIBED_FLUSH_NUMBER : 0) |
                      (queue->other_dead_letter_queue ? DESCRIBED_OTHER_HOLDER : 0));
    wire_add(out, queue->consuming_end);
    wire_add_signed(out, queue->created_at);
    wire_add_signed(out, queue->position);
    if (is_flushing) wire_add(out, queue->flush_number);
    if (queue->other_dead_letter_queue) wire_add(out, queue->other_dead_letter_queue);
}

void write_configuration(struct buffer *out, const struct queue *queue)
{
    wire_add(out, RECORD_CONFIGURE);
    wire_add_signed(out, queue->configured_at);
    wire_add_slice(out, buffer_slice(&queue->configuration));
}

void write_key(struct buffer *out, const struct dedupe_key *key)
{
    char digest[2 * sizeof(uint64_t)];
    wire_put_64(wire_put_64(digest, key->digest), key->more_digest);
    wire_add(out, RECORD_KEY);
    buffer_add(out, (struct slice){digest, sizeof digest});
    wire_add_signed(out, key->id);
    wire_add_signed(out, key->expires_at);
}

static void write_definition(struct buffer *out, struct slice name, struct slice definition)
{
    wire_add(out, RECORD_SCHEDULE);
    wire_add_slice(out, name);
    wire_add_slice(out, definition);
}

static void write_progress(struct buffer *out, const struct schedule *schedule)
{
    wire_add(out, RECORD_SCHEDULE_PROGRESS);
    wire_add_slice(out, schedule->name);
    wire_add_signed(out, schedule->progress.done_until);
    wire_add_signed(out, schedule->progress.last_at);
    wire_add_signed(out, schedule->progress.last_id);
    wire_add_signed(out, schedule->progress.utc_offset);
}

void write_schedules(struct buffer *out, const struct queue *queue)
{
    for (size_t at = 0; at < queue->schedules.size; at++) {
        const struct schedule *schedule = queue_schedule(queue, at);
        write_definition(out, schedule->name, schedule->definition);
        write_progress(out, schedule);
    }
}

static void write_redrive(struct buffer *out, const struct redrive_spec *spec)
{
    wire_add(out, RECORD_REDRIVE);
    int64_t numbers[] = {spec->id, spec->rate, spec->limit, spec->total, spec->started_at};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) wire_add_signed(out, numbers[i]);
    wire_add_slice(out, spec->target);
    wire_add_slice(out, spec->source);
    wire_add_slice(out, spec->scope);
}

static void write_redrive_progress(struct buffer *out, const struct redrive_task *task)
{
    const struct redrive_progress *progress = &task->progress;
    wire_add(out, RECORD_REDRIVE_PROGRESS);
    int64_t numbers[] = {task->spec.id,    progress->state,      progress->fault,   progress->moved,
                         progress->cursor, progress->paid_until, progress->ended_at};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) wire_add_signed(out, numbers[i]);
}

void write_redrives(struct buffer *out, const struct queue *queue)
{
    for (size_t at = 0; at < queue->redrives.size; at++) {
        write_redrive(out, &queue_redrive(queue, at)->spec);
        write_redrive_progress(out, queue_redrive(queue, at));
    }
}

void write_server(struct buffer *out, const struct model *model, int64_t next_id)
{
    wire_add(out, RECORD_SERVER);
    wire_add(out, model->mode);
    wire_add_signed(out, MAX(next_id, model->reserved_id));
}

static void write_group_rules(struct buffer *out, struct slice name, const struct group_rules *rules)
{
    wire_add(out, RECORD_GROUP_RULES);
    wire_add_slice(out, name);
    wire_add_signed(out, rules->rate);
    wire_add_signed(out, rules->concurrency);
    wire_add(out, rules->paused);
}

static void write_rate(struct buffer *out, uint64_t group, int64_t paid_until)
{
    char key[sizeof group];
    wire_put_64(key, group);
    wire_add(out, RECORD_RATE);
    buffer_add(out, (struct slice){key, sizeof key});
    wire_add_signed(out, paid_until);
}

void write_scheduling(struct buffer *out, const struct queue *queue)
{
    if (queue->paid_until) write_rate(out, 0, queue->paid_until);
    if (!queue->own_rules_count && !queue->settings->group_rate) return;
    for (const struct group *group = queue->groups; group; group = group->hh.next) {
        if (group->own)
            write_group_rules(out, (struct slice){group->own->name, group->own->name_size},
                              &group->own->rules);
        if (group->paid_until) write_rate(out, group->key, group->paid_until);
    }
}

static void write_balance(struct buffer *out, const struct list_balance *list)
{
    char key[sizeof list->queue_key];
    wire_put_64(key, list->queue_key);
    wire_add(out, RECORD_BALANCE);
    buffer_add(out, (struct slice){key, sizeof key});
    wire_add_signed(out, list->balance);
}

void write_balances(struct buffer *out, const struct list_balances *balances)
{
    for (size_t i = 0; i < BALANCE_CELLS && balances->used; i++)
        if (balances->cells[i].balance) write_balance(out, &balances->cells[i]);
}

void write_flush(struct buffer *out, const struct long_flush *flush)
{
    wire_add(out, RECORD_FLUSH);
    wire_add(out, flush->number);
    wire_add(out, flush->state);
}

void write_extent(struct buffer *out, struct extent extent)
{
    wire_add(out, extent.location);
    wire_add(out, extent.size);
    wire_add(out, extent.checksum);
}

static void count_records(struct journal *journal, size_t count)
{
    journal->marks.records += count;
    journal->replay_cost += (int64_t)count * RECORD_REPLAY_COST;
}

static void select_queue(struct journal *journal, const struct queue *queue)
{
    write_select(&journal->open->bytes, queue);
    journal->selected = queue;
    journal->selected_key = queue->key;
}

/* Returns the buffer to append the record to. If that runs out of memory, sealing the commit finds out. */
static ALWAYS_INLINE struct buffer *begin_record(struct journal *journal, const struct queue *queue)
{
    journal->marks.appended = journal->open->header.sequence;
    count_records(journal, 1);
    if (queue && (queue != journal->selected || queue->key != journal->selected_key))
        select_queue(journal, queue);
    return &journal->open->bytes;
}

static void write_id(struct journal *journal, struct buffer *out, enum record_type type, int64_t id)
{
    char *at = buffer_reserve(out, 1 + WIRE_NUMBER_MAX);
    if (at) out->size += (size_t)(put_difference(wire_put(at, type), id, journal->id_base) - at);
    journal->id_base = id;
}

static void on_put(struct storage *storage, struct queue *queue, const struct arrival *arrival)
{
    struct journal *journal = journal_of(storage);
    struct buffer *out = begin_record(journal, queue);
    const struct arrival run = *arrival;
    size_t most =
        (size_t)run_bytes(run.entries, run.count) + run.count * (1 + ENTRY_PACKED_MAX + run.envelope.size);
    char *start = model_need(journal->model, buffer_reserve(out, most)), *at = start;
    if (!start) return;
    uint64_t position = journal_tail(journal);
    unsigned has = entry_optionals(run.entries);
    struct entry_base base = journal->entry_base;
    for (size_t i = 0; i < run.count; i++) {
        struct entry *entry = &run.entries[i];
        /* A difference of zero takes one byte. A replay works out the real location from the record's own. */
        entry->location = base.location;
        at = entry_pack(wire_put(at, RECORD_PUT), entry, has, &base);
        entry->location = position + (uint64_t)(at - start);
        if (entry->size) at = mempcpy(at, run.drafts[i].body.data, entry->size);
        if (run.envelope.size) at = mempcpy(at, run.envelope.data, run.envelope.size);
    }
    journal->entry_base = base;
    out->size += (size_t)(at - start);
    count_records(journal, run.count - 1);
}

static void write_added(struct journal *journal, enum record_type type, struct queue *queue,
                        const struct entry *entry)
{
    struct buffer *out = begin_record(journal, queue);
    char *at = model_need(journal->model, buffer_reserve(out, 1 + ENTRY_PACKED_MAX));
    if (at)
        out->size +=
            (size_t)(entry_pack(wire_put(at, type), entry, entry_optionals(entry), &journal->entry_base) -
                     at);
    /* A message that moves from a queue that the checkpoint has yet to reach into one that it has passed
     * is in neither snapshot. Count it here, or its segment could be freed. */
    struct segment *segment = journal->maintenance == MAINTENANCE_SNAPSHOT
                                  ? segment_find(journal, segment_of(entry->location))
                                  : NULL;
    if (segment) segment->live += (int64_t)entry_payload_size(entry) + 1;
}

static void on_added(struct storage *storage, struct queue *queue, const struct entry *entry)
{
    write_added(journal_of(storage), RECORD_ADD, queue, entry);
}

static void on_restored(struct storage *storage, struct queue *queue, const struct entry *entry)
{
    write_added(journal_of(storage), RECORD_RESTORE, queue, entry);
}

static void on_updated(struct storage *storage, struct queue *queue, const struct entry *entry)
{
    struct journal *journal = journal_of(storage);
    struct buffer *out = begin_record(journal, queue);
    write_id(journal, out, RECORD_UPDATE, entry->id);
    wire_add(out, entry->state | (entry->history.ready_at ? UPDATE_HAS_HISTORY : 0));
    wire_add(out, entry->deliveries);
    wire_add_signed(out, entry->until);
    wire_add_signed(out, entry->delivery_stamp);
    char *at = entry->history.ready_at ? buffer_reserve(out, HISTORY_PACKED_MAX) : NULL;
    if (at) out->size += (size_t)(history_pack(at, &entry->history, entry->until) - at);
}

static void on_rewritten(struct storage *storage, struct queue *queue, struct entry *entry,
                         struct slice payload)
{
    struct journal *journal = journal_of(storage);
    struct buffer *out = begin_record(journal, queue);
    write_id(journal, out, RECORD_REWRITE, entry->id);
    wire_add(out, entry->checksum);
    wire_add(out, payload.size);
    entry->location = journal_tail(journal);
    buffer_add(out, payload);
}

static void on_priority_set(struct storage *storage, struct queue *queue, const struct entry *entry)
{
    struct buffer *out = begin_record(journal_of(storage), queue);
    write_id(journal_of(storage), out, RECORD_PRIORITY, entry->id);
    wire_add_signed(out, entry->priority);
}

static void on_group_rules_set(struct storage *storage, struct queue *queue, struct slice name,
                               const struct group_rules *rules)
{
    write_group_rules(begin_record(journal_of(storage), queue), name, rules);
}

static void on_rate_spent(struct storage *storage, struct queue *queue, uint64_t group, int64_t paid_until)
{
    write_rate(begin_record(journal_of(storage), queue), group, paid_until);
}

static void on_balance_changed(struct storage *storage, const struct list_balance *list)
{
    write_balance(begin_record(journal_of(storage), NULL), list);
}

static void on_removed(struct storage *storage, struct queue *queue, int64_t first_id, int64_t last_id)
{
    struct journal *journal = journal_of(storage);
    struct buffer *out = begin_record(journal, queue);
    /* A flush gives open bounds. The record may be replayed over a snapshot that already has later messages,
     * so it must not cover the ids that have yet to be given out. */
    first_id = MAX(first_id, 1 - journal->model->next_id);
    last_id = MIN(last_id, journal->model->next_id - 1);
    if (first_id == last_id) {
        write_id(journal, out, RECORD_REMOVE, first_id);
        return;
    }
    wire_add(out, RECORD_REMOVE_RANGE);
    wire_add_signed(out, first_id);
    wire_add_signed(out, last_id);
}

static void on_described(struct storage *storage, struct queue *queue)
{
    write_description(begin_record(journal_of(storage), queue), queue);
    journal_of(storage)->replay_cost += QUEUE_REPLAY_COST;
}

static void on_configured(struct storage *storage, struct queue *queue)
{
    write_configuration(begin_record(journal_of(storage), queue), queue);
}

static void on_deleted(struct storage *storage, struct queue *queue)
{
    wire_add(begin_record(journal_of(storage), queue), RECORD_DELETE);
}

static void on_keys_forgotten(struct storage *storage, struct queue *queue)
{
    wire_add(begin_record(journal_of(storage), queue), RECORD_FORGET_KEYS);
}

static void on_key_added(struct storage *storage, struct queue *queue, const struct dedupe_key *key)
{
    write_key(begin_record(journal_of(storage), queue), key);
}

static void on_schedule_defined(struct storage *storage, struct queue *queue, struct slice name,
                                struct slice definition)
{
    write_definition(begin_record(journal_of(storage), queue), name, definition);
}

static void on_schedule_advanced(struct storage *storage, const struct schedule *schedule)
{
    write_progress(begin_record(journal_of(storage), schedule->queue), schedule);
}

static void on_redrive_started(struct storage *storage, const struct redrive_task *task)
{
    write_redrive(begin_record(journal_of(storage), task->queue), &task->spec);
}

/* No request waits for a task's end, and the model cannot log, so it is logged here. */
static void log_end_of(const struct redrive_task *task)
{
    const char *cause = redrive_fault_cause(task->progress.fault);
    if (cause)
        log_warn("redrive %" PRId64 " of queue '%.*s' has failed, and moved %" PRId64 ": %s", task->spec.id,
                 SLICE_ARGS(task->queue->name), task->progress.moved, cause);
    else
        log_info("redrive %" PRId64 " of queue '%.*s' has completed, and moved %" PRId64, task->spec.id,
                 SLICE_ARGS(task->queue->name), task->progress.moved);
}

static void on_redrive_advanced(struct storage *storage, const struct redrive_task *task)
{
    write_redrive_progress(begin_record(journal_of(storage), task->queue), task);
    if (task->progress.state == REDRIVE_COMPLETED || task->progress.state == REDRIVE_FAILED) log_end_of(task);
}

static void on_server_changed(struct storage *storage)
{
    struct journal *journal = journal_of(storage);
    write_server(begin_record(journal, NULL), journal->model, 0);
    journal->marks.barrier = journal->marks.appended;
}

static void on_flush_changed(struct storage *storage)
{
    struct journal *journal = journal_of(storage);
    write_flush(begin_record(journal, NULL), &journal->model->flush);
    journal->marks.barrier = journal->marks.appended;
}

void records_attach(struct storage *storage)
{
    storage->put = on_put;
    storage->added = on_added;
    storage->restored = on_restored;
    storage->updated = on_updated;
    storage->rewritten = on_rewritten;
    storage->priority_set = on_priority_set;
    storage->group_rules_set = on_group_rules_set;
    storage->rate_spent = on_rate_spent;
    storage->balance_changed = on_balance_changed;
    storage->removed = on_removed;
    storage->described = on_described;
    storage->configured = on_configured;
    storage->deleted = on_deleted;
    storage->key_added = on_key_added;
    storage->keys_forgotten = on_keys_forgotten;
    storage->schedule_defined = on_schedule_defined;
    storage->schedule_advanced = on_schedule_advanced;
    storage->redrive_started = on_redrive_started;
    storage->redrive_advanced = on_redrive_advanced;
    storage->server_changed = on_server_changed;
    storage->flush_changed = on_flush_changed;
}

uint64_t append_blob(struct journal *journal, struct slice bytes, size_t copies)
{
    struct buffer *out = &journal->open->bytes;
    wire_add(out, RECORD_BLOB);
    wire_add(out, bytes.size * copies);
    uint64_t location = journal_tail(journal);
    for (size_t i = 0; i < copies; i++) buffer_add(out, bytes);
    model_check(journal->model, !out->failed);
    return location;
}

struct extent append_twice(struct journal *journal, struct slice bytes)
{
    return (struct extent){append_blob(journal, bytes, 2), (uint32_t)bytes.size, body_checksum(bytes)};
}
