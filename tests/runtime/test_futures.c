/* Ask, futures and inboxes. */
#include "harness.h"

#include <poll.h>

static saker_ref a;

static saker_future *ask(saker_ref to, uint16_t type, int64_t number, uint64_t timeout_ms)
{
    saker_future *future;
    OK(saker_ask(rt, to, tracked(type, number), timeout_ms, &future));
    return future;
}

/* The number in the reply, or the failure. */
static int64_t result_of(saker_future *future)
{
    saker_msg *reply;
    saker_status status = saker_future_wait(future, 1000000, &reply);
    int64_t result = reply != NULL ? saker_number(reply) : status;
    saker_msg_free(rt, reply);
    return result;
}

static saker_status answer_twice(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    saker_send(rt, msg->sender, tracked(saker_number(msg) < 0 ? SAKER_MSG_FAILURE : SAY, saker_number(msg)));
    saker_send(rt, msg->sender, tracked(SAY, 999));
    return SAKER_OK;
}

static void an_ask_takes_the_first_reply_or_failure(void)
{
    static const saker_behavior twice = {.receive = answer_twice};
    OK(saker_spawn(rt, &twice, NULL, &a));
    assert_int_equal(result_of(ask(a, SAY, 4, 10)), 4);
    assert_int_equal(result_of(ask(a, SAY, -4, 10)), -4);
    saker_sim_run(rt);
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_STOPPED), 2);
}

static void an_ask_times_out_unless_the_target_is_known_dead(void)
{
    saker_future *future;
    a = probe("a");
    assert_int_equal(saker_ask(rt, a, tracked(ECHO, 1), 0, &future), SAKER_EINVAL);
    assert_int_equal(result_of(ask(a, RETURN, SAKER_STOP, 250)), SAKER_ETIMEOUT);
    assert_int_equal(saker_now_ms(rt), 250);
    assert_int_equal(saker_ask(rt, a, tracked(ECHO, 1), 10, &future), SAKER_EGONE);
}

static void a_wait_may_give_up_and_shutdown_fails_the_rest(void)
{
    a = probe("a");
    assert_int_equal(saker_future_wait(ask(a, SAY, 1, 500), 20, NULL), SAKER_ETIMEOUT);
    assert_int_equal(saker_now_ms(rt), 20);
    saker_future_drop(ask(a, ECHO, 1, 500));
    saker_future *pending = ask(a, SAY, 2, 500);
    saker_runtime_stop(rt);
    assert_int_equal(result_of(pending), SAKER_EGONE);
}

static saker_status note_outcome(saker_actor *self, void *state, saker_msg *msg)
{
    if (msg->type != SAKER_MSG_OUTCOME) return probe_receive(self, state, msg);
    const saker_outcome *outcome = (const saker_outcome *)msg;
    note("%d=%d@%d", (int)outcome->tag,
         outcome->reply != NULL ? (int)saker_number(outcome->reply) : outcome->status, (int)saker_trace());
    return SAKER_OK;
}

static saker_status ask_and_pipe(saker_actor *self)
{
    saker_become(self, note_outcome);
    saker_trace_set(3);
    assert_int_equal(saker_future_wait(ask(a, ECHO, 5, 10), 10, NULL), SAKER_ETHREAD);
    saker_future_pipe(ask(a, ECHO, 6, 10), saker_self(self), 1);
    saker_future_pipe(ask(a, RETURN, SAKER_OK, 10), saker_self(self), 2);
    return SAKER_OK;
}

static void an_actor_pipes_and_may_not_wait(void)
{
    a = probe("a");
    within(probe("b"), ask_and_pipe);
    saker_sim_advance(rt, 10);
    EXPECT("1=6@3 2=-5006@3");
}

static void ask_for_double(void *arg, saker_status status, saker_msg *reply, saker_promise *next)
{
    (void)arg;
    OK(status);
    saker_promise_follow(next, ask(a, ECHO, 2 * saker_number(reply), 10));
    saker_msg_free(rt, reply);
}

static void add_one(void *arg, saker_status status, saker_msg *reply, saker_promise *next)
{
    (void)arg;
    ((saker_value *)reply)->number++;
    saker_promise_complete(next, status, reply);
}

static void futures_chain_to_any_length(void)
{
    saker_future *future = ask(a = probe("a"), ECHO, 21, 10);
    OK(saker_future_then(future, ask_for_double, NULL, &future));
    for (int i = 0; i < 5000; i++) OK(saker_future_then(future, add_one, NULL, &future));
    assert_int_equal(result_of(future), 5042);
}

static void all_keeps_order_and_fails_with_the_first_failure(void)
{
    saker_future *all;
    saker_msg *reply;
    a = probe("a");
    OK(saker_future_all((saker_future *[]){ask(a, ECHO, 1, 10), ask(probe("b"), ECHO, 2, 10)}, 2, &all));
    OK(saker_future_wait(all, 100, &reply));
    const saker_replies *replies = (const saker_replies *)reply;
    assert_int_equal(replies->count, 2);
    assert_int_equal(saker_number(replies->replies[0]), 1);
    assert_int_equal(saker_number(replies->replies[1]), 2);
    saker_msg_free(rt, reply);

    OK(saker_future_all((saker_future *[]){ask(a, SAY, 1, 90), ask(a, ECHO, 2, 10), ask(a, SAY, 3, 30)}, 3,
                        &all));
    assert_int_equal(result_of(all), SAKER_ETIMEOUT);
    assert_int_equal(saker_now_ms(rt), 30);
}

static void any_takes_the_first_success_or_the_last_failure(void)
{
    saker_future *any, *failed;
    saker_promise *promise;
    a = probe("a");
    OK(saker_promise_new(rt, &promise, &failed));
    saker_promise_complete(promise, -1, NULL);
    OK(saker_future_any((saker_future *[]){failed, ask(a, ECHO, 2, 10), ask(a, ECHO, 2, 10)}, 3, &any));
    assert_int_equal(result_of(any), 2);
    OK(saker_future_any((saker_future *[]){ask(a, SAY, 1, 90), ask(a, SAY, 2, 10)}, 2, &any));
    assert_int_equal(result_of(any), SAKER_ETIMEOUT);
    assert_int_equal(saker_now_ms(rt), 90);
}

static void an_inbox_is_readable_exactly_while_mail_waits(void)
{
    saker_inbox *inbox;
    OK(saker_inbox_open(rt, &inbox));
    struct pollfd readable = {.fd = saker_inbox_fd(inbox), .events = POLLIN};
    a = probe("a");
    for (int i = 1; i <= 2; i++) OK(saker_inbox_send(inbox, a, tracked(ECHO, i)));
    saker_sim_run(rt);
    for (int i = 1; i <= 2; i++) {
        assert_int_equal(poll(&readable, 1, 0), 1);
        saker_msg *msg = saker_inbox_take(inbox, 0);
        assert_int_equal(saker_number(msg), i);
        saker_msg_free(rt, msg);
    }
    assert_int_equal(poll(&readable, 1, 0), 0);
    assert_null(saker_inbox_take(inbox, 50));
    say(saker_inbox_ref(inbox), 3);
    saker_sim_run(rt);
    saker_inbox_close(inbox);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(an_ask_takes_the_first_reply_or_failure),
        SEEDED(an_ask_times_out_unless_the_target_is_known_dead),
        SEEDED(a_wait_may_give_up_and_shutdown_fails_the_rest),
        SEEDED(an_actor_pipes_and_may_not_wait),
        SEEDED(futures_chain_to_any_length),
        SEEDED(all_keeps_order_and_fails_with_the_first_failure),
        SEEDED(any_takes_the_first_success_or_the_last_failure),
        SEEDED(an_inbox_is_readable_exactly_while_mail_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
