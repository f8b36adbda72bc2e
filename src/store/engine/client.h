/* client.h: the implementation of engine.h for real servers, and the functions that its files share. */
#ifndef STORE_ENGINE_CLIENT_H
#define STORE_ENGINE_CLIENT_H

#include <pthread.h>

#include "base/clock.h"
#include "store/engine/link.h"

/* A primary, a replica or a Sentinel. It lasts as long as the client, whose lock guards its fields. */
struct engine_server {
    struct engine_endpoint endpoint;
    struct engine_server *_Atomic next;
    SLIST_HEAD(, link) idle;
    int64_t idle_count;
    bool is_sentinel;
    _Atomic bool has_waitaof;
    /* A hash of its run id and replication id. A change means that it may have lost writes. */
    _Atomic uint64_t history;
    struct engine_endpoint announced; /* Its name in a cluster. */

    /* Its replicas. Those `in_sync` are online and keeping up. */
    int64_t expected;         /* The most that it is known to have had. */
    int64_t in_sync, lagging; /* `in_sync` is -1 until the monitor has counted. */
    int64_t short_since;      /* When `in_sync` last fell. */
    /* Until `waived_until`, a write needs only `waived_count` replicas rather than `expected`. */
    int64_t waived_count, waived_until;

    /* Used only by the monitor thread. */
    bool is_primary, is_member; /* Of the cluster, as last heard. */
    struct word cluster_id;
    struct word replicated_as; /* A lone primary's replication id, once it has been seen with a replica. */
};

struct engine_client {
    struct engine engine;
    SSL_CTX *tls;
    pthread_mutex_t lock;
    struct engine_server *_Atomic servers; /* Only ever added to. */
    struct engine_server *_Atomic routes[SHARD_TAGS];

    pthread_t monitor;
    pthread_cond_t wake;
    bool monitoring;
    _Atomic bool routes_stale;          /* A call has failed, so the routes may be out of date. */
    struct engine_server *slots_source; /* The one to ask for a cluster's slots. */
};

#define FOR_SERVERS(server, client)                                                                          \
    for (struct engine_server *server = (client)->servers; /* NOLINT(bugprone-macro-parentheses) */          \
         (server); (server) = (server)->next)

static inline struct engine_client *client_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct engine_client, engine);
}

/* client.c */
/* NULL when out of memory. */
struct engine_server *server_find_or_add(struct engine_client *client, const struct engine_endpoint *endpoint,
                                         bool is_sentinel);
void server_close_idle(struct engine_client *client, struct engine_server *server);
void route_to(struct engine_client *client, unsigned tag, struct engine_server *server);
/* Takes a link from the server's pool, or connects and logs in, which blocks. The link may have failed. NULL
 * when out of memory. */
struct link *link_acquire(struct engine_client *client, struct engine_server *server, int64_t timeout_ms);
/* Returns a link to the pool. A failed one is closed instead, and the result is false with its error. */
bool link_release(struct engine_client *client, struct link *link, struct error *error);

/* server_check.c: fails the link unless its server's version and settings give the durability asked for.
 * Blocks. */
void check_server_settings(struct engine_client *client, struct link *link);

/* replicas.c */
/* Records that this many replicas are online, and returns how many must acknowledge a write. */
int64_t replicas_update_needed(struct engine_client *client, struct engine_server *server, int64_t online);
int64_t replicas_behind_writes(struct engine *engine, unsigned tag, struct error *error);
void replicas_expect(struct engine_client *client, struct engine_server *server, int64_t count);
/* Records the replicas that INFO lists. Returns true if the server has fewer than expected. */
bool replicas_count(struct engine_client *client, struct engine_server *server, const redisReply *info);

/* The answers of the Sentinels, or of a cluster's primaries, on whether a server is still the primary. */
struct votes {
    int64_t voters, confirming;
    bool failing_over;
};

/* If the votes confirm the primary, lets writes go on for a while without its missing replicas. */
void replicas_waive_missing(struct engine_client *client, struct engine_server *server, struct votes votes);

/* monitor.c */
/* Blocks until the topology has been read once. */
MUST_CHECK bool monitor_start(struct engine_client *client, struct error *error);
void monitor_stop(struct engine_client *client);

/* bus.c */
struct bus *bus_open(struct engine *engine, unsigned tag, const char *channel, struct error *error);

#endif
