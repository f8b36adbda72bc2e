/* batching.h: sends a connection's batch through admission control to the store, and carries out requests to
 * reload or shut down. A function here that sets `suspended` guarantees exactly one later message to the
 * connection, which clears it. */
#ifndef CONNECTION_BATCHING_H
#define CONNECTION_BATCHING_H

#include "connection/state.h"

/* Parses the input. Returns whether there are requests to answer now. */
bool batching_begin(struct connection *connection);
/* Call after the batch's last reply. Records the requests' latency and frees them. */
void batching_end(struct connection *connection);

/* Reserves memory for the batch's results, and sends it through admission control. If the connection is then
 * `suspended`, it will get RESERVED, STORE_BATCH_DONE, ADMITTED or TIMER_RETRY. Otherwise some requests were
 * refused, and can be answered at once. */
void batching_submit(saker_actor *self, struct connection *connection);
/* Sends the batch to the store, bypassing admission control. */
void batching_send(struct connection *connection);
void batching_on_return(struct connection *connection);
/* Ends any wait for a message, in this batch and in all later ones. */
void batching_stop_waiting(struct connection *connection);
bool batching_is_abandoned(const struct batch *batch);

/* Carries out the next request's action. A reload is answered by CONTROL_RELOAD, and an unblock by RESUME. */
void batching_act(struct connection *connection);
void batching_finish_reload(struct connection *connection, const char *failure);
/* Suspends the connection until the worker's other actors have had a turn; it then gets RESUME. This cannot
 * fail, as it allocates nothing. */
void batching_yield(struct connection *connection);

#endif
