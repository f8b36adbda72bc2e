/* server.c: /v1/server, and the API's own description. */
#include "connection/tokens.h"
#include "protocol/http/native/native.h"

extern const struct slice embedded_openapi_yaml;

static void set_mode(struct http_call *call, const struct native_args *args, const struct json_tree *body)
{
    struct op *op = http_add_op(call, OP_MODE, args->name);
    if (!op) return;
    for (op->mode = MODE_UP; op->mode <= MODE_QUIESCENT; op->mode++)
        if (slice_equal(tree_get_string(body, "mode"), slice_of(server_mode_name(op->mode)))) return;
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

static void add_token(struct buffer *out, const struct token *token)
{
    buffer_add(out, SLICE(",\"token\":{"));
    json_add_string_member(out, "name", token->name);
    json_add_bool_member(out, "produce", token->rights & RIGHT_PRODUCE);
    json_add_bool_member(out, "consume", token->rights & RIGHT_CONSUME);
    json_add_bool_member(out, "admin", token->rights & RIGHT_ADMIN);
    buffer_add(out, SLICE(",\"patterns\":["));
    for (struct slice rest = token->patterns; rest.size;) {
        json_add_comma(out);
        json_add_string(out, slice_cut(&rest, '\0'));
    }
    buffer_add(out, SLICE("]}"));
}

void native_reply_server(struct client *client, struct request *request, const struct op *op,
                         struct buffer *out)
{
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    json_add_string_member(out, "version", SLICE(SAKER_VERSION));
    json_add_string_member(out, "mode", slice_of(server_mode_name((enum server_mode)op->number)));
    json_add_int_member(out, "now_at", clock_wall_ms());
    if (client->service->store->partitions) add_owners(out, client->service->store);
    if (request->token) add_token(out, request->token);
    native_close(out, request, mark);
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
    http_begin(out, http_context_of(request), 200, SLICE("application/yaml"));
    http_end(out, http_context_of(request), embedded_openapi_yaml);
}
