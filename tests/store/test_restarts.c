/* What holds across a restart: time never goes back, and a copy of a folder repeats no id or receipt. */
#include "journal/inspect.h"
#include "support/check.h"
#include "support/rig.h"

#define Q SLICE("q")
#define YEAR_MS (365 * DAY_MS)
#define EXACT_IN_JSON (INT64_C(1) << 53)

static void set_wall_clock(int64_t time)
{
    rig_step_wall_clock(time - rig_wall_clock());
}

static int setup(void **state)
{
    set_wall_clock(57 * YEAR_MS);
    return rig_start(*state = rig_create(1)) ? 0 : -1;
}

/* The wall clock moves by `change` while the store is down. */
static void restart(struct rig *rig, int64_t change)
{
    rig_run_until_idle(rig);
    rig_crash(rig, true);
    rig_step_wall_clock(change);
    assert_true(rig_start(rig));
}

static int64_t put(struct rig *rig, struct draft_options options)
{
    struct draft draft = {.body = SLICE("a"), .options = &options};
    struct op op = {.kind = OP_PUT, .queue = Q, .count = 1, .put.drafts = &draft};
    assert_int_equal(rig_do(rig, op).status, OP_OK);
    return draft.id;
}

static int64_t put_plain(struct rig *rig)
{
    return put(rig, (struct draft_options){0});
}

static enum op_status take(struct rig *rig)
{
    return rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q}).status;
}

static struct message lease(struct rig *rig, int64_t ms)
{
    struct op op = rig_do(rig, (struct op){.kind = OP_LEASE, .queue = Q, .fetch.lease_ms = ms});
    assert_int_equal(op.status, OP_OK);
    return op.messages[0];
}

static enum op_status settle(struct rig *rig, enum op_kind kind, struct receipt receipt)
{
    return rig_do(rig, (struct op){.kind = kind, .queue = Q, .lease.receipt = receipt}).status;
}

static void expect_due_in(struct rig *rig, int64_t ms)
{
    rig_advance(rig, ms);
    assert_int_equal(take(rig), OP_EMPTY);
    rig_advance(rig, 1);
    assert_int_equal(take(rig), OP_OK);
}

static void a_start_with_the_clock_behind_counts_no_downtime(void **state)
{
    struct rig *rig = *state;
    const int64_t changes[] = {-1, -999, -HOUR_MS, -50 * YEAR_MS};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        put(rig, (struct draft_options){.delay = 3000});
        restart(rig, changes[i]);
        expect_due_in(rig, 3000);

        put_plain(rig);
        lease(rig, 3000);
        restart(rig, -HOUR_MS);
        rig_step_wall_clock(HOUR_MS);
        expect_due_in(rig, 3000);
    }
}

static void times_are_shown_by_the_clock_that_is_behind(void **state)
{
    struct rig *rig = *state;
    put_plain(rig);
    restart(rig, -HOUR_MS);
    assert_int_equal(lease(rig, 3000).until, rig_wall_clock() + 3000);
}

static void a_correction_of_that_clock_is_not_downtime(void **state)
{
    struct rig *rig = *state;
    put_plain(rig);
    restart(rig, -50 * YEAR_MS);
    rig_advance(rig, 1000);
    lease(rig, 5000);
    restart(rig, 50 * YEAR_MS + 2000);
    expect_due_in(rig, 3000);
}

static void downtime_counts_again_by_a_clock_that_stays_behind(void **state)
{
    struct rig *rig = *state;
    put_plain(rig);
    restart(rig, -YEAR_MS);
    rig_advance(rig, HOUR_MS);
    lease(rig, 5000);
    restart(rig, 2000);
    expect_due_in(rig, 3000);
}

static void an_idle_store_records_a_step_of_the_clock(void **state)
{
    struct rig *rig = *state;
    for (int64_t step = -DAY_MS; step <= DAY_MS; step += 2 * DAY_MS) {
        put(rig, (struct draft_options){.delay = MINUTE_MS});
        rig_advance(rig, 10000);
        rig_step_wall_clock(step);
        rig_advance(rig, 501);
        restart(rig, 2000);
        expect_due_in(rig, MINUTE_MS - 12501);
    }
}

static void a_step_before_a_crash_expires_no_message_and_no_key(void **state)
{
    struct rig *rig = *state;
    const struct draft_options kinds[] = {{.ttl = HOUR_MS}, {.dedupe_key = SLICE("k")}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        int64_t id = put(rig, kinds[i]);
        rig_advance(rig, 10000);
        rig_step_wall_clock(DAY_MS);
        rig_advance(rig, 501);
        restart(rig, 0);
        if (kinds[i].dedupe_key.size) assert_int_equal(put(rig, kinds[i]), id);
        assert_int_equal(take(rig), OP_OK);
    }
}

static void a_step_before_a_crash_expires_no_message_behind_the_head(void **state)
{
    struct rig *rig = *state;
    put_plain(rig);
    put(rig, (struct draft_options){.ttl = HOUR_MS});
    rig_advance(rig, 10000);
    rig_step_wall_clock(DAY_MS);
    rig_advance(rig, 501);
    restart(rig, 0);
    assert_int_equal(take(rig), OP_OK);
    assert_int_equal(take(rig), OP_OK);
}

static void an_idle_store_writes_nothing(void **state)
{
    struct rig *rig = *state;
    put(rig, (struct draft_options){.delay = DAY_MS});
    rig_advance(rig, 10000);
    int64_t calls = rig->sim->calls;
    rig_advance(rig, 2 * HOUR_MS);
    assert_int_equal(rig->sim->calls, calls);
}

/* A copy that is not started. */
static struct rig *back_up(struct rig *rig)
{
    struct rig *backup = rig_create(0);
    struct error error;
    rig_run_until_idle(rig);
    assert_true(journal_backup(&rig->sim->disk, &backup->sim->disk, &(struct inspection){0}, &error));
    return backup;
}

/* Puts a plain copy of the backup in the place of the rig, and starts it as another process would. */
static void restore(void **state, const struct rig *backup, int64_t wall_time)
{
    static uint64_t seed = 100;
    rig_destroy(*state);
    struct rig *rig = *state = rig_create(seed++);
    sim_disk_copy(rig->sim, backup->sim);
    set_wall_clock(wall_time);
    assert_true(rig_start(rig));
}

static void each_restore_gives_ids_above_all_before(void **state)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        struct rig *backup = back_up(*state);
        for (int64_t restores = 0, last = 0; restores < 4; restores++) {
            assert_in_range(put_plain(*state), last + 1, EXACT_IN_JSON);
            for (int i = 0; i < 100; i++) last = put_plain(*state);
            restore(state, backup, rig_wall_clock() + 1);
        }
        rig_destroy(*state);
        assert_true(rig_start(*state = backup));
    }
}

static void restores_with_a_useless_clock_give_ids_far_apart(void **state)
{
    const int64_t clocks[] = {0, 0, 200 * YEAR_MS, 200 * YEAR_MS};
    int64_t first_ids[COUNT_OF(clocks) + 1];
    struct rig *backup = back_up(*state);
    assert_int_equal(first_ids[0] = put_plain(*state), 1);
    for (size_t i = 1; i < COUNT_OF(first_ids); i++) {
        restore(state, backup, clocks[i - 1]);
        assert_in_range(first_ids[i] = put_plain(*state), 1, EXACT_IN_JSON);
        for (size_t j = 0; j < i; j++)
            assert_true(MAX(first_ids[i], first_ids[j]) - MIN(first_ids[i], first_ids[j]) > 1000000);
    }
    rig_destroy(backup);
}

static void ids_rise_and_stay_exact_through_a_century_of_restarts(void **state)
{
    struct rig *rig = *state;
    int64_t last = 0;
    for (int month = 0; month < 1200; month++) {
        restart(rig, YEAR_MS / 12);
        int64_t id = put_plain(rig);
        assert_in_range(id, last + 1, EXACT_IN_JSON / 8 * 7 + 1200);
        assert_int_equal(take(rig), OP_OK);
        last = id;
    }
}

static void a_receipt_from_before_the_backup_works_after_a_restore(void **state)
{
    put_plain(*state);
    put_plain(*state);
    assert_int_equal(settle(*state, OP_RELEASE, lease(*state, MINUTE_MS).receipt), OP_OK);
    struct message redelivered = lease(*state, MINUTE_MS), delivered = lease(*state, MINUTE_MS);
    assert_int_equal(redelivered.first_delivered_at, rig_wall_clock());
    struct rig *backup = back_up(*state);
    restore(state, backup, rig_wall_clock() + 1000);
    assert_int_equal(settle(*state, OP_CONFIRM, redelivered.receipt), OP_OK);
    assert_int_equal(settle(*state, OP_CONFIRM, delivered.receipt), OP_OK);
    rig_destroy(backup);
}

static void a_receipt_from_after_the_backup_does_nothing_after_a_restore(void **state)
{
    put_plain(*state);
    for (uint32_t delivery = 1; delivery <= 3; delivery++) {
        struct rig *backup = back_up(*state);
        struct receipt earlier = lease(*state, MINUTE_MS).receipt, own;
        for (int restores = 0; restores < 2; restores++, earlier = own) {
            restore(state, backup, rig_wall_clock() + 1000);
            own = lease(*state, MINUTE_MS).receipt;
            assert_int_equal(own.delivery, delivery);
            assert_int_equal(settle(*state, OP_CONFIRM, earlier), OP_SUPERSEDED);
            restart(*state, 0);
            assert_int_equal(settle(*state, OP_CONFIRM, earlier), OP_SUPERSEDED);
            assert_int_equal(settle(*state, OP_RELEASE, own), OP_OK);
        }
        rig_destroy(backup);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_start_with_the_clock_behind_counts_no_downtime),
        TEST(times_are_shown_by_the_clock_that_is_behind),
        TEST(a_correction_of_that_clock_is_not_downtime),
        TEST(downtime_counts_again_by_a_clock_that_stays_behind),
        TEST(an_idle_store_records_a_step_of_the_clock),
        TEST(a_step_before_a_crash_expires_no_message_and_no_key),
        TEST(a_step_before_a_crash_expires_no_message_behind_the_head),
        TEST(an_idle_store_writes_nothing),
        TEST(each_restore_gives_ids_above_all_before),
        TEST(restores_with_a_useless_clock_give_ids_far_apart),
        TEST(ids_rise_and_stay_exact_through_a_century_of_restarts),
        TEST(a_receipt_from_before_the_backup_works_after_a_restore),
        TEST(a_receipt_from_after_the_backup_does_nothing_after_a_restore),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
