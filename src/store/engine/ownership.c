/* ownership.c: when a node claims a partition, serves it, and gives it up.
 *
 * Every node keeps probing the catalog. It claims a partition that has no owner, or whose owner no longer
 * listens or has been silent for too long. A wrong guess costs a pause and no data, since the fence decides
 * (fencing.c). An owner resigns when it is fenced out, stops, loses the engine, or has more than its share.
 */
#include <errno.h>

#include "base/log.h"
#include "store/engine/node.h"

enum { EAGER_PROBE_MS = 25, RETRY_MS = 1000, GOAWAY_MS = 250, HANDOVER_GAP_MS = 600 };

bool partition_is_open(const struct partition *partition)
{
    const struct node *node = partition->node;
    const struct tunnel *uplink = &partition->uplink;
    if (partition->role == OWNING)
        return partition->engine_is_up && node->read_at >= partition->serves_at && partition->store->ready &&
               !partition->disk.failed;
    return partition->role == FOLLOWING && partition->bus && partition->owner_is_serving &&
           !uplink->unreachable_since && node->now - uplink->heard_at < SUSPECT_MS;
}

static void publish_owner(struct partition *partition, uint64_t node, int64_t epoch)
{
    struct store_owner *owner = &partition->node->store.owners[partition->number];
    bool has_changed = node && (node != owner->node || epoch != owner->epoch);
    owner->node = node;
    owner->epoch = epoch;
    if (has_changed)
        log_info("partition %u is owned by %s, in epoch %" PRId64, partition->number,
                 node == partition->disk.node ? "this node" : word_of("node " NODE_ID_FORMAT, node).text,
                 epoch);
}

static void resign(struct partition *partition, bool releases)
{
    struct node *node = partition->node;
    if (partition->role != OWNING) return;
    partition->role = RESIGNING;
    node->owned--;
    /* A successor serves at once after a release, so release only if the previous owner's lease has ended. */
    partition->releases = releases && node->read_at >= partition->serves_at;
    if (releases) return;
    partition->disk.failed = true;
    partition->disk.leased_until = 0;
}

static bool should_claim(const struct partition *partition)
{
    const struct node *node = partition->node;
    uint64_t owner = partition->catalog.owner;
    return partition->role == FOLLOWING && !node->closing && partition->bus &&
           node->now >= partition->claim_at &&
           (!owner || owner == node->store.node ||
            tunnel_is_dead(partition, &partition->uplink, TAKEOVER_MS));
}

/* A failover can lose the end of the log, or a claim and all that its owner acknowledged. The next owner need
 * not know that, but any node that heard from the last one does. */
void ownership_note_serving(struct partition *partition, uint64_t node, int64_t epoch, uint64_t claimed_end)
{
    if (epoch <= partition->served_epoch || claimed_end < partition->served_end)
        engine_disk_note_loss(&partition->disk, segment_of(partition->served_end));
    partition->served_by = node;
    partition->served_epoch = epoch;
}

static void handle_probe(struct partition *partition, struct engine_task *task)
{
    struct node *node = partition->node;
    const struct catalog *catalog = &task->catalog;
    partition->probe_at =
        node->now + (task->succeeded && !partition_is_open(partition) ? EAGER_PROBE_MS : HEARTBEAT_MS);
    if (task->bus) {
        partition->bus = task->bus;
        task->bus = NULL;
        if (!partition->bus->attach(partition->bus, node->actor)) frames_close_bus(partition);
    }
    if (!(partition->engine_is_up = task->succeeded)) {
        node_report_error(node, task->error.text,
                          task->error.code == ENGINE_UNFIT ||
                              node->now - partition->up_at >= node->engine->url->timeout);
        return;
    }
    partition->up_at = node->now;
    /* The epoch has gone back, so a failover lost a claim. Give that owner time to claim again, since it can
     * repair the log from its memory. */
    if (catalog->epoch < partition->catalog.epoch) partition->claim_at = node->now + TAKEOVER_MS;
    partition->catalog = *catalog;
    node->store.owners[partition->number].replicas = task->replicas;
    if (node->replicas_logged != task->replicas && partition->number == 0)
        log_info("replicas behind an acknowledgement: %" PRId64, node->replicas_logged = task->replicas);
    bool is_own = catalog->owner == node->store.node;
    if (!is_own && catalog->epoch >= partition->disk.epoch) resign(partition, false);
    if (partition->role != OWNING && !is_own) publish_owner(partition, catalog->owner, catalog->epoch);
    if (partition->role == OWNING && partition->disk.loss)
        saker_tell(node->store.runtime, partition->store->actor, STORE_WAKE, 0);
    if (partition->role != FOLLOWING) return;
    if (partition->uplink.node != (is_own ? 0 : catalog->owner))
        uplink_reset(partition, is_own ? 0 : catalog->owner);
    partition->uplink.frame_due |= !partition_is_open(partition);
}

static void handle_claim(struct partition *partition, struct engine_task *task)
{
    struct node *node = partition->node;
    partition->probe_at = 0;
    if (!task->succeeded) {
        partition->role = FOLLOWING;
        node->owned--;
        peers_drop_all(partition);
        if (task->error.code == EBUSY) return;
        /* After a lasting fault, the other nodes get their turn. */
        bool is_permanent = task->error.code == ENGINE_UNFIT || partition->has_given_up;
        partition->claim_at = node->now + (is_permanent ? TAKEOVER_MS + RETRY_MS : HEARTBEAT_MS);
        node_report_error(node, task->error.text, is_permanent);
        return;
    }
    partition->role = OWNING;
    partition->store = task->store;
    task->store = NULL;
    partition->catalog = task->catalog;
    partition->serves_at = task->catalog.owner ? task->fenced_at + SUCCESSOR_WAITS_MS : 0;
    partition->successor = 0;
    partition->claimed_end = task->claimed_end;
    ownership_note_serving(partition, node->store.node, task->catalog.epoch + 1, task->claimed_end);
    partition->served_epoch = partition->disk.epoch; /* Higher than the above, if a claim was lost. */
    publish_owner(partition, node->store.node, partition->disk.epoch);
    if (partition->number == 0) node->store.tag = partition->store->tag;
    node_allow_body(node, partition->store->largest_body);
    if (partition->rulebook_unsent) partition_reload(partition, buffer_slice(&node->rulebook));
    partition->rulebook_unsent = false;
    if (saker_watch(node->actor, partition->store->actor) != SAKER_OK)
        saker_stop(node->store.runtime, saker_self(node->actor));
}

void ownership_task_done(struct partition *partition)
{
    struct engine_task *task = &partition->task;
    enum task_kind kind = task->kind;
    if (kind == TASK_PROBE) handle_probe(partition, task);
    if (kind == TASK_CLAIM) handle_claim(partition, task);
    if (kind == TASK_RETIRE) {
        partition->role = FOLLOWING;
        partition->probe_at = 0;
        partition->claim_at = partition->node->now + (partition->successor ? RETRY_MS : 0);
    }
    engine_task_free(task);
    if (kind != TASK_PROBE || !partition->engine_is_up || !should_claim(partition)) return;
    uplink_reset(partition, 0);
    partition->role = CLAIMING;
    partition->disk.epoch = MAX(partition->disk.epoch, partition->served_epoch);
    partition->node->owned++;
    engine_task_start(partition, TASK_CLAIM);
}

void ownership_store_ended(struct partition *partition)
{
    resign(partition, false);
    partition->role = NOTIFYING_PEERS;
    partition->store_ended_at = partition->node->now;
    partition->generation++;
    partition->served_end = partition->disk.end;
    struct store_owner *owner = &partition->node->store.owners[partition->number];
    if (owner->node == partition->disk.node) owner->node = 0;
    log_info("this node no longer owns partition %u", partition->number);
    peers_send_goaway(partition);
}

/* Hands the partition to a peer that has at least two fewer. */
static void rebalance(struct partition *partition)
{
    struct node *node = partition->node;
    for (struct peer *peer = partition->peers; peer && node->now >= node->handover_at; peer = peer->hh.next) {
        if (peer->is_suspect || peer->partitions_owned + 2 > node->owned) continue;
        partition->successor = peer->tunnel.node;
        node->handover_at = node->now + HANDOVER_GAP_MS;
        resign(partition, true);
    }
}

/* Batches are held for the URL's timeout, and then refused. That ends the sessions too, since some of their
 * batches will not have run. */
static void update_timeout(struct partition *partition)
{
    struct node *node = partition->node;
    bool is_open = partition_is_open(partition);
    /* Tell the peers at once that the partition is open again. */
    for (struct peer *peer = partition->peers; is_open && partition->closed_since && peer;
         peer = peer->hh.next)
        peer->tunnel.frame_due = true;
    if (is_open || !partition->closed_since) partition->closed_since = is_open ? 0 : node->now;
    partition->has_given_up &= !is_open;
    partition->has_started |= is_open || (partition->has_given_up && partition->uplink.number);
    if (is_open || partition->has_given_up ||
        node->now - partition->closed_since <= node->engine->url->timeout)
        return;
    partition->has_given_up = true;
    if (partition->role == FOLLOWING && partition->uplink.number)
        uplink_reset(partition, partition->uplink.node);
    if (!partition->engine_is_up) resign(partition, false);
}

void ownership_update(struct partition *partition)
{
    struct node *node = partition->node;
    const struct engine_task *task = &partition->task;
    if (task->kind == TASK_PROBE && node->now - task->began > SUSPECT_MS) partition->engine_is_up = false;
    if (!partition->engine_is_up && partition->has_started) partition->down_at = node->now;
    if (node->closing || partition->disk.failed)
        resign(partition, partition->engine_is_up && !partition->disk.failed);
    if (partition->role == OWNING && partition_is_open(partition)) rebalance(partition);
    if (node->closing && partition->role == FOLLOWING && partition->uplink.node) uplink_reset(partition, 0);
    update_timeout(partition);
    if (partition->role == RESIGNING && partition->in_progress == 0) {
        partition->role = CLOSING;
        store_close(partition->store);
    }
    if (task->kind != TASK_NONE) return;
    if (partition->role == NOTIFYING_PEERS &&
        (!partition->peers || node->now - partition->store_ended_at > GOAWAY_MS)) {
        peers_drop_all(partition);
        engine_task_start(partition, TASK_RETIRE);
    } else if (!node->closing && node->now >= partition->probe_at) {
        engine_task_start(partition, TASK_PROBE);
    }
}
