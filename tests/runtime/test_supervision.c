/* Directives, their reach, limits and back-off. */
#include "harness.h"

#include <string.h>

static saker_ref parent, a, b;

static void family(saker_supervision supervision)
{
    parent = supervisor("p", NOBODY, supervision);
    a = loud_probe("a", parent);
    b = loud_probe("b", parent);
    run_and_take_notes();
}

static void count_fail_count(saker_ref child)
{
    OK(saker_tell(rt, child, COUNT, 0));
    make_return(child, SAKER_EFAILED);
    OK(saker_tell(rt, child, COUNT, 0));
}

static saker_status watch_a(saker_actor *self)
{
    return saker_watch(self, a);
}

static void a_restart_keeps_the_mail_and_resets_the_state_unseen_by_watchers(void)
{
    family((saker_supervision){0});
    within(b, watch_a);
    count_fail_count(a);
    EXPECT("a#1 a:stop a:start a#1");
    assert_string_equal(last_log_line, "/user/p/a failed: failed (-5008); restarting");
    saker_stop(rt, a);
    EXPECT("a:stop b:gone(a)");
}

static void a_resume_keeps_the_state_and_leaves_siblings_alone(void)
{
    family((saker_supervision){.directive = SAKER_DIRECTIVE_RESUME, .all_for_one = true});
    count_fail_count(a);
    EXPECT("a#1 a#2");
}

static void a_kill_stops_by_default(void)
{
    family((saker_supervision){0});
    OK(saker_tell(rt, a, SAKER_MSG_KILL, 0));
    EXPECT("a:stop");
}

static void all_for_one_restarts_or_stops_every_child(void)
{
    family((saker_supervision){.all_for_one = true});
    make_return(a, SAKER_EFAILED);
    const char *story = run_and_take_notes();
    assert_before(story, "a:stop", "a:start");
    assert_before(story, "b:stop", "b:start");
    make_return(loud_probe("c", parent), SAKER_STOP);
    EXPECT("c:start c:stop");
    OK(saker_tell(rt, a, SAKER_MSG_KILL, 0));
    saker_sim_run(rt);
    assert_int_equal(saker_children(rt, parent, NULL, 0), 0);
}

static saker_directive note_and_resume(saker_actor *self, void *state, const saker_failure *failure)
{
    (void)self;
    note("%s:decides(%d)", ((struct probe *)state)->name, failure->cause);
    return SAKER_DIRECTIVE_RESUME;
}

static void an_escalated_failure_is_resumed_with_its_parent(void)
{
    saker_ref top = supervisor("top", NOBODY, (saker_supervision){.decide = note_and_resume});
    a = loud_probe("a", supervisor("p", top, (saker_supervision){.directive = SAKER_DIRECTIVE_ESCALATE}));
    make_return(a, -7);
    say(a, 1);
    EXPECT("a:start top:decides(-7) a:1");
}

static saker_status fail_and_be_noted(saker_actor *self)
{
    (void)self;
    note("failing");
    return SAKER_EFAILED;
}

static void a_parents_restart_stops_its_children_first_and_unwatches_them(void)
{
    parent = loud_probe("p", NOBODY);
    a = loud_probe("a", parent);
    within(parent, watch_a);
    run_and_take_notes();
    within(parent, fail_and_be_noted);
    say(parent, 1);
    EXPECT("failing a:stop p:stop p:start p:1");
}

static void spare_children(saker_actor *self, void *state, saker_status cause, const saker_msg *msg)
{
    (void)self;
    (void)state;
    note("pre(%d,%d)", cause, (int)saker_number(msg));
}

static saker_status note_post_restart(saker_actor *self, void *state, saker_status cause)
{
    (void)self;
    (void)state;
    note("post(%d)", cause);
    return SAKER_OK;
}

static void descendants_wait_out_a_suspension_and_survivors_restart(void)
{
    static const saker_supervision resume = {.decide = note_and_resume};
    static const saker_behavior sparing = {.receive = probe_receive,
                                           .pre_restart = spare_children,
                                           .post_restart = note_post_restart,
                                           .state_size = sizeof(struct probe),
                                           .supervision = &resume};
    saker_ref top = supervisor("top", NOBODY, (saker_supervision){.backoff_base_ms = 100});
    parent = spawn_probe(&sparing, (struct probe){.name = "p"}, (saker_spawn_options){.parent = top});
    a = loud_probe("a", parent);
    EXPECT("a:start");
    make_return(parent, -3);
    EXPECT("pre(-3,-3)");
    say(a, 1);
    EXPECT("");
    saker_sim_advance(rt, 100);
    EXPECT("post(-3) a:stop a:start a:1");
}

static bool survives_failure_after(uint64_t ms)
{
    saker_sim_advance(rt, ms);
    make_return(a, SAKER_EFAILED);
    run_and_take_notes();
    return saker_alive(rt, a);
}

static void the_restart_window_opens_at_a_failure_and_does_not_slide(void)
{
    family((saker_supervision){.max_restarts = 2, .window_ms = 1000});
    assert_true(survives_failure_after(500));
    assert_true(survives_failure_after(990));
    assert_true(survives_failure_after(20));
    assert_true(survives_failure_after(20));
    assert_false(survives_failure_after(20));
    assert_true(saker_alive(rt, b));
    assert_true(saker_alive(rt, parent));
}

static void a_limit_with_no_window_is_a_total_and_all_for_one_stops_all(void)
{
    family((saker_supervision){.max_restarts = 1, .all_for_one = true});
    assert_true(survives_failure_after(0));
    assert_false(survives_failure_after(1000000));
    assert_false(saker_alive(rt, b));
}

static uint64_t ms_to_restart(void)
{
    uint64_t failed_ms = saker_now_ms(rt);
    make_return(a, SAKER_EFAILED);
    while (strstr(run_and_take_notes(), "a:start") == NULL) saker_sim_advance(rt, 1);
    return saker_now_ms(rt) - failed_ms;
}

static void backoff_doubles_to_its_maximum_and_resets_after_health(void)
{
    family((saker_supervision){.backoff_base_ms = 10, .backoff_max_ms = 50});
    assert_int_equal(ms_to_restart(), 10);
    assert_int_equal(ms_to_restart(), 20);
    saker_sim_advance(rt, 29);
    assert_int_equal(ms_to_restart(), 40);
    assert_int_equal(ms_to_restart(), 50);
    saker_sim_advance(rt, 30);
    assert_int_equal(ms_to_restart(), 10);
}

static void jitter_lengthens_the_wait(void)
{
    family((saker_supervision){.backoff_base_ms = 100, .backoff_jitter = 0.5});
    uint64_t total = 0;
    for (int i = 0; i < 5; i++) {
        uint64_t wait = ms_to_restart();
        assert_in_range(wait, 100, 149);
        total += wait;
    }
    assert_true(total > 500);
}

static void backoff_holds_a_thousand_messages_and_yields_to_a_stop(void)
{
    family((saker_supervision){.backoff_base_ms = 10});
    make_return(a, SAKER_EFAILED);
    EXPECT("a:stop");
    for (int i = 0; i < 1005; i++) make_return(a, SAKER_OK);
    saker_sim_run(rt);
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_FULL), 5);
    saker_stop(rt, a);
    EXPECT("");
    assert_false(saker_alive(rt, a));
}

static int starts;

static saker_status start_third_time(saker_actor *self, void *state)
{
    (void)self;
    (void)state;
    return ++starts < 3 ? -9 : SAKER_OK;
}

static void resuming_a_failed_start_starts_afresh(void)
{
    static const saker_behavior flaky = {
        .receive = probe_receive, .start = start_third_time, .state_size = sizeof(struct probe)};
    starts = 0;
    parent = supervisor("p", NOBODY, (saker_supervision){.decide = note_and_resume});
    say(spawn_probe(&flaky, (struct probe){.name = "a"}, (saker_spawn_options){.parent = parent}), 1);
    EXPECT("p:decides(-9) p:decides(-9) a:1");
}

static void failures_at_two_levels_at_once_all_get_a_decision(void)
{
    saker_ref top = supervisor("top", NOBODY, (saker_supervision){.directive = SAKER_DIRECTIVE_RESUME});
    parent = supervisor("p", top, (saker_supervision){.directive = SAKER_DIRECTIVE_RESUME});
    saker_ref all[] = {parent, loud_probe("a", parent), loud_probe("b", parent)};
    for (int i = 0; i < 30; i++) make_return(all[i % 3], SAKER_EFAILED);
    saker_sim_run(rt);
    assert_int_equal(log_lines, 30);
    assert_int_equal(tracked_alive, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(a_restart_keeps_the_mail_and_resets_the_state_unseen_by_watchers),
        SEEDED(a_resume_keeps_the_state_and_leaves_siblings_alone),
        SEEDED(a_kill_stops_by_default),
        SEEDED(all_for_one_restarts_or_stops_every_child),
        SEEDED(an_escalated_failure_is_resumed_with_its_parent),
        SEEDED(a_parents_restart_stops_its_children_first_and_unwatches_them),
        SEEDED(descendants_wait_out_a_suspension_and_survivors_restart),
        SEEDED(the_restart_window_opens_at_a_failure_and_does_not_slide),
        SEEDED(a_limit_with_no_window_is_a_total_and_all_for_one_stops_all),
        SEEDED(backoff_doubles_to_its_maximum_and_resets_after_health),
        SEEDED(jitter_lengthens_the_wait),
        SEEDED(backoff_holds_a_thousand_messages_and_yields_to_a_stop),
        SEEDED(resuming_a_failed_start_starts_afresh),
        SEEDED(failures_at_two_levels_at_once_all_get_a_decision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
