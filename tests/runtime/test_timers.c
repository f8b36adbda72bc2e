/* Keyed timers, the receive timeout and the trace context. */
#include "harness.h"

static saker_ref a;

static void pass(uint64_t ms)
{
    saker_sim_advance(rt, ms);
}

static saker_status once_in_10(saker_actor *self)
{
    return saker_timer_start(self, 1, 10, SAKER_TIMER_ONCE);
}

static saker_status once_in_100(saker_actor *self)
{
    return saker_timer_start(self, 1, 100, SAKER_TIMER_ONCE);
}

static saker_status cancel(saker_actor *self)
{
    note(saker_timer_active(self, 1) ? "active" : "inactive");
    saker_timer_cancel(self, 1);
    return SAKER_OK;
}

static void a_timer_is_never_early_even_between_steps(void)
{
    saker_sim_spend(rt, 1);
    within(a = probe("a"), once_in_10);
    pass(10);
    EXPECT("");
    pass(1);
    EXPECT("a:timer1");
    within(a, cancel);
    pass(1000);
    EXPECT("inactive");
}

static void starting_a_key_replaces_its_timer(void)
{
    within(a = probe("a"), once_in_10);
    within(a, once_in_100);
    pass(99);
    EXPECT("");
    within(a, once_in_100);
    within(a, once_in_10);
    pass(10);
    EXPECT("a:timer1");
    pass(1000);
    EXPECT("");
}

/* Queues the call, and then the expiry of a 10 ms timer behind it. */
static void overtake_expiry(saker_status (*call)(saker_actor *self))
{
    within(a, once_in_10);
    saker_sim_run(rt);
    within(a, call);
    saker_sim_spend(rt, 10000000);
}

static saker_status fail_now(saker_actor *self)
{
    (void)self;
    return SAKER_EFAILED;
}

static void a_queued_expiry_is_dropped_by_cancel_replace_and_restart(void)
{
    a = probe("a");
    overtake_expiry(cancel);
    EXPECT("active");
    overtake_expiry(fail_now);
    EXPECT("");
    overtake_expiry(once_in_100);
    EXPECT("");
    pass(100);
    EXPECT("a:timer1");
}

static saker_status repeat_both_ways(saker_actor *self)
{
    assert_int_equal(saker_timer_start(self, 1, 0, SAKER_TIMER_FIXED_RATE), SAKER_EINVAL);
    OK(saker_timer_start(self, 1, 10, SAKER_TIMER_FIXED_DELAY));
    return saker_timer_start(self, 2, 11, SAKER_TIMER_FIXED_RATE);
}

static void after_a_stall_only_a_fixed_rate_catches_up(void)
{
    within(probe("a"), repeat_both_ways);
    saker_sim_run(rt);
    saker_sim_spend(rt, 35000000);
    EXPECT("a:timer1 a:timer2 a:timer2 a:timer2");
    pass(9);
    EXPECT("a:timer2");
    pass(1);
    EXPECT("a:timer1");
}

static saker_status send_later(saker_actor *self)
{
    OK(saker_timer_send(self, 1, 5, tracked(SAY, 1)));
    OK(saker_timer_send(self, 1, 5, tracked(SAY, 2)));
    return saker_timer_send(self, 2, UINT64_MAX, tracked(SAY, 3));
}

static void a_timers_message_is_delivered_or_released(void)
{
    within(probe("a"), send_later);
    pass(1000000000);
    EXPECT("a:2");
    assert_int_equal(tracked_alive, 1);
}

enum { MANY = 500 };
static uint64_t due_ms[MANY];
static int fired;

static saker_status fire_on_time(saker_actor *self, void *state, saker_msg *msg)
{
    (void)state;
    uint64_t key = ((saker_timer_event *)msg)->key;
    assert_int_equal(saker_now_ms(rt), due_ms[key]);
    if (++fired > MANY) return SAKER_OK;
    due_ms[key] += due_ms[key] % 5000;
    return saker_timer_start(self, key, due_ms[key] - saker_now_ms(rt), SAKER_TIMER_ONCE);
}

static saker_status start_many(saker_actor *self)
{
    static uint64_t random = 1;
    saker_become(self, fire_on_time);
    for (uint64_t key = 0; key < MANY; key++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        due_ms[key] = random >> (28 + key % 36);
        OK(saker_timer_start(self, key, due_ms[key], SAKER_TIMER_ONCE));
    }
    return SAKER_OK;
}

static void timers_from_a_millisecond_to_years_each_fire_on_time(void)
{
    fired = 0;
    within(probe("a"), start_many);
    pass(UINT64_C(1) << 37);
    assert_int_equal(fired, 2 * MANY);
}

static saker_status time_out_in_10(saker_actor *self)
{
    return saker_receive_timeout(self, 10);
}

static saker_status never_time_out(saker_actor *self)
{
    return saker_receive_timeout(self, 0);
}

static saker_status do_not_count(saker_actor *self)
{
    saker_receive_timeout_ignore(self);
    return SAKER_OK;
}

static void the_receive_timeout_repeats_and_is_never_stale(void)
{
    within(a = probe("a"), time_out_in_10);
    pass(20);
    EXPECT("a:timeout a:timeout");
    say(a, 1);
    saker_sim_spend(rt, 10000000);
    pass(9);
    EXPECT("a:1");
    within(a, do_not_count);
    pass(1);
    EXPECT("a:timeout");
    within(a, fail_now);
    pass(10);
    EXPECT("a:timeout");
    within(a, never_time_out);
    pass(100);
    EXPECT("");
}

static saker_status traced_task(saker_task *task)
{
    (void)task;
    note("task@%d", (int)saker_trace());
    return saker_tell(rt, a, ECHO, 0);
}

static saker_status relay_trace(saker_actor *self, void *state, saker_msg *msg)
{
    static saker_task task = {.run = traced_task};
    (void)state;
    note("%s@%d", msg->type == SAKER_MSG_TIMER ? "timer" : "msg", (int)saker_trace());
    if (msg->type == SAKER_MSG_TIMER) return saker_stage_submit(saker_stage_find(rt, "s"), &task);
    return msg->type == SAY ? once_in_10(self) : SAKER_OK;
}

static void the_trace_follows_messages_timers_and_tasks(void)
{
    static const saker_behavior relay = {.receive = relay_trace};
    saker_stage *stage;
    OK(saker_stage_create(rt, &(saker_stage_options){.name = "s"}, &stage));
    OK(saker_spawn(rt, &relay, NULL, &a));
    saker_trace_set(42);
    say(a, 0);
    saker_trace_set(0);
    OK(saker_tell(rt, a, COUNT, 0));
    pass(10);
    EXPECT("msg@42 msg@0 timer@42 task@42 msg@42");
    assert_int_equal(saker_trace(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(a_timer_is_never_early_even_between_steps),
        SEEDED(starting_a_key_replaces_its_timer),
        SEEDED(a_queued_expiry_is_dropped_by_cancel_replace_and_restart),
        SEEDED(after_a_stall_only_a_fixed_rate_catches_up),
        SEEDED(a_timers_message_is_delivered_or_released),
        SEEDED(timers_from_a_millisecond_to_years_each_fire_on_time),
        SEEDED(the_receive_timeout_repeats_and_is_never_stale),
        SEEDED(the_trace_follows_messages_timers_and_tasks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
