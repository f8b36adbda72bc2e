/* unblock.h: one connection ends another's wait for a message, as with Redis's CLIENT UNBLOCK.
 *
 * The asker stays suspended until the waiter's batch is back from the store, so its answer is exact. Its own
 * idle batch serves as the message both ways, so nothing is allocated. */
#ifndef CONNECTION_UNBLOCK_H
#define CONNECTION_UNBLOCK_H

#include "connection/state.h"

/* For a connection whose newest request asks for it. Sends UNBLOCK to the supervisor of the waiter's worker.
 * The asker later gets RESUME. */
void unblock_ask(struct connection *asker);
/* For that supervisor. */
void unblock_begin(struct frontend_worker *worker, saker_msg *msg);
/* For a connection that `has_unblocker`, once its batch is back. */
void unblock_finish(struct connection *waiter);

#endif
