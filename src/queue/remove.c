/* remove.c: dropping messages unread: by id, by body, or a queue at a time. */
#include "queue/rules.h"

enum { FEWEST_MATCHES = 8 };

void remove_run(struct spot spot, size_t count)
{
    struct queue *queue = spot.page->queue;
    struct backing *backing = queue->model->backing;
    if (spot.entry->location) backing->removed(backing, queue, spot.entry->id, spot.entry[count - 1].id);
    index_remove(spot, count);
}

void run_remove(struct model *model, struct request *request)
{
    struct op *op = request->op;
    struct queue *queue = queue_for(model, op, op->queue, false);
    struct spot spot = queue ? index_find(queue, op->id) : (struct spot){0};
    if (spot.entry) {
        remove_entry(spot);
        schedule_sweep(queue);
    } else if (op->status == OP_OK && !is_hindered(model)) {
        op_refuse(op, OP_NO_MESSAGE, NULL);
    }
}

static bool note_match(struct model *model, struct request *request, int64_t id)
{
    size_t count = request->match_count;
    if (count == 0 || (count >= FEWEST_MATCHES && (count & (count - 1)) == 0)) {
        int64_t *grown =
            model_need(model, arena_alloc(request->arena, MAX(2 * count, FEWEST_MATCHES) * sizeof id));
        if (!grown) return false;
        if (count) memcpy(grown, request->matches, count * sizeof id);
        request->matches = grown;
    }
    request->matches[request->match_count++] = id;
    return true;
}

/* The search may take many turns. The matches go together at its end, so the request lands whole. */
static void find_equal(struct request *request, struct queue *queue)
{
    struct op *op = request->op;
    struct model *model = queue->model;
    struct slice body = op->equal.body;
    int64_t limit = op->equal.limit;
    size_t most = limit == 0 ? SIZE_MAX : limit < 0 ? -(size_t)limit : (size_t)limit;
    bool backward = limit != 0 && (limit < 0) != (queue->consuming_end == END_RIGHT);
    if (!request->last_id) request->last_id = request->cursor = backward ? INT64_MAX : INT64_MIN;
    uint32_t checksum = body_checksum(body);
    struct walk walk = {
        .queue = queue, .states = STATES_WAITING, .backward = request->last_id > 0, .from = request->cursor};
    for (struct spot spot; request->match_count < most && (spot = walk_next(&walk)).entry;) {
        const struct entry *entry = spot.entry;
        if (entry->size == body.size && (entry->envelope_size || entry->checksum == checksum)) {
            if (!payload_reach(spot, STATES_WAITING, (int64_t)MIN(most, PAGE_ENTRIES))) return;
            const char *payload = payload_get(spot);
            if (is_hindered(model)) return;
            if (payload && slice_equal((struct slice){payload, body.size}, body) &&
                !note_match(model, request, entry->id))
                return;
            if (request->match_count > OP_COUNT_MAX) {
                op_refuse(op, OP_TOO_LARGE, "over 1,048,576 messages match: remove them in parts");
                return;
            }
        }
        request->cursor = walk.from;
        model->progress++;
    }
}

void run_remove_equal(struct model *model, struct request *request)
{
    struct op *op = request->op;
    struct queue *queue = queue_for(model, op, op->queue, false);
    if (!queue) return;
    if (request->chained && queue_waiting(queue) > OP_COUNT_MAX / 8) {
        op_refuse(op, OP_TOO_LARGE, "a transaction cannot search a queue of over 131,072 messages");
        return;
    }
    find_equal(request, queue);
    if (op->status != OP_OK || is_hindered(model)) return;
    for (size_t i = 0; i < request->match_count; i++) {
        struct spot spot = index_find_now(queue, request->matches[i]);
        if (!spot.entry || !(STATE_BIT(spot.entry->state) & STATES_WAITING)) continue;
        remove_entry(spot);
        op->number++;
    }
    schedule_sweep(queue);
}

static void drop_range(struct queue *queue, int64_t first_id, int64_t last_id)
{
    if (first_id > last_id) return;
    queue->model->backing->removed(queue->model->backing, queue, first_id, last_id);
    index_remove_range(queue, first_id, last_id);
}

/* Drops the runs between the messages that are out, so that only the pages holding those are read. */
static int64_t flush(struct queue *queue, bool leased_too)
{
    struct model *model = queue->model;
    struct walk walk = {.queue = queue, .states = leased_too ? 0 : STATES_OUT, .from = INT64_MIN};
    struct walk rehearsal = walk;
    while (walk_next(&rehearsal).entry) continue;
    if (is_hindered(model)) return 0;

    int64_t before = tally_count(&queue->tally, STATES_ALL), from = INT64_MIN;
    groups_forget(queue, false);
    for (struct spot out; (out = walk_next(&walk)).entry; from = out.entry->id + 1) {
        bool adjoins = out.entry > out.page->entries + out.page->start && out.entry[-1].id + 1 == from;
        if (!adjoins) drop_range(queue, from, out.entry->id - 1);
    }
    drop_range(queue, from, INT64_MAX);
    queue->position = 0;
    queue->counters.flushes++;
    queue_describe(queue);
    schedule_sweep(queue);
    return before - tally_count(&queue->tally, STATES_ALL);
}

static void flush_or_expire(struct op *op, struct queue *queue)
{
    if (op->kind == OP_EXPIRE) {
        int64_t before = queue->counters.expired;
        expire_head(queue);
        op->number += queue->counters.expired - before;
    } else if (queue_waiting(queue) || !(op->flags & OP_IF_READY)) {
        queue->model->patient = false;
        op->number += flush(queue, op->flags & OP_LEASED_TOO);
    }
}

void run_flush_or_expire(struct model *model, struct request *request)
{
    struct op *op = request->op;
    if (!(op->flags & OP_ALL_QUEUES)) {
        struct queue *queue = queue_for(model, op, op->queue, false);
        if (queue) flush_or_expire(op, queue);
        return;
    }
    for (; request->cursor < model->slots.size; request->cursor++, model->progress++) {
        struct queue *queue = model_slot(model, (size_t)request->cursor);
        if (queue && queue_exists(queue)) flush_or_expire(op, queue);
        if (is_hindered(model)) return;
    }
}

void run_delete(struct model *model, struct request *request)
{
    struct op *op = request->op;
    struct queue *queue = queue_for(model, op, op->queue, false);
    if (!queue) return;
    op->number = queue_waiting(queue);
    queue_delete(queue);
}
