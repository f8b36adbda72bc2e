/* output_chain.h: a connection's output that its socket has not accepted yet. It is a list of chunks, each
 * freed as soon as it has been sent, so a slow reader holds little more memory than the bytes still due to
 * it. NULL is an empty chain. */
#ifndef CONNECTION_OUTPUT_CHAIN_H
#define CONNECTION_OUTPUT_CHAIN_H

#include <sys/queue.h>

#include "base/buffer.h"

/* While buffer memory is contended, a transfer counts as moving only if it keeps advancing by this much. */
enum { PROGRESS_STEP = 32 << 10 };

static inline bool crosses_progress_step(size_t before, size_t after)
{
    return before / PROGRESS_STEP != after / PROGRESS_STEP;
}

struct output_chain {
    TAILQ_HEAD(output_chunks, output_chunk) chunks;
    size_t size;         /* Bytes not yet sent. */
    size_t memory;       /* Bytes allocated for the chunks. */
    int64_t progress_ms; /* When the chain was created, or bytes were last sent from it. */
    int64_t step_ms;     /* The same, counting only whole PROGRESS_STEPs. */
};

/* Appends `out`, less its first `skip` bytes. A large buffer is taken over rather than copied, which leaves
 * `out` empty. False when out of memory. */
MUST_CHECK bool output_chain_add(struct output_chain **chain, struct buffer *out, size_t skip);
/* The bytes to send next. Until some are removed they stay the same or grow, as a TLS retry requires. */
struct slice output_chain_front(const struct output_chain *chain);
/* Removes bytes that have been sent. `count` is at most the size of the front. */
void output_chain_remove(struct output_chain **chain, size_t count);
void output_chain_free(struct output_chain **chain);

#endif
