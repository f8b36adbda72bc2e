/* What only real threads can show: races, wake-ups and placement. Meant for the sanitizers as well. */
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 4, TIMEOUT_S = 120 };

static atomic_long progress, faults, alive_messages;

static void log_nothing(void *arg, saker_log_level level, const char *line)
{
    (void)arg;
    (void)level;
    (void)line;
}

static int start_threads(void **state)
{
    (void)state;
    progress = faults = alive_messages = 0;
    return saker_runtime_create(&(saker_runtime_options){.workers = WORKERS, .log = log_nothing}, &rt);
}

static int end_threads(void **state)
{
    (void)state;
    saker_runtime_destroy(rt);
    assert_int_equal(faults, 0);
    assert_int_equal(alive_messages, 0);
    return 0;
}

/* cmocka's assertions belong to the main thread. */
static void require(bool condition)
{
    if (!condition) faults++;
}

static void nap_us(long us)
{
    nanosleep(&(struct timespec){.tv_nsec = us * 1000}, NULL);
}

static bool wait_for_progress(long wanted)
{
    for (time_t deadline = time(NULL) + TIMEOUT_S; progress < wanted && time(NULL) < deadline;) nap_us(50);
    return progress >= wanted;
}

static saker_ref spawn(const saker_behavior *behavior, saker_spawn_options options)
{
    saker_ref ref = {0};
    require(saker_spawn(rt, behavior, &options, &ref) == SAKER_OK);
    return ref;
}

static void count_release(saker_msg *msg)
{
    (void)msg;
    alive_messages--;
}

static saker_msg *counted(uint16_t type, int64_t number)
{
    saker_value *value = saker_msg_new(rt, type, sizeof *value);
    value->number = number;
    value->msg.destroy = count_release;
    alive_messages++;
    return &value->msg;
}

enum { PLACEMENTS = SAKER_ON_OWN_THREAD + 1, SENDERS = PLACEMENTS + 1, EACH = 4000 };
static saker_ref sinks[PLACEMENTS];

static saker_status check_sequence(saker_actor *self, void *state, saker_msg *msg)
{
    int64_t *last = state;
    require(saker_number(msg) == ++last[msg->type]);
    uint64_t id = saker_self(self).id;
    if (id == sinks[SAKER_ON_WORKER].id) require(saker_worker_index(rt) == 2);
    require((saker_worker_index(rt) < 0) ==
            (id == sinks[SAKER_ON_BLOCKING].id || id == sinks[SAKER_ON_OWN_THREAD].id));
    progress++;
    return SAKER_OK;
}

static void send_sequences(uint16_t sender)
{
    for (int from = 1; from <= EACH; from += 200) {
        for (int sink = 0; sink < PLACEMENTS; sink++) {
            for (int i = from; i < from + 200; i++) saker_send(rt, sinks[sink], counted(sender, i));
        }
    }
}

static saker_status send_on_request(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    send_sequences(msg->type);
    return SAKER_STOP;
}

static void order_holds_between_every_two_placements(void **state)
{
    (void)state;
    static const saker_behavior sink = {.receive = check_sequence, .state_size = SENDERS * sizeof(int64_t)};
    static const saker_behavior sender = {.receive = send_on_request};
    for (int i = 0; i < PLACEMENTS; i++)
        sinks[i] = spawn(&sink, (saker_spawn_options){.placement = i, .worker = 6});
    for (int i = 0; i < PLACEMENTS; i++)
        saker_tell(rt, spawn(&sender, (saker_spawn_options){.placement = i}), i, 0);
    send_sequences(PLACEMENTS);
    assert_true(wait_for_progress(SENDERS * PLACEMENTS * EACH));
}

static saker_status bounce(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    if (((saker_value *)msg)->number-- > 0) return saker_send(rt, msg->sender, msg);
    progress++;
    return SAKER_OK;
}

static const saker_behavior bouncer = {.receive = bounce};

static void start_ping_pong(saker_spawn_options one, saker_spawn_options other, int64_t hops)
{
    saker_msg *ball = counted(0, hops);
    ball->sender = spawn(&bouncer, one);
    saker_forward(rt, spawn(&bouncer, other), ball);
}

static void no_wake_up_is_lost(void **state)
{
    (void)state;
    for (int i = 0; i < PLACEMENTS; i++) {
        start_ping_pong((saker_spawn_options){.placement = SAKER_ON_WORKER, .worker = 3},
                        (saker_spawn_options){.placement = i}, 3000);
        assert_true(wait_for_progress(i + 1));
    }
}

static long context_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static saker_status wait_an_hour(saker_actor *self, void *state)
{
    (void)state;
    return saker_timer_start(self, 0, 3600000, SAKER_TIMER_ONCE);
}

/* The bounds leave room for starting up, and for the threads of a sanitizer. */
static void a_local_exchange_wakes_nobody_and_idle_is_asleep(void **state)
{
    (void)state;
    static const saker_behavior sleeper = {.receive = bounce, .start = wait_an_hour};
    saker_inbox *inbox;
    OK(saker_inbox_open(rt, &inbox));
    spawn(&sleeper, (saker_spawn_options){0});
    long before = context_switches();
    start_ping_pong((saker_spawn_options){.placement = SAKER_ON_WORKER}, (saker_spawn_options){0}, 100000);
    while (progress == 0) assert_null(saker_inbox_take(inbox, 300));
    assert_in_range(context_switches() - before, 0, 500);
    before = context_switches();
    assert_null(saker_inbox_take(inbox, 300));
    assert_in_range(context_switches() - before, 0, 20);
    saker_inbox_close(inbox);
}

static saker_status spin_until_done(saker_actor *self, void *state, saker_msg *msg)
{
    (void)state;
    if (msg->type == SAKER_MSG_TIMER || msg->type == SAY) progress++;
    if (msg->type == CALL) {
        saker_send_when_idle(self, counted(SAY, 0));
        require(saker_timer_start(self, 0, 1, SAKER_TIMER_ONCE) == SAKER_OK);
    }
    if (msg->type == ECHO && progress < 3) saker_send(rt, msg->sender, msg);
    return SAKER_OK;
}

static void a_busy_worker_starves_no_timer_idle_mail_or_newcomer(void **state)
{
    static const saker_behavior spinner = {.receive = spin_until_done};
    end_threads(state);
    OK(saker_runtime_create(&(saker_runtime_options){.workers = 1}, &rt));
    saker_msg *ball = counted(ECHO, 0);
    ball->sender = spawn(&spinner, (saker_spawn_options){0});
    saker_forward(rt, spawn(&spinner, (saker_spawn_options){0}), ball);
    saker_tell(rt, spawn(&spinner, (saker_spawn_options){.placement = SAKER_ON_WORKER}), CALL, 0);
    saker_tell(rt, spawn(&spinner, (saker_spawn_options){0}), SAY, 0);
    assert_true(wait_for_progress(3));
}

static saker_stage *stage;
static pthread_t submitting_thread;

static saker_status block_until_others_ran(saker_task *task)
{
    (void)task;
    require(pthread_equal(pthread_self(), submitting_thread) && wait_for_progress(2));
    progress++;
    return SAKER_OK;
}

static saker_status commit_inline(saker_actor *self, void *state, saker_msg *msg)
{
    static saker_task task = {.run = block_until_others_ran};
    (void)state;
    if (msg->type != CALL) return bounce(self, state, msg);
    saker_tell(rt, spawn(&bouncer, (saker_spawn_options){0}), SAY, 0);
    saker_tell(rt, saker_self(self), SAY, 0);
    submitting_thread = pthread_self();
    return saker_stage_run_after_turn(stage, &task);
}

static void a_blocking_inline_task_strands_neither_its_actor_nor_others(void **state)
{
    (void)state;
    static const saker_behavior committer = {.receive = commit_inline};
    OK(saker_stage_create(rt, &(saker_stage_options){.name = "commit", .blocking = true}, &stage));
    saker_tell(rt, spawn(&committer, (saker_spawn_options){0}), CALL, 0);
    assert_true(wait_for_progress(3));
}

static void use_one_worker_and_a_blocking_stage(void **state, unsigned permits)
{
    end_threads(state);
    OK(saker_runtime_create(&(saker_runtime_options){.workers = 1}, &rt));
    saker_stage_options options = {.name = "disk", .blocking = true, .limits.concurrency = permits};
    OK(saker_stage_create(rt, &options, &stage));
}

enum { EVENTS_IN_A_STALL = 4 };
static int stall_fd;
static saker_ref staller;

static saker_status count_task(saker_task *task)
{
    (void)task;
    require(saker_worker_index(rt) < 0);
    progress++;
    return SAKER_OK;
}

/* Ends only once its worker has handled a descriptor, a message and a timer, and started a further task. */
static saker_status stall(saker_task *task)
{
    (void)task;
    require(pthread_equal(pthread_self(), submitting_thread) && saker_worker_index(rt) < 0);
    eventfd_write(stall_fd, 1);
    saker_tell(rt, staller, SAY, 0);
    require(wait_for_progress(EVENTS_IN_A_STALL));
    return SAKER_OK;
}

static saker_status watch_stall_fd(saker_actor *self, void *state)
{
    return saker_io_open(self, stall_fd, SAKER_IO_READ, state);
}

static saker_status stall_on_request(saker_actor *self, void *state, saker_msg *msg)
{
    static saker_task stalling = {.run = stall}, further = {.run = count_task};
    (void)state;
    require(saker_worker_index(rt) == 0);
    if (msg->type == CALL) {
        submitting_thread = pthread_self();
        require(saker_timer_start(self, 0, 1, SAKER_TIMER_ONCE) == SAKER_OK);
        return saker_stage_run_after_turn(stage, &stalling);
    }
    if (msg->type == SAKER_MSG_IO) eventfd_read(stall_fd, &(eventfd_t){0});
    progress++;
    return msg->type == SAY ? saker_stage_run_after_turn(stage, &further) : SAKER_OK;
}

static void a_stalled_inline_task_does_not_stall_its_worker(void **state)
{
    static const saker_behavior behavior = {
        .receive = stall_on_request, .start = watch_stall_fd, .state_size = sizeof(saker_io *)};
    use_one_worker_and_a_blocking_stage(state, 2);
    stall_fd = eventfd(0, EFD_CLOEXEC);
    staller = spawn(&behavior, (saker_spawn_options){.placement = SAKER_ON_WORKER});
    pthread_t first_thread;
    /* The first stall starts the standby, and the second finds it parked. */
    for (int round = 0; round < 2; round++) {
        progress = 0;
        saker_tell(rt, staller, CALL, 0);
        assert_true(wait_for_progress(EVENTS_IN_A_STALL));
        OK(saker_stage_wait(stage, TIMEOUT_S * 1000));
        if (round == 0) first_thread = submitting_thread;
        assert_true(pthread_equal(first_thread, submitting_thread));
        nap_us(500000);
        long before = context_switches();
        nap_us(500000);
        assert_in_range(context_switches() - before, 0, 20); /* A standby that still ticked would add 50. */
    }
    saker_runtime_stop(rt);
    OK(saker_runtime_wait(rt));
    close(stall_fd);
}

struct napping_task {
    saker_task task;
    saker_ref owner;
    int64_t left;
};

/* Its lengths straddle the time after which the standby takes over, so that the two race. */
static saker_status nap_and_report(saker_task *task)
{
    const struct napping_task *napping = SAKER_CONTAINER(task, struct napping_task, task);
    nap_us(napping->left * 700 % 25000);
    return saker_tell(rt, napping->owner, SAY, napping->left - 1);
}

static saker_status nap_again(saker_actor *self, void *state, saker_msg *msg)
{
    struct napping_task *napping = state;
    *napping = (struct napping_task){{.run = nap_and_report}, saker_self(self), saker_number(msg)};
    if (napping->left > 0) return saker_stage_run_after_turn(stage, &napping->task);
    progress++;
    return SAKER_OK;
}

static saker_status bounce_until_done(saker_actor *self, void *state, saker_msg *msg)
{
    return progress == 0 ? saker_send(rt, saker_self(self), msg) : bounce(self, state, msg);
}

static void a_busy_worker_passes_safely_between_its_thread_and_the_standby(void **state)
{
    static const saker_behavior napper = {.receive = nap_again, .state_size = sizeof(struct napping_task)};
    static const saker_behavior spinner = {.receive = bounce_until_done};
    use_one_worker_and_a_blocking_stage(state, 1);
    saker_send(rt, spawn(&spinner, (saker_spawn_options){.placement = SAKER_ON_WORKER}), counted(SAY, 0));
    saker_tell(rt, spawn(&napper, (saker_spawn_options){0}), SAY, 100);
    assert_true(wait_for_progress(2));
}

static atomic_int running;

static saker_status meet_two_others(saker_task *task)
{
    require(++running <= 3);
    progress++;
    require(wait_for_progress(3));
    running--;
    free(task);
    return SAKER_OK;
}

static void a_stage_uses_all_its_permits_and_no_more(void **state)
{
    (void)state;
    for (int blocking = 0; blocking < 2; blocking++) {
        saker_stage_options options = {.name = blocking ? "b" : "a",
                                       .limits = {.concurrency = 3, .queue_limit = 8},
                                       .blocking = blocking};
        progress = 0;
        OK(saker_stage_create(rt, &options, &stage));
        for (int i = 0; i < 2000; i++) {
            saker_task *task = calloc(1, sizeof *task);
            task->run = meet_two_others;
            OK(saker_stage_submit_wait(stage, task, TIMEOUT_S * 1000));
        }
        OK(saker_stage_wait(stage, TIMEOUT_S * 1000));
        assert_int_equal(progress, 2000);
    }
}

struct fibonacci {
    saker_forked forked;
    long n, result;
};

static void fibonacci(saker_forked *forked)
{
    struct fibonacci *call = SAKER_CONTAINER(forked, struct fibonacci, forked);
    call->result = call->n;
    if (call->n < 2) return;
    struct fibonacci left = {{.run = fibonacci}, call->n - 1, 0}, right = {.n = call->n - 2};
    saker_fork(rt, &left.forked);
    fibonacci(&right.forked);
    saker_join(rt, &left.forked);
    call->result = left.result + right.result;
}

static void forks_are_stolen_and_joined(void **state)
{
    (void)state;
    struct fibonacci call = {{.run = fibonacci}, 23, 0};
    saker_fork(rt, &call.forked);
    saker_join(rt, &call.forked);
    assert_int_equal(call.result, 28657);
}

static void a_deep_tree_stops_without_a_deep_stack(void **state)
{
    (void)state;
    saker_ref top = spawn(&bouncer, (saker_spawn_options){0}), leaf = top;
    for (int i = 0; i < 50000; i++) leaf = spawn(&bouncer, (saker_spawn_options){.parent = leaf});
    saker_runtime_stop(rt);
    OK(saker_runtime_wait(rt));
    assert_false(saker_alive(rt, top) || saker_alive(rt, leaf));
}

enum { POPULATION = 32, RANDOM_ACTIONS = 30000 };
static _Atomic uint64_t population[POPULATION];
static saker_ref population_router;
static const saker_behavior random_behaviors[3];

static saker_status random_actor_start(saker_actor *self, void *started)
{
    (void)self;
    require(!*(bool *)started);
    *(bool *)started = true;
    alive_messages++;
    return SAKER_OK;
}

static void random_actor_stop(saker_actor *self, void *started)
{
    (void)self;
    require(*(bool *)started);
    *(bool *)started = false;
    alive_messages--;
}

static void spawn_random_actor(uint64_t dice, saker_ref parent)
{
    saker_spawn_options options = {.parent = parent,
                                   .name = dice % 7 == 0 ? "twin" : NULL,
                                   .placement = dice % 61 == 0 ? SAKER_ON_OWN_THREAD : dice % 4,
                                   .worker = (unsigned)(dice >> 8),
                                   .mailbox_limit = dice % 5 == 0 ? 3 : 0,
                                   .priority_mailbox = dice % 11 == 0};
    saker_ref ref;
    if (saker_spawn(rt, &random_behaviors[dice % 3], &options, &ref) != SAKER_OK) return;
    saker_stop(rt, (saker_ref){atomic_exchange(&population[(dice >> 16) % POPULATION], ref.id)});
}

/* Does one thing at random, mostly to another actor that may be stopping at that moment. */
static saker_status random_actor_receive(saker_actor *self, void *started, saker_msg *msg)
{
    require(*(bool *)started);
    if (msg->type != SAY) return SAKER_OK;
    uint64_t dice = (uint64_t)saker_number(msg) * 0x9e3779b97f4a7c15U >> 24;
    saker_ref other = {population[(dice >> 8) % POPULATION]};
    saker_future *future;
    char path[64];
    progress++;
    switch (dice % 17) {
    case 0: return SAKER_EFAILED;
    case 1: return dice % 5 == 0 ? SAKER_STOP : saker_stash(self);
    case 2: saker_unstash_all(self); return saker_receive_timeout(self, dice % 3);
    case 3: return saker_watch(self, other);
    case 4: return saker_watch_with(self, other, counted(COUNT, 0));
    case 5: saker_unwatch(self, other); break;
    case 6: return saker_timer_send(self, dice % 3, dice % 2, counted(COUNT, 0));
    case 7: return saker_timer_start(self, dice % 3, 1 + dice % 4, SAKER_TIMER_FIXED_RATE);
    case 8: saker_timer_cancel(self, dice % 3); break;
    case 9: spawn_random_actor(dice / 17, other); break;
    case 10: saker_lookup(rt, other, saker_path(rt, other, path, sizeof path) % 2 ? path : "../twin"); break;
    case 11: return saker_router_add(rt, population_router, other);
    case 12: saker_send(rt, population_router, counted(COUNT, 0)); break;
    case 13: saker_send_when_idle(self, counted(COUNT, 0)); break;
    case 14: return saker_subscribe(rt, other, SAKER_MSG_DEAD_LETTER);
    case 15:
        if (saker_ask(rt, other, counted(COUNT, 0), 1, &future) == SAKER_OK)
            saker_future_pipe(future, other, 0);
        break;
    default:
        for (int i = 0; i < 40; i++) saker_send(rt, other, counted(COUNT, 0));
    }
    return SAKER_OK;
}

static const saker_behavior random_behaviors[3] = {
    {random_actor_receive, random_actor_start, random_actor_stop, .state_size = sizeof(bool),
     .supervision = &(const saker_supervision){.all_for_one = true, .max_restarts = 3}},
    {random_actor_receive, random_actor_start, random_actor_stop, .state_size = sizeof(bool),
     .supervision = &(const saker_supervision){.directive = SAKER_DIRECTIVE_ESCALATE}},
    {random_actor_receive, random_actor_start, random_actor_stop, .state_size = sizeof(bool),
     .supervision = &(const saker_supervision){.backoff_base_ms = 1}},
};

/* The teardown checks that every start was stopped and every message released. */
static void random_actions_leak_nothing_and_still_shut_down(void **state)
{
    (void)state;
    OK(saker_router_spawn(rt, &(saker_router_options){.routing = SAKER_ROUTE_SMALLEST_MAILBOX},
                          &population_router));
    for (int64_t i = 1; progress < RANDOM_ACTIONS; i++) {
        if (saker_send(rt, (saker_ref){population[i % POPULATION]}, counted(SAY, i)) == SAKER_EGONE)
            spawn_random_actor((uint64_t)i * 40503, NOBODY);
        if (i % 64 == 0) nap_us(1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(order_holds_between_every_two_placements, start_threads, end_threads),
        cmocka_unit_test_setup_teardown(no_wake_up_is_lost, start_threads, end_threads),
        cmocka_unit_test_setup_teardown(a_local_exchange_wakes_nobody_and_idle_is_asleep, start_threads,
                                        end_threads),
        cmocka_unit_test_setup_teardown(a_busy_worker_starves_no_timer_idle_mail_or_newcomer, start_threads,
                                        end_threads),
        cmocka_unit_test_setup_teardown(a_blocking_inline_task_strands_neither_its_actor_nor_others,
                                        start_threads, end_threads),
        cmocka_unit_test_setup_teardown(a_stalled_inline_task_does_not_stall_its_worker, start_threads,
                                        end_threads),
        cmocka_unit_test_setup_teardown(a_busy_worker_passes_safely_between_its_thread_and_the_standby,
                                        start_threads, end_threads),
        cmocka_unit_test_setup_teardown(a_stage_uses_all_its_permits_and_no_more, start_threads, end_threads),
        cmocka_unit_test_setup_teardown(forks_are_stolen_and_joined, start_threads, end_threads),
        cmocka_unit_test_setup_teardown(a_deep_tree_stops_without_a_deep_stack, start_threads, end_threads),
        cmocka_unit_test_setup_teardown(random_actions_leak_nothing_and_still_shut_down, start_threads,
                                        end_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
