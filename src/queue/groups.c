/* groups.c: one group's messages go out in order, to one holder at a time, while other groups flow.
 *
 * A group is locked while any of its messages is out or waits to be retried. A message that a delivery
 * reaches while its group is locked is held in the group's sub-queue. So a group costs nothing until one of
 * its messages is out. Invariant: a group that has held messages and is not locked is in `queue->unlocked`,
 * keyed by the lowest id that it can hold. order.c merges that heap with the ready messages. */
#include <stdlib.h>

#include "queue/rules.h"
#include "queue/subqueue.h"

struct group {
    UT_hash_handle hh;
    struct subqueue held;
    struct heap_node unlocked;
    int64_t locks;
};

static struct group *find_group(const struct queue *queue, uint64_t key)
{
    struct group *group;
    HASH_FIND_BYHASHVALUE(hh, queue->groups, &key, sizeof key, (unsigned)(key >> 1), group);
    return group;
}

static struct group *add_group(struct queue *queue, uint64_t key)
{
    struct group *group = model_need(queue->model, calloc(1, sizeof *group));
    if (!group) return NULL;
    group->held.group = key;
    HASH_ADD_BYHASHVALUE(hh, queue->groups, held.group, sizeof key, (unsigned)(key >> 1), group);
    if (model_check(queue->model, table_added(group))) return group;
    free(group);
    return NULL;
}

/* Restores the invariant, and frees a group that has nothing to remember. */
static void update_group_heap(struct queue *queue, struct group *group)
{
    if (group->locks == 0 && !subqueue_is_empty(&group->held)) {
        model_check(queue->model, heap_set(&queue->unlocked, &group->unlocked, group->held.lowest_id));
        return;
    }
    heap_remove(&queue->unlocked, &group->unlocked);
    if (group->locks) return;
    HASH_DELETE(hh, queue->groups, group);
    free(group);
}

bool hold_if_group_is_locked(struct entry_ref ref, struct step *step)
{
    struct queue *queue = ref.page->queue;
    struct group *group = ref.entry->group ? find_group(queue, ref.entry->group) : NULL;
    if (!group || group->locks == 0 || step_pause_if_due(step, queue)) return false;
    step->work++;
    subqueue_add(&group->held, ref);
    return true;
}

void groups_release_next(struct queue *queue, int64_t before_id, struct step *step)
{
    struct group *group = CONTAINER_OF(heap_top(&queue->unlocked), struct group, unlocked);
    struct entry_ref first = subqueue_first(&group->held, queue, step);
    if (first.entry && first.entry->id < before_id) subqueue_release(&group->held, first);
    update_group_heap(queue, group);
}

void group_add_locks(struct queue *queue, uint64_t key, int locks)
{
    if (queue->model->replaying) return;
    struct group *group = find_group(queue, key);
    if (!group && (locks < 0 || !(group = add_group(queue, key)))) return;
    group->locks += locks;
    if (group->locks == 0) queue_notify(queue);
    update_group_heap(queue, group);
}

void groups_forget(struct queue *queue, bool locks_too)
{
    for (struct group *group = queue->groups, *next; group; group = next) {
        next = group->hh.next;
        subqueue_clear(&group->held);
        if (locks_too) group->locks = 0;
        update_group_heap(queue, group);
    }
    heap_free(&queue->unlocked);
}

void groups_restore_locks(struct page *page)
{
    for (size_t i = page->start; i < page->end; i++)
        if (entry_locks_group(&page->entries[i])) group_add_locks(page->queue, page->entries[i].group, 1);
    if (page->start < page->end) page_close(page);
}
