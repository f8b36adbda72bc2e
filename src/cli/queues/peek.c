/* peek.c: `saker peek`. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/client/record.h"
#include "cli/grid.h"
#include "cli/output.h"
#include "cli/queues/options.h"
#include "cli/text.h"

/* Those before ID select among the messages. */
enum { COUNT, STATE, AFTER, CONTAINS, GROUP, ATTRIBUTE, SOURCE, FIRST_ID, ID, JSON };
enum { PAGE_SIZE = 1000, WIDEST_BODY = 60, WIDEST_REASON = 60 };

static const struct command_option options[] = {
    [COUNT] = {OPTION("count", TAKES_COUNT, "N", "Show up to this many"), .initial = "10", .letter = 'n',
               .least = 1},
    [STATE] = {OPTION("state", TAKES_CHOICE, "ready|delayed|leased", "Show only these")},
    [AFTER] = {OPTION("after", TAKES_COUNT, "ID", "Start after this message"), .least = INT64_MIN},
    [CONTAINS] = {OPTION("contains", TAKES_TEXT, "TEXT", "Show only those with this in the body")},
    [GROUP] = {OPTION("group", TAKES_TEXT, "NAME", "Show only those of this group")},
    [ATTRIBUTE] = {OPTION("attribute", TAKES_TEXT, "NAME=VALUE",
                          "Show only those with this; may be repeated")},
    [SOURCE] = {OPTION("source", TAKES_QUEUE, "QUEUE", "Show only the dead letters that came from here")},
    [FIRST_ID] = {OPTION("first-id", TAKES_COUNT, "ID", "Show the message whose put gave this id"),
                  .least = INT64_MIN},
    [ID] = {OPTION("id", TAKES_COUNT, "ID", "Show this message"), .least = INT64_MIN},
    [JSON] = {JSON_FLAG("each message, whole,")},
    {0},
};

struct peeker {
    struct grid grid;
    struct buffer out, scratch, cell;
    struct buffer failures; /* In full, to go below the table. */
    int64_t now, shown;
};

static void add_last_failure(struct buffer *out, const struct json_tree *message)
{
    const struct json_tree *last = NULL;
    TREE_FOREACH (failure, tree_get(message, "failures")) last = failure;
    if (!last) return;
    struct slice reason = tree_get_string(last, "reason");
    buffer_add(out, SLICE("failed=\""));
    text_add_printable(out, slice_cut(&reason, '\n'), WIDEST_REASON);
    buffer_add(out, SLICE("\" "));
}

static void add_all_failures(struct buffer *out, const struct json_tree *message, int64_t now)
{
    TREE_FOREACH (failure, tree_get(message, "failures")) {
        buffer_printf(out, "\nFailed %s ago:\n", human_duration(now - tree_get_integer(failure, "at")).text);
        for (struct slice rest = tree_get_string(failure, "reason"); rest.size;) {
            buffer_add(out, SLICE("  "));
            text_add_printable(out, slice_cut(&rest, '\n'), SIZE_MAX);
            buffer_add_char(out, '\n');
        }
    }
}

static void add_notes(struct buffer *out, const struct json_tree *message, int64_t now)
{
    add_last_failure(out, message);
    int64_t expires_at = tree_get_integer(message, "expires_at");
    if (expires_at) buffer_printf(out, "ttl=%s ", human_duration(expires_at - now).text);
    int64_t priority = tree_get_integer(message, "priority");
    if (priority) buffer_printf(out, "priority=%" PRId64 " ", priority);
    static const char *const names[] = {"group", "source"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct slice text = tree_get_string(message, names[i]);
        if (text.data) buffer_printf(out, "%s=%.*s ", names[i], SLICE_ARGS(text));
    }
    TREE_FOREACH (attribute, tree_get(message, "attributes")) {
        struct slice text =
            attribute->type == TREE_STRING ? attribute->text : tree_get_string(attribute, "value");
        if (!text.data) text = SLICE("(binary)");
        buffer_printf(out, "%.*s=%.*s ", SLICE_ARGS(attribute->name), SLICE_ARGS(text));
    }
}

static void add_row(struct peeker *peeker, const struct json_tree *message)
{
    struct grid *grid = &peeker->grid;
    struct buffer *cell = &peeker->cell;
    int64_t until = tree_get_integer(message, "until_at");
    int64_t ready_at = tree_get_integer(message, "ready_at");
    int64_t age = peeker->now - (ready_at ? ready_at : tree_get_integer(message, "put_at"));
    struct record record;
    peeker->out.failed |= !record_read(&record, message, &peeker->scratch);

    grid_add_number(grid, tree_get_integer(message, "id"));
    cell->size = 0;
    buffer_add(cell, tree_get_string(message, "state"));
    if (until > peeker->now) buffer_printf(cell, " %s", human_duration(until - peeker->now).text);
    grid_add(grid, buffer_slice(cell));
    grid_add_text(grid, human_duration(age).text);
    grid_add_text(grid, human_count(tree_get_integer(message, "deliveries")).text);
    grid_add_text(grid, human_size((int64_t)record.body.size).text);
    cell->size = 0;
    text_add_printable(cell, record.body, WIDEST_BODY);
    grid_add(grid, buffer_slice(cell));
    cell->size = 0;
    add_notes(cell, message, peeker->now);
    grid_add(grid, buffer_slice(cell));
    peeker->out.failed |= cell->failed;
}

static void show(const struct option_value *given, struct peeker *peeker, const struct json_tree *message)
{
    peeker->shown++;
    if (given[JSON].given) {
        tree_write(&peeker->out, message);
        buffer_add_char(&peeker->out, '\n');
        return;
    }
    add_row(peeker, message);
    if (given[ID].given || given[FIRST_ID].given) add_all_failures(&peeker->failures, message, peeker->now);
}

static int show_one(const struct invocation *args, struct api *api, struct peeker *peeker)
{
    api_begin(api, "GET", args->operands[0], "/messages");
    api_add_segment(api, slice_of(args->options[ID].text));
    const struct json_tree *message = api_send_for_tree(api);
    if (message) show(args->options, peeker, message);
    return message || api_refused_as(api, "no_such_message") ? EXIT_SUCCESS : api_report_error(api);
}

static int begin_page(const struct invocation *args, struct api *api, int64_t after, int64_t wanted)
{
    const struct option_value *given = args->options;
    api_begin(api, "GET", args->operands[0], "/messages");
    api_add_number(api, "limit", MIN(wanted, PAGE_SIZE));
    api_add_number(api, "after", after);
    static const int passed_on[] = {STATE, CONTAINS, GROUP, SOURCE};
    add_given_options(args, options, passed_on, COUNT_OF(passed_on), api);
    if (given[FIRST_ID].given) api_add_number(api, "first_id", given[FIRST_ID].number);
    return add_attribute_options(args, ATTRIBUTE, api);
}

/* A page of a search may be empty before the end. */
static int show_pages(const struct invocation *args, struct api *api, struct peeker *peeker)
{
    const struct option_value *given = args->options;
    int64_t after = given[AFTER].number;
    int status;
    do {
        status = begin_page(args, api, after, given[COUNT].number - peeker->shown);
        if (status != EXIT_SUCCESS) return status;
        const struct json_tree *page = api_send_for_tree(api);
        if (!page) return api_report_error(api);
        TREE_FOREACH (message, tree_get(page, "messages")) show(given, peeker, message);
        after = tree_get_integer(page, "next");
        status = output_flush(&peeker->out);
    } while (status == EXIT_SUCCESS && after && peeker->shown < given[COUNT].number);
    return status;
}

static int run_peek(const struct invocation *args, struct api *api)
{
    const struct option_value *given = args->options;
    int status = check_excludes_earlier(args, options, ID);
    if (status != EXIT_SUCCESS) return status;
    json_t *server = api_call(api, "GET", NULL, "/server");
    if (!server) return api_report_error(api);
    struct peeker peeker = {.grid.layout = "rlrrrll", .now = member_number(server, "now_at")};
    if (!given[JSON].given) grid_add_heading(&peeker.grid, "ID|STATE|AGE|TRIES|SIZE|BODY|NOTES");
    status = given[ID].given ? show_one(args, api, &peeker) : show_pages(args, api, &peeker);
    grid_finish(&peeker.grid, terminal_size(STDOUT_FILENO).columns, &peeker.out);
    buffer_add(&peeker.out, buffer_slice(&peeker.failures));
    peeker.out.failed |= peeker.failures.failed;
    if (status == EXIT_SUCCESS)
        status = peeker.shown ? output_flush(&peeker.out)
                              : command_fail(EXIT_NOTHING, "no message to show in '%s'", args->operands[0]);
    buffer_free(&peeker.out);
    buffer_free(&peeker.scratch);
    buffer_free(&peeker.cell);
    buffer_free(&peeker.failures);
    return status;
}

const struct subcommand peek_command = {
    .name = "peek",
    .operands = "QUEUE",
    .fewest = 1,
    .most = 1,
    .summary = "Show messages without taking them",
    .details =
        "It shows them in the order of put, whatever their priorities. The exit status is 3 if there "
        "is none to show.\n"
        "The notes give the first line of a message's last failure. With --id or --first-id, its latest "
        "failures follow in full.\n",
    .examples = "saker peek jobs-dead\n"
                "saker peek jobs-dead --contains order-1234\n"
                "saker peek jobs-dead --first-id 17\n"
                "saker peek jobs --state leased --json\n",
    .options = options,
    .run_on_server = run_peek,
};
