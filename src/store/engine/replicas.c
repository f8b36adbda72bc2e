/* replicas.c: how many replicas must have a write before it is acknowledged.
 *
 * By default it is as many as the primary has ever had, since any of them could be promoted, and one that has
 * disconnected may have been promoted already. A missing replica is waived only while a majority of the
 * Sentinels, or of the cluster's primaries, confirms that the primary has not been replaced. */
#include "store/engine/client.h"

enum {
    LAGGING_SECONDS = 3,
    WAIVER_MS = 4000, /* Each poll renews or ends a waiver, so it expires only if the monitor stalls. */
    /* One Sentinel alone can begin a failover. If some are silent, the others have heard of it by then. */
    GOSSIP_MS = 2500,
};

static bool waits_for_all(const struct engine *engine)
{
    return engine->sync == ENGINE_SYNC_ALWAYS && engine->url->replicas != 0;
}

/* Under the lock. */
static int64_t needed(const struct engine *engine, const struct engine_server *server)
{
    int64_t count = clock_monotonic_ms() < server->waived_until ? server->waived_count : server->expected;
    return MAX(waits_for_all(engine) ? count : 0, engine->url->replicas);
}

int64_t replicas_update_needed(struct engine_client *client, struct engine_server *server, int64_t online)
{
    pthread_mutex_lock(&client->lock);
    server->expected = MAX(server->expected, online);
    server->waived_count = MAX(server->waived_count, online - server->lagging);
    int64_t count = needed(&client->engine, server);
    pthread_mutex_unlock(&client->lock);
    return count;
}

void replicas_expect(struct engine_client *client, struct engine_server *server, int64_t count)
{
    pthread_mutex_lock(&client->lock);
    server->expected = MAX(server->expected, count);
    pthread_mutex_unlock(&client->lock);
}

bool replicas_count(struct engine_client *client, struct engine_server *server, const redisReply *info)
{
    int64_t in_sync = 0, lagging = 0;
    for (int64_t i = 0, lag = 0; i < info_number(info, "connected_slaves"); i++) {
        bool online = false;
        for (struct slice fields = info_text(info, word_of("slave%d", (int)i).text); fields.size;) {
            struct slice value = slice_cut(&fields, ','), name = slice_cut(&value, '=');
            online |= slice_equal(name, SLICE("state")) && slice_equal(value, SLICE("online"));
            if (slice_equal(name, SLICE("lag"))) slice_to_int(value, &lag);
        }
        *(lag < LAGGING_SECONDS ? &in_sync : &lagging) += online;
    }
    pthread_mutex_lock(&client->lock);
    if (in_sync < server->in_sync || server->in_sync < 0) server->short_since = clock_monotonic_ms();
    server->in_sync = in_sync;
    server->lagging = lagging;
    server->expected = MAX(server->expected, in_sync + lagging);
    bool is_short = in_sync < server->expected;
    if (!is_short) server->waived_until = 0;
    pthread_mutex_unlock(&client->lock);
    return is_short && waits_for_all(&client->engine);
}

void replicas_waive_missing(struct engine_client *client, struct engine_server *server, struct votes votes)
{
    int64_t now = clock_monotonic_ms();
    pthread_mutex_lock(&client->lock);
    bool confirmed = !votes.failing_over && votes.confirming > votes.voters / 2;
    if (!confirmed) server->waived_until = 0;
    if (confirmed && (votes.confirming == votes.voters || now - server->short_since > GOSSIP_MS)) {
        server->waived_count = server->in_sync;
        server->waived_until = now + WAIVER_MS;
    }
    pthread_mutex_unlock(&client->lock);
}

static void explain_shortage(const struct engine *engine, const struct engine_server *server,
                             struct error *error)
{
    const struct engine_url *url = engine->url;
    error_set(error, "%s:%d: it has %lld replicas", server->endpoint.host, server->endpoint.port,
              (long long)server->in_sync);
    if (server->in_sync < url->replicas)
        error_set(error, "%s, and the URL asks for %lld", error->text, (long long)url->replicas);
    else if (url->sentinel || engine->is_cluster)
        error_set(error, "%s of %lld, and no majority of the %s confirms that it is still the primary",
                  error->text, (long long)server->expected,
                  url->sentinel ? "Sentinels" : "cluster's primaries");
    else
        error_set(error,
                  "%s but has had some, and one may have been promoted. If they are gone for good, delete "
                  "the key %s:replicas",
                  error->text, url->prefix);
}

int64_t replicas_behind_writes(struct engine *engine, unsigned tag, struct error *error)
{
    struct engine_client *client = client_of(engine);
    pthread_mutex_lock(&client->lock);
    int64_t fewest = INT64_MAX;
    for (unsigned each = 0; each < SHARD_TAGS; each++)
        fewest = MIN(fewest, needed(engine, client->routes[each]));
    const struct engine_server *server = client->routes[tag];
    if (server->in_sync >= 0 && server->in_sync < needed(engine, server)) {
        explain_shortage(engine, server, error);
        fewest = -1;
    }
    pthread_mutex_unlock(&client->lock);
    return fewest;
}
