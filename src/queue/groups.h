/* groups.h: the rules that hold back one group's messages while others flow: its cap, its rate, its pause and
 * its turn.
 *
 * A message that a delivery reaches while such a rule applies is held in one of the group's sub-queues, of
 * which there is one for each priority. So a group has a `struct group` only while it has something to
 * remember, and costs nothing until one of its messages is delivered.
 *
 * A group that holds messages is in `queue->open_groups` if one may go out, where order.c merges it with the
 * ready messages; in `queue->throttled_groups` if it waits for its rate; and otherwise in neither.
 *
 * Turns are measured on the clock of message ids. A group that has just been served takes the next id as its
 * `served_at`, and its next message is delivered as if it had been put no earlier than that. So it goes
 * behind every group that is waiting, and a new group joins behind it. */
#ifndef QUEUE_GROUPS_H
#define QUEUE_GROUPS_H

#include "queue/index.h"

struct group {
    UT_hash_handle hh;
    const struct queue *queue;
    uint64_t key;
    struct deque subqueues; /* The highest priority first. */
    int32_t out, retrying;  /* Its messages that are out, and those that wait to be tried again. */
    int32_t chosen;         /* Those that a delivery is about to lease. */
    int32_t pins;           /* It is not freed while a delivery has to take back what it has counted. */
    int64_t served_at, paid_until;
    struct heap *heap; /* Which one `node` is in, or NULL. */
    struct heap_node node;
    bool is_idle; /* It remembers only its turn, and is in queue->idle_groups. */
    TAILQ_ENTRY(group) idle_link;
    struct named_rules {
        struct group_rules rules;
        LIST_ENTRY(named_rules) link; /* In queue->own_rules. */
        size_t name_size;
        char name[];
    } * own; /* Or NULL. */
};

/* What an entry of that group has in its `group` field. */
uint64_t group_key(const struct model *model, struct slice name, bool is_tenant);
/* By that field, which is 0 for the messages that have no group. NULL if there is nothing to remember. */
struct group *group_find(const struct queue *queue, uint64_t entry_group);

static inline bool group_rules_are_set(struct group_rules rules)
{
    return rules.rate != OP_FROM_SETTINGS || rules.concurrency != OP_FROM_SETTINGS || rules.paused;
}

/* `group` may be NULL. */
static inline struct group_rules group_own_rules(const struct group *group)
{
    return group && group->own ? group->own->rules : NO_GROUP_RULES;
}

/* Whether its concurrency holds back its ordered messages. A tenant's are neither counted nor held. */
bool group_is_capped(const struct queue *queue, const struct group *group);

/* Replaces the group's own rules, and reports that unless the model is replaying. */
void group_set_rules(struct queue *queue, struct slice name, struct group_rules rules);
/* For the replay. */
void group_restore_rate(struct queue *queue, uint64_t key, int64_t paid_until);

/* For index.c: counts an entry for which entry_locks_group holds, or with -1 stops counting it. */
void group_count_lock(struct queue *queue, uint64_t key, enum entry_state state, int sign);

/* The delivery rule. */
bool hold_for_group(struct entry_ref ref, struct step *step);
/* Makes ready the next message of the first open group, if it goes ahead of `rival`, which may be NULL. It
 * may only find that the group has a later place than was thought. False if the rival goes first. */
bool groups_release_next(struct queue *queue, const struct entry *rival, struct step *step);

/* Counts an entry towards its group's turn, rate and cap, as if it had been delivered. */
void groups_count_chosen(struct queue *queue, const struct entry *entry, bool will_be_out);
/* Takes back all that has been counted so. */
void groups_uncount_chosen(struct queue *queue);
/* Counts it for good. Call it before the entry changes. */
void groups_count_delivered(struct queue *queue, const struct entry *entry);

/* Frees the groups whose turns no longer matter, or that are too many. */
void groups_forget_idle(struct queue *queue);
/* Opens the groups whose rates allow a delivery again. */
void groups_end_throttling(struct queue *queue);
/* Once the queue's settings have changed. */
void groups_reconsider(struct queue *queue);
/* Before the held entries are dropped. */
void groups_forget_held(struct queue *queue);
void groups_free(struct queue *queue);

#endif
