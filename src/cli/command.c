/* command.c: reads a command's arguments as it declares them, and runs it. */
#include "cli/command.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/suggest.h"
#include "base/units.h"
#include "cli/client/api.h"
#include "cli/help.h"
#include "cli/text.h"
#include "queue/op.h"

/* What getopt returns: a letter, one of these, or FIRST_LONG plus an option's index. */
enum { OPERAND = 1, HELP = 'h', FIRST_LONG = 256 };
enum { ALL_OPTIONS_MAX = COMMAND_OPTIONS_MAX + SERVER_OPTION_COUNT, LONGEST_MESSAGE = 2000 };

const struct command_option server_options[] = {
    [SERVER_URL] = {OPTION("url", TAKES_TEXT, "URL", "The server; otherwise SAKER_URL, or " API_DEFAULT_URL)},
    [SERVER_TOKEN_FILE] = {OPTION(
        "token-file", TAKES_PATH, "FILE",
        "Use the first token in this file; otherwise SAKER_TOKEN, or SAKER_TOKEN_FILE")},
    [SERVER_CA_FILE] = {OPTION(
        "ca-file", TAKES_PATH, "FILE",
        "Trust these certificates for https; otherwise SAKER_CA_FILE, or the system's")},
    {0},
};

static const struct subcommand *running;

PRINTF_LIKE(2, 0) static void print_message(bool point_to_help, const char *format, va_list args)
{
    char words[LONGEST_MESSAGE];
    vsnprintf(words, sizeof words, format, args);
    const char *space = running ? " " : "", *name = running ? running->name : "";
    struct buffer line = {0};
    text_add_printable(&line, slice_of(words), SIZE_MAX);
    if (point_to_help) buffer_printf(&line, "\nSee: saker%s%s --help", space, name);
    fprintf(stderr, "saker%s%s: %.*s\n", space, name,
            SLICE_ARGS(line.failed ? SLICE("out of memory") : buffer_slice(&line)));
    buffer_free(&line);
}

void command_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_message(false, format, args);
    va_end(args);
}

int command_fail(int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_message(status == EXIT_USAGE, format, args);
    va_end(args);
    return status;
}

const struct subcommand *command_find(const char *name)
{
    const struct subcommand *const *command = commands;
    while (*command && strcmp((*command)->name, name) != 0) command++;
    return *command;
}

int command_unknown(const char *name)
{
    struct suggestion suggestion = {.typed = slice_of(name)};
    for (const struct subcommand *const *command = commands; *command; command++)
        if ((*command)->summary) suggestion_offer(&suggestion, (*command)->name);
    return command_fail(EXIT_USAGE, "unknown command '%s'%s", name, suggestion_hint(&suggestion));
}

static size_t count_own_options(const struct subcommand *command)
{
    size_t count = 0;
    while (command->options && command->options[count].name) count++;
    assert(count <= COMMAND_OPTIONS_MAX);
    return count;
}

bool command_option_at(const struct subcommand *command, size_t index, struct command_option *option)
{
    if (command->describe_option) return command->describe_option(index, option);
    size_t own = count_own_options(command);
    if (index >= own + (command->run_on_server ? SERVER_OPTION_COUNT : 0)) return false;
    *option = index < own ? command->options[index] : server_options[index - own];
    return true;
}

static bool read_number(const struct command_option *option, struct slice text, int64_t *number,
                        struct error *error)
{
    void (*format)(struct buffer *, int64_t) = buffer_add_int;
    const char *kind = "a whole number";
    bool valid;
    if (option->takes == TAKES_SIZE) {
        valid = parse_size(text, number);
        format = format_size;
        kind = "a size, such as 512 or 64KiB";
    } else if (option->takes == TAKES_DURATION) {
        valid = parse_duration(text, SECOND_MS, number);
        format = format_duration;
        kind = "a duration, such as 250ms, 30s or 2h";
    } else {
        valid = slice_to_int(text, number);
    }
    if (!valid) return error_set(error, "--%s takes %s, not '%s'", option->name, kind, text.data);
    bool low = *number < option->least;
    if (!low && (!option->most || *number <= option->most)) return true;
    struct buffer bound = {0};
    format(&bound, low ? option->least : option->most);
    error_set(error, "--%s must be at %s %.*s", option->name, low ? "least" : "most",
              SLICE_ARGS(buffer_slice(&bound)));
    buffer_free(&bound);
    return false;
}

bool check_queue_name(const char *name, struct error *error)
{
    return queue_name_valid(slice_of(name)) || error_set(error, QUEUE_NAME_RULE ", unlike '%.60s'", name);
}

static bool read_value(const struct command_option *option, const char *text, struct option_value *value,
                       struct error *error)
{
    value->text = text;
    if (option->takes >= TAKES_COUNT) return read_number(option, slice_of(text), &value->number, error);
    if (option->takes == TAKES_QUEUE) return check_queue_name(text, error);
    if (option->takes != TAKES_CHOICE) return true;
    value->number = 0;
    for (struct slice rest = slice_of(option->value); rest.size; value->number++)
        if (slice_equal(slice_cut(&rest, '|'), slice_of(text))) return true;
    return error_set(error, "--%s takes %s, not '%s'", option->name, option->value, text);
}

struct parser {
    struct command_option declared[ALL_OPTIONS_MAX];
    struct option_value *values[ALL_OPTIONS_MAX];
    size_t count;
    struct option names[ALL_OPTIONS_MAX + 2];
    char letters[sizeof "-:h" + 2 * (size_t)ALL_OPTIONS_MAX];
    bool wants_help;
};

static void prepare(struct parser *parser, const struct subcommand *command, struct invocation *args)
{
    *parser = (struct parser){.names = {{"help", no_argument, NULL, HELP}}};
    char *letters = stpcpy(parser->letters, "-:h");
    size_t own = count_own_options(command);
    struct command_option option;
    for (size_t i = 0; command_option_at(command, i, &option); parser->count = ++i) {
        bool has_value = option.takes != TAKES_NOTHING;
        parser->declared[i] = option;
        parser->values[i] = i < own ? &args->options[i] : &args->server[i - own];
        parser->names[i + 1] = (struct option){option.name, has_value, NULL, FIRST_LONG + (int)i};
        if (option.letter) *letters++ = option.letter;
        if (option.letter && has_value) *letters++ = ':';
        struct error error;
        bool valid = !option.initial || read_value(&option, option.initial, parser->values[i], &error);
        assert(valid);
    }
}

static bool refuse_option(const struct parser *parser, const char *word, struct error *error)
{
    if (optopt >= FIRST_LONG)
        return error_set(error, "--%s takes no value", parser->declared[optopt - FIRST_LONG].name);
    if (optopt)
        return error_set(error, "unknown option -%c; write -- before words that are not options", optopt);
    struct slice typed = slice_skip(slice_of(word), 2);
    struct suggestion suggestion = {.typed = slice_cut(&typed, '=')};
    for (const struct option *name = parser->names; name->name; name++)
        suggestion_offer(&suggestion, name->name);
    error_set(error, "unknown option --%.*s", SLICE_ARGS(suggestion.typed));
    return suggestion.match && error_set(error, "%s; did you mean --%s?", error->text, suggestion.match);
}

static bool read_arguments(struct parser *parser, int argc, char **argv, struct invocation *args,
                           struct error *error)
{
    for (int found; (found = getopt_long(argc, argv, parser->letters, parser->names, NULL)) != -1;) {
        if (found == HELP) return parser->wants_help = true;
        if (found == '?') return refuse_option(parser, argv[optind - 1], error);
        if (found == ':') return error_set(error, "%s needs a value", argv[optind - 1]);
        if (found == OPERAND) {
            args->operands[args->operand_count++] = optarg;
            continue;
        }
        int index = 0;
        while (found != FIRST_LONG + index && found != parser->declared[index].letter) index++;
        parser->values[index]->given = true;
        if (parser->declared[index].takes == TAKES_NOTHING) continue;
        if (!read_value(&parser->declared[index], optarg, parser->values[index], error)) return false;
        args->uses[args->use_count++] = (struct option_use){index, optarg};
    }
    args->before_dashes = args->operand_count;
    while (optind < argc) args->operands[args->operand_count++] = argv[optind++];
    return true;
}

static bool check_operands(const struct subcommand *command, const struct invocation *args,
                           struct error *error)
{
    if (args->operand_count < command->fewest)
        return error_set(error, "too few arguments: saker %s %s", command->name, command->operands);
    if (args->operand_count > command->most)
        return error_set(error, "unexpected argument '%s'", args->operands[command->most]);
    return !slice_starts_with(slice_of(command->operands), SLICE("QUEUE")) ||
           check_queue_name(args->operands[0], error);
}

static int run_on_server(const struct subcommand *command, const struct invocation *args)
{
    struct api api;
    int status = api_open(&api, args->server) ? command->run_on_server(args, &api) : api_report_error(&api);
    api_close(&api);
    return status;
}

static int parse_and_run(const struct subcommand *command, int argc, char **argv, struct invocation *args)
{
    struct parser parser;
    struct error error;
    prepare(&parser, command, args);
    if (!read_arguments(&parser, argc, argv, args, &error) ||
        (!parser.wants_help && !check_operands(command, args, &error)))
        return command_fail(EXIT_USAGE, "%s", error.text);
    if (parser.wants_help) return help_print_command(command);
    return command->run ? command->run(args) : run_on_server(command, args);
}

int command_run(const struct subcommand *command, int argc, char **argv)
{
    running = command;
    if (command->main) return command->main(argc, argv);
    struct invocation args = {.operands = calloc((size_t)argc, sizeof *args.operands),
                              .uses = calloc((size_t)argc, sizeof *args.uses)};
    int status = args.operands && args.uses ? parse_and_run(command, argc, argv, &args)
                                            : command_fail(EXIT_FAILURE, "out of memory");
    free(args.operands);
    free(args.uses);
    if (fflush(stdout) != 0 && status == EXIT_SUCCESS)
        return command_fail(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return status;
}
