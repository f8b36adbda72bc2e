/* peers.c: an owner's end of the streams from other nodes. It runs their calls, and keeps their sessions.
 * When a peer is gone its waits end, and its open reads come back. */
#include <stdlib.h>

#include "store/engine/node.h"

struct peer *peer_find(const struct partition *partition, uint64_t node)
{
    struct peer *peer;
    HASH_FIND(hh, partition->peers, &node, sizeof node, peer);
    return peer;
}

/* For a call whose peer has gone. */
static void end_session(struct call *call)
{
    if (!call->batch.session || call->partition->role != OWNING) {
        call_free(NULL, call);
        return;
    }
    call->sweep.part = (struct op){.kind = OP_END_SESSION};
    call->batch.ops = &call->sweep.part;
    call->batch.count = 1;
    call->batch.done = 0;
    call_hold(call->partition, call);
}

static void drop(struct partition *partition, struct peer *peer)
{
    for (struct call *call; (call = peer->calls);) {
        HASH_DELETE(hh, peer->calls, call);
        call->peer = NULL;
        call_cancel(call);
        if (call->state == CALL_AWAY) continue;
        call_unlist(call);
        end_session(call);
    }
    HASH_DELETE(hh, partition->peers, peer);
    stream_free(&peer->stream);
    free(peer);
}

void peers_drop_all(struct partition *partition)
{
    while (partition->peers) drop(partition, partition->peers);
    for (struct call *call = TAILQ_FIRST(&partition->held), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (!call->client) call_free(NULL, call);
    }
}

static bool take_call(struct partition *partition, struct peer *peer, int64_t id, struct wire in)
{
    struct call *call = call_obtain(&peer->calls, id, 0);
    if (!call || call->state != CALL_IDLE) return false;
    struct batch *batch = &call->batch;
    struct codec codec = {.in.rest = arena_copy(&batch->arena, in.rest), .arena = &batch->arena};
    call->peer = peer;
    call->partition = partition;
    batch->impatient = wire_get(&codec.in);
    batch->done = 0;
    code_requests(&codec, &batch->ops, &batch->count);
    if (!codec.in.failed) call_hold(partition, call);
    return !codec.in.failed;
}

static struct peer *admit(struct partition *partition, const struct frame *frame)
{
    struct peer *peer = peer_find(partition, (uint64_t)frame->node);
    if (peer && frame->attempt <= peer->stream.attempt)
        return frame->attempt == peer->stream.attempt ? peer : NULL;
    if (peer) drop(partition, peer);
    if (frame->number || (partition->role != CLAIMING && partition->role != OWNING) ||
        !(peer = calloc(1, sizeof *peer)))
        return NULL;
    peer->stream = (struct node_stream){
        .node = (uint64_t)frame->node, .attempt = frame->attempt, .number = ++partition->node->streams};
    HASH_ADD(hh, partition->peers, stream.node, sizeof peer->stream.node, peer);
    if (table_added(peer)) return peer;
    free(peer);
    return NULL;
}

void peers_take_frame(struct partition *partition, const struct frame *frame, struct slice bytes)
{
    struct peer *peer = admit(partition, frame);
    if (frame->number && (!peer || frame->number != peer->stream.number)) {
        frames_send(partition, &(struct node_stream){.node = (uint64_t)frame->node,
                                                     .attempt = frame->attempt,
                                                     .owes_frame = true});
        return;
    }
    if (!peer) return;
    struct node_stream *stream = &peer->stream;
    stream->heard_at = partition->node->now;
    stream->unreachable_since = 0;
    peer->is_suspect = false;
    stream->owes_frame |= !frame->number;
    peer->partitions_owned = frame->partitions_owned;
    stream_take_frame(stream, frame, bytes);
    enum stream_message type;
    int64_t id;
    for (struct wire in; stream_next_message(stream, &type, &id, &in);) {
        struct call *call = call_find(peer->calls, id);
        if (type == STREAM_CANCEL && call) call_cancel(call);
        if (type == STREAM_ACCEPT && call && call->state == CALL_AWAY &&
            saker_tell(partition->node->store.runtime, partition->store->actor, STORE_ACCEPT_OFFER,
                       batch_id(&call->batch)) != SAKER_OK)
            call_cancel(call);
        if (type == STREAM_LOSS) engine_disk_note_loss(&partition->disk, (uint32_t)id);
        if (type == STREAM_RULEBOOK) partition_reload(partition, in.rest);
        if (type == STREAM_CALL && !take_call(partition, peer, id, in)) stream->in.failed = true;
    }
}

void peer_call_returned(struct call *call)
{
    struct batch *batch = &call->batch;
    if (!call->peer) {
        if (batch->done && batch->ops->kind == OP_END_SESSION) batch->session = NULL;
        end_session(call);
        return;
    }
    struct node_stream *stream = &call->peer->stream;
    size_t mark = stream_begin(stream, STREAM_RESULT, call->id);
    wire_add(&stream->out, batch->session != NULL);
    wire_add(&stream->out, batch->done);
    code_results(&(struct codec){.out = &stream->out}, batch->ops, batch->done);
    stream_finish(stream, mark);
    arena_free(&batch->arena);
    if (!batch->session) call_free(&call->peer->calls, call);
}

/* Its waits go back to it, so that no message stays set aside for a node that may be dead. */
static void update_suspicion(const struct partition *partition, struct peer *peer)
{
    bool was_suspect = peer->is_suspect;
    peer->is_suspect =
        peer->stream.unreachable_since || partition->node->now - peer->stream.heard_at > SUSPECT_MS;
    for (struct call *call = peer->calls; peer->is_suspect && !was_suspect && call; call = call->hh.next)
        call_cancel(call);
}

void peers_say_farewell(struct partition *partition)
{
    for (struct peer *peer = partition->peers; peer; peer = peer->hh.next)
        stream_tell(&peer->stream, STREAM_FAREWELL, (int64_t)partition->successor);
}

void peers_tend(struct partition *partition, bool heartbeat)
{
    const struct node *node = partition->node;
    for (struct peer *peer = partition->peers, *next; peer; peer = next) {
        struct node_stream *stream = &peer->stream;
        next = peer->hh.next;
        update_suspicion(partition, peer);
        stream->owes_frame |= heartbeat;
        frames_send(partition, stream);
        if (stream_is_dead(partition, stream, MAX(node->engine->url->timeout, TAKEOVER_MS)) ||
            stream->in.failed || stream->out.failed ||
            (partition->role == PARTING && stream->acknowledged == stream_end(stream)))
            drop(partition, peer);
    }
}
