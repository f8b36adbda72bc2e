/* uplink.c: the tunnel over which a node forwards its clients' batches to a partition's owner. */
#include "store/engine/node.h"

/* How long other nodes leave a partition to the successor that its owner named. */
enum { SUCCESSOR_MS = 1000 };

/* A reload takes effect ahead of any later batch. */
static void send_rulebook(struct partition *partition)
{
    struct tunnel *uplink = &partition->uplink;
    if (!partition->rulebook_unsent) return;
    size_t mark = tunnel_begin_message(uplink, TUNNEL_RULEBOOK, 0);
    buffer_add(&uplink->out, buffer_slice(&partition->node->rulebook));
    tunnel_end_message(uplink, mark);
    uplink->rulebook_end = tunnel_end_offset(uplink);
    partition->rulebook_unsent = false;
}

void uplink_send(struct routed_batch *routed)
{
    send_rulebook(routed->partition);
    struct tunnel *uplink = &routed->partition->uplink;
    routed->offset = tunnel_end_offset(uplink);
    size_t mark = tunnel_begin_message(uplink, TUNNEL_BATCH, routed->id);
    wire_add(&uplink->out, routed->batch.impatient);
    wire_add(&uplink->out, routed->batch.reply_limit);
    code_requests(&(struct codec){.out = &uplink->out}, &routed->batch.ops, &routed->batch.count);
    tunnel_end_message(uplink, mark);
}

/* Replaces the tunnel. Batches that begin at offset `reached` or later cannot have run. */
static void restart(struct partition *partition, uint64_t owner, int64_t reached)
{
    struct tunnel *uplink = &partition->uplink;
    partition->generation++;
    partition->rulebook_unsent |= uplink->rulebook_end > uplink->acknowledged;
    for (struct routed_batch *routed; (routed = TAILQ_FIRST(&partition->in_flight));) {
        routed->batch.session = NULL;
        if (routed->is_waiting || routed->offset >= reached)
            routed_returned(routed);
        else
            own_client_refuse(routed);
    }
    struct tunnel fresh = {.node = owner, .attempt = ++partition->node->tunnels_opened, .frame_due = true};
    fresh.heard_at = owner == uplink->node ? uplink->heard_at : partition->node->now;
    tunnel_free(uplink);
    *uplink = fresh;
    partition->owner_is_serving = false;
    partition->probe_at = 0;
}

void uplink_reset(struct partition *partition, uint64_t owner)
{
    const struct tunnel *uplink = &partition->uplink;
    int64_t reached = MAX(uplink->delivered, uplink->acknowledged);
    const struct publication *unanswered;
    STAILQ_FOREACH (unanswered, &partition->publications, link) reached = MAX(reached, unanswered->end);
    restart(partition, owner, reached);
}

static void handle_result(struct routed_batch *routed, struct wire in)
{
    struct batch *batch = &routed->batch;
    struct codec codec = {.in.rest = arena_copy(&batch->arena, in.rest), .arena = &batch->arena};
    batch->session = wire_get(&codec.in) ? SOME_SESSION(routed) : NULL;
    batch->reply_wanted = wire_get(&codec.in);
    uint64_t done = wire_get(&codec.in);
    batch->done = (uint32_t)MIN(done, batch->count);
    code_results(&codec, batch->ops, batch->done);
    if (codec.in.failed)
        uplink_reset(routed->partition, routed->partition->uplink.node);
    else
        routed_returned(routed);
}

/* A GOAWAY follows the results of every batch that the owner ran, so all others can go to the next owner. */
static void handle_goaway(struct partition *partition, uint64_t successor)
{
    struct node *node = partition->node;
    partition->claim_at = node->now + (successor && successor != node->store.node ? SUCCESSOR_MS : 0);
    partition->uplink.frame_due = true;
    frames_send(partition, &partition->uplink);
    restart(partition, partition->uplink.node, 0);
}

void uplink_receive_frame(struct partition *partition, const struct frame *frame, struct slice bytes)
{
    struct node *node = partition->node;
    struct tunnel *uplink = &partition->uplink;
    if (partition->role != FOLLOWING || (uint64_t)frame->node != uplink->node ||
        frame->attempt != uplink->attempt)
        return;
    if (!frame->number || (uplink->number && frame->number != uplink->number)) {
        uplink_reset(partition, uplink->node);
        return;
    }
    uplink->number = frame->number;
    uplink->heard_at = node->now;
    uplink->unreachable_since = 0;
    node_allow_body(node, frame->largest_body);
    if ((partition->owner_is_serving = frame->is_serving)) {
        if (uplink->node != partition->served_by || frame->epoch != partition->served_epoch)
            ownership_note_serving(partition, uplink->node, frame->epoch, (uint64_t)frame->claimed_end);
        partition->served_end = (uint64_t)frame->log_end;
        if (partition->number == 0) node->store.tag = (uint32_t)frame->tag;
    }
    tunnel_receive_frame(uplink, frame, bytes);
    enum tunnel_message type;
    int64_t id;
    for (struct wire in; tunnel_next_message(uplink, &type, &id, &in);) {
        struct routed_batch *routed = routed_find(node->batches, id);
        if (type == TUNNEL_GOAWAY) handle_goaway(partition, (uint64_t)id);
        if (type == TUNNEL_GOAWAY || !routed || routed->state != ROUTED_IN_FLIGHT ||
            routed->partition != partition)
            continue;
        if (type == TUNNEL_RESULT) handle_result(routed, in);
        if (type == TUNNEL_WAITING) routed_on_wait(routed);
        if (type == TUNNEL_OFFER) routed_on_offer(routed, wire_get(&in));
    }
}

void uplink_update(struct partition *partition, bool heartbeat)
{
    struct tunnel *uplink = &partition->uplink;
    if (partition->role != FOLLOWING || !uplink->node) return;
    if (uplink->out.failed || uplink->in.failed) uplink_reset(partition, uplink->node);
    if (partition_is_open(partition)) send_rulebook(partition);
    if (partition->disk.loss && partition_is_open(partition))
        tunnel_send(uplink, TUNNEL_LOSS, atomic_exchange(&partition->disk.loss, 0));
    uplink->frame_due |= heartbeat;
    frames_send(partition, uplink);
}
