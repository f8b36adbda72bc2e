/* client.h: engine.h on real servers, and what the files behind it offer one another. */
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
    _Atomic uint64_t history;         /* A hash of its process's and its replication's ids. */
    struct engine_endpoint announced; /* Its name in a cluster. */

    /* Its replicas. Those `in_sync` are online and keeping up. */
    int64_t expected;                   /* The most that it is known to have had. */
    int64_t in_sync, lagging;           /* `in_sync` is -1 until the monitor has counted. */
    int64_t short_since;                /* When `in_sync` last fell. */
    int64_t excused_for, excused_until; /* Until then, that many will do in place of `expected`. */

    /* The monitor's alone. */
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
struct engine_server *server_at(struct engine_client *client, const struct engine_endpoint *endpoint,
                                bool is_sentinel);
void server_close_idle(struct engine_client *client, struct engine_server *server);
void route_to(struct engine_client *client, unsigned tag, struct engine_server *server);
/* Blocks. An idle link, or a new one that has logged in and may have failed. NULL when out of memory. */
struct link *link_take(struct engine_client *client, struct engine_server *server, int64_t timeout_ms);
/* Closes it if it has failed, and then returns false with its error. */
bool link_return(struct engine_client *client, struct link *link, struct error *error);

/* fitness.c: fails the link unless its server can keep the promises. */
void fitness_check(struct engine_client *client, struct link *link);

/* replicas.c */
/* How many must have a write, now that this many are online. */
int64_t replicas_needed(struct engine_client *client, struct engine_server *server, int64_t online);
int64_t replicas_behind_writes(struct engine *engine, unsigned tag, struct error *error);
void replicas_expect(struct engine_client *client, struct engine_server *server, int64_t count);
/* Notes what INFO says. Returns true if the server has fewer than expected. */
bool replicas_count(struct engine_client *client, struct engine_server *server, const redisReply *info);

/* What those who would know of a failover have said of a primary, since its replicas were counted. */
struct votes {
    int64_t voters, confirming;
    bool failing_over;
};

void replicas_excuse(struct engine_client *client, struct engine_server *server, struct votes votes);

/* monitor.c */
/* Blocks until the first survey has succeeded. */
MUST_CHECK bool monitor_start(struct engine_client *client, struct error *error);
void monitor_stop(struct engine_client *client);

/* bus.c */
struct bus *bus_open(struct engine *engine, unsigned tag, const char *channel, struct error *error);

#endif
