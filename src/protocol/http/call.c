#include "protocol/http/call.h"

#include <stdio.h>

#define LENGTH_NAME "Content-Length: "
#define HEAD_END "\r\n\r\n"
/* Content-Length is known only once the body has been written. Two digits are left for it, and the body is
 * moved if it needs more or fewer. */
#define LENGTH_GUESS "00" HEAD_END

struct op *http_add_put(struct http_call *call, struct slice queue, struct slice body)
{
    struct draft *draft = client_alloc(call->client, sizeof *draft);
    struct op *op = draft ? http_add_op(call, OP_PUT, queue) : NULL;
    if (!op) return NULL;
    *draft = (struct draft){.body = body};
    op->put.drafts = draft;
    op->count = 1;
    return op;
}

static void reply_rejection(struct client *client, struct request *request, const struct op *ops,
                            struct buffer *out)
{
    (void)client, (void)ops;
    const struct http_context *context = http_context_of(request);
    context->write_error(out, context, context->data);
}

struct slice http_format(struct client *client, const char *format, va_list args)
{
    char text[512];
    vsnprintf(text, sizeof text, format, args);
    return client_copy(client, slice_of(text));
}

COLD bool http_reject(struct http_call *call, int status, const char *code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct slice message = http_format(call->client, format, args);
    va_end(args);

    request_drop_ops(call->client);
    struct http_error *error = client_alloc(call->client, sizeof *error);
    if (!error) return false;
    *error = (struct http_error){status, code, message};
    call->context.data = error;
    call->reply = reply_rejection;
    return false;
}

bool http_check_method(struct http_call *call)
{
    llhttp_method_t method = call->request->method;
    if (method != HTTP_HEAD && method != HTTP_OPTIONS && method != HTTP_TRACE) return true;
    call->context.text = SLICE("GET, POST");
    return http_reject(call, 405, "method_not_allowed", "%s must not change a queue: use GET or POST",
                       llhttp_method_name(method));
}

COLD struct http_error http_error_of(const struct op *op)
{
    int status;
    switch ((enum op_status)op->status) {
    case OP_FORBIDDEN: status = 403; break;
    case OP_NO_QUEUE:
    case OP_NO_SCHEDULE:
    case OP_NO_REDRIVE:
    case OP_NO_MESSAGE: status = 404; break;
    case OP_NO_LEASE:
    case OP_SUPERSEDED:
    case OP_CONFLICT: status = 409; break;
    case OP_TOO_LARGE: status = 413; break;
    case OP_FULL:
    case OP_LIMIT: status = 429; break;
    case OP_UNSUPPORTED: status = 501; break;
    case OP_BARRED:
    case OP_UNAVAILABLE: status = 503; break;
    case OP_DISK_FULL: status = 507; break;
    default: status = 400;
    }
    return (struct http_error){status, op_status_name(op->status), slice_of(op_cause(op))};
}

bool http_write_failure(struct buffer *out, const struct http_context *context, const struct op *op)
{
    if (op->status == OP_OK || op->status == OP_EMPTY) return false;
    struct http_error error = http_error_of(op);
    context->write_error(out, context, &error);
    return true;
}

/* The status line, with the headers that the status calls for. */
static struct slice status_head(int status)
{
    switch (status) {
#define HEAD(number, rest)                                                                                   \
    case number: return SLICE("HTTP/1.1 " #number " " rest "\r\n")
        HEAD(200, "OK");
        HEAD(201, "Created");
        HEAD(202, "Accepted");
        HEAD(204, "No Content");
        HEAD(400, "Bad Request");
        HEAD(401, "Unauthorized\r\nWWW-Authenticate: Bearer realm=\"saker\"");
        HEAD(403, "Forbidden");
        HEAD(404, "Not Found");
        HEAD(405, "Method Not Allowed");
        HEAD(408, "Request Timeout");
        HEAD(409, "Conflict");
        HEAD(413, "Content Too Large");
        HEAD(414, "URI Too Long");
        HEAD(415, "Unsupported Media Type");
        HEAD(429, "Too Many Requests\r\nRetry-After: 1");
        HEAD(431, "Request Header Fields Too Large");
        HEAD(501, "Not Implemented");
        HEAD(503, "Service Unavailable\r\nRetry-After: 1");
        HEAD(505, "HTTP Version Not Supported");
        HEAD(507, "Insufficient Storage\r\nRetry-After: 5");
#undef HEAD
    default: return SLICE("HTTP/1.1 500 Internal Server Error\r\n");
    }
}

static char *put_header(char *at, struct slice start, struct slice value)
{
    return put_slice(put_slice(put_slice(at, start), value), SLICE("\r\n"));
}

void http_begin(struct buffer *out, const struct http_context *context, int status, struct slice content_type)
{
    enum { FIXED_TEXT_MAX = 200 };
    struct slice allowed = status == 405 ? context->text : SLICE("");
    char *at = buffer_reserve(out, FIXED_TEXT_MAX + allowed.size + content_type.size);
    if (!at) return;
    at = put_slice(at, status_head(status));
    if (context->close)
        at = put_slice(at, SLICE("Connection: close\r\n"));
    else if (context->version_1_0)
        at = put_slice(at, SLICE("Connection: keep-alive\r\n"));
    if (context->cacheable) at = put_slice(at, SLICE("Cache-Control: no-store\r\n"));
    if (allowed.size) at = put_header(at, SLICE("Allow: "), allowed);
    if (content_type.size) at = put_header(at, SLICE("Content-Type: "), content_type);
    buffer_commit(out, at);
}

void http_end(struct buffer *out, const struct http_context *context, struct slice body)
{
    size_t kept = context->head_only ? 0 : body.size;
    char *at = buffer_reserve(out, strlen(LENGTH_NAME HEAD_END) + DECIMAL_ROOM + kept);
    if (!at) return;
    at = put_slice(put_decimal(put_slice(at, SLICE(LENGTH_NAME)), body.size), SLICE(HEAD_END));
    buffer_commit(out, put_slice(at, slice_prefix(body, kept)));
}

void http_end_long(struct client *client, struct request *request, struct long_reply body, struct buffer *out)
{
    buffer_printf(out, LENGTH_NAME "%zu" HEAD_END, body.size);
    if (!http_context_of(request)->head_only) long_reply_send(client, request, body, out);
}

size_t http_open_body(struct buffer *out)
{
    buffer_add(out, SLICE(LENGTH_NAME LENGTH_GUESS));
    return out->size;
}

void http_close_body(struct buffer *out, const struct http_context *context, size_t mark)
{
    if (!buffer_reserve(out, DECIMAL_ROOM) || out->failed) return;
    size_t size = out->size - mark, kept = context->head_only ? 0 : size;
    char *length = out->data + mark - strlen(LENGTH_GUESS);
    if (size >= 10 && size <= 99) {
        length[0] = (char)('0' + size / 10);
        length[1] = (char)('0' + size % 10);
        out->size = mark + kept;
        return;
    }
    char digits[DECIMAL_ROOM];
    struct slice text = {digits, (size_t)(put_decimal(digits, size) - digits)};
    memmove(length + text.size + strlen(HEAD_END), out->data + mark, kept);
    buffer_commit(out, put_slice(put_slice(length, text), SLICE(HEAD_END)) + kept);
}

size_t http_open_json(struct buffer *out, const struct http_context *context, int status)
{
    http_begin(out, context, status, SLICE(HTTP_JSON));
    return http_open_body(out);
}

void http_write_no_content(struct buffer *out, const struct http_context *context)
{
    http_begin(out, context, 204, SLICE(""));
    buffer_add(out, SLICE("\r\n"));
}
