/* peers.c: an owner's end of the streams from other nodes. It runs their calls, and keeps their sessions.
 * When a peer is gone its waits end, and its open reads come back. */
#include <stdlib.h>

#include "store/engine/node.h"

enum { PRESENCE_MS = 2 };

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
    call->tour.part = (struct op){.kind = OP_END_SESSION};
    call->batch.ops = &call->tour.part;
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
        if (call->stage == CALL_AWAY) continue;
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
    if (!call || call->stage != CALL_IDLE) return false;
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
    stream->heard_at = stream->reached_at = partition->node->now;
    stream->unreachable_since = 0;
    stream->owes_frame |= !frame->number;
    peer->partitions_owned = frame->partitions_owned;
    stream_take_frame(stream, frame, bytes);
    enum stream_message type;
    int64_t id;
    for (struct wire in; stream_next_message(stream, &type, &id, &in);) {
        struct call *call = type == MESSAGE_CANCEL ? call_find(peer->calls, id) : NULL;
        if (call) call_cancel(call);
        if (type == MESSAGE_LOSS) engine_disk_note_loss(&partition->disk, (uint32_t)id);
        if (type == MESSAGE_RULEBOOK) partition_reload(partition, in.rest);
        if (type == MESSAGE_CALL && !take_call(partition, peer, id, in)) stream->in.failed = true;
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
    size_t mark = stream_begin(stream, MESSAGE_RESULT, call->id);
    wire_add(&stream->out, batch->session != NULL);
    wire_add(&stream->out, batch->done);
    code_results(&(struct codec){.out = &stream->out}, batch->ops, batch->done);
    stream_finish(stream, mark);
    arena_free(&batch->arena);
    if (!batch->session) call_free(&call->peer->calls, call);
}

/* The end of a wait leaves at once, ahead of the commit that may hand the waiter a message. */
void peer_tell_of_wait(struct call *call)
{
    struct node_stream *stream = &call->peer->stream;
    size_t mark = stream_begin(stream, MESSAGE_WAITING, call->id);
    wire_add(&stream->out, call->is_waiting);
    stream_finish(stream, mark);
    if (!call->is_waiting) frames_send(call->partition, stream);
}

/* Its waits go back to it, so that no message is handed to a node that may be dead. */
static bool update_doubt(const struct partition *partition, struct peer *peer)
{
    bool was_doubted = peer->is_doubted;
    peer->is_doubted =
        peer->stream.unreachable_since || partition->node->now - peer->stream.heard_at > DOUBT_MS;
    for (struct call *call = peer->calls; peer->is_doubted && !was_doubted && call; call = call->hh.next)
        call_cancel(call);
    return peer->is_doubted;
}

bool peers_are_present(struct partition *partition, const struct call *call)
{
    bool present = true;
    for (struct peer *peer = partition->peers; peer; peer = peer->hh.next) {
        if (!peer->waiting || update_doubt(partition, peer) ||
            peer->stream.reached_at + PRESENCE_MS >= call->held_at)
            continue;
        present = false;
        if (peer->asked_at >= call->held_at) continue;
        peer->asked_at = partition->node->now;
        peer->stream.owes_frame = true;
        frames_send(partition, &peer->stream);
    }
    return present;
}

void peers_say_farewell(struct partition *partition)
{
    for (struct peer *peer = partition->peers; peer; peer = peer->hh.next)
        stream_finish(&peer->stream, stream_begin(&peer->stream, MESSAGE_FAREWELL, (int64_t)partition->heir));
}

void peers_tend(struct partition *partition, bool heartbeat)
{
    const struct node *node = partition->node;
    for (struct peer *peer = partition->peers, *next; peer; peer = next) {
        struct node_stream *stream = &peer->stream;
        next = peer->hh.next;
        update_doubt(partition, peer);
        stream->owes_frame |= heartbeat;
        frames_send(partition, stream);
        if (stream_is_dead(partition, stream, MAX(node->engine->url->timeout, TAKEOVER_MS)) ||
            stream->in.failed || stream->out.failed ||
            (partition->role == PARTING && stream->acknowledged == stream_end(stream)))
            drop(partition, peer);
    }
}
