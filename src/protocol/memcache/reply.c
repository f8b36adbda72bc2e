/* reply.c: one-line replies. Error lines are bare, as Kestrel's clients match them whole; the log has the
 * cause. */
#include "protocol/memcache/command.h"

void memcache_write_failure(struct client *client, const struct op *op, struct buffer *out)
{
    client_log(client, "%s", op_cause(op));
    switch (op->status) {
    case OP_BAD_NAME:
    case OP_INVALID: buffer_add(out, SLICE("CLIENT_ERROR\r\n")); break;
    case OP_TOO_MANY_OPEN: buffer_add(out, SLICE("ERROR\r\n")); break;
    default: buffer_add(out, SLICE("SERVER_ERROR\r\n"));
    }
    if (op->status != OP_DISK_FULL && op->status != OP_LIMIT && op->status != OP_UNAVAILABLE)
        client_close(client);
}

void memcache_write_barred(struct client *client, const struct op *op, struct buffer *out)
{
    client_log(client, "%s", op_cause(op));
    buffer_add(out, SLICE("CLIENT_ERROR\r\n"));
    client_close(client);
}

static void reply_plain(struct client *client, struct request *request, const struct op *ops,
                        struct buffer *out)
{
    const struct plain_reply *reply = REQUEST_CONTEXT(request, struct plain_reply);
    if (request->op_count && op_failed(ops)) {
        memcache_write_failure(client, ops, out);
        if (reply->no_reply) client_close(client);
    } else if (!reply->no_reply) {
        buffer_add(out, slice_of(reply->text));
    }
}

struct request *memcache_add_plain(struct client *client, struct plain_reply reply, size_t op_count)
{
    struct request *request = request_add(client, reply_plain, op_count);
    if (request) *REQUEST_CONTEXT(request, struct plain_reply) = reply;
    return request;
}

void memcache_add_error(struct client *client, const char *cause)
{
    client_log(client, "%s", cause);
    struct request *request = memcache_add_plain(client, (struct plain_reply){.text = "CLIENT_ERROR\r\n"}, 0);
    if (request) request->need = NEED_NOTHING;
}

void memcache_add_fatal_error(struct client *client, const char *cause)
{
    memcache_add_error(client, cause);
    client_close(client);
}
