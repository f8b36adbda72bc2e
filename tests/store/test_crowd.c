/* Several connections with requests in flight at once: waiting, parked on reads and short of room, while
 * settings change and queues come and go. Every message put is received for good exactly once.
 * SAKER_CROWDS sets how many seeds are tried, from SAKER_FIRST_SEED on. */
#include <inttypes.h>
#include <stdlib.h>

#include "support/check.h"
#include "support/rig.h"
#include "support/seeds.h"

enum {
    DEFAULT_CROWDS = 8,
    STEPS = 6000,
    AT_ONCE = 40,
    LARGEST = 300,
    TRACKED = 3,
    SERIALS = STEPS * AT_ONCE
};

/* Messages pass among the first three and are counted. The others get copies, and may lose them. */
static const char *const names[] = {"a", "b", "c", "x", "y"};

struct caller {
    struct op op;
    struct draft drafts[AT_ONCE];
    struct draft_options options[AT_ONCE];
    char bodies[AT_ONCE][LARGEST];
    struct setting_pair pairs[3];
    struct slice other, leased_from;
    struct receipt receipt;
    uint32_t leased_serial;
    bool busy;
};

struct crowd {
    struct rig *rig;
    struct dice dice;
    struct caller callers[RIG_CLIENTS];
    uint32_t serials;
    int8_t owed[SERIALS + 1]; /* 1 once its put is acknowledged, less 1 once it is received. */
};

static uint32_t roll(struct crowd *crowd, uint32_t sides)
{
    return dice_roll(&crowd->dice, sides);
}

static struct slice tracked_name(struct crowd *crowd)
{
    return slice_of(names[roll(crowd, TRACKED)]);
}

static struct op plan_put(struct crowd *crowd, struct caller *caller)
{
    uint32_t count = 1 + roll(crowd, AT_ONCE);
    for (uint32_t i = 0; i < count; i++) {
        struct slice body = serial_body(++crowd->serials, 4 + roll(crowd, LARGEST - 4));
        caller->options[i] =
            (struct draft_options){.delay = roll(crowd, 4) ? 0 : roll(crowd, 500),
                                   .ttl = roll(crowd, 8) ? 0 : roll(crowd, 500),
                                   .group = roll(crowd, 3) ? SLICE("") : tracked_name(crowd)};
        caller->drafts[i] =
            (struct draft){.body = {memcpy(caller->bodies[i], body.data, body.size), body.size},
                           .options = &caller->options[i]};
    }
    return (struct op){
        .kind = OP_PUT, .queue = tracked_name(crowd), .count = count, .put.drafts = caller->drafts};
}

static struct op plan_setting(struct crowd *crowd, struct caller *caller)
{
    static const char *const choices[][2] = {
        {"paused", "on"},
        {"journal", "off"},
        {"max_deliveries", "1"},
        {"retry_backoff", "20"},
        {"max_age", "300"},
        {"max_items", "400"},
        {"open_read_timeout", "30"},
        /* Only for the queues that are not counted. */
        {"subscribe_to", "a"},
        {"alias_for", "a"},
        {"max_queue_age", "10"},
        {"discard_old_when_full", "on"},
    };
    uint32_t queue = roll(crowd, COUNT_OF(names));
    const char *const *choice = choices[roll(crowd, COUNT_OF(choices) - (queue < TRACKED ? 4 : 0))];
    caller->pairs[0] = (struct setting_pair){.name = slice_of(choice[0]),
                                             .value = slice_of(roll(crowd, 3) ? NULL : choice[1])};
    /* A subscriber would inherit these, and send its copies among the counted messages. */
    caller->pairs[1] = (struct setting_pair){.name = SLICE("dead_letter_queue"), .value = SLICE("")};
    caller->pairs[2] = (struct setting_pair){.name = SLICE("move_expired_to"), .value = SLICE("")};
    return (struct op){.kind = OP_CONFIGURE,
                       .queue = slice_of(names[queue]),
                       .count = queue < TRACKED ? 1 : 3,
                       .pairs = caller->pairs};
}

static struct op plan(struct crowd *crowd, struct caller *caller, bool filling)
{
    static const uint8_t fetches[] = {OP_TAKE, OP_LEASE, OP_OPEN, OP_PEEK, OP_MOVE};
    struct op op = {.queue = tracked_name(crowd), .count = roll(crowd, AT_ONCE)};
    uint32_t choice = roll(crowd, filling ? 24 : 17);
    if (choice >= 16) return plan_put(crowd, caller);
    if (choice == 15) return plan_setting(crowd, caller);
    if (choice == 14) {
        static const uint8_t kinds[] = {OP_DELETE, OP_FLUSH, OP_LEASE, OP_OPEN, OP_BROWSE, OP_END_SESSION};
        return (struct op){.kind = kinds[roll(crowd, COUNT_OF(kinds))],
                           .queue = slice_of(names[TRACKED + roll(crowd, 2)])};
    }
    if (choice > 10 && caller->leased_serial)
        return (struct op){.kind = roll(crowd, 3) ? OP_CONFIRM : OP_RELEASE,
                           .queue = caller->leased_from,
                           .lease.receipt = caller->receipt};
    if (choice == 0) {
        op.kind = roll(crowd, 2) ? OP_REDRIVE : OP_START_REDRIVE;
        op.flags |= OP_CREATE;
        op.redrive.target = tracked_name(crowd);
        return op;
    }
    op.kind = choice == 1 ? OP_ABORT : fetches[roll(crowd, COUNT_OF(fetches))];
    caller->other = tracked_name(crowd);
    op.fetch.others = &caller->other;
    op.fetch.other_count = roll(crowd, 2);
    op.fetch.wait = roll(crowd, 100);
    op.fetch.lease_ms = roll(crowd, 200);
    op.fetch.target = tracked_name(crowd);
    return op;
}

static void account(struct crowd *crowd, struct caller *caller)
{
    const struct op *op = &caller->op;
    assert_int_not_equal(op->status, OP_UNAVAILABLE);
    if (op->status == OP_DISK_FULL && op->kind != OP_PUT && !op_is_redrive(op))
        fail_msg("seed %" PRIu64 ": a full disk refused an operation of kind %d", crowd->dice.seed, op->kind);
    if (op->status != OP_OK || !op->queue.size || op->queue.data[0] >= names[TRACKED][0]) return;
    for (uint32_t i = 0; op->kind == OP_PUT && i < op->count; i++)
        crowd->owed[body_serial(caller->drafts[i].body)]++;
    for (uint32_t i = 0; op_is_delivery(op) && i < op->found; i++) {
        uint32_t serial = body_serial(op->messages[i].body);
        assert_in_range(serial, 1, crowd->serials);
        crowd->owed[serial] -= op->kind == OP_TAKE;
    }
    if (op->kind == OP_CONFIRM) crowd->owed[caller->leased_serial]--;
    if (op->kind != OP_LEASE) return;
    caller->leased_from = slice_of(names[op->queue.data[0] - 'a']);
    caller->receipt = op->messages[0].receipt;
    caller->leased_serial = body_serial(op->messages[0].body);
}

static void finish(struct crowd *crowd, size_t client)
{
    struct caller *caller = &crowd->callers[client];
    if (!caller->busy) return;
    rig_await(crowd->rig, client);
    account(crowd, caller);
    caller->busy = false;
}

static void begin(struct crowd *crowd, size_t client, struct op op)
{
    struct caller *caller = &crowd->callers[client];
    caller->op = op;
    caller->busy = true;
    rig_send(crowd->rig, client, &caller->op, 1);
}

static void set(struct crowd *crowd, size_t queue, const char *name, const char *value)
{
    struct setting_pair pair = {.name = slice_of(name), .value = slice_of(value)};
    struct op op = {.kind = OP_CONFIGURE, .queue = slice_of(names[queue]), .count = 1, .pairs = &pair};
    assert_int_equal(rig_do(crowd->rig, op).status, OP_OK);
}

static void mill_about(struct crowd *crowd)
{
    for (int step = 0; step < STEPS; step++) {
        size_t client = roll(crowd, RIG_CLIENTS);
        if (roll(crowd, 10) == 0) rig_advance(crowd->rig, roll(crowd, 20));
        for (uint32_t turns = roll(crowd, 4); turns > 0; turns--) saker_sim_step(crowd->rig->runtime);
        if (crowd->rig->clients[client].out) continue;
        finish(crowd, client);
        begin(crowd, client, plan(crowd, &crowd->callers[client], step / 1000 % 2 == 0));
    }
    for (size_t client = 0; client < RIG_CLIENTS; client++) {
        finish(crowd, client);
        begin(crowd, client, (struct op){.kind = OP_END_SESSION});
        finish(crowd, client);
    }
}

static bool has_delayed(struct crowd *crowd)
{
    for (size_t queue = 0; queue < TRACKED; queue++)
        if (rig_do(crowd->rig, (struct op){.kind = OP_STATS, .queue = slice_of(names[queue])})
                .queues->delayed)
            return true;
    return false;
}

static void take_all(struct crowd *crowd)
{
    for (size_t turn = 0, empty = 0; empty < 2 * (size_t)TRACKED; turn++) {
        begin(crowd, 0, (struct op){.kind = OP_TAKE, .queue = slice_of(names[turn % TRACKED]), .count = 500});
        finish(crowd, 0);
        empty = crowd->callers[0].op.found ? 0 : empty + 1;
    }
}

/* A message that a full disk kept from moving is delayed until its next try. */
static void drain(struct crowd *crowd)
{
    for (size_t queue = 0; queue < TRACKED; queue++) set(crowd, queue, "paused", NULL);
    for (int round = 0; round == 0 || has_delayed(crowd); round++) {
        assert_in_range(round, 0, 20);
        rig_advance(crowd->rig, round ? 11000 : 1000);
        take_all(crowd);
    }
}

/* Odd seeds have all the room they want. The even ones go round these. */
static void choose_disk(struct rig *rig, uint64_t seed)
{
    static const struct {
        int64_t segment_size, segments;
    } disks[] = {{256 * KIB, 8}, {256 * KIB, 5}, {512 * KIB, 4}, {128 * KIB, 12}, {256 * KIB, 6}, {MIB, 3}};
    size_t at = (seed - 1) / 2 % COUNT_OF(disks);
    rig->sim->sync_ns = seed % 3 ? NS_PER_MS : 0;
    rig->options.segment_size = disks[at].segment_size;
    rig->sim->capacity = seed % 2 ? 0 : disks[at].segments * disks[at].segment_size;
}

static void nothing_is_lost_or_received_twice(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_CROWDS", DEFAULT_CROWDS);
    int64_t offers = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        struct crowd *crowd = calloc(1, sizeof *crowd);
        assert_non_null(crowd);
        crowd->dice = (struct dice){.seed = seed};
        crowd->rig = rig_create(seed);
        choose_disk(crowd->rig, seed);
        assert_true(rig_start(crowd->rig));
        for (size_t queue = 0; queue < TRACKED; queue++) {
            set(crowd, queue, "dead_letter_queue", names[(queue + 1) % TRACKED]);
            set(crowd, queue, "move_expired_to", names[(queue + 2) % TRACKED]);
            set(crowd, queue, "retry_backoff_max", "100");
        }
        crowd->rig->clients[1].limit.bytes = crowd->rig->clients[2].limit.bytes = LARGEST;
        mill_about(crowd);
        offers += crowd->rig->clients[1].limit.offers;
        drain(crowd);
        for (uint32_t serial = 1; serial <= crowd->serials; serial++)
            assert_int_equal(crowd->owed[serial], 0);
        assert_true(rig_totals(crowd->rig).cold_reads > 0);
        rig_destroy(crowd->rig);
        free(crowd);
    }
    assert_true(offers > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_is_lost_or_received_twice)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
