/* health.c: /healthz and /readyz. Neither waits for the store, so both answer while the disk is slow. */
#include "protocol/http/apis.h"

static void write_owners(const struct store *store, struct buffer *out)
{
    for (unsigned i = 0; i < store->partitions; i++) {
        uint64_t node = store->owners[i].node;
        buffer_printf(out, "partition %u: ", i);
        if (node)
            buffer_printf(out, "owner " NODE_ID_FORMAT "%s", node, node == store->node ? " (this node)" : "");
        else
            buffer_add(out, SLICE("no owner"));
        buffer_printf(out, ", replicas %" PRId64 "\n", store->owners[i].replicas);
    }
}

static void reply_health(struct client *client, struct request *request, const struct op *ops,
                         struct buffer *out)
{
    (void)ops;
    const struct http_context *context = http_context_of(request);
    const char *trouble = context->number ? service_unready(client->service) : NULL;
    if (trouble) {
        native_write_error(out, context, &(struct http_error){503, "unavailable", slice_of(trouble)});
        return;
    }
    http_begin(out, context, 200, SLICE(HTTP_TEXT));
    size_t mark = http_open_body(out);
    buffer_add(out, SLICE("ok\n"));
    if (context->number) write_owners(client->service->store, out);
    http_close_body(out, context, mark);
}

static bool asks_readiness(const struct http_request *request)
{
    return slice_equal(request->path, SLICE("/readyz"));
}

static bool matches(const struct http_request *request)
{
    return asks_readiness(request) || slice_equal(request->path, SLICE("/healthz"));
}

static void handle(struct http_call *call)
{
    call->context.number = asks_readiness(call->request);
    call->reply = reply_health;
}

const struct http_api health_api = {matches, handle, native_write_error, .is_public = true};
