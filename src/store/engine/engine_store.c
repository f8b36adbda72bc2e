/* engine_store.c: making a node, starting it and freeing it. */
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/random.h"
#include "store/engine/convert.h"
#include "store/engine/node.h"

enum { START_POLL_US = 2000 };

extern const struct slice embedded_rights_lua;

static void destroy(struct store *store)
{
    struct node *node = CONTAINER_OF(store, struct node, store);
    /* Destroy the stores first: if the runtime was destroyed while they ran, they still hold batches. */
    FOR_PARTITIONS (partition, node) {
        store_destroy(partition->store);
        engine_task_free(&partition->task);
        partition->store = NULL;
        partition->role = FOLLOWING;
        for (struct routed_batch *routed = TAILQ_FIRST(&partition->in_flight), *next; routed; routed = next) {
            next = TAILQ_NEXT(routed, link);
            routed_unlist(routed);
            if (!routed->client && !routed->peer) routed_free(NULL, routed);
        }
        peers_drop_all(partition);
        tunnel_free(&partition->uplink);
        engine_disk_forget(&partition->disk.disk);
    }
    while (node->batches) routed_free(&node->batches, node->batches);
    if (node->own_engine) node->own_engine->destroy(node->own_engine);
    sealer_free(&node->sealer);
    buffer_free(&node->rulebook);
    free(node->store.owners);
    free(node);
}

static bool prepare(struct node *node, const struct rulebook *book, struct error *error)
{
    unsigned count = (unsigned)node->engine->url->partitions;
    if (!node->store.node && !random_fill(&node->store.node, sizeof node->store.node, error)) return false;
    if (!(node->store.owners = calloc(count, sizeof *node->store.owners)) || !sealer_init(&node->sealer) ||
        !node_keep_rulebook(node, book))
        return error_set(error, "out of memory");
    node->store.partitions = count;
    FOR_PARTITIONS (partition, node) {
        partition->node = node;
        partition->number = (unsigned)(partition - node->partitions);
        TAILQ_INIT(&partition->held);
        TAILQ_INIT(&partition->in_flight);
        STAILQ_INIT(&partition->publications);
        engine_disk_init(&partition->disk, node->engine, node->store.runtime, partition->number,
                         node->store.node);
    }
    /* Probe partition 0 before any other is created, to check that the URL gives the right number of
     * partitions. */
    if (count > 1 && !engine_disk_probe(&node->partitions->disk, &node->partitions->catalog, error))
        return false;
    log_info("this node is " NODE_ID_FORMAT, node->store.node);
    const saker_stage_options stage = {.name = "engine", .limits.concurrency = count, .blocking = true};
    const saker_spawn_options options = {.state = node, .name = "store", .placement = SAKER_ON_WORKER};
    saker_status status = saker_stage_create(node->store.runtime, &stage, &node->stage);
    if (status == SAKER_OK)
        status = saker_spawn(node->store.runtime, &node_behavior, &options, &node->store.actor);
    return status == SAKER_OK || error_set(error, "%s", saker_strerror(status));
}

struct store *engine_store_start(saker_runtime *runtime, struct engine *engine,
                                 const struct local_store_options *options, struct rulebook *book,
                                 struct error *error)
{
    struct node *node = calloc(1, sizeof *node + (size_t)engine->url->partitions * sizeof *node->partitions);
    if (node) {
        node->store = (struct store){.runtime = runtime,
                                     .node = options->seed,
                                     .largest_body = settings_builtin().max_item_size,
                                     .destroy = destroy};
        node->engine = engine;
        node->options = *options;
        node->replicas_logged = -1;
    }
    bool started = node ? prepare(node, book, error) : error_set(error, "out of memory");
    rulebook_free(book);
    if (node && !started) destroy(&node->store);
    return started ? &node->store : NULL;
}

/* Checks the user's ACL at start-up. Some commands are first used in a failover or a reshard, which is too
 * late to find that they are forbidden. */
static bool check_rights(struct engine *engine, struct error *error)
{
    static const char *const commands[] = {"GET KEY",
                                           "SET KEY v",
                                           "GETRANGE KEY 0 0",
                                           "SETRANGE KEY 0 v",
                                           "STRLEN KEY",
                                           "UNLINK KEY",
                                           "HGET KEY f",
                                           "HMGET KEY f",
                                           "HSET KEY f v",
                                           "HSETNX KEY f v",
                                           "SPUBLISH KEY m",
                                           "SSUBSCRIBE KEY",
                                           "PUBSUB SHARDNUMSUB",
                                           "TIME",
                                           "WAIT 0 0",
                                           "WAITAOF 0 0 0",
                                           /* Only on a cluster: */ "ASKING",
                                           "CLUSTER NODES"};
    struct word key = word_of("%s:{%u}:rights", engine->url->prefix, tag_text(0));
    struct slice words[4 + COUNT_OF(commands)] = {SLICE("EVAL"), embedded_rights_lua, SLICE("1"),
                                                  slice_of(key.text)};
    for (size_t i = 0; i < COUNT_OF(commands); i++) words[4 + i] = slice_of(commands[i]);
    SCOPED_REPLY missing =
        engine->call(engine, 0, ENGINE_READ, words, COUNT_OF(words) - (engine->is_cluster ? 0 : 2), error);
    return missing && (!reply_text(missing).size || error_set(error, "NOPERM for %s", missing->str));
}

struct store *engine_store_open(saker_runtime *runtime, const struct engine_url *url,
                                const struct local_store_options *options, struct rulebook *book,
                                struct error *error)
{
    enum engine_sync sync = options->sync_ms == SYNC_ALWAYS ? ENGINE_SYNC_ALWAYS
                            : options->sync_ms == SYNC_NONE ? ENGINE_SYNC_NONE
                                                            : ENGINE_SYNC_LOGGED;
    struct engine *engine = engine_connect(url, sync, error);
    bool fit = engine && check_rights(engine, error) && convert_check(engine, error);
    struct store *store = fit ? engine_store_start(runtime, engine, options, book, error) : NULL;
    if (!fit) rulebook_free(book);
    if (store) {
        struct node *node = CONTAINER_OF(store, struct node, store);
        while (node->start != NODE_STARTED && saker_alive(runtime, store->actor)) usleep(START_POLL_US);
        node->own_engine = engine;
        if (node->start == NODE_STARTED) return store;
        error_set(error, "%s", node->start == NODE_REFUSED ? node->refusal.text : "out of memory");
        destroy(store);
    } else if (engine) {
        engine->destroy(engine);
    }
    if (strstr(error->text, "NOPERM"))
        error_set(error, "%s. Its user needs ~%s:* &%s:* and the commands in the manual's page on scaling",
                  error->text, url->prefix, url->prefix);
    error_set(error, "cannot use the store: %s", error->text);
    return NULL;
}
