#include "queue/carry_over.h"

#include "queue/arrive.h"

void carry_over_queue(struct queue *queue, const struct buffer *configuration)
{
    struct error unused;
    model_check(queue->model, !configuration->failed &&
                                  queue_set_configuration(queue, buffer_slice(configuration), &unused));
    queue_describe(queue);
    if (queue->configured_at) queue->model->storage->configured(queue->model->storage, queue);
}

static struct arrival arrival_of(struct model *model, struct entry *entry, const struct draft *draft)
{
    entry->size = (uint32_t)draft->body.size;
    entry->checksum = body_checksum(draft->body);
    if (draft->options->source.size) entry->source = queue_key(model, draft->options->source);
    return (struct arrival){entry, 1, draft, pack_envelope(model, draft->options, entry)};
}

void carry_over_message(struct queue *queue, struct entry entry, struct draft draft)
{
    struct model *model = queue->model;
    if (queue->pages.size && entry.id <= queue_page(queue, queue->pages.size - 1)->last_id) return;
    if (!queue->described) queue_describe(queue); /* A checkpoint may have left it out while it was empty. */
    entry_forget_connections(&entry);
    /* No message is stored leased: that is always a later change. */
    bool leased = entry.state == ENTRY_LEASED;
    if (leased) entry.state = ENTRY_READY;
    struct arrival arrival = arrival_of(model, &entry, &draft);
    model->storage->put(model->storage, queue, &arrival);
    if (!model->failed) index_insert(queue, &entry, 1);
    struct entry_ref ref = leased ? index_find(queue, entry.id, NULL) : NO_ENTRY;
    if (ref.entry) update_entry(ref, ENTRY_LEASED, entry.until, entry.deliveries);
}

void carry_over_key(struct queue *queue, const struct draft_options *options, bool per_group, int64_t id,
                    int64_t expires_at)
{
    struct settings scope = {.dedupe_per_group = per_group};
    struct dedupe_key key = dedupe_key_for(&(struct queue){.key = queue->key, .settings = &scope}, options);
    key.id = id;
    key.expires_at = expires_at;
    dedupe_add(queue, &key, false);
    queue->model->storage->key_added(queue->model->storage, queue, &key);
}

struct queue *carry_over_target(struct model *model, struct slice name, bool kept)
{
    struct queue *queue = queue_obtain(model, name);
    if (queue && kept) queue_keep(queue);
    return queue;
}

bool carry_over_has_moved(struct queue *target, int64_t id, struct step *step)
{
    return index_find(target, id, step).entry ||
           (!step_is_stopped(step) && index_find(target, -id, step).entry);
}

void carry_over_move(struct queue *target, struct entry entry, struct draft draft, enum list_end end)
{
    target->model->next_id = MAX(target->model->next_id, entry.id);
    struct arrival arrival = arrival_of(target->model, &entry, &draft);
    queue_receive(target, &arrival, end);
}
