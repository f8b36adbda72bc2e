/* model.c: the model's life. */
#include <stdlib.h>

#include "queue/rules.h"
#include "queue/schedules.h"

struct model *model_create(struct storage *storage, struct rulebook *book, int64_t memory)
{
    struct model *model = calloc(1, sizeof *model);
    size_t cache_size = (size_t)(memory / 8 * 3);
    char *ring = malloc(cache_size);
    if (!model || !ring) {
        free(model);
        free(ring);
        rulebook_free(book);
        return NULL;
    }
    model->storage = storage;
    model->book = book;
    model->defaults = settings_builtin();
    model->replaying = true;
    model->next_id = 1;
    model->mode = MODE_UP;
    model->totals.memory_budget = memory;
    cache_init(&model->cache, ring, cache_size);
    model->open_pages.budget = memory / 4;
    model->packed_pages.budget = memory / 8 * 3;
    TAILQ_INIT(&model->open_pages.pages);
    TAILQ_INIT(&model->packed_pages.pages);
    TAILQ_INIT(&model->pinned_pages.pages);
    TAILQ_INIT(&model->emptied_pages.pages);
    STAILQ_INIT(&model->notified);
    return model;
}

void model_start(struct model *model)
{
    model->replaying = false;
    model->durable_id = model->next_id = MAX(model->next_id, model->reserved_id);
    rulebook_take_effect(model);
    for (size_t slot = 0; slot < model->slots.size; slot++) {
        struct queue *queue = model_slot(model, slot);
        if (!queue) continue;
        queue->used_at = model->now;
        queue->counters.recovered = count_in(&queue->counts, STATES_ALL);
        model->totals.queues_created += queue->kept || count_in(&queue->counts, STATES_ALL) > 0;
        queue_resolve_settings(queue);
    }
    dedupe_start(model);
    schedules_follow_clock(model);
}

void model_destroy(struct model *model)
{
    if (!model) return;
    sessions_free(model);
    for (size_t slot = 0; slot < model->slots.size; slot++) {
        struct queue *queue = model_slot(model, slot);
        if (queue) queue->parent = NULL;
    }
    for (size_t slot = 0; slot < model->slots.size; slot++)
        if (model_slot(model, slot)) queue_free(model_slot(model, slot));
    struct heap *heaps[] = {&model->alarms, &model->overdue, &model->sweeps, &model->limit_timers,
                            &model->deadlines};
    for (size_t i = 0; i < COUNT_OF(heaps); i++) heap_free(heaps[i]);
    heap_free(&model->schedules.due);
    heap_free(&model->redrives.due);
    dedupe_free(&model->keys);
    slot_table_free(&model->table);
    deque_free(&model->slots);
    deque_free(&model->free_slots);
    deque_free(&model->targets);
    buffer_free(&model->scratch);
    buffer_free(&model->runs);
    buffer_free(&model->undo_log);
    buffer_free(&model->read_items);
    reload_free(&model->reload);
    rulebook_free(model->book);
    free(model->cache.ring);
    free(model);
}
