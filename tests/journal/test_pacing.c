/* Maintenance keeps up with any load and any number of queues, and never does much in one turn of the store
 * actor. All is counted in bytes, syncs, queues and pages; nothing is timed. */
#include <stdio.h>

#include "journal/ledger.h"
#include "journal/peek.h"
#include "support/check.h"

enum { SEGMENT = 256 << 10, SMALL_BODY = 50, NAME_SIZE = 16, MOST_OPS = 1024, BUSY_QUEUE = -1 };

static struct rig *start(int64_t memory, int64_t capacity)
{
    struct rig *rig = rig_create(1);
    rig->options.segment_size = SEGMENT;
    rig->options.memory = memory;
    rig->sim->capacity = capacity;
    assert_true(rig_start(rig));
    return rig;
}

/* One client's pipeline. */
struct pipeline {
    struct op ops[MOST_OPS];
    struct draft drafts[MOST_OPS];
    char names[MOST_OPS][NAME_SIZE];
    size_t count;
};

static void add(struct pipeline *pipeline, enum op_kind kind, int queue, size_t size)
{
    static const char body[SEGMENT];
    size_t at = pipeline->count++;
    snprintf(pipeline->names[at], NAME_SIZE, "user%d", queue);
    pipeline->drafts[at] = (struct draft){.body = {body, size}};
    pipeline->ops[at] =
        (struct op){.kind = kind, .flags = OP_TRANSIENT, .queue = slice_of(pipeline->names[at]), .count = 1};
    if (kind == OP_PUT) pipeline->ops[at].put.drafts = &pipeline->drafts[at];
}

/* Returns how many of its operations succeeded, and empties it. */
static size_t run(struct rig *rig, struct pipeline *pipeline)
{
    size_t served = 0;
    rig_send(rig, 0, pipeline->ops, pipeline->count);
    rig_await(rig, 0);
    for (size_t i = 0; i < pipeline->count; i++) served += pipeline->ops[i].status == OP_OK;
    pipeline->count = 0;
    return served;
}

/* The bound in docs/storage.md: twice the live data, a dozen segments, and the headroom for puts. */
static int64_t disk_bound(int64_t queues, int64_t messages)
{
    enum { PER_QUEUE = 1024, PER_MESSAGE = 40, CHECKPOINT_PER_QUEUE = 160 };
    int64_t live = PER_QUEUE * queues + (SMALL_BODY + PER_MESSAGE) * messages;
    int64_t headroom = 2 * (int64_t)SEGMENT + 3 * (CHECKPOINT_PER_QUEUE * queues + PER_MESSAGE * messages);
    return 2 * live + 12 * (int64_t)SEGMENT + headroom;
}

/* Each round leaves a few small messages behind, and passes this much through one queue. */
static void pass_through(int queues, int rounds, int left_behind, int64_t round_bytes, int64_t memory)
{
    enum { LARGE_BODY = 8 << 10 };
    static struct pipeline pipeline;
    struct rig *rig = start(memory, 0);
    int64_t peak = 0;
    for (int round = 0, next = 0; round < rounds; round++) {
        for (int i = 0; i < left_behind; i++) add(&pipeline, OP_PUT, next++ % queues, SMALL_BODY);
        for (int i = 0; i < round_bytes / LARGE_BODY; i++) {
            add(&pipeline, OP_PUT, BUSY_QUEUE, LARGE_BODY);
            add(&pipeline, OP_TAKE, BUSY_QUEUE, 0);
        }
        size_t count = pipeline.count;
        assert_int_equal(run(rig, &pipeline), count);
        peak = MAX(peak, sim_disk_used(rig->sim));
    }
    assert_in_range(peak, 0, disk_bound(queues, (int64_t)rounds * left_behind));
    struct store_totals totals = rig_totals(rig);
    assert_int_equal(totals.ready, rounds * left_behind);
    assert_in_range(totals.bytes_written, 0, 2 * rounds * round_bytes);
    rig_destroy(rig);
}

static void disk_use_is_bounded_with_survivors_in_many_queues(void **state)
{
    (void)state;
    pass_through(100, 2000, 3, SEGMENT / 16, MIB);
    pass_through(5000, 2000, 3, SEGMENT / 16, MIB);
}

static void disk_use_is_bounded_when_their_pages_are_cold(void **state)
{
    (void)state;
    pass_through(50, 2000, 10, SEGMENT / 16, 128 * KIB);
}

/* Maintenance gets a step for each commit, which here is not nearly enough. */
static void disk_use_is_bounded_when_commits_are_few_and_large(void **state)
{
    (void)state;
    pass_through(5000, 200, 50, SEGMENT, MIB);
}

/* Returns how many queues have a message. */
static int fill_with_queues(struct rig *rig, int most)
{
    static struct pipeline pipeline;
    int queues = 0;
    for (size_t served = 1; queues < most && served; queues += (int)served) {
        add(&pipeline, OP_PUT, queues, 8);
        served = run(rig, &pipeline);
    }
    return queues;
}

static void throttling_holds_back_large_puts_and_not_small_ones(void **state)
{
    (void)state;
    static struct pipeline heavy;
    struct rig *rig = start(4 * MIB, 0);
    fill_with_queues(rig, 20000);
    struct journal *journal = peek_journal(rig);
    for (int round = 0; !journal->pacing.throttles_puts; round++) {
        assert_true(round < 100);
        rig_await(rig, 1);
        heavy.count = 0;
        for (int i = 0; i < 20; i++) add(&heavy, OP_PUT, BUSY_QUEUE, SEGMENT / 4);
        rig_send(rig, 1, heavy.ops, heavy.count);
        while (rig->clients[1].out && !journal->pacing.throttles_puts)
            assert_true(saker_sim_step(rig->runtime));
    }
    assert_int_equal(journal->storage.reserve(&journal->storage, SEGMENT / 4, FOR_PUT), ROOM_SOON);
    assert_int_equal(rig_put(rig, "light", SLICE("a")), OP_OK);
    assert_true(journal->pacing.throttles_puts);
    rig_await(rig, 1);
    rig_destroy(rig);
}

/* The busy queue fills the disk, and each of its segments also holds the messages of many other queues. */
static void a_full_disk_is_compacted_without_a_sync_for_each_queue(void **state)
{
    (void)state;
    static struct pipeline pipeline;
    struct rig *rig = start(4 * MIB, 40 * (int64_t)SEGMENT);
    int queues = 0;
    do {
        add(&pipeline, OP_PUT, BUSY_QUEUE, KIB);
        add(&pipeline, OP_PUT, queues++, SMALL_BODY);
    } while (run(rig, &pipeline) == 2);
    assert_true(queues > 3000);
    struct store_totals *totals = &peek_journal(rig)->model->totals;
    int64_t compacted = totals->bytes_compacted;
    for (size_t served = 1; served;) {
        int64_t syncs = totals->syncs;
        for (int i = 0; i < 500; i++) add(&pipeline, OP_TAKE, BUSY_QUEUE, 0);
        served = run(rig, &pipeline);
        rig_advance(rig, 1100); /* A full disk is surveyed every second. */
        rig_run_until_idle(rig);
        assert_in_range(totals->syncs - syncs, 0, queues / 20);
    }
    assert_true(totals->bytes_compacted - compacted > queues / 2 * SMALL_BODY);
    assert_false(totals->disk_full);
    rig_destroy(rig);
}

/* The most that maintenance did in one turn of the store actor. */
struct strides {
    int64_t queues, ids, bytes;
};

/* How far the cursor is through the first queue. */
static int64_t ids_passed(const struct journal *journal)
{
    return journal->cursor_slot ? journal->model->next_id : MAX(journal->cursor_id, 0);
}

static struct strides watch(struct rig *rig, enum maintenance watched)
{
    struct journal *journal = peek_journal(rig);
    struct strides most = {0};
    peek_ask_for_checkpoint(rig);
    for (;;) {
        bool was_running = journal->maintenance == watched;
        int64_t slot = was_running ? (int64_t)journal->cursor_slot : 0;
        int64_t id = was_running ? ids_passed(journal) : 0, sealed = journal->bytes_sealed;
        if (!saker_sim_step(rig->runtime)) return most;
        if (!was_running && journal->maintenance != watched) continue;
        most.queues = MAX(most.queues, (int64_t)journal->cursor_slot - slot);
        most.ids = MAX(most.ids, ids_passed(journal) - id);
        most.bytes = MAX(most.bytes, journal->bytes_sealed - sealed);
    }
}

static void a_checkpoint_of_many_queues_takes_small_steps(void **state)
{
    (void)state;
    enum { QUEUES = 10000 };
    struct rig *rig = start(4 * MIB, 0);
    fill_with_queues(rig, QUEUES);
    struct strides most = watch(rig, MAINTENANCE_SNAPSHOT);
    assert_in_range(most.queues, 1, QUEUES / 20);
    assert_in_range(most.bytes, 1, SEGMENT / 2);

    /* The slots of queues that have gone must be passed over too. */
    static struct pipeline pipeline;
    for (int queue = 0; queue < QUEUES; queue++) {
        add(&pipeline, OP_TAKE, queue, 0);
        assert_int_equal(run(rig, &pipeline), 1);
    }
    assert_in_range(watch(rig, MAINTENANCE_SNAPSHOT).queues, 1, QUEUES / 20);
    rig_destroy(rig);
}

static void a_checkpoint_of_a_long_queue_takes_small_steps(void **state)
{
    (void)state;
    enum { PAGES = 2000 };
    struct ledger ledger = {.rig = start(MIB, 0), .queue = "q"};
    for (int i = 0; i < PAGES / 4; i++) assert_int_equal(ledger_put(&ledger, 4 * PAGE_ENTRIES, 4), OP_OK);
    assert_in_range(watch(ledger.rig, MAINTENANCE_SNAPSHOT).ids, 1, PAGES / 4 * PAGE_ENTRIES);
    rig_destroy(ledger.rig);
}

static void a_survey_of_many_queues_takes_small_steps(void **state)
{
    (void)state;
    static struct pipeline pipeline;
    struct rig *rig = start(4 * MIB, 40 * (int64_t)SEGMENT);
    int queues = 0;
    /* Only a full disk is surveyed, and the first rounds on one may win some room back. */
    while (!rig_totals(rig).disk_full) {
        int filled = fill_with_queues(rig, INT32_MAX);
        queues = MAX(queues, filled);
        rig_run_until_idle(rig);
    }
    add(&pipeline, OP_TAKE, 0, 0);
    assert_int_equal(run(rig, &pipeline), 1);
    assert_in_range(watch(rig, MAINTENANCE_SURVEY).queues, 1, queues / 8);
    rig_destroy(rig);
}

enum { DELAYED_PAGES = 100, DELAYED = DELAYED_PAGES * PAGE_ENTRIES, SPREAD_MS = 600000 };

/* Each page holds messages that fall due all through the period, and few pages fit in memory. */
static struct rig *start_with_scattered_delays(void)
{
    enum { AT_ONCE = 256 };
    struct rig *rig = start(256 * KIB, 0);
    struct dice dice = {.seed = 1};
    for (int put = 0; put < DELAYED; put += AT_ONCE) {
        struct draft_options options[AT_ONCE];
        struct draft drafts[AT_ONCE];
        for (size_t i = 0; i < AT_ONCE; i++) {
            options[i] = (struct draft_options){.delay = 1 + dice_roll(&dice, SPREAD_MS)};
            drafts[i] = (struct draft){.body = SLICE("0123456789"), .options = &options[i]};
        }
        struct op op = {.kind = OP_PUT, .queue = SLICE("q"), .count = AT_ONCE, .put.drafts = drafts};
        assert_int_equal(rig_do(rig, op).status, OP_OK);
    }
    rig_run_until_idle(rig);
    return rig;
}

static void a_take_does_not_wait_for_every_page_that_is_overdue(void **state)
{
    (void)state;
    struct rig *rig = start_with_scattered_delays();
    rig_crash(rig, false);
    rig_step_wall_clock(SPREAD_MS / 10);
    assert_true(rig_start(rig));
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_TAKE, .queue = SLICE("q")}).found, 1);
    const struct heap *overdue = &peek_journal(rig)->model->overdue;
    assert_true(overdue->size > DELAYED_PAGES / 2);
    for (int ms = 0; ms < 100; ms++) rig_advance(rig, 1);
    assert_int_equal(overdue->size, 0);
    rig_destroy(rig);
}

static void a_scattered_delay_costs_under_a_kibibyte_when_it_ends(void **state)
{
    (void)state;
    struct rig *rig = start_with_scattered_delays();
    int64_t written = rig->sim->bytes_written, loaded = sim_disk_used(rig->sim), taken = 0;
    for (int ms = 0; ms < SPREAD_MS / 5; ms += 100) {
        rig_advance(rig, 100);
        taken += rig_do(rig, (struct op){.kind = OP_TAKE, .queue = SLICE("q"), .count = 100}).found;
        assert_in_range(sim_disk_used(rig->sim), 0, 2 * loaded + 12 * (int64_t)SEGMENT);
    }
    assert_true(taken > DELAYED / 6);
    assert_in_range(rig->sim->bytes_written - written, 0, taken * KIB);
    rig_destroy(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(disk_use_is_bounded_with_survivors_in_many_queues),
        cmocka_unit_test(disk_use_is_bounded_when_their_pages_are_cold),
        cmocka_unit_test(disk_use_is_bounded_when_commits_are_few_and_large),
        cmocka_unit_test(throttling_holds_back_large_puts_and_not_small_ones),
        cmocka_unit_test(a_full_disk_is_compacted_without_a_sync_for_each_queue),
        cmocka_unit_test(a_checkpoint_of_many_queues_takes_small_steps),
        cmocka_unit_test(a_checkpoint_of_a_long_queue_takes_small_steps),
        cmocka_unit_test(a_survey_of_many_queues_takes_small_steps),
        cmocka_unit_test(a_take_does_not_wait_for_every_page_that_is_overdue),
        cmocka_unit_test(a_scattered_delay_costs_under_a_kibibyte_when_it_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
