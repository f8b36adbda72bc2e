/* state.h: one connection's state, for the files that make up its actor. */
#ifndef CONNECTION_STATE_H
#define CONNECTION_STATE_H

#include "connection/output_chain.h"
#include "connection/pipeline.h"

enum message_type {
    RESUME = CONTROL_MESSAGE_END,
    ADMITTED,
    RESERVED,
    SOCKET_READY,
    DRAIN,
    CLOSE_ALL,
    UNBLOCK,
    AUDIT_PERIOD_BEGUN
};
enum timer_key { TIMER_DEADLINE, TIMER_RETRY, TIMER_LINGER, TIMER_AUDIT };

/* Whether the connection's ticket is for an offer from the store. One lapses if its batch comes back first.
 */
enum offer_state { OFFER_NONE, OFFER_OPEN, OFFER_LAPSED };

enum { RETRY_MS = 50 };

/* Keep it small: with many waiting clients, this is most of the server's memory. */
struct connection {
    struct pipeline pipeline;
    LIST_ENTRY(connection) link;
    saker_io *io; /* NULL if its socket is in the worker's epoll set; see polling.h. */
    SSL *tls;
    struct output_chain *unsent;
    struct budget_ticket *ticket; /* While it waits its turn for buffer memory. */
    /* When the batch was parsed; with no batch, when the unfinished request began; otherwise 0. */
    int64_t since_ns;
    uint32_t admitted;                   /* The weight that admission control has admitted for the batch. */
    uint32_t reserved;                   /* Bytes reserved from the budget. */
    uint8_t overdrafts;                  /* A bit for each budget_use for which it may overdraw the budget. */
    uint8_t wanted_events, ready_events; /* In that epoll set. */
    uint8_t expected_results;            /* For the next batch, in units of FREE_RESULTS. */
    uint8_t read_size;                   /* The size of the last read, in units of READ_UNIT. */
    uint8_t slow_ticks;        /* Deadline ticks since the unfinished request last grew by a PROGRESS_STEP. */
    bool suspended : 1;        /* It waits for a message from another actor or a timer. */
    bool may_wait : 1;         /* The batch has an operation that can wait for a message. */
    bool hung_up : 1;          /* The peer has stopped sending, though input may be left to read. */
    bool input_ended : 1;      /* A read has returned end-of-file. */
    bool broken : 1;           /* Nothing more can be read or sent. */
    bool read_paused : 1;      /* Input is waiting but not wanted yet, so it is not polled for. */
    bool read_needs_write : 1; /* A TLS read is blocked until the socket is writable. */
    bool has_large_replies : 1; /* The store has asked it for reply memory at some time. */
    bool has_unblocker : 1;     /* One of the worker's `unblockers` has asked to end its wait. */
    bool is_audited : 1;        /* The batch has an operation that may have to be logged. */
    bool timer_set : 1;
    bool lingering : 1;
    uint8_t offer : 2;        /* enum offer_state */
    _Alignas(8) char state[]; /* The codec's. */
};

static inline struct frontend *connection_frontend(const struct connection *connection)
{
    return connection->pipeline.worker->frontend;
}

static inline struct connection *connection_of(const struct batch *batch)
{
    return CONTAINER_OF(batch, struct connection, pipeline.client.batch);
}

/* The index of the worker that runs the connection with this id. */
static inline unsigned worker_of_connection(const struct frontend *frontend, uint64_t id)
{
    return (unsigned)(id % frontend->worker_count);
}

static inline struct budget *connection_budget(const struct connection *connection)
{
    return &connection_frontend(connection)->budget;
}

static inline uint32_t elapsed_ms(const struct connection *connection)
{
    return (uint32_t)((clock_monotonic_ns() - connection->since_ns) / NS_PER_MS);
}

#endif
