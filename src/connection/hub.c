#include "connection/hub.h"

#include <openssl/ssl.h>
#include <stdlib.h>

void hub_init(struct hub *hub)
{
    *hub = (struct hub){
        .service = {.started_at = clock_wall_ms()},
        .tls_lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

bool hub_make_lanes(struct hub *hub, unsigned lane_count)
{
    hub->lanes = calloc(lane_count, sizeof *hub->lanes);
    if (!hub->lanes) return false;
    hub->lane_count = lane_count;
    for (unsigned i = 0; i < lane_count; i++) {
        hub->lanes[i].hub = hub;
        for (size_t door = 0; door < HUB_DOORS; door++)
            pthread_mutex_init(&hub->lanes[i].tallies[door].latency_lock, NULL);
    }
    return true;
}

void hub_free(struct hub *hub)
{
    for (unsigned i = 0; i < hub->lane_count; i++) {
        pool_free(&hub->lanes[i].pool);
        buffer_free(&hub->lanes[i].in);
        buffer_free(&hub->lanes[i].out);
    }
    free(hub->lanes);
    tokens_free(hub->tokens);
    SSL_CTX_free(hub->tls);
}

void hub_set_tokens(struct hub *hub, struct tokens *tokens)
{
    if (!tokens || tokens_equal(tokens, hub->tokens)) {
        tokens_free(tokens);
        return;
    }
    tokens->older = hub->tokens;
    hub->tokens = tokens;
}

void hub_set_tls(struct hub *hub, SSL_CTX *context)
{
    if (!context) return;
    pthread_mutex_lock(&hub->tls_lock);
    SSL_CTX_free(hub->tls); /* Its connections hold references of their own. */
    hub->tls = context;
    pthread_mutex_unlock(&hub->tls_lock);
}

struct service_counters service_count(const struct service *service)
{
    const struct hub *hub = hub_of(service);
    struct service_counters counters = {.connections = hub->connections};
    for (unsigned i = 0; i < hub->lane_count; i++) {
        for (const struct door_tally *tally = hub->lanes[i].tallies;
             tally < hub->lanes[i].tallies + HUB_DOORS; tally++) {
            counters.connections_total += tally->opened;
            counters.requests += tally->requests;
            counters.bytes_read += tally->bytes_read;
            counters.bytes_written += tally->bytes_written;
        }
    }
    return counters;
}

bool service_reserve(struct service *service, size_t *held, size_t size)
{
    struct hub *hub = CONTAINER_OF(service, struct hub, service);
    if (size <= POOL_UNCOUNTED) size = 0;
    int64_t more = (int64_t)size - (int64_t)*held;
    if (more > 0 && hub->reserved + more > hub->limits.buffers) return false;
    if (more) hub->reserved += more;
    *held = size;
    return true;
}

const char *service_unready(const struct service *service)
{
    if (hub_of(service)->draining) return "the server is shutting down";
    if (service->store->failed) return "the store has failed";
    return service->store->ready ? NULL : "the store is not available";
}
