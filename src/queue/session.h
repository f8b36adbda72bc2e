/* session.h: what a store must know of a connection's open reads. */
#ifndef QUEUE_SESSION_H
#define QUEUE_SESSION_H

#include <stdbool.h>

struct session;

/* Whether it has too many open reads for other requests to wait until all are returned. Its end is then no
 * transaction, which loses nothing: a crash returns open reads too. `session` may be NULL. */
bool session_end_is_long(const struct session *session);

#endif
