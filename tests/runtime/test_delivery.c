/* Sending, mailboxes, turns, become, stash, dead letters and the event stream. */
#include "harness.h"

#include <stdio.h>
#include <string.h>

static saker_ref a, b;

static saker_ref scripted(const char *name, saker_receive_fn receive, saker_spawn_options options)
{
    static saker_behavior behavior = {.state_size = sizeof(struct probe)};
    behavior.receive = receive;
    return spawn_probe(&behavior, (struct probe){.name = name}, options);
}

static saker_status send_then_note(saker_actor *self)
{
    say(b, 1);
    say(saker_self(self), 2);
    note("sent");
    return SAKER_OK;
}

static void a_send_never_runs_the_receiver_inline(void)
{
    b = probe("b");
    within(probe("a"), send_then_note);
    const char *story = run_and_take_notes();
    assert_before(story, "sent", "b:1");
    assert_before(story, "sent", "a:2");
}

enum { FLOOD = 1000 };
static int64_t last_from[2];

static saker_status check_order(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    assert_int_equal(saker_number(msg), ++last_from[msg->sender.id == a.id]);
    return SAKER_OK;
}

static saker_status flood(saker_actor *self)
{
    for (int i = 1; i <= FLOOD; i++) {
        say(b, i);
        if (i % 300 == 0) saker_tell(rt, saker_self(self), RETURN, SAKER_OK);
    }
    return SAKER_OK;
}

static void each_senders_messages_arrive_once_and_in_order(void)
{
    last_from[0] = last_from[1] = 0;
    b = scripted("b", check_order, (saker_spawn_options){.throughput = 7});
    within(a = probe("a"), flood);
    within(probe("c"), flood);
    saker_sim_run(rt);
    assert_int_equal(last_from[0], FLOOD);
    assert_int_equal(last_from[1], FLOOD);
}

static saker_status forward_to_b(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    return saker_forward(rt, b, msg);
}

static saker_status ask_a_for_echo(saker_actor *self)
{
    (void)self;
    return saker_send(rt, a, tracked(ECHO, 5));
}

static void a_forward_keeps_the_sender(void)
{
    a = scripted("a", forward_to_b, (saker_spawn_options){0});
    b = probe("b");
    within(probe("c"), ask_a_for_echo);
    EXPECT("c:5");
}

static saker_msg *kept;

static saker_status keep(saker_actor *self, void *state, saker_msg *msg)
{
    (void)state;
    saker_keep(self);
    kept = msg;
    return SAKER_OK;
}

static void a_kept_message_is_not_released(void)
{
    say(scripted("a", keep, (saker_spawn_options){0}), 3);
    saker_sim_run(rt);
    assert_int_equal(tracked_alive, 1);
    OK(saker_send(rt, probe("b"), kept));
    EXPECT("b:3");
}

static void a_full_mailbox_refuses_the_new_message(void)
{
    a = scripted("a", probe_receive, (saker_spawn_options){.mailbox_limit = 2});
    say(a, 1);
    say(a, 2);
    assert_int_equal(saker_send(rt, a, tracked(SAY, 3)), SAKER_EFULL);
    assert_int_equal(tracked_alive, 2);
    saker_msg *mine = tracked(SAY, 4);
    assert_int_equal(saker_try_send(rt, a, mine), SAKER_EFULL);
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_FULL), 1);
    EXPECT("a:1 a:2");
    OK(saker_try_send(rt, a, mine));
    EXPECT("a:4");
}

static void a_priority_mailbox_is_stable(void)
{
    static const int8_t priorities[] = {5, -128, 0, 5, 127, -128, 0};
    a = scripted("a", probe_receive, (saker_spawn_options){.priority_mailbox = true});
    for (int i = 0; i < 7; i++) {
        saker_msg *msg = tracked(SAY, i);
        msg->priority = priorities[i];
        OK(saker_send(rt, a, msg));
    }
    EXPECT("a:1 a:5 a:2 a:6 a:0 a:3 a:4");
}

static int longest_turn(void)
{
    int longest = 0;
    for (int i = 0; i < 100; i++) say(a, i);
    for (int before = tracked_alive; saker_sim_step(rt); before = tracked_alive) {
        if (before - tracked_alive > longest) longest = before - tracked_alive;
    }
    return longest;
}

static saker_status take_a_millisecond(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    (void)msg;
    saker_sim_spend(rt, 1000000);
    return SAKER_OK;
}

static void a_turn_ends_at_its_throughput_or_its_time_limit(void)
{
    a = scripted("a", take_a_millisecond, (saker_spawn_options){.throughput = 4});
    assert_int_equal(longest_turn(), 4);
    a = scripted("b", take_a_millisecond, (saker_spawn_options){.turn_limit_us = 2500});
    assert_int_equal(longest_turn(), 3);
}

static void a_slow_turn_is_reported(void)
{
    recreate_runtime((saker_runtime_options){.slow_turn_ms = 1});
    a = scripted("slow", take_a_millisecond, (saker_spawn_options){.throughput = 2});
    longest_turn();
    assert_string_equal(last_log_line, "/user/slow held a worker for 2 ms");
}

static saker_status shouting(saker_actor *self, void *state, saker_msg *msg)
{
    if (msg->type != SAY) return probe_receive(self, state, msg);
    note("SHOUT");
    return SAKER_OK;
}

static saker_status stashing(saker_actor *self, void *state, saker_msg *msg)
{
    if (msg->type != SAY) return probe_receive(self, state, msg);
    saker_status status = saker_stash(self);
    if (status == SAKER_EFULL) note("full");
    if (status == SAKER_OK) assert_int_equal(saker_stash(self), SAKER_EINVAL);
    return SAKER_OK;
}

static saker_status push_shouting(saker_actor *self)
{
    return saker_become_push(self, shouting);
}

static saker_status become_stashing(saker_actor *self)
{
    saker_become(self, stashing);
    return SAKER_OK;
}

static saker_status unbecome(saker_actor *self)
{
    saker_unbecome(self);
    saker_unstash_all(self);
    return SAKER_OK;
}

static void become_replaces_or_stacks(void)
{
    a = probe("a");
    within(a, push_shouting);
    within(a, push_shouting);
    within(a, become_stashing);
    say(a, 1);
    EXPECT("");
    within(a, unbecome);
    EXPECT("SHOUT");
    within(a, unbecome);
    within(a, unbecome);
    say(a, 2);
    EXPECT("a:2");
}

static void the_stash_returns_to_the_front_in_order(void)
{
    a = scripted("a", probe_receive, (saker_spawn_options){.stash_limit = 2});
    within(a, become_stashing);
    for (int i = 1; i <= 3; i++) say(a, i);
    within(a, unbecome);
    say(a, 4);
    EXPECT("full a:1 a:2 a:4");
}

static void a_restart_unstashes_and_a_stop_makes_dead_letters(void)
{
    a = probe("a");
    within(a, become_stashing);
    say(a, 1);
    make_return(a, SAKER_EFAILED);
    say(a, 2);
    EXPECT("a:1 a:2");
    within(a, become_stashing);
    say(a, 3);
    make_return(a, SAKER_STOP);
    EXPECT("");
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_STOPPED), 1);
}

static saker_status note_fate(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    const saker_undelivered *fate = (const saker_undelivered *)msg;
    note("%s(%d,%d,%s)", msg->type == SAKER_MSG_UNHANDLED ? "unhandled" : "dead", fate->type, fate->reason,
         fate->to.id == a.id ? "a" : "-");
    return SAKER_UNHANDLED; /* Which must not be published in its turn. */
}

static void undelivered_messages_are_published_and_counted(void)
{
    b = scripted("b", note_fate, (saker_spawn_options){0});
    OK(saker_subscribe(rt, b, SAKER_MSG_DEAD_LETTER));
    OK(saker_subscribe(rt, b, SAKER_MSG_UNHANDLED));
    a = probe("a");
    OK(saker_tell(rt, a, 77, 0));
    EXPECT("unhandled(77,4,a)");
    OK(saker_tell(rt, a, ECHO, 0));
    EXPECT("dead(0,1,-)");
    saker_stop(rt, a);
    saker_sim_run(rt);
    assert_int_equal(saker_tell(rt, a, 9, 0), SAKER_EGONE);
    EXPECT("dead(9,0,a)");
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_UNHANDLED), 1);
}

static void only_ten_dead_letters_are_logged_in_five_minutes(void)
{
    for (int i = 0; i < 50; i++) saker_tell(rt, NOBODY, SAY, i);
    saker_sim_advance(rt, 5 * 60 * 1000 - 1);
    saker_tell(rt, NOBODY, SAY, 0);
    assert_int_equal(log_lines, 10);
    saker_sim_advance(rt, 1);
    saker_tell(rt, NOBODY, SAY, 0);
    assert_int_equal(log_lines, 11);
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_NOBODY), 52);
}

static void events_reach_live_subscribers_once(void)
{
    saker_value event = {.msg.type = SAY, .number = 8};
    OK(saker_subscribe(rt, a = probe("a"), SAY));
    OK(saker_subscribe(rt, a, SAY));
    OK(saker_subscribe(rt, probe("c"), COUNT));
    OK(saker_subscribe(rt, b = probe("b"), SAY));
    saker_stop(rt, b);
    saker_sim_run(rt);
    OK(saker_publish(rt, &event.msg, sizeof event));
    EXPECT("a:8");
    saker_unsubscribe(rt, a, SAY);
    OK(saker_publish(rt, &event.msg, sizeof event));
    EXPECT("");
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_STOPPED), 0);
}

static saker_status flush_when_idle(saker_actor *self)
{
    saker_send_when_idle(self, tracked(SAY, 0));
    for (int i = 1; i <= 3; i++) say(b, i);
    return SAKER_OK;
}

static saker_status keep_busy(saker_actor *self)
{
    if (tracked_alive > 0) within(saker_self(self), keep_busy);
    return SAKER_OK;
}

static void idle_mail_comes_last_but_does_come(void)
{
    b = probe("b");
    within(a = probe("a"), flush_when_idle);
    EXPECT("b:1 b:2 b:3 a:0");
    say(b, 9);
    within(a, flush_when_idle);
    within(a, keep_busy);
    assert_non_null(strstr(run_and_take_notes(), "a:0"));
}

static void the_seed_alone_decides_the_schedule(void)
{
    char stories[3][200];
    for (int run = 0; run < 3; run++) {
        recreate_runtime((saker_runtime_options){.seed = run == 2 ? 8 : 7});
        a = probe("a");
        b = probe("b");
        saker_ref c = probe("c");
        for (int i = 0; i < 15; i++) say(i % 3 == 0 ? a : i % 3 == 1 ? b : c, i);
        snprintf(stories[run], sizeof stories[run], "%s", run_and_take_notes());
    }
    assert_string_equal(stories[0], stories[1]);
    assert_string_not_equal(stories[0], stories[2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(a_send_never_runs_the_receiver_inline),
        SEEDED(each_senders_messages_arrive_once_and_in_order),
        SEEDED(a_forward_keeps_the_sender),
        SEEDED(a_kept_message_is_not_released),
        SEEDED(a_full_mailbox_refuses_the_new_message),
        SEEDED(a_priority_mailbox_is_stable),
        SEEDED(a_turn_ends_at_its_throughput_or_its_time_limit),
        SEEDED(a_slow_turn_is_reported),
        SEEDED(become_replaces_or_stacks),
        SEEDED(the_stash_returns_to_the_front_in_order),
        SEEDED(a_restart_unstashes_and_a_stop_makes_dead_letters),
        SEEDED(undelivered_messages_are_published_and_counted),
        SEEDED(only_ten_dead_letters_are_logged_in_five_minutes),
        SEEDED(events_reach_live_subscribers_once),
        SEEDED(idle_mail_comes_last_but_does_come),
        SEEDED(the_seed_alone_decides_the_schedule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
