/* nettyqueue.c: /put/QUEUE?msg=TEXT and /get/QUEUE, and the same as ?name=QUEUE&opt=put|get. */
#include "base/base64.h"
#include "base/json.h"
#include "base/vector.h"
#include "protocol/http/apis.h"
#include "protocol/http/url.h"

#define CONTENT_TYPE SLICE("application/json; charset=UTF-8")

enum { PREFIX_SIZE = sizeof "/put/" - 1 };

struct nettyqueue_params {
    struct slice name, opt, msg; /* `data` is NULL for one that is absent. */
};

static size_t open_reply(struct buffer *out, const struct http_context *context, int status)
{
    http_begin(out, context, status, CONTENT_TYPE);
    return http_open_body(out);
}

static void write_error(struct buffer *out, const struct http_context *context,
                        const struct http_error *error)
{
    size_t mark = open_reply(out, context, error->status);
    buffer_add(out, SLICE("{\"s\":0,\"m\":"));
    json_add_string(out, error->message);
    buffer_add_char(out, '}');
    http_close_body(out, context, mark);
}

HOT static void reply(struct client *client, struct request *request, const struct op *op, struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    if (http_write_failure(out, context, op)) return;
    size_t mark = open_reply(out, context, 200);
    buffer_add(out, SLICE("{\"s\":1,\"m\":"));
    if (op->kind == OP_PUT) {
        buffer_add_char(out, '"');
        buffer_add_int(out, op->number);
        buffer_add_char(out, '"');
    } else if (op->status == OP_EMPTY) {
        buffer_add(out, SLICE("\"\",\"empty\":true"));
    } else if (!json_add_if_utf8(out, op->messages->body)) {
        buffer_add_char(out, '"');
        base64_add(out, op->messages->body);
        buffer_add(out, SLICE("\",\"base64\":true"));
    }
    buffer_add_char(out, '}');
    http_close_body(out, context, mark);
}

static struct slice *find_param(struct nettyqueue_params *params, struct slice name)
{
    if (slice_equal(name, SLICE("msg"))) return &params->msg;
    if (slice_equal(name, SLICE("name"))) return &params->name;
    return slice_equal(name, SLICE("opt")) ? &params->opt : NULL;
}

/* A semicolon separates only before one of our parameters. Anywhere else it would cut a message short. */
static void split_at_semicolons(struct nettyqueue_params *params, struct slice query)
{
    for (slice_cut(&query, ';'); query.size; slice_cut(&query, ';')) {
        struct slice start = slice_prefix(query, sizeof "name=" - 1), rest = start;
        struct slice name = slice_cut(&rest, '=');
        if (name.size < start.size && find_param(params, name)) ((char *)query.data)[-1] = '&';
    }
}

static bool read_params(struct http_call *call, struct nettyqueue_params *params)
{
    struct slice query = call->request->query;
    split_at_semicolons(params, query);
    for (struct url_param param; url_next_param(&query, &param);) {
        struct slice *value = find_param(params, param.name);
        if (!value || value->data) continue;
        *value = param.value;
        if (!url_decode_form(value))
            return http_reject(call, 400, "invalid", "a %% in a parameter must be written %%25");
    }
    return true;
}

static void run(struct http_call *call, const struct nettyqueue_params *params, bool put)
{
    struct slice body = params->msg.data ? params->msg : call->request->body;
    call->reply = reply;
    if (slice_trim(params->name).size == 0)
        http_reject(call, 200, "invalid", "miss queue name!");
    else if (!put)
        http_add_op(call, OP_TAKE, params->name);
    else if (!params->msg.data && body.size == 0)
        http_reject(call, 200, "invalid", "miss parameter msg!");
    else
        http_add_put(call, params->name, body);
}

static bool matches_path(const struct http_request *request)
{
    return slice_starts_with(request->path, SLICE("/put/")) ||
           slice_starts_with(request->path, SLICE("/get/"));
}

static vector mark_name_ends(vector bytes)
{
    return (bytes == '?') | (bytes == '|') | (bytes == '!');
}

COLD static bool decode_name(struct http_call *call, struct slice *name)
{
    if (!url_decode_form(name))
        return http_reject(call, 400, "invalid", "a %% in a queue's name must be written %%25");
    name->size = vector_span(*name, mark_name_ends);
    return true;
}

static vector mark_special_in_name(vector bytes)
{
    return mark_name_ends(bytes) | (bytes == '%') | (bytes == '+');
}

static void handle_path(struct http_call *call)
{
    struct nettyqueue_params params = {0};
    if (!http_check_method(call) || !read_params(call, &params)) return;
    params.name = slice_skip(call->request->path, PREFIX_SIZE);
    if (vector_span(params.name, mark_special_in_name) == params.name.size || decode_name(call, &params.name))
        run(call, &params, call->request->path.data[1] == 'p');
}

static bool matches_query(const struct http_request *request)
{
    return url_has_param(request->query, SLICE("name")) || url_has_param(request->query, SLICE("opt"));
}

static void handle_query(struct http_call *call)
{
    struct nettyqueue_params params = {0};
    if (!http_check_method(call) || !read_params(call, &params)) return;
    run(call, &params, slice_trim(params.opt).size && !slice_equal_nocase(params.opt, SLICE("get")));
}

static bool matches_all(const struct http_request *request)
{
    (void)request;
    return true;
}

static void handle_fallback(struct http_call *call)
{
    http_reject(call, 404, "not_found", call->request->query.size ? "miss queue name!" : "miss parameters!");
}

const struct http_api nettyqueue_path_api = {matches_path, handle_path, write_error, .is_public = false};
const struct http_api nettyqueue_query_api = {matches_query, handle_query, write_error, .is_public = false};
const struct http_api nettyqueue_fallback_api = {matches_all, handle_fallback, write_error,
                                                 .is_public = true};
