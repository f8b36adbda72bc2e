#include "connection/deadlines.h"

#include "connection/reservation.h"
#include "connection/socket.h"

/* While buffer memory is contended, a client that holds some is closed if it goes this long without reading,
 * or sending, a PROGRESS_STEP. One that has the overdraft keeps a whole line waiting, so it gets less time.
 */
enum { SLOW_READ_MS = 1000, SLOW_SEND_MS = 5000, SLOW_OVERDRAFT_MS = 1000, TICK_MS = 250 };

/* Whether the peer has yet to finish its TLS handshake or its login. Such a peer is timed out even when idle,
 * so that it cannot occupy a connection slot for ever. */
static bool is_handshaking(const struct connection *connection)
{
    const struct pipeline *pipeline = &connection->pipeline;
    return pipeline_tokens(pipeline) ? !pipeline->has_logged_in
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
    uint64_t tick = (uint64_t)MIN(connection_frontend(connection)->limits.request_timeout, TICK_MS);
    connection->timer_set = saker_timer_start(self, TIMER_DEADLINE, tick, SAKER_TIMER_ONCE) == SAKER_OK;
}

static bool reads_too_slowly(const struct connection *connection)
{
    int64_t now = clock_monotonic_ms();
    return now - connection->unsent->progress_ms >= connection_frontend(connection)->limits.request_timeout ||
           (now - connection->unsent->step_ms >= SLOW_READ_MS &&
            budget_is_contended(connection_budget(connection)));
}

static bool sends_too_slowly(const struct connection *connection)
{
    if (elapsed_ms(connection) >= connection_frontend(connection)->limits.request_timeout) return true;
    int allowed_ms = reservation_has_overdraft(connection, BUDGET_INPUT) ? SLOW_OVERDRAFT_MS : SLOW_SEND_MS;
    return connection->slow_ticks > allowed_ms / TICK_MS && connection->pipeline.capacity > POOL_UNCOUNTED &&
           budget_is_contended(connection_budget(connection));
}

void deadlines_check(struct connection *connection)
{
    connection->timer_set = false;
    /* Try a write: the kernel reports a socket as writable only once much of its buffer is free, so a slow
     * reader's progress may have raised no event. */
    if (connection->unsent) socket_flush(connection);
    if (connection->unsent) {
        if (!reads_too_slowly(connection)) return;
        client_log(&connection->pipeline.client, "closed, as it does not read its replies");
        socket_abort(connection);
    } else if (socket_wants_input(connection) && connection->since_ns) {
        if (connection->slow_ticks < UINT8_MAX) connection->slow_ticks++;
        if (!sends_too_slowly(connection)) return;
        if (socket_is_mid_request(connection))
            socket_refuse(connection, REFUSAL_TOO_SLOW);
        else
            client_close(&connection->pipeline.client);
    }
}
