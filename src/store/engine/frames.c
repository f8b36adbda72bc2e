/* frames.c: a partition's bus: frames to and from the streams, and what the receipts say of who is listening.
 */
#include "store/engine/node.h"

enum { RECEIPT_ITEMS = 3, RESUBSCRIBE_MS = 150 /* A live node that has lost its subscription needs less. */ };

struct word node_channel(const struct partition *partition, uint64_t node)
{
    return word_of("%s:{%u}:node:%u:" NODE_ID_FORMAT, partition->node->engine->url->prefix,
                   tag_text(partition->disk.tag), partition->number, node);
}

static void take_receipt(struct partition *partition, enum bus_event event)
{
    uint64_t node = (uint64_t)deque_pop(&partition->receipts).number;
    int64_t end = deque_pop(&partition->receipts).number, sent_at = deque_pop(&partition->receipts).number;
    struct peer *peer = peer_find(partition, node);
    struct node_stream *stream = peer ? &peer->stream : &partition->uplink;
    if (stream->node != node) return;
    if (event != BUS_NO_LISTENER) stream->delivered = MAX(stream->delivered, end);
    if (event == BUS_DELIVERED) stream->unreachable_since = 0;
    if (event != BUS_NO_LISTENER) return;
    stream->unreachable_at = sent_at;
    if (!stream->unreachable_since) stream->unreachable_since = partition->probe_at = sent_at;
}

void frames_close_bus(struct partition *partition)
{
    if (partition->bus) partition->bus->close(partition->bus);
    partition->troubled_at = partition->node->now;
    partition->bus = NULL;
    partition->probe_at = 0;
    while (partition->receipts.size >= RECEIPT_ITEMS) take_receipt(partition, BUS_BROKEN);
    deque_free(&partition->receipts);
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
            take_receipt(partition, event);
        else if (!frame_open(&partition->node->sealer, partition->catalog.secret, sealed, &frame, &bytes))
            node_complain(partition->node, "ignored a message that is not from a node of this version",
                          false);
        else
            (frame.to_owner ? peers_take_frame : uplink_take_frame)(partition, &frame, bytes);
    }
}

void frames_send(struct partition *partition, struct node_stream *stream)
{
    struct node *node = partition->node;
    struct frame frame = {.version = FORWARDING_VERSION,
                          .node = (int64_t)node->store.node,
                          .to_owner = stream == &partition->uplink,
                          .partitions_owned = node->draining ? PARTITIONS_MAX : node->owned,
                          .is_serving = partition_is_open(partition),
                          .epoch = partition->served_epoch,
                          .largest_body = node->store.largest_body,
                          .tag = node->store.tag,
                          .claimed_end = (int64_t)partition->claimed_end,
                          .log_end = (int64_t)partition->disk.end};
    for (struct slice bytes; partition->bus && stream_next_frame(stream, &frame, &bytes);) {
        const int64_t receipt[RECEIPT_ITEMS] = {(int64_t)stream->node, bytes.size ? stream->sent : 0,
                                                node->now};
        struct slice sealed = frame_seal(&node->sealer, partition->catalog.secret, &frame, bytes);
        bool sound = sealed.size;
        for (size_t i = 0; i < RECEIPT_ITEMS; i++)
            sound = sound && deque_push(&partition->receipts, (union item){.number = receipt[i]});
        if (sound)
            partition->bus->publish(partition->bus, node_channel(partition, stream->node).text, sealed);
        else
            frames_close_bus(partition);
    }
}

bool stream_is_dead(const struct partition *partition, const struct node_stream *stream, int64_t patience)
{
    int64_t now = partition->node->now;
    /* After trouble with the engine, the other node gets time to find it again too. */
    if (!partition->bus || !partition->is_sound || now < partition->troubled_at + TAKEOVER_MS) return false;
    return now - stream->heard_at > patience ||
           (stream->unreachable_since && stream->unreachable_at - stream->unreachable_since > RESUBSCRIBE_MS);
}
