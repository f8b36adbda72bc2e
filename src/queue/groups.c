#include "queue/groups.h"

#include <stdlib.h>

#include "base/search.h"
#include "queue/rates.h"
#include "queue/rules.h"
#include "queue/subqueue.h"

/* A group that holds nothing is forgotten once this many others have been served. Its next message has then
 * waited that many turns, and goes at its place by id. */
enum { IDLE_GROUPS_MAX = 4096 };

uint64_t group_key(const struct model *model, struct slice name, bool is_tenant)
{
    uint64_t key = hash_bytes(name, model->seed) | GROUP_IS_ORDERED;
    return is_tenant ? MAX(key & ~(uint64_t)GROUP_IS_ORDERED, 2) : key;
}

/* In a large table each look-up is a cache miss or two. So a group whose message leaves a sub-queue is noted
 * here, for the delivery and the confirm that follow. */
static struct group **recent_slot(struct model *model, uint64_t key)
{
    return &model->recent_groups[(key >> 1) % COUNT_OF(model->recent_groups)];
}

struct group *group_find(const struct queue *queue, uint64_t entry_group)
{
    uint64_t key = entry_group | GROUP_IS_ORDERED;
    struct group *group = *recent_slot(queue->model, key);
    if (group && group->key == key && group->queue == queue) return group;
    HASH_FIND_BYHASHVALUE(hh, queue->groups, &key, sizeof key, (unsigned)(key >> 1), group);
    return group;
}

static struct group *obtain_group(struct queue *queue, uint64_t entry_group)
{
    struct group *group = group_find(queue, entry_group);
    if (group || !(group = model_need(queue->model, calloc(1, sizeof *group)))) return group;
    group->queue = queue;
    group->key = entry_group | GROUP_IS_ORDERED;
    HASH_ADD_BYHASHVALUE(hh, queue->groups, key, sizeof group->key, (unsigned)(group->key >> 1), group);
    if (!model_check(queue->model, table_added(group))) {
        free(group);
        return NULL;
    }
    table_spread(group->hh.tbl);
    queue->model->group_count++;
    return group;
}

/* The rules. `entry_group` tells an ordered group's message from a tenant's, and from one with no group. */

static bool takes_turns(const struct queue *queue, uint64_t entry_group)
{
    return queue->settings->fair || is_tenant_key(entry_group);
}

static int64_t rate_per_hour(const struct queue *queue, const struct group *group)
{
    if (group->key == GROUP_IS_ORDERED) return 0; /* The messages with no group. */
    return group->own && group->own->rules.rate != OP_FROM_SETTINGS ? group->own->rules.rate
                                                                    : queue->settings->group_rate;
}

bool group_is_capped(const struct queue *queue, const struct group *group)
{
    int64_t own = group_own_rules(group).concurrency;
    int64_t cap = own == OP_FROM_SETTINGS ? queue->settings->group_concurrency : own;
    /* A cap of 1 keeps the group in order: one request may have several, and a retry holds up the rest. */
    return cap == 1 ? group->out || group->retrying : cap && group->out + group->chosen >= cap;
}

static bool is_capped_or_paused(const struct queue *queue, const struct group *group, uint64_t entry_group)
{
    return group_own_rules(group).paused || (entry_group & GROUP_IS_ORDERED && group_is_capped(queue, group));
}

/* When its rate allows its next delivery. */
static int64_t next_allowed(const struct queue *queue, const struct group *group)
{
    int64_t per_hour = group->paid_until ? rate_per_hour(queue, group) : 0;
    return per_hour ? rate_next_allowed(rate_of(per_hour, queue->settings->burst), group->paid_until) : 0;
}

/* Filing: which heap or list a group is in. */

static struct subqueue *subqueue_at(const struct group *group, size_t index)
{
    return deque_at(&group->subqueues, index)->pointer;
}

static void move_to_heap(struct queue *queue, struct group *group, struct heap *heap, int64_t rank,
                         int64_t key)
{
    if (group->heap && group->heap != heap) heap_remove(group->heap, &group->node);
    if (!(group->heap = heap)) return;
    model_check(queue->model, heap_set_ranked(heap, &group->node, rank, key));
    if (heap == &queue->throttled_groups) limits_wake_by(queue, key);
}

static void set_idle(struct queue *queue, struct group *group, bool is_idle)
{
    if (group->is_idle) TAILQ_REMOVE(&queue->idle_groups, group, idle_link);
    if (is_idle) TAILQ_INSERT_TAIL(&queue->idle_groups, group, idle_link);
    queue->idle_group_count += is_idle - group->is_idle;
    group->is_idle = is_idle;
}

static void drop_subqueues(struct group *group, size_t count)
{
    for (; count > 0; count--) {
        struct subqueue *subqueue = deque_pop(&group->subqueues).pointer;
        subqueue_clear(subqueue);
        free(subqueue);
    }
    if (group->subqueues.size == 0) deque_free(&group->subqueues);
}

static int64_t stored_size(const struct named_rules *own)
{
    return own ? RATE_BYTES + (int64_t)own->name_size : 0;
}

static void set_own_rules(struct queue *queue, struct group *group, struct named_rules *own)
{
    queue->own_rules_count += (own != NULL) - (group->own != NULL);
    queue->model->description_bytes += stored_size(own) - stored_size(group->own);
    if (group->own) LIST_REMOVE(group->own, link);
    if (own) LIST_INSERT_HEAD(&queue->own_rules, own, link);
    free(group->own);
    group->own = own;
}

static void free_group(struct queue *queue, struct group *group)
{
    move_to_heap(queue, group, NULL, 0, 0);
    set_idle(queue, group, false);
    drop_subqueues(group, group->subqueues.size);
    set_own_rules(queue, group, NULL);
    queue->model->group_count--;
    *recent_slot(queue->model, group->key) = NULL;
    HASH_DELETE(hh, queue->groups, group);
    free(group);
}

/* Whether the queue may have a message that was put before the group's last turn. */
static bool turn_matters(const struct queue *queue, const struct group *group)
{
    return group->served_at && count_in(&queue->counts, STATES_ALL) &&
           queue_page(queue, 0)->first_id < group->served_at;
}

static void file_holding_group(struct queue *queue, struct group *group)
{
    const struct subqueue *first = subqueue_at(group, 0);
    int64_t turn = takes_turns(queue, first->group) && group->served_at ? group->served_at : INT64_MIN;
    if (is_capped_or_paused(queue, group, first->group))
        move_to_heap(queue, group, NULL, 0, 0);
    else if (next_allowed(queue, group) > queue->model->now)
        move_to_heap(queue, group, &queue->throttled_groups, 0, next_allowed(queue, group));
    else
        move_to_heap(queue, group, &queue->open_groups, -first->priority, MAX(turn, first->lowest_id));
}

/* Call it after any change to a group. It frees one that has nothing to remember. */
static NOINLINE void file_group(struct queue *queue, struct group *group)
{
    int64_t paid_until = round_up_to_ms(group->paid_until);
    set_idle(queue, group, false);
    if (group->subqueues.size)
        file_holding_group(queue, group);
    else if (paid_until > queue->model->now)
        move_to_heap(queue, group, &queue->throttled_groups, 0, paid_until);
    else
        move_to_heap(queue, group, NULL, 0, 0);
    if (group->heap || group->subqueues.size || group->out || group->retrying || group->pins || group->own)
        return;
    if (turn_matters(queue, group))
        set_idle(queue, group, true);
    else
        free_group(queue, group);
}

void groups_forget_idle(struct queue *queue)
{
    for (struct group *group = TAILQ_FIRST(&queue->idle_groups), *next;
         group && (queue->idle_group_count > IDLE_GROUPS_MAX || !turn_matters(queue, group)); group = next) {
        next = TAILQ_NEXT(group, idle_link);
        free_group(queue, group);
    }
}

/* Holding and releasing. */

static int64_t rank_at(const void *group, size_t index)
{
    return -subqueue_at(group, index)->priority;
}

static struct subqueue *obtain_subqueue(struct model *model, struct group *group, const struct entry *entry)
{
    size_t at = search_first(group, 0, group->subqueues.size, -entry->priority, rank_at);
    for (; at < group->subqueues.size && subqueue_at(group, at)->priority == entry->priority; at++)
        if (subqueue_at(group, at)->group == entry->group) return subqueue_at(group, at);
    struct subqueue *subqueue = model_need(model, malloc(sizeof *subqueue));
    if (subqueue &&
        model_check(model, deque_insert(&group->subqueues, at, (union item){.pointer = subqueue}))) {
        *subqueue = (struct subqueue){.group = entry->group, .priority = entry->priority};
        return subqueue;
    }
    free(subqueue);
    return NULL;
}

bool hold_for_group(struct entry_ref ref, struct step *step)
{
    struct queue *queue = ref.page->queue;
    const struct entry *entry = ref.entry;
    struct group *group = queue->groups ? group_find(queue, entry->group) : NULL;
    if (!group) return false;
    bool awaits_turn = takes_turns(queue, entry->group) && group->served_at && entry->id < group->served_at &&
                       entry->id != step->released_id;
    /* Until the next tick, a group whose rate has just lifted is still throttled, and must stay in order. */
    bool is_throttled = (group->heap == &queue->throttled_groups && group->subqueues.size) ||
                        next_allowed(queue, group) > queue->model->now;
    bool must_wait = awaits_turn || is_throttled || is_capped_or_paused(queue, group, entry->group);
    if (!must_wait || step_pause_if_due(step, queue)) return false;
    struct subqueue *subqueue = obtain_subqueue(queue->model, group, entry);
    if (!subqueue) return false;
    step_count_repeatable(step);
    subqueue_add(subqueue, ref);
    file_group(queue, group);
    return true;
}

static bool goes_before(const struct heap_node *node, const struct entry *rival)
{
    return !rival || (node->rank == -rival->priority ? node->key < rival->id : node->rank < -rival->priority);
}

NOINLINE bool groups_release_next(struct queue *queue, const struct entry *rival, struct step *step)
{
    struct heap_node *top = heap_top(&queue->open_groups);
    if (!top || !goes_before(top, rival)) return false;
    struct group *group = CONTAINER_OF(top, struct group, node);
    struct subqueue *subqueue = subqueue_at(group, 0);
    struct entry_ref first = subqueue_first(subqueue, queue, step);
    /* The heap knew only that its first id was no lower than the key. */
    if (first.entry && first.entry->id <= top->key) {
        subqueue_release(subqueue, first);
        step->released_id = first.entry->id;
        *recent_slot(queue->model, group->key) = group;
    }
    if (subqueue_is_empty(subqueue)) drop_subqueues(group, 1);
    file_group(queue, group);
    return true;
}

/* Counting deliveries. */

static void count_turn_and_rate(struct queue *queue, const struct entry *entry, struct group *group)
{
    struct model *model = queue->model;
    if (takes_turns(queue, entry->group)) group->served_at = model->next_id++;
    int64_t per_hour = rate_per_hour(queue, group);
    if (per_hour)
        group->paid_until =
            rate_spend(rate_of(per_hour, queue->settings->burst), group->paid_until, model->now, 1);
}

/* NULL unless a rule of the entry's group depends on its deliveries. */
static struct group *group_to_count(struct queue *queue, const struct entry *entry)
{
    const struct settings *settings = queue->settings;
    if (takes_turns(queue, entry->group) ||
        (entry->group && (settings->group_rate || settings->group_concurrency > 1)))
        return obtain_group(queue, entry->group);
    struct group *group = entry->group && queue->own_rules_count ? group_find(queue, entry->group) : NULL;
    return group && group->own ? group : NULL;
}

struct undo {
    struct group *group;
    int64_t served_at, paid_until;
};

void groups_count_chosen(struct queue *queue, const struct entry *entry, bool will_be_out)
{
    struct group *group = group_to_count(queue, entry);
    struct buffer *log = &queue->model->undo_log;
    struct undo *undo = group ? model_need(queue->model, buffer_reserve(log, sizeof *undo)) : NULL;
    if (!undo) return;
    *undo = (struct undo){group, group->served_at, group->paid_until};
    log->size += sizeof *undo;
    group->pins++;
    group->chosen += will_be_out && entry->group & GROUP_IS_ORDERED;
    count_turn_and_rate(queue, entry, group);
    file_group(queue, group);
}

void groups_uncount_chosen(struct queue *queue)
{
    struct buffer *log = &queue->model->undo_log;
    while (log->size) {
        const struct undo *undo = (const void *)(log->data + (log->size -= sizeof *undo));
        undo->group->served_at = undo->served_at;
        undo->group->paid_until = undo->paid_until;
        undo->group->chosen = 0;
        undo->group->pins--;
        file_group(queue, undo->group);
    }
}

void groups_count_delivered(struct queue *queue, const struct entry *entry)
{
    struct group *group = group_to_count(queue, entry);
    if (!group) return;
    count_turn_and_rate(queue, entry, group);
    if (rate_per_hour(queue, group) && queue->settings->journal)
        queue->model->storage->rate_spent(queue->model->storage, queue, group->key, group->paid_until);
    file_group(queue, group);
}

void group_count_lock(struct queue *queue, uint64_t key, enum entry_state state, int sign)
{
    struct group *group = queue->model->replaying ? NULL
                          : sign > 0              ? obtain_group(queue, key)
                                                  : group_find(queue, key);
    if (!group) return;
    *(state == ENTRY_DELAYED ? &group->retrying : &group->out) += sign;
    if (sign < 0) queue_notify(queue);
    file_group(queue, group);
}

/* Changes from outside. */

static void reconsider(struct queue *queue, struct group *group)
{
    group->paid_until =
        rate_clamp(rate_per_hour(queue, group), queue->settings->burst, group->paid_until, queue->model->now);
    file_group(queue, group);
}

void group_set_rules(struct queue *queue, struct slice name, struct group_rules rules)
{
    struct model *model = queue->model;
    bool has_rules = group_rules_are_set(rules);
    struct group *group = obtain_group(queue, group_key(model, name, false));
    struct named_rules *own = group && has_rules ? model_need(model, malloc(sizeof *own + name.size)) : NULL;
    if (!group || model->failed) return;
    if (own) {
        *own = (struct named_rules){.rules = rules, .name_size = name.size};
        memcpy(own->name, name.data, name.size);
    }
    model->has_group_rates |= rules.rate > 0;
    set_own_rules(queue, group, own);
    if (model->replaying) return;
    model->storage->group_rules_set(model->storage, queue, name, &rules);
    reconsider(queue, group);
    queue_notify(queue);
}

void group_restore_rate(struct queue *queue, uint64_t key, int64_t paid_until)
{
    struct group *group = obtain_group(queue, key);
    if (group) group->paid_until = paid_until;
}

void groups_end_throttling(struct queue *queue)
{
    while (!queue->model->failed && heap_least(&queue->throttled_groups) <= queue->model->now)
        file_group(queue, CONTAINER_OF(heap_top(&queue->throttled_groups), struct group, node));
}

void groups_reconsider(struct queue *queue)
{
    for (struct group *group = queue->groups, *next; group; group = next) {
        next = group->hh.next;
        reconsider(queue, group);
    }
}

void groups_forget_held(struct queue *queue)
{
    for (struct group *group = queue->groups, *next; group; group = next) {
        next = group->hh.next;
        drop_subqueues(group, group->subqueues.size);
        file_group(queue, group);
    }
}

void groups_free(struct queue *queue)
{
    while (queue->groups) free_group(queue, queue->groups);
    heap_free(&queue->open_groups);
    heap_free(&queue->throttled_groups);
}

void groups_restore_locks(struct page *page)
{
    for (const struct entry *entry = page->entries + page->start; entry < page->entries + page->end; entry++)
        if (entry_locks_group(entry)) group_count_lock(page->queue, entry->group, entry->state, 1);
    if (page->start < page->end) page_close(page);
}
