#include "queue/dead_letters.h"

#include "queue/arrive.h"
#include "queue/moved.h"

enum { POSTPONEMENT_MS = 10000 };

struct queue *prepare_divert(struct entry_ref ref, struct slice target_name, enum purpose purpose,
                             struct op *verdict, struct step *step)
{
    struct queue *queue = ref.page->queue;
    struct op unread = {0};
    if (!verdict) verdict = &unread;
    if (step_pause_if_due(step, queue)) return NULL;
    size_t cost = move_cost(ref, target_name.size);
    if (!step_try_reserve(step, cost, purpose)) {
        if (!step_is_stopped(step)) op_refuse(verdict, OP_DISK_FULL, NULL);
        return NULL;
    }
    struct queue *target = queue_admit(queue->model, verdict, target_name);
    if (!target) return NULL;
    if (target == queue || is_named(target->settings->alias_for)) {
        op_refuse(verdict, OP_INVALID, "a dead letter cannot go to its own queue, or to an alias");
        return NULL;
    }
    queue_keep(target);
    struct incoming incoming = incoming_of(ref.entry);
    if (!prepare_discards(target, &incoming, &cost, step)) return NULL;
    step->has_room = false;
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

void postpone_divert(struct entry_ref ref, struct step *step)
{
    struct queue *queue = ref.page->queue;
    int64_t retry_at = step->model->now + POSTPONEMENT_MS;
    step->work++;
    if (queue->postponed.until < step->model->now) queue->postponed = (struct postponed){.until = retry_at};
    /* Each changes its page, and too many of those would leave a full disk no room for a checkpoint. */
    if (++queue->postponed.count > PAGE_ENTRIES && !step_try_reserve(step, 0, FOR_OPTIONAL)) {
        step->is_held_up = true;
        limits_wake_by(queue, step->model->now + SECOND_MS);
        return;
    }
    history_set_ready_at(index_edit_history(ref), retry_at);
    index_update(ref, ENTRY_DELAYED, retry_at, ref.entry->deliveries);
}

/* A dead_letter_queue in [defaults] applies to that queue too, whose messages must then die no further. */
static bool is_own_dead_letter_queue(const struct queue *queue)
{
    return slice_equal(slice_of(queue->settings->dead_letter_queue), queue->name);
}

struct slice dead_letter_name(const struct queue *queue, char room[QUEUE_NAME_MAX])
{
    return dead_letter_name_for(queue->name, slice_of(queue->settings->dead_letter_queue), room);
}

struct queue *prepare_death(struct entry_ref ref, struct slice named, struct op *verdict, struct step *step)
{
    const struct queue *target = named.size ? queue_find(step->model, named) : NULL;
    if (target && !accepts_dead_letters_from(target->settings, ref.page->queue->name)) {
        op_refuse(verdict, OP_INVALID, "that queue does not accept dead letters from this one");
        return NULL;
    }
    char room[QUEUE_NAME_MAX];
    return prepare_divert(ref, named.size ? named : dead_letter_name(ref.page->queue, room), FOR_OPTIONAL,
                          verdict, step);
}

static bool is_exhausted(struct entry_ref ref)
{
    const struct queue *queue = ref.page->queue;
    int64_t limit = queue->settings->max_deliveries;
    return limit && ref.entry->deliveries >= limit && !is_own_dead_letter_queue(queue);
}

NOINLINE struct queue *prepare_death_if_exhausted(struct entry_ref ref, struct step *step)
{
    return is_exhausted(ref) ? prepare_death(ref, (struct slice){0}, NULL, step) : NULL;
}

NOINLINE void dead_letter_entry(struct entry_ref ref, struct queue *target)
{
    struct queue *queue = ref.page->queue;
    char room[QUEUE_NAME_MAX];
    if (target->key != queue->other_dead_letter_queue &&
        !slice_equal(target->name, dead_letter_name(queue, room))) {
        queue->other_dead_letter_queue = target->key;
        queue_describe(queue);
    }
    queue->counters.dead_lettered++;
    history_count(&ref.entry->history.counts.deaths);
    change_lease_mark(queue->model, ref.entry); /* A redrive will count its deliveries from 0 again. */
    /* As in SQS, where a FIFO queue's dead letter starts its retention anew. */
    divert_entry(ref, target, ref.entry->group & GROUP_IS_ORDERED);
}

NOINLINE bool dead_letter_if_exhausted(struct entry_ref ref, struct step *step)
{
    /* One that was moved here gets a delivery first, so that two queues cannot pass it back and forth.
     * So does one that has been restored, as that keeps its count. */
    bool is_restored = !ref.entry->origin && ref.entry->history.counts.deaths;
    if (ref.entry->source || is_restored || !is_exhausted(ref)) return false;
    char room[QUEUE_NAME_MAX];
    struct queue *target =
        prepare_divert(ref, dead_letter_name(ref.page->queue, room), FOR_GROWTH, NULL, step);
    if (step_is_stopped(step)) return false;
    if (target)
        dead_letter_entry(ref, target);
    else
        postpone_divert(ref, step);
    return true;
}

void find_holders(const struct queue *queue, struct queue *holders[DEAD_LETTER_HOLDERS])
{
    char room[QUEUE_NAME_MAX];
    struct model *model = queue->model;
    uint64_t usual = queue_key(model, dead_letter_name(queue, room)), other = queue->other_dead_letter_queue;
    holders[0] = queue_find_by_key(model, usual);
    holders[1] = other && other != usual ? queue_find_by_key(model, other) : NULL;
}

struct dead_letters count_dead_letters(const struct queue *queue, struct step *step)
{
    struct queue *holders[DEAD_LETTER_HOLDERS];
    struct dead_letters dead = {0};
    find_holders(queue, holders);
    for (size_t i = 0; i < COUNT_OF(holders) && !step_is_stopped(step); i++) {
        int64_t count = holders[i] ? count_from_source(holders[i], queue->key, step) : 0;
        if (count && !dead.holder) dead.holder = holders[i];
        dead.count += count;
    }
    return dead;
}

struct entry_ref find_dead_letter(const struct queue *queue, int64_t first_id, struct execution *exec,
                                  struct step *step)
{
    struct queue *holders[DEAD_LETTER_HOLDERS];
    int64_t *cursors[] = {&exec->cursor, &exec->other_cursor};
    struct entry_ref ref = NO_ENTRY;
    find_holders(queue, holders);
    for (size_t i = 0; i < COUNT_OF(holders) && !ref.entry && !step_is_stopped(step); i++)
        if (holders[i]) ref = find_moved(holders[i], first_id, queue->key, cursors[i], step);
    return ref;
}
