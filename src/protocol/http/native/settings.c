/* settings.c: a queue's settings and labels. This converts them between JSON and text; the store checks the
 * values. */
#include "queue/settings.h"
#include "base/units.h"
#include "protocol/http/native/native.h"

/* `data` stays NULL for null, which removes the setting. */
static bool read_value(struct http_call *call, const struct json_tree *value, struct setting_pair *pair)
{
    if (value->type == TREE_NULL) return true;
    int64_t number = -1;
    bool is_fraction = value->type == TREE_NUMBER && !tree_integer(value, &number);
    if (!value->text.data || is_fraction)
        return native_invalid(call, "%.*s must be text, a whole number, true, false or null",
                              HTTP_QUOTE(pair->name));
    /* JSON can also write 0 as -0. */
    pair->value = client_copy(call->client, number == 0 ? SLICE("0") : value->text);
    return pair->value.data != NULL;
}

/* Rejects a duration that is given as text without a unit. A JSON number is milliseconds, as in replies. But
 * text was typed by a person, who may well mean seconds, and a max_age a thousand times too short would drop
 * messages. */
static bool check_unit(struct http_call *call, const struct json_tree *value, const struct setting_pair *pair)
{
    struct error unknown;
    const struct setting *setting = tree_is(value, TREE_STRING) ? setting_find(pair->name, &unknown) : NULL;
    int64_t ms;
    return !setting || setting->type != SETTING_DURATION || parse_duration_with_unit(pair->value, &ms) ||
           native_invalid(call, "%s must be a duration with a unit, such as 30s or 250ms, not '%.*s'",
                          setting->name, HTTP_QUOTE(pair->value));
}

static bool read_pairs(struct http_call *call, const struct json_tree *body, const char *name,
                       struct slice prefix, struct setting_pair **pair)
{
    const struct json_tree *object = tree_get(body, name);
    if (object && !tree_is(object, TREE_OBJECT)) return native_invalid(call, "%s must be an object", name);
    TREE_FOREACH (member, object) {
        struct slice key = member->name;
        char *full_name = client_alloc(call->client, prefix.size + key.size);
        if (!full_name) return false;
        memcpy(mempcpy(full_name, prefix.data, prefix.size), key.data, key.size);
        **pair = (struct setting_pair){.name = {full_name, prefix.size + key.size}};
        if (!read_value(call, member, *pair) || !check_unit(call, member, *pair)) return false;
        ++*pair;
    }
    return true;
}

static struct op *add_configure(struct http_call *call, const struct native_args *args,
                                const struct setting_pair *pairs, size_t count)
{
    struct op *op = http_add_op(call, OP_CONFIGURE, args->name);
    if (!op) return NULL;
    op->is_dry_run = native_number(args, PARAM_DRY_RUN, false);
    if (!op->is_dry_run) op->flags = call->request->method == HTTP_PUT ? OP_CREATE | OP_IF_NEW : OP_CREATE;
    op->pairs = pairs;
    op->count = (uint32_t)count;
    return op;
}

static void configure(struct http_call *call, const struct native_args *args, const struct json_tree *body)
{
    size_t count = tree_count(tree_get(body, "settings"), TREE_OBJECT) +
                   tree_count(tree_get(body, "labels"), TREE_OBJECT);
    struct setting_pair *pairs = client_alloc(call->client, count * sizeof *pairs), *end = pairs;
    if (pairs && read_pairs(call, body, "settings", SLICE(""), &end) &&
        read_pairs(call, body, "labels", SLICE(SETTING_LABEL_PREFIX), &end))
        add_configure(call, args, pairs, count);
}

/* Rejects a setting at the top level of the body. That is the likeliest mistake, and the usual "did you mean"
 * would not explain it. */
static bool check_no_top_level_setting(struct http_call *call, const struct json_tree *body)
{
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++)
        if (tree_get(body, setting->name))
            return native_invalid(call, "settings go in an object of their own: {\"settings\":{\"%s\":...}}",
                                  setting->name);
    return true;
}

void native_configure(struct http_call *call, const struct native_args *args)
{
    struct arena arena = {0};
    struct json_tree body;
    if (json_body_parse(call, &arena, &body) && check_no_top_level_setting(call, &body) &&
        json_body_expect(call, &body, "the body", (const char *const[]){"settings", "labels", NULL}))
        configure(call, args, &body);
    arena_free(&arena);
}

void native_create(struct http_call *call, const struct native_args *args)
{
    if (call->request->body.size)
        native_configure(call, args);
    else
        add_configure(call, args, NULL, 0);
}

static void set_paused(struct http_call *call, const struct native_args *args, struct slice value)
{
    struct setting_pair *pair = client_alloc(call->client, sizeof *pair);
    if (!pair) return;
    *pair = (struct setting_pair){.name = SLICE("paused"), .value = value};
    add_configure(call, args, pair, 1);
}

void native_pause(struct http_call *call, const struct native_args *args)
{
    set_paused(call, args, SLICE("true"));
}

void native_resume(struct http_call *call, const struct native_args *args)
{
    set_paused(call, args, SLICE("false"));
}

enum section { IN_EFFECT, OVERRIDES, LABELS };

static void add_section(struct buffer *out, const struct op *op, const char *name, enum section section)
{
    const struct slice prefix = SLICE(SETTING_LABEL_PREFIX);
    json_add_key(out, name);
    buffer_add_char(out, '{');
    for (size_t i = 0; i < op->found; i++) {
        const struct setting_pair *pair = &op->settings[i];
        bool is_label = slice_starts_with(pair->name, prefix);
        if (is_label != (section == LABELS) || (section == OVERRIDES && !pair->from_api)) continue;
        struct error unknown;
        const struct setting *setting = is_label ? NULL : setting_find(pair->name, &unknown);
        json_add_comma(out);
        json_add_string(out, slice_skip(pair->name, is_label ? prefix.size : 0));
        buffer_add_char(out, ':');
        if (setting && !setting_formats_as_text(setting))
            buffer_add(out, pair->value);
        else
            json_add_string(out, pair->value);
    }
    buffer_add_char(out, '}');
}

void native_reply_settings(struct client *client, struct request *request, const struct op *op,
                           struct buffer *out)
{
    (void)client;
    size_t mark = native_open(out, request, op);
    if (!mark) return;
    add_section(out, op, "settings", IN_EFFECT);
    add_section(out, op, "overrides", OVERRIDES);
    add_section(out, op, "labels", LABELS);
    native_close(out, request, mark);
}

void native_reply_setting_table(struct client *client, struct request *request, const struct op *ops,
                                struct buffer *out)
{
    static const char *const types[] = {
        [SETTING_COUNT] = "count",   [SETTING_SIZE] = "size",   [SETTING_DURATION] = "duration",
        [SETTING_SWITCH] = "switch", [SETTING_QUEUE] = "queue", [SETTING_QUEUES] = "queues",
        [SETTING_RATE] = "rate"};
    (void)client, (void)ops;
    const struct settings builtin = settings_builtin();
    size_t mark = native_open(out, request, NULL);
    buffer_add(out, SLICE("\"settings\":["));
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        json_add_comma(out);
        buffer_add_char(out, '{');
        json_add_string_member(out, "name", slice_of(setting->name));
        json_add_string_member(out, "type", slice_of(types[setting->type]));
        json_add_key(out, "default");
        if (setting_formats_as_text(setting))
            json_add_string(out, SLICE(""));
        else
            settings_format(&builtin, setting, out);
        json_add_string_member(out, "help", slice_of(setting->help));
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ']');
    native_close(out, request, mark);
}
