/* io.c: descriptor readiness as messages. The actor is pinned to the worker that polls its descriptors, so
 * nothing here is shared between workers. Each watch embeds its event message, which is therefore in the
 * mailbox at most once. */
#include "cell.h"

enum { WANTABLE = SAKER_IO_READ | SAKER_IO_WRITE | SAKER_IO_HANGUP };

_Static_assert((int)SAKER_IO_READ == UV_READABLE && (int)SAKER_IO_WRITE == UV_WRITABLE &&
                   (int)SAKER_IO_HANGUP == UV_DISCONNECT,
               "events pass to and from libuv unchanged");

struct saker_io {
    saker_io_event event; /* Its sender is the actor. */
    uv_poll_t poll;       /* Its data is the actor, until the watch is closed. */
    LIST_ENTRY(saker_io) link;
    uint8_t wanted, polled, ready;
    bool queued; /* The event is in the mailbox, or being handled. */
    bool poll_closed;
};

static void free_if_done(saker_io *io)
{
    if (io->poll_closed && !io->queued) free(io);
}

static void drop_event(saker_msg *msg)
{
    saker_io *io = SAKER_CONTAINER(msg, saker_io, event.msg);
    io->queued = false;
    free_if_done(io);
}

static void on_closed(uv_handle_t *handle)
{
    saker_io *io = SAKER_CONTAINER(handle, saker_io, poll);
    SAKER_CONTAINER(handle->loop, struct worker, loop)->io_count--;
    io->poll_closed = true;
    free_if_done(io);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    saker_io *io = SAKER_CONTAINER(poll, saker_io, poll);
    const saker_actor *actor = poll->data;
    io->ready |= (uint8_t)(status < 0 ? WANTABLE | SAKER_IO_ERROR : events);
    /* libuv stops polling a descriptor after an error. Stop for a suspended actor too: it will not read, so
     * the level-triggered event would make the worker spin. */
    if (status < 0 || actor->phase != PHASE_RUNNING) {
        uv_poll_stop(poll);
        io->polled = 0;
    }
    struct worker *worker = SAKER_CONTAINER(poll->loop, struct worker, loop);
    worker->unhandled_events++;
    if (io->queued) return;
    io->queued = true;
    saker__post_lent(worker->rt, io->event.msg.sender, &io->event.msg);
}

void saker_io_want(saker_io *io, unsigned events)
{
    io->wanted = events & WANTABLE;
    if (io->wanted == io->polled) return;
    io->polled = io->wanted;
    uv_poll_start(&io->poll, io->wanted, on_ready); /* With no events it stops. */
}

saker_status saker_io_open(saker_actor *self, int fd, unsigned events, saker_io **out)
{
    if (!(self->flags & ACTOR_PINNED)) return SAKER_ETHREAD;
    if (fd < 0) return UV_EBADF;
    saker_io *io = saker__extras(self) != NULL ? calloc(1, sizeof *io) : NULL;
    if (io == NULL) return SAKER_ENOMEM;
    saker_status status = uv_poll_init(&saker__current.worker->loop, &io->poll, fd);
    if (status != SAKER_OK) {
        free(io);
        return status;
    }
    io->event = (saker_io_event){
        .msg = {.destroy = drop_event, .sender = ref_of(self), .type = SAKER_MSG_IO, .flags = MSG_LENT},
        .io = io,
        .fd = fd,
    };
    io->poll.data = self;
    LIST_INSERT_HEAD(&self->extras->ios, io, link);
    saker__current.worker->io_count++;
    saker_io_want(io, events);
    *out = io;
    return SAKER_OK;
}

void saker_io_close(saker_io *io)
{
    if (io == NULL) return;
    LIST_REMOVE(io, link);
    io->wanted = 0;
    io->poll.data = NULL;
    uv_close((uv_handle_t *)&io->poll, on_closed);
}

void saker__ios_close(saker_actor *actor)
{
    while (!LIST_EMPTY(&actor->extras->ios)) saker_io_close(LIST_FIRST(&actor->extras->ios));
}

void saker__io_deliver(saker_runtime *rt, saker_actor *actor, saker_msg *msg)
{
    saker_io *io = SAKER_CONTAINER(msg, saker_io, event.msg);
    io->event.events = io->wanted != 0 ? io->ready & (io->wanted | SAKER_IO_ERROR) : 0;
    io->ready = 0;
    if (io->event.events != 0) saker__handle(rt, actor, msg);
    if (io->poll.data != NULL) saker_io_want(io, io->wanted);
    drop_event(msg);
}
