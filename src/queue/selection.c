#include "queue/selection.h"

#include "queue/envelope.h"
#include "queue/failures.h"
#include "queue/rules.h"

const char *payload_in_memory(const struct model *model, const struct entry *entry)
{
    if (entry_payload_size(entry) == 0) return "";
    return entry->location ? cache_find(&model->cache, entry->cached) : entry->payload;
}

/* The entries of a run have envelopes of one size. */
static size_t run_reply_size(const struct entry *first, uint32_t count)
{
    return (size_t)run_bytes(first, count) + count * (sizeof(struct message) + first->envelope_size);
}

bool selection_add(struct selection *selection, struct entry_ref first, uint32_t count, struct step *step)
{
    struct model *model = selection->queue->model;
    struct run *run = (struct run *)(void *)buffer_reserve(&model->runs, sizeof *run);
    if (!run) {
        model->runs.failed = false;
        step->obstacle = OBSTACLE_NO_MEMORY;
        return false;
    }
    *run = (struct run){first, count};
    model->runs.size += sizeof *run;
    selection->count += count;
    selection->bytes += run_reply_size(first.entry, count);
    return true;
}

bool selection_walk(struct selection *selection, struct walk walk, int64_t count, struct step *step)
{
    selection_begin(selection, walk.queue);
    /* Or the walk would look at every page for more. */
    count = MIN(count, count_in(&walk.queue->counts, walk.states));
    for (struct entry_ref ref; count-- > 0 && (ref = walk_next(&walk, step)).entry;) {
        if (!selection_has_space(selection, ref.entry, OP_REPLY_MAX)) return false;
        if (!selection_add(selection, ref, 1, step)) break;
    }
    return true;
}

void selection_follow_entries(struct page *page)
{
    const struct selection *selection = &(struct selection){.queue = page->queue};
    struct run *run = selection_runs(selection), *end = run + selection_run_count(selection);
    for (; run < end; run++)
        if (run->first.page == page)
            run->first.entry = page->entries + page_search(page, run->first.entry->id);
}

void selection_truncate(struct selection *selection, uint32_t count)
{
    struct run *run = selection_runs(selection);
    selection->bytes = selection->count = 0;
    for (; selection->count < count; run++) {
        run->count = MIN(run->count, count - selection->count);
        selection->count += run->count;
        selection->bytes += run_reply_size(run->first.entry, run->count);
    }
    selection->queue->model->runs.size = (size_t)(run - selection_runs(selection)) * sizeof *run;
}

static COLD void drop_damaged(const struct selection *selection, struct step *step)
{
    struct queue *queue = selection->queue;
    const struct run *run = selection_runs(selection), *end = run + selection_run_count(selection);
    for (; run < end; run++) {
        for (struct entry_ref ref = run->first; ref.entry < run->first.entry + run->count; ref.entry++) {
            if (!payload_is_damaged(ref.entry)) continue;
            if (!step_reserve_side_effect(step, queue, REMOVAL_BYTES)) return;
            struct read_item item = payload_item(ref.entry);
            queue->model->storage->lost(queue->model->storage, queue, &item);
            remove_entry(ref);
        }
    }
    step_pause(step, queue);
}

HOT bool selection_load(const struct selection *selection, unsigned states, int64_t ahead, struct step *step)
{
    const struct run *run = selection_runs(selection), *end = run + selection_run_count(selection);
    for (; run < end; run++) {
        for (struct entry *entry = run->first.entry; entry < run->first.entry + run->count; entry++) {
            if (payload_in_memory(step->model, entry)) continue;
            if (payload_is_damaged(entry))
                drop_damaged(selection, step);
            else
                read_payloads(selection, (struct entry_ref){run->first.page, entry}, states, ahead, step);
            return false;
        }
    }
    return true;
}

bool payload_load(struct entry_ref ref, int64_t ahead, struct step *step)
{
    struct selection selection;
    selection_begin(&selection, ref.page->queue);
    return selection_add(&selection, ref, 1, step) && selection_load(&selection, STATES_ALL, ahead, step);
}

bool selection_load_uncached(const struct selection *selection, struct step *step)
{
    const struct run *run = selection_runs(selection), *end = run + selection_run_count(selection);
    for (; run < end; run++) {
        for (const struct entry *entry = run->first.entry; entry < run->first.entry + run->count; entry++) {
            if (payload_in_memory(step->model, entry)) continue;
            read_payloads_uncached(selection, step);
            return false;
        }
    }
    return true;
}

bool selection_allocate(struct selection *selection, struct execution *exec)
{
    if ((selection->messages = arena_alloc(exec->arena, selection->bytes))) return true;
    op_refuse(exec->op, OP_UNAVAILABLE, OUT_OF_MEMORY);
    return false;
}

static int64_t wall_time(const struct model *model, int64_t time)
{
    return time ? time - model->clock_offset : 0;
}

void message_describe(const struct model *model, const struct entry *entry, struct message *message)
{
    unsigned state = STATE_BIT(entry->state);
    message->receipt =
        (struct receipt){.id = entry->id, .delivery = entry->deliveries, .first_id = entry_first_id(entry)};
    message->put_at = wall_time(model, entry->put_at);
    message->first_delivered_at = wall_time(model, entry_first_delivered_at(entry));
    message->expires_at = wall_time(model, entry->expires_at);
    message->until = wall_time(model, entry->until);
    message->ready_at = entry->state == ENTRY_DELAYED ? 0 : wall_time(model, entry->history.ready_at);
    message->counts = entry->history.counts;
    message->priority = entry->priority;
    message->is_tenant = is_tenant_key(entry->group);
    message->state = state & STATES_WAITING ? MESSAGE_READY
                     : state & STATES_OUT   ? MESSAGE_LEASED
                                            : MESSAGE_DELAYED;
}

static NOINLINE void add_setbacks(struct model *model, const struct entry *entry, struct arena *arena,
                                  struct message *message)
{
    model->scratch.size = 0;
    failures_add_latest(&model->scratch, message->failures, &entry->history, model->clock_offset,
                        FAILURES_KEPT);
    message->failures = arena_copy(arena, buffer_slice(&model->scratch));
    model_check(model, message->failures.data && !model->scratch.failed);
}

static void fill_plain_message(const struct model *model, const struct entry *entry, const char *payload,
                               struct message *message)
{
    static const struct message blank = {.state = MESSAGE_READY};
    *message = blank;
    message->receipt.id = message->receipt.first_id = entry->id;
    message->body = (struct slice){payload, entry->size};
    message->put_at = wall_time(model, entry->put_at);
}

static void fill_message(struct model *model, const struct entry *entry, const char *payload,
                         struct arena *arena, struct message *message)
{
    if (entry_is_plain(entry) && !entry->history.ready_at) {
        fill_plain_message(model, entry, payload, message);
        return;
    }
    struct envelope envelope = {0};
    if (entry->envelope_size)
        envelope = envelope_read((struct slice){payload + entry->size, entry->envelope_size});
    message->body = (struct slice){payload, entry->size};
    message->group = envelope.group;
    message->dedupe_key = envelope.dedupe_key;
    message->attributes = envelope.attributes;
    message->failures = envelope.failures;
    if (entry->history.setbacks[0]) add_setbacks(model, entry, arena, message);
    message->source = (struct slice){0};
    const struct queue *source = entry->source ? queue_find_by_key(model, entry->source) : NULL;
    if (source && queue_exists(source))
        model_check(model, (message->source = arena_copy(arena, source->name)).data != NULL);
    message_describe(model, entry, message);
}

void selection_copy(const struct selection *selection, struct execution *exec)
{
    struct model *model = selection->queue->model;
    struct message *message = exec->op->messages = selection->messages;
    char *payload = (char *)(message + selection->count);
    const struct run *run = selection_runs(selection), *end = run + selection_run_count(selection);
    for (; run < end; run++) {
        for (const struct entry *entry = run->first.entry; entry < run->first.entry + run->count; entry++) {
            fill_message(model, entry,
                         memcpy(payload, payload_in_memory(model, entry), entry_payload_size(entry)),
                         exec->arena, message++);
            payload += entry_payload_size(entry);
        }
    }
    exec->op->found = selection->count;
}
