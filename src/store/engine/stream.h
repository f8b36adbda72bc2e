/* stream.h: messages between a node and an owner, in order and at most once, over pub/sub that may drop or
 * repeat them. Their bytes travel in frames, which acknowledge the other direction and ask again for what is
 * missing. Only a window of them is ever under way, which keeps a subscriber within the engine's buffer
 * limit.
 *
 * Frames are sealed with the catalog's secret, since the owner trusts the sender's access check: whoever can
 * use the channels, but not the keys, can neither read nor forge one. */
#ifndef STORE_ENGINE_STREAM_H
#define STORE_ENGINE_STREAM_H

#include <openssl/evp.h>

#include "store/engine/codec.h"
#include "store/engine/engine_disk.h"

/* The head of a frame. It is encoded as a row of numbers. */
struct frame {
    int64_t version, node, to_owner;
    /* The forwarding node counts its attempts to connect, and the owner numbers each that it accepts. A frame
     * with no number asks for one, or from the owner says that the stream is gone. */
    int64_t attempt, number;
    int64_t offset, received, is_missing_some;
    /* The sender's state. Only an owner's frames give more than the first. */
    int64_t partitions_owned, is_serving, epoch, largest_body, tag, log_end, claimed_end;
};

struct node_stream {
    uint64_t node; /* At the other end. */
    int64_t attempt, number;
    struct buffer out, in;
    int64_t out_start, acknowledged, sent; /* Offsets in the stream; the first is that of `out`. */
    int64_t received, told;                /* `told`: how much of that has been acknowledged. */
    size_t read;                           /* Of `in`. */
    int64_t rulebook_end;                  /* Of the last reload sent. */
    bool is_missing_some, owes_frame;

    /* From the engine's replies to what was published. */
    int64_t delivered; /* No byte past this can have reached the other end. */
    int64_t heard_at;
    int64_t unreachable_since,
        unreachable_at; /* When the first and last of the frames that nobody got were sent. */
};

enum stream_message {
    STREAM_CALL,
    STREAM_CANCEL,
    STREAM_ACCEPT,
    STREAM_RULEBOOK,
    STREAM_LOSS, /* This node knows that acknowledged commits are gone. */

    /* From the owner: */
    STREAM_RESULT,
    STREAM_WAITING,
    STREAM_OFFER,
    STREAM_FAREWELL
};

static inline int64_t stream_end(const struct node_stream *stream)
{
    return stream->out_start + (int64_t)stream->out.size;
}

/* For a message that is only a type and a number. */
void stream_tell(struct node_stream *stream, enum stream_message type, int64_t id);
/* Add the rest of the message to `out`, then end it with what this returned. */
size_t stream_begin(struct node_stream *stream, enum stream_message type, int64_t id);
void stream_finish(struct node_stream *stream, size_t mark);
/* False if no frame is due. Otherwise it fills in the stream's part of one, and gives its bytes. */
bool stream_next_frame(struct node_stream *stream, struct frame *frame, struct slice *bytes);
void stream_take_frame(struct node_stream *stream, const struct frame *frame, struct slice bytes);
/* It lasts until the next call. */
bool stream_next_message(struct node_stream *stream, enum stream_message *type, int64_t *id,
                         struct wire *rest);
void stream_free(struct node_stream *stream);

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
