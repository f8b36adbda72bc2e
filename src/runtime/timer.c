/* timer.c: keyed timers and the receive timeout.
 *
 * A timer embeds its own message, so firing needs no memory. While it is `armed`, which means on a wheel or
 * in the mailbox, postponing or cancelling it only updates its fields, and those are checked when the message
 * is delivered. So postponing takes no lock, and a stale firing is never handled. */
#include "cell.h"

struct timer {
    saker_timer_event event; /* Its sender is the actor. */
    struct table_entry entry;
    struct alarm alarm;
    uint64_t due_ms; /* May be later than the alarm's. */
    uint64_t period_ms;
    saker_msg *custom;
    uint8_t mode;
    bool armed;
    bool handling;
    bool cancelled;
};

static void free_timer(saker_msg *msg)
{
    free(SAKER_CONTAINER(msg, struct timer, event.msg));
}

static void fire(saker_runtime *rt, struct alarm *alarm)
{
    saker_msg *msg = &SAKER_CONTAINER(alarm, struct timer, alarm)->event.msg;
    saker__post_lent(rt, msg->sender, msg);
}

static struct timer *new_timer(saker_actor *self, uint16_t type, uint64_t key)
{
    struct timer *timer = malloc(sizeof *timer);
    if (timer == NULL) return NULL;
    *timer = (struct timer){
        .event = {{.destroy = free_timer, .sender = ref_of(self), .type = type, .flags = MSG_LENT}, key},
        .entry.key = key,
        .alarm.fire = fire,
    };
    return timer;
}

static void arm(saker_runtime *rt, struct timer *timer, uint64_t due_ms)
{
    timer->due_ms = due_ms;
    if (timer->armed && (due_ms >= timer->alarm.due_ms || !saker__alarm_cancel(rt, &timer->alarm))) return;
    timer->armed = true;
    saker__alarm_set(rt, &timer->alarm, due_ms);
}

/* Cancels a timer that has already been removed from the actor's table. */
static void cancel(saker_runtime *rt, struct timer *timer)
{
    saker_msg_free(rt, timer->custom);
    timer->cancelled = true;
    if (timer->armed && saker__alarm_cancel(rt, &timer->alarm)) timer->armed = false;
    if (!timer->armed && !timer->handling) free(timer);
}

static struct timer *find(const saker_actor *self, uint64_t key)
{
    struct table_entry *entry = self->extras != NULL ? saker__table_find(&self->extras->timers, key) : NULL;
    return entry != NULL ? SAKER_CONTAINER(entry, struct timer, entry) : NULL;
}

static saker_status start(saker_actor *self, uint64_t key, uint64_t delay_ms, saker_timer_mode mode,
                          saker_msg *custom)
{
    saker_runtime *rt = saker__current.rt;
    struct timer *timer = find(self, key);
    if (timer == NULL) {
        timer = saker__extras(self) != NULL ? new_timer(self, SAKER_MSG_TIMER, key) : NULL;
        if (timer == NULL) return SAKER_ENOMEM;
        saker__table_add(&self->extras->timers, &timer->entry);
    }
    saker_msg_free(rt, timer->custom);
    timer->custom = custom;
    timer->mode = (uint8_t)mode;
    timer->period_ms = smaller(delay_ms, WHEEL_LAST_MS);
    timer->event.msg.trace = saker__current.trace;
    arm(rt, timer, saker__due_ms(rt, delay_ms));
    return SAKER_OK;
}

saker_status saker_timer_start(saker_actor *self, uint64_t key, uint64_t delay_ms, saker_timer_mode mode)
{
    if (mode > SAKER_TIMER_FIXED_RATE || (mode != SAKER_TIMER_ONCE && delay_ms == 0)) return SAKER_EINVAL;
    return start(self, key, delay_ms, mode, NULL);
}

saker_status saker_timer_send(saker_actor *self, uint64_t key, uint64_t delay_ms, saker_msg *msg)
{
    if (msg->flags & MSG_LENT) return SAKER_EINVAL;
    take_ownership(msg);
    msg->sender = ref_of(self);
    msg->trace = saker__current.trace;
    saker_status status = start(self, key, delay_ms, SAKER_TIMER_ONCE, msg);
    if (status != SAKER_OK) msg_release(saker__current.rt, msg);
    return status;
}

void saker_timer_cancel(saker_actor *self, uint64_t key)
{
    struct timer *timer = find(self, key);
    if (timer == NULL) return;
    saker__table_remove(&self->extras->timers, &timer->entry);
    cancel(saker__current.rt, timer);
}

bool saker_timer_active(const saker_actor *self, uint64_t key)
{
    const struct timer *timer = find(self, key);
    return timer != NULL && (timer->armed || timer->mode != SAKER_TIMER_ONCE);
}

static void cancel_entry(struct table_entry *entry, void *rt)
{
    cancel(rt, SAKER_CONTAINER(entry, struct timer, entry));
}

void saker__timers_cancel(saker_runtime *rt, saker_actor *actor)
{
    saker__table_drain(&actor->extras->timers, cancel_entry, rt);
}

saker_status saker_receive_timeout(saker_actor *self, uint64_t delay_ms)
{
    saker_runtime *rt = saker__current.rt;
    if (delay_ms == 0) {
        if (!(self->flags & ACTOR_RECEIVE_TIMEOUT)) return SAKER_OK;
        cancel(rt, self->extras->rare->receive_timer);
        self->extras->rare->receive_timer = NULL;
        self->flags &= (uint16_t)~ACTOR_RECEIVE_TIMEOUT;
        saker__current.ignore_for_timeout = false;
        return SAKER_OK;
    }
    struct rare *rare = saker__rare(self);
    if (rare == NULL) return SAKER_ENOMEM;
    if (rare->receive_timer == NULL) rare->receive_timer = new_timer(self, SAKER_MSG_RECEIVE_TIMEOUT, 0);
    if (rare->receive_timer == NULL) return SAKER_ENOMEM;
    self->flags |= ACTOR_RECEIVE_TIMEOUT;
    rare->receive_timer->mode = SAKER_TIMER_FIXED_DELAY;
    rare->receive_timer->period_ms = delay_ms;
    arm(rt, rare->receive_timer, saker__due_ms(rt, delay_ms));
    return SAKER_OK;
}

void saker_receive_timeout_ignore(saker_actor *self)
{
    saker__current.ignore_for_timeout = self->flags & ACTOR_RECEIVE_TIMEOUT;
}

void saker__receive_timeout_restart(saker_runtime *rt, saker_actor *actor)
{
    struct timer *timer = actor->extras->rare->receive_timer;
    if (!saker__current.ignore_for_timeout) arm(rt, timer, saker__due_ms(rt, timer->period_ms));
    saker__current.ignore_for_timeout = false;
}

static void after_firing(saker_runtime *rt, saker_actor *actor, struct timer *timer)
{
    if (timer->armed) return; /* The handler started it again. */
    if (timer->cancelled) {
        free(timer);
    } else if (timer->mode == SAKER_TIMER_FIXED_DELAY) {
        arm(rt, timer, saker__due_ms(rt, timer->period_ms));
    } else if (timer->mode == SAKER_TIMER_FIXED_RATE) {
        arm(rt, timer, smaller(timer->due_ms + timer->period_ms, WHEEL_LAST_MS));
    } else {
        saker__table_remove(&actor->extras->timers, &timer->entry);
        free(timer);
    }
}

void saker__timer_deliver(saker_runtime *rt, saker_actor *actor, saker_msg *msg)
{
    struct timer *timer = SAKER_CONTAINER(msg, struct timer, event.msg);
    timer->armed = false;
    if (timer->cancelled) {
        free(timer);
        return;
    }
    if (timer->due_ms > timer->alarm.due_ms && timer->due_ms > saker_now_ms(rt)) {
        arm(rt, timer, timer->due_ms);
        return;
    }
    saker_msg *custom = timer->custom;
    timer->custom = NULL;
    timer->handling = true;
    /* A copy, since a handler that starts the timer again hands the original back to the wheel. */
    saker_timer_event event = timer->event;
    saker__handle(rt, actor, custom != NULL ? custom : &event.msg);
    timer->handling = false;
    after_firing(rt, actor, timer);
}
