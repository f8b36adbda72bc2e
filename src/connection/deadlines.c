#include "connection/deadlines.h"

#include "connection/socket.h"

/* While buffer_memory is used up, a client that holds some of it is closed after STALL_MS without reading, or
 * after SILENT_TICKS times as long without sending. */
enum { STALL_MS = 1000, SILENT_TICKS = 5 };

/* Whether the peer has yet to finish its TLS handshake or its login. Such a peer is timed out even when idle,
 * so that it cannot occupy a connection slot for ever. */
static bool is_handshaking(const struct connection *connection)
{
    const struct pipeline *pipeline = &connection->pipeline;
    return connection_frontend(connection)->tokens ? !pipeline->has_logged_in
                                                   : connection->tls && !pipeline->protocol_checked;
}

void deadlines_arm(saker_actor *self, struct connection *connection)
{
    bool expects_input = !connection->suspended &&
                         (socket_is_mid_request(connection) || is_handshaking(connection)) &&
                         socket_wants_input(connection);
    if (!pipeline_is_busy(&connection->pipeline)) {
        if (!expects_input)
            connection->since_ns = 0;
        else if (!connection->since_ns)
            connection->since_ns = clock_monotonic_ns();
    }
    if (connection->timer_set || !(expects_input || connection->unsent)) return;
    uint64_t tick = (uint64_t)MIN(connection_frontend(connection)->limits.request_timeout, STALL_MS);
    connection->timer_set = saker_timer_start(self, TIMER_DEADLINE, tick, SAKER_TIMER_ONCE) == SAKER_OK;
}

void deadlines_check(struct connection *connection)
{
    const struct frontend *frontend = connection_frontend(connection);
    int64_t timeout = frontend->limits.request_timeout;
    connection->timer_set = false;
    if (connection->unsent)
        /* Try a write: the kernel reports a socket as writable only once much of its buffer is free, so a
         * slow reader's progress may have raised no event. */
        socket_flush(connection);
    if (connection->unsent) {
        int64_t stalled = clock_monotonic_ms() - connection->unsent->progress_ms;
        if (stalled < (frontend_is_over_budget(frontend) ? MIN(timeout, STALL_MS) : timeout)) return;
        client_log(&connection->pipeline.client, "closed, as it does not read its replies");
        socket_abort(connection);
    } else if (socket_wants_input(connection) && connection->since_ns) {
        bool holds_budget =
            frontend_is_over_budget(frontend) && connection->pipeline.capacity > POOL_UNCOUNTED;
        if (elapsed_ms(connection) < timeout && !(holds_budget && ++connection->silent_ticks >= SILENT_TICKS))
            return;
        if (socket_is_mid_request(connection))
            socket_refuse(connection, REFUSAL_TOO_SLOW);
        else
            client_close(&connection->pipeline.client);
    }
}
