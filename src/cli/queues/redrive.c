/* redrive.c: `saker redrive`. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/grid.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/queues/options.h"
#include "cli/text.h"

/* Those before LIST say what to move, and how. */
enum { ID, SOURCE, COUNT, TO, CREATE, RATE, BACKGROUND, WAIT, LIST, CANCEL, JSON };
enum { POLL_MS = 200 };

static const struct command_option options[] = {
    [ID] = {OPTION("id", TAKES_COUNT, "ID", "Send only this message; may be repeated"), .least = INT64_MIN},
    [SOURCE] = {OPTION("source", TAKES_QUEUE, "QUEUE", "Send only those that came from here")},
    [COUNT] = {OPTION("count", TAKES_COUNT, "N", "Send only this many"), .letter = 'n', .least = 1},
    [TO] = {OPTION("to", TAKES_QUEUE, "QUEUE", "Send them here, wherever they came from")},
    [CREATE] = {FLAG("create", "Create that queue if it does not exist")},
    [RATE] = {OPTION("rate", TAKES_TEXT, "RATE", "Send them in the background, no faster than 50/s, say")},
    [BACKGROUND] = {FLAG("background", "Send them in the background, at full speed")},
    [WAIT] = {FLAG("wait", "Follow such a redrive to its end")},
    [LIST] = {FLAG("list", "Show the queue's recent background redrives")},
    [CANCEL] = {OPTION("cancel", TAKES_COUNT, "ID", "Stop this background redrive"), .least = 1},
    [JSON] = {JSON_FLAG("the count, or each redrive,")},
    {0},
};

static bool is_task(const struct option_value *given)
{
    return given[RATE].given || given[BACKGROUND].given;
}

static int check_options(const struct invocation *args)
{
    const struct option_value *given = args->options;
    int status = check_excludes_earlier(args, options, given[CANCEL].given ? CANCEL : LIST);
    if (status != EXIT_SUCCESS) return status;
    int64_t rate = 0;
    if (given[RATE].given && !(parse_rate(slice_of(given[RATE].text), &rate) && rate))
        return command_fail(EXIT_USAGE, "--rate takes a rate such as 50/s, 300/m or 1000/h, not '%s'",
                            given[RATE].text);
    if (given[ID].given && is_task(given))
        return command_fail(EXIT_USAGE, "messages that --id names move at once, not in the background");
    if (given[WAIT].given && !is_task(given))
        return command_fail(EXIT_USAGE, "--wait needs --rate or --background");
    if (given[CREATE].given && !given[TO].given) return command_fail(EXIT_USAGE, "--create needs --to");
    return EXIT_SUCCESS;
}

/* NULL if there is none. */
static const char *error_of(const json_t *task)
{
    return member_text(json_object_get(task, "error"), "message").data;
}

static void add_row(struct grid *grid, const json_t *task, int64_t now)
{
    grid_add_number(grid, member_number(task, "id"));
    grid_add(grid, member_text(task, "state"));
    grid_add_text(grid, human_count(member_number(task, "moved")).text);
    grid_add_text(grid, human_count(member_number(task, "total")).text);
    grid_add_text(grid, human_duration(now - member_number(task, "started_at")).text);
    static const char *const names[] = {"rate", "source", "to"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        grid_add(grid, member_text(task, names[i]).data ? member_text(task, names[i]) : SLICE("-"));
    grid_add(grid, slice_of(error_of(task)));
}

static const json_t *fetch_tasks(const struct invocation *args, struct api *api)
{
    return json_object_get(api_call(api, "GET", args->operands[0], "/redrives"), "redrives");
}

static int list(const struct invocation *args, struct api *api)
{
    const json_t *server = api_call(api, "GET", NULL, "/server");
    int64_t now = member_number(server, "now_at");
    const json_t *tasks = server ? fetch_tasks(args, api) : NULL;
    if (!tasks) return api_report_error(api);
    if (json_array_size(tasks) == 0)
        return command_fail(EXIT_NOTHING, "'%s' has had no background redrive", args->operands[0]);
    struct buffer out = {0};
    struct grid grid = {.layout = "rlrrrrlll"};
    if (!args->options[JSON].given) grid_add_heading(&grid, "ID|STATE|MOVED|OF|AGE|RATE|SOURCE|TO|ERROR");
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        if (args->options[JSON].given)
            add_json_line(&out, json_array_get(tasks, i));
        else
            add_row(&grid, json_array_get(tasks, i), now);
    }
    grid_finish(&grid, terminal_size(STDOUT_FILENO).columns, &out);
    return output_finish(&out);
}

/* `count_name` is the member that says how many have moved. */
static int print_moved(const struct invocation *args, const json_t *reply, const char *count_name)
{
    struct buffer out = {0};
    if (args->options[JSON].given)
        add_json_line(&out, reply);
    else
        buffer_printf(&out, "moved %s\n", human_messages(member_number(reply, count_name)).text);
    return output_finish(&out);
}

static int cancel(const struct invocation *args, struct api *api)
{
    api_begin(api, "DELETE", args->operands[0], "/redrives");
    api_add_segment(api, slice_of(args->options[CANCEL].text));
    const json_t *task = api_send(api);
    return task ? print_moved(args, task, "moved") : api_report_error(api);
}

static const json_t *find_task(const json_t *tasks, int64_t id)
{
    for (size_t i = 0; i < json_array_size(tasks); i++)
        if (member_number(json_array_get(tasks, i), "id") == id) return json_array_get(tasks, i);
    return NULL;
}

static bool is_in_state(const json_t *task, const char *state)
{
    return slice_equal(member_text(task, "state"), slice_of(state));
}

/* The task outlasts a restart of the server, so an unreachable server is waited for. */
static int follow(const struct invocation *args, struct api *api, const json_t *task)
{
    int64_t id = member_number(task, "id");
    struct progress progress = progress_start("moved", PROGRESS_ITEMS, member_number(task, "total"));
    const json_t *tasks;
    do {
        poll(NULL, 0, POLL_MS);
        tasks = fetch_tasks(args, api);
        task = find_task(tasks, id);
        progress.note = tasks ? error_of(task) : "the server cannot be reached";
        progress_add(&progress, task ? member_number(task, "moved") - progress.done : 0);
    } while (tasks ? is_in_state(task, "running") : api_may_recover(api));
    progress_clear(&progress);
    if (!tasks) return api_report_error(api);
    if (!task) return command_fail(EXIT_FAILURE, "redrive %" PRId64 " is no longer listed", id);
    int status = print_moved(args, task, "moved");
    if (status != EXIT_SUCCESS || is_in_state(task, "completed")) return status;
    return command_fail(EXIT_FAILURE, "%s",
                        is_in_state(task, "failed") ? error_of(task) : "it was cancelled");
}

static int print_started(const struct invocation *args, const json_t *task)
{
    struct buffer out = {0};
    if (args->options[JSON].given)
        add_json_line(&out, task);
    else
        buffer_printf(&out, "started redrive %" PRId64 ", of about %s\n", member_number(task, "id"),
                      human_messages(member_number(task, "total")).text);
    return output_finish(&out);
}

static int report_refusal(const struct invocation *args, struct api *api)
{
    const struct option_value *given = args->options;
    bool lacks_queue = api_refused_as(api, "no_such_queue");
    if (lacks_queue && given[TO].given)
        error_set(&api->error, "there is no queue '%s': check the name, or add --create", given[TO].text);
    else if (lacks_queue)
        error_set(&api->error, "some messages have no queue to go back to: --to QUEUE sends them there");
    if (member_number(api->document, "count") > 0 &&
        print_moved(args, api->document, "count") != EXIT_SUCCESS)
        return EXIT_FAILURE;
    int status = api_report_error(api);
    return lacks_queue ? EXIT_FAILURE : status;
}

static int start(const struct invocation *args, struct api *api)
{
    const struct option_value *given = args->options;
    api_begin(api, "POST", args->operands[0], "/redrive");
    for (const struct option_use *use = args->uses; use < args->uses + args->use_count; use++)
        if (use->option == ID) api_add_text(api, "id", slice_of(use->text));
    static const int passed_on[] = {SOURCE, COUNT, TO, RATE};
    add_given_options(args, options, passed_on, COUNT_OF(passed_on), api);
    if (given[TO].given && !given[CREATE].given) api_add_text(api, "create", SLICE("false"));
    if (given[BACKGROUND].given) api_add_text(api, "background", SLICE("true"));
    const json_t *reply = api_send(api);
    if (!reply) return report_refusal(args, api);
    if (!is_task(given)) return print_moved(args, reply, "count");
    return given[WAIT].given ? follow(args, api, reply) : print_started(args, reply);
}

static int run_redrive(const struct invocation *args, struct api *api)
{
    int status = check_options(args);
    if (status != EXIT_SUCCESS) return status;
    if (!fetch_queue_operand(args, api)) return api_report_error(api);
    if (args->options[LIST].given) return list(args, api);
    return args->options[CANCEL].given ? cancel(args, api) : start(args, api);
}

const struct subcommand redrive_command = {
    .name = "redrive",
    .operands = "QUEUE",
    .fewest = 1,
    .most = 1,
    .summary = "Send dead letters back to where they came from",
    .details =
        "Each starts again with no failed tries. If some cannot go, it says how many did, and why.\n"
        "A redrive in the background is the server's work: it outlasts this command and a restart, and "
        "waits while its target is full.\n",
    .examples = "saker redrive jobs-dead\n"
                "saker redrive jobs-dead --id 17 --id 23\n"
                "saker redrive all-dead --source mail --rate 50/s --wait\n"
                "saker redrive jobs-dead --to jobs-slow --create --count 10\n",
    .options = options,
    .run_on_server = run_redrive,
};
