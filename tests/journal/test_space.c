/* Disk use follows live data, memory stays in its budget, and a full disk drains. All at a 256th of real
 * size. */
#include <stdio.h>

#include "journal/ledger.h"
#include "support/check.h"

enum { SETTLED_DISK = 16 * RIG_SEGMENT };

static int64_t settled_disk(struct rig *rig)
{
    rig_advance(rig, 2000);
    return sim_disk_used(rig->sim);
}

static void fill(struct ledger *ledger)
{
    enum op_status status;
    while ((status = ledger_put(ledger, 3, 700)) == OP_OK) continue;
    assert_int_equal(status, OP_DISK_FULL);
    assert_true(rig_totals(ledger->rig).disk_full);
}

static struct op lease(struct ledger *ledger, uint32_t count, int64_t ms)
{
    struct op op =
        rig_do(ledger->rig,
               (struct op){
                   .kind = OP_LEASE, .queue = slice_of(ledger->queue), .count = count, .fetch.lease_ms = ms});
    assert_int_equal(op.status, OP_OK);
    return op;
}

static void end_lease(struct ledger *ledger, enum op_kind kind, struct receipt receipt)
{
    struct op op = {.kind = kind, .queue = slice_of(ledger->queue), .lease.receipt = receipt};
    assert_int_equal(rig_do(ledger->rig, op).status, OP_OK);
}

static void a_full_disk_refuses_puts_and_drains(void **state)
{
    (void)state;
    for (int64_t segments = 3; segments < 24; segments += 2) {
        struct ledger ledger = {.rig = rig_create((uint64_t)segments), .queue = "q"};
        ledger.rig->sim->capacity = segments * RIG_SEGMENT + 1000;
        assert_true(rig_start(ledger.rig));
        for (int round = 0; round < 3; round++) {
            uint32_t before = ledger.put;
            fill(&ledger);
            assert_true(ledger.put - before > 30 * (segments - 2));
            for (int crash = 0; crash < 3 * round; crash++) assert_true(ledger_restart(&ledger, crash % 2));
            for (; ledger.taken < ledger.put - 5; ledger.maybe_taken = ++ledger.taken)
                end_lease(&ledger, OP_CONFIRM, lease(&ledger, 1, 1000).messages[0].receipt);
            assert_int_equal(ledger_take(&ledger, 5), OP_OK);
            rig_advance(ledger.rig, 3000);
        }
        rig_destroy(ledger.rig);
    }
}

static void leases_go_on_for_ever_on_a_full_disk(void **state)
{
    struct ledger *ledger = *state;
    ledger->rig->sim->capacity = 10 * (int64_t)RIG_SEGMENT;
    fill(ledger);
    for (int i = 0; i < 6000; i++) end_lease(ledger, OP_RELEASE, lease(ledger, 1, 1000).messages[0].receipt);
    assert_true(ledger_restart(ledger, true));
}

static void puts_resume_when_somebody_else_frees_space(void **state)
{
    struct ledger *ledger = *state;
    ledger->rig->sim->capacity = 6 * (int64_t)RIG_SEGMENT;
    fill(ledger);
    assert_int_equal(ledger_put(ledger, 1, 2 * (size_t)RIG_SEGMENT), OP_DISK_FULL);
    ledger->rig->sim->capacity = 0;
    rig_advance(ledger->rig, 1100);
    assert_int_equal(ledger_put(ledger, 1, 2 * (size_t)RIG_SEGMENT), OP_OK);
    assert_false(rig_totals(ledger->rig).disk_full);
}

static void old_messages_pin_nothing(void **state)
{
    struct ledger *ledger = *state;
    enum { ROUNDS = 400, SIZE = 200 };
    for (int round = 0; round < ROUNDS; round++) {
        assert_int_equal(ledger_put(ledger, 100, SIZE), OP_OK);
        assert_int_equal(body_serial(lease(ledger, 1, HOUR_MS).messages[0].body), ++ledger->taken);
        assert_int_equal(ledger_take(ledger, 99), OP_OK);
    }
    assert_in_range(settled_disk(ledger->rig), 0, 2 * ROUNDS * SIZE + SETTLED_DISK);
    rig_crash(ledger->rig, true);
    rig_step_wall_clock(2 * HOUR_MS);
    assert_true(rig_start(ledger->rig));
    struct op back = rig_do(ledger->rig, (struct op){.kind = OP_TAKE, .queue = SLICE("q"), .count = 1000});
    assert_int_equal(back.found, ROUNDS);
    for (uint32_t i = 0; i < ROUNDS; i++) assert_int_equal(body_serial(back.messages[i].body), 1 + 100 * i);
}

static void the_log_does_not_grow_without_puts(void **state)
{
    struct ledger *ledger = *state;
    assert_int_equal(ledger_put(ledger, 100, 100), OP_OK);
    for (int round = 0; round < 1000; round++) {
        lease(ledger, 100, 1);
        rig_advance(ledger->rig, 2);
        assert_in_range(sim_disk_used(ledger->rig->sim), 0, SETTLED_DISK);
    }
    assert_true(ledger->rig->sim->bytes_written > 3 * (int64_t)SETTLED_DISK);
}

static void a_close_of_reads_that_are_not_open_takes_no_space(void **state)
{
    struct rig *rig = ((struct ledger *)*state)->rig;
    assert_int_equal(rig_put(rig, "q", SLICE("a")), OP_OK);
    struct op close = {.kind = OP_CLOSE, .queue = SLICE("q"), .count = OP_COUNT_MAX};
    assert_int_equal(rig_do(rig, close).status, OP_NO_LEASE);
    assert_in_range(sim_disk_used(rig->sim), 0, SETTLED_DISK);
}

static void put_in_memory(struct rig *rig, struct slice body)
{
    struct setting_pair off = {.name = SLICE("journal"), .value = SLICE("false")};
    rig_do(rig, (struct op){.kind = OP_CONFIGURE, .queue = SLICE("memory"), .count = 1, .pairs = &off});
    assert_int_equal(rig_put(rig, "memory", body), OP_OK);
}

static void moves_take_no_space_for_what_another_queue_keeps_in_memory(void **state)
{
    struct rig *rig = ((struct ledger *)*state)->rig;
    put_in_memory(rig, serial_body(1, MIB));
    assert_int_equal(rig_put(rig, "q", serial_body(2, RIG_SEGMENT / 2)), OP_OK);
    struct op move = {.kind = OP_MOVE, .queue = SLICE("q"), .fetch.target = SLICE("q")};
    int64_t before = settled_disk(rig);
    for (int i = 0; i < 20; i++) {
        assert_int_equal(rig_do(rig, move).status, OP_OK);
        assert_in_range(sim_disk_used(rig->sim), 0, before);
    }
}

/* A put asks for room before it is known to need none. */
static void segments_that_are_left_nearly_empty_are_given_back(void **state)
{
    struct ledger *ledger = *state;
    for (int i = 0; i < 150; i++) {
        put_in_memory(ledger->rig, serial_body(1, 2 * (size_t)RIG_SEGMENT));
        assert_int_equal(ledger_put(ledger, 1, 2000), OP_OK);
        assert_int_equal(ledger_take(ledger, 1), OP_OK);
        assert_in_range(sim_disk_used(ledger->rig->sim), 0, SETTLED_DISK);
    }
}

static void leased_messages_are_not_rewritten_over_and_over(void **state)
{
    struct ledger *ledger = *state;
    struct ledger held = {.rig = ledger->rig, .queue = "held"};
    for (int i = 0; i < 10; i++) assert_int_equal(ledger_put(&held, 30, 1000), OP_OK);
    lease(&held, 300, HOUR_MS);
    int64_t before = rig_totals(ledger->rig).bytes_written, passed = 0;
    for (; passed < 8 * MIB; passed += 20000) {
        assert_int_equal(ledger_put(ledger, 20, 1000), OP_OK);
        assert_int_equal(ledger_take(ledger, 20), OP_OK);
    }
    assert_in_range(rig_totals(ledger->rig).bytes_written - before, passed, passed / 4 * 5);
}

static void a_flushed_backlog_gives_its_space_back(void **state)
{
    struct ledger *ledger = *state;
    for (int i = 0; i < 200; i++) assert_int_equal(ledger_put(ledger, 100, 200), OP_OK);
    assert_int_equal(rig_do(ledger->rig, (struct op){.kind = OP_FLUSH, .queue = SLICE("q")}).number, 20000);
    assert_in_range(settled_disk(ledger->rig), 0, SETTLED_DISK);
}

static void nothing_is_recycled_while_the_folder_is_being_read(void **state)
{
    struct ledger *ledger = *state;
    ledger->rig->sim->has_reader = true;
    for (int i = 0; i < 100; i++) {
        assert_int_equal(ledger_put(ledger, 20, 1000), OP_OK);
        assert_int_equal(ledger_take(ledger, 20), OP_OK);
    }
    assert_true(settled_disk(ledger->rig) > 2000000);
    ledger->rig->sim->has_reader = false;
    assert_in_range(settled_disk(ledger->rig), 0, SETTLED_DISK);
}

static void backlogs_in_many_queues_stay_within_the_budget(void **state)
{
    struct rig *rig = ((struct ledger *)*state)->rig;
    enum { QUEUES = 40, ROUNDS = 30, AT_ONCE = 50 };
    static char names[QUEUES][16];
    struct ledger ledgers[QUEUES];
    for (int i = 0; i < QUEUES; i++) {
        snprintf(names[i], sizeof names[i], "q%d", i);
        ledgers[i] = (struct ledger){.rig = rig, .queue = names[i]};
    }
    for (int turn = 0; turn < 2 * ROUNDS * QUEUES; turn++) {
        struct ledger *ledger = &ledgers[turn % QUEUES];
        if (turn == ROUNDS * QUEUES) assert_true(ledger_restart(ledger, true));
        assert_int_equal(
            turn < ROUNDS * QUEUES ? ledger_put(ledger, AT_ONCE, 8) : ledger_take(ledger, AT_ONCE), OP_OK);
        if (turn % 100 == 99) assert_in_range(rig_totals(rig).memory_bytes, 0, rig->options.memory / 4 * 5);
    }
    assert_int_equal(rig_totals(rig).ready, 0);
}

static void a_trickle_into_many_queues_fills_their_pages(void **state)
{
    struct rig *rig = ((struct ledger *)*state)->rig;
    enum { QUEUES = 400, ROUNDS = 20 };
    for (int turn = 0; turn < ROUNDS * QUEUES; turn++) {
        char name[16];
        snprintf(name, sizeof name, "q%d", turn % QUEUES);
        assert_int_equal(rig_put(rig, name, SLICE("a")), OP_OK);
    }
    /* A page that has gone cold is never added to. */
    struct op list = rig_do(rig, (struct op){.kind = OP_LIST});
    assert_int_equal(list.found, QUEUES);
    for (size_t i = 0; i < QUEUES; i++) assert_int_equal(list.queues[i].memory_items, ROUNDS);
}

static int64_t reads_to_restart(struct ledger *ledger)
{
    rig_run_until_idle(ledger->rig);
    rig_crash(ledger->rig, true);
    int64_t before = ledger->rig->sim->bytes_read;
    assert_true(rig_start(ledger->rig));
    assert_int_equal(ledger_take(ledger, 1), OP_OK);
    return ledger->rig->sim->bytes_read - before;
}

static void a_restart_does_not_read_the_backlog(void **state)
{
    struct ledger *ledger = *state;
    for (int i = 0; i < 400; i++) assert_int_equal(ledger_put(ledger, 70, 300), OP_OK);
    assert_true(sim_disk_used(ledger->rig->sim) > 128 * (int64_t)RIG_SEGMENT);
    assert_in_range(reads_to_restart(ledger), 0, 9 * RIG_SEGMENT);
}

/* Each fills less than half of a segment, and two do not fit in one. */
static void large_messages_are_not_compacted_for_ever(void **state)
{
    struct ledger *ledger = *state;
    enum { COUNT = 30, SIZE = RIG_SEGMENT / 100 * 46 };
    for (int i = 0; i < COUNT; i++) assert_int_equal(ledger_put(ledger, 1, SIZE), OP_OK);
    assert_true(ledger_restart(ledger, true));
    for (int i = 0; i < 100000 && saker_sim_step(ledger->rig->runtime); i++) continue;
    assert_in_range(rig_totals(ledger->rig).bytes_compacted, 0, COUNT * SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_disk_refuses_puts_and_drains),
        LEDGER_TEST(leases_go_on_for_ever_on_a_full_disk),
        LEDGER_TEST(puts_resume_when_somebody_else_frees_space),
        LEDGER_TEST(old_messages_pin_nothing),
        LEDGER_TEST(the_log_does_not_grow_without_puts),
        LEDGER_TEST(a_close_of_reads_that_are_not_open_takes_no_space),
        LEDGER_TEST(moves_take_no_space_for_what_another_queue_keeps_in_memory),
        LEDGER_TEST(segments_that_are_left_nearly_empty_are_given_back),
        LEDGER_TEST(leased_messages_are_not_rewritten_over_and_over),
        LEDGER_TEST(large_messages_are_not_compacted_for_ever),
        LEDGER_TEST(a_flushed_backlog_gives_its_space_back),
        LEDGER_TEST(nothing_is_recycled_while_the_folder_is_being_read),
        LEDGER_TEST(backlogs_in_many_queues_stay_within_the_budget),
        LEDGER_TEST(a_trickle_into_many_queues_fills_their_pages),
        LEDGER_TEST(a_restart_does_not_read_the_backlog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
