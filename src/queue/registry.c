/* registry.c: queues by name; how they come into being and go. */
#include <stdlib.h>

#include "queue/groups.h"
#include "queue/redrive_tasks.h"
#include "queue/rules.h"
#include "queue/schedules.h"

struct queue *queue_find_by_key(const struct model *model, uint64_t key)
{
    const struct slot_table *table = &model->table;
    for (uint32_t slot = slot_table_first(table, (uint32_t)key); slot != NO_SLOT;
         slot = table->cells[slot].next)
        if (table->cells[slot].hash == (uint32_t)key && model_slot(model, slot)->key == key)
            return model_slot(model, slot);
    return NULL;
}

uint64_t queue_key(const struct model *model, struct slice name)
{
    return hash_bytes(name, model->seed) | UINT64_C(1) << 63;
}

struct queue *queue_find(struct model *model, struct slice name)
{
    if (model->recent && slice_equal(model->recent->name, name)) return model->recent;
    uint64_t key = queue_key(model, name);
    struct queue *queue = queue_find_by_key(model, key);
    return queue && slice_equal(queue->name, name) ? model->recent = queue : NULL;
}

static bool enrol(struct model *model, struct queue *queue)
{
    if (model->free_slots.size == 0) {
        union item slot = {.number = model->slots.size};
        if (!deque_push(&model->slots, (union item){.pointer = NULL}) ||
            !deque_push(&model->free_slots, slot) || !slot_table_grow(&model->table))
            return false;
    }
    queue->slot = (uint32_t)deque_pop(&model->free_slots).number;
    deque_at(&model->slots, queue->slot)->pointer = model->recent = queue;
    slot_table_add(&model->table, queue->slot, (uint32_t)queue->key);
    LIST_INSERT_HEAD(&model->queues_by_tag[locator_tag(queue->name)], queue, same_tag);
    return true;
}

struct queue *queue_obtain(struct model *model, struct slice name)
{
    struct queue *queue = queue_find(model, name);
    if (queue) return queue;
    if (!(queue = model_need(model, malloc(sizeof *queue + name.size)))) return NULL;
    *queue = (struct queue){.key = queue_key(model, name),
                            .name = {memcpy(queue + 1, name.data, name.size), name.size},
                            .model = model,
                            .has_plus = name.data[0] != '+' && memchr(name.data, '+', name.size),
                            .settings = &model->defaults,
                            .flush_number = model->flush.number,
                            .created_at = model->now,
                            .used_at = model->now};
    TAILQ_INIT(&queue->key_chunks);
    TAILQ_INIT(&queue->idle_groups);
    TAILQ_INIT(&queue->children);
    TAILQ_INIT(&queue->waiters);
    if (!model_check(model, enrol(model, queue))) {
        free(queue);
        return NULL;
    }
    model->description_bytes += (int64_t)name.size;
    if (!model->replaying) queue_resolve_settings(queue);
    return queue;
}

struct queue *queue_admit(struct model *model, struct op *op, struct slice name)
{
    struct queue *queue = queue_find(model, name);
    if (queue) return queue;
    if (!queue_name_valid(name))
        op_refuse(op, OP_BAD_NAME, NULL);
    else if ((int64_t)model_queue_count(model) >= model->book->limits.queues)
        op_refuse(op, OP_LIMIT, "the server has reached its limit of queues");
    else if (queue_find_by_key(model, queue_key(model, name)))
        op_refuse(op, OP_CONFLICT, "this name's hash is another queue's: choose a different name");
    else
        return queue_obtain(model, name);
    return NULL;
}

bool queue_exists(const struct queue *queue)
{
    return queue->kept || queue->in_rulebook || count_in(&queue->counts, STATES_ALL) > 0;
}

void queue_describe(struct queue *queue)
{
    queue->described = true;
    queue->model->storage->described(queue->model->storage, queue);
}

void queue_keep(struct queue *queue)
{
    if (queue->kept) return;
    if (!queue_exists(queue)) {
        queue->created_at = queue->model->now;
        queue->model->totals.queues_created++;
    }
    queue->kept = true;
    queue_describe(queue);
}

static void subscribe_by_name(struct queue *queue)
{
    queue->subscribed = true;
    queue_resolve_settings(queue);
    queue_describe(queue);
}

struct queue *queue_for(struct model *model, struct op *op, struct slice name, bool makes)
{
    struct queue *queue = queue_find(model, name);
    bool subscribes = op->flags & OP_SUBSCRIBE && !(queue && (queue->subscribed || !queue->has_plus));
    if (queue && queue->kept && !subscribes) return queue;
    makes = (makes || op->flags & OP_CREATE) && !(op->flags & OP_MUST_EXIST);
    if (makes && !queue) queue = queue_admit(model, op, name);
    if (!makes && (!queue || !queue_exists(queue))) {
        if (!queue_name_valid(name))
            op_refuse(op, OP_BAD_NAME, NULL);
        else if (op->flags & OP_MUST_EXIST)
            op_refuse(op, OP_NO_QUEUE, NULL);
        return NULL;
    }
    if (!queue) return NULL;
    if (makes && !(op->flags & OP_TRANSIENT)) {
        queue_keep(queue);
        if (subscribes && queue->has_plus) subscribe_by_name(queue);
    }
    return queue;
}

struct queue *queue_or_refuse(struct model *model, struct op *op)
{
    struct queue *queue = queue_for(model, op, op->queue, false);
    if (!queue && op->status == OP_OK) op_refuse(op, OP_NO_QUEUE, NULL);
    return queue;
}

static void drop_contents(struct queue *queue)
{
    groups_free(queue);
    heap_remove(&queue->model->limit_timers, &queue->limit_timer);
    queue->paid_until = queue->paused_until = 0;
    index_clear(queue);
    schedules_remove_all(queue);
    redrive_tasks_remove_all(queue);
}

void queue_erase(struct queue *queue)
{
    drop_contents(queue);
    dedupe_delete_keys(queue);
    queue->kept = queue->subscribed = queue->may_expire = queue->described = false;
    queue->position = queue->configured_at = queue->last_wait = queue->ahead.mark = 0;
    queue->other_dead_letter_queue = 0;
    queue->counters = (struct queue_counters){0};
    struct error unused;
    model_check(queue->model, queue_set_configuration(queue, (struct slice){0}, &unused));
    queue_notify(queue);
}

void queue_delete(struct queue *queue)
{
    struct model *model = queue->model;
    model->totals.queues_deleted++;
    list_forget_balance(queue);
    model->storage->deleted(model->storage, queue);
    queue_erase(queue);
    waiters_dismiss(queue);
}

void queue_free_if_unused(struct queue *queue)
{
    if (queue_exists(queue) || !TAILQ_EMPTY(&queue->children) || queue->key_count || queue->limit_timer.slot)
        return;
    struct model *model = queue->model;
    if (model_check(model, deque_push(&model->free_slots, (union item){.number = queue->slot})))
        queue_free(queue);
}

void queue_free(struct queue *queue)
{
    struct model *model = queue->model;
    drop_contents(queue);
    model->description_bytes -= (int64_t)(queue->name.size + queue->configuration.size);
    queue_drop_settings(queue);
    heap_remove(&model->sweeps, &queue->sweep);
    slot_table_remove(&model->table, queue->slot);
    LIST_REMOVE(queue, same_tag);
    deque_at(&model->slots, queue->slot)->pointer = NULL;
    if (model->recent == queue) model->recent = NULL;
    free(queue);
}
