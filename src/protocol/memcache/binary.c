/* binary.c: turns away a client of memcached's binary protocol. It sends no line ending and cannot read a
 * line of text, so it would wait for ever for any other answer. */
#include "protocol/memcache/command.h"

#define BINARY_REFUSAL "saker speaks only memcache's text protocol: turn the client's binary protocol off"

enum { RESPONSE_MAGIC = 0x81, STATUS_UNKNOWN_COMMAND = 0x81 };

/* Of a request or a response. Numbers are big-endian. */
struct binary_header {
    uint8_t magic, opcode;
    uint16_t key_size;
    uint8_t extras_size, data_type;
    uint16_t status;
    uint32_t body_size, opaque;
    uint64_t cas;
};

_Static_assert(sizeof(struct binary_header) == 24, "the header has no padding");

static void reply_refusal(struct client *client, struct request *request, const struct op *ops,
                          struct buffer *out)
{
    (void)client, (void)ops;
    struct binary_header asked;
    memcpy(&asked, request->context, sizeof asked);
    struct binary_header header = {.magic = RESPONSE_MAGIC,
                                   .opcode = asked.opcode,
                                   .status = htobe16(STATUS_UNKNOWN_COMMAND),
                                   .body_size = htobe32(sizeof BINARY_REFUSAL - 1),
                                   .opaque = asked.opaque};
    buffer_add(out, (struct slice){(const char *)&header, sizeof header});
    buffer_add(out, SLICE(BINARY_REFUSAL));
}

size_t memcache_refuse_binary(struct client *client, struct slice input)
{
    if (input.size < sizeof(struct binary_header)) return 0;
    struct request *request = request_add(client, reply_refusal, 0);
    if (!request) return 0;
    request->need = NEED_NOTHING;
    memcpy(REQUEST_CONTEXT(request, struct binary_header), input.data, sizeof(struct binary_header));
    client_log(client, BINARY_REFUSAL);
    client_close(client);
    return sizeof(struct binary_header);
}
