/* peers.c: an owner's end of the tunnels from other nodes. It runs their batches, and keeps their sessions.
 * When a peer is gone its waits end, and its open reads come back.
 *
 * A peer reserves memory for a reply in its own budget, but the owner holds the reply until the tunnel has
 * carried it. So batches that may have large results also wait their turn here, in a line for each peer. */
#include <stdlib.h>

#include "store/engine/node.h"

/* A peer's line stops while its promised and undelivered replies come to this much. */
enum { PEER_REPLY_BYTES = 16 << 20 };

struct peer *peer_find(const struct partition *partition, uint64_t node)
{
    struct peer *peer;
    HASH_FIND(hh, partition->peers, &node, sizeof node, peer);
    return peer;
}

/* Ends the session of a batch whose peer has gone, so that its open reads return to their queues. */
static void end_session(struct routed_batch *routed)
{
    if (!routed->batch.session || routed->partition->role != OWNING) {
        routed_free(NULL, routed);
        return;
    }
    routed->walk.part = (struct op){.kind = OP_END_SESSION};
    routed->batch.ops = &routed->walk.part;
    routed->batch.count = 1;
    routed->batch.done = 0;
    routed_hold(routed->partition, routed);
}

static void drop(struct partition *partition, struct peer *peer)
{
    for (struct routed_batch *routed; (routed = peer->batches);) {
        HASH_DELETE(hh, peer->batches, routed);
        routed->peer = NULL;
        routed_cancel(routed);
        if (routed->state == ROUTED_IN_FLIGHT) continue;
        routed_unlist(routed);
        end_session(routed);
    }
    HASH_DELETE(hh, partition->peers, peer);
    tunnel_free(&peer->tunnel);
    free(peer);
}

void peers_drop_all(struct partition *partition)
{
    while (partition->peers) drop(partition, partition->peers);
    for (struct routed_batch *routed = TAILQ_FIRST(&partition->held), *next; routed; routed = next) {
        next = TAILQ_NEXT(routed, link);
        if (!routed->client) routed_free(NULL, routed);
    }
}

/* Runs a new batch, or lets one that was made an offer go on. */
static void proceed(struct routed_batch *routed)
{
    if (routed->state == ROUTED_IN_FLIGHT)
        routed_accept_offer(routed);
    else
        routed_hold(routed->partition, routed);
}

static void serve_line(struct peer *peer)
{
    for (struct routed_batch *routed;
         (routed = TAILQ_FIRST(&peer->line)) && peer->promised + peer->tunnel.out.size < PEER_REPLY_BYTES;) {
        TAILQ_REMOVE(&peer->line, routed, line_link);
        routed->is_in_line = false;
        peer->promised += routed->promised;
        proceed(routed);
    }
}

static void proceed_in_turn(struct routed_batch *routed, size_t reply_limit)
{
    if (reply_limit <= FREE_RESULTS) {
        proceed(routed);
        return;
    }
    routed->promised = reply_limit;
    routed->is_in_line = true;
    TAILQ_INSERT_TAIL(&routed->peer->line, routed, line_link);
}

/* Call once the batch's results, if it has any, are in the tunnel. */
static void end_turn(struct routed_batch *routed)
{
    struct peer *peer = routed->peer;
    if (routed->is_in_line)
        TAILQ_REMOVE(&peer->line, routed, line_link);
    else
        peer->promised -= routed->promised;
    routed->is_in_line = false;
    routed->promised = 0;
    serve_line(peer);
}

static bool receive_batch(struct partition *partition, struct peer *peer, int64_t id, struct wire in)
{
    struct routed_batch *routed = routed_find_or_add(&peer->batches, id, 0);
    if (!routed || routed->state != ROUTED_IDLE || routed->is_in_line) return false;
    struct batch *batch = &routed->batch;
    struct codec codec = {.in.rest = arena_copy(&batch->arena, in.rest), .arena = &batch->arena};
    routed->peer = peer;
    routed->partition = partition;
    batch->impatient = wire_get(&codec.in);
    batch->reply_limit = wire_get(&codec.in);
    batch->done = 0;
    code_requests(&codec, &batch->ops, &batch->count);
    if (!codec.in.failed) proceed_in_turn(routed, batch->reply_limit);
    return !codec.in.failed;
}

static struct peer *admit(struct partition *partition, const struct frame *frame)
{
    struct peer *peer = peer_find(partition, (uint64_t)frame->node);
    if (peer && frame->attempt <= peer->tunnel.attempt)
        return frame->attempt == peer->tunnel.attempt ? peer : NULL;
    if (peer) drop(partition, peer);
    if (frame->number || (partition->role != CLAIMING && partition->role != OWNING) ||
        !(peer = calloc(1, sizeof *peer)))
        return NULL;
    peer->tunnel = (struct tunnel){.node = (uint64_t)frame->node,
                                   .attempt = frame->attempt,
                                   .number = ++partition->node->tunnels_opened};
    TAILQ_INIT(&peer->line);
    HASH_ADD(hh, partition->peers, tunnel.node, sizeof peer->tunnel.node, peer);
    if (table_added(peer)) return peer;
    free(peer);
    return NULL;
}

void peers_receive_frame(struct partition *partition, const struct frame *frame, struct slice bytes)
{
    struct peer *peer = admit(partition, frame);
    if (frame->number && (!peer || frame->number != peer->tunnel.number)) {
        frames_send(
            partition,
            &(struct tunnel){.node = (uint64_t)frame->node, .attempt = frame->attempt, .frame_due = true});
        return;
    }
    if (!peer) return;
    struct tunnel *tunnel = &peer->tunnel;
    tunnel->heard_at = partition->node->now;
    tunnel->unreachable_since = 0;
    peer->is_suspect = false;
    tunnel->frame_due |= !frame->number;
    peer->partitions_owned = frame->partitions_owned;
    tunnel_receive_frame(tunnel, frame, bytes);
    enum tunnel_message type;
    int64_t id;
    for (struct wire in; tunnel_next_message(tunnel, &type, &id, &in);) {
        struct routed_batch *routed = routed_find(peer->batches, id);
        if (type == TUNNEL_CANCEL && routed) routed_cancel(routed);
        if (type == TUNNEL_ACCEPT && routed && routed->state == ROUTED_IN_FLIGHT && !routed->promised)
            proceed_in_turn(routed, routed->batch.reply_offered);
        if (type == TUNNEL_LOSS) engine_disk_note_loss(&partition->disk, (uint32_t)id);
        if (type == TUNNEL_RULEBOOK) partition_reload(partition, in.rest);
        if (type == TUNNEL_BATCH && !receive_batch(partition, peer, id, in)) tunnel->in.failed = true;
    }
    serve_line(peer);
}

void peer_batch_on_wait(struct routed_batch *routed)
{
    tunnel_send(&routed->peer->tunnel, TUNNEL_WAITING, routed->id);
    end_turn(routed);
}

void peer_batch_on_offer(struct routed_batch *routed, size_t bytes)
{
    struct tunnel *tunnel = &routed->peer->tunnel;
    size_t mark = tunnel_begin_message(tunnel, TUNNEL_OFFER, routed->id);
    wire_add(&tunnel->out, bytes);
    tunnel_end_message(tunnel, mark);
    end_turn(routed);
}

void peer_batch_returned(struct routed_batch *routed)
{
    struct batch *batch = &routed->batch;
    if (!routed->peer) {
        if (batch->done && batch->ops->kind == OP_END_SESSION) batch->session = NULL;
        end_session(routed);
        return;
    }
    struct tunnel *tunnel = &routed->peer->tunnel;
    size_t mark = tunnel_begin_message(tunnel, TUNNEL_RESULT, routed->id);
    wire_add(&tunnel->out, batch->session != NULL);
    wire_add(&tunnel->out, batch->reply_wanted);
    wire_add(&tunnel->out, batch->done);
    code_results(&(struct codec){.out = &tunnel->out}, batch->ops, batch->done);
    tunnel_end_message(tunnel, mark);
    arena_free(&batch->arena);
    end_turn(routed);
    if (!batch->session) routed_free(&routed->peer->batches, routed);
}

/* Cancels the waits of a peer that has become suspect, so that no message stays reserved for a node that may
 * be dead. */
static void update_suspicion(const struct partition *partition, struct peer *peer)
{
    bool was_suspect = peer->is_suspect;
    peer->is_suspect =
        peer->tunnel.unreachable_since || partition->node->now - peer->tunnel.heard_at > SUSPECT_MS;
    for (struct routed_batch *routed = peer->batches; peer->is_suspect && !was_suspect && routed;
         routed = routed->hh.next)
        routed_cancel(routed);
}

void peers_send_goaway(struct partition *partition)
{
    for (struct peer *peer = partition->peers; peer; peer = peer->hh.next)
        tunnel_send(&peer->tunnel, TUNNEL_GOAWAY, (int64_t)partition->successor);
}

void peers_update(struct partition *partition, bool heartbeat)
{
    const struct node *node = partition->node;
    for (struct peer *peer = partition->peers, *next; peer; peer = next) {
        struct tunnel *tunnel = &peer->tunnel;
        next = peer->hh.next;
        update_suspicion(partition, peer);
        tunnel->frame_due |= heartbeat;
        frames_send(partition, tunnel);
        if (tunnel_is_dead(partition, tunnel, MAX(node->engine->url->timeout, TAKEOVER_MS)) ||
            tunnel->in.failed || tunnel->out.failed ||
            (partition->role == NOTIFYING_PEERS && tunnel->acknowledged == tunnel_end_offset(tunnel)))
            drop(partition, peer);
    }
}
