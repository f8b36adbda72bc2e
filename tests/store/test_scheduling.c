/* What the reference model leaves out of priorities, turns, caps and rates: waiters, limits and settings that
 * change. */
#include "queue/priorities.h"
#include "store/requests.h"
#include "support/check.h"

static struct op take(struct rig *rig, uint32_t count)
{
    return rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q, .count = count});
}

static void a_priority_stays_through_fanout_retries_dead_letters_and_redrives(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "subscribe_to", "topic");
    set(rig, "q", "max_deliveries", "2");
    set(rig, "q", "dead_letter_queue", "dead");
    put(rig, "q", "usual", PLAIN);
    put(rig, "topic", "urgent", (struct draft_options){.priority = PRIORITY_MAX});
    for (int try = 0; try < 2; try++)
        assert_int_equal(settle(rig, OP_RELEASE, expect(rig, OP_LEASE, "q", "urgent").receipt), OP_OK);
    restart(rig);
    assert_int_equal(expect(rig, OP_PEEK, "dead", "urgent").priority, PRIORITY_MAX);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_REDRIVE, .queue = SLICE("dead")}).number, 1);
    expect(rig, OP_PEEK, "q", "urgent");
    expect(rig, OP_TAKE, "q", "urgent");
}

static void an_urgent_message_overtakes_a_cold_backlog_without_reading_it(void **state)
{
    struct rig *rig = *state;
    put_many(rig, 20000, &(struct draft_options){.priority = -1});
    put(rig, "q", "urgent", (struct draft_options){.priority = 1, .delay = 5000});
    put_many(rig, 20000, NULL);
    restart_from_a_checkpoint(rig);
    rig_run_until_idle(rig);
    int64_t reads = rig_totals(rig).cold_reads;
    rig_advance(rig, 5001);
    assert_int_equal(expect(rig, OP_TAKE, "q", "urgent").priority, 1);
    assert_int_equal(expect(rig, OP_TAKE, "q", "many").priority, 0);
    assert_in_range(rig_totals(rig).cold_reads - reads, 1, 4);
}

static enum op_status put_priorities(struct rig *rig, int64_t first, uint32_t count)
{
    static struct draft_options options[PRIORITIES_IN_USE_MAX];
    static struct draft drafts[PRIORITIES_IN_USE_MAX];
    for (uint32_t i = 0; i < count; i++) {
        options[i] = (struct draft_options){.priority = first + i};
        drafts[i] = (struct draft){.options = &options[i]};
    }
    return rig_do(rig, (struct op){.kind = OP_PUT, .queue = Q, .count = count, .put.drafts = drafts}).status;
}

static void the_priorities_in_use_are_limited(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(put_priorities(rig, 1, PRIORITIES_IN_USE_MAX), OP_OK);
    assert_int_equal(put_priorities(rig, -1, 1), OP_LIMIT);
    assert_int_equal(put_priorities(rig, 0, 100), OP_OK);
    assert_int_equal(take(rig, 2).messages[1].priority, PRIORITIES_IN_USE_MAX - 1);
    assert_int_equal(put_priorities(rig, -3, 3), OP_LIMIT);
    assert_int_equal(put_priorities(rig, -2, 2), OP_OK);
    assert_int_equal(put_priorities(rig, PRIORITY_MAX + 1, 1), OP_INVALID);
    rig_do(rig, (struct op){.kind = OP_FLUSH, .queue = Q});
    assert_int_equal(put_priorities(rig, -PRIORITY_MAX, PRIORITIES_IN_USE_MAX), OP_OK);
}

static void a_set_time_is_by_the_wall_clock(void **state)
{
    struct rig *rig = *state;
    rig_step_wall_clock(HOUR_MS);
    rig_advance(rig, 2000);
    set(rig, "q", "delay", "1h");
    put(rig, "q", "later", (struct draft_options){.delay = OP_FROM_SETTINGS, .at = rig_wall_clock() + 5000});
    put(rig, "q", "past", (struct draft_options){.delay = OP_FROM_SETTINGS, .at = 1});
    expect(rig, OP_TAKE, "q", "past");
    rig_advance(rig, 5000);
    expect(rig, OP_TAKE, "q", NULL);
    rig_advance(rig, 1);
    expect(rig, OP_TAKE, "q", "later");
}

static void turns_apply_to_a_backlog_that_is_there_already(void **state)
{
    struct rig *rig = *state;
    put_many(rig, 20000, &(struct draft_options){.group = SLICE("big")});
    put(rig, "q", "small", (struct draft_options){.group = SLICE("small")});
    put(rig, "q", "no group", PLAIN);
    set(rig, "q", "fair", "true");
    const char *const order[] = {"many", "small", "no group", "many", "many"};
    for (size_t i = 0; i < COUNT_OF(order); i++) expect(rig, OP_TAKE, "q", order[i]);
}

static void a_stream_of_new_groups_does_not_starve_an_old_one(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "fair", "true");
    put_many(rig, 500, &(struct draft_options){.group = SLICE("old")});
    int of_old = 0;
    for (uint32_t i = 0; i < 100; i++) {
        put(rig, "q", "new", (struct draft_options){.group = serial_body(i, 4)});
        of_old += slice_equal(take(rig, 1).messages[0].body, SLICE("many"));
    }
    assert_in_range(of_old, 10, 51);
}

static void a_large_pop_from_a_fair_queue_ends(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "fair", "true");
    put_many(rig, 40000, NULL);
    restart(rig);
    struct op pop = {.kind = OP_TAKE, .flags = OP_ALL_OR_NONE, .queue = Q, .count = 40000};
    rig_send(rig, 1, &pop, 1);
    for (int steps = 0; steps < 10000 && rig->clients[1].out; steps++) saker_sim_step(rig->runtime);
    assert_int_equal(pop.found, 40000);
}

static void a_waiter_wakes_however_a_cap_lifts(void **state)
{
    struct rig *rig = *state;
    const char *const caps[] = {"max_leased", "group_concurrency"};
    enum { CONFIRMED, RELEASED, REMOVED, LAPSED, RAISED, WAYS };
    for (size_t trial = 0; trial < COUNT_OF(caps) * WAYS; trial++) {
        const char *cap = caps[trial / WAYS];
        struct op waiter;
        rig_do(rig, (struct op){.kind = OP_DELETE, .queue = Q});
        set(rig, "q", "group_concurrency", "0");
        set(rig, "q", cap, "2");
        set(rig, "q", "retry_backoff", "1h");
        put_many(rig, 500, &(struct draft_options){.group = SLICE("g")});
        struct receipt held = expect(rig, OP_LEASE, "q", "many").receipt;
        expect(rig, OP_OPEN, "q", "many");
        begin_waiting(rig, 1, &waiter, OP_TAKE);
        switch (trial % WAYS) {
        case CONFIRMED: settle(rig, OP_CONFIRM, held); break;
        case RELEASED: settle(rig, OP_RELEASE, held); break;
        case REMOVED: rig_do(rig, (struct op){.kind = OP_REMOVE, .queue = Q, .id = held.id}); break;
        case LAPSED: rig_advance(rig, 1001); break;
        default: set(rig, "q", cap, "3");
        }
        assert_served(rig, 1, &waiter, "many");
    }
}

static void a_waiter_wakes_the_moment_a_rate_allows(void **state)
{
    struct rig *rig = *state;
    const char *const rates[] = {"rate", "group_rate"};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        struct op waiter;
        rig_do(rig, (struct op){.kind = OP_DELETE, .queue = Q});
        set(rig, "q", rates[i], "5/s");
        put_many(rig, 500, &(struct draft_options){.group = SLICE("g")});
        assert_int_equal(take(rig, 10).found, 1);
        begin_waiting(rig, 1, &waiter, OP_TAKE);
        rig_advance(rig, 199);
        assert_true(rig->clients[1].out);
        rig_advance(rig, 1);
        assert_served(rig, 1, &waiter, "many");
    }
}

static void a_high_rate_is_met_and_not_passed(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "rate", "20000/s");
    put_many(rig, 21000, NULL);
    int64_t taken = 0;
    for (int ms = 0; ms < 1000; ms += 5) {
        taken += take(rig, 1000).found;
        rig_advance(rig, 5);
    }
    assert_int_equal(taken + take(rig, 1000).found, 20000 + 200);
}

static void a_faster_rate_takes_effect_at_once(void **state)
{
    struct rig *rig = *state;
    set(rig, "q", "rate", "1/h");
    put_many(rig, 500, NULL);
    expect(rig, OP_TAKE, "q", "many");
    restart_from_a_checkpoint(rig);
    rig_advance(rig, 59 * MINUTE_MS);
    expect(rig, OP_TAKE, "q", NULL);
    set(rig, "q", "rate", " 1 / S");
    rig_advance(rig, 1000);
    expect(rig, OP_TAKE, "q", "many");
    const char *const bad[] = {"5",     "5/d", "-1/s",      "0/s",
                               "1.5/s", "/s",  "1000001/s", "9223372036854775807/s"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(configure(rig, "q", "rate", bad[i]), OP_INVALID);
}

static void a_list_that_empties_keeps_to_its_rate(void **state)
{
    struct rig *rig = *state;
    struct rulebook *book = rulebook_create();
    struct error error;
    assert_true(settings_set(&book->defaults, setting_find(SLICE("rate"), &error), SLICE("1/s"), &error));
    assert_true(store_set_rulebook(rig->store, book));
    struct op push = {.kind = OP_PUT,
                      .flags = OP_TRANSIENT,
                      .queue = Q,
                      .count = 1,
                      .put.drafts = &(struct draft){.body = SLICE("a")}};
    rig_do(rig, push);
    expect(rig, OP_TAKE, "q", "a");
    rig_do(rig, push);
    expect(rig, OP_TAKE, "q", NULL);
    rig_advance(rig, 1000);
    expect(rig, OP_TAKE, "q", "a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_priority_stays_through_fanout_retries_dead_letters_and_redrives),
        TEST(an_urgent_message_overtakes_a_cold_backlog_without_reading_it),
        TEST(the_priorities_in_use_are_limited),
        TEST(a_set_time_is_by_the_wall_clock),
        TEST(turns_apply_to_a_backlog_that_is_there_already),
        TEST(a_stream_of_new_groups_does_not_starve_an_old_one),
        TEST(a_large_pop_from_a_fair_queue_ends),
        TEST(a_waiter_wakes_however_a_cap_lifts),
        TEST(a_waiter_wakes_the_moment_a_rate_allows),
        TEST(a_high_rate_is_met_and_not_passed),
        TEST(a_faster_rate_takes_effect_at_once),
        TEST(a_list_that_empties_keeps_to_its_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
