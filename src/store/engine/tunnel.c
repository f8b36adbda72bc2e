#include "store/engine/tunnel.h"

#include <openssl/rand.h>

enum { WINDOW = 1 << 20, FRAME_BYTES = 256 << 10, BUFFER_KEPT = 2 << 20, LENGTH_SIZE = 8, SEAL_SIZE = 16 };

size_t tunnel_begin_message(struct tunnel *tunnel, enum tunnel_message type, int64_t id)
{
    size_t mark = tunnel->out.size;
    buffer_add(&tunnel->out, (struct slice){(const char[LENGTH_SIZE]){0}, LENGTH_SIZE});
    wire_add(&tunnel->out, type);
    wire_add_signed(&tunnel->out, id);
    return mark;
}

void tunnel_end_message(struct tunnel *tunnel, size_t mark)
{
    if (!tunnel->out.failed) wire_put_64(tunnel->out.data + mark, tunnel->out.size - mark - LENGTH_SIZE);
}

void tunnel_send(struct tunnel *tunnel, enum tunnel_message type, int64_t id)
{
    tunnel_end_message(tunnel, tunnel_begin_message(tunnel, type, id));
}

bool tunnel_next_frame(struct tunnel *tunnel, struct frame *frame, struct slice *bytes)
{
    int64_t size =
        MIN(MIN(tunnel_end_offset(tunnel), tunnel->acknowledged + WINDOW) - tunnel->sent, FRAME_BYTES);
    if (tunnel->out.failed || (size == 0 && !tunnel->frame_due)) return false;
    *bytes = slice_prefix(slice_skip(buffer_slice(&tunnel->out), (size_t)(tunnel->sent - tunnel->out_start)),
                          (size_t)size);
    frame->attempt = tunnel->attempt;
    frame->number = tunnel->number;
    frame->offset = tunnel->sent;
    frame->received = tunnel->received_acked = tunnel->received;
    frame->is_missing_some = tunnel->is_missing_some;
    tunnel->sent += size;
    tunnel->frame_due = tunnel->is_missing_some = false;
    return true;
}

/* Drops `count` bytes from the front, but only once they outnumber the bytes that must be moved, so that a
 * large message costs linear time. Returns how many it dropped. */
static size_t drop_front(struct buffer *buffer, size_t count)
{
    if (count < buffer->size - count || buffer->failed) return 0;
    if (count) buffer_consume(buffer, count);
    if (buffer->size == 0 && buffer->capacity > BUFFER_KEPT) buffer_free(buffer);
    return count;
}

void tunnel_receive_frame(struct tunnel *tunnel, const struct frame *frame, struct slice bytes)
{
    tunnel->acknowledged = MAX(tunnel->acknowledged, MIN(frame->received, tunnel_end_offset(tunnel)));
    tunnel->sent = frame->is_missing_some ? tunnel->acknowledged : MAX(tunnel->sent, tunnel->acknowledged);
    tunnel->out_start +=
        (int64_t)drop_front(&tunnel->out, (size_t)(tunnel->acknowledged - tunnel->out_start));
    /* Even an empty frame tells how much has been sent, so a heartbeat brings a loss to light. */
    tunnel->is_missing_some = frame->offset > tunnel->received;
    if (!tunnel->is_missing_some) {
        bytes = slice_skip(bytes, MIN((uint64_t)tunnel->received - (uint64_t)frame->offset, bytes.size));
        buffer_add(&tunnel->in, bytes);
        tunnel->received += (int64_t)bytes.size;
    }
    tunnel->frame_due |= tunnel->is_missing_some || tunnel->received - tunnel->received_acked >= WINDOW / 4;
}

bool tunnel_next_message(struct tunnel *tunnel, enum tunnel_message *type, int64_t *id, struct wire *rest)
{
    struct wire in = {.rest = slice_skip(buffer_slice(&tunnel->in), tunnel->read)};
    *rest = (struct wire){.rest = wire_get_bytes(&in, wire_get_64(&in))};
    if (in.failed || tunnel->in.failed) {
        tunnel->read -= drop_front(&tunnel->in, tunnel->read);
        return false;
    }
    tunnel->read += LENGTH_SIZE + rest->rest.size;
    *type = (enum tunnel_message)wire_get(rest);
    *id = wire_get_signed(rest);
    return true;
}

void tunnel_free(struct tunnel *tunnel)
{
    buffer_free(&tunnel->out);
    buffer_free(&tunnel->in);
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
