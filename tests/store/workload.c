/* workload.c: holds a store's results and contents to the reference's. */
#include "store/workload.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "queue/attributes.h"
#include "queue/failures.h"
#include "support/rig.h"

struct workload *workload_create(uint64_t seed, int64_t now)
{
    struct workload *workload = calloc(1, sizeof *workload);
    assert(workload);
    workload->dice.seed = seed;
    workload->reference.now = now;
    return workload;
}

void workload_destroy(struct workload *workload)
{
    arena_free(&workload->arena);
    free(workload);
}

static bool same_extras(const struct plain_message *plain, const struct message *message)
{
    int64_t group = 0;
    struct attribute attribute = {0};
    struct slice attributes = message->attributes;
    slice_to_int(message->group, &group);
    attributes_next(&attributes, &attribute);
    return group == plain->group && message->priority == plain->priority &&
           message->is_tenant == (group > GROUPS) && slice_equal(attribute.value, message->group) &&
           slice_equal(message->source,
                       slice_of(plain->source == NO_QUEUE ? NULL : queue_names[plain->source]));
}

static bool same_failures(const struct plain_message *plain, struct slice packed)
{
    static const char *const starts[SETBACK_KINDS] = {"", "its lease", "its consumer", "released"};
    struct failure failure;
    for (size_t i = FAILURES_KEPT; i-- > 0;) {
        uint32_t expected = plain->failures[i];
        int64_t number;
        if (expected &&
            (!failures_next(&packed, &failure) ||
             !(expected < SETBACK_KINDS ? slice_starts_with(failure.reason, slice_of(starts[expected]))
                                        : slice_to_int(failure.reason, &number) && number == expected)))
            return false;
    }
    return packed.size == 0;
}

static bool same_message(struct workload *workload, const struct plain_message *plain,
                         const struct message *message)
{
    uint32_t serial = body_serial(message->body), delivery = message->receipt.delivery;
    bool same_times = workload->timeless ||
                      (message->until == plain->until && message->expires_at == plain->expires_at &&
                       (plain->ready_at < 0 ||
                        message->ready_at == (plain->state == MESSAGE_DELAYED ? 0 : plain->ready_at)));
    if (serial == plain->serial && !same_failures(plain, message->failures))
        return error_set(&workload->error, "message %u has the wrong failures", serial);
    if (serial == plain->serial && message->body.size == plain->size && message->state == plain->state &&
        same_times &&
        (delivery == plain->deliveries || (plain->count_unsure && delivery + 1 == plain->deliveries)) &&
        (!plain->id || plain->id == message->receipt.id) && same_extras(plain, message))
        return true;
    return error_set(&workload->error,
                     "expected message %u (id %" PRId64 ", state %d, delivery %u, until %" PRId64
                     "), got %u (id %" PRId64 ", state %d, delivery %u, until %" PRId64 ")",
                     plain->serial, plain->id, plain->state, plain->deliveries, plain->until, serial,
                     message->receipt.id, message->state, delivery, message->until);
}

static bool same_result(struct workload *workload, const struct action *action, const struct op *op,
                        const struct expected *expected)
{
    if (op->status != expected->status)
        return error_set(&workload->error, "expected %s, got %s", op_status_name(expected->status),
                         op_status_name(op->status));
    if (expected->number >= 0 && op->number != expected->number)
        return error_set(&workload->error, "expected the number %" PRId64 ", got %" PRId64, expected->number,
                         op->number);
    for (size_t i = 0; op->kind == OP_PUT && op->status == OP_OK && i < op->count; i++)
        if (op->put.drafts[i].duplicate != expected->duplicates[i])
            return error_set(&workload->error, "draft %zu was deduped wrongly", i);
    if (!op_is_delivery(op) && op->kind != OP_GET_MESSAGE && !op_has_one(op) && op->kind != OP_SEARCH)
        return true;
    for (size_t i = 0; i < MIN(op->found, expected->found); i++) {
        if (!same_message(workload, &expected->messages[i], &op->messages[i])) return false;
        if (op->kind == OP_LEASE)
            workload->leases[workload->lease_count++ % KEPT_RECEIPTS] =
                (struct held_lease){action->queue, expected->messages[i], op->messages[i].receipt};
    }
    bool is_cut_short = op->kind == OP_SEARCH && op->position && op->found < expected->found;
    return op->found == expected->found || is_cut_short ||
           error_set(&workload->error, "expected %zu messages, got %u", expected->found, op->found);
}

static enum verdict run_actions(struct workload *workload)
{
    static struct expected expected;
    struct op ops[COUNT_OF(workload->actions)];
    for (size_t i = 0; i < workload->action_count; i++) ops[i] = workload_op(workload, &workload->actions[i]);
    workload->run(workload->context, workload->actions[0].session, ops, workload->action_count);
    for (; workload->acknowledged < workload->action_count; workload->acknowledged++) {
        const struct action *action = &workload->actions[workload->acknowledged];
        const struct op *op = &ops[workload->acknowledged];
        if (op->status == OP_UNAVAILABLE) return STORE_STOPPED;
        reference_apply(&workload->reference, action, &expected);
        if (same_result(workload, action, op, &expected)) continue;
        error_set(&workload->error, "operation %d on %s: %s", action->kind, queue_names[action->queue],
                  workload->error.text);
        return DISAGREES;
    }
    return AGREES;
}

enum verdict workload_step(struct workload *workload)
{
    workload_generate(workload);
    return run_actions(workload);
}

enum verdict workload_do(struct workload *workload, struct action action)
{
    workload->actions[0] = action;
    workload->action_count = 1;
    workload->acknowledged = 0;
    return run_actions(workload);
}

enum verdict workload_advance(struct workload *workload, int64_t now)
{
    reference_advance(&workload->reference, now);
    return workload_do(workload, (struct action){.kind = OP_EXPIRE, .queue = BRIEF});
}

struct contents {
    /* An expiry, then each queue's messages, then each one's figures, then each one's groups. */
    struct op ops[1 + 3 * QUEUE_COUNT];
};

static bool fetch_contents(struct workload *workload, struct contents *contents)
{
    contents->ops[0] = (struct op){.kind = OP_EXPIRE, .queue = slice_of(queue_names[BRIEF])};
    for (size_t i = 0; i < QUEUE_COUNT; i++) {
        struct slice name = slice_of(queue_names[i]);
        contents->ops[1 + i] = (struct op){.kind = OP_BROWSE, .queue = name, .count = 2 * MOST_MESSAGES};
        contents->ops[1 + QUEUE_COUNT + i] = (struct op){.kind = OP_STATS, .queue = name};
        contents->ops[1 + 2 * QUEUE_COUNT + i] =
            (struct op){.kind = OP_LIST_GROUPS, .queue = name, .count = GROUPS + TENANTS};
    }
    workload->run(workload->context, SESSIONS, contents->ops, COUNT_OF(contents->ops));
    for (size_t i = 0; i < COUNT_OF(contents->ops); i++)
        if (contents->ops[i].status == OP_UNAVAILABLE) return false;
    return true;
}

static bool same_queue(struct workload *workload, struct plain_queue *queue, const struct op *browse,
                       const struct op *stats)
{
    struct queue_stats counted = {0}, reported = stats->found ? stats->queues[0] : counted;
    for (size_t i = 0; i < MIN(queue->count, browse->found); i++) {
        struct plain_message *plain = &queue->messages[i];
        if (!same_message(workload, plain, &browse->messages[i])) return false;
        plain->id = browse->messages[i].receipt.id;
        plain->first_id = browse->messages[i].receipt.first_id;
        if (plain->deliveries != browse->messages[i].receipt.delivery) plain->lease = plain->lease_before;
        plain->deliveries = browse->messages[i].receipt.delivery;
        plain->count_unsure = false;
        ++*(plain->state == MESSAGE_READY     ? &counted.ready
            : plain->state == MESSAGE_DELAYED ? &counted.delayed
                                              : &counted.leased);
        counted.urgent += plain->state == MESSAGE_READY && plain->priority > 0;
        counted.bytes += plain->size;
        counted.ready_bytes += plain->state == MESSAGE_READY ? plain->size : 0;
    }
    if (queue->count != browse->found)
        return error_set(&workload->error, "expected %zu messages, got %u", queue->count, browse->found);
    return (counted.ready == reported.ready && counted.delayed == reported.delayed &&
            counted.leased == reported.leased && counted.urgent == reported.urgent &&
            counted.bytes == reported.bytes && counted.ready_bytes == reported.ready_bytes &&
            queue->paused == reported.paused) ||
           error_set(&workload->error, "its figures differ from its messages");
}

static bool same_groups(struct workload *workload, const struct plain_queue *queue, const struct op *listing)
{
    struct group_stats listed[COUNT_OF(queue->groups)] = {0};
    for (size_t i = 0; i < listing->found; i++) {
        int64_t number;
        if (!slice_to_int(listing->groups[i].name, &number) || number < 1 || number > GROUPS + TENANTS ||
            (i && listing->groups[i].ready > listing->groups[i - 1].ready))
            return error_set(&workload->error, "its group %zu is misnamed or misplaced", i);
        listed[number] = listing->groups[i];
    }
    for (const struct plain_message *plain = queue->messages; plain < queue->messages + queue->count;
         plain++) {
        struct group_stats *group = &listed[plain->group];
        --*(plain->state == MESSAGE_READY     ? &group->ready
            : plain->state == MESSAGE_DELAYED ? &group->delayed
                                              : &group->leased);
    }
    for (size_t i = 1; i < COUNT_OF(listed); i++)
        if (listed[i].ready || listed[i].delayed || listed[i].leased ||
            listed[i].rules.paused != queue->groups[i].paused)
            return error_set(&workload->error, "the group named %zu is listed wrongly", i);
    return true;
}

/* Notes the ids in the reference as it goes. */
static bool same_contents(struct workload *workload, struct reference *reference,
                          const struct contents *contents)
{
    for (size_t i = 0; i < QUEUE_COUNT; i++)
        if (!same_queue(workload, &reference->queues[i], &contents->ops[1 + i],
                        &contents->ops[1 + QUEUE_COUNT + i]) ||
            !same_groups(workload, &reference->queues[i], &contents->ops[1 + 2 * QUEUE_COUNT + i]))
            return error_set(&workload->error, "in %s: %s", queue_names[i], workload->error.text);
    const struct op *jobs = &contents->ops[1 + QUEUE_COUNT + JOBS];
    return !jobs->found || jobs->queues->dead == (int64_t)reference->queues[DEAD].count ||
           error_set(&workload->error, "the dead letters are counted wrongly");
}

enum verdict workload_compare(struct workload *workload)
{
    struct contents contents;
    if (!fetch_contents(workload, &contents)) return STORE_STOPPED;
    return same_contents(workload, &workload->reference, &contents) ? AGREES : DISAGREES;
}

/* Whether such a request landed cannot be seen in the queues, so its keys and rates are not used again. */
static void retire_doubtful_keys(struct workload *workload)
{
    bool doubtful = false;
    for (const struct action *action = workload->actions + workload->acknowledged;
         action < workload->actions + workload->action_count; action++) {
        workload->balance_in_doubt |= action->queue == LIST;
        workload->rates_in_doubt |= action->queue == PACED;
        doubtful |= action->kind == OP_DELETE;
        for (size_t i = 0; action->kind == OP_PUT && i < action->count; i++)
            doubtful |= action->drafts[i].key >= 0;
    }
    workload->key_generation += doubtful;
    for (size_t i = 0; doubtful && i < QUEUE_COUNT; i++)
        memset(workload->reference.queues[i].key_expiry, 0, sizeof workload->reference.queues[i].key_expiry);
}

enum verdict workload_recover(struct workload *workload)
{
    static struct reference before, after;
    static struct expected ignored;
    struct contents contents;
    struct error first_error = {0};
    if (!fetch_contents(workload, &contents)) return STORE_STOPPED;
    before = workload->reference;
    for (size_t landed = workload->acknowledged;; landed++) {
        if (landed == workload->acknowledged || !workload->actions[landed - 1].chained) {
            after = before;
            reference_restart(&after);
            if (same_contents(workload, &after, &contents)) break;
            if (!first_error.text[0]) first_error = workload->error;
        }
        if (landed == workload->action_count) {
            error_set(&workload->error, "after a restart: with nothing more landed, %s; with all, %s",
                      first_error.text, workload->error.text);
            return DISAGREES;
        }
        reference_apply(&before, &workload->actions[landed], &ignored);
    }
    workload->reference = after;
    retire_doubtful_keys(workload);
    workload->action_count = workload->acknowledged = 0;
    return AGREES;
}
