/* guardians.c: the three top actors (the root, /user and /system), and coordinated shutdown.
 *
 * The root runs the shutdown phases in order, and then stops /user. When /user has stopped, the root stops,
 * and /system with it. If memory runs out, a phase with a timeout may be skipped without waiting, and a phase
 * without one may not notice that an actor has stopped. */
#include "cell.h"

enum { MSG_BEGIN_SHUTDOWN = SAKER_MSG_RESERVED };

struct shutdown_hook {
    struct shutdown_hook *next;
    saker_ref actor;
    saker_value notice;
    bool awaited;
};

struct guardians {
    saker_runtime *rt;
    saker_behavior user_behavior;
    saker_msg begin_shutdown;
    unsigned phase; /* This and `awaited` are used only by the root actor. */
    size_t awaited;
    /* Guards the rest. Once the runtime is stopping, only the root uses the hooks. */
    struct condvar condvar;
    struct shutdown_hook *hooks[SAKER_PHASES];
    saker_status cause;
    bool ended;
};

static void run_phases(saker_actor *root, struct guardians *guardians)
{
    int timeout_ms = guardians->rt->options.phase_timeout_ms;
    for (; guardians->phase < SAKER_PHASES; guardians->phase++) {
        guardians->awaited = 0;
        for (struct shutdown_hook *hook = guardians->hooks[guardians->phase]; hook != NULL;
             hook = hook->next) {
            hook->awaited = saker_alive(guardians->rt, hook->actor) &&
                            saker_send(guardians->rt, hook->actor, &hook->notice.msg) == SAKER_OK &&
                            (saker_watch(root, hook->actor) == SAKER_OK || timeout_ms < 0);
            guardians->awaited += hook->awaited;
        }
        if (guardians->awaited > 0 && (timeout_ms < 0 || saker_timer_start(root, 0, (uint64_t)timeout_ms,
                                                                           SAKER_TIMER_ONCE) == SAKER_OK)) {
            return;
        }
    }
    saker_timer_cancel(root, 0);
    saker_stop(guardians->rt, guardians->rt->user);
}

/* Records that an actor has replied or stopped. Returns true if the phase now waits for no other. */
static bool note_finished(struct guardians *guardians, saker_ref actor)
{
    for (struct shutdown_hook *hook = guardians->hooks[guardians->phase]; hook != NULL; hook = hook->next) {
        if (!hook->awaited || hook->actor.id != actor.id) continue;
        hook->awaited = false;
        guardians->awaited--;
    }
    return guardians->awaited == 0;
}

static saker_status root_receive(saker_actor *root, void *state, saker_msg *msg)
{
    struct guardians *guardians = state;
    if (msg == &guardians->begin_shutdown) {
        run_phases(root, guardians);
    } else if (guardians->awaited > 0 && guardians->phase < SAKER_PHASES &&
               (msg->type == SAKER_MSG_TIMER || note_finished(guardians, msg->sender))) {
        if (guardians->awaited > 0) {
            saker__log(guardians->rt, SAKER_LOG_WARNING,
                       "shutdown phase %u timed out, waiting for %zu actors", guardians->phase,
                       guardians->awaited);
        }
        guardians->phase++;
        run_phases(root, guardians);
    }
    return SAKER_OK;
}

static saker_directive root_decide(saker_actor *root, void *state, const saker_failure *failure)
{
    (void)root;
    struct guardians *guardians = state;
    pthread_mutex_lock(&guardians->condvar.lock);
    guardians->cause = failure->cause;
    pthread_mutex_unlock(&guardians->condvar.lock);
    saker_stop(guardians->rt, guardians->rt->user);
    return SAKER_DIRECTIVE_STOP;
}

static void root_release(void *state)
{
    struct guardians *guardians = state;
    pthread_mutex_lock(&guardians->condvar.lock);
    guardians->ended = true;
    pthread_cond_broadcast(&guardians->condvar.changed);
    pthread_mutex_unlock(&guardians->condvar.lock);
}

static void user_release(void *state)
{
    saker_runtime *rt = state;
    saker_stop(rt, rt->root);
}

static saker_status accept_nothing(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    (void)msg;
    return SAKER_UNHANDLED;
}

saker_status saker__guardians_start(saker_runtime *rt)
{
    static const saker_supervision by_root = {.decide = root_decide};
    static const saker_behavior root = {
        .receive = root_receive, .release = root_release, .supervision = &by_root};
    static const saker_behavior system = {.receive = accept_nothing};

    struct guardians *guardians = rt->guardians = calloc(1, sizeof *guardians);
    if (guardians == NULL) return SAKER_ENOMEM;
    guardians->rt = rt;
    guardians->user_behavior = (saker_behavior){
        .receive = accept_nothing, .release = user_release, .supervision = rt->options.supervision};
    saker_msg_init(&guardians->begin_shutdown, MSG_BEGIN_SHUTDOWN, NULL);
    saker__condvar_init(&guardians->condvar);

    saker_spawn_options options = {.state = guardians};
    saker_status status = saker__spawn(rt, &root, &options, false, &rt->root);
    options = (saker_spawn_options){.state = rt, .parent = rt->root, .name = "system"};
    if (status == SAKER_OK) status = saker_spawn(rt, &system, &options, &rt->system);
    options.name = "user";
    if (status == SAKER_OK) status = saker_spawn(rt, &guardians->user_behavior, &options, &rt->user);
    if (status != SAKER_OK) saker_stop(rt, rt->root);
    return status;
}

void saker__guardians_destroy(saker_runtime *rt)
{
    struct guardians *guardians = rt->guardians;
    if (guardians == NULL) return;
    for (unsigned phase = 0; phase < SAKER_PHASES; phase++) {
        for (struct shutdown_hook *hook = guardians->hooks[phase], *next = NULL; hook != NULL; hook = next) {
            next = hook->next;
            free(hook);
        }
    }
    saker__condvar_destroy(&guardians->condvar);
    free(guardians);
}

saker_status saker_on_shutdown(saker_runtime *rt, saker_shutdown_phase phase, saker_ref actor, uint16_t type)
{
    struct guardians *guardians = rt->guardians;
    if (phase >= SAKER_PHASES) return SAKER_EINVAL;
    struct shutdown_hook *hook = malloc(sizeof *hook);
    if (hook == NULL) return SAKER_ENOMEM;
    pthread_mutex_lock(&guardians->condvar.lock);
    bool too_late = LOAD_RELAXED(rt->stopping);
    if (too_late) {
        free(hook);
    } else {
        *hook =
            (struct shutdown_hook){.next = guardians->hooks[phase], .actor = actor, .notice.number = phase};
        saker_msg_init(&hook->notice.msg, type, NULL);
        guardians->hooks[phase] = hook;
    }
    pthread_mutex_unlock(&guardians->condvar.lock);
    return too_late ? SAKER_EGONE : SAKER_OK;
}

void saker_runtime_stop(saker_runtime *rt)
{
    struct guardians *guardians = rt->guardians;
    pthread_mutex_lock(&guardians->condvar.lock);
    bool first = !atomic_exchange(&rt->stopping, true);
    pthread_mutex_unlock(&guardians->condvar.lock);
    if (first) saker_send(rt, rt->root, &guardians->begin_shutdown);
}

saker_status saker_runtime_wait(saker_runtime *rt)
{
    struct guardians *guardians = rt->guardians;
    if (saker__current.rt == rt) return SAKER_ETHREAD;
    pthread_mutex_lock(&guardians->condvar.lock);
    while (!guardians->ended && saker__condvar_wait(rt, &guardians->condvar, NEVER)) continue;
    saker_status status = guardians->ended ? guardians->cause : SAKER_ETIMEOUT;
    pthread_mutex_unlock(&guardians->condvar.lock);
    return status;
}
