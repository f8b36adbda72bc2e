/* audit.h: the log of who flushed, deleted, redrove or changed what. It looks at operations as they come back
 * from the store, so every protocol gets the same lines, whether or not the client stays for its reply.
 *
 * A worker writes only so many lines a minute for each token and action, and sums up the rest when the minute
 * ends. So a client's routine work can neither flood the log nor push out anybody else's line. */
#ifndef CONNECTION_AUDIT_H
#define CONNECTION_AUDIT_H

#include "connection/pipeline.h"

#define AUDIT_PERIOD_MS MINUTE_MS

/* Whether an operation of this kind can leave a line. */
bool audit_covers(const struct op *op);
/* Logs the batch's operations that have run, from the one at `first` on. */
COLD void audit_ops(struct pipeline *pipeline, uint32_t first);
/* Logs the sums of what was left out. The worker's supervisor calls it a period after AUDIT_PERIOD_BEGUN. */
void audit_end_period(struct frontend_worker *worker);

#endif
