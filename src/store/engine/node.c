/* node.c: the engine store's actor. It is pinned to one worker, where it watches the buses.
 * Trouble with the engine never stops it: requests are held, then refused, until the engine is back. */
#include "store/engine/node.h"

#include "base/log.h"

enum { EAGER_TICK_MS = 10, LONGEST_STEP_MS = 2 * HEARTBEAT_MS, ERROR_LOG_GAP_MS = 10000 };

void node_report_error(struct node *node, const char *why, bool is_permanent)
{
    if (node->start == NODE_STARTING && is_permanent) {
        error_set(&node->refusal, "%s", why);
        node->start = NODE_REFUSED;
        node->closing = true;
    } else if (node->start == NODE_STARTED &&
               (!node->error_logged_at || node->now - node->error_logged_at > ERROR_LOG_GAP_MS)) {
        node->error_logged_at = node->now;
        log_write(is_permanent ? LOG_LEVEL_ERROR : LOG_LEVEL_WARN, "trouble with the store: %s", why);
    }
}

void node_allow_body(struct node *node, int64_t size)
{
    if (size <= node->store.largest_body) return;
    node->store.largest_body = size;
    node->heartbeat_at = 0; /* So that the peers hear of it. */
}

struct rulebook *partition_rulebook(const struct partition *partition, struct slice packed)
{
    struct rulebook *book = rulebook_unpack(packed);
    for (struct rulebook_section *section = book ? book->sections : NULL, *next; section; section = next) {
        next = section->hh.next;
        if (partition_of(slice_of(section->name), partition->node->store.partitions) !=
            (int)partition->number)
            rulebook_remove(book, section);
    }
    return book;
}

void partition_reload(struct partition *partition, struct slice packed)
{
    struct rulebook *book = partition->role == OWNING ? partition_rulebook(partition, packed) : NULL;
    if (!book || !store_set_rulebook(partition->store, book))
        log_warn("partition %u did not take the reloaded settings", partition->number);
}

bool node_keep_rulebook(struct node *node, const struct rulebook *book)
{
    struct buffer packed = {0};
    rulebook_pack(book, &packed);
    if (packed.failed) {
        buffer_free(&packed);
        return false;
    }
    buffer_free(&node->rulebook);
    node->rulebook = packed;
    node_allow_body(node, book->defaults.max_item_size);
    for (const struct rulebook_section *section = book->sections; section; section = section->hh.next)
        node_allow_body(node, section->settings.max_item_size);
    return true;
}

/* The settings take effect at each partition's owner. */
static void reload(struct node *node, const struct rulebook *book)
{
    if (!node_keep_rulebook(node, book)) log_error("out of memory: the queues' settings were not reloaded");
    FOR_PARTITIONS (partition, node) {
        partition->rulebook_unsent = partition->role != OWNING;
        if (partition->role == OWNING) partition_reload(partition, buffer_slice(&node->rulebook));
    }
}

/* A change of owner does not make a node unready, or a load balancer would drop all nodes at once. */
static void update_readiness(struct node *node)
{
    bool started = true, ready = true;
    FOR_PARTITIONS (partition, node) {
        started &= partition->has_started;
        ready &= partition->has_started && partition->engine_is_up && !partition->has_given_up;
    }
    if (ready && !node->store.ready && node->error_logged_at) {
        log_info("the store is available again");
        node->error_logged_at = 0;
    }
    node->store.ready = ready;
    if (started && node->start == NODE_STARTING) node->start = NODE_STARTED;
}

/* Advances every partition: ownership, held batches, tunnels and heartbeats. It runs when the worker is idle,
 * like Redis's beforeSleep, so that many batches share one frame. */
static saker_status on_idle(struct node *node)
{
    bool heartbeat = node->now >= node->heartbeat_at, is_idle = true;
    if (heartbeat) node->heartbeat_at = node->now + HEARTBEAT_MS;
    /* Expire held batches only on a timer tick, since that walks all of them. */
    bool expires = !node->tick_at || node->draining;
    int64_t tick_at = node->heartbeat_at;
    FOR_PARTITIONS (partition, node) {
        frames_receive(partition);
        ownership_update(partition);
        if (expires && !partition_is_open(partition)) own_clients_expire(partition);
        routed_dispatch_held(partition);
        uplink_update(partition, heartbeat);
        peers_update(partition, heartbeat);
        if (partition->closed_since || !TAILQ_EMPTY(&partition->held) || !partition->bus)
            tick_at = node->now + EAGER_TICK_MS;
        is_idle &= partition->role == FOLLOWING && partition->task.kind == TASK_NONE &&
                   TAILQ_EMPTY(&partition->held);
    }
    update_readiness(node);
    if (node->closing && is_idle) return SAKER_STOP;
    if (node->tick_at && node->tick_at <= tick_at) return SAKER_OK;
    node->tick_at = tick_at;
    return saker_timer_start(node->actor, 0, (uint64_t)MAX(tick_at - node->now, 1), SAKER_TIMER_ONCE) ==
                   SAKER_OK
               ? SAKER_OK
               : SAKER_STOP;
}

static void dispatch(saker_actor *self, struct node *node, saker_msg *msg)
{
    struct routed_batch *routed;
    switch (msg->type) {
    case STORE_BATCH:
        saker_keep(self);
        own_client_accept(node, CONTAINER_OF(msg, struct batch, msg));
        break;
    case STORE_BATCH_DONE: routed_returned(CONTAINER_OF(msg, struct routed_batch, batch.msg)); break;
    case STORE_WAIT_BEGUN:
    case STORE_OFFER:
        routed = CONTAINER_OF(CONTAINER_OF(msg, saker_value, msg)->pointer, struct routed_batch, batch);
        if (msg->type == STORE_OFFER)
            routed_on_offer(routed, routed->batch.reply_offered);
        else
            routed_on_wait(routed);
        break;
    case STORE_ACCEPT_OFFER:
        routed = routed_find(node->batches, saker_number(msg));
        if (routed && routed->state != ROUTED_IDLE) own_client_accept_offer(routed);
        break;
    case STORE_STOP_WAITING:
        routed = routed_find(node->batches, saker_number(msg));
        if (routed && routed->state != ROUTED_IDLE && batch_must_stop_waiting(routed->client))
            routed_cancel(routed);
        break;
    case STORE_RULEBOOK: reload(node, CONTAINER_OF(msg, struct rulebook_message, msg)->book); break;
    case STORE_CLOSE: node->closing = true; __attribute__((fallthrough));
    case STORE_DRAIN:
        node->draining = true;
        for (routed = node->batches; routed; routed = routed->hh.next) routed_cancel(routed);
        break;
    case NODE_TASK_DONE: ownership_task_done(CONTAINER_OF(msg, struct partition, task.done)); break;
    case SAKER_MSG_TERMINATED:
        FOR_PARTITIONS (partition, node)
            if (partition->store && partition->store->actor.id == msg->sender.id)
                ownership_store_ended(partition);
        break;
    case SAKER_MSG_IO:
        FOR_PARTITIONS (partition, node) {
            if (partition->bus) partition->bus->on_io(partition->bus, CONTAINER_OF(msg, saker_io_event, msg));
            frames_receive(partition);
            if (partition->store) routed_dispatch_held(partition);
        }
        break;
    case SAKER_MSG_TIMER: node->tick_at = 0; break;
    default: break;
    }
}

static saker_status receive(saker_actor *self, void *state, saker_msg *msg)
{
    struct node *node = state;
    int64_t clock = (int64_t)saker_now_ms(node->store.runtime);
    node->now += MIN(clock - node->read_at, LONGEST_STEP_MS);
    node->read_at = clock;
    if (msg->type == NODE_IDLE) {
        node->idle_msg_sent = false;
        return on_idle(node);
    }
    dispatch(self, node, msg);
    if (node->idle_msg_sent) return SAKER_OK;
    node->idle_msg_sent = true;
    saker_msg_init(&node->idle_msg, NODE_IDLE, NULL);
    saker_send_when_idle(self, &node->idle_msg);
    return SAKER_OK;
}

static saker_status start(saker_actor *self, void *state)
{
    struct node *node = state;
    node->actor = self;
    node->read_at = (int64_t)saker_now_ms(node->store.runtime);
    node->now = DAY_MS; /* So that 0 is long ago. */
    FOR_PARTITIONS (partition, node) partition->up_at = node->now;
    return on_idle(node) == SAKER_OK ? SAKER_OK : SAKER_ENOMEM;
}

static void stop(saker_actor *self, void *state)
{
    (void)self;
    struct node *node = state;
    node->store.failed = !node->closing;
    node->store.ready = false;
    FOR_PARTITIONS (partition, node) frames_close_bus(partition);
}

const saker_behavior node_behavior = {.receive = receive, .start = start, .stop = stop};
