/* watch.c: death watch. A watch is allocated by saker_watch and embeds the SAKER_MSG_TERMINATED message, so
 * notifying watchers needs no memory. While the target lives, the watch is in the target's list. After that
 * it is in the watcher's mailbox, where it cannot be removed and can only be marked as cancelled. */
#include "cell.h"

struct watch {
    saker_msg notice;         /* Its sender is the target. */
    struct table_entry entry; /* In the watcher's table, by target. */
    LIST_ENTRY(watch) link;
    saker_ref watcher;
    saker_msg *custom;
    bool of_child;
    bool cancelled;
};

static void free_watch(saker_msg *notice)
{
    free(SAKER_CONTAINER(notice, struct watch, notice));
}

static struct watch *find(saker_actor *self, saker_ref target)
{
    struct table_entry *entry =
        self->extras != NULL ? saker__table_find(&self->extras->watches, target.id) : NULL;
    return entry != NULL ? SAKER_CONTAINER(entry, struct watch, entry) : NULL;
}

static saker_status add_watch(saker_runtime *rt, saker_actor *self, saker_ref target, saker_msg *custom)
{
    struct watch *watch = saker__extras(self) != NULL ? malloc(sizeof *watch) : NULL;
    if (watch == NULL) return SAKER_ENOMEM;
    *watch = (struct watch){
        .notice = {.destroy = free_watch,
                   .sender = target,
                   .type = SAKER_MSG_TERMINATED,
                   .priority = INT8_MAX, /* Behind all that the target sent, in any mailbox. */
                   .flags = MSG_LENT},
        .entry.key = target.id,
        .watcher = ref_of(self),
        .custom = custom,
    };
    saker__table_add(&self->extras->watches, &watch->entry);
    saker_actor *watched = cell_lock(rt, target);
    if (watched == NULL) {
        saker__post_lent(rt, watch->watcher, &watch->notice);
        return SAKER_OK;
    }
    watch->of_child = watched->parent == self->index;
    LIST_INSERT_HEAD(&watched->watchers, watch, link);
    spin_unlock(&watched->lock);
    return SAKER_OK;
}

saker_status saker_watch(saker_actor *self, saker_ref target)
{
    const struct watch *watch = find(self, target);
    if (watch != NULL) return watch->custom != NULL ? SAKER_EEXIST : SAKER_OK;
    return target.id == ref_of(self).id ? SAKER_OK : add_watch(saker__current.rt, self, target, NULL);
}

saker_status saker_watch_with(saker_actor *self, saker_ref target, saker_msg *msg)
{
    saker_runtime *rt = saker__current.rt;
    if (msg->flags & MSG_LENT) return SAKER_EINVAL;
    take_ownership(msg);
    msg->sender = target;
    msg->trace = saker__current.trace;
    if (target.id == ref_of(self).id) {
        msg_release(rt, msg);
        return SAKER_OK;
    }
    saker_status status = find(self, target) != NULL ? SAKER_EEXIST : add_watch(rt, self, target, msg);
    if (status != SAKER_OK) msg_release(rt, msg);
    return status;
}

/* For a watch that has left the watcher's table. */
static void cancel(saker_runtime *rt, struct watch *watch)
{
    saker_msg_free(rt, watch->custom);
    saker_actor *watched = cell_lock(rt, (saker_ref){watch->entry.key});
    if (watched == NULL) {
        watch->cancelled = true;
        return;
    }
    LIST_REMOVE(watch, link);
    spin_unlock(&watched->lock);
    free(watch);
}

void saker_unwatch(saker_actor *self, saker_ref target)
{
    struct watch *watch = find(self, target);
    if (watch == NULL) return;
    saker__table_remove(&self->extras->watches, &watch->entry);
    cancel(saker__current.rt, watch);
}

struct unwatch {
    saker_runtime *rt;
    struct entry_table *keep_others_in;
};

static void unwatch_entry(struct table_entry *entry, void *arg)
{
    const struct unwatch *unwatch = arg;
    struct watch *watch = SAKER_CONTAINER(entry, struct watch, entry);
    if (unwatch->keep_others_in != NULL && !watch->of_child) {
        saker__table_add(unwatch->keep_others_in, entry);
    } else {
        cancel(unwatch->rt, watch);
    }
}

void saker__unwatch_all(saker_runtime *rt, saker_actor *actor, bool children_only)
{
    if (actor->extras == NULL) return;
    struct entry_table *watches = &actor->extras->watches;
    saker__table_drain(watches, unwatch_entry, &(struct unwatch){rt, children_only ? watches : NULL});
}

void saker__notify_watchers(saker_runtime *rt, struct watch *first)
{
    for (struct watch *watch = first, *next = NULL; watch != NULL; watch = next) {
        next = LIST_NEXT(watch, link);
        saker__post_lent(rt, watch->watcher, &watch->notice);
    }
}

void saker__watch_deliver(saker_runtime *rt, saker_actor *actor, saker_msg *msg)
{
    struct watch *watch = SAKER_CONTAINER(msg, struct watch, notice);
    if (!watch->cancelled) {
        saker__table_remove(&actor->extras->watches, &watch->entry);
        saker__handle(rt, actor, watch->custom != NULL ? watch->custom : msg);
    }
    free(watch);
}
