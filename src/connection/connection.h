/* connection.h: the connection actor, which serves every protocol, and the supervisor of each worker's
 * connections.
 *
 * A connection is pinned to its worker. It has at most one batch at the store, and never stops before that
 * batch is back. Any failure, from a reset to a lack of memory, closes that connection alone. */
#ifndef CONNECTION_CONNECTION_H
#define CONNECTION_CONNECTION_H

#include "connection/frontend.h"

/* Starts the connection supervisor of each worker. */
MUST_CHECK saker_status connections_start(struct frontend *frontend, saker_ref parent);

/* Takes over an accepted, non-blocking socket. At the limit on connections it tells the client so and closes.
 * Call it from a worker. */
void connection_accept(struct frontend *frontend, unsigned port, int fd);

/* Call after setting `frontend->draining`. Each connection answers the requests that it has begun, and
 * closes. With `abruptly`, it also drops replies that the client has not read. It is safe to call again. */
void connections_close(struct frontend *frontend, bool abruptly);

#endif
