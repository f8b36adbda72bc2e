/* socket.h: reads a connection's input and sends its output, applying backpressure when buffers are full. */
#ifndef CONNECTION_SOCKET_H
#define CONNECTION_SOCKET_H

#include "connection/reservation.h"

/* Whether so much output is unsent that no more requests should run. A little unsent output must not stop
 * reading, since many clients write a whole pipeline before they read any reply. */
static inline bool socket_output_is_full(const struct connection *connection)
{
    return connection->unsent &&
           (budget_is_full(connection_budget(connection)) ||
            reservation_has_overdraft(connection, BUDGET_REPLY) ||
            (int64_t)connection->unsent->size >= connection_frontend(connection)->limits.output);
}

static inline bool socket_wants_input(const struct connection *connection)
{
    if (connection->suspended || connection->input_ended || connection->broken) return false;
    return !pipeline_is_busy(&connection->pipeline) && !connection->pipeline.client.closing &&
           !socket_output_is_full(connection) && !connection_frontend(connection)->draining;
}

static inline bool socket_is_mid_request(const struct connection *connection)
{
    return pipeline_unparsed(&connection->pipeline) || connection->pipeline.client.discard;
}

/* Reads once into the pipeline. It may set `input_ended` or `broken`. If the input's block must grow and the
 * budget has no room, it reads nothing and suspends the connection until RESERVED. */
void socket_read(struct connection *connection);
/* Grows the input's block, with the memory that socket_read has reserved for that. */
void socket_grow_input(struct connection *connection);
/* Reads once and drops the bytes, without TLS. False at the end of the input. */
bool socket_discard_input(struct connection *connection);

/* Where to append replies. Call socket_flush before anything else runs on the worker. */
static inline struct buffer *socket_output(struct connection *connection)
{
    return &connection->pipeline.worker->out;
}

/* Sends what the socket accepts, and keeps the rest in `unsent`. It may set `broken`. */
void socket_flush(struct connection *connection);
/* Sends a refusal of the whole connection, which then closes. */
void socket_refuse(struct connection *connection, enum refusal why);
/* Sets `broken` and drops the unsent output. */
void socket_abort(struct connection *connection);

#endif
