/* Schedules on the real store, with a simulated disk and clock. */
#include <stdio.h>

#include "base/calendar.h"
#include "base/timestamp.h"
#include "queue/attributes.h"
#include "queue/schedules.h"
#include "support/check.h"
#include "support/rig.h"

#define Q SLICE("q")
#define EVERY_SECOND ((struct schedule_spec){.every = SECOND_MS})
#define HOURLY ((struct schedule_spec){.cron = SLICE("@hourly")})

static int64_t time_of(struct slice text)
{
    int64_t time = 0;
    assert_true(parse_timestamp(text, &time));
    return time;
}

static struct rig *start_at(uint64_t seed, const char *time)
{
    struct rig *rig = rig_create(seed);
    rig_step_wall_clock(time_of(slice_of(time)) - rig_wall_clock());
    assert_true(rig_start(rig));
    return rig;
}

static int setup(void **state)
{
    *state = start_at(1, "2024-03-30T12:00:00Z");
    return 0;
}

static void restart_after(struct rig *rig, int64_t downtime)
{
    rig_crash(rig, true);
    rig_step_wall_clock(downtime);
    assert_true(rig_start(rig));
}

/* Lets the time pass, and then a moment more for what has fallen due. */
static void pass(struct rig *rig, int64_t ms)
{
    rig_advance(rig, ms);
    for (int i = 0; i < 3; i++) rig_advance(rig, 1);
    rig_run_until_idle(rig);
}

static enum op_status set_on(struct rig *rig, struct slice queue, const char *name, struct schedule_spec spec)
{
    struct buffer definition = {0};
    struct error error;
    schedule_spec_pack(&definition, &spec);
    struct op op = {
        .kind = OP_SET_SCHEDULE,
        .queue = queue,
        .schedule = {slice_of(name), buffer_slice(&definition), zone_load(spec.time_zone, &error)}};
    enum op_status status = rig_do(rig, op).status;
    buffer_free(&definition);
    return status;
}

static void set(struct rig *rig, const char *name, struct schedule_spec spec)
{
    assert_int_equal(set_on(rig, Q, name, spec), OP_OK);
}

static struct op on_schedule(struct rig *rig, enum op_kind kind, const char *name)
{
    return rig_do(rig, (struct op){.kind = kind, .queue = Q, .schedule.name = slice_of(name)});
}

static struct schedule_info info_of(struct rig *rig, const char *name)
{
    struct op op = on_schedule(rig, OP_GET_SCHEDULE, name);
    assert_int_equal(op.status, OP_OK);
    return *op.schedules;
}

static struct op on_queue(struct rig *rig, enum op_kind kind)
{
    return rig_do(rig, (struct op){.kind = kind, .queue = Q});
}

static void configure(struct rig *rig, const char *name, const char *value)
{
    struct setting_pair pair = {.name = slice_of(name), .value = slice_of(value)};
    assert_int_equal(
        rig_do(rig, (struct op){.kind = OP_CONFIGURE, .queue = Q, .count = 1, .pairs = &pair}).status, OP_OK);
}

static struct slice tick_of(const struct message *message)
{
    struct slice rest = message->attributes;
    for (struct attribute attribute; attributes_next(&rest, &attribute);)
        if (slice_equal(attribute.name, SLICE(SCHEDULED_FOR))) return attribute.value;
    return SLICE("none");
}

/* Takes all that the queue has, which must be the messages of these ticks. */
static void expect_ticks(struct rig *rig, const char *ticks)
{
    struct op take = rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q, .count = 100});
    struct buffer found = {0};
    for (size_t i = 0; i < take.found; i++)
        buffer_printf(&found, "%s%.*s", i ? " " : "", SLICE_ARGS(tick_of(&take.messages[i])));
    assert_slice_equal(buffer_slice(&found), ticks);
    buffer_free(&found);
}

static void pass_through(struct rig *rig, int64_t bytes)
{
    for (; bytes > 0; bytes -= 20000) {
        rig_put(rig, "filler", serial_body(1, 20000));
        rig_do(rig, (struct op){.kind = OP_TAKE, .queue = SLICE("filler")});
    }
}

static void a_tick_is_never_early_and_follows_its_zone_through_a_restart(void **state)
{
    struct rig *rig = *state;
    set(rig, "s", (struct schedule_spec){.cron = SLICE("30 2 * * *"), .time_zone = SLICE("Europe/Berlin")});
    restart_after(rig, 13 * HOUR_MS - SECOND_MS);
    int64_t gap_end = time_of(SLICE("2024-03-31T03:00:00+02:00"));
    assert_int_equal(info_of(rig, "s").next_at, gap_end);
    rig_advance(rig, gap_end - rig_wall_clock() - 1);
    expect_ticks(rig, "");
    pass(rig, 1);
    expect_ticks(rig, "2024-03-31T01:00:00Z");
    assert_int_equal(info_of(rig, "s").last_at, gap_end);
    assert_int_equal(info_of(rig, "s").next_at, time_of(SLICE("2024-04-01T02:30:00+02:00")));
}

static void one_message_stands_for_the_ticks_missed_while_down(void **state)
{
    struct rig *rig = *state;
    set(rig, "s", HOURLY);
    restart_after(rig, 400 * DAY_MS + 59 * MINUTE_MS);
    pass(rig, 0);
    restart_after(rig, 0);
    pass(rig, MINUTE_MS);
    expect_ticks(rig, "2025-05-04T12:00:00Z 2025-05-04T13:00:00Z");
}

static void a_period_keeps_its_phase_through_downtime_and_being_set_again(void **state)
{
    struct rig *rig = *state;
    struct schedule_spec spec = {.every = 90 * SECOND_MS};
    set(rig, "s", spec);
    restart_after(rig, 16 * MINUTE_MS);
    pass(rig, 0);
    set(rig, "s", spec);
    pass(rig, 30 * SECOND_MS);
    expect_ticks(rig, "2024-03-30T12:15:00Z 2024-03-30T12:16:30Z");
    spec.every = HOUR_MS;
    set(rig, "s", spec);
    assert_int_equal(info_of(rig, "s").next_at, rig_wall_clock() + HOUR_MS);
}

static void cron_follows_a_step_of_the_clock_and_repeats_no_tick(void **state)
{
    struct rig *rig = *state;
    set(rig, "s", HOURLY);
    rig_step_wall_clock(3 * HOUR_MS + MINUTE_MS);
    pass(rig, SECOND_MS);
    expect_ticks(rig, "2024-03-30T15:00:00Z");
    rig_step_wall_clock(-2 * MINUTE_MS);
    pass(rig, 2 * MINUTE_MS);
    rig_step_wall_clock(-2 * MINUTE_MS);
    restart_after(rig, 0);
    pass(rig, 60 * MINUTE_MS);
    expect_ticks(rig, "");
    pass(rig, MINUTE_MS);
    expect_ticks(rig, "2024-03-30T16:00:00Z");
}

static void a_period_takes_no_notice_of_a_step(void **state)
{
    struct rig *rig = *state;
    set(rig, "s", (struct schedule_spec){.every = MINUTE_MS});
    rig_step_wall_clock(DAY_MS);
    pass(rig, 59 * SECOND_MS);
    expect_ticks(rig, "");
    rig_step_wall_clock(-2 * DAY_MS);
    pass(rig, SECOND_MS);
    expect_ticks(rig, "2024-03-29T12:01:00Z");
}

/* The disk dies at each of its calls in turn, while ticks, checkpoints and new segments all go on. */
static void each_tick_puts_one_message_wherever_the_power_fails(void **state)
{
    (void)state;
    enum { TICKS = 6, SCHEDULES = 3 };
    bool interrupted = true;
    for (int64_t call = 1; interrupted; call++) {
        for (int power_cut = 0; power_cut < 2; power_cut++) {
            struct rig *rig = start_at((uint64_t)call, "2024-03-30T12:00:00Z");
            int64_t began = rig_wall_clock();
            for (uint32_t i = 0; i < SCHEDULES; i++)
                set(rig, (char[]){(char)('a' + i), 0},
                    (struct schedule_spec){.every = MINUTE_MS, .body = serial_body(i + 1, 3000)});
            rig->sim->die_at = rig->sim->calls + call;
            interrupted = false;
            for (int tick = 1; tick <= TICKS; tick++) {
                pass(rig, began + tick * MINUTE_MS - rig_wall_clock());
                pass_through(rig, 40000);
                if (rig->runtime && !sim_disk_is_dead(rig->sim)) continue;
                interrupted = true;
                rig_crash(rig, power_cut);
                assert_true(rig_start(rig));
                pass(rig, 100);
            }
            assert_true(interrupted || rig_totals(rig).checkpoints > 0);
            restart_after(rig, 0);
            struct op take = rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q, .count = 100});
            int64_t seen[SCHEDULES + 1] = {0};
            assert_int_equal(take.found, TICKS * SCHEDULES);
            for (const struct message *message = take.messages; message < take.messages + take.found;
                 message++)
                assert_int_equal((time_of(tick_of(message)) - began) / MINUTE_MS,
                                 ++seen[body_serial(message->body)]);
            rig_destroy(rig);
        }
    }
}

static void a_tick_is_skipped_while_the_last_message_is_in_the_queue(void **state)
{
    struct rig *rig = *state;
    set(rig, "s", (struct schedule_spec){.every = SECOND_MS, .skip_if_pending = true});
    pass(rig, SECOND_MS);
    pass_through(rig, 8 * RIG_SEGMENT);
    restart_after(rig, 0); /* Its page is now on disk only. */
    pass(rig, SECOND_MS);
    struct op lease =
        rig_do(rig, (struct op){.kind = OP_LEASE, .queue = Q, .count = 9, .fetch.lease_ms = HOUR_MS});
    assert_int_equal(lease.found, 1);
    struct op confirm = {.kind = OP_CONFIRM, .queue = Q, .lease.receipt = lease.messages->receipt};
    pass(rig, SECOND_MS);
    assert_int_equal(rig_do(rig, confirm).status, OP_OK);
    restart_after(rig, 0);
    pass(rig, 100);
    expect_ticks(rig, "");
    pass(rig, SECOND_MS);
    expect_ticks(rig, "2024-03-30T12:00:04Z");
}

static void a_flush_leaves_schedules_and_a_deletion_drops_them(void **state)
{
    struct rig *rig = *state;
    set(rig, "s", EVERY_SECOND);
    set(rig, "removed", EVERY_SECOND);
    assert_int_equal(on_schedule(rig, OP_DELETE_SCHEDULE, "removed").status, OP_OK);
    on_queue(rig, OP_FLUSH);
    restart_after(rig, 0);
    pass(rig, SECOND_MS);
    expect_ticks(rig, "2024-03-30T12:00:01Z");
    on_queue(rig, OP_DELETE);
    pass(rig, SECOND_MS);
    restart_after(rig, 0);
    pass(rig, SECOND_MS);
    assert_int_equal(on_queue(rig, OP_STATS).status, OP_NO_QUEUE);
}

static void a_queue_with_a_schedule_is_not_idle(void **state)
{
    struct rig *rig = *state;
    configure(rig, "max_queue_age", "1s");
    set(rig, "s", HOURLY);
    pass(rig, 5 * SECOND_MS);
    assert_int_equal(on_schedule(rig, OP_DELETE_SCHEDULE, "s").status, OP_OK);
    pass(rig, 5 * SECOND_MS);
    assert_int_equal(on_queue(rig, OP_STATS).status, OP_NO_QUEUE);
}

/* Of an hourly schedule that was set at noon. */
static void expect_held(struct rig *rig, enum op_status why)
{
    for (int i = 0; i < 2; i++) pass(rig, HOUR_MS);
    assert_int_equal(info_of(rig, "s").refusal, why);
    assert_int_equal(info_of(rig, "s").next_at, time_of(SLICE("2024-03-30T13:00:00Z")));
}

static void expect_caught_up(struct rig *rig)
{
    for (int i = 0; i < 5; i++) pass(rig, SECOND_MS);
    expect_ticks(rig, "2024-03-30T14:00:00Z");
    assert_int_equal(info_of(rig, "s").refusal, OP_OK);
}

static void a_tick_waits_for_a_full_queue(void **state)
{
    struct rig *rig = *state;
    configure(rig, "max_items", "1");
    rig_put(rig, "q", SLICE("in the way"));
    set(rig, "s", HOURLY);
    expect_held(rig, OP_FULL);
    expect_ticks(rig, "none");
    expect_caught_up(rig);
}

static void a_tick_waits_for_the_end_of_read_only_mode(void **state)
{
    struct rig *rig = *state;
    set(rig, "s", HOURLY);
    rig_do(rig, (struct op){.kind = OP_MODE, .mode = MODE_READ_ONLY});
    expect_held(rig, OP_BARRED);
    set(rig, "s", (struct schedule_spec){.cron = HOURLY.cron, .time_zone = SLICE("UTC")});
    rig_do(rig, (struct op){.kind = OP_MODE, .mode = MODE_UP});
    expect_caught_up(rig);
}

static void a_tick_waits_for_room_on_a_full_disk(void **state)
{
    struct rig *rig = *state;
    set(rig, "s", HOURLY);
    set(rig, "removed", HOURLY);
    rig->sim->capacity = 12 * RIG_SEGMENT;
    while (rig_put(rig, "filler", serial_body(1, 2000)) == OP_OK) continue;
    while (rig_put(rig, "filler", SLICE("")) == OP_OK) continue;
    expect_held(rig, OP_DISK_FULL);
    assert_int_equal(set_on(rig, Q, "new", HOURLY), OP_DISK_FULL);
    assert_int_equal(on_schedule(rig, OP_DELETE_SCHEDULE, "removed").status, OP_OK);
    rig_do(rig, (struct op){.kind = OP_DELETE, .queue = SLICE("filler")});
    expect_caught_up(rig);
}

/* Returns how many were accepted before the limit. */
static int fill_with(struct rig *rig, int most, struct schedule_spec spec)
{
    int count = 0;
    for (char name[16]; count < most; count++) {
        snprintf(name, sizeof name, "%d", count);
        enum op_status status = set_on(rig, slice_prefix(slice_of(name), 2), name, spec);
        if (status == OP_LIMIT) break;
        assert_int_equal(status, OP_OK);
    }
    return count;
}

static int64_t steps_in_a_minute(struct rig *rig)
{
    int64_t steps = 0;
    for (int i = 0; i < 600; i++)
        for (saker_sim_advance(rig->runtime, 100); saker_sim_step(rig->runtime);) steps++;
    return steps;
}

static void many_schedules_cost_nothing_between_ticks_and_all_fire(void **state)
{
    struct rig *rig = *state;
    enum { MANY = 10000 };
    assert_int_equal(fill_with(rig, MANY, HOURLY), MANY);
    restart_after(rig, 0);
    pass(rig, MINUTE_MS);
    int64_t calls = rig->sim->calls;
    assert_in_range(steps_in_a_minute(rig), 0, 2 * 60); /* The store's looks at the wall clock. */
    assert_int_equal(rig->sim->calls, calls);
    pass(rig, 58 * MINUTE_MS);
    for (int i = 0; i < 1000; i++) rig_advance(rig, 1);
    restart_after(rig, 0);
    pass(rig, SECOND_MS);
    assert_int_equal(rig_totals(rig).ready, MANY);
}

static void their_number_is_limited(void **state)
{
    struct rig *rig = *state;
    rig->options.segment_size = 16 * MIB;
    restart_after(rig, 0);
    assert_int_equal(fill_with(rig, INT32_MAX, HOURLY), SCHEDULES_MAX);
    assert_int_equal(set_on(rig, SLICE("7"), "7", EVERY_SECOND), OP_OK);
    assert_int_equal(set_on(rig, Q, "s", HOURLY), OP_LIMIT);
    assert_int_equal(on_queue(rig, OP_STATS).status, OP_NO_QUEUE);
    rig_do(rig, (struct op){.kind = OP_DELETE, .queue = SLICE("7")});
    set(rig, "s", HOURLY);
}

static void their_size_is_limited(void **state)
{
    struct rig *rig = *state;
    rig->options.segment_size = 16 * MIB;
    restart_after(rig, 0);
    struct schedule_spec spec = {.every = DAY_MS, .body = serial_body(1, SCHEDULE_SIZE_MAX)};
    assert_int_equal(set_on(rig, Q, "s", spec), OP_TOO_LARGE);
    spec.body.size -= 100;
    assert_int_equal(fill_with(rig, INT32_MAX, spec), SCHEDULES_SIZE_MAX / SCHEDULE_SIZE_MAX);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_tick_is_never_early_and_follows_its_zone_through_a_restart),
        TEST(one_message_stands_for_the_ticks_missed_while_down),
        TEST(a_period_keeps_its_phase_through_downtime_and_being_set_again),
        TEST(cron_follows_a_step_of_the_clock_and_repeats_no_tick),
        TEST(a_period_takes_no_notice_of_a_step),
        cmocka_unit_test(each_tick_puts_one_message_wherever_the_power_fails),
        TEST(a_tick_is_skipped_while_the_last_message_is_in_the_queue),
        TEST(a_flush_leaves_schedules_and_a_deletion_drops_them),
        TEST(a_queue_with_a_schedule_is_not_idle),
        TEST(a_tick_waits_for_a_full_queue),
        TEST(a_tick_waits_for_the_end_of_read_only_mode),
        TEST(a_tick_waits_for_room_on_a_full_disk),
        TEST(many_schedules_cost_nothing_between_ticks_and_all_fire),
        TEST(their_number_is_limited),
        TEST(their_size_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
