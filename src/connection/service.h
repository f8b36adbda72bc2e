/* service.h: the part of the server's shared state that codecs may use. Any thread may call. */
#ifndef CONNECTION_SERVICE_H
#define CONNECTION_SERVICE_H

#include "store/store.h"

struct service {
    int64_t started_at; /* Milliseconds since 1970. */
    saker_runtime *runtime;
    struct store *store;
    /* Every listener that has logins is on loopback. With this and no tokens, refuse foreign Host names. */
    bool loopback_only;
    const char *allowed_hosts; /* Host names that are not foreign all the same, joined by commas; or NULL. */
    const char *public_url;    /* What clients call the HTTP port, without a final slash; or NULL. */
    bool disk_is_encrypted;    /* On the operator's word. */
};

static inline int64_t service_uptime_ms(const struct service *service)
{
    int64_t elapsed = clock_wall_ms() - service->started_at;
    return MAX(elapsed, 0);
}

/* Over all protocols, since the server started. */
struct service_counters {
    int64_t connections, waiting; /* Open now, and those of them that wait for a message. */
    int64_t max_connections;
    int64_t connections_total, requests, bytes_read, bytes_written;
};

struct service_counters service_count(const struct service *service);

/* Accounts for input that a codec keeps from one request to the next, such as an open MULTI. Changes its
 * share, `*held`, to `size` bytes. Returns false if all such shares together would then exceed buffer_memory.
 * A small or shrinking share is never refused. */
bool service_keep_input(struct service *service, size_t *held, size_t size);

/* NULL if the server should be sent requests; otherwise why not, as fixed ASCII text without quotes. */
const char *service_unready(const struct service *service);

#endif
