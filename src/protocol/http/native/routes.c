/* routes.c: the native API's paths, and the shape of its replies. */
#include "protocol/http/apis.h"
#include "protocol/http/native/native.h"
#include "protocol/http/url.h"

#define P(name) PARAM_BIT(PARAM_##name)
#define DRAFT (P(DELAY) | P(TTL) | P(GROUP) | P(ATTRIBUTE) | P(AT) | P(PRIORITY))
#define FETCH (P(WAIT) | P(COUNT))
#define PATH SLICE_INIT
#define BODY PARAM_BIT(PARAM_KINDS) /* The route reads one. */

struct route {
    llhttp_method_t method;
    struct slice path;      /* A closing * is one segment. */
    native_handler *handle; /* Or NULL. */
    reply_fn *reply;
    uint64_t params;
    enum op_kind kind;
};

/* Paths under /v1/queues/NAME, the busiest first. */
static const struct route queue_routes[] = {
    {HTTP_POST, PATH("/messages"), native_put, native_reply_put, BODY | DRAFT | P(DEDUPE_KEY), OP_PUT},
    {HTTP_POST, PATH("/lease"), native_fetch, native_reply_message, FETCH | P(OR) | P(LEASE), OP_LEASE},
    {HTTP_POST, PATH("/confirm"), native_settle, native_reply_done, BODY | P(RECEIPT), OP_CONFIRM},
    {HTTP_POST, PATH("/take"), native_fetch, native_reply_message, FETCH | P(OR), OP_TAKE},
    {HTTP_POST, PATH("/extend"), native_settle, native_reply_done, BODY | P(RECEIPT) | P(LEASE), OP_EXTEND},
    {HTTP_POST, PATH("/release"), native_settle, native_reply_done,
     BODY | P(RECEIPT) | P(DELAY) | P(SPEND_TRY), OP_RELEASE},
    {HTTP_POST, PATH("/fail"), native_fail, native_reply_done,
     BODY | P(RECEIPT) | P(DELAY) | P(RETRY) | P(TO), OP_RELEASE},
    {HTTP_POST, PATH("/lines"), native_put_lines, native_reply_put_lines, BODY | DRAFT, OP_PUT},
    {HTTP_POST, PATH("/batch"), native_put_batch, native_reply_put_batch, BODY | P(ALLOW_UNDELIVERABLE),
     OP_PUT},
    {HTTP_POST, PATH("/move"), native_fetch, native_reply_message, FETCH | P(TO), OP_MOVE},
    {HTTP_GET, PATH("/peek"), native_fetch, native_reply_message, FETCH, OP_PEEK},
    {HTTP_GET, PATH("/messages"), native_browse, native_reply_browse,
     P(STATE) | P(AFTER) | P(LIMIT) | SEARCH_PARAMS, OP_BROWSE},
    {HTTP_GET, PATH("/messages/*"), native_on_message, native_reply_found, 0, OP_GET_MESSAGE},
    {HTTP_DELETE, PATH("/messages/*"), native_on_message, native_reply_done, 0, OP_REMOVE},
    {HTTP_PATCH, PATH("/messages/*"), native_reschedule, native_reply_id, BODY, OP_RESCHEDULE},
    {HTTP_GET, PATH("/groups"), native_list_groups, native_reply_groups,
     P(LIMIT) | P(GROUP_CURSOR) | P(OWN_RULES), OP_LIST_GROUPS},
    {HTTP_PATCH, PATH("/groups/*"), native_set_group, native_reply_group, BODY, OP_SET_GROUP},
    {HTTP_POST, PATH("/redrive"), native_redrive, native_reply_redrive,
     P(TO) | P(CREATE) | P(COUNT) | P(ID) | P(SOURCE) | P(RATE) | P(BACKGROUND), OP_REDRIVE},
    {HTTP_GET, PATH("/redrives"), native_on_queue, native_reply_redrive_tasks, 0, OP_LIST_REDRIVES},
    {HTTP_DELETE, PATH("/redrives/*"), native_cancel_redrive, native_reply_redrive_task, 0,
     OP_CANCEL_REDRIVE},
    {HTTP_POST, PATH("/flush"), native_flush, native_reply_count, P(LEASED) | P(GROUP) | P(SOURCE), OP_FLUSH},
    {HTTP_GET, PATH("/count"), native_count_matching, native_reply_count, P(OLDER_THAN) | P(MIN_DELIVERIES),
     OP_COUNT},
    {HTTP_POST, PATH("/expire"), native_on_queue, native_reply_count, 0, OP_EXPIRE},
    {HTTP_POST, PATH("/pause"), native_pause, native_reply_settings, 0, OP_CONFIGURE},
    {HTTP_POST, PATH("/resume"), native_resume, native_reply_settings, 0, OP_CONFIGURE},
    {HTTP_GET, PATH("/settings"), native_on_queue, native_reply_settings, 0, OP_CONFIGURE},
    {HTTP_PATCH, PATH("/settings"), native_configure, native_reply_settings, BODY | P(DRY_RUN), OP_CONFIGURE},
    {HTTP_GET, PATH("/schedules"), native_list_schedules, native_reply_schedules, P(AFTER_NAME) | P(LIMIT),
     OP_LIST_SCHEDULES},
    {HTTP_GET, PATH("/schedules/*"), native_on_schedule, native_reply_schedule, 0, OP_GET_SCHEDULE},
    {HTTP_PUT, PATH("/schedules/*"), native_set_schedule, native_reply_schedule, BODY, OP_SET_SCHEDULE},
    {HTTP_DELETE, PATH("/schedules/*"), native_on_schedule, native_reply_done, 0, OP_DELETE_SCHEDULE},
    {HTTP_GET, PATH(""), native_on_queue, native_reply_queue, 0, OP_STATS},
    {HTTP_PUT, PATH(""), native_create, native_reply_settings, BODY, OP_CONFIGURE},
    {HTTP_DELETE, PATH(""), native_on_queue, native_reply_count, 0, OP_DELETE},
    {0},
};

static const struct route server_routes[] = {
    {HTTP_GET, PATH("/v1/queues"), native_list, native_reply_list,
     .params = P(PREFIX) | P(LIMIT) | P(CURSOR) | P(DEAD_LETTER_QUEUE)},
    {HTTP_GET, PATH("/v1/settings"), .reply = native_reply_setting_table},
    {HTTP_GET, PATH("/v1/server"), native_on_queue, native_reply_server, .kind = OP_MODE},
    {HTTP_PATCH, PATH("/v1/server"), native_set_mode, native_reply_server, .params = BODY},
    {HTTP_GET, PATH("/v1/stages"), native_stages, .reply = native_reply_stages},
    {HTTP_PATCH, PATH("/v1/stages/*"), native_change_stage, native_reply_stage_change, .params = BODY},
    {HTTP_GET, PATH("/v1/openapi.yaml"), native_openapi, .reply = native_reply_openapi},
    {HTTP_GET, PATH("/metrics"), native_metrics, .reply = native_reply_metrics},
    {0},
};

static bool path_matches(struct slice pattern, struct slice path, struct slice *segment)
{
    if (!pattern.size || pattern.data[pattern.size - 1] != '*') return slice_equal(pattern, path);
    if (!slice_starts_with(path, slice_prefix(pattern, pattern.size - 1))) return false;
    *segment = slice_skip(path, pattern.size - 1);
    return segment->size && !memchr(segment->data, '/', segment->size);
}

COLD static void reject_unrouted(struct http_call *call, const struct route *routes, struct slice path)
{
    struct buffer allowed = {0};
    struct slice segment;
    for (const struct route *route = routes; route->path.data; route++) {
        if (!path_matches(route->path, path, &segment)) continue;
        if (allowed.size) buffer_add(&allowed, SLICE(", "));
        buffer_add(&allowed, slice_of(llhttp_method_name(route->method)));
    }
    call->context.text = client_keep(call->client, &allowed);
    if (call->context.text.size)
        http_reject(call, 405, "method_not_allowed", "this path takes %.*s", SLICE_ARGS(call->context.text));
    else
        http_reject(call, 404, "not_found",
                    "no such path: /v1/openapi.yaml lists them, and a / in a queue's name is written %%2F");
}

bool native_has_body(const struct http_call *call)
{
    struct slice body = call->request->body;
    return body.size && !slice_equal(slice_trim(body), SLICE("{}"));
}

static void handle(struct http_call *call)
{
    const struct slice queue_prefix = SLICE("/v1/queues/");
    struct native_args args;
    args.name = args.id = (struct slice){0};
    struct slice path = call->request->path;
    const struct route *routes = server_routes;
    if (slice_starts_with(path, queue_prefix)) {
        struct slice rest = slice_skip(path, queue_prefix.size);
        args.name = slice_cut(&rest, '/');
        path = slice_skip(path, queue_prefix.size + args.name.size);
        routes = queue_routes;
    }

    llhttp_method_t method = call->request->method == HTTP_HEAD ? HTTP_GET : call->request->method;
    const struct route *route = routes;
    while (route->path.data && !(route->method == method && path_matches(route->path, path, &args.id)))
        route++;
    if (!route->path.data) {
        reject_unrouted(call, routes, path);
    } else if (route->handle != native_openapi && !client_is_logged_in(call->client)) {
        /* The connection would refuse it too, but only after its body had been parsed. */
        http_reject(call, 401, "unauthorized", "a token is needed");
    } else if (!url_decode(&args.name) || !url_decode(&args.id)) {
        native_invalid(call, "a %% in the path must be written %%25");
    } else if (!(route->params & BODY) && native_has_body(call)) {
        native_invalid(call, "this request takes no body: give any parameters in the URL's query");
    } else if (native_read_params(call, route->params & ~BODY, &args)) {
        args.kind = route->kind;
        call->reply = route->reply;
        if (route->handle) route->handle(call, &args);
    }
}

static bool matches(const struct http_request *request)
{
    return slice_starts_with(request->path, SLICE("/v1/")) || slice_equal(request->path, SLICE("/v1")) ||
           slice_equal(request->path, SLICE("/metrics"));
}

void native_with_body(struct http_call *call, const struct native_args *args, const char *const *names,
                      void (*use)(struct http_call *call, const struct native_args *args,
                                  const struct json_tree *body))
{
    struct arena arena = {0};
    struct json_tree body;
    if (json_body_parse(call, &arena, &body) && json_body_expect(call, &body, "the body", names))
        use(call, args, &body);
    arena_free(&arena);
}

size_t native_open(struct buffer *out, struct request *request, const struct op *op)
{
    if (op && http_write_failure(out, http_context_of(request), op)) return 0;
    size_t mark = http_open_json(out, http_context_of(request), 200);
    buffer_add_char(out, '{');
    return mark;
}

void native_close(struct buffer *out, struct request *request, size_t mark)
{
    buffer_add(out, SLICE("}\n"));
    http_close_body(out, http_context_of(request), mark);
}

void native_add_error(struct buffer *out, const struct http_error *error)
{
    json_add_key(out, "error");
    buffer_add_char(out, '{');
    json_add_string_member(out, "code", slice_of(error->code));
    json_add_string_member(out, "message", error->message);
    buffer_add_char(out, '}');
}

void native_write_error(struct buffer *out, const struct http_context *context,
                        const struct http_error *error)
{
    size_t mark = http_open_json(out, context, error->status);
    buffer_add_char(out, '{');
    native_add_error(out, error);
    buffer_add(out, SLICE("}\n"));
    http_close_body(out, context, mark);
}

const struct http_api native_api = {matches, handle, native_write_error, .is_public = false};
