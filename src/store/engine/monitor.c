/* monitor.c: a thread that polls the engine's topology: which server has which tag, and the state of its
 * replicas. It never waits long for one server, since a primary that hangs, or even one that still answers,
 * may have been replaced. */
#include <unistd.h>

#include "base/log.h"
#include "store/engine/client.h"

enum { REFRESH_MS = 200, REFRESH_TIMEOUT_MS = 1000, REFRESHES_BETWEEN_SLOTS = 5, SENTINELS_MAX = 32 };

#define SET_EVEN_IF_FULL "#!lua flags=allow-oom\nreturn redis.call('SET', KEYS[1], ARGV[1])"

static redisReply *ask(struct engine_client *client, struct engine_server *server, const struct slice *words,
                       size_t count, struct error *error)
{
    struct link *link = server ? link_acquire(client, server, REFRESH_TIMEOUT_MS) : NULL;
    if (link) link_add(link, words, count);
    redisReply *reply = link ? link_checked(link, link_await(link)) : NULL;
    link_release(client, link, error);
    return reply;
}

#define ASK(client, server, error, ...)                                                                      \
    ask(client, server, (struct slice[]){__VA_ARGS__}, COUNT_OF(((struct slice[]){__VA_ARGS__})), error)

static struct engine_server *server_named(struct engine_client *client, struct slice host, struct slice port,
                                          bool is_sentinel)
{
    struct engine_endpoint endpoint;
    int64_t number;
    bool valid = slice_to_int(port, &number) && endpoint_set(&endpoint, host, number);
    return valid ? server_find_or_add(client, &endpoint, is_sentinel) : NULL;
}

static void route_all_to(struct engine_client *client, struct engine_server *primary)
{
    if (client->routes[0] && client->routes[0] != primary)
        log_info("the store's primary is now %s:%d", primary->endpoint.host, primary->endpoint.port);
    for (unsigned tag = 0; tag < SHARD_TAGS; tag++) route_to(client, tag, primary);
}

static int64_t field_number(const redisReply *pairs, const char *name)
{
    int64_t number;
    return slice_to_int(reply_field(pairs, name), &number) ? number : 0;
}

/* Sentinel. */

struct sentinel_poll {
    struct votes votes;
    struct engine_server *primary; /* By the newest configuration. */
    int64_t epoch;
};

static bool poll_sentinel(struct engine_client *client, struct engine_server *sentinel,
                          struct sentinel_poll *poll, struct error *error)
{
    struct slice name = slice_of(client->engine.url->sentinel);
    SCOPED_REPLY state = ASK(client, sentinel, error, SLICE("SENTINEL"), SLICE("MASTER"), name);
    /* In a failover this names the new primary sooner. */
    SCOPED_REPLY address =
        state ? ASK(client, sentinel, error, SLICE("SENTINEL"), SLICE("GET-MASTER-ADDR-BY-NAME"), name)
              : NULL;
    struct engine_server *named =
        server_named(client, reply_text_at(address, 0), reply_text_at(address, 1), false);
    if (!named && error->code == ENGINE_UNFIT) {
        error_set(error, "no Sentinel tells of a primary named '%.*s': %s", SLICE_ARGS(name), error->text);
        error->code = ENGINE_UNFIT;
    }
    if (!named) return false;
    if (!poll->primary || field_number(state, "config-epoch") > poll->epoch) {
        poll->primary = named;
        poll->epoch = field_number(state, "config-epoch");
    }
    replicas_expect(client, named, field_number(state, "num-slaves"));
    poll->votes.voters = MAX(poll->votes.voters, 1 + field_number(state, "num-other-sentinels"));
    poll->votes.failing_over |= named != client->routes[0] || reply_field(state, "failover-state").size;
    poll->votes.confirming += slice_equal(reply_field(state, "flags"), SLICE("master"));
    return true;
}

/* If the URL names only some Sentinels, the first that answers names the rest. */
static bool refresh_sentinels(struct engine_client *client, bool is_short, struct error *error)
{
    const struct engine_url *url = client->engine.url;
    struct sentinel_poll poll = {0};
    for (size_t i = 0; i < url->host_count; i++) {
        struct engine_server *sentinel = server_find_or_add(client, &url->hosts[i], true);
        bool is_first = !poll.primary;
        if (!poll_sentinel(client, sentinel, &poll, error) || !is_first ||
            poll.votes.voters <= (int64_t)url->host_count)
            continue;
        SCOPED_REPLY others =
            ASK(client, sentinel, error, SLICE("SENTINEL"), SLICE("SENTINELS"), slice_of(url->sentinel));
        for (size_t at = 0; at < MIN(reply_count(others), SENTINELS_MAX); at++) {
            const redisReply *other = reply_at(others, at);
            sentinel = server_named(client, reply_field(other, "ip"), reply_field(other, "port"), true);
            poll_sentinel(client, sentinel, &poll, error);
        }
        break;
    }
    if (is_short) replicas_waive_missing(client, client->routes[0], poll.votes);
    if (poll.primary) route_all_to(client, poll.primary);
    return poll.primary != NULL;
}

/* Cluster. */

/* A range is: first slot, last slot, then the primary and its replicas, each as host, port, id and more. */
static void route_range(struct engine_client *client, const redisReply *range)
{
    const redisReply *primary = reply_at(range, 2);
    struct slice host = reply_text_at(primary, 0);
    struct engine_server *server =
        server_named(client, host.size ? host : slice_of(client->slots_source->endpoint.host),
                     NUMBER(reply_number_at(primary, 1)), false);
    if (!server) return;
    server->is_primary = server->is_member = true;
    server->cluster_id = word_of("%.*s", SLICE_ARGS(reply_text_at(primary, 2)));
    pthread_mutex_lock(&client->lock);
    endpoint_set(&server->announced, reply_field(reply_at(primary, 3), "hostname"), server->endpoint.port);
    pthread_mutex_unlock(&client->lock);
    replicas_expect(client, server, (int64_t)reply_count(range) - 3);
    for (unsigned tag = 0; tag < SHARD_TAGS; tag++)
        if (tag_slot(tag) >= reply_number_at(range, 0) && tag_slot(tag) <= reply_number_at(range, 1))
            route_to(client, tag, server);
    /* Remember the replicas too, so that the slots can still be read when the primaries are gone. */
    for (size_t at = 3; at < reply_count(range); at++) {
        const redisReply *replica = reply_at(range, at);
        server = server_named(client, reply_text_at(replica, 0), NUMBER(reply_number_at(replica, 1)), false);
        if (server) server->is_member = true;
    }
}

static bool refresh_slots(struct engine_client *client, struct error *error)
{
    SCOPED_REPLY slots = ASK(client, client->slots_source, error, SLICE("CLUSTER"), SLICE("SLOTS"));
    if (!slots) return false;
    FOR_SERVERS (server, client) server->is_primary = server->is_member = false;
    for (size_t i = 0; i < reply_count(slots); i++) route_range(client, reply_at(slots, i));
    FOR_SERVERS (server, client)
        if (!server->is_member) server_close_idle(client, server);
    for (unsigned tag = 0; tag < SHARD_TAGS; tag++)
        if (!client->routes[tag]) return error_set(error, "the cluster has slots that are not assigned");
    return true;
}

/* A line of CLUSTER NODES is: id, address, flags, five further fields, and the slots. */
static bool nodes_confirm(struct slice nodes, const char *id)
{
    while (nodes.size) {
        struct slice line = slice_trim(slice_cut(&nodes, '\n')), fields[9];
        for (size_t i = 0; i < COUNT_OF(fields); i++) fields[i] = slice_cut(&line, ' ');
        if (!slice_equal(fields[0], slice_of(id))) continue;
        bool is_primary = false, is_failing = false;
        while (fields[2].size) {
            struct slice flag = slice_cut(&fields[2], ',');
            is_primary |= slice_equal(flag, SLICE("master"));
            is_failing |= slice_starts_with(flag, SLICE("fail"));
        }
        return is_primary && !is_failing && fields[8].size;
    }
    return false;
}

static struct votes poll_primaries(struct engine_client *client, const struct engine_server *server)
{
    struct votes votes = {0};
    struct error ignored;
    FOR_SERVERS (voter, client) {
        if (!voter->is_primary) continue;
        SCOPED_REPLY nodes = ASK(client, voter, &ignored, SLICE("CLUSTER"), SLICE("NODES"));
        votes.voters++;
        votes.confirming += nodes_confirm(reply_text(nodes), server->cluster_id.text);
    }
    return votes;
}

/* One server. There is no Sentinel to confirm that it has not been replaced, so if it has ever had a replica,
 * writes need one. A marker key that holds its replication id records that for nodes that start later. A
 * promoted replica inherits the key but has a new id, so it removes the key. This updates the marker, and
 * returns whether a replica is needed. */
static bool update_replica_marker(struct engine_client *client, struct engine_server *server,
                                  const redisReply *info)
{
    struct word key = word_of("%s:replicas", client->engine.url->prefix);
    struct slice id = info_text(info, "master_replid"), name = slice_of(key.text);
    struct error ignored;
    bool is_known = slice_equal(id, slice_of(server->replicated_as.text));
    if (server->in_sync && is_known) return true;
    if (server->in_sync) {
        SCOPED_REPLY set =
            ASK(client, server, &ignored, SLICE("EVAL"), SLICE(SET_EVEN_IF_FULL), SLICE("1"), name, id);
        if (set) server->replicated_as = word_of("%.*s", SLICE_ARGS(id));
        return true;
    }
    SCOPED_REPLY mark = ASK(client, server, &ignored, SLICE("GET"), name);
    if (!mark) return true;
    bool is_inherited =
        !is_known && info_number(info, "second_repl_offset") > 0 && !slice_equal(reply_text(mark), id);
    if (reply_text(mark).size && !is_inherited) return true;
    if (reply_text(mark).size) freeReplyObject(ASK(client, server, &ignored, SLICE("UNLINK"), name));
    server->replicated_as = (struct word){0};
    return false;
}

static void refresh_lone_primary(struct engine_client *client, struct engine_server *server,
                                 const redisReply *info)
{
    bool needs_one = update_replica_marker(client, server, info);
    replicas_expect(client, server, needs_one);
    replicas_waive_missing(client, server,
                           (struct votes){.voters = 1, .confirming = server->in_sync || !needs_one});
}

static bool is_in_url(const struct engine_url *url, const struct engine_server *server)
{
    for (size_t i = 0; i < url->host_count; i++)
        if (endpoint_equal(&url->hosts[i], &server->endpoint)) return true;
    return false;
}

/* Any one server may be cut off, or out of date. */
static void choose_next_source(struct engine_client *client)
{
    struct engine_server *source = client->slots_source;
    do source = source->next ? source->next : client->servers;
    while (!source->is_member && !is_in_url(client->engine.url, source));
    client->slots_source = source;
}

static bool refresh_topology(struct engine_client *client, unsigned round, struct error *error)
{
    const struct engine *engine = &client->engine;
    if (engine->is_cluster) {
        bool routes_stale = atomic_exchange(&client->routes_stale, false);
        if (routes_stale) choose_next_source(client);
        if ((routes_stale || round % REFRESHES_BETWEEN_SLOTS == 0) && !refresh_slots(client, error)) {
            client->routes_stale = true;
            return false;
        }
    }
    bool counted = false, is_short = false;
    FOR_SERVERS (server, client) {
        if (!server->is_primary && server != client->routes[0]) continue;
        SCOPED_REPLY info = ASK(client, server, error, SLICE("INFO"), SLICE("replication"));
        if (!info) continue;
        counted = true;
        is_short = replicas_count(client, server, info);
        if (engine->is_cluster && is_short)
            replicas_waive_missing(client, server, poll_primaries(client, server));
        if (!engine->is_cluster && !engine->url->sentinel) refresh_lone_primary(client, server, info);
    }
    return (!engine->url->sentinel || refresh_sentinels(client, is_short, error)) && counted;
}

/* Without Sentinels, the first host that answers says what kind of engine this is. */
static bool detect_topology(struct engine_client *client, struct error *error)
{
    const struct engine_url *url = client->engine.url;
    if (url->sentinel) return client->routes[0] || refresh_sentinels(client, false, error);
    for (size_t i = 0; i < url->host_count; i++) server_find_or_add(client, &url->hosts[i], false);
    FOR_SERVERS (server, client) {
        SCOPED_REPLY info = ASK(client, server, error, SLICE("INFO"));
        if (!info) continue;
        client->slots_source = server;
        if ((client->engine.is_cluster = info_number(info, "cluster_enabled"))) return true;
        route_all_to(client, server);
        if (url->host_count == 1) return true;
        error_set(error, "%s:%d is not in a cluster: name one host, or Sentinels with ?sentinel=NAME",
                  server->endpoint.host, server->endpoint.port);
        error->code = ENGINE_UNFIT;
        break;
    }
    return false;
}

static void *monitor(void *argument)
{
    struct engine_client *client = argument;
    struct error ignored = {0}; /* The calls meet the same trouble, and report it. */
    for (unsigned round = 1;; round++) {
        int64_t at = clock_monotonic_ms() + REFRESH_MS;
        struct timespec until = {.tv_sec = at / SECOND_MS, .tv_nsec = at % SECOND_MS * NS_PER_MS};
        pthread_mutex_lock(&client->lock);
        if (client->monitoring) pthread_cond_clockwait(&client->wake, &client->lock, CLOCK_MONOTONIC, &until);
        bool goes_on = client->monitoring;
        pthread_mutex_unlock(&client->lock);
        if (!goes_on) return NULL;
        refresh_topology(client, round, &ignored);
    }
}

bool monitor_start(struct engine_client *client, struct error *error)
{
    for (int64_t deadline = clock_monotonic_ms() + client->engine.url->timeout;
         !detect_topology(client, error) || !refresh_topology(client, 0, error);
         usleep(REFRESH_MS * 1000 / 4))
        if (error->code == ENGINE_UNFIT || clock_monotonic_ms() > deadline) return false;
    client->monitoring = true;
    int status = pthread_create(&client->monitor, NULL, monitor, client);
    if (status != 0) client->monitoring = false;
    return status == 0 || error_set_errno(error, status, "cannot start a thread");
}

void monitor_stop(struct engine_client *client)
{
    if (!client->monitoring) return;
    pthread_mutex_lock(&client->lock);
    client->monitoring = false;
    pthread_cond_signal(&client->wake);
    pthread_mutex_unlock(&client->lock);
    pthread_join(client->monitor, NULL);
}
