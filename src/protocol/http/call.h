/* call.h: what the APIs that share the HTTP port have in common.
 *
 * A handler turns a whole request into operations and names a reply function. That function writes a response
 * from their results and from the http_context, which is all that is left of the request by then. */
#ifndef PROTOCOL_HTTP_CALL_H
#define PROTOCOL_HTTP_CALL_H

#include <stdarg.h>

#include "connection/protocol.h"
#include "protocol/http/reader.h"
#include "protocol/long_reply.h"

#define HTTP_JSON "application/json"
#define HTTP_TEXT "text/plain; charset=utf-8"

struct http_context;

struct http_error {
    int status;
    const char *code; /* One of the native API's, or the API's own. */
    struct slice message;
};

/* Writes an error as one API's clients expect it. */
typedef void http_error_fn(struct buffer *out, const struct http_context *context,
                           const struct http_error *error);

struct http_context {
    http_error_fn *write_error;
    bool close, version_1_0, head_only, cacheable;
    /* For the handler to pass to its reply function. */
    uint32_t number;
    struct slice text;
    void *data;
};

struct http_call {
    struct client *client;
    struct http_request *request;
    reply_fn *reply;
    enum request_need need;
    struct http_context context;
};

static inline struct http_context *http_context_of(struct request *request)
{
    return REQUEST_CONTEXT(request, struct http_context);
}

/* Adds an operation to the call. NULL when out of memory. */
static inline struct op *http_add_op(struct http_call *call, enum op_kind kind, struct slice queue)
{
    struct op *op = request_add_ops(call->client, 1);
    if (!op) return NULL;
    op->kind = (uint8_t)kind;
    op->queue = queue;
    return op;
}

/* Adds a put of one message. NULL when out of memory. */
struct op *http_add_put(struct http_call *call, struct slice queue, struct slice body);

/* Drops the call's operations and answers it with an error, which `context.data` then points to. Returns
 * false. */
PRINTF_LIKE(4, 5)
bool http_reject(struct http_call *call, int status, const char *code, const char *format, ...);
/* An error's message, in the request's memory. */
PRINTF_LIKE(2, 0) struct slice http_format(struct client *client, const char *format, va_list args);
/* For APIs that change queues whatever the method. Rejects HEAD, OPTIONS and TRACE, which must have no
 * effect, and then returns false. */
bool http_check_method(struct http_call *call);

/* The two arguments with which "%.*s" quotes a client's text in an error. */
#define HTTP_QUOTE(text) SLICE_ARGS(slice_prefix(text, 80))

/* The failure of an operation, with the HTTP status that fits it. */
struct http_error http_error_of(const struct op *op);
/* Writes that failure as the response. False, having written nothing, for OP_OK and OP_EMPTY. */
bool http_write_failure(struct buffer *out, const struct http_context *context, const struct op *op);

/* Writing a response: begin it, add any headers, and end it in one of the three ways below. */
void http_begin(struct buffer *out, const struct http_context *context, int status,
                struct slice content_type);
/* With a body that is at hand. */
void http_end(struct buffer *out, const struct http_context *context, struct slice body);
/* With one that has been gathered, as for long_reply_send. */
void http_end_long(struct client *client, struct request *request, struct long_reply body,
                   struct buffer *out);
/* With a body that is appended between these two calls. The first returns a mark for the second. */
size_t http_open_body(struct buffer *out);
void http_close_body(struct buffer *out, const struct http_context *context, size_t mark);

/* http_begin and http_open_body, for JSON. */
size_t http_open_json(struct buffer *out, const struct http_context *context, int status);
/* A whole 204 response. */
void http_write_no_content(struct buffer *out, const struct http_context *context);

#endif
