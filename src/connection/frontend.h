/* frontend.h: the state that all of a server's connections share: ports, limits, tokens, counters, and each
 * worker's buffers. Codecs see only its `service`, except for /metrics and /v1/stages, which report on the
 * server itself. */
#ifndef CONNECTION_FRONTEND_H
#define CONNECTION_FRONTEND_H

#include <openssl/types.h>

#include "connection/admission.h"
#include "connection/pool.h"
#include "connection/protocol.h"
#include "connection/tokens.h"

enum { PORT_COUNT = 4, REFUSAL_KINDS = REFUSAL_TOO_SLOW + 1 };

enum { MISTAKES_LOGGED_MAX = 256 };

/* Messages to the frontend's `control` actor, which is the server's supervisor. */
enum control_message_type {
    CONTROL_RELOAD = 0x4300, /* A reload_message, to be sent back with its outcome. */
    CONTROL_SHUTDOWN,
    CONTROL_MESSAGE_END
};

struct reload_message {
    saker_msg msg;
    bool failed;
    struct error error;
};

/* Atomic because a reload changes them while connections run. Sizes are bytes, and times milliseconds. */
struct limits {
    _Atomic int64_t connections;
    _Atomic int64_t request_size;
    _Atomic int64_t pipeline; /* Requests in one batch. */
    _Atomic int64_t output;   /* Unsent bytes on one connection. */
    _Atomic int64_t request_timeout;
    _Atomic int64_t slow_request;
    _Atomic int64_t metrics_queues;
};

/* What is served on one listening port. */
struct port {
    const struct protocol *protocol; /* NULL if it is off. */
    bool tls;
};

/* One worker's traffic on one port. That worker writes it, and any thread may read it. */
struct port_stats {
    _Atomic int64_t opened, requests, bytes_read, bytes_written;
    _Atomic int64_t refused[REFUSAL_KINDS];
    pthread_mutex_t latency_lock; /* Only a request for /metrics contends for it. */
    saker_histogram latency;
};

static inline void counter_add(_Atomic int64_t *counter, int64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/* What the connections of one worker share. Only that worker touches it, except to read `stats`. */
struct frontend_worker {
    struct frontend *frontend;
    saker_ref supervisor; /* The parent of its connections. */
    LIST_HEAD(, connection) connections;
    LIST_HEAD(, batch) unblockers; /* Of connections that wait to hear whether they have ended a wait here. */
    int epoll_fd;                  /* See polling.h. */
    struct pool pool;
    struct buffer in, out;     /* Scratch space for one recv and one send. */
    struct continuation *next; /* Where request_continue leaves its result, while a reply function runs. */
    int64_t log_second, log_lines;
    struct audit_tally *audit_tallies;
    struct port_stats stats[PORT_COUNT];
};

struct frontend {
    struct service service;
    struct limits limits;
    struct port ports[PORT_COUNT];
    saker_ref control;
    _Atomic bool draining;
    /* NULL when no token is needed. Sets that a reload replaced stay valid until the frontend is freed. */
    struct tokens *_Atomic tokens;
    pthread_mutex_t tls_lock;
    SSL_CTX *tls;
    unsigned worker_count;
    struct frontend_worker *workers;
    _Atomic uint64_t mistakes_logged[MISTAKES_LOGGED_MAX]; /* Hashes, then zeros: see client_log_once. */

    _Alignas(64) _Atomic int64_t connections; /* Open now. */
    _Atomic uint64_t accepted;
    _Atomic int64_t scratch; /* The part of the budget's use that came from client_alloc. */
    /* Bytes from service_keep_input. They can be held for long, so they are counted apart from the budget and
     * cause no backpressure. */
    _Atomic int64_t kept_input;
    struct budget budget;
    struct admission admission;
};

/* The caller fills in the service, the ports and the limits. */
void frontend_init(struct frontend *frontend);
MUST_CHECK saker_status frontend_add_workers(struct frontend *frontend, unsigned worker_count);
void frontend_free(struct frontend *frontend);
/* Both take ownership of their argument. One thread at a time may call them. */
void frontend_set_tokens(struct frontend *frontend, struct tokens *tokens);
void frontend_set_tls(struct frontend *frontend, SSL_CTX *context);

static inline const struct frontend *frontend_of(const struct service *service)
{
    return CONTAINER_OF(service, const struct frontend, service);
}

/* Adds the worker's allocations and frees to the budget. It is called once a turn. */
static inline void worker_report_buffers(struct frontend_worker *worker)
{
    const int64_t *bytes = worker->pool.unreported.bytes;
    if (bytes[BUDGET_SMALL] | bytes[BUDGET_MEDIUM] | bytes[BUDGET_LARGE])
        budget_apply(&worker->frontend->budget, &worker->pool.unreported);
}

#endif
