/* lifecycle.c: an actor's phases, from start through failure and restart to stop.
 * Nothing here can fail for want of memory. */
#include "cell.h"

/* Runs the stop hook if the start succeeded. Cancels timers and descriptor watches either way. */
static void tear_down(saker_runtime *rt, saker_actor *actor)
{
    if ((actor->flags & ACTOR_STARTED) && actor->behavior->stop != NULL) {
        actor->behavior->stop(actor, actor->state);
    }
    actor->flags &= (uint16_t)~ACTOR_STARTED;
    if (actor->extras == NULL) return;
    saker__timers_cancel(rt, actor);
    saker__ios_close(actor);
}

static void drop_failure(saker_runtime *rt, saker_actor *actor)
{
    saker__withdraw_report(rt, actor);
    struct rare *rare = rare_of(actor);
    if (rare == NULL || rare->failed_msg == NULL) return;
    msg_release(rt, rare->failed_msg);
    rare->failed_msg = NULL;
}

static void begin_stop(saker_runtime *rt, saker_actor *actor)
{
    drop_failure(rt, actor);
    actor->phase = PHASE_STOPPING;
    saker__signal_children(rt, actor, FAMILY_CLOSED, SIGNAL_STOP | MARK_STOPPING);
}

static void finish_stop(saker_runtime *rt, saker_actor *actor)
{
    tear_down(rt, actor);
    if (actor->extras != NULL) {
        (void)!saker_receive_timeout(actor, 0);
        saker__unwatch_all(rt, actor, false);
    }
    saker__free_actor(rt, actor);
}

void saker__stop_or_fail(saker_runtime *rt, saker_actor *actor, saker_status result)
{
    if (result == SAKER_STOP || actor->parent == NO_CELL) {
        begin_stop(rt, actor);
        return;
    }
    STORE_RELAXED(actor->cause, result);
    actor->phase = PHASE_FAILED;
    saker__set_children_suspended(rt, actor, true);
    saker__report(rt, actor, !(actor->flags & ACTOR_STARTED));
}

/* Resumes the actor, or leaves it suspended if an ancestor is. */
static void resume_actor(saker_runtime *rt, saker_actor *actor)
{
    bool suspended = LOAD_RELAXED(actor->signals) & MARK_SUSPENDED;
    actor->phase = suspended ? PHASE_SUSPENDED : PHASE_RUNNING;
    saker__set_children_suspended(rt, actor, suspended);
}

static void after_start(saker_runtime *rt, saker_actor *actor, saker_status result)
{
    if (result >= 0) actor->flags |= ACTOR_STARTED;
    if (result < 0 || result == SAKER_STOP) {
        saker__stop_or_fail(rt, actor, result);
    } else {
        resume_actor(rt, actor);
    }
}

static void begin_restart(saker_runtime *rt, saker_actor *actor, bool counts)
{
    if (counts && !saker__permit_restart(rt, actor)) {
        begin_stop(rt, actor);
        return;
    }
    actor->flags = counts ? actor->flags | ACTOR_COUNTS_RESTART : actor->flags & ~ACTOR_COUNTS_RESTART;
    saker__set_children_suspended(rt, actor, true);
    if ((actor->flags & ACTOR_STARTED) && actor->behavior->pre_restart != NULL) {
        const struct rare *rare = rare_of(actor);
        actor->behavior->pre_restart(actor, actor->state, LOAD_RELAXED(actor->cause),
                                     rare != NULL ? rare->failed_msg : NULL);
        actor->flags &= (uint16_t)~ACTOR_STARTED;
    } else {
        saker__unwatch_all(rt, actor, true);
        saker_stop_children(actor);
    }
    drop_failure(rt, actor);
    actor->phase = PHASE_RESTARTING;
}

static void start_again(saker_runtime *rt, saker_actor *actor)
{
    const saker_behavior *behavior = actor->behavior;
    saker_status cause = LOAD_RELAXED(actor->cause);
    saker_status result = SAKER_OK;
    saker__reset_state(actor);
    saker__reset_handlers(actor);
    saker_unstash_all(actor);
    /* Restart the surviving children before the hook runs, so that children it spawns are not restarted too.
     * They stay suspended until this actor runs again. */
    saker__restart_children(rt, actor, SIGNAL_PARENT_RESTARTED, cause);
    if (behavior->post_restart != NULL) {
        result = behavior->post_restart(actor, actor->state, cause);
    } else if (behavior->start != NULL) {
        result = behavior->start(actor, actor->state);
    }
    after_start(rt, actor, result);
}

static void apply_signals(saker_runtime *rt, saker_actor *actor, unsigned signals)
{
    enum phase phase = actor->phase;
    if (phase == PHASE_STOPPING) return;
    if (signals & SIGNAL_STOP) {
        begin_stop(rt, actor);
    } else if (phase == PHASE_BACKOFF) {
        if (signals & SIGNAL_BACKOFF_OVER) start_again(rt, actor);
    } else if (phase == PHASE_RESTARTING) {
        return;
    } else if (signals & (SIGNAL_RESTART | SIGNAL_PARENT_RESTARTED)) {
        begin_restart(rt, actor, !(signals & SIGNAL_PARENT_RESTARTED));
    } else if (phase != PHASE_FAILED) {
        resume_actor(rt, actor);
    } else if ((signals & SIGNAL_RESUME) && !(actor->flags & ACTOR_STARTED)) {
        begin_restart(rt, actor, false);
    } else if (signals & SIGNAL_RESUME) {
        drop_failure(rt, actor);
        resume_actor(rt, actor);
    }
}

static unsigned take_signals(saker_actor *actor)
{
    if (!(LOAD_RELAXED(actor->signals) & SIGNALS)) return 0;
    return atomic_fetch_and(&actor->signals, ~(uint64_t)SIGNALS) & SIGNALS;
}

bool saker__handle_signals(saker_runtime *rt, saker_actor *actor)
{
    saker__current.trace = 0;
    if (actor->phase == PHASE_NEW) after_start(rt, actor, actor->behavior->start(actor, actor->state));
    do {
        unsigned signals = take_signals(actor);
        if (signals != 0) apply_signals(rt, actor, signals);
        if (actor->phase == PHASE_RESTARTING && !saker__await_children(rt, actor, MARK_STOPPING)) {
            tear_down(rt, actor);
            if ((actor->flags & ACTOR_COUNTS_RESTART) && saker__begin_backoff(rt, actor)) {
                actor->phase = PHASE_BACKOFF;
            } else {
                start_again(rt, actor);
            }
        }
        /* Failures that children reported while this actor was suspended are handled now. */
        if (signals != 0 && actor->phase == PHASE_RUNNING) saker__supervise(rt, actor);
    } while (actor->phase == PHASE_RUNNING && (LOAD_RELAXED(actor->signals) & SIGNALS));

    if (actor->phase != PHASE_STOPPING || saker__await_children(rt, actor, 0)) return true;
    finish_stop(rt, actor);
    return false;
}
