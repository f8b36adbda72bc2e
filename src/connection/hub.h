/* hub.h: the whole of what connections share. Codecs see only its `service`, except for the
 * paths that report on the server itself: /metrics and /v1/stages. */
#ifndef CONNECTION_HUB_H
#define CONNECTION_HUB_H

#include <openssl/types.h>

#include "connection/admission.h"
#include "connection/pool.h"
#include "connection/protocol.h"
#include "connection/tokens.h"

enum { HUB_DOORS = 3, REFUSAL_KINDS = REFUSAL_TOO_SLOW + 1 };

/* To the hub's `control` actor. */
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

/* A reload changes these under running connections. Sizes are bytes, times milliseconds. */
struct limits {
    _Atomic int64_t connections;
    _Atomic int64_t request_size;
    _Atomic int64_t pipeline; /* Requests in one batch. */
    _Atomic int64_t output;   /* Unsent, on one connection. */
    _Atomic int64_t buffers;  /* Over all connections. */
    _Atomic int64_t request_timeout;
    _Atomic int64_t slow_request;
    _Atomic int64_t metrics_queues;
};

/* One protocol's way in. */
struct door {
    const struct protocol *protocol; /* NULL if it is off. */
    bool tls;
};

/* Written by one worker and read by any. */
struct door_tally {
    _Atomic int64_t opened, requests, bytes_read, bytes_written;
    _Atomic int64_t refused[REFUSAL_KINDS];
    pthread_mutex_t latency_lock; /* Only a scrape contends for it. */
    saker_histogram latency;
};

static inline void tally_add(_Atomic int64_t *counter, int64_t amount)
{
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/* What the connections of one worker share. Only that worker touches it, the tallies aside. */
struct lane {
    struct hub *hub;
    saker_ref keeper; /* The parent of its connections. */
    LIST_HEAD(, connection) connections;
    struct pool pool;
    struct buffer in, out;     /* For one recv and one send. */
    struct continuation *next; /* While a reply function runs. */
    int64_t log_second, log_lines;
    struct door_tally tallies[HUB_DOORS];
};

struct hub {
    struct service service;
    struct limits limits;
    struct door doors[HUB_DOORS];
    saker_ref control;
    _Atomic bool draining;
    /* NULL when no token is needed. Sets that were replaced stay valid until the hub is freed. */
    struct tokens *_Atomic tokens;
    pthread_mutex_t tls_lock;
    SSL_CTX *tls;
    unsigned lane_count;
    struct lane *lanes;

    _Alignas(64) _Atomic int64_t connections; /* Open now. */
    _Atomic uint64_t accepted;
    _Atomic int64_t buffered;   /* Bytes held against limits.buffers. */
    _Atomic int64_t scratch;    /* The part of those that requests have allocated. */
    _Atomic int64_t reserved;   /* By codecs. It may last, so it is kept apart and slows nobody. */
    _Atomic int64_t overdrafts; /* Connections that may read past it. */
    struct admission admission;
};

/* The caller fills in the service, the doors and the limits. */
void hub_init(struct hub *hub);
MUST_CHECK bool hub_make_lanes(struct hub *hub, unsigned lane_count);
void hub_free(struct hub *hub);
/* Both take their argument over. One thread at a time may call them. */
void hub_set_tokens(struct hub *hub, struct tokens *tokens);
void hub_set_tls(struct hub *hub, SSL_CTX *context);

static inline const struct hub *hub_of(const struct service *service)
{
    return CONTAINER_OF(service, const struct hub, service);
}

/* A worker counts buffers in its pool's `lent`, and passes the sum on once a turn. */
static inline void lane_report_buffers(struct lane *lane)
{
    if (lane->pool.lent) lane->hub->buffered += lane->pool.lent;
    lane->pool.lent = 0;
}

/* Connections then keep to small reads and batches. */
static inline bool hub_is_tight(const struct hub *hub)
{
    return hub->buffered >= hub->limits.buffers;
}

#endif
