/* messages.c: delivering, browsing and removing messages. */
#include "base/base64.h"
#include "protocol/http/native/native.h"
#include "protocol/http/url.h"
#include "queue/attributes.h"
#include "queue/failures.h"
#include "queue/receipt.h"

enum { BROWSE_DEFAULT = 100 };

static void add_receipt(struct buffer *out, struct receipt receipt)
{
    char text[RECEIPT_TEXT_MAX];
    buffer_add(out, receipt_format(receipt, text));
}

void native_add_bytes(struct buffer *out, const char *as_text, const char *as_base64, struct slice bytes)
{
    size_t before = out->size;
    json_add_key(out, as_text);
    if (json_add_if_utf8(out, bytes)) return;
    out->size = before;
    json_add_key(out, as_base64);
    buffer_add_char(out, '"');
    base64_add(out, bytes);
    buffer_add_char(out, '"');
}

COLD void native_add_attributes(struct buffer *out, struct slice packed)
{
    buffer_add(out, SLICE(",\"attributes\":{"));
    for (struct attribute attribute; attributes_next(&packed, &attribute);) {
        json_add_comma(out);
        json_add_string(out, attribute.name);
        buffer_add_char(out, ':');
        if (attribute.type.size == 0 && json_add_if_utf8(out, attribute.value)) continue;
        buffer_add_char(out, '{');
        if (attribute.type.size) json_add_string_member(out, "type", attribute.type);
        native_add_bytes(out, "value", "value_base64", attribute.value);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, '}');
}

static COLD void add_failures(struct buffer *out, struct slice packed)
{
    buffer_add(out, SLICE(",\"failures\":["));
    for (struct failure failure; failures_next(&packed, &failure);) {
        json_add_comma(out);
        buffer_add_char(out, '{');
        json_add_int_member(out, "at", failure.at);
        json_add_string_member(out, "reason", failure.reason);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
}

static void add_options(struct buffer *out, const struct message *message)
{
    if (message->expires_at) json_add_int_member(out, "expires_at", message->expires_at);
    if (message->priority) json_add_int_member(out, "priority", message->priority);
    if (message->group.size) json_add_string_member(out, "group", message->group);
    if (message->is_tenant) buffer_add(out, SLICE(",\"tenant\":true"));
}

HOT void native_add_message(struct buffer *out, const struct message *message, enum op_kind kind)
{
    buffer_add_char(out, '{');
    json_add_int_member(out, "id", message->receipt.id);
    if (message->receipt.first_id != message->receipt.id)
        json_add_int_member(out, "first_id", message->receipt.first_id);
    native_add_bytes(out, "body", "body_base64", message->body);
    if (kind == OP_LEASE) {
        buffer_add(out, SLICE(",\"receipt\":\""));
        add_receipt(out, message->receipt);
        buffer_add_char(out, '"');
    }
    if (kind == OP_BROWSE) json_add_string_member(out, "state", slice_of(native_state_name(message->state)));
    json_add_int_member(out, "deliveries", message->receipt.delivery);
    json_add_int_member(out, "put_at", message->put_at);
    if (message->ready_at) json_add_int_member(out, "ready_at", message->ready_at);
    if (message->first_delivered_at)
        json_add_int_member(out, "first_delivered_at", message->first_delivered_at);
    if (message->until) json_add_int_member(out, "until_at", message->until);
    if (message->expires_at | message->priority | (int64_t)message->group.size) add_options(out, message);
    if (message->dedupe_key.size) json_add_string_member(out, "dedupe_key", message->dedupe_key);
    if (message->source.size) json_add_string_member(out, "source", message->source);
    if (message->attributes.size) native_add_attributes(out, message->attributes);
    if (message->failures.size) add_failures(out, message->failures);
    buffer_add_char(out, '}');
}

static uint32_t found_by(const struct op *op)
{
    return op->status == OP_OK ? op->found : 0;
}

static void add_messages(struct buffer *out, const struct op *op)
{
    json_add_key(out, "messages");
    buffer_add_char(out, '[');
    for (size_t i = 0; i < found_by(op); i++) {
        json_add_comma(out);
        native_add_message(out, &op->messages[i], op->kind);
    }
    buffer_add_char(out, ']');
}

static void reply_messages(struct client *client, struct request *request, const struct op *op,
                           struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    json_add_string_member(out, "queue", op->queue);
    add_messages(out, op);
    native_close(out, request, mark);
}

static void add_option_headers(struct buffer *out, const struct message *message)
{
    if (message->priority) {
        buffer_add(out, SLICE("\r\nSaker-Priority: "));
        buffer_add_int(out, message->priority);
    }
    if (message->group.size) {
        buffer_add(out, SLICE("\r\nSaker-Group: "));
        url_add_encoded(out, message->group);
    }
}

HOT void native_reply_message(struct client *client, struct request *request, const struct op *op,
                              struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    if (http_write_failure(out, context, op)) return;
    if (!found_by(op)) {
        http_write_no_content(out, context);
        return;
    }
    const struct message *message = op->messages;
    http_begin(out, context, 200, SLICE("application/octet-stream"));
    buffer_add(out, SLICE("X-Content-Type-Options: nosniff\r\nSaker-Id: "));
    buffer_add_int(out, message->receipt.id);
    buffer_add(out, SLICE("\r\nSaker-Deliveries: "));
    buffer_add_int(out, message->receipt.delivery);
    if (op->kind == OP_LEASE) {
        buffer_add(out, SLICE("\r\nSaker-Receipt: "));
        add_receipt(out, message->receipt);
    }
    if (context->number) {
        buffer_add(out, SLICE("\r\nSaker-Queue: "));
        url_add_encoded(out, op->queue);
    }
    if (message->priority | (int64_t)message->group.size) add_option_headers(out, message);
    buffer_add(out, SLICE("\r\n"));
    http_end(out, context, message->body);
}

static struct slice copy_name(char **to, struct slice name)
{
    struct slice copy = {*to, name.size};
    *to = put_slice(*to, name);
    return copy;
}

/* Copies the names of all the queues that the operation uses into one allocation. It then points to nothing
 * else, so the connection can free the request's head for the length of a wait. */
static void detach_names(struct http_call *call, const struct native_args *args, struct op *op)
{
    const struct native_repeat *first = NULL;
    if (native_given(args, PARAM_OR)) {
        first = args->values[PARAM_OR].list.first;
        call->context.number = op->fetch.other_count = args->values[PARAM_OR].list.count;
    }
    size_t size = op->queue.size + op->fetch.target.size;
    for (const struct native_repeat *other = first; other; other = other->next)
        size += sizeof(struct slice) + other->value.size;
    struct slice *others = client_alloc_detached(call->client, size);
    if (!others) return;
    char *names = (char *)(others + op->fetch.other_count);
    op->queue = copy_name(&names, op->queue);
    op->fetch.target = copy_name(&names, op->fetch.target);
    if (first) op->fetch.others = others;
    for (const struct native_repeat *other = first; other; other = other->next)
        *others++ = copy_name(&names, other->value);
}

void native_fetch(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, args->kind, args->name);
    if (!op || !native_count(call, args, PARAM_COUNT, NATIVE_BATCH_MAX, &op->count)) return;
    if (op->count) call->reply = reply_messages;
    op->fetch.wait = native_number(args, PARAM_WAIT, OP_FROM_SETTINGS);
    op->fetch.lease_ms = native_number(args, PARAM_LEASE, OP_FROM_SETTINGS);
    op->fetch.target = native_text(args, PARAM_TO);
    if (args->kind == OP_MOVE && !native_given(args, PARAM_TO))
        native_invalid(call, "a move needs the parameter to");
    else if (op->fetch.wait > 0 || native_given(args, PARAM_OR))
        detach_names(call, args, op);
}

void native_browse(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, OP_BROWSE, args->name);
    if (!op) return;
    op->count = BROWSE_DEFAULT;
    op->browse.after = native_number(args, PARAM_AFTER, 0);
    op->browse.states = (unsigned)native_number(args, PARAM_STATE, 0);
    if (native_count(call, args, PARAM_LIMIT, NATIVE_BATCH_MAX, &op->count) && args->given & SEARCH_PARAMS)
        native_search(call, args, op);
}

void native_add_next(struct buffer *out, int64_t id)
{
    if (id)
        json_add_int_member(out, "next", id);
    else
        buffer_add(out, SLICE(",\"next\":null"));
}

void native_reply_browse(struct client *client, struct request *request, const struct op *op,
                         struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    add_messages(out, op);
    native_add_next(out, found_by(op) ? op->messages[op->found - 1].receipt.id : 0);
    native_close(out, request, mark);
}

void native_reply_found(struct client *client, struct request *request, const struct op *op,
                        struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    if (http_write_failure(out, context, op)) return;
    size_t mark = http_open_json(out, context, 200);
    native_add_message(out, op->messages, OP_BROWSE);
    buffer_add_char(out, '\n');
    http_close_body(out, context, mark);
}

void native_on_message(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, args->kind, args->name);
    if (op) native_read_id(call, args, "message", &op->id);
}
