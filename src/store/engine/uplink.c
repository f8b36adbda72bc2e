/* uplink.c: the stream over which a node forwards its clients' calls to a partition's owner. */
#include "store/engine/node.h"

enum { SUCCESSOR_MS = 1000 }; /* Left to the node that an owner has handed a partition to. */

/* A reload takes effect ahead of any later call. */
static void send_rulebook(struct partition *partition)
{
    struct node_stream *uplink = &partition->uplink;
    if (!partition->owes_rulebook) return;
    size_t mark = stream_begin(uplink, STREAM_RULEBOOK, 0);
    buffer_add(&uplink->out, buffer_slice(&partition->node->rulebook));
    stream_finish(uplink, mark);
    uplink->rulebook_end = stream_end(uplink);
    partition->owes_rulebook = false;
}

void uplink_send(struct call *call)
{
    send_rulebook(call->partition);
    struct node_stream *uplink = &call->partition->uplink;
    call->offset = stream_end(uplink);
    size_t mark = stream_begin(uplink, STREAM_CALL, call->id);
    wire_add(&uplink->out, call->batch.impatient);
    code_requests(&(struct codec){.out = &uplink->out}, &call->batch.ops, &call->batch.count);
    stream_finish(uplink, mark);
}

/* `reached`: calls that begin here or later cannot have run. */
static void restart(struct partition *partition, uint64_t owner, int64_t reached)
{
    struct node_stream *uplink = &partition->uplink;
    partition->generation++;
    partition->owes_rulebook |= uplink->rulebook_end > uplink->acknowledged;
    for (struct call *call; (call = TAILQ_FIRST(&partition->away));) {
        call->batch.session = NULL;
        if (call->is_waiting || call->offset >= reached)
            call_returned(call);
        else
            client_refuse(call);
    }
    struct node_stream fresh = {.node = owner, .attempt = ++partition->node->streams, .owes_frame = true};
    fresh.heard_at = owner == uplink->node ? uplink->heard_at : partition->node->now;
    stream_free(uplink);
    *uplink = fresh;
    partition->owner_is_serving = false;
    partition->probe_at = 0;
}

void uplink_reset(struct partition *partition, uint64_t owner)
{
    const struct node_stream *uplink = &partition->uplink;
    int64_t reached = MAX(uplink->delivered, uplink->acknowledged);
    const struct publication *unanswered;
    STAILQ_FOREACH (unanswered, &partition->publications, link) reached = MAX(reached, unanswered->end);
    restart(partition, owner, reached);
}

static void take_result(struct call *call, struct wire in)
{
    struct batch *batch = &call->batch;
    struct codec codec = {.in.rest = arena_copy(&batch->arena, in.rest), .arena = &batch->arena};
    batch->session = wire_get(&codec.in) ? SOME_SESSION(call) : NULL;
    uint64_t done = wire_get(&codec.in);
    batch->done = (uint32_t)MIN(done, batch->count);
    code_results(&codec, batch->ops, batch->done);
    if (codec.in.failed)
        uplink_reset(call->partition, call->partition->uplink.node);
    else
        call_returned(call);
}

/* Until it accepts, this node knows that the wait has taken nothing, whatever becomes of the owner. */
static void take_offer(struct call *call)
{
    if (batch_has_hung_up(call->client) || call->batch.impatient) {
        call_cancel(call);
        return;
    }
    call_note_wait(call, false);
    stream_tell(&call->partition->uplink, STREAM_ACCEPT, call->id);
}

/* The owner has answered all that it ran. */
static void take_farewell(struct partition *partition, uint64_t successor)
{
    struct node *node = partition->node;
    partition->claim_at = node->now + (successor && successor != node->store.node ? SUCCESSOR_MS : 0);
    partition->uplink.owes_frame = true;
    frames_send(partition, &partition->uplink);
    restart(partition, partition->uplink.node, 0);
}

void uplink_take_frame(struct partition *partition, const struct frame *frame, struct slice bytes)
{
    struct node *node = partition->node;
    struct node_stream *uplink = &partition->uplink;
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
    stream_take_frame(uplink, frame, bytes);
    enum stream_message type;
    int64_t id;
    for (struct wire in; stream_next_message(uplink, &type, &id, &in);) {
        struct call *call = call_find(node->calls, id);
        if (type == STREAM_FAREWELL) take_farewell(partition, (uint64_t)id);
        if (type == STREAM_FAREWELL || !call || call->state != CALL_AWAY || call->partition != partition)
            continue;
        if (type == STREAM_RESULT) take_result(call, in);
        if (type == STREAM_WAITING) call_note_wait(call, true);
        if (type == STREAM_OFFER) take_offer(call);
    }
}

void uplink_tend(struct partition *partition, bool heartbeat)
{
    struct node_stream *uplink = &partition->uplink;
    if (partition->role != FOLLOWING || !uplink->node) return;
    if (uplink->out.failed || uplink->in.failed) uplink_reset(partition, uplink->node);
    if (partition_is_open(partition)) send_rulebook(partition);
    if (partition->disk.loss && partition_is_open(partition))
        stream_tell(uplink, STREAM_LOSS, atomic_exchange(&partition->disk.loss, 0));
    uplink->owes_frame |= heartbeat;
    frames_send(partition, uplink);
}
