#include "store/reference.h"

#include <assert.h>

enum { BACKOFF_MS = 100, BRIEF_ITEMS = 40, COPY_ITEMS = 900, DEDUPE_MS = 3000 };
enum { FAIR_GROUP_CAP = 2, FAIR_CAP = 30, PACED_MS = 20, PACED_GROUP_MS = 250, PACED_BURST = 4 };
enum { MOST_POPS_COUNTED = 256, LOOK_AHEAD = 500 };

const char *const queue_names[QUEUE_COUNT] = {"plain", "jobs",   "dead",   "brief",       "topic", "copy",
                                              "list",  "memory", "ranked", "ranked.fifo", "fair",  "paced"};

static void set(struct settings *layer, const char *name, const char *value)
{
    struct error error;
    bool valid = settings_set(layer, setting_find(slice_of(name), &error), slice_of(value), &error);
    assert(valid);
}

struct rulebook *reference_rulebook(void)
{
    struct rulebook *book = rulebook_create();
    struct settings *layers[QUEUE_COUNT];
    for (size_t i = 0; i < QUEUE_COUNT; i++)
        layers[i] = i == LIST ? NULL : rulebook_add(book, slice_of(queue_names[i]));
    set(&book->defaults, "dedupe_window", "3s");
    set(&book->defaults, "max_open_reads", "8");
    set(layers[JOBS], "max_deliveries", "3");
    set(layers[JOBS], "dead_letter_queue", "dead");
    set(layers[JOBS], "retry_backoff", "100ms");
    set(layers[BRIEF], "max_items", "40");
    set(layers[BRIEF], "discard_old_when_full", "true");
    set(layers[COPY], "subscribe_to", "topic");
    set(layers[COPY], "max_items", "900");
    set(layers[MEMORY], "journal", "false");
    set(layers[FAIR], "fair", "true");
    set(layers[FAIR], "group_concurrency", "2");
    set(layers[FAIR], "max_leased", "30");
    set(layers[PACED], "group_concurrency", "0");
    set(layers[PACED], "rate", "50/s");
    set(layers[PACED], "group_rate", "4/s");
    set(layers[PACED], "burst", "4");
    return book;
}

static size_t count_in(const struct plain_queue *queue, unsigned states)
{
    size_t count = 0;
    for (size_t i = 0; i < queue->count; i++) count += (queue->messages[i].state & states) != 0;
    return count;
}

/* The count if there is none. */
static size_t first_ready(const struct plain_queue *queue, size_t from)
{
    while (from < queue->count && queue->messages[from].state != MESSAGE_READY) from++;
    return from;
}

static size_t find_handle(const struct plain_queue *queue, uint32_t handle)
{
    size_t at = 0;
    while (at < queue->count && queue->messages[at].handle != handle) at++;
    return at;
}

static struct plain_message take_out(struct plain_queue *queue, size_t at)
{
    struct plain_message message = queue->messages[at];
    memmove(&queue->messages[at], &queue->messages[at + 1], (--queue->count - at) * sizeof message);
    return message;
}

static void count_pop(struct plain_queue *queue, enum list_end end)
{
    if (end == END_LEFT && queue->balance < MOST_POPS_COUNTED) queue->balance++;
    if (end == END_RIGHT && queue->balance > -MOST_POPS_COUNTED) queue->balance--;
}

static void add(struct reference *reference, enum queue_index index, struct plain_message message,
                enum list_end end)
{
    struct plain_queue *queue = &reference->queues[index];
    assert(queue->count < COUNT_OF(queue->messages));
    bool is_put_back = (end == END_LEFT && queue->balance > 0) || (end == END_RIGHT && queue->balance < 0);
    enum list_end opposite = end == END_LEFT ? END_RIGHT : END_LEFT;
    if (is_put_back) count_pop(queue, opposite);
    if (end != END_ANY && first_ready(queue, 0) == queue->count)
        queue->consuming_end = is_put_back ? end : opposite;
    size_t at = end != END_ANY && end == queue->consuming_end ? 0 : queue->count;
    memmove(&queue->messages[at + 1], &queue->messages[at], (queue->count++ - at) * sizeof message);
    message.handle = ++reference->handles;
    if (!message.first_handle) message.first_handle = message.handle;
    message.is_restored = false;
    message.id = 0;
    queue->messages[at] = message;
}

static void move(struct reference *reference, struct plain_message message, enum queue_index target)
{
    message.state = MESSAGE_READY;
    message.until = 0;
    message.ready_at = reference->now;
    message.open = false;
    message.in_memory &= target == MEMORY;
    add(reference, target, message, END_ANY);
}

static bool is_exhausted(enum queue_index index, const struct plain_message *message)
{
    return index == JOBS && message->deliveries >= MAX_DELIVERIES;
}

static void bury(struct reference *reference, size_t at)
{
    struct plain_message message = take_out(&reference->queues[JOBS], at);
    message.source = JOBS;
    move(reference, message, DEAD);
}

/* `how` is a release, whose reason may be a setback. Returns whether the message stayed in the queue. */
static bool give_back(struct reference *reference, enum queue_index index, size_t at, struct action how)
{
    struct plain_message *message = &reference->queues[index].messages[at];
    int64_t since = how.reason == SETBACK_LAPSE ? message->until : reference->now, delay = how.ms;
    message->deliveries -= how.refunds_try;
    if (how.refunds_try) message->lease = ++reference->leases;
    bool dies = how.is_final || (!how.refunds_try && is_exhausted(index, message));
    if (how.reason || dies) {
        memmove(message->failures + 1, message->failures, sizeof message->failures - sizeof how.reason);
        message->failures[0] = how.reason ? how.reason : SETBACK_RELEASE;
    }
    if (dies) {
        struct plain_queue *dead = &reference->queues[DEAD];
        bury(reference, at);
        if (how.reason == SETBACK_LAPSE) dead->messages[dead->count - 1].ready_at = -1;
        return false;
    }
    if (delay == OP_FROM_SETTINGS)
        delay = index == JOBS ? BACKOFF_MS << (MAX(message->deliveries, 1) - 1) : 0;
    message->state = delay ? MESSAGE_DELAYED : MESSAGE_READY;
    message->until = delay ? since + delay : 0;
    message->ready_at = since + delay;
    message->open = false;
    return true;
}

static void expire(struct reference *reference, struct plain_queue *queue)
{
    for (size_t at; (at = first_ready(queue, 0)) < queue->count; take_out(queue, at))
        if (!queue->messages[at].expires_at || queue->messages[at].expires_at >= reference->now) break;
}

static bool is_new(const struct reference *reference, const struct plain_queue *queue,
                   const struct plain_draft *draft)
{
    return draft->key < 0 || queue->key_expiry[draft->key] < reference->now;
}

static void put(struct reference *reference, const struct action *action, struct expected *expected)
{
    struct plain_queue *queue = &reference->queues[action->queue];
    size_t arriving = 0;
    for (size_t i = 0; i < action->count; i++) arriving += is_new(reference, queue, &action->drafts[i]);
    for (size_t i = 0; i < action->count; i++) {
        if (!action->drafts[i].ttl || action->drafts[i].delay < action->drafts[i].ttl) continue;
        expected->status = OP_UNDELIVERABLE;
        return;
    }
    size_t in_copy = count_in(&reference->queues[COPY], MESSAGE_READY | MESSAGE_DELAYED);
    if (((action->queue == TOPIC || action->queue == COPY) && arriving && in_copy + arriving > COPY_ITEMS) ||
        (action->queue == BRIEF && arriving && count_in(queue, MESSAGE_DELAYED) + arriving > BRIEF_ITEMS)) {
        expected->status = OP_FULL;
        return;
    }
    while (action->queue == BRIEF && arriving &&
           count_in(queue, MESSAGE_READY | MESSAGE_DELAYED) + arriving > BRIEF_ITEMS)
        take_out(queue, first_ready(queue, 0));
    for (size_t i = 0; i < action->count; i++) {
        const struct plain_draft *draft = &action->drafts[i];
        if ((expected->duplicates[i] = !is_new(reference, queue, draft))) continue;
        if (draft->key >= 0) queue->key_expiry[draft->key] = reference->now + DEDUPE_MS;
        struct plain_message message = {.serial = draft->serial,
                                        .size = draft->size,
                                        .state = draft->delay ? MESSAGE_DELAYED : MESSAGE_READY,
                                        .until = draft->delay ? reference->now + draft->delay : 0,
                                        .ready_at = draft->delay ? reference->now + draft->delay : 0,
                                        .expires_at = draft->ttl ? reference->now + draft->ttl : 0,
                                        .group = draft->group,
                                        .priority = draft->priority,
                                        .source = NO_QUEUE,
                                        .in_memory = action->queue == MEMORY};
        add(reference, action->queue, message, action->end);
        if (action->queue == TOPIC) add(reference, COPY, message, END_ANY);
    }
    expected->number = (int64_t)count_in(queue, MESSAGE_READY);
}

/* A bit for each group that has a message out, or waiting to be retried. */
static uint64_t locked_groups(const struct plain_queue *queue)
{
    uint64_t locked = 0;
    for (const struct plain_message *message = queue->messages; message < queue->messages + queue->count;
         message++)
        if (message->group && message->group <= GROUPS && message->state != MESSAGE_READY && message->lease)
            locked |= UINT64_C(1) << message->group;
    return locked;
}

static void hand_over(struct reference *reference, const struct action *action, size_t at,
                      struct plain_message *given)
{
    struct plain_queue *queue = &reference->queues[action->queue];
    struct plain_message *message = &queue->messages[at];
    if (action->kind == OP_TAKE || action->kind == OP_MOVE) {
        *given = take_out(queue, at);
        if (action->kind == OP_MOVE) move(reference, *given, action->target);
        given->deliveries++;
        return;
    }
    message->state = MESSAGE_LEASED;
    message->deliveries++;
    message->lease_before = message->lease;
    message->lease = ++reference->leases;
    message->open = action->kind == OP_OPEN;
    message->until = message->open ? 0 : reference->now + action->ms;
    if (message->open)
        queue->open[action->session][queue->open_count[action->session]++] =
            (struct open_read){message->handle, message->deliveries};
    *given = *message;
}

static size_t find_open(const struct plain_queue *queue, struct open_read read)
{
    size_t at = find_handle(queue, read.handle);
    return at < queue->count && queue->messages[at].open && queue->messages[at].deliveries == read.delivery
               ? at
               : queue->count;
}

/* Reads that have ended keep their places until the session is at its limit. */
static size_t room_to_open(struct plain_queue *queue, size_t session)
{
    size_t kept = 0;
    if (queue->open_count[session] < MOST_OPEN) return MOST_OPEN - queue->open_count[session];
    for (size_t i = 0; i < MOST_OPEN; i++)
        if (find_open(queue, queue->open[session][i]) < queue->count)
            queue->open[session][kept++] = queue->open[session][i];
    queue->open_count[session] = kept;
    return MOST_OPEN - kept;
}

static bool rate_allows(int64_t paid_until, int64_t interval, int64_t now)
{
    return paid_until - now <= (PACED_BURST - 1) * interval;
}

static bool takes_turns(enum queue_index index, uint32_t group)
{
    return index == FAIR || group > GROUPS;
}

/* A bit for each group that may give nothing now: every bit if the queue itself may not. */
static uint64_t closed_groups(const struct reference *reference, enum queue_index index, uint64_t locked)
{
    const struct plain_queue *queue = &reference->queues[index];
    size_t out[COUNT_OF(queue->groups)] = {0};
    for (size_t i = 0; i < queue->count; i++)
        out[queue->messages[i].group] += queue->messages[i].state == MESSAGE_LEASED;
    if (index == FAIR && count_in(queue, MESSAGE_LEASED) >= FAIR_CAP) return UINT64_MAX;
    if (index == PACED && !rate_allows(queue->paid_until, PACED_MS, reference->now)) return UINT64_MAX;
    uint64_t closed = index == RANKED || index == FIFO ? locked : 0;
    for (size_t group = 1; group < COUNT_OF(out); group++)
        if (queue->groups[group].paused ||
            (index == FAIR && group <= GROUPS && out[group] >= FAIR_GROUP_CAP) ||
            (index == PACED && !rate_allows(queue->groups[group].paid_until, PACED_GROUP_MS, reference->now)))
            closed |= UINT64_C(1) << group;
    return closed;
}

/* The highest priority. Within that, a message waits as if it had been put when its group was last served. */
static size_t best_ready(const struct plain_queue *queue, uint64_t closed)
{
    size_t best = queue->count;
    uint32_t best_place = 0;
    for (size_t at = 0; (at = first_ready(queue, at)) < queue->count; at++) {
        const struct plain_message *message = &queue->messages[at];
        uint32_t place = MAX(message->handle, queue->groups[message->group].served_at);
        int64_t ahead = best == queue->count ? 1 : message->priority - queue->messages[best].priority;
        if (closed >> message->group & 1 || ahead < 0 || (ahead == 0 && place >= best_place)) continue;
        best = at;
        best_place = place;
    }
    return best;
}

/* Where a lease on FIFO goes on after the message at `last`. The count if its group has no more near. */
static size_t next_of_group(const struct plain_queue *queue, size_t last)
{
    const struct plain_message *given = &queue->messages[last];
    for (size_t at = last + 1; (at = first_ready(queue, at)) < queue->count && at <= last + LOOK_AHEAD; at++)
        if (queue->messages[at].group == given->group && queue->messages[at].priority == given->priority)
            return at;
    return queue->count;
}

static void deliver_scheduled(struct reference *reference, const struct action *action, size_t most,
                              struct expected *expected)
{
    struct plain_queue *queue = &reference->queues[action->queue];
    uint64_t locked = locked_groups(queue);
    bool stays_with_group = false;
    for (size_t at = 0; expected->found < most;) {
        if (!stays_with_group || (at = next_of_group(queue, at)) == queue->count)
            at = best_ready(queue, closed_groups(reference, action->queue, locked));
        if (at == queue->count) break;
        uint32_t number = queue->messages[at].group;
        stays_with_group = action->queue == FIFO && action->kind != OP_TAKE && number && number <= GROUPS;
        struct plain_group *group = &queue->groups[number];
        if (takes_turns(action->queue, number)) group->served_at = ++reference->handles;
        group->paid_until = MAX(group->paid_until, reference->now) + PACED_GROUP_MS;
        queue->paid_until = MAX(queue->paid_until, reference->now) + PACED_MS;
        hand_over(reference, action, at, &expected->messages[expected->found++]);
    }
}

static void deliver(struct reference *reference, const struct action *action, struct expected *expected)
{
    struct plain_queue *queue = &reference->queues[action->queue];
    size_t most =
        action->kind == OP_OPEN ? MIN(action->count, room_to_open(queue, action->session)) : action->count;
    uint64_t locked = locked_groups(queue);
    if (action->queue >= RANKED) deliver_scheduled(reference, action, most, expected);
    for (size_t at = 0; action->queue < RANKED && !queue->paused && expected->found < most &&
                        (at = first_ready(queue, at)) < queue->count;) {
        const struct plain_message *message = &queue->messages[at];
        if (message->expires_at && message->expires_at < reference->now)
            take_out(queue, at);
        else if (message->source == NO_QUEUE && !message->is_restored && is_exhausted(action->queue, message))
            bury(reference, at);
        else if (locked >> message->group & 1)
            at++;
        else
            hand_over(reference, action, at, &expected->messages[expected->found++]);
    }
    if (expected->found == 0) expected->status = most ? OP_EMPTY : OP_TOO_MANY_OPEN;
}

/* LIST has only ready messages, and no rules. */
static void pop(struct reference *reference, const struct action *action, struct expected *expected)
{
    struct plain_queue *queue = &reference->queues[LIST];
    while (expected->found < action->count && queue->count) {
        count_pop(queue, action->end);
        size_t at = action->end == queue->consuming_end ? 0 : queue->count - 1;
        hand_over(reference, action, at, &expected->messages[expected->found++]);
    }
    if (expected->found == 0) expected->status = OP_EMPTY;
}

static int64_t trim(struct plain_queue *queue, const struct action *action)
{
    int64_t length = (int64_t)count_in(queue, MESSAGE_READY), place = 0, dropped = 0;
    int64_t start = action->start + (action->start < 0 ? length : 0);
    int64_t stop = action->stop + (action->stop < 0 ? length : 0);
    enum list_end head = queue->consuming_end == END_RIGHT ? END_RIGHT : END_LEFT;
    for (size_t at = 0; (at = first_ready(queue, at)) < queue->count; place++) {
        int64_t index = head == END_LEFT ? place : length - 1 - place;
        if (index >= start && index <= stop) {
            at++;
            continue;
        }
        if (dropped++ == place) count_pop(queue, head);
        take_out(queue, at);
    }
    return dropped;
}

static void peek(const struct plain_queue *queue, const struct action *action, struct expected *expected)
{
    for (size_t at = 0; expected->found < action->count && (at = first_ready(queue, at)) < queue->count; at++)
        expected->messages[expected->found++] = queue->messages[at];
    if (expected->found == 0) expected->status = OP_EMPTY;
}

static enum op_status confirm_dead_letter(struct plain_queue *dead, uint32_t lease, bool lapsed_too)
{
    for (size_t at = 0; at < dead->count; at++) {
        if (dead->messages[at].lease != lease) continue;
        if (!lapsed_too) return OP_NO_LEASE;
        take_out(dead, at);
        return OP_OK;
    }
    return OP_NO_MESSAGE;
}

static void by_receipt(struct reference *reference, const struct action *action, struct expected *expected)
{
    struct plain_queue *queue = &reference->queues[action->queue];
    size_t at = find_handle(queue, action->subject.handle);
    struct plain_message *message = &queue->messages[at];
    bool is_ordered = message->group && message->group <= GROUPS;
    bool any_receipt_will_do =
        action->accepts_earlier &&
        (action->kind == OP_CONFIRM || (message->deliveries && !message->open && !is_ordered));
    if (at == queue->count && action->queue == JOBS && action->kind == OP_CONFIRM)
        expected->status = confirm_dead_letter(&reference->queues[DEAD], action->subject.lease, action->on);
    else if (at == queue->count)
        expected->status = OP_NO_MESSAGE;
    else if (!any_receipt_will_do && (message->lease != action->subject.lease || message->open))
        expected->status = OP_SUPERSEDED;
    else if (!any_receipt_will_do && message->state != MESSAGE_LEASED &&
             (!action->on || action->kind != OP_CONFIRM))
        expected->status = OP_NO_LEASE;
    else if (action->kind == OP_CONFIRM)
        take_out(queue, at);
    else if (action->kind == OP_RELEASE)
        give_back(reference, action->queue, at, *action);
    else
        message->state = MESSAGE_LEASED, message->until = reference->now + action->ms;
}

static void end_reads(struct reference *reference, enum queue_index index, size_t session, size_t count,
                      enum op_kind kind)
{
    struct plain_queue *queue = &reference->queues[index];
    struct open_read *reads = queue->open[session];
    for (size_t i = 0; i < count; i++) {
        size_t at = find_open(queue, reads[i]);
        if (at < queue->count && kind == OP_CLOSE)
            take_out(queue, at);
        else if (at < queue->count)
            give_back(
                reference, index, at,
                (struct action){.ms = OP_FROM_SETTINGS, .reason = kind == OP_ABORT ? 0 : SETBACK_DISCONNECT});
    }
    queue->open_count[session] -= count;
    memmove(reads, reads + count, queue->open_count[session] * sizeof *reads);
}

static void redrive(struct reference *reference, const struct action *action, struct expected *expected)
{
    struct plain_queue *queue = &reference->queues[DEAD];
    expected->number = 0;
    if (action->on) expected->status = OP_NO_MESSAGE;
    for (size_t at = 0; expected->number < (int64_t)action->count && at < queue->count;) {
        const struct plain_message *letter = &queue->messages[at];
        bool is_wanted = (!action->on || letter->handle == action->subject.handle) &&
                         (action->target == NO_QUEUE || letter->source == action->target);
        if (is_wanted && action->on) expected->status = letter->state == MESSAGE_READY ? OP_OK : OP_CONFLICT;
        if (!is_wanted || letter->state != MESSAGE_READY) {
            at++;
            continue;
        }
        struct plain_message message = take_out(queue, at);
        message.source = NO_QUEUE;
        message.deliveries = message.lease = 0;
        move(reference, message, JOBS);
        expected->number++;
    }
}

/* Where a message lies. `at` is the queue's count if there is none. */
struct place {
    struct plain_queue *queue;
    size_t at;
};

static struct plain_message *message_at(struct place place)
{
    return place.at < place.queue->count ? &place.queue->messages[place.at] : NULL;
}

/* The queue's first dead letter, or the one with that first handle if that is not 0. */
static struct place find_dead(struct reference *reference, enum queue_index index, uint32_t first_handle)
{
    struct place place = {&reference->queues[DEAD], 0};
    for (const struct plain_message *letter; (letter = message_at(place)); place.at++)
        if (letter->source == index && letter->state == MESSAGE_READY &&
            (!first_handle || letter->first_handle == first_handle))
            break;
    return place;
}

static struct place find_member(struct reference *reference, const struct action *action)
{
    struct place place = {&reference->queues[action->queue], 0};
    while (message_at(place) && message_at(place)->first_handle != action->subject.first_handle) place.at++;
    return message_at(place) ? place : find_dead(reference, action->queue, action->subject.first_handle);
}

static struct place soonest_delayed(struct plain_queue *queue)
{
    struct place best = {queue, queue->count};
    for (size_t at = 0; at < queue->count; at++)
        if (queue->messages[at].state == MESSAGE_DELAYED &&
            (!message_at(best) || queue->messages[at].until < message_at(best)->until))
            best.at = at;
    return best;
}

static void make_one_ready(struct reference *reference, struct plain_queue *home, struct place place)
{
    struct plain_message message = take_out(place.queue, place.at);
    message.state = MESSAGE_READY;
    message.until = 0;
    message.ready_at = reference->now;
    if (place.queue != home) {
        message.source = NO_QUEUE;
        message.handle = message.first_handle;
        message.id = message.first_id;
        message.is_restored = true;
        for (place.at = 0; place.at < home->count && home->messages[place.at].handle < message.handle;)
            place.at++;
    }
    memmove(&home->messages[place.at + 1], &home->messages[place.at],
            (home->count++ - place.at) * sizeof message);
    home->messages[place.at] = message;
}

static void make_ready(struct reference *reference, const struct action *action, struct expected *expected)
{
    struct plain_queue *queue = &reference->queues[action->queue];
    bool has_dead = message_at(find_dead(reference, action->queue, 0));
    for (expected->number = 0; expected->number < (action->on ? 1 : (int64_t)action->count);
         expected->number++) {
        struct place place = action->on ? find_member(reference, action)
                             : has_dead ? find_dead(reference, action->queue, 0)
                                        : soonest_delayed(queue);
        const struct plain_message *message = message_at(place);
        if (!message || (place.queue == queue && message->state != MESSAGE_DELAYED)) {
            if (action->on) expected->status = message ? OP_CONFLICT : OP_NO_MESSAGE;
            return;
        }
        make_one_ready(reference, queue, place);
    }
}

static void show(struct place place, struct expected *expected)
{
    if (message_at(place))
        expected->messages[expected->found++] = *message_at(place);
    else
        expected->status = OP_NO_MESSAGE;
}

/* It is never asked of a connection's own read. */
static enum op_status close_one(struct place place)
{
    if (!message_at(place)) return OP_NO_MESSAGE;
    if (message_at(place)->state == MESSAGE_LEASED) return OP_NO_LEASE;
    take_out(place.queue, place.at);
    return OP_OK;
}

static void search(const struct plain_queue *queue, const struct action *action, struct expected *expected)
{
    for (size_t at = 0; at < queue->count && expected->found < action->count; at++)
        if (queue->messages[at].group == action->group)
            expected->messages[expected->found++] = queue->messages[at];
}

static enum op_status reschedule(const struct reference *reference, const struct action *action,
                                 struct plain_message *message)
{
    if (message->state == MESSAGE_LEASED) return OP_CONFLICT;
    if (action->sets_time && action->ms && message->expires_at &&
        reference->now + action->ms >= message->expires_at)
        return OP_UNDELIVERABLE;
    if (action->sets_priority) message->priority = action->priority;
    if (action->sets_time) {
        if (action->ms || message->state == MESSAGE_DELAYED) message->ready_at = reference->now + action->ms;
        message->state = action->ms ? MESSAGE_DELAYED : MESSAGE_READY;
        message->until = action->ms ? reference->now + action->ms : 0;
    }
    return OP_OK;
}

static int64_t drop_where(struct plain_queue *queue, unsigned states, uint32_t group,
                          const struct plain_message *equal)
{
    size_t kept = 0, before = queue->count;
    for (const struct plain_message *message = queue->messages; message < queue->messages + before; message++)
        if (!(message->state & states) || (group && message->group != group) ||
            (equal && message->serial != equal->serial))
            queue->messages[kept++] = *message;
    queue->count = kept;
    return (int64_t)(before - kept);
}

void reference_apply(struct reference *reference, const struct action *action, struct expected *expected)
{
    enum { ANY_STATE = MESSAGE_READY | MESSAGE_DELAYED | MESSAGE_LEASED };
    struct plain_queue *queue = &reference->queues[action->queue];
    size_t at = find_handle(queue, action->subject.handle);
    expected->status = OP_OK;
    expected->number = -1;
    expected->found = 0;
    switch (action->kind) {
    case OP_PUT: put(reference, action, expected); break;
    case OP_PEEK: peek(queue, action, expected); break;
    case OP_CONFIRM:
    case OP_RELEASE:
    case OP_EXTEND: by_receipt(reference, action, expected); break;
    case OP_CLOSE:
    case OP_ABORT:
        if (queue->open_count[action->session] < action->count)
            expected->status = OP_NO_LEASE;
        else
            end_reads(reference, action->queue, action->session, action->count, action->kind);
        break;
    case OP_END_SESSION:
        for (size_t i = 0; i < QUEUE_COUNT; i++)
            end_reads(reference, i, action->session, reference->queues[i].open_count[action->session],
                      action->kind);
        break;
    case OP_REMOVE:
        if (at < queue->count)
            take_out(queue, at);
        else
            expected->status = OP_NO_MESSAGE;
        break;
    case OP_GET_MESSAGE: show((struct place){queue, at}, expected); break;
    case OP_PEEK_DELAYED: show(soonest_delayed(queue), expected); break;
    case OP_PEEK_DEAD: show(find_dead(reference, action->queue, 0), expected); break;
    case OP_MAKE_READY: make_ready(reference, action, expected); break;
    case OP_CLOSE_ONE: expected->status = close_one(find_member(reference, action)); break;
    case OP_SEARCH: search(queue, action, expected); break;
    case OP_TRIM: expected->number = trim(queue, action); break;
    case OP_REMOVE_EQUAL: expected->number = drop_where(queue, MESSAGE_READY, 0, &action->subject); break;
    case OP_RESCHEDULE:
        expected->status =
            at < queue->count ? reschedule(reference, action, &queue->messages[at]) : OP_NO_MESSAGE;
        break;
    case OP_SET_GROUP: queue->groups[action->group].paused = action->on; break;
    case OP_REDRIVE: redrive(reference, action, expected); break;
    case OP_EXPIRE: expire(reference, queue); break;
    case OP_FLUSH:
    case OP_FLUSH_GROUP:
        if (action->kind == OP_FLUSH && action->on && action->queue == FIFO)
            memset(queue->key_expiry, 0, sizeof queue->key_expiry);
        expected->number =
            drop_where(queue, action->on ? ANY_STATE : MESSAGE_READY | MESSAGE_DELAYED, action->group, NULL);
        break;
    case OP_DELETE:
        if (queue->count) queue->balance = 0; /* An empty LIST does not exist. */
        queue->count = queue->paused = 0;
        queue->paid_until = 0;
        memset(queue->groups, 0, sizeof queue->groups);
        memset(queue->key_expiry, 0, sizeof queue->key_expiry);
        break;
    case OP_COUNT: expected->number = (int64_t)count_in(queue, MESSAGE_READY); break;
    case OP_CONFIGURE: queue->paused = action->on; break;
    default: (action->end == END_ANY ? deliver : pop)(reference, action, expected);
    }
}

int64_t reference_next_event(const struct reference *reference)
{
    int64_t next = INT64_MAX;
    for (const struct plain_queue *queue = reference->queues; queue < reference->queues + QUEUE_COUNT;
         queue++) {
        for (const struct plain_message *message = queue->messages; message < queue->messages + queue->count;
             message++) {
            if (message->until) next = MIN(next, message->until + 1);
            if (message->expires_at >= reference->now) next = MIN(next, message->expires_at + 1);
        }
    }
    return next;
}

void reference_advance(struct reference *reference, int64_t now)
{
    reference->now = now;
    for (size_t index = 0; index < QUEUE_COUNT; index++) {
        struct plain_queue *queue = &reference->queues[index];
        for (size_t at = 0; at < queue->count;) {
            const struct plain_message *message = &queue->messages[at];
            if (!message->until || message->until >= now)
                at++;
            else if (message->state == MESSAGE_LEASED)
                at += give_back(reference, index, at,
                                (struct action){.ms = OP_FROM_SETTINGS, .reason = SETBACK_LAPSE});
            else
                queue->messages[at].state = MESSAGE_READY, queue->messages[at++].until = 0;
        }
    }
}

void reference_restart(struct reference *reference)
{
    for (struct plain_queue *queue = reference->queues; queue < reference->queues + QUEUE_COUNT; queue++) {
        size_t kept = 0;
        for (struct plain_message *message = queue->messages; message < queue->messages + queue->count;
             message++) {
            if (message->open) message->state = MESSAGE_READY;
            message->count_unsure = message->open;
            message->open = false;
            if (!message->in_memory) queue->messages[kept++] = *message;
        }
        queue->count = kept;
        memset(queue->open_count, 0, sizeof queue->open_count);
        for (size_t i = 0; i < COUNT_OF(queue->groups); i++) queue->groups[i].served_at = 0;
    }
    memset(reference->queues[MEMORY].key_expiry, 0, sizeof reference->queues[MEMORY].key_expiry);
    expire(reference, &reference->queues[BRIEF]);
}
