/* relay.h: a pipe that carries what jobs print to the worker's standard error, and keeps the end of it.
 *
 * It outlives each job, so that a process which a job leaves behind can go on writing. */
#ifndef CLI_WORK_RELAY_H
#define CLI_WORK_RELAY_H

#include "base/buffer.h"
#include "queue/failures.h"

struct slot_pool;

struct relay {
    int ends[2]; /* Jobs write to the second. Both are -1 while it is closed. */
    /* Guarded by the pool's `screen`. */
    char tail[FAILURE_REASON_MAX];
    size_t tail_size;
};

/* False, with errno set, on failure. */
MUST_CHECK bool relay_open(struct relay *relay);
void relay_close(struct slot_pool *pool, struct relay *relay);

/* Any thread may call these. */

/* Passes on what the pipe holds. It blocks while standard error does. */
void relay_forward(struct slot_pool *pool, struct relay *relay);
/* Likewise. It then forgets the tail, after adding its last lines to `out` if that is not NULL: as many as
 * keep that within FAILURE_REASON_MAX. */
void relay_take_tail(struct slot_pool *pool, struct relay *relay, struct buffer *out);

#endif
