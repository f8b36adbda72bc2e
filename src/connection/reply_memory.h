/* reply_memory.h: reserves buffer memory for a batch's results, before the store makes them.
 *
 * Every batch may have FREE_RESULTS bytes of results without asking. If its next operation needs more, the
 * store sends it back with `reply_wanted`. The connection waits its turn for that much, and sends the batch
 * again with a higher `reply_limit`. Nothing is taken from a queue meanwhile. A client whose last results
 * were large gets a reservation unasked while memory is plentiful, which saves that round trip.
 *
 * A wait for a message gives its reservation up. If a large message comes, the store keeps the batch and
 * makes an offer, which the connection accepts once it has the memory. */
#ifndef CONNECTION_REPLY_MEMORY_H
#define CONNECTION_REPLY_MEMORY_H

#include "connection/reservation.h"

/* The next two are needed only once the connection `has_large_replies`. */

/* Returns false if the batch cannot be sent now: the connection is suspended until RESERVED, after which it
 * must call again, or it has run out of memory and dropped the rest of the batch. */
bool reply_memory_reserve(struct connection *connection);
/* Call just before sending the batch. Raises its `reply_limit` from FREE_RESULTS. */
void reply_memory_apply(struct connection *connection);
/* Call on STORE_OFFER. */
void reply_memory_on_offer(struct connection *connection);
/* Call on RESERVED, for a reply. */
void reply_memory_on_reserved(struct connection *connection);
/* Call when a batch is back. Gives up any reservation, and counts the results instead. */
void reply_memory_on_return(struct connection *connection);

/* Gives up the overdraft for replies, if the reply that needed it has been sent. */
static inline void reply_memory_end_overdraft(struct connection *connection)
{
    if (reservation_has_overdraft(connection, BUDGET_REPLY) && !connection->unsent && !connection->reserved &&
        !connection->pipeline.results_counted)
        reservation_end_overdraft(connection, BUDGET_REPLY);
}

#endif
