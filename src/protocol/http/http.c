/* http.c: reads each request and hands it to the first API that matches it. */
#include "protocol/http/http.h"

#include "protocol/http/apis.h"
#include "protocol/http/guard.h"

/* A request's body may be this large, or twice the largest message if that is more: room for a batch, and
 * for escapes and base64. */
enum { BODY_ALLOWANCE = 16 << 20 };

static const struct http_api *const apis[] = {
    &native_api,          &health_api,
    &nettyqueue_path_api, &sqs_json_api,
    &sqs_query_json_api,  &sqs_query_api,
    &httpsqs_api,         &nettyqueue_query_api,
    &dashboard_api,       &nettyqueue_fallback_api, /* Matches everything. */
};

static void reply_continue(struct client *client, struct request *request, const struct op *ops,
                           struct buffer *out)
{
    (void)client, (void)request, (void)ops;
    buffer_add(out, SLICE("HTTP/1.1 100 Continue\r\n\r\n"));
}

static void route(struct http_call *call)
{
    const struct http_request *request = call->request;
    const struct http_api *const *api = apis;
    while (!(*api)->matches(request)) api++;
    call->context = (struct http_context){
        .write_error = (*api)->write_error,
        .close = !request->keep_alive,
        .version_1_0 = request->version_1_0,
        .head_only = request->method == HTTP_HEAD,
        .cacheable = request->method == HTTP_GET || request->method == HTTP_HEAD,
    };
    if ((*api)->is_public) {
        (*api)->handle(call);
    } else if (guard_check_origin(call)) {
        struct slice trace = request->fields[FIELD_TRACEPARENT];
        if (trace.size) client_trace(call->client, trace);
        call->need = NEED_TOKEN;
        guard_login(call);
        (*api)->handle(call);
    }
}

HOT static size_t parse(struct client *client, char *input, size_t size)
{
    /* Some clients follow a body with a line end. */
    if (*input == '\r' || *input == '\n') return 1;

    struct http_request request;
    size_t body_max = MAX(BODY_ALLOWANCE, 2 * client_largest_body(client));
    struct http_progress progress = http_read(client->state, input, size, body_max, &request);
    if (progress.outcome == READ_MORE) {
        client_need_bytes(client, progress.size);
        return 0;
    }
    if (!request_add(client, reply_continue, 0)) return 0;

    struct http_call call = {
        .client = client, .request = &request, .reply = reply_continue, .need = NEED_NOTHING};
    if (progress.outcome == READ_DONE) {
        route(&call);
    } else if (progress.outcome == READ_FAILED) {
        call.context = (struct http_context){.write_error = native_write_error, .close = true};
        bool too_large = progress.status == 413 || progress.status == 414 || progress.status == 431;
        http_reject(&call, progress.status, too_large ? "too_large" : "bad_request", "%s", progress.cause);
        progress.size = size;
    } else {
        progress.size = 0;
    }
    struct request *added = client_newest(client);
    added->reply = call.reply;
    added->need = (uint8_t)call.need;
    *http_context_of(added) = call.context;
    if (call.context.close) client_close(client);
    return progress.size;
}

static void refuse(struct client *client, struct request *request, enum refusal why, const char *cause,
                   struct buffer *out)
{
    static const struct http_error errors[] = {
        [REFUSAL_NO_TOKEN] = {.status = 401, .code = "unauthorized"},
        [REFUSAL_FORBIDDEN] = {.status = 403, .code = "forbidden"},
        [REFUSAL_OVERLOADED] = {.status = 503, .code = "overloaded"},
        [REFUSAL_TOO_LARGE] = {.status = 413, .code = "too_large"},
        [REFUSAL_TOO_SLOW] = {.status = 408, .code = "too_slow"},
    };
    (void)client;
    struct http_error error = errors[why];
    error.message = slice_of(cause);
    const struct http_context last = {.write_error = native_write_error, .close = true};
    const struct http_context *context = request ? http_context_of(request) : &last;
    context->write_error(out, context, &error);
}

const struct protocol http_protocol = {
    .name = "http",
    .state_size = sizeof(struct http_reader),
    .parse = parse,
    .refuse = refuse,
    .is_http = true,
};
