/* tunnel.h: a tunnel carries messages between a node and an owner, in order and at most once, over pub/sub
 * that may drop or repeat them. It works like TCP. The messages form a byte stream, which travels in frames.
 * Each frame gives its offset, acknowledges the other direction, and can ask for a retransmission. A window
 * limits the unacknowledged bytes, which keeps a subscriber within the engine's output buffer limit.
 *
 * Frames are encrypted and authenticated (sealed) with the catalog's secret, because the owner trusts the
 * sender's access checks. Somebody who can use the channels but not the keys can neither read nor forge
 * one. */
#ifndef STORE_ENGINE_TUNNEL_H
#define STORE_ENGINE_TUNNEL_H

#include <openssl/evp.h>

#include "store/engine/codec.h"
#include "store/engine/engine_disk.h"

/* The head of a frame. It is encoded as a row of numbers. */
struct frame {
    int64_t version, node, to_owner;
    /* The handshake. The forwarding node counts its attempts to connect, and the owner gives each tunnel that
     * it accepts a number. A frame with number 0 asks for a tunnel or, from the owner, says that the tunnel
     * is gone. */
    int64_t attempt, number;
    int64_t offset, received, is_missing_some;
    /* The sender's state. Only an owner's frames give more than the first. */
    int64_t partitions_owned, is_serving, epoch, largest_body, tag, log_end, claimed_end;
};

struct tunnel {
    uint64_t node; /* At the other end. */
    int64_t attempt, number;
    struct buffer out, in;
    int64_t out_start, acknowledged, sent; /* Offsets in the byte stream. `out` begins at `out_start`. */
    /* Bytes received, and how many of them this end has acknowledged. */
    int64_t received, received_acked;
    size_t read;          /* How much of `in` has been parsed. */
    int64_t rulebook_end; /* The offset at which the last rulebook sent ends. */
    bool is_missing_some, frame_due;

    /* These come from the engine's replies to SPUBLISH, which count the subscribers reached. */
    int64_t delivered; /* No byte past this can have reached the other end. */
    int64_t heard_at;
    int64_t unreachable_since,
        unreachable_at; /* When the first and last of the frames that nobody got were sent. */
};

enum tunnel_message {
    TUNNEL_BATCH,
    TUNNEL_CANCEL,
    TUNNEL_ACCEPT,
    TUNNEL_RULEBOOK,
    TUNNEL_LOSS, /* This node knows that acknowledged commits are gone. */

    /* From the owner: */
    TUNNEL_RESULT,
    TUNNEL_WAITING,
    TUNNEL_OFFER,
    TUNNEL_GOAWAY
};

static inline int64_t tunnel_end_offset(const struct tunnel *tunnel)
{
    return tunnel->out_start + (int64_t)tunnel->out.size;
}

/* For a message that is only a type and a number. */
void tunnel_send(struct tunnel *tunnel, enum tunnel_message type, int64_t id);
/* Begins a message. Add the rest of it to `out`, then pass the result to tunnel_end_message. */
size_t tunnel_begin_message(struct tunnel *tunnel, enum tunnel_message type, int64_t id);
void tunnel_end_message(struct tunnel *tunnel, size_t mark);
/* False if no frame is due. Otherwise it fills in the tunnel's part of one, and gives its bytes. */
bool tunnel_next_frame(struct tunnel *tunnel, struct frame *frame, struct slice *bytes);
void tunnel_receive_frame(struct tunnel *tunnel, const struct frame *frame, struct slice bytes);
/* The next complete message, if there is one. `rest` is valid until the next call. */
bool tunnel_next_message(struct tunnel *tunnel, enum tunnel_message *type, int64_t *id, struct wire *rest);
void tunnel_free(struct tunnel *tunnel);

struct frame_sealer {
    EVP_CIPHER_CTX *cipher;
    unsigned char nonce[12]; /* Random at first. */
    struct buffer sealed, opened;
};

MUST_CHECK bool sealer_init(struct frame_sealer *sealer);
void sealer_free(struct frame_sealer *sealer);
/* Empty when out of memory. Each result lasts until the next of its kind. */
struct slice frame_seal(struct frame_sealer *sealer, const char *secret, struct frame *frame,
                        struct slice bytes);
bool frame_open(struct frame_sealer *sealer, const char *secret, struct slice sealed, struct frame *frame,
                struct slice *bytes);

#endif
