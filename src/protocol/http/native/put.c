/* put.c: the three ways to put: one raw body, lines, and a JSON batch. */
#include "base/base64.h"
#include "base/timestamp.h"
#include "protocol/http/native/native.h"
#include "queue/attributes.h"
#include "queue/failures.h"

static bool pack_query_attributes(struct http_call *call, const struct native_repeat *first,
                                  struct buffer *packed)
{
    for (const struct native_repeat *repeat = first; repeat; repeat = repeat->next) {
        struct attribute attribute = {.value = repeat->value};
        attribute.name = slice_cut(&attribute.value, ':');
        if (attribute.name.size == 0 || attribute.name.size == repeat->value.size ||
            memchr(attribute.name.data, '\0', attribute.name.size))
            return native_invalid(call, "attribute must be NAME:VALUE, not '%.*s'",
                                  HTTP_QUOTE(repeat->value));
        for (const struct native_repeat *earlier = first; earlier != repeat; earlier = earlier->next)
            if (slice_starts_with(earlier->value, slice_prefix(repeat->value, attribute.name.size + 1)))
                return native_invalid(call, "the attribute '%.*s' is given twice",
                                      HTTP_QUOTE(attribute.name));
        attributes_add(packed, &attribute);
    }
    return true;
}

bool native_read_query_attributes(struct http_call *call, const struct native_args *args,
                                  struct slice *packed)
{
    if (!native_given(args, PARAM_ATTRIBUTE)) return true;
    struct buffer bytes = {0};
    bool valid = pack_query_attributes(call, args->values[PARAM_ATTRIBUTE].list.first, &bytes);
    *packed = client_keep(call->client, &bytes);
    return valid && !call->client->out_of_memory;
}

/* Leaves `result` NULL if the query has no options. */
static bool read_query_options(struct http_call *call, const struct native_args *args,
                               const struct draft_options **result)
{
    *result = NULL;
    if (!args->given) return true;
    struct draft_options *options = client_alloc(call->client, sizeof *options);
    if (!options) return false;
    *options = (struct draft_options){.delay = native_number(args, PARAM_DELAY, OP_FROM_SETTINGS),
                                      .ttl = native_number(args, PARAM_TTL, 0),
                                      .at = native_number(args, PARAM_AT, 0),
                                      .priority = native_number(args, PARAM_PRIORITY, 0),
                                      .group = native_text(args, PARAM_GROUP),
                                      .dedupe_key = native_text(args, PARAM_DEDUPE_KEY)};
    *result = options;
    return native_read_query_attributes(call, args, &options->attributes);
}

void native_put(struct http_call *call, const struct native_args *args)
{
    const struct draft_options *options;
    if (!read_query_options(call, args, &options)) return;
    struct op *op = http_add_put(call, args->name, call->request->body);
    if (op) op->put.drafts->options = options;
}

static void add_result(struct buffer *out, const struct draft *draft)
{
    buffer_add(out, SLICE("{\"id\":"));
    buffer_add_int(out, draft->id);
    buffer_add(out, draft->duplicate ? SLICE(",\"duplicate\":true}") : SLICE("}"));
}

HOT void native_reply_put(struct client *client, struct request *request, const struct op *op,
                          struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    if (http_write_failure(out, context, op)) return;
    size_t mark = http_open_json(out, context, op->put.drafts->duplicate ? 200 : 201);
    add_result(out, op->put.drafts);
    buffer_add_char(out, '\n');
    http_close_body(out, context, mark);
}

/* With no drafts there is no operation. */
static void add_put(struct http_call *call, const struct native_args *args, struct draft *drafts,
                    size_t count)
{
    call->context.number = (uint32_t)count;
    struct op *op = count ? http_add_op(call, OP_PUT, args->name) : NULL;
    if (!op) return;
    op->put.drafts = drafts;
    op->count = (uint32_t)count;
}

static bool next_line(struct slice *text, struct slice *line)
{
    while (text->size) {
        *line = slice_cut(text, '\n');
        if (line->size && line->data[line->size - 1] == '\r') line->size--;
        if (line->size) return true;
    }
    return false;
}

void native_put_lines(struct http_call *call, const struct native_args *args)
{
    const struct draft_options *options;
    if (!read_query_options(call, args, &options)) return;
    struct slice text = slice_skip_bom(call->request->body), line;
    size_t count = 0;
    for (struct slice rest = text; next_line(&rest, &line);)
        if (++count > OP_COUNT_MAX) {
            http_reject(call, 413, "too_large", "one request may put at most %d lines", OP_COUNT_MAX);
            return;
        }
    /* Drafts can be twenty times the size of their lines. */
    if (count > NATIVE_BATCH_MAX) {
        client_barrier(call->client);
        if (!client_may_allocate_much(call->client)) {
            http_reject(call, 503, "overloaded", "other large puts fill buffer_memory; try again shortly");
            return;
        }
    }
    struct draft *drafts = client_alloc(call->client, count * sizeof *drafts);
    if (!drafts) return;
    for (struct draft *draft = drafts; next_line(&text, &line);)
        *draft++ = (struct draft){.body = line, .options = options};
    add_put(call, args, drafts, count);
}

void native_reply_put_lines(struct client *client, struct request *request, const struct op *op,
                            struct buffer *out)
{
    (void)client;
    uint32_t count = http_context_of(request)->number;
    size_t mark = native_open(out, request, count ? op : NULL);
    if (!mark) return;
    json_add_int_member(out, "count", count);
    native_close(out, request, mark);
}

static bool read_text(struct http_call *call, const struct json_tree *object, const char *name,
                      struct slice *text)
{
    const struct json_tree *value = tree_get(object, name);
    if (!value) return true;
    if (!tree_is(value, TREE_STRING)) return native_invalid(call, "%s must be a string", name);
    *text = client_copy(call->client, tree_string(value));
    return text->data != NULL;
}

/* Reads bytes from exactly one of two members: one holds text, and the other base64. */
static bool read_bytes(struct http_call *call, const struct json_tree *object, const char *as_text,
                       const char *as_base64, struct slice *bytes)
{
    struct slice encoded = {0};
    if (!read_text(call, object, as_text, bytes) || !read_text(call, object, as_base64, &encoded))
        return false;
    if (!bytes->data == !encoded.data)
        return native_invalid(call, "give either %s or %s", as_text, as_base64);
    return !encoded.data || base64_decode(encoded, (char *)encoded.data, bytes) ||
           native_invalid(call, "%s must be padded base64 without line breaks", as_base64);
}

bool native_read_milliseconds(struct http_call *call, const struct json_tree *object, const char *name,
                              int64_t *ms)
{
    const struct json_tree *value = tree_get(object, name);
    if (!value) return true;
    return (tree_integer(value, ms) && *ms >= 0) ||
           native_invalid(call, "%s must be a whole number, 0 or more, such as 5000", name);
}

bool native_read_at(struct http_call *call, const struct json_tree *object, int64_t *at)
{
    const struct json_tree *value = tree_get(object, "at");
    if (!value) return true;
    int64_t ms;
    if (!timestamp_from_json(value, &ms)) return native_invalid(call, "at must be %s", TIMESTAMP_JSON_RULE);
    *at = draft_time(ms);
    return true;
}

bool native_read_priority(struct http_call *call, const struct json_tree *object, int64_t *priority)
{
    const struct json_tree *value = tree_get(object, "priority");
    if (!value) return true;
    return (tree_integer(value, priority) && priority_valid(*priority)) ||
           native_invalid(call, "priority must be %s", PRIORITY_RULE);
}

static bool read_tenant(struct http_call *call, const struct json_tree *object, struct draft_options *options)
{
    const struct json_tree *value = tree_get(object, "tenant");
    if (!value) return true;
    if (!tree_is(value, TREE_BOOLEAN)) return native_invalid(call, "tenant must be true or false");
    options->is_tenant = tree_is_true(value);
    return !options->is_tenant || options->group.size ||
           native_invalid(call, "tenant needs a group, which names the tenant");
}

static bool pack_attributes(struct http_call *call, const struct json_tree *object, struct buffer *packed)
{
    static const char *const members[] = {"type", "value", "value_base64", NULL};
    if (!tree_is(object, TREE_OBJECT) || tree_count(object, TREE_OBJECT) > NATIVE_REPEATS_MAX)
        return native_invalid(call, "attributes must be an object of at most %d members", NATIVE_REPEATS_MAX);
    TREE_FOREACH (value, object) {
        struct attribute attribute = {.name = value->name, .value = tree_string(value)};
        if (!tree_is(value, TREE_STRING) &&
            !(json_body_expect(call, value, "an attribute that is not a string", members) &&
              read_text(call, value, "type", &attribute.type) &&
              read_bytes(call, value, "value", "value_base64", &attribute.value)))
            return false;
        attributes_add(packed, &attribute);
    }
    return true;
}

static bool pack_failures(struct http_call *call, const struct json_tree *list, struct buffer *packed)
{
    static const char *const members[] = {"at", "reason", NULL};
    if (!tree_is(list, TREE_ARRAY) || tree_count(list, TREE_ARRAY) > FAILURES_KEPT)
        return native_invalid(call, "failures must be an array of at most %d objects", FAILURES_KEPT);
    TREE_FOREACH (object, list) {
        struct failure failure = {0};
        if (!json_body_expect(call, object, "a failure", members) ||
            !native_read_at(call, object, &failure.at) || !read_text(call, object, "reason", &failure.reason))
            return false;
        if (!failure.at || !failure.reason.data) return native_invalid(call, "a failure needs at and reason");
        /* Bytes that were not UTF-8 have grown on their way through JSON. */
        failure.reason = slice_prefix(failure.reason, FAILURE_REASON_MAX);
        failures_add(packed, failure);
    }
    return true;
}

/* Packs an optional member into memory that lasts as long as the request. */
static bool read_packed(struct http_call *call, const struct json_tree *member,
                        bool (*pack)(struct http_call *, const struct json_tree *, struct buffer *),
                        struct slice *result)
{
    if (!member) return true;
    struct buffer packed = {0};
    bool valid = pack(call, member, &packed);
    *result = client_keep(call->client, &packed);
    return valid && !call->client->out_of_memory;
}

bool native_read_draft(struct http_call *call, const struct json_tree *object, struct draft *draft)
{
    *draft = (struct draft){0};
    if (!read_bytes(call, object, "body", "body_base64", &draft->body)) return false;
    if (tree_count(object, TREE_OBJECT) == 1) return true;

    struct draft_options *options = client_alloc(call->client, sizeof *options);
    if (!options) return false;
    *options = (struct draft_options){.delay = OP_FROM_SETTINGS};
    draft->options = options;
    if (!native_read_milliseconds(call, object, "delay_ms", &options->delay) ||
        !native_read_milliseconds(call, object, "ttl_ms", &options->ttl) ||
        !native_read_at(call, object, &options->at) ||
        !native_read_priority(call, object, &options->priority) ||
        !read_text(call, object, "group", &options->group) || !read_tenant(call, object, options) ||
        !read_text(call, object, "dedupe_key", &options->dedupe_key) ||
        !read_text(call, object, "source", &options->source))
        return false;
    return read_packed(call, tree_get(object, "failures"), pack_failures, &options->failures) &&
           read_packed(call, tree_get(object, "attributes"), pack_attributes, &options->attributes);
}

static void allow_undeliverable(struct http_call *call, struct draft *drafts, size_t count)
{
    struct draft_options *options = client_alloc(call->client, count * sizeof *options);
    for (size_t i = 0; options && i < count; i++) {
        options[i] =
            drafts[i].options ? *drafts[i].options : (struct draft_options){.delay = OP_FROM_SETTINGS};
        options[i].may_be_undeliverable = true;
        drafts[i].options = &options[i];
    }
}

static void put_batch(struct http_call *call, const struct native_args *args, const struct json_tree *body)
{
    static const char *const members[] = {NATIVE_DRAFT_MEMBERS, "failures", NULL};
    const struct json_tree *messages = tree_get(body, "messages");
    size_t count = tree_count(messages, TREE_ARRAY);
    if (!tree_is(messages, TREE_ARRAY) || count > NATIVE_BATCH_MAX) {
        native_invalid(call, "messages must be an array of at most %d objects", NATIVE_BATCH_MAX);
        return;
    }
    struct draft *drafts = client_alloc(call->client, count * sizeof *drafts);
    if (!drafts) return;
    const struct json_tree *message = messages->first;
    for (size_t i = 0; i < count; i++, message = message->next) {
        if (json_body_expect(call, message, "a message", members) &&
            native_read_draft(call, message, &drafts[i]))
            continue;
        const struct http_error *error = call->context.data;
        if (error) native_invalid(call, "messages[%zu]: %.*s", i, SLICE_ARGS(error->message));
        return;
    }
    if (native_number(args, PARAM_ALLOW_UNDELIVERABLE, false)) allow_undeliverable(call, drafts, count);
    add_put(call, args, drafts, count);
}

void native_put_batch(struct http_call *call, const struct native_args *args)
{
    native_with_body(call, args, (const char *const[]){"messages", NULL}, put_batch);
}

void native_reply_put_batch(struct client *client, struct request *request, const struct op *op,
                            struct buffer *out)
{
    (void)client;
    uint32_t count = http_context_of(request)->number;
    size_t mark = native_open(out, request, count ? op : NULL);
    if (!mark) return;
    buffer_add(out, SLICE("\"results\":["));
    for (size_t i = 0; i < count; i++) {
        json_add_comma(out);
        add_result(out, &op->put.drafts[i]);
    }
    buffer_add_char(out, ']');
    native_close(out, request, mark);
}
