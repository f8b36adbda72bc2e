/* Routers: each routing, pools and groups. */
#include "harness.h"

#include <string.h>

enum { SIZE = 3, KEYS = 300 };

static saker_ref router, routees[SIZE + 1];
static saker_ref handled_by[KEYS];

static saker_msg *copy(saker_runtime *runtime, const saker_msg *msg)
{
    (void)runtime;
    return tracked(msg->type, saker_number(msg));
}

static bool key(const saker_msg *msg, uint64_t *out)
{
    *out = (uint64_t)saker_number(msg);
    return msg->type == SAY;
}

static saker_status record(saker_actor *self, void *state, saker_msg *msg)
{
    (void)state;
    if (msg->type == SAY) handled_by[saker_number(msg)] = saker_self(self);
    return SAKER_OK;
}

static const saker_behavior recorder = {.receive = record};

static void pool(saker_routing routing, const saker_behavior *behavior)
{
    saker_router_options options = {.routing = routing,
                                    .behavior = behavior,
                                    .size = SIZE,
                                    .routee.state = &(struct probe){.name = "r", .loud = true},
                                    .key = key,
                                    .copy = copy,
                                    .timeout_ms = 50};
    OK(saker_router_spawn(rt, &options, &router));
    assert_int_equal(saker_routees(rt, router, routees, SIZE), SIZE);
    run_and_take_notes();
}

static void send_every_key(void)
{
    for (int i = 0; i < KEYS; i++) say(router, i);
    saker_sim_run(rt);
}

static int share_of(saker_ref routee)
{
    int share = 0;
    for (int i = 0; i < KEYS; i++) share += handled_by[i].id == routee.id;
    return share;
}

static void round_robin_takes_turns_and_random_spreads(void)
{
    pool(SAKER_ROUTE_ROUND_ROBIN, &recorder);
    send_every_key();
    for (int i = 0; i < KEYS; i++) assert_int_equal(handled_by[i].id, routees[i % SIZE].id);
    pool(SAKER_ROUTE_RANDOM, &recorder);
    send_every_key();
    for (int i = 0; i < SIZE; i++) assert_in_range(share_of(routees[i]), 60, 140);
}

static void hashing_moves_only_the_keys_that_a_new_routee_takes(void)
{
    saker_ref before[KEYS];
    pool(SAKER_ROUTE_CONSISTENT_HASH, &recorder);
    send_every_key();
    memcpy(before, handled_by, sizeof before);
    OK(saker_spawn(rt, &recorder, NULL, &routees[SIZE]));
    OK(saker_router_add(rt, router, routees[SIZE]));
    send_every_key();
    for (int i = 0; i < KEYS; i++)
        assert_true(handled_by[i].id == before[i].id || handled_by[i].id == routees[SIZE].id);
    for (int i = 0; i <= SIZE; i++) assert_in_range(share_of(routees[i]), 45, 110);
    assert_int_equal(saker_send(rt, router, tracked(COUNT, 0)), SAKER_EINVAL);
    assert_int_equal(saker_dead_letters(rt, SAKER_DEAD_NO_ROUTE), 1);
}

static void smallest_mailbox_evens_out_the_queues(void)
{
    pool(SAKER_ROUTE_SMALLEST_MAILBOX, &recorder);
    for (int i = 0; i < 90; i++) make_return(routees[i < 60 ? 0 : 1], SAKER_OK);
    send_every_key();
    for (int i = 0; i < SIZE; i++) assert_int_equal(share_of(routees[i]), 70 + 30 * i);
}

static saker_status echo_through_router(saker_actor *self)
{
    (void)self;
    return saker_send(rt, router, tracked(ECHO, 7));
}

static void broadcast_reaches_all_who_answer_the_sender(void)
{
    pool(SAKER_ROUTE_BROADCAST, &probe_behavior);
    within(probe("a"), echo_through_router);
    EXPECT("a:7 a:7 a:7");
}

static void scatter_gather_gives_the_first_reply_or_a_timeout(void)
{
    pool(SAKER_ROUTE_SCATTER_GATHER, &probe_behavior);
    within(probe("a"), echo_through_router);
    EXPECT("a:7");
    saker_future *future;
    OK(saker_ask(rt, router, tracked(SAY, 1), 1000, &future));
    assert_int_equal(saker_future_wait(future, 1000, NULL), SAKER_ETIMEOUT);
    assert_int_equal(saker_now_ms(rt), 50);
    EXPECT("r:1 r:1 r:1");
}

static void one_failure_restarts_the_whole_pool_in_place(void)
{
    pool(SAKER_ROUTE_ROUND_ROBIN, &probe_behavior);
    OK(saker_broadcast(rt, router, tracked(COUNT, 0)));
    EXPECT("r#1 r#1 r#1");
    make_return(router, SAKER_EFAILED);
    run_and_take_notes();
    for (int i = 0; i < SIZE; i++) OK(saker_tell(rt, routees[i], COUNT, 0));
    EXPECT("r#1 r#1 r#1");
}

static void a_broadcast_poison_drains_the_pool_and_a_plain_one_stops_it(void)
{
    pool(SAKER_ROUTE_ROUND_ROBIN, &probe_behavior);
    say(router, 1);
    OK(saker_broadcast(rt, router, tracked(SAKER_MSG_POISON, 0)));
    assert_before(run_and_take_notes(), "r:1", "r:stop");
    assert_false(saker_alive(rt, router));
    pool(SAKER_ROUTE_ROUND_ROBIN, &probe_behavior);
    OK(saker_tell(rt, router, SAKER_MSG_POISON, 0));
    EXPECT("r:stop r:stop r:stop");
}

static void a_group_drops_stopped_routees_and_outlives_them(void)
{
    assert_int_equal(saker_router_spawn(rt, &(saker_router_options){.routing = SAKER_ROUTE_BROADCAST}, NULL),
                     SAKER_EINVAL);
    OK(saker_router_spawn(rt, &(saker_router_options){0}, &router));
    assert_int_equal(saker_router_add(rt, router, router), SAKER_EINVAL);
    saker_ref a = probe("a"), b = probe("b");
    OK(saker_router_add(rt, router, a));
    OK(saker_router_add(rt, router, b));
    saker_stop(rt, a);
    saker_sim_run(rt);
    say(router, 1);
    say(router, 2);
    EXPECT("b:1 b:2");
    saker_router_remove(rt, router, b);
    assert_int_equal(saker_routees(rt, router, NULL, 0), 0);
    assert_int_equal(saker_send(rt, router, tracked(SAY, 3)), SAKER_EGONE);
    assert_true(saker_alive(rt, router) && saker_alive(rt, b));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(round_robin_takes_turns_and_random_spreads),
        SEEDED(hashing_moves_only_the_keys_that_a_new_routee_takes),
        SEEDED(smallest_mailbox_evens_out_the_queues),
        SEEDED(broadcast_reaches_all_who_answer_the_sender),
        SEEDED(scatter_gather_gives_the_first_reply_or_a_timeout),
        SEEDED(one_failure_restarts_the_whole_pool_in_place),
        SEEDED(a_broadcast_poison_drains_the_pool_and_a_plain_one_stops_it),
        SEEDED(a_group_drops_stopped_routees_and_outlives_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
