/* inbox.c: an actor under /system that queues its mail for a thread outside the runtime. The inbox is
 * reference-counted between that actor and the program. */
#include "cell.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct saker_inbox {
    saker_runtime *rt;
    saker_ref ref;
    int fd;
    atomic_uint holders;
    struct condvar condvar;
    struct fifo mail;
};

static void free_inbox(saker_inbox *inbox)
{
    for (saker_msg *msg = NULL; (msg = fifo_pop(&inbox->mail)) != NULL;) saker_msg_free(inbox->rt, msg);
    saker__condvar_destroy(&inbox->condvar);
    if (inbox->fd >= 0) close(inbox->fd);
    free(inbox);
}

static void release_inbox(void *state)
{
    saker_inbox *inbox = state;
    if (atomic_fetch_sub(&inbox->holders, 1) == 1) free_inbox(inbox);
}

static saker_status receive(saker_actor *self, void *state, saker_msg *msg)
{
    saker_inbox *inbox = state;
    saker_keep(self);
    pthread_mutex_lock(&inbox->condvar.lock);
    if (inbox->mail.newest == NULL) eventfd_write(inbox->fd, 1);
    fifo_push(&inbox->mail, msg);
    pthread_mutex_unlock(&inbox->condvar.lock);
    pthread_cond_signal(&inbox->condvar.changed);
    return SAKER_OK;
}

saker_status saker_inbox_open(saker_runtime *rt, saker_inbox **out)
{
    static const saker_behavior behavior = {.receive = receive, .release = release_inbox};
    saker_inbox *inbox = calloc(1, sizeof *inbox);
    if (inbox == NULL) return SAKER_ENOMEM;
    inbox->rt = rt;
    STORE_RELAXED(inbox->holders, 2);
    saker__condvar_init(&inbox->condvar);
    inbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    saker_spawn_options options = {.state = inbox, .parent = rt->system};
    saker_status status = inbox->fd < 0 ? -errno : saker_spawn(rt, &behavior, &options, &inbox->ref);
    if (status != SAKER_OK) {
        free_inbox(inbox);
        return status;
    }
    *out = inbox;
    return SAKER_OK;
}

void saker_inbox_close(saker_inbox *inbox)
{
    if (inbox == NULL) return;
    saker_stop(inbox->rt, inbox->ref);
    release_inbox(inbox);
}

saker_ref saker_inbox_ref(const saker_inbox *inbox)
{
    return inbox->ref;
}

saker_status saker_inbox_send(saker_inbox *inbox, saker_ref to, saker_msg *msg)
{
    if (msg->flags & MSG_LENT) return SAKER_EINVAL;
    msg->sender = inbox->ref;
    return saker_forward(inbox->rt, to, msg);
}

int saker_inbox_fd(const saker_inbox *inbox)
{
    return inbox->fd;
}

saker_msg *saker_inbox_take(saker_inbox *inbox, uint64_t timeout_ms)
{
    pthread_mutex_lock(&inbox->condvar.lock);
    if (inbox->mail.newest == NULL && timeout_ms > 0 && may_wait()) {
        uint64_t deadline_ns = saker__deadline_ns(inbox->rt, timeout_ms);
        while (inbox->mail.newest == NULL && saker__condvar_wait(inbox->rt, &inbox->condvar, deadline_ns))
            continue;
    }
    saker_msg *msg = fifo_pop(&inbox->mail);
    eventfd_t count = 0;
    if (msg != NULL && inbox->mail.newest == NULL) eventfd_read(inbox->fd, &count);
    pthread_mutex_unlock(&inbox->condvar.lock);
    return msg;
}
