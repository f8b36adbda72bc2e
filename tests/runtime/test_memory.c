/* Running out of memory. The build links this program's allocations through the functions below. */
#include "harness.h"

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *pointer, size_t size);

static long allocations, first_to_fail = -1, unstopped;
static bool keep_failing;

static bool fails(void)
{
    long number = allocations++;
    return first_to_fail >= 0 && (keep_failing ? number >= first_to_fail : number == first_to_fail);
}

void *__wrap_malloc(size_t size)
{
    return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *pointer, size_t size)
{
    return fails() ? NULL : __real_realloc(pointer, size);
}

static void run_out_of_memory(bool out)
{
    allocations = 0;
    first_to_fail = out ? 0 : -1;
    keep_failing = true;
}

static saker_ref child;

static saker_status watch_child(saker_actor *self)
{
    OK(saker_timer_start(self, 1, 5, SAKER_TIMER_ONCE));
    return saker_watch(self, child);
}

static void failure_stop_notices_and_timers_need_no_memory(void)
{
    recreate_runtime((saker_runtime_options){.no_pools = true});
    child = loud_probe("a", supervisor("p", NOBODY, (saker_supervision){.backoff_base_ms = 50}));
    within(probe("w"), watch_child);
    EXPECT("a:start");
    make_return(child, SAKER_EFAILED);
    run_out_of_memory(true);
    assert_int_equal(saker_tell(rt, child, SAY, 1), SAKER_ENOMEM);
    EXPECT("a:stop a:start");
    saker_stop(rt, child);
    saker_sim_advance(rt, 5);
    EXPECT("a:stop w:gone(a) w:timer1");
    saker_runtime_stop(rt);
    OK(saker_runtime_wait(rt));
    run_out_of_memory(false);
}

static bool ok(saker_status status)
{
    assert_true(status == SAKER_OK || status == SAKER_ENOMEM || status == SAKER_EGONE);
    return status == SAKER_OK;
}

static saker_status use_features(saker_actor *self, void *state, saker_msg *msg)
{
    (void)state;
    if (msg->type == RETURN) return SAKER_EFAILED;
    if (msg->type != SAY) return SAKER_OK;
    ok(saker_tell(rt, msg->sender, COUNT, 0));
    for (uint64_t key = 0; key < 6; key++) ok(saker_timer_start(self, key, key, SAKER_TIMER_ONCE));
    ok(saker_receive_timeout(self, 20));
    ok(saker_watch(self, msg->sender));
    ok(saker_become_push(self, use_features));
    ok(saker_stash(self));
    return SAKER_OK;
}

static saker_status count_start(saker_actor *self, void *state)
{
    (void)self;
    (void)state;
    unstopped++;
    return SAKER_OK;
}

static void count_stop(saker_actor *self, void *state)
{
    (void)self;
    (void)state;
    unstopped--;
}

static saker_status step(saker_fsm *fsm, void *data, saker_msg *msg)
{
    (void)data;
    (void)msg;
    return saker_fsm_goto(fsm, 0);
}

static saker_msg *copy(saker_runtime *runtime, const saker_msg *msg)
{
    return saker_msg_copy(runtime, msg, sizeof(saker_value));
}

static void pass_on(void *arg, saker_status status, saker_msg *reply, saker_promise *next)
{
    (void)arg;
    saker_promise_complete(next, status, reply);
}

static void visit(saker_ref actor, void *arg)
{
    (void)arg;
    ok(saker_tell(rt, actor, RETURN, 0));
}

static void log_nothing(void *arg, saker_log_level level, const char *line)
{
    (void)arg;
    (void)level;
    (void)line;
}

static void tour(void)
{
    static const saker_supervision careful = {.max_restarts = 2, .backoff_base_ms = 1};
    static const saker_behavior user = {use_features, count_start, count_stop, .state_size = 8};
    static const saker_state only_state = {step, 7};
    static const saker_machine machine = {&only_state, 1, .data_size = 8};
    saker_runtime_options options = {
        .simulated = true, .seed = 1, .no_pools = true, .supervision = &careful, .log = log_nothing};
    saker_router_options pool = {.routing = SAKER_ROUTE_SCATTER_GATHER,
                                 .name = "pool",
                                 .behavior = &user,
                                 .size = 2,
                                 .routee = {.priority_mailbox = true, .mailbox_limit = 100},
                                 .copy = copy,
                                 .timeout_ms = 10};
    saker_ref router = NOBODY, fsm = NOBODY;
    saker_inbox *inbox = NULL;
    saker_stage *stage;
    saker_future *future;
    if (!ok(saker_runtime_create(&options, &rt))) return;

    ok(saker_stage_create(rt, &(saker_stage_options){.name = "s"}, &stage));
    ok(saker_router_spawn(rt, &pool, &router));
    ok(saker_fsm_spawn(rt, &machine, NULL, &fsm));
    ok(saker_subscribe(rt, fsm, SAKER_MSG_DEAD_LETTER));
    ok(saker_on_shutdown(rt, SAKER_PHASE_STOP_SERVICES, fsm, SAY));
    ok(saker_tell(rt, fsm, SAKER_MSG_SUBSCRIBE, 0));
    ok(saker_inbox_open(rt, &inbox));
    saker_msg *question = saker_msg_new(rt, SAY, sizeof(saker_value));
    if (question != NULL && ok(saker_ask(rt, router, question, 20, &future)) &&
        ok(saker_future_then(future, pass_on, NULL, &future)) && ok(saker_future_all(&future, 1, &future))) {
        saker_status status = saker_future_wait(future, 100, NULL);
        assert_true(status == SAKER_OK || allocations > first_to_fail);
    }
    ok(saker_select(rt, NOBODY, "pool/*", visit, NULL));
    saker_sim_advance(rt, 30);
    saker_inbox_close(inbox);
    saker_runtime_destroy(rt);
}

/* The leak checker of a sanitized build sees what the count of starts and stops does not. */
static void any_allocation_may_fail(void **state)
{
    (void)state;
    for (int mode = 0; mode < 2; mode++) {
        keep_failing = mode == 1;
        first_to_fail = -1;
        do {
            allocations = 0;
            first_to_fail++;
            tour();
            assert_int_equal(unstopped, 0);
        } while (allocations > first_to_fail);
        assert_true(first_to_fail > 50);
    }
    run_out_of_memory(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(failure_stop_notices_and_timers_need_no_memory),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
