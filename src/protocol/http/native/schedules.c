/* schedules.c: recurring puts. */
#include "base/units.h"
#include "protocol/http/native/native.h"
#include "queue/schedule_spec.h"

enum { LISTING_DEFAULT = 1000 };

void native_on_schedule(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, args->kind, args->name);
    if (op) op->schedule.name = args->id;
}

void native_list_schedules(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, OP_LIST_SCHEDULES, args->name);
    if (!op) return;
    op->schedule.name = native_text(args, PARAM_AFTER_NAME);
    op->count = LISTING_DEFAULT;
    native_count(call, args, PARAM_LIMIT, NATIVE_BATCH_MAX, &op->count);
}

static bool read_timing(struct http_call *call, const struct json_tree *body, struct schedule_spec *spec)
{
    const struct json_tree *cron = tree_get(body, "cron"), *zone = tree_get(body, "time_zone");
    const struct json_tree *every = tree_get(body, "every"), *skip = tree_get(body, "skip_if_pending");
    *spec = (struct schedule_spec){
        .cron = tree_string(cron), .time_zone = tree_string(zone), .skip_if_pending = tree_is_true(skip)};
    if (cron && !spec->cron.size) return native_invalid(call, SCHEDULE_CRON_RULE);
    if (zone && !spec->time_zone.size) return native_invalid(call, SCHEDULE_ZONE_RULE);
    if (every && !(tree_is(every, TREE_STRING) &&
                   parse_duration_with_unit(tree_string(every), &spec->every) && spec->every))
        return native_invalid(call, SCHEDULE_PERIOD_RULE);
    return !skip || tree_is(skip, TREE_BOOLEAN) ||
           native_invalid(call, "skip_if_pending must be true or false");
}

static bool read_message(struct http_call *call, const struct json_tree *body, struct schedule_spec *spec)
{
    /* With the one that a tick adds, the message must still be one that can be exported and put again. */
    if (tree_count(tree_get(body, "attributes"), TREE_OBJECT) >= NATIVE_REPEATS_MAX)
        return native_invalid(call, "a schedule's message has at most %d attributes", NATIVE_REPEATS_MAX - 1);
    struct draft draft;
    if (!native_read_draft(call, body, &draft)) return false;
    spec->body = draft.body;
    spec->options = draft.options ? *draft.options : (struct draft_options){.delay = OP_FROM_SETTINGS};
    return true;
}

static void set_schedule(struct http_call *call, const struct native_args *args, const struct json_tree *body)
{
    struct schedule_spec spec;
    if (!read_timing(call, body, &spec) || !read_message(call, body, &spec)) return;
    struct error error;
    const struct zone *zone = zone_load(spec.time_zone, &error);
    if (!zone) {
        native_invalid(call, SCHEDULE_ZONE_RULE ": %.300s", error.text);
        return;
    }
    struct op *op = http_add_op(call, OP_SET_SCHEDULE, args->name);
    if (!op) return;
    struct buffer definition = {0};
    schedule_spec_pack(&definition, &spec);
    op->schedule.name = args->id;
    op->schedule.definition = client_keep(call->client, &definition);
    op->schedule.zone = zone;
}

void native_set_schedule(struct http_call *call, const struct native_args *args)
{
    static const char *const members[] = {
        "cron", "time_zone", "every", "skip_if_pending", NATIVE_DRAFT_MEMBERS, NULL};
    native_with_body(call, args, members, set_schedule);
}

/* The members that would set it again. */
static void add_spec(struct buffer *out, const struct schedule_spec *spec)
{
    if (spec->every) {
        buffer_add(out, SLICE(",\"every\":\""));
        format_duration(out, spec->every);
        buffer_add_char(out, '"');
    } else {
        json_add_string_member(out, "cron", spec->cron);
        json_add_string_member(out, "time_zone", spec->time_zone.size ? spec->time_zone : SLICE("UTC"));
    }
    json_add_bool_member(out, "skip_if_pending", spec->skip_if_pending);
    const struct draft_options *options = &spec->options;
    native_add_bytes(out, "body", "body_base64", spec->body);
    if (options->delay != OP_FROM_SETTINGS) json_add_int_member(out, "delay_ms", options->delay);
    if (options->at) json_add_int_member(out, "at", options->at);
    if (options->ttl) json_add_int_member(out, "ttl_ms", options->ttl);
    if (options->priority) json_add_int_member(out, "priority", options->priority);
    if (options->group.size) json_add_string_member(out, "group", options->group);
    if (options->is_tenant) json_add_bool_member(out, "tenant", true);
    if (options->dedupe_key.size) json_add_string_member(out, "dedupe_key", options->dedupe_key);
    if (options->source.size) json_add_string_member(out, "source", options->source);
    if (options->attributes.size) native_add_attributes(out, options->attributes);
}

static void add_trouble(struct buffer *out, const struct schedule_info *info)
{
    struct http_error error = {
        .code = "no_such_zone",
        .message = SLICE("the server cannot load the zone, so the schedule keeps its last offset from UTC")};
    if (info->refusal != OP_OK) error = http_error_of(&(struct op){.status = (uint8_t)info->refusal});
    if (info->refusal != OP_OK || info->lacks_zone) native_add_error(out, &error);
}

static void add_members(struct buffer *out, const struct schedule_info *info)
{
    struct schedule_spec spec = schedule_spec_of(info->definition);
    json_add_string_member(out, "name", info->name);
    add_spec(out, &spec);
    if (info->last_at) {
        json_add_int_member(out, "last_at", info->last_at);
        json_add_int_member(out, "last_id", info->last_id);
    } else {
        buffer_add(out, SLICE(",\"last_at\":null,\"last_id\":null"));
    }
    json_add_int_member(out, "next_at", info->next_at);
    add_trouble(out, info);
}

void native_reply_schedule(struct client *client, struct request *request, const struct op *op,
                           struct buffer *out)
{
    (void)client;
    const struct http_context *context = http_context_of(request);
    if (http_write_failure(out, context, op)) return;
    size_t mark = http_open_json(out, context, op->number ? 201 : 200);
    buffer_add_char(out, '{');
    if (op->found) add_members(out, op->schedules);
    native_close(out, request, mark);
}

void native_reply_schedules(struct client *client, struct request *request, const struct op *op,
                            struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    buffer_add(out, SLICE("\"schedules\":["));
    for (size_t i = 0; i < op->found; i++) {
        json_add_comma(out);
        buffer_add_char(out, '{');
        add_members(out, &op->schedules[i]);
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
    if (op->found && op->number)
        json_add_string_member(out, "next", op->schedules[op->found - 1].name);
    else
        buffer_add(out, SLICE(",\"next\":null"));
    native_close(out, request, mark);
}
