/* groups.c: listing a queue's groups, and giving one rules of its own. */
#include "base/units.h"
#include "protocol/http/native/native.h"

enum { LISTING_DEFAULT = 100 };
_Static_assert((int)GROUPS_WITH_RULES_MAX <= NATIVE_BATCH_MAX, "an export asks for them in one page");

/* A cursor is two numbers with an underscore between them. */
static bool read_cursor(struct http_call *call, struct slice cursor, struct op *op)
{
    struct slice key = cursor, ready = slice_cut(&key, '_');
    return (slice_to_int(ready, &op->list_groups.ready) && slice_to_int(key, &op->list_groups.key)) ||
           native_invalid(call, "cursor must be what the last page gave, such as 12_3456789, not '%.*s'",
                          HTTP_QUOTE(cursor));
}

void native_list_groups(struct http_call *call, const struct native_args *args)
{
    struct op *op = http_add_op(call, OP_LIST_GROUPS, args->name);
    if (!op) return;
    op->count = LISTING_DEFAULT;
    op->list_groups.own_rules_only = native_number(args, PARAM_OWN_RULES, false);
    if (native_count(call, args, PARAM_LIMIT, NATIVE_BATCH_MAX, &op->count) &&
        native_given(args, PARAM_GROUP_CURSOR))
        read_cursor(call, native_text(args, PARAM_GROUP_CURSOR), op);
}

void native_add_rate(struct buffer *out, int64_t per_hour)
{
    json_add_key(out, "rate");
    buffer_add_char(out, '"');
    format_rate(out, per_hour);
    buffer_add_char(out, '"');
}

static void add_name_and_rules(struct buffer *out, const struct group_stats *group)
{
    json_add_string_member(out, "name", group->name);
    if (group->rules.rate == OP_FROM_SETTINGS)
        buffer_add(out, SLICE(",\"rate\":null"));
    else if (group->rules.rate == 0)
        json_add_string_member(out, "rate", SLICE("none"));
    else
        native_add_rate(out, group->rules.rate);
    if (group->rules.concurrency == OP_FROM_SETTINGS)
        buffer_add(out, SLICE(",\"concurrency\":null"));
    else
        json_add_int_member(out, "concurrency", group->rules.concurrency);
    json_add_bool_member(out, "paused", group->rules.paused);
}

void native_reply_groups(struct client *client, struct request *request, const struct op *op,
                         struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    buffer_add(out, SLICE("\"groups\":["));
    for (const struct group_stats *group = op->groups; group < op->groups + op->found; group++) {
        json_add_comma(out);
        buffer_add_char(out, '{');
        add_name_and_rules(out, group);
        json_add_int_member(out, "ready", group->ready);
        json_add_int_member(out, "delayed", group->delayed);
        json_add_int_member(out, "leased", group->leased);
        json_add_int_member(out, "oldest_age_ms", group->oldest_age);
        if (group->tenant_messages) json_add_int_member(out, "tenant_messages", group->tenant_messages);
        if (group->capped) json_add_bool_member(out, "capped", true);
        buffer_add_char(out, '}');
    }
    if (op->position)
        buffer_printf(out, "],\"cursor\":\"%jd_%jd\"", (intmax_t)op->number, (intmax_t)op->position);
    else
        buffer_add(out, SLICE("],\"cursor\":null"));
    native_close(out, request, mark);
}

/* These three leave the rule alone if the value is absent or null. */

static bool read_rate(struct http_call *call, const struct json_tree *value, int64_t *rate)
{
    return !value || tree_is(value, TREE_NULL) ||
           (tree_is(value, TREE_STRING) && parse_rate(tree_string(value), rate)) ||
           native_invalid(call, "rate must be null, or a rate such as \"50/s\", \"300/m\" or \"1000/h\"");
}

static bool read_concurrency(struct http_call *call, const struct json_tree *value, int64_t *concurrency)
{
    if (!value || tree_is(value, TREE_NULL)) return true;
    return (tree_integer(value, concurrency) && *concurrency >= 0) ||
           native_invalid(call, "concurrency must be null, or a whole number such as 4; 0 is no limit");
}

static bool read_paused(struct http_call *call, const struct json_tree *value, bool *paused)
{
    if (!value || tree_is(value, TREE_NULL)) return true;
    *paused = tree_is_true(value);
    return tree_is(value, TREE_BOOLEAN) || native_invalid(call, "paused must be true, false or null");
}

static void set_group(struct http_call *call, const struct native_args *args, const struct json_tree *body)
{
    const struct json_tree *rate = tree_get(body, "rate"), *concurrency = tree_get(body, "concurrency"),
                           *paused = tree_get(body, "paused");
    struct group_rules rules = NO_GROUP_RULES;
    if (!read_rate(call, rate, &rules.rate) || !read_concurrency(call, concurrency, &rules.concurrency) ||
        !read_paused(call, paused, &rules.paused))
        return;
    struct op *op = http_add_op(call, OP_SET_GROUP, args->name);
    if (!op) return;
    op->group.name = args->id;
    op->group.rules = rules;
    op->group.sets_rate = rate;
    op->group.sets_concurrency = concurrency;
    op->group.sets_paused = paused;
}

void native_set_group(struct http_call *call, const struct native_args *args)
{
    native_with_body(call, args, (const char *const[]){"rate", "concurrency", "paused", NULL}, set_group);
}

void native_reply_group(struct client *client, struct request *request, const struct op *op,
                        struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    add_name_and_rules(out, op->groups);
    native_close(out, request, mark);
}
