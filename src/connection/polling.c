#include "connection/polling.h"

#include <errno.h>
#include <sys/epoll.h>

enum { EVENTS_A_TURN = 1024 };

static const struct {
    unsigned saker, epoll;
} event_bits[] = {
    {SAKER_IO_READ, EPOLLIN | EPOLLHUP},
    {SAKER_IO_WRITE, EPOLLOUT | EPOLLHUP},
    {SAKER_IO_HANGUP, EPOLLRDHUP | EPOLLHUP},
    {SAKER_IO_ERROR, EPOLLERR},
};

static int control(struct connection *connection, int operation, unsigned events)
{
    /* epoll reports errors and hang-ups unasked. When nothing is wanted, EPOLLONESHOT stops them repeating.
     */
    struct epoll_event event = {.events = events ? 0 : EPOLLONESHOT, .data.ptr = connection};
    for (size_t i = 0; i < COUNT_OF(event_bits); i++)
        if (events & event_bits[i].saker) event.events |= event_bits[i].epoll;
    connection->wanted_events = (uint8_t)events;
    return epoll_ctl(connection->pipeline.worker->epoll_fd, operation, connection->pipeline.fd, &event);
}

saker_status polling_start(saker_actor *self, struct connection *connection)
{
    const unsigned events = SAKER_IO_READ | SAKER_IO_HANGUP;
    if (connection_frontend(connection)->connections <= DIRECT_POLLS)
        return saker_io_open(self, connection->pipeline.fd, events, &connection->io);
    return control(connection, EPOLL_CTL_ADD, events) == 0 ? SAKER_OK : -errno;
}

void polling_change_shared(struct connection *connection, unsigned events)
{
    control(connection, EPOLL_CTL_MOD, events);
}

void polling_stop(struct connection *connection)
{
    if (connection->io)
        saker_io_close(connection->io);
    else
        control(connection, EPOLL_CTL_DEL, 0);
}

void polling_dispatch(struct frontend_worker *worker)
{
    struct epoll_event events[EVENTS_A_TURN];
    int count = epoll_wait(worker->epoll_fd, events, EVENTS_A_TURN, 0);
    for (int at = 0; at < count; at++) {
        struct connection *connection = events[at].data.ptr;
        /* One message at a time is enough. If there is no memory for it, the next poll tries again. */
        if (!connection->ready_events &&
            saker_tell(worker->frontend->service.runtime, connection->pipeline.client.batch.reply_to,
                       SOCKET_READY, 0) != SAKER_OK)
            continue;
        for (size_t i = 0; i < COUNT_OF(event_bits); i++)
            if (events[at].events & event_bits[i].epoll) connection->ready_events |= event_bits[i].saker;
    }
}
