/* generate.c: makes up a batch of actions, and spells each as an operation. */
#include <assert.h>
#include <stdio.h>

#include "queue/attributes.h"
#include "queue/search_terms.h"
#include "store/workload.h"
#include "support/rig.h"

static void *allocate(struct workload *workload, size_t size)
{
    void *memory = arena_alloc(&workload->arena, size);
    assert(memory);
    return memset(memory, 0, size);
}

static int64_t some_time(struct workload *workload)
{
    return workload->timeless
               ? HOUR_MS
               : 1 + dice_roll(&workload->dice, dice_one_in(&workload->dice, 8) ? 100000 : 800);
}

static uint32_t some_size(struct dice *dice, size_t count)
{
    if (count == 1 && dice_one_in(dice, 150)) return RIG_SEGMENT + dice_roll(dice, RIG_SEGMENT);
    return 4 + dice_roll(dice, count < 10 && dice_one_in(dice, 4) ? 5000 : 60);
}

static int64_t some_priority(struct dice *dice)
{
    return dice_one_in(dice, 20) ? PRIORITY_MAX : (int64_t)dice_roll(dice, 5) - 2;
}

static void make_drafts(struct workload *workload, struct action *action, bool plain)
{
    struct dice *dice = &workload->dice;
    struct plain_draft *drafts = allocate(workload, action->count * sizeof *drafts);
    int64_t delay = some_time(workload);
    bool has_tenants = action->queue >= RANKED && !workload->durable_only;
    for (struct plain_draft *draft = drafts; draft < drafts + action->count; draft++) {
        *draft = (struct plain_draft){
            .serial = ++workload->serials, .size = some_size(dice, action->count), .key = -1};
        if (plain) continue;
        if (dice_one_in(dice, 5)) draft->delay = delay;
        if (action->count < 4 && !workload->timeless && dice_one_in(dice, 3))
            draft->key = (int)dice_roll(dice, KEY_COUNT);
        if (action->queue == BRIEF)
            draft->ttl = dice_one_in(dice, 2) ? some_time(workload) : 0;
        else if (dice_one_in(dice, 2))
            draft->group = 1 + dice_roll(dice, GROUPS + (has_tenants ? TENANTS : 0));
        /* One that is undeliverable refuses its whole put, so large puts get none. */
        if (draft->ttl && action->count >= 4) draft->ttl += draft->delay;
        if (action->queue >= RANKED && dice_one_in(dice, 2)) draft->priority = some_priority(dice);
    }
    action->drafts = drafts;
}

static void make_put(struct workload *workload, struct action *action)
{
    struct dice *dice = &workload->dice;
    bool list = action->queue == LIST, plain = list || dice_one_in(dice, 2);
    action->count = dice_one_in(dice, 25) ? 1 + dice_roll(dice, MOST_DRAFTS / 2) : 1 + dice_roll(dice, 3);
    action->end = !list ? END_ANY : dice_one_in(dice, 3) ? END_LEFT : END_RIGHT;
    make_drafts(workload, action, plain);
}

static bool pick_message(struct workload *workload, struct action *action)
{
    const struct plain_queue *queue = &workload->reference.queues[action->queue];
    if (queue->count) action->subject = queue->messages[dice_roll(&workload->dice, (uint32_t)queue->count)];
    return action->subject.id != 0;
}

/* One of the queue's messages, or a dead letter of JOBS. */
static bool pick_member(struct workload *workload, struct action *action)
{
    bool is_picked = pick_message(workload, action);
    if (action->queue == DEAD) action->queue = JOBS;
    return is_picked;
}

static bool make_reschedule(struct workload *workload, struct action *action)
{
    struct dice *dice = &workload->dice;
    action->sets_priority = action->queue >= RANKED && !dice_one_in(dice, 3);
    action->sets_time = !action->sets_priority || dice_one_in(dice, 3);
    action->priority = some_priority(dice);
    if (dice_one_in(dice, 2)) action->ms = 0;
    return action->queue != LIST && pick_message(workload, action);
}

static void vary_release(struct dice *dice, struct action *action)
{
    if (dice_one_in(dice, 2)) action->reason = SETBACK_KINDS + dice_roll(dice, 100000);
    action->is_final = action->reason && action->queue == JOBS && dice_one_in(dice, 2);
    action->refunds_try = !action->reason && dice_one_in(dice, 3);
}

static bool pick_lease(struct workload *workload, struct action *action)
{
    if (workload->lease_count == 0) return false;
    size_t back =
        dice_roll(&workload->dice,
                  (uint32_t)MIN(workload->lease_count, dice_one_in(&workload->dice, 4) ? KEPT_RECEIPTS : 6));
    action->count = (workload->lease_count - 1 - back) % KEPT_RECEIPTS;
    action->queue = workload->leases[action->count].queue;
    action->subject = workload->leases[action->count].message;
    action->accepts_earlier = action->queue != JOBS && dice_one_in(&workload->dice, 4);
    if (action->kind == OP_RELEASE && dice_one_in(&workload->dice, 2))
        action->ms = workload->timeless || dice_one_in(&workload->dice, 2) ? 0 : OP_FROM_SETTINGS;
    if (action->kind == OP_RELEASE) vary_release(&workload->dice, action);
    return true;
}

static enum op_kind some_kind(struct dice *dice)
{
    static const uint32_t weights[] = {
        [OP_PUT] = 280,         [OP_TAKE] = 110,       [OP_LEASE] = 130,       [OP_OPEN] = 70,
        [OP_PEEK] = 20,         [OP_MOVE] = 30,        [OP_CONFIRM] = 70,      [OP_RELEASE] = 70,
        [OP_EXTEND] = 20,       [OP_CLOSE] = 40,       [OP_ABORT] = 30,        [OP_REMOVE] = 30,
        [OP_REMOVE_EQUAL] = 15, [OP_REDRIVE] = 10,     [OP_FLUSH] = 4,         [OP_DELETE] = 2,
        [OP_COUNT] = 20,        [OP_CONFIGURE] = 10,   [OP_END_SESSION] = 10,  [OP_RESCHEDULE] = 60,
        [OP_SET_GROUP] = 40,    [OP_FLUSH_GROUP] = 15, [OP_GET_MESSAGE] = 15,  [OP_SEARCH] = 15,
        [OP_TRIM] = 25,         [OP_MAKE_READY] = 50,  [OP_PEEK_DELAYED] = 15, [OP_PEEK_DEAD] = 10,
        [OP_CLOSE_ONE] = 15};
    uint32_t total = 0, kind = 0;
    for (size_t i = 0; i < COUNT_OF(weights); i++) total += weights[i];
    for (uint32_t roll = dice_roll(dice, total); roll >= weights[kind]; kind++) roll -= weights[kind];
    return kind;
}

/* Mostly near the end that the sign gives. */
static int64_t some_index(struct dice *dice, int64_t sign)
{
    return (dice_one_in(dice, 10) ? -sign : sign) * (int64_t)dice_roll(dice, dice_one_in(dice, 6) ? 600 : 4);
}

static bool is_crowded(const struct workload *workload)
{
    size_t total = 0;
    for (size_t i = 0; i < QUEUE_COUNT; i++) total += workload->reference.queues[i].count;
    return total > MOST_MESSAGES / 2;
}

/* Whether the session has no open read on the queue, and the batch so far begins none. */
static bool has_no_reads(const struct workload *workload, const struct action *action)
{
    for (size_t i = 0; i < workload->action_count; i++)
        if (workload->actions[i].kind == OP_OPEN) return false;
    return workload->reference.queues[action->queue].open_count[action->session] == 0;
}

/* False for one that the reference does not cover. */
static bool make_action(struct workload *workload, struct action *action)
{
    struct dice *dice = &workload->dice;
    action->kind = some_kind(dice);
    action->queue = dice_one_in(dice, 3) ? dice_roll(dice, 2) : dice_roll(dice, QUEUE_COUNT);
    action->count = dice_one_in(dice, 20) ? 1 + dice_roll(dice, MOST_FETCHED / 2) : 1 + dice_roll(dice, 3);
    action->ms = some_time(workload);
    action->on = dice_one_in(dice, 3);
    if (action->queue == MEMORY && workload->durable_only) return false;
    /* A restart forgets turns, and rates need a clock. */
    if ((action->queue == FAIR && workload->durable_only) || (action->queue == PACED && workload->timeless))
        return false;
    /* Back-off is timed. */
    bool may_open = !workload->durable_only && action->queue != PACED && action->queue != BRIEF &&
                    action->queue != LIST && !(workload->timeless && action->queue == JOBS);
    if (action->queue == LIST && (action->kind == OP_TAKE || action->kind == OP_MOVE))
        action->end = dice_roll(dice, 3);
    switch (action->kind) {
    case OP_TRIM:
        action->start = some_index(dice, 1);
        action->stop = some_index(dice, -1) - 1;
        return true;
    case OP_PUT:
        if (action->queue == DEAD || is_crowded(workload)) return false;
        make_put(workload, action);
        return true;
    case OP_OPEN: return may_open;
    case OP_PEEK: return action->queue < RANKED;
    case OP_LEASE: return action->queue != LIST;
    case OP_MOVE:
        action->target = dice_one_in(dice, 3) && !workload->durable_only ? MEMORY : PLAIN;
        return action->queue < RANKED && action->queue != BRIEF && action->queue != DEAD &&
               action->queue != action->target;
    case OP_CONFIRM:
    case OP_RELEASE:
    case OP_EXTEND: return pick_lease(workload, action);
    case OP_CLOSE:
    case OP_ABORT: action->count = 1 + dice_roll(dice, 2); return may_open;
    case OP_GET_MESSAGE:
    case OP_REMOVE:
    case OP_REMOVE_EQUAL: return pick_message(workload, action);
    case OP_MAKE_READY:
        /* A clock that the reference cannot follow would decide which delay ends first. */
        if (workload->timeless) action->on = true;
        return action->queue != BRIEF && (!action->on || pick_member(workload, action));
    case OP_PEEK_DELAYED: return !workload->timeless;
    case OP_CLOSE_ONE: return pick_member(workload, action) && has_no_reads(workload, action);
    case OP_RESCHEDULE: return make_reschedule(workload, action);
    case OP_SET_GROUP: action->group = 1 + dice_roll(dice, GROUPS + TENANTS); return action->queue >= RANKED;
    case OP_FLUSH_GROUP: action->group = 1 + dice_roll(dice, GROUPS + TENANTS); return action->queue != BRIEF;
    case OP_SEARCH:
        action->group = 1 + dice_roll(dice, GROUPS + TENANTS);
        action->count = 1 + dice_roll(dice, 3);
        return action->queue != BRIEF;
    case OP_REDRIVE:
        action->queue = DEAD;
        action->target = dice_one_in(dice, 2) ? NO_QUEUE : dice_one_in(dice, 4) ? PLAIN : JOBS;
        return !action->on || pick_message(workload, action);
    case OP_CONFIGURE: return action->queue == PLAIN || action->queue == JOBS;
    default: return true;
    }
}

/* The same put, take or move of one message, over and over, as a pipelining client sends. A store may merge
 * them.
 */
static void repeat_action(struct workload *workload, struct action action, size_t wanted)
{
    action.count = 1;
    while (workload->action_count < wanted && !dice_one_in(&workload->dice, 8)) {
        if (action.kind == OP_PUT) make_drafts(workload, &action, true);
        workload->actions[workload->action_count++] = action;
    }
}

/* Only a list that has a message can be deleted. */
static void reset_balance(struct workload *workload, size_t session)
{
    struct action push = {.kind = OP_PUT, .queue = LIST, .session = session, .count = 1, .end = END_RIGHT};
    make_drafts(workload, &push, true);
    workload->actions[workload->action_count++] = push;
    workload->actions[workload->action_count++] =
        (struct action){.kind = OP_DELETE, .queue = LIST, .session = session};
}

/* When expired messages leave the head depends on a timer, so each action on BRIEF has them cleared at once.
 */
void workload_generate(struct workload *workload)
{
    size_t session = dice_roll(&workload->dice, SESSIONS),
           wanted = 1 + dice_roll(&workload->dice, MOST_ACTIONS);
    arena_reset(&workload->arena);
    workload->action_count = workload->acknowledged = 0;
    if (workload->rates_in_doubt)
        workload->actions[workload->action_count++] =
            (struct action){.kind = OP_DELETE, .queue = PACED, .session = session};
    if (workload->balance_in_doubt) reset_balance(workload, session);
    workload->rates_in_doubt = workload->balance_in_doubt = false;
    while (workload->action_count < wanted) {
        struct action action = {.session = session};
        if (!make_action(workload, &action)) continue;
        bool chained = action.kind != OP_END_SESSION && dice_one_in(&workload->dice, 6);
        /* Work of several steps lands whole only as part of a chain. */
        bool has_steps = action.kind == OP_FLUSH_GROUP || (action.kind == OP_MAKE_READY && !action.on);
        action.chained = chained || action.queue == BRIEF || has_steps;
        workload->actions[workload->action_count++] = action;
        if (action.queue == BRIEF)
            workload->actions[workload->action_count++] =
                (struct action){.kind = OP_EXPIRE, .queue = BRIEF, .session = session, .chained = chained};
        else if (has_steps)
            workload->actions[workload->action_count++] =
                (struct action){.kind = OP_COUNT, .queue = action.queue, .session = session};
        else if ((action.kind <= OP_TAKE || action.kind == OP_MOVE) && dice_one_in(&workload->dice, 4))
            repeat_action(workload, action, wanted);
        if (action.kind == OP_END_SESSION) break;
    }
    workload->actions[workload->action_count - 1].chained = false;
}

static struct slice numbered(struct workload *workload, const char *prefix, uint32_t number)
{
    char text[32];
    snprintf(text, sizeof text, "%s%u", prefix, number);
    return arena_copy(&workload->arena, slice_of(text));
}

static struct draft spell_draft(struct workload *workload, const struct plain_draft *plain)
{
    struct draft draft = {.body = arena_copy(&workload->arena, serial_body(plain->serial, plain->size))};
    if (!plain->delay && !plain->ttl && !plain->group && !plain->priority && plain->key < 0) return draft;
    struct draft_options *options = allocate(workload, sizeof *options);
    options->delay = plain->delay;
    options->ttl = plain->ttl;
    options->priority = plain->priority;
    options->is_tenant = plain->group > GROUPS;
    if (plain->key >= 0)
        options->dedupe_key =
            numbered(workload, "key", workload->key_generation * KEY_COUNT + (uint32_t)plain->key);
    if (plain->group) {
        struct buffer packed = {0};
        options->group = numbered(workload, "", plain->group);
        attributes_add(&packed, &(struct attribute){.name = SLICE("group"), .value = options->group});
        options->attributes = arena_copy(&workload->arena, buffer_slice(&packed));
        buffer_free(&packed);
    }
    draft.options = options;
    return draft;
}

static const struct failure_report *spell_failure(struct workload *workload, const struct action *action)
{
    if (!action->reason) return NULL;
    struct failure_report *failure = allocate(workload, sizeof *failure);
    *failure = (struct failure_report){.reason = numbered(workload, "", action->reason),
                                       .is_final = action->is_final};
    return failure;
}

struct op workload_op(struct workload *workload, const struct action *action)
{
    struct op op = {.kind = action->kind,
                    .flags = action->chained ? OP_CHAINED : 0,
                    .count = (uint32_t)action->count,
                    .queue = slice_of(queue_names[action->queue])};
    switch (action->kind) {
    case OP_PUT:
        op.flags |= action->queue == LIST ? OP_TRANSIENT : 0;
        op.put.end = action->end;
        op.put.drafts = allocate(workload, action->count * sizeof *op.put.drafts);
        for (size_t i = 0; i < action->count; i++)
            op.put.drafts[i] = spell_draft(workload, &action->drafts[i]);
        break;
    case OP_LEASE: op.fetch.lease_ms = action->ms; break;
    case OP_TAKE: op.fetch.end = (uint8_t)action->end; break;
    case OP_TRIM: op.range.start = action->start, op.range.stop = action->stop; break;
    case OP_MOVE:
        op.fetch.end = (uint8_t)action->end;
        op.fetch.target = slice_of(queue_names[action->target]);
        /* It writes the bodies that it moves, and without this may stop short at the end of a segment. */
        op.flags |= action->queue == MEMORY ? OP_ALL_OR_NONE : 0;
        break;
    case OP_CONFIRM: op.flags |= action->on ? OP_LAPSED_TOO : 0; __attribute__((fallthrough));
    case OP_RELEASE:
    case OP_EXTEND:
        op.lease.receipt = workload->leases[action->count].receipt;
        op.lease.ms = action->ms;
        op.lease.refunds_try = action->refunds_try;
        op.lease.accepts_earlier = action->accepts_earlier;
        op.lease.failure = spell_failure(workload, action);
        op.count = 0;
        break;
    case OP_GET_MESSAGE:
    case OP_REMOVE: op.id = action->subject.id; break;
    case OP_CLOSE_ONE:
    case OP_MAKE_READY:
        op.one.first_id = action->subject.first_id;
        op.one.most = (int64_t)action->count;
        break;
    case OP_SEARCH: {
        struct search_terms *terms = allocate(workload, sizeof *terms);
        terms->group = numbered(workload, "", action->group);
        op.browse.terms = terms;
        break;
    }
    case OP_REDRIVE: {
        struct redrive_options *options = allocate(workload, sizeof *options);
        *options = (struct redrive_options){.ids = &action->subject.id, .id_count = action->on};
        if (action->target != NO_QUEUE) options->source = slice_of(queue_names[action->target]);
        op.redrive.options = options;
        break;
    }
    case OP_RESCHEDULE:
        op.reschedule.id = action->subject.id;
        op.reschedule.delay = action->ms;
        op.reschedule.priority = action->priority;
        op.reschedule.sets_time = action->sets_time;
        op.reschedule.sets_priority = action->sets_priority;
        break;
    case OP_SET_GROUP:
        op.group.name = numbered(workload, "", action->group);
        op.group.rules.paused = action->on;
        op.group.sets_paused = true;
        break;
    case OP_REMOVE_EQUAL:
        op.equal.body =
            arena_copy(&workload->arena, serial_body(action->subject.serial, action->subject.size));
        break;
    case OP_FLUSH_GROUP: op.group.name = numbered(workload, "", action->group); __attribute__((fallthrough));
    case OP_FLUSH: op.flags |= action->on ? OP_LEASED_TOO : 0; break;
    case OP_CONFIGURE: {
        struct setting_pair *pair = allocate(workload, sizeof *pair);
        *pair = (struct setting_pair){.name = SLICE("paused"),
                                      .value = action->on ? SLICE("true") : SLICE("false")};
        op.pairs = pair;
        op.count = 1;
        break;
    }
    default: break;
    }
    return op;
}
