#include "queue/arrive.h"

#include <stdlib.h>

enum { IDS_RESERVED_AT_ONCE = 1 << 16 };

/* As in Kestrel, a queue is full once its bytes have reached the limit, so the last message may overshoot. */
static bool fits(const struct settings *settings, int64_t count, int64_t bytes,
                 const struct incoming *incoming)
{
    return (!settings->max_items || count + incoming->count <= settings->max_items) &&
           (!settings->max_size || bytes + incoming->bytes - incoming->last_bytes < settings->max_size);
}

/* A queue's limits count its waiting and delayed messages. */
static int64_t limited_count(const struct queue *queue)
{
    return queue_waiting(queue) + queue->counts.count[ENTRY_DELAYED];
}

static int64_t limited_bytes(const struct queue *queue)
{
    return queue->counts.waiting_bytes + queue->counts.delayed_bytes;
}

bool incoming_fits(const struct queue *queue, const struct incoming *incoming)
{
    if (!queue->settings->max_items && !queue->settings->max_size) return true;
    return fits(queue->settings, limited_count(queue), limited_bytes(queue), incoming);
}

enum op_status incoming_check(const struct queue *queue, const struct incoming *incoming)
{
    const struct settings *settings = queue->settings;
    if (is_named(settings->alias_for)) return OP_INVALID;
    if (incoming->largest > settings->max_item_size) return OP_TOO_LARGE;
    if (incoming->count == 0 || incoming_fits(queue, incoming)) return OP_OK;
    bool can_discard = settings->discard_old_when_full && fits(settings, queue->counts.count[ENTRY_DELAYED],
                                                               queue->counts.delayed_bytes, incoming);
    return can_discard ? OP_OK : OP_FULL;
}

/* A queue is far over its limit only when that has been lowered. It is then brought down a turn at a time. */
static void discard_for_a_turn(struct queue *queue, struct step *step)
{
    struct walk walk = {.queue = queue, .states = STATES_WAITING, .from = INT64_MIN};
    while (step_reserve_side_effect(step, queue, REMOVAL_BYTES)) {
        remove_entry(walk_next(&walk, NULL));
        queue->counters.discarded++;
    }
}

bool prepare_discards(struct queue *queue, const struct incoming *incoming, size_t *cost, struct step *step)
{
    if (!queue->settings->discard_old_when_full || incoming->count == 0) return true;
    struct walk walk = {.queue = queue, .states = STATES_WAITING, .from = INT64_MIN};
    int64_t count = limited_count(queue), bytes = limited_bytes(queue), discards = 0;
    for (struct entry_ref oldest; !fits(queue->settings, count - discards, bytes, incoming) &&
                                  (oldest = walk_next(&walk, step)).entry;) {
        bytes -= oldest.entry->size;
        if (++discards <= incoming->count + WORK_PER_TURN) continue;
        discard_for_a_turn(queue, step);
        return false;
    }
    if (step_is_stopped(step) || discards == 0) return !step_is_stopped(step);
    *cost += queue->name.size + (size_t)discards * REMOVAL_BYTES;
    return step_reserve(step, *cost, FOR_SIDE_EFFECT);
}

void discard_oldest(struct queue *queue, const struct incoming *incoming)
{
    if (!queue->settings->discard_old_when_full || incoming->count == 0) return;
    struct walk walk = {.queue = queue, .states = STATES_WAITING, .from = INT64_MIN};
    for (struct entry_ref oldest;
         !incoming_fits(queue, incoming) && (oldest = walk_next(&walk, NULL)).entry;) {
        remove_entry(oldest);
        queue->counters.discarded++;
    }
}

/* Says whether a push at this end goes to the head, and stores what a restart must know of the queue. */
static bool note_arrival(struct queue *queue, const struct entry *entry, int64_t count, enum list_end end)
{
    enum list_end consuming_end = list_count_pushes(queue, end, count);
    bool changed = !queue->described || consuming_end != queue->consuming_end;
    queue->consuming_end = consuming_end;
    if (entry->expires_at && !queue->may_expire) changed = queue->may_expire = true;
    if (changed) queue_describe(queue);
    return end != END_ANY && end == queue->consuming_end;
}

/* Each copy owns its payload. */
static void keep_in_memory(struct queue *queue, struct entry entry, struct slice body, struct slice envelope)
{
    struct model *model = queue->model;
    if (!(entry.payload = model_need(model, malloc(body.size + envelope.size + 1)))) return;
    if (body.size) memcpy(entry.payload, body.data, body.size);
    if (envelope.size) memcpy(entry.payload + body.size, envelope.data, envelope.size);
    entry.location = 0;
    queue->largest_in_memory = MAX(queue->largest_in_memory, entry_payload_size(&entry));
    model->memory_only_bytes += (int64_t)(entry_payload_size(&entry) + sizeof entry);
    /* No record shows this id, and it must never be given out again. */
    if (model->next_id > model->reserved_id) {
        model->reserved_id = model->next_id + IDS_RESERVED_AT_ONCE;
        model->storage->server_changed(model->storage);
    }
    index_insert(queue, &entry, 1);
}

/* Entries that have a location share that payload. Others are given one, for further copies to share. */
static void keep_in_journal(struct queue *queue, const struct arrival *arrival)
{
    struct model *model = queue->model;
    struct entry *entries = arrival->entries;
    if (!entries->location)
        model->storage->put(model->storage, queue, arrival);
    else
        for (size_t i = 0; i < arrival->count; i++) model->storage->added(model->storage, queue, &entries[i]);
    if (model->failed) return;
    if (arrival->drafts && !entries->cached && index_is_warm(queue))
        for (size_t i = 0; i < arrival->count; i++)
            entries[i].cached = cache_add(&model->cache, arrival->drafts[i].body, arrival->envelope);
    index_insert(queue, entries, arrival->count);
}

void queue_receive(struct queue *queue, const struct arrival *arrival, enum list_end end)
{
    struct model *model = queue->model;
    struct entry *entries = arrival->entries;
    int64_t count = (int64_t)arrival->count, first_id = model->next_id;
    int64_t sign = note_arrival(queue, entries, count, end) ? -1 : 1;
    for (int64_t i = 0; i < count; i++) entries[i].id = sign * (first_id + i);
    model->next_id += count;
    if (queue->settings->journal || !arrival->drafts)
        keep_in_journal(queue, arrival);
    else
        for (int64_t i = 0; i < count; i++)
            keep_in_memory(queue, entries[i], arrival->drafts[i].body, arrival->envelope);
    queue->used_at = model->now;
    if (queue->waiter_count) queue_notify(queue);
    schedule_sweep(queue);
}

NOINLINE void move_entry(struct entry_ref from, struct queue *target, struct entry moved, enum list_end end)
{
    struct arrival arrival = {.entries = &moved, .count = 1};
    struct draft draft;
    char *own = NULL;
    if (!moved.location) {
        own = from.entry->payload;
        from.entry->payload = NULL;
        draft.body = (struct slice){own, moved.size};
        arrival.drafts = &draft;
        arrival.envelope = (struct slice){own + moved.size, moved.envelope_size};
        moved.cached = 0;
    }
    if (!moved.origin) moved.origin = moved.id;
    moved.state = ENTRY_READY;
    moved.until = 0;
    history_set_ready_at(&moved.history, target->model->now);
    from.page->queue->counters.moved_out++;
    target->counters.moved_in++;
    remove_entry(from);
    schedule_sweep(from.page->queue);
    queue_receive(target, &arrival, end);
    free(own);
}

size_t move_cost(struct entry_ref from, size_t target_name_size)
{
    size_t unstored = from.entry->location ? 0 : entry_payload_size(from.entry);
    return from.page->queue->name.size + target_name_size + 4 * (size_t)ENTRY_OVERHEAD + unstored;
}

NOINLINE enum op_status prepare_move(struct entry_ref from, struct queue *target, size_t cost,
                                     struct step *step)
{
    struct incoming incoming = incoming_of(from.entry);
    enum op_status status = incoming_check(target, &incoming);
    if (status == OP_OK && !prepare_discards(target, &incoming, &cost, step)) status = OP_UNAVAILABLE;
    step->has_room = false;
    return status;
}

void move_one(struct entry_ref from, struct queue *target, struct entry moved)
{
    struct incoming incoming = incoming_of(&moved);
    discard_oldest(target, &incoming);
    move_entry(from, target, moved, END_ANY);
}
