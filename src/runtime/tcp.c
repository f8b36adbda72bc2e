/* tcp.c: TCP listeners and connections, as pinned actors over descriptor watches.
 * An error ends the one connection, and reaches its handler as the cause in SAKER_MSG_TCP_CLOSED. */
#include "scheduler.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/* Above the public types, so that no message of the program's can pass for one. */
enum { MSG_WRITE = SAKER_MSG_RESERVED + 0x80, MSG_CLOSE, MSG_HAND_OVER, MSG_CREDIT };

enum {
    READ_SIZE = 64 * 1024,
    DEFAULT_OUTPUT_LIMIT = 4 * 1024 * 1024,
    WRITES_PER_CALL = 64,
    ACCEPTS_PER_EVENT = 64,
    LINGER_MS = 30 * 1000,
    ACCEPT_PAUSE_MS = 100,
};

/* A message from a connection to its handler. Releasing it sends `credit` back to the connection, which reads
 * again only then. That is the back-pressure. */
struct notice {
    saker_bytes bytes;
    saker_msg credit;
    saker_runtime *rt;
    saker_ref connection;
    char data[];
};

struct chunk {
    saker_msg msg;
    size_t size, sent;
    char data[];
};

/* The state of a listener, which uses the first three fields, or of a connection. */
struct tcp_socket {
    int fd;
    saker_tcp_options options;
    saker_io *io;
    struct fifo output;
    size_t unsent;
    saker_status cause;
    bool connected, has_credit, peer_ended, closing, shut_down;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static void free_notice(saker_msg *credit)
{
    free(SAKER_CONTAINER(credit, struct notice, credit));
}

static void return_credit(saker_msg *msg)
{
    struct notice *notice = SAKER_CONTAINER(msg, struct notice, bytes.msg);
    if (saker_try_send(notice->rt, notice->connection, &notice->credit) != SAKER_OK) free(notice);
}

static saker_status notify(saker_actor *self, struct tcp_socket *peer, uint16_t type, const char *data,
                           size_t size)
{
    struct notice *notice = malloc(sizeof *notice + size);
    if (notice == NULL) return SAKER_ENOMEM;
    *notice = (struct notice){.bytes = {.data = notice->data, .size = size},
                              .rt = saker_runtime_of(self),
                              .connection = saker_self(self)};
    saker_msg_init(&notice->bytes.msg, type, return_credit);
    saker_msg_init(&notice->credit, MSG_CREDIT, free_notice);
    memcpy(notice->data, data, size);
    peer->has_credit = false;
    return saker_send(notice->rt, peer->options.handler, &notice->bytes.msg);
}

static saker_status read_some(saker_actor *self, struct tcp_socket *peer)
{
    char buffer[READ_SIZE];
    ssize_t size = recv(peer->fd, buffer, sizeof buffer, 0);
    if (size < 0) return errno == EAGAIN ? SAKER_OK : -errno;
    peer->peer_ended = size == 0;
    if (peer->closing) return SAKER_OK;
    return notify(self, peer, size == 0 ? SAKER_MSG_TCP_ENDED : SAKER_MSG_TCP_DATA, buffer, (size_t)size);
}

static struct chunk *chunk_after(const saker_msg *msg)
{
    return SAKER_CONTAINER(msg->next, struct chunk, msg);
}

static saker_status write_some(saker_runtime *rt, struct tcp_socket *peer)
{
    struct iovec parts[WRITES_PER_CALL];
    struct msghdr header = {.msg_iov = parts};
    const saker_msg *last = peer->output.newest;
    do {
        struct chunk *chunk = chunk_after(last);
        parts[header.msg_iovlen++] = (struct iovec){chunk->data + chunk->sent, chunk->size - chunk->sent};
        last = &chunk->msg;
    } while (last != peer->output.newest && header.msg_iovlen < WRITES_PER_CALL);

    ssize_t written = sendmsg(peer->fd, &header, MSG_NOSIGNAL);
    if (written < 0) return errno == EAGAIN ? SAKER_OK : -errno;
    peer->unsent -= (size_t)written;
    for (size_t left = (size_t)written; left > 0;) {
        struct chunk *chunk = chunk_after(peer->output.newest);
        size_t part = smaller(left, chunk->size - chunk->sent);
        chunk->sent += part;
        left -= part;
        if (chunk->sent == chunk->size) saker_msg_free(rt, fifo_pop(&peer->output));
    }
    return SAKER_OK;
}

static saker_status on_ready(saker_actor *self, struct tcp_socket *peer, unsigned events)
{
    if (!peer->connected || (events & SAKER_IO_ERROR)) {
        int error = 0;
        getsockopt(peer->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
        if (error != 0) return -error;
    }
    if (!peer->connected) {
        peer->connected = true;
        return notify(self, peer, SAKER_MSG_TCP_OPENED, "", 0);
    }
    saker_status status = SAKER_OK;
    if ((events & SAKER_IO_WRITE) && peer->unsent > 0) status = write_some(saker_runtime_of(self), peer);
    return status == SAKER_OK && (events & SAKER_IO_READ) ? read_some(self, peer) : status;
}

static saker_status on_write(saker_actor *self, struct tcp_socket *peer, struct chunk *chunk)
{
    if (peer->closing || chunk->size == 0) return SAKER_OK;
    if (peer->unsent > peer->options.output_limit) return SAKER_EFULL;
    bool was_flushed = peer->connected && peer->unsent == 0;
    saker_keep(self);
    fifo_push(&peer->output, &chunk->msg);
    peer->unsent += chunk->size;
    return was_flushed ? write_some(saker_runtime_of(self), peer) : SAKER_OK;
}

static saker_status on_message(saker_actor *self, struct tcp_socket *peer, saker_msg *msg)
{
    switch (msg->type) {
    case SAKER_MSG_IO: return on_ready(self, peer, ((saker_io_event *)msg)->events);
    case MSG_WRITE: return on_write(self, peer, (struct chunk *)msg);
    case MSG_CREDIT: peer->has_credit = true; return SAKER_OK;
    case MSG_CLOSE:
        if (peer->closing) return SAKER_OK;
        peer->closing = true;
        return saker_timer_start(self, 0, LINGER_MS, SAKER_TIMER_ONCE);
    case MSG_HAND_OVER:
        saker_unwatch(self, peer->options.handler);
        peer->options.handler.id = (uint64_t)saker_number(msg);
        return saker_watch(self, peer->options.handler);
    case SAKER_MSG_TIMER: return peer->unsent > 0 ? SAKER_ETIMEOUT : SAKER_STOP;
    case SAKER_MSG_TERMINATED:
        /* The handler has stopped. If it asked to close first, what it wrote is still sent. */
        return peer->closing ? SAKER_OK : SAKER_STOP;
    default: return SAKER_UNHANDLED;
    }
}

static saker_status connection_receive(saker_actor *self, void *state, saker_msg *msg)
{
    struct tcp_socket *peer = state;
    saker_status result = on_message(self, peer, msg);
    if (result < 0) peer->cause = result;
    bool flushed = peer->connected && peer->unsent == 0;
    if (result < 0 || result == SAKER_STOP || (peer->closing && flushed && peer->peer_ended))
        return SAKER_STOP;

    /* Closing with input unread would reset the connection, and could lose the last bytes written. */
    if (peer->closing && flushed && !peer->shut_down) {
        shutdown(peer->fd, SHUT_WR);
        peer->shut_down = true;
    }
    bool has_room = peer->has_credit && peer->unsent <= peer->options.output_limit / 2;
    bool reading = peer->connected && !peer->peer_ended && (peer->closing || has_room);
    saker_io_want(peer->io, (reading ? SAKER_IO_READ : 0) | (flushed ? 0 : SAKER_IO_WRITE));
    return result;
}

static saker_status open_endpoint(saker_actor *self, struct tcp_socket *endpoint, unsigned events)
{
    endpoint->cause = saker_watch(self, endpoint->options.handler);
    if (endpoint->cause == SAKER_OK)
        endpoint->cause = saker_io_open(self, endpoint->fd, events, &endpoint->io);
    return endpoint->cause;
}

static saker_status connection_start(saker_actor *self, void *state)
{
    struct tcp_socket *peer = state;
    setsockopt(peer->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return open_endpoint(self, peer, SAKER_IO_WRITE) == SAKER_OK ? SAKER_OK : SAKER_STOP;
}

static void connection_stop(saker_actor *self, void *state)
{
    struct tcp_socket *peer = state;
    saker_runtime *rt = saker_runtime_of(self);
    while (peer->output.newest != NULL) saker_msg_free(rt, fifo_pop(&peer->output));
    if (saker_alive(rt, peer->options.handler))
        saker_tell(rt, peer->options.handler, SAKER_MSG_TCP_CLOSED, peer->cause);
}

static void close_socket(void *state)
{
    close(((struct tcp_socket *)state)->fd);
}

/* Takes over fd. */
static saker_status spawn_endpoint(saker_runtime *rt, const saker_behavior *behavior, int fd,
                                   const saker_tcp_options *options, saker_ref *out)
{
    struct tcp_socket endpoint = {.fd = fd, .options = *options};
    endpoint.options.host = NULL;
    if (options->output_limit == 0) endpoint.options.output_limit = DEFAULT_OUTPUT_LIMIT;
    saker_spawn_options placed = {.state = &endpoint,
                                  .parent = options->parent,
                                  .placement = SAKER_ON_WORKER,
                                  .worker = atomic_fetch_add(&rt->next_pin, 1)};
    saker_status status = saker_spawn(rt, behavior, &placed, out);
    if (status != SAKER_OK) close(fd);
    return status;
}

static const saker_behavior connection_behavior = {
    .receive = connection_receive,
    .start = connection_start,
    .stop = connection_stop,
    .release = close_socket,
    .state_size = sizeof(struct tcp_socket),
};

static saker_status accept_some(saker_actor *self, const struct tcp_socket *listener)
{
    for (unsigned i = 0; i < ACCEPTS_PER_EVENT; i++) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            spawn_endpoint(saker_runtime_of(self), &connection_behavior, fd, &listener->options, NULL);
        } else if (errno == EAGAIN) {
            break;
        } else if (errno != ECONNABORTED) {
            /* Out of descriptors, most likely. The socket stays readable, so trying on would spin. */
            if (saker_timer_start(self, 0, ACCEPT_PAUSE_MS, SAKER_TIMER_ONCE) == SAKER_OK)
                saker_io_want(listener->io, 0);
            break;
        }
    }
    return SAKER_OK;
}

static saker_status listener_receive(saker_actor *self, void *state, saker_msg *msg)
{
    const struct tcp_socket *listener = state;
    switch (msg->type) {
    case SAKER_MSG_IO: return accept_some(self, listener);
    case SAKER_MSG_TIMER: saker_io_want(listener->io, SAKER_IO_READ); return SAKER_OK;
    case SAKER_MSG_TERMINATED: return SAKER_STOP;
    default: return SAKER_UNHANDLED;
    }
}

static saker_status listener_start(saker_actor *self, void *state)
{
    return open_endpoint(self, state, SAKER_IO_READ);
}

/* Returns a socket for the address that options name, or a negative status. */
static int open_socket(const saker_tcp_options *options, union socket_address *address)
{
    const char *host = options->host != NULL ? options->host : "127.0.0.1";
    if (uv_ip4_addr(host, options->port, &address->v4) != 0 &&
        uv_ip6_addr(host, options->port, &address->v6) != 0) {
        return SAKER_EINVAL;
    }
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd >= 0 ? fd : -errno;
}

static saker_status close_on_error(int fd)
{
    saker_status status = -errno;
    close(fd);
    return status;
}

saker_status saker_tcp_listen(saker_runtime *rt, const saker_tcp_options *options, saker_ref *listener,
                              uint16_t *port)
{
    static const saker_behavior behavior = {
        .receive = listener_receive,
        .start = listener_start,
        .release = close_socket,
        .state_size = sizeof(struct tcp_socket),
    };
    union socket_address address = {0};
    int fd = open_socket(options, &address);
    if (fd < 0) return fd;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, &address.any, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, &address.any, &(socklen_t){sizeof address}) != 0) {
        return close_on_error(fd);
    }
    if (port != NULL)
        *port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
    return spawn_endpoint(rt, &behavior, fd, options, listener);
}

saker_status saker_tcp_connect(saker_runtime *rt, const saker_tcp_options *options, saker_ref *connection)
{
    union socket_address address = {0};
    int fd = open_socket(options, &address);
    if (fd < 0) return fd;
    if (connect(fd, &address.any, sizeof address) != 0 && errno != EINPROGRESS) return close_on_error(fd);
    return spawn_endpoint(rt, &connection_behavior, fd, options, connection);
}

saker_status saker_tcp_write(saker_runtime *rt, saker_ref connection, const void *data, size_t size)
{
    struct chunk *chunk = size < SSIZE_MAX ? saker_msg_new(rt, MSG_WRITE, sizeof *chunk + size) : NULL;
    if (chunk == NULL) return SAKER_ENOMEM;
    chunk->size = size;
    chunk->sent = 0;
    if (size > 0) memcpy(chunk->data, data, size);
    return saker_send(rt, connection, &chunk->msg);
}

saker_status saker_tcp_close(saker_runtime *rt, saker_ref connection)
{
    return saker_tell(rt, connection, MSG_CLOSE, 0);
}

saker_status saker_tcp_hand_over(saker_runtime *rt, saker_ref connection, saker_ref handler)
{
    return saker_tell(rt, connection, MSG_HAND_OVER, (int64_t)handler.id);
}
