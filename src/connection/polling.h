/* polling.h: tells a connection when its socket is ready.
 *
 * A saker_io is the quickest way, but it is a quarter of a waiting connection's memory. So only the first
 * DIRECT_POLLS open connections have one. The others share an epoll set on each worker, which the worker's
 * connection supervisor watches through a single saker_io. That costs one more system call for each round of
 * events, however many sockets are ready in it. Either way readiness is level-triggered, and only a hint. */
#ifndef CONNECTION_POLLING_H
#define CONNECTION_POLLING_H

#include "connection/state.h"

enum { DIRECT_POLLS = 256 };

/* Starts polling for input and for a hang-up. The connection then gets SAKER_MSG_IO or SOCKET_READY. */
MUST_CHECK saker_status polling_start(saker_actor *self, struct connection *connection);
void polling_stop(struct connection *connection);

void polling_change_shared(struct connection *connection, unsigned events);

/* Replaces the wanted SAKER_IO_ events. It costs nothing if they are the same, and cannot fail. */
static inline void polling_want(struct connection *connection, unsigned events)
{
    if (connection->io)
        saker_io_want(connection->io, events);
    else if (events != connection->wanted_events)
        polling_change_shared(connection, events);
}

/* The SAKER_IO_ events that either message reports. Call it once for each such message. */
static inline unsigned polling_take_events(struct connection *connection, const saker_msg *msg)
{
    if (msg->type == SAKER_MSG_IO) return ((const saker_io_event *)msg)->events;
    unsigned ready = connection->ready_events;
    connection->ready_events = 0;
    return connection->wanted_events ? ready & (connection->wanted_events | SAKER_IO_ERROR) : 0;
}

/* For the supervisor, when the worker's epoll set is readable: sends SOCKET_READY to each ready connection.
 */
void polling_dispatch(struct frontend_worker *worker);

#endif
