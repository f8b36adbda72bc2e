/* manage.c: the commands that act on a whole queue. None creates it, so a misspelt name is an error. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/queues/options.h"
#include "cli/text.h"

/* Option indexes. Every command starts with JSON. */
enum { JSON, YES, LEASED };

#define ON_QUEUE(word, function)                                                                             \
    .name = (word), .operands = "QUEUE", .fewest = 1, .most = 1, .run_on_server = (function)

/* Sends the request. `verb` says what became of the messages counted; without it, success is silent. */
static int act(const struct invocation *args, struct api *api, const char *verb)
{
    json_t *reply = api_send(api);
    if (!reply) return api_report_error(api);
    struct buffer out = {0};
    if (args->options[JSON].given)
        add_json_line(&out, reply);
    else if (verb)
        buffer_printf(&out, "%s %s\n", verb, human_messages(member_number(reply, "count")).text);
    return output_finish(&out);
}

static int ask_user(const struct invocation *args, int64_t count, const char *more)
{
    if (args->options[YES].given) return EXIT_SUCCESS;
    if (!isatty(STDIN_FILENO))
        return command_fail(EXIT_USAGE, "this would destroy %s; with no terminal to ask on, it needs --yes",
                            human_messages(count).text);
    struct buffer name = {0};
    text_add_printable(&name, slice_of(args->operands[0]), SIZE_MAX);
    fprintf(stderr, "Destroy %s in '%.*s'%s? [y/N] ", human_messages(count).text,
            SLICE_ARGS(buffer_slice(&name)), more);
    buffer_free(&name);
    char line[16] = "";
    struct slice answer = slice_trim(slice_of(fgets(line, sizeof line, stdin)));
    if (slice_equal_nocase(answer, SLICE("y")) || slice_equal_nocase(answer, SLICE("yes")))
        return EXIT_SUCCESS;
    return command_fail(EXIT_FAILURE, "nothing was changed");
}

static int set_paused(const struct invocation *args, struct api *api, const char *path)
{
    if (!fetch_queue_operand(args, api)) return api_report_error(api);
    api_begin(api, "POST", args->operands[0], path);
    return act(args, api, NULL);
}

static int run_pause(const struct invocation *args, struct api *api)
{
    return set_paused(args, api, "/pause");
}

static int run_resume(const struct invocation *args, struct api *api)
{
    return set_paused(args, api, "/resume");
}

static int run_flush(const struct invocation *args, struct api *api)
{
    const struct json_tree *queue = fetch_queue_operand(args, api);
    if (!queue) return api_report_error(api);
    bool leased_too = args->options[LEASED].given;
    int status =
        ask_user(args, queue_depth(queue) - (leased_too ? 0 : tree_get_integer(queue, "leased")), "");
    if (status != EXIT_SUCCESS) return status;
    api_begin(api, "POST", args->operands[0], "/flush");
    if (leased_too) api_add_text(api, "leased", SLICE("true"));
    return act(args, api, "dropped");
}

static int run_delete(const struct invocation *args, struct api *api)
{
    const struct json_tree *queue = fetch_queue_operand(args, api);
    if (!queue) return api_report_error(api);
    int status = ask_user(args, queue_depth(queue), ", and the queue with its settings");
    if (status != EXIT_SUCCESS) return status;
    api_begin(api, "DELETE", args->operands[0], "");
    return act(args, api, NULL);
}

static const struct command_option pause_options[] = {[JSON] = {JSON_FLAG("the settings")}, {0}};

const struct subcommand pause_command = {
    ON_QUEUE("pause", run_pause),
    .summary = "Accept puts but deliver nothing",
    .examples = "saker pause jobs\n",
    .options = pause_options,
};

const struct subcommand resume_command = {
    ON_QUEUE("resume", run_resume),
    .summary = "Deliver again",
    .examples = "saker resume jobs\n",
    .options = pause_options,
};

static const struct command_option flush_options[] = {
    [JSON] = {JSON_FLAG("the count")},
    [YES] = {FLAG("yes", "Do not ask first"), .letter = 'y'},
    [LEASED] = {FLAG("leased", "Drop leased messages too")},
    {0},
};

const struct subcommand flush_command = {
    ON_QUEUE("flush", run_flush),
    .summary = "Drop a queue's ready and delayed messages",
    .examples = "saker flush jobs --yes\n",
    .options = flush_options,
};

static const struct command_option delete_options[] = {
    [JSON] = {JSON_FLAG("the count of ready messages")},
    [YES] = {FLAG("yes", "Do not ask first"), .letter = 'y'},
    {0}};

const struct subcommand delete_command = {
    ON_QUEUE("delete", run_delete),
    .summary = "Delete a queue, its messages and its settings",
    .examples = "saker delete jobs-dead\n",
    .options = delete_options,
};
