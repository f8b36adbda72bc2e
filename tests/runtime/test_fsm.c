/* State machines. */
#include "harness.h"

enum { IDLE, ACTIVE, UNDEFINED };
enum { GOTO = 100, STAY, STAY_FOR, ODD };

static saker_ref machine;

static saker_status on_event(saker_fsm *fsm, void *data, saker_msg *msg)
{
    switch (msg->type) {
    case GOTO: ++*(int *)data; return saker_fsm_goto(fsm, (unsigned)saker_number(msg));
    case STAY: return SAKER_OK;
    case STAY_FOR: saker_fsm_timeout(fsm, (uint64_t)saker_number(msg)); return SAKER_OK;
    case RETURN: return (saker_status)saker_number(msg);
    default: return SAKER_UNHANDLED;
    }
}

static saker_status fallback(saker_fsm *fsm, void *data, saker_msg *msg)
{
    (void)data;
    note("%s(%u)", msg->type == SAKER_MSG_RECEIVE_TIMEOUT ? "timeout" : "odd", saker_fsm_state(fsm));
    return SAKER_OK;
}

static void on_transition(saker_fsm *fsm, unsigned from, unsigned to, const void *data_before, void *data)
{
    assert_int_equal(saker_fsm_state(fsm), from);
    note("%u>%u[%d>%d]", from, to, *(const int *)data_before, *(int *)data);
}

static void terminate(saker_fsm *fsm, void *data, saker_status reason)
{
    note("end(%u,%d,%d)", saker_fsm_state(fsm), *(int *)data, reason);
}

static void start_machine(void)
{
    static const saker_state states[] = {
        [IDLE] = {on_event, 0}, [ACTIVE] = {on_event, 10}, [UNDEFINED] = {NULL, 0}};
    static const saker_machine definition = {states, 3, sizeof(int), fallback, on_transition, terminate};
    OK(saker_fsm_spawn(rt, &definition, &(saker_spawn_options){.state = &(int){5}}, &machine));
    EXPECT("0>0[5>5]");
}

static void event(uint16_t type, int64_t number)
{
    OK(saker_tell(rt, machine, type, number));
}

static void a_goto_is_a_transition_and_a_stay_is_not(void)
{
    start_machine();
    event(GOTO, ACTIVE);
    event(STAY, 0);
    event(GOTO, ACTIVE);
    event(ODD, 0);
    EXPECT("0>1[5>6] 1>1[6>7] odd(1)");
}

static void any_event_puts_off_the_timeout_and_a_step_may_replace_it(void)
{
    start_machine();
    event(GOTO, ACTIVE);
    saker_sim_advance(rt, 9);
    event(STAY, 0);
    saker_sim_advance(rt, 9);
    EXPECT("0>1[5>6]");
    event(STAY_FOR, 50);
    saker_sim_advance(rt, 59);
    EXPECT("timeout(1)");
    saker_sim_advance(rt, 1);
    event(GOTO, IDLE);
    saker_sim_advance(rt, 1000);
    EXPECT("timeout(1) 1>0[6>7]");
}

static saker_status hear(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    if (msg->type != SAKER_MSG_TRANSITION) return saker_send(rt, machine, msg);
    note("heard(%u>%u)", ((saker_transition *)msg)->from, ((saker_transition *)msg)->to);
    return SAKER_OK;
}

static void a_subscriber_hears_the_state_and_then_each_transition(void)
{
    static const saker_behavior hearer = {.receive = hear};
    saker_ref ref;
    start_machine();
    OK(saker_spawn(rt, &hearer, NULL, &ref));
    OK(saker_tell(rt, ref, SAKER_MSG_SUBSCRIBE, 0));
    EXPECT("heard(0>0)");
    event(GOTO, ACTIVE);
    EXPECT("0>1[5>6] heard(0>1)");
    OK(saker_tell(rt, ref, SAKER_MSG_UNSUBSCRIBE, 0));
    OK(saker_tell(rt, ref, GOTO, IDLE));
    EXPECT("1>0[6>7]");
}

static void the_end_comes_once_with_its_reason(void)
{
    start_machine();
    event(RETURN, SAKER_STOP);
    EXPECT("end(0,5,2)");
    start_machine();
    event(GOTO, UNDEFINED);
    EXPECT("end(0,6,-5002)");
    start_machine();
    event(GOTO, ACTIVE);
    event(RETURN, -1);
    EXPECT("0>1[5>6] end(1,6,-1) 0>0[5>5]");
    saker_stop(rt, machine);
    EXPECT("end(0,5,-5004)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SEEDED(a_goto_is_a_transition_and_a_stay_is_not),
        SEEDED(any_event_puts_off_the_timeout_and_a_step_may_replace_it),
        SEEDED(a_subscriber_hears_the_state_and_then_each_transition),
        SEEDED(the_end_comes_once_with_its_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
