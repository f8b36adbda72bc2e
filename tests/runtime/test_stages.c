/* Stages, and fork/join. */
#include "harness.h"

enum { MAX_TASKS = 64 };

struct numbered_task {
    saker_task task;
    int number;
};

static saker_stage *stage;
static struct numbered_task numbered_tasks[MAX_TASKS];

static int number_of(saker_task *task)
{
    return SAKER_CONTAINER(task, struct numbered_task, task)->number;
}

static saker_status run_numbered_task(saker_task *task)
{
    note("%d", number_of(task));
    saker_sim_spend(rt, 1000000);
    return number_of(task) == 13 ? SAKER_EFAILED : SAKER_OK;
}

static void cancel_numbered_task(saker_task *task)
{
    note("cancel%d", number_of(task));
}

static saker_task *numbered_task(int number)
{
    numbered_tasks[number] =
        (struct numbered_task){{.run = run_numbered_task, .cancel = cancel_numbered_task}, number};
    return &numbered_tasks[number].task;
}

static void create(saker_stage_options options)
{
    options.name = "s";
    OK(saker_stage_create(rt, &options, &stage));
}

static const saker_stage_metrics *metrics(void)
{
    static saker_stage_metrics reading;
    saker_stage_read(stage, &reading);
    return &reading;
}

static void tasks_start_in_order_and_a_failure_stops_nothing(void)
{
    create((saker_stage_options){.limits.concurrency = 3});
    for (int i = 12; i <= 15; i++) OK(saker_stage_submit(stage, numbered_task(i)));
    assert_int_equal(metrics()->pending, 4);
    EXPECT("12 13 14 15");
    assert_int_equal(metrics()->completed, 4);
    assert_int_equal(metrics()->failed, 1);
    assert_int_equal(metrics()->running.sum_ns, 4000000);
    assert_int_equal(metrics()->waiting.sum_ns, 6000000);
    assert_string_equal(last_log_line, "a task of stage s failed: failed (-5008)");
}

static void a_full_stage_refuses_or_blocks_and_its_limit_can_change(void)
{
    create((saker_stage_options){.limits.queue_limit = 1, .blocking = true});
    OK(saker_stage_submit(stage, numbered_task(1)));
    assert_int_equal(saker_stage_submit(stage, numbered_task(2)), SAKER_EFULL);
    OK(saker_stage_submit_wait(stage, numbered_task(3), 100));
    saker_stage_set_limits(stage, &(saker_stage_limits){.queue_limit = 2});
    OK(saker_stage_submit(stage, numbered_task(4)));
    OK(saker_stage_wait(stage, 100));
    EXPECT("1 3 4");
    assert_int_equal(metrics()->refused, 1);
    assert_int_equal(metrics()->blocked_total, 1);
}

static saker_status hold_the_permit(saker_task *task)
{
    (void)task;
    OK(saker_stage_run_now(stage, numbered_task(1)));
    assert_int_equal(saker_stage_submit_wait(stage, numbered_task(2), 30), SAKER_ETIMEOUT);
    note("held");
    return SAKER_OK;
}

static void the_concurrency_limit_binds_inline_runs_too(void)
{
    create((saker_stage_options){.limits = {.concurrency = 1, .queue_limit = 1}, .blocking = true});
    OK(saker_stage_submit(stage, &(saker_task){.run = hold_the_permit}));
    EXPECT("held 1");
}

static void run_now_runs_in_the_call_but_overtakes_nothing(void)
{
    create((saker_stage_options){.limits.concurrency = 2});
    OK(saker_stage_run_now(stage, numbered_task(1)));
    note("returned");
    OK(saker_stage_submit(stage, numbered_task(2)));
    OK(saker_stage_run_now(stage, numbered_task(3)));
    note("returned");
    EXPECT("1 returned returned 2 3");
}

static int depth, deepest, runs;

static saker_status recurse(saker_task *task)
{
    if (++depth > deepest) deepest = depth;
    if (++runs < 100) OK(saker_stage_run_now(stage, task));
    depth--;
    return SAKER_OK;
}

static void inline_nesting_is_capped(void)
{
    deepest = runs = 0;
    create((saker_stage_options){.limits.concurrency = 1000});
    OK(saker_stage_run_now(stage, &(saker_task){.run = recurse}));
    saker_sim_run(rt);
    assert_int_equal(runs, 100);
    assert_int_equal(deepest, 8);
}

static saker_status commit_after_turn(saker_actor *self)
{
    (void)self;
    assert_int_equal(saker_stage_submit_wait(stage, numbered_task(3), 10), SAKER_ETHREAD);
    OK(saker_stage_run_after_turn(stage, numbered_task(1)));
    OK(saker_stage_run_after_turn(stage, numbered_task(2)));
    note("active%d,pending%d", (int)metrics()->active, (int)metrics()->pending);
    return SAKER_OK;
}

static void an_after_turn_task_takes_its_permit_at_once(void)
{
    create((saker_stage_options){.limits.concurrency = 1, .blocking = true});
    within(probe("a"), commit_after_turn);
    EXPECT("active1,pending1 1 2");
}

static void closing_drains_or_cancels_each_task_once(void)
{
    create((saker_stage_options){0});
    OK(saker_stage_submit(stage, numbered_task(1)));
    saker_stage_close(stage, true);
    assert_int_equal(saker_stage_run_now(stage, numbered_task(2)), SAKER_EGONE);
    EXPECT("1");
    OK(saker_stage_create(rt, &(saker_stage_options){.name = "t"}, &stage));
    for (int i = 1; i <= 2; i++) OK(saker_stage_submit(stage, numbered_task(i)));
    saker_stage_close(stage, false);
    EXPECT("cancel1 cancel2");
    assert_int_equal(metrics()->cancelled, 2);
}

static void stages_are_listed_and_found_by_name(void)
{
    saker_stage *second;
    create((saker_stage_options){0});
    assert_int_equal(saker_stage_create(rt, &(saker_stage_options){.name = "s"}, &second), SAKER_EEXIST);
    assert_int_equal(saker_stage_create(rt, &(saker_stage_options){0}, &second), SAKER_EINVAL);
    OK(saker_stage_create(rt, &(saker_stage_options){.name = "t"}, &second));
    assert_ptr_equal(saker_stage_find(rt, "t"), second);
    assert_null(saker_stage_find(rt, "u"));
    assert_ptr_equal(saker_stage_next(rt, NULL), stage);
    assert_ptr_equal(saker_stage_next(rt, stage), second);
    assert_null(saker_stage_next(rt, second));
}

static saker_status run_batch(saker_task **tasks, size_t count)
{
    note("%d-%d", number_of(tasks[0]), number_of(tasks[count - 1]));
    return SAKER_OK;
}

static void a_batch_never_waits_to_fill(void)
{
    create((saker_stage_options){.run_batch = run_batch, .max_batch = 4});
    for (int i = 1; i <= 6; i++) OK(saker_stage_submit(stage, numbered_task(i)));
    EXPECT("1-4 5-6");
    assert_int_equal(metrics()->completed, 6);
}

static saker_status keep_backlog(saker_task **tasks, size_t count)
{
    saker_sim_spend(rt, count * 10000000);
    for (size_t i = 0; i < count && saker_now_ms(rt) < 20000; i++) OK(saker_stage_submit(stage, tasks[i]));
    return SAKER_OK;
}

static void a_stage_runs_its_thread_and_batch_controllers(void)
{
    create((saker_stage_options){.limits = {.concurrency = 1, .max_concurrency = 5},
                                 .run_batch = keep_backlog,
                                 .max_batch = 8,
                                 .adapt_batch = true});
    for (int i = 0; i < MAX_TASKS; i++) OK(saker_stage_submit(stage, numbered_task(i)));
    saker_sim_run(rt);
    assert_int_equal(metrics()->limits.concurrency, 5);
    assert_in_range(metrics()->batch, 3, 4);
    saker_sim_advance(rt, 10000);
    OK(saker_stage_submit(stage, numbered_task(0)));
    assert_int_equal(metrics()->limits.concurrency, 1);
}

struct sum {
    saker_forked forked;
    int from, to, total;
};

static void add_up(saker_forked *forked)
{
    struct sum *sum = SAKER_CONTAINER(forked, struct sum, forked);
    int middle = (sum->from + sum->to) / 2;
    sum->total = sum->from;
    if (sum->from == sum->to) return;
    struct sum halves[] = {{{.run = add_up}, sum->from, middle, 0},
                           {{.run = add_up}, middle + 1, sum->to, 0}};
    for (int i = 0; i < 2; i++) saker_fork(rt, &halves[i].forked);
    for (int i = 0; i < 2; i++) saker_join(rt, &halves[i].forked);
    sum->total = halves[0].total + halves[1].total;
}

static saker_status sum_in_a_handler(saker_actor *self)
{
    (void)self;
    struct sum sum = {{.run = add_up}, 1, 100, 0};
    say(probe("b"), 1);
    saker_fork(rt, &sum.forked);
    saker_join(rt, &sum.forked);
    note("%d", sum.total);
    return SAKER_OK;
}

static void a_join_helps_with_forks_but_runs_no_actor(void)
{
    within(probe("a"), sum_in_a_handler);
    EXPECT("5050 b:1");
    struct sum sum = {{.run = add_up}, 1, 10, 0};
    saker_fork(rt, &sum.forked);
    saker_join(rt, &sum.forked);
    assert_int_equal(sum.total, 55);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(tasks_start_in_order_and_a_failure_stops_nothing),
        SEEDED(a_full_stage_refuses_or_blocks_and_its_limit_can_change),
        SEEDED(the_concurrency_limit_binds_inline_runs_too),
        SEEDED(run_now_runs_in_the_call_but_overtakes_nothing),
        SEEDED(inline_nesting_is_capped),
        SEEDED(an_after_turn_task_takes_its_permit_at_once),
        SEEDED(closing_drains_or_cancels_each_task_once),
        SEEDED(stages_are_listed_and_found_by_name),
        SEEDED(a_batch_never_waits_to_fill),
        SEEDED(a_stage_runs_its_thread_and_batch_controllers),
        SEEDED(a_join_helps_with_forks_but_runs_no_actor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
