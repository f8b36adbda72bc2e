/* deadlines.h: closes connections whose clients are too slow to send a request or to read a reply.
 * A request that arrives whole, and whose reply the socket accepts, needs no timer. Otherwise a timer ticks
 * for as long as something is outstanding, so a busy client does not pay to restart it for each request. */
#ifndef CONNECTION_DEADLINES_H
#define CONNECTION_DEADLINES_H

#include "connection/state.h"

/* Call at the end of each turn. Starts TIMER_DEADLINE if something is outstanding. */
void deadlines_arm(saker_actor *self, struct connection *connection);
/* Call when that timer fires. */
void deadlines_check(struct connection *connection);

#endif
