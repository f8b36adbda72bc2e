/* server.c: the paths that concern the server rather than a queue. */
#include <errno.h>

#include "protocol/http/native/native.h"

extern const struct slice embedded_openapi_yaml;

static const char *const modes[] = {[MODE_UP] = "up",
                                    [MODE_WRITE_AVOID] = "write_avoid",
                                    [MODE_READ_ONLY] = "read_only",
                                    [MODE_QUIESCENT] = "quiescent"};

static void set_mode(struct http_call *call, const struct native_args *args, json_t *body)
{
    struct op *op = http_add_op(call, OP_MODE, args->name);
    if (!op) return;
    for (op->mode = MODE_UP; op->mode < COUNT_OF(modes); op->mode++)
        if (slice_equal(json_body_text(json_object_get(body, "mode")), slice_of(modes[op->mode]))) return;
    native_invalid(call, "mode must be up, write_avoid, read_only or quiescent");
}

void native_set_mode(struct http_call *call, const struct native_args *args)
{
    native_with_body(call, args, (const char *const[]){"mode", NULL}, set_mode);
}

static void add_node(struct buffer *out, uint64_t node)
{
    json_add_key(out, "node");
    if (node)
        buffer_printf(out, "\"" NODE_ID_FORMAT "\"", node);
    else
        buffer_add(out, SLICE("null"));
}

static void add_owners(struct buffer *out, const struct store *store)
{
    add_node(out, store->node);
    json_add_key(out, "owners");
    for (unsigned i = 0; i < store->partitions; i++) {
        buffer_add(out, i ? SLICE(",{") : SLICE("[{"));
        json_add_int_member(out, "partition", i);
        add_node(out, store->owners[i].node);
        json_add_int_member(out, "epoch", store->owners[i].epoch);
        json_add_int_member(out, "replicas", store->owners[i].replicas);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

void native_reply_server(struct client *client, struct request *request, const struct op *op,
                         struct buffer *out)
{
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    json_add_string_member(out, "version", slice_of(client->service->version));
    json_add_string_member(out, "mode", slice_of(modes[op->number]));
    json_add_int_member(out, "now_at", clock_wall_ms());
    if (client->service->store->partitions) add_owners(out, client->service->store);
    native_close(out, request, mark);
}

void native_stages(struct http_call *call, const struct native_args *args)
{
    (void)args;
    call->need = NEED_ALL_QUEUES;
}

void native_reply_stages(struct client *client, struct request *request, const struct op *ops,
                         struct buffer *out)
{
    (void)ops;
    size_t mark = http_open_json(out, http_record_of(request), 200);
    service_write_stages(client->service, out);
    http_close_body(out, http_record_of(request), mark);
}

void native_change_stage(struct http_call *call, const struct native_args *args)
{
    call->need = NEED_ADMIN;
    json_t *limits = json_body_parse(call, call->request->body);
    if (!limits) return;
    json_decref(limits);
    struct slice *body = client_alloc(call->client, sizeof *body);
    if (!body) return;
    *body = call->request->body;
    call->record.data = body;
    call->record.text = args->id;
}

void native_reply_stage_change(struct client *client, struct request *request, const struct op *ops,
                               struct buffer *out)
{
    const struct http_record *record = http_record_of(request);
    struct error error = {0};
    if (service_set_stage(client->service, record->text, *(struct slice *)record->data, &error)) {
        native_reply_stages(client, request, ops, out);
        return;
    }
    bool unknown = error.code == ENOENT;
    record->write_error(
        out, record,
        &(struct http_error){unknown ? 404 : 400, unknown ? "not_found" : "invalid", slice_of(error.text)});
}

void native_metrics(struct http_call *call, const struct native_args *args)
{
    (void)args;
    struct op *op = request_add_ops(call->client, 1);
    if (op) service_metrics_op(call->client->service, op);
}

void native_reply_metrics(struct client *client, struct request *request, const struct op *op,
                          struct buffer *out)
{
    const struct http_record *record = http_record_of(request);
    http_begin(out, record, 200, SLICE("text/plain; version=0.0.4; charset=utf-8"));
    size_t mark = http_open_body(out);
    service_write_metrics(client->service, op, client_sees_all_queues(client), out);
    http_close_body(out, record, mark);
}

void native_openapi(struct http_call *call, const struct native_args *args)
{
    (void)args;
    call->need = NEED_NOTHING;
}

void native_reply_openapi(struct client *client, struct request *request, const struct op *ops,
                          struct buffer *out)
{
    (void)client, (void)ops;
    http_begin(out, http_record_of(request), 200, SLICE("application/yaml"));
    http_end(out, http_record_of(request), embedded_openapi_yaml);
}
