#include "connection/connection.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "connection/audit.h"
#include "connection/batching.h"
#include "connection/deadlines.h"
#include "connection/polling.h"
#include "connection/reply_memory.h"
#include "connection/socket.h"
#include "connection/transport.h"
#include "connection/unblock.h"

enum { STEPS_A_TURN = 16, LINGER_MS = 2000 };

/* A lingering close, as in nginx. Closing a socket that has unread input sends a reset, which can destroy the
 * last reply on its way, so the input is read and dropped for a while first. */
static saker_status linger(saker_actor *self, struct connection *connection)
{
    int fd = connection->pipeline.fd, unread = 0;
    if (connection->tls) tls_finish(connection->tls, !connection->broken);
    connection->tls = NULL;
    if (connection->broken || connection->input_ended) return SAKER_STOP;
    if (!socket_is_mid_request(connection) && (ioctl(fd, FIONREAD, &unread) != 0 || !unread))
        return SAKER_STOP;
    shutdown(fd, SHUT_WR);
    pipeline_drop_input(&connection->pipeline);
    connection->lingering = true;
    polling_want(connection, SAKER_IO_READ);
    return saker_timer_start(self, TIMER_LINGER, LINGER_MS, SAKER_TIMER_ONCE) == SAKER_OK ? SAKER_OK
                                                                                          : SAKER_STOP;
}

/* Ends the store's session, which returns the client's open reads to their queues, and only then closes the
 * socket. A client that sees the close can rely on those messages being back. */
static saker_status finish(saker_actor *self, struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    client_close(&pipeline->client);
    reservation_release(connection);
    reservation_end_overdraft(connection, BUDGET_INPUT);
    reservation_end_overdraft(connection, BUDGET_REPLY);
    pipeline_clear(pipeline);
    if (pipeline->client.batch.session) {
        if (pipeline_end_session(pipeline))
            batching_send(connection);
        else
            batching_yield(connection);
    }
    if (!connection->suspended) return linger(self, connection);
    polling_want(connection, 0);
    return SAKER_OK;
}

/* Chooses the socket events to poll for. Changing them costs a system call, so reading stays enabled while a
 * batch is at the store, and is paused only if input does arrive then. */
static void update_poll_events(struct connection *connection)
{
    if (connection->read_paused && socket_wants_input(connection)) connection->read_paused = false;
    unsigned events = connection->read_paused || connection->read_needs_write ? 0 : SAKER_IO_READ;
    if (!connection->hung_up) events |= SAKER_IO_HANGUP;
    if (connection->unsent || (connection->read_needs_write && !connection->read_paused))
        events |= SAKER_IO_WRITE;
    polling_want(connection, connection->broken ? 0 : events);
}

/* Whether to stop waiting for buffer memory. A client that hangs up in line has probably timed out, and
 * messages that were taken for it would be lost. */
static bool should_leave_line(const struct connection *connection)
{
    if (connection->broken) return true;
    if (connection->ticket->use == BUDGET_INPUT) return connection_frontend(connection)->draining;
    return connection->hung_up && (connection->offer || pipeline_will_take(&connection->pipeline));
}

/* Parses, submits and answers requests until the connection has to wait for something. */
static saker_status advance(saker_actor *self, struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    for (int steps = 0; !connection->suspended; steps++) {
        if (connection->broken) return finish(self, connection);
        if (socket_output_is_full(connection) || (pipeline->continued && connection->unsent)) break;
        if (steps == STEPS_A_TURN) {
            batching_yield(connection);
            break;
        }
        if (!pipeline_is_busy(pipeline) && !batching_begin(connection)) {
            bool ended = connection->input_ended || connection->broken || pipeline->client.closing ||
                         connection_frontend(connection)->draining;
            if (ended && !connection->unsent) return finish(self, connection);
            break;
        }
        enum step step = pipeline_answer(pipeline, socket_output(connection));
        if (socket_output(connection)->size) socket_flush(connection);
        if (step == STEP_DONE) batching_end(connection);
        if (step == STEP_STORE && !connection->broken) batching_submit(self, connection);
        if (step == STEP_ACTION) batching_act(connection);
    }
    if (connection->broken) batching_stop_waiting(connection);
    if (connection->ticket && should_leave_line(connection)) reservation_cancel(connection);
    reply_memory_end_overdraft(connection);
    deadlines_arm(self, connection);
    update_poll_events(connection);
    return SAKER_OK;
}

static void on_socket(struct connection *connection, unsigned events)
{
    if (events & SAKER_IO_ERROR) {
        socket_abort(connection);
        return;
    }
    if ((events & SAKER_IO_WRITE) && connection->unsent) socket_flush(connection);
    if ((events & SAKER_IO_READ) || ((events & SAKER_IO_WRITE) && connection->read_needs_write)) {
        connection->read_paused = !socket_wants_input(connection);
        if (!connection->read_paused) socket_read(connection);
    }
    if ((events & SAKER_IO_HANGUP) || connection->input_ended) {
        connection->hung_up = true;
        batching_stop_waiting(connection);
    }
}

static void on_retry(struct connection *connection)
{
    connection->pipeline.admission_ms = elapsed_ms(connection);
    connection->suspended = false;
}

static void on_reserved(struct connection *connection)
{
    if (connection->ticket->use == BUDGET_REPLY)
        reply_memory_on_reserved(connection);
    else if (reservation_accept(connection))
        socket_grow_input(connection);
}

static saker_status receive_lingering(struct connection *connection, const saker_msg *msg)
{
    if (msg->type == SAKER_MSG_IO || msg->type == SOCKET_READY)
        return !polling_take_events(connection, msg) || socket_discard_input(connection) ? SAKER_OK
                                                                                         : SAKER_STOP;
    bool is_over = msg->type == SAKER_MSG_TIMER && ((const saker_timer_event *)msg)->key == TIMER_LINGER;
    return is_over ? SAKER_STOP : SAKER_OK;
}

static saker_status receive_open(saker_actor *self, struct connection *connection, saker_msg *msg)
{
    switch (msg->type) {
    case SAKER_MSG_IO:
    case SOCKET_READY: on_socket(connection, polling_take_events(connection, msg)); break;
    case STORE_BATCH_DONE:
        batching_on_return(connection);
        if (connection->pipeline.client.batch.cut_short) pipeline_cut_short(&connection->pipeline);
        if (!pipeline_is_busy(&connection->pipeline))
            connection->pipeline.client.batch.session = NULL; /* The batch was its OP_END_SESSION. */
        break;
    case STORE_WAIT_BEGUN: reservation_release(connection); break;
    case STORE_OFFER: reply_memory_on_offer(connection); break;
    case ADMITTED:
        connection->pipeline.admission_ms = elapsed_ms(connection);
        batching_send(connection);
        break;
    case RESERVED: on_reserved(connection); break;
    case CONTROL_RELOAD: {
        const struct reload_message *reload = (struct reload_message *)msg;
        batching_finish_reload(connection, reload->failed ? reload->error.text : NULL);
        break;
    }
    case SAKER_MSG_TIMER:
        if (((saker_timer_event *)msg)->key == TIMER_RETRY)
            on_retry(connection);
        else
            deadlines_check(connection);
        break;
    case RESUME: connection->suspended = false; break;
    case DRAIN: break;
    default: return SAKER_UNHANDLED;
    }
    return advance(self, connection);
}

static saker_status receive(saker_actor *self, void *state, saker_msg *msg)
{
    struct connection *connection = state;
    if (connection->lingering) return receive_lingering(connection, msg);
    saker_status status = receive_open(self, connection, msg);
    worker_report_buffers(connection->pipeline.worker);
    return status;
}

/* Starting and stopping. */

static saker_status start(saker_actor *self, void *state)
{
    struct connection *connection = state;
    struct pipeline *pipeline = &connection->pipeline;
    struct frontend *frontend = connection_frontend(connection);
    if (pipeline->client.tls) {
        pthread_mutex_lock(&frontend->tls_lock);
        connection->tls = tls_accept(frontend->tls, pipeline->fd);
        pthread_mutex_unlock(&frontend->tls_lock);
        if (!connection->tls) return SAKER_ENOMEM;
    }
    saker_status status = polling_start(self, connection);
    if (status != SAKER_OK) return status;
    pipeline->client.batch.reply_to = saker_self(self);
    pipeline->client.batch.is_abandoned = batching_is_abandoned;
    LIST_INSERT_HEAD(&pipeline->worker->connections, connection, link);
    counter_add(&pipeline_stats(pipeline)->opened, 1);
    pipeline_open(pipeline);
    deadlines_arm(self, connection);
    if (frontend->draining) batching_yield(connection);
    return SAKER_OK;
}

static void stop(saker_actor *self, void *state)
{
    (void)self;
    struct connection *connection = state;
    LIST_REMOVE(connection, link);
    polling_stop(connection);
    socket_abort(connection);
    pipeline_close(&connection->pipeline);
    worker_report_buffers(connection->pipeline.worker);
}

static void release(void *state)
{
    struct connection *connection = state;
    struct frontend *frontend = connection_frontend(connection);
    if (connection->tls) tls_finish(connection->tls, false);
    close(connection->pipeline.fd);
    free(connection);
    frontend->connections--;
}

static const saker_behavior connection_behavior = {
    .receive = receive, .start = start, .stop = stop, .release = release};

static void refuse_connection(struct connection *connection)
{
    struct pipeline *pipeline = &connection->pipeline;
    struct buffer *out = socket_output(connection);
    pipeline_refuse(pipeline, REFUSAL_OVERLOADED, "too many connections; try again shortly", out);
    if (pipeline->client.tls) out->size = 0;
    socket_discard_input(connection);
    socket_flush(connection);
    socket_abort(connection);
    pipeline_close(pipeline);
}

void connection_accept(struct frontend *frontend, unsigned port, int fd)
{
    saker_runtime *runtime = frontend->service.runtime;
    struct connection *connection =
        calloc(1, sizeof *connection + frontend->ports[port].protocol->state_size);
    if (!connection) {
        close(fd);
        return;
    }
    uint64_t id = ++frontend->accepted;
    bool has_room = ++frontend->connections <= frontend->limits.connections;
    unsigned index = has_room ? worker_of_connection(frontend, id) : (unsigned)saker_worker_index(runtime);
    pipeline_init(&connection->pipeline, &frontend->workers[index], port, connection->state);
    connection->pipeline.id = id;
    connection->pipeline.fd = fd;
    saker_spawn_options options = {.state = connection,
                                   .parent = frontend->workers[index].supervisor,
                                   .placement = SAKER_ON_WORKER,
                                   .worker = index};
    if (!has_room) refuse_connection(connection);
    if (!has_room || saker_spawn(runtime, &connection_behavior, &options, NULL) != SAKER_OK)
        release(connection);
}

/* The supervisor of one worker's connections. */

static saker_status supervisor_start(saker_actor *self, void *state)
{
    saker_io *io;
    return saker_io_open(self, ((struct frontend_worker *)state)->epoll_fd, SAKER_IO_READ, &io);
}

static void close_all(struct frontend_worker *worker, bool abruptly)
{
    for (struct connection *at = LIST_FIRST(&worker->connections); at; at = LIST_NEXT(at, link)) {
        if (abruptly) shutdown(at->pipeline.fd, SHUT_RDWR);
        saker_tell(worker->frontend->service.runtime, at->pipeline.client.batch.reply_to, DRAIN, 0);
    }
}

static saker_status supervisor_receive(saker_actor *self, void *state, saker_msg *msg)
{
    switch (msg->type) {
    case SAKER_MSG_IO: polling_dispatch(state); break;
    case UNBLOCK: unblock_begin(state, msg); break;
    case CLOSE_ALL: close_all(state, saker_number(msg)); break;
    case AUDIT_PERIOD_BEGUN:
        if (saker_timer_start(self, TIMER_AUDIT, AUDIT_PERIOD_MS, SAKER_TIMER_ONCE) != SAKER_OK)
            audit_end_period(state);
        break;
    case SAKER_MSG_TIMER: audit_end_period(state); break;
    default: return SAKER_UNHANDLED;
    }
    return SAKER_OK;
}

saker_status connections_start(struct frontend *frontend, saker_ref parent)
{
    static const saker_supervision stop_failed = {.directive = SAKER_DIRECTIVE_STOP};
    static const saker_behavior supervisor = {
        .start = supervisor_start, .receive = supervisor_receive, .supervision = &stop_failed};
    saker_status status = SAKER_OK;
    for (unsigned i = 0; i < frontend->worker_count && status == SAKER_OK; i++) {
        saker_spawn_options options = {
            .state = &frontend->workers[i], .parent = parent, .placement = SAKER_ON_WORKER, .worker = i};
        status =
            saker_spawn(frontend->service.runtime, &supervisor, &options, &frontend->workers[i].supervisor);
    }
    return status;
}

void connections_close(struct frontend *frontend, bool abruptly)
{
    assert(frontend->draining);
    for (unsigned i = 0; i < frontend->worker_count; i++)
        saker_tell(frontend->service.runtime, frontend->workers[i].supervisor, CLOSE_ALL, abruptly);
}
