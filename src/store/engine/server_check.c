/* server_check.c: checks that a server's version and settings give the durability that --sync asks for. It
 * runs on every new link, since a failover or a restart can bring other settings. */
#include "base/hash.h"
#include "store/engine/client.h"

#define OR_ACCEPT_LOSS ", or accept losing messages with --sync none"

static bool is_at_least(const redisReply *info, int64_t major, int64_t minor)
{
    struct slice version = info_text(info, "redis_version");
    int64_t parts[2] = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!slice_to_int(slice_cut(&version, '.'), &parts[i])) return false;
    return parts[0] > major || (parts[0] == major && parts[1] >= minor);
}

static bool config_says(const redisReply *config, const char *name, const char *value)
{
    return slice_equal(reply_field(config, name), slice_of(value));
}

static const char *fault_in(enum engine_sync sync, const redisReply *info, const redisReply *config)
{
    if (!is_at_least(info, 7, 0)) return "saker needs Valkey, or Redis 7.0 or later";
    if (info_text(info, "sentinel_masters").size)
        return "it is a Sentinel: name its primary in the URL, with ?sentinel=NAME";
    if (sync == ENGINE_SYNC_NONE) return NULL;
    /* No key of saker's expires, so the policies that evict only such keys are safe. */
    if (slice_starts_with(info_text(info, "maxmemory_policy"), SLICE("allkeys-")))
        return "it may evict keys: set maxmemory-policy noeviction" OR_ACCEPT_LOSS;
    if (!info_number(info, "aof_enabled"))
        return "it keeps no log: set appendonly yes and appendfsync always" OR_ACCEPT_LOSS;
    if (sync != ENGINE_SYNC_ALWAYS) return NULL;
    if (config_says(config, "appendfsync", "no"))
        return "it leaves syncing to the kernel: set appendfsync always, or accept with --sync 1s that a "
               "power cut loses whatever the kernel had not written, often half a minute's messages";
    /* Hosted services often hide CONFIG. WAITAOF then has to do alone. */
    if (is_at_least(info, 7, 2) || (config_says(config, "appendfsync", "always") &&
                                    config_says(config, "no-appendfsync-on-rewrite", "no")))
        return NULL;
    return "it may answer before it has synced: set appendfsync always and no-appendfsync-on-rewrite no, and "
           "allow CONFIG GET, or accept with --sync 1s that a power cut loses what it had not synced";
}

void check_server_settings(struct engine_client *client, struct link *link)
{
    if (link->is_checked) return;
    SCOPED_REPLY info = LINK_ASK(link, SLICE("INFO"));
    LINK_ADD(link, SLICE("CONFIG"), SLICE("GET"), SLICE("appendfsync"), SLICE("no-appendfsync-on-rewrite"));
    SCOPED_REPLY config = link_await(link);
    const char *fault = fault_in(client->engine.sync, info, config);
    if (info_number(info, "loading")) link_fail(link, 0, "it is loading its data");
    if (fault) link_fail(link, ENGINE_UNFIT, "%s", fault);
    if (!(link->is_checked = !link->failed)) return;
    link->server->has_waitaof = is_at_least(info, 7, 2);
    /* If it has restarted, or been a replica, it may have lost writes. A broken connection alone loses none.
     */
    uint64_t history = hash_bytes(info_text(info, "master_replid"), hash_bytes(info_text(info, "run_id"), 0));
    if (link->server->history != history) client->engine.disruptions++;
    link->server->history = history;
}
