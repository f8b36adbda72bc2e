/* client.c: calls to whichever server has a tag now, over a pool of links.
 *
 * A write is followed by WAITAOF and WAIT, and every call by ROLE, in one round trip. Its reply counts only
 * if those show that the change is synced and replicated, and that the server was still a primary afterwards.
 */
#include "store/engine/client.h"

#include <stdlib.h>
#include <unistd.h>

/* How long each WAIT may block before the replicas are counted again. */
enum { RETRY_MS = 20, IDLE_LINKS = 3, WAIT_MS = 100 };

struct engine_server *server_find_or_add(struct engine_client *client, const struct engine_endpoint *endpoint,
                                         bool is_sentinel)
{
    pthread_mutex_lock(&client->lock);
    struct engine_server *server = client->servers;
    while (server && !endpoint_equal(&server->endpoint, endpoint)) server = server->next;
    if (!server && (server = malloc(sizeof *server))) {
        *server = (struct engine_server){
            .endpoint = *endpoint, .next = client->servers, .is_sentinel = is_sentinel, .in_sync = -1};
        client->servers = server;
    }
    pthread_mutex_unlock(&client->lock);
    return server;
}

void server_close_idle(struct engine_client *client, struct engine_server *server)
{
    pthread_mutex_lock(&client->lock);
    for (struct link *link; (link = SLIST_FIRST(&server->idle)); link_free(link))
        SLIST_REMOVE_HEAD(&server->idle, idle);
    server->idle_count = 0;
    pthread_mutex_unlock(&client->lock);
}

void route_to(struct engine_client *client, unsigned tag, struct engine_server *server)
{
    if (!server || client->routes[tag] == server) return;
    client->routes[tag] = server;
    client->engine.disruptions++;
}

struct link *link_acquire(struct engine_client *client, struct engine_server *server, int64_t timeout_ms)
{
    const struct engine_url *url = client->engine.url;
    pthread_mutex_lock(&client->lock);
    struct engine_endpoint announced = server->announced;
    struct link *link = SLIST_FIRST(&server->idle);
    if (link) SLIST_REMOVE_HEAD(&server->idle, idle);
    server->idle_count -= link != NULL;
    pthread_mutex_unlock(&client->lock);
    if (link) link->timeout_ms = timeout_ms;
    if (link || !(link = malloc(sizeof *link))) return link;

    *link = (struct link){.endpoint = server->endpoint, .server = server, .timeout_ms = timeout_ms};
    link_connect(link, client->tls, announced.host, url);
    const char *user = server->is_sentinel ? url->sentinel_user : url->user;
    const char *password = server->is_sentinel ? url->sentinel_password : url->password;
    if (password)
        freeReplyObject(LINK_ASK(link, SLICE("AUTH"), slice_of(user ? user : "default"), slice_of(password)));
    if (url->database && !server->is_sentinel)
        freeReplyObject(LINK_ASK(link, SLICE("SELECT"), NUMBER(url->database)));
    return link;
}

bool link_release(struct engine_client *client, struct link *link, struct error *error)
{
    if (!link) return error_set(error, "out of memory");
    struct engine_server *server = link->server;
    bool healthy = !link->failed;
    if (!healthy) *error = link->error;
    link->route = NULL;
    pthread_mutex_lock(&client->lock);
    bool kept = healthy && server->idle_count < IDLE_LINKS + client->engine.url->partitions;
    if (kept) SLIST_INSERT_HEAD(&server->idle, link, idle);
    server->idle_count += kept;
    pthread_mutex_unlock(&client->lock);
    if (!kept) link_free(link);
    return healthy;
}

struct attempt {
    struct engine_client *client;
    struct link *link;
    bool awaits_log;
    int64_t needed, acknowledged; /* Replicas. */
    int64_t online;
};

static void request_durability(const struct attempt *attempt)
{
    struct link *link = attempt->link;
    if (attempt->awaits_log) LINK_ADD(link, SLICE("WAITAOF"), SLICE("1"), SLICE("0"), NUMBER(WAIT_MS));
    if (attempt->needed) LINK_ADD(link, SLICE("WAIT"), NUMBER(attempt->needed), NUMBER(WAIT_MS));
    LINK_ADD(link, SLICE("ROLE"));
}

/* Valkey 9.1 does not run a command that arrived in two reads, behind one that blocked, until it reads
 * something more. A blank line is enough, and gets no reply. */
static redisReply *await_pipelined(struct link *link)
{
    redisReply *reply = link_next(link);
    if (!reply) buffer_add(&link->out, SLICE("\r\n"));
    return link_checked(link, reply ? reply : link_await(link));
}

static void await_durability(struct attempt *attempt)
{
    struct link *link = attempt->link;
    SCOPED_REPLY logged = attempt->awaits_log ? await_pipelined(link) : NULL;
    SCOPED_REPLY acknowledged = attempt->needed ? await_pipelined(link) : NULL;
    SCOPED_REPLY role = await_pipelined(link);
    attempt->awaits_log &= reply_number_at(logged, 0) == 0;
    attempt->acknowledged = reply_number(acknowledged);
    attempt->online = (int64_t)reply_count(reply_at(role, 2));
    if (!slice_equal(reply_text_at(role, 0), SLICE("master"))) link_fail(link, 0, "it is not a primary");
}

/* Repeats WAITAOF and WAIT until the write is synced and replicated, or the deadline passes. */
static void await_safety(struct attempt *attempt, int64_t deadline)
{
    struct link *link = attempt->link;
    while (!link->failed) {
        attempt->needed = replicas_update_needed(attempt->client, link->server, attempt->online);
        if (!attempt->awaits_log && attempt->acknowledged >= attempt->needed) return;
        if (link->route && *link->route != link->server) link_fail(link, 0, "it is no longer the primary");
        if (clock_monotonic_ms() > deadline)
            link_fail(link, 0, "a write was not %s in time", attempt->awaits_log ? "synced" : "replicated");
        request_durability(attempt);
        await_durability(attempt);
    }
}

/* The server that a cluster's MOVED or ASK names, or NULL. */
static struct engine_server *redirection(struct engine_client *client, const struct link *link,
                                         const redisReply *reply)
{
    if (!reply_is_error(reply, "MOVED ") && !reply_is_error(reply, "ASK ")) return NULL;
    struct slice address = reply_text(reply);
    slice_cut(&address, ' ');
    slice_cut(&address, ' ');
    struct engine_endpoint to;
    if (!endpoint_parse(address, 0, &to)) return NULL;
    if (!to.host[0]) memcpy(to.host, link->endpoint.host, sizeof to.host);
    return server_find_or_add(client, &to, false);
}

static redisReply *call(struct engine *engine, unsigned tag, enum engine_access access,
                        const struct slice *words, size_t count, struct error *error)
{
    struct engine_client *client = client_of(engine);
    int64_t deadline = clock_monotonic_ms() + engine->url->timeout;
    struct engine_server *importer = NULL;
    for (unsigned tries = 0;; tries++) {
        struct engine_server *server = importer ? importer : client->routes[tag];
        struct link *link = link_acquire(client, server, engine->url->timeout);
        if (!link) return error_set(error, "out of memory"), NULL;
        link->route = importer ? NULL : &client->routes[tag];
        check_server_settings(client, link);
        struct attempt attempt = {.client = client, .link = link};
        if (access == ENGINE_WRITE) {
            attempt.awaits_log = engine->sync == ENGINE_SYNC_ALWAYS && server->has_waitaof;
            attempt.needed = replicas_update_needed(client, server, 0);
        }
        if (importer) freeReplyObject(LINK_ASK(link, SLICE("ASKING")));
        link_add(link, words, count);
        request_durability(&attempt);
        redisReply *reply = link_await(link);
        struct engine_server *other = redirection(client, link, reply);
        if (reply_is_error(reply, "MOVED")) route_to(client, tag, other);
        importer = reply_is_error(reply, "ASK") ? other : NULL;
        if (!other) reply = link_checked(link, reply);
        await_durability(&attempt);
        if (!other && access == ENGINE_WRITE) await_safety(&attempt, deadline);
        if (link_release(client, link, error) && !other) return reply;

        freeReplyObject(reply);
        if (other) error_set(error, "the cluster keeps sending saker to another server");
        client->routes_stale = true;
        if (error->code == ENGINE_UNFIT || clock_monotonic_ms() > deadline) return NULL;
        if (tries > 1) usleep(RETRY_MS * 1000);
    }
}

static void destroy(struct engine *engine)
{
    struct engine_client *client = client_of(engine);
    monitor_stop(client);
    for (struct engine_server *server = client->servers, *next; server; server = next) {
        server_close_idle(client, server);
        next = server->next;
        free(server);
    }
    SSL_CTX_free(client->tls);
    free(client);
}

struct engine *engine_connect(const struct engine_url *url, enum engine_sync sync, struct error *error)
{
    struct engine_client *client = malloc(sizeof *client);
    if (!client) return error_set(error, "out of memory"), NULL;
    *client = (struct engine_client){.engine = {.url = url,
                                                .sync = sync,
                                                .call = call,
                                                .subscribe = bus_open,
                                                .replicas = replicas_behind_writes,
                                                .destroy = destroy},
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .wake = PTHREAD_COND_INITIALIZER};
    if ((!url->tls || (client->tls = link_tls_context(url, error))) && monitor_start(client, error))
        return &client->engine;
    destroy(&client->engine);
    return NULL;
}
