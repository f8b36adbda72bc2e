/* put.c: `saker put`. Lines go in order, a run at a time, so after a failure exactly the lines before the one
 * named have been put. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text_file.h"
#include "base/timestamp.h"
#include "cli/client/api.h"
#include "cli/line_reader.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/queues/options.h"
#include "cli/text.h"
#include "queue/op.h"
#include "queue/settings.h"

enum { FILE_PATH, DELAY, AT, TTL, PRIORITY, GROUP, DEDUPE_KEY, ATTRIBUTE, JSON };

static const struct command_option options[] = {
    [FILE_PATH] = {OPTION("file", TAKES_PATH, "FILE",
                          "Put the whole file as one message; - is standard input"),
                   .letter = 'f'},
    [DELAY] = {OPTION("delay", TAKES_DURATION, "TIME", "Deliver no sooner than this"), .most = OP_TIME_MAX},
    [AT] = {OPTION("at", TAKES_TEXT, "TIME",
                   "Deliver no sooner than this date and time, as 2030-01-31T09:00:00Z")},
    [TTL] = {OPTION("ttl", TAKES_DURATION, "TIME", "Expire this long after the put")},
    [PRIORITY] = {OPTION("priority", TAKES_TEXT, "N", "The highest is delivered first; 0 by default")},
    [GROUP] = {OPTION("group", TAKES_TEXT, "NAME",
                      "By default a group's messages go out in order, one at a time")},
    [DEDUPE_KEY] = {OPTION("dedupe-key", TAKES_TEXT, "KEY", "Store nothing if this key was used lately")},
    [ATTRIBUTE] = {OPTION("attribute", TAKES_TEXT, "NAME=VALUE", "Attach this; may be repeated"),
                   .letter = 'a'},
    [JSON] = {JSON_FLAG("the id, or for lines the count,")},
    {0},
};

static int add_scheduling(const struct option_value *given, struct api *api)
{
    int64_t number;
    if (given[AT].given) {
        if (given[DELAY].given) return command_fail(EXIT_USAGE, "give either --at or --delay");
        if (!parse_timestamp(slice_of(given[AT].text), &number))
            return command_fail(EXIT_USAGE, "--at takes " TIMESTAMP_RULE ", not '%s'", given[AT].text);
        api_add_text(api, "at", slice_of(given[AT].text));
    }
    if (given[PRIORITY].given) {
        if (!slice_to_int(slice_of(given[PRIORITY].text), &number) || !priority_valid(number))
            return command_fail(EXIT_USAGE, "--priority takes " PRIORITY_RULE ", not '%s'",
                                given[PRIORITY].text);
        api_add_number(api, "priority", number);
    }
    return EXIT_SUCCESS;
}

static int begin_request(const struct invocation *args, struct api *api, const char *path)
{
    const struct option_value *given = args->options;
    api_begin(api, "POST", args->operands[0], path);
    if (given[DELAY].given) api_add_duration(api, "delay", given[DELAY].number);
    if (given[TTL].given) api_add_duration(api, "ttl", given[TTL].number);
    if (given[GROUP].given) api_add_text(api, "group", slice_of(given[GROUP].text));
    if (given[DEDUPE_KEY].given) api_add_text(api, "dedupe_key", slice_of(given[DEDUPE_KEY].text));
    int status = add_attribute_options(args, ATTRIBUTE, api);
    return status == EXIT_SUCCESS ? add_scheduling(given, api) : status;
}

static int put_one(const struct invocation *args, struct api *api, struct slice body)
{
    json_t *reply = api_send_bytes(api, body);
    if (!reply) return api_report_error(api);
    struct buffer out = {0};
    if (args->options[JSON].given)
        add_json_line(&out, reply);
    else if (json_object_get(reply, "duplicate"))
        command_say("not stored: message %" PRId64 " has the same dedupe key", member_number(reply, "id"));
    return output_finish(&out);
}

static bool read_file(const char *path, struct buffer *body, struct error *error)
{
    int fd = input_open(path, error);
    if (fd < 0) return false;
    int failure = read_to_end(fd, body, MESSAGE_SIZE_CEILING);
    close(fd);
    if (failure == EFBIG)
        return error_set(error, "%s is over %s, the largest possible message", path,
                         human_size(MESSAGE_SIZE_CEILING).text);
    return !failure || error_set_errno(error, failure, "cannot read %s", path);
}

static int put_file(const struct invocation *args, struct api *api)
{
    struct buffer body = {0};
    struct error error;
    int status = read_file(args->options[FILE_PATH].text, &body, &error)
                     ? put_one(args, api, buffer_slice(&body))
                     : command_fail(EXIT_FAILURE, "%s", error.text);
    buffer_free(&body);
    return status;
}

struct feed {
    struct api *api;
    struct buffer padded;
    int64_t lines, messages; /* So far. */
};

static int64_t count_lines(struct slice text)
{
    int64_t count = 0;
    for (; text.size; count++) slice_cut(&text, '\n');
    return count;
}

/* About half of the lines, or all if there is only one. */
static struct slice first_half(struct slice lines)
{
    const char *end = memrchr(lines.data, '\n', lines.size / 2);
    if (!end) end = memchr(lines.data, '\n', lines.size);
    return end ? slice_prefix(lines, (size_t)(end - lines.data) + 1) : lines;
}

static json_t *send_run(struct feed *feed, struct slice run)
{
    /* The server would take a message's leading byte-order mark for the file's. */
    if (run.data[0] != '\xEF') return api_send_bytes(feed->api, run);
    feed->padded.size = 0;
    buffer_add_char(&feed->padded, '\n');
    buffer_add(&feed->padded, run);
    return feed->padded.failed ? api_out_of_memory(feed->api)
                               : api_send_bytes(feed->api, buffer_slice(&feed->padded));
}

/* The server takes a run whole or not at all, so one that does not fit is halved down to the line at fault.
 */
static bool put_run(struct feed *feed, struct slice run)
{
    json_t *reply = send_run(feed, run);
    if (reply) {
        feed->messages += member_number(reply, "count");
        feed->lines += count_lines(run);
        return true;
    }
    struct slice half = first_half(run);
    bool can_split = half.size < run.size && (feed->api->status == 413 || feed->api->status == 429);
    return can_split && put_run(feed, half) && put_run(feed, slice_skip(run, half.size));
}

static int put_lines(const struct invocation *args, struct api *api)
{
    bool typed = isatty(STDIN_FILENO);
    if (typed) command_say("each line becomes a message; end with Ctrl-D");
    struct line_reader reader = {.fd = STDIN_FILENO, .longest = MESSAGE_SIZE_CEILING};
    struct progress progress = progress_start("Putting", PROGRESS_BYTES, line_reader_total(&reader));
    struct feed feed = {.api = api};
    struct error error;
    struct slice run = {0};
    bool readable, sent = true;
    while ((readable = line_reader_next(&reader, &run, &error)) && run.size && (sent = put_run(&feed, run)))
        if (!typed) progress_add(&progress, (int64_t)run.size);
    progress_clear(&progress);
    line_reader_free(&reader);
    buffer_free(&feed.padded);

    if (args->options[JSON].given) printf("{\"count\":%" PRId64 "}\n", feed.messages);
    if (readable && sent) {
        if (!args->options[JSON].given && isatty(STDERR_FILENO))
            command_say("put %s", human_messages(feed.messages).text);
        return EXIT_SUCCESS;
    }
    return command_fail(sent ? EXIT_FAILURE : api->exit_status,
                        "line %" PRId64 ": %s (put %s before that line, and %s)", feed.lines + 1,
                        sent ? error.text : api->error.text, human_messages(feed.messages).text,
                        api->in_doubt ? "perhaps some after" : "none after");
}

static int run_put(const struct invocation *args, struct api *api)
{
    const char *text = args->operands[1];
    bool from_file = args->options[FILE_PATH].given;
    if (text && from_file) return command_fail(EXIT_USAGE, "give either TEXT or --file");
    if (!text && !from_file && args->options[DEDUPE_KEY].given)
        return command_fail(EXIT_USAGE, "--dedupe-key is for one message: give TEXT or --file");
    int status = begin_request(args, api, text || from_file ? "/messages" : "/lines");
    if (status != EXIT_SUCCESS) return status;
    return text ? put_one(args, api, slice_of(text)) : from_file ? put_file(args, api) : put_lines(args, api);
}

const struct subcommand put_command = {
    .name = "put",
    .operands = "QUEUE [TEXT]",
    .fewest = 1,
    .most = 2,
    .summary = "Put a message, or each line of standard input",
    .details =
        "With neither TEXT nor --file, each line that is not empty becomes a message. "
        "The queue is created if need be. Exit status 0 means that the server has stored everything.\n",
    .examples = "saker put jobs hello\n"
                "saker put jobs --file photo.jpg --delay 5m\n"
                "saker put mail 'reset password' --priority 10\n"
                "saker put mail reminder --at \"$(date -d 'tomorrow 09:00' -Iseconds)\"\n"
                "find . -name '*.png' | saker put thumbnails\n",
    .options = options,
    .run_on_server = run_put,
};
