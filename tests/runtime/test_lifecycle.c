/* Starting, stopping, watching, names and paths, and shutdown. */
#include "harness.h"

static saker_ref a, b;

static void start_precedes_mail_and_stop_skips_it(void)
{
    say(a = loud_probe("a", NOBODY), 1);
    EXPECT("a:start a:1");
    say(a, 2);
    saker_stop(rt, a);
    saker_stop(rt, a);
    EXPECT("a:stop");
    assert_false(saker_alive(rt, a));
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_STOPPED), 1);
}

static saker_status stop_self(saker_actor *self)
{
    saker_stop(rt, saker_self(self));
    note("finished");
    return SAKER_OK;
}

static void a_stop_is_seen_between_two_messages_of_a_turn(void)
{
    within(a = loud_probe("a", NOBODY), stop_self);
    say(a, 1);
    EXPECT("a:start finished a:stop");
}

static void poison_waits_its_turn(void)
{
    say(a = loud_probe("a", NOBODY), 1);
    OK(saker_send(rt, a, tracked(SAKER_MSG_POISON, 0)));
    say(a, 2);
    EXPECT("a:start a:1 a:stop");
}

static void children_stop_before_their_parent(void)
{
    a = loud_probe("a", NOBODY);
    loud_probe("c", loud_probe("b", a));
    loud_probe("d", a);
    saker_stop(rt, a);
    const char *story = run_and_take_notes();
    assert_before(story, "c:stop", "b:stop");
    assert_before(story, "b:stop", "a:stop");
    assert_before(story, "d:stop", "a:stop");
    assert_int_equal(saker_spawn(rt, &probe_behavior, &(saker_spawn_options){.parent = a}, NULL),
                     SAKER_EGONE);
}

static void a_stale_reference_never_reaches_a_new_actor(void)
{
    saker_stop(rt, a = probe("a"));
    saker_sim_run(rt);
    saker_ref fresh[300];
    for (int i = 0; i < 300; i++) OK(saker_spawn(rt, &probe_behavior, NULL, &fresh[i]));
    assert_int_equal(saker_tell(rt, a, SAY, 1), SAKER_EGONE);
    saker_stop(rt, a);
    assert_int_equal(saker_tell(rt, (saker_ref){UINT64_MAX}, SAY, 1), SAKER_EGONE);
    EXPECT("");
    for (int i = 0; i < 300; i++) assert_true(saker_alive(rt, fresh[i]));
}

static saker_status fail_to_start(saker_actor *self, void *state)
{
    (void)self;
    (void)state;
    return SAKER_EFAILED;
}

static void note_release(void *state)
{
    note("%s:release", ((struct probe *)state)->name);
}

static void a_failed_start_is_released_but_not_stopped(void)
{
    static saker_behavior behavior;
    behavior = probe_behavior;
    behavior.start = fail_to_start;
    behavior.release = note_release;
    say(spawn_probe(&behavior, (struct probe){.name = "a", .loud = true}, (saker_spawn_options){0}), 1);
    EXPECT("a:release");
}

static saker_status watch_b(saker_actor *self)
{
    OK(saker_watch(self, saker_self(self)));
    OK(saker_watch(self, b));
    return saker_watch(self, b);
}

static saker_status last_words(saker_actor *self)
{
    (void)self;
    for (int i = 1; i <= 2; i++) say(a, i);
    return SAKER_STOP;
}

static void one_notice_follows_the_last_words_past_any_limit(void)
{
    a = spawn_probe(&probe_behavior, (struct probe){.name = "a"},
                    (saker_spawn_options){.mailbox_limit = 2, .priority_mailbox = true});
    b = probe("b");
    within(a, watch_b);
    saker_sim_run(rt);
    within(b, last_words);
    EXPECT("a:1 a:2 a:gone(b)");
}

static saker_status unwatch_b(saker_actor *self)
{
    saker_unwatch(self, b);
    return SAKER_OK;
}

static void watching_the_dead_gives_a_notice_and_unwatch_cancels_a_queued_one(void)
{
    a = probe("a");
    saker_stop(rt, b = probe("b"));
    within(a, watch_b);
    EXPECT("a:gone(b)");
    within(a, watch_b);
    within(a, unwatch_b);
    EXPECT("");
}

static saker_status watch_b_with_a_message(saker_actor *self)
{
    OK(saker_watch_with(self, b, tracked(SAY, 9)));
    assert_int_equal(saker_watch_with(self, b, tracked(SAY, 10)), SAKER_EEXIST);
    assert_int_equal(saker_watch(self, b), SAKER_EEXIST);
    return SAKER_OK;
}

static void a_message_may_stand_in_for_the_notice(void)
{
    b = probe("b");
    within(probe("a"), watch_b_with_a_message);
    saker_ref quitter = probe("c");
    within(quitter, watch_b_with_a_message);
    make_return(quitter, SAKER_STOP);
    saker_sim_run(rt);
    saker_stop(rt, b);
    EXPECT("a:9");
}

static saker_status ignore_all(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    (void)msg;
    return SAKER_UNHANDLED;
}

static saker_status enter_pact(saker_actor *self)
{
    saker_become(self, ignore_all);
    return saker_watch(self, b);
}

static void an_unhandled_notice_stops_the_watcher(void)
{
    saker_stop(rt, b = probe("b"));
    within(loud_probe("a", NOBODY), enter_pact);
    EXPECT("a:start a:stop");
}

static saker_status spawn_named(const char *name)
{
    return saker_spawn(rt, &probe_behavior, &(saker_spawn_options){.name = name}, NULL);
}

static void names_are_checked_and_free_again_after_a_stop(void)
{
    static const char *const bad[] = {"", "$a", "a/b", "a b", "%4", "%zz", "caf\xc3\xa9", ".", ".."};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) assert_int_equal(spawn_named(bad[i]), SAKER_EINVAL);
    OK(spawn_named("a$%2F-_.*+:@&=,!~';"));
    a = probe("a");
    assert_int_equal(spawn_named("a"), SAKER_EEXIST);
    loud_probe("a", a);
    saker_stop(rt, a);
    saker_sim_run(rt);
    OK(spawn_named("a"));
}

static void count_match(saker_ref actor, void *count)
{
    assert_true(saker_alive(rt, actor));
    ++*(int *)count;
}

static int matches(const char *pattern)
{
    int count = 0;
    OK(saker_select(rt, a, pattern, count_match, &count));
    return count;
}

static void paths_lead_to_actors(void)
{
    char path[40];
    saker_ref nameless;
    a = probe("a");
    b = loud_probe("b1", a);
    loud_probe("b2", a);
    OK(saker_spawn(rt, &probe_behavior, &(saker_spawn_options){.parent = a}, &nameless));
    assert_int_equal(saker_path(rt, b, path, sizeof path), 10);
    assert_string_equal(path, "/user/a/b1");
    assert_int_equal(saker_path(rt, b, path, 7), 10);
    assert_string_equal(path, "/user/");
    saker_path(rt, nameless, path, sizeof path);
    assert_int_equal(saker_lookup(rt, NOBODY, path).id, nameless.id);
    assert_int_equal(saker_lookup(rt, nameless, "../b1").id, b.id);
    assert_int_equal(saker_lookup(rt, NOBODY, "a/./b1/").id, b.id);
    assert_int_equal(saker_lookup(rt, NOBODY, "/user/b1").id, 0);
    assert_int_equal(matches("*"), 3);
    assert_int_equal(matches("/u*/?/b?"), 2);
    assert_int_equal(matches("*/.."), 1);
    assert_int_equal(matches("x/*"), 0);
    saker_stop(rt, b);
    saker_sim_run(rt);
    assert_int_equal(saker_path(rt, b, path, sizeof path), 0);
    assert_int_equal(saker_children(rt, a, NULL, 0), 2);
}

static void shutdown_runs_its_phases_and_then_stops_the_tree(void)
{
    OK(saker_on_shutdown(rt, SAKER_PHASE_STOP_SERVICES, loud_probe("late", NOBODY), SAY));
    OK(saker_on_shutdown(rt, SAKER_PHASE_FINISH_REQUESTS, b = probe("b"), SAY));
    OK(saker_on_shutdown(rt, SAKER_PHASE_STOP_ACCEPTING, probe("prompt"), ECHO));
    EXPECT("late:start");
    saker_runtime_stop(rt);
    saker_runtime_stop(rt);
    EXPECT("b:1");
    saker_stop(rt, b);
    EXPECT("late:2");
    saker_sim_advance(rt, 4999);
    EXPECT("");
    OK(saker_runtime_wait(rt));
    assert_int_equal(saker_now_ms(rt), 5000);
    EXPECT("late:stop");
    assert_int_equal(saker_on_shutdown(rt, SAKER_PHASE_STOP_SERVICES, b, SAY), SAKER_EGONE);
    assert_int_equal(spawn_named("a"), SAKER_EGONE);
}

static void a_phase_without_a_timeout_lasts_until_its_work_is_done(void)
{
    recreate_runtime((saker_runtime_options){.phase_timeout_ms = -1});
    OK(saker_on_shutdown(rt, SAKER_PHASE_FINISH_REQUESTS, b = probe("b"), SAY));
    OK(saker_on_shutdown(rt, SAKER_PHASE_STOP_SERVICES, a = probe("a"), SAY));
    saker_runtime_stop(rt);
    saker_sim_advance(rt, 3600000);
    EXPECT("b:1");
    saker_stop(rt, b);
    EXPECT("a:2");
    saker_stop(rt, a);
    OK(saker_runtime_wait(rt));
}

static void escalation_out_of_user_ends_the_runtime(void)
{
    static const saker_supervision escalate = {.directive = SAKER_DIRECTIVE_ESCALATE};
    recreate_runtime((saker_runtime_options){.supervision = &escalate});
    make_return(loud_probe("a", NOBODY), -42);
    assert_int_equal(saker_runtime_wait(rt), -42);
    EXPECT("a:start a:stop");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(start_precedes_mail_and_stop_skips_it),
        SEEDED(a_stop_is_seen_between_two_messages_of_a_turn),
        SEEDED(poison_waits_its_turn),
        SEEDED(children_stop_before_their_parent),
        SEEDED(a_stale_reference_never_reaches_a_new_actor),
        SEEDED(a_failed_start_is_released_but_not_stopped),
        SEEDED(one_notice_follows_the_last_words_past_any_limit),
        SEEDED(watching_the_dead_gives_a_notice_and_unwatch_cancels_a_queued_one),
        SEEDED(a_message_may_stand_in_for_the_notice),
        SEEDED(an_unhandled_notice_stops_the_watcher),
        SEEDED(names_are_checked_and_free_again_after_a_stop),
        SEEDED(paths_lead_to_actors),
        SEEDED(shutdown_runs_its_phases_and_then_stops_the_tree),
        SEEDED(a_phase_without_a_timeout_lasts_until_its_work_is_done),
        SEEDED(escalation_out_of_user_ends_the_runtime),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
