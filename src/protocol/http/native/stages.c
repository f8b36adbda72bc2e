/* stages.c: reads and changes the limits of the runtime's stages. */
#include "protocol/http/native/native.h"

enum { MOST_CONCURRENCY = 256 };

static void write_latency(struct buffer *out, const char *name, const saker_histogram *histogram)
{
    json_add_key(out, name);
    buffer_add_char(out, '{');
    json_add_int_member(out, "count", (int64_t)histogram->count);
    json_add_int_member(out, "sum_us", (int64_t)histogram->sum_ns / 1000);
    json_add_int_member(out, "p50_us", (int64_t)saker_histogram_quantile(histogram, 0.50) / 1000);
    json_add_int_member(out, "p90_us", (int64_t)saker_histogram_quantile(histogram, 0.90) / 1000);
    json_add_int_member(out, "p99_us", (int64_t)saker_histogram_quantile(histogram, 0.99) / 1000);
    buffer_add_char(out, '}');
}

/* All the others are the store's, which must never refuse a task. */
static bool may_refuse(const saker_stage_metrics *stage)
{
    return strcmp(stage->name, "admission") == 0;
}

/* The journal decides how many tasks these two run at once. */
static bool has_fixed_concurrency(const saker_stage_metrics *stage)
{
    return strcmp(stage->name, "commit") == 0 || strcmp(stage->name, "housekeeping") == 0;
}

static void write_adjustable(struct buffer *out, const saker_stage_metrics *stage)
{
    buffer_add(out, SLICE(",\"adjustable\":["));
    if (!has_fixed_concurrency(stage)) buffer_add(out, SLICE("\"concurrency\",\"max_concurrency\""));
    if (may_refuse(stage)) buffer_add(out, SLICE(",\"queue_limit\",\"target_p90_us\""));
    buffer_add_char(out, ']');
}

static void write_stage(struct buffer *out, const saker_stage_metrics *stage)
{
    buffer_add_char(out, '{');
    json_add_string_member(out, "name", slice_of(stage->name));
    buffer_add(out, SLICE(",\"limits\":{"));
    json_add_int_member(out, "concurrency", stage->limits.concurrency);
    json_add_int_member(out, "max_concurrency", stage->limits.max_concurrency);
    json_add_int_member(out, "queue_limit", (int64_t)stage->limits.queue_limit);
    json_add_int_member(out, "target_p90_us", (int64_t)stage->limits.target_p90_us);
    buffer_add_char(out, '}');
    write_adjustable(out, stage);
    json_add_int_member(out, "active", (int64_t)stage->active);
    json_add_int_member(out, "pending", (int64_t)stage->pending);
    json_add_int_member(out, "completed", (int64_t)stage->completed);
    json_add_int_member(out, "failed", (int64_t)stage->failed);
    json_add_int_member(out, "refused", (int64_t)stage->refused);
    write_latency(out, "waiting", &stage->waiting);
    write_latency(out, "running", &stage->running);
    buffer_add_char(out, '}');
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
    const struct service *service = client->service;
    size_t mark = http_open_json(out, http_context_of(request), 200);
    buffer_add(out, SLICE("{\"stages\":["));
    for (saker_stage *at = NULL; service->runtime && (at = saker_stage_next(service->runtime, at));) {
        saker_stage_metrics stage;
        saker_stage_read(at, &stage);
        json_add_comma(out);
        write_stage(out, &stage);
    }
    buffer_add(out, SLICE("]}"));
    http_close_body(out, http_context_of(request), mark);
}

static bool set_limit(saker_stage_limits *limits, const saker_stage_metrics *stage,
                      const struct json_tree *member, struct error *error)
{
    bool is_concurrency = tree_is_named(member, "concurrency");
    bool is_ceiling = tree_is_named(member, "max_concurrency");
    bool is_queue_limit = tree_is_named(member, "queue_limit");
    bool is_target = tree_is_named(member, "target_p90_us");
    if (!is_concurrency && !is_ceiling && !is_queue_limit && !is_target)
        return error_set(error,
                         "a stage's limits are concurrency, max_concurrency, queue_limit and target_p90_us");
    int64_t number;
    int least = is_concurrency, most = is_concurrency || is_ceiling ? MOST_CONCURRENCY : INT32_MAX;
    if (!tree_integer(member, &number) || number < least || number > most)
        return error_set(error, "%.*s must be a whole number from %d to %d", SLICE_ARGS(member->name), least,
                         most);
    if (is_concurrency) limits->concurrency = (unsigned)number;
    if (is_ceiling) limits->max_concurrency = (unsigned)number;
    if (is_queue_limit) limits->queue_limit = (size_t)number;
    if (is_target) limits->target_p90_us = (uint64_t)number;
    return may_refuse(stage) || !number || is_concurrency || is_ceiling ||
           error_set(error, "only the stage admission may refuse work, so %.*s must be 0 here",
                     SLICE_ARGS(member->name));
}

static saker_stage *find_stage(const struct service *service, struct slice name, saker_stage_metrics *stage)
{
    for (saker_stage *at = NULL; service->runtime && (at = saker_stage_next(service->runtime, at));) {
        saker_stage_read(at, stage);
        if (slice_equal(name, slice_of(stage->name))) return at;
    }
    return NULL;
}

static bool set_limits(saker_stage *stage, const saker_stage_metrics *now, struct slice json,
                       struct error *error)
{
    saker_stage_limits limits = now->limits;
    struct arena arena = {0};
    struct json_tree object;
    /* The text has been checked already. */
    struct tree_rules rules = {.nesting_max = TREE_NESTING_MAX, .values_max = JSON_VALUES_MAX};
    bool valid = tree_read(&arena, slice_skip_bom(json), rules, &object) == TREE_OK ||
                 error_set(error, "out of memory");
    for (const struct json_tree *member = object.first; valid && member; member = member->next)
        valid = set_limit(&limits, now, member, error);
    bool sets_concurrency = valid && tree_get(&object, "concurrency");
    arena_free(&arena);

    bool changes_concurrency = limits.concurrency != now->limits.concurrency ||
                               limits.max_concurrency != now->limits.max_concurrency;
    if (valid && changes_concurrency && has_fixed_concurrency(now))
        return error_set(error, "this stage decides for itself how many tasks to run at once");
    if (valid && sets_concurrency && limits.max_concurrency && limits.concurrency > limits.max_concurrency)
        return error_set(error, "concurrency must not be above max_concurrency, which is %u",
                         limits.max_concurrency);
    if (valid) saker_stage_set_limits(stage, &limits);
    return valid;
}

/* The change is made by the reply function, which runs only if the token has passed the access check. */
void native_change_stage(struct http_call *call, const struct native_args *args)
{
    call->need = NEED_ADMIN;
    struct arena arena = {0};
    struct json_tree limits;
    bool is_object = json_body_parse(call, &arena, &limits);
    arena_free(&arena);
    if (!is_object) return;
    struct slice *body = client_alloc(call->client, sizeof *body);
    if (!body) return;
    *body = call->request->body;
    call->context.data = body;
    call->context.text = args->id;
}

static void audit_change(const struct client *client, const struct request *request, saker_stage *stage)
{
    saker_stage_metrics now;
    saker_stage_read(stage, &now);
    struct buffer details = {0};
    buffer_printf(&details, "stage=%s concurrency=%u max_concurrency=%u queue_limit=%zu target_p90_us=%ju",
                  now.name, now.limits.concurrency, now.limits.max_concurrency, now.limits.queue_limit,
                  (uintmax_t)now.limits.target_p90_us);
    client_audit(client, request, "stage", buffer_slice(&details));
    buffer_free(&details);
}

void native_reply_stage_change(struct client *client, struct request *request, const struct op *ops,
                               struct buffer *out)
{
    const struct http_context *context = http_context_of(request);
    saker_stage_metrics now;
    saker_stage *stage = find_stage(client->service, context->text, &now);
    struct error error;
    if (!stage) {
        context->write_error(out, context,
                             &(struct http_error){404, "not_found", SLICE("there is no such stage")});
    } else if (!set_limits(stage, &now, *(struct slice *)context->data, &error)) {
        context->write_error(out, context, &(struct http_error){400, "invalid", slice_of(error.text)});
    } else {
        audit_change(client, request, stage);
        native_reply_stages(client, request, ops, out);
    }
}
