/* reservation.h: one connection's dealings with the budget. It has at most one reservation at a time, which
 * covers an allocation from when that is asked for until it is counted in its own right. */
#ifndef CONNECTION_RESERVATION_H
#define CONNECTION_RESERVATION_H

#include "connection/state.h"

/* Returns true if `size` bytes are now reserved. Otherwise the connection is suspended until it gets
 * RESERVED, or is closing as memory has run out. */
bool reservation_request(struct connection *connection, enum budget_use use, size_t size);
/* Reserves memory for a reply that may not need it, so only while the budget is under half full. */
bool reservation_try_spare(struct connection *connection, size_t size);
/* Call on RESERVED. Returns false if the reservation was cancelled. */
bool reservation_accept(struct connection *connection);
/* Has RESERVED come at once, if the connection is still waiting for it. */
void reservation_cancel(struct connection *connection);
/* Gives the reserved bytes back. */
void reservation_release(struct connection *connection);

static inline bool reservation_has_overdraft(const struct connection *connection, enum budget_use use)
{
    return connection->overdrafts & 1U << use;
}

/* Lets another connection overdraw the budget. Call it once the memory is freed, or may be held for long. */
static inline void reservation_end_overdraft(struct connection *connection, enum budget_use use)
{
    if (!reservation_has_overdraft(connection, use)) return;
    connection->overdrafts &= (uint8_t) ~(1U << use);
    budget_end_overdraft(connection_budget(connection), use);
}

#endif
