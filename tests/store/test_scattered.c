/* Orders of delivery that jump about in a backlog whose pages cannot all be open: see src/queue/excerpt.h.
 * SAKER_SCATTERED sets how many seeds the random test tries, from SAKER_FIRST_SEED on. */
#include <inttypes.h>

#include "queue/search_terms.h"
#include "queue/shortlist.h"
#include "support/check.h"
#include "support/dice.h"
#include "support/rig.h"
#include "support/seeds.h"

#define Q SLICE("q")

enum { AT_ONCE = 500, BODY_SIZE = 24, GROUPS = 40, MOST_AT_ONCE = 40, KEPT = 64 };

/* Each of these gives a message's options. */
typedef struct draft_options shape_fn(uint32_t serial);

static struct draft_options mixed_priorities(uint32_t serial)
{
    return (struct draft_options){.priority = (int64_t)(hash_bytes(SLICE(""), serial) % 1000) - 500};
}

static struct draft_options groups_put_together(uint32_t serial)
{
    static const char names[GROUPS] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN";
    return (struct draft_options){.group = {&names[serial / 300 % GROUPS], 1}};
}

static struct draft_options a_bit_of_everything(uint32_t serial)
{
    struct dice dice = {.seed = serial};
    struct draft_options options = groups_put_together(dice_one_in(&dice, 10) ? serial * 7 : serial);
    if (dice_one_in(&dice, 5)) options.group = (struct slice){0};
    if (dice_one_in(&dice, 3)) options.priority = mixed_priorities(serial).priority / 10;
    if (dice_one_in(&dice, 20)) options.delay = MINUTE_MS;
    return options;
}

/* Each group may have `cap` messages out. */
static struct rig *start_store(int64_t memory, bool fair, const char *cap)
{
    struct rig *rig = rig_create(1);
    rig->options.memory = memory;
    rig->options.segment_size = 256 * KIB;
    assert_true(rig_start(rig));
    struct setting_pair pairs[] = {{.name = SLICE("fair"), .value = slice_of(fair ? "true" : "false")},
                                   {.name = SLICE("group_concurrency"), .value = slice_of(cap)}};
    struct op configure = {
        .kind = OP_CONFIGURE, .flags = OP_CREATE, .queue = Q, .count = COUNT_OF(pairs), .pairs = pairs};
    assert_int_equal(rig_do(rig, configure).status, OP_OK);
    return rig;
}

/* Their serial numbers go on from `*serials`. */
static void put_messages(struct rig *rig, shape_fn *shape, uint32_t *serials, uint32_t count)
{
    static char bodies[AT_ONCE][BODY_SIZE];
    static struct draft drafts[AT_ONCE];
    static struct draft_options options[AT_ONCE];
    for (struct op put = {.kind = OP_PUT, .queue = Q, .put.drafts = drafts}; count > 0; count -= put.count) {
        put.count = MIN(count, AT_ONCE);
        for (uint32_t i = 0; i < put.count; i++) {
            memcpy(bodies[i], serial_body(++*serials, BODY_SIZE).data, BODY_SIZE);
            options[i] = shape(*serials);
            drafts[i] = (struct draft){.body = {bodies[i], BODY_SIZE}, .options = &options[i]};
        }
        assert_int_equal(rig_do(rig, put).status, OP_OK);
    }
}

static struct message lease(struct rig *rig)
{
    struct op op = rig_do(rig, (struct op){.kind = OP_LEASE, .queue = Q, .fetch.lease_ms = HOUR_MS});
    assert_int_equal(op.found, 1);
    return *op.messages;
}

static void settle(struct rig *rig, enum op_kind kind, struct receipt receipt)
{
    assert_int_equal(rig_do(rig, (struct op){.kind = kind, .queue = Q, .lease.receipt = receipt}).status,
                     OP_OK);
}

/* Returns its serial number. */
static uint32_t lease_and_confirm(struct rig *rig)
{
    struct message message = lease(rig);
    uint32_t serial = body_serial(message.body);
    settle(rig, OP_CONFIRM, message.receipt);
    return serial;
}

/* A message that was out as its page was closed, and so is in the excerpt, must not overtake when it returns.
 * With this memory, a page is closed after each request. */

enum { ONE_PAGE = 400, LEAST_MEMORY = 64 * KIB };

static struct draft_options two_low_then_a_shortlist(uint32_t serial)
{
    if (serial <= 2) return (struct draft_options){0};
    return (struct draft_options){.priority = serial,
                                  .delay = serial <= 2 + SHORTLIST_MAX ? MINUTE_MS : DAY_MS};
}

static void a_returned_message_waits_for_an_earlier_one_of_its_priority(void **state)
{
    struct rig *rig = *state = start_store(LEAST_MEMORY, false, "1");
    put_messages(rig, two_low_then_a_shortlist, &(uint32_t){0}, ONE_PAGE);
    struct receipt first = lease(rig).receipt, second = lease(rig).receipt;
    settle(rig, OP_RELEASE, first);
    rig_advance(rig, 2 * MINUTE_MS);
    settle(rig, OP_RELEASE, second);
    for (uint32_t serial = 2 + SHORTLIST_MAX; serial > 2; serial--)
        assert_int_equal(lease_and_confirm(rig), serial);
    assert_int_equal(lease_and_confirm(rig), 1);
    assert_int_equal(lease_and_confirm(rig), 2);
}

static struct draft_options one_group_with_its_last_two_ready(uint32_t serial)
{
    return (struct draft_options){.group = SLICE("g"), .delay = serial < ONE_PAGE - 1 ? MINUTE_MS : 0};
}

static void a_returned_message_waits_for_the_held_ones_of_its_group(void **state)
{
    struct rig *rig = *state = start_store(LEAST_MEMORY, true, "1");
    put_messages(rig, one_group_with_its_last_two_ready, &(uint32_t){0}, ONE_PAGE);
    assert_int_equal(lease_and_confirm(rig), ONE_PAGE - 1);
    struct receipt last = lease(rig).receipt;
    rig_advance(rig, 2 * MINUTE_MS);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q}).status, OP_EMPTY);
    settle(rig, OP_RELEASE, last);
    for (uint32_t serial = 1; serial < ONE_PAGE - 1; serial++)
        assert_int_equal(lease_and_confirm(rig), serial);
    assert_int_equal(lease_and_confirm(rig), ONE_PAGE);
}

/* What it costs. */

enum { BACKLOG = GROUPS * 300 - 1, LITTLE_MEMORY = MIB, MESSAGES_PER_READ = 10 };

static void mixed_priorities_go_out_in_order_with_few_reads(void **state)
{
    struct rig *rig = *state = start_store(LITTLE_MEMORY, false, "1");
    put_messages(rig, mixed_priorities, &(uint32_t){0}, BACKLOG);
    uint32_t last = lease_and_confirm(rig);
    for (int i = 1; i < BACKLOG; i++) {
        uint32_t serial = lease_and_confirm(rig);
        int64_t drop = mixed_priorities(last).priority - mixed_priorities(serial).priority;
        assert_true(drop > 0 || (drop == 0 && serial > last));
        last = serial;
    }
    assert_in_range(rig_totals(rig).cold_reads, 1, BACKLOG / MESSAGES_PER_READ);
}

static void groups_that_were_put_together_take_turns_with_few_reads(void **state)
{
    struct rig *rig = *state = start_store(LITTLE_MEMORY, true, "1");
    put_messages(rig, groups_put_together, &(uint32_t){0}, BACKLOG);
    /* The first group has no message 0, so it runs a message ahead. */
    for (uint32_t turn = 0; turn < 299 * GROUPS; turn++)
        assert_int_equal(lease_and_confirm(rig), turn % GROUPS * 300 + turn / GROUPS + (turn % GROUPS == 0));
    assert_in_range(rig_totals(rig).cold_reads, 1, BACKLOG / MESSAGES_PER_READ);
}

/* What a client can see. */

struct script {
    struct rig *rig;
    struct dice dice;
    shape_fn *shape;
    uint32_t serials;
    struct receipt receipts[KEPT]; /* Of the latest messages that it has seen. */
    size_t seen;
    struct buffer results;
};

static void run_and_note(struct script *script, struct op op)
{
    if (!op.queue.size) op.queue = Q;
    op = rig_do(script->rig, op);
    buffer_printf(&script->results, "\nkind %d, status %d:", op.kind, op.status);
    for (size_t i = 0; i < op.found && op.status == OP_OK; i++) {
        const struct message *message = &op.messages[i];
        buffer_printf(&script->results, " %" PRIu32 "/%" PRIu32 "/%" PRId64 "/%zu",
                      body_serial(message->body), message->receipt.delivery, message->priority,
                      message->failures.size);
        if (op.kind != OP_TAKE) script->receipts[script->seen++ % KEPT] = message->receipt;
    }
}

/* Most are confirmed. Some of the others get a reason, which stores them anew, and some die. */
static void end_lease(struct script *script, struct receipt receipt)
{
    struct dice *dice = &script->dice;
    struct failure_report failure = {.reason = SLICE("no luck"), .is_final = dice_one_in(dice, 2)};
    struct op op = {.kind = dice_one_in(dice, 6) ? OP_RELEASE : OP_CONFIRM, .lease.receipt = receipt};
    if (op.kind == OP_RELEASE && dice_one_in(dice, 2)) op.lease.failure = &failure;
    run_and_note(script, op);
}

static void deliver(struct script *script)
{
    struct dice *dice = &script->dice;
    struct op op = {.kind = dice_one_in(dice, 3) ? OP_TAKE : OP_LEASE, .fetch.lease_ms = MINUTE_MS};
    op.count = 1 + (dice_one_in(dice, 8) ? dice_roll(dice, MOST_AT_ONCE) : 0);
    size_t first = script->seen;
    run_and_note(script, op);
    for (size_t i = first; i < script->seen; i++)
        if (!dice_one_in(dice, 30)) end_lease(script, script->receipts[i % KEPT]);
}

/* These open a page that may have an excerpt, or change its ends, or put an entry among its others. */
static struct op any_other_request(struct script *script, struct receipt known)
{
    static const struct search_terms in_a_group = {.group = {"c", 1}};
    struct dice *dice = &script->dice;
    uint32_t few = 1 + dice_roll(dice, MOST_AT_ONCE);
    const struct op requests[] = {
        {.kind = OP_MAKE_READY, .one.most = few},
        {.kind = OP_MAKE_READY, .one.first_id = known.first_id},
        {.kind = OP_CLOSE_ONE, .one.first_id = known.first_id},
        {.kind = OP_CONFIRM, .flags = OP_LAPSED_TOO, .lease.receipt = known},
        {.kind = OP_REDRIVE, .queue = SLICE("q-dead"), .count = few},
        {.kind = OP_TRIM, .range = {few, -1 - (int64_t)few}},
        {.kind = OP_MOVE, .fetch = {.target = Q, .target_end = dice_one_in(dice, 2) ? END_LEFT : END_RIGHT}},
        {.kind = OP_TAKE, .count = few, .fetch.end = dice_one_in(dice, 2) ? END_LEFT : END_RIGHT},
        {.kind = OP_SEARCH, .count = 1, .browse = {.terms = &in_a_group, .after = known.id}},
    };
    return requests[dice_roll(dice, COUNT_OF(requests))];
}

static void disturb(struct script *script)
{
    struct dice *dice = &script->dice;
    struct receipt known = script->receipts[dice_roll(dice, KEPT)];
    switch (dice_roll(dice, 16)) {
    case 0: put_messages(script->rig, script->shape, &script->serials, 1 + dice_roll(dice, 50)); break;
    case 1: run_and_note(script, (struct op){.kind = OP_CONFIRM, .lease.receipt = known}); break;
    case 2: run_and_note(script, (struct op){.kind = OP_REMOVE, .id = known.id}); break;
    case 3: run_and_note(script, (struct op){.kind = OP_BROWSE, .count = KEPT / 2}); break;
    case 4: run_and_note(script, (struct op){.kind = OP_PEEK, .count = 3}); break;
    case 5: rig_advance(script->rig, dice_one_in(dice, 4) ? HOUR_MS : 0); break;
    case 6: /* This brings on checkpoints and compaction. */
        assert_int_equal(rig_put(script->rig, "filler", serial_body(1, 100 * KIB)), OP_OK);
        assert_int_equal(rig_do(script->rig, (struct op){.kind = OP_FLUSH, .queue = SLICE("filler")}).status,
                         OP_OK);
        break;
    case 7:
        run_and_note(script,
                     (struct op){.kind = OP_RESCHEDULE,
                                 .reschedule = {.id = known.id, .priority = 7, .sets_priority = true}});
        break;
    case 8:
        if (!dice_one_in(dice, 5)) break;
        rig_crash(script->rig, true);
        assert_true(rig_start(script->rig));
        break;
    default: run_and_note(script, any_other_request(script, known));
    }
}

static struct buffer run_script(uint64_t seed, int64_t memory)
{
    enum { FIRST_MESSAGES = 6000, STEPS = 1500 };
    static shape_fn *const shapes[] = {mixed_priorities, groups_put_together, a_bit_of_everything};
    static const char *const caps[] = {"0", "3", "1"};
    struct script script = {.dice = {.seed = seed}, .shape = shapes[seed % COUNT_OF(shapes)]};
    script.rig = start_store(memory, seed % 4 != 0 && script.shape != mixed_priorities,
                             caps[seed / COUNT_OF(shapes) % COUNT_OF(caps)]);
    put_messages(script.rig, script.shape, &script.serials, FIRST_MESSAGES);
    for (int step = 0; step < STEPS; step++) (dice_one_in(&script.dice, 12) ? disturb : deliver)(&script);
    run_and_note(&script, (struct op){.kind = OP_BROWSE, .count = 2 * FIRST_MESSAGES});
    run_and_note(&script, (struct op){.kind = OP_BROWSE, .queue = SLICE("q-dead"), .count = FIRST_MESSAGES});
    assert_int_equal(rig_totals(script.rig).damaged, 0);
    rig_destroy(script.rig);
    assert_false(script.results.failed);
    return script.results;
}

static void a_client_cannot_tell_how_much_memory_the_store_has(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_SCATTERED", 9);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        /* With the least, some pages go cold as well. */
        struct buffer roomy = run_script(seed, 64 * MIB),
                      tight = run_script(seed, (seed % 2 ? 192 : 512) * KIB);
        for (struct slice wanted = buffer_slice(&roomy), got = buffer_slice(&tight);
             wanted.size || got.size;) {
            struct slice wanted_line = slice_cut(&wanted, '\n'), line = slice_cut(&got, '\n');
            if (!slice_equal(line, wanted_line))
                fail_msg("seed %" PRIu64 ": '%.*s' is not '%.*s'", seed, SLICE_ARGS(line),
                         SLICE_ARGS(wanted_line));
        }
        buffer_free(&roomy);
        buffer_free(&tight);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_returned_message_waits_for_an_earlier_one_of_its_priority, rig_teardown),
        cmocka_unit_test_teardown(a_returned_message_waits_for_the_held_ones_of_its_group, rig_teardown),
        cmocka_unit_test_teardown(mixed_priorities_go_out_in_order_with_few_reads, rig_teardown),
        cmocka_unit_test_teardown(groups_that_were_put_together_take_turns_with_few_reads, rig_teardown),
        cmocka_unit_test(a_client_cannot_tell_how_much_memory_the_store_has),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
