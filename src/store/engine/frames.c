/* frames.c: moves frames between a partition's tunnels and its pub/sub bus, and tracks whether each frame had
 * a subscriber. */
#include <stdlib.h>

#include "store/engine/node.h"

enum { RESUBSCRIBE_MS = 150 }; /* A live node that has lost its subscription is back sooner. */

struct word node_channel(const struct partition *partition, uint64_t node)
{
    return word_of("%s:{%u}:node:%u:" NODE_ID_FORMAT, partition->node->engine->url->prefix,
                   tag_text(partition->disk.tag), partition->number, node);
}

/* Whether the engine is down or only just back. Other nodes may not have reconnected yet, so their silence
 * proves nothing. */
static bool is_recovering(const struct partition *partition)
{
    return !partition->bus || !partition->engine_is_up ||
           partition->node->now < partition->down_at + TAKEOVER_MS;
}

static void handle_publish_reply(struct partition *partition, enum bus_event event)
{
    struct publication *sent = STAILQ_FIRST(&partition->publications);
    STAILQ_REMOVE_HEAD(&partition->publications, link);
    struct peer *peer = peer_find(partition, sent->node);
    struct tunnel *tunnel = peer ? &peer->tunnel : &partition->uplink;
    if (tunnel->node == sent->node) {
        /* In a failover the listener may be on a replica, which gets the frame and is not counted. */
        if (event != BUS_NO_LISTENER || is_recovering(partition))
            tunnel->delivered = MAX(tunnel->delivered, sent->end);
        if (event == BUS_DELIVERED) tunnel->unreachable_since = 0;
        if (event == BUS_NO_LISTENER) tunnel->unreachable_at = sent->at;
        if (event == BUS_NO_LISTENER && !tunnel->unreachable_since)
            tunnel->unreachable_since = partition->probe_at = sent->at;
    }
    free(sent);
}

void frames_close_bus(struct partition *partition)
{
    if (partition->bus) partition->bus->close(partition->bus);
    partition->bus = NULL;
    partition->down_at = partition->node->now;
    partition->probe_at = 0;
    while (!STAILQ_EMPTY(&partition->publications)) handle_publish_reply(partition, BUS_BROKEN);
}

void frames_receive(struct partition *partition)
{
    struct slice sealed, bytes;
    struct frame frame;
    for (enum bus_event event;
         partition->bus && (event = partition->bus->next(partition->bus, &sealed)) != BUS_QUIET;) {
        if (event == BUS_BROKEN)
            frames_close_bus(partition);
        else if (event != BUS_MESSAGE)
            handle_publish_reply(partition, event);
        else if (!frame_open(&partition->node->sealer, partition->catalog.secret, sealed, &frame, &bytes))
            node_report_error(partition->node, "ignored a message that is not from a node of this version",
                              false);
        else
            (frame.to_owner ? peers_receive_frame : uplink_receive_frame)(partition, &frame, bytes);
    }
}

void frames_send(struct partition *partition, struct tunnel *tunnel)
{
    struct node *node = partition->node;
    struct frame frame = {.version = FORWARDING_VERSION,
                          .node = (int64_t)node->store.node,
                          .to_owner = tunnel == &partition->uplink,
                          .partitions_owned = node->draining ? PARTITIONS_MAX : node->owned,
                          .is_serving = partition_is_open(partition),
                          .epoch = partition->served_epoch,
                          .largest_body = node->store.largest_body,
                          .tag = node->store.tag,
                          .claimed_end = (int64_t)partition->claimed_end,
                          .log_end = (int64_t)partition->disk.end};
    for (struct slice bytes; partition->bus && tunnel_next_frame(tunnel, &frame, &bytes);) {
        struct slice sealed = frame_seal(&node->sealer, partition->catalog.secret, &frame, bytes);
        struct publication *sent = sealed.size ? malloc(sizeof *sent) : NULL;
        if (!sent) {
            frames_close_bus(partition);
            return;
        }
        *sent =
            (struct publication){.node = tunnel->node, .end = bytes.size ? tunnel->sent : 0, .at = node->now};
        STAILQ_INSERT_TAIL(&partition->publications, sent, link);
        partition->bus->publish(partition->bus, node_channel(partition, tunnel->node).text, sealed);
    }
}

bool tunnel_is_dead(const struct partition *partition, const struct tunnel *tunnel, int64_t timeout_ms)
{
    if (is_recovering(partition)) return false;
    return partition->node->now - tunnel->heard_at > timeout_ms ||
           (tunnel->unreachable_since && tunnel->unreachable_at - tunnel->unreachable_since > RESUBSCRIBE_MS);
}
