/* pipeline.h: turns one client's input into requests, and their results into replies. It does no I/O, so the
 * fuzzers drive it as a connection does.
 *
 * Its owner adds input and calls pipeline_parse. It then calls pipeline_answer until that returns STEP_DONE,
 * doing what each step asks in between, and ends with pipeline_clear. Input must not be added while the
 * pipeline is busy, as requests point into it. Once all requests are answered, the only memory that it holds
 * is unparsed input. */
#ifndef CONNECTION_PIPELINE_H
#define CONNECTION_PIPELINE_H

#include "base/log.h"
#include "connection/frontend.h"

struct pipeline {
    struct client client;
    uint64_t id;
    struct frontend_worker *worker;
    const struct token *token;
    char *input;
    /* For the log of slow requests. */
    const char *trace_id;  /* TRACE_ID_SIZE hex digits, or NULL. */
    uint32_t admission_ms; /* How long admission control held the batch back. */

    uint32_t start, end, capacity; /* The unparsed input's offsets, and the size of its block. */
    uint32_t answered, answered_ops;
    uint32_t first_sent; /* The first operation of the batch's latest trip to the store. */
    int fd;              /* Used only to name the peer in the log. */
    /* How much of the scratch and result arenas is counted against the budget, in units of POOL_UNCOUNTED. */
    uint16_t scratch_counted, results_counted;
    uint8_t port;
    bool protocol_checked : 1; /* Its first bytes have been checked for HTTP or TLS on the wrong port. */
    bool has_logged_in : 1;    /* It has shown a valid token at some time. */
    bool continued : 1;        /* The last step ended one round of a request that continues. */
    bool owns_results : 1;     /* The batch's arena is not from the worker's pool. */
};

enum { TRACE_ID_SIZE = 32 };

enum step {
    STEP_DONE,
    STEP_STORE,  /* Have the store run the client's `batch`. */
    STEP_ACTION, /* Do what the next request's `action` asks, and clear it. */
    STEP_PAUSE,  /* Send the output so far. */
};

static inline struct pipeline *pipeline_of(const struct client *client)
{
    return CONTAINER_OF(client, struct pipeline, client);
}

static inline const struct protocol *pipeline_protocol(const struct pipeline *pipeline)
{
    return pipeline->worker->frontend->ports[pipeline->port].protocol;
}

static inline struct port_stats *pipeline_stats(const struct pipeline *pipeline)
{
    return &pipeline->worker->stats[pipeline->port];
}

static inline bool pipeline_is_busy(const struct pipeline *pipeline)
{
    return pipeline->client.request_count > 0;
}

/* NULL if this connection needs no token. */
static inline const struct tokens *pipeline_tokens(const struct pipeline *pipeline)
{
    const struct tokens *tokens = pipeline->worker->frontend->tokens;
    return tokens && !pipeline_protocol(pipeline)->has_no_login ? tokens : NULL;
}

/* Bytes of input that are not parsed yet. */
static inline size_t pipeline_unparsed(const struct pipeline *pipeline)
{
    return pipeline->end - pipeline->start;
}

/* `state` is the codec's: state_size zeroed bytes, which the caller still owns. */
void pipeline_init(struct pipeline *pipeline, struct frontend_worker *worker, unsigned port, void *state);
/* Only the connection's own worker may call this and the functions below. */
void pipeline_open(struct pipeline *pipeline);
void pipeline_close(struct pipeline *pipeline);

/* input.c */
/* Moves the unparsed input to the start of its block, and returns the number of free bytes at `input + end`.
 * The owner may fill those, advancing `end`. */
size_t pipeline_compact_input(struct pipeline *pipeline);
/* Moves the unparsed input to a new block, with room for `more` bytes after it and a little slack. */
MUST_CHECK bool pipeline_move_input(struct pipeline *pipeline, size_t more);
/* The same, for a request that is still arriving: the block at least doubles, so copying stays linear. */
MUST_CHECK bool pipeline_grow_input(struct pipeline *pipeline, size_t more);
/* The size of the block that pipeline_grow_input would allocate. */
size_t pipeline_grown_capacity(const struct pipeline *pipeline, size_t more);
MUST_CHECK bool pipeline_add_input(struct pipeline *pipeline, struct slice bytes);
void pipeline_drop_input(struct pipeline *pipeline);
/* Whether the unparsed input is longer than one request may be. */
bool pipeline_is_overfull(const struct pipeline *pipeline);
/* Writes INPUT_PADDING zeros after the input, which must not be empty. Returns the rest of its block as an
 * arena for client_alloc. */
struct arena pipeline_pad_input(struct pipeline *pipeline);

/* Parses one batch. It may leave the pipeline idle, or set `client.closing`. */
void pipeline_parse(struct pipeline *pipeline);
/* Call when `batch` is back: counts its results against the budget, until they have been written out. */
void pipeline_count_results(struct pipeline *pipeline);
enum step pipeline_answer(struct pipeline *pipeline, struct buffer *out);

/* Whether an operation that has yet to run would take messages for good. */
bool pipeline_will_take(const struct pipeline *pipeline);

/* Refuses, as overloaded, each request that puts and has not begun to run. False if there is none. */
bool pipeline_shed_puts(struct pipeline *pipeline);
/* Forgets the requests that `batch` did not reach, and closes once the others are answered. */
void pipeline_cut_short(struct pipeline *pipeline);
/* Writes a refusal of the whole connection, which then closes. The pipeline must not be busy. */
void pipeline_refuse(struct pipeline *pipeline, enum refusal why, const char *cause, struct buffer *out);
/* Forgets all requests. */
void pipeline_clear(struct pipeline *pipeline);
/* Forgets all requests, and makes `batch` a lone OP_END_SESSION. False when out of memory. */
MUST_CHECK bool pipeline_end_session(struct pipeline *pipeline);

/* The low half of `trace_id`, as the runtime's trace context. */
uint64_t pipeline_trace(const struct pipeline *pipeline);

/* Logs a line that begins with the protocol and the client's address. */
void pipeline_log(const struct pipeline *pipeline, enum log_level level, struct slice text);

/* Logs that memory ran out, and closes once the requests so far are answered. */
COLD void client_close_for_memory(struct client *client);

const char *refusal_cause(enum refusal why);

#endif
