#include "store/engine/stream.h"

#include <openssl/rand.h>

enum { WINDOW = 1 << 20, FRAME_BYTES = 256 << 10, BUFFER_KEPT = 2 << 20, LENGTH_SIZE = 8, SEAL_SIZE = 16 };

size_t stream_begin(struct node_stream *stream, enum stream_message type, int64_t id)
{
    size_t mark = stream->out.size;
    buffer_add(&stream->out, (struct slice){(const char[LENGTH_SIZE]){0}, LENGTH_SIZE});
    wire_add(&stream->out, type);
    wire_add_signed(&stream->out, id);
    return mark;
}

void stream_finish(struct node_stream *stream, size_t mark)
{
    if (!stream->out.failed) wire_put_64(stream->out.data + mark, stream->out.size - mark - LENGTH_SIZE);
}

void stream_tell(struct node_stream *stream, enum stream_message type, int64_t id)
{
    stream_finish(stream, stream_begin(stream, type, id));
}

bool stream_next_frame(struct node_stream *stream, struct frame *frame, struct slice *bytes)
{
    int64_t size = MIN(MIN(stream_end(stream), stream->acknowledged + WINDOW) - stream->sent, FRAME_BYTES);
    if (stream->out.failed || (size == 0 && !stream->owes_frame)) return false;
    *bytes = slice_prefix(slice_skip(buffer_slice(&stream->out), (size_t)(stream->sent - stream->out_start)),
                          (size_t)size);
    frame->attempt = stream->attempt;
    frame->number = stream->number;
    frame->offset = stream->sent;
    frame->received = stream->told = stream->received;
    frame->is_missing_some = stream->is_missing_some;
    stream->sent += size;
    stream->owes_frame = stream->is_missing_some = false;
    return true;
}

/* It waits until more is dropped than must be moved, so that a large message costs linear time. */
static size_t drop_front(struct buffer *buffer, size_t count)
{
    if (count < buffer->size - count || buffer->failed) return 0;
    if (count) buffer_consume(buffer, count);
    if (buffer->size == 0 && buffer->capacity > BUFFER_KEPT) buffer_free(buffer);
    return count;
}

void stream_take_frame(struct node_stream *stream, const struct frame *frame, struct slice bytes)
{
    stream->acknowledged = MAX(stream->acknowledged, MIN(frame->received, stream_end(stream)));
    stream->sent = frame->is_missing_some ? stream->acknowledged : MAX(stream->sent, stream->acknowledged);
    stream->out_start +=
        (int64_t)drop_front(&stream->out, (size_t)(stream->acknowledged - stream->out_start));
    /* Even an empty frame tells how much has been sent, so a heartbeat brings a loss to light. */
    stream->is_missing_some = frame->offset > stream->received;
    if (!stream->is_missing_some) {
        bytes = slice_skip(bytes, MIN((uint64_t)stream->received - (uint64_t)frame->offset, bytes.size));
        buffer_add(&stream->in, bytes);
        stream->received += (int64_t)bytes.size;
    }
    stream->owes_frame |= stream->is_missing_some || stream->received - stream->told >= WINDOW / 4;
}

bool stream_next_message(struct node_stream *stream, enum stream_message *type, int64_t *id,
                         struct wire *rest)
{
    struct wire in = {.rest = slice_skip(buffer_slice(&stream->in), stream->read)};
    *rest = (struct wire){.rest = wire_get_bytes(&in, wire_get_64(&in))};
    if (in.failed || stream->in.failed) {
        stream->read -= drop_front(&stream->in, stream->read);
        return false;
    }
    stream->read += LENGTH_SIZE + rest->rest.size;
    *type = (enum stream_message)wire_get(rest);
    *id = wire_get_signed(rest);
    return true;
}

void stream_free(struct node_stream *stream)
{
    buffer_free(&stream->out);
    buffer_free(&stream->in);
}

bool sealer_init(struct frame_sealer *sealer)
{
    return (sealer->cipher = EVP_CIPHER_CTX_new()) && RAND_bytes(sealer->nonce, sizeof sealer->nonce) == 1 &&
           EVP_CipherInit_ex(sealer->cipher, EVP_aes_256_gcm(), NULL, NULL, NULL, true);
}

void sealer_free(struct frame_sealer *sealer)
{
    EVP_CIPHER_CTX_free(sealer->cipher);
    buffer_free(&sealer->sealed);
    buffer_free(&sealer->opened);
}

static bool run_cipher(struct frame_sealer *sealer, struct buffer *out, struct slice bytes)
{
    int size = 0;
    unsigned char *into = (unsigned char *)buffer_reserve(out, bytes.size + SEAL_SIZE);
    bool ran = into && (!bytes.size || EVP_CipherUpdate(sealer->cipher, into, &size,
                                                        (const unsigned char *)bytes.data, (int)bytes.size));
    out->size += (size_t)size;
    if (!into) buffer_free(out);
    return ran;
}

/* AES-GCM: the nonce, then the frame and its bytes enciphered, then the seal. */
struct slice frame_seal(struct frame_sealer *sealer, const char *secret, struct frame *frame,
                        struct slice bytes)
{
    char head[sizeof *frame / sizeof(int64_t) * WIRE_NUMBER_MAX + WIRE_NUMBER_MAX + 1];
    struct buffer numbers = {.data = head, .capacity = sizeof head}, *out = &sealer->sealed;
    code_numbers(&(struct codec){.out = &numbers}, &frame->version, sizeof *frame / sizeof(int64_t));
    for (size_t i = 0; i < sizeof sealer->nonce && ++sealer->nonce[i] == 0; i++) continue;
    out->size = 0;
    buffer_add(out, (struct slice){(const char *)sealer->nonce, sizeof sealer->nonce});
    bool sealed =
        EVP_CipherInit_ex(sealer->cipher, NULL, NULL, (const unsigned char *)secret, sealer->nonce, true) &&
        run_cipher(sealer, out, buffer_slice(&numbers)) && run_cipher(sealer, out, bytes) &&
        EVP_CipherFinal_ex(sealer->cipher, (unsigned char *)head, &(int){0}) &&
        EVP_CIPHER_CTX_ctrl(sealer->cipher, EVP_CTRL_AEAD_GET_TAG, SEAL_SIZE, out->data + out->size);
    return (struct slice){out->data, sealed ? out->size + SEAL_SIZE : 0};
}

bool frame_open(struct frame_sealer *sealer, const char *secret, struct slice sealed, struct frame *frame,
                struct slice *bytes)
{
    struct wire in = {.rest = sealed};
    struct slice nonce = wire_get_bytes(&in, sizeof sealer->nonce);
    struct slice enciphered = wire_get_bytes(&in, in.rest.size - SEAL_SIZE);
    sealer->opened.size = 0;
    if (in.failed ||
        !EVP_CipherInit_ex(sealer->cipher, NULL, NULL, (const unsigned char *)secret,
                           (const unsigned char *)nonce.data, false) ||
        !run_cipher(sealer, &sealer->opened, enciphered) ||
        !EVP_CIPHER_CTX_ctrl(sealer->cipher, EVP_CTRL_AEAD_SET_TAG, SEAL_SIZE, (void *)in.rest.data) ||
        !EVP_CipherFinal_ex(sealer->cipher, (unsigned char[SEAL_SIZE]){0}, &(int){0}))
        return false;
    struct codec codec = {.in.rest = buffer_slice(&sealer->opened)};
    code_numbers(&codec, &frame->version, sizeof *frame / sizeof(int64_t));
    *bytes = codec.in.rest;
    return !codec.in.failed && frame->version == FORWARDING_VERSION;
}
