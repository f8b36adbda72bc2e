/* beanstalk.c: cuts the input into command lines, checks their arguments, and hands each to its command.
 * As in beanstalkd, a bad line gets an error and the connection goes on. */
#include <inttypes.h>

#include "protocol/beanstalk/command.h"
#include "protocol/scan.h"

enum { LONGEST_LINE = 224 }; /* With its CRLF. */

struct command {
    struct slice name;
    command_fn *add;
    const char *takes; /* A letter for each argument: i for a job's id, n for another number, t for a tube. */
    bool is_reported;  /* `stats` gives its count. */
};

static void quit(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    client_close(client);
}

/* The busiest come first. */
static const struct command commands[] = {
    {SLICE_INIT("put"), beanstalk_put, "nnnn", true},
    {SLICE_INIT("delete"), beanstalk_delete, "i", true},
    {SLICE_INIT("reserve"), beanstalk_reserve, "", true},
    {SLICE_INIT("reserve-with-timeout"), beanstalk_reserve_with_timeout, "n", true},
    {SLICE_INIT("stats-job"), beanstalk_stats_job, "i", true},
    {SLICE_INIT("use"), beanstalk_use, "t", true},
    {SLICE_INIT("watch"), beanstalk_watch, "t", true},
    {SLICE_INIT("ignore"), beanstalk_ignore, "t", true},
    {SLICE_INIT("release"), beanstalk_release, "inn", true},
    {SLICE_INIT("touch"), beanstalk_touch, "i", true},
    {SLICE_INIT("bury"), beanstalk_bury, "in", true},
    {SLICE_INIT("reserve-job"), beanstalk_reserve_job, "i", false},
    {SLICE_INIT("kick"), beanstalk_kick, "n", true},
    {SLICE_INIT("kick-job"), beanstalk_kick_job, "i", false},
    {SLICE_INIT("peek"), beanstalk_peek, "i", true},
    {SLICE_INIT("peek-ready"), beanstalk_peek_ready, "", true},
    {SLICE_INIT("peek-delayed"), beanstalk_peek_delayed, "", true},
    {SLICE_INIT("peek-buried"), beanstalk_peek_buried, "", true},
    {SLICE_INIT("stats"), beanstalk_stats, "", true},
    {SLICE_INIT("stats-tube"), beanstalk_stats_tube, "t", true},
    {SLICE_INIT("list-tubes"), beanstalk_list_tubes, "", true},
    {SLICE_INIT("list-tube-used"), beanstalk_list_tube_used, "", true},
    {SLICE_INIT("list-tubes-watched"), beanstalk_list_tubes_watched, "", true},
    {SLICE_INIT("pause-tube"), beanstalk_pause_tube, "tn", true},
    {SLICE_INIT("quit"), quit, "", false},
};

static _Atomic int64_t command_counts[COUNT_OF(commands)];

void beanstalk_write_command_counts(struct buffer *yaml)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (commands[i].is_reported)
            buffer_printf(yaml, "cmd-%s: %" PRId64 "\n", commands[i].name.data, command_counts[i]);
}

static const struct command *find_command(struct slice word, bool has_arguments)
{
    for (const struct command *command = commands; command < commands + COUNT_OF(commands); command++)
        if (slice_equal(command->name, word)) return has_arguments || !*command->takes ? command : NULL;
    return NULL;
}

/* beanstalkd reads a line such as "statsx" as a command with something wrong behind it. */
static COLD void add_unknown(struct client *client, struct slice line)
{
    bool is_malformed = memchr(line.data, '\0', line.size);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        is_malformed |= !*commands[i].takes && slice_starts_with(line, commands[i].name);
    beanstalk_add_error(client, is_malformed ? "BAD_FORMAT" : "UNKNOWN_COMMAND", "unknown command");
}

/* The end of these digits, or NULL if their value does not fit in 64 bits. */
static COLD const char *read_long_number(const char *at, const char *end, uint64_t *value)
{
    for (*value = 0; at < end; at++)
        if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, *at - '0', value))
            return NULL;
    return end;
}

/* Reads one or more spaces and a number. Returns where that ends, or NULL. */
static const char *read_number(const char *at, uint64_t most, uint64_t *value)
{
    enum { SAFE_DIGITS = 19 };
    while (*at == ' ') at++;
    const char *end = scan_digits(at, value);
    if (end - at > SAFE_DIGITS) end = read_long_number(at, end, value);
    return end != at && *value <= most ? end : NULL;
}

/* `at` is the end of the command's name. A line ends in CR, so no number runs past `end`. */
static bool read_arguments(const char *takes, const char *at, const char *end, struct arguments *arguments)
{
    for (uint64_t *number = arguments->numbers; *takes; takes++) {
        if (at == end || *at++ != ' ') return false;
        if (*takes == 't') {
            arguments->tube = (struct slice){at, (size_t)(scan_for(at, end, ' ') - at)};
            at = tube_name_valid(arguments->tube) ? at + arguments->tube.size : NULL;
        } else {
            at = read_number(at, *takes == 'i' ? UINT64_MAX : UINT32_MAX, number++);
        }
        if (!at) return false;
    }
    return at == end;
}

/* The first CRLF that lies wholly before `limit`, or NULL. */
static const char *find_line_end(const char *at, const char *limit)
{
    for (; (at = scan_for(at, limit, '\r')) + 1 < limit; at++)
        if (at[1] == '\n') return at;
    return NULL;
}

/* Drops a line that is too long as it arrives, and answers at its end. */
static COLD size_t skip_line(struct client *client, const char *input, size_t size)
{
    const char *end = find_line_end(input, input + size);
    state_of(client)->skips_line = !end;
    if (!end) return size - (input[size - 1] == '\r');
    beanstalk_add_error(client, "BAD_FORMAT", "the command line is longer than 224 bytes");
    return (size_t)(end - input) + CRLF_SIZE;
}

static size_t parse(struct client *client, char *input, size_t size)
{
    if (state_of(client)->skips_line) return skip_line(client, input, size);
    const char *end = find_line_end(input, input + MIN(size, LONGEST_LINE));
    if (!end) return size < LONGEST_LINE ? 0 : skip_line(client, input, size);

    struct arguments arguments = {.span = (size_t)(end - input) + CRLF_SIZE};
    arguments.after = (struct slice){end + CRLF_SIZE, size - arguments.span};
    const char *name_end = scan_for(input, end, ' ');
    const struct command *command =
        find_command((struct slice){input, (size_t)(name_end - input)}, name_end < end);
    if (!command) {
        add_unknown(client, (struct slice){input, (size_t)(end - input)});
    } else if (!read_arguments(command->takes, name_end, end, &arguments)) {
        client_log(client, "bad arguments for %s", command->name.data);
        beanstalk_add_word(client, "BAD_FORMAT");
    } else {
        command->add(client, &arguments);
        if (arguments.span) command_counts[command - commands]++;
    }
    return arguments.span;
}

/* With no tokens to check, only a whole connection is ever refused. */
static void refuse(struct client *client, struct request *request, enum refusal why, const char *cause,
                   struct buffer *out)
{
    (void)client, (void)request, (void)cause; /* The connection has logged it. */
    buffer_add(out, why == REFUSAL_TOO_LARGE  ? SLICE("JOB_TOO_BIG\r\n")
                    : why == REFUSAL_TOO_SLOW ? SLICE("BAD_FORMAT\r\n")
                                              : SLICE("OUT_OF_MEMORY\r\n"));
}

const struct protocol beanstalk_protocol = {.name = "beanstalk",
                                            .state_size = sizeof(struct beanstalk_state),
                                            .open = beanstalk_open,
                                            .close = beanstalk_close,
                                            .parse = parse,
                                            .refuse = refuse,
                                            .has_no_login = true};
