/* supervision.c: deciding what follows a failure.
 *
 * The parent picks the directive. The child applies the parent's limit and back-off to itself, so that the
 * counts have one owner and cost nothing until a first failure. */
#include "cell.h"

struct backoff {
    struct alarm alarm;
    saker_ref actor;
};

static const saker_supervision *supervision_by(const saker_actor *parent)
{
    static const saker_supervision by_default;
    return parent->behavior->supervision != NULL ? parent->behavior->supervision : &by_default;
}

static saker_directive decide(saker_actor *parent, const saker_failure *failure)
{
    const saker_supervision *supervision = supervision_by(parent);
    saker_directive directive = supervision->decide != NULL
                                    ? supervision->decide(parent, parent->state, failure)
                                    : supervision->directive;
    if (directive > SAKER_DIRECTIVE_ESCALATE) return SAKER_DIRECTIVE_ESCALATE;
    if (directive != SAKER_DIRECTIVE_DEFAULT) return directive;
    bool hopeless = failure->in_start || failure->cause == SAKER_EKILLED || failure->cause == SAKER_EPACT;
    return hopeless ? SAKER_DIRECTIVE_STOP : SAKER_DIRECTIVE_RESTART;
}

static void log_failure(saker_runtime *rt, const saker_failure *failure, saker_directive directive)
{
    static const char *const verdicts[] = {
        [SAKER_DIRECTIVE_RESUME] = "resuming",
        [SAKER_DIRECTIVE_RESTART] = "restarting",
        [SAKER_DIRECTIVE_STOP] = "stopping",
        [SAKER_DIRECTIVE_ESCALATE] = "escalating",
    };
    char path[LOGGED_PATH_SIZE];
    saker__log(rt, SAKER_LOG_WARNING, "%s failed%s: %s (%d); %s", saker__describe(rt, failure->child, path),
               failure->in_start ? " to start" : "", saker_strerror(failure->cause), failure->cause,
               verdicts[directive]);
}

void saker__supervise(saker_runtime *rt, saker_actor *parent)
{
    bool all = supervision_by(parent)->all_for_one;
    saker_failure failure;
    while (parent->phase == PHASE_RUNNING && saker__take_report(rt, parent, &failure)) {
        saker_directive directive = decide(parent, &failure);
        log_failure(rt, &failure, directive);
        if (directive == SAKER_DIRECTIVE_RESUME) {
            saker__signal(rt, failure.child, SIGNAL_RESUME, 0);
        } else if (directive == SAKER_DIRECTIVE_ESCALATE) {
            saker__signal(rt, failure.child, MARK_ESCALATED, 0);
            saker__stop_or_fail(rt, parent, failure.cause);
        } else if (directive == SAKER_DIRECTIVE_STOP && all) {
            saker_stop_children(parent);
        } else if (directive == SAKER_DIRECTIVE_STOP) {
            saker_stop(rt, failure.child);
        } else if (all) {
            saker__restart_children(rt, parent, SIGNAL_RESTART, failure.cause);
        } else {
            saker__signal(rt, failure.child, SIGNAL_RESTART, 0);
        }
    }
}

static bool count_restart(struct restarts *restarts, const saker_supervision *supervision, uint64_t now_ms)
{
    if (restarts->in_window == 0 ||
        (supervision->window_ms != 0 && now_ms - restarts->window_opened_ms > supervision->window_ms)) {
        restarts->window_opened_ms = now_ms;
        restarts->in_window = 0;
    }
    return ++restarts->in_window <= supervision->max_restarts;
}

bool saker__permit_restart(saker_runtime *rt, saker_actor *child)
{
    saker_actor *parent = cell_at(rt, child->parent);
    const saker_supervision *supervision = supervision_by(parent);
    if (supervision->max_restarts == 0) return true;
    struct rare *rare = saker__rare(child);
    if (rare != NULL && count_restart(&rare->restarts, supervision, saker_now_ms(rt))) return true;

    char path[LOGGED_PATH_SIZE];
    saker__log(rt, SAKER_LOG_ERROR, "%s %s; stopping", saker__describe(rt, ref_of(child), path),
               rare != NULL ? "has reached its limit of restarts" : "has no memory to count its restarts");
    if (supervision->all_for_one) saker__signal_children(rt, parent, 0, SIGNAL_STOP | MARK_STOPPING);
    return false;
}

static void end_backoff(saker_runtime *rt, struct alarm *alarm)
{
    struct backoff *backoff = SAKER_CONTAINER(alarm, struct backoff, alarm);
    saker__signal(rt, backoff->actor, SIGNAL_BACKOFF_OVER, 0);
    free(backoff);
}

bool saker__begin_backoff(saker_runtime *rt, saker_actor *child)
{
    const saker_supervision *supervision = supervision_by(cell_at(rt, child->parent));
    uint64_t base_ms = supervision->backoff_base_ms;
    uint64_t max_ms = larger(supervision->backoff_max_ms, base_ms);
    if (base_ms == 0) return false;
    struct rare *rare = saker__rare(child);
    struct backoff *backoff = rare != NULL ? malloc(sizeof *backoff) : NULL;
    if (backoff == NULL) return false; /* Out of memory: restart at once rather than never. */

    struct restarts *restarts = &rare->restarts;
    if (saker_now_ms(rt) >= restarts->started_ms + (base_ms + max_ms) / 2) restarts->backoffs = 0;
    double wait_ms = (double)smaller(max_ms, base_ms << smaller(restarts->backoffs++, 32));
    double random = (double)(saker__random(rt) >> 11) * 0x1p-53;
    if (supervision->backoff_jitter > 0) wait_ms *= 1 + random * supervision->backoff_jitter;
    restarts->started_ms = saker__due_ms(rt, (uint64_t)wait_ms);
    restarts->held_mail = 0;

    *backoff = (struct backoff){.alarm.fire = end_backoff, .actor = ref_of(child)};
    saker__alarm_set(rt, &backoff->alarm, restarts->started_ms);
    return true;
}
