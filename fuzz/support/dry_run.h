/* dry_run.h: runs a protocol over given bytes as a connection would, but with no socket, store or worker. */
#ifndef FUZZ_SUPPORT_DRY_RUN_H
#define FUZZ_SUPPORT_DRY_RUN_H

#include "connection/protocol.h"

enum { DRY_RUN_LARGEST_BODY = 1024 };

/* Stands in for the store: sets the operation's results, in the arena. */
typedef void dry_run_fn(struct op *op, struct arena *arena);

/* Feeds the input in pieces of `piece_size` bytes (0: all at once) and appends the replies to `out`.
 * Returns false if the protocol closed the connection. With no `run`, queues seem to hold one message for
 * ever, which the first thousand deliveries get. */
bool dry_run(const struct protocol *protocol, struct slice input, size_t piece_size, dry_run_fn *run,
             struct buffer *out);
/* The same, all at once, on a server that has one token with this secret. */
bool dry_run_with_token(const struct protocol *protocol, struct slice secret, struct slice input,
                        dry_run_fn *run, struct buffer *out);

#endif
