/* config.c: `saker config`. The server checks names and values; this only passes them on and shows them. */
#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/client/api.h"
#include "cli/grid.h"
#include "cli/output.h"
#include "cli/text.h"
#include "queue/settings.h"

enum { UNSET, JSON };

static const struct command_option options[] = {
    [UNSET] = {OPTION("unset", TAKES_TEXT, "NAME",
                      "Return a setting to its default, or remove a label; may be repeated")},
    [JSON] = {JSON_FLAG("the settings")},
    {0},
};

/* A value without data removes the name. */
static int add_change(json_t *change, struct slice name, struct slice value)
{
    const struct slice prefix = SLICE(SETTING_LABEL_PREFIX);
    bool is_label = slice_starts_with(name, prefix);
    struct slice key = slice_skip(name, is_label ? prefix.size : 0);
    json_t *section = json_object_get(change, is_label ? "labels" : "settings");
    if (!slice_is_utf8(name) || !slice_is_utf8(value))
        return command_fail(EXIT_USAGE, "the name and the value of '%.*s' must be UTF-8", SLICE_ARGS(name));
    if (json_object_getn(section, key.data, key.size))
        return command_fail(EXIT_USAGE, "%.*s is given twice", SLICE_ARGS(name));
    json_t *given = value.data ? json_stringn(value.data, value.size) : json_null();
    return json_object_setn_new(section, key.data, key.size, given) == 0
               ? EXIT_SUCCESS
               : command_fail(EXIT_FAILURE, "out of memory");
}

static int read_changes(const struct invocation *args, json_t *change)
{
    int status = EXIT_SUCCESS;
    for (const struct option_use *use = args->uses;
         status == EXIT_SUCCESS && use < args->uses + args->use_count; use++)
        if (use->option == UNSET) status = add_change(change, slice_of(use->text), (struct slice){0});
    for (char **word = args->operands + 1; status == EXIT_SUCCESS && *word; word++) {
        struct slice value = slice_of(*word), name = slice_cut(&value, '=');
        status = strchr(*word, '=') ? add_change(change, name, value)
                                    : command_fail(EXIT_USAGE, "expected NAME=VALUE, not '%s'", *word);
    }
    return status;
}

static void add_value(struct buffer *out, const json_t *value, const struct setting *known)
{
    if (json_is_string(value))
        buffer_add(out, slice_of(json_string_value(value)));
    else if (json_is_boolean(value))
        buffer_add(out, json_is_true(value) ? SLICE("true") : SLICE("false"));
    else if (known && known->type == SETTING_SIZE)
        format_size(out, json_integer_value(value));
    else if (known && known->type == SETTING_DURATION)
        format_duration(out, json_integer_value(value));
    else
        buffer_add_int(out, json_integer_value(value));
}

static void add_table(struct buffer *out, json_t *reply)
{
    struct grid grid = {.layout = "llll"};
    struct buffer cell = {0};
    const char *name;
    json_t *value;
    grid_add_heading(&grid, "SETTING|VALUE|SET|MEANING");
    json_object_foreach(json_object_get(reply, "settings"), name, value)
    {
        struct error unknown; /* A newer server may have more. */
        const struct setting *known = setting_find(slice_of(name), &unknown);
        cell.size = 0;
        add_value(&cell, value, known);
        grid_add_text(&grid, name);
        grid_add(&grid, cell.size ? buffer_slice(&cell) : SLICE("-"));
        grid_add_text(&grid, json_object_get(json_object_get(reply, "overrides"), name) ? "yes" : "");
        grid_add_text(&grid, known ? known->help : "");
    }
    json_object_foreach(json_object_get(reply, "labels"), name, value)
    {
        cell.size = 0;
        buffer_printf(&cell, SETTING_LABEL_PREFIX "%s", name);
        grid_add(&grid, buffer_slice(&cell));
        grid_add_text(&grid, json_string_value(value));
        grid_add_text(&grid, "yes");
        grid_add_text(&grid, "");
    }
    grid_finish(&grid, terminal_size(STDOUT_FILENO).columns, out);
    out->failed |= cell.failed;
    buffer_free(&cell);
}

static int exchange(const struct invocation *args, struct api *api, const json_t *change)
{
    bool changes = json_object_size(json_object_get(change, "settings")) ||
                   json_object_size(json_object_get(change, "labels"));
    api_begin(api, changes ? "PATCH" : "GET", args->operands[0], "/settings");
    json_t *reply = changes ? api_send_json(api, change) : api_send(api);
    if (!reply) return api_report_error(api);
    struct buffer out = {0};
    if (args->options[JSON].given)
        add_json_line(&out, reply);
    else if (!changes)
        add_table(&out, reply);
    return output_finish(&out);
}

static int run_config(const struct invocation *args, struct api *api)
{
    json_t *change = json_pack("{s{}s{}}", "settings", "labels");
    int status = change ? read_changes(args, change) : command_fail(EXIT_FAILURE, "out of memory");
    if (status == EXIT_SUCCESS) status = exchange(args, api, change);
    json_decref(change);
    return status;
}

const struct subcommand config_command = {
    .name = "config",
    .operands = "QUEUE [NAME=VALUE]...",
    .fewest = 1,
    .most = OPERANDS_ANY,
    .summary = "Show or change a queue's settings",
    .details = "Changes apply together or not at all, create the queue if need be, and outlast a restart. "
               "Write a duration with its unit. "
               "A name that starts with \"" SETTING_LABEL_PREFIX "\" holds free text.\n",
    .examples = "saker config jobs\n"
                "saker config jobs max_items=100000 max_age=7d label.team=billing\n"
                "saker config jobs --unset max_items\n",
    .options = options,
    .run_on_server = run_config,
};
