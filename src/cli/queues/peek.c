/* peek.c: `saker peek`. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/client/api.h"
#include "cli/client/record.h"
#include "cli/grid.h"
#include "cli/output.h"
#include "cli/text.h"

enum { COUNT, STATE, AFTER, JSON };
enum { PAGE_SIZE = 1000, WIDEST_BODY = 60 };

static const struct command_option options[] = {
    [COUNT] = {OPTION("count", TAKES_COUNT, "N", "Show up to this many"), .initial = "10", .letter = 'n',
               .least = 1},
    [STATE] = {OPTION("state", TAKES_CHOICE, "ready|delayed|leased", "Show only these")},
    [AFTER] = {OPTION("after", TAKES_COUNT, "ID", "Start after this message"), .least = INT64_MIN},
    [JSON] = {JSON_FLAG("each message, whole,")},
    {0},
};

struct peeker {
    struct grid grid;
    struct buffer out, scratch, cell;
    int64_t now;
};

static void add_notes(struct buffer *out, const json_t *message, int64_t now)
{
    int64_t expires_at = member_number(message, "expires_at");
    if (expires_at) buffer_printf(out, "ttl=%s ", human_duration(expires_at - now).text);
    int64_t priority = member_number(message, "priority");
    if (priority) buffer_printf(out, "priority=%" PRId64 " ", priority);
    static const char *const names[] = {"group", "source"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (member_text(message, names[i]).data)
            buffer_printf(out, "%s=%s ", names[i], member_text(message, names[i]).data);
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(message, "attributes"), name, value)
    {
        const char *text =
            json_is_string(value) ? json_string_value(value) : member_text(value, "value").data;
        buffer_printf(out, "%s=%s ", name, text ? text : "(binary)");
    }
}

static void add_row(struct peeker *peeker, const json_t *message)
{
    struct grid *grid = &peeker->grid;
    struct buffer *cell = &peeker->cell;
    int64_t until = member_number(message, "until_at");
    struct record record;
    peeker->out.failed |= !record_read(&record, message, &peeker->scratch);

    cell->size = 0;
    buffer_add_int(cell, member_number(message, "id"));
    grid_add(grid, buffer_slice(cell));
    cell->size = 0;
    buffer_add(cell, member_text(message, "state"));
    if (until > peeker->now) buffer_printf(cell, " %s", human_duration(until - peeker->now).text);
    grid_add(grid, buffer_slice(cell));
    grid_add_text(grid, human_duration(peeker->now - member_number(message, "put_at")).text);
    grid_add_text(grid, human_count(member_number(message, "deliveries")).text);
    grid_add_text(grid, human_size((int64_t)record.body.size).text);
    cell->size = 0;
    text_add_printable(cell, record.body, WIDEST_BODY);
    grid_add(grid, buffer_slice(cell));
    cell->size = 0;
    add_notes(cell, message, peeker->now);
    grid_add(grid, buffer_slice(cell));
    peeker->out.failed |= cell->failed;
}

static int browse(const struct invocation *args, struct api *api, struct peeker *peeker, int64_t *shown)
{
    const struct option_value *given = args->options;
    int status = EXIT_SUCCESS;
    for (int64_t after = given[AFTER].number; *shown < given[COUNT].number && status == EXIT_SUCCESS;) {
        api_begin(api, "GET", args->operands[0], "/messages");
        api_add_number(api, "limit", MIN(given[COUNT].number - *shown, PAGE_SIZE));
        api_add_number(api, "after", after);
        if (given[STATE].given) api_add_text(api, "state", slice_of(given[STATE].text));
        json_t *page = api_send(api), *messages = json_object_get(page, "messages");
        if (!page) return api_report_error(api);
        if (json_array_size(messages) == 0) break;
        for (size_t i = 0; i < json_array_size(messages); i++, ++*shown) {
            if (given[JSON].given)
                add_json_line(&peeker->out, json_array_get(messages, i));
            else
                add_row(peeker, json_array_get(messages, i));
        }
        after = member_number(page, "next");
        status = output_flush(&peeker->out);
    }
    return status;
}

static int run_peek(const struct invocation *args, struct api *api)
{
    json_t *server = api_call(api, "GET", NULL, "/server");
    if (!server) return api_report_error(api);
    struct peeker peeker = {.grid.layout = "rlrrrll", .now = member_number(server, "now_at")};
    if (!args->options[JSON].given) grid_add_heading(&peeker.grid, "ID|STATE|AGE|TRIES|SIZE|BODY|NOTES");
    int64_t shown = 0;
    int status = browse(args, api, &peeker, &shown);
    grid_finish(&peeker.grid, terminal_size(STDOUT_FILENO).columns, &peeker.out);
    if (status == EXIT_SUCCESS)
        status = shown ? output_flush(&peeker.out)
                       : command_fail(EXIT_NOTHING, "no message to show in '%s'", args->operands[0]);
    buffer_free(&peeker.out);
    buffer_free(&peeker.scratch);
    buffer_free(&peeker.cell);
    return status;
}

const struct subcommand peek_command = {
    .name = "peek",
    .operands = "QUEUE",
    .fewest = 1,
    .most = 1,
    .summary = "Show messages without taking them",
    .details = "It shows them in the order of put, whatever their priorities. The exit status is 3 if there "
               "is none to show.\n",
    .examples = "saker peek jobs-dead\n"
                "saker peek jobs --state leased --json\n",
    .options = options,
    .run_on_server = run_peek,
};
