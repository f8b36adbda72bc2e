/* httpsqs.c: /?name=QUEUE&opt=OPERATION, as httpsqs 1.7 answers it.
 * Its clients read the body and never the status, so every error is one of its words. */
#include <ctype.h>

#include "base/json.h"
#include "protocol/http/apis.h"
#include "protocol/http/url.h"

enum {
    RING_SLOTS = 1000000000, /* Positions wrap here, whatever the queue's limit. */
    SMALLEST_MAXQUEUE = 10,
    CHARSET_MAX = 40,
    VIEW_ATTEMPTS = 16,
};

struct httpsqs_params {
    struct slice name, opt, auth, charset, data, pos, num; /* `data` is NULL for one that is absent. */
};

/* `context->text` is the charset. */
static void begin(struct buffer *out, const struct http_context *context, int status)
{
    struct http_context plain = *context;
    plain.version_1_0 = true; /* It announces keep-alive to every client. */
    plain.cacheable = false;
    http_begin(out, &plain, status, SLICE(""));
    buffer_add(
        out, SLICE("Cache-Control: no-cache\r\nX-Content-Type-Options: nosniff\r\nContent-Type: text/plain"));
    if (context->text.size && status != 405) {
        buffer_add(out, SLICE("; charset="));
        buffer_add(out, context->text);
    }
    buffer_add(out, SLICE("\r\n"));
}

static void write_body(struct buffer *out, const struct http_context *context, struct slice body)
{
    begin(out, context, 200);
    http_end(out, context, body);
}

static void write_error(struct buffer *out, const struct http_context *context,
                        const struct http_error *error)
{
    bool denied = error->status == 401 || error->status == 403;
    begin(out, context, denied || error->status == 400 ? 200 : error->status);
    buffer_add(out, SLICE("Saker-Error: "));
    for (size_t i = 0; i < error->message.size; i++)
        buffer_add_char(out, isprint((unsigned char)error->message.data[i]) ? error->message.data[i] : '?');
    buffer_add(out, SLICE("\r\n"));
    http_end(out, context, denied ? SLICE("HTTPSQS_AUTH_FAILED") : SLICE("HTTPSQS_ERROR"));
}

static int64_t slot_of(int64_t position)
{
    return position > 0 ? (position - 1) % RING_SLOTS + 1 : 0;
}

static void write_positioned(struct buffer *out, const struct http_context *context, const struct op *op,
                             struct slice body)
{
    begin(out, context, 200);
    buffer_add(out, SLICE("Pos: "));
    /* Clients take a position of 0 for none. */
    buffer_add_int(out, MAX(slot_of(op->position), 1));
    buffer_add(out, SLICE("\r\n"));
    http_end(out, context, body);
}

static void reply_put(struct client *client, struct request *request, const struct op *op, struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    if (op->status == OP_FULL)
        write_body(out, context, SLICE("HTTPSQS_PUT_END"));
    else if (!http_write_failure(out, context, op))
        write_positioned(out, context, op, SLICE("HTTPSQS_PUT_OK"));
}

static void reply_get(struct client *client, struct request *request, const struct op *op, struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    if (op->status == OP_EMPTY)
        write_body(out, context, SLICE("HTTPSQS_GET_END"));
    else if (!http_write_failure(out, context, op))
        write_positioned(out, context, op, op->messages->body);
}

/* Answers with the word in `context->data`, unless an operation failed. */
static void reply_word(struct client *client, struct request *request, const struct op *ops,
                       struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    for (size_t i = 0; i < request->op_count; i++)
        if (ops[i].status != OP_NO_QUEUE && http_write_failure(out, context, &ops[i])) return;
    write_body(out, context, slice_of(context->data));
}

struct ring {
    int64_t max, put, get, unread;
};

/* Fills in httpsqs's ring positions from an OP_STATS. If that failed, writes the error and returns false. */
static bool read_ring(struct buffer *out, const struct http_context *context, const struct op *op,
                      struct ring *ring)
{
    *ring = (struct ring){.max = RING_SLOTS};
    if (op->status != OP_OK) return op->status == OP_NO_QUEUE || !http_write_failure(out, context, op);
    const struct queue_stats *stats = op->queues;
    if (stats->max_items) ring->max = stats->max_items;
    ring->put = slot_of(stats->position);
    ring->get = slot_of(stats->position - stats->ready);
    ring->unread = stats->ready;
    return true;
}

static void add_status_text(struct buffer *out, struct slice queue, const struct ring *ring)
{
    buffer_printf(out,
                  "HTTP Simple Queue Service v1.7\n"
                  "------------------------------\n"
                  "Queue Name: %.*s\n"
                  "Maximum number of queues: %jd\n"
                  "Put position of queue (%s lap): %jd\n"
                  "Get position of queue (1st lap): %jd\n"
                  "Number of unread queue: %jd\n",
                  SLICE_ARGS(queue), (intmax_t)ring->max, ring->put < ring->get ? "2nd" : "1st",
                  (intmax_t)ring->put, (intmax_t)ring->get, (intmax_t)ring->unread);
}

static void add_status_json(struct buffer *out, struct slice queue, const struct ring *ring)
{
    buffer_add_char(out, '{');
    json_add_string_member(out, "name", queue);
    json_add_int_member(out, "maxqueue", ring->max);
    json_add_int_member(out, "putpos", ring->put);
    json_add_int_member(out, "putlap", ring->put < ring->get ? 2 : 1);
    json_add_int_member(out, "getpos", ring->get);
    json_add_int_member(out, "getlap", 1);
    json_add_int_member(out, "unread", ring->unread);
    buffer_add(out, SLICE("}\n"));
}

/* `context->number` is nonzero for JSON. */
static void reply_status(struct client *client, struct request *request, const struct op *op,
                         struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    struct ring ring;
    if (!read_ring(out, context, op, &ring)) return;
    begin(out, context, 200);
    size_t mark = http_open_body(out);
    (context->number ? add_status_json : add_status_text)(out, op->queue, &ring);
    http_close_body(out, context, mark);
}

/* A slot's index in the queue is known only from its statistics, and a get in between shifts it. So the
 * message is read together with the statistics, which show whether the index still held. */
static void reply_view(struct client *client, struct request *request, const struct op *ops,
                       struct buffer *out)
{
    const struct http_context *context = http_context_of(request);
    unsigned *attempts = context->data;
    struct ring ring;
    if (!read_ring(out, context, &ops[0], &ring)) return;
    int64_t index = (context->number - ring.get - 1 + RING_SLOTS) % RING_SLOTS;
    if (index >= ring.unread) {
        write_body(out, context, SLICE(""));
    } else if (index == ops[1].range.start) {
        if (!http_write_failure(out, context, &ops[1]))
            write_body(out, context, ops[1].found ? ops[1].messages->body : SLICE(""));
    } else if (++*attempts == VIEW_ATTEMPTS) {
        write_error(out, context,
                    &(struct http_error){503, "unavailable", SLICE("the queue is moving too fast")});
    } else {
        struct op *next = request_continue(client, request, 2);
        if (!next) return;
        next[0] = (struct op){.kind = OP_STATS, .flags = OP_CHAINED, .queue = ops->queue};
        next[1] = (struct op){.kind = OP_RANGE, .queue = ops->queue, .range = {index, index}};
    }
}

static void reply_maxqueue(struct client *client, struct request *request, const struct op *op,
                           struct buffer *out)
{
    struct http_context *context = http_context_of(request);
    struct ring ring;
    if (!read_ring(out, context, op, &ring)) return;
    if (context->number < ring.unread) {
        write_body(out, context, SLICE("HTTPSQS_MAXQUEUE_CANCEL"));
        return;
    }
    struct op configure = {.kind = OP_CONFIGURE, .count = 1, .queue = op->queue, .pairs = context->data};
    context->data = "HTTPSQS_MAXQUEUE_OK";
    request->reply = reply_word;
    struct op *next = request_continue(client, request, 1);
    if (next) *next = configure;
}

static void answer(struct http_call *call, const char *word)
{
    call->context.data = (void *)word;
    call->reply = reply_word;
}

/* Reads the leading digits, as atoi does, into `context.number`, and cuts the text down to them. */
static bool read_number(struct http_call *call, const char *name, struct slice *text, int64_t least)
{
    *text = slice_trim(*text);
    size_t digits = 0;
    while (digits < text->size && isdigit((unsigned char)text->data[digits])) digits++;
    text->size = digits;
    int64_t number;
    if (!slice_to_int(*text, &number) || number < least || number > RING_SLOTS)
        return http_reject(call, 400, "invalid", "%s must be from %d to %d", name, (int)least, RING_SLOTS);
    call->context.number = (uint32_t)number;
    return true;
}

static void run_put(struct http_call *call, struct httpsqs_params *params)
{
    struct slice body = call->request->body;
    url_decode_form(&body);
    if (body.size || params->data.data)
        http_add_put(call, params->name, body.size ? body : params->data);
    else
        answer(call, "HTTPSQS_PUT_ERROR");
}

static void run_get(struct http_call *call, struct httpsqs_params *params)
{
    http_add_op(call, OP_TAKE, params->name);
}

static void run_status(struct http_call *call, struct httpsqs_params *params)
{
    call->context.number = slice_equal(params->opt, SLICE("status_json"));
    http_add_op(call, OP_STATS, params->name);
}

static void run_view(struct http_call *call, struct httpsqs_params *params)
{
    if (!read_number(call, "pos", &params->pos, 1)) return;
    unsigned *attempts = client_alloc(call->client, sizeof *attempts);
    struct op *ops = attempts ? request_add_ops(call->client, 2) : NULL;
    if (!ops) return;
    ops[0] = (struct op){.kind = OP_STATS, .flags = OP_CHAINED, .queue = params->name};
    ops[1] = (struct op){.kind = OP_RANGE, .queue = params->name};
    *attempts = 0;
    call->context.data = attempts;
    client_barrier(call->client);
}

static void run_reset(struct http_call *call, struct httpsqs_params *params)
{
    static const struct setting_pair no_limit = {.name = SLICE_INIT("max_items")};
    struct op *ops = request_add_ops(call->client, 2);
    if (!ops) return;
    ops[0] = (struct op){.kind = OP_FLUSH, .flags = OP_CHAINED, .queue = params->name};
    ops[1] = (struct op){
        .kind = OP_CONFIGURE, .flags = OP_MUST_EXIST, .count = 1, .queue = params->name, .pairs = &no_limit};
    answer(call, "HTTPSQS_RESET_OK");
}

static void run_maxqueue(struct http_call *call, struct httpsqs_params *params)
{
    if (!read_number(call, "num", &params->num, SMALLEST_MAXQUEUE)) return;
    struct setting_pair *limit = client_alloc(call->client, sizeof *limit);
    if (!limit) return;
    *limit = (struct setting_pair){.name = SLICE("max_items"), .value = params->num};
    call->context.data = limit;
    http_add_op(call, OP_STATS, params->name);
    client_barrier(call->client);
}

static void run_synctime(struct http_call *call, struct httpsqs_params *params)
{
    if (read_number(call, "num", &params->num, 1)) answer(call, "HTTPSQS_SYNCTIME_CANCEL");
}

static const struct operation {
    const char *name;
    void (*run)(struct http_call *call, struct httpsqs_params *params);
    reply_fn *reply;
    bool read_only;
} operations[] = {
    {.name = "put", .run = run_put, .reply = reply_put},
    {.name = "get", .run = run_get, .reply = reply_get},
    {.name = "status", .run = run_status, .reply = reply_status, .read_only = true},
    {.name = "status_json", .run = run_status, .reply = reply_status, .read_only = true},
    {.name = "view", .run = run_view, .reply = reply_view, .read_only = true},
    {.name = "reset", .run = run_reset, .reply = reply_word},
    {.name = "maxqueue", .run = run_maxqueue, .reply = reply_maxqueue},
    {.name = "synctime", .run = run_synctime, .reply = reply_word},
};

static void read_params(struct slice query, struct httpsqs_params *params)
{
    const struct {
        struct slice name, *value;
    } known[] = {{SLICE("name"), &params->name}, {SLICE("opt"), &params->opt},
                 {SLICE("auth"), &params->auth}, {SLICE("charset"), &params->charset},
                 {SLICE("data"), &params->data}, {SLICE("pos"), &params->pos},
                 {SLICE("num"), &params->num}};
    for (struct url_param param; url_next_param(&query, &param);)
        for (size_t i = 0; i < COUNT_OF(known); i++) {
            if (known[i].value->data || !slice_equal_nocase(param.name, known[i].name)) continue;
            url_decode_form(&param.value);
            *known[i].value = param.value;
            break;
        }
}

/* The charset is echoed in a header, so only safe characters are accepted. */
static bool is_charset(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((unsigned char)text.data[i]) && !memchr("-_.:", text.data[i], 4)) return false;
    return text.size <= CHARSET_MAX;
}

static void handle(struct http_call *call)
{
    struct httpsqs_params params = {0};
    read_params(call->request->query, &params);
    if (params.auth.size && !client_is_logged_in(call->client)) client_login(call->client, params.auth);
    if (is_charset(params.charset)) call->context.text = params.charset;

    const struct operation *operation = operations, *end = operations + COUNT_OF(operations);
    while (operation < end && !slice_equal(params.opt, slice_of(operation->name))) operation++;
    if (operation == end || !params.name.data) {
        http_reject(call, 400, "invalid", "name and a known opt are needed");
    } else if (operation->read_only || http_check_method(call)) {
        call->reply = operation->reply;
        operation->run(call, &params);
    }
}

static bool matches(const struct http_request *request)
{
    return slice_equal(request->path, SLICE("/")) && nettyqueue_query_api.matches(request);
}

const struct http_api httpsqs_api = {matches, handle, write_error, .is_public = false};
