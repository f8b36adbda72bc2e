/* dead_letters.c: moving a message that has run out of deliveries, or has expired, to the queue that a
 * setting names. If that queue cannot take it, the message stays where it is. */
#include "queue/arrive.h"

static bool is_named_by_api(const struct queue *queue, const char *name)
{
    const struct settings *layers[] = {queue->api, queue->parent ? queue->parent->api : NULL};
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        if (layers[i] && (layers[i]->dead_letter_queue == name || layers[i]->move_expired_to == name))
            return true;
    return false;
}

struct queue *prepare_divert(struct entry_ref ref, const char *target_name, struct step *step)
{
    struct queue *queue = ref.page->queue;
    if (!is_named(target_name) || step_pause_if_due(step, queue)) return NULL;
    size_t cost = move_cost(ref, strlen(target_name));
    if (!step_try_reserve(step, cost, FOR_OPTIONAL)) return NULL;
    /* A target that the settings file names is always there; one that an API named can have been deleted. */
    struct op lookup = {.flags = is_named_by_api(queue, target_name) ? OP_MUST_EXIST : 0};
    struct queue *target = queue_for(queue->model, &lookup, slice_of(target_name), true);
    if (!target || target == queue || prepare_move(ref, target, cost, step) != OP_OK) return NULL;
    step->work++;
    return target;
}

void divert_entry(struct entry_ref ref, struct queue *target, bool restart_age)
{
    struct queue *queue = ref.page->queue;
    struct entry moved = *ref.entry;
    moved.source = queue->key;
    moved.expires_at = 0;
    if (restart_age) moved.put_at = queue->model->now;
    queue_keep(queue); /* So that there is somewhere to redrive to. */
    move_one(ref, target, moved);
}

struct queue *prepare_dead_letter(struct entry_ref ref, struct step *step)
{
    const struct settings *settings = ref.page->queue->settings;
    if (!settings->max_deliveries || ref.entry->deliveries < settings->max_deliveries) return NULL;
    return prepare_divert(ref, settings->dead_letter_queue, step);
}

void dead_letter_entry(struct entry_ref ref, struct queue *target)
{
    ref.page->queue->counters.dead_lettered++;
    /* As in SQS, where a FIFO queue's dead letter starts its retention anew. */
    divert_entry(ref, target, ref.entry->group & GROUP_IS_ORDERED);
}

NOINLINE bool dead_letter_if_exhausted(struct entry_ref ref, struct step *step)
{
    /* One that was moved here gets a delivery first, so that two queues cannot pass it back and forth. */
    struct queue *target = ref.entry->source ? NULL : prepare_dead_letter(ref, step);
    if (target) dead_letter_entry(ref, target);
    return target != NULL;
}
